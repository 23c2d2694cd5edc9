"""What each unit is worth to a pool, as numbers that add up.

The best test of a pool is no sum over its items. But at any prices on the rules, it is worth at
most a constant plus the sum of what each item gives beyond its price, and at the master's prices
that is nearly exact for a fair share of the master. Balancing those sums is the problem that
parallel forms pose.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.rotation.master import Master
from shadowcat.solver.linear_relaxation import Optimum

_NEAR, _DEPTH, _WHOLE, _CONTENT, _SIZE = 0.25, 0.5, 0.1, 0.08, 0.1
"""How much an imbalance counts, beside the same in the best test's information."""
_MOST_CONTENTS = 60
_USUAL_CAP = 0.25


class Surrogate(NamedTuple):
    features: Floats
    """Units × features. The first, one for each ability, predict the best test ÷ `bounds`."""
    bounds: Floats
    """At each ability, the mean of the pools' best tests cannot have more information."""
    merits: Floats
    """Abilities × items: information beyond the price of the rules."""


def worth_of(master: Master, pools: int, use: int, size: float) -> Surrogate:
    """For so many pools of about `size` items, an item being in up to `use` of them."""
    fair = size / master.sizes.sum()
    best = _means(master, use / pools)
    tests = np.array([mean.x[: master.programme.items] for mean in best])
    bounds = np.maximum((tests * master.information).sum(axis=1), 1e-9)
    # With a reserve, a pool draws on a sample of the master, and not on the cream of it.
    typical = best if fair >= 0.95 * use / pools else _means(master, fair)
    cap = master.cap if master.cap < 1 else _USUAL_CAP

    def surplus(means: list[Optimum]) -> Floats:
        return np.asarray(
            np.array([master.by_unit(m.reduced_costs.clip(0)) for m in means]).T / bounds
        )

    # The best tests, the items just behind those, and all that tests draw on under the cap.
    surpluses = [
        surplus(typical),
        _NEAR * cap**0.5 * surplus(_means(master, fair * cap**0.5)),
        _DEPTH * cap * surplus(_means(master, fair * cap)),
    ]
    contents = sorted(master.contents[1:], key=lambda clause: -clause.lower)[:_MOST_CONTENTS]
    counted = np.zeros((len(contents), len(master.unit_of)))
    for row, clause in zip(counted, contents, strict=True):
        row[clause.columns] = master.programme.upper[clause.columns]
    sums = [
        *(_WHOLE * _relative(master, row * ~master.retired, fair) for row in master.information),
        *(_CONTENT * _relative(master, row, fair) / len(contents) ** 0.5 for row in counted),
        _SIZE * master.sizes / size,
    ]
    rules = ~master.programme.local
    prices = [master.programme.by_column @ (mean.prices * rules) for mean in typical]
    merits = master.information - np.array(prices)[:, : master.programme.items]
    return Surrogate(np.column_stack([*surpluses, *sums]), bounds, merits)


def _relative(master: Master, values: Floats, fair: float) -> Floats:
    return master.by_unit(values) / (fair * values.sum() or 1.0)


def _means(master: Master, share: float) -> list[Optimum]:
    """The best mean test at each ability, with the share raised if the blueprint needs it."""
    while (first := master.mean_test(master.information[0], share)) is None and share < 1:
        share *= 1.15
    means = [first, *(master.mean_test(gains, share) for gains in master.information[1:])]
    assert all(means)
    return [mean for mean in means if mean]
