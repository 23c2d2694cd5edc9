"""The half of a sweep that draws every examinee's ability, given the items."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from shadowcat.arrays import Floats, Ints
from shadowcat.irt.bank import Bank

_BLOCK = 1024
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
    anchors: Bank | None = None
    """Items whose parameters are fixed, on a scale where ability is roughly standard normal."""
    anchor_scores: sparse.csr_array | None = None

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    def nodes(self, bank: Bank) -> Floats:
        """Abilities close enough together that sums over them are integrals, for these items.

        At a spacing of 1.3 deviations, the sum over a normal density is off by 2 in 100,000.
        """
        reach = 5.5 if self.anchors is None and self.group_count == 1 else 7.0
        probes = np.linspace(-3, 3, 13)[:, None]
        information = self.scores.sign() @ bank.information(probes).T
        if self.anchors is not None and self.anchor_scores is not None:
            information += self.anchor_scores.sign() @ self.anchors.information(probes).T
        spacing = min(1.3 / np.sqrt(1 + information.max()), _WIDEST_SPACING)
        return np.linspace(-reach, reach, min(int(2 * reach / spacing) + 1, _MOST_NODES))


def _indicators(scores: sparse.csr_array, categories: int) -> sparse.csr_array:
    """Examinees × (score, item), with a 1 for each answer."""
    people, items = scores.shape
    columns = (scores.data.astype(np.intp) - 1) * items + scores.indices
    ones = np.ones(len(columns), np.float32)
    return sparse.csr_array((ones, columns, scores.indptr), shape=(people, categories * items))


class _Block:
    """Some examinees, and the rows of the table of log probabilities that they use."""

    def __init__(self, indicators: sparse.csr_array, known: Any) -> None:
        self.rows = np.unique(indicators.indices)
        used = indicators[:, self.rows]
        self.matrix: Any = used.toarray() if used.nnz > _DENSE * np.prod(used.shape) else used
        self.known = known
        """The log likelihood of the answers to anchors, examinees × 1 × nodes, or None."""

    def tally(self, table: Any, uniforms: Any) -> Any:
        _, chains, nodes = table.shape
        heights = self.matrix @ table[self.rows].reshape(len(self.rows), -1)
        if self.known is not None:
            heights = heights.reshape(-1, chains, nodes) + self.known
        # With nodes first, every operation runs along a long row.
        mass = heights.reshape(-1, nodes).T.copy()
        mass -= mass.max(axis=0)
        np.exp(np.maximum(mass, -60, out=mass), out=mass)  # subnormal numbers are slow
        for node in range(1, nodes):
            mass[node] += mass[node - 1]
        drawn = (mass[:-1] < uniforms * mass[-1]).sum(axis=0, dtype=np.uint8)
        chosen = np.zeros((len(drawn), nodes), np.float32)
        chosen[np.arange(len(drawn)), drawn] = 1
        return (self.matrix.T @ chosen.reshape(-1, chains * nodes)).reshape(-1, chains, nodes)


class Abilities:
    """Draws abilities among fixed `nodes`, so that the items need see only counts at each node."""

    def __init__(self, sample: Sample, nodes: Floats) -> None:
        people = len(sample.groups)
        members = sparse.csr_array((np.ones(people, np.float32), (range(people), sample.groups)))
        indicators = sparse.csr_array(sparse.hstack([_indicators(sample.scores, 2), members]))
        known = None
        if sample.anchors is not None and sample.anchor_scores is not None:
            curves = np.log(sample.anchors.probabilities(nodes[:, None]))
            answers = _indicators(sample.anchor_scores, len(curves))
            known = (answers @ curves.mT.reshape(-1, len(nodes))).astype(np.float32)[:, None]
        spans = [slice(at, min(at + _BLOCK, people)) for at in range(0, people, _BLOCK)]
        self._blocks = [_Block(indicators[s], None if known is None else known[s]) for s in spans]

    def draw(
        self, curves: Floats, populations: Floats, rng: np.random.Generator,
        mapped: Callable[..., Iterator[Any]] = map,
    ) -> tuple[Floats, Floats]:  # fmt: skip
        """How many examinees fall at each node, by answer and by group.

        `curves` is log probabilities as scores × chains × items × nodes, and `populations` as
        chains × groups × nodes. The counts have the same shapes.
        """
        _, chains, items, _ = curves.shape
        parts = [part.swapaxes(0, 1) for part in (*curves, populations)]
        table = np.concatenate(parts, dtype=np.float32)
        uniforms = [rng.random(b.matrix.shape[0] * chains, np.float32) for b in self._blocks]
        tallies = mapped(lambda block, u: block.tally(table, u), self._blocks, uniforms)
        counts = np.zeros_like(table)
        for block, tally in zip(self._blocks, tallies, strict=True):
            counts[block.rows] += tally
        answers = counts[: 2 * items].reshape(2, items, chains, -1).swapaxes(1, 2)
        return answers.astype(float, order="C"), counts[2 * items :].swapaxes(0, 1).astype(float)
