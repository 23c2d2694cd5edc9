"""Starts and answers, each exactly once."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest

import shadowcat
from shadowcat.adaptive.session import Session
from shadowcat.service.http.errors import EXPECTED
from shadowcat.service.messages import Request
from tests.support.paths import MODELS
from tests.support.processes import eventually
from tests.support.served import (
    UNCAPPED,
    check_replay,
    publish,
    small_files,
    table,
    together,
    write_model,
)


def test_a_served_test_is_the_one_that_the_library_gives(server, tmp_path):
    files = small_files(settings=UNCAPPED)
    publish(server, "plain", files)
    session = shadowcat.load(write_model(tmp_path / "plain", files)).start()
    state = server.begin(test="plain")
    for position, score in enumerate([1, 1, 0, 1, 0, 0], 1):
        assert (state["item"], state["position"], state["done"]) == (session.item, position, False)
        session.answer(session.item, score)
        state = server.answer(state, score, seconds=2.5)
        assert (state["theta"], state["se"]) == pytest.approx(
            (session.estimate.theta, session.estimate.se)
        )
    assert (state["item"], state["position"], state["done"]) == (None, 6, True)
    assert state["reason"] == "length"
    assert server.state(state) == state


def test_a_repeated_answer_changes_nothing(server):
    first = server.begin()
    second = server.answer(first, 1)
    assert server.answer(first, 1, seconds=9) == second
    _, last = server.finish(second)
    assert server.answer(first, 1) == last
    assert (table(server, "steps").session == first["session"]).sum() == 6


def test_any_other_stale_answer_is_a_conflict(server):
    first = server.begin()
    second = server.answer(first, 1)
    assert server.answer(first, 0, 409)["error"] == "stale_answer"
    assert server.answer(first | {"item": "nothing"}, 1, 409)["error"] == "stale_answer"
    assert server.state(first) == second
    server.finish(second)
    assert server.answer(first | {"item": "nothing"}, 1, 409)["error"] == "session_over"


JSON = {"Content-Type": "application/json"}
BAD_ANSWERS = {
    '"score": 2': "is not one of 0 to 1",
    '"score": -1': "score cannot be -1",
    '"score": 0.5': "score cannot be 0.5",
    '"score": true': "score cannot be true",
    '"score": "1"': 'score cannot be "1"',
    '"score": NaN': "score cannot be NaN",
    '"score": 1e400': "score cannot be Infinity",
    '"score": 1, "seconds": -1': "seconds cannot be -1",
    '"score": 1, "seconds": Infinity': "seconds cannot be Infinity",
    '"score": 1, "second": 3': "there is no field 'second'.\n  Fix: write 'seconds'",
    '"score": 1, "\\ud800": 1': "the body",
    '"seconds": 1': "score is missing.\n  Fix: give a whole number",
    '"score": ': "not valid JSON at character",
}


@pytest.mark.parametrize("wrong", BAD_ANSWERS)
def test_a_bad_answer_is_refused_and_loses_nothing(server, wrong):
    state = server.begin()
    path, body = f"/v1/sessions/{state['session']}/answers", f'"item": "{state["item"]}", {wrong}'
    error = server.call("POST", path, status=422, content=f"{{{body}}}", headers=JSON)
    assert error["error"] == "invalid" and error["problems"][0]["fix"]
    assert BAD_ANSWERS[wrong] in error["message"]
    assert server.state(state) == state
    assert server.answer(state, 1.0)["position"] == 2


@pytest.mark.parametrize("name", ['""', '"a\\u0000b"', '"\\ud800"', "null", f'"{"x" * 201}"'])
def test_a_name_that_cannot_be_stored_is_refused(server, name):
    body = f'{{"examinee": {name}}}'
    error = server.call("POST", "/v1/tests/small/sessions", status=422, content=body, headers=JSON)
    assert error["message"].startswith("examinee cannot be")


def test_each_wrong_field_is_named_once(server):
    body = {"covariates": {"grade": [5], "": 1}, "exclude": ["I1", None], "Site": "north"}
    error = server.call("POST", "/v1/tests/small/sessions", body, 422)
    assert [problem["cause"] for problem in error["problems"]] == [
        "examinee is missing",
        'covariates["grade"] cannot be this list',
        'covariates cannot have the name ""',
        "exclude[1] cannot be null",
        "there is no field 'Site'",
    ]
    form = server.call("POST", "/v1/tests/small/sessions", status=422, data={"examinee": "e"})
    assert "Content-Type: application/json" in form["problems"][0]["fix"]


def test_every_field_of_a_request_has_its_fix(server):
    paths = server.call("GET", "/openapi.json")["paths"].values()
    operations = [operation for methods in paths for operation in methods.values()]
    names = {each["name"] for operation in operations for each in operation.get("parameters", ())}
    names |= {name for message in Request.__subclasses__() for name in message.model_fields}
    assert names == EXPECTED.keys()


def test_an_error_is_described_as_it_is_sent(server):
    schemas = server.call("GET", "/openapi.json")["components"]["schemas"]
    error = server.begin(test="smal", status=404)
    assert list(error) == list(schemas["Error"]["properties"])
    fields = ["cause", "fix", "file", "row"]
    assert list(error["problems"][0]) == list(schemas["Problem"]["properties"]) == fields


def test_what_is_unknown_is_named(server):
    assert "'small'" in server.begin(test="smal", status=404)["message"]
    assert server.call("GET", "/v1/sessions/0123", status=404)["error"] == "not_found"
    assert server.call("PUT", "/v1/sessions/0123", status=405)["error"] == "method_not_allowed"


def test_numbers_serve_as_ids(server):
    publish(server, "numbered", ids=[str(at) for at in range(60)])
    state = server.begin(1234, "numbered")
    assert server.answer(state | {"item": int(state["item"])})["position"] == 2


def test_of_racing_answers_one_wins(database, serve, small):
    servers = [serve(database, small), serve(database)]
    for _ in range(3):
        state = servers[0].begin()
        while not state["done"]:
            path, scores = f"/v1/sessions/{state['session']}/answers", [0, 1, 1, 0]
            bodies = [{"item": state["item"], "score": score} for score in scores]
            posts = [
                partial(s.http.post, path, json=b) for s, b in zip(servers * 2, bodies, strict=True)
            ]
            replies = together(*posts)
            assert [r.status_code for r in replies] in ([200, 409, 409, 200], [409, 200, 200, 409])
            state, twin = (reply.json() for reply in replies if reply.is_success)
            assert state == twin == servers[1].state(state)
    assert len(table(servers[0], "steps")) == 18


def test_an_idempotency_key_gives_one_session(database, serve, small):
    servers, key = [serve(database, small), serve(database)], {"Idempotency-Key": "sitting-1"}
    states = together(*(partial(server.begin, "e", headers=key) for server in servers * 6))
    assert all(state == states[0] for state in states)
    moved = servers[0].answer(states[0])
    assert servers[1].begin("e", headers=key) == moved
    assert servers[1].begin("f", headers=key, status=409)["error"] == "idempotency_key_reused"
    assert len(table(servers[0], "examinees")) == 1
    check_replay(database)  # The starts that lost have left no counts behind.


def test_a_restart_keeps_the_pending_item_and_the_passages(database, serve):
    server = serve(database, MODELS / "reading")
    state, items = server.begin(test="reading"), []
    while not state["done"]:
        if state["position"] in (1, 3, 9):
            server.kill()
            server.start()
            assert server.state(state) == state
        items.append(state["item"])
        state = server.answer(state, state["position"] % 2)
    assert shadowcat.load(MODELS / "reading").audit([items]).failures == 0


def test_with_no_cache_every_step_is_rebuilt(serve, small, tmp_path):
    server = serve(tmp_path / "a.db", small, "--cache", 0)
    assert len(set(server.finish(server.begin())[0])) == 6
    assert "shadowcat_resumes_total 6.0" in server.call("GET", "/metrics")


def test_a_returning_examinee_gets_new_items(server):
    publish(server, "again", settings=UNCAPPED)
    name = secrets.token_hex(4)
    first, _ = server.finish(server.begin(name, "again"))
    assert server.finish(server.begin(test="again"))[0] == first
    left = server.begin(name, "again")
    glimpsed = left["item"]
    server.call("POST", f"/v1/admin/sessions/{left['session']}/end")
    publish(server, "again", settings=UNCAPPED, length=7)
    third, _ = server.finish(server.begin(name, "again"))
    assert len({*first, glimpsed, *third}) == 6 + 1 + 7
    excluding = server.begin(test="again", exclude=[*first, "from another pool"])
    assert not set(first) & set(server.finish(excluding)[0])


def test_several_dimensions(server):
    rng = np.random.default_rng(2)
    items = pd.DataFrame(rng.uniform(0.2, 1.5, (40, 3)), columns=["a_motor", "a_language", "d"])
    text = 'length = 5\n[pool]\nitems = "items.csv"\n[selection]\nweights = [0.5, 0.5]\n'
    publish(server, "two", {"model.toml": text, "items.csv": items.to_csv(index_label="id")})
    _, state = server.finish(server.begin(test="two"))
    row = table(server, "examinees", "two").iloc[-1]
    assert state["dimensions"] == ["motor", "language"]
    assert state["theta"] == pytest.approx([row.theta_motor, row.theta_language])
    assert state["se"] == pytest.approx([row.se_motor, row.se_language])
    composite = {"theta": np.mean(state["theta"]), "se": row.se_composite}
    assert state["composite"] == pytest.approx(composite)
    publish(server, "two")
    server.answer(server.begin(test="two"))
    steps = table(server, "steps", "two")
    assert steps.version.tolist() == [1] * 5 + [2]
    assert steps.theta.notna().tolist() == steps.theta_motor.isna().tolist() == [0] * 5 + [1]


def test_covariates_give_the_prior_and_replay_uses_it(database, serve, tmp_path):
    files = small_files(settings='[ability]\nregression = "r.csv"\nfinal_prior = "examinee"')
    files["r.csv"] = "term,covariate,estimate\nintercept,,-0.2\nslope,raven,0.4\nvariance,,0.25\n"
    server = serve(database, write_model(tmp_path / "small", files), "--cache", 0)
    state = server.begin(covariates={"raven": 2})
    assert (state["theta"], state["se"]) == pytest.approx((-0.2 + 0.4 * 2, 0.5), abs=1e-4)
    assert "give a number" in server.begin(covariates={"raven": "high"}, status=422)["message"]
    server.finish(state)
    server.finish(server.begin())
    assert len(table(server, "examinees")) == 2
    check_replay(database)


CONTROLS = """
[field_test]
items = "trial.csv"
count = 2
[stop]
cuts = [0.0]
[time]
limit = 100
pace = false
"""


def test_field_test_items_cut_scores_and_time_limits(database, serve, tmp_path):
    files = small_files(settings=CONTROLS, length=[4, 9]) | {"trial.csv": "id\nN1\nN2\nN3\n"}
    server = serve(database, write_model(tmp_path / "small", files), "--cache", 0)
    server.call("POST", "/v1/admin/tests/small/withdrawals", {"item": "N2"})
    state, late = server.begin(), server.answer(server.begin(), seconds=101)
    assert late["reason"] == "time-out"
    while not state["done"]:
        state = server.answer(state, 1, seconds=2)
    row, steps = table(server, "examinees").iloc[0], table(server, "steps").iloc[:-1]
    assert state["category"] == row.category == 1
    assert sorted(steps["item"][~steps.scored]) == ["N1", "N3"]
    for _ in range(4):
        assert "N2" not in server.finish(server.begin(), seconds=1)[0]
    given = table(server, "steps")["item"].value_counts()
    counts = table(server, "field_items").set_index("item")["count"].to_dict()
    assert counts == {"N1": given["N1"], "N2": 0, "N3": given["N3"]}
    assert row.length == steps.scored.sum() < state["position"] == row.seconds / 2
    check_replay(database)


def _hold_long_answers(folder):
    """In the server: an answer that took 99 seconds is stuck until the test lets it go."""
    answer = Session.answer

    def held(self, item, score, seconds=None):
        if seconds == 99:
            (folder / f"held-{id(self)}").touch()
            while not (folder / "go").exists():
                time.sleep(0.01)
        answer(self, item, score, seconds)

    Session.answer = held


def test_slow_solves_hold_up_nobody_else(serve, small, tmp_path):
    server = serve(tmp_path / "a.db", small, prepare=partial(_hold_long_answers, tmp_path))
    with ThreadPoolExecutor(8) as threads:
        try:
            slow = [threads.submit(server.answer, server.begin(), seconds=99) for _ in range(8)]
            eventually(lambda: len(list(tmp_path.glob("held-*"))) == 8)
            assert server.finish(server.begin())[1]["done"]
            assert not any(answer.done() for answer in slow)
        finally:
            (tmp_path / "go").touch()
        assert [answer.result()["position"] for answer in slow] == [2] * 8


def test_a_shutdown_finishes_the_answers_under_way(serve, small, tmp_path):
    server = serve(tmp_path / "a.db", small, prepare=partial(_hold_long_answers, tmp_path))
    with ThreadPoolExecutor(1) as threads:
        slow = threads.submit(server.answer, server.begin(), seconds=99)
        eventually(lambda: list(tmp_path.glob("held-*")))
        server.process.terminate()
        time.sleep(0.3)
        (tmp_path / "go").touch()
        state = slow.result()
    server.process.join()
    assert server.process.exitcode == 0 and server.log.endswith("Stopped.\n")
    assert not (tmp_path / "a.db-wal").exists()
    server.start()
    assert server.state(state) == state
