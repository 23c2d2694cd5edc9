"""Calendars: which served test a name gives, by time and site."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from sqlalchemy import Connection, bindparam, select

from shadowcat.errors import Problems, counted, listing
from shadowcat.service import catalogue
from shadowcat.service.messages import Role, Window
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store import totals, withdrawals
from shadowcat.service.store.changes import Actor, LogEntry, record
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import pools, windows

_EARLIEST, _LATEST = 1970, 2500
_column = windows.c
_ANY = (
    select(_column.target, _column.target_version).where(_column.test == bindparam("test")).limit(1)
)
_OPEN = _ANY.where(
    _column.opens.is_(None) | (_column.opens <= bindparam("now")),
    _column.closes.is_(None) | (_column.closes > bindparam("now")),
    _column.site.is_(None) | (_column.site == bindparam("site")),
).order_by(_column.site.is_(None))
"""The window in force. A site's own comes before one for every site."""
_CALENDARS = select(pools.c.test).where(pools.c.pool == bindparam("test"))


def check(rows: Sequence[Window], file: str = "the calendar", lines: Sequence[int] = ()) -> None:
    """Refuse empty windows, and two at once for one site."""
    problems = Problems()
    spans = defaultdict(list)
    for line, row in zip(lines or range(1, len(rows) + 1), rows, strict=True):
        opens = row.start.timestamp() if row.start else -math.inf
        closes = row.end.timestamp() if row.end else math.inf
        if any(day and not _EARLIEST < day.year < _LATEST for day in (row.start, row.end)):
            problems.add("the year is out of range", "give no date for no bound", file, line)
        elif opens >= closes:
            problems.add("the window ends before it starts", "correct its dates", file, line)
        else:
            spans[row.site].append((opens, closes, line))
    for site in spans.values():
        for (_, closes, other), (opens, _, line) in pairwise(sorted(site)):
            if opens < closes:
                problems.add(
                    f"the window overlaps that of row {other}, for the same site",
                    "end one before the other starts",
                    file,
                    line,
                )
    problems.raise_any()


def put(
    database: Database, test: str, rows: Sequence[Window], resting: Iterable[str] = (), *, by: Actor
) -> None:
    """Replace a test's calendar. It keeps its earlier pools, and gains those named in `resting`.

    With no rows it is removed. Its pools become tests of their own, and keep their withdrawals.
    """
    catalogue.check_name(test)
    check(rows)
    with database.writing() as connection:
        problems = Problems()
        for target, at in {(row.test, row.version): at for at, row in enumerate(rows, 1)}.items():
            with problems.gather("the calendar", at):
                catalogue.find(connection, *target)
        problems.raise_any()
        removed = connection.execute(windows.delete().where(windows.c.test == test)).rowcount
        if rows or removed:
            record(connection, LogEntry(by, "calendar", _described(test, rows), test))
        if not rows:
            withdrawals.copy_to_pools(connection, test)
        ours = pools.c.test == test
        names = {*connection.scalars(select(pools.c.pool).where(ours)), *resting}
        names |= {row.test for row in rows}
        connection.execute(pools.delete().where(ours))
        if rows:
            connection.execute(pools.insert(), [{"test": test, "pool": name} for name in names])
            stored = [_stored(test, at, row) for at, row in enumerate(rows, 1)]
            connection.execute(windows.insert(), stored)


def _described(test: str, rows: Sequence[Window]) -> str:
    if not rows:
        return f"Removed the calendar of {test}."
    given = listing(dict.fromkeys(row.test for row in rows))
    return f"Gave {test} a calendar of {counted(len(rows), 'window')}, for {given}."


def _stored(test: str, position: int, window: Window) -> dict[str, object]:
    return {
        "test": test,
        "position": position,
        "opens": window.start and window.start.timestamp(),
        "closes": window.end and window.end.timestamp(),
        "site": window.site,
        "target": window.test,
        "target_version": window.version,
    }


def of(connection: Connection, test: str) -> list[Window]:
    query = select(windows).where(windows.c.test == test).order_by(windows.c.position)
    return [
        Window(start=r.opens, end=r.closes, site=r.site, test=r.target, version=r.target_version)
        for r in connection.execute(query)
    ]


def names_without_pools(connection: Connection) -> list[str]:
    """The served names, less the pools whose sessions all began under a calendar's name."""
    hidden = set(connection.scalars(select(pools.c.pool).where(pools.c.pool != pools.c.test)))
    hidden -= set(totals.by_test(connection))
    return [name for name in catalogue.served_names(connection) if name not in hidden]


def _is_on_its_own(connection: Connection, test: str) -> bool:
    """Whether a test is published, and is not a pool that only a calendar may give."""
    rows = catalogue.history(connection, test)
    if not rows or rows[-1].origin == "calendar":
        return False
    return connection.execute(_CALENDARS, {"test": test}).first() is None


def versions_of(connection: Connection, test: str, role: Role) -> list[int]:
    """The ids of the versions that a name gives, at any time or site."""
    targets = connection.execute(_ANY.limit(None).distinct(), {"test": test}).all()
    if not targets:
        return [version_for(connection, test, None, 0.0, role)]
    return sorted({catalogue.find(connection, *target) for target in targets})


def version_for(connection: Connection, test: str, site: str | None, now: float, role: Role) -> int:
    """The id of the version that a session starting now is given."""
    asked = {"test": test, "site": site, "now": now}
    if connection.execute(_ANY, asked).first() is None:
        if role != "operator" and not _is_on_its_own(connection, test):
            # The same whether or not it exists, so that the key learns no names.
            raise catalogue.no_such_test(test, "use the name that the test's operator gave you")
        return catalogue.find(connection, test)
    if window := connection.execute(_OPEN, asked).first():
        return catalogue.find(connection, *window)
    where = f"for the site {site!r}" if site else "without a site"
    raise Refusal(
        Code.CLOSED,
        f"the calendar of {test} has no window open now {where}",
        "check the site, or start within a window",
    )
