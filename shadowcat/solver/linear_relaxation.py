"""A programme's linear relaxation, held whole by HiGHS. The mean of many tests always meets it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats
from shadowcat.solver.highs import Entries, LinearProgramme, failure
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import with_columns

_SLIGHT = 1e-7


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
