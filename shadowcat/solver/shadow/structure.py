"""What the search works out from a programme once, and shares between all its solves."""

from __future__ import annotations

from copy import copy
from functools import cache, cached_property, partial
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

    A programme that only adds rows to another takes its passages from the structure it is `like`.
    """

    def __init__(self, programme: Programme, like: Structure | None = None) -> None:
        matrix, by_column = programme.matrix, programme.by_column
        self._by_column = by_column
        self.lower = np.concatenate([programme.lower, programme.row_lower])
        self.upper = np.concatenate([programme.upper, programme.row_upper])
        self.bounds_cross = bool((self.lower > self.upper).any())
        self.required_items = int(programme.lower[programme.columns.items].sum())
        of_items = by_column.data[: by_column.indptr[programme.items]]
        self.has_sums: bool = like.has_sums if like else bool((np.abs(of_items) != 1).any())
        self.passages: PassagePricing | None = like.passages if like else None
        if not like and programme.integers > programme.items:
            passages = PassagePricing(programme)
            self.passages = passages if (passages.passage_of >= 0).any() else None
        self.is_passage_row = np.zeros(programme.height, dtype=bool)
        if self.passages:
            self.is_passage_row[: len(self.passages.rows)] = self.passages.rows
        is_small = programme.height * programme.width <= _DENSE
        self.matrix: Any = matrix.toarray() if is_small else matrix
        self.pricing: Any = _pricing(by_column, ~self.is_passage_row)
        """Turns the dual prices of the rows into the prices of all the variables."""
        self.room = {} if like else _room(programme)
        """How many more columns each row that is a plain count can take."""
        self.columns_of = cache(partial(_indices, matrix))
        self.counts_of = cache(partial(_counts_of, by_column, self.room))

    @cached_property
    def with_passages_fixed(self) -> Structure:
        """For solves whose bounds have chosen the passages, so that they need no pricing."""
        fixed = copy(self)
        fixed.passages = None
        fixed.pricing = _pricing(self._by_column, np.ones(len(self.is_passage_row), dtype=bool))
        return fixed

    @staticmethod
    def of(programme: Programme) -> Structure:
        if programme not in _KNOWN:
            _KNOWN[programme] = Structure(programme)
        return _KNOWN[programme]


_KNOWN: WeakKeyDictionary[Programme, Structure] = WeakKeyDictionary()


def _room(programme: Programme) -> dict[int, float]:
    matrix = programme.matrix
    not_ones = np.append(0, np.cumsum(matrix.data != 1))
    counts = not_ones[matrix.indptr[1:]] == not_ones[matrix.indptr[:-1]]
    counts[matrix.tocoo().row[matrix.indices >= programme.integers]] = False
    counts[list(programme.named_rows.values())] = False  # their bounds may move
    room = programme.row_upper - matrix @ programme.lower
    return dict(zip(np.flatnonzero(counts).tolist(), room[counts].tolist(), strict=True))


def _indices(matrix: sparse.csr_array, at: int) -> Ints:
    return matrix.indices[matrix.indptr[at] : matrix.indptr[at + 1]].astype(np.intp)


def _counts_of(by_column: sparse.csr_array, room: dict[int, float], column: int) -> list[int]:
    return [row for row in _indices(by_column, column).tolist() if row in room]


def _pricing(by_column: sparse.csr_array, priced: Bools) -> sparse.csr_array | Floats:
    width, height = by_column.shape
    data = np.append(by_column.data * priced[by_column.indices], -1.0 * priced)
    indices = np.append(by_column.indices, np.arange(height, dtype=np.int32))
    starts = np.append(by_column.indptr, by_column.nnz + np.arange(1, height + 1, dtype=np.int32))
    pricing = sparse.csr_array((data, indices, starts), shape=(width + height, height))
    pricing.eliminate_zeros()
    return np.asfortranarray(pricing.toarray()) if height * (width + height) <= _DENSE else pricing
