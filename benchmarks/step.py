"""The whole step under default settings, beside TestDesign and another checkout of shadowcat.

    python -m benchmarks.step [--hard FOLDER] [--checkout FOLDER] [--rounds N] [problem ...]

`--hard` names a folder of further models in TestDesign's format. All contestants take turns, and
each figure is the median of the rounds. `--plain` adds one plain HiGHS model, and `--openings` the
step without the first solves that examinees share.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import highspy
import numpy as np

import shadowcat as sc
from benchmarks import problems
from benchmarks.timing import PEER_DATA, run_r, step_time, step_times
from shadowcat.blueprint.delivery import Delivery


class Effort(NamedTuple):
    """Examinees in a round."""

    ours: int
    checkout: int
    testdesign: int = 0
    """0 where it crashes, does not finish, or cannot read the problem."""
    size: int = 0
    """Of the pool, if it is generated."""


EFFORT = {
    "science": Effort(500, 500, 8), "reading": Effort(200, 100, 5),
    "fatigue": Effort(1000, 1000, 100), "bayes": Effort(500, 500, 30),
    "averages": Effort(200, 100, 2), "standards": Effort(50, 10, 3), "lengths": Effort(50, 5, 3),
    "testlets": Effort(100, 10), "exact": Effort(50, 2),
    "sums": Effort(60, 60, size=1500), "rasch": Effort(200, 200, size=1000),
    "nested": Effort(50, 50, size=1200), "enemies": Effort(50, 50, size=1000),
    "long": Effort(10, 10, size=4000), "wordy": Effort(50, 10, size=900),
    "mutual": Effort(10, 10, size=1000),
}  # fmt: skip
SOLVERS = {"LPSOLVE", "RSYMPHONY", "RGLPK", "HIGHS"}
TOO_SLOW = {"LPSOLVE", "RGLPK"}
"""On passages and narrow averages."""
QUICK = {"science", "fatigue", "bayes"}
_IN_CHECKOUT = """
import runpy, sys, shadowcat
step_time = runpy.run_path(sys.argv[1] + "/timing.py")["step_time"]
generated = runpy.run_path(sys.argv[1] + "/problems.py")["generated"]
name, size, examinees = sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
print(step_time(generated(name, size) if size else shadowcat.load(name), examinees))
"""


def plain_time(model: sc.Model, examinees: int) -> float:
    """Milliseconds a solve, and nothing else, of one HiGHS integer model.

    It has the same rows and gap, and only its costs and bounds change. It is given the very
    steps that shadowcat took.
    """
    programme, rng, spent = model.design.source.programme, np.random.default_rng(1), []
    matrix, width, columns = programme.matrix, programme.width, np.arange(programme.width)
    highs = highspy.Highs()
    for name, value in {"output_flag": False, "threads": 1, "mip_rel_gap": 0.005}.items():
        highs.setOptionValue(name, value)
    highs.passModel(
        width, matrix.shape[0], matrix.nnz, 2, -1, 0.0, programme.costs, programme.lower,
        programme.upper, programme.row_lower, programme.row_upper, matrix.indptr, matrix.indices,
        matrix.data, np.ones(width, dtype=np.int32),
    )  # fmt: skip
    for theta in model.design.scorer.prior.draw(rng, examinees):
        scores = model.pool.bank.draw_scores(theta, rng.random(len(model.pool)))
        session, delivery = model.start(1), Delivery(model.blueprint)
        lower, upper, costs = programme.lower.copy(), programme.upper.copy(), np.zeros(width)
        while not session.done:
            costs[: programme.items] = model.pool.information(session.belief.theta.item())
            started = time.process_time()
            highs.changeColsCost(width, columns, costs)
            highs.changeColsBounds(width, columns, lower, upper)
            highs.run()
            spent.append(time.process_time() - started)
            lower[item := session.design.columns.of_item(session.item)] = 1
            for barred in delivery.give(item, delivery.is_last(item, session.shadow.x)):
                upper[barred] = 0
            session.answer(session.item, scores[item])
    return 1000 * float(np.mean(spent))


def checkout_time(checkout: Path, problem: Path | str, effort: Effort) -> float:
    arguments = Path(__file__).parent.resolve(), problem, effort.size, effort.checkout
    command = [sys.executable, "-c", _IN_CHECKOUT, *map(str, arguments)]
    return float(subprocess.check_output(command, cwd=checkout))


def together_time(model: sc.Model, people: int = 20) -> float:
    """Milliseconds for so many to start, none of whom has answered yet."""
    _ = model.design
    started = time.process_time()
    for seed in range(people):
        model.start(seed)
    return 1000 * (time.process_time() - started)


def measure(name: str, folder: Path | None, options: argparse.Namespace) -> float | None:
    """Print a problem's line. Returns how many times as long TestDesign took."""
    effort = EFFORT[name]
    fresh = partial(sc.load, folder) if folder else partial(problems.generated, name, effort.size)
    skipped = set() if name in QUICK else TOO_SLOW
    ours, peers, others = [], [], []
    for _ in range(options.rounds):
        ours.append(step_times(fresh(), effort.ours))
        count = effort.testdesign
        if peer := count and run_r("testdesign.R", folder, count, "ELIGIBILITY", *skipped):
            peers.append(min(peer.values()))
            skipped = SOLVERS - {fastest := min(peer, key=peer.get)}
        if options.checkout:
            others.append(checkout_time(options.checkout, folder or name, effort))
    mean, slowest = (np.median([of(times) for times in ours]) for of in (np.mean, np.max))
    line = f"{name:10}{mean:7.3f}{slowest:9.1f}{together_time(fresh()):11.0f}"
    for times in (others, peers):
        line += f"{np.median(times):11.3f}{np.median(times) / mean:7.1f}x" if times else " " * 19
    line += f" {fastest}" if peers else ""
    if options.plain:
        line += f"  plain {plain_time(fresh(), 2) / mean:.0f}x"
    if options.openings:
        for method in ("eligibility", "none"):
            shared, alone = (fresh().with_settings({"exposure.method": method}) for _ in range(2))
            alone.design.source.openings.depth = 0
            ratio = step_time(alone, effort.ours) / step_time(shared, effort.ours)
            line += f"  unshared with {method} {ratio:.2f}x"
    print(line, flush=True)
    return np.median(peers) / mean if peers else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(EFFORT))
    parser.add_argument("--hard", type=Path)
    parser.add_argument("--checkout", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plain", action="store_true")
    parser.add_argument("--openings", action="store_true")
    options = parser.parse_args()
    places = [place for place in (PEER_DATA and PEER_DATA / "testdesign", options.hard) if place]
    print(
        f"{'CPU ms':10}{'an item':>7}{'slowest':>9}{'20 starts':>11}{'checkout':>11}{'':8}", end=""
    )
    print(f"{'TestDesign':>11}")
    ratios = []
    for name in options.problems:
        folder = next(((p / name).resolve() for p in places if (p / name).exists()), None)
        if not (folder or EFFORT[name].size):
            print(f"{name:10}needs SHADOWCAT_PEER_DATA or --hard")
        elif ratio := measure(name, folder, options):
            ratios.append(ratio)
    if ratios:
        print(f"The geometric mean against TestDesign is {np.exp(np.log(ratios).mean()):.0f}x")


if __name__ == "__main__":
    main()
