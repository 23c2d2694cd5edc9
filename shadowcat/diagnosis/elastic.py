"""Programmes in which rules may give way: to see which are strained, and how little would do."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.clauses import Clause, Row
from shadowcat.diagnosis.feasibility_checks import (
    LARGEST_JOINT,
    Demand,
    FeasibilityChecks,
    HardRule,
    side_by_side,
    summed,
)
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import with_columns, with_rows
from shadowcat.solver.solution import Solution, Status

_PRICED = 1e-7
_NEAR_ENOUGH = 0.02
"""How far a change may lie from the least, in items."""


class Side(NamedTuple):
    """One bound of one row, as values · x ≥ bound in units of about one item."""

    rule: HardRule
    clause: Clause
    sign: int
    """1 for the lower bound, -1 for the upper."""
    row: Row

    @property
    def bound(self) -> Hashable:
        """What is the same for the sides that move together: one written bound serves all the
        values, or passages, of its rule."""
        clause = self.clause
        return (self.rule, self.sign, clause.lower, clause.upper) if clause.adjustable else id(self)


def sides_of(rules: Sequence[HardRule]) -> Iterator[Side]:
    for rule in rules:
        for clause in rule.clauses:
            worth = clause.item_size()
            for row in clause.rows():
                for sign, bound in [(1, row.lower), (-1, row.upper)]:
                    if math.isfinite(bound):
                        scaled = Row(row.columns, row.values * sign / worth, bound * sign / worth)
                        yield Side(rule, clause, sign, scaled)


def stretched(base: Programme, sides: Sequence[Side], slacks: Ints, costs: Floats) -> Programme:
    """The programme with these sides as its last rows, each eased by one of the costed slacks."""
    columns = [
        np.append(side.row.columns, base.width + at) for side, at in zip(sides, slacks, strict=True)
    ]
    values = np.concatenate([[], *(np.append(side.row.values, 1.0) for side in sides)])
    entries = values, np.concatenate([[], *columns]).astype(int), np.cumsum([0, *map(len, columns)])
    rows = sparse.csr_array(entries, shape=(len(sides), base.width + len(costs)))
    eased = with_columns(base, costs, (0, np.inf))
    return with_rows(eased, rows, ([side.row.lower for side in sides], np.inf))


def strained(checks: FeasibilityChecks, demands: Sequence[Demand]) -> list[Demand] | None:
    """Some of the demands that not even fractions of items can meet, most to blame first.

    One slack serves all rules. Its least value has few rows with a price, and those conflict.
    """
    sides = list(sides_of([demand for demand in demands if isinstance(demand, HardRule)]))
    eased = stretched(checks.programme([]), sides, np.zeros(len(sides), dtype=int), -np.ones(1))
    total = summed(eased, checks.forms, checks.uses(demands))
    least = LinearRelaxation(total).best(total.costs)
    if least is None or least.x[-1] < 1e-6:
        return None
    prices = np.abs(least.prices[-len(sides) :])
    blame = dict.fromkeys(demands, 0.0)
    for side, price in zip(sides, prices, strict=True):
        blame[side.rule] += price
    # The length goes first even without a price: it often does the work of many counts.
    length = checks.blueprint.length
    blame |= {d: math.inf for d in demands if not isinstance(d, HardRule) or length in d.clauses}
    return sorted((d for d in demands if blame[d] > _PRICED), key=lambda demand: -blame[demand])


class Nearest(NamedTuple):
    """Forms that break some rules as little as can be."""

    forms: list[Ints]
    proven: bool


def nearest(
    checks: FeasibilityChecks, demands: Sequence[Demand], loose: Sequence[HardRule]
) -> Nearest | None:
    """Forms that meet the demands if the bounds of the `loose` ones move, by the least in all."""
    if not checks.seconds:
        return None
    uses, base = checks.uses(demands), checks.programme([d for d in demands if d not in loose])
    programme, counts = _loosened(base, loose, checks.blueprint.length)
    forms = checks.forms if (uses < checks.forms).any() else 1
    if forms > 1:
        total = _least(_summed_sharing(programme, forms, uses, counts), checks.seconds)
        if total.status is Status.INFEASIBLE:
            return None
        if total.x is not None and (dealt := _dealt(checks, programme, total.x)):
            return Nearest(dealt, total.status is Status.OPTIMAL)
        if forms * base.width > LARGEST_JOINT:
            return None
        programme = side_by_side(programme, forms, uses)
    found = _least(programme, min(checks.seconds, checks.patience / (3 if forms == 1 else 1)))
    if found.x is None:
        return None
    chosen = found.x[: forms * base.width].reshape(forms, -1)[:, : base.items]
    return Nearest([np.flatnonzero(form) for form in chosen], found.status is Status.OPTIMAL)


def _loosened(base: Programme, rules: Sequence[HardRule], length: Clause) -> tuple[Programme, int]:
    """The programme with a slack for each bound, those of counts first, and how many those are."""
    sides = sorted(sides_of(rules), key=lambda side: not _is_count(side.clause))
    first_of: dict[Hashable, Side] = {}
    for side in sides:
        first_of.setdefault(side.bound, side)
    places = {bound: at for at, bound in enumerate(first_of)}
    clauses = [side.clause for side in first_of.values()]
    # Of equal changes, take one to a written bound, and to the length last.
    costs = np.array([-1.0 if c.adjustable and c is not length else -1.01 for c in clauses])
    slacks = np.array([places[side.bound] for side in sides], dtype=int)
    return stretched(base, sides, slacks, costs), sum(map(_is_count, clauses))


def _is_count(clause: Clause) -> bool:
    """Whether the clause's bounds are whole and move by whole items."""
    return clause.is_whole() and all(
        math.isinf(end) or end % 1 == 0 for end in (clause.lower, clause.upper)
    )


def _least(programme: Programme, seconds: float) -> Solution:
    return solve_integer(programme, programme.costs, absolute_gap=_NEAR_ENOUGH, time_limit=seconds)


def _summed_sharing(programme: Programme, forms: int, uses: Floats, counts: int) -> Programme:
    """The forms' sum, in which each has the same slacks, the first `counts` of them whole."""
    scale = np.where(np.arange(programme.width) < programme.integers, 1.0, forms)
    return replace(
        summed(programme, forms, uses),
        matrix=sparse.csr_array(programme.matrix @ sparse.diags_array(scale)),
        integers=programme.integers + counts,
    )


def _dealt(checks: FeasibilityChecks, programme: Programme, x: Floats) -> list[Ints] | None:
    """The items of forms that make up a solution of `_summed_sharing`."""
    is_slack = np.arange(programme.width) >= programme.integers
    lower, upper = (np.where(is_slack, x, end) for end in (programme.lower, programme.upper))
    total = np.where(is_slack, x * checks.forms, x)
    forms = checks.dealt(replace(programme, lower=lower, upper=upper), total)
    return [np.flatnonzero(form[: programme.items]) for form in forms] if forms else None
