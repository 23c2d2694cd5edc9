"""Forms that match along the whole scale, on the best curves that the pool can give them all."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.initial_forms import guide
from shadowcat.assembly.objectives import least_of, nearest_to
from shadowcat.assembly.specification import Specification

_YIELDED = 0.06
"""How far the common curves lie from the best mean form's, on the way to the worst's. Only one set
of items gives the very best, and that seldom divides evenly."""
_NEGLIGIBLE = 0.01


def spread(values: Floats) -> Floats:
    """1 − worst ÷ best of the forms or pools, which are on the first axis."""
    most = values.max(axis=0)
    return np.asarray((most - values.min(axis=0)) / np.maximum(most, 1e-12))


def with_common_curves(batch: Batch, brief: Specification, watch: Budget) -> Batch:
    """The batch whose target is about the mean form that is best by its present objective.

    A miss counts as a share: of the information there, or of the highest score.
    """
    information, items = brief.curve("information"), len(brief.pool)
    dullest = least_of("", information.sum(axis=1, keepdims=True), maximised=False)
    best, worst = guide(batch, watch), guide(replace(batch, objective=dullest), watch)
    if best and worst:
        shares = ((1 - _YIELDED) * best.shares + _YIELDED * worst.shares)[:items]
    else:  # Any curves will do to find out why there are no forms.
        shares = np.full(items, batch.blueprint.lengths[1] / items)
    wholes = {
        "information": np.maximum(shares @ information, _NEGLIGIBLE),
        "expected-score": np.full(len(brief.theta), shares @ brief.pool.bank.top_scores),
    }
    features = np.hstack([brief.curve(name) for name in brief.curves])
    weights = 1 / np.concatenate([wholes[name] for name in brief.curves])
    objective = nearest_to("largest relative miss", features, shares @ features, weights)
    return replace(batch, objective=replace(objective, scale=1.0))
