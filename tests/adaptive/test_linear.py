"""Linear-on-the-fly tests."""

import json

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from tests.support.paths import MODELS


def linear(name="science", **settings):
    return sc.load(MODELS / name, {"delivery": {"kind": "linear"}}).with_settings(settings)


def forms_of(model, count, **options):
    """A hall that is shown its forms, and has answered nothing."""
    return [model.start(seed, **options).items for seed in range(count)]


def totals(model, forms, values):
    return np.array([values[:, model.pool.positions(form)].sum(axis=1) for form in forms])


def overlap(forms):
    counts = np.unique(forms, return_counts=True)[1]
    return counts @ (counts - 1) / (len(forms) - 1) / counts.sum()


def test_forms_are_all_different_valid_parallel_and_under_the_cap():
    model = linear()
    forms = forms_of(model, 300)
    assert len(set(map(frozenset, forms))) == 300 and not model.audit(forms).failures
    assert np.unique(forms, return_counts=True)[1].max() <= 0.25 * 300 + 2
    theta = np.linspace(-2, 2, 9)
    information = totals(model, forms, model.pool.information(theta))
    assert (information.max(axis=0) / information.min(axis=0)).max() <= 1.1
    scores = totals(model, forms, model.pool.bank.expected_scores(theta[:, None]))
    assert np.ptp(scores, axis=0).max() < 1.2
    # They tell far more than items drawn at random would.
    assert information[:, 4].mean() > 1.5 * 30 * model.pool.information(0.0).mean()


def test_the_overlap_target_holds():
    assert overlap(forms_of(linear(exposure={"max_overlap": 0.08}), 100)) < 0.08


def test_a_stated_target_is_met_or_refused():
    model = linear(delivery={"theta": [0, 1], "information": [6, 8], "tolerance": 0.03})
    information = totals(model, forms_of(model, 30), model.pool.information([0, 1]))
    assert np.abs(information / [6, 8] - 1).max() < 0.0301
    with pytest.raises(sc.InfeasibleError, match=r"ask for about \[\d"):
        linear(delivery={"theta": [0], "information": [14]}).check()
    with pytest.raises(sc.InputError, match="has 2 numbers"):
        linear(delivery={"theta": [0], "information": [5, 6]}).check()
    with pytest.raises(sc.InputError, match=r"500\.0 in delivery\.theta .*\n.*not scale scores"):
        linear(delivery={"theta": [0, 500]}).check()


def test_forms_keep_the_pace_and_stay_parallel():
    model = linear(time={"limit": 3400})
    sessions = [model.start(seed) for seed in range(25)]
    forms = [session.items for session in sessions]
    items = pd.read_csv(MODELS / "science/items.csv")
    seconds = np.exp(items["time_intensity"] + 0.5 / items["time_discrimination"] ** 2)
    assert totals(model, forms, seconds.to_numpy()[None]).max() < sessions[0].clock.budget + 1
    information = totals(model, forms, model.pool.information([-1, 0, 1]))
    assert (information.max(axis=0) / information.min(axis=0)).max() <= 1.1


@pytest.mark.parametrize("name", ["reading", "abilities"])
def test_passages_and_dimensions_keep_the_blueprint_and_the_cap(name):
    result = linear(name).simulate(12, seed=1, workers=1)
    assert not result.audit.failures and not result.summary["items_over_cap"]
    bands = result.rules.query("rule == 'parallel forms'")
    assert bands["tests_outside"].mean() < 1


def test_a_retake_and_a_withdrawal_leave_forms_parallel():
    model = linear()
    first = model.start(1)
    [leaked, *_] = model.start(2).items
    assert model.withdraw(leaked) == ()
    forms = forms_of(model, 20, exclude=first.items)
    assert not {leaked, *first.items} & set().union(*forms)
    information = totals(model, [first.items, *forms], model.pool.information([-1, 0, 1]))
    assert (information.max(axis=0) / information.min(axis=0)).max() <= 1.1


def test_a_form_resumes_and_takes_no_notice_of_adaptive_settings():
    model = linear(selection={"criterion": "kl"}, exposure={"method": "progressive"})
    session = model.start(1)
    session.answer(session.items[3], 1)
    again = sc.Session.resume(model.design, model.ledger, json.loads(json.dumps(session.state())))
    assert again.items == session.items and len(again.items) == 29
    again.answer_all(dict.fromkeys(again.items, 0))
    assert again.complete
    assert "no effect: selection.criterion." in " ".join(model.check().notes)
