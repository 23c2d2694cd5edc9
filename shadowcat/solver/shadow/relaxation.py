"""The linear relaxation of a programme, of which HiGHS holds only a working set.

Each row's activity counts as one more variable, after the columns. Any dual prices y on the rows
give reduced costs r = c − A'y for the columns and r = y for the rows, and no solution is worth more
than every variable at whichever of its bounds r favours. All proofs rest on that sum, taken here
over the whole programme, so they hold whatever is in the working set.

A variable's slot is its position among the working columns, or among the working rows.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.solver.highs import Entries, LinearProgramme
from shadowcat.solver.programme import LENGTH, Programme
from shadowcat.solver.shadow.structure import Structure

_BATCH = 30
"""The most columns that pricing brings in at once."""
_FEW_ROWS = 50
_SHORT_TEST = 30
_NONE: Ints = np.zeros(0, dtype=np.intp)
_SLACK = 1e-6


class UndecidedError(Exception):
    """HiGHS gave neither an optimum nor a proof that there is none."""


class Relaxation:
    """Bounds, costs and prices of every variable, and the part of them that HiGHS has.

    Others read its fields, and change them only through its methods. New costs and column bounds
    reach HiGHS at the next `prepare`. Columns outside the working set stand at their lower bounds.
    """

    def __init__(self, programme: Programme, structure: Structure) -> None:
        self.programme = programme
        self.structure = structure
        self.width = programme.width
        self.lower, self.upper = structure.lower.copy(), structure.upper.copy()
        self.costs = np.zeros(len(self.lower))
        self.prices = np.zeros(len(self.lower))
        """What the dual prices of the rows take off each variable's cost."""
        self._priced_value = 0.0
        """The value of the best test under the costs that the prices are for."""
        self.reduced_costs = self.values = self.costs
        """Those behind the last `bound`, and the working columns' values in the last `solve`."""
        self.columns = self.rows = _NONE
        """The working set."""
        self._loaded = False

    @cached_property
    def _highs(self) -> LinearProgramme:
        short = self.row_upper(LENGTH) <= _SHORT_TEST
        return LinearProgramme(few_pivots=short or self.structure.passages is not None)

    def drop_working_set(self) -> None:
        """Have the next solve choose a working set afresh."""
        self._loaded = False

    def release_highs(self) -> None:
        self.drop_working_set()
        vars(self).pop("_highs", None)

    def require(self, column: int) -> None:
        """Hold a column at 1. If it is not in the working set, a new one has to be chosen."""
        self.lower[column] = self.upper[column] = 1.0
        self._loaded = self._loaded and self._slot.item(column) >= 0

    def set_upper(self, columns: Ints | slice, upper: Floats | float) -> None:
        self.upper[columns] = upper

    def copy_bounds(self, other: Relaxation, count: int) -> None:
        """Take the bounds of the first variables, which are the same in both."""
        self.lower[:count], self.upper[:count] = other.lower[:count], other.upper[:count]

    def bound_slot(self, slot: int, lower: float, upper: float) -> None:
        """Set the bounds of a working column, in HiGHS too."""
        column = self.columns.item(slot)
        self.lower[column], self.upper[column] = lower, upper
        self._highs.set_column_bounds(slot, lower, upper)

    def bound_row(self, row: int, lower: float, upper: float) -> None:
        """Set the bounds of a row, in HiGHS too."""
        self.lower[self.width + row], self.upper[self.width + row] = lower, upper
        if self._loaded and (slot := self._slot.item(self.width + row)) >= 0:
            fixed = self._fixed_activity.item(row)
            self._highs.set_row_bounds(slot, lower - fixed, upper - fixed)

    def row_upper(self, name: str) -> float:
        return self.upper.item(self.width + self.programme.named_rows[name])

    def set_gains(self, gains: Floats) -> None:
        """Give the first columns these costs, and the rest the programme's own."""
        self.costs[: len(gains)] = gains
        if self.width > len(gains):
            self.costs[len(gains) : self.width] = self.programme.costs[len(gains) :]

    def value_of(self, x: Floats) -> float:
        return float(self.costs[: self.width].dot(x))

    def use_prices(self, prices: Floats) -> None:
        """Any prices give a true bound. They are never changed in place, so may be shared."""
        self.prices = prices

    def note_value(self, value: float) -> None:
        self._priced_value = value

    def scale_prices(self, value: float) -> None:
        """Let the prices follow the last test's value under the new costs."""
        if value > 0 < self._priced_value:
            self.prices = self.prices * (value / self._priced_value)
        self._priced_value = value

    def clear_prices(self) -> None:
        self.prices = np.zeros(len(self.costs))

    def use_basis_prices(self) -> bool:
        """Take the prices that the last basis gives for the present costs, if there is one."""
        usable = self._loaded and len(self.columns)
        duals = self._highs.basis_prices(self.costs[self.columns]) if usable else None
        if duals is not None:
            self.prices = self._prices_from(duals)
        return duals is not None

    def bound(self) -> float:
        """What no solution can exceed, by the current prices."""
        self.reduced_costs, most = self._dual_bound(self.costs - self.prices)
        return most

    def favoured(self) -> Bools:
        """The columns that the last `bound` counted as chosen."""
        return (self.reduced_costs * self.upper)[: self.width] > 0

    def _dual_bound(self, reduced: Floats) -> tuple[Floats, float]:
        """The reduced costs with the passages' own rows priced too, and the bound they give."""
        passages = self.structure.passages
        full, most = passages.price(reduced, self.lower, self.upper) if passages else (reduced, 0.0)
        positive = np.maximum(reduced, 0.0)
        return full, most + float(positive.dot(self.upper) + (reduced - positive).dot(self.lower))

    def prepare(self, unit: float, x: Floats | None, items_left: int) -> None:
        """Bring HiGHS up to date for a solve with so many items still to choose.

        Costs go in a `unit` that makes them about 1, since it ignores tiny ones. A working set
        that has grown too large is replaced by the columns of `x` and the best of the rest.
        """
        self._scale = 1 / unit
        passages = self.structure.passages
        # Each item of a passage brings a row with it, so a smaller working set is quicker there.
        size, growth = (2 * items_left + 20, 1.4) if passages else (2 * items_left + 15, 2.2)
        if not self._loaded or x is None or len(self.columns) > growth * size + 10:
            self._load(x, 2 * size if x is None and not passages else size)
            return
        self._highs.set_costs(self.costs[self.columns] * self._scale)
        self._highs.set_bounds(self.lower[self.columns], self.upper[self.columns])
        if not self._holds_all:
            self.price_in(1e-12 * unit, _BATCH // 2 if passages else _BATCH)

    def _load(self, x: Floats | None, size: int) -> None:
        width = self.width
        passages = self.structure.passages
        self._fixed = self.lower[:width].copy()
        self._can_enter = self.upper[:width] > self._fixed
        wanted = np.zeros(width, dtype=bool) if x is None else x > 0
        wanted[self.programme.columns.shortfalls] = True
        few = not passages and np.count_nonzero(self._can_enter) <= size + 50
        self._holds_all = few
        wanted[self._best_outside(-np.inf, width if few else size)] = True
        if passages:
            owners = passages.passage_of[wanted]
            wanted[owners[owners >= 0]] = True
        self.columns = columns = (wanted & self._can_enter).nonzero()[0]
        self._can_enter = self._fixed == 0
        self._can_enter[columns] = False
        self._fixed_activity = fixed = self.structure.matrix.dot(self._fixed)
        lower, upper = self.lower[width:] - fixed, self.upper[width:] - fixed
        starts, rows, values = _entries(self.programme.by_column, columns)
        most = np.bincount(rows, np.maximum(values, 0), len(lower))
        least = np.bincount(rows, values, len(lower)) - most
        can_bind = (most > upper) | (least < lower)
        if not passages and np.count_nonzero(can_bind & self.programme.local) > _FEW_ROWS:
            # Most sets of enemies never bind. Those without a price come in when they are broken.
            can_bind &= self.prices[width:] != 0
        self.rows = (can_bind | ~self.programme.local).nonzero()[0]
        self._slot = np.full(len(self.lower), -1, dtype=np.int32)
        self._slot[columns] = np.arange(len(columns))
        self._slot[self.rows + width] = np.arange(len(self.rows))
        self._highs.load(
            self.costs[columns] * self._scale, self.lower[columns], self.upper[columns],
            lower[self.rows], upper[self.rows], _slotted(starts, self._slot[width:][rows], values),
        )  # fmt: skip
        self._loaded = True

    def solve(self) -> bool:
        """Optimise over the working set. False proves that the whole relaxation is infeasible."""
        while (solved := self._highs.solve()) is None:
            if not self._widen():
                return False
        self.values, duals = solved
        self.prices = self._prices_from(duals)
        self.prices /= self._scale
        return True

    def _widen(self) -> bool:
        """Bring in columns that could make the working set feasible. False proves that none can."""
        ray = self._highs.dual_ray() if len(self.columns) else None
        helps = np.zeros(self.width)
        if ray is not None:
            ray /= np.abs(ray).max()
            if self._dual_bound(-self._prices_from(ray))[1] < -1e-8:  # Farkas's lemma
                return False
            helps = -(self.programme.by_column @ self._of_all_rows(ray))
        if self.bound() == -np.inf:  # this also renews reduced costs left by another branch
            return False
        entering = self._best_outside(-np.inf, self.width)
        if not len(entering):
            raise UndecidedError
        useful = entering[helps[entering] > 1e-9]
        self._add_columns(self._best(useful if len(useful) else entering, 3 * _BATCH))
        return True

    def _prices_from(self, duals: Floats | list[float]) -> Floats:
        prices: Floats = self.structure.pricing.dot(self._of_all_rows(duals))
        return prices

    def _of_all_rows(self, duals: Floats | list[float]) -> Floats:
        y = np.zeros(len(self.lower) - self.width)
        y[self.rows] = duals
        return y

    def _best_outside(self, least: float, most: int) -> Ints:
        """Up to `most` columns that could enter, with reduced costs above `least`."""
        found = ((self.reduced_costs[: self.width] > least) & self._can_enter).nonzero()[0]
        return self._best(found[self.upper[found] > 0], most) if len(found) else found

    def _best(self, columns: Ints, most: int) -> Ints:
        if len(columns) <= most:
            return columns
        return columns[(-self.reduced_costs[columns]).argpartition(most)[:most]]

    def price_in(self, margin: float, most: int = _BATCH) -> bool:
        """Bring in columns whose reduced cost is above −`margin`, if there are any."""
        entering = self._best_outside(-margin, most)
        if len(entering):
            self._add_columns(entering)
        return bool(len(entering))

    def _add_columns(self, columns: Ints) -> None:
        """An item brings its passage, and the rows that tie the two."""
        if passages := self.structure.passages:
            owners = passages.passage_of[columns]
            columns = np.union1d(columns, owners[(owners >= 0) & self._can_enter[owners]])
        starts, rows, values = _entries(self.programme.by_column, columns)
        slots = self._slot[self.width :][rows]
        costs = self.costs[columns] * self._scale
        entries = _slotted(starts, slots, values)
        self._highs.add_columns(costs, self.lower[columns], self.upper[columns], entries)
        self._slot[columns] = np.arange(len(self.columns), len(self.columns) + len(columns))
        self._can_enter[columns] = False
        self.columns = np.concatenate([self.columns, columns])
        if passages:
            end = np.append(starts, len(rows))[columns.searchsorted(self.programme.items)]
            rows, slots = rows[:end], slots[:end]  # the items' entries
            self.add_rows(np.unique(rows[(slots < 0) & self.structure.is_passage_row[rows]]))

    def add_rows(self, rows: Ints) -> None:
        """Bring rows into the working set."""
        variables = rows + self.width
        if (self._slot[variables] >= 0).any():  # HiGHS has broken a row that it was given
            raise UndecidedError
        starts, columns, values = _entries(self.programme.matrix, rows)
        entries = _slotted(starts, self._slot[columns], values)
        fixed = self._fixed_activity[rows]
        self._highs.add_rows(self.lower[variables] - fixed, self.upper[variables] - fixed, entries)
        self._slot[variables] = np.arange(len(self.rows), len(self.rows) + len(rows))
        self.rows = np.concatenate([self.rows, rows])

    def expanded(self, values: Floats) -> Floats:
        """Values of the working columns as a value for every column."""
        x = self._fixed.copy()
        x[self.columns] = values
        return x

    def working_matrix(self) -> Floats:
        """Working columns × working rows."""
        starts, rows, values = _entries(self.programme.by_column, self.columns)
        table = np.zeros((len(self.columns), len(self.rows) + 1))  # the last takes the slot -1
        owners = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
        table[owners, self._slot[self.width :][rows]] = values
        return table[:, :-1]

    def bounded_programme(self) -> Programme:
        """The programme with a copy of the present bounds."""
        lower, row_lower = np.split(self.lower.copy(), [self.width])
        upper, row_upper = np.split(self.upper.copy(), [self.width])
        rows = replace(self.programme, row_lower=row_lower, row_upper=row_upper)
        return replace(rows, lower=lower, upper=upper)

    def with_shortfalls(self, x: Floats) -> Floats:
        """These items and passages, with just the shortfalls that they leave."""
        integers = self.programme.integers
        if integers == self.width:
            return x
        x = np.concatenate([x[:integers], np.zeros(self.width - integers)])
        by_column = self.programme.by_column
        first = by_column.indptr[integers]  # each shortfall has one entry, of 1 or −1
        rows, signs = by_column.indices[first:], by_column.data[first:]
        limits = np.where(signs > 0, self.lower[self.width + rows], self.upper[self.width + rows])
        x[integers:] = np.maximum(signs * (limits - (self.structure.matrix @ x)[rows]), 0)
        return x

    def is_feasible(self, x: Floats) -> bool:
        inside = (self.lower[: self.width] <= x) & (x <= self.upper[: self.width])
        return bool(inside.all()) and not len(self.broken_rows(x))

    def broken_rows(self, x: Floats) -> Ints:
        activity = self.structure.matrix.dot(x)
        lower, upper = self.lower[self.width :], self.upper[self.width :]
        rows: Ints = (np.maximum(lower - activity, activity - upper) > _SLACK).nonzero()[0]
        return rows


def _entries(matrix: sparse.csr_array, lines: Ints) -> Entries:
    """Some rows of a matrix, far quicker than scipy's indexing gives them."""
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
