"""Makes the generated pools of the bundled models, the tests and the benchmarks.

`python -m models.generate` writes the item tables of `science` and `reading` again.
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
    items["area"], items["practice"] = draw(rng, AREAS, count), draw(rng, PRACTICES, count)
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


def reading(passages: int = 48, seed: int = 2) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Items and the passages that they belong to."""
    rng = np.random.default_rng(seed)
    stimuli = pd.DataFrame(
        {
            "stid": [f"P{at + 1:02d}" for at in range(passages)],
            "genre": np.resize(["literary", "informational"], passages),
            "words": rng.integers(350, 800, passages),
        }
    )
    owner = np.repeat(np.arange(passages), rng.integers(7, 12, passages))
    items = three_parameter(rng, len(owner))
    items["b"] = (0.7 * items["b"] + rng.normal(0, 0.8, passages)[owner]).round(3)
    items.insert(0, "id", [f"RD{at + 1:04d}" for at in range(len(owner))])
    items["stid"] = stimuli["stid"].to_numpy()[owner]
    skills = {"key ideas": 0.35, "craft": 0.25, "inference": 0.25, "vocabulary": 0.15}
    items["skill"] = draw(rng, skills, len(owner))
    items["format"] = draw(rng, {"choice": 0.86, "written": 0.14}, len(owner))
    with_partial_credit(rng, items, items["format"] == "written")
    return items, stimuli


if __name__ == "__main__":
    here = Path(__file__).parent
    science().to_csv(here / "science/items.csv", index=False)
    for table, name in zip(reading(), ["items", "stimuli"], strict=True):
        table.to_csv(here / f"reading/{name}.csv", index=False)
