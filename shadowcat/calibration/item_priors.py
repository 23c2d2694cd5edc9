"""What is believed about items before their pretest."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shadowcat.arrays import Floats

GUESSING = (0.2, 0.08)
"""The default prior of c: its mean and deviation."""


@dataclass(frozen=True, eq=False)
class ItemPriors:
    """For P = c + (1 − c) Φ(aθ + d): (a, d) is normal, cut off at a = 0, and c is beta."""

    mean: Floats
    """Items × (a, d)."""
    covariance: Floats
    """Items × 2 × 2."""
    guessing: Floats
    """Items × (mean, deviation) of c."""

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

    def replaced(
        self, items: list[int], mean: Floats, covariance: Floats, guessing: Floats
    ) -> ItemPriors:
        """With these priors for some `items`. A 0 in `guessing` keeps the present number."""
        means, covariances, guesses = self.mean.copy(), self.covariance.copy(), self.guessing.copy()
        means[items] = mean
        covariances[items] = covariance
        guesses[items] = np.where(guessing > 0, guessing, guesses[items])
        return ItemPriors(means, covariances, guesses)

    @cached_property
    def precision(self) -> Floats:
        return np.linalg.inv(self.covariance).astype(float)

    @cached_property
    def beta(self) -> tuple[Floats, Floats]:
        """The two shapes of c's density, at least 1 each so that it has no spike at an end."""
        mean, deviation = self.guessing.T
        weight = mean * (1 - mean) / deviation**2 - 1
        return np.maximum(mean * weight, 1.0), np.maximum((1 - mean) * weight, 1.0)

    def log_density(self, values: Floats) -> tuple[Floats, Floats]:
        """Of (a, d), with its gradient."""
        offset = self.mean - values
        gradient = (self.precision @ offset[..., None])[..., 0]
        return -0.5 * (offset * gradient).sum(axis=-1), gradient


def rescaling(mean: Floats | float, deviation: Floats | float) -> Floats:
    """Matrices that take (a, d) on the scale θ to (a, d) on the scale (θ − mean) / deviation."""
    matrices = np.zeros((*np.shape(mean), 2, 2))
    matrices[..., 0, 0] = deviation
    matrices[..., 1, 0] = mean
    matrices[..., 1, 1] = 1
    return matrices
