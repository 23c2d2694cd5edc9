"""Assembled forms, against enumeration and a peer's values."""

import numpy as np
import pandas as pd
import pytest

import shadowcat
from shadowcat import Count, Include, InfeasibleError, Sum
from tests.support import small_batches as small

THETA = [-1.0, 0.5]


def summed(curve, items, form):
    return curve(items, THETA)[:, form].sum(axis=1)


def reference_miss(items, form):
    curves = (small.information, small.right)
    return max(np.abs(summed(c, items, form) - summed(c, items, [8, 9])).max() for c in curves)


# The settings, whether the value is maximised, and the value of a form.
OBJECTIVES = {
    "information": (
        {"theta": THETA, "weights": [1, 2]}, True,
        lambda items, form: summed(small.information, items, form) @ [1, 2],
    ),
    "maximin": (
        {"theta": THETA, "target": [1, 1.5]}, True,
        lambda items, form: (summed(small.information, items, form) / [1, 1.5]).min(),
    ),
    "target": (
        {"theta": THETA, "target": [0.7, 1.0]}, False,
        lambda items, form: np.abs(summed(small.information, items, form) - [0.7, 1.0]).max(),
    ),
    "expected-score": (
        {"theta": THETA, "target": [0.9, 1.8]}, False,
        lambda items, form: np.abs(summed(small.right, items, form) - [0.9, 1.8]).max(),
    ),
    "reference": ({"theta": THETA, "reference": ["I8", "I9"]}, False, reference_miss),
    "minimize": ({"attribute": "seconds"}, False, lambda items, form: items.seconds[form].sum()),
    "maximise": ({"attribute": "seconds"}, True, lambda items, form: items.seconds[form].sum()),
    "TARGET": (
        {"attribute": "seconds", "target": 150}, False,
        lambda items, form: abs(items.seconds[form].sum() - 150),
    ),
}  # fmt: skip


def check_optimum(model, value, maximised, **limits):
    sign = -1 if maximised else 1
    best = small.least_worst_loss(model, lambda form: sign * value(form), **limits)
    if best is None:
        with pytest.raises(InfeasibleError):
            model.assemble(seed=1)
        return
    result = model.assemble(seed=1)
    assert result.status == "optimal"
    assert result.audit.failures == 0
    assert small.within_limits(model, result.tests, limits.get("exempt", ()))
    assert max(sign * value(form) for form in result.tests) == pytest.approx(best, abs=1e-5)
    assert result.objective == pytest.approx(sign * best, abs=1e-5)
    assert result.bound == pytest.approx(sign * best, abs=1e-3)


@pytest.mark.parametrize("forms", [1, 2])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", OBJECTIVES)
def test_objective_equals_enumeration(name, seed, forms):
    settings, maximised, value = OBJECTIVES[name]
    items, model = small.random_model(seed, objective=name, forms=forms, **settings)
    barred = [8, 9] if name == "reference" else []
    check_optimum(model, lambda form: value(items, form), maximised, barred=barred)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "limits",
    [
        {"forms": 3, "max_item_use": 2},
        {"forms": 3, "max_item_use": 3, "max_overlap": 1},
        {"forms": 3, "max_item_use": 3, "max_stimulus_use": 1},
        {"forms": 3},
    ],
    ids=str,
)
def test_limits_equal_enumeration(limits, seed):
    items, model = small.random_model(seed, objective="information", **limits)
    check_optimum(model, lambda form: small.information(items, 0.0)[form].sum(), True)


@pytest.mark.parametrize("seed", range(3))
def test_using_every_item_equals_enumeration(seed):
    items = small.pool(seed, 8)
    model = small.model(
        items,
        [Count("AREA == 'x'", 1, 2)],
        (2, 3),
        objective="information",
        forms=3,
        use_every_item=True,
    )
    check_optimum(model, lambda form: small.information(items, 0.0)[form].sum(), True)


