"""Precision at a stated overlap: by `exposure.max_overlap`, and by each other method tuned to it.

python -m benchmarks.overlap [examinees]

Every run has the same examinees. A method's one setting is adjusted until two runs lie close on
either side of the overlap, and its variance is interpolated between them. It takes some minutes.
"""

import sys
from pathlib import Path

import numpy as np

import shadowcat as sc
from benchmarks.timing import PEER_DATA

SCIENCE = Path(__file__).parents[1] / "models/science"
RIVALS = {
    "eligibility": "max_rate",
    "restricted": "max_rate",
    "randomesque": "max_rate",
    "progressive-restricted": "acceleration",
}
"""Each with the setting that is tuned."""
_LOWER_OVERLAP = {"max_rate": 0.85, "acceleration": 1.7}
_MOST_RUNS = 8


def outcome(model: sc.Model, examinees: int, **exposure: object) -> tuple[float, float]:
    """The overlap, and the mean posterior variance."""
    result = model.with_settings({"exposure": exposure}).simulate(examinees, seed=1)
    return result.summary["overlap"], float((result.examinees["se"] ** 2).mean())


def tuned(model: sc.Model, examinees: int, method: str, overlap: float) -> float:
    """The method's variance at this overlap; NaN if it does not get there."""
    key = RIVALS[method]
    value = 1.25 * overlap if key == "max_rate" else 1.0
    runs: dict[float, tuple[float, float]] = {}
    for _ in range(_MOST_RUNS):
        runs[value] = outcome(model, examinees, method=method, **{key: value})
        above = [(run[0], at) for at, run in runs.items() if run[0] > overlap]
        below = [(run[0], at) for at, run in runs.items() if run[0] <= overlap]
        if above and below:
            (low, one), (high, other) = max(below), min(above)
            if high - low < 0.015:
                return float(np.interp(overlap, [low, high], [runs[one][1], runs[other][1]]))
            value = (one + other) / 2
        elif (value := value * _LOWER_OVERLAP[key] ** (1 if above else -1)) > 10:
            break
    return np.nan


def main(examinees: int) -> None:
    cases = {SCIENCE: 0.135}
    if PEER_DATA:
        cases |= {PEER_DATA / "testdesign/bayes": 0.15, PEER_DATA / "testdesign/science": 0.21}
    for folder, target in cases.items():
        model = sc.load(folder)
        overlap, variance = outcome(model, examinees, max_overlap=target)
        print(f"{folder.parent.name}/{folder.name}: overlap {overlap:.4f} for {target}", end=", ")
        print(f"variance {variance:.4f}")
        for method in RIVALS:
            other = tuned(model, examinees, method, overlap)
            print(f"  {method:24}{other:.4f}; prices give {variance / other - 1:+.1%}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
