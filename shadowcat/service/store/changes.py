"""The log of changes. An entry is written in the transaction of the change that it tells of."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, select

from shadowcat.service.messages import Action, Key, LoggedChange, Via
from shadowcat.service.store.schema import changes, keys
from shadowcat.service.store.withdrawals import family

CHANGES_AT_ONCE = 100
_NEWEST_FIRST = (
    select(changes, keys.c.name.label("key_name")).outerjoin(keys).order_by(changes.c.id.desc())
)


class Actor(NamedTuple):
    """Who makes a change. A command needs no key, since it has the database itself."""

    via: Via
    key: Key | None = None


COMMAND_LINE = Actor("command")


class LogEntry(NamedTuple):
    by: Actor
    action: Action
    what: str
    """A sentence, which must hold no secret."""
    test: str | None = None


def record(connection: Connection, entry: LogEntry) -> None:
    values = {
        "made": time.time(),
        "via": entry.by.via,
        "key_id": entry.by.key.id if entry.by.key else None,
        "action": entry.action,
        "test": entry.test,
        "what": entry.what,
    }
    connection.execute(changes.insert(), values)


def newest(connection: Connection, test: str | None, before: int | None) -> list[LoggedChange]:
    """A page of the log, with ids below `before`. That of a test has its calendar's and pools'."""
    query = _NEWEST_FIRST.limit(CHANGES_AT_ONCE)
    if test is not None:
        query = query.where(changes.c.test.in_(family(connection, test)))
    if before is not None:
        query = query.where(changes.c.id < before)
    return [LoggedChange(**row._mapping) for row in connection.execute(query)]
