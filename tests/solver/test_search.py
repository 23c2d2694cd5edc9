"""Shadow tests against brute force, and against HiGHS's own branch and bound."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from benchmarks import problems
from shadowcat.diagnosis.feasibility import any_test
from shadowcat.diagnosis.forced_items import forced_columns
from shadowcat.solver.cliques import merge_cliques
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.programme import LENGTH, compile_programme
from shadowcat.solver.reshaping import restricted, with_fixed
from shadowcat.solver.shadow import branching
from shadowcat.solver.shadow.passage_pricing import PassagePricing
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import Status
from tests.support.cases import random_case
from tests.support.paths import MODELS


def items_of(found, case):
    return tuple(np.flatnonzero(found.x[: len(case.items)]).tolist())


@pytest.mark.parametrize("seed", range(150))
def test_a_series_of_shadow_tests_equals_brute_force(seed, monkeypatch):
    case, rng = random_case(seed), np.random.default_rng(seed)
    if seed % 5 == 0:
        monkeypatch.setattr(branching, "NODE_BUDGET", 1)
    gap, scale = [0, 0, 0.05][seed % 3], [1, 1e-8, 1e6, 1][seed % 4]
    legal, search = case.legal_tests(), Search(compile_programme(case.model().blueprint), gap)
    for _ in range(case.length):
        gains = rng.random(len(case.items)) * scale
        found = search.best(gains)
        if not legal:
            assert found.status is Status.INFEASIBLE
            return
        best = max(gains[list(test)].sum() for test in legal)
        assert found.status is Status.OPTIMAL
        assert items_of(found, case) in legal
        assert found.value == pytest.approx(gains[list(items_of(found, case))].sum())
        assert best * (1 - 1e-7) <= found.bound <= found.value * (1 + gap + 1e-7)
        given, barred = int(rng.choice(items_of(found, case))), int(rng.integers(len(gains)))
        search.require(given)
        search.forbid(np.array([barred]))
        if seed % 7 == 0:
            search.rest()
        legal = [test for test in legal if given in test and barred not in test]


@pytest.mark.parametrize("seed", range(150, 270))
def test_penalties_outrank_gains_and_are_no_part_of_the_gap(seed):
    case, rng = random_case(seed), np.random.default_rng(seed)
    legal, search = case.legal_tests(), Search(compile_programme(case.model().blueprint), 0.01)
    for _ in range(3):
        penalties = rng.choice([0, 1, 1, 13, 53248], len(case.items)).astype(float)
        search.avoid(penalties)
        for _ in range(2):
            gains = rng.random(len(case.items))
            found = search.best(gains)
            if not legal:
                assert found.status is Status.INFEASIBLE
                return
            least = min(penalties[list(test)].sum() for test in legal)
            fair = [test for test in legal if penalties[list(test)].sum() == least]
            assert items_of(found, case) in fair
            assert found.value * 1.01 >= max(gains[list(test)].sum() for test in fair) - 1e-9
        given = items_of(found, case)[0]
        search.require(given)
        legal = [test for test in legal if given in test]


@pytest.mark.parametrize("seed", range(40))
def test_soft_rules_are_the_weighted_deviations_model_solved_exactly(seed):
    case, rng = random_case(seed), np.random.default_rng(seed)
    words, first = case.items["words"].to_numpy(), case.items["area"].to_numpy() == 1
    case.rules += [sc.Sum("WORDS", 70, 75, weight=0.03), sc.Count("AREA == 1", 3, weight=0.4)]
    search = Search(compile_programme(case.model().blueprint))
    for _ in range(3):
        gains = rng.random(len(words))

        def worth(test, gains=gains):
            total, count = words[test].sum(), first[test].sum()
            return (
                gains[test].sum() - 0.03 * max(70 - total, total - 75, 0) - 0.4 * max(3 - count, 0)
            )

        best = max((worth(list(test)) for test in case.legal_tests()), default=-np.inf)
        assert search.best(gains).value == pytest.approx(best)


@pytest.mark.parametrize("seed", range(60))
def test_forced_items_are_those_in_every_legal_test(seed):
    case = random_case(seed)
    legal, blueprint = case.legal_tests(), case.model().blueprint
    programme = compile_programme(blueprint)
    if not legal:
        with pytest.raises(sc.InfeasibleError):
            any_test(blueprint, programme)
        return
    forced = forced_columns(programme, any_test(blueprint, programme))
    assert set(forced[forced < len(case.items)]) == set.intersection(*map(set, legal))


@pytest.mark.parametrize("name", ["sums", "rasch", "passages"])
def test_bounds_hold_on_pools_larger_than_the_working_set(name):
    model = problems.generated(name, 300)
    programme, rng = compile_programme(model.blueprint), np.random.default_rng(1)
    search = Search(programme, 0.005)
    for theta in [0.0, 0.9, 0.6, 0.55]:
        gains = model.pool.information(theta)
        found = search.best(gains)
        costs = np.append(gains, programme.costs[len(gains) :])
        other = solve_integer(programme, costs, gap=0.003, start=found.x)
        assert programme.holds(found.x)
        assert other.value - 1e-9 <= found.bound <= found.value * 1.005 + 1e-9
        given = int(rng.choice(np.flatnonzero(found.x[: len(gains)])))
        search.require(given)
        required = np.arange(programme.width) == given
        programme = with_fixed(programme, required, np.zeros_like(required))


@pytest.mark.parametrize("seed", range(60))
def test_passages_priced_in_closed_form_are_worth_their_best_items(seed):
    rng, items = np.random.default_rng(seed), 12
    table = pd.DataFrame({"b": np.zeros(items), "stid": np.repeat(["A", "B", "C"], 4)})
    programme = compile_programme(sc.Model(table, sc.PerStimulus(2, 3), length=5).blueprint)
    reduced = rng.normal(size=15) * rng.choice([0, 1, 1, 30], 15)
    lower = (rng.random(15) < 0.15).astype(float)
    upper = np.maximum(lower, rng.random(15) < 0.8)
    best = 0.0
    for passage in range(3):
        columns = [*range(4 * passage, 4 * passage + 4), items + passage]
        choices = product(*({lower[column], upper[column]} for column in columns))
        legal = [x for x in choices if 2 * x[-1] <= sum(x[:-1]) <= 3 * x[-1]]
        best += max((reduced[columns] @ x for x in legal), default=-np.inf)
    assert PassagePricing(programme).price(reduced, lower, upper)[1] == pytest.approx(best)


def test_passages_under_exposure_control_and_an_included_item_need_no_integer_solver(monkeypatch):
    model = sc.load(MODELS / "reading")
    model = model.with_rules(sc.Include(f"ID == '{model.pool.ids[5]}'"))
    model.start()
    monkeypatch.delattr(branching, "solve_integer")
    assert model.simulate(12, seed=1).audit.failures == 0


def test_a_step_out_of_time_goes_on_with_a_valid_test_and_is_counted():
    model = problems.generated("sums", 300).with_settings(
        {"solver.time_limit": 1e-9, "solver.gap": 0}
    )
    summary = model.simulate(2, seed=1).summary
    assert summary["solver_timeouts"] > 0
    assert summary["tests_breaking_rules"] == 0


@pytest.mark.parametrize("seed", range(20))
def test_cliques_hold_exactly_the_enemy_pairs(seed):
    rng = np.random.default_rng(seed)
    groups = [rng.choice(9, rng.integers(2, 4), replace=False).tolist() for _ in range(14)]

    def pairs(sets):
        return {(one, other) for members in sets for one in members for other in members}

    assert pairs(merge_cliques(groups)) == pairs(groups)
    assert merge_cliques([[1, 2], [2, 3], [1, 3]]) == [[1, 2, 3]]


def test_the_length_row_is_found_by_name_in_a_restricted_programme():
    items = pd.DataFrame({"b": np.zeros(6), "stid": list("AABBCC")})
    whole = compile_programme(sc.Model(items, length=3).blueprint)
    last_first = np.arange(whole.height)[::-1]
    reordered = replace(
        whole,
        matrix=whole.matrix[last_first],
        row_lower=whole.row_lower[last_first],
        row_upper=whole.row_upper[last_first],
        local=whole.local[last_first],
        named_rows={LENGTH: whole.height - 1 - whole.named_rows[LENGTH]},
    )
    part = restricted(reordered, np.array([0, 1, 2, 3, 6, 7]))
    assert part.height < whole.height
    assert part.row_upper[part.named_rows[LENGTH]] == 3

    search = Search(part)
    search.bound_row(LENGTH, 2, 2)
    x = search.best(np.array([4.0, 3, 2, 1])).x
    assert x[part.columns.items].tolist() == [1, 1, 0, 0]
    assert x[part.columns.passages].tolist() == [1, 0]
