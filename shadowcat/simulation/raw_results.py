"""What a simulation has produced so far. The steps, which are most of it, spill to disk."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from shadowcat.adaptive.design import Design
from shadowcat.blueprint.audit import audit, joined_spread
from shadowcat.errors import ShadowcatError
from shadowcat.simulation.group import GroupResult
from shadowcat.simulation.tables import Columns

MOST_BYTES_IN_MEMORY = 32_000_000
"""Of steps. More go to a temporary file."""


class RawResults:
    def __init__(self, design: Design) -> None:
        self.examinees: list[Columns] = []
        """For each group."""
        self.counts = np.zeros(len(design.columns), dtype=int)
        """How often each item was shown."""
        self.spread = audit(design.blueprint, []).spread
        self._steps = tempfile.SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._offsets: list[int] = []

    def __del__(self) -> None:
        self._steps.close()

    def __getstate__(self) -> dict[str, Any]:
        self._steps.seek(0)
        return self.__dict__ | {"_steps": self._steps.read()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state.copy()
        self._steps = tempfile.SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._steps.write(state["_steps"])

    def add(self, group: GroupResult) -> None:
        self.examinees.append(group.examinees)
        self.counts += np.bincount(group.steps["item"], minlength=len(self.counts))
        self.spread = joined_spread([self.spread, group.spread])
        self._offsets.append(self._steps.seek(0, os.SEEK_END))
        try:
            pickle.dump(group.steps, self._steps)
            self._steps.flush()
        except OSError as error:
            raise ShadowcatError(
                f"the steps could not be kept in a temporary file ({error.strerror})",
                "free some space, or set TMPDIR to a folder that has more",
            ) from None

    def steps(self) -> Iterator[tuple[slice, Columns]]:
        """For each group, its rows among all the examinees, and its steps."""
        first = 0
        for examinees, start in zip(self.examinees, self._offsets, strict=True):
            self._steps.seek(start)
            rows = slice(first, first := first + len(examinees["steps"]))
            yield rows, pickle.load(self._steps)
