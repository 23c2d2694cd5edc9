"""Exposure control: the cap is a guarantee, and each method has the effect it exists for."""

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from models import generate
from shadowcat.adaptive.exposure.ceiling import SPARE
from shadowcat.adaptive.shadow.shadow_test import ShadowTest
from tests.support.cases import take
from tests.support.paths import MODELS

ITEMS = generate.science(160)


def small(rules=(), **exposure):
    return sc.Model(ITEMS, [sc.Count("AREA", 2, 4), *rules], length=8, exposure=exposure)


def test_the_cap_holds_after_every_examinee_and_is_needed():
    model, rng = small(max_rate=0.2), np.random.default_rng(0)
    for seed in range(150):
        take(model.start(seed), rng.normal(), rng)
        assert model.ledger.given.max() <= 0.2 * (seed + 1) + SPARE
    assert small(method="none").simulate(50, seed=1).items["exposure"].max() == 1


def test_the_cap_holds_when_a_whole_hall_is_tested_at_once():
    model, rng = small(max_rate=0.2), np.random.default_rng(0)
    hall = [model.start(seed) for seed in range(100)]
    for _ in range(8):
        for session in hall:
            session.answer(session.item, int(rng.integers(2)))
    counts = pd.Series([step.item for session in hall for step in session.steps]).value_counts()
    assert counts.max() == 0.2 * 100 + SPARE
    assert model.audit([step.item for step in session.steps] for session in hall).failures == 0


def test_the_lottery_alone_settles_at_the_cap():
    exposure = (
        small(max_rate=0.2, ceiling=False).simulate(1200, seed=1, workers=1).items["exposure"]
    )
    assert exposure.nlargest(12).mean() == pytest.approx(0.2, abs=0.025)


def test_passages_are_held_to_the_cap():
    model = sc.load(MODELS / "reading")
    steps = model.simulate(60, seed=1).steps
    passages = steps["item"].map(pd.read_csv(MODELS / "reading/items.csv", index_col="id")["stid"])
    assert steps.groupby(passages)["examinee"].nunique().max() <= 0.25 * 60 + SPARE


def test_the_cap_gives_way_only_as_far_as_the_blueprint_forces_and_says_where():
    rules = [sc.Include("ID == 'SCI0007'"), sc.Count("ID %in% c('SCI0001', 'SCI0002')", 1)]
    result = small(rules).simulate(200, seed=1)
    exposure = result.items.set_index("item")["exposure"]
    assert result.summary["forced_items"] == ["SCI0007"]
    assert result.summary["items_over_cap"] == ["SCI0001", "SCI0002", "SCI0007"]
    assert exposure[["SCI0001", "SCI0002"]].sum() == pytest.approx(1)
    assert exposure[["SCI0001", "SCI0002"]].max() < 0.56
    assert exposure.drop(result.summary["items_over_cap"]).max() <= 0.26


def test_an_item_that_must_pass_the_cap_costs_no_second_solve(monkeypatch):
    model, rng = sc.Model(ITEMS.head(12), length=8), np.random.default_rng(0)
    for seed in range(10):
        take(model.start(seed), 0, rng)
    plans, plan = [], ShadowTest.assemble
    monkeypatch.setattr(ShadowTest, "assemble", lambda *given: plans.append(plan(*given)))
    take(model.start(), 0, rng)
    assert model.ledger.given.min() > 0.25 * 11 + SPARE
    assert len(plans) == 8


@pytest.mark.parametrize("method", ["eligibility", "none"])
@pytest.mark.parametrize("name", ["science", "reading"])
def test_a_seed_gives_one_result_for_any_number_of_workers(name, method, monkeypatch):
    monkeypatch.setattr("shadowcat.simulation.runner.FEWEST_STEPS_FOR_WORKERS", 0)
    monkeypatch.setattr("shadowcat.simulation.runner.SMALLEST_GROUP", 3)
    model = sc.load(MODELS / name, {"exposure.method": method})
    alone, again, shared = (model.simulate(24, seed=7, workers=count) for count in (1, 1, 2))
    pd.testing.assert_frame_equal(alone.steps, again.steps, check_exact=True)
    pd.testing.assert_frame_equal(alone.steps, shared.steps, check_exact=True)
    assert not alone.steps.equals(
        model.simulate(24, seed=8, workers=1).steps.head(len(alone.steps))
    )


def test_conditional_control_holds_the_cap_within_each_segment():
    cuts = [-1, 0, 1]
    overall, conditional = (
        small(segments=segments).simulate(count, seed=1, workers=1)
        for segments, count in [([], 300), (cuts, 2100)]
    )
    segment = np.digitize(overall.examinees["true_theta"], cuts)
    counts = pd.crosstab(np.repeat(segment, 8), overall.steps["item"])
    assert (counts.max(axis=1) / np.bincount(segment)).max() > 0.5
    assert conditional.segments["examinees"].min() >= 300
    assert conditional.segments["max_free_exposure"].max() <= 0.25 + 0.03


