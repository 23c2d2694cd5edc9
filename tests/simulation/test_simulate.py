"""The commands init, simulate, score and compare, as a user runs them."""

import json
import os
import pickle
import re
import subprocess
import sys
from itertools import combinations, count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from models import generate
from shadowcat.files.folders import staged
from tests.support.paths import MODELS

SCIENCE = MODELS / "science"
SHORT = ["--set", "blueprint=", "--set", "length=5"]


def test_init_then_simulate_writes_the_tables_that_the_summary_describes(run):
    run("init", "mine")
    printed = run("simulate", "mine", "-n", 30, "--seed", 1)
    out = Path("results/mine-simulate")
    examinees, steps, items = (
        pd.read_csv(out / f"{n}.csv") for n in ("examinees", "steps", "items")
    )
    summary = json.loads((out / "summary.json").read_text())
    assert list(examinees)[:5] == ["examinee", "true_theta", "theta", "se", "length"]
    assert list(steps) == ["examinee", "position", "item", "score", "theta", "se"]
    assert steps["position"].tolist() == [*range(1, 31)] * 30
    np.testing.assert_allclose(steps.groupby("examinee")["theta"].last(), examinees["theta"])
    shares = steps["item"].value_counts().reindex(items["item"], fill_value=0) / 30
    np.testing.assert_allclose(items["exposure"], shares)
    tests = steps.groupby("examinee")["item"].agg(set)
    assert summary["overlap"] == pytest.approx(
        np.mean([len(a & b) / 30 for a, b in combinations(tests, 2)])
    )
    assert summary["rmse"] == pytest.approx(
        np.sqrt(((examinees["theta"] - examinees["true_theta"]) ** 2).mean())
    )
    assert re.search(r"Tests that break a rule +0", printed)
    assert "exists and is not empty" in run("init", "mine", status=2)


def test_the_bundled_item_tables_are_what_their_generator_makes():
    for name, table in [
        ("science", generate.science()),
        ("reading", generate.reading()[0]),
        ("abilities", generate.abilities()),
    ]:
        assert (MODELS / name / "items.csv").read_text() == table.to_csv(index=False)


def test_examinees_own_priors_steer_but_enter_the_score_only_on_request():
    people = pd.DataFrame(
        {"examinee": ["low", "high"], "true_theta": 0, "prior_mean": [-2, 2], "prior_sd": 0.3}
    )
    model = sc.load(SCIENCE, {"blueprint": "", "length": 5, "exposure.method": "none"})
    result = model.simulate(examinees=people, seed=1)
    answers = result.steps[["examinee", "item", "score"]]
    items = pd.read_csv(SCIENCE / "items.csv", index_col="id")
    difficulty = items.loc[answers["item"][[0, 5]]].filter(regex="^b").mean(axis=1)
    assert difficulty.iloc[0] < -1 < 1 < difficulty.iloc[1]
    np.testing.assert_allclose(result.examinees["theta"], model.score(answers).examinees["theta"])
    own = model.with_settings({"ability.final_prior": "examinee"}).score(answers, examinees=people)
    np.testing.assert_allclose(own.examinees["theta"], result.steps["theta"][[4, 9]])


def test_score_gives_the_simulators_scores_from_wide_or_long_tables(run):
    run("simulate", MODELS / "abilities", "-n", 6, "--seed", 1, "--out", "sim")
    steps = pd.read_csv("sim/steps.csv")
    steps.pivot(index="examinee", columns="item", values="score").to_csv("wide.csv")
    columns = [
        f"{stem}_{name}" for stem in ("theta", "se") for name in ("verbal", "spatial", "composite")
    ]
    simulated = pd.read_csv("sim/examinees.csv")
    for responses in ("wide.csv", "sim/steps.csv"):
        run("score", MODELS / "abilities", responses, "--out", "scored")
        np.testing.assert_allclose(
            pd.read_csv("scored/examinees.csv")[columns], simulated[columns], atol=1e-6
        )
    composite = simulated[["theta_verbal", "theta_numerical", "theta_spatial"]] @ [0.4, 0.4, 0.2]
    np.testing.assert_allclose(simulated["theta_composite"], composite)
    assert "se_composite" in steps


def test_a_wrong_answer_is_refused_and_changes_nothing():
    session = sc.load(SCIENCE).start(seed=1)
    state = session.state()
    for answer in [
        ("other", 1),
        (session.item, 7),
        (session.item, 0.5),
        (session.item, "1"),
        (session.item, 1, -3),
    ]:
        with pytest.raises(sc.InputError, match="Fix"):
            session.answer(*answer)
    assert session.state() == state


def test_results_never_replace_a_users_files_and_do_replace_earlier_results(run):
    run("init", "mine")
    before = Path("mine/items.csv").read_bytes()
    assert "would overwrite items.csv" in run("simulate", "mine", "--out", "mine", status=2)
    assert Path("mine/items.csv").read_bytes() == before
    run("simulate", "mine", *SHORT, "-n", 3, "--out", "out", "--set", "exposure.segments=[0]")
    Path("out/notes.txt").write_text("mine")
    run("simulate", "mine", *SHORT, "-n", 4, "--out", "out")
    assert len(pd.read_csv("out/examinees.csv")) == 4
    assert Path("out/notes.txt").exists() and not Path("out/segments.csv").exists()


