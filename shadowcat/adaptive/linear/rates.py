"""The rates at which linear forms are planned to use each item: their mean form."""

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats
from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import of_blocks

_TIERS = {0.05: -2.0, 0.25: 0.0, 0.5: 0.1, 0.75: 0.2, 1.0: 0.3}
"""What an item's use costs up to each share of its highest rate, where an average gain is 1.

A little use of every item is rewarded, so that forms have others to turn to near the cap.
"""
_PAST_HIGHEST = 1e3


def planned_rates(programme: Programme, highest: Floats, gains: Floats) -> Floats | None:
    """The rates of the items and passages that gain most, keep the rows, and are fairly even.

    A rate passes its `highest` only where the rows leave no other way. None if they leave none.
    """
    integers, shortfalls = programme.columns.integers, programme.columns.shortfalls
    lower, upper = programme.lower[integers], programme.upper[integers]
    edges = [lower, *(np.clip(share * highest, lower, upper) for share in _TIERS), upper]
    passages = 0, programme.integers - programme.items
    tiers = [np.pad(gains - cost, passages) for cost in (*_TIERS.values(), _PAST_HIGHEST)]
    costs = np.concatenate([*tiers, programme.costs[shortfalls]])
    widths = np.append(np.diff(edges, axis=0), programme.upper[shortfalls])
    matrix = sparse.csr_array(programme.by_column[integers].T)
    rows = programme.row_lower - matrix @ lower, programme.row_upper - matrix @ lower
    blocks = [[*[matrix] * len(tiers), programme.by_column[shortfalls].T]]
    found = LinearRelaxation(of_blocks(blocks, rows, (0, widths), costs)).best(costs)
    if found is None:
        return None
    return np.asarray(lower + found.x[: len(tiers) * len(lower)].reshape(len(tiers), -1).sum(0))
