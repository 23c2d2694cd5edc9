"""A response family that is defined here, and registered, works everywhere."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import shadowcat as sc
from shadowcat.files.item_models import MODELS, ItemModel
from shadowcat.irt.families import FAMILIES, Family, Response
from tests.support.scoring import estimate, pool_of


class ComplementaryLogLog(Family):
    """P(1) = 1 − exp(−exp(z + intercept)), which is not symmetric."""

    def response(self, z, scores):
        rate = np.exp((z + self.intercepts[:, 0]).clip(-600, 6))
        gradient = rate / np.expm1(rate)
        right = np.log(-np.expm1(-rate)), gradient, gradient * (gradient + rate - 1)
        return Response(*map(np.where, [scores] * 3, right, (-rate, -rate, rate)))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(MODELS, "CLL", ItemModel("CLL", ComplementaryLogLog, "ab"))
    FAMILIES.append(ComplementaryLogLog)
    yield
    FAMILIES.remove(ComplementaryLogLog)


A, B = np.linspace(0.6, 1.8, 20), np.random.default_rng(0).normal(size=20)
ITEMS = pd.DataFrame({"id": [f"I{at}" for at in range(20)], "model": "CLL", "a": A, "b": B})
GRID = np.linspace(-7, 7, 14_001)


def rates(theta):
    return np.exp(A * (np.asarray(theta)[..., None] - B))


def information(theta):
    return (A * rates(theta)) ** 2 / np.expm1(rates(theta))


def log_likelihood(theta, items, scores):
    rate = rates(theta)[..., items]
    return np.where(scores, np.log(-np.expm1(-rate)), -rate).sum(axis=-1)


def posterior_moments(items, scores):
    weights = np.exp(log_likelihood(GRID, items, scores) - GRID**2 / 2)
    mean = np.average(GRID, weights=weights)
    return mean, np.sqrt(np.average((GRID - mean) ** 2, weights=weights))


def test_its_curves_stand_beside_another_familys():
    pool = pool_of(
        pd.concat([ITEMS, pd.DataFrame([{"id": "L", "model": "2PL", "a": 2, "b": 0.3}])])
    )
    right = pool.bank.probabilities(np.array([0.3]))[1]
    assert right == pytest.approx([*(1 - np.exp(-rates(0.3))), 0.5])
    assert pool.information(0.3) == pytest.approx([*information(0.3), 1])


@pytest.mark.parametrize("method", ["eap", "map", "ml", "wle"])
def test_it_is_scored_by_every_method(method):
    items, scores = np.arange(8), [1, 0, 1, 1, 0, 0, 1, 0]

    def equation(theta):
        rate = rates(theta)[items]
        score = A[items] @ np.where(scores, rate / np.expm1(rate), -rate)
        # P″ ÷ P′ is a (1 − rate), so Warm's J is the sum of that times each item's information.
        warm = np.average(A[items] * (1 - rate), weights=information(theta)[items]) / 2
        return score + {"map": -theta, "ml": 0, "wle": warm}[method]

    if method == "eap":
        expected = posterior_moments(items, scores)
    else:
        theta = optimize.brentq(equation, -2, 2)
        expected = theta, (information(theta)[items].sum() + (method == "map")) ** -0.5
    found = estimate(pool_of(ITEMS), items, scores, method)
    assert (found.theta, found.se) == pytest.approx(expected, abs=1e-5)


def test_an_adaptive_session_gives_its_most_informative_item_at_each_step():
    model = sc.Model(ITEMS, length=8, exposure={"method": "none"}, solver={"gap": 0})
    session = model.start(1)
    items, scores = [], []
    while session.item:
        gains = information(posterior_moments(items, scores)[0])
        gains[items] = 0
        items.append(int(gains.argmax()))
        scores.append(len(items) % 2)
        assert session.item == f"I{items[-1]}"
        session.answer(session.item, scores[-1])
    found = session.estimate
    assert len(items) == 8
    assert (found.theta, found.se) == pytest.approx(posterior_moments(items, scores), abs=1e-5)
