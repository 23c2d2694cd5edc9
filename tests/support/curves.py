"""The textbook response curves, to compare a pool's with."""

from itertools import accumulate, pairwise
from math import exp

import numpy as np
import pytest
from scipy.special import expit

T, U = 0.4, -0.7
"""The abilities at which the curves are compared."""


def right(z, lower=0, upper=1, curve=expit):
    p = lower + (upper - lower) * curve(z)
    return [1 - p, p]


def graded(*logits):
    return [high - low for high, low in pairwise([1, *expit(logits), 0])]


def credit(*steps):
    weights = [exp(total) for total in accumulate([0, *steps])]
    return [weight / sum(weights) for weight in weights]


def assert_curves(pool, expected, theta=(T, U), tolerance=None):
    found = pool.bank.probabilities(np.array(theta[: len(pool.dimensions)])).T
    assert pool.bank.top_scores.tolist() == [len(curve) - 1 for curve in expected]
    for item, curve in zip(found, expected, strict=True):
        assert item[: len(curve)] == pytest.approx(curve, abs=tolerance)
