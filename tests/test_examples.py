"""Each example, on a small sample, shows what it is there to show. All their data are generated."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from tests.support.paths import ROOT

NUMBER = r"[-+]?\d+\.\d+"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Runs an example as a script. Returns its variables, and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        script = str(ROOT / "examples" / f"{name}.py")
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        variables = runpy.run_path(script, run_name="__main__")
        printed = capsys.readouterr().out
        assert not re.search(r"\bnan\b", printed, re.IGNORECASE)
        return variables, printed

    return run


def figures(printed, row):
    """The numbers of the first printed row with this label."""
    line = re.search(rf"^{re.escape(row)}  (.*)$", printed, re.MULTILINE)[1]
    return np.array(re.findall(NUMBER, line), dtype=float)


def test_every_example_has_a_test():
    scripts = {path.stem for path in (ROOT / "examples").glob("*.py")}
    tested = set(re.findall(r'example\("(\w+)"', Path(__file__).read_text()))
    assert scripts - tested == {"client"}  # which the service's tests run


def test_the_live_session_prints_the_posterior_after_each_answer(example):
    variables, printed = example("live_session")
    rows = re.findall(rf"(\w+)  score (\d)  θ +({NUMBER}) ± ({NUMBER})", printed)
    assert len({item for item, *_ in rows}) == len(rows) == 30
    items = pd.read_csv(ROOT / "models/science/items.csv", index_col="id")
    grid = np.linspace(-6, 6, 1201)
    posterior = norm.pdf(grid)
    for name, score, theta, se in rows:
        item = items.loc[name]
        if item["model"] == "3PL":
            right = item["c"] + (1 - item["c"]) / (1 + np.exp(-item["a"] * (grid - item["b"])))
            curves = np.array([1 - right, right])
        else:
            steps = [0 * grid, item["a"] * (grid - item["b1"]), item["a"] * (grid - item["b2"])]
            curves = np.exp(np.cumsum(steps, axis=0))
        posterior *= curves[int(score)] / curves.sum(axis=0)
        mean = np.average(grid, weights=posterior)
        deviation = np.average((grid - mean) ** 2, weights=posterior) ** 0.5
        assert (float(theta), float(se)) == pytest.approx((mean, deviation), abs=0.006)
    assert deviation < 0.25
    assert abs(mean - 0.8) < 2.5 * deviation
    assert variables["session"].complete


def test_exposure_methods_trade_precision_for_overlap(example):
    variables, printed = example("exposure_methods", "--quick")
    table = variables["table"]
    capped = table.drop("none")
    count = variables["result"].summary["examinees"]
    assert table.loc["none", "max_exposure"] == 1
    assert (capped["max_exposure"] * count <= 0.25 * count + 2).all()
    assert (capped["overlap"] < 0.75 * table.loc["none", "overlap"]).all()
    assert table["overlap"].idxmin() == "a-stratified"
    unused = table["unused_items"]
    assert unused["eligibility+progressive"] < 0.6 * unused["eligibility"] < 0.6 * unused["none"]
    # A cap over everyone still lets most people of one ability see the same item.
    within = table["top_in_a_segment"]
    assert within["conditional eligibility"] < within["eligibility"] < within["none"] == 1
    assert within["eligibility"] > 0.5
    errors = {
        name: run.examinees["se"].mean() for name, run in variables["result"].simulations.items()
    }
    assert errors["none"] < errors["eligibility"] < errors["a-stratified"]
    assert table["rmse"].between(0.15, 0.45).all()
    assert figures(printed, "none")[0] == pytest.approx(table.loc["none", "rmse"], abs=0.001)
    assert Path("results/exposure-methods/report.html").exists()


def test_priors_from_trees_cut_the_errors_of_new_items(example):
    variables, printed = example("item_priors", "--quick")
    errors = variables["errors"]
    squares = errors[["a_error", "threshold_error"]] ** 2
    rmse = squares.groupby(errors["prior"]).mean() ** 0.5
    assert (rmse.loc["trees"] < rmse.loc["default"]).all()
    assert (rmse.loc["trees"] < 0.6 * rmse.loc["vague"]).all()
    for row in ("low", "medium", "high", "very easy", "easy", "moderate", "difficult"):
        _, papers_trees, vague, trees, _ = figures(printed, row)
        assert trees < vague, row
        assert trees == pytest.approx(papers_trees, abs=0.13), row
    # As in the paper, a vague prior does worst on the steepest items.
    assert figures(printed, "high")[2] > 2 * figures(printed, "low")[2]


def test_priors_from_a_covariate_shorten_the_test(example):
    variables, printed = example("people_priors", "--quick")
    regression = variables["regression"]
    assert (abs(regression["estimate"] - [-0.243, 0.394, 0.414]) < 3 * regression["se"]).all()
    assert (regression["se"] < 0.1).all()
    totals = re.findall(rf"(.+): mean length ({NUMBER}), RMSE ({NUMBER})", printed)
    length = {design: float(mean) for design, mean, _ in totals}
    assert 1 < length["N(0, 1)"] - length["empirical"] < 3
    # The saving comes from the prior's own precision, and hardly from better first items.
    assert length["steering only"] == pytest.approx(length["N(0, 1)"], abs=0.5)
    assert [float(rmse) for *_, rmse in totals] == pytest.approx([0.32] * 3, abs=0.05)
    bands = variables["lengths"](variables["tested"])
    assert (bands["saved"] > 0).all()
    assert bands["N(0, 1)"].to_numpy() == pytest.approx(bands["paper: N(0, 1)"], rel=0.3)
    assert bands["N(0, 1)"].argmax() == bands["paper: N(0, 1)"].argmax()


def test_each_optimal_design_is_best_on_its_own_quantity(example):
    _, printed = example("optimal_design_study", "--pools", "1", "--each", "3")
    criteria = ["D", "A", "E", "Ds", "c(1/2)", "c(3/4)"]
    own = {"determinant": "D", "trace": "A", "top eigenvalue": "E", "variance of θ1": "Ds"}
    own |= {"variance of c(1/2)": "c(1/2)", "variance of c(3/4)": "c(3/4)"}
    for quantity, best in own.items():
        cells = figures(printed.partition("Table 6")[2], quantity).reshape(6, 3)
        table = pd.DataFrame(cells, criteria, ["ours", "theirs", "difference"])
        assert table.loc[best, "ours"] < 1.02 * table["ours"].min(), quantity
        # The paper's E-optimal tests are several times worse than its others, and ours are not.
        compared = table.drop("E")
        assert compared["ours"].to_numpy() == pytest.approx(compared["theirs"], rel=0.3), quantity
    errors = figures(printed.partition("Table 3: MSE of θ1")[2], "mean").reshape(5, 3)[:, 0]
    random, *optimal = errors
    assert random > 1.8 * max(optimal)
    assert np.mean(optimal) == pytest.approx(0.42, abs=0.12)
    assert Path("results/optimal-design-figure-5.png").exists()


def test_a_pool_is_served_monitored_and_renewed(example, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    variables, _ = example("renew_a_pool", "--quick")
    leaked = set(variables["leaked"])
    assert leaked <= set(variables["monitoring"].flagged)
    assert leaked.isdisjoint(variables["given_later"])
    estimates = variables["estimates"]
    assert ((estimates["b"] - estimates["true_b"]).abs() < 4 * estimates["se_b"]).all()
    kept = set(variables["truth"].index) - set(variables["monitoring"].flagged)
    assert variables["planned"] == kept > set(estimates.index)