def test_results_replace_no_input_no_edit_and_no_other_kind_of_result(run):
    simulate = ["simulate", SCIENCE, *SHORT, "-n", 3, "--out", "out"]
    run(*simulate)
    with Path("out/rules.csv").open("a") as file:
        file.write("my remark")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert "another kind" in run("score", SCIENCE, "out/steps.csv", "--out", "out", status=2)
    assert "this run reads" in run(*simulate, "--responses", "./out/steps.csv", status=2)
    assert "rules.csv, changed since" in run(*simulate, status=2)
    with pytest.raises(sc.InputError, match="another kind"):
        sc.save(sc.load(SCIENCE).score("out/steps.csv"), "out")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_plan_is_not_replaced_by_the_replan_that_reads_it(run):
    rotate = ["rotate", SCIENCE, *SHORT, "--set=rotation.max_spread=0.5", "-n", 0, "--out", "plan"]
    run(*rotate, "--set=rotation.new_items=0")
    previous = f"--set=rotation.previous={Path('plan/pools.csv').absolute()}"
    assert "pools.csv, which this run reads" in run(*rotate, previous, status=2)


def test_answers_marked_as_not_scored_stay_out_of_a_score():
    model = sc.load(SCIENCE)
    items = [*model.pool.ids[:3], "on trial"]
    steps = pd.DataFrame({"examinee": 1, "item": items, "score": 1})
    marked = model.score(steps.assign(scored=[True, False, True, False])).examinees
    pd.testing.assert_frame_equal(marked, model.score(steps.iloc[[0, 2]]).examinees)
    assert model.score(steps.assign(scored=False)).summary["without_answers"] == 1
    with pytest.raises(sc.InputError, match="scored is 'FALSCH'"):
        model.score(steps.assign(scored="FALSCH"))


def test_an_interrupted_run_leaves_nothing_half_written(run, monkeypatch):
    def interrupt(page, files):
        raise KeyboardInterrupt

    run("simulate", SCIENCE, *SHORT, "-n", 3, "--out", "out")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    monkeypatch.setattr("shadowcat.report.saving.render", interrupt)
    for out in ("out", "fresh"):
        run("simulate", SCIENCE, *SHORT, "-n", 5, "--out", out, status=1)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
    assert not Path("fresh").exists()


