"""Skips, unfinished tests, pending scores and corrections."""

import json

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from models import generate
from tests.support.designs import random_design

ITEMS = generate.science(120)


def model(length=6, **scoring):
    return sc.Model(ITEMS, length=length, scoring=scoring, scale={"slope": 10, "cuts": [0]})


def sat(model, scores, seed=1):
    session = model.start(seed)
    for score in scores:
        session.answer(session.item, score)
    return session


def resumed(session):
    state = json.loads(json.dumps(session.state()))
    return sc.Session.resume(session.design, session.ledger, state)


def as_table(session):
    scores = {step.item: "skipped" if step.score is None else step.score for step in session.steps}
    return pd.DataFrame([scores])


def test_a_skip_counts_as_the_lowest_score_by_default():
    skipped = sat(model(lowest_score=1), [2, None, 2, None, 1, 2])
    wrong = sat(model(lowest_score=1), [2, 1, 2, 1, 1, 2])
    assert (skipped.shown, skipped.estimate.theta) == (wrong.shown, wrong.estimate.theta)
    assert [step.score for step in resumed(skipped).steps] == [2, None, 2, None, 1, 2]
    row = model(lowest_score=1).score(as_table(skipped)).examinees.iloc[0]
    assert (row.theta, row.result) == (pytest.approx(wrong.estimate.theta), "final")


def test_an_ignored_skip_takes_a_place_in_the_test_and_none_in_the_score():
    session = sat(model(skipped="ignore"), [1, None, 0, None, 1, None])
    answered = pd.DataFrame([{s.item: s.score for s in session.steps if s.score is not None}])
    assert session.estimate.theta == pytest.approx(model().score(answered).examinees.theta[0])
    assert (session.complete, session.result.length) == (True, 6)
    nothing = sat(model(skipped="ignore"), [None] * 6)
    assert nothing.result.status == "none" and np.isnan(nothing.estimate.theta)


@pytest.mark.parametrize(
    ("incomplete", "answers", "reason", "status"),
    [
        ("no-result", 5, "left", "none"),
        ("as-is", 3, "left", "final"),
        ("as-is", 2, "left", "none"),
        ("wrong", 3, "left", "final"),
        ("wrong", 2, "left", "none"),
        ("wrong", 0, "expired", "none"),
        ("wrong", 3, "withdrawn", "none"),
    ],
)
def test_an_unfinished_test_has_a_result_by_the_policy(incomplete, answers, reason, status):
    session = sat(model(incomplete=incomplete, min_answers=3), [1] * answers)
    before = session.estimate.theta
    session.end(reason)
    for each in (session, resumed(session)):
        assert (each.result.status, each.complete) == (status, False)
        assert (each.result.scale_score is None) == (each.category is None) == (status == "none")
        if status == "final":
            assert (each.estimate.theta < before) == (incomplete == "wrong")
    assert session.ledger.given.sum() == (answers and answers + 1)


def test_too_few_answers_give_no_result_and_do_not_let_a_test_stop():
    session = sat(model(min_answers=4), [1, None, None, 0, None, 1])
    assert (session.reason, session.complete, session.result.status) == ("length", False, "none")
    early = model([1, 9], min_answers=4).with_settings({"stop.se": 5})
    session = sat(early, [1, None, 0, None, 1, 1])
    assert (session.reason, session.complete) == ("precision", True)


