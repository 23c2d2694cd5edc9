"""Export, replay, metrics, the operator's page and the OpenAPI description."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import shadowcat
from shadowcat.service import cohort
from shadowcat.service.store.database import Database
from tests.support.processes import KEY
from tests.support.served import check_replay, publish, small_files, table, write_model


def test_an_export_has_the_simulators_columns_and_scores_alike(
    database, serve, small, run, monkeypatch
):
    monkeypatch.setattr(cohort, "SESSIONS_IN_MEMORY", 2)  # for the command, and not the server
    server, model = serve(database, small), shadowcat.load(small)
    run("export", "--database", database, "--out", "empty")
    assert pd.read_csv("empty/examinees.csv").empty
    finished = [server.finish(server.begin(f"e{at}"))[1] for at in range(4)]
    server.begin("=1+1")
    run("export", "--database", database, "--out", "out")
    simulated = model.simulate(2, seed=1, workers=1)
    for name in ("examinees", "steps", "items", "rules"):
        columns = set(getattr(simulated, name).columns) - {"true_theta"}
        assert columns <= set(pd.read_csv(f"out/{name}.csv")), name
        assert Path(f"out/{name}.csv").read_text() == server.call(
            "GET", f"/v1/admin/tests/small/results/{name}.csv"
        )
    examinees = pd.read_csv("out/examinees.csv")
    assert examinees.iloc[-1][["examinee", "reason", "length"]].tolist() == ["'=1+1", "open", 0]
    scored = model.score(pd.read_csv("out/steps.csv")[["examinee", "item", "score"]]).examinees
    for thetas in (examinees.theta[:4], scored.theta):
        assert thetas.tolist() == pytest.approx([state["theta"] for state in finished])
    assert (
        len(table(server, "examinees", since=examinees.started[1], until=examinees.started[3])) == 2
    )
    run("replay", "--database", database, "--since", examinees.started[2], "--out", "late")
    assert len(pd.read_csv("late/examinees.csv")) == 3


def test_the_cap_is_judged_on_all_of_a_versions_sessions(server):
    publish(server, "all told", settings='[exposure]\nmethod = "restricted"')
    server.call("PUT", "/v1/admin/tests/part/calendar", {"windows": [{"test": "all told"}]})
    top = server.begin(test="all told")["item"]
    for _ in range(20):
        server.answer(server.begin(test="all told", exclude=[top]))
    for _ in range(4):
        server.answer(server.begin(test="part"))
    items = table(server, "items", "part")
    assert items["count"].max() > 4 * 0.25 + 2 and not items.over_cap.any()


@pytest.mark.parametrize(
    ("damage", "figure"),
    [
        ("UPDATE answers SET score = 1 - score WHERE position = 2", "scores_that_differ"),
        ("DELETE FROM answers WHERE position = 6", "tests_breaking_rules"),
        ("UPDATE ledgers SET given = zeroblob(length(given))", "counts_that_differ"),
    ],
)
def test_replay_finds_what_has_been_altered(serve, small, tmp_path, run, damage, figure):
    server = serve(tmp_path / "shadowcat.db", small)
    server.finish(server.begin())
    check_replay(server.database)
    with closing(Database(server.database)) as database, database.writing() as connection:
        connection.exec_driver_sql(damage)
    assert "Not every session passes" in run("replay", "--out", "out", status=1)
    assert json.loads(Path("out/summary.json").read_text())[figure] > 0


def test_metrics_count_each_answer_once(database, serve, small):
    server = serve(database, small)
    first = server.begin()
    server.finish(server.answer(first))
    server.answer(first)
    server.begin()
    families = text_string_to_metric_families(server.call("GET", "/metrics"))
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert values["shadowcat_answers_total", "small"] == 6
    assert values["shadowcat_sessions_started_total", "small"] == 2
    assert values["shadowcat_sessions_ended_total", "length", "small"] == 1
    assert values["shadowcat_open_sessions", "small"] == 1
    assert values["shadowcat_request_seconds_count", "answer", "200"] == 7


def test_the_page_shows_markup_in_names_as_text(database, serve, tmp_path, browser):
    ids = [f"<img src=x onerror=document.title={at}>$\\frac$" for at in range(60)]
    examinee, test = "</td><script>document.title='ran'</script>\"&amp;", "<b>small<b>"
    server = serve(database, write_model(tmp_path / test, small_files(ids)))
    publish(server, "unused")
    server.finish(server.begin(examinee, test))
    server.begin(test=test)
    server.call("POST", f"/v1/admin/tests/{test}/withdrawals", {"item": ids[3]})
    browser.open(server.url.replace("//", f"//operator:{KEY}@") + "/operations")
    texts = browser.texts
    assert browser.driver.title == "Operations"
    assert {examinee, ids[3], test} <= set(texts("td"))
    assert not texts("td script, b, img")
    titles = [
        "Volume",
        f"Exposure in {test}, version 1",
        "Precision along the scale",
        "Withdrawn items",
    ]
    assert texts("h2") == ["Tests", "Latency", *(f"{test}: {title}" for title in titles)]
    facts = dict(zip(texts("dt"), texts("dd"), strict=True))
    assert (facts["Sessions"], facts["Under way"]) == ("2", "1")
    assert len(texts("figure svg")) == 4


def test_the_page_speaks_only_of_controls_and_scores_that_there_are(server, browser):
    controls = {"free": 'method = "none"', "loose": 'method = "randomesque"\nceiling = false'}
    for name, setting in controls.items():
        publish(server, name, settings=f"[exposure]\nmax_rate = 0.12\n{setting}")
        for at in range(8):
            server.answer(server.answer(server.begin(f"{name}{at}", name)))
    server.begin("unanswered", "free")
    browser.open(server.url.replace("//", f"//operator:{KEY}@") + "/operations")
    titles = browser.texts("section h2:has(+ p)")
    said = dict(zip(titles, browser.texts("section h2 + p"), strict=True))
    free, loose = (said[f"{name}: Exposure in {name}, version 1"] for name in controls)
    assert free.endswith("is 1.000. Exposure is not controlled.")
    assert "nothing guarantees it" in loose
    (note,) = (text for text in browser.texts(".verdict li") if text.startswith(tuple(controls)))
    assert note.startswith("loose, version 1: With the ceiling off")
    cells = browser.texts("td")
    assert cells[cells.index("unanswered") :][5:8] == ["0", "", ""]  # length, theta and se


SCHEMATHESIS = """
[[operations]]
include-operation-id = "revoke_key"
parameters = {{ "path.key" = 2 }}
[[operations]]
include-operation-id = ["start", "withdraw", "export", "version_files"]
parameters = {{ "path.name" = "small" }}
[[operations]]
include-operation-id = ["answer", "state"]
parameters = {{ "path.session" = "{session}" }}
"""


def test_schemathesis_finds_no_failure(database, serve, small, tmp_path):
    server = serve(database, small)
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS.format(**server.begin()))
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [
        sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json",
        "--header", f"Authorization: Bearer {KEY}", "--checks", checks, "--seed", "1",
        "--phases", "coverage,fuzzing", "--request-timeout", "120",
        "--max-examples", os.environ.get("SHADOWCAT_EXAMPLES", "15"),
        "--exclude-path", "/operations", "--suppress-health-check", "all",
    ]  # fmt: skip
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Traceback" not in server.log
    assert len(server.call("GET", "/v1/admin/keys")) > 2  # It was let in, and to the end.
    assert "small: Volume" in server.call("GET", "/operations")
