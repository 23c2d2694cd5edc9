"""Monitoring the database, and the service's own check."""

import asyncio
import io
from contextlib import closing
from datetime import UTC, datetime
from unittest.mock import Mock

import pandas as pd
import pytest

from shadowcat.service import monitoring
from shadowcat.service.checker import Checker
from shadowcat.service.store import item_checks
from shadowcat.service.store.database import Database
from tests.support.processes import eventually
from tests.support.served import publish, put_calendar, small_files, table, withdraw, write_model

SETTINGS = '[exposure]\nmethod = "none"\n[selection]\nfirst_items = ["I0"]\n'
SETTINGS += "[monitoring]\nsimulations = 0\n"


def files(first_difficulty=3.0):
    """Every test begins with I0, which is very hard."""
    made = small_files(settings=SETTINGS, length=4)
    items = pd.read_csv(io.StringIO(made["items.csv"]))
    items.loc[0, ["a", "b"]] = 1.5, first_difficulty
    return made | {"items.csv": items.to_csv(index=False)}


def sit(server, count):
    """All know I0."""
    for number in range(count):
        state = server.answer(server.begin(site="ab"[number % 2]), 1)
        while not state["done"]:
            state = server.answer(state, (number + state["position"]) % 2, seconds=20)


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "small", files())


def check(server):
    with closing(Database(server.database, create=False)) as database:
        for found in monitoring.check_items(database):
            item_checks.store(database, *found)
    return server.call("GET", "/v1/admin/tests/small/alarms")


def test_an_alarm_stands_until_its_item_is_withdrawn_or_calibrated_again(serve, database, model):
    server = serve(database, model, "--monitor-every", 0)
    assert server.call("GET", "/v1/admin/tests/small/alarms")["checked"] is None
    server.call("GET", "/v1/admin/tests/other/alarms", status=404)
    server.begin()
    assert "no scored answers" in check(server)["problem"]
    sit(server, 20)
    found = check(server)
    (alarm,) = found["alarms"]
    assert (found["examinees"], found["answers"]) == (21, 80)
    assert (alarm["item"], alarm["flag"], alarm["withdrawn"]) == ("I0", "easier", False)
    assert 'shadowcat_item_alarms{test="small"} 1.0' in server.call("GET", "/metrics")
    assert server.begin()["item"] == "I0"
    withdraw(server, "small", "I0")
    assert 'shadowcat_item_alarms{test="small"} 0.0' in server.call("GET", "/metrics")
    assert check(server)["alarms"][0]["withdrawn"]
    publish(server, "small", files(first_difficulty=2.95))
    assert [alarm["item"] for alarm in check(server)["alarms"]] == ["I0"]
    publish(server, "small", files(first_difficulty=-3.0))
    assert check(server)["alarms"] == []


def test_a_failed_check_ends_no_alarm_and_is_tried_again(serve, tmp_path, model, monkeypatch):
    server = serve(tmp_path / "service.db", model, "--monitor-every", 0)
    sit(server, 20)
    good = check(server)
    server.begin()
    with monkeypatch.context() as patched:
        patched.setattr(monitoring, "stored_tests", Mock(side_effect=MemoryError))
        failed = check(server)
    assert failed["problem"] and failed["alarms"] == good["alarms"] != []
    assert failed["succeeded"] == good["succeeded"]
    assert 'shadowcat_item_alarms{test="small"} 1.0' in server.call("GET", "/metrics")
    again = check(server)
    assert (again["problem"], again["examinees"]) == (None, 21)


def test_no_error_ends_the_checks(monkeypatch):
    checker = Checker(Mock(), 0.001)
    attempts = Mock(side_effect=[KeyError, None, asyncio.CancelledError])
    monkeypatch.setattr(checker, "_check", attempts)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(checker.run())
    assert attempts.call_count == 3


def test_the_changes_start_from_the_results_that_were_given(serve, tmp_path):
    made = files()
    made["model.toml"] += '[scoring]\nincomplete = "wrong"\n'
    server = serve(tmp_path / "service.db", write_model(tmp_path / "small", made))
    sit(server, 12)
    server.answer(server.begin(), 1)
    cut_short = server.answer(server.begin(), 1)["session"]
    server.call("POST", f"/v1/admin/sessions/{cut_short}/end")
    server.put_score({"session": cut_short}, "I0", 0)
    with closing(Database(server.database, create=False)) as database:
        changes = monitoring.monitor_database(database, "small").changes
    given = table(server, "examinees").query("result == 'final'")
    assert list(changes["session"]) == list(given["session"]) and cut_short in set(given["session"])
    assert list(changes["theta"]) == pytest.approx(list(given["theta"]))


