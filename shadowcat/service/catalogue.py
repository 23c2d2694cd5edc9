"""The published versions of each test, and the items withdrawn from them."""

from __future__ import annotations

import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, Row, bindparam, desc, func, select

from shadowcat.errors import InputError, Problems, listing, suggest
from shadowcat.model.core import Model
from shadowcat.model.sources import Sources
from shadowcat.service import ledgers
from shadowcat.service.database import Database
from shadowcat.service.keys import digest
from shadowcat.service.messages import LONGEST_NAME, PRINTABLE, Name, Published, Withdrawn
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.schema import FORMAT, sessions, versions, windows, withdrawals

_KEPT = 64
"""How many compiled versions stay in memory."""
_HISTORY = (
    select(*(column for column in versions.c if column.name != "files"))
    .where(versions.c.test == bindparam("test"))
    .order_by(versions.c.number)
)

Origin = Literal["publish", "serve", "calendar"]
"""The command that brings a version's files."""


@dataclass(frozen=True, eq=False)
class Version:
    id: int
    test: str
    number: int
    model: Model

    def __str__(self) -> str:
        return f"{self.test} version {self.number}"

    @property
    def columns(self) -> dict[str, Any]:
        """The columns that say, in a table of results, that a row is from this version."""
        return {"pool": self.test, "version": self.number}

    @cached_property
    def positions(self) -> dict[str, int]:
        """Where each item, of the pool or on trial, stands in a ledger."""
        ids, first = self.model.design.ids, len(self.model.blueprint.ids)
        return self.model.pool.position | {ids[at]: at for at in range(first, len(ids))}


def check_name(test: str) -> None:
    if not re.fullmatch(PRINTABLE, test) or len(test) > LONGEST_NAME or "/" in test:
        raise InputError(
            f"{test[:LONGEST_NAME]!r} cannot name a test in a URL",
            f"give a name of at most {LONGEST_NAME} characters, without a slash",
        )


def served_names(connection: Connection) -> list[str]:
    """Every name under which a session can start, or has."""
    query = select(versions.c.test).union(select(windows.c.test), select(sessions.c.test))
    return sorted(connection.scalars(query))


def require_test(connection: Connection, test: str) -> None:
    for table in (versions, windows, sessions):
        if connection.scalar(select(table.c.test).where(table.c.test == test).limit(1)):
            return
    raise _unknown_test(connection, test)


def _unknown_test(connection: Connection, test: str) -> Refusal:
    names = sorted(connection.scalars(select(versions.c.test).union(select(windows.c.test))))
    fix = suggest(test, names) if names else "publish it first"
    return Refusal(Code.NOT_FOUND, f"there is no test {test!r}", fix)


def history(connection: Connection, test: str) -> Sequence[Row[Any]]:
    """The rows of a test's versions, without their files, oldest first."""
    return connection.execute(_HISTORY, {"test": test}).all()


def find(connection: Connection, test: str, number: int | None = None) -> int:
    """The id of a version, by default the latest."""
    rows = history(connection, test)
    if not rows:
        raise _unknown_test(connection, test)
    if number is not None and number > len(rows):
        raise Refusal(
            Code.NOT_FOUND, f"{test} has no version {number}", f"give one from 1 to {len(rows)}"
        )
    return int(rows[(number or 0) - 1].id)


