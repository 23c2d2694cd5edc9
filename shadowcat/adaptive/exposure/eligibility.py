"""One examinee's side of exposure control."""

from __future__ import annotations

import base64
from typing import NamedTuple

import numpy as np

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.control import Place
from shadowcat.adaptive.exposure.ledger import NOTHING, Ledger, Reservation
from shadowcat.adaptive.exposure.seen_enemies import enemies_of
from shadowcat.arrays import Floats
from shadowcat.irt.belief import Belief

_KEPT_PLACES, _OVER_THE_CEILING = 16, 64
"""How many of the one a shadow test takes before it takes one of what weighs next more."""


class Penalties(NamedTuple):
    """What a shadow test should avoid, as a whole-number weight for each column."""

    weights: Floats
    kept: float
    """The least weight of what is kept for waiting sessions."""
    ceiling: float
    """The least weight of what is at the ceiling, or was seen before."""
    provisional: bool
    """Whether they make way for other waiting sessions only while this one waits too."""


class Eligibility:
    """What one test should avoid, and its entries in the ledger.

    `exclude` names items to avoid. If the examinee has `seen` them, their enemies are avoided too.
    """

    def __init__(self, design: Design, token: str, exclude: list[str], seen: bool) -> None:
        self._design, self._exposure = design, design.exposure
        self.token, self.exclude = token, exclude
        self._unwanted = np.zeros(len(design.columns), dtype=bool)
        self._enemies = np.zeros(len(design.columns), dtype=bool)
        if exclude:
            columns = design.columns.of_items(exclude)
            self._unwanted[columns] = True
            if seen:
                field_ids = design.seeding.items if design.seeding else None
                self._enemies = enemies_of(columns, design.blueprint, field_ids)
        self._losers = np.zeros(design.exposure.drawn.shape, dtype=bool)
        self._used: dict[int, int] = {}
        """The position at which each item and passage was first shown."""
        self._shown = np.zeros(len(design.blueprint.columns))
        self._uncounted: list[int] = []
        self.reservation = NOTHING._replace(waiting=True)
        self._place: Place | None = None
        """Where the test stood when its penalties were last worked out."""

    @property
    def unwanted_on_trial(self) -> set[int]:
        """The field-test items that were seen before, or are enemies of what was."""
        field_ids = (self._unwanted | self._enemies)[len(self._shown) :]
        return set(np.flatnonzero(field_ids).tolist())

    def draw(self, ledger: Ledger, rng: np.random.Generator) -> None:
        self._losers = self._exposure.draw(ledger, rng)

    @property
    def lottery(self) -> str:
        """The outcome of the draw, as text."""
        return base64.b64encode(np.packbits(self._losers).tobytes()).decode()

    @lottery.setter
    def lottery(self, text: str) -> None:
        bits = np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8))
        self._losers = bits[: self._losers.size].reshape(self._losers.shape).astype(bool)

    def is_behind(self, ledger: Ledger, belief: Belief) -> bool:
        """Whether others have moved the counts, or the test has entered another context."""
        exposure = self._exposure
        if self._place is None:
            return exposure.active or bool(self.exclude)
        if exposure.has_ceiling and ledger.last_mover != self.token:
            return True
        return exposure.has_contexts and self._place_of(belief) != self._place

    def _place_of(self, belief: Belief) -> Place:
        ability = belief.estimate.composite(self._design.direction)
        return self._exposure.place(ability, len(belief.items) + 1)

    def penalties(self, ledger: Ledger, belief: Belief) -> Penalties:
        """From least to most: losing the lottery, being an enemy of what was seen, being kept for
        waiting sessions or for later positions, the ceiling, and having been seen.
        """
        exposure = self._exposure
        if self._place is None or exposure.has_contexts:
            self._place = self._place_of(belief)
        weights = np.zeros(len(self._unwanted))
        weights[: exposure.width] = exposure.losing(self._losers, self._place)
        # More than a whole test of the lesser penalties, each item with a passage of its own.
        step = 2.0 * self._design.blueprint.lengths[1] + 1
        if self.exclude and self._enemies.any():
            weights[self._enemies] = 2
            step *= 2
        ceiling, crowded, waiting = step, 0.0, self.reservation.waiting
        if exposure.has_ceiling:
            columns, full, kept = exposure.ceiling.pressure(ledger, self.reservation)
            crowded = kept.max(initial=0)
            ceiling *= _KEPT_PLACES * (crowded + exposure.has_stages) or 1
            if exposure.has_stages:
                weights[: exposure.width] += step * exposure.too_early(ledger, self._place, waiting)
            weights[columns] = np.where(full, ceiling * full, weights[columns] + step * kept)
        if self.exclude:
            weights[self._unwanted] += ceiling * _OVER_THE_CEILING
        weights[list(self._used)] = 0
        return Penalties(weights[: exposure.width], step, ceiling, waiting and bool(crowded))

    def show(self, column: int, position: int) -> list[int]:
        """Note an item as shown. Returns it, and its passage the first time."""
        columns = [column]
        if column < len(self._design.pool):
            passage = self._design.blueprint.columns.passage_of.item(column)
            if passage >= 0 and passage not in self._used:
                columns.append(passage)
            for each in columns:
                self._used[each] = position
                self._shown[each] = 1
        self._uncounted += columns
        return columns

    def sit(self, ledger: Ledger) -> None:
        """Count the session among the examinees, at its first answer."""
        others_moved = ledger.last_mover != self.token
        self._count(ledger, examinees=1)
        self.reservation = NOTHING
        ledger.reserve(self.token, NOTHING)
        if others_moved or ledger.waiting.any():
            self._place = None

    def _count(self, ledger: Ledger, examinees: int = 0) -> None:
        ledger.examinees += examinees
        if self._exposure.has_stages:
            shown = {column: at for column, at in self._used.items() if column in self._uncounted}
            self._exposure.count_stages(ledger, shown, examinees)
        for column in self._uncounted:
            ledger.given[column] += 1
        self._uncounted.clear()

    def enter(self, ledger: Ledger, shadow: Floats | None) -> None:
        """Count what has been shown, and reserve what is still to come."""
        exposure = self._exposure
        if self.reservation.waiting:
            self.reservation = Reservation(exposure.ceiling.entailed(self._uncounted[0]), True)
        else:
            self._count(ledger)
            if exposure.has_ceiling and shadow is not None:
                planned = shadow[: exposure.width] > self._shown
                self.reservation = Reservation(planned.nonzero()[0], False)
        ledger.reserve(self.token, self.reservation)

    def rejoin(self, ledger: Ledger, shadow: Floats | None, sat: bool) -> None:
        """Enter a resumed session, which is counted whole if the ledger does not know it."""
        if sat and self.token not in ledger.reservations:
            self._count(ledger, examinees=1)
        elif sat:
            self._uncounted.clear()
        self.reservation = NOTHING._replace(waiting=not sat)
        self.enter(ledger, shadow)

    def finish(self, ledger: Ledger, belief: Belief) -> None:
        ledger.release(self.token)
        if self._exposure.active and not self.reservation.waiting:
            ability = belief.estimate.composite(self._design.direction)
            self._exposure.learn(ledger, self._losers, self._used, ability)
        self.reservation = NOTHING
