"""A whole programme in fractions: the mean of many tests, which bounds them and prices items."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats
from shadowcat.solver.highs import Entries, LinearProgramme, failure
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import with_columns

_SLIGHT = 1e-7


class Optimum(NamedTuple):
    """An optimum of a programme whose columns may be fractions."""

    x: Floats
    value: float
    prices: Floats
    """What a unit more room in each row is worth."""
    reduced_costs: Floats
    """What each column is worth beyond its share of the rows: its reduced cost."""

    def stands(self, upper: Floats) -> bool:
        """Whether it is still an optimum if the columns have these upper bounds instead."""
        room = upper - self.x
        return bool(room.min() > -_SLIGHT and (room * self.reduced_costs).max() < _SLIGHT)


class LinearRelaxation:
    """A programme's linear relaxation, solved again from its last basis for other costs or caps."""

    def __init__(self, programme: Programme) -> None:
        self.programme = programme
        self._start_afresh()

    def _start_afresh(self) -> None:
        programme, matrix, self._linear = (
            self.programme,
            self.programme.by_column,
            LinearProgramme(),
        )
        bounds = programme.lower, programme.upper, programme.row_lower, programme.row_upper
        entries = Entries(matrix.indptr, matrix.indices, matrix.data)
        self._linear.load(np.zeros(programme.width), *bounds, entries)

    def best(
        self, costs: Floats, upper: Floats | None = None, lower: Floats | None = None
    ) -> Optimum | None:
        """The optimum, with the columns between any other bounds given; None if there is none."""
        programme, unit = self.programme, float(np.abs(costs).max()) or 1.0
        upper = programme.upper if upper is None else upper
        lower = programme.lower if lower is None else lower
        if (lower > upper).any():
            return None
        solved = self._solve(costs / unit, lower, upper)
        # From an old basis, HiGHS now and then finds neither an optimum nor a proof against one.
        if solved is None and self._linear.ray() is None:
            self._start_afresh()
            solved = self._solve(costs / unit, lower, upper)
            if solved is None and not self._linear.infeasible:
                raise failure("found neither an optimum nor a proof that there is none")
        if solved is None:
            return None
        x, prices = solved[0], np.array(solved[1]) * unit
        return Optimum(x, float(costs @ x), prices, costs - programme.by_column @ prices)

    def _solve(
        self, costs: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, list[float]] | None:
        self._linear.set_bounds(lower, upper)
        self._linear.set_costs(costs)
        return self._linear.solve()

    def add_column(self, values: Floats) -> None:
        """One more column between 0 and 1, with a value for every row."""
        line = sparse.csr_array(values[None])
        entries = Entries(line.indptr[:-1], line.indices, line.data)
        self._linear.add_columns(np.zeros(1), np.zeros(1), np.ones(1), entries)
        self.programme = with_columns(self.programme, np.zeros(1), (0, 1), line.T)
