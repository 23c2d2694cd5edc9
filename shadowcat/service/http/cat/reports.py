"""What a request's results add to a session, given that they may repeat any so far, or be late."""

import re
from typing import NamedTuple

from pydantic_core import from_json

from shadowcat.adaptive.session import Session
from shadowcat.errors import InputError, listing
from shadowcat.irt.marks import Score, spelt
from shadowcat.service.http.cat.item_results import answers_in, is_later, require_plain_skips
from shadowcat.service.http.cat.messages import SubmittedResults, parsed
from shadowcat.service.messages import Key
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.sessions import News
from shadowcat.service.store.session_rows import SessionRow, dumps

_LONGEST_DATESTAMP = 40
_REVISION = re.compile("[0-9]{1,9}")


class _Taken(NamedTuple):
    """The platform's last result for an item, whatever an operator has since made of its score."""

    score: Score
    datestamp: str | None
    revision: int
    """That of the session's row which took it."""


class PlatformReport:
    """The results of one request."""

    def __init__(self, data: bytes, key: Key) -> None:
        body = parsed(SubmittedResults, data)
        self._data = data
        self._key = key
        self._sent = answers_in(body.assessment_result.item_result or ())
        state = body.session_state or ""
        self._revision_heard = int(state) if _REVISION.fullmatch(state) else None
        """That of the session's row in the last reply that reached the platform."""
        self.has_more = False

    def follows(self, row: SessionRow, session: Session) -> bool:
        """Whether it answers a pending item, and names none that would come later."""
        items = self._sent.keys()
        return items <= set(session.shown) and not items.isdisjoint(row.items)

    def news(self, row: SessionRow, session: Session) -> News:
        """A changed score, or if none is left the answers. Nothing is taken unless all can be."""
        taken = from_json(row.platform_results or "{}")
        answered = self._answered(row, session)
        changed = [
            step.item
            for step in session.steps
            if (sent := self._sent.get(step.item))
            and sent.score != step.score
            and self._is_changed(session, step.item, taken.get(step.item), bool(answered))
        ]
        self._check(session, changed + answered)
        self._require_right_to_change(session, changed)
        self.has_more = bool(changed)
        news = []
        for item in changed[:1] or answered:
            score, seconds, datestamp, *_ = self._sent[item]
            taken[item] = score, datestamp and datestamp[:_LONGEST_DATESTAMP], row.revision + 1
            news.append((item, score, seconds))
        return News(news, bool(changed), dumps(taken))

    def _answered(self, row: SessionRow, session: Session) -> list[str]:
        """The pending items that it answers. Once a test is over, answers come too late."""
        not_given = self._sent.keys() - set(session.shown)
        if strays := sorted(item for item in not_given if not self._sent[item].is_initial):
            raise InputError(
                f"the session has not given {listing(strays)}",
                "report only the items of this section that the engine named, by the same ids",
            )
        answered = [item for item in row.items if item in self._sent]
        # Some list the whole pool as initial. Sent again, that would skip an item never seen.
        if not_given and self._revision_heard != row.revision:
            return [item for item in answered if not self._sent[item].is_initial]
        return answered

    def _is_changed(
        self, session: Session, item: str, stored: list[object] | None, has_answers: bool
    ) -> bool:
        """Whether a score that differs from the session's is newer than the platform's last."""
        sent = self._sent[item]
        earlier = [change.old for change in session.corrections if change.item == item]
        if stored is None:  # It was answered by one of the service's own requests.
            return sent.score not in earlier
        last = _Taken._make(stored)
        if sent.score == last.score or is_later(last.datestamp, sent.datestamp):
            return False
        if is_later(sent.datestamp, last.datestamp):
            return True
        # Without datestamps to go by, a request may be an old one unless it shows otherwise.
        heard = self._revision_heard
        is_current = has_answers if heard is None else heard >= last.revision
        return is_current or sent.score not in (*earlier, "pending")

    def _check(self, session: Session, items: list[str]) -> None:
        design = session.design
        skips = []
        for item in items:
            sent = self._sent[item]
            column = design.columns.of_item(item)
            top = design.settings.scoring.lowest_score + design.top_scores[column]
            if sent.top_score and sent.top_score != top and design.columns.is_item(column):
                raise InputError(
                    f"the platform scores {item} out of {sent.top_score:g}, and the model out of"
                    f" {top}",
                    "have its SCORE be its category, with no weight, and declare that maximum",
                )
            session.checked_score(item, sent.score)
            if sent.score is None and not sent.is_initial:
                skips.append(item)
        if skips:
            require_plain_skips(self._data, skips)

    def _require_right_to_change(self, session: Session, items: list[str]) -> None:
        if session.done and self._key.role != "operator":
            for step in session.steps:
                if step.item in items and step.score != "pending":
                    cause = f"the test is over, and the score of {step.item} is {spelt(step.score)}"
                    raise Refusal(Code.FORBIDDEN, cause, "have an operator correct it")
