"""Many examinees' posteriors at once, each on nodes laid around its own mode."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import fdtri, softmax

from shadowcat.arrays import Floats
from shadowcat.irt.bank import Bank
from shadowcat.irt.newton import Expansion, find_mode
from shadowcat.irt.posterior import nodes_around

_AT_ONCE = 200_000
"""Answers times nodes."""
_NEAR_MODE = 0.02
"""In posterior deviations."""
_LONGEST_STEP = 1.5
"""In prior deviations."""
_PAIRS = 256
_FREEDOM = 10


def _unit_nodes(size: int) -> tuple[Floats, Floats]:
    """Nodes for a density near the standard normal one, and the logarithms of their volumes."""
    if size <= 3:
        return nodes_around(np.zeros(size), np.eye(size), 125 if size < 3 else 343)
    # Opposite pairs, spread as Student's t: its tails keep a far node from outweighing the rest.
    directions = np.random.default_rng(0).normal(size=(_PAIRS, size))
    squares = size * fdtri(size, _FREEDOM, (np.arange(_PAIRS) + 0.5) / _PAIRS)
    half = directions * np.sqrt(squares / (directions**2).sum(axis=1))[:, None]
    volumes = (size + _FREEDOM) / 2 * np.log1p(squares / _FREEDOM)
    return np.vstack([half, -half]), np.tile(volumes, 2)


class AdaptiveQuadrature:
    """An examinee's nodes are their mode + root u, for standard nodes u that all share.

    `scores` is examinees × items, holding 1 + the score, with an answer in every row.
    """

    def __init__(self, bank: Bank, scores: sparse.csr_array) -> None:
        self._bank = bank.exact
        self._scores = scores
        people, size = scores.shape[0], bank.dimensions
        self._units, self._volumes = _unit_nodes(size)
        self._squares = np.einsum("qd,qe->qde", self._units, self._units).reshape(-1, size**2)
        self._modes, self._roots = np.empty((people, size)), np.empty((people, size, size))
        self._logs = np.empty((people, len(self._units)))
        """Of the likelihood at each node, times the node's volume."""
        # With one orientation for all, everyone's quadrature errors would have the same sign.
        self._rotations = np.linalg.qr(np.random.default_rng(0).normal(size=self._roots.shape))[0]

    def lay(
        self, means: Floats, covariance: Floats, progress: Callable[[int, int], None] | None
    ) -> None:
        """Fit the nodes to the posteriors under these priors, and work out the likelihood."""
        people = len(means)
        step = max(_AT_ONCE * people // (self._scores.nnz * len(self._units)), 1)
        for start in range(0, people, step):
            rows = slice(start, min(start + step, people))
            batch = _AnswerBatch(self._bank, self._scores[rows])
            modes, roots = batch.modes(means[rows], covariance)
            roots = roots @ self._rotations[rows]
            self._modes[rows], self._roots[rows] = modes, roots
            self._logs[rows] = batch.log_likelihood(modes, roots, self._units) + self._volumes
            if progress:
                progress(rows.stop, people)

    def moments(self, means: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Each examinee's posterior mean and covariance, under priors near those of `lay`."""
        roots = self._roots
        scaled = np.linalg.inv(covariance) @ roots
        # The logarithm of a normal prior is linear in u and in its squares.
        linear = np.einsum("pd,pde->pe", means - self._modes, scaled)
        log_weights = self._logs + linear @ self._units.T
        log_weights -= 0.5 * (roots.mT @ scaled).reshape(len(roots), -1) @ self._squares.T
        weights = softmax(log_weights, axis=1)
        first = (weights @ self._units)[..., None]
        second = (weights @ self._squares).reshape(roots.shape) - first * first.mT
        return self._modes + (roots @ first)[..., 0], roots @ second @ roots.mT


class _AnswerBatch:
    """Some examinees' answers end to end, with a copy of its item for each."""

    def __init__(self, bank: Bank, scores: sparse.csr_array) -> None:
        self._bank = bank.take(scores.indices)
        self._scores = scores.data.astype(np.intp) - 1
        self._starts = scores.indptr[:-1]
        self._owners = np.arange(scores.shape[0]).repeat(np.diff(scores.indptr))

    def log_likelihood(self, modes: Floats, roots: Floats, units: Floats) -> Floats:
        """Examinees × nodes."""
        bank = self._bank.rescaled(modes[self._owners], roots[self._owners])
        logarithms = bank.log_probability(units, self._scores)
        return np.add.reduceat(logarithms, self._starts, axis=1).T

    def modes(self, means: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Each posterior's mode, and a square root of its covariance there.

        All are found at once, as the mode of the joint posterior, whose curvature is in blocks.
        """
        size = len(covariance)
        precision = np.linalg.inv(covariance)
        slopes = self._bank.slopes
        products = slopes[:, :, None] * slopes[:, None]
        steps = np.zeros(means.shape)
        longest = lengths = np.full(len(means), _LONGEST_STEP)

        def expand(joint: Floats) -> Expansion:
            theta = joint.reshape(means.shape)
            bank = self._bank.rescaled(theta[self._owners], np.eye(size))
            logarithms, gradients, curvatures = bank.response(np.zeros(size), self._scores)
            gradient = (means - theta) @ precision
            value = logarithms.sum() - np.vdot(gradient, means - theta) / 2
            gradient += np.add.reduceat(gradients[:, None] * slopes, self._starts)
            # Guessing can make an answer's curvature negative, which would send a step downhill.
            blocks = np.add.reduceat(curvatures.clip(0)[:, None, None] * products, self._starts)
            return value, gradient.ravel(), precision + blocks

        def solve(blocks: Floats, gradient: Floats) -> Floats:
            nonlocal steps, lengths, longest
            gradient = gradient.reshape(means.shape)
            # An examinee whose last step passed the mode takes shorter ones from then on.
            longest = np.where((gradient * steps).sum(axis=1) < 0, lengths / 2, longest)
            steps = (np.linalg.inv(blocks) @ gradient[..., None])[..., 0]
            if (steps * gradient).sum(axis=1).max() < _NEAR_MODE**2:
                return np.zeros(means.size)
            wanted = np.sqrt((steps @ precision * steps).sum(axis=1)) + 1e-300
            lengths = np.minimum(wanted, longest)
            steps *= (lengths / wanted)[:, None]
            return steps.ravel()

        mode = find_mode(expand, means.ravel(), 1e-12, solve=solve)
        roots = np.linalg.cholesky(np.linalg.inv(mode.curvature)).astype(float)
        return mode.theta.reshape(means.shape), roots
