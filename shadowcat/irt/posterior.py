"""The posterior of ability as weighted nodes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.errors import InputError
from shadowcat.irt.priors import Prior
from shadowcat.irt.tables import Nodes, Tables

Grid = tuple[float, float, int]

_NEGLIGIBLE = 16.0
"""A density this many natural logarithms below the peak no longer matters."""
_MOST_POINTS = 1 << 15
_MOST_PINNED = 250_000
_FARTHEST = 4
"""How many times the prior's own reach an even grid may grow to."""
_SPACING = 0.6
"""The widest spacing that resolves a curve, times its steepness."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """Weights on the `window` of some nodes; outside it they are negligible."""

    table: Nodes
    window: slice
    weights: Floats

    @classmethod
    def of(cls, table: Nodes, log_weights: Floats) -> Posterior:
        relative = log_weights - log_weights.max()
        kept = np.flatnonzero(relative > -1.5 * _NEGLIGIBLE)
        window = slice(kept[0], kept[-1] + 1)
        weights = np.exp(relative[window])
        return cls(table, window, weights / weights.sum())

    @property
    def nodes(self) -> Floats:
        """Nodes × dimensions."""
        return self.table.points[self.window]

    def mean_of(self, curves: Floats) -> Floats:
        """The mean of one of the table's curves, whose last axes are nodes × items."""
        return self.weights @ curves[..., self.window, :]

    def moments(self) -> tuple[Floats, Floats]:
        mean = self.weights @ self.nodes
        centred = self.nodes - mean
        return mean, (centred.T * self.weights) @ centred


