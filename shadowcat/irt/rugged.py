"""Posteriors in several dimensions that are far from normal: cut off by cliffs, or with several
peaks. Nodes laid around one mode by its curvature would miss much of them."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.special import gammaincinv, logsumexp, ndtri, softmax

from shadowcat.arrays import Floats
from shadowcat.irt import modes
from shadowcat.irt.answers import Answers, check_digits, unscorable
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.posterior import Posterior
from shadowcat.irt.priors import Prior

CLIFF = 16.0
"""A steepness that no calibrated item has."""
_MOST_CLIFFS = 8
_FREEDOM = 4
"""Of the Student's t that proposes nodes. Its tails are heavier than any posterior's."""
_TRIAL, _BLOCK, _MOST_BLOCKS = 1 << 11, 1 << 15, 8
_ERROR = 0.01
"""The sampling error allowed, in posterior deviations, as if the nodes were random."""


def is_rugged(answers: Answers, prior: Prior, mode: Estimate) -> bool:
    """Whether some curve turns within a small part of the posterior, or could hide a peak."""
    before = answers.bank.steepness_under(prior.covariance)
    if before.max(initial=0) <= 5:
        return False
    after = answers.bank.steepness_under(mode.covariance)
    return bool(after.max() > 2.5 or before[answers.floored].max(initial=0) > CLIFF)


def starts_among_cliffs(answers: Answers, prior: Prior) -> list[Floats]:
    """The mode under each way of putting answers to steep items down to ability or to chance.

    The likelihood is a sum over those ways, and a cliff hides each one's peak from the others.
    """
    bank, floored = answers.bank, answers.floored
    cliffs = floored[bank.steepness[floored] > CLIFF]
    if len(cliffs) > _MOST_CLIFFS:
        raise unscorable(
            f"over {_MOST_CLIFFS} very steep items may have been guessed or slipped on"
        )
    starts = []
    for chance in product([False, True], repeat=len(cliffs)) if len(cliffs) else []:
        slopes, lower, upper = bank.slopes.copy(), bank.lower.copy(), bank.upper.copy()
        slopes[cliffs[list(chance)]], lower[cliffs], upper[cliffs] = 0, 0, 1
        way = Answers(replace(bank, slopes=slopes, lower=lower, upper=upper), answers.scores)
        starts.append(modes.peaks(way, prior, [prior.mean])[0].theta)
    return starts


def sampled(answers: Answers, prior: Prior, starts: list[Floats]) -> tuple[Floats, Floats]:
    """Nodes and their log weights, by importance sampling from the prior and around each peak."""
    shapes = [(prior.mean, _root(prior.covariance))]
    found = modes.peaks(answers, prior, starts)
    check_digits(found[0].height)
    seen: list[modes.Peak] = []
    for peak in found:
        apart = ((peak.theta - other.theta, other.curvature) for other in seen)
        if peak.height > found[0].height - 40 and all(d @ c @ d > 0.01 for d, c in apart):
            seen.append(peak)
            shapes.append(_fitted(answers, prior, peak))
    shares = np.ones(len(shapes))
    for size in (_TRIAL * len(shapes), _BLOCK, _MOST_BLOCKS * _BLOCK):
        counts = 2 ** np.ceil(np.log2(size * (shares / shares.sum() + 0.02))).astype(int)
        points = np.vstack([_drawn(*shape, n) for shape, n in zip(shapes, counts, strict=True)])
        densities = np.array([_log_density(points, *shape) for shape in shapes])
        densities += np.log(counts)[:, None]
        blocks = np.array_split(points, 1 + len(points) // _BLOCK)
        heights = np.concatenate([answers.log_posterior(block, prior) for block in blocks])
        log_weights = heights - logsumexp(densities, axis=0)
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


def _fitted(answers: Answers, prior: Prior, peak: modes.Peak) -> tuple[Floats, Floats]:
    """The mean and a root of the covariance near a peak, each trial drawn by those of the last."""
    centre, root = peak.theta, _root(modes.inverse(peak.curvature))
    settled = 0
    for _ in range(40):
        points = _drawn(centre, root, _TRIAL)
        log_weights = answers.log_posterior(points, prior) - _log_density(points, centre, root)
        weights, power = softmax(log_weights), 1.0
        while weights @ weights > 20 / _TRIAL and power > 1e-18:  # too few count: go part way
            power /= 4
            weights = softmax(power * log_weights)
        centre = weights @ points
        root = _root(((points - centre).T * weights) @ (points - centre))
        settled = settled + 1 if power == 1 else 0
        if settled == 3:
            break
    return centre, root


def _root(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    root: Floats = vectors * np.sqrt(np.maximum(values, 1e-16 * values[-1] + 1e-30))
    return root


def _drawn(centre: Floats, root: Floats, count: int) -> Floats:
    return centre + _standard_nodes(len(centre), int(count)) @ root.T


def _log_density(points: Floats, centre: Floats, root: Floats) -> Floats:
    squares = (((points - centre) @ np.linalg.inv(root).T) ** 2).sum(axis=1)
    density = -(_FREEDOM + len(centre)) / 2 * np.log1p(squares / _FREEDOM)
    return np.asarray(density - np.linalg.slogdet(root)[1])


@lru_cache(8)
def _standard_nodes(dimensions: int, count: int) -> Floats:
    """Scrambled Sobol points, spread as Student's t."""
    from scipy.stats import qmc  # slow to import

    uniforms = qmc.Sobol(dimensions + 1, rng=0).random(count).clip(1e-12, 1 - 1e-12)
    scales = 2 * gammaincinv(_FREEDOM / 2, uniforms[:, :1]) / _FREEDOM
    nodes: Floats = ndtri(uniforms[:, 1:]) / np.sqrt(scales)
    return nodes
