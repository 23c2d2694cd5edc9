"""What is asked of the pools, and whether the master has the content for it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from shadowcat.arrays import Bools, Floats
from shadowcat.assembly.swaps import SIGNS
from shadowcat.diagnosis.scarce_content import supplies
from shadowcat.errors import InfeasibleError, InputError, Problem, counted
from shadowcat.rotation.master import MasterPool

_MOST_COUNTED = 1000


class Capacity(NamedTuple):
    pools: int
    """No more pools than this can each hold a test."""
    pools_under_cap: int
    """Nor more than this keep the exposure cap."""

    @classmethod
    def of(cls, master: MasterPool, use: int) -> Capacity:
        pools = master.most_pools(use, _MOST_COUNTED)
        return cls(pools, master.most_pools(use * master.cap, pools))


@dataclass(frozen=True, eq=False)
class PartitionProblem:
    """A solution, called a partition even if pools may overlap, is a table of pools × units."""

    master: MasterPool
    pools: int
    use: int
    """In how many pools a unit may be. Without a `size`, it is in exactly so many."""
    size: int | None
    previous: Bools | None
    """An earlier partition, to depart from as little as possible."""
    resting: Bools
    """The units that stay where they were, since in another pool they would lose their rest."""

    @cached_property
    def mean_size(self) -> float:
        common: float = self.master.sizes[self.master.common].sum()
        return self.size or common + (self.master.sizes.sum() - common) * self.use / self.pools

    @property
    def share(self) -> float:
        """The share of the master's items that each pool holds."""
        return float(self.mean_size / self.master.sizes.sum())

    @cached_property
    def size_tolerance(self) -> float:
        """How far a pool's size may lie from the mean."""
        free = self.master.sizes[~self.master.common]
        largest = float(free.max(initial=1))
        if self.size:
            return 0 if (free == 1).sum() > free.sum() / 2 else largest - 1
        return largest if self.previous is None else max(largest, 0.05 * self.mean_size)

    def fits(self, partition: Bools, involved: list[int], growth: Floats) -> Bools:
        """For each growth of the first pool, whether the sizes stay tolerable or get no worse."""
        excess = partition[involved] @ self.master.sizes - self.mean_size
        after = np.abs(excess + growth[:, None] * SIGNS[: len(involved)])
        return np.asarray((after <= np.maximum(np.abs(excess), self.size_tolerance)).all(axis=1))

    @cached_property
    def supply(self) -> pd.DataFrame:
        """For each rule with a minimum, scarcest first: what the pools need, and what there is."""
        master = self.master
        common = np.flatnonzero(master.common[master.unit_of])
        rows = []
        for clause, needed, available in supplies(master.blueprint, master.programme, common):
            needs = [math.ceil(round(needed / cap, 9)) for cap in (1, master.cap)]
            enough = [available * self.use // need for need in needs]
            lack = [max(math.ceil(self.pools * need / self.use) - available, 0) for need in needs]
            rows.append([clause.origin.name, clause.subject, available, needed, *enough, *lack])
        columns = "rule subject available each_test pools pools_under_cap lacking lacking_under_cap"
        return pd.DataFrame(rows, columns=columns.split())

    def check(self, capacity: Capacity) -> None:
        """Refuse more pools than some content is enough for, and sizes that cannot be had."""
        if shortages := [
            Problem(
                f"{self.pools} pools need {row['available'] + row['lacking']:,} {row['subject']}"
                f" for the rule {row['rule']}, and the master has {row['available']:,}",
                f"add {row['lacking']:,}, ask for no more than {counted(capacity.pools, 'pool')},"
                " or raise rotation.max_item_use",
            )
            for row in self.supply[self.supply["lacking"] > 0].to_dict("records")
        ]:
            raise InfeasibleError.of(shortages)
        least = self.master.blueprint.lengths[0]
        most = replace(self, size=None).mean_size
        if self.size and not least <= self.size <= most:
            raise InputError(
                f"rotation.size is {self.size:,}, and each of {self.pools} pools can have from"
                f" {least} to {int(most):,} items",
                "give a size in that range, ask for fewer pools, or raise rotation.max_item_use",
            )
        if not self.size and self.use >= self.pools > 1:
            raise InputError(
                f"with rotation.max_item_use = {self.use}, all {self.pools} pools would be the"
                " whole master",
                "lower it, or give rotation.size",
            )
