"""A solution brought within its soft rows, by one swap of items after another.

Many narrow sums, such as a linear form's information at several abilities, leave every dive a
little outside some of them. Branching takes hundreds of nodes to do what a few swaps can.
"""

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.solver.shadow.relaxation import Relaxation

_ENTERING = (160, 800)
"""How many of the items with the highest gains may come in: at first, and if those fail."""
_CHECKED = 500
"""How many of the best swaps are checked against the hard rows."""
_MOST_SWAPS = 25
_TABU = 10
"""For how many swaps an item that has moved stays where it is."""
_AIM = 0.8
"""Swaps aim at this middle part of a row's range, which keeps them from stalling on its edge."""


class SoftSwaps:
    """A tabu search, under the bounds that the relaxation has now."""

    def __init__(self, relaxation: Relaxation) -> None:
        self._relaxation = relaxation
        programme = relaxation.programme
        items = programme.columns.items
        self._is_free = relaxation.lower[items] < relaxation.upper[items]
        self._weights = np.zeros(programme.height)
        """What a unit outside each soft row costs."""
        rows = programme.by_column.indices[programme.by_column.indptr[programme.integers] :]
        self._weights[rows] = -programme.costs[programme.columns.shortfalls]

    def improved(self, x: Floats) -> Floats:
        """The best solution met on the way from this one to one that has no shortfall."""
        for count in _ENTERING:
            if x[self._relaxation.programme.columns.shortfalls].any():
                x = self._search(x, self._movable(x, count))
        return x

    def _search(self, x: Floats, items: Ints) -> Floats:
        relaxation, programme = self._relaxation, self._relaxation.programme
        values = programme.by_column[items].toarray()
        rows = np.flatnonzero(values.any(axis=0))
        values = values[:, rows]
        bounds = np.array([relaxation.lower, relaxation.upper])[:, programme.width + rows]
        is_integer = np.arange(len(x)) < programme.integers
        best = x
        moved: list[int] = []
        while x[programme.columns.shortfalls].any() and len(moved) < 2 * _MOST_SWAPS:
            side = x[items]
            side[moved[-2 * _TABU :]] = -1
            room = bounds - (programme.matrix @ (x * is_integer))[rows]
            if not (swap := _best_swap(values, side, room, self._weights[rows])):
                break
            moved += swap
            x = x.copy()
            x[items[swap]] = 0, 1
            x = relaxation.with_shortfalls(x)
            best = max(best, x, key=relaxation.value_of)
        return best

    def _movable(self, x: Floats, count: int) -> Ints:
        """The free items of a solution, and the best of those that need no other passage."""
        relaxation = self._relaxation
        chosen = x[: len(self._is_free)] > 0
        can_enter = self._is_free & ~chosen
        if passages := relaxation.structure.passages:
            owners = passages.passage_of[: len(chosen)]
            can_enter &= (owners < 0) | (x[owners] > 0)
        entering = np.flatnonzero(can_enter)
        best = entering[(-relaxation.costs[entering]).argsort()[:count]]
        return np.append(np.flatnonzero(self._is_free & chosen), best)


def _best_swap(values: Floats, side: Floats, room: Floats, weights: Floats) -> list[int]:
    """The item that leaves and the one that enters, if any swap keeps the hard rows.

    `values` is items × rows, and `side` is 1 for an item that may leave and 0 for one that may
    enter. `room` holds the least and the most by which each row's sum may change.
    """
    outs, ins = np.flatnonzero(side == 1), np.flatnonzero(side == 0)
    is_soft = weights > 0
    misses = np.zeros((len(outs), len(ins)))
    for row in np.flatnonzero(is_soft).tolist():
        low, high = room[:, row].tolist()
        off = np.abs(values[ins, row] - (values[outs, row, None] + (low + high) / 2))
        misses += (weights[row] * np.maximum(off - _AIM * (high - low) / 2, 0)) ** 2
    leaving, entering = np.unravel_index(misses.ravel().argsort()[:_CHECKED], misses.shape)
    shifts = values[ins[entering]] - values[outs[leaving]]
    fits = (is_soft | (shifts >= room[0] - 1e-9) & (shifts <= room[1] + 1e-9)).all(axis=1)
    return (
        [outs.item(leaving[fits.argmax()]), ins.item(entering[fits.argmax()])] if fits.any() else []
    )
