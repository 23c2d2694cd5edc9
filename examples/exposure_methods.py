"""The exposure methods side by side, on the generated pool of models/science."""

import sys
from pathlib import Path

import shadowcat as sc

METHODS = [
    "none", "eligibility", "sympson-hetter", "restricted", "randomesque", "progressive-restricted",
    "a-stratified", "eligibility+progressive",
]  # fmt: skip
SEGMENTS = [-1.5, -0.5, 0.5, 1.5]

quick = "--quick" in sys.argv
designs = {method: {"exposure.method": method} for method in METHODS}
designs["conditional eligibility"] = {"exposure.segments": SEGMENTS}
if quick:
    del designs["sympson-hetter"]  # fitting its parameters takes a simulation of its own

if __name__ == "__main__":
    model = sc.load(Path(__file__).parents[1] / "models/science")
    result = model.compare(designs=designs, n=60 if quick else 1000, seed=1)
    table = result.designs.set_index("design")
    # The outer segments hold too few examinees to tell.
    table["top_in_a_segment"] = [
        simulation.exposure_within(SEGMENTS)["max_free_exposure"][1:-1].max()
        for simulation in result.simulations.values()
    ]
    shown = ["rmse", "rmse_mc", "max_exposure", "top_in_a_segment", "overlap", "unused_items"]
    print(table[shown].round(3).to_string())
    print("Report:", sc.save(result, "results/exposure-methods"))
