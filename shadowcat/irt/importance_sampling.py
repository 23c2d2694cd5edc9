"""Posteriors in several dimensions that are far from normal: cut off by steep items, or with
several modes. Nodes laid around one mode by its curvature would miss much of them."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, logsumexp, ndtri, softmax

from shadowcat.arrays import Floats
from shadowcat.irt.answers import Answers, check_digits, unscorable
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.modes import VERY_STEEP, find_modes
from shadowcat.irt.newton import Mode, inverse
from shadowcat.irt.posterior import Posterior
from shadowcat.irt.priors import Prior

_FREEDOM = 4
"""The degrees of freedom of a proposal, whose tails are then heavier than any posterior's."""
_PILOT = 1 << 11
_BLOCK = 1 << 15
_ERROR = 0.01
"""The sampling error allowed, in posterior deviations, as if the nodes were random."""


class _Proposal(NamedTuple):
    """A Student's t distribution, whose scale matrix is root root'."""

    centre: Floats
    root: Floats

    @classmethod
    def of(cls, centre: Floats, covariance: Floats) -> _Proposal:
        values, vectors = np.linalg.eigh(covariance)
        return cls(centre, vectors * np.sqrt(np.maximum(values, 1e-16 * values[-1] + 1e-30)))

    def draw(self, count: int) -> Floats:
        return self.centre + _sobol_t(len(self.centre), count) @ self.root.T

    def log_density(self, points: Floats) -> Floats:
        squares = (((points - self.centre) @ np.linalg.inv(self.root).T) ** 2).sum(axis=1)
        density = -(_FREEDOM + len(self.centre)) / 2 * np.log1p(squares / _FREEDOM)
        return np.asarray(density - np.linalg.slogdet(self.root)[1])


def is_far_from_normal(answers: Answers, prior: Prior, mode: Estimate) -> bool:
    """Whether some curve rises within a small part of the posterior, or could hide a mode."""
    before = answers.bank.steepness_under(prior.covariance)
    if before.max(initial=0) <= 5:
        return False
    after = answers.bank.steepness_under(mode.covariance)
    return bool(after.max() > 2.5 or before[answers.maybe_chance].max(initial=0) > VERY_STEEP)


def sample(answers: Answers, prior: Prior, starts: list[Floats]) -> tuple[Floats, Floats]:
    """Nodes and their log weights, from a mixture of proposals: the prior, and one at each mode."""
    proposals = [_Proposal.of(prior.mean, prior.covariance)]
    found = find_modes(answers, prior, starts)
    check_digits(found[0].log_density)
    distinct: list[Mode] = []
    for mode in found:
        gaps = ((mode.theta - other.theta, other.curvature) for other in distinct)
        is_new = all(gap @ curvature @ gap > 0.01 for gap, curvature in gaps)
        if is_new and mode.log_density > found[0].log_density - 40:
            distinct.append(mode)
            proposals.append(_adapted(answers, prior, mode))
    shares = np.ones(len(proposals))
    for size in (_PILOT * len(proposals), _BLOCK, 8 * _BLOCK):
        counts = 2 ** np.ceil(np.log2(size * (shares / shares.sum() + 0.02))).astype(int)
        points = np.vstack(list(map(_Proposal.draw, proposals, counts.tolist())))
        densities = np.array([proposal.log_density(points) for proposal in proposals])
        densities += np.log(counts)[:, None]
        blocks = np.array_split(points, 1 + len(points) // _BLOCK)
        log_posterior = np.concatenate([answers.log_posterior(block, prior) for block in blocks])
        log_weights = log_posterior - logsumexp(densities, axis=0)
        weights = softmax(log_weights)
        if size >= _BLOCK and _sampling_error(points, weights) < _ERROR:
            return points, log_weights
        shares = softmax(densities, axis=0) @ weights
    raise unscorable("its posterior is too irregular to integrate")


def agree(one: Posterior, other: Posterior) -> bool:
    """Whether their means and deviations differ by no more than sampling may make them."""
    first, second = Estimate(*one.moments()), Estimate(*other.moments())
    gaps = np.abs([first.vector - second.vector, first.errors - second.errors])
    return bool((gaps < _ERROR * second.errors).all())


def _sampling_error(points: Floats, weights: Floats) -> float:
    """The largest standard error of a mean or a deviation, in deviations."""
    squares = (points - weights @ points) ** 2
    squares /= weights @ squares + 1e-300
    return float(np.sqrt(weights**2 @ np.maximum(squares, (squares - 1) ** 2 / 4)).max())


def _adapted(answers: Answers, prior: Prior, mode: Mode) -> _Proposal:
    """A proposal for the mass near a mode, refitted to the moments of one pilot after another."""
    proposal = _Proposal.of(mode.theta, inverse(mode.curvature))
    untempered = 0
    for _ in range(40):
        points = proposal.draw(_PILOT)
        log_weights = answers.log_posterior(points, prior) - proposal.log_density(points)
        power = 1.0
        weights = softmax(log_weights)
        # Weights that rest on a few points give no covariance, so they are tempered.
        while weights @ weights > 20 / _PILOT and power > 1e-18:
            power /= 4
            weights = softmax(power * log_weights)
        centre = weights @ points
        proposal = _Proposal.of(centre, ((points - centre).T * weights) @ (points - centre))
        untempered = untempered + 1 if power == 1 else 0
        if untempered == 3:
            break
    return proposal


@lru_cache(8)
def _sobol_t(dimensions: int, count: int) -> Floats:
    """Scrambled Sobol points, spread as Student's t."""
    from scipy.stats import qmc  # slow to import

    uniforms = qmc.Sobol(dimensions + 1, rng=0).random(count).clip(1e-12, 1 - 1e-12)
    scales = 2 * gammaincinv(_FREEDOM / 2, uniforms[:, :1]) / _FREEDOM
    return np.asarray(ndtri(uniforms[:, 1:]) / np.sqrt(scales))
