"""Items that have become quicker, and examinees who are implausibly fast.

A log time is the item's intensity less the examinee's speed, plus a residual. Both are estimated
from these answers, so the pool needs no time parameters.
"""

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation

from shadowcat.arrays import Floats, Ints
from shadowcat.monitoring.pool_log import PoolLog
from shadowcat.monitoring.sequential import ChangePoint, find_change, in_blocks

QUICKER = "quicker"
SHARE = 0.1
"""Of the false alarms."""
LARGEST_RATIO = 0.85
"""An item is flagged only if its times have fallen to this share, or less."""
_ALTERNATIVES = np.array([[0.15, 0.1], [0.4, 0.25], [0.7, 0.4]])
"""In each, a share of the examinees are among a quickest share of the item's residuals so far."""
_CYCLES = 6
_FEWEST_PEOPLE = 20


class ResponseTimes:
    def __init__(self, log: PoolLog) -> None:
        timed = np.flatnonzero(~np.isnan(log.seconds))
        person = log.person[timed]
        item = log.item[timed]
        logarithms = np.log(log.seconds[timed])
        self._counts = np.bincount(person, minlength=len(log.people))
        slowness = np.zeros(len(log.people))
        for _ in range(_CYCLES):
            excess = logarithms - _means(item, logarithms - slowness[person], len(log.ids))[item]
            slowness = _means(person, excess, len(log.people))
        self._slowness = np.where(self._counts > 0, slowness, np.nan)
        others = self._counts[person] - 1
        self.residuals = np.full(len(log.seconds), np.nan)
        """Of each answer, from the speed on the examinee's other answers."""
        own = (excess - slowness[person]) * (others + 1) / np.maximum(others, 1)
        self.residuals[timed] = np.where(others > 0, own, np.nan)

    def speeds(self) -> tuple[Floats, Floats]:
        """How many times as fast as the median each examinee is, and that as a robust z."""
        known = self._slowness[self._counts > 0]
        if len(known) < _FEWEST_PEOPLE:
            return self._slowness * np.nan, self._slowness * np.nan
        speed = np.median(known) - self._slowness
        # A short test's speed is less certain than that of a test of the usual length.
        noise = np.nanvar(np.append(self.residuals, 0))
        fewer = 1 / np.maximum(self._counts, 1) - 1 / np.median(self._counts[self._counts > 0])
        variance = median_abs_deviation(known, scale="normal") ** 2 + noise * fewer.clip(0)
        return np.exp(speed), speed / np.sqrt(variance + 1e-12)


def _means(owners: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(owners, values, count) / np.maximum(np.bincount(owners, None, count), 1)


def time_change(residuals: Floats, staked: Floats) -> ChangePoint:
    """Each residual's rank among those so far is uniform while nothing changes, whatever the
    distribution of the times. `staked` is the stake of each block.
    """
    ranks = pd.Series(residuals).expanding().rank(method="max").to_numpy()[:, None]
    so_far = np.arange(1, len(residuals) + 1)[:, None]
    shares, quickest = _ALTERNATIVES.T
    places = np.ceil(quickest * so_far)
    ratios = in_blocks(np.log(1 - shares + shares * (ranks <= places) * so_far / places))
    each = np.outer(staked, np.full(len(shares), SHARE / len(shares)))
    count = len(residuals)
    change = find_change(ratios[..., None], np.zeros((len(ratios), 1)), each, count)
    # Ranks get used to a lasting change, so that evidence can fall although it has not ended.
    if change.end < count:
        after = residuals[change.end :].mean() - _usual(residuals, change)
        return change._replace(end=count) if np.exp(after) <= LARGEST_RATIO else change
    return change


def _usual(residuals: Floats, change: ChangePoint) -> float:
    return float(residuals[: max(change.start, 1)].mean())


def time_ratio(residuals: Floats, change: ChangePoint) -> float:
    """The typical time since the change, as a share of that before it."""
    return float(np.exp(residuals[change.start : change.end].mean() - _usual(residuals, change)))
