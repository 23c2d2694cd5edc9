"""A whole solution near a fractional one, by trying swaps of items many at a time.

Tight sums of words or seconds leave the relaxation fractional at almost every node. But its bound
is close, so a good solution is usually all that the proof lacks.
"""

from __future__ import annotations

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.solver.relaxation import Relaxation

_SWAPS = 100
"""How many single swaps, those that lose least merit, are paired with each other."""
_CHECKED = 4


def repair(relaxation: Relaxation, start: Floats, worth: float) -> Floats | None:
    """The best solution above `worth` within two swaps of these working columns' values."""
    columns, width = relaxation.columns, relaxation.width
    movable = (columns < relaxation.programme.items) & (
        relaxation.lower[columns] < relaxation.upper[columns]
    )
    outs, ins = (movable & (start > 0)).nonzero()[0], (movable & (start == 0)).nonzero()[0]
    merits, costs, table = relaxation.merits[columns], relaxation.costs[columns], relaxation.table()
    losses = (merits[outs][:, None] - merits[ins]).ravel()
    if not len(losses):
        return None
    swaps = losses.argpartition(min(_SWAPS, len(losses) - 1))[:_SWAPS]
    # The last swap changes nothing, so that single swaps are among the pairs.
    out, into = np.append(outs[swaps // len(ins)], 0), np.append(ins[swaps % len(ins)], 0)
    changes, gains = (table[into] - table[out]).T, costs[into] - costs[out]
    x = relaxation.spread(start)
    activity = (relaxation.layout.matrix @ x)[relaxation.rows]
    lower = relaxation.lower[relaxation.rows + width] - activity - 1e-9
    upper = relaxation.upper[relaxation.rows + width] - activity + 1e-9
    fits = gains[:, None] + gains > worth - relaxation.costs[:width].dot(x)
    # The rows that swaps most often break go first, over all pairs; the rest see few survivors.
    for row in (-((changes < lower[:, None]) | (changes > upper[:, None])).sum(axis=1)).argsort()[
        :2
    ]:
        both = changes[row][:, None] + changes[row]
        fits &= (both >= lower[row]) & (both <= upper[row])
    one, other = fits.nonzero()
    apart = (one < other) & (
        (other == len(out) - 1) | ((out[one] != out[other]) & (into[one] != into[other]))
    )
    one, other = one[apart], other[apart]
    both = changes.T[one] + changes.T[other]
    kept = ((both >= lower) & (both <= upper)).all(axis=1).nonzero()[0]
    for at in kept[(-gains[one[kept]] - gains[other[kept]]).argsort()[:_CHECKED]]:
        values = start.copy()
        for swap in (one[at], other[at]):
            values[out[swap]] -= 1
            values[into[swap]] += 1
        x = relaxation.with_shortfalls(relaxation.spread(values))
        if not len(relaxation.broken_rows(x)):
            return x
    return None
