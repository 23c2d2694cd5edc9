"""The smallest changes that let a blueprint be met, and their words."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Clause
from shadowcat.diagnosis.elastic import nearest
from shadowcat.diagnosis.feasibility_checks import Demand, FeasibilityChecks, HardRule, UseLimit
from shadowcat.errors import counted, listing


class Change(NamedTuple):
    """A change to one rule: a new bound, or items that the rule should let be."""

    rule: str
    text: str
    lower: float | None = None
    upper: float | None = None


class Repair(NamedTuple):
    changes: dict[Demand, list[Change]]
    """For each rule that has to change."""
    least: bool
    """Whether it is proven that nothing smaller would do."""


def smallest_changes(
    checks: FeasibilityChecks, demands: Sequence[Demand], loose: Sequence[HardRule]
) -> Repair | None:
    """The least that the `loose` rules must change for all the demands to be met, if any will."""
    near = nearest(checks, demands, loose)
    if near is None:
        return None
    chosen = checks.blueprint.columns.chosen(near.forms)
    changes = {rule: list(_changes(checks.blueprint, rule, chosen)) for rule in loose}
    return Repair({rule: some for rule, some in changes.items() if some}, near.proven)


def _changes(blueprint: Blueprint, rule: HardRule, chosen: Bools) -> Iterator[Change]:
    """What the rule must allow for the `chosen` forms to meet it."""
    by_bounds: dict[tuple[float, float], list[Clause]] = {}
    for clause in rule.clauses:
        if clause.shortfall(clause.measure(chosen)).any():
            by_bounds.setdefault((clause.lower, clause.upper), []).append(clause)
    varied = len({(clause.lower, clause.upper) for clause in rule.clauses}) > 1
    for (lower, upper), clauses in by_bounds.items():
        name, first = rule.origin.name, clauses[0]
        if not first.adjustable:
            yield Change(name, first.exception(blueprint.columns.ids, chosen))
            continue
        label = "the test's length" if first is blueprint.length else name
        if varied:
            label = listing(
                blueprint.columns.ids[c.passage] for c in clauses if c.passage is not None
            )
        measured = np.concatenate([clause.measure(chosen) for clause in clauses])
        below, above = first.bound_factors
        least, most = np.nanmin(measured) / below, np.nanmax(measured) / above
        lower, upper = lower / below, upper / above
        if least < lower:
            new = _rounded_down(float(least), first)
            yield Change(name, f"lower the minimum of {label} from {lower:.10g} to {new:.10g}", new)
        if most > upper:
            new = 0.0 - _rounded_down(-float(most), first)
            text = f"raise the maximum of {label} from {upper:.10g} to {new:.10g}"
            yield Change(name, text, upper=new)


def _rounded_down(value: float, clause: Clause) -> float:
    scale = 10.0 ** (clause.digits - 1 - math.floor(math.log10(abs(value) or 1)))
    return math.floor(value * scale + 1e-6) / scale


def looser_limits(
    checks: FeasibilityChecks, demands: Sequence[Demand], limits: list[UseLimit]
) -> list[str]:
    """The least use, and the most forms, with which the demands are proven possible."""
    others, ways = [demand for demand in demands if demand not in limits], []

    def raised(most: int) -> list[UseLimit]:
        return [replace(limit, most=max(limit.most, most)) for limit in limits]

    def enough(forms: int) -> bool:
        fewer = copy(checks)
        fewer.forms = forms
        return fewer.possible(demands)

    uses = range(min(limit.most for limit in limits) + 1, checks.forms + 1)
    at = bisect_left(uses, True, key=lambda most: checks.possible([*others, *raised(most)]))
    if at < len(uses):
        names = " and ".join(limit.name for limit in limits if limit.most < uses[at])
        ways.append(f"raise {names} to {uses[at]}")
    counts = range(checks.forms - 1, 0, -1)
    at = bisect_left(counts, True, key=enough)
    return ways + ([f"ask for {counted(counts[at], 'form')}"] if at < len(counts) else [])
