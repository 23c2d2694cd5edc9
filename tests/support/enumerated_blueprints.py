"""Random blueprints on a pool so small that all its tests can be listed."""

from itertools import combinations

import numpy as np
import pandas as pd

from shadowcat import (
    AllOrNone,
    Average,
    Count,
    Enemies,
    Exclude,
    Include,
    Model,
    PerStimulus,
    Share,
    Sum,
)

SIZE = 8
SUBSETS = [s for length in range(1, SIZE + 1) for s in combinations(range(SIZE), length)]
ITEMS = pd.DataFrame(
    {
        "id": list("ABCDEFGH"),
        "area": list("xxxyyyzz"),
        "seconds": [10, 20, 30, 40, 50, 60, 70, 80],
        "rivals": ["B", "C", "A", "", "", "", "", ""],
    }
)


def random_model(seed, most_rules=6):
    rng = np.random.default_rng(seed)
    items = ITEMS.assign(
        k=rng.permutation([1, 1, 1, 2, 2, 2, 3, 3]),
        seconds=rng.integers(1, 30, SIZE),
        stid=rng.permutation(list("pppqqrrs")),
    )

    def some(count):
        return f"INDEX %in% c({', '.join(map(str, rng.permutation(SIZE)[:count] + 1))})"

    def span(low, high, width):
        lower = int(rng.integers(low, high))
        return lower, lower + int(rng.integers(width))

    makers = [
        lambda: Count(some(4), *span(1, 3, 2)),
        lambda: Count(some(3), *span(0, 3, 2)),
        lambda: Count("K", *span(0, 2, 3)),
        lambda: Count("", *span(1, 4, 2), unit="stimulus"),
        lambda: PerStimulus(*span(1, 3, 2)),
        lambda: Sum("SECONDS", *span(20, 70, 15)),
        lambda: Average("SECONDS", *span(8, 22, 6)),
        lambda: Share(some(4), 0.5, 0.75),
        lambda: Include(some(1)),
        lambda: Exclude(some(2)),
        lambda: Enemies(some(3)),
        lambda: Enemies("RIVALS"),
        lambda: AllOrNone(some(2)),
    ]
    picks = rng.permutation(len(makers))[: rng.integers(1, most_rules + 1)]
    return Model(items, [makers[at]() for at in picks], length=span(2, 5, 2))


def legal_tests(blueprint, names=None):
    """By enumeration and the audit's measures, with no rows and no solver."""
    chosen, legal = blueprint.columns.chosen(SUBSETS), np.ones(len(SUBSETS), dtype=bool)
    for clause in blueprint.clauses:
        if names is None or clause.origin.name in names:
            legal &= clause.shortfall(clause.measure(chosen)) == 0
    return chosen[:, legal].T.astype(int)
