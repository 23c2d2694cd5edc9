"""Rules on paths: soft ones, those of some paths only, and those on information."""

from itertools import combinations, permutations

import highspy
import numpy as np
import pandas as pd
import pytest

import shadowcat
from models import generate
from shadowcat import Count, Enemies, Include, InputError, Sum
from tests.support import small_batches as small
from tests.support.panels import modules, mstata_passage_model, one_three_three

THETA = [0.0, -1.0, 1.0]
SOFT_RULES = [
    Sum("SECONDS", 200, 210, weight=0.004),
    Count("AREA == 'x'", 3, None, weight=0.15, applies_to="* > 2b"),
    Enemies("ID %in% c('I0', 'I1', 'I2')", weight=0.05),
]


def small_panel(items, rules, objective):
    parts = [m | {"theta": t} for m, t in zip(modules([1, 2], 2), THETA, strict=True)]
    return small.model(items, rules, None, objective=objective, part=parts)


def every_panel(count):
    pairs = combinations(range(count), 2)
    return [p for p in permutations(map(list, pairs), 3) if len({*p[0], *p[1], *p[2]}) == 6]


def soft_cost(items, path, is_hard_path):
    seconds = items["seconds"][path].sum()
    lacking = max(3 - (items["area"][path] == "x").sum(), 0) * is_hard_path
    enemies = max(sum(item < 3 for item in path) - 1, 0)
    return 0.004 * max(200 - seconds, seconds - 210, 0) + 0.15 * lacking + 0.05 * enemies


@pytest.mark.parametrize("objective", ["maximin", "information"])
@pytest.mark.parametrize("seed", range(3))
def test_soft_rules_on_paths_equal_enumeration(seed, objective, tmp_path):
    items = small.pool(seed, 7)
    records = items.to_records()
    information = small.information(items, THETA)
    values = []
    for panel in every_panel(7):
        costs = [soft_cost(records, panel[0] + panel[at], at == 2) for at in (1, 2)]
        own = [information[at, module].sum() for at, module in enumerate(panel)]
        values.append(np.subtract(own, [max(costs), *costs]))
    own_bounds = np.sort(information)[:, -2:].sum(axis=1)
    losses = -np.array(values) if objective == "maximin" else 1 - np.array(values) / own_bounds
    least = losses.max(axis=1).min()
    result = small_panel(items, SOFT_RULES, objective).assemble(seed=1, export=tmp_path / "p.lp")
    assert (result.status, result.outcome.loss) == ("optimal", pytest.approx(least, abs=1e-5))
    assert np.abs(values - result.totals["objective"].to_numpy()).max(axis=1).min() < 1e-9
    elsewhere = highspy.Highs()
    elsewhere.silent()
    elsewhere.readModel(str(tmp_path / "p.lp"))
    elsewhere.run()
    assert -elsewhere.getObjectiveValue() == pytest.approx(least, abs=1e-5)


def test_the_search_meets_a_heavy_soft_rule_on_every_path():
    items = generate.science(200, 1)
    rules = [Count("AREA", 3, 5, weight=5), Sum("SECONDS", None, 860, weight=0.05)]
    settings = {"forms": 2, "part": one_three_three(4), "objective": "maximin"}
    steps = []
    model = shadowcat.Model(items, rules, assembly=settings)
    result = model.assemble(seed=1, progress=small.ctrl_c_after(250, steps))
    assert steps[0] < 0 < 0.8 * result.bound < result.objective
    assert result.objective == pytest.approx(result.totals["objective"].min())
    for path in result.path_tests:
        assert items["area"][path].value_counts().between(3, 5).sum() == 3


@pytest.mark.parametrize("seed", range(3))
def test_information_on_one_path_equals_enumeration(seed):
    items = small.pool(seed, 7)
    information = small.information(items, THETA)
    far_out = small.information(items, -2.0)
    most = np.sort(far_out)[1:5].sum()
    best = max(
        min(information[at, module].sum() for at, module in enumerate(panel))
        for panel in every_panel(7)
        if far_out[panel[0] + panel[1]].sum() <= most + 1e-9
    )
    rule = Sum("Information(-2)", None, most, applies_to="1A > 2a")
    result = small_panel(items, [rule], "maximin").assemble(seed=1)
    assert result.objective == pytest.approx(best, abs=1e-5)
    [row] = result.rules.query("rule == 'C1'").itertuples()
    assert row.applies_to == "1a > 2a"
    assert row.mean == pytest.approx(far_out[result.path_tests[0]].sum())


def test_the_rules_admit_mstatas_best_panel_with_passages(peer):
    solutions = pd.read_csv(peer / "operations/mst_solutions.csv").query("problem == '1-2-2'")
    names = ["1a", "2a", "2b", "3a", "3b"]
    theirs = [
        Include(f"ID %in% c({items.replace(' ', ',')})", applies_to=name)
        for name, items in zip(names, solutions["items"], strict=True)
    ]
    result = mstata_passage_model(peer, cap=5.46).with_rules(*theirs).assemble(seed=1)
    assert result.totals["objective"][0] == pytest.approx(4.959738, abs=1e-5)
    assert result.audit.failures == 0


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (Count("AREA", 1, None, applies_to="* > 2a > 3c"), "which is no path"),
        (shadowcat.Order("B", applies_to="Each\u00a0path"), "acts within a module"),
        (Sum("information(high)", 1), "needs one ability"),
    ],
)
def test_bad_rules_for_paths_are_refused(rule, words):
    with pytest.raises(InputError, match=words):
        small.model(small.pool(0), [rule], None, part=one_three_three(1)).check()
