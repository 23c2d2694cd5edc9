"""One examinee's shadow tests: how long each is, what it avoids, and when it is made anew."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from shadowcat.adaptive.delivery import Delivery, start_bounds
from shadowcat.adaptive.design import Design
from shadowcat.adaptive.guard import Penalties
from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.blueprint.audit import missed_by_plan
from shadowcat.irt.belief import Belief
from shadowcat.solver.search import Search
from shadowcat.solver.solution import Solution, Status

_SLIGHT = 1e-3
"""Gains times this count for next to nothing, yet keep their order."""


class Planner:
    """Keeps a shadow test that holds every item given and meets every rule.

    If tests can stop early it is the shortest such test, so that one is complete as soon as may
    be; each time one is, and the test goes on, it is made as little longer as the rules allow.
    """

    def __init__(self, design: Design, shared_start: bool) -> None:
        self._design, self._formulation = design, design.formulation
        openings = design.openings if shared_start else None
        self._search = Search(design.programme, design.settings.solver.gap, openings=openings)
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
        self.timeouts = 0
        """How many steps have reached the time limit."""
        self._deadline, self._timed_out, self._reserved = math.inf, False, False
        self._penalties: Penalties | None = None
        self._heeded = True
        """Whether the shadow test was made under the present penalties."""
        self._provisional = False
        self._budget: float | None = None
        self._barred = np.zeros(len(design.blueprint.ids), dtype=bool)
        """What the order of delivery, or a field-test item, has ruled out."""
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
        return missed_by_plan(blueprint, self.delivery.sequence, self.x[: len(blueprint.ids)] > 0)

    def begin_step(self, reserved: bool) -> None:
        """Start the clock that all solves for one item share. The last test may be `reserved`."""
        self._deadline = time.monotonic() + self._design.settings.solver.time_limit
        self._timed_out, self._reserved = False, reserved

    def avoid(self, penalties: Penalties) -> None:
        last, weights = self._penalties, penalties.weights
        if last is None and not weights.any():
            return
        self._penalties = penalties
        if last is None or not np.array_equal(weights, last.weights):
            self._heeded = False
            self._search.avoid(weights)

    def pace(self, budget: float) -> None:
        """Hold shadow tests to this many expected seconds, as far as the rules allow."""
        self._budget = budget
        self._search.bound_row(self._formulation.programme.placed[0], -1.0, budget)

    def give(self, item: int, columns: list[int], closes: bool) -> None:
        if self.first_items and self.first_items[0] == item:
            del self.first_items[0]
        for column in columns:
            self._search.require(column)
            if self._penalties is not None:
                self._penalties.weights[column] = 0
        for barred in self.delivery.give(item, closes):
            self._bar(barred)

    def interrupt(self, enemies: Ints, leaves_passage: bool) -> None:
        """Allow for an item from outside the pool."""
        self._bar(enemies)
        if leaves_passage:
            self._bar(self.delivery.close())

    def _bar(self, items: Ints) -> None:
        self._barred[items] = True
        self._search.forbid(items)

    def withdraw(self, withdrawn: frozenset[int], gains: Callable[[], Floats]) -> bool:
        """Plan without these items from now on. False if too few are left for a whole test."""
        if withdrawn == self._withdrawn:
            return True
        self._withdrawn, design, delivery = withdrawn, self._design, self.delivery
        items = self._withdrawn_items()
        self._search.forbid(items)
        if self.shadow.x is not None and not self.shadow.x[items].any():
            return True
        if self.shadow.x is None and not delivery.sequence:
            fallback = design.fallbacks.at_start(withdrawn)
        elif self._adopt(self._best(now := gains(), strict=False), now):
            return True
        else:
            full = np.zeros_like(self._barred)
            if self._penalties is not None:
                full = self._penalties.weights >= self._penalties.ceiling
            fallback = design.fallbacks.find(
                delivery, self._barred, full, withdrawn, self.first_items
            )
            self._count_timeout(not fallback.proven)
        if fallback.chosen is None:
            return False
        length = int(fallback.chosen[: len(design.pool)].sum())
        as_ever = (length, list(fallback.first_items)) == (self.length, self.first_items)
        if delivery.sequence or self.shadow.x is not None or fallback.missed_rules or not as_ever:
            self._fall_back(fallback.chosen, list(fallback.first_items))
            self._reserved = False
            self.plan(gains())
        return True

    def _withdrawn_items(self) -> Ints:
        given = self.delivery.given
        items = [item for item in self._withdrawn if item < len(given) and not given[item]]
        return np.array(items, dtype=np.intp)

    def _fall_back(self, chosen: Bools, first_items: list[int]) -> None:
        """Start a new search, in which rules and order give way as far as this test needs."""
        design, blueprint = self._design, self._design.blueprint
        self._fell_back, self.first_items = True, first_items
        self._formulation = design.fallbacks.formulation(chosen)
        self._search = Search(self._formulation.programme, design.settings.solver.gap)
        required, passed = start_bounds(blueprint, self.delivery.sequence + first_items)
        for column in np.flatnonzero(required).tolist():
            self._search.require(column)
        self._search.forbid(np.flatnonzero((self._barred | passed) & ~chosen))
        self._search.forbid(self._withdrawn_items())
        self.length = 0
        if self._budget is not None:
            self.pace(self._budget)
        if self._penalties is not None:
            self._search.avoid(self._penalties.weights)
        self._hold(chosen)

    def _hold(self, chosen: Bools) -> None:
        """Make these columns the shadow test."""
        x = np.zeros(self._formulation.programme.width)
        x[: len(chosen)] = chosen
        self.shadow = Solution(Status.FEASIBLE, x)
        self._set_length(int(chosen[: len(self._design.pool)].sum()))
        self._search.suggest(x)

    def rest(self) -> None:
        self._search.rest()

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
        penalties, x = self._penalties, self.shadow.x
        if self._provisional and not (penalties and penalties.provisional):
            return True
        if self._heeded or penalties is None or x is None:
            return False
        return self._worst(x) >= penalties.kept

    def plan(self, gains: Floats) -> None:
        """Make the shadow test anew, at its present length."""
        found = self._adopt(self._best_or_last(gains), gains)
        assert found, "the last shadow test is still feasible"

    def _adopt(self, found: Solution, gains: Floats) -> bool:
        if found.x is not None:
            self.shadow, self._gains, self._heeded = found, gains, True
            self._provisional = bool(self._penalties and self._penalties.provisional)
        return found.x is not None

    def _best_or_last(self, gains: Floats) -> Solution:
        """At the time limit the last shadow test will do, if it is reserved or there is room."""
        last, penalties = self.shadow.x, self._penalties
        if last is None or (not self._reserved and self._passes_ceiling(last)):
            return self._best(gains, strict=False)
        found = self._best(gains, strict=True)
        if found.status in (Status.OPTIMAL, Status.INFEASIBLE):
            return found
        if found.x is not None and (penalties is None or self._worst(found.x) <= self._worst(last)):
            return found
        if penalties is not None:  # the search may have settled for a higher penalty
            self._search.avoid(penalties.weights)
        self._search.suggest(last)
        return Solution(Status.FEASIBLE, last, float(gains @ last[: len(gains)]))

    def _best(self, gains: Floats, strict: bool) -> Solution:
        """Unless it is `strict`, the search goes on past the time limit until it has a test."""
        search, penalties = self._search, self._penalties
        search.set_deadline(self._deadline, strict)
        found = search.best(gains)
        late = found.status in (Status.FEASIBLE, Status.UNKNOWN)
        self._count_timeout(late)
        if late and not strict and penalties and self._passes_ceiling(found.x):
            # Want of time must not cost the cap: any test under the ceiling is better.
            search.avoid(penalties.weights * (penalties.weights >= penalties.ceiling))
            found = search.best(gains)._replace(status=Status.FEASIBLE)
            search.avoid(penalties.weights)
        return found

    def _count_timeout(self, late: bool) -> None:
        self.timeouts += late and not self._timed_out
        self._timed_out |= late

    def extend(self, gains: Floats) -> str | None:
        """Lengthen a shadow test that has all been given, or say why it cannot be."""
        given, longest, reason = self.length, self._design.blueprint.lengths[1], "blueprint"
        lengths = (
            n for n in range(given + 1, longest + 1) if self._formulation.length_bounds(n, n)
        )
        for tried, length in enumerate(lengths):
            self._set_length(length)
            found = self._best(gains, strict=False)
            if self._is_late(found):
                # So that no gain can pay for being late.
                found = self._best(gains * _SLIGHT, strict=False)
            obstacle = self._take(found, gains)
            if obstacle in (None, "pace"):
                return obstacle
            if obstacle == "exposure":
                reason = obstacle
            elif not tried and length < longest:  # one solve can rule out every greater length
                self._bound_length(length, longest)
                if self._best(gains, strict=False).x is None:
                    break
        return reason

    def fit_length(self, belief: Belief) -> None:
        """A closed passage cannot grow, so before that, plan the length that the target needs."""
        design, estimate = self._design, belief.estimate

        def falls_short() -> bool:
            rest = design.pool.bank.take(self.delivery.free(self.x))
            return design.stopping.falls_short(estimate, rest.information_matrix(estimate.vector))

        passages = design.blueprint.passage_of[self.delivery.free(self.x)]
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
        possible = shortest <= length <= longest and self._formulation.length_bounds(length, length)
        if possible and not self._timed_out:
            self._set_length(length)
            if self._take(self._best(self._gains, strict=True), self._gains):
                self._set_length(before)
        return self.length == length

    def _set_length(self, length: int) -> None:
        if length != self.length:
            self.length = length
            self._bound_length(length, length)

    def _bound_length(self, shortest: int, longest: int) -> None:
        for bounds in self._formulation.length_bounds(shortest, longest):
            self._search.bound_row(*bounds)

    def _take(self, found: Solution, gains: Floats) -> str | None:
        """Make a test of another length the shadow test, or say what stands in its way."""
        if found.x is None:
            obstacle = "blueprint"
        elif self._is_late(found):
            obstacle = "pace"
        elif self._passes_ceiling(found.x):
            obstacle = "exposure"
        else:
            self._adopt(found, gains)
            return None
        if self._penalties is not None:  # the search may have settled for a higher penalty
            self._search.avoid(self._penalties.weights)
        return obstacle

    def _is_late(self, found: Solution) -> bool:
        lateness = self._design.programme.integers
        return self._design.paced and found.x is not None and found.x.item(lateness) > 1e-6

    def _passes_ceiling(self, x: Floats | None) -> bool:
        return bool(self._penalties and x is not None and self._worst(x) >= self._penalties.ceiling)

    def _worst(self, x: Floats) -> float:
        """The highest penalty on what a test has yet to show."""
        assert self._penalties is not None
        weights = self._penalties.weights
        return float((weights * x[: len(weights)]).max())

    def choose(self, pass_over: int = 0) -> int:
        """The item that comes next, once so many better ones are passed over, if they can be.

        The shadow test is made again only when it has too few items that could come next.
        """
        passed: list[int] = []
        queue: list[int] = self._queue().tolist()
        while len(passed) + len(queue) <= pass_over:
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
        return {
            "shadow": items,
            "gains": self._gains[self._kept_gains(items)].tolist(),
            "planned_at": self.theta.tolist(),
            "refreshed_after": self.refreshed_after,
            "provisional": self._provisional,
            "fallback": {"first_items": list(self.first_items)} if self._fell_back else None,
            "timeouts": self.timeouts,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to a `state`, once its items have been given again."""
        design, items = self._design, state["shadow"]
        self.theta, self.timeouts = np.array(state["planned_at"]), state["timeouts"]
        # Format 1 lacks these three.
        given = len(self.delivery.sequence) - 1
        self.refreshed_after = state.get("refreshed_after", given if items else None)
        self._provisional = state.get("provisional", False)
        fallback = state.get("fallback")
        if items:
            chosen, self._gains = design.blueprint.chosen([items])[:, 0], np.zeros(len(design.pool))
            self._gains[self._kept_gains(items)] = state["gains"]
            if fallback:
                self._fall_back(chosen, list(fallback["first_items"]))
            else:
                self._hold(chosen)

    def _kept_gains(self, items: list[int]) -> list[int] | slice:
        """Passing items over plans again from the last gains, and then needs them all."""
        design = self._design
        stale = design.candidates > 1 and design.settings.selection.refresh != "always"
        return slice(None) if stale else items
