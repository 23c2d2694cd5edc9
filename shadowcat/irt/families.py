"""Response functions.

Every model is compensatory: an item sees ability only through z = a·θ. A family therefore works
on z alone, whatever the number of dimensions. The last axis of every array runs over items.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from shadowcat.arrays import Floats, Ints

TINY = 1e-300
"""The floor of a probability, so that its logarithm is finite."""

_NEVER = -1e9
"""The intercept of a score that an item does not have."""


class Response(NamedTuple):
    """The probability of a score, and the first two derivatives in z of its logarithm."""

    probability: Floats
    slope: Floats
    bend: Floats


class Family(ABC):
    """Items that share a response function."""

    categories = 2

    @abstractmethod
    def response(self, z: Floats, scores: Ints) -> Response:
        """The response at `scores`, which broadcast against `z`."""

    def every_response(self, z: Floats) -> Response:
        """The response at every score, along a new first axis."""
        return self.response(z, np.arange(self.categories).reshape(-1, *[1] * z.ndim))

    def information(self, z: Floats) -> Floats:
        """Expected Fisher information about z."""
        probability, slope, _ = self.every_response(z)
        total: Floats = (probability * slope * slope).sum(axis=0)
        return total


class Logistic(Family):
    """1PL to 4PL: P(1) = lower + (upper − lower) F(z + intercept), with F logistic."""

    def __init__(self, intercepts: Floats, lower: Floats, upper: Floats) -> None:
        self.intercept = intercepts[:, 0]
        self.lower, self.slip, self.span = lower, 1 - upper, upper - lower

    def link(self, x: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """F(x), 1 − F(x), the density, and the derivative of the density's logarithm."""
        odds = np.exp(np.minimum(-x, 700))
        above = 1 / (1 + odds)
        below = odds * above
        return above, below, above * below, below - above

    def response(self, z: Floats, scores: Ints) -> Response:
        above, below, density, turn = self.link(z + self.intercept)
        probability = np.where(
            scores, self.lower + self.span * above, self.slip + self.span * below
        )
        probability += TINY
        slope = np.where(scores, self.span, -self.span) * density / probability
        return Response(probability, slope, slope * (turn - slope))

    def information(self, z: Floats) -> Floats:
        above, below, density, _ = self.link(z + self.intercept)
        variance = (self.lower + self.span * above) * (self.slip + self.span * below)
        return (self.span * density) ** 2 / (variance + TINY)


class NormalOgive(Logistic):
    """The same with F the standard normal distribution function."""

    def link(self, x: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        x = x.clip(-35, 35)  # beyond this the tail underflows
        return ndtr(x), ndtr(-x), np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi), -x


class Graded(Family):
    """Samejima's model: P(score ≥ k) is logistic in z + intercept k."""

    def __init__(self, intercepts: Floats, lower: Floats, upper: Floats) -> None:
        count, steps = intercepts.shape
        self.categories = steps + 1
        self.items = np.arange(count)
        self.edges = np.full((steps + 2, count), _NEVER)
        self.edges[0] = -_NEVER
        np.copyto(self.edges[1:-1], intercepts.T, where=~np.isnan(intercepts.T))

    def response(self, z: Floats, scores: Ints) -> Response:
        start, end = self.edges[scores, self.items], self.edges[scores + 1, self.items]
        reached, passed = expit(z + start), expit(z + end)
        not_passed = expit(-z - end)
        # A product, because the difference of two numbers near 1 loses every digit.
        probability = reached * not_passed * -np.expm1(end - start) + TINY
        return Response(
            probability, not_passed - reached, reached * (reached - 1) - passed * not_passed
        )


class PartialCredit(Family):
    """Masters' and Muraki's models: P(k) is proportional to exp(k z + intercept k)."""

    def __init__(self, intercepts: Floats, lower: Floats, upper: Floats) -> None:
        count, steps = intercepts.shape
        self.categories = steps + 1
        self.items = np.arange(count)
        self.intercepts = np.zeros((steps + 1, count))
        self.intercepts[1:] = np.where(np.isnan(intercepts.T), _NEVER, intercepts.T)

    def response(self, z: Floats, scores: Ints) -> Response:
        values = np.arange(self.categories).reshape(-1, *[1] * z.ndim)
        logits = values * z + self.intercepts.reshape(self.categories, *[1] * (z.ndim - 1), -1)
        top = logits.max(axis=0)
        weights = np.exp(logits - top)
        total = weights.sum(axis=0)
        mean = (weights * values).sum(axis=0) / total
        variance = (weights * (values - mean) ** 2).sum(axis=0) / total
        probability = np.exp(scores * z + self.intercepts[scores, self.items] - top) / total + TINY
        return Response(probability, scores - mean, np.broadcast_to(-variance, probability.shape))


class Kind(IntEnum):
    """Which response function an item has."""

    LOGISTIC = 0
    NORMAL_OGIVE = 1
    GRADED = 2
    PARTIAL_CREDIT = 3


FAMILIES: dict[int, Callable[[Floats, Floats, Floats], Family]] = {
    Kind.LOGISTIC: Logistic,
    Kind.NORMAL_OGIVE: NormalOgive,
    Kind.GRADED: Graded,
    Kind.PARTIAL_CREDIT: PartialCredit,
}
