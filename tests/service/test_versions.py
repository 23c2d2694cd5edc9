"""Versions, withdrawals, calendars and the ends of sessions."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

from shadowcat import Model
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.store.changes import COMMAND_LINE
from shadowcat.service.store.database import Database
from tests.support.processes import eventually
from tests.support.served import (
    BLUEPRINT,
    UNCAPPED,
    check_replay,
    named,
    publish,
    put_calendar,
    small_files,
    table,
    withdraw,
    write_model,
)


def letters(items):
    return {item[0] for item in items}


def day(offset):
    return (
        (datetime.now(UTC) + timedelta(offset))
        .replace(hour=0, minute=0, second=0, microsecond=0)
        .isoformat()
    )


def test_a_session_keeps_its_version_when_the_files_change(database, serve, tmp_path):
    folder = write_model(tmp_path / "small", small_files(named("A")))
    server = serve(database, folder)
    old = server.answer(server.begin())
    write_model(folder, small_files(named("B"), length=8))
    server.kill()
    server.start()
    new, rest = server.finish(server.begin())[0], server.finish(old)[0]
    assert (letters(new), len(new), letters(rest), len(rest)) == ({"B"}, 8, {"A"}, 5)
    assert table(server, "examinees").version.tolist() == [1, 2]
    check_replay(database)


def test_publishing_reaches_every_server_and_outlasts_a_restart(
    database, serve, small, tmp_path, run
):
    server = serve(database, small)
    old, folder = server.begin(), write_model(tmp_path / "small", small_files(named("B")))
    for _ in range(2):
        assert "version 2" in run("publish", folder, "--database", database)
    assert letters([server.begin()["item"]]) == {"B"}
    assert letters(server.finish(old)[0]) == {"I"}
    restarted = serve(database, small)
    assert "version 2, published after these files" in restarted.log
    assert letters([restarted.begin()["item"]]) == {"B"}
    first = server.call("GET", "/v1/admin/tests/small/versions/1")
    assert publish(server, "small", first["files"])["version"] == 3
    assert letters([restarted.begin()["item"]]) == {"I"}


def test_a_restart_with_files_that_were_published_undoes_nothing(tmp_path):
    with closing(Database(str(tmp_path / "a.db"))) as database:
        catalogue, versions = Catalogue(database), []
        for letter, origin in [
            ("A", "serve"),
            ("B", "publish"),
            ("B", "serve"),
            ("C", "publish"),
            ("B", "serve"),
            ("D", "serve"),
            ("A", "serve"),
        ]:
            files = small_files(named(letter))
            versions.append(catalogue.publish("small", files, origin, by=COMMAND_LINE).version)
    assert versions == [1, 2, 2, 3, 3, 4, 5]


def test_a_bad_version_is_refused_and_reads_no_file_of_the_server(server, small):
    publish(server, "kept")
    impossible = BLUEPRINT + "geometry,Number,Item,topic == 'geometry',5,6\n"
    assert publish(server, "kept", blueprint=impossible, status=422)["error"] == "infeasible"
    files = small_files()
    broken = files | {"items.csv": files["items.csv"].replace("I1,", "I0,")}
    problem = publish(server, "kept", broken, 422)["problems"][0]
    assert (problem["file"], problem["row"]) == ("items.csv", 3)
    outside = files["model.toml"].replace("items.csv", str(small / "items.csv"))
    assert "not there" in publish(server, "kept", files | {"model.toml": outside}, 422)["message"]
    assert "one line" in publish(server, "kept", ids=[*named("A"), "a\tb"], status=422)["message"]
    assert publish(server, "kept")["version"] == 1


def test_a_withdrawn_item_is_shown_no_more_on_any_server(database, serve, tmp_path):
    folder = write_model(tmp_path / "small", small_files(settings=UNCAPPED))
    one, other = serve(database, folder), serve(database)
    usual, _ = one.finish(one.begin())
    about_to, on_screen = one.begin(), one.answer(one.begin())
    assert withdraw(other, "small", usual[1]) == {"item": usual[1], "warning": None}
    assert usual[1] not in one.finish(about_to)[0]
    assert one.finish(on_screen)[0][0] == usual[1]
    publish(other, "small", settings=UNCAPPED, length=20, blueprint=BLUEPRINT.replace("2,3", "2,"))
    assert usual[1] not in one.finish(one.begin())[0]
    assert other.call("GET", "/v1/admin/tests")[0]["withdrawn"] == [usual[1]]
    other.call("DELETE", "/v1/admin/tests/small/withdrawals", status=204, params={"item": usual[1]})
    one.begin()  # A server hears of it with its next commit.
    assert usual[1] in one.finish(one.begin())[0]
    withdraw(other, "small", "no such item", 404)


def test_a_passage_is_withdrawn_and_restored_whole(server, run):
    items = pd.DataFrame({"id": list("ABCDEF"), "b": 0, "stid": ["P", "P", "Q", "Q", "A", "A"]})
    model = Model(items, length=2)
    publish(server, "passages", model.sources.files())

    def change(*words, status=0):
        run("withdraw", "passages", *words, "--database", server.database, status=status)
        tests = server.call("GET", "/v1/admin/tests")
        return "".join(next(test["withdrawn"] for test in tests if test["name"] == "passages"))

    assert change("P", "R", status=2) == ""
    assert change("Q") == "CD"
    assert change("--undo", "C") == "D"
    assert change("--undo", "Q") == ""
    assert change("--undo", "Q", status=2) == ""
    assert change("A") == "A"  # The item comes before the passage of that id.
    model.withdraw("P")
    model.withdraw("Q")
    assert {model.start(seed).item for seed in range(6)} <= {"E", "F"}


def test_a_calendar_picks_the_pool_by_time_and_site(server):
    for letter in "ABC":
        publish(server, f"pool-{letter}", ids=named(letter), settings=UNCAPPED)
    publish(server, "pool-C", ids=named("D"))
    now = {"start": day(-1), "end": day(2)}
    put_calendar(
        server, "rotating", {"end": day(-1), "test": "pool-A"}, now | {"test": "pool-B"},
        now | {"site": "north", "test": "pool-C", "version": 1},
        now | {"site": "east", "test": "pool-C"},
    )  # fmt: skip
    states = [server.begin(test="rotating", site=site) for site in (None, "west", "north", "east")]
    assert [state["item"][0] for state in states] == ["B", "B", "C", "D"]
    withdraw(server, "rotating", states[0]["item"])
    assert server.begin(test="rotating")["item"] != states[0]["item"]
    put_calendar(server, "rotating", {"start": day(2), "test": "pool-A"})
    assert server.begin(test="rotating", status=409)["error"] == "test_closed"
    assert letters(server.finish(states[2])[0]) == {"C"}
    assert set(table(server, "examinees", "rotating").pool) == {"pool-B", "pool-C"}
    put_calendar(server, "rotating")
    server.begin(test="rotating", status=404)


@pytest.mark.parametrize(
    ("windows", "cause"),
    [
        ([{"test": "small"}, {"test": "small", "start": day(0)}], "overlaps that of row 1"),
        ([{"test": "small", "start": day(1), "end": day(0)}], "ends before it starts"),
        ([{"test": "smal"}], "there is no test 'smal'"),
        ([{"test": "small", "version": 9}], "no version 9"),
        ([{"test": "small", "start": "2030-01-01T09:00"}], "the calendar, row 1: start cannot"),
        ([{"test": "small", "end": "9999-12-31T23:59:59-08:00"}], "out of range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_calendar_leaves_the_old_one_in_force(server, windows, cause):
    put_calendar(server, "steady", {"test": "small"})
    assert cause in put_calendar(server, "steady", *windows, status=422)["message"]
    server.begin(test="steady")


def test_an_operator_ends_a_session(server):
    state = server.answer(server.begin("to be ended"))
    found = server.call("GET", "/v1/admin/sessions", params={"examinee": "to be ended"})
    assert found[-1]["session"] == state["session"]
    for _ in range(2):
        ended = server.call("POST", f"/v1/admin/sessions/{state['session']}/end")
        over = {"item": None, "items": [], "done": True, "result": "none"}
        assert ended == state | over | {"position": 1, "reason": "operator"}
    assert server.answer(state, status=409)["error"] == "session_over"


def test_abandoned_sessions_expire_and_are_exported(database, serve, small):
    server = serve(database, small)
    abandoned, (_, finished) = server.answer(server.begin()), server.finish(server.begin())
    serve(database, "--expire-after", 0.2 / 3600)
    eventually(lambda: server.state(abandoned)["done"])
    assert server.answer(abandoned, status=409)["error"] == "session_over"
    assert server.state(finished) == finished
    examinees = table(server, "examinees")
    assert examinees[["reason", "length"]].to_numpy().tolist() == [["expired", 1], ["length", 6]]
    assert examinees.theta[0] == pytest.approx(abandoned["theta"])
    assert table(server, "items")["count"].sum() == 2 + 6
    check_replay(database)


@pytest.fixture
def rotation(tmp_path):
    for number, letter in enumerate("AB", 1):
        write_model(tmp_path / f"pool-{number}", small_files(named(letter)))
    return tmp_path / "calendar.csv"


def test_a_calendar_file_is_put_in_force(server, rotation, run):
    rotation.write_text(
        "window,site,pool,start,end\nwinter,,1,2001-01-01,2001-03-25\nsince,,2,2001-03-26 09:00,\n"
    )
    where = ("--database", server.database)
    printed = run("calendar", "filed", rotation, "--time-zone", "Europe/Paris", *where)
    assert "from 2001-01-01 00:00 until 2001-03-26 00:00" in printed
    tests = {test["name"]: test for test in server.call("GET", "/v1/admin/tests")}
    assert [(row["start"], row["end"], row["test"]) for row in tests["filed"]["calendar"]] == [
        ("2000-12-31T23:00:00Z", "2001-03-25T22:00:00Z", "pool-1"),
        ("2001-03-26T07:00:00Z", None, "pool-2"),
    ]
    assert server.begin(test="filed")["item"][0] == "B"
    publish(server, "pool-1", ids=named("C"))
    run("calendar", "filed", rotation, "--window", "winter", *where)
    assert server.begin(test="filed")["item"][0] == "C"


def test_a_rotation_is_served_as_it_was_planned(serve, small, tmp_path, run):
    Path("windows.csv").write_text("window,site,examinees\n1,north,50\n2,south,50\n")
    settings = f"--set=rotation.windows={tmp_path / 'windows.csv'}", "--set=rotation.pools=2"
    run(
        "rotate", small, *settings, "-n5", "--time-limit=2", "--seed=1", "--workers=1", "--out=plan"
    )
    server = serve(tmp_path / "shadowcat.db", small)
    pools = pd.read_csv("plan/pools.csv").groupby("pool")["item"].agg(set)
    for row in pd.read_csv("plan/calendar.csv").itertuples():
        run("calendar", "small", "plan/calendar.csv", "--window", row.window)
        assert set(server.finish(server.begin("e", site=row.site))[0]) <= pools[row.pool]
    check_replay(server.database)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("window,pool\n1,1\n2,2\n", "no dates"),
        ("window,pool\n", "no rows"),
        ("window,pool\n1,3\n", "row 2: the pool is '3'"),
        ("pool,start\n1,01/02/2030\n", "row 2: '01/02/2030' is not a date"),
        ("pool,end\n1,9999-12-31\n", "not a date"),
        ("pool,start,end\n1,2030-01-01,2030-02-01\n2,2030-02-01,\n", "row 3: the window overlaps"),
    ],
)
def test_a_bad_calendar_file_is_explained(rotation, run, text, cause):
    rotation.write_text(text)
    Database("shadowcat.db").close()
    assert cause in run("calendar", "filed", rotation, status=2)
    assert "holds 0 tests" in run("export", status=2)
