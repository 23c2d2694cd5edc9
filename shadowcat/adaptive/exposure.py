"""Exposure control: the eligibility lottery, and the ceiling that makes the cap a guarantee."""

from __future__ import annotations

import numpy as np

from shadowcat.adaptive.ledger import Ledger
from shadowcat.adaptive.settings import ExposureSettings
from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint

SPARE = 2
"""How many examinees beyond the cap may see an item. Without a few, the first could see none."""
_GRADE = 0.02
"""Items over the ceiling weigh one step more for each such step of excess rate."""


class Exposure:
    """Which columns an examinee's tests should avoid, as penalties for the search."""

    def __init__(self, blueprint: Blueprint, settings: ExposureSettings, forced: Ints) -> None:
        self.active = settings.method != "none" and settings.max_rate < 1
        self.caps = np.full(len(blueprint.ids), settings.max_rate if self.active else 1.0)
        self.caps[forced] = 1.0
        self._heavy = 2.0 * blueprint.lengths[1] + 1
        # An item cannot be seen more often than its passage, so the passage's draw is enough.
        self._drawn = self.caps < 1
        inside = np.flatnonzero(blueprint.passage_of >= 0)
        self._drawn[inside] = self.caps[inside] < self.caps[blueprint.passage_of[inside]]

    def new_ledger(self) -> Ledger:
        return Ledger(np.zeros(len(self.caps)), np.zeros((2, len(self.caps))))

    def limits(self, examinees: int) -> Floats:
        """The count that each column may have reached after so many examinees."""
        limits: Floats = self.caps * examinees + SPARE
        return limits

    def draw(self, ledger: Ledger, rng: np.random.Generator) -> Bools:
        """The columns that lose the lottery (van der Linden and Veldkamp, 2004).

        Each is eligible with probability cap ÷ its rate of use when eligible.
        """
        eligible, used = ledger.learned
        losers: Bools = (rng.random(len(used)) * used > self.caps * eligible) & self._drawn
        return losers

    def is_full(self, ledger: Ledger, column: int) -> bool:
        """Whether showing this column once more would pass the ceiling."""
        if column in ledger.withdrawn:
            return True
        count, cap = ledger.given.item(column) + 1, self.caps.item(column)
        shared_out = ledger.allowance is not None and cap < 1 and count > ledger.allowance[column]
        return bool(shared_out or count > cap * ledger.examinees + SPARE)

    def penalties(self, ledger: Ledger, ineligible: Bools, unwanted: Ints) -> Floats:
        """1 for losing the lottery, and more than a whole test of those at the ceiling.

        Where the blueprint leaves no way round the ceiling, the grading spreads the excess.
        """
        excess = ledger.given + 1 - self.limits(ledger.examinees)
        full = excess > 0
        if ledger.allowance is not None:
            full |= (ledger.given >= ledger.allowance) & (self.caps < 1)
        penalties = ineligible.astype(float)
        grades = np.floor(excess[full].clip(0) / max(_GRADE * ledger.examinees, 1))
        penalties[full] = self._heavy * (1 + grades)
        if len(unwanted) or ledger.withdrawn:
            penalties[unwanted] += self._heavy * 64
            penalties[list(ledger.withdrawn)] += self._heavy * 4096
        return penalties

    def learn(self, ledger: Ledger, ineligible: Bools, used: Ints) -> None:
        """Count a finished test. What it used was in effect eligible."""
        eligible = ~ineligible
        eligible[used] = True
        ledger.learned[0] += eligible
        ledger.learned[1, used] += 1
