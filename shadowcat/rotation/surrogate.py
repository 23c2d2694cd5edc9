"""A linear surrogate for the quality of a pool: features of each unit, which add up.

The best test of a pool is no sum over its items. But at any dual prices on the rules, its
information is at most a constant plus the sum of the items' positive reduced costs (the Lagrangian
bound). At the master's prices, that is nearly exact for a pool that is a fair sample of the master.
Balancing such sums is the problem that parallel forms pose.
"""

from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.rotation.master import MasterPool
from shadowcat.rotation.problem import PartitionProblem
from shadowcat.solver.linear_relaxation import Optimum

_WEIGHTS = {"next best": 0.25, "depth": 0.5, "whole pool": 0.1, "content": 0.08, "size": 0.1}
"""How much an imbalance counts, beside the same in the best test's information."""
_MOST_CONTENT_RULES = 60
_USUAL_CAP = 0.25


class Surrogate(NamedTuple):
    features: Floats
    """Units × features. The first, one for each ability, predict the best test ÷ `bounds`."""
    bounds: Floats
    """At each ability, the mean of the pools' best tests cannot have more information."""
    reduced_costs: Floats
    """Abilities × items: information less the price of the rules."""


def surrogate_of(problem: PartitionProblem) -> Surrogate:
    master = problem.master
    share = problem.share
    items = master.blueprint.columns.items
    best = _mean_tests(master, problem.use / problem.pools)
    shares = np.array([test.x[items] for test in best])
    bounds = (shares * master.information).sum(axis=1).clip(1e-9)
    # With a reserve, a pool draws on a sample of the master, and not on its best items alone.
    typical = best if share >= 0.95 * problem.use / problem.pools else _mean_tests(master, share)
    cap = master.cap if master.cap < 1 else _USUAL_CAP

    def gains(tests: list[Optimum]) -> Floats:
        by_unit = [master.by_unit(test.reduced_costs.clip(0)) for test in tests]
        return np.asarray(np.array(by_unit).T / bounds)

    def relative(values: Floats) -> Floats:
        return master.by_unit(values) / (share * values.sum() or 1.0)

    rules = sorted(master.content_rules, key=lambda rule: -rule.lower)[:_MOST_CONTENT_RULES]
    counts = np.zeros((len(rules), len(master.unit_of)))
    for row, rule in zip(counts, rules, strict=True):
        row[rule.columns] = master.programme.upper[rule.columns]
    features = [
        gains(typical),
        # The lower the share of the tests that an item may be in, the deeper they reach.
        _WEIGHTS["next best"] * cap**0.5 * gains(_mean_tests(master, share * cap**0.5)),
        _WEIGHTS["depth"] * cap * gains(_mean_tests(master, share * cap)),
        *(_WEIGHTS["whole pool"] * relative(row * ~master.retired) for row in master.information),
        *(_WEIGHTS["content"] * relative(row) / len(rules) ** 0.5 for row in counts),
        _WEIGHTS["size"] * master.sizes / problem.mean_size,
    ]
    prices = [master.rule_matrix @ test.prices[~master.programme.local] for test in typical]
    reduced_costs = master.information - np.array(prices)[:, items]
    return Surrogate(np.column_stack(features), bounds, reduced_costs)


def _mean_tests(master: MasterPool, share: float) -> list[Optimum]:
    """The best mean test at each ability, with the share raised if the blueprint needs it."""
    while (first := master.mean_test(master.information[0], share)) is None and share < 1:
        share *= 1.15
    tests = [first, *(master.mean_test(gains, share) for gains in master.information[1:])]
    assert all(tests)
    return [test for test in tests if test]
