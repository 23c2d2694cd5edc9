"""Multistage panels, against one joint HiGHS model. About two minutes.

python -m benchmarks.panels [one] [two] [ten]
"""

import sys
import time

import shadowcat
from benchmarks.timing import PEER_DATA
from models import generate
from shadowcat import Count, Enemies, Sum
from shadowcat.assembly.joint import JointModel
from shadowcat.solver.highs import solve_integer
from tests.support.panels import mstata_model, one_three_three

NEAR = 0.005


def against_the_joint_model(model):
    ours = model.assemble(time_limit=20, seed=1)
    near = [at.seconds for at in ours.trace if at.bound - at.value <= NEAR * at.value]
    print(
        f"{model.name} × {ours.batch.sets}: {ours.objective:.5f}, bound {ours.bound:.5f}, after"
        f" {ours.seconds:.1f} s ({ours.audit.failures} invalid); within {NEAR:.1%}",
        f"after {near[0]:.2f} s" if near else "never",
    )
    programme = JointModel.whole(ours.batch).programme
    started = time.perf_counter()
    joint = solve_integer(programme, programme.costs, gap=NEAR, time_limit=40)
    reached = "no panels" if joint.x is None else f"{joint.value:.5f} ({joint.status.value})"
    print(f"  one HiGHS model, to {NEAR:.1%}: {reached} in {time.perf_counter() - started:.1f} s")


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


if __name__ == "__main__":
    cases = {case.__name__: case for case in (one, two, ten)}
    for name in sys.argv[1:] or cases:
        cases[name]()
