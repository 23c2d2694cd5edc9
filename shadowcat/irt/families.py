"""Response functions.

Every model is compensatory: an item sees ability only through z = a·θ. A family therefore works
on z alone, whatever the number of dimensions. The last axis of every array runs over items.
Probabilities are worked out as logarithms, so that the most unlikely answer keeps its weight.

To add a family, subclass `Family`, append it to `FAMILIES`, and give it a name for item tables in
`shadowcat.files.item_models`.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import erfcx, log_expit, log_ndtr, logit, ndtr, ndtri

from shadowcat.arrays import Floats, Ints

LOGISTIC_METRIC = 1.702
"""The normal ogive of x is within 0.01 of the logistic function of 1.702 x."""

TINY = 1e-300
"""Added to a probability before dividing by it. Likelihoods use logarithms, and never this."""

NEVER = -1e30
"""Stands for the logarithm of 0, and is the intercept of a score that an item does not have."""

_SIGNS = np.array([-1.0, 1.0])
_NUDGE = 1e-6
_FEW = 256
"""Up to this many numbers, one library call is quickest. Beyond, NumPy's vectorised steps are."""


class Response(NamedTuple):
    """The logarithm of a score's probability, its derivative in z, and minus its second one."""

    log_probability: Floats
    gradient: Floats
    curvature: Floats


def _log(values: Floats) -> Floats:
    return np.log(values, out=np.full(values.shape, NEVER), where=values > 0)


def _log_logistic(x: Floats) -> Floats:
    return log_expit(x) if x.size <= _FEW else -_log_sum(0.0, -x)


def _log_sum(one: Floats | float, other: Floats) -> Floats:
    if other.size <= _FEW:
        return np.logaddexp(one, other)
    return np.maximum(one, other) + np.log1p(np.exp(-np.abs(one - other)))


class Family(ABC):
    """Items that share a response function. Only `response` has no default."""

    polytomous: ClassVar[bool] = False
    ordered: ClassVar[bool] = False
    """Whether an item's intercepts must fall from each step to the next."""
    sums_steps: ClassVar[bool] = False
    """Whether the logit of score k is the sum of k steps' logits, so that z enters it k times."""
    takes_scaling: ClassVar[bool] = True
    """Whether the scaling constant D of an item table multiplies the parameters."""
    metric: ClassVar[float] = LOGISTIC_METRIC
    """The slope at which the curve is nearest to the standard normal ogive."""

    def __init__(self, intercepts: Floats, lower: Floats, upper: Floats) -> None:
        self.intercepts = intercepts
        """Items × steps; NaN past an item's highest score."""
        self.lower, self.upper = lower, upper
        self.categories = intercepts.shape[1] + 1 if self.polytomous else 2

    @abstractmethod
    def response(self, z: Floats, scores: Ints) -> Response:
        """The response at `scores`, which broadcast against `z`."""

    def breakpoints(self) -> Floats:
        """Each z, along the first axis, near which some score's log probability changes slope.

        Away from these it is nearly straight, or a parabola. The array is padded with NaN.
        """
        return -self.intercepts.T

    def steepness(self, top_scores: Ints) -> Floats | float:
        """How many times as steep as a logistic curve in z each item is, roughly."""
        return round(LOGISTIC_METRIC / self.metric, 1)

    def log_probability(self, z: Floats, scores: Ints) -> Floats:
        return self.response(z, scores).log_probability

    def every_response(self, z: Floats) -> Response:
        """The response at every score, along a new first axis."""
        return self.response(z, self._scores(z))

    def probabilities(self, z: Floats) -> Floats:
        """Of every score, along a new first axis."""
        return np.exp(self.log_probability(z, self._scores(z)))

    def _scores(self, z: Floats) -> Ints:
        return np.arange(self.categories).reshape(-1, *[1] * z.ndim)

    def information(self, z: Floats) -> Floats:
        """Expected Fisher information about z."""
        log_probability, gradient, _ = self.every_response(z)
        total: Floats = (np.exp(log_probability) * gradient * gradient).sum(axis=0)
        return total

    def wle_terms(self, z: Floats) -> tuple[Floats, Floats]:
        """The logarithm of the information I, and J ÷ I, where J is Warm's Σ P′P″ ÷ P."""
        log_probability, gradient, curvature = self.every_response(z)
        terms = log_probability + 2 * _log(np.abs(gradient))
        quotients = np.divide(curvature, gradient, out=np.zeros(terms.shape), where=gradient != 0)
        total = np.logaddexp.reduce(terms)
        return total, (np.exp(terms - total) * (gradient - quotients)).sum(axis=0)

    def parameter_gradients(self, z: Floats, guessing: bool) -> tuple[Floats, list[Floats]]:
        """The `probabilities`, and their logarithms' derivatives in each intercept.

        With `guessing`, those in the lower asymptote follow. Only calibration needs these, and
        they are finite differences unless the family knows better.
        """
        steps = self.categories - 1

        def moved(change: Floats) -> Floats:
            family = type(self)(self.intercepts + change[:-1], self.lower + change[-1], self.upper)
            return family.log_probability(z, self._scores(z))

        changes = _NUDGE * np.eye(steps + guessing, steps + 1)
        return self.probabilities(z), [(moved(c) - moved(-c)) / (2 * _NUDGE) for c in changes]


