"""Ability estimators against peers, closed forms and plain numerical methods."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import shadowcat as sc
from tests.support.cases import mixed_items
from tests.support.scoring import GRID, estimate, history, pool_of


def log_likelihood(pool, items, scores, thetas):
    probabilities = pool.bank.take(items).probabilities(thetas)
    return np.log(probabilities[list(scores), ..., np.arange(len(scores))]).sum(axis=0)


@pytest.mark.parametrize("problem", ["science", "fatigue"])
def test_scores_match_testdesign(peer, problem):
    pool = sc.load(peer / "testdesign" / problem).pool
    for _, row in pd.read_csv(peer / f"reference/b_scores_{problem}.csv").iterrows():
        answers = history(pool, row)
        eap, ml = estimate(pool, *answers, "eap", grid=GRID), estimate(pool, *answers, "ml")
        flat = estimate(pool, *answers, "eap", sc.Prior(0, 1e8), grid=GRID)
        assert (eap.theta, eap.se) == pytest.approx((row["eap"], row["eap_se"]), abs=1e-11)
        assert (flat.theta, flat.se) == pytest.approx(
            (row["eap_flat"], row["eap_flat_se"]), abs=1e-6
        )
        assert ml.unbounded == (abs(row["grid_argmax"]) == 10)
        if ml.unbounded:
            assert 4 <= ml.theta * np.sign(row["grid_argmax"]) < 20
            assert np.isfinite(ml.se)
            continue
        assert ml.theta == pytest.approx(row["grid_argmax"], abs=1e-3)
        if row["mle_tight_converged"] and abs(row["mle_tight"] - row["grid_argmax"]) < 0.01:
            assert (ml.theta, ml.se) == pytest.approx(
                (row["mle_tight"], row["mle_tight_se"]), abs=1e-6
            )


def test_estimates_match_catr(peer):
    methods = {"ML": "ml", "BM": "map", "WL": "wle", "EAP": "eap"}
    for _, row in pd.read_csv(peer / "reference/f_estimates.csv").iterrows():
        pool = pool_of(peer / f"reference/f_pool_{row['model']}.csv")
        # catR's trapezoid rule on ±4 is a plain sum over the midpoints of a finer grid.
        grid = (-3.998, 3.998, 2000) if row["method"] == "EAP" else None
        found = estimate(pool, *history(pool, row), methods[row["method"]], grid=grid)
        if abs(row["theta"]) == 4:
            assert found.theta * np.sign(row["theta"]) >= 4
            assert found.unbounded == (row["method"] == "ML")
        else:
            assert (found.theta, found.se) == pytest.approx((row["theta"], row["se"]), abs=2e-4)


@pytest.mark.parametrize(
    ("centre", "slope", "count", "mean", "deviation"),
    [(0, 1, 5, 0, 1), (0.3, 4, 400, 0, 1), (0, 1, 10, 0.33, 0.01), (9, 1.5, 60, 0, 1),
     (-14, 2, 150, 0, 1), (505, 0.02, 30, 500, 100), (-7, 1.5, 20, -7.2, 1.2)],
)  # fmt: skip
def test_default_eap_is_accurate_wherever_the_posterior_lies(centre, slope, count, mean, deviation):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"a": slope, "b": centre + rng.normal(0, 1 / slope, count), "c": 0.1})
    pool = pool_of(table, prior_mean=centre, prior_covariance=slope**-2)
    items, scores = np.arange(count), pool.bank.draw_scores(np.array([centre]), rng.random(count))
    line = np.linspace(mean - 20 * deviation, mean + 20 * deviation, 8001)
    heights = (
        log_likelihood(pool, items, scores, line[:, None]) - ((line - mean) / deviation) ** 2 / 2
    )
    weights = special.softmax(heights)
    se = np.sqrt(weights @ (line - weights @ line) ** 2)

    found = estimate(pool, items, scores, "eap", sc.Prior(mean, deviation**2))

    assert (found.theta, found.se) == pytest.approx((weights @ line, se), abs=1e-4 * se)


def test_ml_takes_the_global_maximum_of_3pl_likelihoods_with_several():
    rng, line, several = np.random.default_rng(4), np.linspace(-40, 40, 16001), 0
    pool = pool_of(pd.DataFrame({"a": rng.uniform(1, 3, 60), "b": rng.normal(0, 2, 60), "c": 0.2}))
    for _ in range(150):
        items, scores = rng.choice(60, 6, replace=False), rng.integers(0, 2, 6)
        heights, found = (
            log_likelihood(pool, items, scores, line[:, None]),
            estimate(pool, items, scores, "ml"),
        )
        several += (
            (heights[1:-1] > heights[:-2] + 1e-12) & (heights[1:-1] > heights[2:] + 1e-12)
        ).sum() > 1
        assert np.isfinite([found.theta, found.se]).all()
        if found.unbounded:
            assert heights[0 if found.theta < 0 else -1] > heights.max() - 1e-5
        else:
            assert log_likelihood(pool, items, scores, found.vector) > heights.max() - 1e-7
    assert several >= 3


def test_warm_maximises_the_weighted_likelihood_of_2pl_items():
    pool = pool_of(pd.DataFrame({"a": [0.8, 1.2, 1.9, 1.1], "b": [-1, 0, 0.4, 1.5]}))
    for scores in ([1, 1, 1, 1], [0, 0, 0, 0], [1, 0, 1, 0]):

        def loss(theta, scores=scores):
            weight = np.log(pool.information(theta).sum()) / 2
            return -log_likelihood(pool, range(4), scores, np.array([theta])) - weight

        best = optimize.minimize_scalar(loss, bounds=(-8, 8), options={"xatol": 1e-9}).x
        assert estimate(pool, range(4), scores, "wle").theta == pytest.approx(best, abs=1e-5)


def test_three_dimensional_estimates_match_mirt(peer):
    pool = pool_of(peer / "reference/e_pool.csv")
    state = json.loads((peer / "reference/e_state.json").read_text())
    answers, prior = (
        (pool.positions(state["items"]), state["responses"]),
        sc.Prior([0] * 3, state["prior_cov"]),
    )
    for method, key, settings, tolerance in [
        ("map", "MAP", {}, 1e-5),
        ("ml", "ML", {}, 1e-5),
        ("eap", "EAP_41_points", {}, 1e-4),
        ("eap", "EAP_15_points", {"grid": (-6, 6, 15)}, 1e-10),
    ]:
        found = estimate(pool, *answers, method, prior, **settings)
        np.testing.assert_allclose(found.theta, state[key]["theta"], atol=tolerance)
        np.testing.assert_allclose(found.se, state[key]["se"], atol=max(tolerance, 5e-5))
    matrix = pool.bank.take(answers[0]).information_matrix(np.array(state["theta_used"]))
    np.testing.assert_allclose(matrix, state["history_information"], atol=1e-12)


@pytest.mark.parametrize(("dimensions", "count"), [(2, 12), (5, 1), (5, 15), (10, 1), (10, 20)])
def test_eap_in_many_dimensions_equals_brute_force_sampling(dimensions, count):
    pool, rng = pool_of(mixed_items(count + 2, dimensions)), np.random.default_rng(2)
    prior, items = (
        sc.Prior(np.ones(dimensions), 0.4 + 0.6 * np.eye(dimensions)),
        np.arange(count) + 2,
    )
    scores = pool.bank.draw_scores(prior.mean, rng.random(len(pool)))[items]
    draws = prior.draw(rng, 150_000)
    weights = special.softmax(pool.bank.take(items).response(draws, scores).log_probability.sum(1))
    mean, noise = weights @ draws, 4 * np.sqrt(weights @ weights)

    found = estimate(pool, items, scores, "eap", prior)

    np.testing.assert_allclose(found.theta, mean, atol=0.015 + noise / 1.5)
    np.testing.assert_allclose(
        found.se, np.sqrt(weights @ (draws - mean) ** 2), atol=0.015 + noise / 2
    )


def test_multidimensional_ml_without_a_maximum_is_finite_flagged_and_on_the_right_side():
    pool = pool_of(pd.DataFrame({"a1": [1.2, 1, 0, 0], "a2": [0, 0, 1.5, 1], "a3": 0, "d": 0}))
    found = estimate(pool, range(4), [1, 1, 0, 0], "ml")
    assert found.unbounded
    assert found.theta[0] > 2 > -2 > found.theta[1]
    assert found.theta[2] == pytest.approx(0)
    assert np.isfinite(found.se).all()
