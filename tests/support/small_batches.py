"""Batches small enough to enumerate, and their optima worked out from the formulas."""

from itertools import combinations, combinations_with_replacement

import numpy as np
import pandas as pd

import shadowcat
from shadowcat import AllOrNone, Count, Enemies, PerStimulus, Sum


def pool(seed, size=10):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"I{at}" for at in range(size)],
            "a": rng.uniform(0.6, 2, size).round(2),
            "b": rng.normal(0, 1, size).round(2),
            "area": np.resize(["x", "y"], size),
            "seconds": rng.integers(20, 90, size),
        }
    )


def model(items, rules=(), length=3, **assembly):
    return shadowcat.Model(items, list(rules), length=length, assembly={"gap": 0} | assembly)


def random_model(seed, **assembly):
    """Counts, a sum and enemies; then by turns a group, passages, or a range of lengths."""
    items = pool(seed)
    length = 3
    rules = [
        Count("AREA == 'x'", 1, 2),
        Sum("SECONDS", None, 215),
        Enemies('ID %in% c("I0", "I3")'),
    ]
    if seed % 3 == 0:
        rules.append(AllOrNone('ID %in% c("I1", "I4")'))
    elif seed % 3 == 1:
        items["stid"] = ["P", "P", "P", "Q", "Q", "R", "R", "R", None, None]
        rules.append(PerStimulus(2, 3))
    else:
        length = (2, 3)
    return items.to_records(), model(items, rules, length, **assembly)


def right(items, theta):
    """Abilities × items."""
    slopes = np.asarray(items["a"])
    difficulties = np.asarray(items["b"])
    return 1 / (1 + np.exp(-slopes * np.subtract.outer(theta, difficulties)))


def information(items, theta):
    return np.asarray(items["a"]) ** 2 * right(items, theta) * (1 - right(items, theta))


def legal_forms(model):
    shortest, longest = model.blueprint.lengths
    positions = range(len(model.pool))
    forms = [f for length in range(shortest, longest + 1) for f in combinations(positions, length)]
    broken = model.audit([[model.pool.ids[at] for at in form] for form in forms]).broken
    return [list(form) for form, faults in zip(forms, broken, strict=True) if not faults]


def within_limits(model, forms, exempt=()):
    settings = model.settings.assembly
    sets = [set(form) - set(exempt) for form in forms]
    passages = [set(model.blueprint.columns.passage_of[list(form)]) - {-1} for form in sets]
    overlap = max((len(one & other) for one, other in combinations(sets, 2)), default=0)

    def most_use(groups):
        return max((sum(x in group for group in groups) for g in groups for x in g), default=0)

    return (
        most_use(sets) <= settings.max_item_use
        and most_use(passages) <= (settings.max_stimulus_use or settings.max_item_use)
        and (settings.max_overlap is None or overlap <= settings.max_overlap)
        and (not settings.use_every_item or len(set().union(*forms)) == len(model.pool))
    )


def least_worst_loss(model, loss, exempt=(), barred=()):
    """The optimum by enumeration; None if there is no valid set of forms."""
    forms = [f for f in legal_forms(model) if set(exempt) <= set(f) and not set(barred) & set(f)]
    forms.sort(key=loss)
    for at, worst in enumerate(forms):
        others = combinations_with_replacement(forms[: at + 1], model.settings.assembly.forms - 1)
        if any(within_limits(model, [worst, *rest], exempt) for rest in others):
            return loss(worst)
    return None


def ctrl_c_after(steps, seen):
    """A `progress` that keeps the values `seen`, and interrupts the search after so many steps."""

    def progress(point):
        seen.append(point.value)
        if len(seen) == steps:
            raise KeyboardInterrupt

    return progress
