"""Passages priced in closed form.

A passage's own rows tie it to its items and to nothing else, so their best prices follow from the
reduced costs alone: a passage is worth its best few items. That bounds the passages outside the
working set as tightly as those inside.
"""

from __future__ import annotations

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.solver.programme import Programme


class Blocks:
    """The passages of a programme, as found in its rows."""

    def __init__(self, programme: Programme) -> None:
        items, matrix = programme.items, programme.matrix
        self.passages = slice(items, programme.integers)
        count, sizes = programme.integers - items, np.diff(matrix.indptr)
        row_of = np.repeat(np.arange(len(sizes)), sizes)
        is_passage = (matrix.indices >= items) & (matrix.indices < programme.integers)
        is_member = (matrix.indices < items) & (matrix.data == 1)

        def per_row(values: Floats | Bools | Ints) -> Floats:
            return np.bincount(row_of, values, len(sizes)).astype(float)

        # Rows that compare a count of items with a multiple of one passage.
        shaped = (per_row(is_passage) == 1) & (per_row(is_member) == sizes - 1)
        passage = per_row(is_passage * matrix.indices).astype(int)
        multiple = -per_row(is_passage * matrix.data)
        caps, floors = shaped & (programme.row_upper == 0), shaped & (programme.row_lower == 0)
        links = caps & (sizes == 2) & (multiple == 1)
        self.owner = np.full(programme.width, -1)
        """The passage of each column, or -1."""
        self.owner[per_row(is_member * matrix.indices).astype(int)[links]] = passage[links]
        own = per_row(self.owner[matrix.indices] == passage[row_of])
        members = np.bincount(self.owner[self.owner >= 0] - items, minlength=count)
        whole = (own == sizes - 1) & (own == members[(passage - items).clip(0, count - 1)])
        self.rows: Bools = (caps & (links | whole) & (own == sizes - 1) | floors & whole) & (
            caps != floors
        )
        """The rows that the closed form stands for."""
        self._least, self._most = np.zeros(count), members.astype(float)
        np.maximum.at(self._least, passage[floors & whole] - items, multiple[floors & whole])
        np.minimum.at(self._most, passage[caps & whole] - items, multiple[caps & whole])
        self._lay_table(members, items)

    def _lay_table(self, members: Ints, items: int) -> None:
        """A row of items for each passage, padded with the column of the first passage."""
        self._inside = np.flatnonzero(self.owner >= 0)
        self._inside = self._inside[self.owner[self._inside].argsort(kind="stable")]
        self._row = self.owner[self._inside] - items
        width = int(members.max()) + 2
        place = np.arange(len(self._inside)) - (members.cumsum() - members)[self._row]
        self._cells, self._shape = self._row * width + 1 + place, (len(members), width)
        first = np.arange(len(members)) * width
        least, most = (
            first + side.clip(0, width - 2).astype(int) for side in (self._least, self._most)
        )
        self._edges = np.array([least, least + 1, most, most + 1])

    def reprice(self, reduced: Floats, lower: Floats, upper: Floats) -> Floats:
        """Turn reduced costs that ignore the passages' rows into ones that price them.

        Returns the merit of each variable: no more than what taking it would lose.
        """
        inside, row = self._inside, self._row
        costs, low, high = reduced[inside], lower[inside], upper[inside]
        far = 2 * float(np.abs(costs).max()) + 1e-300
        table = np.full(self._shape, far)
        table[:, 0] = -2 * far
        table.ravel()[self._cells] = -(costs * (high - low) + far * (low + high - 1))
        table.sort(axis=1)
        edges = table.take(self._edges)
        # Any threshold gives a true bound. The best lies between the last item taken and the next.
        threshold = np.maximum(np.minimum(edges[2] + edges[3], 0), edges[0] + edges[1]) / -2
        surplus = costs - threshold[row]
        worth = np.bincount(row, surplus * np.where(surplus > 0, high, low), len(threshold))
        worth += threshold * np.where(threshold > 0, self._most, self._least)
        reduced[self.passages] += worth
        merits = reduced.copy()
        loss = np.minimum(reduced[self.passages], 0) * (1 - lower[self.passages])
        loss[upper[self.passages] == 0] = -np.inf
        merits[inside] = np.minimum(surplus, 0) + loss[row]
        reduced[inside] = 0
        return merits
