"""One examinee's adaptive test. The library, the simulator and the service all step this."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from shadowcat.adaptive.answers import Step, check_score, check_seconds
from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.eligibility import Eligibility
from shadowcat.adaptive.exposure.ledger import Ledger, Reservation
from shadowcat.adaptive.field_test.placement import FieldTestPlacement
from shadowcat.adaptive.shadow.shadow_test import ShadowTest
from shadowcat.adaptive.timing import Clock
from shadowcat.arrays import Floats
from shadowcat.errors import InfeasibleError, InputError
from shadowcat.irt.belief import Belief
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.priors import Prior
from shadowcat.solver.solution import Solution

TIME_OUT, WITHDRAWN = "time-out", "withdrawn"
"""The reasons for which the engine cuts a test short."""
FORMAT = 2
"""Of `Session.state()`."""
_OWN_ENDS = {"length", "precision", "classified", "rule", "blueprint", "exposure", "pace", "time"}
"""The reasons of complete tests in format 1, which does not say which are."""
_LOTTERY, _START, _FIELD, _CHOICE = range(1, 5)
"""Separate random streams, so that one control's draws do not shift another's."""


class Session:
    """Shows `item`, takes its `answer`, and so on until `done`.

    From its first answer it counts itself and its items in the `ledger`, and reserves there the
    rest of its shadow test. Items in `exclude` are given only if the blueprint cannot be met
    without them. If the examinee has `seen` them, their enemies are avoided too.
    """

    def __init__(
        self,
        design: Design,
        ledger: Ledger,
        seed: int | None = None,
        prior: Prior | None = None,
        exclude: Iterable[str] = (),
        seen: bool = True,
    ) -> None:
        seed = secrets.randbits(63) if seed is None else seed
        names = [exclude] if isinstance(exclude, str) else [str(item) for item in exclude]
        guard = Eligibility(design, f"{seed}-{ledger.opened}", names, seen)
        self._prepare(design, ledger, seed, prior, guard)
        ledger.opened += 1
        if design.exposure.active:
            guard.draw(ledger, self._random(_LOTTERY))
        self._advance()
        if self.done:
            raise InfeasibleError(
                "so many items are withdrawn that too few are left for a test",
                "undo some withdrawals, or add items to the pool",
            )

    def _prepare(
        self, design: Design, ledger: Ledger, seed: int, prior: Prior | None, guard: Eligibility
    ) -> None:
        self.design, self.ledger, self.seed, self.prior = design, ledger, seed, prior
        self.belief = self._first_belief()
        """What steers selection."""
        self.steps: list[Step] = []
        self.clock = Clock(design.timing, design.settings.time)
        self.reason: str | None = None
        """Why the test ended, once it has."""
        self._own_end: str | None = None
        """Why it needs no more scored items, once it does not."""
        self.pending = -1
        """The position of `item` among the design's ids."""
        self._guard = guard
        self._planner = ShadowTest(design, shared_start=prior is None)
        self._seeder: FieldTestPlacement | None = None
        if design.seeding:
            self._seeder = FieldTestPlacement(
                design.seeding, self._random(_FIELD), guard.unwanted_on_trial
            )
        self._reported: Belief | None = None
        self._closes: list[bool] = []
        """Whether each item shown was to be the last of its passage."""
        self._passage = -1
        """That of the last item shown."""

    def _first_belief(self) -> Belief:
        belief = self.design.scorer.steering(self.prior, self.seed)
        if self.design.settings.selection.start == "random":
            belief.start_at(belief.prior.draw(self._random(_START), 1)[0])
        return belief

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    @property
    def done(self) -> bool:
        return self.reason is not None

    @property
    def item(self) -> str | None:
        """The id of the item to show now; None when the test is over."""
        return None if self.reason else self.design.columns.ids[self.pending]

    @property
    def position(self) -> int:
        """The position of `item`, from 1; the number of answers when the test is over."""
        return len(self.steps) + (not self.done)

    @property
    def complete(self) -> bool:
        """Whether the test is over, and its scored part ran to its own end."""
        return self.done and self._own_end is not None

    @property
    def estimate(self) -> Estimate:
        """The score to report, by the final method and the prior allowed in it.

        A test that ended with no scored answer has none: every number is NaN.
        """
        estimate = self._reporting().estimate
        if self.done and not self.belief.items:
            return Estimate(estimate.vector * np.nan, estimate.covariance * np.nan)
        return estimate

    @property
    def category(self) -> int | None:
        """How many of `stop.cuts` the score reaches, if the test is complete or could now be."""
        could_be = not self.done and len(self.belief.items) == self._planner.length
        return self.design.stopping.category(self.estimate) if self.complete or could_be else None

    @property
    def missed_rules(self) -> tuple[str, ...]:
        """The hard rules that the test misses, or is going to, for want of withdrawn items."""
        return self._planner.missed_rules

    @property
    def shadow(self) -> Solution:
        """The last shadow test, with its value and proven bound."""
        return self._planner.shadow

    @property
    def timeouts(self) -> int:
        """How many steps reached the solver's time limit."""
        return self._planner.search.timeouts

    def _reporting(self) -> Belief:
        if self._reported is None:
            self._reported = self.design.scorer.reporting(self.prior, self.belief)
        for at in range(len(self._reported.items), len(self.belief.items)):
            self._reported.add(self.belief.items[at], self.belief.scores[at])
        return self._reported

    def answer(self, item: str | None, score: int, seconds: float | None = None) -> None:
        """Take the score on the item that was shown, and choose the next."""
        self._check(item, score, seconds)
        if not self.steps:
            self._guard.sit(self.ledger)
        self._record(int(score), None if seconds is None else float(seconds))
        try:
            self._advance()
        except BaseException:  # from a user's function, say: the answer must not count twice
            self.end("error")
            raise

    def end(self, reason: str) -> None:
        """End the test where it stands, and free what it has reserved."""
        if not self.done:
            self.reason = reason
            self._guard.finish(self.ledger, self.belief)

    def restarted(self) -> Session:
        """A new session for the same person, in place of this one, which has no answer yet.

        If too few items are left for that, it is this one, ended.
        """
        self.end(WITHDRAWN)
        with suppress(InfeasibleError):
            return Session(self.design, self.ledger, self.seed, self.prior, self._guard.exclude)
        return self

    def rest(self) -> None:
        """Free the solver, which is most of a session's memory, until the next answer."""
        self._planner.search.rest()

    def move_to(self, ledger: Ledger) -> None:
        """Go on with other counts, which include this session as it stands."""
        self.ledger = ledger
        ledger.reservations[self._guard.token] = self._guard.reservation

    @property
    def reservation(self) -> Reservation:
        return self._guard.reservation

    def _check(self, item: str | None, score: object, seconds: object) -> None:
        if self.reason:
            raise InputError("the test is over", "check session.done before answering")
        if str(item) != self.design.columns.ids[self.pending]:
            raise InputError(f"the answer is to {item!r}", f"answer {self.item!r}, which is shown")
        lowest = self.design.settings.scoring.lowest_score
        check_score(score, str(item), self.design.top_scores[self.pending], lowest)
        check_seconds(seconds, self.clock.needs_seconds)

    def _record(
        self, score: int, seconds: float | None, stored: Estimate | None = None, late: bool = False
    ) -> None:
        """A step that is restored comes with its `stored` estimate, and whether it was `late`."""
        column, design = self.pending, self.design
        in_pool = column < len(design.pool.ids)
        self.clock.record(column if in_pool else -1, seconds)
        scored = in_pool and not (late if stored else self.clock.overrun)
        if scored:
            self.belief.add(column, score - design.settings.scoring.lowest_score)
        estimate = stored or self.belief.estimate
        self.steps.append(Step(design.columns.ids[column], score, estimate, seconds, scored))

    def _advance(self) -> None:
        """Show the next item, or end the test."""
        planner, guard, ledger = self._planner, self._guard, self.ledger
        planner.begin_step(reserved=len(self.steps) > 1)
        if guard.is_behind(ledger, self.belief):
            planner.avoid(guard.penalties(ledger, self.belief))
        going_on = not (self.clock.expired or self._own_end)
        if going_on and not planner.withdraw(ledger.withdrawn, self._gains_at_refresh):
            self.end(WITHDRAWN)
            return
        all_given = len(self.belief.items) == planner.length
        if all_given and not self._own_end:
            self._own_end = self._reason_to_stop()
        if self.clock.expired:
            self.end(self._own_end or TIME_OUT)
        elif planner.first_items:
            self._make_way()
            self._show(planner.first_items[0])
        elif self._seeder and (column := self._field_item(self._seeder, all_given)):
            self._show(column)
        elif reason := self._own_end or self._plan(all_given):
            self._own_end = reason
            self.end(reason)
        else:
            self._select()

    def _reason_to_stop(self) -> str | None:
        stopping = self.design.stopping
        reason = stopping.reason(self, self._reporting()) if stopping.varies else None
        return reason or ("length" if len(self.belief.items) == self.design.lengths[1] else None)

    def _field_item(self, seeder: FieldTestPlacement, all_given: bool) -> int | None:
        """The column of a field-test item, if one is due."""
        planner, blueprint = self._planner, self.design.blueprint
        passage, ending = planner.delivery.open, bool(self._own_end)
        may_shrink = seeder.left and passage >= 0  # to what has been given of the open passage
        unsettled = planner.shadow.x is None or planner.is_in_the_way
        if not all_given and (unsettled or may_shrink):
            self._plan(all_given=False)
        homes = blueprint.columns.passage_of[planner.delivery.free(planner.x)]
        is_open = passage >= 0 and passage in homes and not ending
        item = seeder.choose(self.ledger, self.position, self._passage, is_open, planner.x, ending)
        return None if item is None else len(blueprint.columns) + item

    def _plan(self, all_given: bool) -> str | None:
        """Bring the shadow test up to date. Returns a reason if the test cannot go on."""
        design, planner, belief = self.design, self._planner, self.belief
        if not (all_given or planner.is_stale(belief)):
            self._make_way()
            return None
        planner.theta, planner.refreshed_after = belief.theta, len(belief.items)
        if design.paced:
            left = max(planner.length - len(belief.items), 1)
            beyond = 0 if design.stops_for_pace else design.lengths[1] - len(belief.items) - left
            field_items = self._seeder.left if self._seeder else 0
            planner.search.pace(self.clock.allot(left, field_items, beyond))
        if all_given:
            return planner.extend(design.gains(belief))
        planner.plan(design.gains(belief))
        if design.stopping.varies and design.blueprint.has_passages:
            planner.fit_length(belief)
        return None

    def _make_way(self) -> None:
        if self._planner.is_in_the_way:
            self._planner.plan(self._gains_at_refresh())

    def _gains_at_refresh(self) -> Floats:
        """Making way for others, or for a withdrawal, adapts the test no more than its policy."""
        belief, count = self._first_belief(), self._planner.refreshed_after
        for item, score in zip(self.belief.items[:count], self.belief.scores, strict=False):
            belief.add(item, score)
        return self.design.gains(belief)

    def _select(self) -> None:
        design, planner, pass_over = self.design, self._planner, 0
        if design.candidates > 1:
            pass_over = int(self._random(_CHOICE, len(self.steps)).integers(design.candidates))
        item = planner.choose(pass_over)
        may_grow = len(self.belief.items) + 1 == planner.length < design.lengths[1]
        self._show(item, closes=not may_grow and planner.delivery.is_last(item, planner.x))

    def _show(self, column: int, closes: bool = False) -> None:
        self._place(column, closes)
        self._guard.enter(self.ledger, self._planner.shadow.x)

    def _place(self, column: int, closes: bool) -> None:
        """Make an item the pending one."""
        design, self.pending = self.design, column
        self._closes.append(closes)
        exposed = self._guard.show(column, len(self.belief.items) + 1)
        if column < len(design.pool.ids):
            self._passage = design.blueprint.columns.passage_of.item(column)
            self._planner.give(column, exposed, closes)
            return
        assert self._seeder and design.seeding
        item, items = column - len(design.blueprint.columns), design.seeding.items
        self._seeder.shown.append(item)
        self._passage = items.passage_of.item(item)
        self._planner.interrupt(items.pool_enemies[item], leaves_passage=self._passage < 0)

    def state(self) -> dict[str, Any]:
        """All that `resume` needs, as data fit for JSON."""
        return {
            "format": FORMAT,
            "seed": self.seed,
            "token": self._guard.token,
            "prior": self.prior and self.prior.state(),
            "exclude": self._guard.exclude,
            "steps": [
                [item, score, seconds, estimate.vector.tolist(), estimate.covariance.tolist()]
                for item, score, estimate, seconds, _ in self.steps
            ],
            "item": self.design.columns.ids[self.pending],
            "closes": list(self._closes),
            "losers": self._guard.lottery,
            "budget": self.clock.budget,
            "reason": self.reason,
            "own_end": self._own_end,
            "late": bool(self.steps) and self.clock.overrun and not self.steps[-1].scored,
            **self._planner.state(),
        }

    @classmethod
    def resume(cls, design: Design, ledger: Ledger, state: dict[str, Any]) -> Session:
        """The session that gave this `state`, with the same item pending.

        An open one that the ledger does not know, as after a restart, is counted in it.
        """
        self = cls.__new__(cls)
        try:
            later = state.get("format", 1) > FORMAT
            if not later:
                self._restore(design, ledger, state)
        except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(
                "the state is not that of a session of this model",
                "resume with the model that the session began with",
            ) from error
        if later:
            raise InputError("a later release of shadowcat wrote this state", "use that release")
        if not self.done:
            self._guard.rejoin(ledger, self._planner.shadow.x, sat=bool(self.steps))
        return self

    def _restore(self, design: Design, ledger: Ledger, state: dict[str, Any]) -> None:
        """Format 1 has no `token`, `late` or `own_end`."""
        prior, seed = state["prior"] and Prior(**state["prior"]), state["seed"]
        guard = Eligibility(design, state.get("token", str(seed)), state["exclude"], seen=True)
        self._prepare(design, ledger, seed, prior, guard)
        guard.lottery = state["losers"]
        steps = [*state["steps"], [state["item"]]]
        for at, ((item, *answer), closes) in enumerate(zip(steps, state["closes"], strict=False)):
            self._place(design.columns.of_item(item), closes)
            if answer:
                score, seconds, vector, covariance = answer
                late = state.get("late", False) and at + 1 == len(state["steps"])
                self._record(score, seconds, Estimate(np.array(vector), np.array(covariance)), late)
        self.reason, self.clock.budget = state["reason"], state["budget"]
        if self.clock.budget is not None:
            self._planner.search.pace(self.clock.budget)
        self._planner.restore(state)
        ran_out = self.reason in _OWN_ENDS and len(self.steps) == len(self._closes)
        self._own_end = state.get("own_end", self.reason if ran_out else None)
