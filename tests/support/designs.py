"""Generated adaptive tests with any mix of controls."""

import numpy as np
import pandas as pd

import shadowcat as sc
from shadowcat.adaptive.criteria import CRITERIA
from tests.support.cases import mixed_items


def random_design(seed):
    """A random blueprint with a random choice of every control."""
    rng = np.random.default_rng(seed)

    def one(*choices):
        return choices[rng.integers(len(choices))]

    dimensions, passages, varies = one(1, 1, 2, 3), one(False, True), one(False, True)
    items = mixed_items(63, dimensions, seed).assign(
        words=rng.integers(10, 60, 63), level=rng.integers(1, 4, 63),
        cap=rng.choice([0.3, np.nan], 63),
        time_intensity=rng.normal(3.5, 0.4, 63), time_discrimination=2, se_d=0.1,
        enemies=[f"I{rng.integers(63)}" if rng.random() < 0.2 else "" for _ in range(63)],
    )  # fmt: skip
    rules = [
        sc.Count("AREA", 1, 7), sc.Share("LEVEL == 1", 0.2, 0.5), sc.Enemies("ENEMIES"),
        sc.Average("WORDS", 28, 40), sc.Sum("WORDS", 300, 330, weight=0.01), sc.Order("LEVEL"),
        sc.AllOrNone("ID %in% c('I5', 'I6')"), sc.Include("ID == 'I20'"),
    ]  # fmt: skip
    rules = [rule for rule in rules if rng.random() < 0.5]
    if passages:
        items["stid"] = [f"S{at // 4}" if at < 52 else "" for at in range(63)]
        rules += [sc.PerStimulus(2, 3), sc.Count("", 2, 5, unit="stimulus")]
        rules += [sc.Order("STINDEX", unit="stimulus")] * one(0, 0, 1)
    lottery = one([], ["eligibility"], ["eligibility"], ["restricted"])
    others = [name for name in ("randomesque", "progressive", "a-stratified") if rng.random() < 0.3]
    stop = one(
        {"se": 0.5}, {"composite_se": 0.6}, {"cuts": [0]}, {"cuts": [-1, 1], "classify": "sprt"}
    )
    field_test = {
        "items": pd.DataFrame({"id": list("WXYZ"), "enemies": ["I3", "", "W", ""]}),
        "count": 2,
    }
    return sc.Model(
        items, rules, length=[6, 14] if varies else 9, stop=stop if varies else {},
        selection={
            "criterion": one(None, one(*CRITERIA)), "weights": [1] * dimensions, "intentional": [1],
            "refresh": one("always", "always", "never", "passage", "change", 3, [2, 5]),
            "rotate": one(None, "area"), "start": one("mean", "random"),
        },
        exposure={
            "method": lottery + others or "none", "max_rate": 0.5, "segments": one([], [-0.5, 0.5]),
            "position_rates": one([], [0.1, 0.2]), "rate_column": one(None, "cap"),
        },
        time={"limit": one(None, 500)}, field_test=one({}, field_test),
    )  # fmt: skip
