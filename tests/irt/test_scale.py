"""The reporting scale, and parameters that are given on it."""

from decimal import ROUND_FLOOR, Decimal

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from models import generate
from shadowcat.irt.scale import Scale
from tests.support.cases import mixed_items, take

ITEMS = generate.science(120)
SCALE = {"slope": 100, "intercept": 500, "step": 10, "lowest": 400, "highest": 600}
LEVELS = {"cuts": [450, 545], "levels": ["below", "meets", "exceeds"]}


def test_scores_are_rounded_half_up_then_bounded_and_reaching_a_cut_passes_it():
    scale = Scale(**SCALE, **LEVELS)
    for thousandths in range(-1200, 1200, 5):
        exact = 500 + Decimal(thousandths) / 10
        rounded = 10 * (exact / 10 + Decimal("0.5")).to_integral_value(ROUND_FLOOR)
        expected = min(max(rounded, 400), 600)
        reported = scale.report(thousandths / 1000, 0.3)
        assert (reported.scale_score, reported.scale_se) == (expected, 30)
        assert reported.level == LEVELS["levels"][(expected >= 450) + (expected >= 545)]
    assert scale.ability_cuts == pytest.approx([-0.55, 0.45])
    assert Scale(10, 50, step=0.1).score(0.333) == 53.3


def test_simulate_score_and_a_session_report_alike(run, tmp_path):
    model = sc.Model(ITEMS, length=8, scale=SCALE | LEVELS, scoring={"subscores": "area"})
    result = model.simulate(25, seed=1)
    table = result.examinees
    expected = (np.floor(table["theta"] * 10 + 0.5) * 10 + 500).clip(400, 600)
    assert table["scale_score"].tolist() == expected.tolist()
    assert table["category"].tolist() == np.searchsorted([450, 545], expected, "right").tolist()
    sc.save(result, tmp_path / "out")
    scored = model.score(tmp_path / "out/steps.csv").examinees.drop(columns="examinee")
    assert {"scale_se", "level", "subscore_life", "subscore_scale_se_life"} < set(scored)
    pd.testing.assert_frame_equal(scored, table[scored.columns])
    session = model.start(1)
    assert (session.result.status, session.result.scale_score) == ("open", None)
    take(session, 2, np.random.default_rng(0))
    assert (session.result.scale_score, session.result.level) == (600, "exceeds")


def test_a_subscore_is_the_score_of_its_own_items():
    model = sc.Model(ITEMS, length=6, scoring={"subscores": "AREA"}, ability={"final": "wle"})
    answers = pd.DataFrame([np.arange(6) % 2], columns=ITEMS.query("area != 'life'")["id"][:6])
    row = model.score(answers).examinees.iloc[0]
    assert np.isnan(row["subscore_life"])
    for area in ("earth", "physical"):
        own = answers.filter(ITEMS["id"][ITEMS["area"] == area])
        alone = model.score(own).examinees.iloc[0]
        assert (row[f"subscore_{area}"], row[f"subscore_se_{area}"]) == (alone.theta, alone.se)


def test_each_dimension_and_the_composite_have_a_scale_of_their_own():
    scale = {"slope": [10, 15], "intercept": [50, 100], "cuts": [[50], [90, 110]]}
    scale["composite"] = {"slope": 100, "intercept": 500, "step": 1, "cuts": [500]}
    model = sc.Model(mixed_items(60, 2), length=8, scale=scale, selection={"weights": [0.5, 0.5]})
    result = model.simulate(12, seed=1)
    table = result.examinees
    assert table["scale_score_2"].tolist() == pytest.approx(100 + 15 * table["theta_2"])
    assert table["scale_se_composite"].tolist() == pytest.approx(100 * table["se_composite"])
    assert (table["level_1"] == "from 50").tolist() == (table["theta_1"] >= 0).tolist()
    assert table["category"].tolist() == (table["scale_score_composite"] >= 500).tolist()
    assert result.classification["score"].tolist() == ["1", "2", "2", "2", "composite"]


