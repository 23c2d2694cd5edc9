"""Each version's exposure counts, stored as arrays of little-endian doubles.

The cap is judged on a test's versions together: an item has the counts and the examinees of every
version that holds it.
"""

import json
import secrets
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from sqlalchemy import Connection, Row, bindparam, select

from shadowcat.adaptive.exposure.ledger import GIVEN, RESERVED, Earlier, Ledger
from shadowcat.arrays import Floats, Ints
from shadowcat.service.store.schema import (
    FORMAT,
    HAS_ANSWER,
    check_format,
    ledgers,
    sessions,
    versions,
)
from shadowcat.service.versions import Version

_COUNTS = ("given", "reserved", "waiting")
"""The columns that hold the rows of `Ledger.counts`."""
_ONE = ledgers.c.version_id == bindparam("wanted")
_READ = select(*(column for column in ledgers.c if column.name != "ids")).where(_ONE)
_READ_OTHER = select(*(column for column in ledgers.c if column.name != "learned")).where(_ONE)
_WRITE = ledgers.update().where(_ONE)
_STAMPS = (
    select(ledgers.c.version_id, ledgers.c.stamp)
    .join(versions)
    .where(versions.c.test == bindparam("test"), ~_ONE)
)
_LAST_READ: WeakKeyDictionary[Version, dict[int, tuple[int, Floats]]] = WeakKeyDictionary()
"""For each version, the stamp and counts of the test's others, so that only changes are read."""


class StoredCounts(NamedTuple):
    """The ledger that a version's sessions go by, and the other versions' part in it."""

    ledger: Ledger
    others: Floats

    @property
    def own(self) -> Floats:
        """The counts of this version alone."""
        return self.ledger.counts - self.others


def _matched(version: Version, names: list[str]) -> Ints:
    """The column that each of the version's has among another's `names`, or -1."""
    theirs = {name: column for column, name in enumerate(names)}
    return np.array([theirs.get(name, -1) for name in version.column_names])


def _packed(array: Floats) -> bytes:
    return np.asarray(array, "<f8").tobytes()


def _unpacked(row: Row[Any]) -> Floats:
    check_format(row.format)
    return np.array([np.frombuffer(getattr(row, name), "<f8") for name in _COUNTS])


def _layout(version: Version) -> dict[str, Any]:
    return {"format": FORMAT, "ids": json.dumps(version.column_names)}


def _values(examinees: int, counts: Floats) -> dict[str, Any]:
    """The stamp tells readers that the row has changed."""
    packed = dict(zip(_COUNTS, map(_packed, counts), strict=True))
    return {"examinees": examinees, "stamp": secrets.randbits(63), **packed}


def create(connection: Connection, version: Version, last: Version | None) -> None:
    """The eligibility lottery goes on from what the test's `last` version has learned."""
    empty = version.exposure.new_ledger()
    learned = empty.learned
    if last:
        was = _matched(version, last.column_names)[: version.exposure.width]
        was[was >= last.exposure.width] = -1
        theirs = read(connection, last).ledger.learned
        learned = version.exposure.inherited(last.exposure, theirs, was)
    insert = ledgers.insert().values(version_id=version.id, learned=_packed(learned))
    connection.execute(insert, _layout(version) | _values(0, empty.counts))


def read(connection: Connection, version: Version) -> StoredCounts:
    row = connection.execute(_READ, {"wanted": version.id}).one()
    total = _others(connection, version)
    others, their_examinees = total[:-1], total[-1]
    learned = np.frombuffer(row.learned, "<f8").reshape(version.exposure.learned_shape)
    ledger = Ledger(_unpacked(row) + others, learned, their_examinees, row.examinees)
    # Each version meets its own limit on overlap, and does not make up for those before it.
    ledger.earlier = Earlier(others[GIVEN] + others[RESERVED], examinees=0, weight=0.0)
    return StoredCounts(ledger, others)


def _others(connection: Connection, version: Version) -> Floats:
    """The sum of the other versions' counts, with a last row of their examinees."""
    total = np.zeros((len(_COUNTS) + 1, len(version.column_names)))
    cache = _LAST_READ.setdefault(version, {})
    stamps = connection.execute(_STAMPS, {"test": version.test, "wanted": version.id})
    for other, stamp in stamps.all():
        last_stamp, counts = cache.get(other, (None, total))
        if last_stamp != stamp:
            row = connection.execute(_READ_OTHER, {"wanted": other}).one()
            counts = _unpacked(row)
            columns = _matched(version, json.loads(row.ids))
            counts = np.vstack([counts[:, columns], np.full(len(columns), row.examinees)])
            counts *= columns >= 0
            cache[other] = row.stamp, counts
        total += counts
    return total


def write(connection: Connection, version: Version, counts: StoredCounts, learned: bool) -> None:
    """What is `learned` is large and seldom moves, so it is not always written."""
    values = _values(counts.ledger.examinees, counts.own)
    values |= {"learned": _packed(counts.ledger.learned)} if learned else {}
    connection.execute(_WRITE, {"wanted": version.id, **values})


def reservations(connection: Connection, version: Version) -> Floats:
    """The rows `reserved` and `waiting`, worked out from the version's open sessions."""
    counts = np.zeros((2, len(version.column_names)))
    query = select(sessions.c.format, sessions.c.state)
    query = query.where(sessions.c.version_id == version.id, sessions.c.reason.is_(None))
    for row in connection.execute(query):
        check_format(row.format)
        columns, waiting = version.resume(row.state).reservation
        counts[int(waiting), columns] += 1
    return counts


def outdated(connection: Connection) -> list[int]:
    """The versions whose counts are in format 1."""
    return list(connection.scalars(select(ledgers.c.version_id).where(ledgers.c.format == 1)))


def upgrade(connection: Connection, version: Version) -> None:
    """Format 1 counted a session from its start, and had no reservations."""
    row = connection.execute(_READ, {"wanted": version.id}).one()
    if row.format != 1:
        return
    query = select(sessions.c.item).where(sessions.c.version_id == version.id, ~HAS_ANSWER)
    first_items = [version.column_of[item] for item in connection.scalars(query)]
    columns = version.design.columns
    passages = columns.passage_of[list(filter(columns.is_item, first_items))]
    unanswered = np.append(np.array(first_items, dtype=np.intp), passages[passages >= 0])
    given = np.frombuffer(row.given, "<f8") - np.bincount(unanswered, minlength=len(columns))
    counts = np.vstack([given, reservations(connection, version)])
    values = _layout(version) | _values(row.examinees - len(first_items), counts)
    connection.execute(_WRITE, {"wanted": version.id, **values})
