"""How likely each examinee's pattern of answers is: Snijders's lz*, for any mix of families."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from scipy.stats import pearson3

from shadowcat.arrays import Floats, Ints
from shadowcat.irt.bank import Bank
from shadowcat.monitoring.abilities import Abilities

_AT_ONCE = 100_000
"""Answers."""
_NEWTON_STEPS = 5
_FEWEST_ANSWERS = 3
_FEWEST_TO_TELL = 30


def person_fit(abilities: Abilities) -> pd.DataFrame:
    """`theta_ml`, `lz`, `person_fit` (which is lz*) and its `p`, by the gamma of its skewness.

    They are blank for a test that is too short, or in which no pattern could be less likely.
    """
    log = abilities.log
    lengths = np.diff(log.starts)
    likeliest = abilities.likeliest()
    reach = abilities.nodes[1] - abilities.nodes[0]
    totals = np.bincount(log.person, log.score, len(lengths))
    tops = np.bincount(log.person, log.bank.top_scores[log.item], len(lengths))
    usable = (lengths >= _FEWEST_ANSWERS) & (totals > 0) & (totals < tops)
    answers = np.flatnonzero(usable[log.person])
    owners = log.person[answers]
    edges = np.unique([*np.searchsorted(owners, owners[::_AT_ONCE]), len(answers)])
    values = np.full((len(lengths), 4), np.nan)
    for first, last in pairwise(edges):
        part = answers[first:last]
        people, owner = np.unique(log.person[part], return_inverse=True)
        patterns = _Patterns(log.bank.take(log.item[part]), owner, log.score[part])
        theta = patterns.most_likely(likeliest[people], reach)
        values[people] = np.column_stack([theta, *patterns.fit(theta)])
    return pd.DataFrame(values, columns=["theta_ml", "lz", "person_fit", "p"])


class _Patterns:
    """Some examinees' answers end to end, with a copy of its item for each."""

    def __init__(self, bank: Bank, owner: Ints, scores: Ints) -> None:
        self._bank = bank
        self._owner = owner
        self._scores = scores
        self._slopes = bank.slopes[:, 0]

    def _sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._owner, values), float)

    def _at(self, theta: Floats) -> Bank:
        """The items, with each one's examinee at 0."""
        return self._bank.rescaled(theta[self._owner, None], np.eye(1))

    def most_likely(self, start: Floats, reach: float) -> Floats:
        theta = start
        for _ in range(_NEWTON_STEPS):
            _, gradient, curvature = self._at(theta).response(np.zeros(1), self._scores)
            bend = np.maximum(self._sums(curvature * self._slopes**2), 1e-9)
            theta = theta + self._sums(gradient * self._slopes) / bend
            theta = theta.clip(start - reach, start + reach)
        return theta

    def fit(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        bank = self._at(theta)
        tops = bank.top_scores
        every = range(tops.max() + 1)
        responses = [bank.response(np.zeros(1), np.minimum(score, tops)) for score in every]
        logarithms = np.array([each.log_probability for each in responses])
        gradients = np.array([each.gradient for each in responses]) * self._slopes
        chances = np.exp(logarithms) * (np.array(every)[:, None] <= tops)
        given = self._scores, np.arange(len(tops))

        def mean(values: Floats) -> Floats:
            return self._sums((chances * values).sum(axis=0))

        centred = logarithms - (chances * logarithms).sum(axis=0)
        lz = self._sums(centred[given]) / np.sqrt(mean(centred**2) + 1e-12)
        # Estimating the ability has used up the part of the log likelihood that goes with it.
        slope = mean(centred * gradients) / (mean(gradients**2) + 1e-300)
        rest = centred - slope[self._owner] * gradients
        deviation = np.sqrt(mean(rest**2) + 1e-12)
        corrected = self._sums(rest[given]) / deviation
        skewness = mean(rest**3) / deviation**3
        return lz, corrected, np.asarray(pearson3.cdf(corrected, skewness))


def may_be_adaptive(abilities: Abilities) -> bool:
    """False if there are enough tests to see that their difficulty does not follow ability."""
    log = abilities.log
    lengths = np.diff(log.starts)
    tested = (lengths > 0) & (np.bincount(log.person, log.repeated, len(lengths)) == 0)
    if tested.sum() < _FEWEST_TO_TELL:
        return True
    at_mean = log.bank.expected_scores(abilities.means.mean(keepdims=True)) / log.bank.top_scores
    rising = np.where(log.bank.slopes[:, 0] < 0, 1 - at_mean, at_mean)
    easiness = np.bincount(log.person, rising[log.item], len(lengths))[tested] / lengths[tested]
    return bool(
        easiness.std() > 1e-6 and np.corrcoef(easiness, abilities.means[tested])[0, 1] < -0.5
    )


def under_design(p: Floats, simulated: Floats) -> Floats:
    """The `p` of real tests, judged by those of tests that were simulated with the same design.

    An adaptive test steers toward items on which either answer is likely, so its patterns fit
    better than a fixed form's do. On the normal scale that is a change of mean and spread.
    """
    null = ndtri(simulated[~np.isnan(simulated)].clip(1e-12, 1 - 1e-12))
    if len(null) < _FEWEST_TO_TELL or null.std() < 1e-6:
        return p
    return np.asarray(ndtr((ndtri(p) - null.mean()) / null.std()))
