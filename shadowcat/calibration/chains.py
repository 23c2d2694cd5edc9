"""The state of several Gibbs chains, which advance together in the same arrays.

Items and populations live on a working scale, that of the nodes. Without anchors, the first
group's mean and deviation on that scale are free, and define the scale that is reported. This
parameter expansion (Liu and Wu, 1999) moves the origin and unit of all items in one step, which
otherwise creep.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from shadowcat.arrays import Floats
from shadowcat.calibration import metropolis
from shadowcat.calibration.abilities import Abilities, Mapper, Sample
from shadowcat.calibration.item_priors import ItemPriors, rescaling
from shadowcat.calibration.metropolis import Shape
from shadowcat.irt.bank import Bank
from shadowcat.irt.families import FAMILIES, NormalOgive

_GROUP_PRIOR = (2.0, 0.5)
"""The prior deviations, about 0, of a group's mean and of the logarithm of its deviation."""
_WORKING_PRIOR = (0.2, 0.08)
"""The same for the group that defines the scale. It only keeps that group among the nodes."""
_ITEM_STEPS = 2
"""In a sweep. A second costs little, and doubles the pace of the skewed items, the slowest."""


def ogives(values: Floats) -> Bank:
    """Normal ogive items from rows of (a, d) or (a, d, c)."""
    count = len(values)
    lower = values[:, 2] if values.shape[1] > 2 else np.zeros(count)
    kinds = np.full(count, FAMILIES.index(NormalOgive))
    return Bank(kinds, values[:, :1], values[:, 1:2], lower, np.ones(count))


class Curves(NamedTuple):
    """Each array is something × chains × items × nodes."""

    probabilities: Floats
    """Of a wrong answer and of a right one."""
    logarithms: Floats
    derivatives: Floats
    """Of a right answer's probability, in each of log a, d and logit c."""

    @classmethod
    def at(cls, items: Floats, nodes: Floats) -> Curves:
        scaled = np.exp(items[..., :1]) * nodes
        # Further out the probabilities are too small to matter, and their products underflow.
        x = (scaled + items[..., 1:2]).clip(-20, 20)
        tail, density = ndtr(-np.abs(x)), np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)
        above, below = np.where(x > 0, 1 - tail, tail), np.where(x > 0, tail, 1 - tail)
        if items.shape[-1] == 2:
            both, derivatives = [below, above], [density * scaled, density]
        else:
            lower = expit(items[..., 2:])
            wrong, rise = (1 - lower) * below, (1 - lower) * density
            both = [wrong, lower + (1 - lower) * above]
            derivatives = [rise * scaled, rise, lower * wrong]
        probabilities = np.array(both)
        return cls(probabilities, np.log(probabilities), np.array(derivatives))


