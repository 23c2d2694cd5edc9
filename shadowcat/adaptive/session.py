"""One examinee's test. The library, the simulator and the service all step this."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from shadowcat.adaptive.answers import AnswerLog, Step
from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.eligibility import Eligibility
from shadowcat.adaptive.exposure.ledger import Ledger, Reservation
from shadowcat.adaptive.exposure.ledger_entry import LedgerEntry
from shadowcat.adaptive.field_test.placement import FieldTestPlacement
from shadowcat.adaptive.retakes import exclusions
from shadowcat.adaptive.selector import Choice
from shadowcat.adaptive.stored_state import FORMAT, upgraded
from shadowcat.adaptive.streams import FIELD_TEST, LOTTERY, stream
from shadowcat.adaptive.timing import Clock
from shadowcat.errors import InfeasibleError, InputError
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.priors import Prior
from shadowcat.solver.solution import Solution

TIME_OUT, WITHDRAWN = "time-out", "withdrawn"
"""The reasons for which the engine cuts a test short."""


class Session:
    """A log of answers, and the `items` that are pending. It takes an `answer` to each of those,
    asks its selector for more, and so on until `done`.

    From its first answer it counts itself and its items in the `ledger`, and reserves there the
    rest of its planned test. Items in `exclude` are given only if the blueprint cannot be met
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
        self.design = design
        self.ledger = ledger
        self.seed = secrets.randbits(63) if seed is None else seed
        self.prior = prior
        self._exclude = [exclude] if isinstance(exclude, str) else [str(item) for item in exclude]
        self._set_up(f"{self.seed}-{ledger.opened}", seen)
        ledger.open()
        if design.exposure.active:
            self._eligibility.draw(ledger, stream(self.seed, LOTTERY))
        self._advance()
        if self.done:
            raise InfeasibleError(
                "so many items are withdrawn that too few are left for a test",
                "undo some withdrawals, or add items to the pool",
            )

    def _set_up(self, token: str, seen: bool) -> None:
        design = self.design
        avoided = exclusions(design, self._exclude, seen)
        self.clock = Clock(design.timing, design.settings.time)
        self._log = AnswerLog(design.scorer, design.settings, self.clock, self.prior, self.seed)
        self.steps = self._log.steps
        self.belief = self._log.belief
        self._pending: list[int] = []
        """The columns of the items that are shown and not yet answered."""
        self._shown: dict[int, Choice] = {}
        """All that have been shown, by column and in order."""
        self.reason: str | None = None
        """Why the test ended, once it has."""
        self._stop_reason: str | None = None
        """Why it needs no more scored items, once it does not. Field-test items may still come."""
        self._selector = design.new_selector(self.seed, self.prior)
        self._entry = LedgerEntry(design.exposure, token)
        self._eligibility = Eligibility(design.exposure, self._entry, design.direction, avoided)
        self._field_test: FieldTestPlacement | None = None
        if design.field_test:
            rng = stream(self.seed, FIELD_TEST)
            self._field_test = FieldTestPlacement(design.field_test, rng, avoided)

    def answer(self, item: str | None, score: int, seconds: float | None = None) -> None:
        """Take the score on a pending item. After the last of them, choose what comes next."""
        column = self._pending_column(item)
        item, columns = str(item), self.design.columns
        self._log.check(item, self.design.top_scores[column], score, seconds)
        if not self.steps:
            self._entry.sit(self.ledger)
        self._pending.remove(column)
        seconds = None if seconds is None else float(seconds)
        self._log.add(item, column if columns.is_item(column) else None, int(score), seconds)
        try:
            self._advance()
        except BaseException:  # from a user's function, say: the answer must not count twice
            self.end("error")
            raise

    def _pending_column(self, item: str | None) -> int:
        if self.done:
            raise InputError("the test is over", "check session.done before answering")
        for column in self._pending:
            if self.design.columns.ids[column] == str(item):
                return column
        raise InputError(f"the answer is to {item!r}", f"answer {self.item!r}, which is shown")

    def _advance(self) -> None:
        """After the start, and after each answer: end the test, or see that items are pending."""
        if self.clock.expired:
            self._test_for_stopping()
            self.end(self._stop_reason or TIME_OUT)
            return
        if not self._pending:
            if not self._replan():
                self.end(WITHDRAWN)
                return
            self._test_for_stopping()
            for choice in self._field_test_items() or self._scored_items():
                self._show(choice)
        if self._pending:
            self._entry.enter(self.ledger, self._selector.plan.x)
        else:
            assert self._stop_reason, "a selector that has no more items says why"
            self.end(self._stop_reason)

    def _replan(self) -> bool:
        """Tell the selector of others' use and of withdrawals. False if it can no longer finish."""
        if self._stop_reason:
            return True
        penalties = self._eligibility.new_penalties(self.ledger, self.belief)
        return self._selector.update(self._log, penalties, self.ledger.withdrawn)

    def _test_for_stopping(self) -> None:
        if self._is_whole and not self._stop_reason:
            self._stop_reason = self.design.stopping.reason(self, self._log, self.design.lengths[1])

    @property
    def _is_whole(self) -> bool:
        """Whether the scored answers make a test that meets the blueprint, and so may stop."""
        return self._log.scored == self._selector.length

    def _field_test_items(self) -> list[Choice]:
        field_test = self._field_test
        if field_test is None or (gap := self._selector.gap(self._log, field_test.left)) is None:
            return []
        ending = self._stop_reason is not None
        column = field_test.choose(self.ledger, self.position, *gap, ending)
        return [] if column is None else [Choice(column)]

    def _scored_items(self) -> list[Choice]:
        if self._stop_reason:
            return []
        field_items_left = self._field_test.left if self._field_test else 0
        choices, self._stop_reason = self._selector.select(self._log, field_items_left)
        return choices

    def _show(self, choice: Choice) -> None:
        """Make an item pending."""
        column, field_test = choice.column, self._field_test
        self._entry.show(column, position=self._log.scored + len(self._pending) + 1)
        self._pending.append(column)
        self._shown[column] = choice
        if field_test:
            field_test.show(column)
        if self.design.columns.is_item(column):
            self._selector.give(choice)
        elif field_test:
            self._selector.interrupt(field_test.enemies_of_last, field_test.passage < 0)

    def end(self, reason: str) -> None:
        """End the test where it stands, and free what it has reserved."""
        if not self.done:
            self.reason = reason
            self._eligibility.learn(self.ledger, self.belief)
            self._entry.release(self.ledger)

    @property
    def done(self) -> bool:
        return self.reason is not None

    @property
    def items(self) -> list[str]:
        """The ids of the items to show now; none when the test is over."""
        return [] if self.done else [self.design.columns.ids[column] for column in self._pending]

    @property
    def item(self) -> str | None:
        """The first of them; None when the test is over."""
        return None if self.done else self.design.columns.ids[self._pending[0]]

    @property
    def position(self) -> int:
        """The position of `item`, from 1; the number of answers when the test is over."""
        return len(self.steps) + (not self.done)

    @property
    def complete(self) -> bool:
        """Whether the test is over, and its scored part ran to its own end."""
        return self.done and self._stop_reason is not None

    @property
    def estimate(self) -> Estimate:
        """The score to report, by the final method and the prior allowed in it.

        A test that ended with no scored answer has none: every number is NaN.
        """
        estimate = self._log.reporting_belief().estimate
        if self.done and not self._log.scored:
            return Estimate(estimate.vector * np.nan, estimate.covariance * np.nan)
        return estimate

    @property
    def category(self) -> int | None:
        """How many of `stop.cuts` the score reaches, if the test is complete or could now be."""
        has_one = self.complete if self.done else self._is_whole
        return self.design.stopping.category(self.estimate) if has_one else None

    @property
    def missed_rules(self) -> tuple[str, ...]:
        """The hard rules that the test misses, or is going to, for want of withdrawn items."""
        return self._selector.missed_rules

    @property
    def shadow(self) -> Solution:
        """The last shadow test, with its value and proven bound."""
        return self._selector.plan

    @property
    def timeouts(self) -> int:
        """How many steps reached the solver's time limit."""
        return self._selector.timeouts

    @property
    def reservation(self) -> Reservation:
        return self._entry.reservation

    def restarted(self) -> Session:
        """A new session for the same person, in place of this one, which has no answer yet.

        If too few items are left for that, it is this one, ended.
        """
        self.end(WITHDRAWN)
        with suppress(InfeasibleError):
            return Session(self.design, self.ledger, self.seed, self.prior, self._exclude)
        return self

    def rest(self) -> None:
        """Free the solver, which is most of a session's memory, until the next answer."""
        self._selector.rest()

    def move_to(self, ledger: Ledger) -> None:
        """Go on with other counts, which include this session as it stands."""
        self.ledger = ledger
        ledger.recognise(self._entry.token, self.reservation)

    def state(self) -> dict[str, Any]:
        """All that `resume` needs, as data fit for JSON."""
        columns, steps = self.design.columns, self.steps
        order = [*(columns.of_item(step.item) for step in steps), *self._pending]
        item, *others = [columns.ids[column] for column in self._pending or order[-1:]]
        return {
            "format": FORMAT,
            "seed": self.seed,
            "token": self._entry.token,
            "prior": self.prior and self.prior.state(),
            "exclude": self._exclude,
            "steps": [
                [name, score, seconds, estimate.vector.tolist(), estimate.covariance.tolist()]
                for name, score, estimate, seconds, _ in steps
            ],
            "item": item,
            **({"other_items": others} if others else {}),
            "closes": [self._shown[column].closes_passage for column in order],
            "losers": self._eligibility.lottery,
            "budget": self.clock.budget,
            "reason": self.reason,
            "own_end": self._stop_reason,
            "late": bool(steps) and self.clock.overrun and not steps[-1].scored,
            **self._selector.state(),
        }

    @classmethod
    def resume(cls, design: Design, ledger: Ledger, state: dict[str, Any]) -> Session:
        """The session that gave this `state`, with the same items pending.

        An open one that the ledger does not know, as after a restart, is counted in it.
        """
        self = cls.__new__(cls)
        self.design = design
        self.ledger = ledger
        try:
            later = state.get("format", 1) > FORMAT
            if not later:
                self._replay(upgraded(state, design.columns))
        except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(
                "the state is not that of a session of this model",
                "resume with the model that the session began with",
            ) from error
        if later:
            raise InputError("a later release of shadowcat wrote this state", "use that release")
        if not self.done:
            self._entry.rejoin(ledger, self._selector.plan.x, sat=bool(self.steps))
        return self

    def _replay(self, state: dict[str, Any]) -> None:
        """Show each item again, and take each answer again, without choosing anything."""
        self.seed = state["seed"]
        self.prior = state["prior"] and Prior(**state["prior"])
        self._exclude = state["exclude"]
        self._set_up(state["token"], seen=True)
        self._eligibility.lottery = state["losers"]
        columns, answers = self.design.columns, state["steps"]
        shown = [*(answer[0] for answer in answers), state["item"], *state.get("other_items", ())]
        for at, (item, closes) in enumerate(zip(shown, state["closes"], strict=False)):
            self._show(Choice(column := columns.of_item(item), closes))
            if at < len(answers):
                _, score, seconds, vector, covariance = answers[at]
                estimate = Estimate(np.array(vector), np.array(covariance))
                in_pool = columns.is_item(self._pending.pop())
                scored = in_pool and not (state["late"] and at + 1 == len(answers))
                step = Step(item, score, estimate, seconds, scored)
                self._log.replay(step, column if in_pool else None)
        self.reason = state["reason"]
        self._stop_reason = state["own_end"]
        self.clock.resume(state["budget"])
        self._selector.restore(self._log, state)
