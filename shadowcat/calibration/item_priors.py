"""What is believed about items before their pretest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit

from shadowcat.arrays import Bools, Floats, Ints

GUESSING = (0.2, 0.08)
"""The default prior of c: its mean and deviation."""
_USUAL_GUESSING = (5 / 22, (5 * 17 / 23) ** 0.5 / 22)
"""The same of Beta(5, 17)."""
_FLAT = 300.0


@dataclass(frozen=True, eq=False)
class ItemPriors:
    """The slope a and the intercepts d = −ab of the steps are normal, and c is beta.

    The numbers are those of a normal ogive, so a logistic item's are 1.702 times as large.
    """

    mean: Floats
    """Items × (a, d1, d2, ...)."""
    covariance: Floats
    """Items × the same × the same."""
    guessing: Floats
    """Items × (mean, deviation) of c."""
    population: tuple[float, float] = (2.0, 0.5)
    """The deviations, about 0, of a group's mean and of the logarithm of its deviation."""

    @classmethod
    def alike(
        cls, count: int, slope: tuple[float, float] = (0.8, 0.8), intercept_sd: float = 2.0
    ) -> ItemPriors:
        """One prior for every item. By default it only keeps small samples from running away."""
        return cls(
            np.tile([slope[0], 0.0], (count, 1)),
            np.tile(np.diag([slope[1] ** 2, intercept_sd**2]), (count, 1, 1)),
            np.tile(GUESSING, (count, 1)),
        )

    @classmethod
    def flat(cls, count: int) -> ItemPriors:
        """As good as none, except on c, which the answers alone can seldom settle."""
        wide = cls.alike(count, (0, _FLAT), _FLAT)
        guessing = np.tile(_USUAL_GUESSING, (count, 1))
        return replace(wide, guessing=guessing, population=(_FLAT, _FLAT))

    def with_steps(self, tops: Ints) -> ItemPriors:
        """For items with these top scores, from priors of one intercept each.

        That prior then holds for an item's location, and again for each step's distance from it.
        """
        index = np.minimum(np.arange(tops.max() + 1), 1)
        covariance = self.covariance[:, index][:, :, index]
        own = self.covariance[:, 1, 1] * (tops > 1)
        covariance = covariance + own[:, None, None] * np.diag(index)
        return replace(self, mean=self.mean[:, index], covariance=covariance)

    def take(self, items: Ints) -> ItemPriors:
        mean = self.mean[items]
        return replace(
            self, mean=mean, covariance=self.covariance[items], guessing=self.guessing[items]
        )

    def replaced(self, items: Ints, other: ItemPriors) -> ItemPriors:
        """With the `other` priors for some `items`. A 0 in their `guessing` keeps the number."""
        changed = self.take(np.arange(len(self.mean)))
        size = min(self.mean.shape[1], other.mean.shape[1])
        changed.mean[items, :size] = other.mean[:, :size]
        changed.covariance[items, :size, :size] = other.covariance[:, :size, :size]
        changed.guessing[items] = np.where(other.guessing > 0, other.guessing, self.guessing[items])
        return changed

    @property
    def vague_slopes(self) -> Bools:
        """Which slopes' priors say next to nothing."""
        return np.asarray(self.covariance[:, 0, 0] >= self.mean[:, 0] ** 2)

    @cached_property
    def beta(self) -> tuple[Floats, Floats]:
        """The two shapes of c's density, large enough for its mode to lie between 0 and 1."""
        mean, deviation = self.guessing.T
        weight = mean * (1 - mean) / deviation**2 - 1
        return np.maximum(mean * weight, 1.2), np.maximum((1 - mean) * weight, 1.2)

    def guessing_density(self, logits: Floats) -> tuple[Floats, Floats, Floats]:
        """The log density of c, with its gradient and its usual curvature in c's logit."""
        right, wrong = (shape - 1 for shape in self.beta)
        value = right * log_expit(logits) + wrong * log_expit(-logits)
        return value, right - (right + wrong) * expit(logits), right * wrong / (right + wrong)


def rescaling(mean: Floats | float, deviation: Floats | float, steps: int) -> Floats:
    """Matrices that take (a, d1, d2, ...) from the scale θ to the scale (θ − mean) / deviation."""
    matrices = np.zeros((*np.shape(mean), 1, 1)) + np.eye(steps + 1)
    matrices[..., 0, 0] = deviation
    matrices[..., 1:, 0] = np.asarray(mean)[..., None]
    return matrices
