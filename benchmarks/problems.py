"""Generated problems that stress different parts of the solver."""

import numpy as np
import pandas as pd

import shadowcat as sc
from models import generate

CROSSED = [sc.Count("AREA", 7, 9), sc.Count("FORMAT", 8, 12), sc.Count("DEPTH", 12, 15)]


def enemy_sets(items: pd.DataFrame, rng: np.random.Generator) -> list[sc.Enemies]:
    """A set of two to four for every ten items."""
    sets = [
        rng.choice(len(items), rng.integers(2, 5), replace=False) for _ in range(len(items) // 10)
    ]
    names = [", ".join(map(repr, items["id"].iloc[members])) for members in sets]
    return [sc.Enemies(f"ID %in% c({listed})") for listed in names]


def counts(size: int, seed: int) -> sc.Model:
    """40 items under crossed counts and enemy sets."""
    items, rng = generate.crossed(size, seed)
    items = items.join(generate.three_parameter(rng, size))
    items["words"] = np.round(rng.lognormal(4, 0.5, size))
    items["seconds"] = np.round(
        rng.lognormal(4, 0.3, size) + 0.3 * items["words"] + 10 * items["a"]
    )
    return sc.Model(items, CROSSED + enemy_sets(items, rng), length=40, name="counts")


def sums(size: int, seed: int) -> sc.Model:
    """The same, with words and seconds each held within 1% of a target."""
    return counts(size, seed).with_rules(sc.Sum("WORDS", 2380, 2420), sc.Sum("SECONDS", 3400, 3460))


def rasch(size: int, seed: int) -> sc.Model:
    """Difficulties rounded to one decimal, so that many tie, under 50 rules."""
    items, rng = generate.crossed(size, seed)
    items["b"] = np.round(rng.normal(0, 1.2, size), 1)
    return sc.Model(items, [*CROSSED, sc.Count("OBJECTIVE", upper=2)], length=40, name="rasch")


def passages(size: int, seed: int) -> sc.Model:
    """Five passages of four to six items."""
    items, stimuli = generate.reading(size // 9, seed)
    rules = [
        sc.Count("", 5, 5, unit="stimulus"),
        sc.PerStimulus(4, 6),
        sc.Count("GENRE", 2, 3, unit="stimulus"),
        sc.Count("SKILL", 4, 9),
        sc.Count("FORMAT == 'written'", 2, 3),
    ]
    return sc.Model(items, rules, stimuli=stimuli, length=25, name="passages")


def dimensions(size: int, seed: int, count: int = 3) -> sc.Model:
    """The blueprint of `counts` on 3PL items that load on one or two of `count` dimensions."""
    items, rng = generate.crossed(size, seed)
    one, rows = generate.three_parameter(rng, size), np.arange(size)
    slopes = np.zeros((size, count))
    slopes[rows, (rows + 1) % count] = rng.uniform(0.3, 0.9, size) * (rng.random(size) < 1 / 3)
    slopes[rows, rows % count] = one["a"]
    items[[f"a{at + 1}" for at in range(count)]] = slopes
    items["d"], items["g"] = -one["a"] * one["b"], one["c"]
    covariance = 0.4 + 0.6 * np.eye(count)
    return sc.Model(items, CROSSED, length=40, ability={"prior_covariance": covariance})


def nested(size: int, seed: int) -> sc.Model:
    """45 items under domains, clusters within those and standards within those, crossed by keys."""
    items, rng = generate.crossed(size, seed)
    items = items.join(generate.three_parameter(rng, size))
    items["standard"] = rng.integers(60, size=size)
    items["cluster"], items["domain"] = items["standard"] // 4, items["standard"] // 12
    rules = [sc.Count("DOMAIN", 9, 9), sc.Count("CLUSTER", 2, 4), sc.Count("STANDARD", upper=1)]
    rules += [sc.Count("FORMAT", 11, 12), sc.Count("DEPTH", 15, 15), sc.Count("AREA", 9, 9)]
    return sc.Model(items, rules, length=45, name="nested")


def enemies(size: int, seed: int) -> sc.Model:
    """Each item has about twenty enemies, at random, so that they form no large cliques."""
    items, rng = generate.crossed(size, seed)
    items = items.join(generate.three_parameter(rng, size))
    others = (np.arange(size)[:, None] + rng.integers(1, size, (size, 10))) % size
    items["enemies"] = [", ".join(row) for row in items["id"].to_numpy()[others]]
    return sc.Model(items, [*CROSSED, sc.Enemies("ENEMIES")], length=40, name="enemies")


def long(size: int, seed: int) -> sc.Model:
    """A licensure test of 200 items, with shares of content and a mean time."""
    items, rng = generate.crossed(size, seed)
    items = items.join(generate.three_parameter(rng, size))
    items["seconds"] = np.round(rng.lognormal(4, 0.3, size) + 10 * items["a"])
    rules = [sc.Count("AREA", 38, 42), sc.Count("OBJECTIVE", 4, 7), sc.Count("FORMAT", 48, 52)]
    rules += [sc.Average("SECONDS", 66, 67), *enemy_sets(items, rng)]
    return sc.Model(items, rules, length=200, name="long")


def wordy(size: int, seed: int) -> sc.Model:
    """The test of `passages`, whose passages must add up to about 2,800 words."""
    return passages(size, seed).with_rules(sc.Sum("WORDS", 2770, 2830, unit="stimulus"))


def mutual(size: int, seed: int) -> sc.Model:
    """Mutual information in three dimensions."""
    return dimensions(size, seed).with_settings({"selection.criterion": "mutual-information"})


def generated(name: str, size: int, seed: int = 5) -> sc.Model:
    makers = [counts, sums, rasch, passages, dimensions, nested, enemies, long, wordy, mutual]
    return {maker.__name__: maker for maker in makers}[name](size, seed)
