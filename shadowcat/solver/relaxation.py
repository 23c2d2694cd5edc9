"""The linear relaxation of a programme, of which HiGHS holds only a working set.

Each row's activity counts as one more variable, after the columns. Any prices y on the rows give
reduced costs r = c − A'y for the columns and r = y for the rows, and no solution is worth more than
every variable at whichever of its bounds r favours. All proofs rest on that sum, taken here over
the whole programme, so they hold whatever is in the working set.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats, Ints
from shadowcat.solver.highs import Entries, Linear
from shadowcat.solver.programme import Programme

_NONE = np.zeros(0, dtype=np.intp)
_BATCH = 25
"""The most columns that enter the working set at once."""
_SLACK = 1e-6


class UndecidedError(Exception):
    """HiGHS gave neither an optimum nor a proof that there is none."""


class Relaxation:
    """Bounds, costs and prices of every variable, and the part of them that HiGHS has."""

    def __init__(self, programme: Programme) -> None:
        self.programme, self.width = programme, programme.width
        self.lower = np.concatenate([programme.lower, programme.row_lower])
        self.upper = np.concatenate([programme.upper, programme.row_upper])
        self.costs, self.prices = np.zeros(len(self.lower)), np.zeros(len(self.lower))
        self.reduced = self.costs
        """The reduced costs behind the last bound."""
        self.columns: Ints = _NONE
        self.rows: Ints = _NONE
        self.values = np.zeros(0)
        """The last optimum, for the working columns."""
        self._slot = np.full(len(self.lower), -1, dtype=np.int32)
        self._linear = Linear()
        self._scale = 1.0
        self._add_rows(np.flatnonzero(~programme.local))
        self.add_columns(np.flatnonzero(programme.lower))

    def bound(self) -> float:
        """What no solution can exceed, by the current prices."""
        self.reduced = reduced = self.costs - self.prices
        return self._most(reduced)

    def _most(self, merits: Floats) -> float:
        return float(np.dot(merits, np.where(merits > 0, self.upper, self.lower)))

    def restrict(self, variable: int, lower: float, upper: float) -> None:
        self.lower[variable], self.upper[variable] = lower, upper
        slot = self._slot.item(variable)
        if slot >= 0 and variable < self.width:
            self._linear.set_column_bounds(slot, lower, upper)
        elif slot >= 0:
            self._linear.set_row_bounds(slot, lower, upper)
        elif lower > 0 and variable < self.width:
            self.add_columns(np.array([variable]))

    def cap(self, columns: Ints | slice, upper: Floats | float) -> None:
        """Set the upper bounds of many columns."""
        self.upper[columns] = upper
        self._linear.set_bounds(self.lower[self.columns], self.upper[self.columns])

    def send_costs(self, unit: float) -> None:
        """Pass the costs on, in a unit that makes them about 1: HiGHS ignores tiny ones."""
        self._scale = 1 / unit
        self._linear.set_costs(self.costs[self.columns] * self._scale)

    def solve(self) -> bool:
        """Optimise over the working set. False proves that the whole relaxation is infeasible."""
        while (solved := self._linear.solve()) is None:
            ray = self._linear.ray() if len(self.columns) else None
            merits = np.ones(len(self.lower))
            if ray is not None:
                merits = -self._priced(ray / np.abs(ray).max())
                if self._most(merits) < -1e-8:
                    return False
            entering = self._outside(merits, 1e-9)
            if not len(entering):
                raise UndecidedError
            self.add_columns(entering if ray is None else self._best_of(entering, _BATCH))
        self.values, duals = solved
        self.prices = self._priced(duals)
        self.prices /= self._scale
        return True

    def _priced(self, duals: Floats | list[float]) -> Floats:
        y = np.zeros(len(self.lower) - self.width)
        y[self.rows] = duals
        prices: Floats = self.programme.pricing @ y
        return prices

    def _outside(self, merits: Floats, least: float) -> Ints:
        found = (merits[: self.width] > least).nonzero()[0]
        return found[(self._slot[found] < 0) & (self.upper[found] > 0)]

    def _best_of(self, columns: Ints, most: int) -> Ints:
        if len(columns) <= most:
            return columns
        return columns[(-self.reduced[columns]).argpartition(most)[:most]]

    def price(self, least: float, margin: float = 0.0, most: int = _BATCH) -> bool:
        """If a column outside has a reduced cost above `least`, bring in the best near that."""
        near = self._outside(self.reduced, least - margin)
        if not len(near) or (margin and self.reduced[near].max() <= least):
            return False
        self.add_columns(self._best_of(near, most))
        return True

    def add_columns(self, columns: Ints) -> None:
        columns = columns[self._slot[columns] < 0]
        entries = _gathered(self.programme.by_column, columns, self._slot[self.width :])
        costs = self.costs[columns] * self._scale
        self._linear.add_columns(costs, self.lower[columns], self.upper[columns], entries)
        self._slot[columns] = np.arange(len(self.columns), len(self.columns) + len(columns))
        self.columns = np.concatenate([self.columns, columns])

    def _add_rows(self, rows: Ints) -> None:
        entries, variables = _gathered(self.programme.matrix, rows, self._slot), rows + self.width
        self._linear.add_rows(self.lower[variables], self.upper[variables], entries)
        self._slot[variables] = np.arange(len(self.rows), len(self.rows) + len(rows))
        self.rows = np.concatenate([self.rows, rows])

    def spread(self, values: Floats) -> Floats:
        """Values of the working columns as a value for every column."""
        x = np.zeros(self.width)
        x[self.columns] = values
        return x

    def with_shortfalls(self, x: Floats) -> Floats:
        """These items and passages, with just the shortfalls that they leave."""
        programme, integers = self.programme, self.programme.integers
        if integers == self.width:
            return x
        x = np.concatenate([x[:integers], np.zeros(self.width - integers)])
        first = programme.by_column.indptr[integers]
        rows, signs = programme.by_column.indices[first:], programme.by_column.data[first:]
        limits = np.where(signs > 0, self.lower[self.width + rows], self.upper[self.width + rows])
        x[integers:] = np.maximum(signs * (limits - (programme.matrix @ x)[rows]), 0)
        return x

    def broken_rows(self, x: Floats) -> Ints:
        activity, width = self.programme.matrix @ x, self.width
        outside = np.maximum(self.lower[width:] - activity, activity - self.upper[width:])
        rows: Ints = (outside > _SLACK).nonzero()[0]
        return rows

    def enforce(self, rows: Ints) -> None:
        """Bring broken rows into the working set."""
        if (self._slot[rows + self.width] >= 0).any():
            raise UndecidedError
        self._add_rows(rows)


def _gathered(matrix: sparse.csr_array, lines: Ints, slots: Ints) -> Entries:
    """Some rows of a matrix, keeping only the entries that have a slot, numbered by it."""
    first = matrix.indptr[lines]
    counts = matrix.indptr[lines + 1] - first
    starts = counts.cumsum() - counts
    at = (first - starts).repeat(counts)
    at += np.arange(len(at))
    indices = slots[matrix.indices[at]]
    kept = (indices >= 0).nonzero()[0]
    return Entries(kept.searchsorted(starts), indices[kept], matrix.data[at[kept]])
