"""Whole passages and all-or-none groups as single columns, against enumeration."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.programme import LENGTH, compile_programme
from shadowcat.solver.reduction import Reduction
from shadowcat.solver.shadow.search import Search, Shortcuts

COUNT = 12
SUBSETS = [test for size in range(1, 7) for test in combinations(range(COUNT), size)]


def tied_blueprint(seed):
    """Some passages are whole and some not, and groups, enemies and exclusions cut across them."""
    rng = np.random.default_rng(seed)
    stid = rng.permutation(["P", "P", "Q", "Q", "Q", "R", "R", "R", "S", "S", "", ""])
    items = pd.DataFrame({"b": np.zeros(COUNT), "stid": stid, "area": rng.integers(2, size=COUNT)})
    stimuli = pd.DataFrame({"stid": list("PQRS"), "lb": rng.integers([1, 1, 2, 1], [3, 4, 4, 3])})

    def some(count):
        return f"INDEX %in% c({', '.join(map(str, rng.permutation(COUNT)[:count] + 1))})"

    rules = [sc.AllOrNone(some(2)), sc.AllOrNone(some(3)), sc.Enemies(some(3)), sc.Exclude(some(1))]
    rules += [sc.Count("AREA == 1", 2, 3), sc.Count("", 1, 2, unit="stimulus")]
    rules += [sc.AllOrNone("STID %in% c('P', 'R')", unit="stimulus")]
    chosen = [rule for rule in rules if rng.random() < 0.35]
    return sc.Model(items, chosen, stimuli=stimuli, length=[3, 6]).blueprint


def legal_columns(blueprint):
    """Tests × columns, by the audit's measures."""
    chosen = blueprint.columns.chosen(SUBSETS)
    misses = sum(clause.shortfall(clause.measure(chosen)) for clause in blueprint.clauses)
    return chosen[:, misses == 0].T.astype(float)


def test_a_whole_passage_and_a_group_are_one_column_each():
    items = pd.DataFrame({"b": np.zeros(8), "stid": ["P", "P", "Q", "Q", "Q", "", "", ""]})
    rules = [sc.PerStimulus(2, 2), sc.AllOrNone("INDEX > 6")]
    reduction = Reduction.of(compile_programme(sc.Model(items, rules, length=4).blueprint))
    assert reduction.column_of.tolist() == [0, 0, 1, 2, 3, 4, 5, 5, 0, 6]
    assert (reduction.programme.items, reduction.programme.integers) == (6, 7)


@pytest.mark.parametrize("seed", range(120))
def test_a_series_of_solves_with_tied_columns_equals_enumeration(seed):
    blueprint, rng = tied_blueprint(seed), np.random.default_rng(seed)
    legal, programme = legal_columns(blueprint), compile_programme(blueprint)
    search = Search(programme)
    costs = rng.normal(size=programme.width)
    assert solve_integer(programme, costs).value == pytest.approx(
        max(legal @ costs, default=-np.inf)
    )
    penalties = rng.choice([0, 0, 0, 1, 5], programme.width) * (seed % 2)
    search.avoid(penalties)
    for length in rng.integers(3, 7, 4):
        search.bound_row(LENGTH, length, length)
        search.avoid(penalties)
        gains = rng.random(COUNT)
        found = search.best(gains)
        fitting = legal[legal[:, :COUNT].sum(axis=1) == length]
        if not len(fitting):
            assert found.x is None
            continue
        fair = fitting[fitting @ penalties == min(fitting @ penalties)]
        assert (fair == found.x).all(axis=1).any()
        assert found.value == pytest.approx(max(fair[:, :COUNT] @ gains))
        given, barred = rng.choice(np.flatnonzero(found.x)), rng.integers(COUNT)
        search.require(given)
        search.forbid(np.array([barred]))
        legal = legal[(legal[:, given] == 1) & (legal[:, barred] == 0)]


@pytest.mark.parametrize("seed", range(120))
def test_holding_the_passages_finds_at_least_their_best_test_and_then_lets_go(seed):
    blueprint, rng = tied_blueprint(seed), np.random.default_rng(seed)
    legal, search = legal_columns(blueprint), Search(compile_programme(blueprint))
    last = search.best(rng.random(COUNT)).x
    assert (last is None) == (not len(legal))
    for held in [True, True, False, True, False] * bool(len(legal)):
        search.require(given := rng.choice(np.flatnonzero(last)))
        search.forbid(barred := rng.choice(np.flatnonzero(last == 0), 1))
        legal = legal[(legal[:, given] == 1) & (legal[:, barred[0]] == 0)]
        gains = rng.random(COUNT)
        found = search.best(gains, Shortcuts(same_passages=held))
        rivals = legal[(legal[:, COUNT:] == last[COUNT:]).all(axis=1)] if held else legal
        assert (legal == found.x).all(axis=1).any()
        assert found.value >= max(rivals[:, :COUNT] @ gains) - 1e-9
        last = found.x
