"""Estimates that maximise the posterior (MAP) or the likelihood (ML)."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.irt.answers import Answers, unscorable
from shadowcat.irt.bank import Bank
from shadowcat.irt.composite_quadrature import graded_mesh, nodes_of
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.newton import Mode, find_mode, inverse
from shadowcat.irt.priors import Prior

TOLERANCE = 1e-7
VERY_STEEP = 16.0
"""A steepness that no calibrated item has."""
_MOST_VERY_STEEP = 8
_STAND_IN = 4.0
"""In prior deviations. Where the likelihood has no maximum, the mode under a prior this wide
stands in for one, and in one dimension it is at least this far from the mean."""
_VAGUE = 1e5
"""In units of the scale: a prior this wide only keeps the arithmetic finite."""
_FARTHEST = 1e12
"""No maximum is looked for beyond this ability."""
MOST_EVEN_POINTS = 400
"""A scan that would need more evenly spaced points than this is laid on a graded mesh."""


def find_modes(
    answers: Answers, prior: Prior, starts: Iterable[Floats], tolerance: float = TOLERANCE
) -> list[Mode]:
    """The posterior's modes that are reached from `starts`, the highest first."""
    longest = min(max(prior.deviations.tolist()), 4.0)
    found = [
        find_mode(lambda theta: answers.expansion(theta, prior), at, tolerance * longest, longest)
        for at in starts
    ]
    return sorted(found, key=lambda mode: -mode.log_density)


def posterior_mode(
    answers: Answers, prior: Prior, starts: Iterable[Floats], tolerance: float = TOLERANCE
) -> Estimate:
    """The highest of the modes reached from `starts`.

    Its error is from the expected information in one dimension, as in TestDesign and catR, and
    from the observed information in several, as in mirt.
    """
    return _estimate(answers, prior, find_modes(answers, prior, starts, tolerance)[0])


def _estimate(answers: Answers, prior: Prior, mode: Mode) -> Estimate:
    if not mode.converged:
        raise unscorable("the search for its maximum did not settle")
    if len(mode.theta) == 1:
        return with_errors(answers, mode.theta, prior)
    covariance = inverse(mode.curvature)
    if _is_ill_conditioned(mode.curvature, covariance):
        raise unscorable("one direction is measured over a million times as finely as another")
    return Estimate(mode.theta, covariance)


def _is_ill_conditioned(curvature: Floats, covariance: Floats) -> bool:
    """Whether rounding in the curvature spoils the third digit of its inverse."""
    return bool(curvature.diagonal().dot(covariance.diagonal()) > 1e13)


def with_errors(answers: Answers, theta: Floats, prior: Prior) -> Estimate:
    """`theta` with the inverse of the expected information plus the prior's precision."""
    return Estimate(theta, inverse(answers.bank.information_matrix(theta) + prior.precision))


def maximum_likelihood(
    answers: Answers, prior: Prior, starts: list[Floats], tolerance: float = TOLERANCE
) -> Estimate:
    """The global maximum, or a flagged stand-in when the likelihood has none or a flat top.

    The prior gives only the unit of the scale. In one dimension the whole line is scanned;
    in several, the search begins at `starts`.
    """
    vague = vague_prior(answers.bank, prior)
    if len(prior.mean) == 1 and len(answers.scores):
        return _maximum_by_scan(answers, prior, vague)
    near = find_modes(answers, vague, starts, tolerance)[0].theta
    mode = _likelihood_mode(answers, vague, near, tolerance)
    covariance = inverse(mode.curvature)
    # Along a direction in which the likelihood only flattens out, no information is left.
    informed = (covariance.diagonal() < 1e-6 * vague.covariance.diagonal()).all()
    if informed and not _is_ill_conditioned(mode.curvature, covariance):
        return _estimate(answers, vague, mode)
    weak = _widened(prior, _STAND_IN)
    return posterior_mode(answers, weak, starts, tolerance)._replace(unbounded=True)


