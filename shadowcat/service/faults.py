"""What is said when a request does not have the shape of its message."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from shadowcat.errors import MOST_SHOWN, InputError, Problem, suggest
from shadowcat.service.messages import LONGEST_NAME, Window

_NAME = f"one line of text, of 1 to {LONGEST_NAME} characters"
_MOMENT = "a date and a time with its offset from UTC, as in 2030-05-31T09:00Z"
WANTED = {
    **dict.fromkeys(["item", "name", "session", "site", "test"], _NAME),
    "examinee": f"your id for the person: {_NAME}, not all blank",
    **dict.fromkeys(["start", "end", "since", "until"], _MOMENT),
    "score": "a whole number from 0 to the item's top score, without quotes",
    "seconds": "a number from 0 to a billion, without quotes, or leave it out",
    "covariates": 'one number, text, true, false or null for each name, as in {"grade": 5}',
    "exclude": 'a list of item ids, as in ["A1", "A2"]',
    "idempotency-key": "a header of 1 to 255 characters",
    "files": 'the text of each file by its name, as in {"model.toml": "..."}',
    "windows": 'a list of up to 100,000 windows, as in [{"test": "spring"}]',
    "version": "the number of a version, from 1",
    "key": "an id from the list of keys",
    "role": "delivery or operator",
    "table": "one of examinees, steps, items, field_items and rules",
}
"""What each field or parameter takes."""
_SEND_JSON = "send a JSON object, with the header Content-Type: application/json"


def explained(faults: Sequence[Mapping[str, Any]], body: type[BaseModel]) -> InputError:
    """Pydantic's faults, as an error that names each field. `body` is the message expected."""
    problems = (_problem(fault, body) for fault in faults[: 10 * MOST_SHOWN])
    return InputError.of(list(dict.fromkeys(problems)))


def _problem(fault: Mapping[str, Any], message: type[BaseModel]) -> Problem:
    path, value = fault["loc"][1:], fault["input"]
    if fault["type"] == "json_invalid":
        return Problem(f"the body is not valid JSON at character {path[0] + 1}", _SEND_JSON)
    if not path:
        return Problem("the body is not a JSON object", _SEND_JSON)
    file, row = None, None
    if path[0] == "windows" and len(path) > 2:
        file, row, message, path = "the calendar", path[1] + 1, Window, path[2:]
    field, *inside = path
    if fault["type"] == "extra_forbidden":
        fix = suggest(field, message.model_fields)
        return Problem(f"there is no field {field[:60]!r}", fix, file, row)
    if field not in WANTED:  # A field's name was not even text.
        return Problem("the body cannot be read", _SEND_JSON, file, row)
    if fault["type"] == "missing":
        cause = f"{field} is missing"
    elif "[key]" in inside[1:]:
        cause = f"{field} cannot have the name {_shown(value)}"
    else:
        entry = f"[{_shown(inside[0])}]" if inside else ""
        cause = f"{field}{entry} cannot be {_shown(value)}"
    return Problem(cause, f"give {WANTED[field]}", file, row)


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "this list" if isinstance(value, list) else "an object"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:60]}..."
