"""Estimates that maximise the posterior or the likelihood."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from shadowcat.arrays import Floats
from shadowcat.irt.answers import Answers, Expansion, unscorable
from shadowcat.irt.bank import Bank
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.panels import graded, nodes_of
from shadowcat.irt.priors import Prior

TOLERANCE = 1e-7
_USUAL_TURNS = 8
_STAND_IN = 4.0
"""In prior deviations: how weak the prior that tames an unbounded likelihood is, and how far
from the mean, at least, a one-dimensional stand-in lies."""
_VAGUE = 1e5
"""In units of the scale: a prior this wide only keeps the arithmetic finite."""
_FARTHEST = 1e12
"""No maximum is looked for beyond this ability."""
MOST_EVEN, _TAIL = 400, 12
"""The points of an even scan, and those beyond each of its ends."""


class Peak(NamedTuple):
    """A local maximum, with the height and the curvature at the last point before it."""

    theta: Floats
    height: float
    curvature: Floats
    reached: bool = True
    """False if the climb was given up short of it."""


@cache
def _identity(size: int) -> Floats:
    return np.eye(size)


def inverse(matrix: Floats) -> Floats:
    """The inverse of a small positive definite matrix, without numpy.linalg's overhead.

    Guessing can make a surface curve upward, and rounding can leave it flat. Such directions count
    by the size of their curvature, or as barely curved.
    """
    _, result, failed = dposv(matrix, _identity(len(matrix)))
    if failed:
        values, vectors = np.linalg.eigh(matrix)
        sizes = np.abs(values)
        result = (vectors / np.maximum(sizes, 1e-15 * sizes.max() + 1e-30)) @ vectors.T
    return np.asarray(result, dtype=float)


def climb(
    expand: Callable[[Floats], Expansion], start: Floats, stride: float, tolerance: float
) -> Peak:
    """The local maximum uphill of `start`, by Newton steps of at most `stride` at first."""
    theta, near = start, tolerance * stride
    height, gradient, curvature = expand(theta)
    for turn in range(2000):
        _, step, failed = dposv(curvature, gradient)
        if failed:
            step = inverse(curvature) @ gradient
        length = math.hypot(*step.tolist())
        if length < near:
            return Peak(theta + step, height, curvature)
        blur, whole = 1e-15 * (abs(height) + 1), step
        if turn > _USUAL_TURNS and step @ gradient < 1e-18:  # only rounding is left
            break
        if length > stride:
            step = step * (stride / length)
            stride *= 2 if turn > _USUAL_TURNS else 1  # the peak is far off
        for _ in range(60):
            there = expand(ahead := theta + step)
            # Where rounding hides the rise, the gradient still tells.
            if there[0] > height or (there[0] >= height - blur and there[1] @ step >= 0):
                break
            step = step / 2
        if there[0] < height - blur or (there[0] == height and (ahead == theta).all()):
            break
        theta = ahead
        height, gradient, curvature = there
    return Peak(theta, height, curvature, bool(whole @ gradient < max(1e-6, 10 * blur)))


def peaks(
    answers: Answers, prior: Prior, starts: Iterable[Floats], tolerance: float = TOLERANCE
) -> list[Peak]:
    """The modes reached from `starts`, the highest first."""
    stride = min(max(prior.deviations.tolist()), 4.0)
    found = [climb(lambda x: answers.expansion(x, prior), at, stride, tolerance) for at in starts]
    return sorted(found, key=lambda peak: -peak.height)


def posterior_mode(
    answers: Answers, prior: Prior, starts: Iterable[Floats], tolerance: float = TOLERANCE
) -> Estimate:
    """The highest of the modes reached from `starts`.

    Its error is from the expected information in one dimension, as in TestDesign and catR, and
    from the observed information in several, as in mirt.
    """
    return _estimate(answers, prior, peaks(answers, prior, starts, tolerance)[0])


def _estimate(answers: Answers, prior: Prior, peak: Peak) -> Estimate:
    if not peak.reached:
        raise unscorable("the search for its maximum did not settle")
    if len(peak.theta) == 1:
        return with_errors(answers, peak.theta, prior)
    covariance = inverse(peak.curvature)
    if _is_blurred(peak.curvature, covariance):
        raise unscorable("one direction is measured over a million times as finely as another")
    return Estimate(peak.theta, covariance)


def _is_blurred(curvature: Floats, covariance: Floats) -> bool:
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
    if len(prior.mean) == 1 and len(answers.scores):
        return _maximum_on_line(answers, prior)
    vague = vague_prior(answers.bank, prior)
    peak = _freed(answers, vague, peaks(answers, vague, starts, tolerance)[0].theta, tolerance)
    covariance = inverse(peak.curvature)
    # Along a direction in which the likelihood only flattens out, no information is left.
    informed = (covariance.diagonal() < 1e-6 * vague.covariance.diagonal()).all()
    if informed and not _is_blurred(peak.curvature, covariance):
        return _estimate(answers, vague, peak)
    weak = _widened(prior, _STAND_IN)
    return posterior_mode(answers, weak, starts, tolerance)._replace(unbounded=True)


def _maximum_on_line(answers: Answers, prior: Prior) -> Estimate:
    vague, line = vague_prior(answers.bank, prior), scan(answers.bank)
    heights = answers.log_likelihood(line)
    if max(heights[0], heights[-1]) < heights.max() - 1e-9:
        found = (_freed(answers, vague, start) for start in summits(line, heights))
        peak = max(found, key=lambda peak: peak.height)
        if peak.curvature.item() > 1e3 * vague.precision.item():
            return _estimate(answers, vague, peak)
        # The top is flat to the last digit. Its point nearest the prior stands in.
        theta = peaks(answers, vague, [peak.theta])[0].theta
        return with_errors(answers, theta, vague)._replace(unbounded=True)
    side = 1 if heights[-1] > heights[0] else -1
    edge = prior.mean + side * _STAND_IN * prior.deviations
    tamed = posterior_mode(answers, _widened(prior, _STAND_IN), [edge]).vector
    stand_in = max(edge, tamed, key=lambda theta: side * theta.item())
    return with_errors(answers, stand_in, vague)._replace(unbounded=True)


def _freed(answers: Answers, vague: Prior, start: Floats, tolerance: float = TOLERANCE) -> Peak:
    """The peak near `start`, with the vague prior moved there so that it does not pull."""
    moved = copy.copy(vague)
    moved.mean = start
    return peaks(answers, moved, [start], tolerance)[0]


def vague_prior(bank: Bank, prior: Prior) -> Prior:
    """The unit of the scale is the prior's deviation, unless the slopes imply a far wider one."""
    slopes = bank.steepness[bank.steepness > 1 / _FARTHEST]
    shortfall = 1 / (slopes.min(initial=math.inf) * prior.deviations.min())
    return _widened(prior, _VAGUE * 10 ** int(math.log10(max(shortfall, 1))))