class Logistic(Family):
    """1PL to 4PL: P(1) = lower + (upper − lower) F(z + intercept), with F logistic.

    A subclass may put any other symmetric distribution function in the place of F.
    """

    def __init__(self, intercepts: Floats, lower: Floats, upper: Floats) -> None:
        super().__init__(intercepts, lower, upper)
        self.intercept = intercepts[:, 0]
        self.slip = 1 - upper
        self.span = upper - lower
        self._asymptotes = bool(np.count_nonzero(lower) or np.count_nonzero(self.slip))
        if self._asymptotes:
            logarithms = _log(np.array([self.slip, lower, self.span]))
            self._log_slip, self._log_lower, self._log_span = logarithms

    @staticmethod
    def link(x: Floats) -> tuple[Floats, Floats, Floats]:
        """F(x), 1 − F(x) and the density."""
        odds = np.exp(np.minimum(-x, 700))
        above = 1 / (1 + odds)
        below = odds * above
        return above, below, above * below

    def log_link(self, x: Floats) -> Floats:
        return _log_logistic(x)

    def log_link_derivatives(self, x: Floats, log_link: Floats) -> tuple[Floats, Floats]:
        """The gradient and the curvature of log F."""
        gradient = np.exp(log_link - x)
        return gradient, gradient * (1 - gradient)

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
        gradient, curvature = self.log_link_derivatives(x, log_link)
        if not self._asymptotes:
            return Response(log_link, sign * gradient, curvature)
        total = self._with_asymptotes(log_link, scores)
        share = np.exp(self._log_span + log_link - total)  # of the probability, due to ability
        damped = share * gradient
        return Response(total, sign * damped, share * curvature - damped * (gradient - damped))

    def _curve(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        """The probabilities of a wrong and of a right answer, and the slope of the second."""
        above, below, density = self.link(z + self.intercept)
        return self.slip + self.span * below, self.lower + self.span * above, self.span * density

    def probabilities(self, z: Floats) -> Floats:
        return np.array(self._curve(z)[:2])

    def information(self, z: Floats) -> Floats:
        wrong, right, slope = self._curve(z)
        return slope**2 / (right * wrong + TINY)

    def wle_terms(self, z: Floats) -> tuple[Floats, Floats]:
        log_density, derivative = self.log_density(z + self.intercept)
        log_variance = self.log_probability(z, self._scores(z)).sum(axis=0)
        return 2 * (np.log(self.span) + log_density) - log_variance, derivative

    def parameter_gradients(self, z: Floats, guessing: bool) -> tuple[Floats, list[Floats]]:
        above, below, density = self.link(z + self.intercept)
        probabilities = np.array([self.slip + self.span * below, self.lower + self.span * above])
        inverses = _SIGNS[self._scores(z)] / (probabilities + TINY)
        rises = [self.span * density, below] if guessing else [self.span * density]
        return probabilities, [rise * inverses for rise in rises]

    def breakpoints(self) -> Floats:
        """The middle of the curve, and where it merges into each asymptote."""
        floors = np.array([self.lower, self.slip])
        shares = np.where(floors > 0, floors / (floors + self.span), np.nan)
        places = np.vstack([np.zeros(len(self.span)), -_SIGNS[:, None] * self.quantile(shares)])
        return np.where(np.isfinite(places), places - self.intercept, np.nan)


class NormalOgive(Logistic):
    """The same with F the standard normal distribution function."""

    takes_scaling = False
    metric = 1.0

    @staticmethod
    def link(x: Floats, limit: float = 35) -> tuple[Floats, Floats, Floats]:
        x = x.clip(-limit, limit)  # beyond 35 the tail underflows
        return ndtr(x), ndtr(-x), np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)

    def log_link(self, x: Floats) -> Floats:
        return np.asarray(log_ndtr(x))

    def log_link_derivatives(self, x: Floats, log_link: Floats) -> tuple[Floats, Floats]:
        gradient = math.sqrt(2 / math.pi) / erfcx(x * -math.sqrt(0.5))
        # Far down the tail gradient + x loses its digits, and the curvature is 1 to eight places.
        return gradient, np.where(x < -1e4, 1.0, gradient * (gradient + x))

    def log_density(self, x: Floats) -> tuple[Floats, Floats]:
        return -0.5 * (x * x + math.log(2 * math.pi)), -x

    def quantile(self, share: Floats) -> Floats:
        return np.asarray(ndtri(share))


