"""Evidence that a series of answers changed at some point, and the alarms that it justifies.

Every point at which any item might change has a stake, and all stakes together, for ever, come to
at most 1. From its point on, a stake is multiplied by each answer's likelihood ratio. An item's
evidence is the sum of its stakes: a weighted Shiryaev-Roberts statistic.

What chose the items cancels out of a likelihood ratio, so in a sound pool the sum over all items is
a martingale under any design. By Ville's inequality it ever reaches 1 ÷ α with a chance of α at
most, however often it is looked at.
"""

from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints

BLOCK = 5
"""A change may begin at every so many of an item's answers."""
_EARLY_ANSWERS = 50_000
"""Two fifths of the stakes go to the pool's first so many answers, and ever less to later ones."""
_ENDED = np.log(100)
"""A change that later answers no longer bear out needs so much more evidence."""


class ChangePoint(NamedTuple):
    """In one item's series. The positions count its answers."""

    evidence: float
    """Its logarithm."""
    alternative: int
    """The likeliest."""
    start: int
    """The first answer after the change."""
    end: int
    """Just past the last answer, or past that with which the change seems to have ended."""
    path: Floats
    """The logarithm of the evidence after each block."""

    def first_reaches(self, level: float) -> int:
        """The answer at which the evidence first reached this logarithm."""
        return min((int(np.argmax(self.path >= level)) + 1) * BLOCK, self.end) - 1


def stakes(positions: Ints) -> Floats:
    """For a change at each of these positions among all the pool's answers. They sum to 1."""
    later = _EARLY_ANSWERS + positions + 1.0
    return np.asarray(1 / (later * (1 + np.log(later / _EARLY_ANSWERS)) ** 2))


def in_blocks(values: Floats) -> Floats:
    return np.add.reduceat(values, np.arange(0, len(values), BLOCK))


def find_change(
    ratios: Floats, baselines: Floats, staked: Floats, count: int, ordered: bool = True
) -> ChangePoint:
    """In a series of `count` answers, which may have run at any of several baselines before.

    `ratios` is blocks × alternatives × baselines: the log likelihood ratio of each alternative to
    its baseline. `baselines` is blocks × baselines: the log probability of each if nothing has
    changed, after each block. `staked` is blocks × alternatives. Unless the answers are
    `ordered`, only the evidence after the last of them counts.
    """
    totals = ratios.cumsum(axis=0)
    entries = np.log(staked + 1e-300)[..., None] - (totals - ratios)
    grown = np.logaddexp.accumulate(entries, axis=0) + totals + baselines[:, None]
    path = log_total(grown.reshape(len(grown), -1))
    discounted = np.append(path[:-1] - (_ENDED if ordered else np.inf), path[-1])
    peak = int(discounted.argmax())
    by_start = log_total(entries[: peak + 1] + totals[peak] + baselines[peak]) - path[peak]
    chances = np.exp(by_start)
    median = int(np.searchsorted(chances.sum(axis=1).cumsum(), 0.5))
    end = min((peak + 1) * BLOCK, count)
    likeliest = int(chances.sum(axis=0).argmax())
    return ChangePoint(float(discounted[peak]), likeliest, median * BLOCK, end, path)


def log_total(logarithms: Floats) -> Floats:
    """Along the last axis. SciPy's logsumexp takes several times as long."""
    top = logarithms.max(axis=-1)
    total: Floats = top + np.log(np.exp((logarithms - top[..., None]).clip(-60)).sum(axis=-1))
    return total


def alarm_level(evidence: Floats | list[float], false_alarms: float) -> float:
    """The logarithm of the evidence that an alarm needs: 1 ÷ α for one, and 1 ÷ kα for k together.

    That is Benjamini and Hochberg's rule, under which false alarms are a share α of all alarms.
    """
    levels = -np.log(false_alarms * np.arange(1, len(evidence) + 2))
    passing: Bools = -np.sort(-np.asarray(evidence)) >= levels[:-1]
    return float(levels[np.flatnonzero(passing).max(initial=0)])
