"""Refusals of models that can be read, and whose scores could not be trusted.

None of these changes what a model means. So a version that the service has stored, and may have
scored people by, is not vetted again.
"""

from __future__ import annotations

import numpy as np

from shadowcat.errors import MOST_ALIKE, Problems
from shadowcat.irt.families import Kind
from shadowcat.irt.pool import Pool
from shadowcat.model.sources import Sources


def vet(pool: Pool, sources: Sources, problems: Problems) -> None:
    if pool.parameters is not None and not sources.stored:
        _refuse_equal_thresholds(pool, sources, problems)


def _refuse_equal_thresholds(pool: Pool, sources: Sources, problems: Problems) -> None:
    bank, table = pool.bank, sources.tables["pool.items"]
    tied = (np.diff(bank.intercepts) == 0) & (bank.kinds == Kind.GRADED)[:, None]
    for item, step in np.argwhere(tied)[:MOST_ALIKE].tolist():
        problems.add(
            f"thresholds {step + 1} and {step + 2} of the graded item {pool.ids[item]} are equal,"
            f" so nobody could get the score {step + 1}",
            "give them with more decimals; if that score was not used, keep one of the two and"
            " number the item's scores without it",
            table.name,
            table.lines[item],
        )
