"""Rotating pools: the partition, and planning again after a retirement."""

import json
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import shadowcat
from models import generate
from shadowcat import (
    AllOrNone,
    Count,
    Enemies,
    Include,
    InfeasibleError,
    InputError,
    PerStimulus,
    Sum,
)
from tests.support import small_batches as small
from tests.support.paths import MODELS

THETA = [-2, -1, 0, 1, 2]
RULES = [Count("AREA", 2, 4), Sum("SECONDS", None, 640), Enemies("ENEMIES")]


def science(count=240, rules=(), **rotation):
    settings = {"pools": 3, "max_spread": 0.02} | rotation
    return shadowcat.Model(generate.science(count), [*RULES, *rules], length=9, rotation=settings)


def sets_of(result):
    return [set(items) for _, items in result.pools.groupby("pool")["item"]]


def best_tests(model):
    """By a model's own assembly, which knows nothing of rotation."""
    settings = [{"assembly": {"theta": theta, "gap": 0}} for theta in THETA]
    return [model.with_settings(each).assemble(seed=1).objective for each in settings]


@pytest.fixture(scope="module")
def plan():
    return science().rotate(n=0, seed=1)


def test_pools_are_disjoint_complete_and_equally_good(plan):
    values = np.array([best_tests(model) for model in plan.models])
    assert sorted(plan.pools["item"]) == list(science().pool.ids)
    assert [set(model.pool.ids) for model in plan.models] == sets_of(plan)
    assert plan.balance["best_test"].to_numpy() == pytest.approx(values.ravel(), rel=0.001)
    assert (1 - values.min(axis=0) / values.max(axis=0)).max() <= 0.021
    assert (values.mean(axis=0) <= plan.outcome.bounds).all()
    assert plan.summary["worst_share_of_bound"] > 0.93
    assert np.ptp(plan.content.filter(like="pool_").to_numpy(), axis=1).max() <= 4


def test_a_seed_repeats_the_split():
    one, other = (science(90, pools=2, theta=[-1, 1]).rotate(n=0, seed=1) for _ in range(2))
    assert one.pools.equals(other.pools)


@pytest.mark.parametrize("seed", range(3))
def test_best_tests_and_their_bound_against_enumeration(seed):
    items = small.pool(seed)
    rules = [Count("AREA == 'x'", 1, 2), Enemies('ID %in% c("I0", "I3")')]
    model = shadowcat.Model(items, rules, length=3, rotation={"pools": 2, "theta": [-1, 1]})
    forms = small.legal_forms(model)
    information = small.information(items, [-1, 1])

    def best(pool):
        totals = [information[:, form].sum(axis=1) for form in forms if set(form) <= set(pool)]
        return np.max(totals, axis=0) if totals else np.full(2, np.nan)

    result = model.rotate(n=0, seed=1)
    found = [best(model.pool.positions(pool)) for pool in sets_of(result)]
    splits = np.array(
        [[best(p), best(set(range(10)) - set(p))] for p in combinations(range(10), 5)]
    )
    assert result.outcome.information == pytest.approx(np.array(found), rel=1e-3)
    assert (np.nanmax(splits.mean(axis=1), axis=0) <= result.outcome.bounds + 1e-9).all()
    assert result.spread <= max(np.nanmin((1 - splits.min(1) / splits.max(1)).max(1)), 0.005) + 1e-3


def test_a_given_size_leaves_a_reserve():
    result = science(size=50).rotate(n=0, seed=1)
    assert result.summary["sizes"] == [50, 50, 50]
    assert sorted([*result.pools["item"], *result.reserve["item"]]) == list(science().pool.ids)
    assert result.spread <= 0.02


@pytest.mark.parametrize(("size", "uses"), [(None, {2}), (100, {1, 2})])
def test_pools_overlap_within_the_limit(size, uses):
    # One item outweighs all others at θ = 2, so a pool without it cannot match two that have it.
    result = science(max_item_use=2, size=size, theta=[-1, 0, 1]).rotate(n=0, seed=1)
    assert set(result.pools["item"].value_counts()) == uses
    assert result.summary["sizes"] == pytest.approx([size or 160] * 3, abs=0 if size else 1)
    assert result.spread <= 0.02


