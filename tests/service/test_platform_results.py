"""A platform's results that come late, twice, changed or in another order."""

import itertools
from functools import partial

import pandas as pd
import pytest

from tests.support.platform import (
    Candidate,
    create_section,
    expected_theta,
    item_result,
    scores_of,
    variable,
)
from tests.support.served import check_replay, publish, small_files, together, withdraw


def attempt(item, score, minute, status="final"):
    """Odd minutes are written in another time zone, so that the texts are in no order."""
    hour, zone = ("08", "-02:00") if minute % 2 else ("10", "Z")
    return item_result(item, score, status, datestamp=f"2030-01-01T{hour}:{minute:02}:00{zone}")


@pytest.mark.parametrize("how", ["in one request", "in turn", "without a state", "at once"])
def test_the_latest_attempt_stands_in_whatever_order_they_come(server, section, how):
    for order in itertools.permutations([(0, 1), (0, 2), (1, 3)]):
        candidate = Candidate(server, section)
        [item] = candidate.items
        attempts = [attempt(item, *each) for each in order]
        state = None if how == "without a state" else candidate.state
        calls = [partial(candidate.post, state, each) for each in attempts]
        if how == "in one request":
            candidate.post(state, *attempts)
        elif how == "at once":
            together(*calls, *calls)
        else:
            for call in calls * 2:
                call()
        assert scores_of(candidate) == {item: 1}


@pytest.mark.parametrize("minute", [0, 1])
def test_a_change_after_a_lost_reply_is_taken_or_refused_aloud(server, section, delivery, minute):
    candidate = Candidate(server, section, delivery)
    for is_last in [False] * 5 + [True]:
        [item] = candidate.items
        candidate.post(candidate.state, attempt(item, 1, 0))
        candidate.send(attempt(item, 0, minute), status=403 if is_last else 201)
    assert list(scores_of(candidate).values()) == [0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize("minutes", [(0, 0, 0), (1, 2, 3)])
def test_no_repeat_undoes_an_operators_correction(server, section, minutes):
    candidate = Candidate(server, section)
    [item] = candidate.items
    requests = []
    for score, minute in zip((0, None, 1), minutes, strict=True):
        requests.append((candidate.state, attempt(item, score, minute)))
        candidate.send(requests[-1][1])
    for corrected in ("pending", 0):
        server.put_score({"session": candidate.id}, item, corrected)
        for state, result in requests:
            candidate.post(state, result)
            candidate.post(None, result)
        candidate.send(attempt(item, 1, 9))
        assert scores_of(candidate) == {item: corrected}
    assert scores_of(candidate.finish())[item] == 0


def test_an_answer_that_is_rewritten_waits_for_its_rating(server, section, delivery):
    candidate = Candidate(server, section, delivery)
    candidate.send(item_result(essay := candidate.items[0], None, "initial"))
    candidate.send(item_result(essay, None, "pendingResponseProcessing"))
    assert candidate.finish().outcomes["RESULT"] == "pending"
    candidate.send(item_result(essay, 1))
    assert candidate.outcomes["RESULT"] == "final"


def test_an_item_that_was_never_presented_is_not_skipped(server, section):
    candidate = Candidate(server, section)
    [first] = candidate.items
    candidate.send(item_result(first, None, "initial", sequenceIndex=0))
    assert candidate.items == [first]
    candidate.post(candidate.state, item_result(first, 1))
    others = [item_result(f"I{at}", 0, "initial") for at in range(60) if f"I{at}" != first]
    candidate.send(item_result(first, 1), *others)
    assert scores_of(candidate) == {first: 1}
    [second] = candidate.items
    candidate.send()
    assert scores_of(candidate) == {first: 1, second: None}


def test_a_request_that_is_refused_changes_no_earlier_score(server, section):
    candidate = Candidate(server, section)
    candidate.send(item_result(first := candidate.items[0], 1))
    candidate.send(item_result(first, 0), item_result(candidate.items[0], 2), status=400)
    assert scores_of(candidate) == {first: 1}


def test_a_rating_that_was_given_outlasts_the_platforms_wait_for_it(server, section, delivery):
    candidate = Candidate(server, section, delivery)
    waiting = item_result(essay := candidate.items[0], None, "pendingResponseProcessing")
    candidate.send(waiting)
    server.put_score({"session": candidate.id}, essay, 1, headers=delivery)
    assert candidate.finish().outcomes["RESULT"] == "final" and scores_of(candidate)[essay] == 1


def test_scores_from_1_in_stages_through_a_withdrawal_and_a_new_version(server, delivery):
    settings = '[scoring]\nlowest_score = 1\n[field_test]\nitems = "new.csv"\ncount = 2\n'
    settings += "[delivery]\ntogether = true\n[selection]\nrefresh = 3\n"
    files = small_files(settings=settings)
    files["new.csv"] = pd.DataFrame({"id": ["N1", "N2", "N3"]}).to_csv(index=False)
    publish(server, "staged", files)
    candidate = Candidate(server, create_section(server, {"test": "staged"}), delivery)
    candidate.send(item_result(candidate.items[0], 0), status=400)
    withdraw(server, "staged", candidate.items[-1])
    publish(server, "staged", length=4)
    scores = {}
    while candidate.items:
        scores[item := candidate.items[-1]] = 1 + len(scores) % 2
        outcomes = [variable("SCORE", scores[item]), variable("MAXSCORE", 2)]
        candidate.send(item_result(item, None, outcomeVariables=outcomes))
    assert scores_of(candidate) == scores and len(scores) == 8
    from_0 = {item: score - 1 for item, score in scores.items() if item.startswith("I")}
    assert candidate.outcomes["THETA"] == pytest.approx(expected_theta(from_0))
    check_replay(server.database, "staged")
