"""The state of several Gibbs chains, which advance together in the same arrays.

Items and groups live on a working scale, that of the nodes. Without fixed items, the first group's
mean and deviation on that scale are free, and define the scale that is reported. This parameter
expansion (Liu and Wu, 1999) moves the origin and unit of all items in one step; otherwise they
would drift there over many sweeps.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.special import expit, logit, ndtri

from shadowcat.arrays import Bools, Floats
from shadowcat.calibration import metropolis
from shadowcat.calibration.abilities import AbilitySampler, Mapper, Sample
from shadowcat.calibration.item_priors import ItemPriors, rescaling
from shadowcat.calibration.metropolis import LogDensity
from shadowcat.irt.bank import Bank
from shadowcat.irt.families import FAMILIES, NormalOgive

_GROUP_PRIOR = (2.0, 0.5)
"""The prior deviations, about 0, of a group's mean and of the logarithm of its deviation."""
_WORKING_PRIOR = (0.2, 0.08)
"""The same for the group that defines the scale. It only keeps that group among the nodes."""
_ITEM_STEPS = 2
"""In a sweep. A second costs little, and doubles the effective draws of the slowest items."""


def ogives(values: Floats) -> Bank:
    """Normal ogive items from rows of (a, d) or (a, d, c)."""
    lower = values[:, 2] if values.shape[1] > 2 else np.zeros(len(values))
    kinds = np.full(len(values), FAMILIES.index(NormalOgive))
    return Bank(kinds, values[:, :1], values[:, 1:2], lower, np.ones(len(values)))


class ItemCurves:
    """`probabilities` and their `logarithms` are scores × chains × items × nodes.

    `derivatives`, of P(right), are chains × items × (log a, d, logit c) × nodes.
    """

    def __init__(self, items: Floats, nodes: Floats) -> None:
        z = np.exp(items[..., :1]) * nodes
        # Further out the probabilities are too small to matter, and their products underflow.
        right, wrong, density = NormalOgive.link(z + items[..., 1:2], limit=20)
        in_guessing = []
        if items.shape[-1] == 3:
            lower = expit(items[..., 2:])
            right = lower + (1 - lower) * right
            wrong *= 1 - lower
            density *= 1 - lower
            in_guessing = [lower * wrong]
        self.probabilities = np.array([wrong, right])
        self.logarithms = np.log(self.probabilities)
        self.derivatives = np.stack([density * z, density, *in_guessing], axis=-2)

    def revert(self, earlier: ItemCurves, refused: Bools) -> None:
        """Go back to the `earlier` curves of the items whose proposals were `refused`."""
        chains, items = refused.nonzero()
        self.probabilities[:, chains, items] = earlier.probabilities[:, chains, items]
        self.logarithms[:, chains, items] = earlier.logarithms[:, chains, items]
        self.derivatives[chains, items] = earlier.derivatives[chains, items]


