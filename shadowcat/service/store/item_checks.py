"""What the latest check of each test's items found."""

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
    """`outcome` is an `ItemCheck` as JSON. New alarms are logged, and a failure ends none."""
    now = datetime.now(UTC)
    check = ItemCheck.model_validate_json(outcome)
    values = {"test": test, "checked": now.timestamp(), "activity": activity}
    with database.writing() as connection:
        stored = connection.scalar(select(item_checks.c.outcome).where(item_checks.c.test == test))
        before = ItemCheck.model_validate_json(stored or "{}")
        if check.problem:
            check = before.model_copy(update={"problem": check.problem})
        else:
            check.succeeded = now
        values["outcome"] = check.model_dump_json()
        connection.execute(item_checks.delete().filter_by(test=test))
        connection.execute(item_checks.insert(), values)
    if new := _flagged(check) - _flagged(before):
        log.warning("%s has new alarms: %s. See shadowcat monitor.", test, listing(sorted(new)))


def _flagged(check: ItemCheck) -> set[str]:
    return {f"{alarm.item} ({alarm.flag})" for alarm in check.alarms}
