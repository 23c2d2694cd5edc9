"""What a platform's item results add to a session, given that they may repeat all so far."""

import re
from typing import NamedTuple

from shadowcat.adaptive.session import Session
from shadowcat.errors import InputError, listing
from shadowcat.irt.marks import Score
from shadowcat.service.http.cat.messages import ItemResult, ResultVariable, SubmittedResults
from shadowcat.service.messages import Key
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.sessions import News

BY_PLATFORM = " (from its platform)"
"""Follows the key's name in a correction, which tells it from an operator's."""
_BUILT_IN = ("duration", "numattempts", "completionstatus")
_DURATION = re.compile(r"PT(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?")


class SentAnswer(NamedTuple):
    score: Score
    seconds: float | None
    is_initial: bool
    """Whether the platform says that it was never attempted, and so perhaps never shown."""


class PlatformReport:
    """The results of one request. Of several for one item, the last stands."""

    def __init__(self, body: SubmittedResults, key: Key) -> None:
        self._key = key
        self.by = key.name + BY_PLATFORM
        last = {each.identifier: each for each in body.assessment_result.item_result or ()}
        self._sent = {item: sent for item, each in last.items() if (sent := _answer_in(each))}
        state = body.session_state or ""
        self._answers_known = int(state) if re.fullmatch("[0-9]{1,9}", state) else None
        """How many answers the session had when the platform last heard of it."""

    def follows(self, session: Session) -> bool:
        """Whether it answers a pending item, and nothing that would come later."""
        shown = set(session.shown)
        is_known = all(item in shown or sent.is_initial for item, sent in self._sent.items())
        return is_known and not self._sent.keys().isdisjoint(session.items)

    def news(self, session: Session) -> News:
        """Once a test is over, answers to its last items come too late, and are passed over."""
        shown = set(session.shown)
        sent = {item: each for item, each in self._sent.items() if item in shown}
        if strays := [i for i, each in self._sent.items() if i not in sent and not each.is_initial]:
            raise InputError(
                f"the session has not given {listing(strays)}",
                "report only the items of this section that the engine named, by the same ids",
            )
        answers = [(item, *sent[item][:2]) for item in session.items if item in sent]
        is_late = self._answers_known is not None and self._answers_known < len(session.steps)
        changes = self._changes(session, sent, is_repeat=is_late and not answers)
        return News(changes, answers)

    def _changes(
        self, session: Session, sent: dict[str, SentAnswer], is_repeat: bool
    ) -> list[tuple[str, Score]]:
        """A score counts as changed if it differs from the platform's last, whatever an operator
        has made of that. A repeat of an old request changes none, but may give a pending one.
        """
        scores = {step.item: step.score for step in session.steps}
        last_sent = scores | {change.item: change.old for change in reversed(session.corrections)}
        last_sent |= {c.item: c.new for c in session.corrections if str(c.by).endswith(BY_PLATFORM)}
        changes: list[tuple[str, Score]] = []
        for item in (item for item in scores if item in sent):
            score = sent[item].score
            if score in (scores[item], last_sent[item], "pending"):
                continue
            if scores[item] != "pending" and is_repeat:
                continue
            if scores[item] != "pending" and session.done and self._key.role != "operator":
                cause = f"the test is over, and {item!r} has the score {scores[item]}"
                raise Refusal(Code.FORBIDDEN, cause, "have an operator correct it")
            changes.append((item, score))
        return changes


def _answer_in(result: ItemResult) -> SentAnswer | None:
    """None while the candidate has yet to submit it."""
    status = (result.session_status or "final").replace("_", "").casefold()
    if status == "pendingsubmission":
        return None
    outcomes, responses = map(_by_name, (result.outcome_variables, result.response_variables))
    seconds = _seconds(result.identifier, responses.get("duration") or outcomes.get("duration"))
    if status in ("pendingresponseprocessing", "pendingexternalscoring"):
        return SentAnswer("pending", seconds, False)  # any SCORE only holds the place
    if status not in ("final", "initial"):
        cause = f"{result.identifier} has the sessionStatus {status[:40]!r}"
        raise InputError(cause, "send final, initial or pendingResponseProcessing")
    score = _score(result.identifier, outcomes.get("score"))
    if status == "initial" and not score:
        return SentAnswer(None, seconds, True)
    others = [name for name in outcomes | responses if name not in (*_BUILT_IN, "maxscore")]
    if score is None and others:
        raise InputError(
            f"{result.identifier} has {listing(others)}, and no outcome SCORE",
            "send its score as SCORE; for a skip, send no response",
        )
    return SentAnswer(score, seconds, False)


def _by_name(variables: list[ResultVariable] | None) -> dict[str, list[float | str]]:
    return {v.identifier.casefold(): values for v in variables or () if (values := v.values)}


def _number(value: float | str) -> float:
    try:
        return float(value)
    except ValueError:
        return float("nan")


def _score(item: str, values: list[float | str] | None) -> int | None:
    if not values:
        return None
    number = _number(values[0])
    if len(values) > 1 or not (number.is_integer() and 0 <= number <= 1000):
        raise InputError(
            f"the SCORE of {item} is {listing(values)[:60]}, and item response models take only"
            " whole scores from 0",
            "have the item's response processing give its category; no score is rounded",
        )
    return int(number)


def _seconds(item: str, values: list[float | str] | None) -> float | None:
    """From a number of seconds, or a duration such as PT1M30S."""
    if not values:
        return None
    seconds = _number(values[0])
    if parts := _DURATION.fullmatch(str(values[0])[:60]):
        seconds = sum(60**at * float(part) for at, part in enumerate(parts.groups("0")[::-1]))
    if not 0 <= seconds <= 1e9:
        raise InputError(f"the duration of {item} is {str(values[0])[:40]!r}", "give its seconds")
    return seconds
