"""The parameters of a set of items, of any mix of models, and their curves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from shadowcat.arrays import Floats, Ints
from shadowcat.irt.families import FAMILIES, NEVER, Family, Kind, Response

_FLAT = 1e-30
"""A slope that is as good as none, and can still be divided by."""


@dataclass(frozen=True, eq=False)
class Bank:
    """Item parameters in slope-intercept form, one row an item.

    `theta` is one ability vector, or several with dimensions last. Results have items last.
    """

    kinds: Ints
    slopes: Floats
    """Items × dimensions."""
    intercepts: Floats
    """Items × steps; NaN past an item's highest score."""
    lower: Floats
    upper: Floats

    def __len__(self) -> int:
        return len(self.kinds)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bank, tuple(getattr(self, field.name) for field in fields(self))

    def take(self, items: Ints | Sequence[int]) -> Bank:
        at = np.asarray(items, dtype=np.intp)
        slopes, intercepts = self.slopes.take(at, axis=0), self.intercepts.take(at, axis=0)
        return Bank(self.kinds[at], slopes, intercepts, self.lower[at], self.upper[at])

    @property
    def exact(self) -> Bank:
        """These items with their parameters taken as known, whatever their standard errors."""
        return self

    @property
    def dimensions(self) -> int:
        return int(self.slopes.shape[1])

    @cached_property
    def loadings(self) -> Floats:
        """The slopes as dimensions × items."""
        return self.slopes.T.copy()

    @cached_property
    def top_scores(self) -> Ints:
        counts: Ints = (~np.isnan(self.intercepts)).sum(axis=1)
        return counts

    @cached_property
    def turns(self) -> Floats:
        """Items × steps: about where, in z = a·θ, each step's curve turns."""
        steps = np.arange(1, self.intercepts.shape[1] + 1)
        turns: Floats = -self.intercepts / np.where(
            self.kinds[:, None] == Kind.PARTIAL_CREDIT, steps, 1
        )
        return turns

    @cached_property
    def logistic_slopes(self) -> Floats:
        """Items × dimensions: the slopes of logistic curves that turn as sharply as these do."""
        steps = np.maximum(np.sqrt(self.top_scores), self.top_scores / 2)
        factor = np.where(self.kinds == Kind.PARTIAL_CREDIT, steps, 1.0)
        factor[self.kinds == Kind.NORMAL_OGIVE] = 1.7
        slopes: Floats = self.slopes * factor[:, None]
        return slopes

    @cached_property
    def steepness(self) -> Floats:
        """Of each item: none of its curves changes much over less than the inverse."""
        lengths: Floats = np.linalg.norm(self.logistic_slopes, axis=1)
        return lengths

    def steepness_under(self, covariance: Floats) -> Floats:
        """Each item's steepness, with ability in the deviations of this covariance."""
        slopes = self.logistic_slopes
        lengths: Floats = np.sqrt(np.abs(((slopes @ covariance) * slopes).sum(axis=1)))
        return lengths

    @cached_property
    def corners(self) -> tuple[Floats, Floats]:
        """In one dimension, the abilities at which some curve turns, and each turn's width."""
        places, widths = [np.zeros(0)], [np.zeros(0)]
        for at, family in self._families:
            slopes = self.slopes[at, 0]
            found = family.corners() / np.copysign(np.maximum(np.abs(slopes), _FLAT), slopes)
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

    def every_response(self, theta: Floats) -> Response:
        """The same for every score, along a new first axis. Scores an item lacks get NEVER."""
        z = theta @ self.slopes.T
        parts = np.zeros((3, self.intercepts.shape[1] + 1, *z.shape))
        parts[0] = NEVER
        for at, family in self._families:
            parts[:, : family.categories, ..., at] = family.every_response(z[..., at])
        return Response(*parts)

    def probabilities(self, theta: Floats) -> Floats:
        """Scores × ... × items."""
        return self.every_response(theta).probability

    def expected_scores(self, theta: Floats) -> Floats:
        probabilities = self.probabilities(theta)
        return np.tensordot(np.arange(len(probabilities), dtype=float), probabilities, axes=1)

    def weights(self, theta: Floats) -> Floats:
        """Each item's w, where its information matrix is w·aa'."""
        z = theta @ self.slopes.T
        weights = np.empty(z.shape)
        for at, family in self._families:
            weights[..., at] = family.information(z[..., at])
        return weights

    def information(self, theta: Floats) -> Floats:
        """Each item's Fisher information; with several dimensions, the trace of its matrix."""
        information: Floats = self.weights(theta) * (self.slopes**2).sum(axis=1)
        return information

    def information_matrix(self, theta: Floats) -> Floats:
        """The information matrix of all the items together, at one ability."""
        return (self.slopes.T * self.weights(theta)) @ self.slopes

    def warm_correction(self, theta: Floats) -> Floats:
        """Warm's J ÷ 2I of all the items together, in one dimension, however little I is."""
        z, slopes = theta @ self.slopes.T, self.slopes[:, 0]
        parts = np.empty((2, *z.shape))
        for at, family in self._families:
            parts[..., at] = family.warm_terms(z[..., at])
        shares = softmax(parts[0] + 2 * np.log(np.abs(slopes)), axis=-1)
        correction: Floats = (shares * parts[1]) @ slopes / 2
        return correction

    def draw_scores(self, theta: Floats, uniforms: Floats) -> Ints:
        """Scores of an examinee at `theta`, by inverting one uniform number an item."""
        z = theta @ self.slopes.T
        scores = np.empty(z.shape, dtype=np.intp)
        for at, family in self._families:
            below = family.every_response(z[..., at]).probability.cumsum(axis=0)
            scores[..., at] = (below[:-1] <= uniforms[..., at]).sum(axis=0)
        return np.minimum(scores, self.top_scores)