@pytest.mark.parametrize("seed", range(30))
def test_stalling_never_scores_better_than_answering_wrongly(seed):
    rng = np.random.default_rng(seed)
    scores, stop = rng.integers(2, size=20).tolist(), rng.integers(1, 6)
    settings = {"scoring.incomplete": "wrong", "delivery.together": seed % 3 == 0}
    thetas = []
    for stalls in (False, True):
        model = random_design(seed).with_settings(settings)
        session = model.start(seed)
        while sum(step.scored for step in session.steps) < stop:
            session.answer(session.item, scores[len(session.steps)], 20)
        if stalls and model.settings.time.limit:
            session.answer(session.item, 1, 1000)
        elif stalls:
            session.end("left")
        while not session.done:
            session.answer(session.item, 0, 0)
        assert session.result.status == "final" and session.complete != stalls
        assert not model.ledger.reserved.any()
        assert model.ledger.given[: len(model.pool)].sum() <= len(session.shown)
        thetas.append(resumed(session).estimate.vector)
    assert thetas[1] == pytest.approx(thetas[0], abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_stalling_meets_the_same_exposure_control_as_answering_would(seed):
    thetas = []
    for stalls in (False, True):
        exam = model(9, incomplete="wrong").with_settings({"exposure.max_overlap": 0.12})
        for earlier in range(8):
            sat(exam, [earlier % 2] * 9, earlier)
        session = sat(exam, [1, 1, 0] if stalls else [1, 1, *[0] * 7], seed)
        session.end("left")
        thetas.append(session.estimate.theta)
    assert thetas[1] == pytest.approx(thetas[0], abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_waiting_changes_neither_the_items_nor_the_score(seed):
    rng = np.random.default_rng(seed)
    scores = [*rng.choice([1, 1, 0, None], 5), *rng.choice([0, None], 2), *[0] * 9]
    settings = {"time.limit": 900, "delivery.together": seed % 3 == 0, "selection.refresh": 2}
    settings |= {"length": [8, 10], "stop.se": 0.45} if seed % 2 else {}
    if seed % 4 < 2:
        settings |= {"field_test.items": pd.DataFrame({"id": ["N"]}), "field_test.count": 1}

    def sitting(seconds, leaves):
        session = model(10, incomplete="wrong").with_settings(settings).start(seed)
        for score, spent in zip(scores, seconds, strict=False):
            if not session.done:
                session.answer(session.item, score, spent)
        assert session.done or leaves
        session.end("expired")
        items = [step.item for step in session.steps if step.scored] + session.unreached
        return items, session.result.status, pytest.approx(session.estimate.theta)

    prompt = sitting([5] * 16, leaves=False)
    for at in (rng.integers(5), 5, 6):
        waits = [5] * at + [850] + [5] * (6 - at)
        assert sitting(waits, leaves=True) == prompt
        assert sitting([*waits, 1000], leaves=False) == prompt
        assert sitting(waits + [0] * 9, leaves=False) == prompt


def test_pacing_by_expected_times_still_lets_nearly_all_finish():
    uncapped = {"time.limit": 1000, "exposure.method": "none"}  # The cap comes before the pace.
    timed = model(10, incomplete="wrong").with_settings(uncapped)
    paced, rushed = (
        (~exam.simulate(60, seed=1, workers=1).examinees["complete"]).sum()
        for exam in (timed, timed.with_settings({"time.pace": False}))
    )
    assert paced <= 4 and rushed >= 12


def test_a_test_that_withdrawals_keep_from_being_played_out_has_no_result():
    exam = sc.Model(ITEMS[:12], length=10, scoring={"incomplete": "wrong"})
    session = sat(exam, [1] * 4)
    for item in sorted(set(exam.pool.ids) - set(session.shown))[:4]:
        exam.withdraw(item)
    session.end("expired")
    assert (session.reason, session.result.status, session.unreached) == ("withdrawn", "none", [])


def test_a_test_is_not_ended_without_a_reason():
    session = model(incomplete="wrong").start(1, exclude=None, accommodations=None)
    with pytest.raises(sc.InputError, match="no reason"):
        session.end(None)
    session.answer(session.item, 1)
    assert session.ledger.examinees == 1


def test_no_result_waits_for_the_rating_of_a_field_test_item():
    field = {"field_test.items": pd.DataFrame({"id": ["N"]}), "field_test.count": 1}
    session = sat(model().with_settings(field), ["pending"] * 7)
    assert session.unrated == [item for item in session.shown if item != "N"]
    for item in session.unrated:
        session.correct(item, 1)
    assert (session.result.status, session.unrated) == ("final", [])


def test_score_counts_the_blanks_of_a_form_as_not_reached():
    form = ITEMS["id"][:6].tolist()
    answers = pd.DataFrame([[1, 1, 1, None, None, None], [1, 1, 1, 0, 0, 0]], columns=form)
    table = model(incomplete="wrong").score(answers).examinees
    assert table["theta"][0] == pytest.approx(table["theta"][1])
    assert table["complete"].tolist() == [False, True] and set(table["result"]) == {"final"}
    marked = answers.astype(object)
    marked.iloc[0, 5] = "not reached"
    pd.testing.assert_frame_equal(model(incomplete="wrong").score(marked).examinees, table)
    adaptive = model(incomplete="wrong", lowest_score=0).score(answers.iloc[:1, :3]).examinees
    assert adaptive["theta"][0] < model(incomplete="as-is").score(answers).examinees["theta"][0]


def test_a_simulations_steps_name_what_was_not_reached_and_score_the_same(tmp_path):
    timed = model(incomplete="wrong").with_settings({"time.limit": 300, "time.pace": False})
    result = timed.simulate(30, seed=1)
    late = result.examinees.query("reason == 'time-out' and length > 0")
    unreached = result.steps.query("status == 'not-reached'").groupby("examinee").size()
    assert len(late) > 5 and unreached.tolist() == (6 - late["length"]).tolist()
    sc.save(result, tmp_path / "out")
    scored = timed.score(tmp_path / "out/steps.csv").examinees
    columns = ["theta", "length", "complete", "result", "scale_score", "level"]
    pd.testing.assert_frame_equal(scored[columns], result.examinees[columns])


def test_a_pending_score_holds_back_the_result_and_not_the_test():
    session = sat(model(), [1, "pending", 0, 1, 1, 0])
    item = session.steps[1].item
    assert (session.reason, session.unrated) == ("length", [item])
    assert (session.result.status, session.complete, session.category) == ("pending", False, None)
    assert model().score(as_table(session)).examinees["result"][0] == "pending"
    session = resumed(session)
    session.correct(item, 1, by="rater")
    row = model().score(as_table(session)).examinees.iloc[0]
    assert session.complete and session.result.scale_score == pytest.approx(row.scale_score)
    assert resumed(session).corrections == session.corrections
    assert session.corrections[0][:4] == (item, "pending", 1, "rater")


def test_after_a_correction_an_open_test_goes_on_as_if_that_score_had_been_given():
    exact = {"solver.gap": 0, "ability.final": "wle"}
    corrected = sat(model().with_settings(exact), [1, 0, 0])
    right = sat(model().with_settings(exact), [1, 0, 1])
    corrected.correct(corrected.steps[2].item, 1)
    corrected.correct(corrected.steps[2].item, 1)
    assert len(corrected.corrections) == 1
    assert (corrected.belief.theta, corrected.estimate.se) == (
        right.belief.theta,
        right.estimate.se,
    )
    for item, score in [(corrected.item, 1), (corrected.steps[0].item, 7), ("none", 0)]:
        with pytest.raises(sc.InputError):
            corrected.correct(item, score)


def test_recorded_skips_and_pending_scores_reach_a_simulation_and_not_a_calibration():
    cells = [1, "Skipped", 0, "pending", 1, 0]
    responses = pd.DataFrame([cells, [1, 0, 0, 1, 1, "skipped"]], columns=ITEMS["id"][:6])
    result = model().simulate(responses=responses, seed=1)
    assert result.examinees["result"].tolist() == ["pending", "final"]
    assert result.steps["status"].value_counts()[["skipped", "pending"]].tolist() == [2, 1]
    for table in (responses, result.steps):
        scored = model().score(table).examinees
        assert scored["theta"].tolist() == pytest.approx(result.examinees["theta"])


@pytest.mark.parametrize("final", ["eap", "ml"])
def test_a_test_stops_at_the_first_answer_that_changes_the_error_too_little(final):
    settings = {"stop.se_change": 0.03, "ability.interim": final, "ability.final": final}
    result = model([3, 25]).with_settings(settings).simulate(15, seed=1)
    assert set(result.examinees["reason"]) == {"plateau"}
    for _, steps in result.steps.groupby("examinee"):
        changes = steps["se"].diff().abs()[2:]
        mixed = steps["score"].expanding().std().shift()[2:] > 0
        slight = ((changes < 0.03) & (mixed | (final == "eap"))).tolist()
        assert slight[-1] and (final == "ml" or not any(slight[:-1]))


@pytest.mark.parametrize("incomplete", ["no-result", "wrong"])
@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        (sc.Sum("SECONDS", upper=400), {}),
        (sc.Count("AREA", 3, 4), {"length": [2, 40]}),
        (sc.Count("AREA", 1, 3), {"length": [2, 40], "stop": {"se": 0.1}}),
    ],
)
def test_score_takes_a_test_for_whole_only_where_a_session_would(rule, settings, incomplete):
    scoring = {"incomplete": incomplete, "lowest_score": 0}
    exam = sc.Model(ITEMS, [rule], scoring=scoring, **settings)
    left, whole = sat(exam, [1] * 3), sat(exam, [1] * 3)
    left.end("left")
    while not whole.done:
        whole.answer(whole.item, 0)
    assert exam.score(as_table(whole)).examinees["complete"][0]
    fragment = exam.score(as_table(left)).examinees.iloc[0]
    assert (fragment.complete, fragment.result) == (False, left.result.status)
    if incomplete == "wrong":
        rest = as_table(whole).replace(0, "not-reached")
        assert exam.score(rest).examinees["theta"][0] == pytest.approx(whole.estimate.theta)