def test_the_server_checks_by_itself(serve, tmp_path, model):
    server = serve(tmp_path / "service.db", model, "--monitor-every", 0)
    sit(server, 20)
    other = serve(tmp_path / "service.db", "--monitor-every", 0.001)
    alarms = eventually(lambda: server.call("GET", "/v1/admin/tests/small/alarms")["alarms"])
    eventually(lambda: "new alarms: I0 (easier)" in other.log)
    other.process.terminate()
    other.process.join()
    assert [alarm["item"] for alarm in alarms] == ["I0"]
    assert "Stopped." in other.log and "ERROR" not in other.log


def test_the_database_gives_what_its_export_does(serve, tmp_path, model, run, monkeypatch):
    server = serve(tmp_path / "service.db", model, "--monitor-every", 0)
    sit(server, 12)
    between = datetime.now(UTC).isoformat()
    publish(server, "small", files() | {"rules.csv": files()["rules.csv"].replace("2,3", "1,3")})
    sit(server, 12)
    state = server.answer(server.answer(server.begin(), None), "pending")
    withdraw(server, "small", "I59")
    table(server, "steps").to_csv("steps.csv", index=False)
    assert "several versions" in run("monitor", model, "steps.csv", "--out", "export")
    stored = ["monitor", model, "--database", server.database]
    assert "No groups were compared" in run(*stored, "--group", "site", "--out", "groups")
    run(*stored, "--out", "stored")
    ours, export = (pd.read_csv(f"{n}/items.csv", index_col="item") for n in ("stored", "export"))
    assert ours["answers"].equals(export["answers"])
    assert list(ours["displacement"]) == pytest.approx(list(export["displacement"]), nan_ok=True)
    assert list(ours["flag"].dropna().items()) == list(export["flag"].dropna().items()) != []
    assert set(ours.query("retired").index) == {"I0", "I59", *ours["flag"].dropna().index}
    assert (ours["exposures"] - export["exposures"]).loc[lambda more: more != 0].to_dict() == {
        state["item"]: 1
    }
    run(*stored, "--until", between, "--out", "past")
    assert len(pd.read_csv("past/examinees.csv")) == 12
    assert "not both" in run(*stored, "steps.csv", status=2)
    assert "table of ANSWERS" in run("monitor", model, status=2)
    monkeypatch.setattr(monitoring, "MOST_ANSWERS", 40)
    assert check(server)["examinees"] == 11


def test_the_command_asks_for_a_withdrawal_until_it_is_made(serve, tmp_path, model, run):
    server = serve(tmp_path / "shadowcat.db", model, "--monitor-every", 0)
    sit(server, 20)
    assert "run: shadowcat withdraw small I0\n" in run("monitor", model)
    assert run("withdraw", "small", "I0").startswith("Withdrawn from small: I0.\n")
    printed = run("monitor", model)
    assert "has been withdrawn: I0" in printed
    assert "out of use" not in printed and "shadowcat withdraw" not in printed


def test_export_needs_a_name_only_if_a_pool_has_sessions_of_its_own(serve, tmp_path, model, run):
    server = serve(tmp_path / "shadowcat.db", model, "--monitor-every", 0)
    put_calendar(server, "year", {"test": "small"})
    server.begin(test="year")
    assert "Results of year" in run("export")
    server.begin(test="small")
    assert "one of small, year" in run("export", status=2)


def test_a_calendar_is_monitored_over_its_pools(serve, tmp_path, model):
    server = serve(tmp_path / "service.db", model, "--monitor-every", 0)
    from_one = files()["model.toml"] + "[scoring]\nlowest_score = 1\n"
    publish(server, "other", files() | {"model.toml": from_one})
    put_calendar(server, "year", {"test": "small", "site": "a"}, {"test": "other", "site": "b"})
    for lowest, site in [(0, "a"), (1, "b")] * 10:
        state = server.begin(test="year", site=site, covariates={"Grade": lowest + 5})
        while not state["done"]:
            state = server.answer(state, lowest + state["position"] % 2)
    with closing(Database(server.database, create=False)) as database:
        result = monitoring.monitor_database(database, "year", group="grade")
    assert "I0" in result.flagged
    assert result.items["answers"][0] == 20
    assert list(result.examinees["group"]) == ["5", "6"] * 10
    assert result.examinees["theta_ml"].round(6).nunique() == 1
