"""The posterior of ability as weighted nodes, and the quadrature rules that lay them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.errors import InputError
from shadowcat.irt.curves import CurveCache, NodeCurves
from shadowcat.irt.priors import Prior
from shadowcat.irt.settings import GridSetting

_NEGLIGIBLE = 16.0
"""In log density below the mode: nothing lower matters."""
_MOST_POINTS = 1 << 15
_MOST_FIXED_NODES = 250_000
_FARTHEST = 4
"""How many times the prior's own reach an even grid may grow to."""
_SPACING = 0.6
"""The widest spacing that resolves a curve, times its steepness."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """Weights on the `window` of some nodes; outside it they are negligible."""

    curves: NodeCurves
    window: slice
    weights: Floats

    @classmethod
    def of(cls, curves: NodeCurves, log_weights: Floats) -> Posterior:
        relative = log_weights - log_weights.max()
        kept = np.flatnonzero(relative > -1.5 * _NEGLIGIBLE)
        window = slice(kept[0], kept[-1] + 1)
        weights = np.exp(relative[window])
        return cls(curves, window, weights / weights.sum())

    @property
    def nodes(self) -> Floats:
        """Nodes × dimensions."""
        return self.curves.points[self.window]

    def mean_of(self, values: Floats) -> Floats:
        """The mean of one of the arrays of `curves`, whose last axes are nodes × items."""
        return self.weights @ values[..., self.window, :]

    def moments(self) -> tuple[Floats, Floats]:
        mean = self.weights @ self.nodes
        centred = self.nodes - mean
        return mean, (centred.T * self.weights) @ centred


class QuadratureGrid:
    """A one-dimensional posterior on an even grid, updated by one row an answer.

    Unless `fixed`, the grid grows finer when the posterior's deviation falls below its spacing,
    and wider until the prior at its ends is negligible beside the posterior's mode. A likelihood
    cannot exceed 1, so nothing that matters can then lie outside. Spacings are powers of two and
    ends are multiples of them, so examinees with different priors share their curves.

    No even grid will do for an item far steeper than the rest, or for a posterior that is far
    narrower than the prior or far from it. `moments` then gives None.
    """

    def __init__(self, cache: CurveCache, prior: Prior, fixed: GridSetting | None) -> None:
        self._cache = cache
        self._prior = prior
        self._fixed = fixed
        self._answers: list[tuple[int, int]] = []
        self._finest = prior.finest_detail / 8
        detail = min(self._finest, _SPACING / cache.usual_steepness)
        self._steepest = 0.0
        self._spacing = 2.0 ** math.floor(math.log2(detail))
        self._reach = prior.reach
        self._lay_grid()

    def _lay_grid(self) -> None:
        self._spacing = max(self._spacing, 2.0 ** math.ceil(math.log2(self._reach / _MOST_POINTS)))
        block = 16 * self._spacing
        first = math.floor((self._prior.mean.item() - self._reach) / block)
        last = math.ceil((self._prior.mean.item() + self._reach) / block)
        grid = self._fixed or (first * block, last * block, 16 * (last - first) + 1)
        self.curves = self._cache.even_grid(*grid)
        self.log_prior = self.curves.log_density(self._prior)
        self._edge = float(max(self.log_prior[0], self.log_prior[-1]))
        self._middle = self.curves.points[grid[2] // 2].item()
        self.log_weights = self.log_prior.copy()
        for item, score in self._answers:
            self.log_weights += self.curves.log_probabilities(item)[score]

    def add(self, item: int, score: int, steepness: float) -> None:
        if steepness > self._steepest:
            self._steepest = steepness
        self._answers.append((item, score))
        self.log_weights += self.curves.log_probabilities(item)[score]

    def between(self, low: float, high: float, log_density: Floats | float = 0.0) -> Posterior:
        """A density between two abilities, each node weighing as much of its cell as lies there."""
        axis = self.curves.points[:, 0]
        half = (axis[1] - axis[0]) / 2
        low, high = np.clip([low, high], axis[[0, 1]], axis[[-2, -1]])
        widths = np.minimum(axis + half, high) - np.maximum(axis - half, low)
        return Posterior.of(self.curves, np.log(np.maximum(widths, 1e-300)) + log_density)

    def covers(self, theta: float) -> bool:
        return bool(self._fixed) or abs(theta - self._prior.mean.item()) < self._reach

    def approximates(self, mean: float, variance: float) -> bool:
        """Whether the grid follows a density with these moments well enough to select items."""
        reach = 4 * math.sqrt(variance)
        return self.covers(mean - reach) and self.covers(mean + reach) and reach > 2 * self._spacing

    def moments(self) -> tuple[float, float] | None:
        """The mean and variance, after refining and widening the grid. None if that fails."""
        while self._fixed or self._resolves():
            top = self.log_weights.item(self.log_weights.argmax())
            weights = np.exp(self.log_weights - top)
            total, first, second = self.curves.powers.dot(weights).tolist()
            mean = first / total
            variance = max(second / total - mean * mean, 1e-18)
            short = self._edge > top - _NEGLIGIBLE
            coarse = variance < 0.9 * self._spacing**2
            if self._fixed or not (short or coarse):
                return self._middle + mean, variance
            if short and 1.5 * self._reach < _FARTHEST * self._prior.reach:
                self._reach *= 1.5
            elif not short and 2 * len(weights) < _MOST_POINTS:
                self._spacing /= 2
            else:
                break
            self._lay_grid()
        return None

    def _resolves(self) -> bool:
        """Whether the spacing is fine enough for the prior and for every answered item."""
        return self._spacing * self._steepest <= _SPACING and self._spacing <= self._finest


def nodes_around(mode: Floats, covariance: Floats, budget: int) -> tuple[Floats, Floats]:
    """About `budget` nodes for a density near this normal one, and the logs of their volumes."""
    points, log_volumes = _standard_nodes(len(mode), budget)
    return mode + points @ np.linalg.cholesky(covariance).T, log_volumes


@cache
def _standard_nodes(dimensions: int, budget: int) -> tuple[Floats, Floats]:
    """A Gauss-Hermite product while it has enough points a side, then quasi-random points."""
    side = min(int(budget ** (1 / dimensions) + 1e-9), 21)
    if side >= (7 if budget > 500 else 3):
        axis, weights = np.polynomial.hermite_e.hermegauss(side)
        points = product_grid(axis, dimensions)
        log_weights = product_grid(np.log(weights), dimensions).sum(axis=1)
        return points, log_weights + 0.5 * (points**2).sum(axis=1)
    from scipy.stats import qmc  # slow to import

    half = qmc.MultivariateNormalQMC(np.zeros(dimensions), rng=0).random(budget // 2)
    points = np.vstack([half, -half])
    points = points @ np.linalg.inv(np.linalg.cholesky(points.T @ points / len(points))).T
    # Spread a little wider than the normal approximation, whose tails are too light.
    return points * (1 + 0.6 / dimensions), 0.5 * (points**2).sum(axis=1)


def box_nodes(centre: Floats, reach: Floats, budget: int) -> tuple[Floats, Floats]:
    """About `budget` nodes for a uniform density within `reach` of `centre`, with log weights."""
    size = len(centre)
    side = min(int(budget ** (1 / size)), 7)
    if side < 3:  # two points an axis integrate any cubic
        points = np.vstack([np.eye(size), -np.eye(size)]) * math.sqrt(size / 3)
        return centre + reach * points, np.zeros(2 * size)
    axis, weights = np.polynomial.legendre.leggauss(side)
    return centre + reach * product_grid(axis, size), product_grid(np.log(weights), size).sum(1)


def product_grid(axis: Floats, dimensions: int) -> Floats:
    """Every combination of these values, one a dimension."""
    if len(axis) ** dimensions > _MOST_FIXED_NODES:
        raise InputError(
            f"a grid of {len(axis)} points in each of {dimensions} dimensions has more than"
            f" {_MOST_FIXED_NODES:,} nodes",
            "remove ability.grid, or give it fewer points",
        )
    return np.stack(np.meshgrid(*[axis] * dimensions, indexing="ij"), -1).reshape(-1, dimensions)