def test_groups_stay_together_and_forced_items_go_everywhere():
    group = {"SCI0010", "SCI0020", "SCI0030"}
    rules = [AllOrNone("ID %in% c('SCI0010', 'SCI0020', 'SCI0030')"), Include("ID == 'SCI0002'")]
    model = science(rules=rules, max_spread=0.2).with_settings(
        {"selection.first_items": ["SCI0005"]}
    )
    result = model.rotate(n=3, seed=1)
    counts = result.pools["item"].value_counts()
    assert sorted(len(group & pool) for pool in sets_of(result)) == [0, 0, 3]
    assert counts[counts > 1].to_dict() == {"SCI0002": 3, "SCI0005": 3}
    assert result.simulated["tests_breaking_rules"].sum() == 0


@pytest.mark.parametrize("seed", range(3))
def test_passages_stay_whole_even_when_a_group_links_them(seed):
    items, stimuli = generate.reading(8)
    firsts = items.groupby("stid")["id"].first()
    rules = [AllOrNone(f"ID %in% c('{a}', '{b}')") for a, b in firsts.to_numpy().reshape(-1, 2)]
    model = shadowcat.Model(
        items, [PerStimulus(3, 4), *rules], stimuli=stimuli, length=8,
        rotation={"pools": 3, "max_spread": 0.9},
    )  # fmt: skip
    result = model.rotate(n=2, seed=seed)
    pools = result.pools.merge(items, left_on="item", right_on="id").groupby("stid")["pool"]
    assert len(result.pools) == len(items)
    assert pools.nunique().max() == 1
    assert pools.first()[::2].tolist() == pools.first()[1::2].tolist()


@pytest.mark.parametrize("has_ids", [True, False])
def test_field_test_items_go_only_to_the_pool_of_their_passage(has_ids):
    items, stimuli = generate.reading(9)
    first, second = items["stid"].unique()[:2]
    field = pd.DataFrame({"id": ["1", "2", "3"], "stid": [first, second, first]})
    settings = {
        "items": field if has_ids else field[["stid"]].assign(b=0),
        "count": 3,
        "positions": [1, 11],
    }
    model = shadowcat.Model(
        items, [PerStimulus(3, 4)], stimuli=stimuli, length=8, field_test=settings
    )
    for left_out, expected in [
        ([], "123"),
        ([first], "2"),
        ([second], "13"),
        ([first, second], ""),
    ]:
        pool = model.with_items(~items["stid"].isin(left_out).to_numpy(), "part")
        given = set(pool.simulate(12, seed=1).steps["item"]) - set(items["id"])
        assert pool.field_ids == tuple(expected)
        assert given == set(expected)


def test_peer_science_puts_its_three_forced_items_in_every_pool(peer):
    model = shadowcat.load(
        peer / "testdesign/science", {"rotation": {"pools": 2, "max_spread": 0.1}}
    )
    result = model.rotate(n=2, seed=1)
    assert set.intersection(*sets_of(result)) == {"SC00003", "SC00004", "SC00421"}
    tests = [t for s in result.simulations for _, t in s.steps.groupby("examinee")["item"]]
    assert model.audit(tests).failures == 0


def test_four_dimensions_with_items_that_tell_nothing(peer):
    """These relaxations have left HiGHS undecided when started from an old basis."""
    model = shadowcat.load(peer / "credi", {"rotation.max_spread": 0.03})
    result = model.rotate(n=0, seed=1)
    assert result.spread <= 0.03
    assert result.advice["items"].sum() == 20


