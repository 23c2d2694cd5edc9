"""Versions that release 0.1 read otherwise, in its database. Their items are generated."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from shadowcat.service.catalogue import Catalogue, find
from shadowcat.service.store.changes import COMMAND_LINE
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import digest
from tests.support.earlier_models import meaning
from tests.support.paths import ROOT
from tests.support.served import check_replay, publish, restored, small_files, table, write_model

STORED = json.loads((ROOT / "tests/model/stored_models.json").read_text())
SWAPPED, PLAIN = STORED["swapped"]["files"], STORED["plain"]["files"]


def database_with(folder, *versions):
    """The stored database, with more versions and empty counts as that release inserted them."""
    path, numbers = restored("0.1", Path(folder) / "earlier.db"), {}
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        given, learned = connection.execute("SELECT given, learned FROM ledgers").fetchone()
        layers = len(learned) // (len(given) + 8)
        for test, origin, name in versions:
            numbers[test] = numbers.get(test, 0) + 1
            text = json.dumps(STORED[name]["files"], sort_keys=True)
            row = (test, numbers[test], origin, digest(text), text)
            new = connection.execute("INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, 0, 1, ?)", row)
            size = 8 * len(STORED[name]["meaning"]["ids"])
            counts = (new.lastrowid, bytes(size), bytes(layers * (size + 8)))
            connection.execute("INSERT INTO ledgers VALUES (?, 1, 0, ?, ?)", counts)
    return str(path)


def test_every_version_keeps_its_meaning(tmp_path):
    path = database_with(tmp_path, *((name, "publish", name) for name in STORED))
    with closing(Database(path)) as database:
        catalogue = Catalogue(database)
        for name, stored in STORED.items():
            with database.reading() as connection:
                version = find(connection, name)
            assert meaning(catalogue.version(version).model) == stored["meaning"]
        assert catalogue.files("plain", 1) == PLAIN


@pytest.mark.parametrize("origin", ["serve", "calendar"])
def test_a_restart_after_the_upgrade_undoes_no_later_publication(tmp_path, origin):
    path = database_with(tmp_path, ("t", origin, "swapped"), ("t", "publish", "plain"))
    with closing(Database(path)) as database:
        catalogue = Catalogue(database)
        for files in (SWAPPED, catalogue.files("t", 1)):
            assert catalogue.publish("t", files, origin, by=COMMAND_LINE).version == 2
        assert catalogue.publish("t", PLAIN, by=COMMAND_LINE).version == 2


def test_publishing_the_same_files_has_them_read_anew(tmp_path):
    with closing(Database(database_with(tmp_path, ("t", "serve", "swapped")))) as database:
        catalogue = Catalogue(database)
        assert catalogue.publish("t", SWAPPED, "serve", by=COMMAND_LINE).version == 1
        assert catalogue.publish("t", catalogue.files("t", 1), by=COMMAND_LINE).version == 1
        for _ in range(2):
            assert catalogue.publish("t", SWAPPED, by=COMMAND_LINE).version == 2
        assert catalogue.files("t", 2) == SWAPPED


def test_a_server_says_that_it_keeps_the_earlier_reading(tmp_path, serve):
    path = database_with(tmp_path, ("t", "serve", "swapped"))
    server = serve(path, write_model(tmp_path / "t", SWAPPED))
    assert "t version 1, which reads these files as an earlier release" in server.log


def test_scores_from_one_are_taken_stored_and_replayed(server):
    publish(server, "from-0")
    publish(server, "from-1", small_files(settings="[scoring]\nlowest_score = 1\n"))
    for test, score in [("from-0", 0), ("from-1", 1)]:
        state = server.begin(test=test)
        assert "not one of" in server.answer(state, 2 - 2 * score, status=422)["message"]
        while not state["done"]:
            state = server.answer(state, score)
        assert state["theta"] < -1
        assert set(table(server, "steps", test)["score"]) == {score}
        check_replay(server.database, test)
