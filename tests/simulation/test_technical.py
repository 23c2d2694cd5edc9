"""Reliability, error at stated abilities, and rates of classification."""

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from models import generate

ITEMS = generate.science(120)
FORM = {"selection.refresh": "never", "delivery.together": True, "exposure.method": "none"}


@pytest.mark.parametrize("final", ["eap", "wle"])
def test_reliability_and_consistency_are_what_a_second_sitting_shows(final):
    items = pd.DataFrame({"id": range(16), "a": 1.5, "b": np.linspace(-2.5, 2.5, 16)})
    model = sc.Model(items, length=16, scale={"cuts": [-0.5, 0.8]}, ability={"final": final})
    people = pd.DataFrame({"true_theta": np.random.default_rng(0).normal(size=600)})
    first, second = (
        model.with_settings(FORM).simulate(examinees=people, seed=seed, workers=1)
        for seed in (1, 2)
    )
    one, other = first.examinees, second.examinees
    retest = one["theta"].corr(other["theta"])
    assert first.summary["marginal_reliability"] == pytest.approx(retest, abs=0.04)
    assert first.summary["squared_correlation"] == pytest.approx(retest, abs=0.04)
    table = first.classification.set_index("cut")
    agree = (one["level"] == other["level"]).mean()
    assert table["consistency"]["all"] == pytest.approx(agree, abs=0.06)
    assert table["accuracy"]["all"] == first.summary["classified_correctly"]
    assert table["false_pass"]["0.8"] == len(one.query("theta >= 0.8 > true_theta")) / 600
    assert table["false_fail"]["-0.5"] == len(one.query("theta < -0.5 <= true_theta")) / 600
    bands = first.conditional
    assert bands["examinees"].sum() == 600
    assert bands["bias"] @ bands["examinees"] / 600 == pytest.approx(first.summary["bias"])


def test_examinees_at_stated_abilities_change_no_other_figure(run, tmp_path):
    model = sc.Model(ITEMS, length=6, scale={"slope": 10, "intercept": 50})
    result = model.simulate(30, seed=1, at=[-4, 0, 4], replications=20)
    pd.testing.assert_frame_equal(result.items, model.simulate(30, seed=1).items)
    table = result.conditional
    assert table[["theta", "examinees", "scale_score"]].to_numpy().tolist() == [
        [-4, 20, 10],
        [0, 20, 50],
        [4, 20, 90],
    ]
    assert table["bias"][0] > 1 and table["bias"][2] < -1
    assert table["scale_rmse"].tolist() == pytest.approx(10 * table["rmse"])
    run("init", "mine")
    run("simulate", "mine", "-n", 3, "--at", "-3,3", "--replications", 2, "--out", "out")
    assert pd.read_csv("out/conditional.csv")["theta"].tolist() == [-3, 3]
    assert "Error at stated abilities" in (tmp_path / "out/report.html").read_text()
    run("simulate", "mine", "--at", "low", status=2)
    run("simulate", "mine", "--at", "nan", status=2)


def test_scale_scores_are_not_taken_for_stated_abilities():
    model = sc.Model(ITEMS, length=6, scale={"slope": 10, "intercept": 50})
    with pytest.raises(sc.InputError, match=r"55\.0 lies 55 standard deviations"):
        model.simulate(2, at=[45, 55])
    items = pd.DataFrame({"a": 0.1, "b": range(40, 60)})
    wide = sc.Model(items, length=3, ability={"prior_mean": 50, "prior_covariance": 100})
    assert wide.simulate(2, at=[45, 55], replications=2).conditional["theta"].tolist() == [45, 55]
