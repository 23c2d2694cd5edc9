"""What is proven of each shadow test, by default and under a gap that the user sets."""

import numpy as np
import pytest

import shadowcat as sc
from benchmarks import problems
from models import generate
from shadowcat.blueprint.delivery import start_bounds
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.reshaping import with_fixed


def steps_of(model, seed):
    """For each step: the items given before it, the gains, the shadow test and the next item."""
    rng, session = np.random.default_rng(seed), model.start(seed)
    scores = model.pool.bank.draw_scores(rng.normal(size=1), rng.random(len(model.pool)))
    while not session.done:
        item = model.pool.position[session.item]
        gains = model.pool.information(session.belief.theta.item())
        yield list(session.belief.items), gains, session.shadow, item
        session.answer(session.item, scores[item])


def at_least(model, given, gains, start):
    """The value of a test that begins with these items, by HiGHS's own branch and bound."""
    programme = model.design.source.programme
    required, barred = start_bounds(model.blueprint, given)
    if given and model.blueprint.has_passages:  # asked only where the last passage has closed
        rest = model.blueprint.columns.members(model.blueprint.columns.passage_of[given[-1]])
        barred[rest] = ~required[rest]
    costs = np.append(gains, programme.costs[len(gains) :])
    fixed = with_fixed(programme, required, barred)
    return solve_integer(fixed, costs, gap=0.002, start=start, node_limit=20).value


@pytest.mark.parametrize(("name", "size"), [("counts", 150), ("wordy", 200)])
def test_the_default_gap_narrows_from_five_per_cent_and_its_bounds_are_true(name, size):
    model = problems.generated(name, size).with_settings({"exposure.method": "none"})
    passage_of, length = model.blueprint.columns.passage_of, model.blueprint.lengths[0]
    gaps = []
    for given, gains, shadow, item in steps_of(model, 3):
        gaps.append(shadow.gap)
        assert shadow.gap <= max(0.05 * (1 - len(given) / length), 0.005) + 1e-9
        assert shadow.value == pytest.approx(gains @ shadow.x[: len(gains)], rel=1e-6)
        opens = passage_of[item] not in passage_of[given]
        if opens or (passage_of[item] < 0 and len(given) % 4 == 1):
            assert at_least(model, given, gains, shadow.x) <= shadow.bound * (1 + 1e-6)
    assert max(gaps) > 0.005


@pytest.mark.parametrize("gap", [None, 0.0, 0.002])
def test_passages_change_within_a_passage_only_under_a_gap_that_the_user_sets(gap):
    settings = {"exposure.method": "none"} | ({} if gap is None else {"solver.gap": gap})
    model = problems.generated("passages", 150).with_settings(settings)
    columns, changes, last = model.blueprint.columns, 0, None
    for given, _, shadow, item in steps_of(model, 1):
        if columns.passage_of[item] in columns.passage_of[given]:
            changes += (shadow.x[columns.passages] != last).any()
        last = shadow.x[columns.passages]
        assert gap is None or shadow.gap <= gap + 1e-8
    assert (changes > 0) == (gap is not None)


def test_a_whole_passage_is_given_best_item_first_with_no_solve_between():
    table = generate.reading(20)[0].groupby("stid").head(4)
    model = sc.Model(table, sc.PerStimulus(4, 4), length=12)
    passage_of, last = model.blueprint.columns.passage_of, None
    for given, gains, shadow, item in steps_of(model, 1):
        rest = np.setdiff1d(np.flatnonzero(passage_of == passage_of[item]), given)
        assert item == rest[gains[rest].argmax()]
        assert (shadow is last) == (len(rest) < 4)
        last = shadow


def test_the_summary_gives_the_mean_and_the_worst_gap():
    model = problems.generated("counts", 150)
    default, exact = (
        model.with_settings(settings).simulate(10, seed=1).summary
        for settings in ({}, {"solver.gap": 0})
    )
    assert 0 < default["mean_gap"] < 0.01 < default["worst_gap"] <= default["solver_gap"] == 0.05
    assert exact["mean_gap"] <= exact["worst_gap"] < 1e-8
