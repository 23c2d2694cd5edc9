"""Item curves worked out once and shared by every examinee."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.irt.bank import Bank

_POWERS = np.arange(9.0)
_CELL_POINTS = np.cos(np.pi * (_POWERS + 0.5) / len(_POWERS))
_FIT = np.linalg.inv(_CELL_POINTS[:, None] ** _POWERS)
_BUDGET = 8_000_000
"""How many numbers each cache may hold."""
_STEEP = 8
"""An item this many times as steep as the median does not set the spacing of shared grids."""


class NodeCurves:
    """A set of abilities, with the items' curves at them computed on first use."""

    def __init__(self, bank: Bank, points: Floats) -> None:
        self.bank = bank
        self.points = points
        """Nodes × dimensions."""
        size = _BUDGET * len(bank) // (len(points) * int(bank.top_scores.sum() + len(bank)))
        self.log_probabilities = lru_cache(max(size, 1))(self._log_probabilities)
        self.log_density = lru_cache(2)(lambda prior: prior.log_density(points))

    def _log_probabilities(self, item: int) -> Floats:
        """Scores × nodes, for one item."""
        scores = np.arange(self.bank.top_scores.item(item) + 1)[:, None, None]
        return self.bank.take([item]).log_probability(self.points, scores)[..., 0]

    @cached_property
    def probabilities(self) -> Floats:
        """Scores × nodes × items."""
        return self.bank.probabilities(self.points)

    @cached_property
    def logarithms(self) -> Floats:
        """Of `probabilities`, which never fall below TINY: fit for selection, but not to score."""
        return np.log(self.probabilities)

    @cached_property
    def entropy(self) -> Floats:
        """Of each item's score, nodes × items."""
        return np.asarray(-np.einsum("sni,sni->ni", self.probabilities, self.logarithms))

    @cached_property
    def information(self) -> Floats:
        """Nodes × items."""
        return self.bank.information(self.points)

    @cached_property
    def powers(self) -> Floats:
        """1, t and t² for each node of an even grid, with t measured from its middle."""
        axis = self.points[:, 0]
        return np.vander(axis - axis[len(axis) // 2], 3, increasing=True).T.copy()


class _Interpolant:
    """A function of one ability, read from Chebyshev interpolants on short cells of the scale.

    They agree with it to about nine digits, and cost one product whatever the mix of models.
    The few items that are too steep for the cells are worked out directly.
    """

    def __init__(self, cache: CurveCache, curve: str, size: int) -> None:
        self._function: Callable[[Floats], Floats] = getattr(cache.bank, curve)
        self._width = 1 / cache.usual_steepness
        self._steep = np.flatnonzero(cache.bank.steepness > cache.usual_steepness)
        self._directly = getattr(cache.bank.take(self._steep), curve) if self._steep.size else None
        self._cell = lru_cache(max(_BUDGET // (len(_POWERS) * size), 8))(self._fit)

    def __call__(self, theta: Floats) -> Floats:
        if len(theta) > 1:
            return self._function(theta)
        place = theta.item() / self._width
        cell = math.floor(place)
        values: Floats = np.power(2 * (place - cell) - 1, _POWERS) @ self._cell(cell)
        if self._directly:
            values[..., self._steep] = self._directly(theta)
        return values

    def _fit(self, cell: int) -> Floats:
        points = (cell + (_CELL_POINTS + 1) / 2) * self._width
        return _FIT @ self._function(points[:, None])


class CurveCache:
    """The curves of one bank, at any one ability or on an even grid.

    `information`, `information_weights` and `probabilities` give what the bank's methods do.
    """

    def __init__(self, bank: Bank) -> None:
        self.bank = bank
        self.even_grid = lru_cache(8)(self._even_grid)
        usual = bank.steepness <= _STEEP * np.median(bank.steepness)
        self.usual_steepness = float(bank.steepness[usual].max(initial=1e-3))
        self.information = _Interpolant(self, "information", len(bank))
        self.information_weights = _Interpolant(self, "information_weights", len(bank))
        self.probabilities = _Interpolant(self, "probabilities", len(bank) + bank.intercepts.size)

    def __reduce__(self) -> tuple[Any, ...]:
        return CurveCache, (self.bank,)

    @cached_property
    def robust(self) -> CurveCache:
        """The same under the bank's discount, or of one standard error if it has none."""
        return CurveCache(replace(self.bank, discount=self.bank.discount or 1.0))

    def _even_grid(self, lowest: float, highest: float, count: int) -> NodeCurves:
        """Evenly spaced nodes in one dimension."""
        return NodeCurves(self.bank, np.linspace(lowest, highest, count)[:, None])
