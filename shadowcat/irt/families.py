"""Response functions.

Every model is compensatory: an item sees ability only through z = a·θ. A family therefore works
on z alone, whatever the number of dimensions. The last axis of every array runs over items.
Probabilities are worked out as logarithms, so that the most unlikely answer keeps its weight.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log_expit, log_ndtr, logit, ndtr, ndtri

from shadowcat.arrays import Floats, Ints

TINY = 1e-300
"""The floor of a probability that is not a logarithm. No likelihood is made from those."""

NEVER = -1e30
"""Stands for the logarithm of 0, and is the intercept of a score that an item does not have."""

_SIGNS = np.array([-1.0, 1.0])
_FEW = 256
"""Up to this many numbers, one library call is quickest. Beyond, NumPy's vectorised steps are."""


class Response(NamedTuple):
    """The logarithm of a score's probability, and its first two derivatives in z."""

    log_probability: Floats
    slope: Floats
    bend: Floats

    @property
    def probability(self) -> Floats:
        return np.exp(self.log_probability) + TINY


def _log(values: Floats) -> Floats:
    logarithms: Floats = np.log(values, out=np.full(values.shape, NEVER), where=values > 0)
    return logarithms


def _log_logistic(x: Floats) -> Floats:
    logarithm: Floats = log_expit(x) if x.size <= _FEW else -_log_sum(0.0, -x)
    return logarithm


def _log_sum(one: Floats | float, other: Floats) -> Floats:
    if other.size <= _FEW:
        return np.logaddexp(one, other)
    total: Floats = np.maximum(one, other) + np.log1p(np.exp(-np.abs(one - other)))
    return total


class Family(ABC):
    """Items that share a response function."""

    categories = 2

    @abstractmethod
    def response(self, z: Floats, scores: Ints) -> Response:
        """The response at `scores`, which broadcast against `z`."""

    @abstractmethod
    def corners(self) -> Floats:
        """Each z, along the first axis, where the logarithm of some score's probability turns.

        Away from these it is nearly straight, or a parabola. NaN fills the array up.
        """

    def log_probability(self, z: Floats, scores: Ints) -> Floats:
        return self.response(z, scores).log_probability

    def every_response(self, z: Floats) -> Response:
        """The response at every score, along a new first axis."""
        return self.response(z, self._scores(z))

    def _scores(self, z: Floats) -> Ints:
        return np.arange(self.categories).reshape(-1, *[1] * z.ndim)

    def information(self, z: Floats) -> Floats:
        """Expected Fisher information about z."""
        log_probability, slope, _ = self.every_response(z)
        total: Floats = (np.exp(log_probability) * slope * slope).sum(axis=0)
        return total

    def warm_terms(self, z: Floats) -> tuple[Floats, Floats]:
        """The logarithm of the information I, and J ÷ I, where J is Warm's Σ P′P″ ÷ P."""
        log_probability, slope, bend = self.every_response(z)
        terms = log_probability + 2 * _log(np.abs(slope))
        ratios = slope + np.divide(bend, slope, out=np.zeros(slope.shape), where=slope != 0)
        total = np.logaddexp.reduce(terms)
        return total, (np.exp(terms - total) * ratios).sum(axis=0)


