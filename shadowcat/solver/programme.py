"""A blueprint compiled to a 0-1 programme. It is compiled once; solves change costs and bounds."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import TOLERANCE, Clause, Row
from shadowcat.solver.cliques import merge_cliques

LENGTH = "length"
"""The name of the row that counts a test's items."""
_LARGEST_ENEMY_SET = 40


class ColumnRanges(NamedTuple):
    """Slices that pick each kind of column from an array."""

    items: slice
    passages: slice
    integers: slice
    """The items and the passages together."""
    shortfalls: slice
    """The continuous columns: soft rules' shortfalls, and any that `with_columns` has added."""


@dataclass(frozen=True, eq=False)
class Programme:
    """Maximise costs · x with row_lower ≤ matrix · x ≤ row_upper and lower ≤ x ≤ upper.

    Columns are the items and the passages, which are 0 or 1, and then the shortfalls of soft rules.
    Every bound is finite, so that any prices on the rows give a finite bound on the objective.
    """

    matrix: sparse.csr_array
    row_lower: Floats
    row_upper: Floats
    lower: Floats
    upper: Floats
    costs: Floats
    """What each column adds besides information: minus the weight, for a shortfall."""
    items: int
    integers: int
    """How many columns are items, and how many are whole numbers. `columns` has their slices."""
    local: Bools
    """Rows about a few columns that hold when those are 0: enemies and passages."""
    named_rows: Mapping[str, int] = field(default_factory=dict)
    """The rows whose bounds may be changed: `LENGTH`, and any `extra` it was compiled with."""
    origins: tuple[Clause | None, ...] = ()
    """The clause behind each compiled row; None for `extra`, passage and merged enemy rows."""

    @property
    def width(self) -> int:
        return len(self.lower)

    @property
    def height(self) -> int:
        return len(self.row_lower)

    @cached_property
    def columns(self) -> ColumnRanges:
        edges = [0, self.items, self.integers, self.width]
        items, passages, shortfalls = (slice(*ends) for ends in pairwise(edges))
        return ColumnRanges(items, passages, slice(0, self.integers), shortfalls)

    @cached_property
    def by_column(self) -> sparse.csr_array:
        """The matrix transposed."""
        return sparse.csr_array(self.matrix.T)

    def shortfall(self, name: str, x: Floats) -> float:
        """By how much the solution `x` misses a soft row."""
        columns = self.matrix[[self.named_rows[name]]].indices
        return float(x[columns[columns >= self.integers]].sum())

    def holds(self, x: Floats) -> bool:
        """Whether `x` keeps every row and bound."""
        activity = self.matrix @ x
        slack = 10 * TOLERANCE
        rows = (activity >= self.row_lower - slack) & (activity <= self.row_upper + slack)
        return bool(rows.all() and ((x >= self.lower - slack) & (x <= self.upper + slack)).all())


def compile_programme(
    blueprint: Blueprint,
    clauses: Iterable[Clause] | None = None,
    extra: Mapping[str, tuple[Row, float | None]] | None = None,
) -> Programme:
    """The programme of the blueprint, or of its length with just these `clauses`.

    `extra` rows, each with its weight if it is soft, are kept as they are, so that their bounds
    can be changed later by their names.
    """
    builder = _Builder(len(blueprint.columns))
    named_rows = {LENGTH: builder.keep(next(blueprint.length.rows()), origin=blueprint.length)}
    for name, (row, weight) in (extra or {}).items():
        named_rows[name] = builder.keep(builder.softened(row, weight))
    for clause in blueprint.besides_length if clauses is None else clauses:
        for row in clause.rows():
            builder.add(builder.softened(row, clause.weight), clause)
    for row in passage_rows(blueprint):
        builder.add(row)
    for clique in merge_cliques(builder.enemies):
        builder.keep(Row(np.array(clique), np.ones(len(clique)), upper=1), local=True)
    return builder.programme(len(blueprint.pool), named_rows)


