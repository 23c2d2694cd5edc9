"""`exposure.max_overlap`, judged on the delivered tests pair by pair."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from models import generate
from shadowcat.diagnosis.lowest_overlap import lowest_overlap
from tests.support.cases import take
from tests.support.paths import MODELS


def overlap_of(tests):
    tests = [set(test) for test in tests]
    shared = [len(one & other) for one, other in combinations(tests, 2)]
    return np.mean(shared) / np.mean([len(test) for test in tests])


def simulated(model, examinees):
    result = model.simulate(examinees, seed=1, workers=1)
    assert result.audit.failures == 0
    return result, overlap_of(result.steps.groupby("examinee")["item"].agg(list))


def small(**settings):
    items = generate.three_parameter(np.random.default_rng(1), 150)
    items["area"] = np.arange(150) % 3
    return sc.Model(items, sc.Count("AREA", 3, 8), length=10).with_settings(settings)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"exposure.max_rate": 1},
        {"exposure.segments": [0], "exposure.max_rate": 0.4},
        {"exposure.method": "randomesque"},
        {"exposure.ceiling": False},
        {"selection.criterion": "mutual-information"},
        {"selection.criterion": lambda pool, belief: -abs(pool.bank.intercepts[:, 0]) - 1},
        {"selection.refresh": "never"},
        {"length": [9, 14], "stop.se": 0.5},
    ],
)
def test_the_overlap_meets_its_limit_beside_other_controls(settings):
    result, overlap = simulated(small(**settings, **{"exposure.max_overlap": 0.12}), 450)
    assert overlap == pytest.approx(0.12, abs=0.005)
    assert result.summary["overlap"] == pytest.approx(overlap)
    assert "exposure.ceiling" in settings or not result.summary["items_over_cap"]


@pytest.mark.parametrize(("name", "limit"), [("reading", 0.12), ("abilities", 0.14)])
def test_it_holds_with_passages_and_in_several_dimensions(name, limit):
    model = sc.load(MODELS / name, {"exposure.max_overlap": limit})
    assert simulated(model, 400)[1] == pytest.approx(limit, abs=0.005)


def test_it_is_more_precise_than_a_lower_cap_with_no_less_overlap():
    priced, overlap = simulated(small(**{"exposure.max_overlap": 0.12}), 450)
    capped, other = simulated(small(**{"exposure.max_rate": 0.14}), 450)
    assert other > overlap
    assert (priced.examinees["se"] ** 2).mean() < 0.97 * (capped.examinees["se"] ** 2).mean()


def test_a_limit_that_is_met_anyway_costs_nothing():
    loose, _ = simulated(small(**{"exposure.max_overlap": 0.5}), 300)
    plain, _ = simulated(small(), 300)
    assert loose.summary["mean_se"] == pytest.approx(plain.summary["mean_se"], rel=0.01)


@pytest.mark.parametrize("cap", [0.25, 1])
def test_it_holds_in_a_hall_whose_sessions_are_resumed_at_every_answer(cap):
    model = small(exposure={"max_overlap": 0.12, "max_rate": cap})
    rng = np.random.default_rng(1)
    hall = [model.start(seed) for seed in range(200)]
    scores = model.pool.bank.draw_scores(rng.normal(size=(200, 1)), rng.random((200, 150)))
    for _ in range(10):
        for at in rng.permutation(200):
            state = json.loads(json.dumps(hall[at].state()))
            hall[at] = session = sc.Session.resume(model.design, model.ledger, state)
            session.answer(session.item, scores[at, model.pool.position[session.item]])
    assert overlap_of(take(session, 0, rng) for session in hall) == pytest.approx(0.12, abs=0.007)
    assert model.ledger.given.max() <= cap * 200 + 2


def test_a_limit_out_of_reach_is_refused_with_the_lowest_which_can_be_met():
    """Four of 8 items and six of 60 give at least (4² / 8 + 6² / 60) / 10."""
    items = pd.DataFrame({"b": np.linspace(-2, 2, 68), "scarce": np.arange(68) % 9 == 0})
    model = sc.Model(items, sc.Count("SCARCE == 1", 4, 4), length=10, exposure={"max_rate": 1})
    lowest = lowest_overlap(model.design.source.programme)
    assert 0.257 < lowest.bound <= 0.26 + 1e-9
    assert 0.26 - 1e-9 <= lowest.found < 0.263
    with pytest.raises(sc.InfeasibleError, match=r"0\.25 is out of reach.* about 0\.26"):
        model.with_settings({"exposure.max_overlap": 0.25}).check()
    assert simulated(model.with_settings({"exposure.max_overlap": 0.265}), 300)[1] < 0.27


def test_the_reports_draw_the_trade_off_and_say_when_the_limit_was_missed(tmp_path):
    sc.save(small().compare({"exposure.max_overlap": [0.1, 0.2]}, 20, seed=1), tmp_path / "both")
    assert "Precision against overlap" in (tmp_path / "both/report.html").read_text()
    sc.save(small(**{"exposure.max_overlap": 0.068}).simulate(200, seed=1), tmp_path / "few")
    assert "above exposure.max_overlap = 0.068" in (tmp_path / "few/report.html").read_text()
