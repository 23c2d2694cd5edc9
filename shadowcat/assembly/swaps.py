"""Swaps between two sets of items, and the search for a few that add up to a wanted change.

Forms and rotating pools are both balanced this way. A swap shifts the totals of a set by a vector,
and a move is up to four swaps made at once. Moves are found by meeting in the middle: half-moves
go into a k-d tree, which is asked for what each of some other half-moves lacks. That covers n²
moves for little more than the cost of listing n.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from shadowcat.arrays import Bools, Floats, Ints

NOTHING = -1
"""Stands on one side of a swap that changes the size. Values have a last row of zeros for it."""
SIGNS = np.array([1.0, -1.0])
"""A swap shifts the totals of the first set involved one way, and those of a second the other."""
_MOST_AXES = 7
"""A k-d tree is no help with more, and information curves vary along only a few."""
_NEIGHBOURS = 2
MOST_EXCHANGED = 12
_PARTNERS = 4


class Swaps(NamedTuple):
    """What leaves a set in each of some swaps, and what enters. A move is a row of swap numbers."""

    leaving: Ints
    entering: Ints

    @property
    def singles(self) -> Ints:
        """Each swap as a move."""
        return np.arange(len(self.leaving))[:, None]

    def shifts(self, values: Floats, moves: Ints) -> Floats:
        """By how much each move changes the set's total of some values."""
        gained = values[self.entering[moves]].sum(axis=1)
        return np.asarray(gained - values[self.leaving[moves]].sum(axis=1))

    def distinct(self, moves: Ints) -> Bools:
        """Which moves name no member twice."""
        members = np.sort(np.hstack([self.leaving[moves], self.entering[moves]]), axis=1)
        repeated = (members[:, 1:] == members[:, :-1]) & (members[:, 1:] != NOTHING)
        return np.asarray(~repeated.any(axis=1))


def with_nothing(values: Floats) -> Floats:
    """Members × values, with a last row for `NOTHING`."""
    return np.vstack([values, np.zeros(values.shape[1])])


def swapped(sets: Bools, involved: list[int], move: Swaps) -> Bools:
    """The sets after members leave and enter the first one involved. A second does the opposite."""
    after = sets.copy()
    for row, is_first in zip(involved, (True, False), strict=False):
        after[row, move.leaving[move.leaving != NOTHING]] = not is_first
        after[row, move.entering[move.entering != NOTHING]] = is_first
    return after


def nearest_moves(
    shifts: Floats, wanted: Floats, depth: int, rng: np.random.Generator, breadth: int, most: int
) -> Ints:
    """Up to `most` moves of `depth` swaps whose shifts add up to about `wanted`, nearest first.

    Each half of the search lists up to `breadth` half-moves.
    """
    if depth == 1:
        return np.argsort(((shifts - wanted) ** 2).sum(axis=1), kind="stable")[:most, None]
    # The tree divides the shifts best along their principal axes.
    axes = np.linalg.eigh(shifts.T @ shifts)[1][:, -_MOST_AXES:]
    points = shifts @ axes
    left = _random_moves(len(shifts), depth - depth // 2, breadth, rng)
    right = _random_moves(len(shifts), depth // 2, breadth, rng)
    tree = KDTree(points[left].sum(axis=1), balanced_tree=False, compact_nodes=False)
    lacking = wanted @ axes - points[right].sum(axis=1)
    # A sample of the queries shows how near the `most` nearest will be, which prunes the others.
    sample = np.sort(tree.query(lacking[:200])[0])
    radius = sample[min(most * len(sample) // len(lacking), len(sample) - 1)] * 1.0001 + 1e-12
    distances, partners = tree.query(lacking, _NEIGHBOURS, eps=0.3, distance_upper_bound=radius)
    query, rank = np.isfinite(distances).nonzero()
    found = np.hstack([left[np.asarray(partners)[query, rank]], right[query]])
    misses = ((shifts[found].sum(axis=1) - wanted) ** 2).sum(axis=1)
    return np.asarray(found[misses.argsort(kind="stable")[:most]])


def nearest_exchanges(
    values: Floats, leaving: Ints, entering: Ints, wanted: Floats, most: int
) -> tuple[Swaps, Ints]:
    """Of all the ways to trade some of a few members for as many of a few others, the `most` that
    shift the totals of `values` most nearly as `wanted`: as swaps, and as moves made of those.
    """
    size = min(len(leaving), len(entering))
    sides = [np.append(side, NOTHING)[_subsets(len(side), size)] for side in (leaving, entering)]
    reach = 2 * float(np.linalg.norm(wanted))
    # Subsets of different sizes are set so far apart that they are never neighbours.
    lost, gained = (
        np.column_stack([values[side].sum(axis=1), 2 * reach * (side != NOTHING).sum(axis=1)])
        for side in sides
    )
    tree = KDTree(gained, balanced_tree=False, compact_nodes=False)
    lacking = lost + np.append(wanted, 0)
    distances, partners = tree.query(lacking, _PARTNERS, distance_upper_bound=reach)
    nearest = np.argsort(distances, axis=None, kind="stable")[
        : min(most, np.isfinite(distances).sum())
    ]
    chosen = sides[0][nearest // _PARTNERS], sides[1][np.ravel(partners)[nearest]]
    swaps = Swaps(*map(np.ravel, chosen))
    return swaps, swaps.singles.reshape(len(nearest), size)


@cache
def _subsets(count: int, size: int) -> Ints:
    """In rows, those of up to `size` of the numbers below `count`, filled up with `NOTHING`."""
    holds = np.arange(1, 2**count)[:, None] >> np.arange(count) & 1
    members = np.where(holds[holds.sum(axis=1) <= size], np.arange(count), NOTHING)
    return np.sort(members, axis=1)[:, count - size :]


def _random_moves(swaps: int, depth: int, most: int, rng: np.random.Generator) -> Ints:
    if depth == 1:
        return rng.permutation(swaps)[:most, None]
    return rng.integers(swaps, size=(min(most, swaps**depth), depth))
