"""Why a blueprint cannot be met: the rules that conflict, and the least change that repairs it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Clause, Origin
from shadowcat.diagnosis.feasibility_checks import FeasibilityChecks, any_solution
from shadowcat.diagnosis.forced_items import forced_columns
from shadowcat.diagnosis.irreducible import find_conflict, narrowed
from shadowcat.diagnosis.repair import Repair, RuleChange, looser_limits, smallest_repair
from shadowcat.diagnosis.requirements import (
    Requirement,
    UseLimit,
    clauses_of,
    hard_rules,
    rules_among,
)
from shadowcat.errors import InfeasibleError, Problem, counted, listing

MOST_CONFLICTS = 10
MOST_CONFLICTS_OF_USE = 3
"""Fewer, since one change to the limit repairs them all."""
_MOST_LINES = 25


@dataclass(frozen=True)
class Conflict:
    """Rules that cannot all be met."""

    rules: tuple[Origin, ...]
    irreducible: bool
    """Whether it was proven in time that any one of them may be left out to meet the others."""


class _Subset(NamedTuple):
    members: list[Requirement]
    irreducible: bool

    @property
    def has_limit(self) -> bool:
        return len(rules_among(self.members)) < len(self.members)


class ConflictError(InfeasibleError):
    """An InfeasibleError with its findings as data."""

    conflicts: tuple[Conflict, ...] = ()
    changes: tuple[RuleChange, ...] = ()
    """Changes to the rules that together let the whole blueprint be met, if some were found."""


def explain(
    blueprint: Blueprint,
    forms: int = 1,
    max_item_use: int | None = None,
    max_passage_use: int | None = None,
    exempt: Iterable[int] = (),
    time_limit: float = 30.0,
) -> ConflictError:
    """Why no test, or no set of `forms`, meets the blueprint. `exempt` columns have no limit.

    The error has no `conflicts` if none was proven in time.
    """
    given = {"item": max_item_use, "stimulus": max_passage_use if blueprint.has_passages else None}
    limits = [UseLimit(unit, most) for unit, most in given.items() if most and most < forms]
    checks = FeasibilityChecks(blueprint, time_limit, forms, exempt)
    rules = hard_rules(blueprint)
    # Rules that not even one test can meet come first: no limit on use is to blame for those.
    error = _diagnosis(checks, rules, [])
    if limits and not error:
        # A close call among many forms is seldom settled by waiting.
        error = _diagnosis(checks.changed(forms, share_of_limit=0.25), rules, limits)
    return error or ConflictError(
        f"no {'test' if forms == 1 else f'set of {forms} forms'} can meet all that is asked,"
        " but the rules at fault could not be singled out",
        "widen the narrowest rules and limits, or switch some off",
    )


def _diagnosis(
    checks: FeasibilityChecks, rules: Sequence[Requirement], limits: list[UseLimit]
) -> ConflictError | None:
    requirements = [*rules, *limits]
    most = MOST_CONFLICTS_OF_USE if limits else MOST_CONFLICTS
    found, repair = _conflicts(checks, requirements, most)
    if not found:
        return None
    limits = [limit for limit in limits if any(limit in each.members for each in found)]
    looser = list(looser_limits(checks, requirements, limits)) if limits else []
    problems = []
    for conflict in found:
        own = repair or smallest_repair(checks, conflict.members, rules_among(conflict.members))
        caveat = " (others may conflict too)" if own and not repair else ""
        problems.append(_problem(checks, conflict, _fix(conflict, own, looser) + caveat))
    error: ConflictError = ConflictError.of(problems)
    error.conflicts = tuple(Conflict(tuple(r.origin for r in some), sure) for some, sure in found)
    error.changes = tuple(c for some in repair.changes.values() for c in some) if repair else ()
    return error


def _conflicts(
    checks: FeasibilityChecks, requirements: list[Requirement], most: int
) -> tuple[list[_Subset], Repair | None]:
    """Conflicts that share no rule but the length, until changing their rules meets everything.

    A change of length would hide conflicts that have not been named, so the search then goes on.
    """
    length = next(each for each in requirements if checks.blueprint.length in each.clauses)
    left = requirements
    found: list[_Subset] = []
    repair = None
    while len(found) < most and (repair is None or (length in left and length in repair.changes)):
        undecided = checks.undecided
        if not (conflict := find_conflict(checks, left)):
            break
        found.append(_Subset(conflict, checks.undecided == undecided))
        rules = rules_among(conflict)
        named = [rule for rule in rules if rule is not length] or rules or conflict
        left = [each for each in left if each not in named]
        movable = dict.fromkeys(rule for each in found for rule in rules_among(each.members))
        repair = smallest_repair(checks, requirements, list(movable))
    return found, repair


def _fix(conflict: _Subset, repair: Repair | None, looser: list[str]) -> str:
    ways = list(looser) if conflict.has_limit else []
    if repair and (own := [c.text for r in conflict.members for c in repair.changes.get(r, ())]):
        ways.append(" and ".join(own) + ("" if repair.least else " (less may do)"))
    vague = f"loosen {'one of them' if len(conflict.members) > 1 else 'it'}, or switch it off"
    return "; or ".join(ways) or vague


def _problem(checks: FeasibilityChecks, conflict: _Subset, fix: str) -> Problem:
    parts = narrowed(checks, conflict.members)
    if len(parts) == 1 and not conflict.has_limit:
        (rule,) = parts
        cause = f"no test can meet {rule}{_shortage(checks.blueprint, rule.clauses[0])}"
        return Problem(cause, fix, rule.origin.file, rule.origin.row)
    who = f"{checks.forms} forms cannot" if conflict.has_limit else "no test can"
    what = f"these {len(parts)} rules together" if parts[1:] else "this limit"
    doubt = "" if conflict.irreducible else " (time ran out before each was proven to take part)"
    lines = [f"{who} meet {what}{doubt}:", *map(described, parts[:_MOST_LINES])]
    lines += [f"... and {len(parts) - _MOST_LINES} more"] if len(parts) > _MOST_LINES else []
    if conflict.has_limit and (names := listing(_in_every_form(checks, parts))):
        lines[-1] += f"\n  Without the limit, these rules put {names} in every form"
        fix = f"free {names} of the limit, by assembly.anchors or an Include rule; or {fix}"
    elif conflict.has_limit:
        lines[-1] += _overuse(checks, parts)
    return Problem("\n    ".join(lines), fix)


def described(requirement: Requirement) -> str:
    _, file, row = requirement.origin
    place = ", ".join(filter(None, [file, f"row {row}" if row else None]))
    return f"{place}: {requirement}" if place else str(requirement)


def _shortage(blueprint: Blueprint, clause: Clause) -> str:
    """Why a clause fails by itself, where that is plain."""
    if clause.lower <= (most := clause.pool_total()):
        return ""
    noun = "item" if clause is blueprint.length else "match"
    held = counted(most, noun) if clause.is_whole() else f"{most:.10g} in all"
    return f": the pool has only {held}"


def _in_every_form(checks: FeasibilityChecks, conflict: list[Requirement]) -> list[str]:
    """What the rules force into more forms than its limit allows."""
    programme = checks.programme(conflict)
    x = any_solution(programme, checks.seconds).x
    forced = [] if x is None else forced_columns(programme, x).tolist()
    uses = checks.uses(conflict)
    return [checks.blueprint.columns.ids[at] for at in forced if uses[at] < checks.forms]


def _overuse(checks: FeasibilityChecks, conflict: list[Requirement]) -> str:
    """Why the forms run out of items, where that is plain."""
    uses = checks.uses(conflict)
    for count in filter(None, (clause.as_count() for clause in clauses_of(conflict))):
        needed = checks.forms * np.ceil(count.lower)
        if needed > (supply := uses[count.columns].sum()):
            return (
                f"\n  The forms need {needed:,.0f} {count.subject}, and the pool's"
                f" {len(count.columns):,} can fill only {supply:,.0f} places"
            )
    return ""
