"""A programme's linear relaxation, held whole by HiGHS. The mean of many tests always meets it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats
from shadowcat.solver.highs import Entries, LinearProgramme, failure
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import cut_down, with_columns

_SLIGHT = 1e-7
_MOST_SIFTINGS = 8
_WIDE = 2000
"""Fewer columns than this are as quickly solved all at once."""


class Optimum(NamedTuple):
    """An optimum of a linear relaxation."""

    x: Floats
    value: float
    prices: Floats
    """The dual prices: what a unit more room in each row is worth."""
    reduced_costs: Floats

    def stands(self, upper: Floats) -> bool:
        """Whether it is still an optimum if the columns have these upper bounds instead."""
        room = upper - self.x
        return bool(room.min() > -_SLIGHT and (room * self.reduced_costs).max() < _SLIGHT)


class LinearRelaxation:
    """It is solved again from its last basis for other costs or bounds."""

    def __init__(self, programme: Programme) -> None:
        self.programme = programme
        self._start_afresh()

    def _start_afresh(self) -> None:
        programme = self.programme
        bounds = programme.lower, programme.upper, programme.row_lower, programme.row_upper
        matrix = programme.by_column
        entries = Entries(matrix.indptr, matrix.indices, matrix.data)
        self._highs = LinearProgramme()
        self._highs.load(np.zeros(programme.width), *bounds, entries)
        self._highs.limit_pivots(20 * (programme.width + programme.height) + 5000)

    def best(
        self, costs: Floats, upper: Floats | None = None, lower: Floats | None = None
    ) -> Optimum | None:
        """The optimum, with the columns between any other bounds given; None if there is none."""
        unit = float(np.abs(costs).max()) or 1.0
        upper = self.programme.upper if upper is None else upper
        lower = self.programme.lower if lower is None else lower
        if (lower > upper).any():
            return None
        solved = self._solve(costs / unit, lower, upper)
        # From an old basis, HiGHS now and then finds neither an optimum nor a proof against one.
        if solved is None and self._highs.dual_ray() is None:
            self._start_afresh()
            solved = self._solve(costs / unit, lower, upper)
            if solved is None and not self._highs.infeasible:
                solved = self._highs.solve_by_interior_point()
            if solved is None and not self._highs.infeasible:
                raise failure("found neither an optimum nor a proof that there is none")
        if solved is None:
            return None
        x, prices = solved[0], np.array(solved[1]) * unit
        return Optimum(x, float(costs @ x), prices, costs - self.programme.by_column @ prices)

    def _solve(
        self, costs: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, list[float]] | None:
        self._highs.set_bounds(lower, upper)
        self._highs.set_costs(costs)
        return self._highs.solve()

    def add_column(self, values: Floats) -> None:
        """One more column between 0 and 1, with a value for every row."""
        column = sparse.csr_array(values[None])
        entries = Entries(column.indptr[:-1], column.indices, column.data)
        self._highs.add_columns(np.zeros(1), np.zeros(1), np.ones(1), entries)
        self.programme = with_columns(self.programme, np.zeros(1), (0, 1), column.T)


def sifted_optimum(programme: Programme, likely: Bools) -> Optimum | None:
    """The optimum of a wide programme, by sifting: solved with just the `likely` columns, and again
    with those that its prices call for, until there are none.
    """
    working = likely | (programme.lower != 0)
    for _ in range(_MOST_SIFTINGS if programme.width > _WIDE else 0):
        if working.mean() > 0.5 or (optimum := _optimum_among(programme, working)) is None:
            break
        gains = optimum.reduced_costs * (~working & (programme.upper > 0))
        if not (wanted := int((gains > _SLIGHT * np.abs(programme.costs).max()).sum())):
            return optimum
        working[(-gains).argsort(kind="stable")[: min(wanted, working.sum() // 2)]] = True
    return LinearRelaxation(programme).best(programme.costs)


def _optimum_among(programme: Programme, working: Bools) -> Optimum | None:
    """The optimum with the other columns at 0, and with reduced costs for them too."""
    columns = np.flatnonzero(working)
    matrix = sparse.csr_array(programme.by_column[columns].T)
    rows = (np.diff(matrix.indptr) > 0) | (programme.row_lower > 0) | (programme.row_upper < 0)
    narrow = cut_down(programme, matrix, rows, columns)
    if (found := LinearRelaxation(narrow).best(narrow.costs)) is None:
        return None
    x = np.zeros(programme.width)
    x[columns] = found.x
    prices = np.zeros(programme.height)
    prices[rows] = found.prices
    return Optimum(x, found.value, prices, programme.costs - programme.by_column @ prices)
