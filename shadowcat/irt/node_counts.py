"""The E-step of Bock and Aitkin (1981): many examinees' posteriors, and the counts they imply.

Ability has one dimension, and takes the values `nodes`. Curves and counts are arrays of
scores × items × nodes.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats
from shadowcat.irt.bank import Bank


class NodePosteriors(NamedTuple):
    weights: Floats
    """Examinees × nodes. Each row sums to 1."""
    log_likelihoods: Floats
    """Of each examinee's answers, over all the nodes."""


def log_curves(bank: Bank, nodes: Floats) -> Floats:
    """The log probability of every score."""
    return np.log(bank.probabilities(nodes[:, None])).mT


def indicators(scores: sparse.csr_array, categories: int) -> sparse.csr_array:
    """Examinees × (score, item), with a 1 for each answer.

    `scores` is examinees × items, holding 1 + the score where an item was answered. `categories`
    is the length of the curves' first axis.
    """
    people, items = scores.shape
    columns = (scores.data.astype(np.intp) - 1) * items + scores.indices
    ones = np.ones(len(columns))
    return sparse.csr_array((ones, columns, scores.indptr), shape=(people, categories * items))


def node_posteriors(answers: sparse.csr_array, curves: Floats, log_prior: Floats) -> NodePosteriors:
    """From `indicators` and `log_curves`. The prior is one row of nodes, or a row an examinee."""
    weights = answers @ curves.reshape(-1, curves.shape[-1])
    weights += log_prior
    peaks = weights.max(axis=1, keepdims=True)
    weights -= peaks
    # The floor keeps out subnormal numbers, with which arithmetic is slow.
    np.exp(np.maximum(weights, -300, out=weights), out=weights)
    totals = weights.sum(axis=1, keepdims=True)
    weights /= totals
    return NodePosteriors(weights, (peaks + np.log(totals))[:, 0])


def expected_counts(answers: sparse.csr_array, weights: Floats, items: int) -> Floats:
    """How many examinees at each node are expected to have given each answer."""
    counts: Floats = (answers.T @ weights).reshape(-1, items, weights.shape[1])
    return counts
