"""Passages priced in closed form.

A passage's own rows tie it to its items and to nothing else, so their best prices follow from the
reduced costs alone: a passage is worth its best few items. That bounds the passages outside the
working set as tightly as those inside.
"""

from __future__ import annotations

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.solver.programme import Programme


class PassagePricing:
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
        tying = caps & (links | whole) & (own == sizes - 1) | floors & whole
        self.rows: Bools = tying & (caps != floors)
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
        least, most = first + np.clip([self._least, self._most], 0, width - 2).astype(int)
        self._edges = np.array([least, least + 1, most, most + 1])

    def price(self, reduced: Floats, lower: Floats, upper: Floats) -> tuple[Floats, float]:
        """Take the passages and their items out of reduced costs that ignore the passages' rows.

        Returns the merit of each variable, which is no more than what taking it would lose, and
        the most that those taken out can add up to.
        """
        inside, row, passages, count = self._inside, self._row, self.passages, len(self._most)
        costs, low, high = reduced[inside], lower[inside], upper[inside]
        threshold = self._thresholds(costs, low, high)
        surplus = costs - threshold[row]
        short = np.minimum(surplus, 0.0)
        worth = reduced[passages] + np.bincount(row, (surplus - short) * high + short * low, count)
        worth += np.maximum(threshold * self._most, threshold * self._least)
        held = np.bincount(row, low, count)
        must = lower[passages] + held > 0
        barred = (np.bincount(row, high, count) < self._least) | (held > self._most)
        worth[barred | (upper[passages] == 0)] = -np.inf
        best = np.where(must, worth, np.maximum(worth, 0.0))
        reduced_costs = reduced.copy()
        reduced_costs[passages] = worth
        reduced_costs[inside] = short + np.where(must, 0.0, np.minimum(worth, 0.0))[row]
        reduced[inside] = reduced[passages] = 0
        return reduced_costs, float(best.sum())

    def _thresholds(self, costs: Floats, low: Floats, high: Floats) -> Floats:
        """A price for each passage's count of items.

        Any price gives a true bound. The best lies between the last item taken and the next.
        """
        sizes = np.abs(costs)
        far = 2 * sizes.item(sizes.argmax()) + 1e-300
        table = np.full(self._shape, far)
        table[:, 0] = -2 * far
        table.ravel()[self._cells] = costs * (low - high) + far * (1 - low - high)
        table.sort(axis=1)
        edges = table.take(self._edges)
        thresholds: Floats = np.maximum(np.minimum(edges[2] + edges[3], 0), edges[0] + edges[1])
        return thresholds / -2
