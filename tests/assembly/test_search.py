"""The search on batches too large to enumerate: its moves, its stops and its forms."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import shadowcat
from models import generate
from shadowcat import Count, Enemies, Order, PerStimulus, Sum
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.layout import PartLayout
from shadowcat.assembly.neighbourhood_search import NeighbourhoodSearch
from shadowcat.assembly.swaps import nearest_exchanges, nearest_moves, with_nothing
from shadowcat.solver.linear_relaxation import LinearRelaxation, sifted_optimum
from shadowcat.solver.programme import compile_programme
from tests.support import small_batches as small
from tests.support.paths import MODELS

THETA = [-1.0, 0.5]


def test_an_anchor_brings_its_passage_into_every_form():
    model = shadowcat.load(MODELS / "reading", {"assembly": {"forms": 3, "anchors": "RD0002"}})
    result = model.with_settings({"assembly.gap": 0.3}).assemble(seed=1)
    uses = result.forms.groupby("stimulus")["form"].nunique()
    assert result.audit.failures == 0
    assert (result.forms["item"] == "RD0002").sum() == uses.pop("P01") == 3
    assert uses.max() == 1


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
    layout = PartLayout.of(model.blueprint, model.rulebook, model.settings.assembly, model.settings)
    batch = Batch.of(layout)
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
    search = NeighbourhoodSearch(batch, layout.gap, Budget(60, check), rng, solver=None)
    assert search.run().loss == min(steps) < steps[0]


def test_swaps_come_close_to_a_target_and_a_seed_repeats_them():
    settings = {"forms": 4, "theta": [-2, -1, 0, 1, 2], "target": [2, 5, 8, 8, 4], "gap": 0.005}
    model = shadowcat.load(MODELS / "science", {"assembly": settings})
    result = model.assemble(seed=3)
    curves = [model.pool.information(settings["theta"])[:, t].sum(axis=1) for t in result.tests]
    assert np.abs(np.array(curves) - settings["target"]).max() <= 0.005 * 5.4
    assert result.forms["item"].is_unique
    assert result.forms.equals(model.assemble(seed=3).forms)


def test_six_forms_match_across_the_range_by_default():
    """This pool has an item with a spike at −1, which a form must evict to get within the gap."""
    model = shadowcat.load(MODELS / "science", {"assembly.forms": 6})
    result = model.assemble(seed=2)
    theta = np.linspace(-2, 2, 17)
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
    model = shadowcat.load(MODELS / "science", {"assembly": {"forms": 5, "theta": 0}})
    seen = []
    result = model.assemble(seed=1, progress=small.ctrl_c_after(12, seen))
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


def test_whole_units_are_swapped_until_each_block_is_near_its_time(peer):
    result = shadowcat.load(peer / "units", {"assembly.gap": 0.025}).assemble(seed=1)
    items = pd.read_csv(peer / "units/items.csv").set_index("item")
    forms = result.forms.join(items[["stid", "time"]].add_prefix("its_"), on="item")
    assert (forms.groupby("form")["its_time"].sum() - 1200).abs().max() <= 30
    taken = forms.groupby("its_stid")
    assert (taken["form"].nunique() == 1).all()
    assert taken.size().equals(items.groupby("stid").size()[taken.size().index])
    assert result.audit.failures == 0


@pytest.mark.parametrize("seed", range(4))
def test_the_nearest_exchange_is_that_of_enumeration(seed):
    rng = np.random.default_rng(seed)
    values = with_nothing(rng.normal(size=(11, 2)))
    wanted = rng.normal(size=2)
    leaving, entering = np.split(np.arange(11), [6 - seed])
    swaps, moves = nearest_exchanges(values, leaving, entering, wanted, 5)
    misses = [
        np.linalg.norm(values[list(into)].sum(axis=0) - values[list(out)].sum(axis=0) - wanted)
        for size in range(1, 6)
        for out, into in product(combinations(leaving, size), combinations(entering, size))
    ]
    found = np.linalg.norm(swaps.shifts(values, moves) - wanted, axis=1)
    assert found[:3] == pytest.approx(sorted(misses)[:3])
    assert ((swaps.leaving[moves] < 0).sum(1) == (swaps.entering[moves] < 0).sum(1)).all()


def test_sifting_finds_the_optimum_of_the_whole_relaxation():
    programme = compile_programme(
        shadowcat.Model(generate.science(2500, 1), [Count("AREA", 9, 11)], length=30).blueprint
    )
    programme = replace(programme, costs=np.random.default_rng(0).random(programme.width))
    whole = LinearRelaxation(programme).best(programme.costs)
    for start in (5, 200):  # too few columns to be feasible, and enough
        sifted = sifted_optimum(programme, np.arange(programme.width) < start)
        assert sifted.value == pytest.approx(whole.value)
        assert programme.holds(sifted.x)


@pytest.mark.parametrize("theta", [[-1, 1], [0, 2.5]])
def test_forms_with_only_abilities_are_parallel_at_each_and_nearly_the_most_informative(theta):
    model = shadowcat.load(MODELS / "science", {"assembly": {"forms": 4, "theta": theta}})
    information = model.assemble(seed=1).totals.filter(like="information_at")
    assert (information.min() > 0.95 * information.max()).all()
    most = model.with_settings({"assembly.objective": "information", "assembly.gap": 0.05})
    assert information.sum(axis=1).min() > 0.9 * most.assemble(seed=1).bound
