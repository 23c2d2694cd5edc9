"""Scales, skips, lists of answers, late scores and accommodations over HTTP."""

import json
import sqlite3
import tomllib
from contextlib import closing
from functools import partial

import pandas as pd
import pytest

import shadowcat as sc
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.store.database import Database
from tests.support.served import (
    BLUEPRINT,
    bearer,
    check_replay,
    publish,
    restored,
    small_files,
    table,
    together,
    withdraw,
    write_model,
)

SETTINGS = """
[selection]
refresh = 3
[delivery]
together = true
[scoring]
incomplete = "wrong"
subscores = "topic"
[scale]
slope = 100
intercept = 500
step = 10
cuts = [450, 550]
levels = ["=below", "meets", "exceeds"]
[accommodations.easy-read]
where = "B < 0.5"
"""


@pytest.fixture
def begin(server, request):
    """Starts sessions of a test of its own, whose name is its `test`."""
    name = request.node.originalname[:40]
    publish(server, name, ids=[f"unit 1/I{at}?" for at in range(60)], settings=SETTINGS)
    return partial(server.begin, test=name)


def test_a_list_is_stored_whole_or_not_at_all_and_repeats_change_nothing(server, begin):
    state = begin()
    one, two, three = state["items"]
    for wrong, status in [((two, 5), 422), (("other", 1), 409), ((one, 0), 422), ((two, "1"), 422)]:
        error = server.send(state, [(one, 1), wrong], status)
        assert server.state(state) == state
    assert (error["problems"][0]["row"], error["problems"][0]["cause"]) == (
        2,
        'score cannot be "1"',
    )
    path = f"/v1/sessions/{state['session']}/answers"
    for body, cause in [
        ({"answers": []}, "answers cannot be"),
        ({"item": one}, "score is missing"),
    ]:
        assert cause in server.call("POST", path, body, 422)["message"]
    assert server.send(state, [(three, None)])["items"] == [one, two]
    whole = [(two, 1), (three, None), (one, 0)]
    replies = together(*[partial(server.send, state, whole)] * 4)
    assert replies == [server.state(state)] * 4 and replies[0]["position"] == 4
    server.send(state, [(replies[0]["item"], 1), (one, 1)], 409)
    stored = server.call("GET", f"/v1/admin/sessions/{state['session']}")["answers"]
    assert [(each["item"], each["score"]) for each in stored] == [(one, 0), (two, 1), (three, None)]


def test_a_rater_gives_a_pending_score_and_only_an_operator_corrects_one(server, begin):
    rater = server.call("POST", "/v1/admin/keys", {"name": "rater"}, 201)
    as_rater = {"headers": bearer(rater["key"])}
    state = begin()
    written = state["item"]
    _, last = server.finish(server.answer(state, "pending"))
    assert (last["result"], last["complete"], last["unrated"]) == ("pending", False, [written])
    assert last["scale_score"] is last["level"] is last["category"] is last["subscores"] is None
    assert "PUT" in server.answer(state, 1, 409)["message"]
    server.put_score(state, written, 2, 422, **as_rater)
    server.put_score(state, "other", 1, 404, **as_rater)
    rated = server.put_score(state, written, 1, **as_rater)
    assert rated["complete"] and rated["theta"] > last["theta"]
    assert rated["scale_score"] == round(50 + 10 * rated["theta"]) * 10
    assert set(rated["subscores"]) == {"algebra", "geometry"}
    assert (
        server.put_score(state, written, 1, **as_rater) == server.answer(state, "pending") == rated
    )
    server.put_score(state, written, 0, 403, **as_rater)
    assert server.put_score(state, written, 0)["theta"] < last["theta"]
    kept = server.call("GET", f"/v1/admin/sessions/{state['session']}")["corrections"]
    assert [(each["old"], each["new"], each["key_name"]) for each in kept] == [
        ("pending", 1, "rater"),
        (1, 0, "SHADOWCAT_API_KEY"),
    ]
    assert kept[0]["key_id"] == rater["id"] and kept[0]["corrected"] <= kept[1]["corrected"]
    assert table(server, "corrections", begin.keywords["test"])["old"].tolist() == ["pending", "1"]
    server.call("GET", f"/v1/admin/sessions/{state['session']}", status=403, **as_rater)


def test_the_export_replay_and_score_agree_with_the_states(server, begin, run, tmp_path):
    name = begin.keywords["test"]
    states = [server.answer(begin(), score) for score in (1, None, "pending", 0, 1)]
    states[:3] = [server.finish(state)[1] for state in states[:3]]
    states[3] = server.call("POST", f"/v1/admin/sessions/{states[3]['session']}/end")
    assert [state["result"] for state in states] == ["final", "final", "pending", "final", "open"]
    run("replay", name, "--database", server.database, "--out", "out")
    files = server.call("GET", f"/v1/admin/tests/{name}/versions/1")["files"]
    scored = sc.load(write_model(tmp_path / "model", files)).score("out/steps.csv").examinees
    expected = pd.DataFrame(states)
    areas = [(state["subscores"] or {}).get("algebra", {}).get("se") for state in states]
    for found in (table(server, "examinees", name), pd.read_csv("out/examinees.csv"), scored):
        assert found["result"].tolist() == expected["result"].tolist()
        assert found["subscore_se_algebra"].tolist() == pytest.approx(pd.Series(areas), nan_ok=True)
        for column in ("theta", "scale_score", "category"):
            values = found[column].astype(float).tolist()
            assert values == pytest.approx(expected[column].tolist(), nan_ok=True)
    assert "'=below" in (tmp_path / "out/examinees.csv").read_text()
    assert "Pending scores" in server.call("GET", "/operations")


