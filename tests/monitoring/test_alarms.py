"""What raises an item's alarm, and what must not."""

import numpy as np
import pandas as pd
import pytest

from shadowcat.monitoring.sequential import BLOCK, find_change, stakes
from shadowcat.monitoring.times import time_change
from tests.support.monitored import adaptive, drawn, flags, form, model_of, pool

ITEMS = pool()
SHORT = pool(12, 1)


def leaked(scores, items, rng, first, last=None, share=0.5):
    knows = np.zeros(len(scores), bool)
    knows[first:last] = rng.random(len(scores))[first:last] < share
    scores[np.ix_(knows, items)] = 1
    return scores


def test_the_stakes_never_come_to_more_than_one():
    spent = stakes(np.arange(2_000_000)).sum()
    assert spent == pytest.approx(1 - 1 / (1 + np.log(41)), abs=1e-4)


def test_evidence_is_the_staked_sum_of_likelihood_ratios():
    rng = np.random.default_rng(0)
    ratios = rng.normal(0.5, 0.3, (7, 2, 3))
    baselines = np.log(rng.dirichlet(np.ones(3), 7))
    staked = rng.random((7, 2))
    terms = np.array([staked[at, :, None] * np.exp(ratios[at:].sum(axis=0)) for at in range(7)])
    change = find_change(ratios, baselines, staked, 7 * BLOCK - 1)
    assert change.evidence == pytest.approx(np.log((terms * np.exp(baselines[-1])).sum()))
    assert change.end == 7 * BLOCK - 1


def test_leaks_are_found_in_adaptive_tests_with_their_start():
    for seed in range(2):
        rng = np.random.default_rng(seed)
        scores = drawn(ITEMS, rng.normal(size=3000), rng)
        used = adaptive(ITEMS, scores, rng)["item"].value_counts().index[:4]
        scores = leaked(scores, [int(item[1:]) for item in used], rng, 1500)
        alarms = model_of(ITEMS).monitor(adaptive(ITEMS, scores, rng)).alarms
        assert sorted(alarms["item"]) == sorted(used)
        assert set(alarms["flag"]) == {"easier"}
        assert alarms["since"].astype(int).between(1300, 1700).all()
        assert alarms["found_at"].astype(int).between(1500, 2500).all()


def test_an_untidy_sound_pool_raises_no_alarm():
    """Wrong parameters, a population far from the prior that rises, and groups that differ."""
    alarmed = 0
    model = model_of(ITEMS)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        group = rng.integers(0, 2, 1000)
        theta = rng.normal(np.linspace(0, 1, 1000) + 0.8 * group, 1.2)
        true = ITEMS.assign(a=ITEMS["a"] * rng.lognormal(0, 0.1, 60))
        table = adaptive(ITEMS, drawn(true, theta, rng, rng.normal(0, 0.08, 60)), rng)
        people = table["examinee"]
        seconds = np.exp(rng.standard_t(3, len(table)) / 2 + 4 - people / 1000).round().clip(0, 1e6)
        table = table.assign(group=group[people], seconds=seconds)
        alarmed += bool(model.monitor(table, group="group").flagged)
    assert alarmed == 0


def test_many_answers_make_no_alarm_of_a_small_error_or_of_a_jump_in_ability():
    rng = np.random.default_rng(0)
    theta = rng.normal(np.where(np.arange(8000) < 4000, -0.7, 1))
    harder = rng.normal(0, 0.08, 12)
    table = form(SHORT, drawn(SHORT, theta, rng, harder))
    items = model_of(SHORT, 12).monitor(table).items
    assert not items["retired"].any()
    errors = (items["displacement"] - harder + harder.mean()) / items["displacement_se"]
    assert errors.abs().max() < 3.5


