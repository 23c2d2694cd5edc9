"""The test that misses the fewest rules, when items that they need can no longer be given."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Clause, Row
from shadowcat.diagnosis.elastic import Side, elastic, sides_of
from shadowcat.diagnosis.requirements import HardRule, Requirement, by_rule
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.programme import Programme, compile_programme
from shadowcat.solver.reshaping import with_columns, with_rows
from shadowcat.solver.solution import ANY_GAP, Solution

# A missed rule costs 1. These decide, in this order, among tests that miss equally many.
_CATEGORICAL = 0.02
"""For missing a rule without bounds of the user's, such as Exclude or Enemy."""
_SHORTFALL = 0.002
"""For each item by which a rule is missed."""
_AVOIDED = 1e-4
_ITEM = 2e-5


def fewest_missed(
    blueprint: Blueprint,
    lengths: tuple[int, int],
    bounds: tuple[Bools, Bools],
    closed: Sequence[Ints],
    avoided: Bools,
    time_limit: float,
) -> Solution:
    """Its columns lie within the `bounds`. Taking from a `closed` set counts as missing a rule.

    Past the time limit it is the best found, or else the first.
    """
    length = replace(blueprint.length, lower=lengths[0], upper=lengths[1])
    base = compile_programme(blueprint.with_only(length))
    costs = -_AVOIDED * avoided - _ITEM * (np.arange(base.width) < base.items)
    lower, upper = np.array(bounds, dtype=float)
    base = replace(base, lower=lower, upper=upper, costs=costs)
    rules = by_rule(blueprint.besides_length)
    rules += [HardRule.exactly(0, columns) for columns in closed if len(columns)]
    programme = _missable(base, rules, lengths[1])
    found = solve_integer(programme, programme.costs, absolute_gap=_ITEM / 2, time_limit=time_limit)
    if found.x is None and found.bound > -math.inf:
        found = solve_integer(programme, programme.costs, gap=ANY_GAP)._replace(status=found.status)
    return found if found.x is None else found._replace(x=found.x[: base.width])


def _missable(base: Programme, rules: Sequence[Requirement], length: int) -> Programme:
    """After the base's columns come a 0 or 1 for missing each rule, and each side's shortfall."""
    if not rules:
        return base
    sides = list(sides_of(rules))
    missed = {rule: base.width + at for at, rule in enumerate(rules)}
    costs = np.array([-1 - _surcharge(rule.clauses[0]) for rule in rules])
    marked = replace(with_columns(base, costs, (0, 1)), integers=base.width + len(rules))
    programme = elastic(marked, sides, np.arange(len(sides)), np.full(len(sides), -_SHORTFALL))
    # A side may fall short only if its rule is marked as missed.
    values = np.array([(1.0, -_most_short(side, length)) for side in sides]).ravel()
    columns = np.array([(marked.width + at, missed[side.rule]) for at, side in enumerate(sides)])
    entries = values, columns.ravel().astype(int), 2 * np.arange(len(sides) + 1)
    links = sparse.csr_array(entries, (len(sides), programme.width))
    return with_rows(programme, links, (-np.inf, 0))


def _surcharge(clause: Clause) -> float:
    """A passage of the wrong size is also worse than a count that is off."""
    return _CATEGORICAL * (1.0 if not clause.adjustable else 0.5 * (clause.passage is not None))


def _most_short(side: Side, length: int) -> float:
    """By how much a test can miss this side. It holds at most `length` items, and passages."""
    return max(side.row.lower - float(np.sort(side.row.values)[: 2 * length].clip(max=0).sum()), 0)


@dataclass(frozen=True, eq=False)
class _Eased(Clause):
    """A clause that is measured as it was, with some rows widened."""

    clause: Clause
    widened: tuple[Row, ...]

    def rows(self) -> Iterator[Row]:
        return iter(self.widened)

    def measure(self, chosen: Bools) -> Floats:
        return self.clause.measure(chosen)


def eased(blueprint: Blueprint, chosen: Bools) -> tuple[Blueprint, tuple[float, ...]]:
    """The blueprint with hard rules widened just enough for these columns, and a key for it."""
    clauses = list(blueprint.clauses)
    key = []
    for at, clause in enumerate(clauses):
        if clause.is_broken_by(chosen):
            rows = tuple(_widened(row, chosen) for row in clause.rows())
            clauses[at] = _Eased(clause, rows, origin=clause.origin, subject=clause.subject)
            key += [at, *(bound for row in rows for bound in (row.lower, row.upper))]
    return replace(blueprint, clauses=tuple(clauses)), tuple(key)


def _widened(row: Row, chosen: Bools) -> Row:
    activity = float(row.values @ chosen[row.columns])
    return row._replace(lower=min(row.lower, activity), upper=max(row.upper, activity))
