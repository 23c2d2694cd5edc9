"""The posterior of the items and groups, with every ability summed out over the nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.calibration.item_sets import Densities, ItemCurves
from shadowcat.calibration.new_items import NewItems
from shadowcat.calibration.populations import group_density, log_weights, scale_setting
from shadowcat.calibration.sample import Sample
from shadowcat.irt.node_counts import expected_counts, indicators, node_posteriors


class Expectation(NamedTuple):
    """What an E-step gives."""

    log_likelihood: float
    log_posterior: float
    weights: Floats
    """Examinees × nodes."""
    counts: Floats
    """Scores × nodes × items."""
    members: Floats
    """Groups × nodes."""
    curves: list[ItemCurves]


class MarginalPosterior:
    """Its `points` are a list: the point of each set of items, then the groups."""

    nodes: Floats

    def __init__(self, sample: Sample, items: NewItems) -> None:
        self.sample = sample
        self.items = items
        self.sets = items.sets(sample.score_counts(items.categories), sampled=False)
        self.free_groups = np.ones((sample.group_count, 2), bool)
        """Which of the groups' parameters are estimated. The others stay 0."""
        self.free_groups[0] = ~scale_setting(sample, items)
        self._answers = indicators(sample.scores, items.categories)
        self._members = sample.members.T.astype(float)
        self._precision = np.power(items.priors.population, -2.0)

    def values(self, points: Sequence[Floats]) -> Floats:
        parts = [own.values(point) for own, point in zip(self.sets, points, strict=False)]
        return self.items.values(self.sets, parts)

    def use_nodes(self, nodes: Floats) -> None:
        self.nodes = nodes
        self._fixed = self.sample.fixed_likelihood(nodes)

    def curves(self, points: Sequence[Floats]) -> list[ItemCurves]:
        pairs = zip(self.sets, points, strict=False)
        return [own.curves(own.values(point), self.nodes) for own, point in pairs]

    def expect(self, points: Sequence[Floats]) -> Expectation:
        groups = points[-1]
        curves = self.curves(points)
        table = np.zeros((self.items.categories, len(self.items), len(self.nodes)))
        log_prior = -(self._precision * groups**2).sum() / 2
        for own, point, curve in zip(self.sets, points, curves, strict=False):
            table[: own.top + 1, own.items] = curve.logarithms.mT
            log_prior += own.log_prior(point).sum()
        before, _ = log_weights(groups, self.nodes)
        before = before[self.sample.groups] if len(groups) > 1 else before
        before = before if self._fixed is None else before + self._fixed
        weights, log_likelihoods = node_posteriors(self._answers, table, before)
        counts = expected_counts(self._answers, weights, len(self.items)).mT
        total = float(log_likelihoods.sum())
        members = self._members @ weights
        return Expectation(total, total + log_prior, weights, counts, members, curves)

    def densities(self, points: Sequence[Floats], expected: Expectation) -> list[Densities]:
        """Those of the M-step. Their gradients are also the marginal posterior's own."""
        densities = []
        for own, point, curves in zip(self.sets, points, expected.curves, strict=False):
            counts = expected.counts[: own.top + 1].take(own.items, axis=-1)
            densities.append(own.density(point, curves, counts, np.eye(own.top + 1)))
        groups = group_density(points[-1], expected.members, self.nodes, self._precision)
        return [*densities, groups._replace(gradient=groups.gradient * self.free_groups)]
