"""Ways to reshape the gains so that items the criterion would pass over get used."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shadowcat.adaptive.settings import ExposureSettings
from shadowcat.arrays import Floats
from shadowcat.irt.bank import Bank
from shadowcat.irt.belief import Belief

Lift = Callable[[Floats, Belief, float], Floats]
"""Takes the gains, the belief, and the share of the test already given."""


class Progressive:
    """Chance gives way to the criterion as the test goes on (Revuelta and Ponsoda, 1998).

    Each item's random part is drawn once for an examinee.
    """

    def __init__(self, bank: Bank, settings: ExposureSettings) -> None:
        self._acceleration = settings.acceleration

    def __call__(self, gains: Floats, belief: Belief, progress: float) -> Floats:
        weight = progress**self._acceleration
        lifted: Floats = weight * gains + (1 - weight) * float(gains.max()) * belief.noise
        return lifted


class Stratified:
    """Weak items first, matched on difficulty, within strata of slope blocked on difficulty.

    Chang, Qian and Ying (2001), in a shadow test as van der Linden and Chang (2003) do it: every
    item of the current stratum outranks every other, so others are used only for the blueprint.
    """

    def __init__(self, bank: Bank, settings: ExposureSettings) -> None:
        strength = np.linalg.norm(bank.slopes, axis=1)
        self._directions = bank.slopes / strength.clip(1e-9)[:, None]
        self._difficulties = np.nanmean(bank.turns, axis=1) / strength.clip(1e-9)
        block = self._difficulties.argsort().argsort() // settings.strata
        stratum = np.lexsort([strength, block]).argsort() % settings.strata
        self._bonuses = (stratum == np.arange(settings.strata)[:, None]).astype(float)

    def __call__(self, gains: Floats, belief: Belief, progress: float) -> Floats:
        mismatch = np.abs(self._directions @ belief.theta - self._difficulties)
        stage = min(int(progress * len(self._bonuses)), len(self._bonuses) - 1)
        lifted: Floats = self._bonuses[stage] + 1 / (1 + mismatch)
        return lifted


LIFTS: dict[str, Callable[[Bank, ExposureSettings], Lift]] = {
    "a-stratified": Stratified,
    "progressive": Progressive,
    "progressive-restricted": Progressive,
}
