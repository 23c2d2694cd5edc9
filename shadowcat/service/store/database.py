"""SQLite or PostgreSQL behind two kinds of transaction, which mean the same on both."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, create_engine, event, exc

from shadowcat.errors import InputError
from shadowcat.service.refusals import Unavailable
from shadowcat.service.store.addresses import parse_address

log = logging.getLogger("shadowcat")

SCHEMA_TABLE = "shadowcat_schema"
_WRITE_LOCK = int.from_bytes(b"shadowca")
_TIMEOUT = 10
"""Seconds to wait for a connection or for the write lock."""
_LONGEST_LOG = 4 << 20
"""Bytes of SQLite's write-ahead log that call for a checkpoint, about as by its own default."""
_POSTGRES_DEFAULTS = {"connect_timeout": _TIMEOUT, "tcp_user_timeout": 3000 * _TIMEOUT}
_SQLITE_SETTINGS = [
    "journal_mode = WAL",
    "wal_autocheckpoint = 0",  # see Database._checkpoint
    f"journal_size_limit = {_LONGEST_LOG}",  # so that a longer file means a longer log
    "synchronous = FULL",
    "fullfsync = ON",
    "foreign_keys = ON",
]
# A host that hangs while it holds the write lock loses it, so that the others go on.
_POSTGRES_SETTINGS = f"""
    SET lock_timeout = '{_TIMEOUT}s';
    SET idle_in_transaction_session_timeout = '{3 * _TIMEOUT}s';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'
"""


class Database:
    """Opens a URL or the path of a SQLite file, and brings its tables up to date."""

    def __init__(self, address: str, create: bool = True, migrate: bool = True) -> None:
        url, parameters, self.name = parse_address(address)
        self.address = address
        """It may hold a password. `name` is the one to show."""
        self.sqlite = url.drivername == "sqlite"
        if self.sqlite:
            _prepare_file(Path(self.name), create)
            self._log_file = Path(f"{Path(self.name).resolve()}-wal")
        defaults = {"timeout": _TIMEOUT} if self.sqlite else _POSTGRES_DEFAULTS
        # The drivers begin no transactions of their own: `snapshot` and `writing` say which kind.
        self.engine = create_engine(
            url,
            connect_args=defaults | parameters,
            hide_parameters=True,
            isolation_level="AUTOCOMMIT",
            pool_size=8,
            max_overflow=8,
            pool_timeout=_TIMEOUT,
            pool_use_lifo=True,
        )
        event.listen(self.engine, "connect", self._configure)
        self._writer = threading.Lock()
        self._failure: str | None = None
        self._open = False
        try:
            if migrate:
                self._migrate()
        except (Unavailable, exc.DBAPIError) as error:
            self.close()
            raise InputError(
                f"the database cannot be opened ({self._failure or _summary(error)})",
                "check --database and any password; the database must be empty or shadowcat's own",
                self.name,
            ) from None
        self._open = True

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection on which each statement sees all that has been committed."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            outage = exc.OperationalError | exc.InternalError | exc.TimeoutError
            if not (isinstance(error, outage) or error.connection_invalidated):
                raise
            if self._failure != _summary(error) and self._open:
                log.error("The database is unavailable: %s", _summary(error))
            self._failure = _summary(error)
            raise Unavailable("the database is unreachable, busy or full") from None

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A transaction that reads the database as it stood at one moment, and blocks nobody."""
        begin = (
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
            " SET LOCAL idle_in_transaction_session_timeout = 0"
        )
        with self.reading() as connection:
            connection.exec_driver_sql("BEGIN" if self.sqlite else begin)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that is the only one writing, on any host, and is on disk when it ends."""
        begin = f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
        # SQLite polls for its lock, so a busy thread would starve the others without this one.
        with self._writer, self.reading() as connection:
            if self.sqlite and self._log_is_long():
                self._checkpoint(connection)
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.sqlite else begin)
            yield connection
            connection.commit()
        if self._failure:
            log.warning("The database is available again.")
        self._failure = None

    def _log_is_long(self) -> bool:
        with suppress(FileNotFoundError):
            return self._log_file.stat().st_size > _LONGEST_LOG
        return False

    def _checkpoint(self, holder: Connection) -> None:
        """Copy SQLite's log into its file, while `holder` keeps every process from writing.

        SQLite's own checkpoints run after the write lock is given up. Up to 3.51.2, another
        connection's commit at that instant can corrupt the file (sqlite.org/wal.html, "The
        WAL-Reset Bug"). A passive checkpoint waits for no reader. The one at closing is safe,
        since only the last connection makes it.
        """
        holder.exec_driver_sql("BEGIN IMMEDIATE")
        with self.reading() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").close()
        holder.rollback()  # only a transaction begun after the checkpoint can start the log anew

    def _configure(self, connection: Any, _: object) -> None:
        pragmas = [f"PRAGMA {setting}" for setting in _SQLITE_SETTINGS]
        for statement in pragmas if self.sqlite else [_POSTGRES_SETTINGS]:
            connection.execute(statement).close()

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        with self.writing() as connection:
            config = Config(attributes={"connection": connection, "version_table": SCHEMA_TABLE})
            config.set_main_option("script_location", "shadowcat.service.store:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError:
                raise InputError(
                    "a later release of shadowcat has changed this database",
                    "use that release, or restore a backup from before it",
                    self.name,
                ) from None


def _summary(error: BaseException) -> str:
    """The driver's first line. Later lines may quote a row."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def _prepare_file(path: Path, create: bool) -> None:
    """A new file is its owner's alone, since it will hold the item bank."""
    if path.exists():
        return
    if not create:
        raise InputError(
            "there is no such database",
            "give the --database that the server uses, or name a MODEL to shadowcat serve",
            str(path),
        )
    try:
        path.touch(0o600)
    except OSError as error:
        raise InputError(
            f"the database cannot be made ({error.strerror})", "check the folder", str(path)
        ) from None
