"""A session as the database holds it."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import to_json
from sqlalchemy import Connection, bindparam, null, select

from shadowcat.adaptive.scoring import OPEN, SessionResult
from shadowcat.adaptive.session import Session
from shadowcat.irt.estimate import Estimate
from shadowcat.service.messages import State
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store.schema import FORMAT, answers, check_format, rejoins, sessions

EXPIRED, ENDED = "expired", "operator"
"""The reasons of sessions that the service cut short."""

_AS_STORED = (
    *("dimensions", "scale_score", "scale_se", "level", "subscores"),
    *("missed_rules", "unrated", "accommodations", "excluded_given", "form", "part", "path"),
)
"""The fields of a reply that are copied from the column `estimate`."""
_BY_ID = select(sessions).where(sessions.c.id == bindparam("wanted"))
_BY_KEY = select(sessions).where(sessions.c.idempotency_key == bindparam("wanted"))
_REJOINED = select(rejoins).where(rejoins.c.idempotency_key == bindparam("wanted"))
# A condition on the reason would make the database use that index, and not the examinee's.
_OF_EXAMINEES = select(sessions.c.id, sessions.c.test, sessions.c.examinee, sessions.c.reason)
_OF_EXAMINEES = _OF_EXAMINEES.where(sessions.c.examinee.in_(bindparam("wanted", expanding=True)))
_OF_EXAMINEES = _OF_EXAMINEES.order_by(sessions.c.updated)


class SessionRow(NamedTuple):
    """A row of `sessions`."""

    id: str
    test: str
    version_id: int
    examinee: str
    site: str | None
    covariates: str | None
    idempotency_key: str | None
    request_digest: str
    started: float
    updated: float = 0.0
    revision: int = 0
    """How many times the row has been written."""
    position: int = 0
    item: str | None = None
    reason: str | None = None
    format: int = FORMAT
    estimate: str = ""
    state: str = ""
    complete: bool = False
    timeouts: int = 0
    other_items: str | None = None
    platform_results: str | None = None

    @classmethod
    def of(cls, row: Sequence[Any]) -> SessionRow:
        stored = cls(*row)
        check_format(stored.format)
        return stored

    @property
    def is_new(self) -> bool:
        """Whether this is the revision that a start writes."""
        return self.revision == 1

    @property
    def is_waiting(self) -> bool:
        """Whether the session is open and has no answer."""
        return self.reason is None and self.position == 1

    @property
    def described(self) -> str:
        return f"the session {self.id} of {self.examinee}"

    @property
    def items(self) -> list[str]:
        """Those that are pending."""
        return [] if self.reason else unanswered(self.item, self.other_items)

    def after(self, session: Session, now: float) -> SessionRow:
        """The next revision, holding the session as it now stands."""
        outcome = session.result
        items = session.unanswered
        return self._replace(
            updated=now,
            revision=self.revision + 1,
            position=session.position,
            item=items[0] if items else None,
            other_items=dumps(items[1:]) if len(items) > 1 else None,
            reason=session.reason,
            format=FORMAT,
            estimate=dumps(estimate_data(outcome.estimate) | _extras(session, outcome)),
            state=dumps(session.state()),
            complete=outcome.complete,
            timeouts=session.timeouts,
        )

    def reply(self) -> State:
        score = json.loads(self.estimate)
        errors = [abs(row[at]) ** 0.5 for at, row in enumerate(score["covariance"])]
        scored = self.reason is None or score["length"] > 0
        result = result_of(score, self.reason, self.complete)
        return State(
            session=self.id,
            position=self.position,
            item=None if self.reason else self.item,
            items=self.items,
            result=result,
            done=self.reason is not None,
            complete=self.complete,
            theta=_shaped(score["theta"]) if scored else None,
            se=_shaped(errors) if scored else None,
            reason=self.reason,
            category=score.get("category") if result == "final" else None,
            composite=score.get("composite") if scored else None,
            **{name: score[name] for name in _AS_STORED if name in score},
        )


def unanswered(item: str | None, other_items: str | None) -> list[str]:
    """The items of those two columns."""
    return [] if item is None else [item, *(json.loads(other_items) if other_items else ())]


def result_of(score: Mapping[str, Any], reason: str | None, complete: bool) -> Any:
    """The status of a stored result. Rows from before it was stored had one only if complete."""
    return OPEN if reason is None else score.get("result", "final" if complete else "none")


def _shaped(values: list[Any]) -> Any:
    """A number in one dimension, and a list in several."""
    return values if len(values) > 1 else values[0]


def dumps(data: Any) -> str:
    """JSON, several times faster than the standard library writes floats."""
    return to_json(data).decode()


def _extras(session: Session, outcome: SessionResult) -> dict[str, Any]:
    """The rest of a result, kept so that a reply needs no compiled model."""
    design = session.design
    estimate = outcome.estimate
    extras: dict[str, Any] = {"length": outcome.length, **session.labels}
    for name in ("missed_rules", "unrated", "accommodations", "excluded_given", "unreached"):
        if names := getattr(session, name):
            extras[name] = names
    if len(estimate.vector) > 1:
        extras["dimensions"] = design.pool.dimensions
    if design.weights is not None:
        theta, se = estimate.composite(design.weights)
        extras["composite"] = {"theta": theta, "se": se}
    if session.done:
        extras |= {"result": outcome.status, "category": outcome.category} | outcome.reported()
    elif outcome.length and not session.belief.items:
        extras["unscored"] = True  # Every answer so far is pending, or a skip that is ignored.
    return extras


def estimate_data(estimate: Estimate) -> dict[str, Any]:
    data = {"theta": estimate.vector.tolist(), "covariance": estimate.covariance.tolist()}
    return data | {"unbounded": True} if estimate.unbounded else data


def has_score(data: Mapping[str, Any]) -> bool:
    """Whether a session's stored estimate rests on any answer, and is not just where it began."""
    return data["length"] > 0 and "unscored" not in data and not math.isnan(data["theta"][0])


