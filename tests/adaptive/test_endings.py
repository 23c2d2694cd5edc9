"""Nobody passes by not finishing, a class agrees with its score, and a step keeps to its time."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from benchmarks import problems
from models import generate
from shadowcat.solver.shadow.search import Search
from tests.support.cases import take

TIMED = generate.science(120)
ITEMS = TIMED.drop(columns=["time_intensity", "time_discrimination"])
CLOCK = {"limit": 100, "pace": False}


def licence(length=6, **settings):
    return sc.Model(ITEMS, length=length, stop={"cuts": [-0.2]}, time=CLOCK, **settings)


def right(session, *seconds):
    for spent in seconds:
        session.answer(session.item, 1, spent)
    return session


def outcome(session):
    """The same after the session has been saved and resumed."""
    state = json.loads(json.dumps(session.state()))
    said = [
        (each.reason, each.complete, each.category, [step.scored for step in each.steps])
        for each in (session, sc.Session.resume(session.design, session.ledger, state))
    ]
    assert said[0] == said[1]
    return said[0]


def test_a_late_answer_is_kept_and_not_scored():
    session = right(licence().start(), 5, 5, 5, 5, 5)
    before = session.estimate.theta
    assert outcome(right(session, 76)) == ("time-out", False, None, [True] * 5 + [False])
    assert session.estimate.theta == before


def test_an_answer_that_ends_on_the_limit_counts():
    session = right(licence(3).start(), 33.4, 33.3, 100 - 33.4 - 33.3)
    assert outcome(session) == ("length", True, 1, [True] * 3)


@pytest.mark.parametrize("last", [90, 9000])
def test_stalling_after_the_shortest_length_does_not_pass(last):
    model = licence([2, 30]).with_settings({"stop.confidence": 0.9999})
    session = right(model.start(), 5, 5, last)
    assert session.estimate.theta > 0.5
    assert outcome(session)[:3] == ("time-out", False, None)


def test_stalling_until_just_before_the_limit_does_not_pass_either():
    stop, clock = {"cuts": [0], "confidence": 0.9999}, {"limit": 900}
    session = right(
        sc.Model(TIMED, length=[4, 12], stop=stop, time=clock).start(1), 20, 20, 20, 835
    )
    assert not session.done
    assert outcome(right(session, 20))[:3] == ("time-out", False, None)


def test_with_cut_scores_slow_examinees_are_paced_to_finish_the_longest_test():
    people = pd.DataFrame({"true_theta": np.zeros(40), "true_speed": -0.3})
    model = sc.Model(TIMED, length=[4, 12], stop={"cuts": [0]}, time={"limit": 1200})
    paced, rushed = (
        (
            ~model.with_settings({"time.pace": pace})
            .simulate(examinees=people, seed=1)
            .examinees["complete"]
        ).sum()
        for pace in (True, False)
    )
    assert rushed >= 10 and paced <= rushed / 4


@pytest.mark.parametrize("reason", ["left", "length", "time"])
def test_a_test_that_is_ended_has_no_category_and_without_answers_no_ability(reason):
    quitter, absent = right(licence().start(), 5, 5), licence().start()
    assert quitter.category is None
    for session in (quitter, absent):
        session.end(reason)
        assert outcome(session)[:3] == (reason, False, None)
    assert quitter.estimate.theta > 0.5
    assert math.isnan(absent.estimate.theta) and math.isnan(absent.estimate.se)


def test_running_out_of_time_on_a_last_field_test_item_costs_no_result():
    trial = {"items": pd.DataFrame({"id": ["N"]}), "count": 1, "positions": [4, 4]}
    session = right(licence(3, field_test=trial).start(), 5, 5, 5, 500)
    assert outcome(session) == ("length", True, 1, [True] * 3 + [False])


def test_a_limit_that_could_never_apply_is_an_error_and_loses_nothing():
    session = licence().start()
    with pytest.raises(sc.InputError, match="could never apply"):
        session.answer(session.item, 1)
    assert right(session, 5).position == 2 and session.ledger.examinees == 1
    with pytest.raises(sc.InputError, match="could never apply"):
        licence().simulate(2)


def test_a_simulation_and_its_rescoring_leave_out_the_same_tests(tmp_path):
    clock = {"limit": 520, "pace": False}
    model = sc.Model(TIMED, length=[3, 8], stop={"cuts": [0]}, time=clock)
    result = model.simulate(60, seed=1)
    examinees, steps = result.examinees, result.steps
    late = examinees["reason"] == "time-out"
    assert 5 < late.sum() == result.summary["tests_not_audited"] == result.audit.left_out < 55
    assert (examinees["complete"] == ~late).all() and (examinees["category"].isna() == late).all()
    assert (steps["scored"] == (steps.groupby("examinee")["seconds"].cumsum() <= 520)).all()
    rescored = model.score(steps).examinees
    np.testing.assert_allclose(rescored["theta"], examinees["theta"])
    assert rescored[["complete", "category"]].equals(examinees[["complete", "category"]])


def test_reports_are_drawn_when_nobody_has_a_score(tmp_path):
    people = pd.DataFrame({"true_theta": [0, 1], "true_speed": -8})
    model = sc.Model(TIMED, length=3, stop={"cuts": [0]}, time={"limit": 300})
    result = model.simulate(examinees=people, seed=1)
    assert result.examinees["theta"].isna().all()
    assert "2 tests ran out of time" in sc.save(result, tmp_path / "a").read_text()
    assert "got no score" in sc.save(model.score(result.steps), tmp_path / "b").read_text()


def test_score_gives_a_category_to_whole_tests_only():
    ids = ITEMS["id"][:3].tolist()
    answers = pd.DataFrame([[1, 1, 1], [0, 0, 0], [1, 1, None], [None] * 3], columns=ids)
    scores = licence(3).score(answers.assign(examinee=list("abcd"))).examinees
    assert scores["complete"].tolist() == [True, True, False, False]
    assert scores["category"].tolist() == [1, 0, pd.NA, pd.NA]
    assert scores["theta"].notna().tolist() == [True, True, True, False]


@pytest.mark.parametrize("classify", ["sprt", "interval"])
def test_the_class_is_the_side_that_the_score_lies_on(classify):
    """A prior well to one side pulls the score across a cut that the likelihood is beyond."""
    cuts, people = [-0.3, 0.8], pd.DataFrame({"true_theta": np.repeat([-0.4, 0.9], 50)})
    stop = {"cuts": cuts, "classify": classify, "indifference": 0.5, "alpha": 0.2, "beta": 0.05}
    model = sc.Model(ITEMS, length=[2, 10], stop=stop, ability={"prior_covariance": 0.2})
    examinees = model.simulate(examinees=people, seed=1).examinees
    assert (examinees["category"] == np.digitize(examinees["theta"], cuts)).all()
    assert examinees["category"].nunique() > 1


def test_the_ratio_test_waits_until_the_score_agrees():
    items, stop = pd.DataFrame({"b": np.zeros(40)}), {"cuts": [0], "classify": "sprt"}
    ability = {"prior_mean": -0.97, "prior_covariance": 0.1}
    model = sc.Model(items, length=[1, 40], stop=stop | {"indifference": 1}, ability=ability)
    session = model.start()
    while not session.done:
        session.answer(session.item, 1)
    assert (session.reason, session.category) == ("classified", 1)
    assert session.steps[-2].estimate.theta < 0 < session.estimate.theta


class Ticks:
    """A clock that moves by a second with each solve."""

    def __init__(self, monkeypatch):
        self.now, best = 0, Search.best

        def ticking(search, *arguments):
            self.now += 1
            return best(search, *arguments)

        monkeypatch.setattr(Search, "best", ticking)
        monkeypatch.setattr("time.monotonic", lambda: self.now)


def test_the_time_limit_bounds_a_step_of_many_solves(monkeypatch):
    settings = {"solver.time_limit": 4, "solver.gap": 0, "exposure.method": "randomesque"}
    model = problems.generated("sums", 300).with_settings(settings | {"exposure.candidates": 100})
    session, clock, longest = model.start(1), Ticks(monkeypatch), 0
    while not session.done:
        began = clock.now
        session.answer(session.item, len(session.steps) % 2)
        longest = max(longest, clock.now - began)
    assert 4 <= longest <= 4 + 2
    assert 10 < session.timeouts <= 40
    assert model.audit([[step.item for step in session.steps]]).failures == 0


def test_want_of_time_costs_neither_the_cap_nor_a_withdrawal():
    settings = {"solver.time_limit": 1e-9, "exposure.max_rate": 0.2}
    model = problems.generated("passages", 300).with_settings(settings)
    hall, rng = [model.start(seed) for seed in range(20)], np.random.default_rng(0)
    for session in hall:
        session.answer(session.item, 1)
    unshown = (
        model.ledger.reserved[: len(model.pool)] * (model.ledger.given == 0)[: len(model.pool)]
    )
    model.withdraw(withdrawn := model.pool.ids[unshown.argmax()])
    assert not any(withdrawn in take(session, rng.normal(), rng) for session in hall)
    assert model.ledger.given.max() == 0.2 * 20 + 2
    assert sum(session.timeouts for session in hall) > 0
