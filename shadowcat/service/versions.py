"""One published version of a test, compiled."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from shadowcat.arrays import Floats
from shadowcat.model.core import Model


@dataclass(frozen=True, eq=False)
class Version:
    id: int
    test: str
    number: int
    model: Model
    others: dict[int, tuple[int, Floats]] = field(default_factory=dict, repr=False)
    """By id, the last stamp and counts read of the test's other versions, in our columns."""

    def __str__(self) -> str:
        return f"{self.test} version {self.number}"

    @property
    def columns(self) -> dict[str, Any]:
        """The columns that say, in a table of results, that a row is from this version."""
        return {"pool": self.test, "version": self.number}

    @cached_property
    def positions(self) -> dict[str, int]:
        """Where each item, of the pool or on trial, stands in a ledger."""
        ids, first = self.model.design.columns.ids, len(self.model.blueprint.columns)
        return self.model.pool.position | {ids[at]: at for at in range(first, len(ids))}
