"""Item parameters that are themselves estimates, and what follows from their errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.errors import InputError
from shadowcat.irt.bank import Bank
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.families import TINY, Kind
from shadowcat.irt.posterior import Posterior
from shadowcat.irt.tables import Tables

USUAL_DISCOUNT = 1.0
_NUDGE = 1e-4
"""In standard errors: the step of a numerical derivative."""


def parameter_rows(bank: Bank) -> Floats:
    """Items × (slopes, intercepts, lower asymptote, upper asymptote)."""
    return np.column_stack([bank.slopes, bank.intercepts, bank.lower, bank.upper])


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The errors of a `bank`, as independent moves of one standard error each."""

    bank: Bank
    moves: Floats
    """Moves × `parameter_rows`."""

    def take(self, items: Ints | Sequence[int]) -> Uncertainty:
        return Uncertainty(self.bank.take(items), self.moves[:, np.asarray(items, dtype=np.intp)])

    @property
    def covariance(self) -> Floats:
        """Items × parameters × parameters."""
        return np.moveaxis(self.moves, 0, -1) @ np.moveaxis(self.moves, 0, -2)

    def _moved(self, *lengths: float) -> Bank:
        """The bank after each move taken at each length, one after another in a long bank."""
        rows = parameter_rows(self.bank) + np.multiply.outer(lengths, self.moves)
        rows, size = rows.reshape(-1, rows.shape[-1]), self.bank.dimensions
        kinds = np.tile(self.bank.kinds, len(lengths) * len(self.moves))
        intercepts = rows[:, size:-2]
        intercepts[kinds == Kind.GRADED] = -np.sort(-intercepts[kinds == Kind.GRADED])
        upper = rows[:, -1].clip(0, 1)
        return Bank(kinds, rows[:, :size], intercepts, rows[:, -2].clip(0, upper), upper)

    @cached_property
    def _either_way(self) -> Bank:
        return self._moved(1, -1)

    def information_error(self, theta: Floats, information: Floats) -> Floats:
        """The standard error of each item's `information` at `theta`.

        Whole moves, unlike derivatives, see that an error in difficulty lowers a peak either way.
        """
        shape = (*information.shape[:-1], 2 * len(self.moves), len(self.bank))
        changes = self._either_way.information(theta).reshape(shape) - information[..., None, :]
        error: Floats = np.sqrt((changes**2).sum(axis=-2) / 2)
        return error

    def widened(self, estimate: Estimate, scores: Ints, posterior: Posterior | None) -> Estimate:
        """An estimate from `scores` on all these items, with their errors added to its own.

        A move shifts the mean of a `posterior` by its covariance with the change in the log
        likelihood. It shifts a maximum by its error covariance times the change in the gradient.
        """
        nudged, repeated = self._moved(_NUDGE, -_NUDGE), np.tile(scores, 2 * len(self.moves))
        if posterior is None:
            slope = nudged.response(estimate.vector, repeated).slope
            pulls = (slope[:, None] * nudged.slopes) @ estimate.covariance
        else:
            heights = nudged.log_probability(posterior.nodes, repeated)
            pulls = (heights.T * posterior.weights) @ (posterior.nodes - estimate.vector)
        up, down = pulls.reshape(2, -1, nudged.dimensions)
        shifts = (up - down) / (2 * _NUDGE)
        return estimate._replace(covariance=estimate.covariance + shifts.T @ shifts)


@dataclass(frozen=True, eq=False)
class UncertainBank(Bank):
    """A bank with standard errors. With a `discount`, its less certain items promise less.

    Information I with standard error s counts as I / (1 + discount × s / I): about I less
    `discount` standard errors, but never negative. Probabilities are untouched.
    """

    uncertainty: Uncertainty
    discount: float

    @classmethod
    def of(cls, uncertainty: Uncertainty, discount: float) -> UncertainBank:
        bank = uncertainty.bank
        parts = bank.kinds, bank.slopes, bank.intercepts, bank.lower, bank.upper
        return cls(*parts, uncertainty, discount)

    def __reduce__(self) -> tuple[object, ...]:
        return UncertainBank.of, (self.uncertainty, self.discount)

    @property
    def exact(self) -> Bank:
        return self.uncertainty.bank

    @cached_property
    def robust(self) -> Tables:
        """The tables of this bank with its own discount, or else the usual one."""
        return Tables(self.of(self.uncertainty, self.discount or USUAL_DISCOUNT))

    def take(self, items: Ints | Sequence[int]) -> Bank:
        return self.of(self.uncertainty.take(items), self.discount)

    def weights(self, theta: Floats) -> Floats:
        weights = self.exact.weights(theta)
        if not self.discount:
            return weights
        information = weights * (self.slopes**2).sum(axis=1)
        error = self.uncertainty.information_error(theta, information)
        kept: Floats = information / (information + self.discount * error + TINY)
        return weights * kept


def uncertain(bank: Bank | None, setting: str) -> UncertainBank:
    """The bank, for a `setting` that cannot do without its standard errors."""
    if not isinstance(bank, UncertainBank):
        raise InputError(
            f"{setting} needs the standard errors of the item parameters, and there are none",
            "give the items columns such as se_a and se_b, or name a table in pool.standard_errors",
        )
    return bank
