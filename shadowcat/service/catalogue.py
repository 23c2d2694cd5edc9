"""The published versions of each test, and the items withdrawn from them."""

import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, Row, bindparam, desc, func, select

from shadowcat.errors import InputError, Problems, nearest, suggest
from shadowcat.model.core import Model
from shadowcat.model.sources import Sources
from shadowcat.service.messages import LONGEST_NAME, PRINTABLE, Name, Publication
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store import ledgers, totals, withdrawals
from shadowcat.service.store.changes import Actor, LogEntry, record
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import (
    FORMAT,
    canonical,
    check_format,
    digest,
    sections,
    sessions,
    versions,
    windows,
)
from shadowcat.service.versions import Version, Withdrawals

_KEPT = 64
"""How many compiled versions stay in memory."""
_NAME = TypeAdapter(Name)
_HISTORY = (
    select(*(column for column in versions.c if column.name != "files"))
    .where(versions.c.test == bindparam("test"))
    .order_by(versions.c.number)
)

Origin = Literal["publish", "serve", "calendar"]
"""The command that brings a version's files."""


def check_name(test: str) -> None:
    if not re.fullmatch(PRINTABLE, test) or len(test) > LONGEST_NAME or "/" in test:
        raise InputError(
            f"{test[:LONGEST_NAME]!r} cannot name a test in a URL",
            f"give a name of at most {LONGEST_NAME} characters, without a slash",
        )
    if not test.strip() or test in (".", ".."):  # Clients take dots out of a path.
        raise InputError(f"{test!r} cannot name a test in a URL", "give a name with a letter in it")


def served_names(connection: Connection) -> list[str]:
    """Every name under which a session can start, or has."""
    query = select(versions.c.test).union(select(windows.c.test))
    return sorted({*connection.scalars(query), *totals.by_test(connection)})


def require_test(connection: Connection, test: str) -> None:
    for table in (versions, windows, sessions):
        if connection.scalar(select(table.c.test).where(table.c.test == test).limit(1)):
            return
    raise _unknown_test(connection, test)


def no_such_test(test: str, fix: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"there is no test {test!r}", fix)


def _unknown_test(connection: Connection, test: str) -> Refusal:
    names = sorted(connection.scalars(select(versions.c.test).union(select(windows.c.test))))
    return no_such_test(test, suggest(test, names) if names else "publish it first")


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


def is_made_from(version: Publication, files: Mapping[str, str]) -> bool:
    """Whether these are the files that were published, whatever a migration has done to them."""
    return version.digest == digest(canonical(files))


