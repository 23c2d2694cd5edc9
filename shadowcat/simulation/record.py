"""What a simulation has produced so far. The steps, which are most of it, spill to disk."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from shadowcat.adaptive.design import Design
from shadowcat.arrays import Floats
from shadowcat.blueprint.audit import joined_spread
from shadowcat.errors import ShadowcatError
from shadowcat.simulation.sitting import Columns, Sitting

_IN_MEMORY = 32_000_000
"""Bytes."""


class Record:
    def __init__(self, design: Design) -> None:
        self.examinees: list[Columns] = []
        """For each sitting."""
        self.counts = np.zeros(len(design.columns), dtype=int)
        """How often each item was shown."""
        self.spread: Floats | None = None
        self.timeouts = 0
        self._steps = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._starts: list[int] = []

    def __del__(self) -> None:
        self._steps.close()

    def __getstate__(self) -> dict[str, Any]:
        self._steps.seek(0)
        return self.__dict__ | {"_steps": self._steps.read()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_steps": tempfile.SpooledTemporaryFile(_IN_MEMORY)}  # noqa: SIM115
        self._steps.write(state["_steps"])

    def add(self, sitting: Sitting) -> None:
        self.examinees.append(sitting.examinees)
        self.counts += np.bincount(sitting.steps["item"], minlength=len(self.counts))
        self.timeouts += sitting.timeouts
        spreads = [sitting.spread] if self.spread is None else [self.spread, sitting.spread]
        self.spread = joined_spread(spreads)
        self._starts.append(self._steps.seek(0, 2))
        try:
            pickle.dump(sitting.steps, self._steps)
            self._steps.flush()
        except OSError as error:
            raise ShadowcatError(
                f"the steps could not be kept in a temporary file ({error.strerror})",
                "free some space, or set TMPDIR to a folder that has more",
            ) from None

    def steps(self) -> Iterator[tuple[slice, Columns]]:
        """Each sitting's examinees, as rows of all, with its steps."""
        first = 0
        for examinees, start in zip(self.examinees, self._starts, strict=True):
            self._steps.seek(start)
            rows = slice(first, first := first + len(examinees["steps"]))
            yield rows, pickle.load(self._steps)
