"""The counts that exposure control keeps across examinees."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from shadowcat.arrays import Floats


@dataclass(eq=False)
class Ledger:
    """Counts for each of a design's `ids`: the items, the passages, then any field-test items.

    `examinees` and `given` move as tests start and items are shown, so that the ceiling holds
    among tests under way. `learned` moves when a test ends; its layout is the exposure method's.
    """

    given: Floats
    learned: Floats
    examinees: int = 0
    withdrawn: frozenset[int] = frozenset()
    """Items that no test may show from now on, unless its blueprint cannot do without."""
    allowance: Floats | None = field(default=None, repr=False)
    """In a share of a parallel batch, the count that each may reach."""

    def copy(self) -> Ledger:
        return replace(self, given=self.given.copy(), learned=self.learned.copy())

    def shares(self, sizes: list[int], limits: Floats) -> list[Ledger]:
        """Copies for groups to be tested apart, which together keep within `limits`."""
        room = np.maximum(np.floor(limits) - self.given, 0)
        # Staggered rounding, so that no group gets the odd one of every item.
        offsets = np.arange(len(room)) * 0.6180339887 % 1
        edges = np.floor(np.cumsum([0, *sizes])[:, None] / sum(sizes) * room + offsets)
        return [
            replace(self.copy(), allowance=self.given + part) for part in np.diff(edges, axis=0)
        ]
