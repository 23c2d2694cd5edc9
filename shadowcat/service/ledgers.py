"""Each version's exposure counts, stored as arrays of little-endian doubles.

The cap is judged on a test's versions together: an item has the counts and the examinees of every
version that holds it.
"""

from __future__ import annotations

import json
import secrets
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Row, bindparam, select

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.session import Session
from shadowcat.arrays import Floats, Ints
from shadowcat.service.schema import FORMAT, SAT, check_format, ledgers, sessions, versions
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


class Counts(NamedTuple):
    """The ledger that a version's sessions go by, and the other versions' part in it."""

    ledger: Ledger
    others: Floats

    @property
    def own(self) -> Floats:
        """The counts of this version alone."""
        return self.ledger.counts - self.others


def _ids(design: Design) -> list[str]:
    """A passage may have the id of an item, so each says which it is."""
    passages = range(len(design.pool), len(design.blueprint.columns))
    return [
        f"{'passage' if at in passages else 'item'} {id}"
        for at, id in enumerate(design.columns.ids)
    ]


def _places(design: Design, ids: list[str]) -> Ints:
    """Where each of the design's columns stands among another version's ids, or -1."""
    place = {id: at for at, id in enumerate(ids)}
    return np.array([place.get(id, -1) for id in _ids(design)])


def _packed(array: Floats) -> bytes:
    return np.asarray(array, "<f8").tobytes()


def _unpacked(row: Row[Any]) -> Floats:
    check_format(row.format)
    return np.array([np.frombuffer(getattr(row, name), "<f8") for name in _COUNTS])


def _values(examinees: int, counts: Floats) -> dict[str, Any]:
    """The stamp tells readers that the row has changed."""
    packed = dict(zip(_COUNTS, map(_packed, counts), strict=True))
    return {"examinees": examinees, "stamp": secrets.randbits(63), **packed}


def create(connection: Connection, version_id: int, design: Design, last: Version | None) -> None:
    """The lottery goes on from what the test's `last` version has learned."""
    learned = design.exposure.new_ledger().learned
    if last:
        earlier = last.model.design
        was = _places(design, _ids(earlier))[: design.exposure.width]
        was[was >= earlier.exposure.width] = -1
        theirs = read(connection, last).ledger.learned
        learned = design.exposure.inherited(earlier.exposure, theirs, was)
    insert = ledgers.insert().values(
        version_id=version_id,
        format=FORMAT,
        ids=json.dumps(_ids(design)),
        learned=_packed(learned),
    )
    connection.execute(insert, _values(0, np.zeros((len(_COUNTS), len(design.columns)))))


def read(connection: Connection, version: Version) -> Counts:
    row = connection.execute(_READ, {"wanted": version.id}).one()
    others = _others(connection, version)
    counts, shape = _unpacked(row) + others[:-1], version.model.design.exposure.learned_shape
    learned = np.frombuffer(row.learned, "<f8").reshape(shape)
    return Counts(Ledger(counts, learned, others[-1], row.examinees), others[:-1])


def _others(connection: Connection, version: Version) -> Floats:
    """The sum of the other versions' counts, with a last row of their examinees."""
    design = version.model.design
    total = np.zeros((len(_COUNTS) + 1, len(design.columns)))
    stamps = connection.execute(_STAMPS, {"test": version.test, "wanted": version.id})
    for other, stamp in stamps.all():
        known = version.others.get(other)
        if known is None or known[0] != stamp:
            row = connection.execute(_READ_OTHER, {"wanted": other}).one()
            counts = _unpacked(row)
            places = _places(design, json.loads(row.ids))
            counts = np.vstack([counts[:, places], np.full(len(places), row.examinees)])
            known = version.others[other] = row.stamp, counts * (places >= 0)
        total += known[1]
    return total


def write(connection: Connection, version: Version, counts: Counts, learned: bool) -> None:
    """What is `learned` is large and seldom moves, so it is not always written."""
    values = _values(counts.ledger.examinees, counts.own)
    values |= {"learned": _packed(counts.ledger.learned)} if learned else {}
    connection.execute(_WRITE, {"wanted": version.id, **values})


def reservations(connection: Connection, version: Version) -> Floats:
    """The rows `reserved` and `waiting`, worked out from the version's open sessions."""
    design = version.model.design
    counts, ledger = np.zeros((2, len(design.columns))), design.exposure.new_ledger()
    query = select(sessions.c.format, sessions.c.state)
    query = query.where(sessions.c.version_id == version.id, sessions.c.reason.is_(None))
    for row in connection.execute(query):
        check_format(row.format)
        columns, waiting = Session.resume(design, ledger, json.loads(row.state)).reservation
        counts[int(waiting), columns] += 1
    return counts


def outdated(connection: Connection) -> list[int]:
    """The versions whose counts are in format 1."""
    return list(connection.scalars(select(ledgers.c.version_id).where(ledgers.c.format == 1)))


def upgrade(connection: Connection, version: Version) -> None:
    """Format 1 counted a session from its start, and had no reservations."""
    row, design = connection.execute(_READ, {"wanted": version.id}).one(), version.model.design
    if row.format != 1:
        return
    query = select(sessions.c.item).where(sessions.c.version_id == version.id, ~SAT)
    first_items = [design.columns.of_item(item) for item in connection.scalars(query)]
    passages = design.blueprint.columns.passage_of[
        [at for at in first_items if at < len(design.pool)]
    ]
    unsat = np.append(np.array(first_items, dtype=np.intp), passages[passages >= 0])
    given = np.frombuffer(row.given, "<f8") - np.bincount(unsat, minlength=len(design.columns))
    counts = np.vstack([given, reservations(connection, version)])
    values = _values(row.examinees - len(first_items), counts)
    values |= {"format": FORMAT, "ids": json.dumps(_ids(design))}
    connection.execute(_WRITE, {"wanted": version.id, **values})
