"""Whether chains agree, and their effective sample size (Vehtari and others, 2021)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.special import ndtri

from shadowcat.arrays import Bools, Floats

HIGHEST_RHAT = 1.05
FEWEST_EFFECTIVE = 400
"""With this many, the Monte Carlo error of a mean is 5% of the posterior's deviation."""
_AT_ONCE = 1_000_000


class Diagnostics(NamedTuple):
    rhat: Floats
    effective: Floats

    @property
    def converged(self) -> Bools:
        return (self.rhat <= HIGHEST_RHAT) & (self.effective >= FEWEST_EFFECTIVE)


def diagnose(draws: NDArray[np.floating[Any]]) -> Diagnostics:
    """Split R-hat and the bulk effective sample size, on ranks, of draws × chains × anything."""
    half = len(draws) // 2
    chains = draws.shape[1]
    series = draws[: 2 * half].reshape(2 * half, chains, -1).T
    size = max(_AT_ONCE // (2 * half * chains), 1)
    results = np.empty((2, len(series)))
    for at in range(0, len(series), size):
        split = series[at : at + size].reshape(-1, 2 * chains, half)
        bulk = _normal_scores(split)
        tails = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
        results[:, at : at + size] = np.maximum(_rhat(bulk), _rhat(tails)), _effective(bulk)
    return Diagnostics(*(values.reshape(draws.shape[2:]) for values in results))


def _normal_scores(series: NDArray[np.floating[Any]]) -> Floats:
    flat = series.reshape(len(series), -1)
    scores = np.empty(flat.shape)
    quantiles = ndtri((np.arange(flat.shape[1]) + 0.625) / (flat.shape[1] + 0.25))
    # Ties keep their order, so a chain that is stuck shows as one that drifts.
    np.put_along_axis(scores, flat.argsort(axis=1, kind="stable"), quantiles[None], axis=1)
    return scores.reshape(series.shape)


def _variances(series: Floats) -> tuple[Floats, Floats]:
    """Within the chains, and over all of them."""
    length = series.shape[2]
    within = series.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (length - 1) / length + series.mean(axis=2).var(axis=1, ddof=1)


def _rhat(series: Floats) -> Floats:
    within, total = _variances(series)
    return np.sqrt(total / within)


def _effective(series: Floats) -> Floats:
    """By Geyer's (1992) initial monotone sequence."""
    _, chains, length = series.shape
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = np.abs(fft.rfft(series - series.mean(axis=2, keepdims=True), padded)) ** 2
    covariance = fft.irfft(spectrum.mean(axis=1), padded)[:, : length - length % 2] / length
    within, total = _variances(series)
    correlation = 1 - (within[:, None] - covariance) / total[:, None]
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1).clip(0)
    time = np.maximum(2 * pairs.sum(axis=1) - 1, 1 / np.log10(chains * length))
    return np.asarray(chains * length / time)
