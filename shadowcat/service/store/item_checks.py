"""What the latest check of each test's items found."""

import time
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from shadowcat.errors import listing
from shadowcat.service.messages import ItemCheck
from shadowcat.service.store import withdrawals
from shadowcat.service.store.database import Database, log
from shadowcat.service.store.schema import item_checks


def latest(connection: Connection) -> dict[str, ItemCheck]:
    """By test, with the withdrawals as they are now."""
    rows = connection.execute(select(item_checks)).all()
    withdrawn = withdrawals.in_force(connection) if rows else {}
    checks = {}
    for row in rows:
        checks[row.test] = check = ItemCheck.model_validate_json(row.outcome)
        check.checked = datetime.fromtimestamp(row.checked, UTC)
        for alarm in check.alarms:
            alarm.withdrawn = alarm.item in withdrawn.get(row.test, ())
    return checks


def store(database: Database, test: str, activity: str, outcome: str) -> None:
    """`outcome` is an `ItemCheck` as JSON. New alarms are logged."""
    values = {"test": test, "checked": time.time(), "activity": activity, "outcome": outcome}
    with database.writing() as connection:
        before = connection.scalar(select(item_checks.c.outcome).where(item_checks.c.test == test))
        connection.execute(item_checks.delete().filter_by(test=test))
        connection.execute(item_checks.insert(), values)
    if new := _flagged(outcome) - _flagged(before or "{}"):
        log.warning("%s has new alarms: %s. See shadowcat monitor.", test, listing(sorted(new)))


def _flagged(outcome: str) -> set[str]:
    alarms = ItemCheck.model_validate_json(outcome).alarms
    return {f"{alarm.item} ({alarm.flag})" for alarm in alarms}
