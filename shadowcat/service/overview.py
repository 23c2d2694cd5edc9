"""What an operator looks up: the tests, an examinee's sessions, and the state of everything."""

from __future__ import annotations

import time
from collections.abc import Sequence

import pandas as pd
from sqlalchemy import Connection, func, select

from shadowcat.report.page import render
from shadowcat.service import calendar, ledgers, results, schema, withdrawals
from shadowcat.service import report as operations
from shadowcat.service.catalogue import Catalogue, history, served_names
from shadowcat.service.database import Database
from shadowcat.service.messages import Published, Sitting, Test
from shadowcat.service.records import Record
from shadowcat.service.schema import answers, sessions

_LATEST = 5000
"""How many of a test's sessions the page's figures rest on."""


def tests(database: Database) -> list[Test]:
    with database.snapshot() as connection:
        withdrawn = withdrawals.as_made(connection)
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
        found = [Record.of(row) for row in connection.execute(query)]
    return [Sitting.model_validate(each._asdict() | dict(each.reply())) for each in found]


def page(catalogue: Catalogue, latencies: Sequence[float]) -> str:
    with catalogue.database.snapshot() as connection:
        tests = [_activity(catalogue, connection, name) for name in served_names(connection)]
    return render(operations.live_page(tests, latencies, results.moments([time.time()])[0]))


def _activity(catalogue: Catalogue, connection: Connection, test: str) -> operations.Activity:
    ours = sessions.c.test == test
    counted = select(sessions.c.reason, func.count()).where(ours).group_by(sessions.c.reason)
    reasons = {reason or results.OPEN: count for reason, count in connection.execute(counted)}
    latest = results.SESSIONS.where(ours).order_by(sessions.c.started.desc()).limit(_LATEST)
    rows, scores, items, field_ids = results.frame(connection, latest), [], [], []
    for version in map(catalogue.version, sorted(set(rows["version_id"].tolist()))):
        ledger, source = ledgers.read(connection, version).ledger, version.columns
        own = rows[rows["version_id"] == version.id]
        scores.append(results.score_table(version, own).assign(**source))
        items.append(results.whole_item_table(version, ledger).assign(**source))
        field_ids.append(results.field_table(version, ledger.given).assign(**source))
    examinees = results.joined(scores, "examinees")
    return operations.Activity(
        test,
        reasons,
        examinees,
        examinees[examinees["complete"].astype(bool)],
        results.joined(items, "items"),
        results.joined(field_ids, "field_items"),
        _withdrawn(connection, test),
        all_versions=True,
    )


def _withdrawn(connection: Connection, test: str) -> pd.DataFrame:
    made = schema.withdrawals
    table = results.frame(connection, select(made).where(made.c.test == test))
    later = (
        select(answers.c.item, func.count())
        .select_from(sessions.join(answers))
        .join(made, (made.c.test == test) & (made.c.item == answers.c.item))
        .where(sessions.c.test == test, sessions.c.updated > made.c.withdrawn)
        .where(answers.c.answered > made.c.withdrawn)
        .group_by(answers.c.item)
    )
    counts = dict(connection.execute(later).all()) if len(table) else {}
    return table[["item"]].assign(
        withdrawn=results.moments(table["withdrawn"]),
        answers_since=[counts.get(item, 0) for item in table["item"]],
    )
