"""The whole step beside TestDesign, where it is installed, and beside plain HiGHS.

python -m benchmarks.step [problem ...]

"unshared" is without exposure control and without the first solves that examinees then share.
"at its gap" is shadowcat with TestDesign's gap of 5%, in place of its own 0.5%.
"""

import sys
import time

import highspy
import numpy as np

import shadowcat as sc
from benchmarks import problems
from benchmarks.timing import PEER_DATA, run_r, step_time
from shadowcat.blueprint.delivery import Delivery

# Examinees for shadowcat, for the plain baseline and for TestDesign.
EFFORT = {
    "science": (500, 6, 10), "reading": (150, 3, 6), "fatigue": (1000, 50, 80),
    "bayes": (500, 15, 30), "sums": (60, 2, 0), "rasch": (200, 4, 0),
}  # fmt: skip
SIZES = {"sums": 1500, "rasch": 1000}
TOO_SLOW = {"reading": ["LPSOLVE", "RGLPK"]}


def plain_time(model: sc.Model, examinees: int) -> float:
    """Milliseconds a solve, and nothing else, of one HiGHS integer model.

    It has the same rows and gap, and only its costs and bounds change. It is given the very
    steps that shadowcat took.
    """
    programme, rng, spent = model.design.shadow.programme, np.random.default_rng(1), []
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


def main(names: list[str]) -> None:
    print("CPU ms an item, and how many times slower than shadowcat each peer is")
    print(f"{'':9}{'exposure':>9}{'shadowcat':>10}{'':>7}{'TestDesign':>12}{'':>17}{'plain':>8}")
    for name in names:
        folder = PEER_DATA and PEER_DATA / "testdesign" / name
        if name not in SIZES and not folder:
            print(f"{name:9}needs SHADOWCAT_PEER_DATA")
            continue
        model = problems.generated(name, SIZES[name]) if name in SIZES else sc.load(folder)
        ours, plain, theirs = EFFORT[name]
        off = 0.0
        for method in ("none", "eligibility"):
            variant = model.with_settings({"exposure.method": method})
            ms = step_time(variant, ours)
            off, skipped = off or ms, TOO_SLOW.get(name, [])
            peer = theirs and run_r("testdesign.R", folder, theirs, method.upper(), *skipped)
            line = f"{name:9}{'off' if method == 'none' else 'on':>9}{ms:10.3f}{ms / off:6.2f}x"
            best = min(peer, key=peer.get) if peer else None
            line += f"{peer[best]:12.2f}{peer[best] / ms:6.0f}x {best:9}" if best else " " * 29
            if method == "none":
                baseline = plain_time(variant, plain)
                line += f"{baseline:8.1f}{baseline / ms:6.0f}x"
            if best:
                loose = step_time(variant.with_settings({"solver.gap": 0.05}), ours)
                line += f"  at its gap: {loose:.3f}, {peer[best] / loose:.0f}x"
            print(line, flush=True)
        alone = model.with_settings({"exposure.method": "none"})
        alone.design.shadow.openings.depth = 0
        unshared = step_time(alone, ours // 3)
        print(f"{name:9}{'unshared':>9}{unshared:10.3f}  (on is {ms / unshared:.2f}x this)")


if __name__ == "__main__":
    main(sys.argv[1:] or list(EFFORT))
