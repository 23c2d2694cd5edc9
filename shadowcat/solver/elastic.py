"""Programmes in which rules may give way: to see which are strained, and how little would do."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.clauses import Clause, Mean, Row, Total
from shadowcat.solver.highs import Entries, Linear, solve_integer
from shadowcat.solver.programme import Programme
from shadowcat.solver.solution import Solution, Status
from shadowcat.solver.trials import LARGEST_JOINT, Demand, HardRule, Trials, joint, summed

_PRICED = 1e-7
_NEAR_ENOUGH = 0.02
"""How far a change may lie from the least, in items."""


class _Side(NamedTuple):
    """One bound of one row, as values · x ≥ bound in units of about one item."""

    rule: HardRule
    clause: Clause
    sign: int
    """1 for the lower bound, -1 for the upper."""
    row: Row


def _sides(rules: Sequence[HardRule]) -> Iterator[_Side]:
    for rule in rules:
        for clause in rule.clauses:
            worth = _worth(clause)
            for row in clause.rows():
                for sign, bound in [(1, row.lower), (-1, row.upper)]:
                    if math.isfinite(bound):
                        scaled = Row(row.columns, row.values * sign / worth, bound * sign / worth)
                        yield _Side(rule, clause, sign, scaled)


def _worth(clause: Clause) -> float:
    """What one item means to the clause, so that a change in seconds compares with a count."""
    if not isinstance(clause, Total | Mean) or not clause.values.any():
        return 1.0
    return float(np.abs(clause.values[clause.values != 0]).mean())


def _stretched(
    base: Programme, sides: Sequence[_Side], slack_of: Callable[[_Side], Hashable]
) -> Programme:
    """The programme with these sides as its last rows, each with a slack that costs 1 a unit."""
    slacks: dict[Hashable, int] = {}
    columns = [
        np.append(side.row.columns, base.width + slacks.setdefault(slack_of(side), len(slacks)))
        for side in sides
    ]
    values = np.concatenate([[], *(np.append(side.row.values, 1.0) for side in sides)])
    starts, count = np.cumsum([0, *map(len, columns)]), len(slacks)
    indices = np.concatenate([[], *columns]).astype(np.int32)
    added = sparse.csr_array((values, indices, starts), shape=(len(sides), base.width + count))
    widened = sparse.hstack([base.matrix, sparse.csr_array((len(base.local), count))])
    return replace(
        base,
        matrix=sparse.csr_array(sparse.vstack([widened, added])),
        row_lower=np.append(base.row_lower, [side.row.lower for side in sides]),
        row_upper=np.append(base.row_upper, np.full(len(sides), np.inf)),
        lower=np.append(base.lower, np.zeros(count)),
        upper=np.append(base.upper, np.full(count, np.inf)),
        costs=np.append(base.costs, -np.ones(count)),
        local=np.append(base.local, np.zeros(len(sides), dtype=bool)),
    )


def solve_linear(programme: Programme) -> tuple[Floats, Floats] | None:
    """The columns and the row prices at the optimum of the relaxation, if it has one."""
    linear, matrix, none = Linear(), programme.matrix, np.zeros(0, dtype=np.intp)
    empty = Entries(np.zeros(programme.width, dtype=np.intp), none, np.zeros(0))
    linear.add_columns(programme.costs, programme.lower, programme.upper, empty)
    entries = Entries(matrix.indptr[:-1], matrix.indices, matrix.data)
    linear.add_rows(programme.row_lower, programme.row_upper, entries)
    solved = linear.solve()
    return None if solved is None else (solved[0], np.array(solved[1]))


def strained(trials: Trials, demands: Sequence[Demand]) -> list[Demand] | None:
    """Some of the demands that not even fractions of items can meet, if there are such.

    One slack serves all rules. Its least value has few rows with a price, and those conflict.
    """
    sides = list(_sides([demand for demand in demands if isinstance(demand, HardRule)]))
    programme = _stretched(trials.programme([]), sides, lambda side: None)
    solved = solve_linear(summed(programme, trials.forms, trials.uses(demands))) if sides else None
    if solved is None or solved[0][-1] < 1e-6:
        return None
    prices = np.abs(solved[1][-len(sides) :])
    priced = {side.rule for side, price in zip(sides, prices, strict=True) if price > _PRICED}
    return [demand for demand in demands if demand in priced or not isinstance(demand, HardRule)]


class Nearest(NamedTuple):
    """Forms that break some rules as little as can be."""

    forms: list[Ints]
    proven: bool


def nearest(trials: Trials, demands: Sequence[Demand], loose: Sequence[HardRule]) -> Nearest | None:
    """Forms that meet the demands if the bounds of the `loose` ones move, by the least in all."""

    def slack_of(side: _Side) -> Hashable:
        clause = side.clause  # one bound serves all the values, or passages, of its rule
        return (side.rule, side.sign, clause.lower, clause.upper) if clause.adjustable else id(side)

    if not trials.seconds:
        return None
    uses, base = trials.uses(demands), trials.programme([d for d in demands if d not in loose])
    sides = sorted(_sides(loose), key=lambda side: not _is_count(side.clause))
    programme = _stretched(base, sides, slack_of)
    slacks = programme.matrix.indices[programme.matrix.indptr[len(base.local) + 1 :] - 1]
    for slack, side in zip(slacks, sides, strict=True):
        # Of equal changes, take one to a written bound, and to the length last.
        dearer = side.clause is trials.blueprint.clauses[0] or not side.clause.adjustable
        programme.costs[slack] = -1.01 if dearer else -1.0
    forms = trials.forms if (uses < trials.forms).any() else 1
    if forms > 1:
        counts = len({at for at, side in zip(slacks, sides, strict=True) if _is_count(side.clause)})
        total = _least(_summed_sharing(programme, forms, uses, counts), trials.seconds)
        if total.status is Status.INFEASIBLE:
            return None
        if total.x is not None and (dealt := _dealt(trials, programme, total.x)):
            return Nearest(dealt, total.status is Status.OPTIMAL)
        if forms * base.width > LARGEST_JOINT:
            return None
        programme = joint(programme, forms, uses)
    found = _least(programme, min(trials.seconds, trials.patience / (3 if forms == 1 else 1)))
    if found.x is None:
        return None
    chosen = found.x[: forms * base.width].reshape(forms, -1)[:, : base.items]
    return Nearest([np.flatnonzero(form) for form in chosen], found.status is Status.OPTIMAL)


def _is_count(clause: Clause) -> bool:
    """Whether the clause's bounds are whole and move by whole items."""
    ones = not isinstance(clause, Mean) and (not isinstance(clause, Total) or clause.is_count)
    return ones and all(math.isinf(end) or end % 1 == 0 for end in (clause.lower, clause.upper))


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


def _dealt(trials: Trials, programme: Programme, x: Floats) -> list[Ints] | None:
    """The items of forms that make up a solution of `_summed_sharing`."""
    is_slack = np.arange(programme.width) >= programme.integers
    lower, upper = (np.where(is_slack, x, end) for end in (programme.lower, programme.upper))
    total = np.where(is_slack, x * trials.forms, x)
    forms = trials.dealt(replace(programme, lower=lower, upper=upper), total)
    return [np.flatnonzero(form[: programme.items]) for form in forms] if forms else None
