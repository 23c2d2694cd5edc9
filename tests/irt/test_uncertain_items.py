"""Standard errors of item parameters: reading them, the robust criterion, and scores."""

import pickle

import numpy as np
import pandas as pd
import pytest

import shadowcat


def model_of(items, **settings):
    return shadowcat.Model(pd.DataFrame(items), **{"length": 1} | settings)


def test_errors_become_those_of_slope_and_intercept():
    row = {"a": [1.5], "b": 2, "c": 0.2, "se_a": 0.1, "se_b": 0.3, "se_c": 0.05, "cor_ab": -0.5}
    found = model_of(row, pool={"scaling": 1.7}).pool.bank.error_covariance[0]
    change = 1.7 * np.array([[1, 0], [-2, -1.5]])
    assert found[:2, :2] == pytest.approx(
        change @ [[0.01, -0.015], [-0.015, 0.09]] @ change.T, rel=1e-5
    )
    assert found[2:, 2:] == pytest.approx(np.diag([0.0025, 0]), abs=1e-8)


def test_every_layout_gives_the_same_errors():
    ids = {"id": ["x", "y"], "model": ["2PL", "GPC"]}
    named = {"a": 1.2, "b": [0.5, None], "b1": [None, -1], "b2": [None, 1]}
    errors = {"se_a": [0.1, 0.2], "se_b": [0.3, None], "se_b1": [None, 0.4], "se_b2": [None, 0.5]}
    placed = ids | {"PAR1": 1.2, "PAR2": [0.5, -1], "PAR3": [None, 1]}
    separate = pd.DataFrame(ids | {"PAR1": [0.1, 0.2], "PAR2": [0.3, 0.4], "PAR3": [None, 0.5]})
    expected = model_of(ids | named | errors).pool.bank.error_covariance
    assert expected[1, 2, 2] == pytest.approx(1.2**2 * (0.4**2 + 0.5**2))
    for table in (separate, separate[::-1], separate.drop(columns="id")):
        bank = model_of(placed, pool={"standard_errors": table}).pool.bank
        assert bank.error_covariance == pytest.approx(expected, abs=1e-6)
    with pytest.raises(shadowcat.InputError, match="as in the item table: PAR1, PAR2, PAR3"):
        model_of(placed, pool={"standard_errors": separate.set_axis(list("vwxyz"), axis=1)})


def test_testdesigns_file_of_errors_loads(peer):
    folder = peer / "testdesign" / "bayes"
    settings = {"length": 5, "pool": {"standard_errors": folder / "itempool_se.csv"}}
    covariance = shadowcat.Model(folder / "itempool.csv", **settings).pool.bank.error_covariance
    expected = pd.read_csv(folder / "itempool_se.csv")["PAR1"]
    assert np.sqrt(covariance[:, 0, 0]) == pytest.approx(expected.to_numpy(), rel=1e-5)


def noisy_pool(seed=0, count=300):
    """True items, and estimates of them from samples of several sizes."""
    rng = np.random.default_rng(seed)
    true = pd.DataFrame({"a": rng.lognormal(0.2, 0.2, count), "b": rng.normal(size=count)})
    error = rng.choice([0.1, 0.2, 0.3], count)
    estimates = true + error[:, None] * rng.normal(size=(count, 2))
    return true, estimates.assign(a=estimates["a"].clip(0.1), se_a=error, se_b=error)


def promised_and_true(tests, promising, true):
    """Mean information of (items, ability) pairs, by each of two models."""
    return [
        np.mean(
            [m.pool.information(theta)[m.pool.positions(items)].sum() for items, theta in tests]
        )
        for m in (promising, true)
    ]


def test_the_robust_criterion_promises_nearer_what_adaptive_tests_give():
    figures = np.zeros((2, 2))
    for true, estimates in map(noisy_pool, range(3)):  # one pool's luck is worth over 1%
        plain = model_of(estimates, length=15)
        robust = plain.with_settings({"ability.information_discount": 1})
        for row, model in zip(figures, (plain, robust), strict=True):
            result = model.simulate(100, seed=1, workers=1)
            tests = result.steps.groupby("examinee", sort=False)["item"].agg(list)
            pairs = list(zip(tests, result.examinees["true_theta"], strict=True))
            row += promised_and_true(pairs, model, model_of(true))
    (boast, given), (promise, kept) = figures
    assert boast > 1.1 * given
    assert abs(promise - kept) < (boast - given) / 2
    assert kept > 0.99 * given
    named = plain.with_settings({"selection.criterion": "robust"}).simulate(100, seed=1, workers=1)
    assert named.steps["item"].tolist() == result.steps["item"].tolist()


