"""Makes the generated master pool of the `rotation` model, its windows and its history.

`python -m models.generate_rotation` writes those tables again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from models.generate import science


def master(count: int = 900, seed: int = 7) -> pd.DataFrame:
    """Science items, of which too few are about the earth and hard."""
    items = science(count, seed).drop(columns=["time_intensity", "time_discrimination"])
    hard = items[["b", "b1", "b2"]].mean(axis=1) > 0.3
    moved = (items["area"] == "earth") & hard & (items.index % 4 > 0)
    items.loc[moved, "area"] = np.resize(["life", "physical"], moved.sum())
    return items


def windows() -> pd.DataFrame:
    """Two sites over eight months, busiest in spring."""
    months = [f"2031-{month:02d}" for month in range(1, 9)]
    demand = [600, 700, 1500, 2600, 3000, 1200, 400, 500]
    rows = [
        (month, site, round(share * count))
        for month, count in zip(months, demand, strict=True)
        for site, share in {"east": 0.6, "west": 0.4}.items()
    ]
    return pd.DataFrame(rows, columns=["window", "site", "examinees"])


def history(items: pd.DataFrame, seed: int = 8) -> pd.DataFrame:
    """Earlier use of the most discriminating items. A few have been retired."""
    rng = np.random.default_rng(seed)
    used = items.nlargest(120, "a").sort_index()
    exposures = rng.gamma(2, 110, len(used)).astype(int)
    return pd.DataFrame(
        {"item": used["id"], "exposures": exposures, "retired": used.index % 41 == 0}
    )


if __name__ == "__main__":
    folder = Path(__file__).parent / "rotation"
    items = master()
    for name, table in {"items": items, "windows": windows(), "history": history(items)}.items():
        table.to_csv(folder / f"{name}.csv", index=False)
