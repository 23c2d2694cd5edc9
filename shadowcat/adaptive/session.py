"""One examinee's test. The library, the simulator and the service all step this."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.record import SessionRecord
from shadowcat.adaptive.retakes import exclusions
from shadowcat.adaptive.scoring import ERROR, WITHDRAWN
from shadowcat.adaptive.selector import Choice
from shadowcat.adaptive.streams import LOTTERY, stream
from shadowcat.errors import InfeasibleError, InputError
from shadowcat.irt.marks import Score
from shadowcat.irt.priors import Prior

TIME_OUT = "time-out"

_Checked = tuple[int, Score, float | None]
"""The column of a pending item, its score, and the seconds spent."""


class Session(SessionRecord):
    """A log of answers, and the `items` that are pending. It takes an `answer` to each of those,
    asks its selector for more, and so on until `done`.

    From its first answer it counts itself and its items in the `ledger`, and reserves there the
    rest of its planned test. Items in `exclude` are given only if the blueprint cannot be met
    without them. If the examinee has `seen` them, their enemies are avoided too. Items that fail
    the filter of one of the `accommodations` are never given. `form` asks for a form or a panel by
    its name, or for any form of a part.
    """

    def __init__(
        self,
        design: Design,
        ledger: Ledger,
        seed: int | None = None,
        prior: Prior | None = None,
        exclude: Iterable[str] = (),
        seen: bool = True,
        accommodations: Iterable[str] = (),
        form: str | None = None,
    ) -> None:
        self.design = design
        self.ledger = ledger
        self.seed = secrets.randbits(63) if seed is None else seed
        self.prior = prior
        excluded = [exclude] if isinstance(exclude, str) else [str(item) for item in exclude]
        avoided = exclusions(design, excluded, seen)
        granted = design.accommodations.grant(accommodations)
        number = None
        if design.forms:
            use = ledger.own_use(design.columns.forms)
            unwanted = ledger.withdrawn, granted.barred, avoided
            number = design.forms.hand_out(use, self.seed, *unwanted, form)
        elif form is not None:
            design.require_form(form)
        self._set_up(f"{self.seed}-{ledger.opened}", excluded, avoided, granted, number)
        ledger.open()
        if design.exposure.active:
            self._eligibility.draw(ledger, stream(self.seed, LOTTERY))
        if design.counts_from_start:
            self._entry.sit(ledger)
        self._advance()
        if self.done:
            raise InfeasibleError(
                "so many items are withdrawn that too few are left for a test",
                "undo some withdrawals, or add items to the pool",
            )

    def answer(self, item: str | None, score: Score, seconds: float | None = None) -> None:
        """Take the score on a pending item. After the last of them, choose what comes next.

        The score is None for a skip, and "pending" for a rating that `correct` will give.
        """
        self._take([self._checked(item, score, seconds)])

    def answer_all(self, answers: Mapping[str, Score] | Iterable[Sequence[Any]]) -> None:
        """Take several answers in any order: all of them, or none if one is wrong.

        Each is (item, score) or (item, score, seconds). One that was given before is passed over.
        """
        pending = self.items
        new: dict[int, _Checked] = {}
        for answer in answers.items() if isinstance(answers, Mapping) else answers:
            if not (isinstance(answer, list | tuple) and len(answer) in (2, 3)):
                fix = "give each as (item, score) or (item, score, seconds)"
                raise InputError(f"{answer!r} is not an answer", fix)
            if str(answer[0]) in pending or answer[1] not in self._scores_of(str(answer[0])):
                checked = self._checked(*answer)
                if new.setdefault(checked[0], checked)[1] != checked[1]:
                    raise InputError(f"the answers give {answer[0]!r} two scores", "keep one")
        if new:
            self._take([new[column] for column in self._pending if column in new])

    def _scores_of(self, item: str) -> list[Score]:
        """Its score, and any that it had before."""
        scores = [step.score for step in self.steps if step.item == item]
        return scores + [change.old for change in self.corrections if change.item == item]

    def _checked(self, item: object, score: object, seconds: object = None) -> _Checked:
        if self.reason is not None:
            raise InputError("the test is over", "check session.done before answering")
        name, log = str(item), self._log
        for column in self._pending:
            if self.design.columns.ids[column] == name:
                top = self.design.top_scores[column]
                return column, log.checked_score(name, top, score), log.checked_seconds(seconds)
        raise InputError(f"the answer is to {item!r}", f"answer {self.item!r}, which is shown")

    def _take(self, answers: list[_Checked]) -> None:
        columns, log = self.design.columns, self._log
        if not self.steps and self.reservation.waiting:
            self._entry.sit(self.ledger)
        log.turns += 1
        for column, score, seconds in answers:
            in_pool = column if columns.is_item(column) else None
            log.add(columns.ids[column], in_pool, self._pending.pop(column), score, seconds)
        try:
            self._advance()
        except BaseException:  # from a user's function, say: the answer must not count twice
            self.end(ERROR)
            raise

    def _advance(self) -> None:
        """After the start, and after answers: end the test, or see that items are pending."""
        if self.clock.expired:
            self._test_for_stopping()
            self.end(self._stop_reason or TIME_OUT)
            return
        # The first answer reserves the plan, which others may have taken from since the start.
        replans = not self._pending or self._log.turns == 1
        if replans and not self._replan():
            self.end(WITHDRAWN)
            return
        self._test_for_stopping()
        if not self._pending:
            self._choose()
        elif replans and not self._stop_reason:
            self._selector.make_way(self._log)
        if self._pending:
            self._entry.enter(self.ledger, self._selector.plan.x)
        else:
            assert self._stop_reason, "a selector that has no more items says why"
            self.end(self._stop_reason)

    def _replan(self) -> bool:
        """Tell the selector of others' use and of withdrawals. False if it can no longer finish."""
        if self._stop_reason:
            return True
        penalties = self._eligibility.new_penalties(self.ledger, self._log.belief)
        withdrawn, barred = self.ledger.withdrawn, self._granted.barred
        unusable = withdrawn | barred if withdrawn and barred else withdrawn or barred
        return self._selector.update(self._log, penalties, unusable)

    def _test_for_stopping(self) -> None:
        if not self._stop_reason and self._is_whole:
            stopping = self.design.stopping
            longest = self.design.lengths[1] if stopping.varies else self._selector.length
            self._stop_reason = stopping.reason(self, self._log, longest)

    def _choose(self) -> None:
        """Show the next item, and all that come together with it."""
        choices = (self._field_test and self._field_test_items()) or self._scored_items()
        while choices:
            for choice in choices:
                self._show(choice)
            if not self.design.together:
                return
            goes_on = not self._stop_reason and self._selector.continues(self._log, self._left)
            # A field-test item that stands alone is not tacked on, unless nothing else will come.
            closed = not goes_on and self._given < self._selector.length
            choices = self._field_test_items(closed) or (self._scored_items() if goes_on else [])

    @property
    def _left(self) -> int:
        """How many field-test items are still to be shown."""
        return self._field_test.left if self._field_test else 0

    def _field_test_items(self, only_of_passage: bool = False) -> list[Choice]:
        field_test = self._field_test
        if field_test is None or (gap := self._selector.gap(self._log, field_test.left)) is None:
            return []
        inside = gap.inside_passage or only_of_passage
        ending = self._stop_reason is not None
        column = field_test.choose(self.ledger, len(self._shown) + 1, gap.planned, inside, ending)
        return [] if column is None else [Choice(column)]

    def _scored_items(self) -> list[Choice]:
        if self._stop_reason:
            return []
        choices, self._stop_reason = self._selector.select(self._log, self._left)
        return choices

    def end(self, reason: str) -> None:
        """End the test where it stands, and free what it has reserved."""
        if not (isinstance(reason, str) and reason):
            raise InputError(f"{reason!r} is no reason to end a test", 'give one, such as "left"')
        if self.done:
            return
        left_off = self._log.scored and not self._stop_reason
        try:
            if left_off and self.design.scoring.counts_unreached(reason):
                played = self._played_out()
                if played.reason == WITHDRAWN:
                    reason = WITHDRAWN  # Answering on would not have led to a result either.
                else:
                    self._unreached = played.scored_columns[self._log.scored :]
        finally:
            self.reason = reason
            self._eligibility.learn(self.ledger, self.belief)
            self._entry.release(self.ledger)

    def _played_out(self) -> Session:
        """This test as it would end if all from here on were answered wrongly, and at once.

        Counting the planned items as wrong would reward stalling: wrong answers lead to easier
        items, on which a wrong answer costs more. A copy plays, so nothing is counted as shown.
        """
        state = self.state()
        in_time = state["steps"][: len(self.steps) - self._log.late]
        copy = Session.resume(
            self.design, self.ledger.copy(), state | {"steps": in_time, "late": 0}
        )
        # The copy takes over the search and its penalties, so it makes the very choices that were
        # due. Parts that are rebuilt from a state could choose otherwise, within the gap.
        copy._selector, self._selector = self._selector, copy._selector
        copy._eligibility, self._eligibility = self._eligibility, copy._eligibility
        copy._entry, self._entry = self._entry, copy._entry
        copy.ledger.last_mover = self.ledger.last_mover
        copy.clock.lift_limit()
        if not copy._pending:
            copy._advance()
        wrong = self.design.settings.scoring.lowest_score
        while not copy.done:
            copy._take([(column, wrong, 0.0) for column in copy._pending])
        return copy

    def restarted(self) -> Session:
        """A new session for the same person, in place of this one, which has no answer yet.

        If too few items are left for that, it is this one, ended.
        """
        self.end(WITHDRAWN)
        with suppress(InfeasibleError):
            own = self.seed, self.prior, self._exclude
            return Session(self.design, self.ledger, *own, accommodations=self.accommodations)
        return self