class Chains:
    """`items` is chains × items × (log a, d, logit c); `groups` is chains × groups × (mean, log
    deviation); `counts` is the last sweep's answers, as scores × chains × items × nodes."""

    counts: Floats

    def __init__(
        self,
        sample: Sample,
        priors: ItemPriors,
        guessing: bool,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.sample, self.priors, self.rng = sample, priors, rng
        self._expanded = sample.anchors is None
        answered = sample.scores.sign().sum(axis=0)
        share = (sample.scores.sum(axis=0) - answered + 0.5) / (answered + 1)
        start = [np.full(len(share), -0.3), 1.2 * ndtri(share), logit(priors.guessing[:, 0])]
        centre = np.column_stack(start[: 2 + guessing])
        self.items = centre + rng.normal(0, 0.4, (count, *centre.shape))
        self.groups = np.zeros((count, sample.group_count, 2))
        self._group_precision = np.tile(np.power(_GROUP_PRIOR, -2), (sample.group_count, 1))
        if self._expanded:
            self._group_precision[0] = np.power(_WORKING_PRIOR, -2)
        self.lay_nodes()

    def lay_nodes(self) -> None:
        """Fit the nodes to the items as they now stand. For the warm-up only."""
        self.nodes = self.sample.nodes(ogives(_natural(np.median(self.items, axis=0))))
        self._abilities = Abilities(self.sample, self.nodes)
        self.curves = Curves.at(self.items, self.nodes)

    def sweep(self, settling: bool, mapper: Mapper) -> None:
        self.counts, members = self._abilities.draw(
            self.curves.logarithms, self._populations(self.groups)[0], self.rng, mapper
        )
        here = self._group_shape(self.groups, members)
        self.groups, _, _ = metropolis.step(
            self.groups, here, lambda groups: self._group_shape(groups, members), self.rng, settling
        )
        self._move_items(settling)

    def scale(self, groups: Floats | None = None) -> tuple[Floats, Floats]:
        """Each chain's origin and unit of the reported scale, on the working one."""
        first = (self.groups if groups is None else groups)[:, 0] * self._expanded
        return first[:, 0], np.exp(first[:, 1])

    def reported(self) -> tuple[Floats, Floats]:
        """Each item's (a, d, c), and each group's (mean, deviation)."""
        origin, unit = self.scale()
        items = _natural(self.items)
        items[..., :2] = items[..., :2] @ rescaling(origin, unit).mT
        groups = np.stack([self.groups[..., 0] - origin[:, None], np.exp(self.groups[..., 1])], -1)
        return items, groups / unit[:, None, None]

    def _move_items(self, settling: bool) -> None:
        proposed, change = self.curves, rescaling(*self.scale())

        def shape_at(items: Floats) -> Shape:
            nonlocal proposed
            proposed = Curves.at(items, self.nodes)
            return self._item_shape(items, proposed, change)

        here = self._item_shape(self.items, self.curves, change)
        for _ in range(_ITEM_STEPS):
            self.items, here, moved = metropolis.step(
                self.items, here, shape_at, self.rng, settling
            )
            for new, old in zip(proposed, self.curves, strict=True):
                np.copyto(old, new, where=moved[..., None])

    def _item_shape(self, items: Floats, curves: Curves, change: Floats) -> Shape:
        """Of each item's posterior, given the counts. The curvature is the expected one.

        `change` takes (a, d) to the reported scale, on which the priors are.
        """
        (wrong, right), (miss, hit) = self.counts, curves.probabilities
        derivatives = np.moveaxis(curves.derivatives, 0, -2)
        height = np.einsum("scjq,scjq->cj", self.counts, curves.logarithms)
        gradient = (derivatives @ (right / hit - wrong / miss)[..., None])[..., 0]
        curvature = (derivatives * ((wrong + right) / (miss * hit))[..., None, :]) @ derivatives.mT

        values = _natural(items)
        density, pull = self.priors.pull(values[..., :2] @ change.mT)
        jacobian = np.repeat(change[:, None], items.shape[1], axis=1)
        jacobian[..., 0] *= values[..., :1]
        height += density + items[..., 0]
        gradient[..., :2] += (pull[..., None, :] @ jacobian)[..., 0, :]
        gradient[..., 0] += 1
        curvature[..., :2, :2] += jacobian.mT @ self.priors.precision @ jacobian
        curvature[..., 0, 0] += 1
        if items.shape[-1] == 3:
            (hits, misses), lower = self.priors.beta, values[..., 2]
            height += hits * np.log(lower) + misses * np.log1p(-lower)
            gradient[..., 2] += hits - (hits + misses) * lower
            curvature[..., 2, 2] += hits * misses / (hits + misses)
        return Shape(height, gradient, curvature)

    def _populations(self, groups: Floats) -> tuple[Floats, Floats]:
        """The log probability of each node in each group, and its standard score."""
        standard = (self.nodes - groups[..., :1]) * np.exp(-groups[..., 1:])
        heights = -0.5 * standard**2
        return heights - np.logaddexp.reduce(heights, axis=-1, keepdims=True), standard

    def _group_shape(self, groups: Floats, members: Floats) -> Shape:
        """Of each group's posterior, given how many of its `members` are at each node."""
        log_weights, standard = self._populations(groups)
        size, deviation = members.sum(axis=-1), np.exp(groups[..., 1])
        excess = (members - size[..., None] * np.exp(log_weights)) * standard
        pull = -self._group_precision * groups
        height = (members * log_weights).sum(axis=-1) + (pull * groups).sum(axis=-1) / 2
        gradient = pull + np.stack([excess.sum(-1) / deviation, (excess * standard).sum(-1)], -1)
        curvature = self._group_precision + np.stack([size / deviation**2, 2 * size], -1)
        if self._expanded:  # the items' priors are on the scale that the first group defines
            working = _natural(self.items[..., :2])
            values = working @ rescaling(*self.scale(groups)).mT
            density, pull = self.priors.pull(values)
            rates = np.stack([working[..., 0], values[..., 0]], -1)
            height[:, 0] += density.sum(axis=1) + values.shape[1] * groups[:, 0, 1]
            gradient[:, 0] += (pull[..., ::-1] * rates).sum(axis=1) + np.array([0, values.shape[1]])
            curvature[:, 0] += (self.priors.precision.diagonal(0, 1, 2)[:, ::-1] * rates**2).sum(1)
        return Shape(height, gradient, curvature[..., None] * np.eye(2))


def _natural(items: Floats) -> Floats:
    """(a, d, c) from (log a, d, logit c)."""
    return np.concatenate([np.exp(items[..., :1]), items[..., 1:2], expit(items[..., 2:])], axis=-1)
