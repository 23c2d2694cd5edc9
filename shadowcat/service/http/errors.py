"""Errors as replies, with what is said when a request does not have the shape of its message."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, get_type_hints

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.types import Scope

from shadowcat.errors import (
    MOST_SHOWN,
    InfeasibleError,
    InputError,
    Problem,
    ScoringError,
    ShadowcatError,
    SolverError,
    suggest,
)
from shadowcat.service.console.activity import password_page
from shadowcat.service.http.authentication import PAGE, header
from shadowcat.service.http.cat.messages import BASE, SEE_GUIDE, status_info
from shadowcat.service.messages import LONGEST_NAME, Answer, AnswerList, Window
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store.database import log

_NAME = f"one line of text, of 1 to {LONGEST_NAME} characters"
_MOMENT = "a date and a time with its offset from UTC, as in 2030-05-31T09:00Z"
EXPECTED = {
    **dict.fromkeys(["form", "item", "name", "session", "site", "test"], _NAME),
    "examinee": f"your id for the person: {_NAME}, not all blank",
    **dict.fromkeys(["start", "end", "since", "until"], _MOMENT),
    "score": "a whole number from 0 to the item's top score, without quotes; null for a skip; or"
    ' "pending"',
    "answers": 'a list of one or more answers, as in [{"item": "A1", "score": 1}]',
    "accommodations": 'a list of names, as in ["braille"]',
    "seconds": "a number from 0 to a billion, without quotes, or leave it out",
    "covariates": 'one number, text, true, false or null for each name, as in {"grade": 5}',
    "exclude": 'a list of item ids, as in ["A1", "A2"]',
    "idempotency-key": "a header of 1 to 255 characters",
    "files": 'the text of each file by its name, as in {"model.toml": "..."}',
    "windows": 'a list of up to 100,000 windows, as in [{"test": "spring"}]',
    "version": "the number of a version, from 1",
    "key": "an id from the list of keys",
    "before": "the id of an entry of the log",
    "role": "delivery or operator",
    "table": "one of examinees, steps, items, field_items, rules and corrections",
}
"""What each field or parameter takes."""
_KINDS_OF_ANSWER = {kind.__name__: kind for kind in (Answer, AnswerList)}
_LISTS: dict[str, tuple[str, type[BaseModel]]] = {
    "windows": ("the calendar", Window),
    "answers": ("the answers", Answer),
}
"""The fields that list messages, each with what a problem in one is placed in."""
_SEND_JSON = "send a JSON object, with the header Content-Type: application/json"
_SEE = "see /openapi.json for the requests"
_FRAMEWORK_REFUSALS = {
    400: (Code.MALFORMED, "the body cannot be read", "send JSON in UTF-8"),
    404: (Code.NOT_FOUND, "there is no such path", _SEE),
    405: (Code.METHOD_NOT_ALLOWED, "this path does not take that method", _SEE),
}


def code_of(error: ShadowcatError) -> Code:
    """A fault of our own is also logged."""
    code = Code.INFEASIBLE if isinstance(error, InfeasibleError) else Code.INVALID
    if isinstance(error, Refusal):
        code = error.code
    elif isinstance(error, SolverError | ScoringError):
        code = Code.INTERNAL
        log.error("A request failed: %s", error)
    return code


def refusal_reply(refusal: Refusal, scope: Scope) -> Response:
    """The operator's page asks for a password, and shows a browser the way to the console."""
    reply = error_reply(refusal, scope["path"])
    if scope["path"] == PAGE and refusal.code is Code.UNAUTHORIZED:
        if "text/html" in header(scope, b"accept"):
            reply = HTMLResponse(password_page(), reply.status_code)
        reply.headers["WWW-Authenticate"] = 'Basic realm="An operator key as the password"'
    return reply


def error_reply(error: ShadowcatError, path: str = "") -> Response:
    code = code_of(error)
    problems = [asdict(problem) for problem in error.problems[:MOST_SHOWN]]
    headers = {
        Code.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
        Code.UNAVAILABLE: {"Retry-After": "1"},
    }
    status = code.status
    body = json.dumps({"error": code, "message": str(error), "problems": problems})
    if path.startswith(BASE):
        status, body = status_info(status, str(error))
    return Response(body, status, headers.get(code), "application/json")


async def handle(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    if isinstance(error, ShadowcatError):
        return error_reply(error, path)
    if isinstance(error, RequestValidationError):
        body = get_type_hints(request.scope["endpoint"]).get("body", BaseModel)
        return error_reply(_explained(error.errors(), body))
    if isinstance(error, HTTPException):
        code, cause, fix = _FRAMEWORK_REFUSALS[error.status_code]
        reply = error_reply(Refusal(code, cause, SEE_GUIDE if path.startswith(BASE) else fix), path)
        reply.headers.update(error.headers or {})
        return reply
    return error_reply(Refusal(Code.INTERNAL, "the server failed", "report its log"), path)


def _explained(errors: Sequence[Mapping[str, Any]], body: type[BaseModel]) -> InputError:
    """Pydantic's errors as one that names each field. `body` is the message expected."""
    problems = (_problem(error, body) for error in errors[: 10 * MOST_SHOWN])
    return InputError.of(list(dict.fromkeys(problems)))


def _problem(error: Mapping[str, Any], message: type[BaseModel]) -> Problem:
    path = error["loc"][1:]
    value = error["input"]
    if path and path[0] in _KINDS_OF_ANSWER and not isinstance(message, type):
        message = _KINDS_OF_ANSWER[path[0]]
        path = path[1:]
    if error["type"] == "json_invalid":
        return Problem(f"the body is not valid JSON at character {path[0] + 1}", _SEND_JSON)
    if not path:
        return Problem("the body is not a JSON object", _SEND_JSON)
    place: tuple[Any, ...] = ()
    if path[0] in _LISTS and len(path) > 2:
        name, message = _LISTS[path[0]]
        place = name, path[1] + 1
        path = path[2:]
    field, *inside = path
    if error["type"] == "extra_forbidden":
        fix = suggest(field, message.model_fields)
        return Problem(f"there is no field {field[:60]!r}", fix, *place)
    if field not in EXPECTED:  # A field's name was not even text.
        return Problem("the body cannot be read", _SEND_JSON, *place)
    if error["type"] == "missing":
        cause = f"{field} is missing"
    elif "[key]" in inside[1:]:
        cause = f"{field} cannot have the name {_shown(value)}"
    else:
        entry = f"[{_shown(inside[0])}]" if inside else ""
        cause = f"{field}{entry} cannot be {_shown(value)}"
    return Problem(cause, f"give {EXPECTED[field]}", *place)


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "this list" if isinstance(value, list) else "an object"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:60]}..."
