"""Columns that can only be chosen together, merged: a whole passage, or an all-or-none group.

The ties are found in the rows, so they hold for any programme, however it was made.
"""

from __future__ import annotations

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.clauses import TOLERANCE
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import cut_down, picking
from shadowcat.solver.solution import Solution

_LEAST_SHARE = 0.01


class Reduction:
    """A smaller `programme` with the same solutions, and the way there and back.

    Merged columns take the place of the first of them, so one that holds an item counts as an item.
    """

    def __init__(self, original: Programme, labels: Ints) -> None:
        first = np.unique(labels, return_index=True)[1]
        self.kept: Ints = np.sort(first)
        """The original column that stands for each reduced one."""
        self.column_of: Ints = self.kept.searchsorted(first[labels])
        """The reduced column of each original one."""
        self.programme = self._reduced(original)

    @staticmethod
    def of(programme: Programme) -> Reduction | None:
        """None if too few columns are tied to repay the way there and back."""
        if programme not in _KNOWN:
            count, labels = _tied_columns(programme)
            repays = count < (1 - _LEAST_SHARE) * programme.width
            _KNOWN[programme] = Reduction(programme, labels) if repays else None
        return _KNOWN[programme]

    def totals(self, values: Floats) -> Floats:
        """Values of the first original columns, added up for the reduced ones that they are in."""
        return np.bincount(self.column_of[: len(values)], values).astype(float, copy=False)

    def expanded(self, found: Solution) -> Solution:
        return found if found.x is None else found._replace(x=found.x[self.column_of])

    def _reduced(self, original: Programme) -> Programme:
        matrix = sparse.csr_array(original.matrix @ picking(self.column_of, len(self.kept)))
        matrix.eliminate_zeros()
        matrix.sort_indices()
        lower, upper = original.lower[self.kept], original.upper[self.kept]
        np.maximum.at(lower, self.column_of, original.lower)
        np.minimum.at(upper, self.column_of, original.upper)
        # The rows that tied the columns are now empty.
        rows = np.diff(matrix.indptr) > 0
        rows |= (original.row_lower > TOLERANCE) | (original.row_upper < -TOLERANCE)
        rows[list(original.named_rows.values())] = True
        reduced = cut_down(original, matrix, rows, self.kept)
        return replace(reduced, lower=lower, upper=upper, costs=self.totals(original.costs))


_KNOWN: WeakKeyDictionary[Programme, Reduction | None] = WeakKeyDictionary()


def _tied_columns(programme: Programme) -> tuple[int, Ints]:
    """How many classes of columns imply each other, and the class of each column."""
    if not (programme.matrix.data[programme.matrix.indices < programme.integers] < 0).any():
        return programme.width, np.arange(programme.width)
    sides = [(1.0, programme.row_lower), (-1.0, -programme.row_upper)]
    edges = np.hstack([_implications(programme, sign, least) for sign, least in sides])
    graph = sparse.coo_array((np.ones(edges.shape[1]), edges), shape=(programme.width,) * 2)
    return connected_components(graph.tocsr(), connection="strong")


def _implications(programme: Programme, sign: float, least: Floats) -> Ints:
    """Causes and effects, in two rows: the first column at 1 forces the second to 1.

    They come from the rows `sign` · row ≥ `least` that have one negative entry. With that column
    chosen, some positive entry may be too large to do without.
    """
    matrix = programme.matrix
    row, column = np.repeat(np.arange(programme.height), np.diff(matrix.indptr)), matrix.indices
    values = sign * matrix.data
    negative = values < 0
    reach = np.where(negative, values, values * programme.upper[column])
    slack = np.bincount(row, reach, programme.height) - least
    usable = np.bincount(row, negative, programme.height) == 1
    usable[row[column >= programme.integers]] = False
    usable[list(programme.named_rows.values())] = False  # their bounds may move
    cause = np.zeros(programme.height, dtype=np.intp)
    cause[row[negative]] = column[negative]
    needed = usable[row] & (reach > np.maximum(slack[row], 0) + 10 * TOLERANCE)
    return np.array([cause[row[needed]], column[needed]])
