"""Rules, exposure, precision and memory of full-size simulations of TestDesign's problems.

python -m benchmarks.guarantees [defaults] [controls] [memory]
"""

import sys
import tempfile

import shadowcat as sc
from benchmarks.timing import PEER_DATA, measured

SEGMENTS = [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]


def defaults() -> None:
    for name in ("science", "reading", "bayes", "fatigue"):
        summary = sc.load(PEER_DATA / "testdesign" / name).simulate(1000, seed=1).summary
        print(
            f"{name:8} broken {summary['tests_breaking_rules']}  top free exposure"
            f" {summary['max_free_exposure']:.3f}  mean variance {summary['mean_variance']:.4f}"
            f"  solver time-outs {summary['solver_timeouts']}  {summary['seconds']:.0f} s"
        )


def controls() -> None:
    model = sc.load(PEER_DATA / "testdesign/bayes")
    result = model.with_settings({"exposure.segments": SEGMENTS}).simulate(5000, seed=1)
    print(result.segments.to_string(index=False))
    for method in (
        "eligibility",
        "progressive-restricted",
        "a-stratified",
        "eligibility+progressive",
    ):
        summary = model.with_settings({"exposure.method": method}).simulate(5000, seed=1).summary
        print(f"{method:24} unused {summary['unused_items']:4}  RMSE {summary['rmse']:.3f}")


def memory() -> None:
    with tempfile.TemporaryDirectory() as out:
        options = ["-n", "10000", "--workers", "1", "--seed", "1", "--out", out]
        _, peak = measured(
            "-m", "shadowcat", "simulate", PEER_DATA / "testdesign/science", *options
        )
    print(f"10,000 examinees on science, in one process: {peak:.0f} MB at most")


if __name__ == "__main__":
    if PEER_DATA is None:
        sys.exit("Set SHADOWCAT_PEER_DATA to the folder that holds testdesign/.")
    for part in (memory, defaults, controls):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
