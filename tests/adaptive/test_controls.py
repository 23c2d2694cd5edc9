"""Stopping, time, soft rules, refresh and field-test items: each shows the effect it is for."""

import json
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import shadowcat as sc
from models import generate
from tests.support.cases import take
from tests.support.designs import random_design
from tests.support.paths import MODELS

OPEN = {"method": "none"}
ITEMS = generate.science(240)


def test_a_test_stops_at_the_first_precise_score_that_meets_the_blueprint():
    rules = [sc.Count("AREA", 3), sc.Share("FORMAT == 'choice'", 0.5)]
    model = sc.Model(ITEMS, rules, length=[5, 25], stop={"se": 0.36}, exposure=OPEN)
    result = model.simulate(120, seed=1)
    examinees, steps = result.examinees, result.steps
    precise = steps.query("se <= 0.36 and position >= 9").groupby("examinee")["position"].min()
    assert (
        examinees["length"].tolist()
        == precise.reindex(examinees["examinee"], fill_value=25).tolist()
    )
    assert (examinees["reason"] == np.where(examinees["se"] <= 0.36, "precision", "length")).all()
    assert examinees["length"].min() == 9
    assert result.audit.failures == 0


def test_only_lengths_that_the_shares_allow_occur():
    rules = [sc.Share("FORMAT == 'written'", 0.25, 0.25)]
    model = sc.Model(ITEMS, rules, length=[3, 18], stop={"se": 0.4}, exposure=OPEN)
    examinees = model.simulate(80, seed=1).examinees
    assert {8, 16} <= set(examinees["length"]) <= {4, 8, 12, 16}
    assert set(examinees.query("se > 0.4")["reason"]) == {"blueprint"}


def test_stopping_judges_the_reported_error_and_not_the_examinees_own_prior():
    people = pd.DataFrame({"true_theta": np.zeros(20), "prior_mean": 0, "prior_sd": 0.2})
    model = sc.Model(ITEMS, length=[2, 40], stop={"se": 0.35}, exposure=OPEN)
    fair = model.simulate(examinees=people, seed=1).examinees
    own = model.with_settings({"ability.final_prior": "examinee"}).simulate(
        examinees=people, seed=1
    )
    assert fair["se"].max() <= 0.35
    assert fair["length"].min() > 5
    assert set(own.examinees["length"]) == {2}


def test_targets_apply_to_each_dimension_or_to_the_composite():
    model = sc.load(
        MODELS / "abilities", {"blueprint": "", "length": [5, 60], "exposure.method": "none"}
    )
    each = model.with_settings({"stop.se": [0.4, 0.5, 0.6]}).simulate(15, seed=1).examinees
    assert (each[["se_verbal", "se_numerical", "se_spatial"]] <= [0.4, 0.5, 0.6]).all(axis=None)
    whole = model.with_settings({"stop.composite_se": 0.35}).simulate(15, seed=1).examinees
    assert whole["se_composite"].between(0.3, 0.35).all()
    assert whole["se_spatial"].min() > 0.35


@pytest.mark.parametrize("classify", ["interval", "sprt"])
def test_classification_is_quick_far_from_a_cut_and_mostly_right(classify):
    stop = {"cuts": [-0.8, 0.8], "classify": classify, "indifference": 0.4}
    people = pd.DataFrame({"true_theta": np.repeat([-2, 0, 0.8, 2], 40)})
    result = sc.Model(ITEMS, length=[3, 40], stop=stop, exposure=OPEN).simulate(
        examinees=people, seed=1
    )
    by_ability = result.examinees.groupby("true_theta")
    lengths = by_ability["length"].mean()
    assert lengths[2] < 0.6 * lengths[0.8]
    np.testing.assert_allclose(by_ability["category"].mean()[[-2, 0, 2]], [0, 1, 2], atol=0.08)


