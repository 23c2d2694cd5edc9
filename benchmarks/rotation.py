"""Rotating pools, against a random split, a sorted deal and TestDesign's Split.

python -m benchmarks.rotation [bayes] [reading] [fatigue] [sums] [tight] [large]

Without arguments it runs the first four, in about two minutes.
"""

import sys
import time

import numpy as np

from benchmarks.batches import peak_megabytes, peer_model, testdesign, tight_model
from shadowcat.assembly.parallel import spread
from shadowcat.rotation.best_tests import ExactBestTests

SPLIT = """
config <- createStaticTestConfig(MIP = list(solver = "Rsymphony", time_limit = 20),
  item_selection = list(method = "MAXINFO", target_location = -2:2, target_weight = rep(1, 5)))
# Its last step, which the measure does not need, fails when a pool has one of two enemies.
assignInNamespace("makeConstraintsByEachPartition", function(...) list(), "TestDesign")
sizes <- round(c(0.95, 1.05) * constraints_{name}@ni / {pools})
split <- function() Split(config, constraints_{name}, {pools}, "pool", sizes, force_solver = TRUE)
words <- tryCatch(sapply(split()@output, function(pool) paste(pool$i, collapse = ",")),
  error = function(error) c("stopped:", conditionMessage(error)))
cat("\\n", words, "\\n")
"""


def show(name, master, partition):
    """Every split is measured afresh and alike, by tests proven within 0.1% of the best."""
    measure = ExactBestTests(master, 0.001, 5.0)
    values = [measure(pool, units | master.common) for pool, units in enumerate(partition)]
    if any(pool is None for pool in values):
        print(f"  {name:<12} some pool cannot meet the blueprint")
        return
    each = " ".join(f"{share:6.2%}" for share in spread(np.array(values)))
    worst = " ".join(f"{value:5.2f}" for value in np.min(values, axis=0))
    print(f"  {name:<12} spread {each}; worst pool {worst}")


def dealt(order, pools):
    """Units dealt in this order, there and back again."""
    turns = np.resize([*range(pools), *reversed(range(pools))], len(order))
    return turns[np.argsort(order)] == np.arange(pools)[:, None]


def compare(model, examinees=0):
    result = model.rotate(time_limit=20, n=examinees, seed=1)
    master = result.master
    pools = result.problem.pools
    print(f"{model.name}, {pools} pools, at θ = −2 to 2; our search took {result.seconds:.1f} s")
    show("shadowcat", master, result.outcome.partition)
    show("random", master, dealt(np.random.default_rng(1).permutation(len(master.common)), pools))
    peaks = model.pool.information(np.linspace(-4, 4, 81)).argmax(axis=0)
    show("sorted deal", master, dealt(np.argsort(master.by_unit(peaks) / master.sizes), pools))
    if examinees:
        errors = " ".join(f"{error:.4f}" for error in result.simulated["mean_se"])
        print(f"  mean standard errors {errors}: {result.summary['mean_se_spread']:.2%} apart")
    return result


def against_split(name, pools, examinees=0):
    if (model := peer_model(name, rotation={"pools": pools})) is None:
        return
    master = compare(model, examinees).master
    theirs = testdesign(SPLIT.format(name=name, pools=pools), 45)
    if not theirs or theirs[0] == "stopped:":
        why = "is not installed" if theirs is None else " ".join(theirs) or "gave no answer in 45 s"
        print(f"  Split        {why}")
        return
    items = [np.array(pool.split(","), dtype=int) - 1 for pool in theirs]
    show("Split", master, [np.isin(range(len(master.common)), master.unit_of[i]) for i in items])


def bayes():
    against_split("bayes", 3, examinees=300)


def reading():
    against_split("reading", 2)


def fatigue():
    against_split("fatigue", 2)


def sums():
    compare(tight_model(3000, 30, room=0.1, rotation={"pools": 6}), examinees=100)


def tight():
    compare(tight_model(3000, 30, rotation={"pools": 6}))


def large():
    started = time.perf_counter()
    result = tight_model(20_000, 30, room=0.1, rotation={"pools": 10}).rotate(n=150, seed=1)
    broken = result.tables["simulated"]["tests_breaking_rules"].sum()
    print(
        f"20,000 items, 10 pools: spread {result.spread:.2%} after {result.seconds:.0f} s;"
        f" {time.perf_counter() - started:.0f} s with advice and simulations ({broken} invalid"
        f" tests, errors {result.summary['mean_se_spread']:.2%} apart); {peak_megabytes():.0f} MB"
    )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (bayes, reading, fatigue, sums, tight, large)}
    for name in sys.argv[1:] or list(cases)[:4]:
        cases[name]()
