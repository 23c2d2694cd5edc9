"""Monitoring the service's database, on request or as the process that `Checker` starts."""

from __future__ import annotations

import json
import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, desc, func, select, true
from threadpoolctl import threadpool_limits

from shadowcat.errors import Problems, ShadowcatError
from shadowcat.files.reading import Source
from shadowcat.model.core import Model
from shadowcat.model.monitor import monitor_log
from shadowcat.monitoring.inputs import read_groups
from shadowcat.monitoring.result import Monitoring
from shadowcat.service.catalogue import require_test
from shadowcat.service.messages import ItemAlarm, ItemCheck
from shadowcat.service.refusals import Unavailable
from shadowcat.service.results import begun_in
from shadowcat.service.store import schema
from shadowcat.service.store.database import Database, log
from shadowcat.service.store.schema import sessions, versions
from shadowcat.service.stored_answers import Groups, StoredTests, stored_tests
from shadowcat.simulation.people_tables import read_roster

MOST_ANSWERS = 1_000_000
"""A check reads the latest sessions that can hold so many."""


def monitor_database(
    database: Database,
    test: str,
    model: Model | None = None,
    *,
    examinees: Source | None = None,
    group: str | None = None,
    reference: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Monitoring:
    """Each answer is judged by the parameters of the version under which it was given.

    The `model` gives [monitoring] and `rotation.history`. By default it is the latest version.
    """
    groups: Groups = group
    if model and group and examinees is not None:
        problems = Problems()
        roster = read_roster(model.pool, examinees, None, [group], problems)
        problems.raise_any()
        groups = dict(zip(roster.ids, read_groups(roster.tables, group), strict=True))
    with database.snapshot() as connection:
        require_test(connection, test)
        stored = stored_tests(connection, test, begun_in(since, until), groups)
    return _monitored(test, stored, model, reference)


def _monitored(
    test: str, stored: StoredTests, model: Model | None = None, reference: str | None = None
) -> Monitoring:
    most_used = stored.models[int(stored.log.people["version"].mode().iloc[0])]
    settings = model or stored.models[-1]
    result = monitor_log(settings, most_used.fitted_design, test, stored.log, [], reference)
    return replace(result, withdrawn=stored.withdrawn)


def check_items(database: Database, rest: float = 0) -> Iterator[tuple[str, str, str]]:
    """What `item_checks.store` takes, for each test that no server has checked in `rest` seconds.

    One in which nothing has happened keeps its outcome, unless that was a failure.
    """
    activity = select(sessions.c.test, func.count(), func.sum(sessions.c.revision))
    with database.reading() as connection:
        newest = connection.scalar(select(func.max(versions.c.id)))
        tests = connection.execute(activity.group_by(sessions.c.test)).all()
        earlier = {row.test: row for row in connection.execute(select(schema.item_checks))}
    for test, *counts in tests:
        mark = " ".join(map(str, [newest, *counts]))
        last = earlier.get(test)
        if last and 0 <= time.time() - last.checked < rest:
            continue
        if last and last.activity == mark and not json.loads(last.outcome).get("problem"):
            yield test, mark, last.outcome
        else:
            yield test, mark, _outcome(database, test)


def _outcome(database: Database, test: str) -> str:
    try:
        with database.snapshot() as connection:
            stored = stored_tests(connection, test, _latest_sessions(connection, test))
        rows = _monitored(test, stored).alarms.to_dict("records")
    except Unavailable:
        raise
    except ShadowcatError as error:
        return ItemCheck(problem=error.problems[0].cause).model_dump_json()
    except Exception:  # which must not keep the other tests from being checked
        log.exception("The check of %s failed.", test)
        return ItemCheck(problem="the check failed; the server's log says why").model_dump_json()
    alarms = [ItemAlarm.model_validate(r | {"in_use": r["item"] in stored.in_use}) for r in rows]
    counts = {"examinees": len(stored.log.people), "answers": len(stored.log.item)}
    return ItemCheck(alarms=alarms, **counts).model_dump_json()


def _latest_sessions(connection: Connection, test: str) -> ColumnElement[bool]:
    ours = sessions.c.test == test
    longest = connection.scalar(select(func.max(sessions.c.position)).where(ours)) or 1
    starts = select(sessions.c.started).where(ours).order_by(desc(sessions.c.started))
    first = connection.scalar(starts.offset(MOST_ANSWERS // longest).limit(1))
    return true() if first is None else sessions.c.started >= first


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    address, seconds = json.load(sys.stdin)
    # At its low priority it must never hold the write lock, so the server stores what it prints.
    try:
        database = Database(address, create=False, migrate=False)
        with threadpool_limits(1), closing(database):
            for check in check_items(database, seconds / 2):
                print(json.dumps(check), flush=True)
    except ShadowcatError as error:
        log.error("The items could not be checked: %s.", error.problems[0].cause)


if __name__ == "__main__":
    _main()
