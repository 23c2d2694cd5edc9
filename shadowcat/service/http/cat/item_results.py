"""What one of a platform's item results says: a score, a skip, a rating to come, or nothing yet."""

from collections.abc import Iterable, Iterator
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
    """Plain values only: to keep each parsed result while a request waits is markedly slower."""

    score: Score
    seconds: float | None
    datestamp: str | None
    is_initial: bool = False
    """Whether the platform says that it was never attempted, and so perhaps never shown."""
    top_score: float | None = None
    """The most that the platform gives for the item, if it says."""


def answers_in(results: Iterable[ItemResult]) -> dict[str, SentAnswer]:
    """Of several attempts at an item, the latest stands. Datestamps tell which, or else order."""
    latest: dict[str, ItemResult] = {}
    for result in results:
        other = latest.get(result["identifier"])
        if other is None or not is_later(other.get("datestamp"), result.get("datestamp")):
            latest[result["identifier"]] = result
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
    item, datestamp = result["identifier"], result.get("datestamp")
    status = (result.get("session_status") or "final").replace("_", "").casefold()
    if status == "pendingsubmission":
        return None
    outcomes = _by_name(result.get("outcome_variables"))
    responses = _by_name(result.get("response_variables"))
    seconds = _seconds(item, responses.get("duration") or outcomes.get("duration"))
    if status in ("pendingresponseprocessing", "pendingexternalscoring"):
        return SentAnswer("pending", seconds, datestamp)  # any SCORE only holds the place
    if status not in ("final", "initial"):
        cause = f"{item} has the sessionStatus {status[:40]!r}"
        raise InputError(cause, "send final, initial or pendingResponseProcessing")
    score = _score(item, outcomes.get("score"))
    if status == "initial" and not score:
        # The items that were presented are numbered from 1.
        is_unseen = result.get("sequence_index") == 0
        return None if is_unseen else SentAnswer(None, seconds, datestamp, True)
    if score is None and (others := [n for n in outcomes | responses if n not in _BUILT_IN]):
        raise InputError(
            f"{item} has {listing(others)[:200]}, and no outcome SCORE",
            "send its score as SCORE; for a skip, send no response",
        )
    return SentAnswer(score, seconds, datestamp, False, _top_score(result, outcomes))


def _by_name(variables: list[ResultVariable] | None) -> dict[str, Values]:
    """Those that have a value. Variables of one name pool theirs, so that neither hides one."""
    found: dict[str, Values] = {}
    for variable in variables or ():
        given = variable.get("value") or (variable.get("candidate_response") or {}).get("value")
        for each in given or ():
            if (value := each.get("value")) is not None and value != "":
                found.setdefault(variable["identifier"].casefold(), []).append(value)
    return found


def _number(value: float | str) -> float:
    try:
        return float(value)
    except ValueError:
        return float("nan")


def _score(item: str, values: Values | None) -> int | None:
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


def _top_score(result: ItemResult, outcomes: dict[str, Values]) -> float | None:
    if "maxscore" in outcomes:
        return _number(outcomes["maxscore"][0])
    for variable in result.get("outcome_variables") or ():
        if (top := variable.get("normal_maximum")) and variable["identifier"].casefold() == "score":
            return top
    return None


def _seconds(item: str, values: Values | None) -> float | None:
    """From a number of seconds, or a duration such as PT1M30S."""
    if not values:
        return None
    try:
        seconds = float(values[0])
    except ValueError:
        try:
            seconds = _DURATION.validate_python(values[0]).total_seconds()
        except ValidationError:
            seconds = -1
    if not 0 <= seconds <= 1e9:
        raise InputError(f"the duration of {item} is {str(values[0])[:40]!r}", "give its seconds")
    return seconds
