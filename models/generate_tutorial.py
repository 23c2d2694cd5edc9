"""Makes the generated bank of the `tutorial` model, as a calibration program would leave it.

`python -m models.generate_tutorial` writes those files again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from models.generate import draw

BANK = 200
NEW = 4


def items(seed: int = 9) -> pd.DataFrame:
    """The bank's 2PL items and then the new ones. No geometry item is a word problem."""
    rng = np.random.default_rng(seed)
    count = BANK + NEW
    ids = [f"M{at + 1:03d}" for at in range(BANK)] + [f"NEW{at + 1}" for at in range(NEW)]
    table = pd.DataFrame(index=pd.Index(ids, name="id"))
    table["a"] = np.exp(rng.normal(0.4, 0.2, count)).round(3)
    table["b"] = rng.normal(0, 1, count).round(3)
    table["area"] = np.resize(["number", "algebra", "geometry"], count)
    table["format"] = draw(rng, {"plain": 0.5, "story": 0.5}, count)
    table.loc[table["area"] == "geometry", "format"] = "plain"
    return table


def flexmirt(bank: pd.DataFrame) -> str:
    """A line for each item, with its intercept before its slope, and one for the group."""
    lines = [f"1\t{name}\t1\t1\t2\t2\t{-a * b:.7f}\t{a:.7f}" for name, a, b in bank.itertuples()]
    return "\n".join([*lines, "0\tGroup1\t1\t1\t0\t0.0000000\t1.0000000", ""])


if __name__ == "__main__":
    folder = Path(__file__).parent / "tutorial"
    table = items()
    (folder / "bank-prm.txt").write_text(flexmirt(table[:BANK][["a", "b"]]))
    table[:BANK][["area", "format"]].to_csv(folder / "content.csv")
    table[BANK:][["area", "format"]].to_csv(folder / "new.csv")
    table[["a", "b"]].to_csv(folder / "truth.csv")
