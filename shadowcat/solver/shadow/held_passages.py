"""The relaxation of a test whose passages are held as they are, so that only its items are chosen.

That is a small problem, and nearly integral. It has a relaxation of its own, so that the whole one
keeps its basis and its prices for the next choice of passages.
"""

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.solver.shadow.relaxation import Relaxation


class HeldPassages(Relaxation):
    """The `whole` relaxation, with just the passages of the test `x`."""

    def __init__(self, whole: Relaxation, x: Floats) -> None:
        super().__init__(whole.programme, whole.structure.with_passages_fixed)
        assert whole.structure.passages
        self._whole = whole
        passages = self.programme.columns.passages
        self._least, self._most = np.zeros(self.width), self.programme.upper.copy()
        self._least[passages] = self._most[passages] = x[passages]
        owners = whole.structure.passages.passage_of
        self._most[(owners >= 0) & (x[owners] == 0)] = 0
        self.use_prices(whole.prices)
        self.note_value(whole.value_of(x))

    def follow(self) -> None:
        """Take the bounds that the whole relaxation has now."""
        whole, width = self._whole, self.width
        for column in (whole.lower[:width] > self.lower[:width]).nonzero()[0].tolist():
            self.require(column)
        np.maximum(whole.lower[:width], self._least, out=self.lower[:width])
        np.minimum(whole.upper[:width], self._most, out=self.upper[:width])
        for row in self.programme.named_rows.values():
            bounds = whole.lower.item(width + row), whole.upper.item(width + row)
            if bounds != (self.lower.item(width + row), self.upper.item(width + row)):
                self.bound_row(row, *bounds)
