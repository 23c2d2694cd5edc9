"""The a-stratified method, with strata blocked on difficulty (Chang, Qian and Ying, 2001)."""

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.irt.bank import Bank
from shadowcat.irt.belief import Belief


class Stratified:
    """Gains that give items of low slope first, each matched to the ability on difficulty.

    As in van der Linden and Chang's (2003) shadow test, every item of the current stratum outranks
    every other, so others are used only to meet the blueprint.
    """

    def __init__(self, bank: Bank, strata: int) -> None:
        strength = np.linalg.norm(bank.slopes, axis=1)
        self._directions = bank.slopes / strength.clip(1e-9)[:, None]
        self._difficulties = np.nanmean(bank.step_locations, axis=1) / strength.clip(1e-9)
        block = self._difficulties.argsort().argsort() // strata
        stratum = np.lexsort([strength, block]).argsort() % strata
        self._bonuses = (stratum == np.arange(strata)[:, None]).astype(float)

    def __call__(self, gains: Floats, belief: Belief, share_given: float) -> Floats:
        mismatch = np.abs(self._directions @ belief.theta - self._difficulties)
        stage = min(int(share_given * len(self._bonuses)), len(self._bonuses) - 1)
        matches: Floats = self._bonuses[stage] + 1 / (1 + mismatch)
        return matches
