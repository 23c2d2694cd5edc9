"""Distributions of ability."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shadowcat.arrays import Floats
from shadowcat.errors import InputError

FARTHEST = 1e4
"""No mean or deviation of ability may be larger, and no deviation less than its inverse."""


class Prior:
    """A normal distribution of ability, in any number of dimensions.

    `covariance` is a matrix, a list of variances, or one variance for every dimension. A subclass
    with another shape overrides the methods and passes its own mean and covariance.
    """

    def __init__(self, mean: ArrayLike = 0.0, covariance: ArrayLike = 1.0) -> None:
        self.mean: Floats = np.atleast_1d(np.asarray(mean, dtype=float))
        self.covariance = _matrix(np.asarray(covariance, dtype=float), len(self.mean))
        if self.mean.ndim != 1 or not (np.abs(self.mean) <= FARTHEST).all():
            raise InputError(
                f"the prior's mean is {self.mean.tolist()}",
                "give one number a dimension, on the scale of the item parameters",
            )

    @cached_property
    def precision(self) -> Floats:
        return np.linalg.inv(self.covariance).astype(float)

    @cached_property
    def deviations(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    @property
    def finest_detail(self) -> float:
        """The width of the density's narrowest feature, which a grid must resolve."""
        return float(self.deviations.min())

    def log_density(self, theta: Floats) -> Floats:
        """The log density at each ability, up to a constant that makes its peak about 0."""
        centred = theta - self.mean
        density: Floats = -0.5 * ((centred @ self.precision) * centred).sum(axis=-1)
        return density

    def expansion(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """The log density at one ability, its gradient, and minus its Hessian."""
        towards = self.mean - theta
        gradient = self.precision @ towards
        return -0.5 * float(towards @ gradient), gradient, self.precision

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        noise = rng.standard_normal((count, len(self.mean)))
        return self.mean + noise @ np.linalg.cholesky(self.covariance).T

    def state(self) -> dict[str, Any]:
        """The arguments that make this prior again, as plain data."""
        return {"mean": self.mean.tolist(), "covariance": self.covariance.tolist()}


def _matrix(given: Floats, size: int) -> Floats:
    if given.size == 1 or given.shape == (size,):
        given = np.diag(np.broadcast_to(given.ravel(), size))
    if given.shape != (size, size):
        raise InputError(
            f"the prior's covariance does not have {size} rows of {size} numbers",
            "give one row and one column for each dimension of the pool",
        )
    sound = np.isfinite(given).all() and np.allclose(given, given.T, rtol=1e-6, atol=1e-9)
    spread = np.linalg.eigvalsh(given) if sound else np.zeros(1)
    if spread[0] < FARTHEST**-2 or spread[-1] > FARTHEST**2:
        raise InputError(
            f"the prior's covariance {given.squeeze().tolist()} is not symmetric and positive"
            " definite, or is extreme",
            "give variances from 1e-8 to 1e8, and correlations between -1 and 1 that fit together",
        )
    return (given + given.T) / 2
