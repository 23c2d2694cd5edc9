"""Refusals of requests that do not fit the session as it is stored."""

import json
from collections.abc import Sequence

from shadowcat.adaptive.fixed.forms import name_key
from shadowcat.errors import listing
from shadowcat.irt.marks import Score
from shadowcat.section import settings_key
from shadowcat.service.messages import Start
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store.session_rows import SessionRow


def require_same_test(row: SessionRow, start: Start) -> None:
    """For a start by an examinee who has this session open."""
    if start.accommodations is not None:
        _require_same_accommodations(row, start.accommodations)
    if start.form is not None:
        _require_same_form(row, start.form)


def _require_same_accommodations(row: SessionRow, asked: Sequence[str]) -> None:
    """Going on with a session that lacks an accommodation would deny it in silence."""
    held = row.reply().accommodations or []
    if set(held) != set(map(settings_key, asked)):
        raise Refusal(
            Code.SESSION_OPEN,
            f"the examinee has the open session {row.id}, with"
            f" {listing(held) or 'no accommodations'}",
            "have an operator end it, or leave accommodations out to go on with it",
        )


def _require_same_form(row: SessionRow, asked: str) -> None:
    held = row.reply()
    if name_key(asked) not in [name_key(name or "") for name in (held.form, held.part)]:
        raise Refusal(
            Code.SESSION_OPEN,
            f"the examinee has the open session {row.id}, which is not of the form {asked!r}",
            "have an operator end it, or leave form out to go on with it",
        )


def answer_refusal(row: SessionRow, item: str, stored: Sequence[Score]) -> Refusal:
    """Of an answer to an item that is not pending, and never had that score."""
    if not stored and row.reason:
        cause = f"the session is over ({row.reason})"
        return Refusal(Code.SESSION_OVER, cause, "send no more answers")
    fix = "get the session, and go on from there"
    if not stored:
        return Refusal(Code.STALE_ANSWER, f"{item!r} is not the pending item", fix)
    if stored[0] == "pending":
        fix = "give its score by PUT /v1/sessions/{id}/scores/{item}"
    cause = f"{item!r} already has the score {json.dumps(stored[0])}"
    return Refusal(Code.STALE_ANSWER, cause, fix)
