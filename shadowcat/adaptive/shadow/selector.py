"""The shadow-test algorithm (van der Linden and Reese, 1998).

Before each item, assemble the best full test that holds every item given and meets every rule,
and give its best free item.
"""

from typing import Any

import numpy as np

from shadowcat.adaptive.answers import AnswerLog
from shadowcat.adaptive.exposure.eligibility import Penalties
from shadowcat.adaptive.selector import Choice, Gap, Selection
from shadowcat.adaptive.shadow.design import ShadowDesign
from shadowcat.adaptive.shadow.shadow_test import ShadowTest
from shadowcat.adaptive.streams import RANDOMESQUE, stream
from shadowcat.arrays import Floats, Ints
from shadowcat.solver.solution import Solution


class ShadowSelector:
    """A `Selector` that decides when the shadow test is refreshed, and which item of it is next.

    `theta` is the population's mean. Examinees without a prior of their own have a `shared_start`.
    """

    def __init__(self, design: ShadowDesign, seed: int, theta: Floats, shared_start: bool) -> None:
        self._design = design
        self._seed = seed
        self._together = design.settings.delivery.together
        self._test = ShadowTest(design, shared_start)
        self._prices: Floats | None = None
        self._refreshed_at = theta
        """The estimate at the last refresh."""
        self._refreshed_after: int | None = None
        """How many scored answers there were then."""

    @property
    def plan(self) -> Solution:
        return self._test.solution

    @property
    def length(self) -> int:
        return self._test.length

    @property
    def _given(self) -> int:
        """How many scored items have been shown, answered or not."""
        return len(self._test.delivery.sequence)

    @property
    def missed_rules(self) -> tuple[str, ...]:
        return self._test.missed_rules

    @property
    def timeouts(self) -> int:
        return self._test.search.timeouts

    @property
    def labels(self) -> dict[str, str]:
        return {}

    def update(
        self, log: AnswerLog, penalties: Penalties | None, withdrawn: frozenset[int]
    ) -> bool:
        self._prices = penalties.prices if penalties else self._prices
        # A session reserves its shadow test from its first answer on, so before its second.
        self._test.begin_step(penalties, reserved=log.turns > 1)
        return self._test.withdraw(withdrawn, lambda: self._gains_at_refresh(log))

    def gap(self, log: AnswerLog, field_items_left: int) -> Gap | None:
        test = self._test
        if test.first_items:
            return None
        # A new shadow test might end the open passage here, and so make room for a field-test item.
        may_close = field_items_left and test.delivery.open >= 0
        unsettled = test.solution.x is None or test.is_in_the_way or may_close
        if unsettled and self._given != test.length:
            self._refresh_if_due(log, field_items_left)
        return Gap(test.x, test.delivery.continues(test.x))

    def select(self, log: AnswerLog, field_items_left: int) -> Selection:
        design, test = self._design, self._test
        if test.first_items:
            self.make_way(log)
            return Selection([Choice(test.first_items[0])])
        given = len(test.delivery.sequence)
        if given != test.length:
            self._refresh_if_due(log, field_items_left)
        elif obstacle := test.lengthen(self._begin_refresh(log, field_items_left)):
            return Selection([], obstacle)
        pass_over = 0
        if design.candidates > 1:
            rng = stream(self._seed, RANDOMESQUE, len(log.steps) + given - log.scored)
            pass_over = int(rng.integers(design.candidates))
        item = test.next_item(pass_over)
        if not design.blueprint.has_passages:
            return Selection([Choice(item)])
        may_grow = given + 1 == test.length < design.lengths[1] and not self._together
        return Selection([Choice(item, not may_grow and test.delivery.is_last(item, test.x))])

    def continues(self, log: AnswerLog, field_items_left: int) -> bool:
        """To the end of the stage, and then to the end of the passage."""
        test, given = self._test, self._given
        if given == test.length:
            return False
        if self._design.settings.selection.has_stages and not self._ends_stage(log.scored, given):
            return True
        if test.delivery.open < 0:
            return False
        if test.first_items:
            passage = self._design.blueprint.columns.passage_of.item(test.first_items[0])
            return passage == test.delivery.open
        self._refresh_if_due(log, field_items_left)  # a fixed start may have left it unplanned
        return test.delivery.continues(test.x)

    def _ends_stage(self, after: int, until: int) -> bool:
        """Whether a refresh falls due after more than `after` items and at most `until`."""
        match self._design.settings.selection.refresh:
            case int(interval):
                return until // interval > after // interval
            case tuple(positions):
                return any(after < position - 1 <= until for position in positions)
        return False

    def _refresh_if_due(self, log: AnswerLog, field_items_left: int) -> None:
        design = self._design
        if not self._is_due(log):
            self.make_way(log)
            return
        self._test.assemble(self._begin_refresh(log, field_items_left))
        if design.stopping.varies and design.blueprint.has_passages:
            self._test.fit_length(log.belief, closing=self._together)

    def _is_due(self, log: AnswerLog) -> bool:
        """Whether `selection.refresh` asks for a new shadow test."""
        if self._refreshed_after is None:
            return True
        if self._together and self._given > log.scored:
            return False
        match self._design.settings.selection.refresh:
            case "always":
                return True
            case "change":
                moved = np.abs(log.belief.theta - self._refreshed_at)
                return bool((moved > self._design.refresh_change).any())
            case "passage":
                return self._test.delivery.open < 0
        # A passage that is given whole can run past the position of a refresh.
        last = self._refreshed_after if self._together else log.scored - 1
        return self._ends_stage(last, log.scored)

    def _begin_refresh(self, log: AnswerLog, field_items_left: int) -> Floats:
        """Note the refresh, and budget the time that is left. Returns the gains to solve for."""
        design = self._design
        self._refreshed_at = log.belief.theta
        self._refreshed_after = log.scored
        if design.paced:
            left = max(self._test.length - log.scored, 1)
            beyond = 0 if design.stops_for_pace else design.lengths[1] - log.scored - left
            self._test.search.pace(log.clock.allot(left, field_items_left, beyond))
        return design.gains(log.belief, self._prices)

    def make_way(self, log: AnswerLog) -> None:
        """Give up items that other sessions need, even between refreshes."""
        if self._test.is_in_the_way:
            self._test.assemble(self._gains_at_refresh(log))

    def _gains_at_refresh(self, log: AnswerLog) -> Floats:
        """With these, a shadow test made between refreshes adapts no more than it may."""
        return self._design.gains(log.belief_after(self._refreshed_after), self._prices)

    def give(self, choice: Choice) -> None:
        self._test.give(*choice)

    def interrupt(self, enemies: Ints, leaves_passage: bool) -> None:
        self._test.interrupt(enemies, leaves_passage)

    def rest(self) -> None:
        self._test.search.rest()

    def state(self) -> dict[str, Any]:
        return {
            "planned_at": self._refreshed_at.tolist(),
            "refreshed_after": self._refreshed_after,
            **self._test.state(),
        }

    def restore(self, log: AnswerLog, state: dict[str, Any]) -> None:
        self._refreshed_at = np.array(state["planned_at"])
        self._refreshed_after = state["refreshed_after"]
        if log.clock.budget is not None:
            self._test.search.pace(log.clock.budget)
        self._test.restore(state)