def test_sprt_stops_when_walds_ratio_crosses_its_bound():
    stop = {"cuts": [0], "classify": "sprt", "indifference": 0.5, "alpha": 0.01, "beta": 0.1}
    model = sc.Model(pd.DataFrame({"b": np.zeros(40)}), length=[1, 40], stop=stop, exposure=OPEN)
    each = np.log(expit(0.5) / expit(-0.5))
    for score, bound in [(1, np.log(0.9 / 0.01)), (0, -np.log(0.1 / 0.99))]:
        session = model.start()
        while not session.done:
            session.answer(session.item, score)
        assert (len(session.steps), session.category) == (np.ceil(bound / each), score)


def test_a_users_rule_stops_a_test_but_never_before_the_blueprint_is_met():
    model = sc.Model(
        ITEMS, [sc.Count("AREA", 2)], length=[1, 20], stop={"rule": lambda session: True}
    )
    session = model.start()
    assert len(take(session, 0, np.random.default_rng(0))) == 6
    assert session.reason == "rule"


def test_speed_is_the_normal_posterior_mean_of_the_log_times():
    model = sc.Model(ITEMS, length=6, time={"limit": 9000, "speed_sd": 0.5})
    session = model.start(seed=1)
    given = ITEMS.set_index("id").loc[take(session, 0, np.random.default_rng(0), seconds=200)]
    weights = given["time_discrimination"] ** 2
    expected = (weights * (given["time_intensity"] - np.log(200))).sum() / (weights.sum() + 4)
    assert session.clock.speed == pytest.approx(expected)


def test_pacing_cuts_the_time_outs_of_slow_examinees_fivefold():
    people = pd.DataFrame({"true_theta": np.linspace(-2, 2, 120), "true_speed": -0.35})
    model = sc.load(MODELS / "science", {"time.limit": 3000})
    rushed = model.with_settings({"time.pace": False}).simulate(examinees=people, seed=1)
    paced = model.simulate(examinees=people, seed=1)
    late = rushed.examinees.query("reason == 'time-out'")
    assert len(late) >= 40
    assert (late["length"] < 30).all() and (late["seconds"] >= 3000).all()
    assert paced.summary["stop_reasons"].get("time-out", 0) <= len(late) / 5
    assert paced.audit.failures == rushed.audit.failures == 0


def test_a_soft_rule_gives_way_by_its_weight_and_its_shortfall_is_reported():
    def shortfall(weight):
        rules = [sc.Count("A < 0.8", 5, weight=weight, name="weak")]
        result = sc.Model(ITEMS, rules, length=10, exposure=OPEN).simulate(10, seed=1)
        weak = (
            result.steps["item"]
            .isin(ITEMS.query("a < 0.8")["id"])
            .groupby(result.steps["examinee"])
        )
        assert result.audit.failures == 0
        assert result.rules["mean_shortfall"][1] == pytest.approx((5 - weak.sum()).clip(0).mean())
        return result.rules["mean_shortfall"][1]

    assert shortfall(0.001) > 4
    assert shortfall(10) == 0


def test_rotation_visits_each_content_area_in_turn():
    model = sc.Model(ITEMS, [sc.Count("AREA", 4, 4)], length=12, selection={"rotate": "area"})
    areas = model.simulate(10, seed=1).steps["item"].map(ITEMS.set_index("id")["area"])
    assert all(len(set(turn)) == 3 for turn in areas.to_numpy().reshape(-1, 3))


@pytest.mark.parametrize(
    ("refresh", "expected"),
    [("always", [*range(1, 11)]), ("never", [1]), (4, [1, 5, 9]), ([3, 8], [1, 3, 8])],
)
def test_the_shadow_test_is_made_anew_only_at_the_positions_asked(refresh, expected):
    planned = []

    def watched(pool, belief):
        planned.append(len(belief.items) + 1)
        return pool.information(belief.theta.item())

    model = sc.Model(ITEMS, length=10, selection={"criterion": watched, "refresh": refresh})
    take(model.start(seed=1), 1, np.random.default_rng(0))
    assert planned == expected


