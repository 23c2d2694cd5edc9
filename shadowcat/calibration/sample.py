"""The answers that a calibration rests on."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from shadowcat.arrays import Floats, Ints
from shadowcat.irt.bank import Bank
from shadowcat.irt.node_counts import indicators, log_curves

_WIDEST_SPACING = 0.25
_MOST_NODES = 241


@dataclass(frozen=True, eq=False)
class Sample:
    """Answers as examinees × items, holding 1 + the score where an item was answered."""

    scores: sparse.csr_array
    groups: Ints
    """Each examinee's group, from 0."""
    fixed: tuple[Bank, sparse.csr_array] | None = None
    """Fixed items, on a scale where ability is roughly standard normal, and the scores on them."""

    @property
    def answer_counts(self) -> Ints:
        return np.asarray(self.scores.sign().sum(axis=0))

    def score_counts(self, categories: int) -> Ints:
        """Scores × items."""
        counts = indicators(self.scores, categories).sum(axis=0)
        return np.asarray(counts, int).reshape(categories, -1)

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def members(self) -> sparse.csr_array:
        """Examinees × groups, with a 1 for each examinee."""
        ones = np.ones(len(self.groups), np.float32)
        return sparse.csr_array((ones, (np.arange(len(ones)), self.groups)))

    def nodes(self, bank: Bank, groups: Floats, reach: float) -> Floats:
        """Abilities close enough together that sums over them are integrals, for these items.

        They `reach` this many deviations to each side of every group's mean. `groups` has those
        means and the logarithms of the deviations. At a spacing of 1.3 deviations, the sum over a
        normal density is off by 2 in 100,000.
        """
        means = groups[:, 0]
        deviations = np.exp(groups[:, 1].clip(-3, 3))
        probes = np.linspace(min(means - 3 * deviations), max(means + 3 * deviations), 13)[:, None]
        information = self.scores.sign() @ bank.information(probes).T
        if self.fixed:
            bank, scores = self.fixed
            information += scores.sign() @ bank.information(probes).T
        narrowest = deviations.min()
        spacing = min(1.3 / np.sqrt(narrowest**-2 + information.max()), _WIDEST_SPACING * narrowest)
        lowest = min(means - reach * deviations)
        highest = max(means + reach * deviations)
        return np.linspace(lowest, highest, min(int((highest - lowest) / spacing) + 1, _MOST_NODES))

    def fixed_likelihood(self, nodes: Floats) -> Floats | None:
        """The logarithm of that of the answers to fixed items, as examinees × nodes."""
        if self.fixed is None:
            return None
        bank, scores = self.fixed
        curves = log_curves(bank, nodes)
        return np.asarray(indicators(scores, len(curves)) @ curves.reshape(-1, len(nodes)))

    def linked_sets(self) -> Ints:
        """A label for each item, shared by those that groups of examinees link to each other.

        The label is 0 for items linked to the fixed ones, or without those to the first group.
        """
        answers = [self.scores]
        if self.fixed:  # being on one scale, they count as one item
            answered_any = np.diff(self.fixed[1].indptr).clip(0, 1)
            answers.insert(0, sparse.csr_array(answered_any[:, None]))
        edges = self.members.T @ sparse.hstack(answers)
        _, labels = connected_components(sparse.block_array([[None, edges], [edges.T, None]]))
        base = labels[self.group_count if self.fixed else 0]
        return np.asarray(labels[-self.scores.shape[1] :] - base)
