"""Optimal design criteria (Mulder and van der Linden, 2009).

An item's information matrix w·aa' has rank one under every model here, so what it would add to a
criterion follows exactly from C, the inverse of the information so far (Sherman and Morrison).
That one-step gain is the item's coefficient in the shadow test.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf

from shadowcat.arrays import Floats, Ints
from shadowcat.irt.belief import Belief
from shadowcat.irt.newton import inverse
from shadowcat.irt.pool import Pool

_RIDGE = 0.01
"""The share of the prior's precision that stands in while the information is less than that."""
_SECOND_KEY = 1e-7


class Aim(NamedTuple):
    """What the test is for."""

    intentional: Ints
    weights: Floats
    bayesian: bool
    """Whether the prior's precision counts as information."""


def _precision(aim: Aim, belief: Belief, weights: Floats) -> Floats:
    """The expected information of the items answered, given every item's weight."""
    items = np.array(belief.items, dtype=np.intp)
    slopes = belief.curves.bank.slopes.take(items, axis=0)
    information: Floats = np.dot(slopes.T * weights[items], slopes)
    prior = belief.prior.precision
    if aim.bayesian:
        return information + prior
    singular = dpotrf(information - _RIDGE * prior)[1]
    return information + _RIDGE * prior if singular else information


def _update(aim: Aim, pool: Pool, belief: Belief) -> tuple[Floats, Floats, Floats]:
    """C, and for each item the v (dimensions × items) and s with which C becomes C − s·vv'."""
    slopes = pool.bank.slopes_by_dimension
    weights = belief.curves.information_weights(belief.theta)
    covariance = inverse(_precision(aim, belief, weights))
    moved = covariance @ slopes
    return covariance, moved, weights / (1 + weights * np.einsum("ij,ij->j", moved, slopes))


def d_optimal(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """The rise in the logarithm of the information's determinant."""
    return ds_optimal(aim._replace(intentional=np.arange(len(pool.dimensions))), pool, belief)


def ds_optimal(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """The fall in the logarithm of the determinant of the intentional dimensions' covariance."""
    covariance, moved, share = _update(aim, pool, belief)
    moved = moved[aim.intentional]
    block = covariance[aim.intentional][:, aim.intentional]
    removed = share * np.einsum("ij,ij->j", inverse(block) @ moved, moved)
    gains: Floats = -np.log1p(-np.minimum(removed, 1 - 1e-15))
    return gains


def a_optimal(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """The fall in the sum of the variances."""
    _, moved, share = _update(aim, pool, belief)
    gains: Floats = share * np.einsum("ij,ij->j", moved, moved)
    return gains


def as_optimal(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """The fall in the sum of the intentional dimensions' variances."""
    _, moved, share = _update(aim, pool, belief)
    gains: Floats = share * (moved[aim.intentional] ** 2).sum(axis=0)
    return gains


def c_optimal(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """The fall in the variance of the composite."""
    _, moved, share = _update(aim, pool, belief)
    gains: Floats = share * (aim.weights @ moved) ** 2
    return gains


def e_optimal(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """The rise in the information's smallest eigenvalue.

    When the two smallest tie no item can raise it, so the gain in the determinant is a second key.
    """
    weights = belief.curves.information_weights(belief.theta)
    values, vectors = np.linalg.eigh(_precision(aim, belief, weights))
    loads = (vectors.T @ pool.bank.slopes_by_dimension) ** 2 * weights
    second_key = _SECOND_KEY * values[0] * np.log1p((1 / values) @ loads)
    if len(values) > 1 and values[1] - values[0] <= 1e-12 * values[1]:
        return np.asarray(second_key)
    rise = loads[0] if len(values) == 1 else _secular_root(values[1:] - values[0], loads)
    return np.asarray(rise + second_key)


def _secular_root(gaps: Floats, loads: Floats) -> Floats:
    """The μ from 0 to gaps[0] with μ·(1 + Σ loads[k+1] / (gaps[k] − μ)) = loads[0].

    Each pass fits the sum by a constant and one pole at gaps[0], and solves that quadratic
    (Bunch, Nielsen and Sorensen, 1978).
    """
    own, others = loads[0], loads[1:]
    gap = gaps[0]
    root = np.zeros(len(own))
    for _ in range(1 if len(gaps) == 1 else 30):
        distances = np.maximum(gaps[:, None] - root, 1e-14 * gap)
        terms = others / distances
        pole = (terms / distances).sum(axis=0) * distances[0] ** 2
        level = 1 + terms.sum(axis=0) - pole / distances[0]
        middle = level * gap + pole + own
        spread = np.sqrt(np.maximum(middle * middle - 4 * level * own * gap, 0))
        last = root
        root = 2 * own * gap / (middle + spread)
        if np.abs(root - last).max() <= 1e-6 * root.max():
            break
    return root
