"""The half of a sweep that draws every examinee's ability, given the items."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from shadowcat.arrays import Floats, Ints
from shadowcat.irt.bank import Bank

Singles: TypeAlias = NDArray[np.float32]
Mapper: TypeAlias = Callable[..., Iterator[Singles]]
"""`map`, or that of a pool of threads."""

_BLOCK = 2048
"""Examinees handled together: few enough for their posteriors to stay in the cache."""
_DENSE = 0.1
"""A block this full is multiplied faster as a dense matrix."""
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

    @property
    def right_counts(self) -> Ints:
        return np.asarray(self.scores.sum(axis=0) - self.answer_counts)

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def members(self) -> sparse.csr_array:
        """Examinees × groups, with a 1 for each examinee."""
        ones = np.ones(len(self.groups), np.float32)
        return sparse.csr_array((ones, (np.arange(len(ones)), self.groups)))

    def nodes(self, bank: Bank) -> Floats:
        """Abilities close enough together that sums over them are integrals, for these items.

        At a spacing of 1.3 deviations, the sum over a normal density is off by 2 in 100,000.
        """
        reach = 5.5 if self.fixed is None and self.group_count == 1 else 7.0
        probes = np.linspace(-3, 3, 13)[:, None]
        information = self.scores.sign() @ bank.information(probes).T
        if self.fixed:
            bank, scores = self.fixed
            information += scores.sign() @ bank.information(probes).T
        spacing = min(1.3 / np.sqrt(1 + information.max()), _WIDEST_SPACING)
        return np.linspace(-reach, reach, min(int(2 * reach / spacing) + 1, _MOST_NODES))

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


def _indicators(scores: sparse.csr_array, categories: int) -> sparse.csr_array:
    """Examinees × (score, item), with a 1 for each answer."""
    people, items = scores.shape
    columns = (scores.data.astype(np.intp) - 1) * items + scores.indices
    ones = np.ones(len(columns), np.float32)
    return sparse.csr_array((ones, columns, scores.indptr), shape=(people, categories * items))


class _Block:
    """Some examinees, and the columns of the table of log probabilities that they use."""

    def __init__(self, indicators: sparse.csr_array, fixed: Singles | None) -> None:
        self.columns = np.unique(indicators.indices)
        self.people = indicators.shape[0]
        used = indicators[:, self.columns]
        self._answers: Any = used.toarray() if used.nnz > _DENSE * np.prod(used.shape) else used
        self._fixed = None if fixed is None else fixed.T[:, None].copy()
        """The log likelihood of the answers to fixed items, as nodes × 1 × examinees."""

    def tally(self, table: Singles, uniforms: Singles) -> Singles:
        """Nodes × chains × columns, as the `table` is: how many examinees are drawn at each."""
        nodes, chains, _ = table.shape
        log_posterior = table[..., self.columns].reshape(nodes * chains, -1) @ self._answers.T
        # With nodes first, every operation runs along a long row.
        mass = np.ascontiguousarray(log_posterior).reshape(nodes, chains, -1)
        if self._fixed is not None:
            mass += self._fixed
        mass -= mass.max(axis=0)
        # The floor avoids slow subnormal numbers. It is an array since a scalar is slower too.
        np.exp(np.maximum(mass, np.full_like(uniforms, -60), out=mass), out=mass)
        for below, row in pairwise(mass):  # a cumulative sum, for drawing by inversion
            row += below
        drawn = (mass[:-1] < uniforms * mass[-1]).sum(axis=0, dtype=np.uint8)
        places = (drawn.T * np.int32(chains) + np.arange(chains, dtype=np.int32)).ravel()
        starts = np.arange(0, len(places) + 1, chains, dtype=np.int32)
        ones = np.ones(len(places), np.float32)
        at_nodes = sparse.csc_array((ones, places, starts), (nodes * chains, self.people))
        counts = at_nodes @ self._answers
        tally: Singles = counts if isinstance(counts, np.ndarray) else counts.toarray()
        return tally.reshape(nodes, chains, -1)


class AbilitySampler:
    """Draws abilities among fixed `nodes`, so that the items need see only counts at each node."""

    def __init__(self, sample: Sample, nodes: Floats) -> None:
        indicators = sparse.hstack([_indicators(sample.scores, 2), sample.members], format="csr")
        fixed = None
        if sample.fixed:
            bank, scores = sample.fixed
            curves = np.log(bank.probabilities(nodes[:, None]))
            answers = _indicators(scores, len(curves))
            fixed = (answers @ curves.mT.reshape(-1, len(nodes))).astype(np.float32)
        spans = [slice(at, at + _BLOCK) for at in range(0, len(sample.groups), _BLOCK)]
        self._blocks = [_Block(indicators[s], None if fixed is None else fixed[s]) for s in spans]

    def draw(
        self, curves: Floats, populations: Floats, rng: np.random.Generator, mapper: Mapper
    ) -> tuple[Floats, Floats]:
        """How many examinees fall at each node, by answer and by group.

        `curves` is log probabilities as scores × chains × items × nodes, and `populations` as
        chains × groups × nodes. The counts have the same shapes.
        """
        _, chains, items, _ = curves.shape
        table = np.concatenate([*curves, populations], axis=1).transpose(2, 0, 1)
        table = table.astype(np.float32, order="C")
        uniforms = [
            rng.random((block.people, chains), np.float32).T.copy() for block in self._blocks
        ]
        tallies = mapper(_Block.tally, self._blocks, repeat(table), uniforms)
        totals = np.zeros(table.shape[::-1])
        for block, tally in zip(self._blocks, tallies, strict=True):
            totals[block.columns] += tally.T
        answers = totals[: 2 * items].reshape(2, items, chains, -1).swapaxes(1, 2)
        return answers.copy(), totals[2 * items :].swapaxes(0, 1)
