"""Programmes made from blocks, or from another programme: cut down, added to, or repeated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.solver.programme import Programme

Bounds = tuple[ArrayLike, ArrayLike]
"""Lower and upper, each a number for all or one for each."""


def of_blocks(
    blocks: Sequence[Sequence[Any]], rows: Bounds, columns: Bounds, costs: Floats, integers: int = 0
) -> Programme:
    """The programme of a grid of sparse blocks, in which None stands for zeros."""
    matrix = sparse.csr_array(sparse.block_array(blocks, format="csr"))
    height, width = matrix.shape
    bounds = *_broadcast(rows, height), *_broadcast(columns, width)
    return Programme(matrix, *bounds, costs, integers, integers, np.zeros(height, dtype=bool))


def _broadcast(bounds: Bounds, count: int) -> tuple[Floats, Floats]:
    return np.full(count, bounds[0], dtype=float), np.full(count, bounds[1], dtype=float)


def with_rows(programme: Programme, matrix: Any, bounds: Bounds) -> Programme:
    """The programme with the rows of this matrix after its own."""
    added = sparse.csr_array(matrix)
    lower, upper = _broadcast(bounds, added.shape[0])
    return replace(
        programme,
        matrix=sparse.vstack([programme.matrix, added], format="csr"),
        row_lower=np.append(programme.row_lower, lower),
        row_upper=np.append(programme.row_upper, upper),
        local=np.append(programme.local, np.zeros(len(lower), dtype=bool)),
    )


def with_columns(
    programme: Programme, costs: Floats, bounds: Bounds, matrix: Any = None
) -> Programme:
    """The programme with a continuous column for each cost. Without a matrix it is in no row."""
    added = sparse.csr_array((programme.height, len(costs)) if matrix is None else matrix)
    lower, upper = _broadcast(bounds, len(costs))
    return replace(
        programme,
        matrix=sparse.hstack([programme.matrix, added], format="csr"),
        lower=np.append(programme.lower, lower),
        upper=np.append(programme.upper, upper),
        costs=np.append(programme.costs, costs),
    )


def with_fixed(programme: Programme, required: Bools, barred: Bools) -> Programme:
    """The programme with some of its first columns held at 1, and some at 0."""
    lower, upper = programme.lower.copy(), programme.upper.copy()
    lower[np.flatnonzero(required)] = 1
    upper[np.flatnonzero(barred)] = 0
    return replace(programme, lower=lower, upper=upper)


def with_row_bounds(programme: Programme, bounds: Mapping[str, tuple[float, float]]) -> Programme:
    """The programme with other bounds on some of its named rows."""
    lower, upper = programme.row_lower.copy(), programme.row_upper.copy()
    for name, (least, most) in bounds.items():
        lower[programme.named_rows[name]] = least
        upper[programme.named_rows[name]] = most
    return replace(programme, row_lower=lower, row_upper=upper)


def restricted(programme: Programme, columns: Ints) -> Programme:
    """The programme with only these columns, in order, and the local rows that can still bind."""
    matrix = sparse.csr_array(programme.by_column[columns].T)
    upper = programme.upper[columns]
    least, most = matrix.minimum(0) @ upper, matrix.maximum(0) @ upper
    rows = ~programme.local | (least < programme.row_lower) | (most > programme.row_upper)
    return cut_down(programme, matrix, rows, columns)


def cut_down(
    programme: Programme, matrix: sparse.csr_array, rows: Bools, columns: Ints
) -> Programme:
    """The programme with only these rows and columns. `matrix` has all rows, for those columns."""
    return Programme(
        matrix[np.flatnonzero(rows)],
        programme.row_lower[rows],
        programme.row_upper[rows],
        programme.lower[columns],
        programme.upper[columns],
        programme.costs[columns],
        int((columns < programme.items).sum()),
        int((columns < programme.integers).sum()),
        programme.local[rows],
        {name: int(rows[:row].sum()) for name, row in programme.named_rows.items()},
    )


def stacked(
    each: Sequence[Programme], weights: Floats, limited: Ints, use: Bounds, shared: int
) -> Programme:
    """Programmes with the same integer columns, and the weighted `use` of the `limited` ones.

    The columns are each one's integer ones, each one's continuous ones, and then the last
    `shared`, which they have in common. The rows are each one's, and then those of use.
    """
    first = each[0]

    def split(one: Programme, values: Any) -> list[Any]:
        edges = 0, one.integers, one.width - shared, one.width
        return [values[start:stop] for start, stop in pairwise(edges)]

    def by_column(values: Iterable[Floats]) -> Floats:
        integers, own, common = zip(*map(split, each, values), strict=True)
        return np.concatenate([*integers, *own, common[0]])

    pieces = {one: [piece.T for piece in split(one, one.by_column)] for one in set(each)}
    integers, own, common = zip(*(pieces[one] for one in each), strict=True)
    uses = sparse.kron(weights[None], picking(limited, first.integers), "csr")
    least, most = _broadcast(use, len(limited))
    lower = np.concatenate([*(one.row_lower for one in each), least])
    upper = np.concatenate([*(one.row_upper for one in each), most])
    copies = [sparse.block_diag(integers), sparse.block_diag(own), sparse.vstack(common)]
    blocks: list[list[Any]] = [copies, [uses, None, None]]
    columns = by_column(one.lower for one in each), by_column(one.upper for one in each)
    costs = by_column(one.costs for one in each)
    return of_blocks(blocks, (lower, upper), columns, costs, len(each) * first.integers)


def picking(columns: Ints, width: int) -> sparse.csr_array:
    """A row for each of these columns, with a 1 there."""
    entries = np.ones(len(columns)), columns, np.arange(len(columns) + 1)
    return sparse.csr_array(entries, shape=(len(columns), width))
