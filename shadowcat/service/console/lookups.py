"""What an operator looks up: the tests, and an examinee's sessions."""

from sqlalchemy import select

from shadowcat.service import calendar
from shadowcat.service.catalogue import history, served_names
from shadowcat.service.messages import Published, Sitting, Test
from shadowcat.service.store import withdrawals
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import sessions
from shadowcat.service.store.session_rows import SessionRow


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


def sittings(database: Database, examinee: str) -> list[Sitting]:
    query = select(sessions).where(sessions.c.examinee == examinee).order_by(sessions.c.started)
    with database.reading() as connection:
        found = [SessionRow.of(row) for row in connection.execute(query)]
    return [Sitting.model_validate(each._asdict() | dict(each.reply())) for each in found]
