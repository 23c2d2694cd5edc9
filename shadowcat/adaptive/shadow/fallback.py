"""The tests to fall back on when a withdrawn item was needed."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from shadowcat.adaptive.shadow.formulation import Formulation
from shadowcat.arrays import Bools, Floats
from shadowcat.blueprint.audit import missed_by_plan
from shadowcat.blueprint.delivery import start_bounds
from shadowcat.diagnosis.feasibility_checks import any_solution
from shadowcat.diagnosis.fewest_missed import eased, fewest_missed
from shadowcat.solver.reshaping import with_fixed
from shadowcat.solver.solution import Status

_TIME_LIMIT = 10.0
"""Seconds to spend on proving that no test misses fewer rules."""
_CACHED = 32


class PartialTest(NamedTuple):
    """How far a test has come."""

    given: list[int]
    first_items: Sequence[int]
    """What is still to come of the fixed start."""
    barred: Bools
    """The columns that its field-test items have ruled out."""
    full: Bools
    """The columns that are at the ceiling."""


class Fallback(NamedTuple):
    """A whole test without the withdrawn items."""

    chosen: Bools | None
    """Its columns; None if too few items are left for any test."""
    first_items: tuple[int, ...] = ()
    """What it keeps of the fixed start, and has yet to give."""
    missed_rules: tuple[str, ...] = ()
    length: int = 0
    proven: bool = True

    def misses(self, rules: set[str]) -> bool:
        """Whether it misses any of these."""
        return not rules.isdisjoint(self.missed_rules)

    def is_like(self, length: int, first_items: Sequence[int]) -> bool:
        """Whether a test of this length and start still meets every rule."""
        same = self.length == length and self.first_items == tuple(first_items)
        return same and not self.missed_rules


class Fallbacks:
    """For one design, whose tests have these `lengths`. What sessions can share is cached."""

    def __init__(
        self, formulation: Formulation, lengths: tuple[int, int], first_items: Sequence[int]
    ) -> None:
        self._formulation = formulation
        self._blueprint = formulation.blueprint
        self._lengths = lengths
        self._first_items = first_items
        self._starts: dict[tuple[frozenset[int], int], Fallback] = {}
        self._formulations: dict[tuple[float, ...], Formulation] = {}

    def at_start(self, withdrawn: frozenset[int], shortest: int = 0) -> Fallback:
        """For a test that has not begun."""
        key = withdrawn, max(shortest, self._lengths[0])
        if (found := self._starts.get(key)) is None:
            nothing = np.zeros(len(self._blueprint.columns), dtype=bool)
            found = self.find(PartialTest([], self._first_items, nothing, nothing), *key)
            self._starts = dict([*self._starts.items()][-_CACHED:]) | {key: found}
        return found

    def lost_rules(self, withdrawn: frozenset[int]) -> tuple[str, ...]:
        """The rules that a new test can no longer meet, at the shortest length or the longest."""
        lost = self.at_start(withdrawn).missed_rules
        for length in range(self._lengths[1], self._lengths[0], -1):
            if not self.at_start(frozenset(), length).missed_rules:
                return tuple(dict.fromkeys(lost + self.at_start(withdrawn, length).missed_rules))
        return lost

    def find(self, so_far: PartialTest, withdrawn: frozenset[int], shortest: int = 0) -> Fallback:
        """An item of the fixed start is dropped if that lets the test meet more rules."""
        blueprint = self._blueprint
        allowed = np.ones(len(blueprint.columns), dtype=bool)
        allowed[list(filter(blueprint.columns.is_item, withdrawn))] = False
        allowed[so_far.given] = True
        shortest = max(shortest, self._lengths[0], len(so_far.given))
        if allowed[blueprint.columns.items].sum() < shortest:
            return Fallback(None, missed_rules=(blueprint.length.origin.name,))
        nearest = partial(self._nearest, so_far, allowed, shortest)
        wanted = tuple(item for item in so_far.first_items if allowed[item])
        found = nearest(wanted)
        if wanted and found.missed_rules:
            found = nearest(())
            for item in wanted:
                longer = nearest((*found.first_items, item))
                found = longer if len(longer.missed_rules) <= len(found.missed_rules) else found
        return found

    def _nearest(
        self, so_far: PartialTest, allowed: Bools, shortest: int, first: tuple[int, ...]
    ) -> Fallback:
        blueprint, columns = self._blueprint, self._blueprint.columns
        begun = [*so_far.given, *first]
        required, passed = start_bounds(blueprint, begun)
        barred = (so_far.barred | passed) & ~required
        x = None if so_far.given else self._any_test(required, allowed & ~barred, shortest)
        proven = True
        if x is None:
            # Going back to a passage that was left, and going back in the order, are a rule each.
            left = np.zeros_like(barred)
            left[columns.items] = np.append(required, False)[columns.passage_of]
            closed = [np.flatnonzero(barred & left), np.flatnonzero(barred & ~left)]
            lengths = shortest, self._lengths[1]
            bounds = required, allowed
            found = fewest_missed(blueprint, lengths, bounds, closed, so_far.full, _TIME_LIMIT)
            x = found.x
            proven = found.status is Status.OPTIMAL
        assert x is not None, "enough items are left, and every rule may be missed"
        chosen = x[columns.operational] > 0
        missed = missed_by_plan(blueprint, begun, chosen)
        return Fallback(chosen, first, missed, int(chosen[columns.items].sum()), proven)

    def _any_test(self, required: Bools, allowed: Bools, length: int) -> Floats | None:
        """One of this length that meets every rule, as most withdrawals leave."""
        formulation = self._formulation
        if not formulation.length_bounds(length, length):
            return None
        programme = formulation.at_length(formulation.programme, length)
        return any_solution(with_fixed(programme, required, ~allowed), math.inf).x

    def formulation(self, chosen: Bools) -> Formulation:
        """That of the blueprint, widened just enough for a test of these columns."""
        blueprint, key = eased(self._blueprint, chosen)
        found = self._formulations.get(key) if key else self._formulation
        if found is None:
            found = Formulation(blueprint, self._formulation.seconds)
            self._formulations = dict([*self._formulations.items()][-_CACHED:]) | {key: found}
        return found
