"""Distributions of ability."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from shadowcat.arrays import Floats
from shadowcat.errors import InputError
from shadowcat.irt.newton import Expansion

FARTHEST = 1e4
"""No mean or deviation of ability may be larger, and no deviation less than its inverse."""
MOST_COMPONENTS = 2001
_FARTHEST_STATED = 10
"""In deviations of the prior. An ability beyond that was given in other units."""


class Prior:
    """A normal distribution of ability, in any number of dimensions.

    `covariance` is a matrix, a list of variances, or one variance for every dimension. A subclass
    with another shape overrides the methods and passes its own mean and covariance.
    """

    def __new__(cls, *arguments: Any, **state: Any) -> Any:
        """`Prior(**prior.state())` makes a mixture again too."""
        return super().__new__(Mixture if cls is Prior and "weights" in state else cls)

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

    @property
    def reach(self) -> float:
        """How far from the mean a grid must go, beyond which the density only falls."""
        return 10 * float(self.deviations.max())

    @property
    def breakpoints(self) -> tuple[Floats, Floats]:
        """In one dimension, where the density's features lie, and their widths."""
        return self.mean, np.array([self.finest_detail])

    def log_density(self, theta: Floats) -> Floats:
        """The log density at each ability, up to a constant that makes its maximum about 0."""
        centred = theta - self.mean
        density: Floats = -0.5 * ((centred @ self.precision) * centred).sum(axis=-1)
        return density

    def expansion(self, theta: Floats) -> Expansion:
        """The log density at one ability, its gradient, and its curvature."""
        offset = self.mean - theta
        gradient = self.precision @ offset
        return -0.5 * float(offset @ gradient), gradient, self.precision

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        noise = rng.standard_normal((count, len(self.mean)))
        return self.mean + noise @ np.linalg.cholesky(self.covariance).T

    def require_abilities(self, given: Floats, setting: str = "") -> None:
        """Refuse what must be scale scores. Each is one number for all dimensions, or one each."""
        distances = (np.abs(np.c_[given] - self.mean) / self.deviations).max(axis=1)
        if (distances > _FARTHEST_STATED).any():
            raise InputError(
                f"the ability {given[distances.argmax()]}{setting and ' in '}{setting} lies"
                f" {distances.max():.0f} standard deviations from the population's mean",
                "give abilities and not scale scores: (score − scale.intercept) ÷ scale.slope",
            )

    def widened(self, factor: float) -> Prior:
        """A normal prior `factor` times as wide, which may be wider than a user's may be."""
        wide = Prior(self.mean, self.covariance)
        wide.covariance = self.covariance * factor**2
        return wide

    def centred_at(self, mean: Floats) -> Prior:
        """This normal prior with another mean, however far off."""
        moved = copy.copy(self)
        moved.mean = mean
        return moved

    def state(self) -> dict[str, Any]:
        """The arguments that make this prior again, as plain data."""
        return {"mean": self.mean.tolist(), "covariance": self.covariance.tolist()}


class Mixture(Prior):
    """A weighted sum of normal distributions, in one dimension."""

    def __init__(self, weights: ArrayLike, means: ArrayLike, variances: ArrayLike) -> None:
        parts = [np.atleast_1d(np.asarray(x, dtype=float)) for x in (weights, means, variances)]
        if len({part.shape for part in parts}) > 1 or not 0 < parts[0].size <= MOST_COMPONENTS:
            raise InputError(
                "the mixture's weights, means and variances differ in number, or are too many",
                f"give one of each for 1 to {MOST_COMPONENTS:,} components",
            )
        if not (np.isfinite(parts[0].sum()) and parts[0].min() >= 0 and parts[0].max() > 0):
            raise InputError("a weight is negative or missing, or all are 0", "give weights from 0")
        if not (np.abs(parts[1]) <= FARTHEST).all() or not (parts[2] >= FARTHEST**-2).all():
            raise InputError(
                "a component's mean or spread is missing, extreme or 0",
                "give a mean on the scale of the item parameters, and a spread above 0",
            )
        self.weights, self.means, self.variances = (part[parts[0] > 0] for part in parts)
        self.weights = self.weights / self.weights.sum()
        mean = self.weights @ self.means
        super().__init__(mean, self.weights @ (self.variances + (self.means - mean) ** 2))
        self._log_scales = np.log(self.weights) - 0.5 * np.log(self.variances)
        self._log_scales -= self.log_density(self.means[:, None]).max()

    @classmethod
    def of_table(cls, theta: ArrayLike, weights: ArrayLike) -> Mixture:
        """A smooth density with the mean and variance of these weights on these abilities."""
        points = np.asarray(theta, dtype=float)
        if len(points) < 3 or not (np.diff(points) > 0).all():
            raise InputError("the table needs three or more different abilities", "give each once")
        # Components this wide merge without ripples. Shrinking them all restores the variance.
        wide = cls(weights, points, (0.7 * np.gradient(points)) ** 2)
        wanted = wide.weights @ (wide.means - wide.mean) ** 2
        shrink = wanted / wide.covariance.item()
        means = wide.mean + np.sqrt(shrink) * (wide.means - wide.mean)
        return cls(wide.weights, means, shrink * wide.variances)

    @property
    def finest_detail(self) -> float:
        # Grids put 8 nodes in this width, which gives 2 to the narrowest component's deviation.
        return min(4 * float(np.sqrt(self.variances.min())), super().finest_detail)

    @property
    def reach(self) -> float:
        ends = np.abs(self.means - self.mean) + 6 * np.sqrt(self.variances)
        return max(float(ends.max()), super().reach)

    @property
    def breakpoints(self) -> tuple[Floats, Floats]:
        return self.means, np.sqrt(self.variances)

    def _components(self, theta: Floats) -> Floats:
        terms: Floats = self._log_scales - 0.5 * (theta - self.means) ** 2 / self.variances
        return terms

    def log_density(self, theta: Floats) -> Floats:
        return logsumexp(self._components(theta), axis=-1)

    def expansion(self, theta: Floats) -> Expansion:
        terms = self._components(theta)
        total = float(np.logaddexp.reduce(terms))
        shares = np.exp(terms - total)
        gradients = (self.means - theta) / self.variances
        gradient = shares @ gradients
        curvature = shares @ (1 / self.variances - (gradients - gradient) ** 2)
        return total, np.array([gradient]), np.array([[curvature]])

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        return rng.normal(self.means[chosen], np.sqrt(self.variances[chosen]))[:, None]

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name).tolist() for name in ("weights", "means", "variances")}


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
