"""The likelihood of one examinee's answers."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.errors import ScoringError
from shadowcat.irt.bank import Bank
from shadowcat.irt.priors import Prior

Expansion = tuple[float, Floats, Floats]


class Answers(NamedTuple):
    """Answered items and their scores."""

    bank: Bank
    scores: Ints

    @property
    def floored(self) -> Ints:
        """Which answers an asymptote could explain. Only these give a likelihood several peaks."""
        return np.flatnonzero(np.where(self.scores, self.bank.lower > 0, self.bank.upper < 1))

    def log_likelihood(self, theta: Floats) -> Floats:
        total: Floats = self.bank.log_probability(theta, self.scores).sum(axis=-1)
        return total

    def log_posterior(self, theta: Floats, prior: Prior) -> Floats:
        return self.log_likelihood(theta) + prior.log_density(theta)

    def expansion(self, theta: Floats, prior: Prior) -> Expansion:
        """The log posterior at `theta`, its gradient, and minus its Hessian."""
        log_probability, slope, curvature = self.bank.response(theta, self.scores)
        height, gradient, precision = prior.expansion(theta)
        slopes = self.bank.slopes
        return (
            height + math.fsum(log_probability.tolist()),
            gradient + np.dot(slope, slopes),
            precision + np.dot(slopes.T * curvature, slopes),
        )


def unscorable(why: str) -> ScoringError:
    return ScoringError(
        f"the ability cannot be worked out reliably, because {why}",
        "check the answered items for extreme slopes or difficulties, and that the prior is on"
        " their scale",
    )


def check_digits(peak: float) -> None:
    """Rounding blurs a log density of this size by more than 0.002."""
    if not abs(peak) < 1e13:
        raise unscorable("the answers are too unlikely at every ability that the prior allows")
