"""A test's items, and one item with what withdrawing or restoring it would do."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from sqlalchemy import Connection, select

from shadowcat.diagnosis.scarce_content import quotas
from shadowcat.errors import counted, listing
from shadowcat.report.items import with_content
from shadowcat.report.page import Chapter, Page, Verdict, first_rows
from shadowcat.service import cohort
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.console.activity import withdrawn_table
from shadowcat.service.console.screen import Screen, linked, moment, url
from shadowcat.service.messages import ItemAlarm
from shadowcat.service.store import item_checks, ledgers, withdrawals
from shadowcat.service.store.schema import sessions
from shadowcat.service.store.session_rows import unanswered
from shadowcat.service.versions import Version, Withdrawals
from shadowcat.simulation.tables import field_item_table


def items_screen(catalogue: Catalogue, test: str) -> Screen:
    versions = catalogue.in_use(test)
    with catalogue.database.snapshot() as connection:
        table = _use(connection, versions)
        withdrawn = withdrawn_table(connection, test)
        states = {alarm.item: f"alarm: {alarm.flag}" for alarm in _alarms(connection, test)}
    states |= dict.fromkeys(withdrawn["item"], "withdrawn")
    table.insert(1, "state", [states.get(item, "available") for item in table["item"]])
    facts = {"Items": f"{table['item'].nunique():,}", "Withdrawn": f"{len(withdrawn):,}"}
    table, more = first_rows(table.sort_values("count", ascending=False, kind="stable"))
    text = f"The most shown come first. Open one to see what withdrawing it would do.{more}"
    parts = [Chapter("Items", text, table=table)]
    if len(withdrawn):
        links = {"action": [url("item", test=test, item=item) for item in withdrawn["item"]]}
        withdrawn.insert(1, "action", "Preview restoring")
        parts.insert(0, Chapter("Withdrawn items", table=withdrawn, whole=True, links=links))
    page = Page(f"Items of {test}", facts, [linked(part, test) for part in parts])
    return Screen(page, "find_item", {"test": test}, test)


def _alarms(connection: Connection, test: str) -> list[ItemAlarm]:
    """A pool's are found under the name of its calendar."""
    checks = item_checks.latest(connection)
    names = sorted(withdrawals.family(connection, test) & checks.keys())
    return [alarm for name in names for alarm in checks[name].alarms]


def find_item_screen(test: str) -> Screen:
    return Screen(Page("Find an item", {}), "find_item", {"test": test}, test)


def _use(connection: Connection, versions: Sequence[Version]) -> pd.DataFrame:
    """A row for each item of each version, with its exposure and its content."""
    tables = []
    for version in versions:
        ledger = ledgers.read(connection, version).ledger
        table = cohort.total_item_table(version, ledger)[["item", "exposure", "count"]]
        labels = version.labels if len(versions) > 1 else {}
        tables.append(with_content(table.assign(**labels), version.design.pool)[0])
        if len(field := field_item_table(version.design, ledger.given)):
            tables.append(field.assign(field_test=True, **labels))
    return pd.concat(tables or [pd.DataFrame(columns=["item", "count"])], ignore_index=True)


def item_screen(catalogue: Catalogue, test: str, item: str) -> Screen:
    holders = [version for version in catalogue.in_use(test) if item in version.column_of]
    with catalogue.database.snapshot() as connection:
        use = _use(connection, holders)
        withdrawn = withdrawn_table(connection, test).set_index("item")
        notes = [_alarm_note(alarm) for alarm in _alarms(connection, test) if alarm.item == item]
        others = sorted(withdrawals.family(connection, test) - {test})
        in_force = withdrawals.in_force(connection)
        on_screen = _on_screen(connection, test, item)
    is_withdrawn = item in withdrawn.index
    facts = {"State": "Available", "On screen now": counted(on_screen, "session")}
    if is_withdrawn:
        row = withdrawn.to_dict("index")[item]
        facts["State"] = "Withdrawn"
        facts["Since"] = moment(row["withdrawn"])
        facts["Answers since"] = f"{row['answers_since']:,}"
    use = use[use["item"] == item].drop(columns="item")
    use = use.loc[:, (use.notna() & (use != "")).any()]
    parts = _rules(holders, item, in_force, test)
    parts += [Chapter("Use and content", table=use, whole=True)] if len(use) else []
    verdict = _preview(catalogue, test, item, is_withdrawn)
    if notes and is_withdrawn:
        verdict = replace(verdict, grade="doubtful")
    values = {"test": test, "item": item, "others": listing(others)}
    page = Page(f"Item {item}", facts, parts, notes, verdict=verdict)
    return Screen(page, "restore" if is_withdrawn else "withdraw", values, test)


def _alarm_note(alarm: ItemAlarm) -> str:
    size = f"It has moved by {alarm.size:+.2f} in difficulty"
    if alarm.flag == "quicker":
        size = f"It takes {alarm.size:.2f} times as long"
    return (
        f"It has an alarm: {alarm.flag}, since {moment(alarm.since_time)}."
        f" {size}, over {counted(alarm.answers_since, 'answer')}."
    )


def _preview(catalogue: Catalogue, test: str, item: str, is_withdrawn: bool) -> Verdict:
    after = catalogue.preview(test, [item], undo=is_withdrawn)
    action = "restore" if is_withdrawn else "withdraw"
    if not after:
        return Verdict("good", f"If you {action} it, new tests can meet every rule.")
    if after == catalogue.warning(test):
        return Verdict("doubtful", f"If you {action} it, this stays as it is now:", after)
    return Verdict("doubtful", f"If you {action} it, this will hold:", after)


def _rules(
    holders: Sequence[Version], item: str, in_force: Withdrawals, test: str
) -> list[Chapter]:
    """How much each rule that needs items like this one would have left."""
    rows = []
    for version in holders:
        column = version.column_of[item]
        gone = version.withdrawn_columns(in_force, test) | {column}
        for clause, columns, needed in quotas(version.design.blueprint):
            if column in columns:
                left = len(set(columns.tolist()) - gone)
                rows.append((clause.origin.name, needed, left, clause.subject, str(version)))
    table = pd.DataFrame(rows, columns=["rule", "needs", "left_without_it", "subject", "in"])
    table = table.drop(columns=[] if len(holders) > 1 else ["in"])
    text = "What each test needs, and how many such items are not withdrawn, apart from this one."
    return [Chapter("Rules that need such items", text, table=table, whole=True)] if rows else []


def _on_screen(connection: Connection, test: str, item: str) -> int:
    query = select(sessions.c.test, sessions.c.item, sessions.c.other_items)
    names = withdrawals.family(connection, test)
    rows = connection.execute(query.where(sessions.c.reason.is_(None)))
    return sum(name in names and item in unanswered(*pending) for name, *pending in rows)