class Catalogue:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._compiled = lru_cache(_KEPT)(self._compile)
        self._published: dict[str, Model] = {}
        """The last model published, by the text of its files, to save building it again."""
        self._locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)
        with database.reading() as connection:
            outdated = ledgers.outdated(connection)
        for version in map(self.version, outdated):
            with database.writing() as connection:
                ledgers.upgrade(connection, version)

    def version(self, version_id: int) -> Version:
        """A version, compiled from its stored files, once however many ask together."""
        with self._locks[version_id]:
            return self._compiled(version_id)

    def _compile(self, version_id: int) -> Version:
        with self.database.reading() as connection:
            row = _row(connection, version_id)
        model = self._published.get(row.files) or _build(json.loads(row.files), stored=True)
        return Version(row.id, row.test, row.number, model)

    def prepare(self) -> None:
        """Compile the newest versions, whoever published them, so that no start has to wait."""
        latest = select(func.max(versions.c.id).label("id")).group_by(versions.c.test)
        with self.database.reading() as connection:
            ids = connection.scalars(latest.order_by(desc("id")).limit(_KEPT // 2)).all()
        for version_id in ids:
            self.version(version_id)

    def files(self, test: str, number: int) -> dict[str, str]:
        with self.database.reading() as connection:
            return dict(json.loads(_row(connection, find(connection, test, number)).files))

    def draft(self, test: str, files: Mapping[str, str]) -> Version:
        """The version that `publish` would make. It is not stored, and has no id."""
        check_name(test)
        with self.database.reading() as connection:
            number = len(history(connection, test)) + 1
        return Version(0, test, number, _build(files, stored=False))

    def publish(
        self, test: str, files: Mapping[str, str], origin: Origin = "publish", *, by: Actor
    ) -> Publication:
        """Make these files the test's latest version, unless they are. Returns the latest."""
        check_name(test)
        model = _build(files, stored=False)
        text = canonical(model.sources.files())
        self._published = {text: model}
        with self.database.reading() as connection:
            rows = history(connection, test)
        last = self.version(rows[-1].id) if rows else None  # slow, so not under the write lock
        with self.database.writing() as connection:
            rows = history(connection, test)
            alike = select(versions.c.id).where(versions.c.test == test, versions.c.files == text)
            if _is_new(digest(text), set(connection.scalars(alike)), origin, rows):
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
                ledgers.create(connection, Version(version_id, test, len(rows) + 1, model), last)
                what = f"Published version {len(rows) + 1} of {test}."
                record(connection, LogEntry(by, "publish", what, test))
            row = history(connection, test)[-1]
        version = self.version(row.id)
        notes = version.model.check().notes
        return Publication(**row._mapping, warning=self.warning_for([version]), notes=notes)

    def withdraw(self, test: str, items: Sequence[str], by: Actor) -> str | None:
        """Keep items or passages out of every version of a test, and of its calendar's pools.

        Returns a warning if some rules can no longer be met.
        """
        in_use = self.in_use(test)
        items = _known_items(test, in_use, items)
        with self.database.writing() as connection:
            for item in withdrawals.add(connection, test, items):
                record(connection, LogEntry(by, "withdraw", f"Withdrew {item} from {test}.", test))
        return self.warning_for(in_use)

    def restore(self, test: str, items: Sequence[str], by: Actor) -> str | None:
        """Undo withdrawals. Returns a warning if some rules still cannot be met."""
        in_use = self.in_use(test)
        with self.database.writing() as connection:
            for item in _to_restore(connection, test, in_use, items):
                withdrawals.remove(connection, test, item)
                record(connection, LogEntry(by, "restore", f"Restored {item} to {test}.", test))
        return self.warning_for(in_use)

    def preview(self, test: str, items: Sequence[str], undo: bool = False) -> str | None:
        """The warning that `withdraw`, or `restore`, would return. It changes nothing."""
        in_use = self.in_use(test)
        items = _with_passages_opened(in_use, items) if undo else _known_items(test, in_use, items)
        with self.database.reading() as connection:
            withdrawn = withdrawals.if_changed(connection, test, items, undo)
        return _warning_of(in_use, withdrawn)

    def warning(self, test: str) -> str | None:
        """What withdrawn items keep the tests of this name from meeting."""
        return self.warning_for(self.in_use(test))

    def warning_for(self, affected: Sequence[Version]) -> str | None:
        with self.database.reading() as connection:
            withdrawn = withdrawals.in_force(connection)
        return _warning_of(affected, withdrawn)

    def in_use(self, test: str) -> list[Version]:
        """The versions that this name, its pools or sections can give, or that sessions have."""
        with self.database.reading() as connection:
            require_test(connection, test)
            names = withdrawals.family(connection, test)
            ours = versions.c.test.in_(names)
            latest = select(func.max(versions.c.id)).where(ours).group_by(versions.c.test)
            ids = set(connection.scalars(latest))
            targets = select(windows.c.target, windows.c.target_version).distinct()
            for target in connection.execute(targets.where(windows.c.test.in_(names))).all():
                ids.add(find(connection, *target))
            ids.update(connection.scalars(select(versions.c.id).join(sections).where(ours)))
            running = select(versions.c.id).join(sessions).where(sessions.c.reason.is_(None))
            ids.update(
                connection.scalars(running.where(ours | (sessions.c.test == test)).distinct())
            )
        return [self.version(version_id) for version_id in sorted(ids)]


def _warning_of(affected: Sequence[Version], withdrawn: Withdrawals) -> str | None:
    return " ".join(text for each in affected for text in each.warnings(withdrawn)) or None


def _with_passages_opened(in_use: Sequence[Version], names: Sequence[str]) -> list[str]:
    """A passage stands for its items in any version, unless an item has the same id."""
    items = []
    for name in names:
        is_item = any(name in version.column_of for version in in_use)
        members = [] if is_item else [i for each in in_use for i in each.model.pool.items_of(name)]
        items += members or [name]
    return list(dict.fromkeys(items))


def _to_restore(
    connection: Connection, test: str, in_use: Sequence[Version], names: Sequence[str]
) -> list[str]:
    """Of a passage, only the items that are withdrawn."""
    withdrawn = withdrawals.in_force(connection).get(test, set())
    items = []
    for name in names:
        items += [i for i in _with_passages_opened(in_use, [name]) if i in withdrawn] or [name]
    return list(dict.fromkeys(items))


def _known_items(test: str, in_use: Sequence[Version], names: Sequence[str]) -> list[str]:
    known = {item: None for version in in_use for item in version.column_of}
    items = _with_passages_opened(in_use, names)
    for item in items:
        if item not in known:
            near = nearest(item, known)
            fix = f"write {near!r} if you meant that" if near else "check its id"
            raise Refusal(Code.NOT_FOUND, f"no pool of {test} has the item {item!r}", fix)
    return items


def _row(connection: Connection, version_id: int) -> Row[Any]:
    row = connection.execute(select(versions).where(versions.c.id == version_id)).one()
    check_format(row.format)
    return row


def _is_new(files_digest: str, alike: set[int], origin: Origin, rows: Sequence[Row[Any]]) -> bool:
    """Whether files make a new version. `rows` are the versions, and those in `alike` hold them.

    A restart, or a calendar put in force again, must not undo what was published meanwhile. So
    their files must differ from every version since that command last made one. Digests are
    compared too, since a migration may change a version's files but never its digest.
    """
    if origin == "publish":
        return not rows or rows[-1].id not in alike
    since = max((at for at, row in enumerate(rows) if row.origin == origin), default=0)
    return all(row.digest != files_digest and row.id not in alike for row in rows[since:])


def files_to_publish(model: Model) -> dict[str, str]:
    """These have standard names, so a conflict is sought first, while it can name the user's."""
    _ = model.design
    return model.sources.files()


def _build(files: Mapping[str, str], stored: bool) -> Model:
    model = Model.of(replace(Sources.from_files(files), stored=stored))
    problems = Problems()
    for item in model.fitted_design().columns.ids:
        try:
            _NAME.validate_python(item)
        except ValidationError:
            problems.add(
                f"the id {item[:60]!r} could not be sent back in an answer",
                f"keep ids to one line of at most {LONGEST_NAME} characters",
            )
    problems.raise_any()
    return model
