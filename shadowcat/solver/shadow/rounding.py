"""An integer solution near a fractional one, by trying swaps of items many at a time.

Tight sums of words or seconds leave the relaxation fractional at almost every node. But its bound
is close, so a good solution is usually all that the proof lacks.
"""

from functools import cache

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.solver.shadow.relaxation import Relaxation

_CHECKED = 4
"""How many of the best pairs are checked against the rows outside the working set."""


class SwapRounding:
    """Tries all pairs of the `count` swaps of working items that lose least in reduced cost."""

    def __init__(self, relaxation: Relaxation, count: int) -> None:
        self._relaxation = relaxation
        self._count = count
        columns, rows = relaxation.columns, relaxation.rows + relaxation.width
        free = relaxation.lower[columns] < relaxation.upper[columns]
        self._movable = free & (columns < relaxation.programme.items)
        self._reduced_costs = relaxation.reduced_costs[columns]
        self._costs = relaxation.costs[columns]
        self._matrix = relaxation.working_matrix()
        self._lower, self._upper = relaxation.lower[rows] - 1e-9, relaxation.upper[rows] + 1e-9

    def best_near(self, start: Floats, to_beat: float) -> Floats | None:
        """The best solution above `to_beat` within two swaps of these working columns' values."""
        relaxation = self._relaxation
        chosen = start > 0
        outs, ins = (self._movable & chosen).nonzero()[0], (self._movable & ~chosen).nonzero()[0]
        losses = (self._reduced_costs[outs][:, None] - self._reduced_costs[ins]).ravel()
        if len(losses) < 2:
            return None
        swaps = losses.argpartition(min(self._count, len(losses) - 1))[: self._count + 1]
        out, into = outs[swaps // len(ins)], ins[swaps % len(ins)]
        into[-1] = out[-1]  # a swap that changes nothing, so that single swaps are among the pairs
        x = relaxation.expanded(start)
        gains = self._costs[into] - self._costs[out]
        totals = gains[:, None] + gains
        wanted = (totals > to_beat - relaxation.value_of(x)) & _upper_triangle(len(gains))
        activity = (relaxation.structure.matrix @ x)[relaxation.rows]
        one, other = self._feasible(self._matrix[into] - self._matrix[out], activity, wanted)
        apart = ((out[one] != out[other]) & (into[one] != into[other])) | (other == len(out) - 1)
        one, other = one[apart], other[apart]
        for at in (-totals[one, other]).argsort()[:_CHECKED].tolist():
            values = start.copy()
            for swap in (one[at], other[at]):
                values[out[swap]] -= 1
                values[into[swap]] += 1
            x = relaxation.with_shortfalls(relaxation.expanded(values))
            if not len(relaxation.broken_rows(x)):
                return x
        return None

    def _feasible(self, changes: Floats, activity: Floats, pairs: Bools) -> tuple[Ints, Ints]:
        """Those of the `pairs` of swaps whose changes keep every working row."""
        lower, upper = self._lower - activity, self._upper - activity
        # The two rows that swaps most often break are tested first, which leaves few pairs.
        breaks = np.add.reduce((changes < lower) | (changes > upper))
        for row in (-breaks).argsort()[:2].tolist():
            both = np.add.outer(changes[:, row], changes[:, row])
            pairs &= (both >= lower[row]) & (both <= upper[row])
        one, other = pairs.nonzero()
        both = changes.take(one, axis=0) + changes.take(other, axis=0)
        kept = ((both >= lower) & (both <= upper)).all(axis=1)
        return one[kept], other[kept]


@cache
def _upper_triangle(size: int) -> Bools:
    return np.triu(np.ones((size, size), dtype=bool), 1)
