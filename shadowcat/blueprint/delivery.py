"""Which item of a shadow test comes next, and what giving it rules out."""

from collections.abc import Sequence

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint


class Delivery:
    """Keeps one test's passages together and its items in order.

    A block is a passage or a stand-alone item. Blocks ascend by the rank of their first item,
    and so do the items within each.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._columns = blueprint.columns
        self._ordered = bool(blueprint.item_order or blueprint.passage_order)
        self.given = np.zeros(len(blueprint.pool))
        """1 for each item that has been given."""
        self.sequence: list[int] = []
        """Those items in order."""
        self.open = -1
        """The column of the passage that the examinee is in, or -1."""
        self._floor = 0
        """The rank of the last block, below which nothing may come any more."""

    def free(self, x: Floats) -> Ints:
        """The items of a shadow test that have not been given."""
        return (x[self._columns.items] > self.given).nonzero()[0]

    def queue(self, x: Floats, gains: Floats) -> Ints:
        """The shadow test's items that may come next, the one that should first."""
        free = self.free(x)
        inside = False
        if self.open >= 0:
            rest = free[self._columns.passage_of[free] == self.open]
            inside = len(rest) > 0
            free = rest if inside else free
        if self._ordered and len(free):
            ranks = self._blueprint.ranks[free]
            free = free[ranks == ranks.item(ranks.argmin())]
        if inside or not self._blueprint.has_passages:
            return free.take((-gains.take(free)).argsort(kind="stable"))
        blocks = -self._block_gains(x[self._columns.items], gains, free)
        return free[np.lexsort([-gains[free], self._columns.passage_of[free], blocks])]

    def _block_gains(self, chosen: Floats, gains: Floats, free: Ints) -> Floats:
        """The mean gain of each free item's block in the shadow test."""
        owner = self._columns.passage_of + 1
        means = np.bincount(owner, chosen * gains) / np.bincount(owner, chosen).clip(1)
        return np.where(owner[free] > 0, means[owner[free]], gains[free])

    def is_last(self, item: int, x: Floats) -> bool:
        """Whether the item is all that the shadow test has left of its passage."""
        passage = self._columns.passage_of.item(item)
        if passage < 0:
            return False
        members = self._columns.members(passage)
        return bool(np.count_nonzero(x[members] > self.given[members]) < 2)

    def continues(self, x: Floats) -> bool:
        """Whether the shadow test has more of the passage that the examinee is in."""
        return self.open >= 0 and self.open in self._columns.passage_of[self.free(x)]

    def close(self) -> Ints:
        """Leave the last item's passage, if any. Returns the items that can no longer be given."""
        self.open = -1
        return self._rest_of_passage()

    def reopen(self, wanted: Bools) -> None:
        """Go on in the last item's passage, though it was to end there, if more of it is wanted."""
        if wanted[self._rest_of_passage()].any():
            self.open = self._columns.passage_of.item(self.sequence[-1])

    def _rest_of_passage(self) -> Ints:
        passage = self._columns.passage_of.item(self.sequence[-1]) if self.sequence else -1
        members = self._columns.members(passage) if passage >= 0 else np.zeros(0, np.intp)
        return self.not_given(members)

    def not_given(self, items: Ints) -> Ints:
        return items.compress(self.given[items] == 0)

    def give(self, item: int, closes_passage: bool) -> list[Ints]:
        """Note an item as given. Returns the items that can no longer be."""
        self.given[item] = 1
        self.sequence.append(item)
        blueprint = self._blueprint
        if not (self._ordered or blueprint.has_passages):
            return []
        passage = self._columns.passage_of.item(item)
        rank = blueprint.ranks.item(item)
        barred = []
        if passage < 0 or passage != self.open:
            if self.open >= 0:
                barred.append(self._columns.members(self.open))
            if rank > self._floor:
                barred.append((blueprint.ranks < rank).nonzero()[0])
                self._floor = rank
        if passage >= 0 and (closes_passage or self._ordered):
            members = self._columns.members(passage)
            barred.append(members if closes_passage else members[blueprint.ranks[members] < rank])
        self.open = -1 if closes_passage else passage
        return [self.not_given(items) for items in barred]


def start_bounds(blueprint: Blueprint, items: Sequence[int]) -> tuple[Bools, Bools]:
    """The columns that a test which begins with these items holds, and those that it has passed."""
    delivery = Delivery(blueprint)
    barred = np.zeros(len(blueprint.columns), dtype=bool)
    for item in items:
        for passed in delivery.give(item, closes_passage=False):
            barred[passed] = True
    return blueprint.columns.chosen([items])[:, 0], barred
