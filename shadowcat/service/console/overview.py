"""The console's first page, and the chapters on what is going on that a test's page has too."""

import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import numpy as np
import pandas as pd
from sqlalchemy import Connection, select

from shadowcat.adaptive.scoring import OPEN
from shadowcat.adaptive.session import TIME_OUT
from shadowcat.errors import counted, listing
from shadowcat.report.charts import histogram
from shadowcat.report.page import Chapter, Page, Verdict
from shadowcat.service import calendar, cohort
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.console.report import cap_notes
from shadowcat.service.console.screen import Screen, linked, moment, times, url
from shadowcat.service.messages import ItemCheck
from shadowcat.service.store import item_checks, ledgers, totals, withdrawals
from shadowcat.service.store.schema import pools, sessions
from shadowcat.service.store.session_rows import EXPIRED
from shadowcat.service.versions import Withdrawals

_MOST_UNDER_WAY = 200
_IS_OPEN = sessions.c.reason.is_(None)


def overview(catalogue: Catalogue, latencies: Sequence[float], watching: bool) -> Screen:
    with catalogue.database.snapshot() as connection:
        stored = totals.by_test(connection)
        counts = {name: stored[name] for name in calendar.names_without_pools(connection)}
        checks = item_checks.latest(connection)
        withdrawn = withdrawals.in_force(connection)
        origins = withdrawals.by_origin(connection)
        exposure, notes = _exposure(catalogue, connection)
        running = under_way(connection)
        has_calendar = connection.execute(select(pools).limit(1)).first() is not None
    warnings = dict.fromkeys(filter(None, map(catalogue.warning, origins)))
    notes = [*alarm_notes(checks), *warnings, *notes]
    parts = [*alarms(checks), _tests(counts, checks, withdrawn, has_calendar), *exposure]
    timing, charts = latency(latencies)
    facts = session_facts(list(counts.values()))
    sitting = sum(each.reasons[OPEN] for each in counts.values())
    sentences = [f"{counted(sitting, 'session')} under way.", f"As of {moment(datetime.now(UTC))}."]
    verdict = Verdict.of(sentences, notes)
    page = Page("Overview", facts | timing, [*parts, *running, *charts], notes, verdict=verdict)
    return Screen(page, "overview", {"watching": watching})


def _tests(
    counts: Mapping[str, totals.SessionTotals],
    checks: Mapping[str, ItemCheck],
    withdrawn: Withdrawals,
    has_calendar: bool,
) -> Chapter:
    if not counts:
        return Chapter("Tests", "There are none yet. Begin with Publish.")
    flagged = {name: len(check.live_items()) for name, check in checks.items() if not check.problem}
    table = pd.DataFrame(
        {
            "test": list(counts),
            "under_way": [each.reasons[OPEN] for each in counts.values()],
            "sessions": [each.reasons.total() for each in counts.values()],
            "out_of_time": [each.reasons[TIME_OUT] for each in counts.values()],
            "expired": [each.reasons[EXPIRED] for each in counts.values()],
            "alarms": [flagged.get(name, np.nan) for name in counts],
            "withdrawn": [len(withdrawn.get(name, ())) for name in counts],
            "solver_timeouts": [each.timeouts for each in counts.values()],
        }
    )
    text = "A calendar's sessions count under its name, and its pools are on its page Calendar."
    text *= has_calendar
    if table["alarms"].isna().any():
        text += " Where alarms is blank, the items have not been checked."
    return linked(Chapter("Tests", text.strip(), table=table, whole=True))


def session_facts(counts: Sequence[totals.SessionTotals]) -> dict[str, str]:
    facts = {
        "Sessions": f"{sum(each.reasons.total() for each in counts):,}",
        "Under way": f"{sum(each.reasons[OPEN] for each in counts):,}",
        "Expired": f"{sum(each.reasons[EXPIRED] for each in counts):,}",
    }
    if late := sum(each.reasons[TIME_OUT] for each in counts):
        facts["Out of time"] = f"{late:,}"
    return facts | {"Solver timeouts": f"{sum(each.timeouts for each in counts):,}"}