@pytest.mark.parametrize("failing", range(1, 13))
def test_a_file_that_cannot_be_replaced_leaves_the_earlier_results_whole(
    tmp_path, monkeypatch, failing
):
    def write(text, names):
        with staged(tmp_path, "trial", {"run": text}) as stage:
            for name in names:
                (stage / name).parent.mkdir(exist_ok=True)
                (stage / name).write_text(text)

    calls, real = count(1), os.rename

    def rename(*paths):
        if next(calls) == failing:
            raise PermissionError(13, "open in another program")
        real(*paths)

    write("old", ["a.csv", "b.csv", "c.csv", "pool-1/d.csv", "pool-2/e.csv"])
    before = {path: path.read_text() for path in tmp_path.rglob("*.*")}
    monkeypatch.setattr(os, "rename", rename)
    with pytest.raises(sc.InputError, match="open in another program"):
        write("new", ["a.csv", "b.csv", "f.csv", "pool-1/d.csv", "pool-3/g.csv"])
    assert {path: path.read_text() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("module", "option", "extra"),
    [("pyarrow", "--format=parquet", "parquet"), ("distributed", "--scheduler=none", "cluster")],
)
def test_an_option_that_needs_an_extra_names_it(run, monkeypatch, module, option, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in run("simulate", SCIENCE, *SHORT, option, status=2)


@pytest.mark.parametrize("ceiling", [True, False])
def test_the_report_promises_a_ceiling_only_where_there_is_one(ceiling, tmp_path):
    model = sc.load(SCIENCE, {"blueprint": "", "length": 5, "exposure.ceiling": ceiling})
    page = sc.save(model.simulate(3, seed=1), tmp_path / "out").read_text()
    assert ("examinees so far, and 2 more" in page) == ceiling


def test_steps_that_cannot_spill_to_disk_give_a_message(run, monkeypatch):
    monkeypatch.setattr("shadowcat.simulation.raw_results.MOST_BYTES_IN_MEMORY", 100)
    monkeypatch.setattr("tempfile.tempdir", "missing")
    assert "TMPDIR" in run("simulate", SCIENCE, *SHORT, "-n", 3, status=1)


def test_loading_a_model_and_giving_a_test_need_neither_pandas_nor_templates():
    code = (
        f"import sys, shadowcat; shadowcat.load({str(SCIENCE)!r}).start();"
        "print({'pandas', 'jinja2', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_steps_spilt_to_disk_are_written_alike_as_csv_and_parquet(run, monkeypatch):
    monkeypatch.setattr("shadowcat.simulation.raw_results.MOST_BYTES_IN_MEMORY", 100)
    result = sc.load(SCIENCE, {"blueprint": "", "length": 5}).simulate(130, seed=1)
    run("simulate", SCIENCE, *SHORT, "-n", 130, "--seed", 1, "--format", "parquet", "--out", "out")
    sc.save(pickle.loads(pickle.dumps(result)), "again")
    assert result.steps["examinee"].tolist() == np.repeat(np.arange(1, 131), 5).tolist()
    pd.testing.assert_frame_equal(pd.read_parquet("out/steps.parquet"), result.steps)
    pd.testing.assert_frame_equal(pd.read_csv("again/steps.csv"), result.steps)


def test_compare_gives_each_design_the_same_examinees_and_responses(run):
    model = sc.load(SCIENCE, {"blueprint": "", "length": 5})
    result = model.compare(
        {"exposure.method": ["none", "randomesque"], "length": [5, 10]}, 60, seed=1
    )
    answers = pd.concat(simulation.steps for simulation in result.simulations.values())
    repeated = answers.groupby(["examinee", "item"])["score"]
    assert repeated.size().max() == 4 and repeated.nunique().max() == 1
    assert result.designs["length"].tolist() == [5, 10, 5, 10]
    assert result.designs["mse_change"][1] < -2 * result.designs["mse_change_mc"][1]
    printed = run(
        "compare",
        SCIENCE,
        *SHORT,
        "-n",
        60,
        "--seed",
        1,
        "--vary",
        "exposure.method=none,randomesque",
        "--vary",
        "length=5,[10,10]",
        "--out",
        "out",
    )
    np.testing.assert_allclose(pd.read_csv("out/designs.csv")["rmse"], result.designs["rmse"])
    assert f"{result.designs['rmse'][0]:.3f}" in printed


def test_monte_carlo_errors_match_the_spread_over_seeds():
    model = sc.Model(generate.science(90), length=3, exposure={"method": "none"})
    runs = pd.concat(
        model.compare(designs={"a": {}}, n=80, seed=seed).designs for seed in range(25)
    )
    for name in ("rmse", "bias", "mean_se", "overlap"):
        assert runs[name].std() == pytest.approx(runs[f"{name}_mc"].mean(), rel=0.4), name


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("time.limit=45", "give the limit in seconds"),
        ("exposure=0.2", "exposure is a section"),
        ("exposure.rate_column=area", "exposure.rate_column names area"),
        ("stop.se=0.3", "every test has 30 items"),
        ("selection.criterion=robust", "needs the standard errors"),
        ("selection.criterion=d-optiml", "'d-optimal' if you meant"),
        ("selection.weights=[1,2]", "one weight a dimension"),
        ("exposure.method=none+eligibility", "none beside another"),
        ("exposure.max_rate=25", "exposure.max_rate cannot be '25'"),
    ],
)
def test_a_wrong_setting_is_explained_and_not_blamed_on_the_file(run, setting, message):
    printed = run("simulate", SCIENCE, "--set", setting, status=2)
    assert message in printed
    assert "model.toml" not in printed


def test_a_setting_without_effect_gets_a_note_and_a_bad_design_is_named(run):
    printed = run("simulate", SCIENCE, *SHORT, "-n", 1, "--set", "stop.classify=sprt")
    assert "stop.classify has no effect without stop.cuts" in printed
    assert "in the design length=20" in run("compare", SCIENCE, "--vary", "length=30,20", status=3)


def test_library_misuse_is_an_input_error():
    model = sc.load(
        SCIENCE,
        {"field_test": {"items": pd.DataFrame({"id": ["N"]}), "count": 1, "positions": [1, 1]}},
    )
    for misuse in [
        lambda: model.start(prior=(0.5, 0.6)),
        lambda: model.simulate(2.5),
        lambda: model.simulate(examinees=pd.DataFrame({"id": [1], "thetas": [0.5]})),
        lambda: model.start().answer("N", 7),
        lambda: model.audit(["SCI0001"]),
        lambda: sc.save(model.check(), "nowhere"),
        lambda: sc.load(SCIENCE, ["length=30"]),
        lambda: sc.Session.resume(model.design, model.ledger, {}),
        lambda: model.start(covariates={"grade": 5}),
    ]:
        with pytest.raises(sc.InputError):
            misuse()
    assert model.start().estimate.theta == 0


def test_check_gives_the_lengths_that_the_rules_allow(run):
    printed = run("check", SCIENCE, "--set", "length=[10,60]", "--set", "stop.se=0.3")
    assert "no test shorter than 27 items or longer than 33" in printed


def test_each_session_of_a_returning_examinee_is_scored_by_itself():
    answers = pd.DataFrame(
        {
            "examinee": "e",
            "session": list("aabb"),
            "item": ["SCI0001", "SCI0002"] * 2,
            "score": [0, 0, 1, 1],
        }
    )
    scored = sc.load(SCIENCE).score(answers).examinees
    assert scored[["examinee", "session", "length"]].to_numpy().tolist() == [
        ["e", "a", 2],
        ["e", "b", 2],
    ]
    assert scored["theta"][0] < 0 < scored["theta"][1]