def test_score_does_not_reward_stopping_before_a_rule_is_met():
    rests = [[0] * 5, [None] * 5, ["not-reached", *[None] * 4], [0, *[None] * 4]]
    answers = pd.DataFrame([[1] * 5 + rest for rest in rests], columns=ITEMS["id"][:10])
    exam = model([5, 10], incomplete="wrong")
    table = exam.with_settings({"stop.se": 0.1}).score(answers).examinees
    assert table["theta"].tolist() == pytest.approx([table["theta"][0]] * 4)
    assert table["complete"].tolist() == [True, False, False, False]
    met = exam.with_settings({"stop.se": 0.99}).score(answers).examinees
    assert met["complete"].tolist() == [True, True, False, True]
    assert met["theta"][1] > met["theta"][2] == pytest.approx(met["theta"][3])


def test_an_unbounded_subscore_is_blank():
    exam = model(subscores="AREA").with_settings({"ability.final": "ml"})
    items = [ITEMS["id"][ITEMS["area"] == area][:3] for area in ("life", "earth")]
    answers = pd.DataFrame([[0, 0, 0, 1, 0, 1]], columns=pd.concat(items))
    row = exam.score(answers).examinees.iloc[0]
    assert row.filter(regex="subscore.*life").isna().tolist() == [True] * 4
    assert row.filter(regex="subscore.*earth").notna().tolist() == [True] * 4


def test_simulated_tests_of_any_length_keep_their_results_when_scored_again():
    items = pd.DataFrame({"a": 1.5, "b": np.linspace(-2, 2, 40)})
    model = sc.Model(items, length=[6, 15], stop={"se": 0.45})
    simulated = model.simulate(40, seed=1)
    assert (simulated.examinees["reason"] == "exposure").any()
    assert (model.score(simulated.steps).examinees["result"] == "final").all()
