"""Forms that match along the whole scale, on the best curves that the pool can give them all."""

from dataclasses import replace

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.assembly.balance import alone, balanced
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.initial_forms import mean_form
from shadowcat.assembly.layout import PartLayout
from shadowcat.assembly.objectives import Objective, least_miss, worst_total
from shadowcat.assembly.specification import Specification

_CONCESSION = 0.06
"""How far the common curves lie from the best mean form's, on the way to the worst's. Only one set
of items gives the very best, and that seldom divides evenly."""
_LEAST_INFORMATION = 0.01


def spread(values: Floats) -> Floats:
    """1 − worst ÷ best of the forms or pools, which are on the first axis."""
    most = values.max(axis=0)
    return np.asarray((most - values.min(axis=0)) / np.maximum(most, 1e-12))


def with_common_curves(batch: Batch, layout: PartLayout, budget: Budget) -> Batch:
    """The batch with a new objective for each `parallel` part: to match, roughly, its best mean
    form under the old one.
    """
    specs = [plan.spec for plan in layout.plans]
    if not any(spec.goal == "parallel" for spec in specs):
        return batch
    best = mean_form(balanced(batch, layout, budget), budget)
    parts = list(batch.parts)
    for at, spec in enumerate(specs):
        if spec.goal != "parallel":
            continue
        information = spec.curve("information").sum(axis=1, keepdims=True)
        least = replace(parts[at], objective=worst_total("", information, maximised=False))
        worst = mean_form(alone(batch, least), budget)
        if best and worst:
            shares = (1 - _CONCESSION) * best.shares[at] + _CONCESSION * worst.shares[0]
        else:  # Any curves will do to find out why there are no forms.
            shares = np.full(len(batch.columns), least.blueprint.lengths[1] / len(spec.pool))
        parts[at] = replace(parts[at], objective=_matching(spec, shares[batch.is_item]))
    return replace(batch, parts=tuple(parts))


def _matching(spec: Specification, shares: Floats) -> Objective:
    """A miss counts as a share: of the information there, or of the highest score."""
    scales = {
        "information": np.maximum(shares @ spec.curve("information"), _LEAST_INFORMATION),
        "expected-score": np.full(len(spec.theta), shares @ spec.pool.bank.top_scores),
    }
    features = np.hstack([spec.curve(name) for name in spec.curves])
    weights = 1 / np.concatenate([scales[name] for name in spec.curves])
    objective = least_miss("largest relative miss", features, shares @ features, weights)
    return replace(objective, scale=1.0)
