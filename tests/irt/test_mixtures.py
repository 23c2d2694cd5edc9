"""Priors that are not normal, on generated data."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import shadowcat
from shadowcat.irt.priors import Mixture, Prior
from tests.support.scoring import answered, ogive_model


def test_a_mixture_has_its_density_and_derivatives():
    prior = Prior(**Mixture([3, 1], [-1, 2], [0.25, 1]).state())
    line = np.linspace(-4, 5, 901)
    exact = np.log(0.75 * stats.norm.pdf(line, -1, 0.5) + 0.25 * stats.norm.pdf(line, 2, 1))
    assert np.ptp(prior.log_density(line[:, None]) - exact) < 1e-9
    slope = np.gradient(exact, line)
    for at in (200, 440, 700):
        _, gradient, curvature = prior.expansion(line[at : at + 1])
        assert gradient.item() == pytest.approx(slope[at], abs=1e-2)
        assert -curvature.item() == pytest.approx(np.gradient(slope, line)[at], abs=1e-2)
    drawn = prior.draw(np.random.default_rng(0), 20_000)
    assert (drawn.mean(), drawn.var()) == pytest.approx((-0.25, prior.covariance.item()), abs=0.05)


def test_a_table_keeps_its_moments_and_shape():
    line = np.linspace(-3, 6, 46)
    weights = stats.gamma.pdf(line, 4, -2, 0.5)
    prior, mean = Mixture.of_table(line, weights), np.average(line, weights=weights)
    assert prior.mean.item() == pytest.approx(mean)
    assert prior.covariance.item() == pytest.approx(np.average((line - mean) ** 2, weights=weights))
    density = np.exp(prior.log_density(line[:, None]))
    assert density == pytest.approx(weights / weights.max(), abs=0.04)


TWO_PEAKS = pd.DataFrame({"theta": [1.5, -1], "sd": [0.3, 0.6], "weight": [1, 3]})


@pytest.mark.parametrize("method", ["eap", "map"])
def test_scores_under_a_mixture_match_a_fine_grid(method):
    model = ogive_model(ability={"prior_table": TWO_PEAKS, "final": method})
    data = answered(model, np.linspace(-2, 2, 9)[:, None], np.random.default_rng(0))
    line = np.linspace(-8, 8, 16001)
    wrong, right = np.log(model.pool.bank.probabilities(line[:, None]))
    weights = np.exp(data.to_numpy() @ right.T + (1 - data.to_numpy()) @ wrong.T)
    weights *= stats.norm.pdf(line, 1.5, 0.3) + 3 * stats.norm.pdf(line, -1, 0.6)
    exact = weights @ line / weights.sum(axis=1) if method == "eap" else line[weights.argmax(1)]
    assert model.score(data).examinees["theta"].tolist() == pytest.approx(exact, abs=1e-3)


def test_simulated_people_follow_the_table():
    table = pd.DataFrame(
        {"theta": np.linspace(0, 4, 21), "density": np.exp(-np.linspace(0, 4, 21))}
    )
    people = ogive_model(ability={"prior_table": table}).people(3000, 1, None, None)
    assert stats.skew(people.true_theta[:, 0]) > 1
    assert people.true_theta.min() > -0.6


def test_a_session_with_its_own_mixture_resumes():
    model = ogive_model()
    session = model.start(seed=1, prior=Mixture([1, 1], [-2, 2], [0.2, 0.2]))
    session.answer(session.item, 1)
    again = shadowcat.Session.resume(
        model.design, model.ledger, json.loads(json.dumps(session.state()))
    )
    for each in (session, again):
        each.answer(each.item, 0)
    assert again.belief.theta == pytest.approx(session.belief.theta)


@pytest.mark.parametrize(
    ("ability", "message"),
    [
        ({"prior_table": TWO_PEAKS, "prior_mean": 1}, "both set"),
        ({"prior_table": TWO_PEAKS.assign(sd=[1, -1])}, "row 3: sd is -1"),
        ({"prior_table": TWO_PEAKS.assign(weight=0)}, "all are 0"),
        ({"prior_table": TWO_PEAKS.drop(columns="sd")}, "three or more"),
    ],
)
def test_a_bad_prior_table_is_explained(ability, message):
    with pytest.raises(shadowcat.InputError, match=message):
        ogive_model(ability=ability)
