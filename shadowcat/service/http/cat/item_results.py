"""What one of a platform's item results says: a score, a skip, a rating to come, or nothing yet."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from shadowcat.errors import InputError, listing
from shadowcat.irt.marks import Score
from shadowcat.service.http.cat.messages import ItemResult, ResultVariable, json_text

_BUILT_IN = ("duration", "numattempts", "completionstatus", "maxscore")
"""The variables that an item has even if it was not answered."""
_DURATION = TypeAdapter(timedelta)
_LONGEST_DATESTAMP = 40
_FIELDS = frozenset(
    (
        *("identifier", "sequenceIndex", "datestamp", "sessionStatus", "candidateComment"),
        *("responseVariables", "templateVariables", "outcomeVariables"),
        *("cardinality", "baseType", "value", "fieldIdentifier", "view", "masteryValue"),
        *("interpretation", "longInterpretation", "normalMaximum", "normalMinimum"),
        *("candidateResponse", "correctResponse", "choiceSequence"),
    )
)
"""All that the standard has within an item's result."""

Values = list[float | str]


class SentAnswer(NamedTuple):
    """Most are repeats, so only the score is read at once."""

    result: ItemResult
    score: Score
    is_initial: bool = False
    """Whether the platform says that it was never attempted, and so perhaps never shown."""

    @property
    def datestamp(self) -> str | None:
        return self.result.datestamp and self.result.datestamp[:_LONGEST_DATESTAMP]

    @property
    def top_score(self) -> float | None:
        """The most that the platform gives for the item, if it says."""
        outcomes = self.result.outcome_variables or []
        if values := _values(outcomes, "maxscore"):
            return _number(values[0])
        return next(
            (v.normal_maximum for v in outcomes if v.identifier.casefold() == "score"), None
        )

    @property
    def seconds(self) -> float | None:
        """From a number of seconds, or a duration such as PT1M30S."""
        if not (values := _values(self.result.variables, "duration")):
            return None
        if math.isnan(seconds := _number(values[0])):
            with suppress(ValidationError):
                seconds = _DURATION.validate_python(values[0]).total_seconds()
        if not 0 <= seconds <= 1e9:
            cause = f"the duration of {self.result.identifier} is {str(values[0])[:40]!r}"
            raise InputError(cause, "give its seconds")
        return seconds


def answers_in(results: Iterable[ItemResult]) -> dict[str, SentAnswer]:
    """Of several attempts at an item, the latest stands. Datestamps tell which, or else order."""
    latest: dict[str, ItemResult] = {}
    for result in results:
        other = latest.get(result.identifier)
        if other is None or not is_later(other.datestamp, result.datestamp):
            latest[result.identifier] = result
    return {item: sent for item, result in latest.items() if (sent := _answer_in(result))}


def is_later(datestamp: str | None, other: str | None) -> bool:
    """False if either cannot be read."""
    try:
        moments = [datetime.fromisoformat(text or "") for text in (datestamp, other)]
    except ValueError:
        return False
    first, second = (moment.replace(tzinfo=moment.tzinfo or UTC) for moment in moments)
    return first > second


def require_plain_skips(body: bytes, items: list[str]) -> None:
    """A SCORE in a misspelt field would be passed over, and the answer taken for a skip."""
    for result in from_json(json_text(body))["assessmentResult"]["itemResult"]:
        item = str(result["identifier"])
        if item in items and (unknown := sorted(set(_filled_fields(result)) - _FIELDS)):
            raise InputError(
                f"{item} has no SCORE, and the standard has no field {listing(unknown)[:200]}",
                "send its score in outcomeVariables; for a skip, send the sessionStatus initial",
            )


def _filled_fields(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        yield from (name for name, value in data.items() if value not in (None, [], ""))
        data = list(data.values())
    for inner in data if isinstance(data, list) else ():
        yield from _filled_fields(inner)


def _answer_in(result: ItemResult) -> SentAnswer | None:
    """None while the candidate has yet to see it, or to submit it."""
    item = result.identifier
    status = (result.session_status or "final").replace("_", "").casefold()
    if status == "pendingsubmission":
        return None
    if status in ("pendingresponseprocessing", "pendingexternalscoring"):
        return SentAnswer(result, "pending")  # any SCORE only holds the place
    if status not in ("final", "initial"):
        cause = f"{item} has the sessionStatus {status[:40]!r}"
        raise InputError(cause, "send final, initial or pendingResponseProcessing")
    score = _score(item, _values(result.outcome_variables or [], "score"))
    if status == "initial" and not score:
        # The items that were presented are numbered from 1.
        return None if result.sequence_index == 0 else SentAnswer(result, None, is_initial=True)
    if score is None and (others := _responses(result)):
        raise InputError(
            f"{item} has {listing(others)[:200]}, and no outcome SCORE",
            "send its score as SCORE; for a skip, send no response",
        )
    return SentAnswer(result, score)


def _responses(result: ItemResult) -> list[str]:
    """The variables whose values show that the item was answered."""
    filled = (variable.identifier for variable in result.variables if variable.values)
    return [name for name in filled if name.casefold() not in _BUILT_IN]


def _values(variables: list[ResultVariable], name: str) -> Values:
    """Of all the variables with this name, so that none hides another."""
    return [value for v in variables if v.identifier.casefold() == name for value in v.values]


def _number(value: float | str) -> float:
    try:
        return float(value)
    except ValueError:
        return math.nan


def _score(item: str, values: Values) -> int | None:
    if not values:
        return None
    number = _number(values[0])
    if len(values) > 1 or not (number.is_integer() and 0 <= number <= 1000):
        raise InputError(
            f"the SCORE of {item} is {listing(values)[:60]}, and item response models take only"
            " one whole score from 0",
            "have the item's response processing give its category; no score is rounded",
        )
    return int(number)
