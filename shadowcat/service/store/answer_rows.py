"""A session's answers, and the corrections of their scores, as the database holds them."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Connection, select

from shadowcat.adaptive.answers import Correction, Step
from shadowcat.irt.marks import Score, coded, decoded
from shadowcat.service.store.schema import answers, corrections, keys
from shadowcat.service.store.session_rows import SessionRow, dumps, estimate_data

CORRECTIONS = select(corrections, keys.c.name.label("key_name")).join(keys)


def answer_row(row: SessionRow, step: Step) -> dict[str, Any]:
    return {
        "session_id": row.id,
        "position": step.position,
        "item": step.item,
        "score": coded(step.score),
        "seconds": step.seconds,
        "scored": step.scored,
        "answered": row.updated,
        "estimate": dumps(estimate_data(step.estimate)),
    }


def correction_row(row: SessionRow, change: Correction, key_id: int) -> dict[str, Any]:
    return {
        "session_id": row.id,
        "revision": row.revision,
        "item": change.item,
        "old": coded(change.old),
        "new": coded(change.new),
        "key_id": key_id,
        "corrected": row.updated,
    }


def store_correction(connection: Connection, values: dict[str, Any]) -> None:
    connection.execute(corrections.insert(), values)
    answer = answers.update().filter_by(session_id=values["session_id"], item=values["item"])
    connection.execute(answer, {"score": values["new"]})


def scores_given(connection: Connection, session_id: str) -> dict[str, list[Score]]:
    """By item: its score, and then any that it had before."""
    scores = defaultdict(list)
    for table, column in [(answers, answers.c.score), (corrections, corrections.c.old)]:
        query = select(table.c.item, column).where(table.c.session_id == session_id)
        for item, code in connection.execute(query):
            scores[item].append(decoded(code))
    return dict(scores)
