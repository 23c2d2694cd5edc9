"""One examinee's shadow test: assembled, lengthened, and kept whole when items are withdrawn."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shadowcat.adaptive.exposure.eligibility import Penalties
from shadowcat.adaptive.shadow.design import ShadowDesign
from shadowcat.adaptive.shadow.fallback import Fallback, PartialTest
from shadowcat.adaptive.shadow.formulation import TIME
from shadowcat.adaptive.shadow.step_search import StepSearch
from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.blueprint.audit import missed_by_plan
from shadowcat.blueprint.delivery import Delivery, start_bounds
from shadowcat.irt.belief import Belief
from shadowcat.solver.shadow.search import NO_SHORTCUTS, Shortcuts
from shadowcat.solver.solution import Solution, Status

BLUEPRINT, EXPOSURE, PACE = "blueprint", "exposure", "pace"
"""What can stand in the way of a longer test, and so be the reason why it ends."""
_SLIGHT = 1e-3
"""Gains times this count for next to nothing, yet keep their order."""


class ShadowTest:
    """A full test that holds every item given and meets every rule.

    If tests can stop early it is the shortest such test, so that one is complete as soon as may
    be; each time one is, and the test goes on, it is made as little longer as the rules allow.
    """

    def __init__(self, design: ShadowDesign, shared_start: bool) -> None:
        self._design = design
        self._columns = design.blueprint.columns
        self.search = StepSearch(design, shared_start)
        self.delivery = Delivery(design.blueprint)
        self.first_items = list(design.first_items)
        """What is still to come of the fixed start."""
        self.solution = Solution(Status.UNKNOWN)
        self._gains = np.zeros(0)
        """Those that it was assembled for."""
        self.length = design.lengths[0]
        self._reserved = False
        """Whether it has its places under the ceiling."""
        self._heeds_penalties = True
        """Whether it was assembled under the present ones."""
        self._provisional = False
        """Whether it was assembled only to find a first item that few others wait with."""
        self._barred = np.zeros(len(self._columns), dtype=bool)
        """What field-test items have ruled out."""
        self._withdrawn: frozenset[int] = frozenset()
        self._fell_back = False

    @property
    def x(self) -> Floats:
        """Its columns, once it has been assembled."""
        assert self.solution.x is not None
        return self.solution.x

    @property
    def missed_rules(self) -> tuple[str, ...]:
        """The hard rules that it cannot meet for want of withdrawn items."""
        if not self._fell_back:
            return ()
        chosen = self.x[self._columns.operational] > 0
        return missed_by_plan(self._design.blueprint, self.delivery.sequence, chosen)

    def begin_step(self, penalties: Penalties | None, reserved: bool) -> None:
        self.search.begin_step(to_come=1 - len(self.delivery.sequence) / self.length)
        self._reserved = reserved
        if penalties and self.search.avoid(penalties):
            self._heeds_penalties = False

    @property
    def is_in_the_way(self) -> bool:
        """Whether it must be assembled again for other sessions' sake, whatever the policy."""
        penalties, x = self.search.penalties, self.solution.x
        if self._provisional and not (penalties and penalties.provisional):
            return True
        if self._heeds_penalties or penalties is None or x is None:
            return False
        return self.search.worst_penalty(x) >= penalties.kept

    def assemble(self, gains: Floats) -> None:
        """Make it anew, at its present length, as far as that can change the next item."""
        design, passage = self._design, self.delivery.open
        if passage < 0 or not design.holds_passages:
            suffices = partial(self._keeps_next_item, gains) if design.gives_best_item else None
            solution = self._best_or_last(gains, Shortcuts(suffices=suffices))
        elif self.search.has_settled(self._columns.members(passage)):  # it is taken whole
            solution = self.solution
        else:
            solution = self._best_or_last(gains, Shortcuts(same_passages=True))
        found = self._adopt(solution, gains)
        assert found, "the last shadow test is still feasible"

    def _keeps_next_item(self, gains: Floats, favoured: Bools) -> bool:
        """Whether its next item is `favoured`, and would come before all others that are."""
        item = self.delivery.queue(np.maximum(self.x, favoured), gains).item(0)
        return bool(self.x.item(item) and favoured.item(item))

    def _adopt(self, found: Solution, gains: Floats) -> bool:
        if found.x is not None:
            self.solution = found
            self._gains = gains
            self._heeds_penalties = True
            self._provisional = bool(self.search.penalties and self.search.penalties.provisional)
        return found.x is not None

    def _best_or_last(self, gains: Floats, shortcuts: Shortcuts = NO_SHORTCUTS) -> Solution:
        """At the time limit the last shadow test will do, if it is reserved or there is room."""
        last = self.solution.x
        if last is None or (not self._reserved and self.search.passes_ceiling(last)):
            return self.search.best(gains, strict=False)
        return self.search.best_or(last, gains, shortcuts)

    def next_item(self, pass_over: int = 0) -> int:
        """Its best free item, once so many better ones are passed over, if they can be.

        It is assembled again only when it has too few items that could come next.
        """
        passed: list[int] = []
        queue = self._queue()
        while len(passed) + len(queue) <= pass_over:
            if not self.search.has_time():
                return queue[-1]
            passed += queue
            gains = self._gains.copy()
            gains[passed] *= _SLIGHT
            self.solution = self._best_or_last(gains)
            if not (queue := [item for item in self._queue() if item not in passed]):
                return self._queue()[0]
        return queue[pass_over - len(passed)]

    def _queue(self) -> list[int]:
        """Its items that may come next, the best first."""
        queue = self.delivery.queue(self.x, self._gains)
        if (areas := self._design.areas) is not None:
            # First the area that is furthest behind its share (Kingsbury and Zara, 1989).
            planned = np.bincount(areas, self.x[self._columns.items])
            given = np.bincount(areas, self.delivery.given)
            lead = given - planned * (given.sum() + 1) / planned.sum()
            queue = queue[lead[areas[queue]].round(9).argsort(kind="stable")]
        return list(queue.tolist())

    def give(self, item: int, closes_passage: bool) -> None:
        """Keep an item, and its passage, in every later shadow test."""
        if self.first_items and self.first_items[0] == item:
            del self.first_items[0]
        passage = self._columns.passage_of.item(item)
        self.search.require([item] if passage < 0 else [item, passage])
        for barred in self.delivery.give(item, closes_passage):
            self.search.forbid(barred)

    def interrupt(self, enemies: Ints, leaves_passage: bool) -> None:
        """Allow for an item from outside the pool."""
        barred = np.append(enemies, self.delivery.close()) if leaves_passage else enemies
        self._barred[barred] = True
        self.search.forbid(barred)

    def lengthen(self, gains: Floats) -> str | None:
        """Make it longer, now that all of it has been given, or say what stands in the way."""
        given = self.length
        longest = self._design.blueprint.lengths[1]
        allows = self.search.formulation.length_bounds
        reason = BLUEPRINT
        for tried, length in enumerate(n for n in range(given + 1, longest + 1) if allows(n, n)):
            self._set_length(length)
            found = self.search.best(gains, strict=False)
            if self._is_late(found):
                # With slight gains, no item is informative enough to be worth being late for.
                found = self.search.best(gains * _SLIGHT, strict=False)
            obstacle = self._adopt_resized(found, gains)
            if obstacle in (None, PACE):
                return obstacle
            if obstacle == EXPOSURE:
                reason = obstacle
            elif not tried and length < longest:  # one solve can rule out every greater length
                self.search.bound_length(length, longest)
                if self.search.best(gains, strict=False).x is None:
                    break
        if reason == BLUEPRINT and len(self._withdrawn_items()):
            return self._lengthen_by_fallback(given, gains)
        return reason

    def _lengthen_by_fallback(self, given: int, gains: Floats) -> str | None:
        """A withdrawal must not shorten a test, so it goes on if nothing else is in the way."""
        longer = self._fallback(self._withdrawn, given + 1)
        newly_missed = set(longer.missed_rules) - set(self.missed_rules)
        if longer.chosen is None or (
            newly_missed and self._fallback(frozenset(), given + 1).misses(newly_missed)
        ):
            return BLUEPRINT
        if self.search.passes_ceiling(longer.chosen.astype(float)):
            return EXPOSURE
        self._fall_back(longer.chosen, [])
        self.assemble(gains)
        return None

    def fit_length(self, belief: Belief, closing: bool) -> None:
        """Before a passage closes, plan the length that the target error needs.

        A closed passage cannot grow, so afterwards a longer test would take a whole new one. One
        that is given whole is `closing` as it begins.
        """
        design, estimate = self._design, belief.estimate

        def falls_short() -> bool:
            rest = design.blueprint.pool.bank.take(self.delivery.free(self.x))
            return design.stopping.falls_short(estimate, rest.information_matrix(estimate.vector))

        passages = self._columns.passage_of[self.delivery.free(self.x)]
        in_last = self.length > design.lengths[0] and (passages == self.delivery.open).all()
        if closing or in_last or self.delivery.is_last(self.next_item(), self.x):
            given = len(self.delivery.sequence)
            while not falls_short() and self.length > given + 1 and self._resize(-1):
                pass
            while falls_short() and self._resize(1):
                pass

    def _resize(self, change: int) -> bool:
        """Make it longer or shorter, if the rules, the cap and the time allow."""
        before, length = self.length, self.length + change
        shortest, longest = self._design.lengths
        bounds = self.search.formulation.length_bounds(length, length)
        if shortest <= length <= longest and bounds and self.search.has_time():
            self._set_length(length)
            if self._adopt_resized(self.search.best(self._gains, strict=True), self._gains):
                self._set_length(before)
        return self.length == length

    def _set_length(self, length: int) -> None:
        if length != self.length:
            self.length = length
            self.search.bound_length(length, length)

    def _adopt_resized(self, found: Solution, gains: Floats) -> str | None:
        """Adopt a test of another length, or say what stands in its way."""
        if found.x is None:
            obstacle = BLUEPRINT
        elif self._is_late(found):
            obstacle = PACE
        elif self.search.passes_ceiling(found.x):
            obstacle = EXPOSURE
        else:
            self._adopt(found, gains)
            return None
        self.search.reset_penalty_limit()
        return obstacle

    def _is_late(self, found: Solution) -> bool:
        """Whether a test of another length should be given up for want of time."""
        if found.x is None or not self._design.stops_for_pace:
            return False
        return self.search.formulation.programme.shortfall(TIME, found.x) > 1e-6

    def withdraw(self, withdrawn: frozenset[int], gains: Callable[[], Floats]) -> bool:
        """Do without just these items from now on. False if too few are left for a whole test."""
        if withdrawn == self._withdrawn:
            return True
        restored = self._withdrawn - withdrawn
        self._withdrawn = withdrawn
        items = self._withdrawn_items()
        last = self.solution.x
        self.search.forbid(items)
        if restored:  # The search has shut those items out for good, so it needs a new start.
            fallback = self._fallback(withdrawn)
        elif last is not None and not last[items].any():
            return True
        elif last is None and not self.delivery.sequence:
            fallback = self._design.fallbacks.at_start(withdrawn)
            if fallback.is_like(self.length, self.first_items):
                return True
        elif self._adopt(self.search.best(now := gains(), strict=False), now):
            return True
        else:
            fallback = self._fallback(withdrawn)
        if fallback.chosen is not None:
            self._fall_back(fallback.chosen, list(fallback.first_items))
            self.assemble(gains())
        return fallback.chosen is not None

    def _fallback(self, withdrawn: frozenset[int], shortest: int = 0) -> Fallback:
        penalties = self.search.penalties
        full = penalties.weights >= penalties.ceiling if penalties else np.zeros_like(self._barred)
        so_far = PartialTest(self.delivery.sequence, self.first_items, self._barred, full)
        found = self._design.fallbacks.find(so_far, withdrawn, shortest)
        self.search.count_timeout(not found.proven)
        return found

    def _withdrawn_items(self) -> Ints:
        """Those of the pool that have not been given."""
        items = np.fromiter(filter(self._columns.is_item, self._withdrawn), np.intp)
        return self.delivery.not_given(items)

    def _fall_back(self, chosen: Bools, first_items: list[int]) -> None:
        """Start a new search, in which rules and order give way as far as this test needs."""
        design, search = self._design, self.search
        self._fell_back = True
        self._reserved = False
        self.first_items = first_items
        search.start_over(design.fallbacks.formulation(chosen))
        search.bound_length(self.length, self.length)
        required, passed = start_bounds(design.blueprint, self.delivery.sequence + first_items)
        search.require(np.flatnonzero(required).tolist())
        search.forbid(np.flatnonzero((self._barred | passed) & ~chosen))
        search.forbid(self._withdrawn_items())
        self.delivery.reopen(chosen & ~self._barred)
        self._hold(chosen)

    def _hold(self, chosen: Bools) -> None:
        """Make these columns the shadow test."""
        x = np.zeros(self.search.formulation.programme.width)
        x[self._columns.operational] = chosen
        self.solution = Solution(Status.FEASIBLE, x)
        self._set_length(int(chosen[self._columns.items].sum()))
        self.search.suggest(x)

    def state(self) -> dict[str, Any]:
        x = self.solution.x
        items = [] if x is None else np.flatnonzero(x[self._columns.items]).tolist()
        fallback = None
        if self._fell_back:
            fallback = {"first_items": list(self.first_items), "withdrawn": sorted(self._withdrawn)}
        return {
            "shadow": items,
            "gains": self._gains[self._stored_gains(items)].tolist(),
            "provisional": self._provisional,
            "fallback": fallback,
            "timeouts": self.search.timeouts,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to a `state`, once its items have been given again."""
        self.search.resume(state["timeouts"])
        self._provisional = state["provisional"]
        if items := state["shadow"]:
            chosen = self._columns.chosen([items])[:, 0]
            self._gains = np.zeros(len(self._design.blueprint.pool))
            self._gains[self._stored_gains(items)] = state["gains"]
            if fallback := state["fallback"]:
                self._withdrawn = frozenset(fallback["withdrawn"])
                self._fall_back(chosen, list(fallback["first_items"]))
            else:
                self._hold(chosen)

    def _stored_gains(self, items: list[int]) -> list[int] | slice:
        """Between refreshes, passing items over solves again from the last gains of all items."""
        design = self._design
        all_needed = design.candidates > 1 and design.settings.selection.refresh != "always"
        return slice(None) if all_needed else items
