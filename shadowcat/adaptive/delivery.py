"""Which item of a shadow test comes next, and what giving it rules out."""

from __future__ import annotations

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint


class Delivery:
    """Keeps one test's passages together and its items in order.

    A block is a passage or a stand-alone item. Blocks ascend by the rank of their first item,
    and so do the items within each.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._ordered = bool(blueprint.item_order or blueprint.stimulus_order)
        self._plain = not (self._ordered or blueprint.has_passages)
        self.waiting = np.ones(len(blueprint.pool))
        """1 for each item that has not been given."""
        self.open = -1
        """The column of the passage that the examinee is in, or -1."""
        self._floor = 0

    def queue(self, x: Floats, gains: Floats) -> Ints:
        """The shadow test's items that may come next, the one that should first."""
        size = len(self.waiting)
        free = np.logical_and(x[:size], self.waiting).nonzero()[0]
        if self._plain:
            return free[(-gains[free]).argsort(kind="stable")]
        blueprint = self._blueprint
        keys: list[Floats | Ints] = [-gains[free]]
        if blueprint.has_passages:
            passages = blueprint.passage_of[free]
            inside = passages == self.open
            if self.open >= 0 and inside.any():
                free, keys = free[inside], [keys[0][inside]]
            else:
                keys += [passages, -self._block_gains(x[:size], gains, free)]
        ranks = blueprint.ranks[free]
        order = np.lexsort([*keys, ranks])
        return free[order[ranks[order] == ranks[order[0]]]] if len(free) else free

    def _block_gains(self, chosen: Floats, gains: Floats, free: Ints) -> Floats:
        """The mean gain of each free item's block in the shadow test."""
        owner = self._blueprint.passage_of + 1
        means = np.bincount(owner, chosen * gains) / np.bincount(owner, chosen).clip(1)
        return np.where(owner[free] > 0, means[owner[free]], gains[free])

    def is_last(self, item: int, x: Floats) -> bool:
        """Whether the item is all that the shadow test has left of its passage."""
        passage = self._blueprint.passage_of.item(item)
        if passage < 0:
            return False
        members = self._blueprint.members(passage)
        return bool(np.dot(x[members], self.waiting[members]) < 1.5)

    def close(self) -> Ints:
        """Leave the open passage, if any. Returns the items that can no longer be given."""
        passage, self.open = self.open, -1
        members = self._blueprint.members(passage) if passage >= 0 else np.zeros(0, np.intp)
        return members[self.waiting[members] > 0]

    def give(self, item: int, closes: bool) -> list[Ints]:
        """Note an item as given. Returns the items that can no longer be."""
        self.waiting[item] = 0
        if self._plain:
            return []
        blueprint, barred = self._blueprint, []
        passage, rank = blueprint.passage_of.item(item), blueprint.ranks.item(item)
        if passage < 0 or passage != self.open:
            if self.open >= 0:
                barred.append(blueprint.members(self.open))
            if rank > self._floor:
                barred.append(np.flatnonzero(blueprint.ranks < rank))
                self._floor = rank
        if passage >= 0 and (closes or self._ordered):
            members = blueprint.members(passage)
            barred.append(members if closes else members[blueprint.ranks[members] < rank])
        self.open = -1 if closes else passage
        return [items[self.waiting[items] > 0] for items in barred]
