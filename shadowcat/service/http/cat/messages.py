"""The standard's bodies. Requests are read as real platforms write them, and not as strictly."""

import base64
import binascii
import codecs
import json
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Required, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict  # before Python 3.12, pydantic takes no other

from shadowcat.errors import MOST_SHOWN, InputError, Problem
from shadowcat.service.messages import Name, State
from shadowcat.service.store.session_rows import SessionRow

BASE = "/ims/cat/v1p0"
TOKEN = f"{BASE}/token"
SESSION = "session-"
"""Goes before a session's id, since the standard's identifiers cannot begin with a digit."""
SEE_GUIDE = "see the guide to delivery platforms"
_MINOR_CODES = {
    400: "invaliddata",
    401: "unauthorisedrequest",
    403: "forbidden",
    404: "unknownobject",
    503: "server_busy",
}


class CatBody(BaseModel):
    """Fields that the engine has no use for are passed over."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


def _decoded(text: Any) -> bytes:
    try:
        return base64.b64decode("".join((text or "").split()), validate=True)
    except (binascii.Error, ValueError, AttributeError):
        raise ValueError("must be in base64") from None


Encoded = Annotated[bytes, BeforeValidator(_decoded)]
Body = TypeVar("Body", bound=BaseModel)


class NewSection(CatBody):
    section_configuration: Encoded


class PriorDatum(CatBody):
    key: str
    value: str | bool | None = None


class NewSession(CatBody):
    personal_needs_and_preferences: Encoded = b""
    demographics: Encoded = b""
    prior_data: list[PriorDatum] | None = None


# Each request repeats every result so far, and dictionaries are made twice as fast as models.
class VariableValue(TypedDict, total=False):
    value: float | str | None


class CandidateResponse(TypedDict, total=False):
    value: list[VariableValue] | None


class ResultVariable(TypedDict, total=False):
    identifier: Required[str]
    value: list[VariableValue] | None
    candidate_response: CandidateResponse | None
    normal_maximum: float | None


class ItemResult(TypedDict, total=False):
    identifier: Required[Name]
    datestamp: str | None
    sequence_index: int | None
    session_status: str | None
    outcome_variables: list[ResultVariable] | None
    response_variables: list[ResultVariable] | None


class AssessmentResult(CatBody):
    item_result: list[ItemResult] | None = None


class SubmittedResults(CatBody):
    assessment_result: AssessmentResult
    session_state: str | None = None


def json_text(data: bytes) -> bytes:
    """Some platforms put a byte-order mark first, or send nothing for an empty object."""
    return data.removeprefix(codecs.BOM_UTF8).strip() or b"{}"


def parsed(kind: type[Body], data: bytes, what: str = "the body") -> Body:
    try:
        return kind.model_validate_json(json_text(data))
    except ValidationError as error:
        raise invalid(error, what) from None


def invalid(error: ValidationError, what: str) -> InputError:
    problems = [
        Problem(
            f"{'.'.join(map(str, each['loc']))[:200] or what} is wrong: "
            + each["msg"].removeprefix("Value error, "),
            SEE_GUIDE,
        )
        for each in error.errors(include_input=False)[:MOST_SHOWN]
    ]
    return InputError.of(problems)


def status_info(status: int, description: str) -> tuple[int, str]:
    """The standard's status and body, for an error that has this status in the native interface."""
    status = 400 if status in (409, 413, 422) else status
    minor = _MINOR_CODES.get(status, "internal_server_error" if status >= 500 else "invaliddata")
    field = {"imsx_codeMinorFieldName": "shadowcat", "imsx_codeMinorFieldValue": minor}
    body = {
        "imsx_codeMajor": "unsupported" if status == 405 else "failure",
        "imsx_severity": "error",
        "imsx_description": description,
        "imsx_codeMinor": {"imsx_codeMinorField": [field]},
    }
    return status, json.dumps(body)


def next_step(row: SessionRow) -> dict[str, Any]:
    """Of the reply to a start or to results. Platforms need `nextItems` even when it is empty."""
    items = row.items
    return {
        "nextItems": {"itemIdentifiers": items, "stageLength": len(items)},
        "sessionState": str(row.revision),
    }


def assessment_result(row: SessionRow, section: str) -> dict[str, Any]:
    variables = [_variable(name, value) for name, value in _outcomes(row.reply()) if _is_set(value)]
    datestamp = datetime.fromtimestamp(row.updated, UTC)
    result = {"identifier": section, "datestamp": datestamp, "outcomeVariables": variables}
    return {"testResult": result}


def _is_set(value: float | str | None) -> bool:
    """A figure that is not finite is left out, as it is null in the service's own replies."""
    return math.isfinite(value) if isinstance(value, float) else value is not None


def _outcomes(state: State) -> Iterator[tuple[str, Any]]:
    """A figure of several dimensions is one outcome for each, named by the dimension's number."""
    yield from [("RESULT", state.result), ("REASON", state.reason), ("CATEGORY", state.category)]
    for name in ("theta", "se", "scale_score", "scale_se", "level"):
        if isinstance(value := getattr(state, name), list):
            yield from ((f"{name.upper()}_{at}", each) for at, each in enumerate(value, 1))
        else:
            yield name.upper(), value
        yield f"COMPOSITE_{name.upper()}", getattr(state.composite, name, None)


def _variable(name: str, value: float | str) -> dict[str, Any]:
    kind = "string" if isinstance(value, str) else "integer" if name == "CATEGORY" else "float"
    return {
        "identifier": name,
        "cardinality": "single",
        "baseType": kind,
        "value": [{"value": str(value), "baseType": kind}],
    }
