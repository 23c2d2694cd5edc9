"""What a release stored must open whole, and its sessions go on, in every later release.

`tests.support.programme_year` writes such a database, with generated items and examinees.
"""

import io
import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from shadowcat import Session
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.store.database import SCHEMA_TABLE, Database
from tests.support.processes import KEY
from tests.support.served import (
    STORED_DATABASES,
    check_replay,
    restored,
    table,
)

PROGRAMMES = sorted(path.stem for path in STORED_DATABASES.glob("*.json"))
CUT_SHORT = ("expired", "operator", "time-out")
REPEATED = {"Idempotency-Key": "under-way"}


def restore(dump, address, folder):
    """On PostgreSQL, the tables of the dump's own migration are filled with its rows."""
    if not address.startswith("postgresql"):
        return restored(dump, address)
    source = sa.create_engine(f"sqlite:///{restored(dump, folder / 'source.db')}")
    target = sa.create_engine(address.replace("postgresql", "postgresql+psycopg", 1))
    with source.connect() as theirs, target.begin() as ours:
        config = Config(attributes={"connection": ours, "version_table": SCHEMA_TABLE})
        config.set_main_option("script_location", "shadowcat.service.store:migrations")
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


def state_today(said):
    """The first release gave a class to tests that were cut short, and an ability to no-shows."""
    complete = said["done"] and said["reason"] not in CUT_SHORT
    result = "final" if complete else "none" if said["done"] else "open"
    items = [] if said["done"] else [said["item"]]
    unused = ["missed_rules", "scale_score", "scale_se", "level", "subscores", "unrated"]
    unused += ["accommodations", "excluded_given", "form", "part", "path"]
    state = dict.fromkeys(unused) | said
    state |= {"complete": complete, "result": result, "items": items}
    state |= {} if complete else {"category": None}
    return state | ({"theta": None, "se": None} if said["position"] == 0 else {})


def tables_today(said, first_items):
    """The same for exports, which also counted sessions that were never sat."""
    tables = {
        name: pd.read_csv(io.StringIO(text), dtype={"examinee": str, "session": str})
        for name, text in said.items()
    }
    examinees = tables["examinees"]
    items = tables["items"] = tables["items"].drop(columns="over_cap")
    unsat = examinees[~examinees["session"].isin(tables["steps"]["session"])]
    for row in unsat.itertuples():
        shown = (items["item"] == first_items[row.session]) & (items["version"] == row.version)
        items.loc[shown, "count"] -= 1
    examinees.loc[unsat.index, examinees.filter(regex="^(theta|se$|se_)").columns] = None
    sat = examinees.drop(unsat.index).groupby(["pool", "version"]).size().rename("sat")
    items["exposure"] = items["count"] / items.join(sat, on=["pool", "version"])["sat"]
    if "category" in examinees:
        examinees["category"] = examinees["category"].mask(
            examinees.reason.isin([*CUT_SHORT, "open"])
        )
    return tables


@pytest.mark.parametrize("dump", PROGRAMMES)
def test_a_programmes_database_opens_whole_and_goes_on(dump, database, serve, tmp_path):
    said = json.loads((STORED_DATABASES / f"{dump}.json").read_text())
    with closing(sqlite3.connect(restored(dump, tmp_path / "as-it-was.db"))) as connection:
        pending = dict(connection.execute("SELECT id, item FROM sessions"))
    server = opened(serve, restore(dump, database, tmp_path))
    assert server.call("GET", "/v1/admin/tests") == said["tests"]
    assert server.call("GET", "/v1/admin/keys") == said["keys"]
    for state in said["states"]:
        assert server.state(state) == state_today(state)
    served = said["exports"].keys() - {"pool-1", "pool-2"}
    for test in served:
        for name, expected in tables_today(said["exports"][test], pending).items():
            pd.testing.assert_frame_equal(table(server, name, test)[expected.columns], expected)
        check_replay(server.database, test)
    (withdrawn,) = next(test["withdrawn"] for test in said["tests"] if test["name"] == "exam")
    for state in [*said["states"], *(server.begin(test=test) for test in served)]:
        while not state["done"]:
            state = server.answer(state, 0, seconds=10)
            assert state["item"] not in (withdrawn, "N2")
            assert state["complete"] == state["done"]
    for test in served:
        check_replay(server.database, test)
    assert "Traceback" not in server.log


@pytest.mark.parametrize("dump", PROGRAMMES)
def test_stored_states_resume_in_the_library(dump, tmp_path):
    with closing(sqlite3.connect(restored(dump, tmp_path / "as-it-was.db"))) as connection:
        query = "SELECT version_id, state, estimate FROM sessions"
        rows = connection.execute(query).fetchall()
    with closing(Database(str(tmp_path / "as-it-was.db"))) as database:
        catalogue = Catalogue(database)
        models = {version: catalogue.version(version).model for version, _, _ in rows}
    for version, text, estimate in rows:
        model, state = models[version], json.loads(text)
        session = Session.resume(model.design, model.ledger, state)
        assert session.item == (None if state["reason"] else state["item"])
        assert session.complete == (session.done and state["reason"] not in CUT_SHORT)
        if session.steps:
            assert session.estimate.vector == pytest.approx(json.loads(estimate)["theta"], abs=1e-6)
        while not session.done:
            session.answer(session.item, 0, 10)
        if session.complete:
            assert not model.audit([[step.item for step in session.steps if step.scored]]).failures
    assert not any(
        model.ledger.reserved.any() or model.ledger.waiting.any() for model in models.values()
    )


@pytest.mark.parametrize("migrated", [False, True])
@pytest.mark.parametrize("name", ["sessions", "ledgers", "versions"])
def test_rows_in_a_later_format_are_refused_and_left_alone(name, migrated, serve, tmp_path, run):
    path = restored("0.1", tmp_path / "shadowcat.db")
    server = opened(serve, path) if migrated else None
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        state = None
        if server:
            state = server.answer(server.begin("under way", headers=REPEATED))  # now in its memory
        connection.execute(f"UPDATE {name} SET format = 99")
        assert "in format 99" in run("export", status=2)
        if server and name != "versions":  # A version that is compiled is not read again.
            assert server.answer(state, status=409)["error"] == "later_format"
        assert connection.execute(f"SELECT DISTINCT format FROM {name}").fetchall() == [(99,)]
