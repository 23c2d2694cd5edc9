"""Anchors that have drifted, and calibrated items joining the pool."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

import shadowcat
from benchmarks.mixed_calibration import (
    MIXTURE,
    anchor_trial,
    answers_to,
    bank_of,
    items_of,
    made_easier,
)
from shadowcat import calibrate

THETA = np.linspace(-2, 2, 5)[:, None]


def test_three_drifted_anchors_of_32_are_freed_and_leave_no_bias():
    found, false, bias = np.array([anchor_trial(seed, 32, 3, 1000) for seed in range(6)]).T
    assert (found == 3).all()
    assert false.sum() <= 1
    assert abs(bias.mean()) < 0.03
    assert anchor_trial(0, 32, 3, 1000, keep_anchors=True)[2] > bias[0] + 0.08


@pytest.mark.parametrize(
    ("drifted", "case"),
    [
        (1, {"anchors": 3}),
        (4, {"anchors": 10, "models": MIXTURE}),
        (2, {"anchors": 80, "length": 12, "models": ("3PL", "2PL")}),
    ],
)
def test_few_anchors_many_drifted_and_adaptive_tests(drifted, case):
    assert anchor_trial(0, drifted=drifted, people=800, **case)[:2] == (drifted, 0)
    assert anchor_trial(1, drifted=0, people=800, **case)[:2] == (0, 0)


def drifting(anchors, logits, people=1000, **errors):
    rng = np.random.default_rng(0)
    items = items_of(rng, anchors + 3, ["2PL"])
    answers = answers_to(rng, made_easier(items, [0], logits), rng.normal(size=people))
    return answers, shadowcat.Model(items[:anchors].assign(**errors), length=1), items


@pytest.mark.parametrize("keep", [False, True])
def test_the_displacement_is_reported_whether_or_not_the_anchor_is_kept(keep):
    answers, fixed, items = drifting(8, -1.5)
    result = calibrate(answers, model="2PL", fixed=fixed, keep_anchors=keep, method="mode")
    anchors = result.anchors
    truth = np.eye(8)[0] * 1.5 / items["a"][0]
    assert (np.abs(anchors["displacement"] - truth) < 3 * anchors["se_displacement"]).all()
    assert anchors["status"].tolist() == ["drifted" if keep else "freed"] + ["fixed"] * 7
    assert len(result.items) == 4 - keep
    assert f"{'still fixed' if keep else 'estimated anew'}: I0 (+" in result.page().notes[0]


def test_a_freed_anchor_keeps_its_model_whatever_that_is():
    rng = np.random.default_rng(0)
    items = items_of(rng, 15, ["4PL", "1PL", "PC", "3PNO", "2PL"])
    items["u"] = np.where(items["model"] == "4PL", 0.95, 1)
    items.loc[4, "a"] = -1.2
    truth = made_easier(items, range(5), -1.5)
    answers = answers_to(rng, truth, rng.normal(size=1500))
    result = calibrate(answers, fixed=shadowcat.Model(items[:14], length=1), method="mode")
    freed = result.items[1:]
    assert freed["model"].tolist() == items["model"][:5].tolist()
    gaps = bank_of(freed).probabilities(THETA) - bank_of(truth[:5]).probabilities(THETA)
    assert np.abs(gaps).mean(axis=(0, 1)).max() < 0.03
    assert not result.obstacles


@pytest.mark.parametrize(("method", "ratio"), [("mode", 0), ("mode", 2.5), ("sampler", -1)])
def test_an_anchor_whose_slope_alone_has_changed_is_freed(method, ratio):
    rng = np.random.default_rng(0)
    items = items_of(rng, 12, ["2PL"])
    items.loc[0, ["a", "b"]] = -1.0, 0.0
    truth = items.assign(a=items["a"] * [ratio + 1e-3, *[1] * 11])
    answers = answers_to(rng, truth, rng.normal(size=1500))
    fixed = shadowcat.Model(items[:7], length=1)
    options = {"method": method, "chains": 1, "draws": 50, "warmup": 50, "seed": 1}
    result = calibrate(answers, model="2PL", fixed=fixed, **options)
    assert result.freed == ["I0"]
    assert result.anchors["slope_ratio"].tolist() == pytest.approx([ratio, *[1] * 6], abs=0.35)
    assert result.items["a"].iloc[-1] == pytest.approx(-ratio, abs=0.4)
    assert result.groups["sd"].item() == pytest.approx(1, abs=0.08)


def test_of_two_anchors_that_disagree_neither_is_freed():
    answers, fixed, _ = drifting(2, 1.5)
    result = calibrate(answers, fixed=fixed, method="mode")
    assert result.anchors["status"].tolist() == ["drifted"] * 2


def test_a_move_within_the_anchors_own_error_is_no_drift():
    for error, freed in [(0.01, ["I0"]), (0.4, [])]:
        answers, fixed, _ = drifting(8, 0.8, se_a=0.05, se_b=error)
        assert calibrate(answers, fixed=fixed, method="mode").freed == freed


def test_a_groups_only_anchors_stay_fixed_though_they_disagree():
    answers, fixed, _ = drifting(8, 2.5, people=2000)
    forms = [answers[:1000].loc[:, "I2":"I8"], answers[1000:][["I0", "I1", "I9", "I10"]]]
    table = pd.concat(forms).assign(form=np.arange(2000) // 1000)
    result = calibrate(table, fixed=fixed, group="form", method="mode")
    assert result.anchors["status"].tolist() == ["drifted"] * 2 + ["fixed"] * 6


def in_points(items):
    """On the scale 900 + 100 θ, where some difficulties pass 1,000."""
    steps = 900 + 100 * items.filter(regex=r"^b\d*$")
    return items.assign(a=(items["a"] / 100).where(items["model"] != "1PL"), **steps)


def by_position(items):
    rows = items[["a", "b", "b1", "b2", "b3", "c"]].replace(0, np.nan)
    rows.loc[items["model"] == "1PL", "a"] = np.nan
    packed = pd.DataFrame([dict(enumerate(row.dropna())) for _, row in rows.iterrows()])
    return items[["id", "model"]].join(packed.rename(columns=lambda at: f"PAR{at + 1}"))


SCALE = {"scale": {"slope": 100, "intercept": 900}}
LAYOUTS = {
    "plain": (lambda items: items, {}, {}),
    "scaling": (lambda items: items.assign(a=items["a"] / 1.7), {"scaling": 1.7}, {}),
    "own scaling": (lambda items: items.assign(a=items["a"] / 1.7, scaling=1.7), {}, {}),
    "on scale": (in_points, {"on_scale": True}, SCALE),
    "by position": (by_position, {"attributes": "areas.csv", "where": "AREA == 'x'"}, {}),
    "where": (lambda items: items.assign(area="x"), {"where": "AREA == 'x'"}, {}),
    "errors apart": (lambda items: items, {"standard_errors": "errors.csv"}, {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_new_items_and_freed_anchors_join_the_pool_by_their_files_name(run, layout):
    rng = np.random.default_rng(1)
    items = items_of(rng, 21, ["2PL", "GR", "3PL", "GPC", "2PL", "GR", "1PL"])
    truth = made_easier(items, [1, 2], 2)
    answers_to(rng, truth, rng.normal(0.3, 1.1, 1200)).to_csv("answers.csv", index=False)
    written, pool, sections = LAYOUTS[layout]
    written(items[:14]).to_csv("old.csv", index=False)
    items[:14][["id"]].assign(area="x").to_csv("areas.csv", index=False)
    items[:14][["id"]].assign(a=0.02, b=0.02).to_csv("errors.csv", index=False)
    items[14:][["id", "model"]].assign(area="x").to_csv("new.csv", index=False)
    settings = {"length": 5, "pool": {"items": "old.csv", **pool}, **sections}
    Path("model.toml").write_text(tomli_w.dumps(settings))

    options = {"fixed": "model.toml", "items": "new.csv", "method": "mode"}
    result = calibrate("answers.csv", **options)
    shadowcat.save(result, "field")

    assert result.freed == ["I1", "I2"]
    assert not result.obstacles
    model = shadowcat.load("model.toml", {"pool.items": ["old.csv", "field/items.csv"]})
    assert model.pool.ids == tuple(items["id"])
    gaps = model.pool.bank.probabilities(THETA) - bank_of(truth).probabilities(THETA)
    assert np.abs(gaps).mean(axis=(0, 1)).max() < 0.03
    assert np.abs(gaps[..., [0, *range(3, 14)]]).max() < 1e-9
    assert not any(column.conflicts for column in model.pool.attributes.values())
    assert model.pool.bank.error_covariance[1, 0, 0] ** 0.5 == pytest.approx(0.08, abs=0.05)
    part = model.with_items(np.arange(21) % 2 == 1, "odd")
    assert part.pool.bank.slopes == pytest.approx(model.pool.bank.slopes[1::2])


def test_the_last_of_several_recalibrations_counts_and_one_file_cannot_hold_two():
    old = pd.DataFrame({"id": list("ABC"), "a": 1.0, "b": 0.5, "area": "x"})
    later = [
        pd.DataFrame({"id": ["B"], "a": 1.0, "b": b, "recalibrated": True}) for b in (1.5, 2.5)
    ]
    pool = shadowcat.Model([old, *later], length=1).pool
    assert pool.bank.step_locations[:, 0].tolist() == [0.5, 2.5, 0.5]
    assert pool.attributes["AREA"].cells == ("x",) * 3
    assert pool.reading.facts["Recalibrated"] == "1 item"
    for tables in ([old, pd.concat(later)], [old, later[0].assign(recalibrated=False)]):
        with pytest.raises(shadowcat.InputError, match="'B' is already used"):
            shadowcat.Model(tables, length=1)


@pytest.mark.parametrize(
    ("change", "pool", "message"),
    [
        ({"area": "x"}, {"where": "AREA == 'x'"}, "pool.where leaves out I8, I9, I10"),
        ({}, {"columns": {"minus_d": "b"}}, "another meaning"),
    ],
)
def test_settings_that_would_drop_or_misread_the_new_items_are_pointed_out(change, pool, message):
    answers, _, items = drifting(8, 0, people=200)
    fixed = shadowcat.Model(items[:8].assign(**change), length=1, pool=pool)
    assert message in " ".join(calibrate(answers, fixed=fixed, method="mode").page().notes)


def test_anchors_that_are_remembered_in_a_retake_do_not_move_the_new_items():
    answers, _, items = drifting(8, 0, people=200)
    first = answers.rename_axis(index="examinee", columns="item").stack().rename("score")
    first = first.reset_index().assign(session="first")
    is_anchor = first["item"].isin(items["id"][:8])
    again = first.assign(session="second", score=first["score"].mask(is_anchor, 1))
    options = {"fixed": shadowcat.Model(items[:8], length=1), "method": "mode"}
    result = calibrate(pd.concat([first, again]), **options)
    assert result.items.equals(calibrate(first, **options).items)
    assert "200 retakes" in " ".join(result.page().notes)
    only_there = calibrate(pd.concat([first[is_anchor], again]), **options)
    assert "too hard" in " ".join(only_there.page().notes)


def joined(model, result, **settings):
    tables = [*model.sources.item_tables, result.items]
    return model.with_settings({"pool.items": tables, **settings}).pool


@pytest.mark.parametrize("listed", [False, True])
def test_an_item_that_where_retired_returns_only_if_it_is_listed_as_new(listed):
    answers, _, items = drifting(8, 0, people=200)
    old = items[:8].assign(retired=["yes"] + ["no"] * 7)
    fixed = shadowcat.Model(old, length=1, pool={"where": "RETIRED != 'yes'"})
    new = items.loc[[0] * listed + [8, 9, 10], ["id"]].assign(retired="no")
    result = calibrate(answers, fixed=fixed, items=new, method="mode")
    assert not result.obstacles
    assert set(joined(fixed, result).ids) == set(items["id"][1 - listed :])


def test_new_items_that_the_blueprints_rules_would_pass_over_are_pointed_out():
    answers, _, items = drifting(8, 0, people=200)
    rule = {"type": ["Number"], "what": "Item", "condition": "area == 'x'", "lb": 0, "ub": 1}
    fixed = shadowcat.Model(items[:8].assign(area="x", author="A"), pd.DataFrame(rule), length=1)
    (obstacle,) = calibrate(answers, fixed=fixed, method="mode").obstacles
    assert obstacle.startswith("the blueprint reads AREA, which")
    new = items[8:][["id"]].assign(area="y")
    assert not calibrate(answers, fixed=fixed, items=new, method="mode").obstacles


def test_attributes_join_however_each_table_spells_their_names_and_numbers(tmp_path):
    answers, _, items = drifting(8, 0, people=200)
    rows = "".join(f"I{at};1,5;P{at};x\n" for at in range(8))
    (tmp_path / "more.csv").write_text("id;time;stid;area\n" + rows)
    field = items[8:][["id"]].assign(Area="y", passage=["N", "N", ""])
    fixed = shadowcat.Model(
        items[:8],
        length=1,
        pool={"attributes": tmp_path / "more.csv"},
        field_test={"items": field, "count": 1},
    )
    own = field[["id"]].assign(AREA=["z", "", ""], time=2.125)
    result = calibrate(answers, fixed=fixed, items=own, method="mode")
    pool = joined(fixed, result, **{"field_test.items": None, "field_test.count": None})
    assert pool.attributes["TIME"].numbers.tolist() == [1.5] * 8 + [2.125] * 3
    assert pool.attributes["AREA"].cells[8:] == ("z", "y", "y")
    assert pool.passages.of_item[8:].tolist() == [8, 8, -1]


def test_a_rasch_bank_on_a_scale_of_thousands_anchors_and_gives_priors():
    rng = np.random.default_rng(0)
    items = items_of(rng, 8, ["1PL"])
    answers = answers_to(rng, items, rng.normal(size=500))
    points = items[["id", "model"]].assign(b=2500 + 100 * items["b"], se_b=50)
    scale = {"slope": 100, "intercept": 2500}
    fixed = shadowcat.Model(points[:5], length=1, pool={"on_scale": True}, scale=scale)
    result = calibrate(answers, model="1PL", fixed=fixed, priors=points[5:], method="mode")
    found = joined(fixed, result).bank.step_locations[:, 0]
    assert found == pytest.approx(items["b"], abs=0.3)


def test_predicted_items_are_in_the_pools_units_and_serve_as_priors():
    rng = np.random.default_rng(0)
    items = items_of(rng, 43, ["2PL"]).assign(depth=np.arange(43) % 2)
    plain = shadowcat.Model(items[:40], length=1)
    scaled = shadowcat.Model(in_points(items[:40]), length=1, pool={"on_scale": True}, **SCALE)
    answers = answers_to(rng, items, rng.normal(size=40))
    banks = []
    for model in (plain, scaled):
        predicted = model.predict_items(items[40:][["id", "depth"]], seed=1).items
        calibrated = calibrate(answers, fixed=model, priors=predicted, method="mode").items
        for added in (predicted, calibrated):
            joined = model.with_settings({"pool.items": [*model.sources.item_tables, added]})
            banks.append(joined.pool.bank.take([40, 41, 42]).probabilities(THETA))
    assert np.array(banks[2:]) == pytest.approx(np.array(banks[:2]), abs=1e-4)