def test_a_discount_promises_nearer_what_fixed_forms_give():
    gaps = np.zeros(2)
    for seed in range(4):
        true, estimates = noisy_pool(seed)
        for discount in (0, 1):
            settings = {"assembly": {"theta": [0]}, "ability": {"information_discount": discount}}
            model = model_of(estimates, length=20, **settings)
            form = model.assemble(seed=1).forms["item"]
            promised, given = promised_and_true([(form, 0.0)], model, model_of(true))
            gaps[discount] += abs(promised - given)
    assert gaps[1] < gaps[0] / 2


def test_a_discount_spares_exact_items_and_the_scores():
    items = {"a": [1.5, 1.5, 1.5], "b": 0, "se_a": [0, 0.1, 0.4], "se_b": [None, 0.1, 0.4]}
    plain = model_of(items, ability={"final": "map"})
    model = plain.with_settings({"ability.information_discount": 1})
    bank = pickle.loads(pickle.dumps(model.pool.bank))
    for theta in np.array([[-30.0], [0.0], [1.0]]):
        information = bank.information(theta)
        assert information[0] == pytest.approx(plain.pool.information(theta.item())[0])
        assert information[0] > information[1] > information[2] >= 0
        assert bank.take([2]).information(theta) == pytest.approx(information[2:])
    answers = pd.DataFrame({"1": [1], "2": [0], "3": [1]})
    pd.testing.assert_frame_equal(model.score(answers).examinees, plain.score(answers).examinees)


@pytest.mark.parametrize(
    ("items", "errors"),
    [
        (
            {"a": [0.8, 1.2, 1.6] * 2, "b": np.linspace(-1, 1, 6), "c": 0.2},
            {"a": 0.1, "b": 0.1, "c": 0.03},
        ),
        ({"model": "GR", "a": [1.5] * 6, "b1": -1, "b2": 1}, {"a": 0.1, "b1": 0.1, "b2": 0.1}),
        ({"a1": [1.5, 0.3] * 3, "a2": [0.3, 1.5] * 3, "d": 0.5}, {"a1": 0.1, "a2": 0.1, "d": 0.1}),
    ],
)
def test_the_added_variance_is_that_of_rescoring_with_drawn_parameters(items, errors):
    rng, items = np.random.default_rng(0), pd.DataFrame(items)
    answers = pd.DataFrame([[1, 1, 0, 1, 0, 1]], columns=list("123456"))
    given = items.assign(**{f"se_{key}": error for key, error in errors.items()})
    plain, carried = (
        model_of(given, ability={"parameter_error": flag}).score(answers).examinees
        for flag in (False, True)
    )
    # One pool holds every draw, and each examinee answers one copy of the items.
    drawn = pd.concat([items] * 500, ignore_index=True)
    drawn[list(errors)] += rng.normal(size=(3000, len(errors))) * list(errors.values())
    long = {
        "examinee": drawn.index // 6,
        "item": drawn.index + 1,
        "score": [*answers.iloc[0]] * 500,
    }
    spread = model_of(drawn).score(pd.DataFrame(long)).examinees.filter(regex="^theta").std()
    added = (carried.filter(regex="^se") ** 2 - plain.filter(regex="^se") ** 2) ** 0.5
    assert added.iloc[0].tolist() == pytest.approx(spread.tolist(), rel=0.1)
    pd.testing.assert_frame_equal(carried.filter(like="theta"), plain.filter(like="theta"))


def test_tests_run_on_until_the_wider_error_is_small_enough():
    plain = model_of(noisy_pool()[1], length=[3, 60], stop={"se": 0.4})
    carried = (
        plain.with_settings({"ability.parameter_error": True})
        .simulate(20, seed=1, workers=1)
        .examinees
    )
    assert (carried["se"] <= 0.4).all()
    assert carried["length"].sum() > plain.simulate(20, seed=1, workers=1).examinees["length"].sum()


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"se_a": [0.1, -0.1]}, {}, "row 3: se_a is -0.1"),
        ({"se_a": [0.1, "big"]}, {}, "row 3: se_a is 'big'"),
        ({"se_a": 0.1, "se_b": 0.1, "cor_ab": [0, 1.5]}, {}, "row 3: the correlations"),
        ({}, {"pool": {"standard_errors": pd.DataFrame({"a": [0.1]})}}, "1 rows of standard"),
        ({}, {"ability": {"information_discount": 1}}, "needs the standard errors"),
        ({}, {"ability": {"parameter_error": True}}, "needs the standard errors"),
    ],
)
def test_bad_errors_are_explained(columns, settings, message):
    with pytest.raises(shadowcat.InputError, match=message):
        model_of({"a": [1, 2], "b": 0} | columns, **settings).start()