class Logistic(Family):
    """1PL to 4PL: P(1) = lower + (upper − lower) F(z + intercept), with F logistic."""

    def __init__(self, intercepts: Floats, lower: Floats, upper: Floats) -> None:
        self.intercept = intercepts[:, 0]
        self.lower, self.slip, self.span = lower, 1 - upper, upper - lower
        self._asymptotes = bool(np.count_nonzero(lower) or np.count_nonzero(self.slip))
        if self._asymptotes:
            self._log_slip, self._log_lower, self._log_span = _log(
                np.array([self.slip, lower, self.span])
            )

    def link(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """F(x), 1 − F(x) and the density."""
        odds = np.exp(np.minimum(-x, 700))
        above = 1 / (1 + odds)
        below = odds * above
        return above, below, above * below

    def log_link(self, x: Floats) -> Floats:
        return _log_logistic(x)

    def log_link_derivatives(self, x: Floats, log_link: Floats) -> tuple[Floats, Floats]:
        slope = np.exp(log_link - x)
        return slope, slope * (slope - 1)

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        """The logarithm of F's density, and its derivative."""
        return 2 * _log_logistic(x) - x, -np.tanh(x / 2)

    def quantile(self, share: Floats) -> Floats:
        return np.asarray(logit(share))

    def _with_asymptotes(self, log_link: Floats, scores: Ints) -> Floats:
        floor = np.where(scores, self._log_lower, self._log_slip)
        return _log_sum(floor, self._log_span + log_link)

    def log_probability(self, z: Floats, scores: Ints) -> Floats:
        log_link = self.log_link(_SIGNS[scores] * (z + self.intercept))
        return self._with_asymptotes(log_link, scores) if self._asymptotes else log_link

    def response(self, z: Floats, scores: Ints) -> Response:
        sign = _SIGNS[scores]
        x = sign * (z + self.intercept)  # 1 − F(x) is F(−x)
        log_link = self.log_link(x)
        slope, bend = self.log_link_derivatives(x, log_link)
        if not self._asymptotes:
            return Response(log_link, sign * slope, bend)
        total = self._with_asymptotes(log_link, scores)
        share = np.exp(self._log_span + log_link - total)
        pull = share * slope
        return Response(total, sign * pull, share * bend + pull * (slope - pull))

    def information(self, z: Floats) -> Floats:
        above, below, density = self.link(z + self.intercept)
        variance = (self.lower + self.span * above) * (self.slip + self.span * below)
        return (self.span * density) ** 2 / (variance + TINY)

    def warm_terms(self, z: Floats) -> tuple[Floats, Floats]:
        log_density, turn = self.log_density(z + self.intercept)
        log_variance = self.log_probability(z, self._scores(z)).sum(axis=0)
        return 2 * (np.log(self.span) + log_density) - log_variance, turn

    def corners(self) -> Floats:
        """The middle of the curve, and where it sinks into each asymptote."""
        floors = np.array([self.lower, self.slip])
        shares = np.where(floors > 0, floors / (floors + self.span), np.nan)
        places = np.vstack([np.zeros(len(self.span)), -_SIGNS[:, None] * self.quantile(shares)])
        return np.where(np.isfinite(places), places - self.intercept, np.nan)


class NormalOgive(Logistic):
    """The same with F the standard normal distribution function."""

    def link(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        x = x.clip(-35, 35)  # beyond this the tail underflows
        return ndtr(x), ndtr(-x), np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)

    def log_link(self, x: Floats) -> Floats:
        return np.asarray(log_ndtr(x))

    def log_link_derivatives(self, x: Floats, log_link: Floats) -> tuple[Floats, Floats]:
        slope = math.sqrt(2 / math.pi) / erfcx(x * -math.sqrt(0.5))
        # Far down the tail slope + x loses its digits, and the bend is -1 to eight places.
        return slope, np.where(x < -1e4, -1.0, -slope * (slope + x))

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        return -0.5 * (x * x + math.log(2 * math.pi)), -x

    def quantile(self, share: Floats) -> Floats:
        return np.asarray(ndtri(share))


class Graded(Family):
    """Samejima's model: P(score ≥ k) is logistic in z + intercept k."""

    def __init__(self, intercepts: Floats, lower: Floats, upper: Floats) -> None:
        count, steps = intercepts.shape
        self.categories = steps + 1
        self.items = np.arange(count)
        self.edges = np.full((steps + 2, count), NEVER)
        self.edges[0] = -NEVER
        np.copyto(self.edges[1:-1], intercepts.T, where=~np.isnan(intercepts.T))
        self._log_gaps = np.log(TINY - np.expm1(self.edges[1:] - self.edges[:-1]))

    def response(self, z: Floats, scores: Ints) -> Response:
        start, end = self.edges[scores, self.items], self.edges[scores + 1, self.items]
        log_reached, log_not_passed = _log_logistic(z + start), _log_logistic(-end - z)
        not_reached, passed = -np.expm1(log_reached), -np.expm1(log_not_passed)
        # A product, because the difference of two numbers near 1 loses every digit.
        return Response(
            log_reached + log_not_passed + self._log_gaps[scores, self.items],
            not_reached - passed,
            not_reached * (not_reached - 1) + passed * (passed - 1),
        )

    def corners(self) -> Floats:
        return np.where(self.edges[1:-1] > NEVER, -self.edges[1:-1], np.nan)


class PartialCredit(Family):
    """Masters' and Muraki's models: P(k) is proportional to exp(k z + intercept k)."""

    def __init__(self, intercepts: Floats, lower: Floats, upper: Floats) -> None:
        count, steps = intercepts.shape
        self.categories = steps + 1
        self.items = np.arange(count)
        self.intercepts = np.zeros((steps + 1, count))
        self.intercepts[1:] = np.where(np.isnan(intercepts.T), NEVER, intercepts.T)

    def response(self, z: Floats, scores: Ints) -> Response:
        values = self._scores(z)
        logits = values * z + self.intercepts.reshape(self.categories, *[1] * (z.ndim - 1), -1)
        top = logits.max(axis=0)
        weights = np.exp(logits - top)
        total = weights.sum(axis=0)
        mean = (weights * values).sum(axis=0) / total
        variance = (weights * (values - mean) ** 2).sum(axis=0) / total
        logarithm = scores * z + self.intercepts[scores, self.items] - top - np.log(total)
        return Response(logarithm, scores - mean, np.broadcast_to(-variance, logarithm.shape))

    def corners(self) -> Floats:
        """Where the likeliest score first reaches each k. Disordered steps share a place."""
        scores, places = np.arange(self.categories)[:, None, None], []
        for k in range(1, self.categories):
            falls = self.intercepts[:k] - self.intercepts[k:, None]
            crossings = falls / (scores[k:] - scores[:k, 0])
            places.append(crossings.max(axis=1).min(axis=0))
        return np.where(self.intercepts[1:] > NEVER, places, np.nan)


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
