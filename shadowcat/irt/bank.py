"""The parameters of a set of items, of any mix of models, and their curves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.errors import InputError
from shadowcat.irt.families import FAMILIES, TINY, Family, Response

_FLAT = 1e-30
"""A slope that is as good as none, and can still be divided by."""


@dataclass(frozen=True, eq=False)
class Bank:
    """Item parameters in slope-intercept form, one row an item.

    `theta` is one ability vector, or several with dimensions last. Results have items last.
    """

    kinds: Ints
    """Each item's position in `FAMILIES`."""
    slopes: Floats
    """Items × dimensions."""
    intercepts: Floats
    """Items × steps; NaN past an item's highest score."""
    lower: Floats
    upper: Floats
    errors: Floats | None = None
    """Independent errors × `parameter_rows`: what one standard error of each would change."""
    discount: float = 0.0
    """Information I with standard error s counts as I / (1 + discount × s / I): about I less
    `discount` standard errors, but never negative. Probabilities are untouched."""

    def __len__(self) -> int:
        return len(self.kinds)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bank, tuple(getattr(self, field.name) for field in fields(self))

    def take(self, items: Ints | Sequence[int]) -> Bank:
        at = np.asarray(items, dtype=np.intp)
        slopes, intercepts = self.slopes.take(at, axis=0), self.intercepts.take(at, axis=0)
        errors = None if self.errors is None else self.errors[:, at]
        lower, upper = self.lower[at], self.upper[at]
        return Bank(self.kinds[at], slopes, intercepts, lower, upper, errors, self.discount)

    @staticmethod
    def joined(banks: Sequence[Bank]) -> Bank:
        """Their items end to end, with the parameters taken as known."""
        steps = max(bank.intercepts.shape[1] for bank in banks)
        parts = []
        for bank in banks:
            lacking = np.full((len(bank), steps - bank.intercepts.shape[1]), np.nan)
            intercepts = np.hstack([bank.intercepts, lacking])
            parts.append((bank.kinds, bank.slopes, intercepts, bank.lower, bank.upper))
        kinds, slopes, intercepts, lower, upper = map(np.concatenate, zip(*parts, strict=True))
        return Bank(kinds, slopes, intercepts, lower, upper)

    def by_family(self, trait: Callable[[type[Family]], object]) -> NDArray[Any]:
        """A `trait` of each item's family."""
        return np.array([trait(family) for family in FAMILIES])[self.kinds]

    @cached_property
    def exact(self) -> Bank:
        """These items with their parameters taken as known, whatever their standard errors."""
        return replace(self, errors=None, discount=0.0)

    @property
    def dimensions(self) -> int:
        return int(self.slopes.shape[1])

    @cached_property
    def slopes_by_dimension(self) -> Floats:
        """Dimensions × items, copied so that products run along contiguous rows."""
        return self.slopes.T.copy()

    @cached_property
    def top_scores(self) -> Ints:
        counts: Ints = (~np.isnan(self.intercepts)).sum(axis=1)
        return counts

    @property
    def ordered(self) -> Bools:
        """Which items' intercepts must fall from each step to the next."""
        return self.by_family(lambda family: family.ordered)

    @property
    def _z_multiples(self) -> Ints:
        """Items × steps: how many times z = a·θ is added to each intercept."""
        steps = np.arange(1, self.intercepts.shape[1] + 1)
        return np.where(self.by_family(lambda family: family.sums_steps)[:, None], steps, 1)

    @cached_property
    def step_locations(self) -> Floats:
        """Items × steps: the z = a·θ at which each step's logit is 0."""
        return -self.intercepts / self._z_multiples

    def rescaled(self, origin: Floats, root: Floats) -> Bank:
        """The items as functions of u, where θ = origin + root u. Each may have its own of both."""
        shifts = self._z_multiples * (self.slopes * origin).sum(axis=1, keepdims=True)
        slopes = np.einsum("...d,...de->...e", self.slopes, root)
        return Bank(self.kinds, slopes, self.intercepts + shifts, self.lower, self.upper)

    @cached_property
    def _logistic_slopes(self) -> Floats:
        """Items × dimensions: the slopes of logistic curves that are as steep as these."""
        factors = np.empty(len(self))
        for at, family in self._families:
            factors[at] = family.steepness(self.top_scores[at])
        return self.slopes * factors[:, None]

    @cached_property
    def steepness(self) -> Floats:
        """Of each item. None of its curves changes much within 1 ÷ steepness of ability."""
        lengths: Floats = np.linalg.norm(self._logistic_slopes, axis=1)
        return lengths

    def steepness_under(self, covariance: Floats) -> Floats:
        """Each item's steepness, with ability in the deviations of this covariance."""
        slopes = self._logistic_slopes
        lengths: Floats = np.sqrt(np.abs(((slopes @ covariance) * slopes).sum(axis=1)))
        return lengths

    @cached_property
    def breakpoints(self) -> tuple[Floats, Floats]:
        """In one dimension, the abilities where some log curve changes slope, and how gradually."""
        places, widths = [np.zeros(0)], [np.zeros(0)]
        for at, family in self._families:
            slopes = self.slopes[at, 0]
            found = family.breakpoints() / np.copysign(np.maximum(np.abs(slopes), _FLAT), slopes)
            real = ~np.isnan(found)
            places.append(found[real])
            widths.append((real / np.maximum(self.steepness[at], _FLAT))[real])
        return np.concatenate(places), np.concatenate(widths)

    @cached_property
    def _families(self) -> list[tuple[Any, Family]]:
        """Each family with its items' positions, or with a slice of all if it is alone."""
        kinds = set(self.kinds.tolist())
        groups: list[tuple[Ints | slice, Family]] = []
        for kind in kinds:
            at = slice(None) if len(kinds) == 1 else (self.kinds == kind).nonzero()[0]
            groups.append((at, FAMILIES[kind](self.intercepts[at], self.lower[at], self.upper[at])))
        return groups

    def log_probability(self, theta: Floats, scores: Ints) -> Floats:
        """Of one score on each item."""
        z = theta @ self.slopes.T
        if len(self._families) == 1:
            return self._families[0][1].log_probability(z, scores)
        logarithms = np.empty(z.shape)
        for at, family in self._families:
            logarithms[..., at] = family.log_probability(z[..., at], scores[..., at])
        return logarithms

    def response(self, theta: Floats, scores: Ints) -> Response:
        """The same, with its derivatives in z = a·θ."""
        z = theta @ self.slopes.T
        if len(self._families) == 1:
            return self._families[0][1].response(z, scores)
        parts = np.empty((3, *z.shape))
        for at, family in self._families:
            parts[..., at] = family.response(z.take(at, axis=-1), scores.take(at, axis=-1))
        return Response(parts[0], parts[1], parts[2])

    def probabilities(self, theta: Floats) -> Floats:
        """Scores × ... × items. None is below TINY, not even of a score that an item lacks."""
        z = theta @ self.slopes.T
        probabilities = np.zeros((self.intercepts.shape[1] + 1, *z.shape))
        for at, family in self._families:
            probabilities[: family.categories, ..., at] = family.probabilities(z[..., at])
        probabilities += TINY
        return probabilities

    def expected_scores(self, theta: Floats) -> Floats:
        probabilities = self.probabilities(theta)
        return np.tensordot(np.arange(len(probabilities), dtype=float), probabilities, axes=1)

    def information_weights(self, theta: Floats) -> Floats:
        """Each item's w, where its information matrix is w·aa'."""
        z = theta @ self.slopes.T
        weights = np.empty(z.shape)
        for at, family in self._families:
            weights[..., at] = family.information(z[..., at])
        if self.discount:
            weights *= self._undiscounted_share(theta, weights * (self.slopes**2).sum(axis=1))
        return weights

    def information(self, theta: Floats) -> Floats:
        """Each item's Fisher information; with several dimensions, the trace of its matrix."""
        information: Floats = self.information_weights(theta) * (self.slopes**2).sum(axis=1)
        return information

    def information_matrix(self, theta: Floats) -> Floats:
        """The information matrix of all the items together, at one ability."""
        return (self.slopes.T * self.information_weights(theta)) @ self.slopes

    def wle_correction(self, theta: Floats) -> Floats:
        """Warm's J ÷ 2I of all the items together, in one dimension, however little I is."""
        z = theta @ self.slopes.T
        parts = np.empty((2, *z.shape))
        for at, family in self._families:
            parts[..., at] = family.wle_terms(z[..., at])
        shares = softmax(parts[0] + 2 * np.log(np.abs(self.slopes[:, 0])), axis=-1)
        correction: Floats = (shares * parts[1]) @ self.slopes[:, 0] / 2
        return correction

    def draw_scores(self, theta: Floats, uniforms: Floats) -> Ints:
        """Scores of an examinee at `theta`, by inverting one uniform number an item."""
        z = theta @ self.slopes.T
        scores = np.empty(z.shape, dtype=np.intp)
        for at, family in self._families:
            below = family.probabilities(z[..., at]).cumsum(axis=0)
            scores[..., at] = (below[:-1] <= uniforms[..., at]).sum(axis=0)
        return np.minimum(scores, self.top_scores)

    @property
    def parameter_rows(self) -> Floats:
        """Items × (slopes, intercepts, lower asymptote, upper asymptote)."""
        return np.column_stack([self.slopes, self.intercepts, self.lower, self.upper])

    def require_errors(self, purpose: str) -> Floats:
        """The `errors`, for a `purpose` that cannot do without them."""
        if self.errors is None:
            raise InputError(
                f"{purpose} needs the standard errors of the item parameters, and there are none",
                "give the items columns such as se_a and se_b, or name a table in"
                " pool.standard_errors",
            )
        return self.errors

    @property
    def error_covariance(self) -> Floats:
        """Items × parameters × parameters."""
        errors = np.moveaxis(self.require_errors("a covariance"), 0, -1)
        return errors @ errors.mT

    def perturbed(self, size: float) -> Bank:
        """Copies of the items end to end: with `size` times each error added, then subtracted."""
        shifts = np.multiply.outer([size, -size], self.require_errors("a perturbation"))
        rows = (self.parameter_rows + shifts).reshape(-1, shifts.shape[-1])
        copies = 2 * shifts.shape[1]
        slopes, intercepts = rows[:, : self.dimensions], rows[:, self.dimensions : -2]
        ordered = np.tile(self.ordered, copies)
        intercepts[ordered] = -np.sort(-intercepts[ordered])
        upper = rows[:, -1].clip(0, 1)
        lower = rows[:, -2].clip(0, upper)
        return Bank(np.tile(self.kinds, copies), slopes, intercepts, lower, upper)

    @cached_property
    def _one_error_off(self) -> Bank:
        return self.perturbed(1)

    def _undiscounted_share(self, theta: Floats, information: Floats) -> Floats:
        """How much of each item's `information` counts under the `discount`.

        Its standard error comes from whole errors added and subtracted. A derivative would miss
        that an error in difficulty lowers the information at its peak, whichever its sign.
        """
        copies = 2 * len(self.require_errors("a discount"))
        shape = (*information.shape[:-1], copies, len(self))
        changes = self._one_error_off.information(theta).reshape(shape) - information[..., None, :]
        error = np.sqrt((changes**2).sum(axis=-2) / 2)
        share: Floats = information / (information + self.discount * error + TINY)
        return share
