"""Times the naming of a conflict planted among 200 rules, on generated pools.

The yardstick is one plain HiGHS solve that only finds the blueprint infeasible.
Run with: python -m benchmarks.conflicts
"""

from __future__ import annotations

import time

import numpy as np
import pandas as pd

from shadowcat import Count, Enemies, InfeasibleError, Model, Sum
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.programme import compile_programme

RULES, LENGTH = 200, 40

PLANTED = {
    "crossed counts": [
        Count("P == 1 & Q == 1", 6, name="planted 1"),
        Count("P == 1 & Q == 2", 6, name="planted 2"),
        Count("P == 1", upper=11, name="planted 3"),
    ],
    "count against sum": [
        Count("SECONDS >= 150", 12, name="planted 1"),
        Sum("SECONDS", upper=2500, name="planted 2"),
        Count("SECONDS < 30", upper=2, name="planted 3"),
    ],
    "whole items only": [
        Count("R %in% c(1, 2)", 3, 3, name="planted 1"),
        Count("R %in% c(2, 3)", 3, 3, name="planted 2"),
        Count("R %in% c(1, 3)", 3, 3, name="planted 3"),
    ],
}


def generated(size: int, planted: list, seed: int = 1) -> Model:
    """Rules that one hidden test meets with little to spare, shuffled with the planted ones."""
    rng = np.random.default_rng(seed)
    levels = {f"K{at}": int(rng.integers(4, 12)) for at in range(20)} | {"P": 4, "Q": 3, "R": 12}
    items = pd.DataFrame({name: rng.integers(1, top + 1, size) for name, top in levels.items()})
    items.insert(0, "ID", [f"I{at}" for at in range(size)])
    items["SECONDS"] = rng.integers(20, 180, size)
    hidden, rules = items.sample(LENGTH, random_state=seed), list(planted)
    for name, top in list(levels.items())[:20]:
        for value in range(1, top + 1):
            count = int((hidden[name] == value).sum())
            rules.append(Count(f"{name} == {value}", max(count - 2, 0), count + 2))
    while len(rules) < RULES:
        enemies = items.drop(hidden.index).ID.sample(3, random_state=rng)
        rules.append(Enemies(f"ID %in% c{tuple(enemies)}"))
    return Model(items, [rules[at] for at in rng.permutation(RULES)], length=LENGTH)


def main() -> None:
    print(f"{'conflict':<18} {'items':>6} {'named, s':>9} {'CPU, s':>7} {'x plain':>8}  rules")
    for size in (1_000, 5_000):
        for label, planted in PLANTED.items():
            model = generated(size, planted)
            programme = compile_programme(model.blueprint)
            began = time.process_time()
            solve_integer(programme, np.zeros(programme.width), time_limit=10)
            plain = time.process_time() - began
            wall, began = time.perf_counter(), time.process_time()
            try:
                model.check()
            except InfeasibleError as error:
                wall, spent = time.perf_counter() - wall, time.process_time() - began
                names = "; ".join(", ".join(r.name for r in c.rules) for c in error.conflicts)
                times = f"{wall:>9.2f} {spent:>7.2f} {spent / plain:>8.1f}"
                print(f"{label:<18} {size:>6} {times}  {names}")


if __name__ == "__main__":
    main()
