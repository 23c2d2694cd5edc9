"""Every command and its library call, on small, usual and ten-times-usual generated inputs.

python -m benchmarks.paths [command ...]

Each runs in a fresh process on one core, so start-up counts, and for a command its report too.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import shadowcat as sc
from benchmarks.timing import measured
from models import generate
from tests.support.panels import modules

SIZES = {"small": (200, 30), "usual": (1_000, 200), "ten times": (10_000, 2_000)}
"""Items and examinees. Calibration has 30 items answered by five times the examinees."""
PATHS = {
    "check": ("check .", "model.check()"),
    "start": (None, "model.start(1).item"),
    "simulate": (
        "simulate . -n {n} --seed 1 --workers 1",
        "model.simulate({n}, seed=1, workers=1).summary",
    ),
    "simulate, linear": (
        "simulate . -n {n} --seed 1 --workers 1 --set delivery.kind=linear",
        "model.with_settings({{'delivery.kind': 'linear'}})"
        ".simulate({n}, seed=1, workers=1).summary",
    ),
    "simulate, panels": (
        "simulate panels -n {n} --seed 1 --workers 1",
        "shadowcat.load('panels').simulate({n}, seed=1, workers=1).summary",
    ),
    "compare": (
        "compare . -n {n} --seed 1 --workers 1 --vary selection.refresh=5,never",
        "model.compare({{'selection.refresh': [5, 'never']}}, {n}, seed=1, workers=1).designs",
    ),
    "score": ("score . answers.csv", "model.score('answers.csv').summary"),
    "assemble": (
        "assemble . --set assembly.forms=3 --seed 1 --time-limit 3",
        "model.with_settings({{'assembly.forms': 3}}).assemble(seed=1, time_limit=3).forms",
    ),
    "rotate": (
        "rotate . --set rotation.pools=2 -n 30 --seed 1 --time-limit 3 --workers 1",
        "model.with_settings({{'rotation.pools': 2}})"
        ".rotate(n=30, seed=1, time_limit=3, workers=1)",
    ),
    "calibrate": (
        "calibrate pretest.csv --seed 1 --workers 1 --draws 200",
        "shadowcat.calibrate('pretest.csv', seed=1, workers=1, draws=200).items",
    ),
    "calibrate, mode": (
        "calibrate pretest.csv --model 2PL --method mode",
        "shadowcat.calibrate('pretest.csv', model='2PL', method='mode').items",
    ),
    "monitor": ("monitor . sat.csv", "model.monitor('sat.csv').summary"),
    "fit-prior": (
        "fit-prior . answers.csv --covariate reading --examinees people.csv",
        "model.fit_prior('answers.csv', ['reading'], examinees='people.csv').summary",
    ),
    "predict-items": (
        "predict-items . new.csv --seed 1",
        "model.predict_items('new.csv', seed=1).items",
    ),
}


def write_inputs(folder: Path, items: int, examinees: int, rng: np.random.Generator) -> None:
    shutil.copytree(Path(__file__).parents[1] / "models/science", folder)
    pool = generate.science(items, int(rng.integers(10**9)))
    pool.to_csv(folder / "items.csv", index=False)
    new = pool[["id", "area", "depth", "format"]].head(items // 10)
    new.assign(id="new-" + new["id"]).to_csv(folder / "new.csv", index=False)
    model = sc.load(folder)
    bank = model.pool.bank
    model.simulate(examinees, seed=1).steps.to_csv(folder / "sat.csv", index=False)
    stages = {"assembly": {"part": modules([1, 3], 15), "gap": 0.2}}
    sc.save(model.with_settings(stages).assemble(seed=1), folder / "panels")
    thetas = rng.normal(size=examinees)
    people = pd.DataFrame(
        {"examinee": range(examinees), "reading": thetas + rng.normal(size=examinees)}
    )
    people.to_csv(folder / "people.csv", index=False)
    answers = []
    for examinee, theta in enumerate(thetas):
        test = rng.choice(items, 30, replace=False)
        scores = bank.take(test).draw_scores(np.array([theta]), rng.random(30))
        answers += [
            (examinee, item, score) for item, score in zip(pool["id"][test], scores, strict=True)
        ]
    pd.DataFrame(answers, columns=["examinee", "item", "score"]).to_csv(
        folder / "answers.csv", index=False
    )
    abilities = rng.normal(size=(5 * examinees, 1))
    right = abilities + rng.normal(size=(5 * examinees, 30)) > rng.normal(size=30)
    pd.DataFrame(right.astype(int)).add_prefix("Q").to_csv(folder / "pretest.csv", index=False)


def main(names: list[str]) -> None:
    print("Seconds and peak MB: the command / the library call\n| |", " | ".join(SIZES), "|")
    with tempfile.TemporaryDirectory() as scratch:
        for size, counts in SIZES.items():
            write_inputs(Path(scratch) / size, *counts, np.random.default_rng(1))
        for name in names:
            command, call = PATHS[name]
            cells = []
            for size, (_, count) in SIZES.items():
                code = f"import shadowcat; model = shadowcat.load('.'); {call.format(n=count)}"
                ways = [["-m", "shadowcat", *command.format(n=count).split()]] if command else []
                costs = [
                    measured(*way, folder=Path(scratch) / size) for way in [*ways, ["-c", code]]
                ]
                cells.append(" / ".join(f"{seconds:.1f} s, {peak:.0f}" for seconds, peak in costs))
            print(f"| `{name}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(PATHS))
