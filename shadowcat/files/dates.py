"""Dates as spreadsheets save them again, in the order of day and month of the user's country."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import product

from shadowcat.errors import InputError, Problems
from shadowcat.files.table import MISSING, Table

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_ORDERS = ("%m %d %Y", "%d %m %Y", "%Y %m %d", "%m %d %y", "%d %m %y", "%y %m %d")
_WORDED = ("%d %b %Y", "%d %b %y", "%b %d %Y", "%d %B %Y", "%B %d %Y")
_MONTHS = ("%b %y", "%b %Y", "%B %Y", "%m %Y", "%Y %m")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def _iso(cell: str, forms: Iterable[str]) -> str | None:
    text = re.sub(r"[-/.,\s]+", " ", cell).strip()
    for form, time in product(forms, _TIMES):
        try:
            when = datetime.strptime(text, form + time)
        except ValueError:
            continue
        return when.isoformat(" ") if time else when.date().isoformat()
    return None


def readings(cells: Iterable[str], months: bool = False) -> list[dict[str, str]]:
    """Each way to read all these cells as dates, in one order of day, month and year."""
    distinct = set(cells)
    found = []
    for order in _ORDERS:
        forms = (order, *_WORDED, *(_MONTHS if months else ()))
        reading = {}
        for cell in distinct:
            if (date := cell if _DAY.match(cell) else _iso(cell, forms)) is None:
                break
            reading[cell] = date
        if len(reading) == len(distinct) and reading not in found:
            found.append(reading)
    return found


def date_columns(table: Table, keys: Sequence[str], problems: Problems) -> dict[str, list[str]]:
    """Those of these columns that the table has, with their dates written as 2030-05-31."""
    columns = {key: table.text(key) for key in keys if key in table}
    ways = readings({cell for cells in columns.values() for cell in cells} - MISSING)
    agreed = {c: d for c, d in ways[0].items() if all(w[c] == d for w in ways)} if ways else {}
    for line, *cells in zip(table.lines, *columns.values(), strict=True):
        with problems.gather(table.name, line):
            for cell in cells:
                if ways and cell not in MISSING and cell not in agreed:
                    either = " or ".join(dict.fromkeys(way[cell] for way in ways))
                    raise InputError(
                        f"{cell!r} is not a date that can be read one way only: it may be {either}",
                        "write the dates as 2030-05-31; in Excel, format them as yyyy-mm-dd",
                    )
                moment(agreed.get(cell, cell), UTC, 1)  # raises if it is no date
    return {key: [agreed.get(cell, cell) for cell in cells] for key, cells in columns.items()}


def moment(cell: str, zone: tzinfo, days: int) -> datetime | None:
    """A date without a time stands for its midnight, moved on by so many `days`."""
    if cell in MISSING:
        return None
    try:
        when = datetime.fromisoformat(cell if _DAY.match(cell) else "")
        when += timedelta(days if _DAY.fullmatch(cell) else 0)
    except (ValueError, OverflowError):
        raise InputError(
            f"{cell[:40]!r} is not a date", "write it as 2030-05-31 or 2030-05-31 09:00"
        ) from None
    return when.replace(tzinfo=when.tzinfo or zone)
