"""The counts that exposure control keeps across examinees."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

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
    spare: Floats | None = field(default=None, repr=False)
    """In such a share, how far over its cap each may seem to be in each context."""

    def copy(self) -> Ledger:
        return replace(self, given=self.given.copy(), learned=self.learned.copy())
