"""What has happened in one test, what follows from that, and how it is stored."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from shadowcat.adaptive.accommodations import Granted
from shadowcat.adaptive.answers import AnswerLog, Correction, Step
from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.eligibility import Eligibility, Exclusions
from shadowcat.adaptive.exposure.ledger import Ledger, Reservation
from shadowcat.adaptive.exposure.ledger_entry import LedgerEntry
from shadowcat.adaptive.field_test.placement import FieldTestPlacement
from shadowcat.adaptive.retakes import exclusions
from shadowcat.adaptive.scoring import SessionResult
from shadowcat.adaptive.selector import Choice
from shadowcat.adaptive.stored_state import FORMAT, upgraded
from shadowcat.adaptive.streams import FIELD_TEST, stream
from shadowcat.adaptive.timing import Clock
from shadowcat.errors import InputError
from shadowcat.irt.belief import Belief
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.marks import Score
from shadowcat.irt.priors import Prior
from shadowcat.solver.solution import Solution


class SessionRecord:
    """The part of a `Session` that chooses nothing: the items shown, the answers, and the end."""

    design: Design
    ledger: Ledger
    seed: int
    prior: Prior | None

    def _set_up(
        self,
        token: str,
        exclude: list[str],
        avoided: Exclusions | None,
        granted: Granted,
        form: int | None,
    ) -> None:
        """`avoided` are the columns that follow from `exclude`, and `form` is a form's number."""
        design, settings = self.design, self.design.settings
        self._exclude = exclude
        self._granted = granted
        # Waiting would bring quick items, which tell little, and so cost little when wrong.
        adapts = settings.scoring.incomplete != "wrong"
        self.clock = Clock(design.timing, settings.time, granted.time, adapts)
        random_start = settings.selection.start == "random"
        self._log = AnswerLog(design.scoring, self.clock, self.prior, self.seed, random_start)
        self.steps = self._log.steps
        self.corrections: list[Correction] = []
        self._pending: dict[int, int] = {}
        """The position of each item that is shown and not yet answered, by its column."""
        self._shown: list[Choice] = []
        """All that have been shown, in order."""
        self._given = 0
        """How many of those are of the pool."""
        self._unreached: list[int] = []
        self.reason: str | None = None
        """Why the test ended, once it has."""
        self._stop_reason: str | None = None
        """Why it needs no more scored items, once it does not. Field-test items may still come."""
        self._outcome: SessionResult | None = None
        self._selector = design.new_selector(self.seed, self.prior, form)
        self._entry = LedgerEntry(design.exposure, token)
        if form is not None:
            self._entry.show(design.columns.forms.start + form, position=1)
        self._eligibility = Eligibility(design.exposure, self._entry, design.direction, avoided)
        self._field_test: FieldTestPlacement | None = None
        if design.field_test:
            rng = stream(self.seed, FIELD_TEST)
            self._field_test = FieldTestPlacement(design.field_test, rng, avoided, granted.barred)

    def _show(self, choice: Choice) -> None:
        """Make an item pending."""
        column, field_test = choice.column, self._field_test
        self._entry.show(column, position=self._given + 1)
        self._shown.append(choice)
        self._pending[column] = len(self._shown)
        if field_test:
            field_test.show(column)
        if self.design.columns.is_item(column):
            self._given += 1
            self._selector.give(choice)
        elif field_test:
            self._selector.interrupt(field_test.enemies_of_last, field_test.passage < 0)

    def checked_score(self, item: str, score: object) -> Score:
        """Refuse a score that the item cannot have."""
        top = self.design.top_scores[self.design.columns.of_item(item)]
        return self._log.checked_score(item, top, score)

    def correct(self, item: str, score: Score, by: str | None = None) -> None:
        """Give a pending score or change any, in a test that is open or over, and score it again.

        `corrections` keeps the old value, who changed it and when. The items given stay the same.
        """
        item = str(item)
        at = next((at for at, step in enumerate(self.steps) if step.item == item), None)
        if at is None:
            raise InputError(f"{item!r} has no answer in this test", "name an item that has one")
        column = self.design.columns.of_item(item)
        score = self.checked_score(item, score)
        if score != self.steps[at].score:
            self.corrections.append(Correction(item, self.steps[at].score, score, by, time.time()))
            self._log.correct(at, column, score)
            self._outcome = None

    def _ids(self, columns: Iterable[int]) -> list[str]:
        return list(map(self.design.columns.ids.__getitem__, columns))

    @property
    def done(self) -> bool:
        return self.reason is not None

    @property
    def items(self) -> list[str]:
        """The ids of the items to show now; none when the test is over."""
        return [] if self.done else self.unanswered

    @property
    def item(self) -> str | None:
        """The first of them; None when the test is over."""
        if self.reason is not None:
            return None
        return self.design.columns.ids[next(iter(self._pending))]

    @property
    def position(self) -> int:
        """One more than the number of answers; just that number when the test is over."""
        return len(self.steps) + (not self.done)

    @property
    def shown(self) -> list[str]:
        """Every item that has been shown, in order."""
        return self._ids(choice.column for choice in self._shown)

    @property
    def scored_columns(self) -> list[int]:
        """The places in the pool of the items that count toward the test, as they were answered."""
        return [column for column, _ in self._log.answers]

    @property
    def unanswered(self) -> list[str]:
        """Those of them that have no answer, even if the test is over."""
        return self._ids(self._pending)

    @property
    def unreached(self) -> list[str]:
        """The items that count as wrong because the test was cut short before them."""
        return self._ids(self._unreached)

    @property
    def unrated(self) -> list[str]:
        """The items whose pending score the result waits for."""
        return [step.item for step in self.steps if step.scored and step.score == "pending"]

    @property
    def excluded_given(self) -> list[str]:
        """The items of `exclude` that were shown all the same, since the blueprint needed them."""
        excluded = set(self._exclude)
        return [item for item in self.shown if item in excluded] if excluded else []

    @property
    def accommodations(self) -> tuple[str, ...]:
        return self._granted.names

    @property
    def labels(self) -> dict[str, str]:
        """If the items come from a table of forms: the `form`, and its `part` or its `path`."""
        return self._selector.labels

    @property
    def form(self) -> str | None:
        """The name of the form or the panel, if the test is one."""
        return self.labels.get("form")

    @property
    def belief(self) -> Belief:
        """From the answers that have a score to count. It steers selection."""
        return self._log.belief

    @property
    def result(self) -> SessionResult:
        """What to report, once its `status` is final."""
        log = self._log
        if not self.done:
            return SessionResult("open", log.reporting_belief().estimate, log.scored)
        if self._outcome is None:
            finished = self._stop_reason is not None
            self._outcome = self.design.scoring.outcome(
                log.answers, self.prior, finished, self._unreached, log.reporting_belief().estimate
            )
        return self._outcome

    @property
    def complete(self) -> bool:
        """Whether the test ran to its own end, with enough answers and none still to be rated."""
        return self.done and self.result.complete

    @property
    def estimate(self) -> Estimate:
        """The score by the final method and the prior allowed in it.

        A test that ended with no scored answer has none: every number is NaN.
        """
        return self.result.estimate

    @property
    def category(self) -> int | None:
        """How many cut scores the score reaches, if the result is final or could now be."""
        if self.done:
            return self.result.category
        could_be = self._is_whole and not self.unrated
        return self.design.scoring.category(self.estimate) if could_be else None

    @property
    def _is_whole(self) -> bool:
        """Whether the scored answers make a test that meets the blueprint, and so may stop."""
        return self._log.scored == self._selector.length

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

    def rest(self) -> None:
        """Free the solver, which is most of a session's memory, until the next answer."""
        self._selector.rest()

    def move_to(self, ledger: Ledger) -> None:
        """Go on with other counts, which include this session as it stands."""
        self.ledger = ledger
        ledger.recognise(self._entry.token, self.reservation)

    def state(self) -> dict[str, Any]:
        """All that `resume` needs, as data fit for JSON."""
        return {
            "format": FORMAT,
            "seed": self.seed,
            "token": self._entry.token,
            "prior": self.prior and self.prior.state(),
            "exclude": self._exclude,
            "accommodations": list(self.accommodations),
            "steps": [
                [name, score, seconds, estimate.vector.tolist(), estimate.covariance.tolist()]
                for name, score, estimate, seconds, _, _ in self.steps
            ],
            "corrections": list(map(list, self.corrections)),
            "shown": self.shown,
            "closes": [choice.closes_passage for choice in self._shown],
            "unreached": self.unreached,
            "losers": self._eligibility.lottery,
            "budget": self.clock.budget,
            "reason": self.reason,
            "own_end": self._stop_reason,
            "late": self._log.late,
            **self._selector.state(),
            **self.labels,
        }

    @classmethod
    def resume(cls, design: Design, ledger: Ledger, state: dict[str, Any]) -> Self:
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
            sat = bool(self.steps) or design.counts_from_start
            self._entry.rejoin(ledger, self._selector.plan.x, sat)
        return self

    def _replay(self, state: dict[str, Any]) -> None:
        """Show each item again, and take each answer again, without choosing anything."""
        self.seed = state["seed"]
        self.prior = state["prior"] and Prior(**state["prior"])
        design = self.design
        avoided = exclusions(design, state["exclude"], seen=True)
        granted = design.accommodations.grant(state["accommodations"])
        form = design.forms.number_of[state["form"]] if design.forms else None
        self._set_up(state["token"], state["exclude"], avoided, granted, form)
        self._eligibility.lottery = state["losers"]
        columns, answers = design.columns, state["steps"]
        for item, closes in zip(state["shown"], state["closes"], strict=True):
            self._show(Choice(columns.of_item(item), closes))
        for at, (item, score, seconds, vector, covariance) in enumerate(answers):
            column = columns.of_item(item)
            estimate = Estimate(np.array(vector), np.array(covariance))
            in_pool = columns.is_item(column)
            late = at >= len(answers) - state["late"]
            position = self._pending.pop(column)
            step = Step(item, score, estimate, seconds, in_pool and not late, position)
            self._log.replay(step, column if in_pool else None, late)
        self.corrections = [Correction(*each) for each in state["corrections"]]
        self._unreached = list(map(columns.of_item, state["unreached"]))
        self.reason = state["reason"]
        self._stop_reason = state["own_end"]
        self.clock.resume(state["budget"])
        self._selector.restore(self._log, state)
