"""Crowds of examinees, while servers are killed, the database stops, or the disk fills."""

import random
import sqlite3
import time
from contextlib import closing

import psutil
import pytest

import shadowcat
from tests.support.crowd import Crowd
from tests.support.paths import MODELS
from tests.support.served import check_replay, table

SCIENCE = MODELS / "science"
needs_prlimit = pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="it needs Linux")


def check_everything(crowd, model=SCIENCE):
    steps = crowd.check_stored()
    tests = steps.groupby("session")["item"].agg(list)
    assert shadowcat.load(model).audit(tests).failures == 0
    check_replay(crowd.servers[0].database, crowd.test)
    assert not any("Traceback" in server.log for server in crowd.servers)
    return steps


def kill_at_random(crowd, server, rng):
    crowd.wait_for_answers(rng.randint(1, 40))
    time.sleep(rng.uniform(0, 0.02))
    server.kill()
    server.start()


def test_twenty_kills_lose_and_double_nothing(serve, tmp_path):
    server, rng = serve(tmp_path / "a.db", SCIENCE), random.Random(1)
    with Crowd([server], "science", seats=10) as crowd:
        for _ in range(20):
            kill_at_random(crowd, server, rng)
    assert crowd.failures["connection"] >= 20
    check_everything(crowd)


def test_two_servers_outlast_twenty_kills_and_two_database_crashes(serve, postgres):
    database, rng = postgres.new_schema(), random.Random(2)
    servers = [serve(database, SCIENCE), serve(database, SCIENCE)]
    with Crowd(servers, "science", seats=10) as crowd:
        for kill in range(20):
            kill_at_random(crowd, rng.choice(servers), rng)
            if kill in (6, 13):
                crowd.failures[503] = 0
                postgres.crash()
                try:
                    crowd.wait(lambda: crowd.failures[503] >= 20)
                    assert "shadowcat_database_up 1.0" not in servers[0].http.get("/metrics").text
                    assert servers[0].call("GET", "/health") == {"status": "ok"}
                finally:
                    postgres.start()
    assert crowd.failures["connection"] >= 20
    check_everything(crowd)


@needs_prlimit
@pytest.mark.parametrize("restart", [False, True])
def test_a_full_disk_gives_an_error_and_corrupts_nothing(serve, small, tmp_path, restart):
    server = serve(tmp_path / "a.db", small)
    process = psutil.Process(server.process.pid)
    _, most = usual = process.rlimit(psutil.RLIMIT_FSIZE)
    with Crowd([server], "small", seats=10) as crowd:
        crowd.wait_for_answers(20)
        # The kernel refuses any write past this size, here in the middle of a page.
        process.rlimit(psutil.RLIMIT_FSIZE, ((tmp_path / "a.db-wal").stat().st_size + 50_001, most))
        crowd.wait(lambda: crowd.failures[503] >= 30)
        assert server.log.count("The database is unavailable") >= 1
        if restart:
            server.kill()
            server.start()
        else:
            process.rlimit(psutil.RLIMIT_FSIZE, usual)
        crowd.wait_for_answers(20)
    check_everything(crowd, small)
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@needs_prlimit
def test_an_export_with_no_room_gives_an_error_and_no_part_of_a_table(serve, small, tmp_path):
    server = serve(tmp_path / "a.db", small)
    server.finish(server.begin())
    process = psutil.Process(server.process.pid)
    _, most = usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (300, most))
    error = server.call("GET", "/v1/admin/tests/small/results/steps.csv", status=503)
    assert "temporary folder" in error["message"]
    process.rlimit(psutil.RLIMIT_FSIZE, usual)
    assert len(table(server, "steps")) == 6


def test_the_cap_holds_for_a_thousand_examinees_on_two_servers(database, serve, small):
    servers = [serve(database, small), serve(database)]
    with Crowd(servers, "small", seats=200, examinees=1000, sticky=True) as crowd:
        pass
    rates = check_everything(crowd, small)["item"].value_counts() / 1000
    assert 0.24 < rates.max() <= 0.25 + 0.01
    assert not crowd.failures


def test_the_cap_holds_when_a_hall_starts_at_once(database, serve, small):
    servers = [serve(database, small), serve(database)]
    with Crowd(servers, "small", seats=120, examinees=120, sticky=True) as crowd:
        pass
    counts = crowd.check_stored()["item"].value_counts()
    assert counts.max() == 120 * 0.25 + 2