def test_the_command_writes_pools_that_simulate_takes(run, tmp_path):
    printed = run("rotate", MODELS / "rotation", "-n", 12, "--seed", 1, "--out", "out")
    run("simulate", "out/pool-3", "-n", 12, "--seed", 1, "--out", "again")
    summary, again = (
        json.loads((tmp_path / f / "summary.json").read_text()) for f in ("out", "again")
    )
    pools = pd.read_csv("out/pools.csv")
    history = pd.read_csv(MODELS / "rotation/history.csv")
    assert summary["spread"] <= 0.005
    assert f"{summary['retiring']} items will reach 1,000 exposures" in printed
    assert again["mean_se"] == pytest.approx(pd.read_csv("out/simulated.csv")["mean_se"][2])
    assert set(pd.read_csv("again/items.csv")["item"]) == set(pools.query("pool == 3")["item"])
    assert set(pd.read_csv("out/reserve.csv")["item"]) == set(history.query("retired")["item"])
    advice = pd.read_csv("out/advice.csv")
    scarce = advice["content"].str.contains("earth")  # the last item or two are a close call
    assert scarce.head(3).all()
    assert advice["items"][scarce].sum() >= 0.9 * advice["items"].sum()


def test_items_known_by_row_number_keep_their_ids(tmp_path):
    items = small.pool(1, 30).drop(columns="id")
    model = shadowcat.Model(
        items[["a", "b"]], attributes=items[["area"]].assign(id=range(1, 31))[::-1], length=4,
        rotation={"pools": 2, "max_spread": 0.5},
    )  # fmt: skip
    result = model.rotate(n=0, seed=1)
    shadowcat.save(result, tmp_path)
    pool = shadowcat.load(tmp_path / "pool-2").pool
    rows = [int(item) - 1 for item in pool.ids]
    assert set(pool.ids) == sets_of(result)[1]
    assert pool.bank.slopes[:, 0] == pytest.approx(items["a"][rows])
    assert list(pool.attributes["AREA"].cells) == items["area"][rows].tolist()


def test_ctrl_c_keeps_a_valid_split():
    def impatient(point):
        raise KeyboardInterrupt

    result = science(max_spread=0).rotate(n=0, seed=1, progress=impatient)
    assert result.summary["stopped"] == "interrupted"
    assert result.outcome.information[0] == pytest.approx(best_tests(result.models[0]))


@pytest.mark.parametrize(("limit", "count"), [(9, 60), (3, 30)])
def test_simulations_shrink_with_the_time_limit_whatever_the_clock_says(monkeypatch, limit, count):
    now = [0.0]
    monkeypatch.setattr("shadowcat.assembly.budget.time", SimpleNamespace(monotonic=lambda: now[0]))
    model = shadowcat.Model(small.pool(1, 30), length=3, rotation={"pools": 2, "max_spread": 0})
    result = model.rotate(time_limit=limit, seed=1, progress=lambda point: now.insert(0, 95.0))
    assert result.summary["stopped"] == "time limit"
    assert result.simulated["examinees"].tolist() == [count, count]
    assert f"{count} examinees, not 400" in result.notes[0]


def test_a_replan_with_nothing_retired_moves_nothing(plan):
    result = science(previous=plan.pools).rotate(n=0, seed=2)
    assert result.pools.equals(plan.pools)
    assert result.moves.empty


def test_a_replan_moves_few_items(plan):
    model = plan.models[0]
    best = [model.pool.ids[at] for at in model.pool.information(0.0).argsort()[-3:]]
    history = pd.DataFrame({"item": best, "exposures": [900, 5, 0], "retired": ["", "yes", ""]})
    settings = {"previous": plan.pools, "history": history, "retire_after": 900, "retired": best[2]}
    result = science(**settings, theta=[-1, 0, 1]).rotate(n=0, seed=1)
    moved = result.pools.merge(plan.pools, on="item").query("pool_x != pool_y")["item"]
    assert set(plan.pools["item"]) - set(result.pools["item"]) == set(best)
    assert set(result.moves.query("change == 'moved'")["item"]) == set(moved)
    assert 0 < len(moved) <= 10
    assert result.spread <= 0.02


def test_a_replan_borrows_what_a_pool_can_no_longer_do_without(plan):
    earth = generate.science(240).query("area == 'earth'")["id"]
    retired = sorted(sets_of(plan)[1] & set(earth))
    result = science(previous=plan.pools, retired=retired, max_spread=0.9).rotate(n=0, seed=1)
    moved = result.moves.query("change == 'moved'")
    assert moved["to_pool"].tolist() == ["2", "2"]
    assert set(moved["item"]) <= set(earth)