@pytest.mark.parametrize("classify", ["interval", "sprt"])
def test_a_test_stops_on_the_scales_cuts_only_if_asked_and_as_on_their_abilities(classify):
    def lengths(**settings):
        return sc.Model(ITEMS, length=[3, 20], **settings).simulate(12, seed=1).examinees["length"]

    scale = SCALE | {"cuts": [545]}
    stopped = lengths(scale=scale, stop={"classify": classify})
    assert stopped.tolist() == lengths(stop={"classify": classify, "cuts": [0.45]}).tolist()
    assert stopped.min() < 20 == lengths(scale=scale).min()


def in_points(items):
    located = {name: 500 + 100 * items[name] for name in ("b", "b1", "b2") if name in items}
    return items.assign(**located, **({"a": items["a"] / 100} if "a" in items else {}))


@pytest.mark.parametrize("kind", ["mixed", "rasch"])
def test_parameters_on_the_scale_give_the_same_items_and_errors(kind):
    items = ITEMS if kind == "mixed" else ITEMS[["id", "b"]].dropna()
    errors = {"se_b": 0.1} | ({"se_a": 0.05} if kind == "mixed" else {})
    errors = {name: np.where(items["b"].isna(), 0, size) for name, size in errors.items()}
    usual = sc.Model(items.assign(**errors), length=5).pool.bank
    errors = {name: size * (100 if name == "se_b" else 0.01) for name, size in errors.items()}
    on_scale = in_points(items).assign(**errors)
    bank = sc.Model(on_scale, length=5, scale=SCALE, pool={"on_scale": True}).pool.bank
    np.testing.assert_allclose(bank.parameter_rows, usual.parameter_rows, atol=1e-9)
    np.testing.assert_allclose(bank.error_covariance, usual.error_covariance, atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [{"stop": {"classify": "sprt"}}, {"selection": {"refresh": "change"}}],
    ids=["indifference", "refresh_change"],
)
def test_defaults_in_units_of_ability_follow_the_prior(settings):
    def given(items, mean, deviation):
        ability = {"prior_mean": mean, "prior_covariance": deviation**2}
        stop = settings.get("stop", {}) | {"cuts": [mean]}
        more = settings | {"stop": stop, "ability": ability, "solver": {"gap": 0}}
        model = sc.Model(items, length=[8, 20], exposure={"method": "none"}, **more)
        return model.simulate(10, seed=1).steps["item"].tolist()

    assert given(in_points(ITEMS), 500, 100) == given(ITEMS, 0, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scale": SCALE | {"cuts": [700]}}, "up to its highest"),
        ({"scale": SCALE | {"cuts": [500], "levels": ["pass"]}}, "1 name for 1 cut"),
        ({"scale": {"slope": 100, "intercept": 5000, "cuts": [0.5]}}, "as scores on the scale"),
        ({"scale": SCALE, "stop": {"cuts": [550]}}, "stop.cuts is in units of ability"),
        ({"scale": SCALE | LEVELS, "stop": {"cuts": [0]}}, "both stop.cuts and the scale"),
        ({"scale": {"slope": [1, 2]}}, "2 entries, and the pool 1 dimension"),
        ({"scale": {"slope": -10}}, "scale.slope cannot be"),
        ({"scale": {"lowest": 9, "highest": 1}}, "not below"),
        ({"scale": {"composite": {"slope": 2}}}, "set selection.weights"),
        ({"pool": {"on_scale": True}}, "there is no scale"),
        ({"pool": {"on_scale": True}, "scale": SCALE}, "per point of the scale"),
        ({"scoring": {"subscores": "aera"}}, "AREA"),
        ({"scoring": {"subscores": "id"}}, "120 values"),
        ({"scoring": {"min_answers": 9}}, "no test has more than 5 items"),
    ],
)
def test_what_would_give_wrong_scores_is_refused(settings, message):
    with pytest.raises(sc.InputError, match=message):
        sc.Model(ITEMS, length=5, **settings).check()


@pytest.mark.parametrize("step", [1 / 3, 1 / 7, 0.1, 100 / 3, 1e-3 / 3])
def test_a_score_on_a_cut_reaches_it_whatever_digits_the_step_has(step):
    for steps in range(-30, 30):
        for cut in (steps * step, (steps - 1) * step + step, round(steps * step, 9)):
            scale = Scale(step=step, cuts=(cut,))
            assert [scale.category((steps + off) * step) for off in (-0.51, -0.49, 0)] == [0, 1, 1]
            assert scale.ability_cuts == pytest.approx([(steps - 0.5) * step])
