"""Makes the generated pools of the bundled models, the tests and the benchmarks.

`python -m models.generate` writes the item tables of the bundled models again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

AREAS = {"life": 0.36, "physical": 0.36, "earth": 0.28}
PRACTICES = {"explain": 0.4, "investigate": 0.3, "interpret data": 0.3}


def draw(rng: np.random.Generator, shares: dict, count: int) -> np.ndarray:
    return rng.choice(list(shares), count, p=list(shares.values()))


def three_parameter(rng: np.random.Generator, count: int) -> pd.DataFrame:
    """3PL items. Harder ones discriminate a little better, as they do in real pools."""
    b = rng.normal(0, 1.15, count)
    a = np.exp(0.2 + 0.06 * b + rng.normal(0, 0.3, count))
    return pd.DataFrame({"model": "3PL", "a": a, "b": b, "c": rng.beta(9, 41, count)}).round(3)


def with_partial_credit(rng: np.random.Generator, items: pd.DataFrame, rows: pd.Series) -> None:
    """Turn these rows into items scored 0, 1 or 2."""
    spread = rng.uniform(0.1, 0.9, len(items))
    at = list(items).index("c") + 1
    items.insert(at, "b1", (items["b"] - spread).where(rows).round(3))
    items.insert(at + 1, "b2", (items["b"] + spread).where(rows).round(3))
    items.loc[rows, "a"] = (0.7 * items["a"]).round(3)
    items.loc[rows, ["b", "c"]] = np.nan
    items.loc[rows, "model"] = "GPC"


def science(count: int = 600, seed: int = 1) -> pd.DataFrame:
    """Discrete items with crossed content, times and lists of enemies."""
    rng = np.random.default_rng(seed)
    items = three_parameter(rng, count)
    items.insert(0, "id", [f"SCI{at + 1:04d}" for at in range(count)])
    items["area"] = draw(rng, AREAS, count)
    items["practice"] = draw(rng, PRACTICES, count)
    items["format"] = draw(rng, {"choice": 0.68, "interactive": 0.2, "written": 0.12}, count)
    items["depth"] = 1 + np.digitize(items["b"] + rng.normal(0, 1.3, count), [-1.0, 1.2])
    written = items["format"] == "written"
    intensity = 3.8 + 0.12 * items["depth"] + 0.6 * written + rng.normal(0, 0.3, count)
    items["time_intensity"] = intensity.round(3)
    items["time_discrimination"] = rng.uniform(1.6, 2.6, count).round(2)
    items["seconds"] = np.exp(intensity + 0.5 / items["time_discrimination"] ** 2).astype(int)
    items["enemies"] = ""
    for _, area in items.groupby("area"):
        for pair in rng.permutation(area.index)[: len(area) // 16 * 2].reshape(-1, 2):
            items.loc[pair, "enemies"] = items["id"][pair[::-1]].to_numpy()
    with_partial_credit(rng, items, written)
    return items


def reading(count: int = 48, seed: int = 2) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Items, and the `count` passages that they belong to."""
    rng = np.random.default_rng(seed)
    passages = pd.DataFrame(
        {
            "stid": [f"P{at + 1:02d}" for at in range(count)],
            "genre": np.resize(["literary", "informational"], count),
            "words": rng.integers(350, 800, count),
        }
    )
    owner = np.repeat(np.arange(count), rng.integers(7, 12, count))
    items = three_parameter(rng, len(owner))
    items["b"] = (0.7 * items["b"] + rng.normal(0, 0.8, count)[owner]).round(3)
    items.insert(0, "id", [f"RD{at + 1:04d}" for at in range(len(owner))])
    items["stid"] = passages["stid"].to_numpy()[owner]
    skills = {"key ideas": 0.35, "craft": 0.25, "inference": 0.25, "vocabulary": 0.15}
    items["skill"] = draw(rng, skills, len(owner))
    items["format"] = draw(rng, {"choice": 0.86, "written": 0.14}, len(owner))
    with_partial_credit(rng, items, items["format"] == "written")
    return items, passages


def abilities(count: int = 450, seed: int = 3) -> pd.DataFrame:
    """Items on three dimensions. Most load on one; a third also load weakly on another."""
    rng = np.random.default_rng(seed)
    names = ["verbal", "numerical", "spatial"]
    main = np.resize(np.arange(3), count)
    rows = np.arange(count)
    slopes = np.zeros((count, 3))
    slopes[rows, (main + rng.integers(1, 3, count)) % 3] = rng.uniform(0.3, 0.9, count)
    slopes[rng.random(count) > 1 / 3] = 0
    slopes[rows, main] = np.exp(rng.normal(0.25, 0.3, count))
    graded = rng.random(count) < 0.15
    centre = -rng.normal(0, 1.1, count) * np.linalg.norm(slopes, axis=1)
    items = pd.DataFrame(slopes, columns=[f"a_{name}" for name in names])
    items.insert(0, "id", [f"AB{at + 1:04d}" for at in rows])
    items.insert(1, "model", np.where(graded, "GR", "3PL"))
    items["d"] = np.where(graded, np.nan, centre)
    items["c"] = np.where(graded, np.nan, rng.beta(6, 34, count))
    for step, offset in enumerate([1.2, 0, -1.2], 1):
        items[f"d{step}"] = np.where(graded, centre + offset * rng.uniform(0.7, 1.3, count), np.nan)
    items["domain"] = np.array(names)[main]
    items["format"] = np.where(graded, "open", draw(rng, {"text": 0.6, "figure": 0.4}, count))
    return items.round(3)


def crossed(count: int, seed: int) -> tuple[pd.DataFrame, np.random.Generator]:
    """Ids with three crossed classifications and a fine one, for benchmarks to add to."""
    rng = np.random.default_rng(seed)
    sizes = {"area": 5, "format": 4, "depth": 3, "objective": 37}
    columns = {name: rng.integers(1, size + 1, count) for name, size in sizes.items()}
    return pd.DataFrame({"id": [f"I{at + 1}" for at in range(count)], **columns}), rng


if __name__ == "__main__":
    here = Path(__file__).parent
    for model in ("science", "multistage"):
        science().to_csv(here / model / "items.csv", index=False)
    abilities().to_csv(here / "abilities/items.csv", index=False)
    for table, name in zip(reading(), ["items", "stimuli"], strict=True):
        table.to_csv(here / f"reading/{name}.csv", index=False)
