"""The operator's page of a running service."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sqlalchemy import Connection, select

from shadowcat.errors import counted
from shadowcat.report.charts import histogram
from shadowcat.report.page import Chapter, Page
from shadowcat.report.rendering import render
from shadowcat.service import cohort, results
from shadowcat.service.catalogue import Catalogue, served_names
from shadowcat.service.console.report import Activity, designs_of, notes_on, parts_on
from shadowcat.service.store import ledgers, schema, totals, withdrawals
from shadowcat.service.store.schema import sessions
from shadowcat.simulation.tables import field_item_table

_LATEST = 5000
"""How many of a test's sessions the page's figures rest on."""


def operations_page(catalogue: Catalogue, latencies: Sequence[float]) -> str:
    with catalogue.database.snapshot() as connection:
        tests = [_activity(catalogue, connection, name) for name in served_names(connection)]
    reasons = sum((Counter(test.reasons) for test in tests), Counter[str]())
    facts = {
        "As of (UTC)": time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime()),
        "Sessions": f"{reasons.total():,}",
        "Under way": f"{reasons['open']:,}",
        "Expired": f"{reasons['expired']:,}",
    }
    rows = [
        (test.name, reason, count)
        for test in tests
        for reason, count in sorted(({"open": 0} | dict(test.reasons)).items())
    ]
    table = pd.DataFrame(rows, columns=["test", "reason", "sessions"])
    parts = [Chapter("Tests", "Sessions that are open, and why the others are over.", table=table)]
    if latencies:
        times = np.array(latencies) * 1000
        median, slow = np.quantile(times, [0.5, 0.99])
        facts["Answer, median (99%)"] = f"{median:,.1f} ({slow:,.0f}) ms"
        text = f"The last {counted(len(times), 'answer')} on this server, from request to reply."
        parts.append(Chapter("Latency", text, [histogram("Time to reply", times, "ms", "answers")]))
    for test in tests:
        parts += [replace(part, title=f"{test.name}: {part.title}") for part in parts_on(test)]
    notes = [note for test in tests for note in notes_on(test)]
    return render(Page("Operations", facts, parts, notes))


def _activity(catalogue: Catalogue, connection: Connection, test: str) -> Activity:
    ours = sessions.c.test == test
    reasons = totals.by_test(connection)[test].reasons
    latest = cohort.SESSIONS.where(ours).order_by(sessions.c.started.desc()).limit(_LATEST)
    rows = cohort.frame(connection, latest)
    examinees, items, field_items = [], [], []
    versions = list(map(catalogue.version, sorted(set(rows["version_id"].tolist()))))
    for version in versions:
        ledger = ledgers.read(connection, version).ledger
        own = rows[rows["version_id"] == version.id]
        examinees.append(cohort.examinee_table(version, own).assign(**version.labels))
        items.append(cohort.total_item_table(version, ledger).assign(**version.labels))
        field_items.append(field_item_table(version.design, ledger.given).assign(**version.labels))
    return Activity(
        test,
        reasons,
        results.joined(examinees, "examinees"),
        results.joined(items, "items"),
        results.joined(field_items, "field_items"),
        designs_of(versions),
        _withdrawn(connection, test),
        all_versions=True,
    )


def _withdrawn(connection: Connection, test: str) -> pd.DataFrame:
    made = schema.withdrawals
    query = select(made).where(made.c.test.in_(withdrawals.family(connection, test)))
    table = cohort.frame(connection, query.order_by(made.c.withdrawn)).drop_duplicates("item")
    table["withdrawn"] = pd.to_datetime(table["withdrawn"], unit="s")
    return table[["item", "withdrawn", "answers_since"]]
