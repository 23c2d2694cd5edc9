"""How a test's latest sessions have gone: its page in the console, and the page of all tests."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd
from sqlalchemy import Connection, select

from shadowcat.adaptive.scoring import OPEN
from shadowcat.errors import counted
from shadowcat.report.page import Chapter, Page, Verdict
from shadowcat.report.rendering import render
from shadowcat.service import cohort, results
from shadowcat.service.catalogue import Catalogue, require_test, served_names
from shadowcat.service.console import overview, records
from shadowcat.service.console.report import Activity, cap_notes, endings, notes_on, parts_on
from shadowcat.service.console.screen import Screen, linked, moment, templates, times
from shadowcat.service.messages import ItemCheck
from shadowcat.service.store import item_checks, ledgers, schema, totals, withdrawals
from shadowcat.service.store.schema import sessions
from shadowcat.simulation.tables import field_item_table

LATEST_SESSIONS = 5000
"""How many of a test's sessions a page's figures rest on."""


def activity_screen(catalogue: Catalogue, test: str) -> Screen:
    with catalogue.database.snapshot() as connection:
        require_test(connection, test)
        counts = totals.by_test(connection)[test]
        activity = _activity(catalogue, connection, test, counts.reasons)
        checks = {test: item_checks.latest(connection).get(test, ItemCheck())}
        running = overview.under_way(connection, test)
        calendars = records.calendars_of(connection, test)
    warning = catalogue.warning(test) if len(activity.withdrawn) else None
    notes = [*overview.alarm_notes(checks), *filter(None, [warning]), *activity.over_cap]
    notes += notes_on(activity)
    sentences = [f"{counted(counts.reasons[OPEN], 'session')} under way."]
    if calendars:
        sentences.append("That leaves out those begun under the name of a calendar.")
    if counts.reasons or not calendars:
        sentences.append(_checked(checks[test]))
    if counts.reasons.total() > LATEST_SESSIONS:
        sentences.append(f"Volume, scores and rules are of the last {LATEST_SESSIONS:,} sessions.")
    parts = [*calendars, *overview.alarms(checks), *running]
    parts += [*(linked(part, test) for part in parts_on(activity)), *endings(activity)]
    facts = overview.session_facts([counts])
    return Screen(Page(test, facts, parts, notes, verdict=Verdict.of(sentences, notes)), test=test)


def _checked(check: ItemCheck) -> str:
    if check.checked is None:
        return "Its items have not been checked for leaks and drift yet."
    if check.problem:
        return f"At {moment(check.checked)} its items could not be checked: {check.problem}."
    answers = counted(check.answers, "answer")
    return f"Its items were checked for leaks and drift at {moment(check.checked)}, on {answers}."


def operations_page(catalogue: Catalogue, latencies: Sequence[float]) -> str:
    """Every test in one file that holds no form, since a password alone opens it."""
    with catalogue.database.snapshot() as connection:
        counts = totals.by_test(connection)
        names = served_names(connection)
        tests = [_activity(catalogue, connection, name, counts[name].reasons) for name in names]
        notes = overview.alarm_notes(item_checks.latest(connection))
    timing, charts = overview.latency(latencies)
    facts = {"As of (UTC)": moment(datetime.now(UTC))}
    facts |= overview.session_facts(list(counts.values())) | timing
    parts = [_reasons(tests), *charts]
    for test in tests:
        parts += [replace(part, title=f"{test.name}: {part.title}") for part in parts_on(test)]
        notes += [*test.over_cap, *(f"{test.name}: {note}" for note in notes_on(test))]
    return _with_link_to_console(Page("Operations", facts, parts, notes))


def password_page() -> str:
    """What a browser shows if its user gives no password for that page."""
    verdict = Verdict("doubtful", "This page takes an operator key as its password.")
    return _with_link_to_console(Page("Operations", {}, verdict=verdict))


def _with_link_to_console(page: Page) -> str:
    return render(page, template=templates().get_template("operations.html"))


def _reasons(tests: Sequence[Activity]) -> Chapter:
    rows = [
        (test.name, reason, count)
        for test in tests
        for reason, count in sorted(({OPEN: 0} | dict(test.reasons)).items())
    ]
    table = pd.DataFrame(rows, columns=["test", "reason", "sessions"])
    return Chapter("Tests", "Sessions that are open, and why the others are over.", table=table)


def _activity(
    catalogue: Catalogue, connection: Connection, test: str, reasons: Mapping[str, int]
) -> Activity:
    ours = sessions.c.test == test
    latest = cohort.SESSIONS.where(ours).order_by(sessions.c.started.desc()).limit(LATEST_SESSIONS)
    rows = cohort.frame(connection, latest)
    examinees, items, field_items, over_cap = [], [], [], []
    versions = list(map(catalogue.version, sorted(set(rows["version_id"].tolist()))))
    for version in versions:
        ledger = ledgers.read(connection, version).ledger
        own = rows[rows["version_id"] == version.id]
        examinees.append(cohort.examinee_table(version, own).assign(**version.labels))
        items.append(cohort.total_item_table(version, ledger).assign(**version.labels))
        over_cap += cap_notes(version, ledger, items[-1])
        field_items.append(field_item_table(version.design, ledger.given).assign(**version.labels))
    return Activity(
        test,
        reasons,
        results.joined(examinees, "examinees"),
        results.joined(items, "items"),
        results.joined(field_items, "field_items"),
        versions,
        over_cap,
        withdrawn_table(connection, test),
        all_versions=True,
    )


def withdrawn_table(connection: Connection, test: str) -> pd.DataFrame:
    made = schema.withdrawals
    query = select(made).where(made.c.test.in_(withdrawals.family(connection, test)))
    table = cohort.frame(connection, query.order_by(made.c.withdrawn)).drop_duplicates("item")
    table["withdrawn"] = times(table["withdrawn"])
    return table[["item", "withdrawn", "answers_since"]]
