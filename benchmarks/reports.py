"""The size of reports, and the CPU time of writing them: a usual one, and a very large one.

python -m benchmarks.reports

The large one is of 20,000 items and 100,000 examinees. To save an hour, 500 examinees are
simulated, and each stands for 200 with ids of their own.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import shadowcat as sc
from models import generate
from shadowcat.report.rendering import render
from shadowcat.simulation.group import GroupResult
from shadowcat.simulation.people import People
from shadowcat.simulation.raw_results import RawResults
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.scores import Scores


def repeated(result: Simulation, times: int) -> Simulation:
    raw = RawResults(result.design)
    groups = list(zip(result.raw.examinees, result.raw.steps(), strict=True))
    for examinees, (_, steps) in groups * times:
        raw.add(GroupResult(examinees, steps, result.raw.spread, None))
    ids = [f"candidate-{at:07}" for at in range(times * len(result.people))]
    people = People(ids, np.tile(result.people.true_theta, (times, 1)))
    return replace(result, people=people, raw=raw)


def measure(name: str, result: Simulation | Scores) -> None:
    start = time.process_time()
    html = render(result.page()).encode()
    seconds = time.process_time() - start
    path = Path(tempfile.gettempdir()) / f"shadowcat-{name}.html"
    path.write_bytes(html)
    print(f"{name}: {len(html) / 1e6:.1f} MB, {seconds:.2f} CPU s, in {path}")


def main() -> None:
    measure("usual", sc.load("models/science").simulate(1000, seed=1, workers=1))
    model = sc.Model(generate.science(20_000), length=30, name="large")
    large = repeated(model.simulate(500, seed=1, workers=1), 200)
    measure("large", large)
    measure("large-scores", Scores("large", "eap", large.examinees, {}))


if __name__ == "__main__":
    main()
