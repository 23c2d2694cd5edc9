"""Warm's weighted likelihood estimate."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.irt.answers import Answers, unscorable
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.modes import MOST_EVEN, maximum_likelihood, scan, vague_prior, with_errors
from shadowcat.irt.priors import Prior


def weighted_likelihood(answers: Answers, prior: Prior) -> Estimate:
    """Warm's (1989) estimate in one dimension: where the score function plus J/2I is zero."""
    if not len(answers.scores):
        return maximum_likelihood(answers, prior, [prior.mean])
    bank = answers.bank

    def score(line: Floats) -> Floats:
        return bank.response(line, answers.scores).gradient @ bank.slopes[:, 0]

    def falls(values: Floats) -> list[int]:
        return list(np.flatnonzero((values[:-1] > 0) & (values[1:] <= 0)))

    def root(line: Floats, at: int) -> Floats:
        for _ in range(12):
            line = np.linspace(line[at], line[at + 1], 17)
            values = score(line) + bank.wle_correction(line)
            at = int(np.append(values[1:-1] <= 0, True).argmax())
            if (line[1] - line[0]).item() * bank.steepness.max() < 2e-3:
                break
        share = np.clip(values[at] / (values[at] - values[at + 1] + 1e-300), 0, 1)
        return np.asarray(line[at] + share * (line[1] - line[0]))

    line = scan(bank)
    corrections = bank.wle_correction(line)
    found = falls(score(line) + corrections)
    if len(found) != 1 or np.ptp(bank.breakpoints[0]) * bank.steepness.max() > MOST_EVEN / 2:
        line, corrections = _refined(bank.wle_correction, line, corrections)
        found = falls(score(line) + corrections)
    if not found:
        raise unscorable("Warm's equation has no root")
    roots = np.array([root(line, at) for at in found])
    if len(found) > 1:  # the best is where the equation's integral is highest
        areas = np.append(0, np.cumsum((corrections[1:] + corrections[:-1]) * np.diff(line[:, 0])))
        rest = (corrections[found] + bank.wle_correction(roots)) * (roots - line[found])[:, 0]
        roots = roots[[(answers.log_likelihood(roots) + (areas[found] + rest) / 2).argmax()]]
    return with_errors(answers, roots[0], vague_prior(bank, prior))


def _refined(
    function: Callable[[Floats], Floats], line: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """More points and values, until the trapezoid rule is right to 1e-5 between each two."""
    at = np.arange(len(line) - 1)
    for _ in range(50):
        middles = (line[at] + line[at + 1]) / 2
        found = function(middles)
        errors = np.abs(found - (values[at] + values[at + 1]) / 2) * (middles - line[at])[:, 0]
        line, values = np.insert(line, at + 1, middles, axis=0), np.insert(values, at + 1, found)
        rough = (at + np.arange(len(at)))[errors > 1e-5]
        at = np.column_stack([rough, rough + 1]).ravel()
        if not len(at):
            return line, values
        if len(line) > 100_000:
            break
    raise unscorable("the roots of Warm's equation cannot be ranked")
