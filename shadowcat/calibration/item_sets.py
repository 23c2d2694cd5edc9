"""The posterior of items that share a model and a top score, given counts at the nodes.

An item's *values* are its slope a, the intercept d = −ab of each step and, if its model guesses, c.
Its *point* holds those that are estimated, in coordinates that have no bounds: the logarithm of
the gap between ordered steps, and the logit of c. The sampler also takes the slope's logarithm.
Arrays of either are ... × items × parameters, and curves and counts scores × nodes × ... × items.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.calibration.item_priors import ItemPriors
from shadowcat.files.item_models import ItemModel
from shadowcat.irt.families import LOGISTIC_METRIC, TINY

_FARTHEST = 25.0
"""No logarithm or logit is taken to lie above this, where a wild proposal would overflow."""
_NARROWEST = 1e-12


class ItemCurves(NamedTuple):
    values: Floats
    probabilities: Floats
    logarithms: Floats
    gradients: Floats
    """Of the logarithms in each of the values, along a new first axis."""

    def revert(self, earlier: ItemCurves, refused: Bools) -> None:
        """Go back to the `earlier` curves of the items whose proposals were `refused`."""
        chains, items = refused.nonzero()
        self.values[chains, items] = earlier.values[chains, items]
        for now, then in zip(self[1:], earlier[1:], strict=True):
            now[..., chains, items] = then[..., chains, items]


class Densities(NamedTuple):
    """The logarithms of many densities, each with its gradient and its expected curvature."""

    value: Floats
    gradient: Floats
    curvature: Floats


@dataclass(frozen=True, eq=False)
class ItemSet:
    model: ItemModel
    items: Ints
    """Their positions among all the new items."""
    counts: Ints
    """Scores × items: how often each was given."""
    slopes: Floats
    """The slopes, if the model fixes them. For the sampler, the signs of those that it does not."""
    upper: Floats
    priors: ItemPriors
    sampled: bool
    """Whether the density is that of the point, for the sampler, or of the values, for the mode."""

    @property
    def top(self) -> int:
        return len(self.counts) - 1

    @cached_property
    def columns(self) -> Ints:
        """Where the values stand among those of items of any model: c comes last."""
        return np.array([*range(self.top + 1), *[-1] * self.model.guesses])

    @cached_property
    def _skipped(self) -> int:
        """How many values come before those of the point."""
        return 0 if self.model.has_slope else 1

    @cached_property
    def _gaps(self) -> slice:
        return slice(2, self.top + 1 if self.model.family.ordered else 2)

    @cached_property
    def _identity(self) -> Floats:
        return np.eye(len(self.columns))

    def start(self) -> Floats:
        """Values that give about the shares of each score, for a middling slope."""
        counts = self.counts + 0.5
        reached = counts[::-1].cumsum(axis=0)[-2::-1] / counts.sum(axis=0)
        metric = self.model.family.metric
        slopes = self.slopes * (0.7 * metric if self.model.has_slope else 1)
        steps = 1.2 * metric / LOGISTIC_METRIC * logit(reached)
        return np.vstack([slopes, steps, *[self.priors.guessing[:, 0]] * self.model.guesses]).T

    def point(self, values: Floats) -> Floats:
        point = values.copy()
        if self.sampled:
            point[..., 0] = np.log(np.abs(values[..., 0]))
        point[..., self._gaps] = np.log(-np.diff(values[..., 1 : self._gaps.stop]))
        if self.model.guesses:
            point[..., -1] = logit(values[..., -1])
        return point[..., self._skipped :]

    def values(self, point: Floats) -> Floats:
        values = np.empty((*point.shape[:-1], len(self.columns)))
        values[..., 0] = self.slopes
        values[..., self._skipped :] = point
        bounded = np.minimum(values, _FARTHEST)
        if self.sampled and self.model.has_slope:
            values[..., 0] = self.slopes * np.exp(bounded[..., 0])
        if self.model.family.ordered:
            gaps = np.exp(bounded[..., self._gaps]) + _NARROWEST
            values[..., self._gaps] = values[..., 1:2] - gaps.cumsum(axis=-1)
        if self.model.guesses:
            values[..., -1] = expit(bounded[..., -1])
        return values

    def jacobian(self, values: Floats) -> Floats:
        """The derivative of each value in each coordinate of the point."""
        size = values.shape[-1]
        jacobian = np.zeros((*values.shape, size)) + self._identity
        if self.sampled:
            jacobian[..., 0, 0] = values[..., 0]
        for step in range(self._gaps.start, self._gaps.stop):
            jacobian[..., step, 1] = 1
            jacobian[..., step:, step] = (values[..., step] - values[..., step - 1])[..., None]
        if self.model.guesses:
            jacobian[..., -1, -1] = values[..., -1] * (1 - values[..., -1])
        return jacobian[..., self._skipped :]

    def intercepts(self, values: Floats) -> Floats:
        """As a bank holds them."""
        steps = values[..., 1 : self.top + 1]
        return steps.cumsum(axis=-1) if self.model.family.sums_steps else steps

    def curves(self, values: Floats, nodes: Floats) -> ItemCurves:
        rows = values.reshape(-1, values.shape[-1])
        lower = rows[:, -1] if self.model.guesses else np.zeros(len(rows))
        upper = (self.upper + np.zeros(values.shape[:-1])).ravel()
        family = self.model.family(self.intercepts(rows), lower, upper)
        z = nodes[:, None] * rows[:, 0]
        probabilities, by_value = family.parameter_gradients(z, self.model.guesses)
        if family.sums_steps:  # a step is part of every later intercept
            by_value = list(np.cumsum(by_value[::-1], axis=0)[::-1])
        by_slope = nodes[:, None] * sum(by_value[1 : self.top], by_value[0])
        arrays = probabilities, np.log(probabilities + TINY), np.array([by_slope, *by_value])
        shaped = (each.reshape(*each.shape[:-1], *values.shape[:-1]) for each in arrays)
        return ItemCurves(values, *shaped)

    @cached_property
    def _normal_prior(self) -> tuple[Floats, Floats]:
        """The mean and the precision of the slope and the steps, in this family's metric."""
        metric = self.model.family.metric
        size = self.top + 1
        own = (slice(None), *[slice(self._skipped, size)] * 2)
        precision = np.zeros((len(self.items), size, size))
        precision[own] = np.linalg.inv(self.priors.covariance[own]) / metric**2
        return metric * self.priors.mean[:, :size], precision

    def prior(self, values: Floats, change: Floats) -> Densities:
        """Of the slope and the steps, on the scale to which `change` takes them."""
        mean, precision = self._normal_prior
        offset = mean - values[..., : self.top + 1] @ change.mT
        gradient = (precision @ offset[..., None])[..., 0]
        return Densities(-0.5 * (offset * gradient).sum(axis=-1), gradient, precision)

    def density(
        self, point: Floats, curves: ItemCurves, counts: Floats, change: Floats
    ) -> Densities:
        """Of each item's posterior. `change` takes its values to the scale of the priors."""
        values = curves.values
        value = np.einsum("sq...,sq...->...", counts, curves.logarithms)
        gradient = np.einsum("sq...,psq...->...p", counts, curves.gradients)
        weighted = curves.gradients * (counts.sum(axis=0) * curves.probabilities)
        curvature = np.einsum("psq...,rsq...->...pr", weighted, curves.gradients)

        prior = self.prior(values, change)
        size = self.top + 1
        gradient[..., :size] += prior.gradient @ change
        change = change[..., None, :, :]
        curvature[..., :size, :size] += change.mT @ prior.curvature @ change

        jacobian = self.jacobian(values)
        gradient = (gradient[..., None, :] @ jacobian)[..., 0, :]
        curvature = jacobian.mT @ curvature @ jacobian
        own = self._coordinates_density(point)
        curvature += own.curvature[..., None] * self._identity[self._skipped :, self._skipped :]
        return Densities(value + prior.value + own.value, gradient + own.gradient, curvature)

    def log_prior(self, point: Floats) -> Floats:
        """What `density` adds to the likelihood, on the scale of the priors."""
        normal = self.prior(self.values(point), np.eye(self.top + 1))
        return normal.value + self._coordinates_density(point).value

    @cached_property
    def _powers(self) -> Floats:
        """To which the density raises the slope and each gap, as a change of variables asks.

        The mode needs no such change. But where nobody gave a score, the gap that leads to it would
        close, so it counts there as about one answer.
        """
        powers = np.zeros((len(self.items), len(self.columns)))
        powers[:, 0] = self.sampled
        powers[:, self._gaps] = self.sampled | (self.counts[1 : self._gaps.stop - 1].T == 0)
        return powers[:, self._skipped :]

    def _coordinates_density(self, point: Floats) -> Densities:
        """The `_powers` and the prior of c. The curvature is a diagonal."""
        value = (self._powers * point).sum(axis=-1)
        if not self.model.guesses:
            return Densities(value, self._powers, self._powers)
        logits = point[..., -1]
        log_prior, slope, curvature = self.priors.guessing_density(logits)
        if self.sampled:
            log_prior = log_prior + log_expit(logits) + log_expit(-logits)
            slope = slope + 1 - 2 * expit(logits)
            curvature = curvature + 0.5
        last = self._identity[-1, self._skipped :]
        gradient = self._powers + slope[..., None] * last
        return Densities(value + log_prior, gradient, self._powers + curvature[..., None] * last)
