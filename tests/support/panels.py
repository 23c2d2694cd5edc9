"""Models of multistage panels, for tests and benchmarks."""

import pandas as pd

import shadowcat
from shadowcat import Average, Count, Enemies, Exclude, Linear, PerStimulus, Sum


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


def mstata_passage_model(peer, cap=None, routing_information=()):
    """mstATA's 1-2-2 panel with passages, which raises the first module's least information.

    mstATA also keeps that module's information within 0.5 of its least, and gives the two modules
    of a stage the same information at 0, within 0.1. Rules can do so only at stated levels: under
    a `cap`, and from each stage's `routing_information` up.
    """
    items = pd.read_csv(peer / "operations/mst122_pool.csv", dtype={"id": str, "stimulus": str})
    items = items.rename(columns={"stimulus": "stid"})
    passages = items.dropna(subset="stid").drop_duplicates("stid")
    stimuli = passages[["stid", "stimulus_type", "complexity"]]
    items = items.drop(columns=["stimulus_type", "complexity"])
    each = {"applies_to": "each part"}
    pivots = dict.fromkeys(items["id"][items["pivot"] == 1], 1)
    rules = [
        Count("CONTENT", 2, 4, **each),
        Count("DOK", 3, 5, **each),
        Exclude("!is.na(STID)", applies_to="1a"),
        Count("STIMULUS_TYPE == 'text'", 1, 1, unit="stimulus", applies_to="2a, 2b"),
        Count("STIMULUS_TYPE == 'graphic'", 1, 1, unit="stimulus", applies_to="3a, 3b"),
        Exclude("COMPLEXITY < 4.5 | COMPLEXITY > 8.5", unit="stimulus", **each),
        PerStimulus(4, None),
        Linear(pivots, 0, 0, dict.fromkeys(stimuli["stid"], -1), **each),
        *(Count(f"TYPE == 'TEI' & STID == '{name}'", None, 1, **each) for name in stimuli["stid"]),
        Count("TYPE == 'TEI'", None, 2),
        Sum("TIME", 1200, 2400),
        *(Enemies(f"ENEMY_SET == {name:g}") for name in items["enemy_set"].dropna().unique()),
    ]
    for name, b in {"2a": -0.5, "2b": 0.5, "3a": -1, "3b": 1}.items():
        rules.append(Average("B", b - 0.05, b + 0.05, applies_to=name))
    for theta in (0.32, 0.67, 1.15):
        rules.append(Sum(f"information({-theta})", 10, applies_to="* > * > 3a"))
        rules.append(Sum(f"information({theta})", 10, applies_to="* > * > 3b"))
    rules += [Sum(f"information({t})", None, cap, applies_to="1a") for t in (-1, 0, 1) if cap]
    for stage, least in enumerate(routing_information, 2):
        rules.append(Sum("information(0)", least, least + 0.1, applies_to=f"{stage}a, {stage}b"))
    parts = modules([1, 2, 2], 12, objective="none")
    parts[0] |= {"objective": "maximin", "theta": [-1, 0, 1]}
    assembly = {"part": parts, "gap": 0.001}
    return shadowcat.Model(items, rules, stimuli=stimuli, name="mstATA's 1-2-2", assembly=assembly)
