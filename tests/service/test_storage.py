"""The schema, its migrations, and the ways in which a server can fail to start."""

import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from shadowcat.service.store import schema
from shadowcat.service.store.database import SCHEMA_TABLE, Database
from tests.support.served import check_replay, table, together


def test_the_migrations_make_the_schema(database):
    with closing(Database(database)) as opened, opened.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": SCHEMA_TABLE})
        assert compare_metadata(context, schema.metadata) == []


def test_servers_may_start_together_on_an_empty_database(database, serve, small):
    servers = together(*[lambda: serve(database, small)] * 3)
    (test,) = servers[0].call("GET", "/v1/admin/tests")
    assert len(test["versions"]) == len(servers[1].call("GET", "/v1/admin/keys")) == 1


def test_a_failed_transaction_leaves_nothing(database):
    row = {"test": "t", "item": "i", "withdrawn": 0}
    with closing(Database(database)) as opened:
        with pytest.raises(ZeroDivisionError), opened.writing() as connection:
            connection.execute(schema.withdrawals.insert(), row)
            raise ZeroDivisionError
        with opened.snapshot() as before:
            assert before.execute(schema.withdrawals.select()).all() == []
            with opened.writing() as connection:
                connection.execute(schema.withdrawals.insert(), row)
            assert before.execute(schema.withdrawals.select()).all() == []
        with opened.reading() as connection:
            assert len(connection.execute(schema.withdrawals.select()).all()) == 1


def test_commits_wait_for_the_disk(database, request):
    if database.startswith("postgresql"):
        database = request.getfixturevalue("postgres").new_database()
    with closing(Database(database)) as opened:
        if not opened.sqlite:
            with opened.reading() as connection:
                name = opened.engine.url.database
                connection.exec_driver_sql(f"ALTER DATABASE {name} SET synchronous_commit = off")
            opened.engine.dispose()
        with opened.writing() as connection:
            query = "PRAGMA synchronous" if opened.sqlite else "SHOW synchronous_commit"
            assert connection.exec_driver_sql(query).scalar() in (2, "on")


def _restored_sqlite(address, folder, _):
    with closing(sqlite3.connect(address)) as connection:
        connection.execute("VACUUM INTO ?", [str(folder / "copy.db")])
    return str(folder / "copy.db")


def _restored_postgresql(address, folder, request):
    cluster, dump = request.getfixturevalue("postgres"), folder / "copy.dump"
    copy, programs = cluster.new_database(), cluster.programs
    subprocess.run([programs / "pg_dump", "--format=custom", "--file", dump, address], check=True)
    options = ["--single-transaction", "--no-owner", "--dbname", copy]
    subprocess.run([programs / "pg_restore", *options, dump], check=True)
    return copy


@pytest.mark.parametrize("restored", [_restored_sqlite, _restored_postgresql])
def test_a_test_goes_on_from_a_backup(restored, serve, small, tmp_path, request):
    address = str(tmp_path / "a.db")
    if restored is _restored_postgresql:
        address = request.getfixturevalue("postgres").new_database()
    live = serve(address, small)
    state = live.answer(live.begin())
    copy = restored(address, tmp_path, request)
    live.finish(state)
    server = serve(copy)
    assert server.state(state) == state
    server.finish(state)
    assert len(table(server, "steps")) == 6
    check_replay(copy)


def test_a_database_of_a_later_release_is_left_alone(database, run):
    with closing(Database(database)) as opened, opened.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {SCHEMA_TABLE} SET version_num = '9999'")
    assert "a later release" in run("export", "--database", database, status=2)


def test_a_database_of_another_program_is_left_alone(run, small):
    with closing(sqlite3.connect("theirs.db")) as connection:
        connection.execute("CREATE TABLE sessions (theirs)")
        run("serve", small, "--port", 0, "--database", "theirs.db", status=2)
        assert connection.execute("SELECT name FROM sqlite_master").fetchall() == [("sessions",)]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("sqlite://", "neither a SQLite file nor"),
        ("mysql://u:hidden@127.0.0.1/d", "neither a SQLite file nor"),
        ("postgresql://u:hidden@127.0.0.1:port/d", "neither a SQLite file nor"),
        ("postgresql://u:hidden@127.0.0.1:{port}/d?password=hidden", "cannot be opened"),
        ("no/such/folder.db", "cannot be made"),
        ("notes.txt", "not a database"),
    ],
)
def test_a_bad_database_is_explained(run, small, address, cause):
    Path("notes.txt").write_text("Not to be lost.\n" * 100)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = address.format(port=deaf.getsockname()[1])
        output = run("serve", small, "--port", 0, "--database", address, status=2)
    assert cause in output and "hidden" not in output
    assert Path("notes.txt").read_text() == "Not to be lost.\n" * 100


def test_other_bad_starts_are_explained_and_make_no_database(run, small):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in run("serve", small, "--port", taken.getsockname()[1], status=2)
    assert "two models have the name" in run("serve", small, small, status=2)
    assert "no such database" in run("export", status=2)
    assert "name a MODEL" in run("serve", "--port", 0, status=2)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("module", "address", "extra"),
    [("fastapi", "a.db", ".[service]"), ("psycopg", "postgresql:///d", ".[service,postgres]")],
)
def test_a_missing_extra_is_named(run, monkeypatch, small, module, address, extra):
    monkeypatch.setitem(sys.modules, module, None)
    for command in (["serve", small], ["replay"], ["keys", "list"], ["publish", small]):
        assert f'pip install "{extra}"' in run(*command, "--database", address, status=2)
