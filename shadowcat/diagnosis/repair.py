"""The smallest changes that let a blueprint be met, and their words."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Clause
from shadowcat.diagnosis.elastic import nearest_forms
from shadowcat.diagnosis.feasibility_checks import FeasibilityChecks
from shadowcat.diagnosis.requirements import Requirement, UseLimit
from shadowcat.errors import counted, listing
from shadowcat.solver.solution import Status


class RuleChange(NamedTuple):
    """A change to one rule: a new bound, or an exception for some items."""

    rule: str
    text: str
    lower: float | None = None
    upper: float | None = None


class Repair(NamedTuple):
    changes: dict[Requirement, list[RuleChange]]
    """For each rule that has to change."""
    least: bool
    """Whether it is proven that nothing smaller would do."""


def smallest_repair(
    checks: FeasibilityChecks, requirements: Sequence[Requirement], movable: Sequence[Requirement]
) -> Repair | None:
    """The least that the `movable` rules must change for all requirements to be met, if any."""
    if (nearest := nearest_forms(checks, requirements, movable)) is None:
        return None
    forms, status = nearest
    chosen = checks.blueprint.columns.chosen(forms)
    changes = {rule: list(_changes(checks.blueprint, rule, chosen)) for rule in movable}
    return Repair({rule: some for rule, some in changes.items() if some}, status is Status.OPTIMAL)


def _changes(blueprint: Blueprint, rule: Requirement, chosen: Bools) -> Iterator[RuleChange]:
    """What the rule must allow for the `chosen` forms to meet it."""
    name = rule.origin.name
    ids = blueprint.columns.ids
    broken: dict[tuple[float, float], list[Clause]] = {}
    for clause in rule.clauses:
        if clause.shortfall(clause.measure(chosen)).any():
            broken.setdefault((clause.lower, clause.upper), []).append(clause)
    bounds_vary = len({(clause.lower, clause.upper) for clause in rule.clauses}) > 1
    for clauses in broken.values():
        first = clauses[0]
        if not first.adjustable:
            yield RuleChange(name, first.exception(ids, chosen))
            continue
        label = "the test's length" if first is blueprint.length else name
        if bounds_vary:
            label = listing(c.subject if c.passage is None else ids[c.passage] for c in clauses)
        measured = np.concatenate([clause.measure(chosen) for clause in clauses])
        below, above = first.bound_factors
        least, most = np.nanmin(measured) / below, np.nanmax(measured) / above
        lower, upper = first.lower / below, first.upper / above
        if least < lower:
            new = _rounded_down(float(least), first.digits)
            text = f"lower the minimum of {label} from {lower:.10g} to {new:.10g}"
            yield RuleChange(name, text, lower=new)
        if most > upper:
            new = 0.0 - _rounded_down(-float(most), first.digits)
            text = f"raise the maximum of {label} from {upper:.10g} to {new:.10g}"
            yield RuleChange(name, text, upper=new)


def _rounded_down(value: float, digits: int) -> float:
    scale = 10.0 ** (digits - 1 - math.floor(math.log10(abs(value) or 1)))
    return math.floor(value * scale + 1e-6) / scale


def looser_limits(
    checks: FeasibilityChecks, requirements: Sequence[Requirement], limits: list[UseLimit]
) -> Iterator[str]:
    """The least use, and the most forms, with which the requirements are proven feasible."""
    others = [each for each in requirements if each not in limits]

    def suffices(most: int) -> bool:
        return checks.feasible([*others, *(replace(n, most=max(n.most, most)) for n in limits)])

    uses = range(min(limit.most for limit in limits) + 1, checks.forms + 1)
    if (at := bisect_left(uses, True, key=suffices)) < len(uses):
        names = " and ".join(limit.origin.name for limit in limits if limit.most < uses[at])
        yield f"raise {names} to {uses[at]}"
    counts = range(checks.forms - 1, 0, -1)
    at = bisect_left(counts, True, key=lambda forms: checks.changed(forms).feasible(requirements))
    if at < len(counts):
        yield f"ask for {counted(counts[at], 'form')}"
