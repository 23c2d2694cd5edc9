"""Fixed forms, panels and linear tests over HTTP."""

from collections import Counter

import pytest

from tests.support.fixed import FORMS, PANELS, ids, of_forms, of_panels
from tests.support.served import check_replay, publish, table, withdraw, write_model


def test_a_panel_survives_a_kill_between_any_two_requests(serve, database, tmp_path):
    model = of_panels(name="panels")
    server = serve(database, write_model(tmp_path / "panels", model.sources.files()))
    state = server.begin("first", "panels", form="A")
    shown = []
    while not state["done"]:
        if state["position"] == 2:
            assert "I30 replaces I32" in withdraw(server, "panels", "I32")["warning"]
        server.kill()
        server.start()
        assert server.state(state) == state
        shown.append(state["items"][-1])
        state = server.send(state, [(shown[-1], 1)])
    assert sorted(shown) == ids([22, 23, 30, 33, 36, 37])
    assert (state["form"], state["path"], state["result"]) == ("A", "start > hard", "final")
    expected = model.start(form="A")
    model.withdraw("I32")
    while not expected.done:
        expected.answer(expected.item, 1)
    assert state["theta"] == pytest.approx(expected.estimate.theta)
    assert server.begin("second", "panels")["items"] == ids(PANELS["B"]["start"])
    examinees = table(server, "examinees", "panels")
    assert examinees["path"].tolist() == ["start > hard", "start"]
    check_replay(server.database, "panels")


def test_a_start_that_spells_its_form_another_way_can_be_repeated(server):
    publish(server, "numbered", of_forms({"1": FORMS["A"], "2": FORMS["B"]}).sources.files())
    first = server.begin("person", "numbered", form="2.0")
    assert first["form"] == "2"
    assert server.begin("person", "numbered", form="2.0")["session"] == first["session"]
    server.begin("person", "numbered", status=409, form="1.0")


def test_forms_go_out_evenly_in_each_version_and_a_retake_gets_another(server):
    publish(server, "forms", of_forms().sources.files())
    states = [server.begin(f"person {at}", "forms") for at in range(9)]
    assert Counter(state["form"] for state in states) == dict.fromkeys("ABC", 3)
    error = server.begin("person 0", "forms", status=409, form="Z")
    assert "not of the form 'Z'" in error["message"]
    assert "no form 'Z'" in server.begin(None, "forms", status=422, form="Z")["message"]
    taken = [server.finish(states[0])[1]["form"]]
    for _ in range(2):
        taken.append(server.finish(server.begin("person 0", "forms"))[1]["form"])
    assert sorted(taken) == ["A", "B", "C"]
    renewed = of_forms({"A": [4, 5, 20, 21, 40, 41], "D": [0, 1, 2, 3, 46, 47]})
    publish(server, "forms", renewed.sources.files())
    assert Counter(server.begin(None, "forms")["form"] for _ in range(4)) == {"A": 2, "D": 2}
    check_replay(server.database, "forms")


def test_a_linear_test_is_served_whole_under_the_cap(server):
    publish(server, "linear", settings='[delivery]\nkind = "linear"\n')
    states = [server.begin(None, "linear") for _ in range(30)]
    assert max(Counter(item for s in states for item in s["items"]).values()) <= 0.25 * 30 + 2
    assert server.send(states[0], [(item, 1) for item in states[0]["items"]])["complete"]
    assert "parallel forms" in table(server, "rules", "linear")["rule"].tolist()
    check_replay(server.database, "linear")
