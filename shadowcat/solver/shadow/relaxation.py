"""The linear relaxation of a programme, of which HiGHS holds only a working set.

Each row's activity counts as one more variable, after the columns. Any prices y on the rows give
reduced costs r = c − A'y for the columns and r = y for the rows, and no solution is worth more than
every variable at whichever of its bounds r favours. All proofs rest on that sum, taken here over
the whole programme, so they hold whatever is in the working set.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats, Ints
from shadowcat.solver.highs import Entries, LinearProgramme
from shadowcat.solver.programme import Programme
from shadowcat.solver.shadow.structure import Structure

_BATCH = 30
"""The most columns that pricing brings in at once."""
_NONE = np.zeros(0, dtype=np.intp)
_SLACK = 1e-6


class UndecidedError(Exception):
    """HiGHS gave neither an optimum nor a proof that there is none."""


class Relaxation:
    """Bounds, costs and prices of every variable, and the part of them that HiGHS has.

    Between solves, change `lower`, `upper` and `costs` in place and then call `prepare`. Columns
    outside the working set stand at their lower bounds.
    """

    def __init__(self, programme: Programme, structure: Structure) -> None:
        self.programme, self.structure, self.width = programme, structure, programme.width
        self.lower, self.upper = structure.lower.copy(), structure.upper.copy()
        self.costs = self.reduced_costs = np.zeros(len(self.lower))
        """`reduced_costs` are the reduced costs behind the last bound."""
        self.prices = np.zeros(len(self.lower))
        self.columns: Ints = _NONE
        self.rows: Ints = _NONE
        self.values = self.costs
        """The last optimum, for the working columns."""
        self.loaded = False

    @cached_property
    def _linear(self) -> LinearProgramme:
        return LinearProgramme()

    def unload(self) -> None:
        """Let HiGHS go. The next solve loads a working set afresh."""
        self.loaded = False
        vars(self).pop("_linear", None)

    def bound(self) -> float:
        """What no solution can exceed, by the current prices."""
        self.reduced_costs, most = self._most(self.costs - self.prices)
        return most

    def _most(self, reduced: Floats) -> tuple[Floats, float]:
        blocks = self.structure.blocks
        reduced_costs, most = (
            blocks.price(reduced, self.lower, self.upper) if blocks else (reduced, 0.0)
        )
        gains = np.maximum(reduced, 0.0)
        return reduced_costs, most + float(
            gains.dot(self.upper) + (reduced - gains).dot(self.lower)
        )

    def has(self, variable: int) -> bool:
        """Whether a variable is in the working set."""
        return self.loaded and bool(self._slot.item(variable) >= 0)

    def prepare(self, unit: float, x: Floats | None, left: int) -> None:
        """Bring HiGHS up to date for a solve with `left` items still to choose.

        Costs go in a `unit` that makes them about 1, since it ignores tiny ones. A working set
        that has grown stale is replaced by the columns of `x` and the best of the rest.
        """
        self._scale, columns = 1 / unit, self.columns
        # Each column of a passage brings a row, so fewer pay.
        size, spare = (2 * left + 20, 1.4) if self.structure.blocks else (5 * left // 2 + 25, 2.6)
        if not self.loaded or x is None or len(columns) > spare * size + 10:
            self._load(x, 2 * size if x is None and not self.structure.blocks else size)
            return
        self._linear.set_costs(self.costs[columns] * self._scale)
        self._linear.set_bounds(self.lower[columns], self.upper[columns])
        self.price(1e-12 * unit, _BATCH // 2 if self.structure.blocks else _BATCH)

    def _load(self, x: Floats | None, size: int) -> None:
        programme, width = self.programme, self.width
        self._fixed = self.lower[:width].copy()
        self._open = self.upper[:width] > self._fixed
        wanted = np.zeros(width, dtype=bool) if x is None else x > 0
        wanted[programme.integers :] = True
        few = not self.structure.blocks and np.count_nonzero(self._open) <= size + 50
        wanted[self._outside(self.reduced_costs, -np.inf, width if few else size)] = True
        if self.structure.blocks:
            owners = self.structure.blocks.owner[wanted]
            wanted[owners[owners >= 0]] = True
        self.columns = columns = (wanted & self._open).nonzero()[0]
        self._open = self._fixed == 0
        self._open[columns] = False
        self._base = self.structure.matrix.dot(self._fixed)
        lower, upper = self.lower[width:] - self._base, self.upper[width:] - self._base
        starts, rows, values = _entries(programme.by_column, columns)
        most = np.bincount(rows, np.maximum(values, 0), len(lower))
        least = np.bincount(rows, values, len(lower)) - most
        self.rows = ((most > upper) | (least < lower) | ~programme.local).nonzero()[0]
        self._slot = np.full(len(self.lower), -1, dtype=np.int32)
        self._slot[columns] = np.arange(len(columns))
        self._slot[self.rows + width] = np.arange(len(self.rows))
        self._linear.load(
            self.costs[columns] * self._scale, self.lower[columns], self.upper[columns],
            lower[self.rows], upper[self.rows], _slotted(starts, self._slot[width:][rows], values),
        )  # fmt: skip
        self.loaded = True

    def restrict(self, slot: int, lower: float, upper: float) -> None:
        """Set the bounds of a working column, at once."""
        column = self.columns.item(slot)
        self.lower[column], self.upper[column] = lower, upper
        self._linear.set_column_bounds(slot, lower, upper)

    def bound_row(self, row: int, lower: float, upper: float) -> None:
        self.lower[self.width + row], self.upper[self.width + row] = lower, upper
        if self.has(self.width + row):
            base = self._base.item(row)
            self._linear.set_row_bounds(
                self._slot.item(self.width + row), lower - base, upper - base
            )

    def solve(self) -> bool:
        """Optimise over the working set. False proves that the whole relaxation is infeasible."""
        while (solved := self._linear.solve()) is None:
            if not self._widen():
                return False
        self.values, duals = solved
        self.prices = self._priced(duals)
        self.prices /= self._scale
        return True

    def _widen(self) -> bool:
        """Bring in columns that could make the working set feasible. False proves that none can."""
        ray, helps = self._linear.ray() if len(self.columns) else None, np.zeros(self.width)
        if ray is not None:
            ray /= np.abs(ray).max()
            if self._most(-self._priced(ray))[1] < -1e-8:
                return False
            helps = -(self.programme.by_column @ self._of_all_rows(ray))
        if self.bound() == -np.inf:  # the last merits may be those of another branch
            return False
        entering = self._outside(self.reduced_costs, -np.inf, self.width)
        if not len(entering):
            raise UndecidedError
        useful = entering[helps[entering] > 1e-9]
        self._add_columns(
            _best(useful if len(useful) else entering, self.reduced_costs, 3 * _BATCH)
        )
        return True

    def rebase(self) -> bool:
        """Take the prices that the last basis gives for the present costs, if there is one."""
        usable = self.loaded and len(self.columns)
        duals = self._linear.basis_prices(self.costs[self.columns]) if usable else None
        if duals is not None:
            self.prices = self._priced(duals)
        return duals is not None

    def _priced(self, duals: Floats | list[float]) -> Floats:
        prices: Floats = self.structure.pricing.dot(self._of_all_rows(duals))
        return prices

    def _of_all_rows(self, duals: Floats | list[float]) -> Floats:
        y = np.zeros(len(self.lower) - self.width)
        y[self.rows] = duals
        return y

    def _outside(self, reduced_costs: Floats, least: float, most: int) -> Ints:
        """The best columns that are not in the working set and could be."""
        found = ((reduced_costs[: self.width] > least) & self._open).nonzero()[0]
        return _best(found[self.upper[found] > 0], reduced_costs, most) if len(found) else found

    def price(self, margin: float, most: int = _BATCH) -> bool:
        """Bring in columns whose merit is within `margin` of paying, if there are any."""
        entering = self._outside(self.reduced_costs, -margin, most)
        if len(entering):
            self._add_columns(entering)
        return bool(len(entering))

    def _add_columns(self, columns: Ints) -> None:
        blocks, width = self.structure.blocks, self.width
        if blocks:
            owners = blocks.owner[columns]
            columns = np.union1d(columns, owners[(owners >= 0) & self._open[owners]])
        starts, rows, values = _entries(self.programme.by_column, columns)
        slots = self._slot[width:][rows]
        costs, entries = self.costs[columns] * self._scale, _slotted(starts, slots, values)
        self._linear.add_columns(costs, self.lower[columns], self.upper[columns], entries)
        self._slot[columns] = np.arange(len(self.columns), len(self.columns) + len(columns))
        self._open[columns] = False
        self.columns = np.concatenate([self.columns, columns])
        if blocks:
            items = columns.searchsorted(self.programme.items)
            of_items = slice(np.append(starts, len(rows))[items])
            tying = rows[of_items][(slots[of_items] < 0) & self.structure.in_block[rows[of_items]]]
            self.enforce(np.unique(tying))

    def enforce(self, rows: Ints) -> None:
        """Bring rows into the working set."""
        variables, base = rows + self.width, self._base[rows]
        if (self._slot[variables] >= 0).any():
            raise UndecidedError
        starts, columns, values = _entries(self.programme.matrix, rows)
        entries = _slotted(starts, self._slot[columns], values)
        self._linear.add_rows(self.lower[variables] - base, self.upper[variables] - base, entries)
        self._slot[variables] = np.arange(len(self.rows), len(self.rows) + len(rows))
        self.rows = np.concatenate([self.rows, rows])

    def spread(self, values: Floats) -> Floats:
        """Values of the working columns as a value for every column."""
        x = self._fixed.copy()
        x[self.columns] = values
        return x

    def table(self) -> Floats:
        """Working columns × working rows."""
        starts, rows, values = _entries(self.programme.by_column, self.columns)
        table = np.zeros((len(self.columns), len(self.rows) + 1))
        owners = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
        table[owners, self._slot[self.width :][rows]] = values
        return table[:, :-1]

    def with_shortfalls(self, x: Floats) -> Floats:
        """These items and passages, with just the shortfalls that they leave."""
        programme, integers = self.programme, self.programme.integers
        if integers == self.width:
            return x
        x = np.concatenate([x[:integers], np.zeros(self.width - integers)])
        first = programme.by_column.indptr[integers]
        rows, signs = programme.by_column.indices[first:], programme.by_column.data[first:]
        limits = np.where(signs > 0, self.lower[self.width + rows], self.upper[self.width + rows])
        x[integers:] = np.maximum(signs * (limits - (self.structure.matrix @ x)[rows]), 0)
        return x

    def broken_rows(self, x: Floats) -> Ints:
        activity, width = self.structure.matrix.dot(x), self.width
        outside = np.maximum(self.lower[width:] - activity, activity - self.upper[width:])
        rows: Ints = (outside > _SLACK).nonzero()[0]
        return rows


def _best(columns: Ints, reduced_costs: Floats, most: int) -> Ints:
    if len(columns) <= most:
        return columns
    return columns[(-reduced_costs[columns]).argpartition(most)[:most]]


def _entries(matrix: sparse.csr_array, lines: Ints) -> Entries:
    """Some rows of a matrix."""
    first = matrix.indptr.take(lines)
    counts = matrix.indptr[1:].take(lines) - first
    starts = counts.cumsum() - counts
    at = (first - starts).repeat(counts)
    at += np.arange(len(at))
    return Entries(starts, matrix.indices.take(at), matrix.data.take(at))


def _slotted(starts: Ints, slots: Ints, values: Floats) -> Entries:
    """Only the entries that have a slot."""
    kept = (slots >= 0).nonzero()[0]
    return Entries(kept.searchsorted(starts), slots.take(kept), values.take(kept))
