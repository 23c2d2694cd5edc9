"""Multistage panels, against one joint HiGHS model. About two minutes.

python -m benchmarks.panels [one] [two] [ten] [passages]
"""

import sys
import time

import shadowcat
from benchmarks.timing import PEER_DATA
from models import generate
from shadowcat import Count, Enemies, Sum
from shadowcat.assembly.joint import JointModel
from shadowcat.solver.highs import solve_integer
from tests.support.panels import mstata_model, mstata_passage_model, one_three_three

NEAR = 0.005


def against_the_joint_model(model):
    """In CPU seconds. The joint model gets six times as long as the search took, or 40 s."""
    started = time.process_time()
    near = []

    def watch(point):
        if point.bound - point.value <= NEAR * point.value:
            near.append((time.process_time() - started, point.seconds))

    ours = model.assemble(seed=1, progress=watch)
    print(
        f"{model.name} × {ours.batch.sets}: {ours.objective:.5f}, bound {ours.bound:.5f}, after"
        f" {time.process_time() - started:.1f} s ({ours.audit.failures} invalid);",
        f"within {NEAR:.1%} after {near[0][0]:.2f} s" if near else f"never within {NEAR:.1%}",
        flush=True,
    )
    programme = JointModel.whole(ours.batch).programme
    limit = max(6 * near[0][1] if near else 0, 40)
    started = time.process_time()
    joint = solve_integer(programme, programme.costs, gap=NEAR, time_limit=limit)
    reached = "no panels" if joint.x is None else f"{joint.value:.5f} ({joint.status.value})"
    print(f"  one HiGHS model, to {NEAR:.1%}: {reached} in {time.process_time() - started:.1f} s")


def one():
    if PEER_DATA:
        against_the_joint_model(mstata_model(PEER_DATA))


def two():
    if PEER_DATA:
        against_the_joint_model(mstata_model(PEER_DATA, forms=2))


def ten():
    rules = [Count("AREA", 8, 12), Count("PRACTICE", 8, 12), Sum("SECONDS", None, 2520)]
    rules += [Enemies("ENEMIES"), Count("AREA", 2, 5, applies_to="each part")]
    settings = {"forms": 10, "objective": "maximin", "part": one_three_three(10), "gap": NEAR}
    items = generate.science(3000, seed=5)
    against_the_joint_model(shadowcat.Model(items, rules, name="1-3-3", assembly=settings))


def passages():
    """Its optimum is 4.959738. The cap and the levels at 0 are those of that optimum."""
    if PEER_DATA:
        started = time.process_time()
        ours = mstata_passage_model(PEER_DATA, 5.459738, (3.396, 2.891)).assemble(seed=1)
        print(
            f"mstATA's 1-2-2: {ours.totals['objective'][0]:.5f} ({ours.outcome.stop}), after"
            f" {time.process_time() - started:.1f} s ({ours.audit.failures} invalid)"
        )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (one, two, ten, passages)}
    for name in sys.argv[1:] or cases:
        cases[name]()
