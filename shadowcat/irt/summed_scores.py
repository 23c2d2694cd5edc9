"""The sum of the scores on a set of items: its distribution, and what it says of ability."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.irt.answers import unscorable
from shadowcat.irt.bank import Bank
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.priors import Prior
from shadowcat.irt.settings import GridSetting

_MOST_NODES = 8001
_NEGLIGIBLE = 1e-8
"""The share of a posterior that may lie on the outermost nodes."""
_LEAST_CHANCE = 1e-280
"""Below this, the chance of a sum has lost its digits to underflow."""
_BISECTIONS = 40


def sum_distribution(bank: Bank, points: Floats, so_far: Floats | None = None) -> Floats:
    """Sums from 0 × abilities: the chance of each, by Lord and Wingersky's (1984) recursion.

    It goes on from the same table of any items taken `so_far`.
    """
    probabilities = bank.probabilities(points)
    chances = np.ones((1, len(points))) if so_far is None else so_far
    for item, top in enumerate(bank.top_scores.tolist()):
        before = chances
        chances = np.zeros((len(before) + top, len(points)))
        for score in range(top + 1):
            chances[score : score + len(before)] += before * probabilities[score, :, item]
    return chances


class SummedScores(NamedTuple):
    """For each sum from 0, the posterior of someone of whom only that sum is known."""

    means: Floats
    variances: Floats
    shares: Floats
    """Of the population, who get each sum."""


def summed_scores(bank: Bank, prior: Prior, fixed: GridSetting | None) -> SummedScores:
    """In one dimension. A sum that is too unlikely to be scored gets NaN."""
    for reach in prior.reach * np.array([1, 2, 4]):
        axis = np.linspace(*fixed) if fixed else _nodes(bank, prior, reach)
        weights = np.exp(prior.log_density(axis[:, None]))
        joint = sum_distribution(bank, axis[:, None]) * (weights / weights.sum())
        shares = joint.sum(axis=1)
        posteriors = joint / np.where(shares > _LEAST_CHANCE, shares, np.nan)[:, None]
        cut_off = posteriors[:, [0, -1]].max(axis=1) > _NEGLIGIBLE
        if fixed or not cut_off.any():
            break
    else:
        posteriors[cut_off] = np.nan
    means = posteriors @ axis
    return SummedScores(means, (posteriors * (axis - means[:, None]) ** 2).sum(axis=1), shares)


def _nodes(bank: Bank, prior: Prior, reach: float) -> Floats:
    """Closer together than any item's curve is wide, or the narrowest posterior."""
    most_information = (bank.steepness**2).sum() / 4
    narrowest = (most_information + prior.precision.item()) ** -0.5
    spacing = min(prior.finest_detail / 8, 0.6 / bank.steepness.max(initial=1e-3), narrowest)
    count = min(2 * math.ceil(reach / spacing) + 1, _MOST_NODES)
    return prior.mean + np.linspace(-reach, reach, count)


@lru_cache(32)
def _of_items(
    bank: Bank, items: tuple[int, ...], prior: Prior, fixed: GridSetting | None
) -> SummedScores:
    """Everyone who sits one form is scored from one table."""
    return summed_scores(bank.exact.take(items), prior, fixed)


def summed_eap(
    bank: Bank, items: list[int], total: int, prior: Prior, fixed: GridSetting | None
) -> Estimate:
    """The posterior mean, given only the `total` of the scores on these items."""
    table = _of_items(bank, tuple(sorted(items)), prior, fixed)
    if math.isnan(mean := table.means.item(total)):
        raise unscorable("the summed score is too unlikely at every ability that the prior allows")
    return Estimate(np.array([mean]), np.array([[table.variances.item(total)]]))


def inverse_characteristic_curve(bank: Bank, prior: Prior) -> Floats:
    """For each sum from 0, the ability at which it is the expected one; NaN if there is none.

    That is so of a perfect score, and of those no higher than guessing gives.
    """
    sums = np.arange(bank.top_scores.sum() + 1.0)

    def expected(theta: Floats) -> Floats:
        totals: Floats = bank.expected_scores(theta[:, None]).sum(axis=1)
        return totals

    low, high = (np.full(len(sums), prior.mean.item() + side * 4 * prior.reach) for side in (-1, 1))
    reached = (expected(low) < sums - 1e-9) & (sums + 1e-9 < expected(high))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        short = expected(middle) < sums
        low = np.where(short, middle, low)
        high = np.where(short, high, middle)
    return np.where(reached & (bank.slopes >= 0).all(), middle, np.nan)