class Chains:
    items: Floats
    """Chains × items × (log a, d, logit c)."""
    groups: Floats
    """Chains × groups × (mean, log deviation)."""
    counts: Floats
    """The last sweep's answers, as scores × chains × items × nodes."""

    def __init__(
        self,
        sample: Sample,
        priors: ItemPriors,
        guessing: bool,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self._sample = sample
        self._priors = priors
        self.rng = rng
        self._expanded = sample.fixed is None
        share = (sample.right_counts + 0.5) / (sample.answer_counts + 1)
        start = [np.full(len(share), -0.3), 1.2 * ndtri(share), logit(priors.guessing[:, 0])]
        centre = np.column_stack(start[: 2 + guessing])
        self.items = centre + rng.normal(0, 0.4, (count, *centre.shape))
        self.groups = np.zeros((count, sample.group_count, 2))
        self._group_precision = np.tile(np.power(_GROUP_PRIOR, -2), (sample.group_count, 1))
        if self._expanded:
            self._group_precision[0] = np.power(_WORKING_PRIOR, -2)
        self.lay_nodes()

    def lay_nodes(self) -> None:
        """Fit the nodes to the items as they stand. For the warm-up only."""
        self.nodes = self._sample.nodes(ogives(_natural(np.median(self.items, axis=0))))
        self._abilities = AbilitySampler(self._sample, self.nodes)
        self.curves = ItemCurves(self.items, self.nodes)

    def sweep(self, mapper: Mapper, accept_all: bool = False) -> None:
        """Draw the abilities, then the groups' distributions, then the items."""
        populations, _ = self._populations(self.groups)
        self.counts, members = self._abilities.draw(
            self.curves.logarithms, populations, self.rng, mapper
        )
        density_at = partial(self._group_density, members)
        here = density_at(self.groups)
        self.groups, _, _ = metropolis.step(self.groups, here, density_at, self.rng, accept_all)
        self._move_items(accept_all)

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

    def _move_items(self, accept_all: bool) -> None:
        change = rescaling(*self.scale())

        def density_at(items: Floats) -> LogDensity:
            self.curves = ItemCurves(items, self.nodes)
            return self._item_density(items, change)

        here = self._item_density(self.items, change)
        for _ in range(_ITEM_STEPS):
            earlier = self.curves
            self.items, here, moved = metropolis.step(
                self.items, here, density_at, self.rng, accept_all
            )
            self.curves.revert(earlier, ~moved)

    def _item_density(self, items: Floats, change: Floats) -> LogDensity:
        """Of each item's posterior, from the `counts` and `curves`, with the expected curvature.

        `change` takes (a, d) to the reported scale, on which the priors are.
        """
        wrong, right = self.counts
        q, p = self.curves.probabilities
        derivatives = self.curves.derivatives
        value = np.einsum("scjq,scjq->cj", self.counts, self.curves.logarithms)
        gradient = (derivatives @ (right / p - wrong / q)[..., None])[..., 0]
        curvature = (derivatives * ((wrong + right) / (q * p))[..., None, :]) @ derivatives.mT

        natural = _natural(items)
        log_prior, prior_gradient = self._priors.log_density(natural[..., :2] @ change.mT)
        jacobian = np.repeat(change[:, None], items.shape[1], axis=1)
        jacobian[..., 0] *= natural[..., :1]
        value += log_prior + items[..., 0]  # the Jacobian of log a
        gradient[..., :2] += (prior_gradient[..., None, :] @ jacobian)[..., 0, :]
        gradient[..., 0] += 1
        curvature[..., :2, :2] += jacobian.mT @ self._priors.precision @ jacobian
        curvature[..., 0, 0] += 1
        if items.shape[-1] == 3:
            alpha, beta = self._priors.beta
            value += alpha * np.log(natural[..., 2]) + beta * np.log1p(-natural[..., 2])
            gradient[..., 2] += alpha - (alpha + beta) * natural[..., 2]
            curvature[..., 2, 2] += alpha * beta / (alpha + beta)
        return LogDensity.of(value, gradient, curvature)

    def _populations(self, groups: Floats) -> tuple[Floats, Floats]:
        """The log probability of each node in each group, and its standard score."""
        standard = (self.nodes - groups[..., :1]) * np.exp(-groups[..., 1:])
        log_density = -0.5 * standard**2
        return log_density - np.logaddexp.reduce(log_density, axis=-1, keepdims=True), standard

    def _group_density(self, members: Floats, groups: Floats) -> LogDensity:
        """Of each group's posterior, given how many of its `members` are at each node."""
        log_weights, standard = self._populations(groups)
        size = members.sum(axis=-1)
        deviation = np.exp(groups[..., 1])
        excess = (members - size[..., None] * np.exp(log_weights)) * standard
        gradient = -self._group_precision * groups
        value = (members * log_weights).sum(axis=-1) + (gradient * groups).sum(axis=-1) / 2
        gradient += np.stack([excess.sum(-1) / deviation, (excess * standard).sum(-1)], -1)
        curvature = self._group_precision + np.stack([size / deviation**2, 2 * size], -1)
        if self._expanded:  # the items' priors are on the scale that the first group defines
            working = _natural(self.items[..., :2])
            reported = working @ rescaling(*self.scale(groups)).mT
            log_prior, prior_gradient = self._priors.log_density(reported)
            # How fast d moves with the group's mean, and a with its log deviation.
            rates = np.stack([working[..., 0], reported[..., 0]], -1)
            items = reported.shape[1]
            value[:, 0] += log_prior.sum(axis=1) + items * groups[:, 0, 1]
            gradient[:, 0] += (prior_gradient[..., ::-1] * rates).sum(axis=1) + np.array([0, items])
            curvature[:, 0] += (self._priors.precision.diagonal(0, 1, 2)[:, ::-1] * rates**2).sum(1)
        return LogDensity.of(value, gradient, curvature[..., None] * np.eye(2))


def _natural(items: Floats) -> Floats:
    """(a, d, c) from (log a, d, logit c)."""
    return np.concatenate([np.exp(items[..., :1]), items[..., 1:2], expit(items[..., 2:])], axis=-1)
