"""How many pools the master can carry, and which content runs out first."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from shadowcat.diagnosis.scarce_content import supplies
from shadowcat.errors import InfeasibleError, Problem, counted
from shadowcat.rotation.master import Master

_MOST = 1000


class Capacity(NamedTuple):
    pools: int
    """No more pools than this can each hold a test."""
    pools_under_cap: int
    """Nor more than this keep the exposure cap."""

    @classmethod
    def of(cls, master: Master, use: int) -> Capacity:
        pools = master.carries(use, _MOST)
        return cls(pools, master.carries(use * master.cap, pools))


def content_table(master: Master, pools: int, use: int) -> pd.DataFrame:
    """For each rule with a minimum, scarcest first: what so many pools need, and what there is."""
    rows, free = [], np.flatnonzero(master.common[master.unit_of])
    for supply in supplies(master.blueprint, master.programme, free):
        needs = [math.ceil(round(supply.needed / cap, 9)) for cap in (1, master.cap)]
        rows.append(
            [supply.clause.origin.name, supply.clause.subject, supply.available, supply.needed]
            + [supply.available * use // need for need in needs]
            + [max(math.ceil(pools * need / use) - supply.available, 0) for need in needs]
        )
    columns = "rule subject available each_test pools pools_under_cap lacking lacking_under_cap"
    return pd.DataFrame(rows, columns=columns.split())


def check_capacity(master: Master, pools: int, use: int, capacity: Capacity) -> None:
    """Refuse more pools than some content is enough for."""
    table = content_table(master, pools, use)
    problems = [
        Problem(
            f"{pools} pools need {row['available'] + row['lacking']:,} {row['subject']} for the"
            f" rule {row['rule']}, and the master has {row['available']:,}",
            f"add {row['lacking']:,}, ask for no more than {counted(capacity.pools, 'pool')}, or"
            " raise rotation.max_item_use",
        )
        for row in table[table["lacking"] > 0].to_dict("records")
    ]
    if problems:
        raise InfeasibleError.of(problems)