@pytest.mark.parametrize("rest", [0, 1, 2])
def test_a_replan_moves_no_item_that_is_resting(plan, rest):
    pool = plan.models[2].pool
    best = [pool.ids[at] for at in pool.information(0.0).argsort()[-4:]]
    windows = pd.DataFrame({"window": [1, 2, 3], "examinees": [0, 0, 100], "pool": [1, 2, None]})
    settings = {"previous": plan.pools, "retired": best, "windows": windows, "rest": rest}
    history = plan.pools.assign(exposures=np.resize([1, 0], len(plan.pools)))
    result = science(**settings, history=history, theta=[0]).rotate(n=0, seed=1)
    left = set(
        result.moves.merge(history).query("change == 'moved' and exposures > 0")["from_pool"]
    )
    assert left.isdisjoint(["2", "1"][:rest]) and (left or rest)
    assert result.spread <= 0.02


def test_a_resting_item_that_another_pool_needs_is_named(plan):
    earth = generate.science(240).query("area == 'earth'")["id"]
    windows = pd.DataFrame({"window": [1, 2, 3], "examinees": [0, 0, 100], "pool": [1, 3, None]})
    settings = {"previous": plan.pools, "windows": windows, "rest": 2, "max_spread": 0.9}
    result = science(**settings, retired=sorted(sets_of(plan)[1] & set(earth))).rotate(n=0, seed=1)
    moved = result.moves.query("change == 'moved'")["item"]
    assert f"Another pool needs {', '.join(moved)} for the blueprint" in str(result.page().notes)


def test_a_replan_fills_up_from_the_reserve():
    first = science(size=50, max_spread=0.5).rotate(n=0, seed=1)
    settings = {"previous": first.pools, "retired": first.pools["item"][:4], "max_spread": 0.5}
    result = science(size=50, **settings).rotate(n=0, seed=1)
    assert result.summary["sizes"] == [50, 50, 50]
    assert result.moves["change"].value_counts().to_dict() == {"retired": 4, "added": 4}


def test_too_many_pools_names_the_content_that_runs_out():
    earth = (generate.science(240)["area"] == "earth").sum()
    words = f"(?s)80 items with AREA == 'earth'.*has {earth}.*add {80 - earth},.*{earth // 4} pools"
    with pytest.raises(InfeasibleError, match=words):
        science(rules=[Count("AREA == 'earth'", 4)], pools=20).rotate()


def test_pools_that_cannot_each_hold_a_test_name_the_rule():
    items = small.pool(0).assign(seconds=[10] * 4 + [90] * 6)
    rules = [Sum("SECONDS", None, 40, name="time")]
    with pytest.raises(InfeasibleError, match=r"(?s)^each of 2 pools must hold.*time") as caught:
        shadowcat.Model(items, rules, length=3, rotation={"pools": 2}).rotate(n=0, seed=1)
    assert caught.value.conflicts


def test_capacity_under_the_cap(plan):
    assert tuple(plan.capacity) == (240 // 9, 240 // 36)
    assert plan.supply.set_index("rule")["pools_under_cap"]["length"] == 240 // 36


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"size": 81}, "from 9 to 80 items"),
        ({"max_item_use": 3}, "would be the whole master"),
        ({"retired": "SCI9999"}, "rotation.retired: the pool has no item"),
        ({"rules": [Count("INDEX < 9", 0, 3)]}, "picks by row number"),
        ({"previous": pd.DataFrame({"pool": [2], "item": "SCI0001"})}, "has 2 pools"),
        ({"previous": pd.DataFrame({"pool": [0], "item": "SCI0001"})}, "row 2: pool is '0'"),
        ({"history": pd.DataFrame({"item": ["1"], "exposures": 3})}, "none of the items"),
        ({"history": pd.DataFrame({"item": ["SCI0001"], "retired": "soon"})}, "retired is 'soon'"),
        ({"history": pd.DataFrame({"item": ["SCI0001"]})}, "no column exposures"),
    ],
)
def test_bad_input_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        science(**settings).rotate()
