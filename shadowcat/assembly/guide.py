"""Keeps the forms of each part, taken together, close to the best that the pool can give them.

Forms of one part can be evened out almost perfectly, so the worst ends near their average. But
swaps that only help the worst form scatter the best items among the wrong parts, and that average
does not recover. So a swap with the pool or with another part is also judged as the relaxation
would judge it: by the prices of its items, and by the loss of each part's average form.
"""

from collections.abc import Callable

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.initial_forms import MeanForm
from shadowcat.assembly.swaps import SIGNS, Swaps, with_nothing

_AVERAGE_WEIGHT = 20
"""How many times as much an excess counts if all the forms of a part have it."""
_PRICE_WEIGHT = 1.5
_MANY_SETS = 10
"""With fewer, forms are harder to even out, and the guide begins more weakly."""
_WEAKEST = 0.003
_WITH_POOL = 0.3
_AT_RANDOM = 0.5
"""The odds that a partner is any form of another lagging part, against one that holds items which
the first values more."""


class PartGuide:
    """A part lags while its average form's loss is above the `floor`."""

    def __init__(self, batch: Batch, mean: MeanForm, floor: float, scale: float) -> None:
        self._batch = batch
        self._costs = mean.reduced_costs
        self._floor = floor
        self._scale = scale
        self._worth = np.array(
            [part.followers @ own for part, own in zip(batch.parts, mean.worth, strict=True)]
        )
        self._part_of = np.arange(batch.forms) % len(batch.parts)
        self._strength = min((batch.sets / _MANY_SETS) ** 2, 1.0)

    @staticmethod
    def suits(batch: Batch) -> bool:
        """A target is met by many sets of items, so that none has a price."""
        has_targets = any(part.objective.target is not None for part in batch.parts)
        return batch.sets > 1 and len(batch.parts) > 1 and not has_targets

    def charge(
        self, forms: Bools, involved: list[int], items: Ints
    ) -> Callable[[Swaps, Ints], Floats] | None:
        """What to add to the excess of moves among these items. Nothing, within one part."""
        numbers = self._part_of[involved]
        if len(set(numbers)) < len(numbers):
            return None
        sets = self._batch.sets
        parts = [self._batch.parts[number] for number in numbers]
        signs = SIGNS[: len(numbers)]
        averages = [self._average(forms, number) for number in numbers]
        features = [with_nothing(part.led_features[items]) / sets for part in parts]
        worth = with_nothing(self._worth[numbers][:, items].T @ signs[:, None])

        def of_moves(swaps: Swaps, moves: Ints) -> Floats:
            charged = -_PRICE_WEIGHT * self._scale * swaps.shifts(worth, moves)[:, 0]
            for part, sign, average, own in zip(parts, signs, averages, features, strict=True):
                pieces = part.objective.pieces(average + sign * swaps.shifts(own, moves))
                charged += _AVERAGE_WEIGHT * sets * ((pieces - self._floor).clip(0) ** 2).sum(1)
            return self._strength * charged

        return of_moves

    def adapt(self, forms: Bools, loss: float) -> None:
        """Give way while more of the worst `loss` is due to uneven forms than to their averages."""
        average = self._average_losses(forms).max()
        factor = 0.96 if loss - average > average - self._floor else 1.1
        self._strength = min(max(self._strength * factor, _WEAKEST), 1.0)

    def pick_forms(self, forms: Bools, rng: np.random.Generator) -> list[int]:
        """Any form of a lagging part, most often with one of another part. None if no part lags."""
        lags = (self._average_losses(forms) > self._floor)[self._part_of]
        if not lags.any():
            return []
        first = int(rng.choice(np.flatnonzero(lags)))
        own = self._part_of[first]
        holders, columns = np.divmod(np.flatnonzero(forms), forms.shape[1])
        gains = self._costs[own, columns] - self._costs[self._part_of[holders], columns]
        misplaced = np.bincount(holders, gains.clip(0), len(forms))
        others = lags & (self._part_of != own)
        odds = misplaced / (misplaced.sum() or 1) + _AT_RANDOM * others / (others.sum() or 1)
        if rng.random() < _WITH_POOL or not odds.any():
            return [first]
        return [first, int(rng.choice(len(odds), p=odds / odds.sum()))]

    def wanted_elsewhere(self, form: int) -> Ints:
        """The columns that are worth more to another part than to this form's, or too little."""
        best = self._costs.max(axis=0).clip(0)
        return np.flatnonzero(self._costs[self._part_of[form]] < best - 1e-9 * self._scale)

    def _average_losses(self, forms: Bools) -> Floats:
        parts = enumerate(self._batch.parts)
        return np.array([p.objective.pieces(self._average(forms, at)).max() for at, p in parts])

    def _average(self, forms: Bools, part: int) -> Floats:
        own = forms[part :: len(self._batch.parts)]
        return np.asarray(self._batch.parts[part].totals(own).mean(axis=0))
