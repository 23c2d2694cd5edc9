"""What the search works out from a programme once, and shares between all its solves."""

from __future__ import annotations

from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.solver.programme import Programme
from shadowcat.solver.shadow.passage_pricing import PassagePricing

_DENSE = 40_000
"""Up to this many entries, a dense product beats a sparse one."""


class Structure:
    """Variables are the columns and then the activities of the rows.

    A programme that only adds rows to another can take its passages from the layout it is `like`.
    """

    def __init__(self, programme: Programme, like: Structure | None = None) -> None:
        self.lower = np.concatenate([programme.lower, programme.row_lower])
        self.upper = np.concatenate([programme.upper, programme.row_upper])
        self.conflict = bool((self.lower > self.upper).any())
        self.required = int(programme.lower[: programme.items].sum())
        of_items = programme.by_column.data[: programme.by_column.indptr[programme.items]]
        self.has_sums: bool = like.has_sums if like else bool((np.abs(of_items) != 1).any())
        self.blocks: PassagePricing | None = like.blocks if like else None
        if not like and programme.integers > programme.items:
            blocks = PassagePricing(programme)
            self.blocks = blocks if (blocks.owner >= 0).any() else None
        matrix, size = programme.matrix, programme.height
        self.in_block = np.zeros(size, dtype=bool)
        if self.blocks:
            self.in_block[: len(self.blocks.rows)] = self.blocks.rows
        self.matrix: Any = matrix.toarray() if size * programme.width <= _DENSE else matrix
        self.pricing: Any = _pricing(programme.by_column, ~self.in_block)
        """Turns the prices of the rows into those of all the variables."""
        self.room = {} if like else _room(programme)
        """How many more columns each row that is a plain count can take."""
        self.columns_of = cache(partial(_line, matrix))
        self.counts_of = cache(partial(_counts_of, programme.by_column, self.room))

    @staticmethod
    def of(programme: Programme) -> Structure:
        if programme not in _KNOWN:
            _KNOWN[programme] = Structure(programme)
        return _KNOWN[programme]


_KNOWN: WeakKeyDictionary[Programme, Structure] = WeakKeyDictionary()


def _room(programme: Programme) -> dict[int, float]:
    matrix = programme.matrix
    odd = np.append(0, np.cumsum(matrix.data != 1))
    counts = odd[matrix.indptr[1:]] == odd[matrix.indptr[:-1]]
    counts[matrix.tocoo().row[matrix.indices >= programme.integers]] = False
    counts[[0, *programme.named_rows.values()]] = False  # their bounds may move
    room = programme.row_upper - matrix @ programme.lower
    return dict(zip(np.flatnonzero(counts).tolist(), room[counts].tolist(), strict=True))


def _line(matrix: sparse.csr_array, at: int) -> Ints:
    return matrix.indices[matrix.indptr[at] : matrix.indptr[at + 1]].astype(np.intp)


def _counts_of(by_column: sparse.csr_array, room: dict[int, float], column: int) -> list[int]:
    return [row for row in _line(by_column, column).tolist() if row in room]


def _pricing(by_column: sparse.csr_array, priced: Bools) -> sparse.csr_array | Floats:
    width, size = by_column.shape
    data = np.append(by_column.data * priced[by_column.indices], -1.0 * priced)
    indices = np.append(by_column.indices, np.arange(size, dtype=np.int32))
    starts = np.append(by_column.indptr, by_column.nnz + np.arange(1, size + 1, dtype=np.int32))
    pricing = sparse.csr_array((data, indices, starts), shape=(width + size, size))
    pricing.eliminate_zeros()
    return np.asfortranarray(pricing.toarray()) if size * (width + size) <= _DENSE else pricing