class Graded(Family):
    """Samejima's model: P(score ≥ k) is logistic in z + intercept k."""

    polytomous = True
    ordered = True

    def __init__(self, intercepts: Floats, lower: Floats, upper: Floats) -> None:
        super().__init__(intercepts, lower, upper)
        self._items = np.arange(len(intercepts))
        # Padded so that every score lies between two edges: all reach 0, and none passes the top.
        self._edges = np.full((self.categories + 1, len(intercepts)), NEVER)
        self._edges[0] = -NEVER
        np.copyto(self._edges[1:-1], intercepts.T, where=~np.isnan(intercepts.T))
        self._log_gaps = np.log(TINY - np.expm1(self._edges[1:] - self._edges[:-1]))

    def response(self, z: Floats, scores: Ints) -> Response:
        log_reached = _log_logistic(z + self._edges[scores, self._items])
        log_not_passed = _log_logistic(-self._edges[scores + 1, self._items] - z)
        not_reached = -np.expm1(log_reached)
        passed = -np.expm1(log_not_passed)
        # A product, because the difference of two numbers near 1 loses every digit.
        return Response(
            log_reached + log_not_passed + self._log_gaps[scores, self._items],
            not_reached - passed,
            not_reached * (1 - not_reached) + passed * (1 - passed),
        )

    def parameter_gradients(self, z: Floats, guessing: bool) -> tuple[Floats, list[Floats]]:
        shape = (-1, *[1] * (z.ndim - 1), len(self._items))
        reached, not_reached, _ = Logistic.link(z + self._edges.reshape(shape))
        gaps = np.exp(self._log_gaps).reshape(shape)
        widening = (1 - gaps) / gaps  # the derivative of a gap's logarithm in its upper edge
        gradients = np.zeros((self.categories - 1, self.categories, *z.shape))
        for score, gradient in enumerate(gradients, 1):
            gradient[score] = not_reached[score] + widening[score]
            gradient[score - 1] = -reached[score] - widening[score - 1]
        return reached[:-1] * not_reached[1:] * gaps, list(gradients)


class PartialCredit(Family):
    """Masters' and Muraki's models: P(k) is proportional to exp(k z + intercept k)."""

    polytomous = True
    sums_steps = True

    def __init__(self, intercepts: Floats, lower: Floats, upper: Floats) -> None:
        super().__init__(intercepts, lower, upper)
        self._items = np.arange(len(intercepts))
        self._by_score = np.zeros((self.categories, len(intercepts)))
        self._by_score[1:] = np.where(np.isnan(intercepts.T), NEVER, intercepts.T)

    def response(self, z: Floats, scores: Ints) -> Response:
        values = self._scores(z)
        logits = values * z + self._by_score.reshape(self.categories, *[1] * (z.ndim - 1), -1)
        top = logits.max(axis=0)
        weights = np.exp(logits - top)
        total = weights.sum(axis=0)
        mean = (weights * values).sum(axis=0) / total
        variance = (weights * (values - mean) ** 2).sum(axis=0) / total
        logarithm = scores * z + self._by_score[scores, self._items] - top - np.log(total)
        return Response(logarithm, scores - mean, np.broadcast_to(variance, logarithm.shape))

    def parameter_gradients(self, z: Floats, guessing: bool) -> tuple[Floats, list[Floats]]:
        probabilities = self.probabilities(z)
        scores = self._scores(z)
        return probabilities, [(scores == k) - probabilities[k] for k in range(1, self.categories)]

    def breakpoints(self) -> Floats:
        """Where the likeliest score first reaches each k. Disordered steps share a place."""
        scores = np.arange(self.categories)[:, None, None]
        places = []
        for k in range(1, self.categories):
            falls = self._by_score[:k] - self._by_score[k:, None]
            crossings = falls / (scores[k:] - scores[:k, 0])
            places.append(crossings.max(axis=1).min(axis=0))
        return np.where(self._by_score[1:] > NEVER, places, np.nan)

    def steepness(self, top_scores: Ints) -> Floats:
        return np.maximum(np.sqrt(top_scores), top_scores / 2)


FAMILIES: list[type[Family]] = [Logistic, NormalOgive, Graded, PartialCredit]
"""A bank holds each item's family as its position here."""
