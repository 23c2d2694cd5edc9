"""One examinee's shadow tests: how long each is, what it avoids, and when it is made anew."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.eligibility import Penalties
from shadowcat.adaptive.shadow.fallback import Fallback, Progress
from shadowcat.adaptive.shadow.formulation import TIME
from shadowcat.adaptive.shadow.step_search import StepSearch
from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.blueprint.audit import missed_by_plan
from shadowcat.blueprint.delivery import Delivery, start_bounds
from shadowcat.irt.belief import Belief
from shadowcat.solver.solution import Solution, Status

_SLIGHT = 1e-3
"""Gains times this count for next to nothing, yet keep their order."""


class ShadowTest:
    """Keeps a shadow test that holds every item given and meets every rule.

    If tests can stop early it is the shortest such test, so that one is complete as soon as may
    be; each time one is, and the test goes on, it is made as little longer as the rules allow.
    """

    def __init__(self, design: Design, shared_start: bool) -> None:
        self._design = design
        self.search = StepSearch(design, shared_start)
        self.delivery = Delivery(design.blueprint)
        self.first_items: list[int] = design.first_items.tolist()
        """What is still to come of the fixed start."""
        self.shadow = Solution(Status.UNKNOWN)
        self._gains = np.zeros(0)
        """What the shadow test was made from."""
        self.theta = design.scorer.prior.mean
        """The estimate at the last refresh."""
        self.refreshed_after: int | None = None
        """How many scored answers there were then."""
        self.length = design.lengths[0]
        self._reserved = False
        """Whether the shadow test has its places under the ceiling."""
        self._heeded = True
        """Whether it was made under the present penalties."""
        self._provisional = False
        """Whether it was made only to find a first item that few others wait with."""
        self._barred = np.zeros(len(design.blueprint.columns), dtype=bool)
        """What field-test items have ruled out."""
        self._withdrawn: frozenset[int] = frozenset()
        self._fell_back = False

    @property
    def x(self) -> Floats:
        """The columns of the shadow test, once there is one."""
        assert self.shadow.x is not None
        return self.shadow.x

    @property
    def missed_rules(self) -> tuple[str, ...]:
        """The hard rules that the test cannot meet for want of withdrawn items."""
        if not self._fell_back:
            return ()
        blueprint = self._design.blueprint
        return missed_by_plan(
            blueprint, self.delivery.sequence, self.x[: len(blueprint.columns)] > 0
        )

    def begin_step(self, reserved: bool) -> None:
        self.search.begin_step()
        self._reserved = reserved

    def avoid(self, penalties: Penalties) -> None:
        self._heeded &= not self.search.avoid(penalties)

    def give(self, item: int, columns: list[int], closes: bool) -> None:
        if self.first_items and self.first_items[0] == item:
            del self.first_items[0]
        self.search.require(columns)
        for barred in self.delivery.give(item, closes):
            self.search.forbid(barred)

    def interrupt(self, enemies: Ints, leaves_passage: bool) -> None:
        """Allow for an item from outside the pool."""
        barred = np.append(enemies, self.delivery.close()) if leaves_passage else enemies
        self._barred[barred] = True
        self.search.forbid(barred)

    def withdraw(self, withdrawn: frozenset[int], gains: Callable[[], Floats]) -> bool:
        """Plan without just these items from now on. False if too few are left for a whole test."""
        if withdrawn == self._withdrawn:
            return True
        undone, self._withdrawn = self._withdrawn - withdrawn, withdrawn
        items, last = self._withdrawn_items(), self.shadow.x
        self.search.forbid(items)
        if undone:  # The search has shut those items out for good, so it needs a new start.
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
            self.plan(gains())
        return fallback.chosen is not None

    def _fallback(self, withdrawn: frozenset[int], shortest: int = 0) -> Fallback:
        penalties = self.search.penalties
        full = penalties.weights >= penalties.ceiling if penalties else np.zeros_like(self._barred)
        progress = Progress(self.delivery.sequence, self.first_items, self._barred, full)
        found = self._design.fallbacks.find(progress, withdrawn, shortest)
        self.search.count_timeout(not found.proven)
        return found

    def _withdrawn_items(self) -> Ints:
        given = self.delivery.given
        items = [item for item in self._withdrawn if item < len(given) and not given[item]]
        return np.array(items, dtype=np.intp)

    def _fall_back(self, chosen: Bools, first_items: list[int]) -> None:
        """Start a new search, in which rules and order give way as far as this test needs."""
        design, search = self._design, self.search
        self._fell_back, self._reserved = True, False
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
        x[: len(chosen)] = chosen
        self.shadow = Solution(Status.FEASIBLE, x)
        self._set_length(int(chosen[: len(self._design.pool)].sum()))
        self.search.suggest(x)

    def is_stale(self, belief: Belief) -> bool:
        """Whether the refresh policy asks for a new shadow test."""
        selection = self._design.settings.selection
        refresh, given = selection.refresh, len(belief.items)
        if refresh == "always" or self.refreshed_after is None:
            return True
        if refresh == "change":
            return bool(np.abs(belief.theta - self.theta).max() > selection.refresh_change)
        if isinstance(refresh, str):
            return refresh == "passage" and self.delivery.open < 0
        return given % refresh == 0 if isinstance(refresh, int) else given + 1 in refresh

    @property
    def is_in_the_way(self) -> bool:
        """Whether the shadow test must be made again for others' sake, whatever the policy."""
        penalties, x = self.search.penalties, self.shadow.x
        if self._provisional and not (penalties and penalties.provisional):
            return True
        if self._heeded or penalties is None or x is None:
            return False
        return self.search.worst_penalty(x) >= penalties.kept

    def plan(self, gains: Floats) -> None:
        """Make the shadow test anew, at its present length."""
        found = self._adopt(self._best_or_last(gains), gains)
        assert found, "the last shadow test is still feasible"

    def _adopt(self, found: Solution, gains: Floats) -> bool:
        if found.x is not None:
            self.shadow, self._gains, self._heeded = found, gains, True
            self._provisional = bool(self.search.penalties and self.search.penalties.provisional)
        return found.x is not None

    def _best_or_last(self, gains: Floats) -> Solution:
        """At the time limit the last shadow test will do, if it is reserved or there is room."""
        search, last = self.search, self.shadow.x
        if last is None or (not self._reserved and search.passes_ceiling(last)):
            return search.best(gains, strict=False)
        return search.best_or(last, gains)

    def extend(self, gains: Floats) -> str | None:
        """Lengthen a shadow test that has all been given, or say why it cannot be."""
        given, longest, reason = self.length, self._design.blueprint.lengths[1], "blueprint"
        lengths = (
            n for n in range(given + 1, longest + 1) if self.search.formulation.length_bounds(n, n)
        )
        for tried, length in enumerate(lengths):
            self._set_length(length)
            found = self.search.best(gains, strict=False)
            if self._is_late(found):
                # So that no gain can pay for being late.
                found = self.search.best(gains * _SLIGHT, strict=False)
            obstacle = self._take(found, gains)
            if obstacle in (None, "pace"):
                return obstacle
            if obstacle == "exposure":
                reason = obstacle
            elif not tried and length < longest:  # one solve can rule out every greater length
                self.search.bound_length(length, longest)
                if self.search.best(gains, strict=False).x is None:
                    break
        if reason == "blueprint" and len(self._withdrawn_items()):
            return self._extend_by_missing(given, gains)
        return reason

    def _extend_by_missing(self, given: int, gains: Floats) -> str | None:
        """A withdrawal must not shorten a test, so it goes on if only they stand in its way."""
        longer = self._fallback(self._withdrawn, given + 1)
        newly = set(longer.missed_rules) - set(self.missed_rules)
        if longer.chosen is None or (
            newly and self._fallback(frozenset(), given + 1).misses(newly)
        ):
            return "blueprint"
        if self.search.passes_ceiling(longer.chosen.astype(float)):
            return "exposure"
        self._fall_back(longer.chosen, [])
        self.plan(gains)
        return None

    def fit_length(self, belief: Belief) -> None:
        """A closed passage cannot grow, so before that, plan the length that the target needs."""
        design, estimate = self._design, belief.estimate

        def falls_short() -> bool:
            rest = design.pool.bank.take(self.delivery.free(self.x))
            return design.stopping.falls_short(estimate, rest.information_matrix(estimate.vector))

        passages = design.blueprint.columns.passage_of[self.delivery.free(self.x)]
        in_last = self.length > design.lengths[0] and (passages == self.delivery.open).all()
        if in_last or self.delivery.is_last(self.choose(), self.x):
            while not falls_short() and self.length > len(belief.items) + 1 and self._resize(-1):
                pass
            while falls_short() and self._resize(1):
                pass

    def _resize(self, change: int) -> bool:
        """Make the shadow test longer or shorter, if the rules, the cap and the time allow."""
        before, length = self.length, self.length + change
        shortest, longest = self._design.lengths
        bounds = self.search.formulation.length_bounds(length, length)
        if shortest <= length <= longest and bounds and self.search.has_time():
            self._set_length(length)
            if self._take(self.search.best(self._gains, strict=True), self._gains):
                self._set_length(before)
        return self.length == length

    def _set_length(self, length: int) -> None:
        if length != self.length:
            self.length = length
            self.search.bound_length(length, length)

    def _take(self, found: Solution, gains: Floats) -> str | None:
        """Make a test of another length the shadow test, or say what stands in its way."""
        if found.x is None:
            obstacle = "blueprint"
        elif self._is_late(found):
            obstacle = "pace"
        elif self.search.passes_ceiling(found.x):
            obstacle = "exposure"
        else:
            self._adopt(found, gains)
            return None
        self.search.forget_penalty()
        return obstacle

    def _is_late(self, found: Solution) -> bool:
        """Whether a test of another length should be given up for want of time."""
        design, x = self._design, found.x
        return (
            design.stops_for_pace
            and x is not None
            and self.search.formulation.programme.shortfall(TIME, x) > 1e-6
        )

    def choose(self, pass_over: int = 0) -> int:
        """The item that comes next, once so many better ones are passed over, if they can be.

        The shadow test is made again only when it has too few items that could come next.
        """
        passed: list[int] = []
        queue: list[int] = self._queue().tolist()
        while len(passed) + len(queue) <= pass_over:
            if not self.search.has_time():
                return queue[-1]
            passed += queue
            gains = self._gains.copy()
            gains[passed] *= _SLIGHT
            self.shadow = self._best_or_last(gains)
            if not (queue := [item for item in self._queue().tolist() if item not in passed]):
                return int(self._queue()[0])
        return queue[pass_over - len(passed)]

    def _queue(self) -> Ints:
        """The shadow test's items that may come next, the best first."""
        x, areas = self.x, self._design.areas
        queue = self.delivery.queue(x, self._gains)
        if areas is None:
            return queue
        # First the area that is furthest behind its share (Kingsbury and Zara, 1989).
        planned = np.bincount(areas, x[: len(areas)])
        given = np.bincount(areas, self.delivery.given)
        lead = given - planned * (given.sum() + 1) / planned.sum()
        order: Ints = lead[areas[queue]].round(9).argsort(kind="stable")
        return queue[order]

    def state(self) -> dict[str, Any]:
        size = len(self._design.pool)
        items = [] if self.shadow.x is None else np.flatnonzero(self.x[:size]).tolist()
        fallback = None
        if self._fell_back:
            fallback = {"first_items": list(self.first_items), "withdrawn": sorted(self._withdrawn)}
        return {
            "shadow": items,
            "gains": self._gains[self._kept_gains(items)].tolist(),
            "planned_at": self.theta.tolist(),
            "refreshed_after": self.refreshed_after,
            "provisional": self._provisional,
            "fallback": fallback,
            "timeouts": self.search.timeouts,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to a `state`, once its items have been given again."""
        design, items = self._design, state["shadow"]
        self.theta, self.search.timeouts = np.array(state["planned_at"]), state["timeouts"]
        # Format 1 lacks these three.
        given = len(self.delivery.sequence) - 1
        self.refreshed_after = state.get("refreshed_after", given if items else None)
        self._provisional = state.get("provisional", False)
        fallback = state.get("fallback")
        if items:
            chosen, self._gains = (
                design.blueprint.columns.chosen([items])[:, 0],
                np.zeros(len(design.pool)),
            )
            self._gains[self._kept_gains(items)] = state["gains"]
            if fallback:
                self._withdrawn = frozenset(fallback["withdrawn"])
                self._fall_back(chosen, list(fallback["first_items"]))
            else:
                self._hold(chosen)

    def _kept_gains(self, items: list[int]) -> list[int] | slice:
        """Passing items over plans again from the last gains, and then needs them all."""
        design = self._design
        stale = design.candidates > 1 and design.settings.selection.refresh != "always"
        return slice(None) if stale else items
