"""The listener, the forms of a database's address, and a SQLite file that processes share."""

import asyncio
import socket
import sqlite3
from contextlib import closing
from urllib.parse import quote

import pytest
from sqlalchemy import event

from shadowcat.errors import InputError
from shadowcat.service.http.server import listen
from shadowcat.service.store.addresses import parse_address
from shadowcat.service.store.database import Database


def test_replies_are_not_delayed_on_the_plain_asyncio_loop():
    async def option_of_a_connection():
        accepted = asyncio.Queue()
        listener = listen("127.0.0.1", 0)
        async with await asyncio.start_server(lambda _, w: accepted.put_nowait(w), sock=listener):
            client = socket.create_connection(listener.getsockname())
            with client, closing(await accepted.get()) as writer:
                connection = writer.get_extra_info("socket")
                return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)

    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        assert runner.run(option_of_a_connection())


@pytest.fixture
def closed_port():
    """Bound, so that nobody else has it, and not listening."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


FAILOVER = "postgresql://tests:hidden@127.0.0.1:{closed},127.0.0.1:{port}/{name}"


@pytest.mark.parametrize(
    "form",
    [
        FAILOVER + "?target_session_attrs=read-write",
        "postgres://tests@127.0.0.1:{closed},{sockets}:{port}/{name}?password=hidden",
        "postgresql:///{name}?host=127.0.0.1,127.0.0.1&port={closed},{port}&user=tests",
        "host=127.0.0.1,127.0.0.1 port={closed},{port} dbname={name} user=tests password=hidden",
    ],
)
def test_the_second_host_is_used_when_the_first_is_away(postgres, closed_port, form):
    plain = postgres.new_database()
    name = plain.rpartition("/")[2]
    with closing(Database(plain)) as opened, opened.reading() as connection:
        sockets = quote(connection.exec_driver_sql("SHOW unix_socket_directories").scalar(), "")
    address = form.format(closed=closed_port, port=postgres.port, name=name, sockets=sockets)
    with closing(Database(address)) as opened, opened.writing() as connection:
        assert connection.exec_driver_sql("SELECT current_database()").scalar() == name
    assert opened.name.startswith(f"postgresql://tests@127.0.0.1:{closed_port},")
    assert opened.name.endswith(f":{postgres.port}/{name}")


def test_a_server_runs_on_a_failover_url_and_logs_no_password(postgres, closed_port, serve, small):
    name = postgres.new_database().rpartition("/")[2]
    server = serve(FAILOVER.format(closed=closed_port, port=postgres.port, name=name), small)
    assert len(server.finish(server.begin())[0]) == 6
    assert name in server.log and "hidden" not in server.log


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        (FAILOVER + "?target_session_attrs=standby", "cannot be opened"),
        (FAILOVER + "?connect_timeout=soon", "cannot be opened"),
        (FAILOVER + "?pasword=hidden", "neither a SQLite file nor"),
        (FAILOVER + "?password=%hidden", "neither a SQLite file nor"),
        ("postgresql://u:a@hidden@127.0.0.1:{closed}/d", "neither a SQLite file nor"),
        ("postgresql://u:1/hidden@127.0.0.1:{closed}/d", "cannot be opened"),
        ("postgresql://127.0.0.1:{closed}/d?password=a@hidden", "cannot be opened"),
        ("host=127.0.0.1 port={closed} password=very hidden", "neither a SQLite file nor"),
    ],
)
def test_no_error_shows_a_password(postgres, closed_port, form, cause):
    with pytest.raises(InputError, match=cause) as caught:
        Database(form.format(closed=closed_port, port=postgres.port, name="postgres"))
    assert "hidden" not in str(caught.value)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://",
        "postgresql://localhost:5433",
        "postgresql://user:se%40cret@localhost",
        "postgresql://other@localhost/otherdb?connect_timeout=10&application_name=myapp",
        "postgresql://host1:123,host2:456/somedb?target_session_attrs=any",
        "postgresql://[2001:db8::1234]:5,[::1],host/database?ssl=true",
        "postgresql:///mydb?host=one,two&port=5433",
        "postgresql://%2Fvar%2Flib%2Fpostgresql/dbname",
    ],
)
def test_an_address_means_what_it_does_to_libpq(address):
    from psycopg.conninfo import conninfo_to_dict

    assert parse_address(address).parameters == conninfo_to_dict(address)


def fill(database):
    with database.writing() as connection:
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS filler (bytes)")
        connection.exec_driver_sql("INSERT INTO filler VALUES (zeroblob(1000000))")


def is_locked(path):
    with closing(sqlite3.connect(path, timeout=0)) as rival:
        try:
            rival.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


def test_nobody_can_commit_while_sqlite_checkpoints(tmp_path):
    """The WAL-reset bug needs both at once. Only a checkpoint makes the main file grow."""
    path, growth = tmp_path / "shared.db", []
    with closing(Database(str(path))) as database:

        @event.listens_for(database.engine, "before_cursor_execute")
        def before(connection, *_):
            connection.info["before"] = path.stat().st_size, is_locked(path)

        @event.listens_for(database.engine, "after_cursor_execute")
        def after(connection, _, statement, *__):
            size, locked = connection.info["before"]
            if locked and is_locked(path):
                growth.append(path.stat().st_size - size)

        first = path.stat().st_size
        for _ in range(16):
            fill(database)
        assert path.stat().st_size - first == sum(growth) > 10e6
        assert (tmp_path / "shared.db-wal").stat().st_size < 6e6


def test_a_long_read_holds_up_no_write_and_the_log_shrinks_after_it(tmp_path):
    path, log, count = tmp_path / "a.db", tmp_path / "a.db-wal", "SELECT count(*) FROM filler"
    (tmp_path / "link.db").symlink_to(path)
    with closing(Database(str(path))) as reader, closing(Database(f"{tmp_path}/link.db")) as writer:
        fill(writer)
        with reader.snapshot() as export:
            for _ in range(9):
                assert export.exec_driver_sql(count).scalar() == 1
                fill(writer)
            assert log.stat().st_size > 9e6
        fill(writer)
        assert log.stat().st_size < 5e6
        with reader.reading() as connection:
            assert connection.exec_driver_sql(count).scalar() == 11
