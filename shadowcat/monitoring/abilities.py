"""Each examinee's posterior, under a population that is estimated from the answers.

A prior that misses the population pulls every ability one way, and so makes items look easier or
harder. The population therefore has a shape of its own, and a mean and a spread of its own in each
stretch of time, each group and each version.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.irt.bank import Bank
from shadowcat.irt.displacement import Displacement, displacements
from shadowcat.irt.node_counts import expected_counts, indicators, log_curves, node_posteriors
from shadowcat.monitoring.pool_log import PoolLog

_STRETCH = 200
"""So many examinees in a row share a population."""
_BORROWED = 5
"""Each population is drawn toward the wider one as if by so many examinees."""
_MOST_STRETCHES = 30
_LARGE_RISE = 0.5
"""In deviations of the prior."""
_CYCLES = 8
_NODES = (81, 301)


class ItemAnswers(NamedTuple):
    """One item's answers in order of time, with their examinees' posteriors."""

    bank: Bank
    nodes: Floats
    answers: Ints
    """Positions in the log."""
    people: Ints
    scores: Ints
    weights: Floats
    """Answers × nodes, with this item's parameters as the pool has them."""

    def _matrix(self, parts: Ints, count: int) -> sparse.csr_array:
        kept = np.flatnonzero(parts >= 0)
        cells = self.scores[kept] + 1, (kept, parts[kept])
        return sparse.csr_array(cells, shape=(len(parts), count))

    def displacements(self, parts: Ints, count: int, origin: float = 0) -> Displacement:
        """In each of so many parts of the answers. `parts` numbers them, with -1 for none.

        They are measured from the item's curve once that has been displaced by `origin`.
        """
        copies = self.bank.take([0] * count)
        moved = copies.rescaled(np.array([-origin]), np.eye(1))
        return displacements(moved, self._matrix(parts, count), self.nodes, self.weights, copies)

    def counts(self, parts: Ints, count: int) -> Floats:
        """Scores × parts × nodes."""
        answers = indicators(self._matrix(parts, count), self.bank.top_scores.item() + 1)
        return expected_counts(answers, self.weights, count)


class ShiftedAnswers(NamedTuple):
    """Answers that were given as if their item had another difficulty."""

    answers: Ints
    shift: float


