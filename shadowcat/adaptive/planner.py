"""One examinee's shadow tests: how long each is, what it avoids, and when it is made anew."""

from __future__ import annotations

import numpy as np

from shadowcat.adaptive.delivery import Delivery
from shadowcat.adaptive.design import Design
from shadowcat.arrays import Floats, Ints
from shadowcat.irt.belief import Belief
from shadowcat.solver.search import Search
from shadowcat.solver.solution import Solution, Status


class Planner:
    """Keeps a shadow test that holds every item given and meets every rule.

    If tests can stop early it is the shortest such test, so that one is complete as soon as may
    be; each time one is, and the test goes on, it is made as little longer as the rules allow.
    """

    def __init__(self, design: Design, shared_start: bool) -> None:
        self._design, solver = design, design.settings.solver
        self.search = Search(
            design.programme,
            solver.gap,
            solver.time_limit,
            openings=design.openings if shared_start else None,
        )
        self.delivery = Delivery(design.blueprint)
        self.shadow = Solution(Status.UNKNOWN)
        self.gains = np.zeros(0)
        """What the shadow test was made from."""
        self.theta = design.scorer.prior.mean
        """The estimate that it was made at."""
        self.length = design.lengths[0]
        self.timeouts = 0
        self._penalties: Floats | None = None

    def avoid(self, penalties: Floats) -> None:
        if self._penalties is not None or penalties.any():
            self._penalties = penalties
            self.search.avoid(penalties)

    def restore(self, x: Floats, gains: Floats, length: int) -> None:
        self.shadow, self.gains = Solution(Status.FEASIBLE, x), gains
        self._set_length(length)
        self.search.suggest(x)

    def _set_length(self, length: int) -> None:
        if length != self.length:
            self.length = length
            self._bound_length(length, length)

    def _bound_length(self, shortest: int, longest: int) -> None:
        for bounds in self._design.length_bounds(shortest, longest):
            self.search.bound_row(*bounds)

    def plan(self, gains: Floats) -> None:
        """Make the shadow test anew, at its present length."""
        found = self._best(gains)
        assert found.x is not None, "the last shadow test is still feasible"
        self.shadow, self.gains = found, gains

    def _best(self, gains: Floats) -> Solution:
        found = self.search.best(gains)
        self.timeouts += found.status is Status.FEASIBLE
        return found

    def extend(self, gains: Floats) -> str | None:
        """Lengthen a shadow test that has all been given, or say why it cannot be."""
        given, longest, reason = self.length, self._design.blueprint.lengths[1], "blueprint"
        lengths = (n for n in range(given + 1, longest + 1) if self._design.length_bounds(n, n))
        for tried, length in enumerate(lengths):
            self._set_length(length)
            found = self._best(gains)
            if found.x is not None and self._is_late(found.x):
                found = self._best(gains * 1e-3)  # so that no gain can pay for being late
            if found.x is None and not tried and length < longest:
                self._bound_length(length, longest)
                if self._best(gains).x is None:
                    break
            elif found.x is not None and self._is_late(found.x):
                return "pace"
            elif found.x is not None and self._passes_ceiling(found.x):
                assert self._penalties is not None
                self.search.avoid(self._penalties)
                reason = "exposure"
            elif found.x is not None:
                self.shadow, self.gains = found, gains
                return None
        return reason

    def is_stale(self, belief: Belief) -> bool:
        """Whether the refresh policy asks for a new shadow test."""
        selection, given = self._design.settings.selection, len(belief.items)
        refresh = selection.refresh
        if refresh == "always":
            return True
        if refresh == "change":
            return bool(np.abs(belief.theta - self.theta).max() > selection.refresh_change)
        if isinstance(refresh, str):
            return refresh == "passage" and self.delivery.open < 0
        return given % refresh == 0 if isinstance(refresh, int) else given + 1 in refresh

    def fit_length(self, belief: Belief) -> None:
        """A closed passage cannot grow, so before that, plan the length that the target needs."""
        design, estimate = self._design, belief.estimate

        def falls_short() -> bool:
            assert self.shadow.x is not None
            rest = design.pool.bank.take(self.free(self.shadow.x))
            return design.stopping.falls_short(estimate, rest.information_matrix(estimate.vector))

        if self._is_deciding():
            while not falls_short() and self.length > len(belief.items) + 1 and self._resize(-1):
                pass
            while falls_short() and self._resize(1):
                pass

    def _is_deciding(self) -> bool:
        """Whether the next item would close a passage, or the test is in its last."""
        assert self.shadow.x is not None
        passages = self._design.blueprint.passage_of[self.free(self.shadow.x)]
        last = self.length > self._design.lengths[0] and (passages == self.delivery.open).all()
        return bool(last) or self.delivery.is_last(self.queue().item(0), self.shadow.x)

    def _resize(self, change: int) -> bool:
        """Make the shadow test longer or shorter, if the rules, the cap and the time allow."""
        before, length = self.length, self.length + change
        shortest, longest = self._design.lengths
        if not (shortest <= length <= longest and self._design.length_bounds(length, length)):
            return False
        self._set_length(length)
        found = self._best(self.gains)
        if found.x is None or self._is_late(found.x) or self._passes_ceiling(found.x):
            self._set_length(before)
            if self._penalties is not None:
                self.search.avoid(self._penalties)
            return False
        self.shadow = found
        return True

    def _is_late(self, x: Floats) -> bool:
        return self._design.paced and bool(x[self._design.programme.integers] > 1e-6)

    def _passes_ceiling(self, x: Floats) -> bool:
        if self._penalties is None:
            return False
        free, passages = self.free(x), self._design.blueprint.passage_of
        columns = np.append(free, passages[free][passages[free] >= 0])
        return bool(self._penalties[columns].max() >= self._design.exposure.heavy)

    def free(self, x: Floats) -> Ints:
        """The items of a shadow test that have not been given."""
        return np.flatnonzero(x[: len(self.delivery.waiting)] * self.delivery.waiting)

    def queue(self) -> Ints:
        """The shadow test's items that may come next, the best first."""
        assert self.shadow.x is not None
        queue, areas = self.delivery.queue(self.shadow.x, self.gains), self._design.areas
        if areas is None:
            return queue
        # First the area that is furthest behind its share (Kingsbury and Zara, 1989).
        planned = np.bincount(areas, self.shadow.x[: len(areas)])
        given = np.bincount(areas, 1 - self.delivery.waiting)
        lead = given - planned * (given.sum() + 1) / planned.sum()
        order: Ints = lead[areas[queue]].round(9).argsort(kind="stable")
        return queue[order]

    def pass_over(self, count: int) -> int:
        """The item that comes next if the best `count` are passed over, as far as they can be.

        The shadow test is made again only when it has too few items that could come next.
        """
        passed: list[int] = []
        while True:
            queue = [item for item in self.queue().tolist() if item not in passed]
            if len(passed) + len(queue) > count:
                return int(queue[count - len(passed)])
            if not queue:
                return int(self.queue()[0])
            passed += queue
            gains = self.gains.copy()
            gains[passed] = 0
            self.plan(gains)

    def give(self, item: int, columns: list[int], closes: bool) -> None:
        for column in columns:
            self.search.require(column)
        for barred in self.delivery.give(item, closes):
            self.search.forbid(barred)
