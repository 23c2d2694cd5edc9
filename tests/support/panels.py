"""Models of multistage panels, for tests and benchmarks."""

import pandas as pd

import shadowcat
from shadowcat import Count, Sum


def modules(sizes, length, **settings):
    """Named 1a, 2a, 2b, ..., the easiest first."""
    return [
        {"name": f"{stage}{'abcde'[at]}", "stage": stage, "length": length} | settings
        for stage, size in enumerate(sizes, 1)
        for at in range(size)
    ]


def one_three_three(length):
    """With no jump between an easy and a hard module."""
    parts = modules([1, 3, 3], length)
    parts[1]["next"] = ["3a", "3b"]
    parts[3]["next"] = ["3b", "3c"]
    return parts


def mstata_model(peer, **assembly):
    """A 1-3 panel from one of mstATA's example pools."""
    items = pd.read_csv(peer / "operations/mst13_pool.csv")
    items["kind"] = items["model"]
    each = {"applies_to": "each part"}
    rules = [Count(f"KIND == '{kind}'", 2, 3, **each) for kind in set(items["kind"]) - {"3PL"}]
    rules.sort(key=lambda rule: rule.where)
    rules += [Count("KIND == '3PL'", 15, 15, **each), Count("CONTENT", 4, 6, **each)]
    rules.append(Sum("TIME", 1120, 1280, **each))
    middle = [-0.65, 0, 0.65]
    abilities = [middle, [-1.96, -1.305, -0.65], middle, [0.65, 1.305, 1.96]]
    parts = [m | {"theta": t} for m, t in zip(modules([1, 3], 20), abilities, strict=True)]
    assembly = {"objective": "maximin", "part": parts} | assembly
    return shadowcat.Model(items, rules, name="mstATA's 1-3", assembly=assembly)