def test_the_report_names_a_leaked_passage_and_a_wrong_metric():
    rng = np.random.default_rng(0)
    items = pool(24).assign(stid=np.arange(24) // 3 + 100)
    theta = rng.normal(size=1500)
    scores = drawn(items, theta, rng)
    scores[700:, [0, 1, 2, 4]] = 1
    notes = " ".join(model_of(items, 24).monitor(form(items, scores)).page().notes)
    assert "The other items of 101 may be known" in notes and "well off" not in notes
    scores = drawn(items.assign(b=2 * items["b"]), theta, rng)
    assert "well off" in " ".join(model_of(items, 24).monitor(form(items, scores)).page().notes)


def test_each_kind_of_fault_has_its_flag():
    rng = np.random.default_rng(0)
    items = pool(25, 2)
    items.loc[:3, ["a", "b", "c"]] = 1.5, 0, 0
    true = items.copy()
    true.loc[0, "b"] = 0.8
    true.loc[1, "a"] = 0.2
    scores = leaked(drawn(true, rng.normal(size=1500), rng), [2], rng, 500, 800, 0.8)
    scores[1000:, 3] = 0
    result = model_of(items).monitor(form(items, scores))
    assert flags(result) == {"I0": "harder", "I1": "misfit", "I2": "easier", "I3": "harder"}
    alarms = result.alarms.set_index("item")
    assert list(alarms["since"].sort_index().astype(int)) == pytest.approx(
        [0, 0, 500, 1000], abs=40
    )
    assert int(alarms.loc["I2", "until"]) == pytest.approx(800, abs=40)
    assert (alarms["until"].drop("I2") == "").all()
    assert alarms.loc["I0", "size"] == pytest.approx(0.8, abs=0.15)


def test_a_large_leak_blames_no_sound_item():
    rng = np.random.default_rng(0)
    items = pool(20, 3).assign(b=np.linspace(1, -1, 20))
    scores = leaked(drawn(items, rng.normal(size=3000), rng), range(5), rng, 1000, share=0.7)
    found = flags(model_of(items).monitor(form(items, scores)))
    assert found == {f"I{at}": "easier" for at in range(5)}


@pytest.mark.parametrize("count", [6, 8])
def test_a_leak_of_half_the_items_or_more_is_no_rise_in_ability(count):
    rng = np.random.default_rng(0)
    items = SHORT.assign(b=np.resize([1.5, 0.5, 1], 12))
    scores = leaked(drawn(items, rng.normal(size=1200), rng), range(count), rng, 600)
    result = model_of(items, 12).monitor(form(items, scores))
    found = flags(result)
    assert {item for item in found if found[item] == "easier"} == set(items["id"][:count])
    assert "may be sound" in " ".join(result.page().notes)


@pytest.mark.parametrize("remembered", [0, 1])
def test_adaptive_retakes_blame_no_item(remembered):
    rng = np.random.default_rng(0)
    theta = rng.normal(size=600)
    first = adaptive(ITEMS, drawn(ITEMS, theta, rng), rng)
    scores = drawn(ITEMS, theta, rng)
    scores[first["examinee"], first["item"].str[1:].astype(int)] |= remembered
    both = [first.assign(session="a"), adaptive(ITEMS, scores, rng).assign(session="b")]
    result = model_of(ITEMS).monitor(pd.concat(both))
    assert not result.flagged
    assert result.items["answers"].sum() < 1.2 * len(first)
    assert "repeat items" in " ".join(result.page().notes)


def test_slower_items_do_not_make_the_others_quicker():
    rng = np.random.default_rng(0)
    table = form(SHORT, drawn(SHORT, rng.normal(size=600), rng))
    slower = (table["examinee"] >= 300) & table["item"].isin(["I0", "I1", "I2"])
    seconds = rng.lognormal(4, 0.3, len(table)) * np.where(slower, 5, 1)
    assert not model_of(SHORT, 12).monitor(table.assign(seconds=seconds)).flagged


def test_a_polytomous_item_is_flagged_in_scores_from_one():
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"id": list("PQRSTUVW"), "model": "GR", "a": 1.5, "b1": -1, "b2": 1})
    latent = rng.normal(size=(800, 1)) + rng.logistic(0, 1 / 1.5, (800, 8))
    latent[400:, 2] += 1
    scores = pd.DataFrame(1 + (latent > -1) + (latent > 1), columns=items["id"])
    result = model_of(items, 8, scoring={"lowest_score": 1}).monitor(scores)
    assert flags(result) == {"R": "easier"}
    assert result.alarms["size"].item() == pytest.approx(-1, abs=0.25)


def test_quicker_items_and_fast_examinees():
    rng = np.random.default_rng(0)
    table = form(SHORT, drawn(SHORT, rng.normal(size=600), rng))
    people = table["examinee"]
    seconds = np.exp(rng.normal(4, 0.2, 600)[people] + rng.normal(0, 0.4, len(table)))
    seconds[(table["item"] == "I3") & (people >= 300) & (people % 2 == 0)] /= 3
    seconds[people == 7] /= 5
    seconds[::17] = np.nan
    result = model_of(SHORT, 12).monitor(table.assign(seconds=seconds))
    assert flags(result) == {"I3": "quicker"}
    assert int(result.alarms["since"].item()) == pytest.approx(300, abs=20)
    assert result.alarms["size"].item() == pytest.approx(3**-0.5, abs=0.08)
    fast = result.examinees[result.examinees["flag"].str.contains("fast")]
    assert "7" in list(fast["examinee"]) and len(fast) <= 5


@pytest.mark.parametrize("end", [3000, 400])
def test_quick_times_end_only_if_they_return_to_what_they_were(end):
    residuals = np.random.default_rng(0).normal(0, 0.4, 3000)
    residuals[200:end] -= 0.7
    change = time_change(residuals, np.full(3000 // BLOCK, 1e-4))
    assert (change.start, change.end) == pytest.approx((200, end), abs=20)


def test_one_of_many_groups_is_named_and_small_ones_are_passed_over():
    rng = np.random.default_rng(0)
    sites = np.where(rng.random(2000) < 0.8, rng.integers(0, 5, 2000), rng.integers(5, 200, 2000))
    harder = np.outer(sites == 2, np.arange(12) == 4) * 1.5
    table = form(SHORT, drawn(SHORT, rng.normal(sites % 3 * 0.4), rng, harder))
    people = pd.DataFrame({"examinee": range(2000), "Site": sites}).iloc[::-1]
    groups = model_of(SHORT, 12).monitor(table, examinees=people, group="site").groups
    assert set(groups["group"]) == set("01234")
    (row,) = groups.query("flag != ''").itertuples()
    assert (row.item, row.group) == ("I4", "2")
    assert row.dif == pytest.approx(1.5, abs=3 * row.dif_se)


def test_person_fit_is_judged_by_simulating_the_design():
    model = model_of(pool(100), 20, exposure={"method": "none"}, monitoring={"simulations": 150})
    steps = model.simulate(300, seed=5).steps
    people = model.monitor(steps).examinees
    assert (people["p_fixed_form"] < 0.2).mean() < 0.13
    assert (people["p"] < 0.2).mean() == pytest.approx(0.2, abs=0.06)
    # Answers that do not adapt are not judged as if they did.
    rng = np.random.default_rng(0)
    items = pool(100)[:20]
    assert model.monitor(form(items, drawn(items, rng.normal(size=100), rng))).simulated is None
