"""The state of several Gibbs chains, which advance together in the same arrays.

Items and groups live on a working scale, that of the nodes. Without fixed items, the first group's
mean and deviation on that scale are free, and define the scale that is reported. This parameter
expansion (Liu and Wu, 1999) moves the origin and unit of all items in one step; otherwise they
would drift there over many sweeps.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.calibration import metropolis
from shadowcat.calibration.abilities import AbilitySampler, Mapper
from shadowcat.calibration.item_priors import rescaling
from shadowcat.calibration.item_sets import ItemSet
from shadowcat.calibration.metropolis import LogDensity
from shadowcat.calibration.new_items import NewItems
from shadowcat.calibration.populations import group_density, log_weights, scale_setting
from shadowcat.calibration.sample import Sample

_WORKING_PRIOR = (0.2, 0.08)
"""The prior deviations of the mean and log deviation that define the scale, where they do. They
only keep the first group among the nodes."""
_ITEM_STEPS = 2
"""In a sweep. A second costs little, and doubles the effective draws of the slowest items."""


class _SetChains:
    """The chains of one set of items. `point` is chains × items × coordinates."""

    def __init__(self, items: ItemSet, count: int, rng: np.random.Generator) -> None:
        self.set = items
        centre = items.point(items.start())
        self.point = centre + rng.normal(0, 0.4, (count, *centre.shape))
        self.values = items.values(self.point)

    def lay_nodes(self, nodes: Floats) -> None:
        self._nodes = nodes
        self.curves = self.set.curves(self.values, nodes)

    def move(
        self, counts: Floats, change: Floats, rng: np.random.Generator, accept_all: bool
    ) -> None:
        def density_at(point: Floats) -> LogDensity:
            self.curves = self.set.curves(self.set.values(point), self._nodes)
            return LogDensity.of(*self.set.density(point, self.curves, counts, change))

        here = LogDensity.of(*self.set.density(self.point, self.curves, counts, change))
        for _ in range(_ITEM_STEPS):
            earlier = self.curves
            self.point, here, moved = metropolis.step(self.point, here, density_at, rng, accept_all)
            self.curves.revert(earlier, ~moved)
        self.values = self.curves.values


class Chains:
    groups: Floats
    """Chains × groups × (mean, log deviation)."""
    counts: Floats
    """The last sweep's answers, as scores × nodes × chains × items."""

    def __init__(
        self, sample: Sample, items: NewItems, groups: Floats, count: int, rng: np.random.Generator
    ) -> None:
        """Every chain starts from the same `groups`."""
        self._sample = sample
        self._items = items
        self.rng = rng
        self._expanded = scale_setting(sample, items)
        self._sets = items.sets(sample.score_counts(items.categories), sampled=True)
        self._parts = [_SetChains(each, count, rng) for each in self._sets]
        self.groups = np.tile(groups, (count, 1, 1))
        deviations = np.tile(items.priors.population, (len(groups), 1))
        deviations[0] = np.where(self._expanded, _WORKING_PRIOR, deviations[0])
        self._group_precision = deviations**-2.0
        self._home = groups
        self.lay_nodes()

    def lay_nodes(self) -> None:
        """Fit the nodes to the items as they stand. For the warm-up only."""
        middles = [np.median(part.values, axis=0) for part in self._parts]
        bank = self._items.bank(self._items.values(self._sets, middles))
        reach = 5.5 if self._expanded.all() and len(self._home) == 1 else 7.0
        self.nodes = self._sample.nodes(bank, self._home, reach)
        self._abilities = AbilitySampler(self._sample, self._items.categories, self.nodes)
        for part in self._parts:
            part.lay_nodes(self.nodes)

    def sweep(self, mapper: Mapper, accept_all: bool = False) -> None:
        """Draw the abilities, then the groups' distributions, then the items."""
        populations, _ = log_weights(self.groups, self.nodes)
        curves = self._joined([part.curves.logarithms for part in self._parts])
        self.counts, members = self._abilities.draw(curves, populations, self.rng, mapper)
        density_at = partial(self._group_density, members)
        here = density_at(self.groups)
        self.groups, _, _ = metropolis.step(self.groups, here, density_at, self.rng, accept_all)
        scale = self.scale()
        for part in self._parts:
            counts = self.counts[: part.set.top + 1].take(part.set.items, axis=-1)
            part.move(counts, rescaling(*scale, part.set.top), self.rng, accept_all)

    @property
    def probabilities(self) -> Floats:
        """Scores × nodes × chains × items."""
        return self._joined([part.curves.probabilities for part in self._parts])

    def _joined(self, curves: list[Floats]) -> Floats:
        """The curves of all the sets in one array, with 0 for the scores that an item lacks."""
        if len(curves) == 1:
            return curves[0]
        joined = np.zeros((self._items.categories, *curves[0].shape[1:-1], len(self._items)))
        for own, part in zip(self._sets, curves, strict=True):
            joined[: len(part), ..., own.items] = part
        return joined

    def scale(self, groups: Floats | None = None) -> tuple[Floats, Floats]:
        """Each chain's origin and unit of the reported scale, on the working one."""
        first = (self.groups if groups is None else groups)[:, 0] * self._expanded
        return first[:, 0], np.exp(first[:, 1])

    def reported(self) -> tuple[Floats, Floats]:
        """Each item's values, and each group's (mean, deviation)."""
        origin, unit = self.scale()
        values = self._items.values(self._sets, [part.values for part in self._parts])
        values[..., 1 : self._items.categories] += values[..., :1] * origin[:, None, None]
        values[..., 0] *= unit[:, None]
        groups = np.stack([self.groups[..., 0] - origin[:, None], np.exp(self.groups[..., 1])], -1)
        return values, groups / unit[:, None, None]

    def _group_density(self, members: Floats, groups: Floats) -> LogDensity:
        """Where the first group defines the scale, the items' priors depend on it."""
        density = group_density(groups, members, self.nodes, self._group_precision)
        value, gradient, curvature = (part[:, 0] for part in density)
        origin, unit = self.scale(groups)
        for part in self._parts if self._expanded.any() else ():
            prior = part.set.prior(part.values, rescaling(origin, unit, part.set.top))
            # The steps move with the group's mean, and the slope with its log deviation.
            slopes = part.values[..., 0]
            value += prior.value.sum(axis=1)
            gradient[:, 0] += np.vecdot(prior.gradient[..., 1:].sum(axis=-1), slopes)
            curvature[:, 0, 0] += slopes**2 @ prior.curvature[:, 1:, 1:].sum(axis=(1, 2))
            if self._expanded[1]:
                gradient[:, 1] += np.vecdot(prior.gradient[..., 0], slopes) * unit
                curvature[:, 1, 1] += slopes**2 @ prior.curvature[:, 0, 0] * unit**2
        if self._expanded[1]:  # the Jacobian of the change of unit
            value += len(self._items) * groups[:, 0, 1]
            gradient[:, 1] += len(self._items)
        return LogDensity.of(*density)
