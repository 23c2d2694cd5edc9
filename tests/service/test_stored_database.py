"""What a release stored must open whole, and its sessions go on, in every later release.

`tests.service.programme_year` writes such a database, with generated items and examinees.
"""

import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from shadowcat.service.database import SCHEMA_TABLE
from tests.service.conftest import check_replay, table
from tests.service.processes import KEY

STORED = Path(__file__).with_name("stored")
PROGRAMMES = sorted(path.stem for path in STORED.glob("*.json"))
REPEATED = {"Idempotency-Key": "under-way"}


def restored(dump, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((STORED / f"{dump}.sql").read_text())
    return path


def restore(dump, address, folder):
    """On PostgreSQL, the tables of the dump's own migration are filled with its rows."""
    if not address.startswith("postgresql"):
        return restored(dump, address)
    source = sa.create_engine(f"sqlite:///{restored(dump, folder / 'source.db')}")
    target = sa.create_engine(address.replace("postgresql", "postgresql+psycopg", 1))
    with source.connect() as theirs, target.begin() as ours:
        config = Config(attributes={"connection": ours, "version_table": SCHEMA_TABLE})
        config.set_main_option("script_location", "shadowcat.service:migrations")
        command.upgrade(config, theirs.scalar(sa.text(f"SELECT * FROM {SCHEMA_TABLE}")))
        tables = sa.MetaData()
        tables.reflect(theirs)
        for each in tables.sorted_tables:
            if each.name != SCHEMA_TABLE:
                ours.execute(each.insert(), theirs.execute(each.select()).mappings().all())
        for name in ("versions", "access_keys"):
            ours.execute(sa.text(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}"))
    source.dispose()
    target.dispose()
    return address


def opened(serve, address):
    server = serve(address, key=None)
    server.http.headers["Authorization"] = f"Bearer {KEY}"
    return server


def test_a_stored_database_goes_on(serve, tmp_path):
    with closing(sqlite3.connect(restored("0.1", tmp_path / "shadowcat.db"))) as connection:
        query = "SELECT id, item FROM sessions WHERE reason IS NULL"
        ((session, pending),) = connection.execute(query)
    server = opened(serve, tmp_path / "shadowcat.db")
    state = server.begin("under way", headers=REPEATED)
    assert (state["session"], state["item"], state["position"]) == (session, pending, 3)
    assert len(server.finish(state)[0]) == 4
    server.finish(server.begin())
    assert table(server, "examinees").length.tolist() == [6, 6, 6]
    check_replay(server.database)


def table_said(text):
    return pd.read_csv(io.StringIO(text), dtype={"examinee": str, "session": str})


@pytest.mark.parametrize("dump", PROGRAMMES)
def test_a_programmes_database_opens_whole_and_goes_on(dump, database, serve, tmp_path):
    said = json.loads((STORED / f"{dump}.json").read_text())
    server = opened(serve, restore(dump, database, tmp_path))
    assert server.call("GET", "/v1/admin/tests") == said["tests"]
    assert server.call("GET", "/v1/admin/keys") == said["keys"]
    for state in said["states"]:
        assert server.state(state) == state
    for test, tables in said["exports"].items():
        for name, text in tables.items():
            pd.testing.assert_frame_equal(table(server, name, test), table_said(text))
    for state in said["states"]:
        while not state["done"]:
            state = server.answer(state, 0, seconds=10)
    for test in said["exports"].keys() - {"pool-1", "pool-2"}:
        check_replay(server.database, test)