class Catalogue:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._compiled = lru_cache(_KEPT)(self._compile)
        self._published: dict[str, Model] = {}
        """The last model published, by its files, so that it need not be built again."""
        self._locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)

    def version(self, version_id: int) -> Version:
        """A version, compiled from its stored files, once however many ask together."""
        with self._locks[version_id]:
            return self._compiled(version_id)

    def _compile(self, version_id: int) -> Version:
        with self.database.reading() as connection:
            row = connection.execute(select(versions).where(versions.c.id == version_id)).one()
        model = self._published.get(row.files) or _build(json.loads(row.files), stored=True)
        return Version(row.id, row.test, row.number, model)

    def prepare(self) -> None:
        """Compile the newest versions, whoever published them, before a hall has to wait for it."""
        latest = select(func.max(versions.c.id).label("id")).group_by(versions.c.test)
        with self.database.reading() as connection:
            ids = connection.scalars(latest.order_by(desc("id")).limit(_KEPT // 2)).all()
        for version_id in ids:
            self.version(version_id)

    def files(self, test: str, number: int) -> dict[str, str]:
        with self.database.reading() as connection:
            query = select(versions.c.files).where(versions.c.id == find(connection, test, number))
            return dict(json.loads(connection.scalars(query).one()))

    def publish(self, test: str, files: Mapping[str, str], origin: Origin = "publish") -> Published:
        """Make these files the test's latest version, unless they are. Returns the latest."""
        check_name(test)
        model = _build(files, stored=False)
        text = json.dumps(model.sources.files(), sort_keys=True)
        self._published = {text: model}
        with self.database.writing() as connection:
            rows = history(connection, test)
            if _is_news(digest(text), origin, rows):
                insert = versions.insert().values(
                    test=test,
                    number=len(rows) + 1,
                    origin=origin,
                    digest=digest(text),
                    published=time.time(),
                    format=FORMAT,
                    files=text,
                )
                version_id = connection.scalars(insert.returning(versions.c.id)).one()
                ledgers.create(connection, version_id, model.design)
            return Published(**history(connection, test)[-1]._mapping)

    def withdraw(self, test: str, item: str) -> Withdrawn:
        """Keep an item out of every version of a test, and of the pools that its calendar names."""
        holders = [each for each in self.in_use(test) if item in each.positions]
        if not holders:
            raise Refusal(
                Code.NOT_FOUND, f"no pool in use for {test} has the item {item!r}", "check its id"
            )
        with self.database.writing() as connection:
            if item not in ledgers.withdrawn_items(connection).get(test, ()):
                values = {"test": test, "item": item, "withdrawn": time.time()}
                connection.execute(withdrawals.insert(), values)
        needing = [v for v in holders if v.positions[item] in v.model.design.forced]
        warning = (
            f"Every test of {listing(needing)} must hold this item, so it is still given there."
            " Publish a blueprint that can do without it."
        )
        return Withdrawn(item=item, warning=warning if needing else None)

    def restore(self, test: str, item: str) -> None:
        with self.database.writing() as connection:
            wanted = (withdrawals.c.test == test) & (withdrawals.c.item == item)
            if not connection.execute(withdrawals.delete().where(wanted)).rowcount:
                raise Refusal(
                    Code.NOT_FOUND, f"{item!r} is not withdrawn from {test}", "check both names"
                )

    def in_use(self, test: str) -> list[Version]:
        """The versions that this name gives, or that its open sessions have."""
        with self.database.reading() as connection:
            require_test(connection, test)
            own = {row.id for row in history(connection, test)}
            ids = {max(own)} if own else set()
            targets = select(windows.c.target, windows.c.target_version).distinct()
            for target in connection.execute(targets.where(windows.c.test == test)).all():
                ids.add(find(connection, *target))
            ours = (sessions.c.test == test) | sessions.c.version_id.in_(own)
            running = select(sessions.c.version_id).where(sessions.c.reason.is_(None), ours)
            ids.update(connection.scalars(running.distinct()))
        return [self.version(version_id) for version_id in sorted(ids)]


def _is_news(files_digest: str, origin: Origin, rows: Sequence[Row[Any]]) -> bool:
    """Whether files make a new version after those of `rows`.

    A restart, or a calendar put in force again, must not undo what was published meanwhile. So the
    files that come with one must also differ from every version since it last made one.
    """
    made = [at for at, row in enumerate(rows) if row.origin == origin]
    since = -1 if origin == "publish" else max(made, default=0)
    return all(row.digest != files_digest for row in rows[since:])


def _build(files: Mapping[str, str], stored: bool) -> Model:
    model = Model.of(replace(Sources.from_files(files), stored=stored))
    problems, names = Problems(), TypeAdapter(Name)
    for item in model.design.ids:
        try:
            names.validate_python(item)
        except ValidationError:
            problems.add(
                f"the id {item[:60]!r} could not be sent back in an answer",
                f"keep ids to one line of at most {LONGEST_NAME} characters",
            )
    problems.raise_any()
    return model