def latency(latencies: Sequence[float]) -> tuple[dict[str, str], list[Chapter]]:
    """A fact and a chapter, once this server has taken an answer."""
    if not latencies:
        return {}, []
    taken = np.array(latencies) * 1000
    median, slow = np.quantile(taken, [0.5, 0.99])
    text = f"The last {counted(len(taken), 'answer')} on this server, from request to reply."
    chapter = Chapter("Latency", text, [histogram("Time to reply", taken, "ms", "answers")])
    return {"Answer, median (99%)": f"{median:,.1f} ({slow:,.0f}) ms"}, [chapter]


def alarm_notes(checks: Mapping[str, ItemCheck]) -> list[str]:
    return [
        f"{test}: {counted(len(items), 'item')} with an alarm can still be given: {listing(items)}."
        for test, check in checks.items()
        if (items := check.live_items())
    ]


def alarms(checks: Mapping[str, ItemCheck]) -> list[Chapter]:
    """Of the items that can still be given."""
    live = [(test, each) for test, check in checks.items() for each in check.live_alarms()]
    if not live:
        return []
    table = pd.DataFrame(
        {
            "item": [alarm.item for _, alarm in live],
            "flag": [alarm.flag for _, alarm in live],
            "action": "Preview withdrawal",
            "test": [test for test, _ in live],
            "size": [alarm.size for _, alarm in live],
            "since": times([alarm.since_time for _, alarm in live]),
            "answers_since": [alarm.answers_since for _, alarm in live],
        }
    )
    text = (
        "These items no longer behave as they were calibrated. The size is the shift in difficulty,"
        " or for quicker, the ratio of the times. None is withdrawn until you say so."
    )
    links = {"action": [url("item", test=test, item=alarm.item) for test, alarm in live]}
    return [linked(Chapter("Alarms", text, table=table, whole=True, links=links))]


def under_way(connection: Connection, test: str | None = None) -> list[Chapter]:
    query = select(*sessions.c["examinee", "test", "site", "position", "started", "updated", "id"])
    query = query.where(_IS_OPEN if test is None else _IS_OPEN & (sessions.c.test == test))
    query = query.order_by(sessions.c.updated.desc()).limit(_MOST_UNDER_WAY)
    if not len(rows := cohort.frame(connection, query)):
        return []
    table = rows[["examinee", "test", "site"]].assign(
        answers=rows["position"] - 1,
        minutes_idle=((time.time() - rows["updated"]) // 60).clip(lower=0),
        started=times(rows["started"]),
    )
    table = table.dropna(axis="columns", how="all").drop(columns=["test"] if test else [])
    text = f"The {_MOST_UNDER_WAY} that were last active." * (len(rows) == _MOST_UNDER_WAY)
    links = {"examinee": [url("session", session=session) for session in rows["id"]]}
    return [linked(Chapter("Under way", text, table=table, links=links))]


def _exposure(catalogue: Catalogue, connection: Connection) -> tuple[list[Chapter], list[str]]:
    """A chapter and the warnings, for the versions that have a session under way."""
    ids = connection.scalars(select(sessions.c.version_id).where(_IS_OPEN).distinct())
    rows = []
    notes = []
    for version in map(catalogue.version, sorted(ids)):
        ledger = ledgers.read(connection, version).ledger
        items = cohort.total_item_table(version, ledger)
        notes += cap_notes(version, ledger, items)
        if version.exposure.has_ceiling:
            limits = version.exposure.ceiling.limits(ledger.examinees + ledger.other_examinees)
            items["ceiling"] = np.floor(limits[version.design.columns.items])
        top = items.query("count > 0 and not forced").nlargest(1, "exposure")
        rows += top.assign(test=version.test, version=version.number).to_dict("records")
    columns = ["test", "version", "item", "exposure", "cap", "count", "ceiling"]
    table = pd.DataFrame(rows, columns=columns).dropna(axis="columns", how="all")
    text = "The most shown item of each version under way, of those that tests are free to omit."
    text += " A ceiling is the highest count allowed so far." * ("ceiling" in table)
    return [linked(Chapter("Exposure", text, table=table, whole=True))] if rows else [], notes
