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


def generated(name: str, size: int, seed: int = 5) -> sc.Model:
    makers = {maker.__name__: maker for maker in (counts, sums, rasch, passages, dimensions)}
    return makers[name](size, seed)
