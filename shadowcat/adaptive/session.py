"""One examinee's adaptive test. The library, the simulator and the service all step this."""

from __future__ import annotations

import math
import secrets
from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.field_test import Seeder
from shadowcat.adaptive.guard import Guard
from shadowcat.adaptive.ledger import Ledger
from shadowcat.adaptive.planner import Planner
from shadowcat.adaptive.timing import Clock
from shadowcat.errors import InputError
from shadowcat.irt.belief import Belief
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.priors import Prior
from shadowcat.solver.solution import Solution

TIME_OUT = "time-out"
"""The one reason for which the engine ends a test that does not meet the blueprint."""
_NUMBER = (int, float, Real, np.bool_)
_LOTTERY, _START, _FIELD, _CHOICE = range(1, 5)
"""Separate random streams, so that one control's draws do not shift another's."""


class Step(NamedTuple):
    """An answered item, and the estimate that steered selection after it."""

    item: str
    score: int
    estimate: Estimate
    seconds: float | None = None
    scored: bool = True
    """False for a field-test item."""


class Session:
    """Shows `item`, takes its `answer`, and so on until `done`.

    It counts itself, and each item as it is shown, in the `ledger`. Items in `exclude` are
    given only if the blueprint cannot be met without them.
    """

    def __init__(
        self,
        design: Design,
        ledger: Ledger,
        seed: int | None = None,
        prior: Prior | None = None,
        exclude: Iterable[str] = (),
    ) -> None:
        seed = secrets.randbits(63) if seed is None else seed
        names = [exclude] if isinstance(exclude, str) else [str(item) for item in exclude]
        self._prepare(design, ledger, seed, prior, names)
        ledger.examinees += 1
        if design.exposure.active:
            self._guard.draw(ledger, self._random(_LOTTERY))
        self._advance()

    def _prepare(
        self, design: Design, ledger: Ledger, seed: int, prior: Prior | None, exclude: list[str]
    ) -> None:
        self.design, self.ledger, self.seed, self.prior = design, ledger, seed, prior
        self.belief = design.scorer.steering(prior, seed)
        """What steers selection."""
        self.steps: list[Step] = []
        self.clock = Clock(design.timing, design.settings.time)
        self.reason: str | None = None
        """Why the test ended, once it has."""
        self.pending = -1
        """The position of `item` among the design's ids."""
        self._guard = Guard(design, exclude)
        self._planner = Planner(design, shared_start=prior is None)
        self._seeder = design.seeding and Seeder(design.seeding, self._random(_FIELD), exclude)
        self._reported: Belief | None = None
        self._closes: list[bool] = []
        """Whether each item shown was to be the last of its passage."""
        self._passage = -1
        """That of the last item shown."""
        if design.settings.selection.start == "random":
            self.belief.start_at(self.belief.prior.draw(self._random(_START), 1)[0])

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    @property
    def done(self) -> bool:
        return self.reason is not None

    @property
    def item(self) -> str | None:
        """The id of the item to show now; None when the test is over."""
        return None if self.reason else self.design.ids[self.pending]

    @property
    def position(self) -> int:
        """The position of `item`, from 1; the number of answers when the test is over."""
        return len(self.steps) + (not self.done)

    @property
    def estimate(self) -> Estimate:
        """The score to report, by the final method and the prior allowed in it."""
        return self._reporting().estimate

    @property
    def category(self) -> int | None:
        """How many of `stop.cuts` the examinee is judged to lie above."""
        return self.design.stopping.category(self.estimate)

    @property
    def shadow(self) -> Solution:
        """The last shadow test, with its value and proven bound."""
        return self._planner.shadow

    @property
    def timeouts(self) -> int:
        """How many solves reached the solver's time limit."""
        return self._planner.timeouts

    def _reporting(self) -> Belief:
        if self._reported is None:
            self._reported = self.design.scorer.reporting(self.prior, self.belief)
        for at in range(len(self._reported.items), len(self.belief.items)):
            self._reported.add(self.belief.items[at], self.belief.scores[at])
        return self._reported

    def answer(self, item: str | None, score: int, seconds: float | None = None) -> None:
        """Take the score on the item that was shown, and choose the next."""
        self._check(item, score, seconds)
        self._record(int(score), None if seconds is None else float(seconds))
        try:
            self._advance()
        except BaseException:  # from a user's function, say: the answer must not count twice
            self.end("error")
            raise

    def end(self, reason: str) -> None:
        """End the test where it stands, whether or not it meets the blueprint."""
        if not self.done:
            self.reason = reason
            self._guard.finish(self.ledger, self.belief)

    def rest(self) -> None:
        """Free the solver, which is most of a session's memory, until the next answer."""
        self._planner.rest()

    def _check(self, item: str | None, score: object, seconds: object) -> None:
        if self.reason:
            raise InputError("the test is over", "check session.done before answering")
        if str(item) != self.design.ids[self.pending]:
            raise InputError(f"the answer is to {item!r}", f"answer {self.item!r}, which is shown")
        top = self.design.top_scores[self.pending]
        if not (isinstance(score, _NUMBER) and score in range(top + 1)):
            raise InputError(
                f"the score {score!r} on {item} is not one of 0 to {top}",
                "give a whole number in that range; scores count from 0",
            )
        if seconds is not None and not (
            isinstance(seconds, _NUMBER) and 0 <= float(seconds) < math.inf
        ):
            raise InputError(f"seconds is {seconds!r}", "give a number from 0, or leave it out")

    def _record(self, score: int, seconds: float | None, estimate: Estimate | None = None) -> None:
        column, design = self.pending, self.design
        scored = column < len(design.pool.ids)
        self.clock.record(column if scored else -1, seconds)
        if scored:
            self.belief.add(column, score)
        estimate = estimate or self.belief.estimate
        self.steps.append(Step(design.ids[column], score, estimate, seconds, scored))

    def _advance(self) -> None:
        """Show the next item, or end the test."""
        design, given = self.design, len(self.belief.items)
        complete = given == self._planner.length
        reason = self._reason_to_stop() if complete else None
        if self.clock.expired:
            self.end(reason or ("time" if complete else TIME_OUT))
        elif given < len(design.first_items):
            self._show(design.first_items.item(given))
        elif self._seeder and (column := self._field_item(self._seeder, complete, bool(reason))):
            self._show(column)
        elif reason := reason or self._plan(complete):
            self.end(reason)
        else:
            self._select()

    def _reason_to_stop(self) -> str | None:
        stopping = self.design.stopping
        reason = stopping.reason(self, self._reporting()) if stopping.varies else None
        return reason or ("length" if len(self.belief.items) == self.design.lengths[1] else None)

    def _field_item(self, seeder: Seeder, complete: bool, ending: bool) -> int | None:
        """The column of a field-test item, if one is due."""
        planner, blueprint = self._planner, self.design.blueprint
        passage = planner.delivery.open
        if planner.shadow.x is None or (seeder.left and passage >= 0 and not complete):
            self._plan(complete=False)  # the open passage may shrink to what has been given
        homes = blueprint.passage_of[planner.delivery.free(planner.x)]
        is_open = passage >= 0 and passage in homes and not ending
        item = seeder.choose(self.ledger, self.position, self._passage, is_open, planner.x, ending)
        return None if item is None else len(blueprint.ids) + item

    def _plan(self, complete: bool) -> str | None:
        """Bring the shadow test up to date. Returns a reason if the test cannot go on."""
        design, planner, guard, belief = self.design, self._planner, self._guard, self.belief
        if guard.place is None and guard.is_needed(self.ledger):
            planner.avoid(guard.penalties(self.ledger, belief))
        if not (complete or planner.is_stale(belief)):
            return None
        planner.theta = belief.theta
        if guard.has_moved(belief):
            planner.avoid(guard.penalties(self.ledger, belief))
        if design.paced:
            left = max(planner.length - len(belief.items), 1)
            planner.pace(self.clock.allot(left, self._seeder.left if self._seeder else 0))
        if complete:
            return planner.extend(design.gains(belief))
        planner.plan(design.gains(belief))
        if design.stopping.varies and design.blueprint.has_passages:
            planner.fit_length(belief)
        return None

    def _select(self) -> None:
        design, planner, pass_over = self.design, self._planner, 0
        if design.candidates > 1:
            pass_over = int(self._random(_CHOICE, len(self.steps)).integers(design.candidates))
        item = planner.choose(pass_over)
        if self._guard.bars(self.ledger, item):
            # Either the blueprint leaves no choice, or it was used up or withdrawn meanwhile.
            penalties = self._guard.penalties(self.ledger, self.belief)
            if not planner.has_heeded(penalties):
                planner.avoid(penalties)
                planner.plan(design.gains(self.belief))
                item = planner.choose(pass_over)
        may_grow = len(self.belief.items) + 1 == planner.length < design.lengths[1]
        self._show(item, closes=not may_grow and planner.delivery.is_last(item, planner.x))

    def _show(self, column: int, closes: bool = False) -> None:
        for exposed in self._place(column, closes):
            self.ledger.given[exposed] += 1

    def _place(self, column: int, closes: bool) -> list[int]:
        """Make an item the pending one. Returns the columns that it exposes."""
        design, self.pending = self.design, column
        self._closes.append(closes)
        if column < len(design.pool.ids):
            columns = self._guard.show(column, len(self.belief.items) + 1)
            self._passage = design.blueprint.passage_of.item(column)
            self._planner.give(column, columns, closes)
            return columns
        assert self._seeder and design.seeding
        item, items = column - len(design.blueprint.ids), design.seeding.items
        self._seeder.shown.append(item)
        self._passage = items.passage_of.item(item)
        self._planner.interrupt(items.pool_enemies[item], leaves_passage=self._passage < 0)
        return [column]

    def state(self) -> dict[str, Any]:
        """All that `resume` needs, as data fit for JSON."""
        return {
            "seed": self.seed,
            "prior": self.prior and self.prior.state(),
            "exclude": self._guard.exclude,
            "steps": [
                [item, score, seconds, estimate.vector.tolist(), estimate.covariance.tolist()]
                for item, score, estimate, seconds, _ in self.steps
            ],
            "item": self.design.ids[self.pending],
            "closes": list(self._closes),
            "losers": self._guard.lottery,
            "budget": self.clock.budget,
            "reason": self.reason,
            **self._planner.state(),
        }

    @classmethod
    def resume(cls, design: Design, ledger: Ledger, state: dict[str, Any]) -> Session:
        """The session that gave this `state`, with the same item pending. It counts nothing."""
        self = cls.__new__(cls)
        try:
            self._restore(design, ledger, state)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(
                "the state is not that of a session of this model",
                "resume with the model that the session began with",
            ) from error
        return self

    def _restore(self, design: Design, ledger: Ledger, state: dict[str, Any]) -> None:
        prior = state["prior"] and Prior(**state["prior"])
        self._prepare(design, ledger, state["seed"], prior, state["exclude"])
        self._guard.lottery = state["losers"]
        steps = [*state["steps"], [state["item"]]]
        for (item, *answer), closes in zip(steps, state["closes"], strict=False):
            self._place(design.column(item), closes)
            if answer:
                score, seconds, vector, covariance = answer
                self._record(score, seconds, Estimate(np.array(vector), np.array(covariance)))
        self.reason, self.clock.budget = state["reason"], state["budget"]
        if self.clock.budget is not None:
            self._planner.pace(self.clock.budget)
        self._planner.restore(state)
