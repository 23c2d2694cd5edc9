"""Why a blueprint cannot be met: the rules that conflict, and the least change that mends it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Clause, Origin
from shadowcat.diagnosis.feasibility_checks import (
    Demand,
    FeasibilityChecks,
    HardRule,
    UseLimit,
    any_solution,
    clauses_of,
    hard_rules,
)
from shadowcat.diagnosis.forced_items import forced_columns
from shadowcat.diagnosis.irreducible import find_conflict, narrowed
from shadowcat.diagnosis.repair import Change, Repair, looser_limits, smallest_changes
from shadowcat.errors import InfeasibleError, Problem, counted, listing

MOST_CONFLICTS = 10
MOST_CONFLICTS_OF_USE = 3
"""Fewer, since one change to the limit mends them all."""
_MOST_LINES = 25


@dataclass(frozen=True)
class Conflict:
    """Rules that cannot all be met."""

    rules: tuple[Origin, ...]
    irreducible: bool
    """Whether it was proven in time that any one of them may be left out to meet the others."""


class _Found(NamedTuple):
    demands: list[Demand]
    irreducible: bool


class ConflictError(InfeasibleError):
    """An InfeasibleError with its findings as data."""

    conflicts: tuple[Conflict, ...] = ()
    changes: tuple[Change, ...] = ()
    """Changes to the rules that together let the whole blueprint be met, if some were found."""


def explain(
    blueprint: Blueprint,
    forms: int = 1,
    max_item_use: int | None = None,
    max_stimulus_use: int | None = None,
    exempt: Iterable[int] = (),
    time_limit: float = 30.0,
) -> InfeasibleError:
    """Why no test, or no set of `forms`, meets the blueprint. `exempt` columns have no limit."""
    error = diagnose(blueprint, forms, max_item_use, max_stimulus_use, exempt, time_limit)
    return error or ConflictError(
        f"no {'test' if forms == 1 else f'set of {forms} forms'} can meet all that is asked,"
        " but the rules at fault could not be singled out",
        "widen the narrowest rules and limits, or switch some off",
    )


def diagnose(
    blueprint: Blueprint,
    forms: int = 1,
    max_item_use: int | None = None,
    max_stimulus_use: int | None = None,
    exempt: Iterable[int] = (),
    time_limit: float = 30.0,
) -> ConflictError | None:
    """As `explain`, but None if no conflict is proven."""
    given = {"item": max_item_use, "stimulus": max_stimulus_use if blueprint.has_passages else None}
    limits = [UseLimit(unit, most) for unit, most in given.items() if most and most < forms]
    checks, rules = FeasibilityChecks(blueprint, time_limit, forms, exempt), hard_rules(blueprint)
    # Rules that not even one test can meet come first: no limit on use is to blame for those.
    error = _diagnosis(checks, [*rules])
    if error or not limits:
        return error
    checks.patience /= 4  # a close call among many forms is seldom settled by waiting
    return _diagnosis(checks, [*rules, *limits])


def _diagnosis(checks: FeasibilityChecks, demands: list[Demand]) -> ConflictError | None:
    found, mend = _conflicts(checks, demands)
    if not found:
        return None
    limits = [d for d in demands if isinstance(d, UseLimit) and any(d in c for c, _ in found)]
    ways = looser_limits(checks, demands, limits) if limits else []
    problems = []
    for conflict, sure in found:
        own = mend or smallest_changes(checks, conflict, _rules(conflict))
        fix = _fix(conflict, own, ways) + (" (others may conflict too)" if own and not mend else "")
        problems.append(_problem(checks, conflict, sure, fix))
    error: ConflictError = ConflictError.of(problems)
    error.conflicts = tuple(Conflict(tuple(map(_origin, some)), sure) for some, sure in found)
    error.changes = tuple(c for some in mend.changes.values() for c in some) if mend else ()
    return error


def _conflicts(
    checks: FeasibilityChecks, demands: list[Demand]
) -> tuple[list[_Found], Repair | None]:
    """Conflicts that share no rule but the length, until changing their rules meets all demands.

    A change of length would mend many a conflict that has not been named, so the search goes on.
    """
    found: list[_Found] = []
    left, length, mend = demands, demands[0], None
    most = MOST_CONFLICTS if len(_rules(demands)) == len(demands) else MOST_CONFLICTS_OF_USE
    while len(found) < most and (mend is None or (length in left and length in mend.changes)):
        undecided = checks.undecided
        if not (conflict := find_conflict(checks, left)):
            break
        found.append(_Found(conflict, checks.undecided == undecided))
        rules = _rules(conflict)
        spent: Sequence[Demand] = (
            [rule for rule in rules if rule is not length] or rules or conflict
        )
        left = [demand for demand in left if demand not in spent]
        loose = dict.fromkeys(rule for some, _ in found for rule in _rules(some))
        mend = smallest_changes(checks, demands, list(loose))
    return found, mend


def _rules(demands: Sequence[Demand]) -> list[HardRule]:
    return [demand for demand in demands if isinstance(demand, HardRule)]


def _origin(demand: Demand) -> Origin:
    return demand.origin if isinstance(demand, HardRule) else Origin(demand.name)


def _fix(conflict: list[Demand], mend: Repair | None, looser: list[str]) -> str:
    ways = list(looser) if len(_rules(conflict)) < len(conflict) else []
    if mend and (own := [c.text for rule in _rules(conflict) for c in mend.changes.get(rule, ())]):
        ways.append(" and ".join(own) + ("" if mend.least else " (less may do)"))
    vague = f"loosen {'one of them' if len(conflict) > 1 else 'it'}, or switch it off"
    return "; or ".join(ways) or vague


def _problem(checks: FeasibilityChecks, conflict: list[Demand], sure: bool, fix: str) -> Problem:
    parts, limited = narrowed(checks, conflict), len(_rules(conflict)) < len(conflict)
    if len(parts) == 1 and isinstance(parts[0], HardRule):
        clauses, origin = parts[0].clauses, parts[0].origin
        cause = f"no test can meet {describe(parts[0])}{_shortage(checks.blueprint, clauses)}"
        return Problem(cause, fix, origin.file, origin.row)
    who = f"{checks.forms} forms cannot" if limited else "no test can"
    doubt = "" if sure else " (time ran out before each was proven to take part)"
    what = f"these {len(parts)} rules together" if parts[1:] else "this limit"
    lines = [f"{who} meet {what}{doubt}:"]
    lines += [_line(demand) for demand in parts[:_MOST_LINES]]
    lines += [f"... and {len(parts) - _MOST_LINES} more"] if len(parts) > _MOST_LINES else []
    if limited and (names := listing(_in_every_form(checks, parts))):
        lines[-1] += f"\n  Without the limit, these rules put {names} in every form"
        fix = f"free {names} of the limit, by assembly.anchors or an Include rule; or {fix}"
    elif limited:
        lines[-1] += _overuse(checks, parts)
    return Problem("\n    ".join(lines), fix)


def describe(rule: HardRule) -> str:
    """A rule in plain words, as far as these clauses of it go."""
    first, name = rule.clauses[0], rule.origin.name
    if len(rule.clauses) == 1:
        subject = "the test's length" if first.subject == "items" else first.subject
        return f"{name} ({subject}: {first.bounds})"
    bounds = {clause.bounds for clause in rule.clauses}
    if first.passage is not None:
        return f"{name} (items from each chosen stimulus: {listing(sorted(bounds), 3)})"
    return f"{name} ({listing([c.subject for c in rule.clauses], 3)}: {first.bounds} each)"


def _line(demand: Demand) -> str:
    if isinstance(demand, UseLimit):
        return f"{demand.name} (each {demand.unit} in at most {counted(demand.most, 'form')})"
    _, file, row = demand.origin
    place = ", ".join(filter(None, [file, f"row {row}" if row else None]))
    return f"{place}: {describe(demand)}" if place else describe(demand)


def _shortage(blueprint: Blueprint, clauses: Sequence[Clause]) -> str:
    """Why a rule fails by itself, where that is plain."""
    clause = clauses[0]
    if clause.lower > (most := clause.pool_total()):
        noun = "item" if clause is blueprint.length else "match"
        held = counted(most, noun) if clause.is_whole() else f"{most:.10g} in all"
        return f": the pool has only {held}"
    return ""


def _in_every_form(checks: FeasibilityChecks, conflict: list[Demand]) -> list[str]:
    """What the rules force into more forms than its limit allows."""
    programme, uses = checks.programme(conflict), checks.uses(conflict)
    x = any_solution(programme, checks.seconds).x
    forced = [] if x is None else forced_columns(programme, x).tolist()
    return [checks.blueprint.columns.ids[at] for at in forced if uses[at] < checks.forms]


def _overuse(checks: FeasibilityChecks, conflict: list[Demand]) -> str:
    """Why the forms run out of items, where that is plain."""
    uses = checks.uses(conflict)
    for each in clauses_of(conflict):
        if clause := each.as_count():
            needed = checks.forms * np.ceil(clause.lower)
            if needed > (supply := uses[clause.columns].sum()):
                return (
                    f"\n  The forms need {needed:,.0f} {clause.subject}, and the pool's"
                    f" {len(clause.columns):,} can fill only {supply:,.0f} places"
                )
    return ""