def estimate_fields(data: dict[str, Any]) -> tuple[Any, Any, bool]:
    if "unscored" in data:
        return np.multiply(data["theta"], np.nan), np.multiply(data["covariance"], np.nan), False
    return data["theta"], data["covariance"], "unbounded" in data


def load(connection: Connection, session_id: str, test: str | None = None) -> SessionRow:
    """A session of any test, or only one that began under the name `test`."""
    row = connection.execute(_BY_ID, {"wanted": session_id}).first()
    if row is None or test not in (None, row.test):
        raise Refusal(Code.NOT_FOUND, "there is no such session", "use the id that its start gave")
    return SessionRow.of(row)


def no_such_answer(item: str) -> Refusal:
    cause = f"the session has no answer to {item!r}"
    return Refusal(Code.NOT_FOUND, cause, "name an item that has been answered")


def started_with(
    connection: Connection, idempotency_key: str, request_digest: str
) -> SessionRow | None:
    """The session that this key was given. It is refused if it came with another body."""
    wanted = {"wanted": idempotency_key}
    own = connection.execute(_BY_KEY, wanted).first()
    row = own or connection.execute(_REJOINED, wanted).first()
    if row is None:
        return None
    if row.request_digest != request_digest:
        raise Refusal(
            Code.KEY_REUSED,
            "this Idempotency-Key began a session with a different body",
            "use a new key for each sitting",
        )
    return SessionRow.of(own) if own else load(connection, row.session_id)


def rejoin(
    connection: Connection, stored: SessionRow, idempotency_key: str, request_digest: str
) -> SessionRow:
    """Have a key give this session from now on, unless another request has just taken it."""
    if earlier := started_with(connection, idempotency_key, request_digest):
        return earlier
    values = {
        "idempotency_key": idempotency_key,
        "request_digest": request_digest,
        "session_id": stored.id,
    }
    connection.execute(rejoins.insert(), values)
    return stored


def open_sessions(connection: Connection, examinees: Iterable[str]) -> dict[tuple[str, str], str]:
    """By test and examinee, the id of the open session; the last to move if there are several."""
    rows = connection.execute(_OF_EXAMINEES, {"wanted": list(examinees)})
    return {(row.test, row.examinee): row.id for row in rows if row.reason is None}


_THEIRS = (sessions.c.examinee == bindparam("examinee")) & (
    (sessions.c.test == bindparam("test")) | (sessions.c.version_id == bindparam("version_id"))
)
_SEEN = (
    select(answers.c.item, null())
    .join(sessions)
    .where(_THEIRS)
    .union(select(sessions.c.item, sessions.c.other_items).where(_THEIRS))
)


def seen_before(connection: Connection, examinee: str, test: str, version_id: int) -> set[str]:
    """The items that an examinee has been shown in earlier sessions, answered or not."""
    values = {"examinee": examinee, "test": test, "version_id": version_id}
    return {item for row in connection.execute(_SEEN, values) for item in unanswered(*row)}