def test_refresh_can_follow_passages_or_changes_in_the_estimate():
    def remade(model):
        session, shadows = model.start(seed=1), []
        while not session.done:
            shadows.append(session.shadow)
            session.answer(session.item, len(shadows) % 2)
        return session, [at for at in range(1, len(shadows)) if shadows[at] is not shadows[at - 1]]

    model = sc.load(MODELS / "reading", {"selection.refresh": "passage"})
    session, positions = remade(model)
    owners = model.pool.passages.of_item[session.belief.items]
    assert positions == (np.flatnonzero(np.diff(owners)) + 1).tolist()
    session, positions = remade(
        sc.Model(ITEMS, length=20, selection={"refresh": "change", "refresh_change": 0.3})
    )
    last, expected = 0.0, []
    for at, step in enumerate(session.steps[:-1], 1):
        if abs(step.estimate.theta - last) > 0.3:
            last, expected = step.estimate.theta, [*expected, at]
    assert positions == expected != []


def test_field_test_items_are_spread_evenly_and_leave_the_scored_test_alone():
    trial = pd.DataFrame({"id": [f"N{at}" for at in range(10)]})
    plain = sc.Model(ITEMS, [sc.Count("AREA", 3, 5)], length=12)
    seeded = plain.with_settings({"field_test": {"items": trial, "count": 2, "positions": [4, 9]}})
    result, before = seeded.simulate(100, seed=1), plain.simulate(100, seed=1)
    field = result.steps[~result.steps["scored"]]
    assert (field.groupby("examinee")["item"].nunique() == 2).all() and len(field) == 200
    assert set(field["position"]) == set(range(4, 10))
    assert set(result.field_items["count"]) == {20}
    pd.testing.assert_frame_equal(result.examinees, before.examinees)
    rescored = seeded.score(result.steps[["examinee", "item", "score"]]).examinees
    np.testing.assert_allclose(rescored["theta"], result.examinees["theta"])


def test_field_test_items_respect_enemies_and_passages():
    model = sc.load(MODELS / "reading")
    items = pd.read_csv(MODELS / "reading/items.csv")
    popular = model.simulate(20, seed=1).items.nlargest(30, "count")["item"].tolist()
    home = items.set_index("id")["stid"][popular[0]]
    trial = pd.DataFrame(
        {"id": ["A", "B", "C", "N1", "N2", "OWN"], "stid": ["", "", "", "NEW", "NEW", home],
         "enemies": [", ".join(popular[:10]), "", "", "", "", ""]}
    )  # fmt: skip
    seeded = model.with_settings({"field_test": {"items": trial, "count": 3, "positions": [2, 26]}})
    result = seeded.with_rules(sc.Enemies("ID %in% c('B', 'C')")).simulate(40, seed=1)
    owner = pd.concat([items, trial]).set_index("id")["stid"]
    for _, steps in result.steps.groupby("examinee"):
        test = steps["item"].tolist()
        runs = [name for name, _ in groupby(owner[item] or item for item in test)]
        assert len(runs) == len(set(runs))
        assert not ("A" in test and set(test) & set(popular[:10]))
        assert not {"B", "C"} <= set(test)
        assert ("N1" in test) == ("N2" in test)
        assert "OWN" not in test or (owner[test] == home).sum() > 4
        assert steps["position"][~steps["scored"]].between(2, 26).all()
    assert result.field_items["count"].min() > 0
    assert result.audit.failures == 0


@pytest.mark.parametrize("seed", range(120))
def test_any_mix_of_controls_keeps_every_hard_rule(seed):
    model = random_design(seed)
    result = model.simulate(6, seed=seed)
    assert result.summary["tests_breaking_rules"] == 0
    finished = result.examinees.query("reason != 'time-out'")
    assert finished["length"].between(*model.blueprint.lengths).all()
    assert not result.steps.duplicated(["examinee", "item"]).any()


