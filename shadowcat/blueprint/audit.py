"""The check of finished tests. It reads the delivered items and never the solver's rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.blueprint.blueprint import Blueprint

if TYPE_CHECKING:
    import pandas as pd

_SPREAD = ("least", "total", "most", "applied", "outside", "shortfall")


@dataclass(frozen=True, eq=False)
class Audit:
    """What some tests did with each clause, and which hard rules they broke."""

    blueprint: Blueprint
    broken: tuple[tuple[str, ...], ...]
    """For each test, the names of the hard rules that it breaks."""
    spread: Floats
    """Clauses × the statistics of `_SPREAD`."""
    left_out: int = 0
    """How many more tests there were, which are not complete and so were not checked."""

    @property
    def failures(self) -> int:
        """How many tests break a hard rule."""
        return sum(map(bool, self.broken))

    def table(self) -> pd.DataFrame:
        """Each clause's bounds, its use, and how many tests fell outside and by how much."""
        import pandas as pd

        clauses = self.blueprint.clauses
        least, total, most, applied, outside, shortfall = self.spread.T
        table = pd.DataFrame(
            {
                "rule": [clause.origin.name for clause in clauses],
                "subject": [clause.subject for clause in clauses],
                "lower": [clause.lower for clause in clauses],
                "upper": [clause.upper for clause in clauses],
                "weight": [clause.weight or np.nan for clause in clauses],
                "least": least,
                "mean": total / np.where(applied, applied, np.nan),
                "most": most,
                "tests_outside": outside.astype(int),
                "mean_shortfall": shortfall / max(len(self.broken), 1),
            }
        )
        return table.replace([np.inf, -np.inf], np.nan)


def joined_spread(parts: Sequence[Floats]) -> Floats:
    """The `spread` of the tests of several audits together."""
    spreads = np.array(parts)
    spread: Floats = spreads.sum(axis=0)
    spread[:, _SPREAD.index("least")] = spreads.min(axis=0)[:, _SPREAD.index("least")]
    spread[:, _SPREAD.index("most")] = spreads.max(axis=0)[:, _SPREAD.index("most")]
    return spread


def audit(blueprint: Blueprint, tests: Sequence[Sequence[int]]) -> Audit:
    """Check tests, each given as item positions in the order of delivery."""
    chosen = blueprint.columns.chosen(tests)
    broken = [_delivery_faults(blueprint, test) for test in tests]
    spread = np.empty((len(blueprint.clauses), len(_SPREAD)))
    for at, clause in enumerate(blueprint.clauses):
        measured = clause.measure(chosen)
        applied = measured[~np.isnan(measured)]
        shortfall = clause.shortfall(measured)
        outside = np.flatnonzero(shortfall)
        spread[at] = (
            applied.min(initial=np.inf), applied.sum(), applied.max(initial=-np.inf),
            len(applied), len(outside), shortfall.sum(),
        )  # fmt: skip
        for test in outside if clause.is_hard else ():
            broken[test].append(clause.origin.name)
    return Audit(blueprint, tuple(tuple(dict.fromkeys(names)) for names in broken), spread)


def missed_by_plan(blueprint: Blueprint, given: Sequence[int], chosen: Bools) -> tuple[str, ...]:
    """The hard rules missed by a test of these columns, of which some items have been `given`."""
    missed = [clause.origin.name for clause in blueprint.clauses if clause.is_broken_by(chosen)]
    return tuple(dict.fromkeys(_delivery_faults(blueprint, given) + missed))


def _delivery_faults(blueprint: Blueprint, test: Sequence[int]) -> list[str]:
    """Faults of sequence. A block is a passage's run of items, or one stand-alone item."""
    faults = [] if len(set(test)) == len(test) else ["no item twice"]
    if not (blueprint.has_passages or blueprint.item_order):
        return faults
    passages = blueprint.columns.passage_of[list(test)]
    owners = np.where(passages >= 0, passages, test).tolist()
    blocks = [[at for at, _ in run] for _, run in groupby(enumerate(owners), lambda pair: pair[1])]
    if len(blocks) > len(set(owners)) and not faults:
        faults.append("passages stay together")
    keys: list[tuple[int, ...]] = [()] * len(test)
    runs = [*blocks, [block[0] for block in blocks]]  # each of these must ascend
    for ordering in filter(None, [blueprint.passage_order, blueprint.item_order]):
        ranks = ordering.ranks[list(test)].tolist()
        keys = [(*key, rank) for key, rank in zip(keys, ranks, strict=True)]
        if any(keys[one] > keys[later] for run in runs for one, later in pairwise(run)):
            return [*faults, ordering.rule]
    return faults