class Abilities:
    """`shifted` holds, by column, what keeps flagged items from distorting the abilities."""

    def __init__(
        self, log: PoolLog, estimated: bool, shifted: Mapping[int, ShiftedAnswers]
    ) -> None:
        self.log = log
        self.shifted = shifted
        self.nodes = nodes = _nodes(log)
        bank = log.bank
        self._columns = log.item.copy()
        for at, each in enumerate(shifted.values()):
            self._columns[each.answers] = len(bank) + at
        origins = -np.array([0.0] * len(bank) + [each.shift for each in shifted.values()])
        bank = bank.take([*range(len(bank)), *shifted]).rescaled(origins[:, None], np.eye(1))
        self.curves = log_curves(bank, nodes)
        self._answers = self._indicators(log.telling)
        log_prior = _stated_priors(log, nodes)
        if estimated:
            self._fit_population(log_prior)
        self.weights = self._posteriors(log_prior)
        """Examinees × nodes."""

    def _indicators(self, kept: Bools) -> sparse.csr_array:
        scores = self.log.matrix(kept, self._columns, self.curves.shape[1])
        return indicators(scores, len(self.curves))

    def _posteriors(self, log_prior: Floats) -> Floats:
        return node_posteriors(self._answers, self.curves, log_prior).weights

    def _fit_population(self, log_prior: Floats) -> None:
        """EM, which changes the examinees' priors in place, one factor after another."""
        people = self.log.people
        count = len(people)
        stated = softmax(log_prior, axis=1).mean(axis=0)
        factors = [np.arange(count) * max(count // _STRETCH, 1) // count]
        for name in people.columns.intersection(["group", "version", "published"]):
            factors.append(people[name].factorize(use_na_sentinel=False)[0])
        members = [sparse.csr_array((np.ones(count), (f, np.arange(count)))) for f in factors]
        members = [each for each in members if each.shape[0] > 1]
        powers = self.nodes ** np.array([[1], [2]])
        for _ in range(_CYCLES):
            weights = self._posteriors(log_prior)
            whole = (weights.sum(axis=0) + _BORROWED * stated) / (count + _BORROWED)
            log_prior += np.log((whole + 1e-30) / (softmax(log_prior, axis=1).mean(0) + 1e-30))
            for each in members:
                wanted = _normal_terms(each @ weights + _BORROWED * whole, powers)
                present = _normal_terms(np.asarray(each @ softmax(log_prior, axis=1)), powers)
                log_prior += each.T @ ((wanted - present) @ powers)

    def of_item(self, column: int) -> ItemAnswers:
        log = self.log
        answers = log.by_item[column]
        people = log.person[answers]
        scores = log.score[answers]
        weights = self.weights[people]
        if column in self.shifted:
            used = self.curves[scores, self._columns[answers]]
            weights *= np.exp(self.curves[scores, column] - used)
            weights /= weights.sum(axis=1, keepdims=True)
        return ItemAnswers(log.bank.take([column]), self.nodes, answers, people, scores, weights)

    @property
    def means(self) -> Floats:
        return self.weights @ self.nodes

    @cached_property
    def trend(self) -> pd.DataFrame:
        """The mean ability and its error in each stretch of tests."""
        tested = np.unique(self.log.person[self.log.telling])
        table = pd.DataFrame({"test": tested + 1, "ability": self.means[tested]})
        count = int(np.clip(len(tested) // _STRETCH, 1, _MOST_STRETCHES))
        stretches = table.groupby(np.arange(len(table)) * count // len(table))
        return stretches.mean().round({"test": 0}).assign(se=stretches["ability"].sem())

    @property
    def large_rise(self) -> float:
        """Of the mean ability from the first stretch to the last, or 0 if there is none."""
        trend = self.trend
        rise = float(trend["ability"].iloc[-1] - trend["ability"].iloc[0])
        deviation = self.log.scorings[-1].scorer.prior.deviations.item()
        return rise if rise > max(_LARGE_RISE * deviation, 5 * trend["se"].max()) else 0.0

    def likeliest(self) -> Floats:
        """The node at which each examinee's answers are likeliest, remembered ones too."""
        answers = self._indicators(np.ones(len(self._columns), bool))
        flat = np.zeros(len(self.nodes))
        peaks: Ints = node_posteriors(answers, self.curves, flat).weights.argmax(axis=1)
        return self.nodes[peaks]


def _normal_terms(weights: Floats, powers: Floats) -> Floats:
    """What θ and θ² are multiplied by in the log of the normal density with each row's moments."""
    mean, square = (weights @ powers.T / weights.sum(axis=1, keepdims=True)).T
    variance = np.maximum(square - mean**2, (powers[0, 1] - powers[0, 0]) ** 2)
    return np.column_stack([mean / variance, -0.5 / variance])


def _nodes(log: PoolLog) -> Floats:
    """Six deviations either way, unless a vague prior reaches far beyond the items."""
    priors = [scoring.scorer.prior for scoring in log.scorings]
    steepness = log.bank.steepness
    places = np.quantile(log.bank.breakpoints[0], [0.02, 0.98])
    beyond = 12 / np.median(steepness)
    low = min((prior.mean - 6 * prior.deviations).item() for prior in priors)
    high = max((prior.mean + 6 * prior.deviations).item() for prior in priors)
    if places[0] < high and low < places[1]:
        low = max(low, places[0] - beyond)
        high = min(high, places[1] + beyond)
    most_information = np.bincount(log.person, steepness[log.item] ** 2 / 4).max()
    # Nodes no further apart than the narrowest posterior's deviation integrate it well.
    return np.linspace(low, high, int(np.clip((high - low) * most_information**0.5, *_NODES)))


def _stated_priors(log: PoolLog, nodes: Floats) -> Floats:
    """Examinees × nodes, as logarithms."""
    points = nodes[:, None]
    rows = np.array([scoring.scorer.prior.log_density(points) for scoring in log.scorings])
    log_prior: Floats = rows[log.people["version"].to_numpy()]
    if "prior" in log.people:
        for row, prior in log.people["prior"].dropna().items():
            log_prior[int(str(row))] = prior.log_density(points)
    return log_prior
