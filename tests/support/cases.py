"""Generated pools and blueprints for property tests, and a plain reading of their rules."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

import shadowcat as sc

MODELS = ["1PL", "2PL", "3PL", "4PL", "2PNO", "3PNO", "PC", "GPC", "GR"]


def mixed_items(count, dimensions=1, seed=0):
    """Items of every model. With several dimensions they load on one, on several or on none."""
    rng, rows = np.random.default_rng(seed), []
    for at in range(count):
        model = MODELS[at % len(MODELS)]
        slopes = rng.uniform(0.6, 2, dimensions)
        if dimensions > 1:
            slopes *= (rng.random(dimensions) < 0.3) | (np.arange(dimensions) == at % dimensions)
            slopes *= at != 1
        row = {"id": f"I{at}", "model": model} | {f"a{k + 1}": a for k, a in enumerate(slopes)}
        if model in ("PC", "GPC", "GR"):
            steps = -np.sort(rng.normal(0, 1.2, rng.integers(2, 5)))
            row |= {f"d{k + 1}": step for k, step in enumerate(steps)}
            row |= {} if model == "GR" else {"d0": 0}
        else:
            row["d"] = rng.normal(0, 1.3)
        row |= {"g": rng.uniform(0.1, 0.25)} if model[0] in "34" else {}
        row |= {"u": rng.uniform(0.9, 0.98)} if model == "4PL" else {}
        rows.append(row | {"area": "abc"[at % 3 if dimensions == 1 else rng.integers(3)]})
    return pd.DataFrame(rows)


@dataclass
class Case:
    """A small pool with random rules, each paired with a function that says if a test keeps it."""

    items: pd.DataFrame
    stimuli: pd.DataFrame | None
    length: int
    rules: list
    checks: list

    def model(self, **settings):
        settings = {"length": self.length} | settings
        return sc.Model(self.items, self.rules, stimuli=self.stimuli, **settings)

    def legal_tests(self):
        rows = self.items.to_dict("records")
        tests = combinations(range(len(rows)), self.length)
        return [t for t in tests if all(keeps([rows[at] for at in t]) for keeps in self.checks)]


def random_case(seed, count=11):
    rng = np.random.default_rng(seed)
    items = pd.DataFrame(
        {"id": [f"I{at}" for at in range(count)], "a": rng.uniform(0.5, 2, count),
         "b": rng.normal(0, 1, count), "area": rng.permutation(np.resize([1, 2, 3], count)),
         "words": rng.integers(5, 40, count)}
    )  # fmt: skip
    case = Case(items, None, int(rng.integers(3, 7)), [], [])
    makers = [_count, _each, _sum, _average, _share, _enemies, _enemies, _together, _fix]
    if seed % 2:
        items["stid"] = rng.permutation(np.resize(["S1", "S2", "S3", "S4", ""], count))
        case.stimuli = pd.DataFrame({"stid": ["S1", "S2", "S3", "S4"]})
        makers += [_passages, _passages, _sizes, _sizes]
    for at in rng.choice(len(makers), rng.integers(1, 5), replace=False):
        rule, check = makers[at](rng, case)
        case.rules.append(rule)
        case.checks.append(check)
    return case


def _named(rng, case, count):
    ids = set(rng.choice(case.items["id"], count, replace=False).tolist())
    return f"ID %in% c({', '.join(map(repr, sorted(ids)))})", lambda t: sum(
        i["id"] in ids for i in t
    )


def _count(rng, case):
    low, high = sorted(rng.integers(0, 5, 2))
    return sc.Count("AREA == 1", low, high), lambda t: low <= sum(i["area"] == 1 for i in t) <= high


def _each(rng, case):
    areas = (1, 2, 3)
    return sc.Count("AREA", 1, 2), lambda t: all(
        1 <= [i["area"] for i in t].count(a) <= 2 for a in areas
    )


def _sum(rng, case):
    low = case.length * int(rng.integers(15, 28))
    high = low + int(rng.integers(0, 6))
    return sc.Sum("WORDS", low, high), lambda t: low <= sum(i["words"] for i in t) <= high


def _average(rng, case):
    high = int(rng.integers(15, 25))
    return (
        sc.Average("WORDS", upper=high, where="AREA > 1"),
        lambda t: sum(i["words"] - high for i in t if i["area"] > 1) <= 0,
    )


def _share(rng, case):
    return sc.Share(
        "AREA == 2", 0.25, 0.5
    ), lambda t: 1 <= 4 * sum(i["area"] == 2 for i in t) / len(t) <= 2


def _enemies(rng, case):
    where, held = _named(rng, case, rng.integers(2, 5))
    return sc.Enemies(where), lambda t: held(t) <= 1


def _together(rng, case):
    where, held = _named(rng, case, 2)
    return sc.AllOrNone(where), lambda t: held(t) != 1


def _fix(rng, case):
    where, held = _named(rng, case, 2)
    return (
        (sc.Include(where), lambda t: held(t) == 2)
        if rng.random() < 0.5
        else (sc.Exclude(where), lambda t: held(t) == 0)
    )


def _passages(rng, case):
    low = int(rng.integers(1, 3))
    return (
        sc.Count("", low, low + 1, unit="stimulus"),
        lambda t: low <= len({i["stid"] for i in t} - {""}) <= low + 1,
    )


def _sizes(rng, case):
    def keeps(test):
        owners = [item["stid"] for item in test if item["stid"]]
        return all(owners.count(owner) == 2 for owner in owners)

    return sc.PerStimulus(2, 2), keeps


def take(session, theta, rng, seconds=None):
    """Answer a session to its end as an examinee at `theta` would."""
    pool = session.design.pool
    scores = pool.bank.draw_scores(np.atleast_1d(np.asarray(theta, float)), rng.random(len(pool)))
    while not session.done:
        at = pool.position.get(session.item)
        session.answer(session.item, 1 if at is None else int(scores[at]), seconds)
    return [step.item for step in session.steps]
