"""What the latest check of each test's items found."""

from datetime import UTC, datetime

from sqlalchemy import Connection, select

from shadowcat.service.messages import ItemCheck
from shadowcat.service.store import withdrawals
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


def store(connection: Connection, test: str, when: float, activity: str, outcome: str) -> None:
    """`outcome` is an `ItemCheck` as JSON."""
    connection.execute(item_checks.delete().filter_by(test=test))
    values = {"test": test, "checked": when, "activity": activity, "outcome": outcome}
    connection.execute(item_checks.insert(), values)