@pytest.mark.parametrize("as_rule", [False, True])
def test_anchors_are_free_of_the_limits(as_rule):
    items = small.pool(4)
    rules, anchors = ([Include('ID == "I2"')], []) if as_rule else ([], ["I2"])
    model = small.model(
        items, rules, objective="information", forms=3, anchors=anchors, max_overlap=0
    )
    check_optimum(model, lambda form: small.information(items, 0.0)[form].sum(), True, exempt=[2])


@pytest.mark.parametrize("forms", [1, 2])
def test_soft_rules_are_paid_for(forms):
    items = small.pool(5)
    rules = [Count("AREA == 'x'", 3, None, weight=0.15), Sum("SECONDS", None, 120, weight=0.004)]

    def value(form):
        lacking = 3 - (items.area[form] == "x").sum()
        over = max(items.seconds[form].sum() - 120, 0)
        return small.information(items, 0.0)[form].sum() - 0.15 * lacking - 0.004 * over

    check_optimum(small.model(items, rules, objective="information", forms=forms), value, True)


CRITERIA = {
    "a-optimal": np.trace,
    "d-optimal": lambda covariance: np.log(np.linalg.det(covariance)),
    "c-optimal": lambda covariance: covariance @ [1, 2, 0] @ [1, 2, 0],
    "as-optimal": lambda covariance: np.trace(covariance[:2, :2]),
    "ds-optimal": lambda covariance: np.log(np.linalg.det(covariance[:2, :2])),
}


@pytest.mark.parametrize(("forms", "bayesian"), [(1, True), (2, True), (1, False)])
@pytest.mark.parametrize("name", CRITERIA)
def test_criterion_of_the_whole_form_equals_enumeration(name, forms, bayesian):
    rng = np.random.default_rng(3)
    slopes = rng.uniform(0.8, 2.5, (9, 1)) * np.eye(3)[np.arange(9) % 3] + rng.uniform(
        0, 0.4, (9, 3)
    )
    items = pd.DataFrame(slopes, columns=["a1", "a2", "a3"]).assign(d=rng.normal(0, 1, 9))
    theta = [[0, 0, 0], [1, -1, 0.5]]
    model = shadowcat.Model(
        items, length=4, assembly={"objective": name, "forms": forms, "theta": theta, "gap": 0},
        selection={"weights": [1, 2, 0], "intentional": [1, 2], "bayesian": bayesian},
    )  # fmt: skip

    def value(form):
        right = 1 / (1 + np.exp(-(theta @ slopes[form].T + items.d.to_numpy()[form])))
        matrices = [(slopes[form].T * p * (1 - p)) @ slopes[form] for p in right]
        prior = np.eye(3) * (1 if bayesian else 1e-6)
        return np.mean([CRITERIA[name](np.linalg.inv(prior + matrix)) for matrix in matrices])

    check_optimum(model, value, False)


@pytest.mark.parametrize("problem", ["science", "reading", "fatigue", "bayes"])
def test_most_information_equals_testdesign(peer, problem):
    model = shadowcat.load(peer / "testdesign" / problem)
    expected = pd.read_csv(peer / "reference/c_static_maxinfo.csv").query("problem == @problem")
    for theta, objective in zip(expected["theta"][::2], expected["objective"][::2], strict=True):
        result = model.with_settings({"assembly": {"theta": theta, "gap": 0}}).assemble(seed=1)
        assert result.objective == pytest.approx(objective, rel=1e-6)
        assert result.audit.failures == 0


def test_passages_reach_the_optimum_that_highs_proves(peer):
    settings = {"assembly": {"theta": [-1, 0, 1], "target": [8, 10, 12]}}
    result = shadowcat.load(peer / "testdesign/reading", settings).assemble(seed=1)
    assert result.objective == pytest.approx(0.269955, abs=1e-5)


def test_parallel_forms_that_use_every_item_aim_at_an_equal_share():
    items = small.pool(2, 8)
    settings = {"objective": "parallel", "use_every_item": True, "match": "information"}
    model = small.model(items, length=4, forms=2, **settings)
    curves = small.information(items, np.linspace(-2, 2, 9))

    def miss(form):
        return np.abs(curves[:, form].sum(axis=1) / (curves.sum(axis=1) / 2) - 1).max()

    check_optimum(model, miss, False)
