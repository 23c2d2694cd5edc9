"""The posterior mode, by the EM algorithm of Bock and Aitkin (1981).

After a few plain cycles, a quasi-Newton method takes over. It gets the gradient from the same
counts, and starts from the M-step's curvature. So it soon learns the few directions, such as the
origin and unit of the scale, in which EM alone would creep for hundreds of cycles.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from shadowcat.arrays import Bools, Floats
from shadowcat.calibration.estimates import Estimates
from shadowcat.calibration.information import covariances
from shadowcat.calibration.item_fit import ItemFit
from shadowcat.calibration.item_sets import Densities
from shadowcat.calibration.marginal import Expectation, MarginalPosterior
from shadowcat.calibration.metropolis import LogDensity
from shadowcat.calibration.new_items import NewItems
from shadowcat.calibration.sample import Sample

_PLAIN_CYCLES = 4
_ROUNDS = 8
_CYCLES_IN_ROUND = 50
_REACH = 6.0
_TOLERANCE = 5e-4
"""The longest M-step that is left to take, in standard errors."""
_NEAR_ENOUGH = 0.01
"""The same, where rounding in a very large sum stops the search early."""
_NEGLIGIBLE = 1e-9
"""A curvature that keeps a parameter of which the answers say nothing from breaking the algebra."""


@dataclass(frozen=True, eq=False)
class ItemMode:
    posterior: MarginalPosterior
    points: Sequence[Floats]
    expected: Expectation
    converged: Bools
    """For each item."""

    @cached_property
    def values(self) -> Floats:
        return self.posterior.values(self.points)

    @property
    def groups(self) -> Floats:
        """Groups × (mean, log deviation)."""
        return self.points[-1]

    @cached_property
    def estimates(self) -> Estimates:
        items = self.posterior.items
        *of_sets, of_groups = covariances(self.posterior, self.points, self.expected)
        covariance = np.zeros((*self.values.shape, self.values.shape[1]))
        for own, point, part in zip(self.posterior.sets, self.points, of_sets, strict=False):
            jacobian = own.jacobian(own.values(point))
            covariance[np.ix_(own.items, own.columns, own.columns)] = jacobian @ part @ jacobian.mT
        groups = np.column_stack([self.groups[:, 0], np.exp(self.groups[:, 1])])
        errors = np.sqrt(of_groups.diagonal(0, 1, 2)) * self.posterior.free_groups
        errors[:, 1] *= groups[:, 1]
        nodes = self.posterior.nodes[:, None]
        fit = ItemFit(items.tops)
        probabilities = items.bank(self.values).probabilities(nodes)
        fit.add_expected(self.expected.counts[:, :, None], probabilities[:, :, None], nodes)
        likelihood = self.expected.log_likelihood
        return Estimates(self.values, covariance, groups, errors, self.converged, fit, likelihood)


def find_item_mode(sample: Sample, items: NewItems, earlier: ItemMode | None = None) -> ItemMode:
    """An `earlier` mode, of the first of these items, is the place to start from."""
    posterior = MarginalPosterior(sample, items)
    points = _start(posterior, earlier)
    posterior.use_nodes(_nodes(posterior, points))
    for _ in range(_PLAIN_CYCLES):
        densities = posterior.densities(points, posterior.expect(points))
        steps = [_factored(density).drift for density in densities]
        points = [point + step for point, step in zip(points, steps, strict=True)]
    posterior.use_nodes(_nodes(posterior, points))
    for rounds_left in reversed(range(_ROUNDS)):
        search = _Search(posterior, points)
        search.run()
        points = search.points
        nodes = _nodes(posterior, points)
        if rounds_left and not _covers(posterior.nodes, nodes):
            posterior.use_nodes(nodes)
        elif search.converged.all():
            break
    return ItemMode(posterior, points, search.expected, search.converged)


def _start(posterior: MarginalPosterior, earlier: ItemMode | None) -> list[Floats]:
    points = []
    for own in posterior.sets:
        values = own.start()
        if earlier and (known := own.items < len(earlier.values)).any():
            values[known] = earlier.values[np.ix_(own.items[known], own.columns)]
        points.append(own.point(values))
    return [*points, earlier.groups if earlier else np.zeros(posterior.free_groups.shape)]


def _nodes(posterior: MarginalPosterior, points: Sequence[Floats]) -> Floats:
    bank = posterior.items.bank(posterior.values(points))
    return posterior.sample.nodes(bank, points[-1], _REACH)


def _covers(nodes: Floats, wanted: Floats) -> bool:
    """Whether these nodes are nearly as wide and as close as the `wanted` ones."""
    slack = 0.06 * (wanted[-1] - wanted[0])
    is_wide = nodes[0] < wanted[0] + slack and nodes[-1] > wanted[-1] - slack
    return bool(is_wide and nodes[1] - nodes[0] < 1.15 * (wanted[1] - wanted[0]))


def _factored(density: Densities) -> LogDensity:
    value, gradient, curvature = density
    floor = _NEGLIGIBLE * (1 + curvature) * np.eye(gradient.shape[-1])
    return LogDensity.of(value, gradient, curvature + floor)


class _Search:
    """L-BFGS, in coordinates in which the M-step's curvature at the start is the identity."""

    def __init__(self, posterior: MarginalPosterior, points: Sequence[Floats]) -> None:
        self._posterior = posterior
        self._origins = points
        self._edges = np.cumsum([point.size for point in points])
        self._place = np.zeros(self._edges[-1])
        self._expect(list(points))
        self._axes = [np.linalg.inv(_factored(density).root).mT for density in self._densities]

    def _expect(self, points: list[Floats]) -> None:
        self.points = points
        self.expected = self._posterior.expect(points)
        self._densities = self._posterior.densities(points, self.expected)

    def _gradients(self) -> list[Floats]:
        pairs = zip(self._densities, self._axes, strict=True)
        return [np.einsum("jp,jpk->jk", density.gradient, axes) for density, axes in pairs]

    def _cost(self, place: Floats) -> tuple[float, Floats]:
        if not np.array_equal(place, self._place):
            self._place = place.copy()
            parts = zip(self._origins, self._axes, np.split(place, self._edges[:-1]), strict=True)
            self._expect(
                [x + np.einsum("jpk,jk->jp", to, y.reshape(x.shape)) for x, to, y in parts]
            )
        return -self.expected.log_posterior, -np.concatenate(self._gradients(), axis=None)

    def run(self) -> None:
        start = self._place.copy()
        found = optimize.fmin_l_bfgs_b(
            self._cost, start, m=20, factr=1, pgtol=_TOLERANCE, maxiter=_CYCLES_IN_ROUND
        )
        self._cost(found[0])

    @property
    def converged(self) -> Bools:
        """For each item. None has if the groups have not."""
        *of_sets, of_groups = (np.abs(each).max(axis=1) for each in self._gradients())
        left = np.empty(len(self._posterior.items))
        for own, part in zip(self._posterior.sets, of_sets, strict=True):
            left[own.items] = part
        return np.asarray(np.maximum(left, of_groups.max()) < _NEAR_ENOUGH)
