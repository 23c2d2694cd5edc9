"""The counts that exposure control keeps across examinees."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Floats, Ints

GIVEN, RESERVED, WAITING = ROWS = range(3)


class Reservation(NamedTuple):
    """The columns that one open session has a claim on."""

    columns: Ints
    waiting: bool
    """Whether the session has yet to answer. It then claims only its first item."""


NOTHING = Reservation(np.zeros(0, dtype=np.intp), waiting=False)
WAITING_FOR_NOTHING = NOTHING._replace(waiting=True)


class Tally(NamedTuple):
    """What some sessions did to their copy of a ledger."""

    examinees: int
    counts: Floats
    learned: tuple[Floats, Floats] | None
    """If that moved: the factor by which what had been learned faded, and what was added."""


class Earlier(NamedTuple):
    """A part of a ledger's counts that weighs less, or nothing, in the overlap that it steers."""

    use: Floats
    """Showings and reservations."""
    examinees: int
    weight: float


@dataclass(eq=False)
class Ledger:
    """Counts for each of a design's columns: items, passages, field-test items and forms.

    A session counts among the `examinees`, and its items as `given`, from its first answer.
    `learned` is replaced and never changed; its layout is the exposure method's.
    """

    counts: Floats
    """The rows `given`, `reserved` and `waiting`."""
    learned: Floats
    other_examinees: Floats
    """For each, the examinees of other versions that held it. The counts include theirs."""
    examinees: int = 0
    withdrawn: frozenset[int] = frozenset()
    """Items that no test may show from now on."""
    reservations: dict[str, Reservation] = field(default_factory=dict, repr=False)
    """By the tokens of open sessions."""
    opened: int = 0
    """How many sessions have begun, which tells apart those with the same seed."""
    last_mover: str | None = None
    """The token of the session that last changed the counts."""
    allowance: Floats | None = field(default=None, repr=False)
    """In a share of a parallel batch, the count that each may reach."""
    spare: Floats | None = field(default=None, repr=False)
    """In such a share, how far over its cap each may seem to be in each context."""
    earlier: Earlier | None = field(default=None, repr=False)
    """What all the shares of a batch start from, or what other versions have used."""

    @property
    def given(self) -> Floats:
        """How often each has been shown."""
        return self.counts[GIVEN, :]

    @property
    def reserved(self) -> Floats:
        """How many sessions under way have each in their shadow test, and have yet to show it."""
        return self.counts[RESERVED, :]

    @property
    def waiting(self) -> Floats:
        """How many sessions with no answer yet begin with each."""
        return self.counts[WAITING, :]

    def own_use(self, columns: slice) -> Floats:
        """How often some columns have been shown, with the `earlier` part at its weight."""
        if self.earlier is None:
            return self.given[columns]
        return self.given[columns] - (1 - self.earlier.weight) * self.earlier.use[columns]

    def copy(self) -> Ledger:
        reservations = self.reservations.copy()
        return replace(self, counts=self.counts.copy(), reservations=reservations, last_mover=None)

    def open(self) -> None:
        self.opened += 1

    def count(self, shown: list[int], examinees: int) -> None:
        self.examinees += examinees
        for column in shown:
            self.counts[GIVEN, column] += 1

    def stop_waiting(self, token: str) -> None:
        """End a session's wait. It has to look at the counts afresh, unless it is alone."""
        alone = self.last_mover == token
        self.reserve(token, NOTHING)
        if not alone or self.waiting.any():
            self.last_mover = None

    def recognise(self, token: str, reservation: Reservation) -> None:
        """Name the session behind a reservation that the counts already include."""
        self.reservations[token] = reservation

    def reserve(self, token: str, reservation: Reservation) -> None:
        """Replace a session's reservation."""
        self.release(token)
        self.counts[WAITING if reservation.waiting else RESERVED][reservation.columns] += 1
        self.reservations[token] = reservation

    def release(self, token: str) -> None:
        columns, waiting = self.reservations.pop(token, NOTHING)
        self.counts[WAITING if waiting else RESERVED][columns] -= 1
        self.last_mover = token

    def add(self, tally: Tally) -> None:
        """Count what was done on a copy, as if it had happened after all that is counted here."""
        self.examinees += tally.examinees
        self.counts += tally.counts
        if tally.learned is not None:
            self.learned = self.learned * tally.learned[0] + tally.learned[1]
        self.last_mover = None
