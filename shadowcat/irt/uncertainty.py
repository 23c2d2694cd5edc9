"""Item parameters that are themselves estimates, and what follows from their errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.irt.bank import Bank
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.families import TINY, Kind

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
        kinds, intercepts = (
            np.tile(self.bank.kinds, len(lengths) * len(self.moves)),
            rows[:, size:-2],
        )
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

    def widened(self, estimate: Estimate, scores: Ints) -> Estimate:
        """An estimate from `scores` on all these items, with their errors added to its own.

        A move changes the log likelihood's gradient, and the estimate by its covariance times
        that change (Cheng and Yuan, 2010).
        """
        nudged = self._moved(_NUDGE, -_NUDGE)
        slope = nudged.response(estimate.vector, np.tile(scores, 2 * len(self.moves))).slope
        up, down = (slope[:, None] * nudged.slopes).reshape(2, -1, nudged.dimensions)
        shifts = (up - down) / (2 * _NUDGE) @ estimate.covariance
        return estimate._replace(covariance=estimate.covariance + shifts.T @ shifts)


@dataclass(frozen=True, eq=False)
class DiscountedBank(Bank):
    """A bank that promises less information from the items whose parameters are less sure.

    Information I with standard error s counts as I / (1 + discount × s / I): about I less
    `discount` standard errors, but never negative. Probabilities are untouched.
    """

    uncertainty: Uncertainty
    discount: float

    @classmethod
    def of(cls, uncertainty: Uncertainty, discount: float) -> DiscountedBank:
        bank = uncertainty.bank
        parts = bank.kinds, bank.slopes, bank.intercepts, bank.lower, bank.upper
        return cls(*parts, uncertainty, discount)

    def __reduce__(self) -> tuple[object, ...]:
        return DiscountedBank.of, (self.uncertainty, self.discount)

    def take(self, items: Ints | Sequence[int]) -> Bank:
        return self.of(self.uncertainty.take(items), self.discount)

    def weights(self, theta: Floats) -> Floats:
        weights = super().weights(theta)
        information = weights * (self.slopes**2).sum(axis=1)
        error = self.uncertainty.information_error(theta, information)
        kept: Floats = information / (information + self.discount * error + TINY)
        return weights * kept