def test_replay_agrees_with_open_tests_that_have_no_score_to_count(serve, tmp_path, run):
    settings = '[scoring]\nskipped = "ignore"\n[selection]\nstart = "random"'
    server = serve(tmp_path / "a.db", write_model(tmp_path / "small", small_files(None, settings)))
    for score in ("pending", None, 1):
        server.answer(server.begin(), score)
    run("replay", "--database", server.database, "--out", "out")
    assert pd.read_csv("out/examinees.csv")["matches"].tolist() == [True] * 3
    with closing(sqlite3.connect(server.database)) as connection, connection:
        connection.execute("UPDATE answers SET score = 0")
    run("replay", "--database", server.database, status=1)


def test_replay_finds_a_scale_score_that_was_stored_wrongly(serve, tmp_path, run):
    server = serve(tmp_path / "a.db", write_model(tmp_path / "small", small_files(None, SETTINGS)))
    server.finish(server.begin())
    check_replay(server.database)
    with closing(sqlite3.connect(server.database)) as connection, connection:
        connection.execute("UPDATE sessions SET estimate = json_set(estimate, '$.scale_score', 1)")
    run("replay", "--database", server.database, status=1)


def test_an_accommodation_is_granted_or_refused_and_never_dropped(server, begin):
    assert "'easy_read'" in begin(accommodations=["easy"], status=422)["message"]
    state = begin("ann", accommodations=["Easy-Read"])
    assert state["accommodations"] == ["easy_read"]
    assert begin("ann") == begin("ann", accommodations=["easy_read"]) == state
    begin("bob")
    assert begin("bob", accommodations=["easy-read"], status=409)["error"] == "session_open"
    impossible = "[accommodations.braille]\nwhere = \"TOPIC == 'geometry'\""
    assert "braille" in publish(server, "x", settings=impossible, status=422)["message"]


def test_an_excluded_item_that_had_to_be_given_is_named(server):
    publish(server, "needy", blueprint=BLUEPRINT + "must,Include,Item,id == 'I7',,\n")
    _, state = server.finish(server.begin(test="needy", exclude=["I7", "I8"]))
    assert state["excluded_given"] == ["I7"]
    assert table(server, "examinees", "needy")["excluded_given"].tolist() == ["I7"]


def test_items_left_unanswered_on_the_screen_are_avoided_in_a_retake(server, begin):
    first = begin("cy")
    server.call("POST", f"/v1/admin/sessions/{first['session']}/end")
    assert set(first["items"]).isdisjoint(server.finish(begin("cy"))[0])


def test_a_test_that_is_shown_whole_counts_from_its_start(server):
    publish(server, "whole", settings='[selection]\nrefresh = "never"\n[delivery]\ntogether = true')
    hall = together(*[partial(server.begin, test="whole")] * 24)
    counts = table(server, "items", "whole")["count"]
    assert (counts.sum(), counts.max()) == (24 * 6, 0.25 * 24 + 2)
    withdraw(server, "whole", hall[0]["item"])
    assert server.state(hall[0]) == hall[0]
    assert server.finish(hall[0])[1]["complete"]
    server.call("POST", f"/v1/admin/sessions/{hall[1]['session']}/end")
    check_replay(server.database, "whole")


def test_a_released_version_keeps_its_defaults_and_its_scores_can_be_corrected(tmp_path, serve):
    path = restored("0.1", tmp_path / "old.db")
    with closing(sqlite3.connect(path)) as connection, connection:
        test, files = connection.execute("SELECT test, files FROM versions WHERE id = 1").fetchone()
        files = json.loads(files)
        more = 'stop = {cuts = [0], classify = "SPRT"}\nability.prior_covariance = 1.0\n'
        files["model.toml"] = more + files["model.toml"]
        connection.execute("UPDATE versions SET files = ? WHERE id = 1", [json.dumps(files)])
        query = "SELECT id FROM sessions WHERE reason = 'length' AND version_id = 1"
        (session,) = connection.execute(query).fetchone()
    with closing(Database(str(path))) as database:
        text = Catalogue(database).files(test, 1)["model.toml"]
    assert tomllib.loads(text)["stop"]["indifference"] == 0.2
    server = serve(path)
    before = server.call("GET", f"/v1/admin/sessions/{session}")
    item, score = (before["answers"][0][name] for name in ("item", "score"))
    assert server.put_score(before, item, 1 - score)["theta"] != pytest.approx(before["theta"])
    again = server.put_score(before, item, score)
    assert again["complete"] and again["theta"] == pytest.approx(before["theta"])
    check_replay(path, test)