def passage_rows(blueprint: Blueprint) -> Iterator[Row]:
    """A passage is chosen exactly when one of its items is. A row for each item is tightest."""
    for passage in range(len(blueprint.columns))[blueprint.columns.passages]:
        items = blueprint.columns.members(passage)
        yield Row(np.append(items, passage), np.append(np.ones(len(items)), -1), lower=0)
        for item in items:
            yield Row(np.array([item, passage]), np.array([1.0, -1.0]), upper=0)


class _Builder:
    def __init__(self, integers: int) -> None:
        self.integers = integers
        self.lower, self.upper = np.zeros(integers), np.ones(integers)
        self.shortfalls: list[tuple[float, float]] = []
        """The weight of each, and the most that it can be."""
        self.rows: list[Row] = []
        self.local: list[bool] = []
        self.origins: list[Clause | None] = []
        self.enemies: list[list[int]] = []

    def softened(self, row: Row, weight: float | None) -> Row:
        """The row with a column for the shortfall on each side that has a bound."""
        if not weight:
            return row
        columns, values = row.columns, row.values
        reach = float(np.abs(values).sum())
        for sign, bound in [(1.0, row.lower), (-1.0, row.upper)]:
            if math.isfinite(bound):
                columns = np.append(columns, self.integers + len(self.shortfalls))
                values = np.append(values, sign)
                self.shortfalls.append((weight, reach + abs(bound)))
        return Row(columns, values, row.lower, row.upper)

    def keep(self, row: Row, local: bool = False, origin: Clause | None = None) -> int:
        self.origins.append(origin)
        self.rows.append(row)
        self.local.append(local)
        return len(self.rows) - 1

    def add(self, row: Row, origin: Clause | None = None) -> None:
        """Keep a row, unless it always holds, only fixes columns, or sets enemies apart."""
        columns, values, lower, upper = row
        if len(columns) and columns[-1] >= self.integers:  # a soft row
            self.keep(row, origin=origin)
            return
        if (values == values.round()).all():
            lower, upper = np.ceil(lower - TOLERANCE), np.floor(upper + TOLERANCE)
        least, most = values[values < 0].sum(), values[values > 0].sum()
        counts = bool((values == 1).all())
        if lower <= least and upper >= most:
            return
        if counts and lower <= 0 == upper:
            self.upper[columns] = 0
        elif counts and lower == most <= upper:
            self.lower[columns] = 1
        elif counts and lower <= 0 and upper == 1 and len(columns) <= _LARGEST_ENEMY_SET:
            self.enemies.append(columns.tolist())
        else:
            local = lower <= 0 <= upper and len(columns) <= _LARGEST_ENEMY_SET and least < 0
            self.keep(Row(columns, values, lower, upper), local, origin)

    def programme(self, items: int, named_rows: Mapping[str, int]) -> Programme:
        weights, reaches = np.array(self.shortfalls).reshape(-1, 2).T
        upper = np.append(self.upper, reaches)
        columns: Ints = np.concatenate([row.columns for row in self.rows]).astype(np.int32)
        values = np.concatenate([row.values for row in self.rows])
        starts = np.cumsum([0] + [len(row.columns) for row in self.rows]).astype(np.int32)
        matrix = sparse.csr_array((values, columns, starts), shape=(len(self.rows), len(upper)))
        matrix.eliminate_zeros()
        row_lower, row_upper = np.array([row[2:] for row in self.rows], dtype=float).T
        least, most = matrix.minimum(0) @ upper, matrix.maximum(0) @ upper
        # An infinite row bound becomes a finite one that no solution can reach.
        return Programme(
            matrix,
            np.maximum(row_lower, np.minimum(least - 1, row_upper)),
            np.minimum(row_upper, np.maximum(most + 1, row_lower)),
            np.append(self.lower, np.zeros(len(reaches))),
            upper,
            np.append(np.zeros(self.integers), -weights),
            items,
            self.integers,
            np.array(self.local),
            named_rows,
            tuple(self.origins),
        )