class Line:
    """A one-dimensional posterior on an even grid, updated by one row an answer.

    Unless pinned, the grid grows finer when the posterior's deviation falls below its spacing,
    and wider until the prior at its ends is negligible beside the posterior's peak. A likelihood
    cannot exceed 1, so nothing that matters can then lie outside. Spacings are powers of two and
    ends are multiples of them, so examinees with different priors share tables.

    That falls short for an item far steeper than the rest, and for a posterior that is far
    narrower than the prior or far from it. `moments` then gives none.
    """

    def __init__(self, tables: Tables, prior: Prior, pinned: Grid | None) -> None:
        self._tables, self._prior, self._pinned = tables, prior, pinned
        self._answers: list[tuple[int, int]] = []
        self._finest = prior.finest_detail / 8
        detail = min(self._finest, _SPACING / tables.usual_steepness)
        self._steepest = 0.0
        self._spacing = 2.0 ** math.floor(math.log2(detail))
        self._reach = prior.reach
        self._lay_grid()

    def _lay_grid(self) -> None:
        self._spacing = max(self._spacing, 2.0 ** math.ceil(math.log2(self._reach / _MOST_POINTS)))
        block, centre = 16 * self._spacing, self._prior.mean.item()
        first = math.floor((centre - self._reach) / block)
        last = math.ceil((centre + self._reach) / block)
        grid = self._pinned or (first * block, last * block, 16 * (last - first) + 1)
        self.table = self._tables.line(*grid)
        self.log_prior = self.table.log_density(self._prior)
        self._edge = float(max(self.log_prior[0], self.log_prior[-1]))
        self._middle = self.table.points[grid[2] // 2].item()
        self.log_weights = self.log_prior.copy()
        for item, score in self._answers:
            self.log_weights += self.table.log_probabilities(item)[score]

    def add(self, item: int, score: int, steepness: float) -> None:
        if steepness > self._steepest:
            self._steepest = steepness
        self._answers.append((item, score))
        self.log_weights += self.table.log_probabilities(item)[score]

    def evenly(self, lowest: float, highest: float, log_density: Floats | float = 0.0) -> Posterior:
        """A density between two abilities, each node weighing as much of its cell as lies there."""
        line = self.table.points[:, 0]
        half = (line[1] - line[0]) / 2
        lowest, highest = np.clip([lowest, highest], line[[0, 1]], line[[-2, -1]])
        widths = np.minimum(line + half, highest) - np.maximum(line - half, lowest)
        return Posterior.of(self.table, np.log(np.maximum(widths, 1e-300)) + log_density)

    def covers(self, theta: float) -> bool:
        return bool(self._pinned) or abs(theta - self._prior.mean.item()) < self._reach

    def shows(self, mean: float, variance: float) -> bool:
        """Whether the grid shows a density with these moments well enough to select items by."""
        reach = 4 * math.sqrt(variance)
        return self.covers(mean - reach) and self.covers(mean + reach) and reach > 2 * self._spacing

    def moments(self) -> tuple[float, float] | None:
        """The mean and variance, after making the grid fit for them. None if it cannot be."""
        while self._pinned or self._resolves():
            peak = self.log_weights.item(self.log_weights.argmax())
            weights = np.exp(self.log_weights - peak)
            total, first, second = self.table.powers.dot(weights).tolist()
            mean = first / total
            variance = max(second / total - mean * mean, 1e-18)
            short, coarse = self._edge > peak - _NEGLIGIBLE, variance < 0.9 * self._spacing**2
            if self._pinned or not (short or coarse):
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
        """Whether the grid misses no turn of the prior or of an answered item."""
        return self._spacing * self._steepest <= _SPACING and self._spacing <= self._finest


def around(mode: Floats, covariance: Floats, budget: int) -> tuple[Floats, Floats]:
    """About `budget` nodes for a density near this normal one, and the logs of their volumes."""
    points, log_volumes = _standard_nodes(len(mode), budget)
    return mode + points @ np.linalg.cholesky(covariance).T, log_volumes


@cache
def _standard_nodes(dimensions: int, budget: int) -> tuple[Floats, Floats]:
    """A Gauss-Hermite product while it has enough points a side, then quasi-random points."""
    side = min(int(budget ** (1 / dimensions) + 1e-9), 21)
    if side >= (7 if budget > 500 else 3):
        line, weights = np.polynomial.hermite_e.hermegauss(side)
        points = product_grid(line, dimensions)
        log_weights = product_grid(np.log(weights), dimensions).sum(axis=1)
        return points, log_weights + 0.5 * (points**2).sum(axis=1)
    from scipy.stats import qmc  # slow to import

    half = qmc.MultivariateNormalQMC(np.zeros(dimensions), rng=0).random(budget // 2)
    points = np.vstack([half, -half])
    points = points @ np.linalg.inv(np.linalg.cholesky(points.T @ points / len(points))).T
    # Spread a little wider than the normal approximation, whose tails are too light.
    return points * (1 + 0.6 / dimensions), 0.5 * (points**2).sum(axis=1)


def box(centre: Floats, reach: Floats, budget: int) -> tuple[Floats, Floats]:
    """About `budget` nodes for an even density within `reach` of `centre`, with log weights."""
    size = len(centre)
    side = min(int(budget ** (1 / size)), 7)
    if side < 3:  # two points an axis integrate any cubic
        points = np.vstack([np.eye(size), -np.eye(size)]) * math.sqrt(size / 3)
        return centre + reach * points, np.zeros(2 * size)
    line, weights = np.polynomial.legendre.leggauss(side)
    return centre + reach * product_grid(line, size), product_grid(np.log(weights), size).sum(1)


def product_grid(line: Floats, dimensions: int) -> Floats:
    """Every combination of these values, one a dimension."""
    if len(line) ** dimensions > _MOST_PINNED:
        raise InputError(
            f"a grid of {len(line)} points in each of {dimensions} dimensions has more than"
            f" {_MOST_PINNED:,} nodes",
            "remove ability.grid, or give it fewer points",
        )
    return np.stack(np.meshgrid(*[line] * dimensions, indexing="ij"), -1).reshape(-1, dimensions)
