"""The ceiling that makes the exposure cap a guarantee, also among people who sit together.

Each session under way reserves its shadow test. A new shadow test may use what the session already
holds, and what has room after all showings and other reservations. So every session always holds a
way to finish under the ceiling.

A session with no answer may never be sat, so it must not raise the ceiling, and cannot reserve a
whole test under it. Its first item takes one of that item's spare places.
"""

import math
from typing import NamedTuple

import numpy as np

from shadowcat.adaptive.exposure.ledger import NOTHING, Ledger, Reservation
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint

SPARE = 2
"""How many examinees beyond the cap may see an item. Without a few, the first could see none."""
_GRADE = 0.02
"""A column that is over its limit rises one grade for each such share of examinees over."""
_CROWDING = 1.5
"""How many times the mean number of waiting sessions may begin with one item or passage."""


class Pressure(NamedTuple):
    """The columns near their limit, each with 0 if it may be taken and else a grade from 1.

    Where the blueprint leaves no way round, the grades spread the excess.
    """

    columns: Ints
    full: Floats
    """One more showing could pass the ceiling."""
    kept: Floats
    """Its last places are kept for sessions that wait with it as their first item."""


class Ceiling:
    """`caps` are the highest rate of each count in a ledger; 1 where there is no cap."""

    def __init__(self, blueprint: Blueprint, caps: Floats) -> None:
        self._caps = caps
        self._capped = caps < 1
        self._rates = np.where(self._capped, caps, 1e9)
        """The caps, with no limit in reach where there is none."""
        self._columns = columns = blueprint.columns
        self._groups: dict[int, list[int]] = {}
        """For each column under an all-or-none rule, the columns that come with it."""
        for group in blueprint.all_or_none_groups():
            for column in group:
                self._groups.setdefault(column, []).extend(group)
        is_block = np.zeros(len(caps), dtype=bool)
        is_block[columns.items] = columns.passage_of < 0
        is_block[columns.passages] = True
        self._blocks = np.flatnonzero(is_block & self._capped)
        """The passages and stand-alone items."""

    def limits(self, examinees: Floats | float) -> Floats:
        """The count that each may have reached after so many examinees."""
        limits: Floats = self._caps * examinees + SPARE
        return limits

    def entailed(self, shown: list[int]) -> Ints:
        """What a test that begins with these must show: their passages, and any group whole."""
        columns = list(shown)
        for column in columns:
            passage = self._columns.passage_of.item(column) if self._columns.is_item(column) else -1
            columns += {passage, *self._groups.get(column, ())}.difference(columns, [-1])
        return np.array(columns)

    def _room(self, ledger: Ledger, waiting: bool) -> Floats:
        """How many more sessions may take each column. One that is `waiting` counts itself."""
        room: Floats = self._rates * (ledger.other_examinees + (ledger.examinees + waiting))
        room += SPARE
        if ledger.allowance is not None:
            room = np.minimum(room, np.where(self._capped, ledger.allowance, np.inf))
        return room - ledger.given - ledger.reserved

    def pressure(self, ledger: Ledger, own: Reservation) -> Pressure:
        """What is near its limit for the session with this reservation, which the ledger has."""
        room = self._room(ledger, own.waiting)
        if own.waiting:
            waiting = ledger.waiting.copy()
            waiting[own.columns] -= 1
            columns = ((room < 1) | (waiting > 0) & self._capped).nonzero()[0]
            room = room[columns]
            kept = self._crowding(waiting, columns, np.floor(room)) if waiting.any() else 0 * room
        else:
            # A session keeps what it has reserved, unless that column is overbooked.
            room[own.columns] += np.where(room[own.columns] < 0, 1, np.inf)
            columns = (room < 1 + SPARE).nonzero()[0]
            room = room[columns]
            waiting = np.minimum(ledger.waiting[columns], SPARE)
            kept = np.sign(waiting) * (room - waiting < 1)
        examinees = ledger.other_examinees[columns] + (ledger.examinees + own.waiting)
        step = np.maximum(_GRADE * examinees, 1)
        return Pressure(columns, (room < 1) * (1 + (1 - room) // step), kept)

    def levels(self, ledger: Ledger, waiting: bool, columns: Ints) -> list[int]:
        """For columns that a session does not hold: 0 if free, 1 if kept and 2 if full."""
        near, full, kept = self.pressure(ledger, NOTHING._replace(waiting=waiting))
        level = dict(zip(near.tolist(), np.where(full, 2, kept > 0).tolist(), strict=True))
        return [level.get(column, 0) for column in columns.tolist()]

    def _crowding(self, waiting: Floats, columns: Ints, room: Floats) -> Floats:
        """How crowded some columns are as a first item.

        While the spare places suffice, the ceiling holds whichever of the waiting sessions are
        sat. When more wait than that, their first items are spread evenly.
        """
        total = float(waiting[self._blocks].sum())
        most = max(SPARE, math.ceil(_CROWDING * total / max(len(self._blocks), 1)))
        allowed = np.minimum(
            room.clip(1, SPARE) + most - SPARE, self.limits(total + 1)[columns] // 1
        )
        grades: Floats = 1 + (waiting[columns] - allowed) // max(_GRADE * total, 1)
        return grades.clip(0)
