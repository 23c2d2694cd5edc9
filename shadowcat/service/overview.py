"""What an operator looks up: the tests, an examinee's sessions, and the state of everything."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import pandas as pd
from sqlalchemy import Connection, func, select

from shadowcat.report import operations
from shadowcat.report.page import render
from shadowcat.service import calendar, ledgers, results
from shadowcat.service.catalogue import Catalogue, history, test_names
from shadowcat.service.database import Database
from shadowcat.service.messages import Published, Sitting, Test
from shadowcat.service.records import Record
from shadowcat.service.schema import answers, sessions, withdrawals

_LATEST = 5000
"""How many of a test's sessions the page's figures rest on."""


def tests(database: Database) -> list[Test]:
    with database.snapshot() as connection:
        withdrawn = ledgers.withdrawn_items(connection)
        return [
            Test(
                name=name,
                versions=[Published(**row._mapping) for row in history(connection, name)],
                withdrawn=sorted(withdrawn.get(name, ())),
                calendar=calendar.of(connection, name),
            )
            for name in test_names(connection)
        ]


def sittings(database: Database, examinee: str) -> list[Sitting]:
    query = select(sessions).where(sessions.c.examinee == examinee).order_by(sessions.c.started)
    with database.reading() as connection:
        return [
            Sitting(
                **dict(Record(*row).reply()), test=row.test, examinee=examinee,
                started=row.started, updated=row.updated,
            )
            for row in connection.execute(query)
        ]  # fmt: skip


def page(catalogue: Catalogue, latencies: Sequence[float]) -> str:
    with catalogue.database.snapshot() as connection:
        views = [_view(catalogue, connection, name) for name in test_names(connection)]
    return render(operations.live_page(views, latencies, results.moments([time.time()])[0]))


def _view(catalogue: Catalogue, connection: Connection, test: str) -> operations.Activity:
    ours = sessions.c.test == test
    counted = select(sessions.c.reason, func.count()).where(ours).group_by(sessions.c.reason)
    reasons = {reason or results.OPEN: count for reason, count in connection.execute(counted)}
    latest = results.SESSIONS.where(ours).order_by(sessions.c.started.desc()).limit(_LATEST)
    rows, scores, items = results.frame(connection, latest), [], []
    for version_id in sorted(set(rows["version_id"].tolist())):
        version = catalogue.version(version_id)
        ledger = ledgers.read(connection, version_id, version.model.design)
        source: dict[str, Any] = {"pool": version.test, "version": version.number}
        own = rows[rows["version_id"] == version_id]
        scores.append(results.score_table(version, own).assign(**source))
        items.append(results.item_table(version, ledger.given, ledger.examinees).assign(**source))
    examinees = pd.concat(scores, ignore_index=True) if scores else pd.DataFrame({"reason": []})
    return operations.Activity(
        test,
        reasons,
        examinees,
        examinees[results.finished(examinees["reason"])],
        pd.concat(items, ignore_index=True) if items else pd.DataFrame(),
        _withdrawn(connection, test),
    )


def _withdrawn(connection: Connection, test: str) -> pd.DataFrame:
    table = results.frame(connection, select(withdrawals).where(withdrawals.c.test == test))
    later = (
        select(answers.c.item, func.count())
        .select_from(sessions.join(answers))
        .join(withdrawals, (withdrawals.c.test == test) & (withdrawals.c.item == answers.c.item))
        .where(sessions.c.test == test, sessions.c.updated > withdrawals.c.withdrawn)
        .where(answers.c.answered > withdrawals.c.withdrawn)
        .group_by(answers.c.item)
    )
    counts = dict(connection.execute(later).all()) if len(table) else {}
    return table[["item"]].assign(
        withdrawn=results.moments(table["withdrawn"]),
        answers_since=[counts.get(item, 0) for item in table["item"]],
    )
