"""The items that are to be estimated, of any mix of models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.calibration.item_priors import ItemPriors
from shadowcat.calibration.item_sets import ItemSet
from shadowcat.files.item_models import ItemModel
from shadowcat.irt.bank import Bank
from shadowcat.irt.families import FAMILIES


@dataclass(frozen=True, eq=False)
class NewItems:
    """Their *values* are items × (a, d1, d2, ..., and c if any item guesses), with d = −ab.

    A step past an item's top score is NaN.
    """

    models: Sequence[ItemModel]
    tops: Ints
    priors: ItemPriors
    slopes: Floats
    """Each slope that its model fixes. Of the others, the sign that the sampler keeps."""
    upper: Floats
    """The upper asymptotes, which are never estimated."""

    @classmethod
    def of(
        cls, models: Sequence[ItemModel], tops: Ints, priors: ItemPriors, rasch_slope: float = 1.0
    ) -> NewItems:
        """`priors` have one intercept an item."""
        slopes = np.array([1.0 if model.has_slope else rasch_slope for model in models])
        return cls(models, tops, priors.with_steps(tops), slopes, np.ones(len(models)))

    def __len__(self) -> int:
        return len(self.models)

    @property
    def categories(self) -> int:
        return int(self.tops.max()) + 1

    @cached_property
    def guesses(self) -> Bools:
        return np.array([model.guesses for model in self.models])

    @cached_property
    def estimated(self) -> Bools:
        """Which of the values are estimated."""
        slopes = [model.has_slope for model in self.models]
        steps = np.arange(1, self.categories) <= self.tops[:, None]
        return np.column_stack([slopes, steps, *[self.guesses] * bool(self.guesses.any())])

    def sets(self, counts: Ints, sampled: bool) -> list[ItemSet]:
        """`counts` are of each score, as scores × items."""
        members: dict[tuple[ItemModel, int], list[int]] = {}
        for at, kind in enumerate(zip(self.models, self.tops.tolist(), strict=True)):
            members.setdefault(kind, []).append(at)
        sets = []
        for (model, top), positions in members.items():
            items = np.array(positions)
            constants = self.slopes[items], self.upper[items], self.priors.take(items)
            sets.append(ItemSet(model, items, counts[: top + 1, items], *constants, sampled))
        return sets

    def values(self, sets: Sequence[ItemSet], parts: Sequence[Floats]) -> Floats:
        """From the values of each set."""
        values = np.full((*parts[0].shape[:-2], *self.estimated.shape), np.nan)
        values[..., self.categories :] = 0
        for own, part in zip(sets, parts, strict=True):
            values[..., own.items[:, None], own.columns] = part
        return values

    def bank(self, values: Floats) -> Bank:
        kinds = np.array([FAMILIES.index(model.family) for model in self.models])
        steps = values[:, 1 : self.categories]
        sums = np.array([[model.family.sums_steps] for model in self.models])
        lower = np.where(self.guesses, values[:, -1], 0.0)
        intercepts = np.where(sums, steps.cumsum(axis=1), steps)
        return Bank(kinds, values[:, :1], intercepts, lower, self.upper)


def values_of(bank: Bank) -> Floats:
    """Items × (a, d1, d2, ...) of a bank in one dimension."""
    return np.column_stack([bank.slopes, _steps(bank, bank.intercepts)])


def errors_of(bank: Bank) -> Floats:
    """Items × (a, d1, d2, ...) × the bank's independent errors."""
    errors = bank.require_errors("a prior")
    moves = np.concatenate([errors[..., :1], _steps(bank, errors[..., 1:-2])], axis=-1)
    return np.moveaxis(np.where(np.isnan(values_of(bank)), 0, moves), 0, -1)


def _steps(bank: Bank, intercepts: Floats) -> Floats:
    sums = bank.by_family(lambda family: family.sums_steps)[:, None]
    return np.where(sums, np.diff(intercepts, prepend=0), intercepts)
