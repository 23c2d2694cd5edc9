"""What an operator looks up: the tests, and an examinee's sessions, and one session's answers."""

import json
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Row, select

from shadowcat.irt.marks import decoded
from shadowcat.service import calendar
from shadowcat.service.catalogue import history, served_names
from shadowcat.service.messages import Published, Sitting, Test, Transcript
from shadowcat.service.store import withdrawals
from shadowcat.service.store.answer_rows import CORRECTIONS
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import answers, corrections, sessions
from shadowcat.service.store.session_rows import SessionRow, load


def tests(database: Database) -> list[Test]:
    with database.snapshot() as connection:
        withdrawn = withdrawals.by_origin(connection)
        return [
            Test(
                name=name,
                versions=[Published(**row._mapping) for row in history(connection, name)],
                withdrawn=sorted(withdrawn.get(name, ())),
                calendar=calendar.of(connection, name),
            )
            for name in served_names(connection)
        ]


def sittings(database: Database, examinee: str, or_session: bool = False) -> list[Sitting]:
    """With `or_session`, the id may also be a session's."""
    wanted = sessions.c.examinee == examinee
    query = select(sessions).where(wanted | (sessions.c.id == examinee) if or_session else wanted)
    query = query.order_by(sessions.c.started)
    with database.reading() as connection:
        found = [SessionRow.of(row) for row in connection.execute(query)]
    return [Sitting.model_validate(_fields(each)) for each in found]


def _fields(row: SessionRow) -> dict[str, Any]:
    return row._asdict() | dict(row.reply())


def transcript(database: Database, session_id: str) -> Transcript:
    with database.snapshot() as connection:
        return transcript_of(connection, load(connection, session_id))


def transcript_of(connection: Connection, row: SessionRow) -> Transcript:
    given = select(answers).filter_by(session_id=row.id).order_by(answers.c.position)
    changed = CORRECTIONS.where(corrections.c.session_id == row.id).order_by(corrections.c.revision)
    lists = {
        "answers": _with_scores(connection.execute(given), "score"),
        "corrections": _with_scores(connection.execute(changed), "old", "new"),
        "unreached": json.loads(row.estimate).get("unreached", []),
    }
    return Transcript.model_validate(_fields(row) | lists)


def _with_scores(rows: Iterable[Row[Any]], *names: str) -> list[dict[str, Any]]:
    """With the codes in these columns as the scores that requests give."""
    return [row._asdict() | {name: decoded(getattr(row, name)) for name in names} for row in rows]
