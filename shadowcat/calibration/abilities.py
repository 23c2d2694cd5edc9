"""The half of a sweep that draws every examinee's ability, given the items."""

from collections.abc import Callable, Iterator
from itertools import pairwise, repeat
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shadowcat.arrays import Floats
from shadowcat.calibration.sample import Sample
from shadowcat.irt.node_counts import indicators

Singles: TypeAlias = NDArray[np.float32]
Mapper: TypeAlias = Callable[..., Iterator[Singles]]
"""`map`, or that of a pool of threads."""

_BLOCK = 2048
"""Examinees handled together: few enough for their posteriors to stay in the cache."""
_DENSE = 0.1
"""A block this full is multiplied faster as a dense matrix."""


class _Block:
    """Some examinees, and the columns of the table of log probabilities that they use."""

    def __init__(self, answers: sparse.csr_array, fixed: Floats | None) -> None:
        self.columns = np.unique(answers.indices)
        self.people = answers.shape[0]
        used = answers[:, self.columns].astype(np.float32)
        self._answers: Any = used.toarray() if used.nnz > _DENSE * np.prod(used.shape) else used
        self._fixed = None if fixed is None else fixed.T[:, None].astype(np.float32, order="C")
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

    def __init__(self, sample: Sample, categories: int, nodes: Floats) -> None:
        parts = [indicators(sample.scores, categories), sample.members]
        answers = sparse.hstack(parts, format="csr")
        fixed = sample.fixed_likelihood(nodes)
        spans = [slice(at, at + _BLOCK) for at in range(0, len(sample.groups), _BLOCK)]
        self._blocks = [_Block(answers[s], None if fixed is None else fixed[s]) for s in spans]

    def draw(
        self, curves: Floats, populations: Floats, rng: np.random.Generator, mapper: Mapper
    ) -> tuple[Floats, Floats]:
        """How many examinees fall at each node, by answer and by group.

        `curves` is log probabilities as scores × nodes × chains × items, and `populations` as
        chains × groups × nodes. The counts have the same shapes.
        """
        categories, nodes, chains, items = curves.shape
        columns = [*curves, populations.transpose(2, 0, 1)]
        table = np.concatenate(columns, axis=-1, dtype=np.float32)
        uniforms = [
            rng.random((block.people, chains), np.float32).T.copy() for block in self._blocks
        ]
        tallies = mapper(_Block.tally, self._blocks, repeat(table), uniforms)
        totals = np.zeros(table.shape[::-1])
        for block, tally in zip(self._blocks, tallies, strict=True):
            totals[block.columns] += tally.T
        answers = totals[: categories * items].reshape(categories, items, chains, nodes)
        return answers.transpose(0, 3, 2, 1).copy(), totals[categories * items :].swapaxes(0, 1)
