"""Criteria that average over abilities, and so hedge against an estimate that is still poor."""

import math

import numpy as np

from shadowcat.adaptive.criteria.optimal import Aim
from shadowcat.arrays import Floats
from shadowcat.irt.belief import Belief
from shadowcat.irt.families import TINY
from shadowcat.irt.pool import Pool
from shadowcat.irt.posterior import Posterior


def _interval(belief: Belief) -> Posterior:
    """Even weights within 3 prior deviations ÷ √n of the estimate (Chang and Ying, 1996)."""
    return belief.interval(3 * belief.prior.deviations / math.sqrt(max(len(belief.items), 1)))


def _information(over: Posterior) -> Floats:
    return over.mean_of(over.curves.information)


def _divergence(belief: Belief, over: Posterior) -> Floats:
    """The mean Kullback-Leibler divergence of each item's score, from the estimate to a node."""
    here = np.maximum(belief.curves.probabilities(belief.theta), TINY)
    there = over.mean_of(over.curves.logarithms)
    divergence: Floats = np.einsum("ij,ij->j", here, np.log(here) - there)
    return np.maximum(divergence, 0)


def fisher_interval(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """Veerkamp and Berger (1997)."""
    return _information(_interval(belief))


def likelihood_weighted(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """Veerkamp and Berger (1997)."""
    return _information(belief.likelihood())


def posterior_weighted(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """Van der Linden (1998)."""
    return _information(belief.posterior())


def kl_interval(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    return _divergence(belief, _interval(belief))


def kl_likelihood(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    return _divergence(belief, belief.likelihood())


def kl_posterior(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    return _divergence(belief, belief.posterior())


def mutual_information(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """Between ability and the item's score (Weissman, 2007)."""
    posterior = belief.posterior()
    predicted = posterior.mean_of(posterior.curves.probabilities)
    entropy = -np.einsum("ij,ij->j", predicted, np.log(predicted))
    gains: Floats = np.maximum(entropy - posterior.mean_of(posterior.curves.entropy), 0)
    return gains


def expected_variance(aim: Aim, pool: Pool, belief: Belief) -> Floats:
    """The expected fall in the intentional dimensions' posterior variance (van der Linden, 1998).

    That is the variance, over the predicted scores, of the posterior mean.
    """
    posterior = belief.posterior()
    nodes = posterior.nodes[:, aim.intentional]
    factors = np.vstack([np.ones(len(nodes)), (nodes - posterior.weights @ nodes).T])
    moments = (factors * posterior.weights) @ posterior.curves.probabilities[:, posterior.window]
    gains: Floats = ((moments[:, 1:] ** 2).sum(axis=1) / moments[:, 0]).sum(axis=0)
    return gains
