"""Many examinees' posteriors at once, each on nodes laid around its own mode."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import fdtri

from shadowcat.arrays import Floats
from shadowcat.irt.bank import Bank
from shadowcat.irt.posterior import around

_AT_ONCE = 200_000
"""Answers times nodes."""
_NEAR_MODE = 0.02
"""In posterior deviations."""
_SCATTERED, _FREEDOM = 256, 10


def _standard_nodes(size: int) -> tuple[Floats, Floats]:
    """Nodes for a density near the standard normal one, and the logarithms of their volumes."""
    if size <= 3:
        return around(np.zeros(size), np.eye(size), 125 if size < 3 else 343)
    # Opposite pairs, spread as Student's t: its tails keep a far node from outweighing the rest.
    directions = np.random.default_rng(0).normal(size=(_SCATTERED, size))
    squares = size * fdtri(size, _FREEDOM, (np.arange(_SCATTERED) + 0.5) / _SCATTERED)
    half = directions * np.sqrt(squares / (directions**2).sum(axis=1))[:, None]
    volumes = (size + _FREEDOM) / 2 * np.log1p(squares / _FREEDOM)
    return np.vstack([half, -half]), np.tile(volumes, 2)


class Quadrature:
    """An examinee's nodes are their mode + root u, for standard nodes u that all share.

    `scores` is examinees × items, holding 1 + the score, with an answer in every row.
    """

    def __init__(self, bank: Bank, scores: sparse.csr_array) -> None:
        self._bank, self._scores = bank, scores
        people, size = scores.shape[0], bank.dimensions
        self._units, self._volumes = _standard_nodes(size)
        self._squares = np.einsum("qd,qe->qde", self._units, self._units).reshape(-1, size**2)
        self._modes, self._roots = np.empty((people, size)), np.empty((people, size, size))
        self._heights = np.empty((people, len(self._units)))
        # Turned alike, the nodes would err alike for everyone, and the errors would add up.
        self._turns = np.linalg.qr(np.random.default_rng(0).normal(size=self._roots.shape))[0]

    def lay(
        self, means: Floats, covariance: Floats, progress: Callable[[int, int], None] | None
    ) -> None:
        """Fit the nodes to the posteriors under these priors, and work out the likelihood."""
        people = len(means)
        step = max(_AT_ONCE * people // (self._scores.nnz * len(self._units)), 1)
        for start in range(0, people, step):
            rows = slice(start, min(start + step, people))
            answers = _Answers(self._bank, self._scores[rows])
            modes, roots = answers.peaks(means[rows], covariance)
            roots = roots @ self._turns[rows]
            self._modes[rows], self._roots[rows] = modes, roots
            self._heights[rows] = answers.log_likelihood(modes, roots, self._units) + self._volumes
            if progress:
                progress(rows.stop, people)

    def moments(self, means: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Each examinee's posterior mean and covariance, under priors near those of `lay`."""
        roots = self._roots
        pulls = np.linalg.inv(covariance) @ roots
        # The logarithm of a normal prior is linear in u and in its squares.
        heights = (
            self._heights + np.einsum("pd,pde->pe", means - self._modes, pulls) @ self._units.T
        )
        heights -= 0.5 * (roots.mT @ pulls).reshape(len(roots), -1) @ self._squares.T
        weights = np.exp(heights - heights.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        first = (weights @ self._units)[..., None]
        second = (weights @ self._squares).reshape(roots.shape) - first * first.mT
        return self._modes + (roots @ first)[..., 0], roots @ second @ roots.mT


class _Answers:
    """Some examinees' answers end to end, with a copy of its item for each."""

    def __init__(self, bank: Bank, scores: sparse.csr_array) -> None:
        self._bank, self._scores = bank.take(scores.indices), scores.data.astype(np.intp) - 1
        self._starts = scores.indptr[:-1]
        self._owners = np.arange(scores.shape[0]).repeat(np.diff(scores.indptr))

    def log_likelihood(self, modes: Floats, roots: Floats, units: Floats) -> Floats:
        """Examinees × nodes."""
        bank = self._bank.rescaled(modes[self._owners], roots[self._owners])
        logarithms = bank.log_probability(units, self._scores)
        totals: Floats = np.add.reduceat(logarithms, self._starts, axis=1).T
        return totals

    def peaks(self, means: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Each posterior's mode, and a square root of its covariance there, by Newton's method."""
        precision, size, slopes = np.linalg.inv(covariance), len(covariance), self._bank.slopes
        products = slopes[:, :, None] * slopes[:, None]
        modes, step = means.copy(), np.zeros_like(means)
        longest, length = np.full((2, len(means)), 1.5)
        for _ in range(40):
            bank = self._bank.rescaled(modes[self._owners], np.eye(size))
            _, slope, curvature = bank.response(np.zeros(size), self._scores)
            gradient = np.add.reduceat(slope[:, None] * slopes, self._starts)
            gradient += (means - modes) @ precision
            # Guessing can bend the likelihood upward, which must not count.
            bends = np.add.reduceat(curvature.clip(0)[:, None, None] * products, self._starts)
            spreads = np.linalg.inv(precision + bends)
            # A step that passed the mode is followed by shorter ones, in prior deviations.
            longest = np.where((gradient * step).sum(axis=1) < 0, length / 2, longest)
            step = (spreads @ gradient[..., None])[..., 0]
            if (step * gradient).sum(axis=1).max() < _NEAR_MODE**2:
                break
            wanted = np.sqrt((step @ precision * step).sum(axis=1)) + 1e-300
            length = np.minimum(wanted, longest)
            step *= (length / wanted)[:, None]
            modes += step
        return modes, np.linalg.cholesky(spreads).astype(float)
