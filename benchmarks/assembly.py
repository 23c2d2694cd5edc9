"""Parallel forms, against one joint HiGHS model and against TestDesign. About two minutes.

python -m benchmarks.assembly [bayes] [tight] [units] [reading] [large]
"""

import sys
import time

import shadowcat
from benchmarks.batches import peak_megabytes, peer_model, testdesign, tight_model
from benchmarks.timing import PEER_DATA
from shadowcat.assembly.joint import JointModel
from shadowcat.solver.highs import solve_integer

THETA = [-2, -1, 0, 1, 2]
STATIC = """
config <- createStaticTestConfig(MIP = list(solver = "Rsymphony"),
  item_selection = list(method = "TIF", target_location = c(-1, 0, 1), target_value = c(8, 10, 12)))
invisible(loadNamespace("Rsymphony"))
seconds <- system.time(form <- Static(config, constraints_reading, force_solver = TRUE))[3]
information <- rowSums(calcFisher(itempool_reading, c(-1, 0, 1))[, form@selected$INDEX])
cat(seconds, max(abs(information - c(8, 10, 12))), "\\n")
"""


def against_the_joint_model(model):
    ours = model.assemble(time_limit=10, seed=1)
    programme = JointModel.whole(ours.batch).programme
    joint = -solve_integer(programme, programme.costs, time_limit=30).value
    print(
        f"{model.name}, {ours.batch.forms} forms: largest miss {ours.objective:.4f} in"
        f" {ours.seconds:.1f} s ({ours.audit.failures} invalid); joint HiGHS model {joint:.4f} in"
        f" 30 s; {joint / ours.objective:.0f} times closer"
    )


def bayes():
    settings = {"forms": 6, "theta": THETA, "target": [1.9, 3.7, 5.2, 6.5, 4.7]}
    if model := peer_model("bayes", assembly=settings):
        against_the_joint_model(model)


def tight():
    settings = {"forms": 10, "theta": THETA, "target": [3, 6, 8.5, 8, 4.5]}
    against_the_joint_model(tight_model(1500, 30, assembly=settings))


def units():
    """Eight blocks of whole units. HiGHS gets one column a unit, and twice the time at each try."""
    if not PEER_DATA:
        return
    ours = shadowcat.load(PEER_DATA / "units").assemble(seed=1)
    reached = min(seconds for seconds, miss, *_ in ours.trace if miss <= 30)
    print(f"units: within 30 s of the target after {reached:.1f} s;", end=" ")
    print(f"miss {ours.objective:.0f} at the end, after {ours.seconds:.1f} s")
    programme = JointModel.whole(ours.batch).programme
    for limit in (2, 4, 8, 16, 32, 64):
        miss = -solve_integer(programme, programme.costs, time_limit=limit).value
        print(f"  one HiGHS model: miss {miss:.0f} in {limit} s")
        if miss <= 30:
            break


def reading():
    model = peer_model("reading", assembly={"theta": [-1, 0, 1], "target": [8, 10, 12]})
    if model is None:
        return
    model.with_settings({"assembly.objective": "none"}).assemble()  # imports, as R's are untimed
    started = time.perf_counter()
    one = model.assemble(seed=1)
    seconds = time.perf_counter() - started
    print(f"reading, 1 form: miss {one.objective:.5f} ({one.status}) in {seconds:.2f} s")
    if theirs := testdesign(STATIC, 30):
        their_seconds, miss = map(float, theirs)
        ratio = their_seconds / seconds
        print(f"  TestDesign: miss {miss:.5f} in {their_seconds:.2f} s, {ratio:.1f} times as long")
    four = model.with_settings({"assembly.forms": 4}).assemble(time_limit=10, seed=1)
    print(
        f"reading, 4 forms: valid after {four.trace[0].seconds:.2f} s; miss {four.objective:.3f},"
        f" bound {four.bound:.3f} after {four.seconds:.1f} s ({four.audit.failures} invalid)"
    )


def large():
    settings = {"forms": 50, "theta": THETA, "target": [6, 12, 17, 16, 9]}
    result = tight_model(10_000, 60, assembly=settings).assemble(time_limit=25, seed=1)
    print(
        f"50 forms of 60 from 10,000 items: valid after {result.trace[0].seconds:.1f} s; miss"
        f" {result.objective:.3f} after {result.seconds:.0f} s ({result.audit.failures} invalid);"
        f" peak memory {peak_megabytes():.0f} MB"
    )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (bayes, tight, units, reading, large)}
    for name in sys.argv[1:] or cases:
        cases[name]()
