"""Scoring, time, field tests, exposure counts and storage hold under any selector."""

import json

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from models import generate
from shadowcat.adaptive.design import Design
from shadowcat.adaptive.selector import Choice, Gap, Selection
from shadowcat.simulation.runner import simulate
from shadowcat.solver.solution import Solution, Status

ITEMS = generate.science(30)
PAGES = [[4, 9, 2], [11, 0, 7]]
IDS = [[ITEMS["id"][item] for item in page] for page in PAGES]


class FixedForm:
    """Gives the same pages of items to everyone."""

    length, missed_rules, timeouts = 6, (), 0
    labels = property(lambda self: {})

    def __init__(self):
        self.plan = Solution(Status.OPTIMAL, np.isin(np.arange(len(ITEMS)), PAGES).astype(float))
        self.given = 0

    def update(self, log, penalties, withdrawn):
        return True

    def gap(self, log, field_items_left):
        return Gap(self.plan.x, inside_passage=False)

    def select(self, log, field_items_left):
        return Selection([Choice(item) for item in PAGES[self.given // 3]])

    def make_way(self, log):
        pass

    def give(self, choice):
        self.given += 1

    def interrupt(self, enemies, leaves_passage):
        pass

    def state(self):
        return {}

    def restore(self, log, state):
        pass


class FixedDesign(Design):
    def new_selector(self, seed, prior, form):
        return FixedForm()


def fixed(**settings):
    model = sc.Model(ITEMS, length=6, **settings)
    design = FixedDesign(model.blueprint, model.settings, model.field_items)
    return model, design, design.exposure.new_ledger()


def test_pending_items_take_answers_in_any_order_and_are_scored_as_a_table_is():
    model, design, ledger = fixed()
    session = sc.Session(design, ledger)
    scores = {}
    for page in IDS:
        assert session.items == page
        for item in (page[2], page[0], page[1]):
            scores[item] = len(scores) % 2
            session.answer(item, scores[item])
            if not session.done:
                with pytest.raises(sc.InputError, match="which is shown"):
                    session.answer(item, 1)
    assert (session.reason, session.complete, session.items) == ("length", True, [])
    expected = model.score(pd.DataFrame([scores])).examinees
    assert session.estimate.theta == pytest.approx(expected["theta"].item())


def test_a_page_is_counted_from_the_first_answer_and_the_rest_is_reserved():
    _, design, ledger = fixed()
    session = sc.Session(design, ledger)
    assert set(ledger.waiting.nonzero()[0]) == set(PAGES[0])
    assert not ledger.given.any()
    session.answer(IDS[0][1], 1)
    assert set(ledger.given.nonzero()[0]) == set(PAGES[0])
    assert set(ledger.reserved.nonzero()[0]) == set(PAGES[1])
    session.end("quit")
    assert ledger.counts.sum() == 3


@pytest.mark.parametrize("seed", range(5))
def test_a_session_resumes_with_all_that_was_pending(seed):
    _, design, ledger = fixed(field_test={"items": pd.DataFrame({"id": ["N1", "N2"]}), "count": 2})
    rng = np.random.default_rng(seed)
    session = sc.Session(design, ledger, seed)
    while not session.done:
        session.answer(rng.choice(session.items), 1)
        again = sc.Session.resume(design, ledger, json.loads(json.dumps(session.state())))
        assert (again.items, again.estimate.theta) == (session.items, session.estimate.theta)
        session = again
    assert {step.item for step in session.steps if not step.scored} == {"N1", "N2"}
    assert ledger.given.sum() == np.count_nonzero(ledger.given) == 8


def test_time_runs_out_in_the_middle_of_a_page():
    _, design, ledger = fixed(time={"limit": 400, "pace": False})
    session = sc.Session(design, ledger)
    session.answer(IDS[0][0], 1, 300)
    session.answer(IDS[0][1], 1, 300)
    assert (session.reason, session.complete) == ("time-out", False)
    assert [step.scored for step in session.steps] == [True, False]


def test_the_simulator_takes_any_selector():
    model, design, _ = fixed()
    result = simulate("fixed", design, model.people(5, 1, None, None), seed=1, workers=1)
    assert result.steps["item"].tolist() == (IDS[0] + IDS[1]) * 5
    assert result.audit.failures == 0
