"""The likelihood of one examinee's answers."""

import math
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.errors import ScoringError
from shadowcat.irt.bank import Bank
from shadowcat.irt.newton import Expansion
from shadowcat.irt.priors import Prior


class Answers(NamedTuple):
    """Answered items and their scores."""

    bank: Bank
    scores: Ints

    @property
    def maybe_chance(self) -> Ints:
        """Which answers may be guesses or slips. Only these give a likelihood several modes."""
        return np.flatnonzero(np.where(self.scores, self.bank.lower > 0, self.bank.upper < 1))

    def log_likelihood(self, theta: Floats) -> Floats:
        total: Floats = self.bank.log_probability(theta, self.scores).sum(axis=-1)
        return total

    def log_posterior(self, theta: Floats, prior: Prior) -> Floats:
        return self.log_likelihood(theta) + prior.log_density(theta)

    def expansion(self, theta: Floats, prior: Prior) -> Expansion:
        """The log posterior at `theta`, its gradient, and its curvature."""
        logarithms, gradients, curvatures = self.bank.response(theta, self.scores)
        log_prior, gradient, curvature = prior.expansion(theta)
        slopes = self.bank.slopes
        return (
            log_prior + math.fsum(logarithms.tolist()),
            gradient + np.dot(gradients, slopes),
            curvature + np.dot(slopes.T * curvatures, slopes),
        )


def unscorable(why: str) -> ScoringError:
    return ScoringError(
        f"the ability cannot be worked out reliably, because {why}",
        "check the answered items for extreme slopes or difficulties, and that the prior is on"
        " their scale",
    )


def check_digits(log_density: float) -> None:
    """Refuse a log density so large that rounding changes it by more than 0.002."""
    if not abs(log_density) < 1e13:
        raise unscorable("the answers are too unlikely at every ability that the prior allows")
