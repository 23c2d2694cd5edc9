"""Which field-test items each test gets, and where."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shadowcat.adaptive.exposure.eligibility import Exclusions
from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.settings import FieldTestSettings
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.columns import ColumnMap
from shadowcat.errors import InputError, counted
from shadowcat.irt.attributes import Attribute
from shadowcat.irt.bank import Bank


@dataclass(frozen=True, eq=False)
class FieldItems:
    """The field-test items, numbered from 0 in the order of their table."""

    ids: tuple[str, ...]
    passage_of: Ints
    """The column of the operational passage that each belongs to, or -1."""
    blocks: tuple[tuple[int, ...], ...]
    """What is given at one go: a single item, or all the items of a new passage."""
    pool_enemies: tuple[Ints, ...]
    field_enemies: tuple[frozenset[int], ...]
    top_scores: Ints
    attributes: Mapping[str, Attribute]
    """Of the pool's items, and then of these."""
    bank: Bank | None = None
    """Parameters, if the table has any. Only the simulator uses them, to draw responses."""


class FieldTestPlan:
    """How many field-test items a test holds, and between which positions."""

    def __init__(
        self,
        items: FieldItems,
        settings: FieldTestSettings,
        blueprint: Blueprint,
        columns: ColumnMap,
    ) -> None:
        self.items = items
        self.count = settings.count
        self.columns = columns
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
        self.longest_passage = blueprint.longest_passage()
        self.leads = np.array([block[0] for block in items.blocks])
        """The first item of each block."""


class FieldTestPlacement:
    """Places one examinee's field-test items, at positions drawn when the test begins."""

    def __init__(
        self,
        plan: FieldTestPlan,
        rng: np.random.Generator,
        exclusions: Exclusions | None,
        barred: frozenset[int],
    ) -> None:
        self._plan = plan
        self._barred = barred
        self._items = plan.items
        self._excluded = np.zeros(len(plan.items.ids), dtype=bool)
        if exclusions:
            self._excluded = (exclusions.items | exclusions.enemies)[plan.columns.field_items]
        span = np.arange(plan.first, plan.last + 1)
        self._positions = np.sort(rng.choice(span, plan.count, replace=False)).tolist()
        self._tie_break = rng.random(len(plan.leads))
        self._shown: list[int] = []
        self.passage = -1
        """The operational passage of the last item shown, of either kind, or -1."""

    @property
    def left(self) -> int:
        return self._plan.count - len(self._shown)

    def show(self, column: int) -> None:
        """Note an item of the pool, or of the field test, as shown."""
        columns = self._plan.columns
        if columns.is_item(column):
            self.passage = columns.passage_of.item(column)
        else:
            self._shown.append(column - columns.field_items.start)
            self.passage = self._items.passage_of.item(self._shown[-1])

    @property
    def enemies_of_last(self) -> Ints:
        """The pool's items that the last field-test item rules out."""
        return self._items.pool_enemies[self._shown[-1]]

    def choose(
        self, ledger: Ledger, position: int, planned: Floats, inside_passage: bool, ending: bool
    ) -> int | None:
        """The column to show at `position`, if one is due: the least given of those that fit.

        Inside a passage, only its own field-test items can come. No item may be an enemy of
        anything `planned`. Once the scored test is `ending`, all that are left are due.
        """
        plan, items = self._plan, self._items
        for block in items.blocks if self._shown else ():
            if self._shown[-1] in block[:-1]:  # a new passage has begun, and is given whole
                for item in block[block.index(self._shown[-1]) + 1 :]:
                    if (column := plan.columns.of_field_item(item)) not in ledger.withdrawn:
                        return column
        if not self.left or position < plan.first:
            return None
        # The next passage could run past the range, so the last break before its end must do.
        last_break = position + plan.longest_passage + self.left > plan.last + 1
        due = ending or last_break or position >= self._positions[len(self._shown)]
        if not due and self.passage < 0:
            return None
        counts = (ledger.given + ledger.waiting)[plan.columns.field_items][plan.leads]
        passages = items.passage_of[plan.leads]
        # An item of an operational passage can come only with that, so it takes each chance
        # unless it has been given more often than the others.
        behind = counts <= counts[passages < 0].min(initial=np.inf)
        with_passage = (passages == self.passage) & behind & (position <= plan.last)
        fits = np.where(passages < 0, due and not inside_passage, with_passage)
        for at in np.flatnonzero(fits)[(counts + self._tie_break)[fits].argsort()].tolist():
            if self._allowed(items.blocks[at], planned, ledger):
                return plan.columns.of_field_item(items.blocks[at][0])
        return None

    def _allowed(self, block: tuple[int, ...], planned: Floats, ledger: Ledger) -> bool:
        return len(block) <= self.left and not any(
            item in self._shown
            or self._excluded[item]
            or self._plan.columns.of_field_item(item) in self._barred
            or self._plan.columns.of_field_item(item) in ledger.withdrawn
            or self._items.field_enemies[item].intersection(self._shown)
            or planned[self._items.pool_enemies[item]].any()
            for item in block
        )