def _maximum_by_scan(answers: Answers, prior: Prior, vague: Prior) -> Estimate:
    points = scan_points(answers.bank)
    values = answers.log_likelihood(points)
    if max(values[0], values[-1]) < values.max() - 1e-9:
        found = (_likelihood_mode(answers, vague, at) for at in starts_from_scan(points, values))
        mode = max(found, key=lambda mode: mode.log_density)
        if mode.curvature.item() > 1e3 * vague.precision.item():
            return _estimate(answers, vague, mode)
        # The top is flat to the last digit. Its point nearest the prior stands in.
        theta = find_modes(answers, vague, [mode.theta])[0].theta
        return with_errors(answers, theta, vague)._replace(unbounded=True)
    side = 1 if values[-1] > values[0] else -1
    edge = prior.mean + side * _STAND_IN * prior.deviations
    shrunken = posterior_mode(answers, _widened(prior, _STAND_IN), [edge]).vector
    stand_in = max(edge, shrunken, key=lambda theta: side * theta.item())
    return with_errors(answers, stand_in, vague)._replace(unbounded=True)


def _likelihood_mode(
    answers: Answers, vague: Prior, start: Floats, tolerance: float = TOLERANCE
) -> Mode:
    """The mode near `start`, with the vague prior centred there so that it adds no bias."""
    return find_modes(answers, vague.centred_at(start), [start], tolerance)[0]


def vague_prior(bank: Bank, prior: Prior) -> Prior:
    """The unit of the scale is the prior's deviation, unless the slopes imply a far wider one."""
    slopes = bank.steepness[bank.steepness > 1 / _FARTHEST]
    shortfall = 1 / (slopes.min(initial=math.inf) * prior.deviations.min())
    return _widened(prior, _VAGUE * 10 ** int(math.log10(max(shortfall, 1))))


_widened = lru_cache(64)(Prior.widened)


def scan_points(bank: Bank) -> Floats:
    """Abilities close together where the curves change, thinning out to where all are flat."""
    places, widths = bank.breakpoints
    slopes = np.maximum(np.abs(bank.slopes[:, 0]), 1 / _FARTHEST)
    typical = float(np.median(slopes))
    ends = [places.min() - 3 / typical, places.max() + 3 / typical]
    low, high = np.clip(ends, -_FARTHEST, _FARTHEST)
    count = (high - low) * bank.steepness.max() * 2
    tail = 40 / slopes.min()
    if count > MOST_EVEN_POINTS or typical > 100 * slopes.min():
        intervals = graded_mesh(np.array([[low - tail, high + tail]]), places, widths)
        return np.sort(nodes_of(intervals).ravel())[:, None]
    steps = np.geomspace(0.5 / typical, tail, 12)
    middle = np.linspace(low, high, max(int(count), 30))
    return np.concatenate([low - steps[::-1], middle, high + steps])[:, None]


def starts_from_scan(points: Floats, values: Floats) -> list[Floats]:
    """The local maxima of a scan that could lie next to the global one."""
    top = int(values.argmax())
    at = 1 + np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]))
    # A mode between two points may rise as far above them as the next point lies below.
    bounds = 2 * values[at] - np.minimum(values[at - 1], values[at + 1])
    at = at[(bounds > values[top]) & (at != top)]
    return [points[top], *points[at[np.argsort(-values[at])[:8]]]]


def starts_for_steep_items(answers: Answers, prior: Prior) -> list[Floats]:
    """The mode under each way of putting answers to very steep items down to ability or to chance.

    The likelihood is a sum over those ways, and so flat between their modes that a search from
    one never reaches another.
    """
    bank = answers.bank
    steep = answers.maybe_chance[bank.steepness[answers.maybe_chance] > VERY_STEEP]
    if len(steep) > _MOST_VERY_STEEP:
        raise unscorable(
            f"over {_MOST_VERY_STEEP} very steep items may have been guessed or slipped on"
        )
    lower, upper = bank.lower.copy(), bank.upper.copy()
    lower[steep], upper[steep] = 0, 1
    starts = []
    for by_chance in product([False, True], repeat=len(steep)) if len(steep) else []:
        slopes = bank.slopes.copy()
        slopes[steep[list(by_chance)]] = 0
        way = Answers(replace(bank, slopes=slopes, lower=lower, upper=upper), answers.scores)
        starts.append(find_modes(way, prior, [prior.mean])[0].theta)
    return starts
