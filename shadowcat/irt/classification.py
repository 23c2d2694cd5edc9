"""How well a fixed form sorts a population into levels, worked out from the items' curves."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from shadowcat.arrays import Floats, Ints
from shadowcat.irt.bank import Bank
from shadowcat.irt.families import TINY
from shadowcat.irt.priors import Prior
from shadowcat.irt.settings import GridSetting
from shadowcat.irt.summed_scores import sum_distribution

_NODES = 2000


class Rates(NamedTuple):
    """Shares of all examinees. The first and the last two add up to 1."""

    accuracy: float
    """Put in their true level."""
    consistency: float
    """Put in the same level by two independent sittings."""
    false_pass: float
    """Put above their true level."""
    false_fail: float


class Levels(NamedTuple):
    """At each of some abilities: its weight, its true level, and its chance of every level."""

    weights: Floats
    true: Ints
    chances: Floats
    """Levels × abilities."""

    def rates(self) -> Rates:
        offsets = np.arange(len(self.chances))[:, None] - self.true
        right, above, below = (
            float((self.chances * where).sum(axis=0) @ self.weights)
            for where in (offsets == 0, offsets > 0, offsets < 0)
        )
        return Rates(right, float((self.chances**2).sum(axis=0) @ self.weights), above, below)

    def at_cut(self, cut: int) -> "Levels":
        """Just the two sides of one cut, counted from 0."""
        sides = [self.chances[: cut + 1].sum(axis=0), self.chances[cut + 1 :].sum(axis=0)]
        return Levels(self.weights, (self.true > cut).astype(np.intp), np.array(sides))


def _population(prior: Prior, fixed: GridSetting | None) -> tuple[Floats, Floats]:
    """Abilities × 1, and their weights."""
    axis = np.linspace(*fixed) if fixed else prior.mean + prior.reach * np.linspace(-1, 1, _NODES)
    weights = np.exp(prior.log_density(axis[:, None]))
    return axis[:, None], weights / weights.sum()


def by_information(bank: Bank, cuts: Floats, prior: Prior, fixed: GridSetting | None) -> Levels:
    """Rudner's method: an estimate is normal around the ability, with variance 1 ÷ information."""
    points, weights = _population(prior, fixed)
    information = bank.information(points).sum(axis=1) + TINY
    below = ndtr((np.r_[-np.inf, cuts, np.inf][:, None] - points[:, 0]) * np.sqrt(information))
    return Levels(weights, cuts.searchsorted(points[:, 0], "right"), np.diff(below, axis=0))


def by_summed_score(
    bank: Bank, sums: Ints, cuts: Floats, prior: Prior, fixed: GridSetting | None
) -> Levels:
    """Lee's method: each level is given from one of the `sums`, and is true from its cut."""
    top = int(bank.top_scores.sum())
    given = np.searchsorted(sums, np.arange(top + 1), "right")
    return by_outcome(partial(sum_distribution, bank), given, cuts, prior, fixed)


def by_outcome(
    chances_at: Callable[[Floats], Floats],
    given: Ints,
    cuts: Floats,
    prior: Prior,
    fixed: GridSetting | None,
) -> Levels:
    """The same for any outcomes of a test, from their chances × abilities and the level `given`."""
    points, weights = _population(prior, fixed)
    chances = (given == np.arange(len(cuts) + 1)[:, None]) @ chances_at(points)
    return Levels(weights, cuts.searchsorted(points[:, 0], "right"), chances)
