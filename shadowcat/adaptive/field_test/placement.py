"""Uncalibrated items seeded among the others. They are not scored and meet no part of a rule."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.settings import FieldTestSettings
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Size
from shadowcat.errors import InputError, counted
from shadowcat.irt.bank import Bank


@dataclass(frozen=True, eq=False)
class FieldItems:
    """The items on trial."""

    ids: tuple[str, ...]
    passage_of: Ints
    """The column of the operational passage that each belongs to, or -1."""
    blocks: tuple[tuple[int, ...], ...]
    """What is given at one go: a single item, or all the items of a new passage."""
    pool_enemies: tuple[Ints, ...]
    field_enemies: tuple[frozenset[int], ...]
    top_scores: Ints
    bank: Bank | None = None
    """Parameters, if the table has any. Only the simulator uses them, to draw responses."""


class FieldTestPlan:
    """How many field-test items a test holds, and between which positions."""

    def __init__(
        self, items: FieldItems, settings: FieldTestSettings, blueprint: Blueprint
    ) -> None:
        self.items, self.count, self.first_column = items, settings.count, len(blueprint.columns)
        shortest = blueprint.lengths[0] + self.count
        self.first, self.last = settings.positions or (min(3, blueprint.lengths[0] + 1), shortest)
        if not self.first + self.count - 1 <= self.last <= shortest:
            raise InputError(
                f"field_test.positions is [{self.first}, {self.last}], for"
                f" {counted(self.count, 'item')} in tests of at least {shortest} in all",
                f"give a range of at least {self.count} positions that ends by {shortest}",
            )
        largest = max(map(len, items.blocks))
        if not largest <= self.count <= len(items.ids):
            raise InputError(
                f"field_test.count is {self.count}",
                f"give from {largest} (a new passage comes whole) to {len(items.ids)}",
            )
        sizes = np.bincount(blueprint.columns.passage_of + 1, minlength=len(blueprint.columns) + 1)[
            1:
        ]
        for clause in blueprint.clauses:
            if isinstance(clause, Size) and clause.weight is None:
                sizes[clause.stimulus] = min(sizes[clause.stimulus], clause.upper)
        self.longest_passage = max(int(sizes.max()), 1)
        self.leads = np.array([block[0] for block in items.blocks])


class FieldTestPlacement:
    """Places one examinee's field-test items, leaving out those that are `unwanted`."""

    def __init__(
        self, seeding: FieldTestPlan, rng: np.random.Generator, unwanted: set[int]
    ) -> None:
        self._seeding, self._unwanted = seeding, unwanted
        span = np.arange(seeding.first, seeding.last + 1)
        self._slots = np.sort(rng.choice(span, seeding.count, replace=False)).tolist()
        self._tie_break = rng.random(len(seeding.leads))
        self.shown: list[int] = []

    @property
    def left(self) -> int:
        return self._seeding.count - len(self.shown)

    def choose(
        self,
        ledger: Ledger,
        position: int,
        passage: int,
        is_open: bool,
        planned: Floats,
        ending: bool,
    ) -> int | None:
        """The item to show at `position`, if one is due: the least given of those that fit.

        `passage` is that of the item just shown. While it `is_open`, only its own field-test items
        can come. No item may be an enemy of anything `planned`, which is the last shadow test.
        """
        seeding, items = self._seeding, self._seeding.items
        for block in items.blocks if self.shown else ():
            if self.shown[-1] in block[:-1]:
                for item in block[block.index(self.shown[-1]) + 1 :]:
                    if seeding.first_column + item not in ledger.withdrawn:
                        return item
        if not self.left or position < seeding.first:
            return None
        # The next passage could run past the range, so the last break before its end must do.
        last_break = (
            not is_open and position + seeding.longest_passage + self.left > seeding.last + 1
        )
        due = ending or last_break or position >= self._slots[len(self.shown)]
        if not due and passage < 0:
            return None
        counts = (ledger.given + ledger.waiting)[seeding.first_column + seeding.leads]
        homes = items.passage_of[seeding.leads]
        # An item of an operational passage takes its chance when it comes, unless it is ahead.
        behind = counts <= counts[homes < 0].min(initial=np.inf)
        at_home = (homes == passage) & behind & (position <= seeding.last)
        fits = np.where(homes < 0, due and not is_open, at_home)
        for at in np.flatnonzero(fits)[(counts + self._tie_break)[fits].argsort()].tolist():
            if self._allowed(items.blocks[at], planned, ledger):
                return int(items.blocks[at][0])
        return None

    def _allowed(self, block: tuple[int, ...], planned: Floats, ledger: Ledger) -> bool:
        items = self._seeding.items
        return len(block) <= self.left and not any(
            item in self.shown
            or item in self._unwanted
            or self._seeding.first_column + item in ledger.withdrawn
            or items.field_enemies[item].intersection(self.shown)
            or planned[items.pool_enemies[item]].any()
            for item in block
        )
