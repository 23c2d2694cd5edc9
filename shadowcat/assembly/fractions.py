"""The mean of many tests, as one linear programme. It bounds them all, and prices every item."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.solver.highs import Entries, Linear
from shadowcat.solver.programme import Programme


class Mixture(NamedTuple):
    """An optimum of a programme whose columns may be fractions."""

    x: Floats
    value: float
    prices: Floats
    """What a unit more room in each row is worth."""
    surplus: Floats
    """What each column is worth beyond its share of the rows: its reduced cost."""


class Fractions:
    """A programme's linear relaxation, solved again from its last basis for other costs or caps."""

    def __init__(self, programme: Programme) -> None:
        self.programme = programme
        self._start_afresh()

    def _start_afresh(self) -> None:
        programme, self._linear = self.programme, Linear()
        width, matrix = programme.width, programme.matrix
        nothing = Entries(np.zeros(width, np.int32), np.zeros(0, np.int32), np.zeros(0))
        self._linear.add_columns(np.zeros(width), programme.lower, programme.upper, nothing)
        entries = Entries(matrix.indptr[:-1], matrix.indices, matrix.data)
        self._linear.add_rows(programme.row_lower, programme.row_upper, entries)

    def best(
        self, costs: Floats, upper: Floats | None = None, lower: Floats | None = None
    ) -> Mixture | None:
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
        if solved is None:
            return None
        x, prices = solved[0], np.array(solved[1]) * unit
        return Mixture(x, float(costs @ x), prices, costs - programme.by_column @ prices)

    def _solve(
        self, costs: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, list[float]] | None:
        self._linear.set_bounds(lower, upper)
        self._linear.set_costs(costs)
        return self._linear.solve()

    def add_column(self, values: Floats) -> None:
        """One more column between 0 and 1, with a value for every row."""
        old, line = self.programme, sparse.csr_array(values[None])
        entries = Entries(line.indptr[:-1], line.indices, line.data)
        self._linear.add_columns(np.zeros(1), np.zeros(1), np.ones(1), entries)
        self.programme = replace(
            old, matrix=sparse.csr_array(sparse.hstack([old.matrix, line.T], format="csr")),
            lower=np.append(old.lower, 0), upper=np.append(old.upper, 1),
            costs=np.append(old.costs, 0),
        )  # fmt: skip


def narrowed(programme: Programme, items: Bools) -> tuple[Programme, Ints]:
    """The programme with only these of its items, and the columns that are left."""
    columns = np.append(np.flatnonzero(items), np.arange(programme.items, programme.width))
    matrix = sparse.csr_array(programme.by_column[columns].T)
    rows = np.flatnonzero(~programme.local | (np.diff(matrix.indptr) > 0))
    dropped = programme.width - len(columns)
    return replace(
        programme, matrix=matrix[rows], row_lower=programme.row_lower[rows],
        row_upper=programme.row_upper[rows], local=programme.local[rows],
        lower=programme.lower[columns], upper=programme.upper[columns],
        costs=programme.costs[columns], items=programme.items - dropped,
        integers=programme.integers - dropped, origins=(),
    ), columns  # fmt: skip
