"""Passages and stages that are given whole."""

import json

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from models import generate
from tests.support.designs import random_design
from tests.support.paths import ROOT

TOGETHER = {"delivery.together": True}


def staged(refresh, **settings):
    model = sc.Model(generate.science(120), length=10, selection={"refresh": refresh}, **settings)
    return model.with_settings(TOGETHER)


def blocks(session):
    found = []
    while not session.done:
        found.append(session.items)
        session.answer_all({item: at % 2 for at, item in enumerate(session.items)})
    return found


@pytest.mark.parametrize(
    ("refresh", "sizes"),
    [(4, [4, 4, 2]), ([3, 8], [2, 5, 3]), ("never", [10]), ("always", [1] * 10)],
)
def test_a_stage_is_what_would_have_come_one_by_one(refresh, sizes):
    found = blocks(staged(refresh).start(1))
    assert list(map(len, found)) == sizes
    single = staged(refresh).with_settings({"delivery.together": False}).start(1)
    for block in found:
        for at, item in enumerate(block):
            single.answer(item, at % 2)
    assert single.complete


@pytest.mark.parametrize("refresh", ["always", 7])
def test_a_passage_is_never_split(refresh):
    model = sc.load(ROOT / "models/reading", TOGETHER | {"selection.refresh": refresh})
    pool = model.pool
    found = [set(pool.passages.of_item[pool.positions(block)]) for block in blocks(model.start(1))]
    assert sum(map(len, found)) == len(set().union(*found)) == 5
    assert (len(found) == 5) == (refresh == "always")


def test_field_test_items_are_hidden_inside_the_stages():
    field_test = {"items": pd.DataFrame({"id": ["N1", "N2", "N3"]})}
    for seed in range(8):
        found = blocks(staged(5, field_test=field_test).start(seed))
        assert len(found) == 2 and sum(map(len, found)) == 13


def test_a_list_is_taken_whole_or_not_at_all_and_repeats_change_nothing():
    session = staged(4).start(1)
    first, second, *rest = session.items
    before = session.state()
    for wrong in (
        [(first, 1), (second, 9)],
        [(first, 1), ("X", 1)],
        [(first, 1), (first, 0)],
        [first],
    ):
        with pytest.raises(sc.InputError):
            session.answer_all(wrong)
        assert session.state() == before and not session.ledger.examinees
    session.answer_all([(second, 1, 3.0), (second, 1)])
    assert session.items == [first, *rest]
    everything = dict.fromkeys([*rest, second, first], 1)
    session.answer_all(everything)
    before = session.state()
    session.answer_all(everything)
    assert session.state() == before and session.position == 5
    with pytest.raises(sc.InputError):
        session.answer_all({first: 0})


def test_a_list_that_runs_past_the_time_limit_is_kept_whole():
    session = staged(4, time={"limit": 400, "pace": False}).start(1)
    session.answer_all([(item, 1, 150) for item in session.items[::-1]])
    again = sc.Session.resume(session.design, session.ledger, session.state())
    assert [step.item for step in again.steps] == session.shown
    assert [step.scored for step in again.steps] == [True, True, False, False]
    assert (again.reason, again.estimate.theta) == ("time-out", session.estimate.theta)


@pytest.mark.parametrize("seed", range(40))
def test_under_any_controls_the_blueprint_holds_however_the_answers_come(seed):
    model = random_design(seed).with_settings(TOGETHER | {"scoring.skipped": "ignore"})
    rng = np.random.default_rng(seed)
    sessions = [model.start(at) for at in range(3)]
    for at, session in enumerate(sessions):
        passages = []
        while not session.done:
            if len(session.items) == len(session.shown) - sum(map(len, passages)):
                passages.append(session.items)
            some = rng.permutation(session.items)[: rng.integers(1, 4)]
            session.answer_all(
                [(item, [0, 1, 1, None, "pending"][rng.integers(5)], 9) for item in some]
            )
            again = sc.Session.resume(
                model.design, model.ledger, json.loads(json.dumps(session.state()))
            )
            assert (again.items, again.shown) == (session.items, session.shown)
            session = again if at else session
        for item in session.unrated:
            session.correct(item, 1)
        assert session.complete
        assert not model.audit([[i for i in session.shown if i in model.pool.position]]).failures
        owners = model.blueprint.columns.passage_of
        held = [
            {owners[model.pool.position[i]] for i in b if i in model.pool.position} - {-1}
            for b in passages
        ]
        assert sum(map(len, held)) == len(set().union(*held))
    assert not (model.ledger.reserved.any() or model.ledger.waiting.any())
