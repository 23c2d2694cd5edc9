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
        matrix = programme.matrix
        items = programme.items
        count = programme.integers - items
        self._passages = programme.columns.passages
        sizes = np.diff(matrix.indptr)
        row_of = np.repeat(np.arange(len(sizes)), sizes)
        is_passage = (matrix.indices >= items) & (matrix.indices < programme.integers)
        is_member = (matrix.indices < items) & (matrix.data == 1)

        def per_row(values: Floats | Bools | Ints) -> Floats:
            return np.bincount(row_of, values, len(sizes)).astype(float)

        # Rows that compare a count of items with a multiple of one passage.
        compares = (per_row(is_passage) == 1) & (per_row(is_member) == sizes - 1)
        passage = per_row(is_passage * matrix.indices).astype(int)
        multiple = -per_row(is_passage * matrix.data)
        caps, floors = compares & (programme.row_upper == 0), compares & (programme.row_lower == 0)
        links = caps & (sizes == 2) & (multiple == 1)
        self.passage_of = np.full(programme.width, -1)
        """The passage of each column, or -1."""
        self.passage_of[per_row(is_member * matrix.indices).astype(int)[links]] = passage[links]
        own_items = per_row(self.passage_of[matrix.indices] == passage[row_of])
        members = np.bincount(self.passage_of[self.passage_of >= 0] - items, minlength=count)
        all_items = (own_items == sizes - 1) & (
            own_items == members[(passage - items).clip(0, count - 1)]
        )
        tying = caps & (links | all_items) & (own_items == sizes - 1) | floors & all_items
        self.rows: Bools = tying & (caps != floors)
        """The rows that the closed form stands for."""
        self._least, self._most = np.zeros(count), members.astype(float)
        np.maximum.at(
            self._least, passage[floors & all_items] - items, multiple[floors & all_items]
        )
        np.minimum.at(self._most, passage[caps & all_items] - items, multiple[caps & all_items])
        self._lay_out_table(members, items)

    def _lay_out_table(self, members: Ints, items: int) -> None:
        """Give each item a cell in its passage's row of a table, so that one sort ranks all."""
        self._members = np.flatnonzero(self.passage_of >= 0)
        self._members = self._members[self.passage_of[self._members].argsort(kind="stable")]
        self._row = self.passage_of[self._members] - items
        width = int(members.max()) + 2
        place = np.arange(len(self._members)) - (members.cumsum() - members)[self._row]
        self._cells = self._row * width + 1 + place
        self._shape = len(members), width
        first = np.arange(len(members)) * width
        least, most = first + np.clip([self._least, self._most], 0, width - 2).astype(int)
        self._edges = np.array([least, least + 1, most, most + 1])

    def price(self, reduced: Floats, lower: Floats, upper: Floats) -> tuple[Floats, float]:
        """Price the passages' own rows, which `reduced` ignores, and zero their columns in it.

        Returns each variable's full reduced cost, which never overstates the loss from taking it,
        and the most that the passages and their items can add to the bound.
        """
        members, row = self._members, self._row
        passages = self._passages
        count = len(self._most)
        costs = reduced[members]
        low, high = lower[members], upper[members]
        threshold = self._thresholds(costs, low, high)
        net = costs - threshold[row]
        losses = np.minimum(net, 0.0)
        value = reduced[passages] + np.bincount(row, (net - losses) * high + losses * low, count)
        value += np.maximum(threshold * self._most, threshold * self._least)
        held = np.bincount(row, low, count)
        required = lower[passages] + held > 0
        barred = (np.bincount(row, high, count) < self._least) | (held > self._most)
        value[barred | (upper[passages] == 0)] = -np.inf
        best = np.where(required, value, np.maximum(value, 0.0))
        reduced_costs = reduced.copy()
        reduced_costs[passages] = value
        reduced_costs[members] = losses + np.where(required, 0.0, np.minimum(value, 0.0))[row]
        reduced[members] = reduced[passages] = 0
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
