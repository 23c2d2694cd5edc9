"""Response functions against peers, closed forms and finite differences."""

import numpy as np
import pandas as pd
from scipy import special

from shadowcat.irt.curves import CurveCache
from tests.support.cases import mixed_items
from tests.support.scoring import pool_of


def test_curves_match_testdesign(peer):
    pool = pool_of(peer / "reference/a_items.csv")
    for theta, rows in pd.read_csv(peer / "reference/a_prob_info.csv").groupby("theta"):
        at, ability = pool.positions(rows["id"]), np.array([float(theta)])
        expected = rows.filter(regex=r"^p\d").fillna(0).to_numpy().T
        np.testing.assert_allclose(pool.bank.probabilities(ability)[:, at], expected, atol=1e-13)
        np.testing.assert_allclose(pool.information(theta)[at], rows["info"], atol=1e-12)
        np.testing.assert_allclose(
            pool.bank.expected_scores(ability)[at], rows["escore"], atol=1e-12
        )


def test_4pl_and_ogive_have_their_closed_forms():
    items = pd.DataFrame(
        {
            "model": ["4PL", "2PNO", "3PNO"],
            "a": 1.3,
            "b": 0.4,
            "c": [0.2, None, 0.2],
            "u": [0.9, None, None],
        }
    )
    z = 1.3 * (1.1 - 0.4)
    expected = [0.2 + 0.7 * special.expit(z), special.ndtr(z), 0.2 + 0.8 * special.ndtr(z)]
    np.testing.assert_allclose(pool_of(items).bank.probabilities(np.array([1.1]))[1], expected)


def every_response(bank, theta):
    """Logarithms, gradients and curvatures, each scores × items; and which scores there are."""
    scores = np.arange(bank.top_scores.max() + 1)[:, None]
    parts = [bank.response(theta, row) for row in np.minimum(scores, bank.top_scores)]
    return np.array(parts).transpose(1, 0, 2), scores <= bank.top_scores


def test_derivatives_and_information_equal_finite_differences():
    bank, step = pool_of(mixed_items(27)).bank, 1e-4
    thetas = np.array([[0.7 - step], [0.7], [0.7 + step]])
    (logarithm, gradient, curvature), real = every_response(bank, thetas[1])
    probability = np.exp(logarithm) * real
    below, here, above = np.log(bank.probabilities(thetas)).transpose(1, 0, 2)
    np.testing.assert_allclose(here[real], logarithm[real])
    a = bank.slopes[:, 0]
    first, second = (above - below) / (2 * step), (above - 2 * here + below) / step**2
    np.testing.assert_allclose(probability.sum(axis=0), 1)
    np.testing.assert_allclose((gradient * a)[real], first[real], atol=1e-6)
    np.testing.assert_allclose((-curvature * a**2)[real], second[real], atol=1e-5)
    np.testing.assert_allclose(
        bank.information(thetas[1]), (probability * first**2).sum(0), atol=1e-6
    )


def test_fitted_tables_agree_with_the_curves_and_curves_stay_finite():
    bank = pool_of(mixed_items(45)).bank
    tables = CurveCache(bank)
    for theta in np.random.default_rng(0).normal(0, 4, (50, 1)):
        np.testing.assert_allclose(tables.information(theta), bank.information(theta), atol=1e-7)
    for theta in np.array([[-900.0], [900.0]]):
        assert np.isfinite(every_response(bank, theta)[0]).all()
        assert np.isfinite(np.log(bank.probabilities(theta))).all()


def test_drawn_scores_follow_the_probabilities():
    bank, theta = pool_of(mixed_items(18)).bank, np.full((2000, 1), 0.3)
    scores = bank.draw_scores(theta, np.tile((np.arange(2000)[:, None] + 0.5) / 2000, 18))
    shares = [(scores == score).mean(axis=0) for score in range(bank.top_scores.max() + 1)]
    np.testing.assert_allclose(shares, bank.probabilities(theta[0]), atol=1e-3)
