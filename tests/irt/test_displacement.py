"""Posteriors at nodes, expected counts and displacements, against sums written out in full."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats

from shadowcat.irt.displacement import displacements
from shadowcat.irt.node_counts import expected_counts, indicators, log_curves, node_posteriors
from tests.support.scoring import pool_of

ITEMS = pd.DataFrame(
    [
        {"model": "3PL", "a": 1.5, "b": 0.2, "c": 0.2},
        {"model": "2PNO", "a": 0.9, "b": -0.5},
        {"model": "GPC", "a": 0.8, "b1": -1, "b2": 0.4, "b3": 0.1},
        {"model": "GR", "a": 1.7, "b1": -0.3, "b2": 1},
        {"model": "2PL", "a": -1.2, "b": 0},
    ]
)
BANK = pool_of(ITEMS).bank
NODES = np.linspace(-5, 5, 41)
PRIOR = stats.norm.pdf(NODES) / stats.norm.pdf(NODES).sum()


def moved(shifts):
    return BANK.rescaled(-np.asarray(shifts, float)[:, None], np.eye(1))


def scores_under(bank, people=300):
    rng = np.random.default_rng(0)
    scores = 1 + bank.draw_scores(rng.normal(size=(people, 1)), rng.random((people, 5)))
    return scores * (rng.random(scores.shape) < 0.8)


def joint(bank, scores):
    """Examinees × nodes."""
    chances = np.concatenate([np.ones((1, 41, 5)), bank.probabilities(NODES[:, None])])
    return PRIOR * chances[scores, :, np.arange(5)].prod(axis=1)


def posteriors(bank, scores):
    answers = indicators(sparse.csr_array(scores), 4)
    return answers, node_posteriors(answers, log_curves(bank, NODES), np.log(PRIOR))


def test_counts_add_up_the_posteriors_of_those_who_gave_each_answer():
    scores = scores_under(BANK)
    answers, found = posteriors(BANK, scores)
    mass = joint(BANK, scores)
    weights = mass / mass.sum(axis=1, keepdims=True)
    assert found.log_likelihoods == pytest.approx(np.log(mass.sum(axis=1)))
    counts = expected_counts(answers, found.weights, 5)
    assert counts[2, 3] == pytest.approx(weights[scores[:, 3] == 3].sum(axis=0))


@pytest.mark.parametrize("item", range(5))
def test_a_shift_maximises_the_marginal_likelihood(item):
    direction = np.eye(5)[item]
    scores = scores_under(moved(-0.7 * direction))

    def cost(shift):
        prior = (shift * BANK.steepness[item] / 4) ** 2 / 2
        return prior - np.log(joint(moved(shift * direction), scores).sum(axis=1)).sum()

    best = optimize.minimize_scalar(cost).x
    curvature = (cost(best + 0.01) + cost(best - 0.01) - 2 * cost(best)) / 0.01**2
    for used in (BANK, moved(0.5 * direction)):
        weights = posteriors(used, scores)[1].weights
        found = displacements(BANK, sparse.csr_array(scores), NODES, weights, used)
        assert found.shift[item] == pytest.approx(best, abs=1e-3)
        assert found.error[item] == pytest.approx(curvature**-0.5, rel=0.01)
        assert found.z[item] == pytest.approx(-np.sqrt(2 * (cost(0) - cost(best))), abs=0.01)


def test_items_without_answers_or_with_all_right_stay_finite():
    scores = scores_under(BANK)
    scores[:, 0] = 0
    scores[:, 1] = 2
    weights = posteriors(BANK, scores)[1].weights
    found = displacements(BANK, sparse.csr_array(scores), NODES, weights)
    assert np.isfinite(found).all()
    assert (found.shift[0], found.z[0]) == pytest.approx((0, 0), abs=1e-6)
    assert found.z[1] < -10
