"""How well each item's curve of expected scores fits its answers."""

import numpy as np
from scipy.special import chdtrc

from shadowcat.arrays import Floats, Ints

BANDS = np.linspace(-3, 3, 13)
"""The middles of the bands of ability in which answers are compared with the curve."""
_LEAST_VARIANCE = 0.25
"""Keeps one surprise in a nearly empty band from deciding the chi-square."""


class ItemFit:
    """Sums over the posterior of ability, so that no point estimate of it distorts the comparison.

    Counts and probabilities are scores × nodes × chains × items, and `theta` is nodes × chains.
    """

    def __init__(self, tops: Ints) -> None:
        self._tops = tops
        self._sums = np.zeros((4, len(tops), len(BANDS)))
        self._worse = np.zeros(len(tops))
        self._draws = 0

    def add_drawn(
        self, counts: Floats, probabilities: Floats, theta: Floats, rng: np.random.Generator
    ) -> None:
        """For a posterior predictive p-value: how often answers drawn from the curve fit worse."""
        chances = np.moveaxis(probabilities / probabilities.sum(axis=0), 0, -1)
        repeated = rng.multinomial(counts.sum(axis=0).astype(int), chances)
        totals, expected, variance = self._add(counts, probabilities, theta)
        again = _banded(repeated @ np.arange(len(counts), dtype=float), theta)
        observed, replicated = (_chi_square(each, expected, variance) for each in (totals, again))
        self._worse += (replicated >= observed).sum(axis=0)

    def add_expected(self, counts: Floats, probabilities: Floats, theta: Floats) -> None:
        """Expected counts are smoother than drawn ones, so the chi-square's p-value is too high."""
        totals, expected, variance = self._add(counts, probabilities, theta)
        freedom = np.maximum((variance / (variance + _LEAST_VARIANCE)).sum(axis=-1) - 2, 1)
        self._worse += chdtrc(freedom, _chi_square(totals, expected, variance)).sum(axis=0)

    def _add(
        self, counts: Floats, probabilities: Floats, theta: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The sum of the scores in each band, its expectation and its variance."""
        scores = np.arange(len(counts), dtype=float)
        answered = counts.sum(axis=0)
        mean = np.tensordot(scores, probabilities, 1)
        spread = (np.tensordot(scores**2, probabilities, 1) - mean**2).clip(0)
        totals = np.tensordot(scores, counts, 1)
        parts = [answered, totals, answered * mean, answered * theta[..., None], answered * spread]
        sums = np.array([_banded(part, theta) for part in parts])
        self._sums += sums[:4].sum(axis=1)
        self._draws += theta.shape[1]
        return sums[1], sums[2], sums[4]

    @property
    def p_values(self) -> Floats:
        return self._worse / self._draws

    @property
    def examinees(self) -> Floats:
        """Items × bands."""
        return np.asarray(self._sums[0] / self._draws)

    @property
    def means(self) -> Floats:
        """The share of the top score gained, the share expected, and the ability: items × bands."""
        means: Floats = self._sums[1:] / np.maximum(self._sums[0], 1e-9)
        means[:2] /= self._tops[:, None]
        return means

    @property
    def rmsd(self) -> Floats:
        """The root mean squared gap between the shares gained and expected."""
        gained, expected, _ = self.means
        return np.sqrt(np.average((gained - expected) ** 2, axis=1, weights=self.examinees))


def _banded(values: Floats, theta: Floats) -> Floats:
    """Nodes × chains × items, summed into chains × items × bands."""
    bands = np.eye(len(BANDS))[np.abs(theta.T[..., None] - BANDS).argmin(axis=-1)]
    return np.asarray(values.transpose(1, 2, 0) @ bands)


def _chi_square(totals: Floats, expected: Floats, variance: Floats) -> Floats:
    return np.asarray(((totals - expected) ** 2 / (variance + _LEAST_VARIANCE)).sum(axis=-1))
