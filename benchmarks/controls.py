"""What each control and each criterion costs, as a multiple of the default step.

python -m benchmarks.controls [word in a control's name ...]
"""

import sys
from pathlib import Path

import pandas as pd

import shadowcat as sc
from benchmarks.timing import step_time
from models import generate
from shadowcat.adaptive.criteria import CRITERIA

EXAMINEES = 80
RANGE = {"length": [26, 33]}
CONTROLS = {
    "segments": {"exposure.segments": [-1.5, -0.5, 0.5, 1.5]},
    "position caps": {"exposure.position_rates": [0.05, 0.05, 0.05, 0.1, 0.1]},
    "sympson-hetter": {"exposure.method": "sympson-hetter"},
    "randomesque": {"exposure.method": "randomesque"},
    "progressive-restricted": {"exposure.method": "progressive-restricted"},
    "a-stratified": {"exposure.method": "a-stratified"},
    "eligibility+progressive": {"exposure.method": "eligibility+progressive"},
    "stop at an error": RANGE | {"stop.se": 0.26},
    "classify by interval": RANGE | {"stop.cuts": [0]},
    "classify by sprt": RANGE | {"stop.cuts": [0], "stop.classify": "sprt"},
    "time limit": {"time.limit": 3000},
    "tight time limit": {"time.limit": 2400},
    "rotation": {"selection.rotate": "area"},
    "refresh every 5": {"selection.refresh": 5},
    "field test": {"field_test.items": pd.DataFrame({"id": [f"N{at}" for at in range(40)]})},
}


def main(words: list[str]) -> None:
    model = sc.load(Path(__file__).parents[1] / "models/science")
    variants = {name: model.with_settings(settings) for name, settings in CONTROLS.items()}
    soft = [sc.Count("A < 1.2", 8, weight=0.2), sc.Average("DEPTH", 2.2, 2.4, weight=0.1)]
    variants["soft rules"] = model.with_rules(*soft)
    with_errors = generate.science().assign(se_a=0.1)
    for name in CRITERIA:
        settings = {"selection.criterion": name} | (
            {"pool.items": with_errors} if name == "robust" else {}
        )
        variants[f"criterion {name}"] = model.with_settings(settings)
    default = step_time(model, 2 * EXAMINEES)
    print(f"{'default':32}{default:7.3f} ms an item")
    for name, variant in variants.items():
        if not words or any(word in name for word in words):
            print(f"{name:32}{step_time(variant, EXAMINEES) / default:7.2f}x", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