@pytest.mark.parametrize("seed", range(40))
def test_a_session_saved_and_resumed_at_every_step_goes_on_as_before(seed):
    model = random_design(seed).with_settings({"solver.gap": 0})
    unbroken = sc.Session(model.design, model.ledger.copy(), seed)
    session, rng = model.start(seed=seed), np.random.default_rng(seed)
    while not session.done:
        counts = model.ledger.given.copy()
        resumed = sc.Session.resume(
            model.design, model.ledger, json.loads(json.dumps(session.state()))
        )
        assert (resumed.item, resumed.position, resumed.state()) == (
            session.item,
            session.position,
            session.state(),
        )
        np.testing.assert_array_equal(model.ledger.given, counts)
        np.testing.assert_allclose(resumed.estimate.vector, session.estimate.vector, atol=1e-5)
        assert resumed.item == unbroken.item
        session, score = resumed, int(rng.integers(2))
        session.answer(session.item, score, 20)
        unbroken.answer(unbroken.item, score, 20)
    assert session.reason == unbroken.reason
    assert model.audit([[step.item for step in session.steps if step.scored]]).failures == 0
    assert sc.Session.resume(model.design, model.ledger, session.state()).reason == session.reason


@pytest.mark.parametrize("seed", [0, 2])
def test_passing_over_items_of_passages_goes_on_as_before_after_a_resume(seed):
    settings = {"solver.gap": 0, "exposure.method": "randomesque", "selection.refresh": "passage"}
    model, rng = sc.load(MODELS / "reading", settings), np.random.default_rng(seed)
    unbroken, session = (sc.Session(model.design, model.ledger.copy(), seed) for _ in range(2))
    while not unbroken.done:
        session = sc.Session.resume(model.design, session.ledger, session.state())
        assert session.item == unbroken.item
        score = int(rng.integers(2))
        session.answer(session.item, score)
        unbroken.answer(unbroken.item, score)


def test_a_test_of_passages_grows_when_the_target_needs_it():
    settings = {"length": [20, 30], "stop.se": 0.25, "exposure.method": "none"}
    far = sc.load(MODELS / "reading", settings).simulate(4, seed=1)
    near = sc.load(MODELS / "reading", settings | {"stop.se": 0.5}).simulate(4, seed=1)
    assert far.examinees["length"].min() >= 28
    assert near.examinees["length"].median() == 20
    assert far.audit.failures == 0


def test_pacing_does_not_depend_on_the_unit_of_time():
    def items_given(unit):
        items = ITEMS.assign(time_intensity=ITEMS["time_intensity"] - np.log(unit))
        model = sc.Model(
            items, length=8, time={"limit": 560 / unit}, solver={"gap": 0}, exposure=OPEN
        )
        return model.simulate(5, seed=1).steps["item"].tolist()

    assert items_given(1) == items_given(20)


def test_compared_designs_each_use_their_own_covariate_priors():
    rng, model = np.random.default_rng(0), sc.Model(ITEMS, length=4, exposure=OPEN)
    people = pd.DataFrame({"examinee": range(150), "x": rng.normal(size=150)})
    people["true_theta"] = people["x"] + rng.normal(0, 0.2, 150)
    past = model.simulate(examinees=people, seed=1).steps[["examinee", "item", "score"]]
    fitted = model.fit_prior(past, ["x"], examinees=people).tables["regression"]
    informed = {"ability.regression": fitted, "ability.final_prior": "examinee"}
    designs = model.compare(
        designs={"plain": {}, "informed": informed}, examinees=people, seed=2
    ).designs
    assert designs["rmse"][1] < 0.7 * designs["rmse"][0]


def test_an_error_in_a_users_rule_ends_the_session_without_counting_an_answer_twice():
    session = sc.Model(ITEMS, length=[1, 5], stop={"rule": lambda session: 1 / 0}).start()
    with pytest.raises(ZeroDivisionError):
        session.answer(session.item, 1)
    assert (session.reason, len(session.steps)) == ("error", 1)


def test_a_resumed_session_keeps_avoiding_excluded_items_between_refreshes():
    model = sc.Model(
        ITEMS,
        length=6,
        selection={"refresh": "never"},
        exposure={"method": "randomesque", "max_rate": 1},
    )
    best = np.array(model.pool.ids)[np.argsort(-model.pool.information(0.0))[:30]].tolist()
    session = model.start(seed=1, exclude=best)
    while not session.done:
        assert session.item not in best
        session = sc.Session.resume(
            model.design, model.ledger, json.loads(json.dumps(session.state()))
        )
        session.answer(session.item, 1, np.int64(3))
