"""Warm's weighted likelihood estimate (WLE)."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.irt import modes
from shadowcat.irt.answers import Answers, unscorable
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.priors import Prior


def weighted_likelihood(answers: Answers, prior: Prior) -> Estimate:
    """Warm's (1989) estimate in one dimension: where the score function plus J/2I is zero."""
    if not len(answers.scores):
        return modes.maximum_likelihood(answers, prior, [prior.mean])
    bank = answers.bank

    def score_function(points: Floats) -> Floats:
        return bank.response(points, answers.scores).gradient @ bank.slopes[:, 0]

    def crossings(points: Floats, corrections: Floats) -> list[int]:
        """The points after which the equation falls through zero."""
        values = score_function(points) + corrections
        return list(np.flatnonzero((values[:-1] > 0) & (values[1:] <= 0)))

    def root(points: Floats, at: int) -> Floats:
        for _ in range(12):
            points = np.linspace(points[at], points[at + 1], 17)
            values = score_function(points) + bank.wle_correction(points)
            at = int(np.append(values[1:-1] <= 0, True).argmax())
            if (points[1] - points[0]).item() * bank.steepness.max() < 2e-3:
                break
        share = np.clip(values[at] / (values[at] - values[at + 1] + 1e-300), 0, 1)
        return np.asarray(points[at] + share * (points[1] - points[0]))

    points = modes.scan_points(bank)
    corrections = bank.wle_correction(points)
    found = crossings(points, corrections)
    uneven = np.ptp(bank.breakpoints[0]) * bank.steepness.max() > modes.MOST_EVEN_POINTS / 2
    if len(found) != 1 or uneven:
        points, corrections = _refined(bank.wle_correction, points, corrections)
        found = crossings(points, corrections)
    if not found:
        raise unscorable("Warm's equation has no root")
    roots = np.array([root(points, at) for at in found])
    if len(found) > 1:  # the best is where the equation's integral is highest
        trapezoids = (corrections[1:] + corrections[:-1]) * np.diff(points[:, 0])
        areas = np.append(0, np.cumsum(trapezoids))
        rest = (corrections[found] + bank.wle_correction(roots)) * (roots - points[found])[:, 0]
        roots = roots[[(answers.log_likelihood(roots) + (areas[found] + rest) / 2).argmax()]]
    return modes.with_errors(answers, roots[0], modes.vague_prior(bank, prior))


def _refined(
    function: Callable[[Floats], Floats], points: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """More points and values, until the trapezoid rule is right to 1e-5 between each two."""
    at = np.arange(len(points) - 1)
    for _ in range(50):
        middles = (points[at] + points[at + 1]) / 2
        found = function(middles)
        errors = np.abs(found - (values[at] + values[at + 1]) / 2) * (middles - points[at])[:, 0]
        points = np.insert(points, at + 1, middles, axis=0)
        values = np.insert(values, at + 1, found)
        rough = (at + np.arange(len(at)))[errors > 1e-5]
        at = np.column_stack([rough, rough + 1]).ravel()
        if not len(at):
            return points, values
        if len(points) > 100_000:
            break
    raise unscorable("the roots of Warm's equation cannot be ranked")
