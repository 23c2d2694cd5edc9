"""Fixed and parallel forms, against enumeration and a peer's values."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import shadowcat
from models import generate
from shadowcat import Count, Enemies, Include, InfeasibleError, InputError, Order, PerStimulus, Sum
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.neighbourhood_search import NeighbourhoodSearch
from shadowcat.assembly.specification import Specification
from shadowcat.assembly.swaps import nearest_moves
from tests.support import small_batches as small
from tests.support.paths import MODELS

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


def test_an_anchor_brings_its_passage_into_every_form():
    model = shadowcat.load(MODELS / "reading", {"assembly": {"forms": 3, "anchors": "RD0002"}})
    result = model.with_settings({"assembly.gap": 0.3}).assemble(seed=1)
    uses = result.forms.groupby("stimulus")["form"].nunique()
    assert result.audit.failures == 0
    assert (result.forms["item"] == "RD0002").sum() == uses.pop("P01") == 3
    assert uses.max() == 1


@pytest.mark.parametrize("forms", [1, 2])
def test_soft_rules_are_paid_for(forms):
    items = small.pool(5)
    rules = [Count("AREA == 'x'", 3, None, weight=0.15), Sum("SECONDS", None, 120, weight=0.004)]

    def value(form):
        lacking, over = 3 - (items.area[form] == "x").sum(), max(items.seconds[form].sum() - 120, 0)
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


def test_a_pool_without_parameters_is_shared_out_evenly(peer):
    items = pd.read_csv(peer / "vera/items.csv")
    settings = {"forms": 8, "use_every_item": True, "attribute": "time", "gap": 0.05}
    model = shadowcat.Model(
        items, [Enemies("EXCLUSIONS")], length=(8, 12),
        assembly=settings | {"target": items["time"].sum() / 8},
    )  # fmt: skip
    result = model.assemble(seed=1)
    times = result.forms.merge(items, on="item").groupby("form")["time"].sum()
    assert sorted(result.forms["item"]) == sorted(items["item"])
    assert result.audit.failures == 0
    assert times.to_numpy() == pytest.approx(times.mean(), rel=0.051)


def test_science_cannot_give_two_disjoint_forms(peer):
    with pytest.raises(InfeasibleError, match=r"(?s)C7.*C18.*C19.*max_item_use.*SC00421") as caught:
        shadowcat.load(peer / "testdesign/science", {"assembly.forms": 2}).assemble(seed=1)
    assert "C34" not in str(caught.value)


@pytest.mark.parametrize("seed", range(4))
def test_every_step_of_the_search_keeps_every_rule_and_limit(seed):
    rules = [
        Count("AREA", 3, 5), Sum("SECONDS", 800, 840), Enemies("ENEMIES"), Order("DEPTH"),
        Count("FORMAT == 'written'", 2, None, weight=0.01),
    ]  # fmt: skip
    limits = [{}, {"max_item_use": 2, "max_overlap": 2}][seed % 2]
    goal = {"theta": THETA, "target": [2, 3]} if seed < 2 else {"objective": "maximin"}
    model = shadowcat.Model(
        generate.science(120, seed), rules, length=(11, 13), assembly={"forms": 4} | limits | goal
    )
    spec = Specification(model.pool, model.settings.assembly, model.settings)
    batch = Batch.of(model.blueprint, spec)
    steps = []

    def check(point):
        tests = [sorted(np.flatnonzero(f), key=model.blueprint.ranks.item) for f in search.forms]
        steps.append(search.losses.max())
        assert model.audit([[model.pool.ids[at] for at in t] for t in tests]).failures == 0
        assert small.within_limits(model, tests)
        assert search.losses == pytest.approx(batch.losses(search.forms))
        if len(steps) == 30:
            raise KeyboardInterrupt

    rng = np.random.default_rng(seed)
    search = NeighbourhoodSearch(batch, spec.gap, Budget(60, check), rng, solver=None)
    assert search.run().loss == min(steps) < steps[0]


def test_swaps_come_close_to_a_target_and_a_seed_repeats_them():
    settings = {"forms": 4, "theta": [-2, -1, 0, 1, 2], "target": [2, 5, 8, 8, 4], "gap": 0.005}
    model = shadowcat.load(MODELS / "science", {"assembly": settings})
    result = model.assemble(seed=3)
    curves = [model.pool.information(settings["theta"])[:, t].sum(axis=1) for t in result.tests]
    assert np.abs(np.array(curves) - settings["target"]).max() <= 0.005 * 5.4
    assert result.forms["item"].is_unique
    assert result.forms.equals(model.assemble(seed=3).forms)


def test_six_parallel_forms_match_across_the_range():
    """This pool has an item with a spike at −1, which a form must evict to get within the gap."""
    model = shadowcat.load(MODELS / "science", {"assembly": {"forms": 6, "objective": "parallel"}})
    result, theta = model.assemble(seed=2), np.linspace(-2, 2, 17)
    information, scores = (
        np.array([measure(theta[:, None])[:, test].sum(axis=1) for test in result.tests])
        for measure in (model.pool.bank.information, model.pool.bank.expected_scores)
    )
    spread = (1 - information.min(axis=0) / information.max(axis=0)).max()
    assert (result.status, result.audit.failures) == ("optimal", 0)
    assert result.summary["information_spread"] == pytest.approx(spread)
    assert result.summary["expected_score_range"] == pytest.approx(np.ptp(scores, axis=0).max())
    assert spread < 0.05
    assert np.ptp(scores, axis=0).max() < 1
    # No six forms have more at the mean than the pool's 180 best items there.
    assert information[:, 8].sum() > 0.8 * np.sort(model.pool.information(0.0))[-180:].sum()


def test_parallel_forms_that_use_every_item_aim_at_an_equal_share():
    items = small.pool(2, 8)
    settings = {"objective": "parallel", "use_every_item": True, "match": "information"}
    model = small.model(items, length=4, forms=2, **settings)
    curves = small.information(items, np.linspace(-2, 2, 9))

    def miss(form):
        return np.abs(curves[:, form].sum(axis=1) / (curves.sum(axis=1) / 2) - 1).max()

    check_optimum(model, miss, False)


def test_four_swaps_are_found_among_millions():
    rng = np.random.default_rng(0)
    shifts = rng.normal(size=(60, 5))
    wanted = shifts[[3, 17, 29, 44]].sum(axis=0)
    assert sorted(nearest_moves(shifts, wanted, 4, rng, 3600, 20)[0]) == [3, 17, 29, 44]


def test_forms_come_in_delivery_order():
    items, stimuli = generate.reading(12)
    rules = [PerStimulus(3, 5), Order("WORDS", unit="stimulus"), Order("A")]
    model = shadowcat.Model(
        items.sample(frac=1, random_state=0), rules, stimuli=stimuli, length=12,
        assembly={"forms": 2, "gap": 0.2},
    )  # fmt: skip
    forms = model.assemble(seed=1).forms.merge(items, left_on="item", right_on="id")
    for _, form in forms.merge(stimuli).groupby("form"):
        assert form.sort_values(["words", "a"])["position"].tolist() == list(range(1, 13))


def test_ctrl_c_keeps_the_best_so_far_and_says_so():
    model, seen = shadowcat.load(MODELS / "science", {"assembly": {"forms": 5, "theta": 0}}), []

    def impatient(point):
        seen.append(point.value)
        if len(seen) == 12:
            raise KeyboardInterrupt

    result = model.assemble(seed=1, progress=impatient)
    assert (result.summary["status"], result.summary["stopped"]) == ("feasible", "interrupted")
    assert seen == sorted(seen)
    assert seen[0] < result.objective == seen[-1] < result.bound
    assert result.gap == pytest.approx(result.bound / result.objective - 1)
    assert result.audit.failures == 0


def test_a_search_stalls_only_after_its_patience_and_half_its_effort():
    budget = Budget(60)
    for effort, value, stalled in [(0, 9, 0), (300, 5, 0), (550, 4.95, 0), (650, 4.91, 1)]:
        budget.spend(effort - budget.effort)
        budget.record(value, 0, min_gain=0.1)
        assert budget.stalled(100) == stalled


def test_a_limit_on_overlap_lifts_the_default_limit_on_use():
    result = small.model(small.pool(1), forms=5, max_overlap=1, gap=0.3).assemble(seed=1)
    shared = [len(set(one) & set(other)) for one, other in combinations(result.tests, 2)]
    assert result.overlap["shared_items"].tolist() == shared
    assert max(shared) == 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"forms": 2, "use_every_item": True}, "cannot hold all 10 items.*room for 6"),
        ({"forms": 40, "max_overlap": 0}, "max_item_use"),
        ({"forms": 3, "max_overlap": 1, "length": 6}, "max_overlap = 1.*\n.*at least 3"),
        ({"anchors": ["I1", "I2", "I3", "I4"]}, "assembly.anchors"),
        ({"forms": 3, "reference": ["I1", "I2"]}, "assembly.reference"),
    ],
)
def test_conflicts_name_the_setting(settings, words):
    with pytest.raises(InfeasibleError, match=words):
        small.model(small.pool(0), **settings).assemble(seed=1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"objective": "target"}, "needs assembly.target"),
        ({"objective": "targte"}, "write 'target'"),
        ({"target": [1, 2]}, "at which abilities"),
        ({"target": [1, 2], "theta": [0]}, "has 2 numbers, and assembly.theta has 1"),
        ({"objective": "maximin", "theta": [0, 1], "target": [1, 0]}, "give numbers from"),
        ({"theta": [[0, 1]]}, "pool has 1 dimension"),
        ({"theta": []}, "assembly.theta cannot be"),
        ({"weights": -1}, "give numbers from"),
        ({"attribute": "seconds"}, "what to do with it"),
        ({"attribute": "secs", "objective": "minimise"}, "SECONDS"),
        ({"attribute": "area", "objective": "minimise"}, "holds text"),
        ({"attribute": "seconds", "objective": "maximin"}, "no use for assembly.attribute"),
        ({"anchors": ["I77"]}, "assembly.anchors: the pool has no item 'I77'"),
        ({"objective": "c-optimal"}, "needs selection.weights"),
        ({"forms": 501}, "less than or equal to 500"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(InputError, match=words):
        small.model(small.pool(0), **settings).assemble()