@lru_cache(64)
def _widened(prior: Prior, factor: float) -> Prior:
    wide = Prior(prior.mean, prior.covariance)
    wide.covariance = prior.covariance * factor**2
    return wide


def scan(bank: Bank) -> Floats:
    """Abilities close together where the curves turn, thinning out to where all are flat."""
    places, widths = bank.breakpoints
    slopes = np.maximum(np.abs(bank.slopes[:, 0]), 1 / _FARTHEST)
    typical = float(np.median(slopes))
    low, high = np.clip(
        [places.min() - 3 / typical, places.max() + 3 / typical], -_FARTHEST, _FARTHEST
    )
    count, tail = (high - low) * bank.steepness.max() * 2, 40 / slopes.min()
    if count > MOST_EVEN or typical > 100 * slopes.min():
        panels = graded(np.array([[low - tail, high + tail]]), places, widths)
        return np.sort(nodes_of(panels).ravel())[:, None]
    steps = np.geomspace(0.5 / typical, tail, _TAIL)
    middle = np.linspace(low, high, max(int(count), 30))
    return np.concatenate([low - steps[::-1], middle, high + steps])[:, None]


def summits(line: Floats, heights: Floats) -> list[Floats]:
    """The points of a scan that could lie under the highest peak."""
    inner, top = heights[1:-1], int(heights.argmax())
    at = 1 + np.flatnonzero((inner > heights[:-2]) & (inner >= heights[2:]))
    # A peak between two points may rise as far above them as the next point lies below.
    bounds = 2 * heights[at] - np.minimum(heights[at - 1], heights[at + 1])
    at = at[(bounds > heights[top]) & (at != top)]
    return [line[top], *line[at[np.argsort(-heights[at])[:8]]]]
