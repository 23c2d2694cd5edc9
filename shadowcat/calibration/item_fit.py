"""How well each item's curve fits its answers, gathered as the chains run."""

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.calibration.chains import Chains

BANDS = np.linspace(-3, 3, 13)
"""The middles of the bands of ability in which answers are compared with the curve."""


class ItemFit:
    """Sums over draws of ability, so that no point estimate of it distorts the comparison."""

    def __init__(self, items: int) -> None:
        self._sums = np.zeros((4, items, len(BANDS)))
        self._worse = np.zeros(items)
        self._draws = 0

    def add(self, chains: Chains) -> None:
        origin, unit = chains.scale()
        theta = (chains.nodes - origin[:, None]) / unit[:, None]
        bands = np.eye(len(BANDS))[np.abs(theta[..., None] - BANDS).argmin(axis=-1)]
        answered = chains.counts.sum(axis=0)
        chance = chains.curves.probabilities[1].clip(max=1)
        repeated = chains.rng.binomial(answered.astype(int), chance)
        parts = [answered, chains.counts[1], answered * chance, answered * theta[:, None]]
        sums = np.array([*parts, repeated, answered * chance * (1 - chance)]) @ bands
        _, _, expected, _, _, variance = sums
        # The 0.25 keeps one surprise in a nearly empty band from deciding the chi-square.
        observed, replicated = ((sums[[1, 4]] - expected) ** 2 / (variance + 0.25)).sum(axis=-1)
        self._worse += (replicated >= observed).sum(axis=0)
        self._sums += sums[:4].sum(axis=1)
        self._draws += len(theta)

    @property
    def p_values(self) -> Floats:
        """Posterior predictive: how often answers drawn from the curve fit it worse."""
        return self._worse / self._draws

    @property
    def examinees(self) -> Floats:
        """Items × bands."""
        return np.asarray(self._sums[0] / self._draws)

    @property
    def means(self) -> Floats:
        """The share right, the share expected and the ability, each as items × bands."""
        return np.asarray(self._sums[1:] / np.maximum(self._sums[0], 1))

    @property
    def rmsd(self) -> Floats:
        """The root mean squared gap between the shares right and expected."""
        right, expected, _ = self.means
        return np.sqrt(np.average((right - expected) ** 2, axis=1, weights=self.examinees))