def test_caps_can_differ_by_item_and_by_position():
    items = ITEMS.assign(cap=np.where(ITEMS["a"] > 1.6, 0.05, np.nan))
    exposure = {"rate_column": "cap", "position_rates": [0.05, 0.05, 0.1]}
    result = sc.Model(items, length=8, exposure=exposure).simulate(400, seed=1, workers=1)
    rates, steps = result.items["exposure"], result.steps
    assert rates[items["cap"].notna()].max() <= 0.05 + SPARE / 400 < 0.2 < rates.max()
    for position, cap in [(2, 0.05), (3, 0.1)]:
        early = steps[steps["position"] <= position]["item"].value_counts().max()
        assert cap - 0.02 < early / 400 <= cap + 0.02


def test_sympson_hetter_parameters_are_fitted_saved_and_hold_the_cap_on_average(tmp_path):
    model = small(method="sympson-hetter", max_rate=0.2, ceiling=False)
    fitted = model.simulate(600, seed=1, workers=1)
    sc.save(fitted, tmp_path)
    saved = model.with_settings({"exposure.parameters": tmp_path / "sympson_hetter.csv"})
    assert fitted.items["exposure"].nlargest(12).mean() == pytest.approx(0.2, abs=0.03)
    assert fitted.design.exposure.fixed.min() == pytest.approx(0.2, abs=0.01)
    np.testing.assert_allclose(saved.design.exposure.fixed, fitted.design.exposure.fixed)
    with pytest.raises(sc.InputError, match="no column probability_1"):
        saved.with_settings({"exposure.segments": [0]}).start()


def test_conditional_sympson_hetter_heeds_the_segments_that_the_examinee_may_be_in():
    table = pd.DataFrame(
        {"item": ITEMS["id"], "probability_1": np.arange(160) % 2, "probability_2": 1}
    )
    model = small(method="sympson-hetter", segments=[-0.5], parameters=table)
    steps = model.simulate(30, seed=1).steps
    before = (steps["theta"] - 1.5 * steps["se"]).groupby(steps["examinee"]).shift(fill_value=-1.5)
    barred_below = steps["item"].str[3:].astype(int) % 2 == 1
    assert not barred_below[before < -0.5].any()
    assert barred_below[before > -0.5].mean() > 0.3


def test_randomesque_draws_evenly_among_the_true_best_even_at_the_last_item():
    exposure = {"method": "randomesque", "candidates": 4, "max_rate": 1}
    model = sc.Model(ITEMS, length=2, exposure=exposure, solver={"gap": 0})
    steps = model.simulate(400, seed=1).steps
    ranks = []
    for (first, second), (theta, _) in zip(
        *(steps[c].to_numpy().reshape(-1, 2) for c in ("item", "theta")), strict=True
    ):
        best = [
            np.array(model.pool.ids)[np.argsort(-model.pool.information(t))].tolist()
            for t in (0, theta)
        ]
        ranks.append(
            [best[0].index(first), [item for item in best[1] if item != first].index(second)]
        )
    for position in np.transpose(ranks):
        np.testing.assert_allclose(np.bincount(position) / 400, [0.25] * 4, atol=0.07)


@pytest.mark.parametrize(
    "method", ["progressive-restricted", "a-stratified", "eligibility+progressive"]
)
def test_lifting_methods_at_least_halve_the_unused_items(method):
    plain, lifted = (small(method=m).simulate(250, seed=1).summary for m in ("eligibility", method))
    assert lifted["unused_items"] <= plain["unused_items"] / 2
    assert lifted["max_free_exposure"] <= 0.25 + SPARE / 250


def test_a_stratified_tests_save_the_strong_items_for_the_end():
    steps = small(method="a-stratified").simulate(60, seed=1).steps
    slopes = (
        steps["item"].map(ITEMS.set_index("id")["a"]).groupby((steps["position"] - 1) // 2).mean()
    )
    assert slopes.is_monotonic_increasing
    assert slopes.iloc[-1] > 1.5 * slopes.iloc[0]


def test_a_returning_examinee_meets_only_the_old_items_that_the_blueprint_forces():
    model, rng = small([sc.Include("ID == 'SCI0007'")], method="none"), np.random.default_rng(0)
    first = take(model.start(), 0, rng)
    assert set(take(model.start(exclude=first), 0, rng)) & set(first) == {"SCI0007"}


@pytest.mark.parametrize(
    ("problem", "count", "variance"),
    [
        ("science", 1000, 0.077),
        ("reading", 200, 0.096),
        ("bayes", 1000, 0.101),
        ("fatigue", 1000, 0.039),
    ],
)
def test_the_peers_problems_keep_rules_cap_and_precision(peer, problem, count, variance):
    summary = sc.load(peer / "testdesign" / problem).simulate(count, seed=1, workers=1).summary
    assert summary["tests_breaking_rules"] == 0
    assert summary["max_free_exposure"] <= 0.26
    assert summary["mean_variance"] <= variance
    assert summary["forced_items"] == ["SC00003", "SC00004", "SC00421"] * (problem == "science")
