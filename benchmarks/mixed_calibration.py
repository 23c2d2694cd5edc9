"""The mode of mixed items beside R's mirt, and how well drifted anchors are found.

    python -m benchmarks.mixed_calibration [mirt] [anchors]

`mirt` needs Rscript with that package. All data are generated.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import shadowcat

MIRT = """
suppressMessages(library(mirt))
given <- commandArgs(TRUE)
answers <- read.csv(given[1])
items <- read.csv(given[2])
types <- unname(c(`2PL` = "2PL", `3PL` = "3PL", GPC = "gpcm", GR = "graded")[items$model])
pars <- mirt(answers, 1, types, pars = "values")
for (j in which(items$anchor == 1)) {
  own <- pars$item == items$id[j]
  pars$est[own] <- FALSE
  for (name in c("a1", "d", "d1", "d2", "d3", "g"))
    pars$value[own & pars$name == name] <- items[[name]][j]
}
pars$est[pars$item == "GROUP"] <- TRUE
guessing <- pars$name == "g" & pars$est
pars$prior.type[guessing] <- "norm"
pars$prior_1[guessing] <- -1.4
pars$prior_2[guessing] <- 0.5
seconds <- system.time(fit <- mirt(answers, 1, types, pars = pars, verbose = FALSE))
cat(seconds[1] + seconds[2], format(extract.mirt(fit, "logLik"), nsmall = 2))
"""
MIXTURE = ("3PL", "2PL", "GPC", "2PL", "GR")


def items_of(rng, count, models=MIXTURE, prefix="I"):
    """The polytomous ones have the scores 0 to 3."""
    table = pd.DataFrame({"id": [f"{prefix}{at}" for at in range(count)]})
    table["model"] = np.resize(models, count)
    stepped = table["model"].isin(["PC", "GPC", "GR"])
    slopes = rng.lognormal(0.2, 0.25, count) * np.where(table["model"] == "GPC", 0.7, 1)
    table["a"] = np.where(table["model"].isin(["1PL", "PC"]), 1, slopes)
    places = rng.normal(0, 0.9, count)
    table["b"] = np.where(stepped, np.nan, places)
    for step in (1, 2, 3) if stepped.any() else ():
        offsets = 0.9 * (step - 2) + rng.uniform(-0.2, 0.2, count)
        table[f"b{step}"] = np.where(stepped, places + offsets, np.nan)
    table["c"] = np.where(table["model"].str.startswith("3"), rng.uniform(0.12, 0.25, count), 0)
    return table


def bank_of(items):
    return shadowcat.Model(items, length=1).pool.bank


def made_easier(items, which, logits):
    steps = items.filter(regex=r"^b\d*$")
    return items.assign(**steps.sub(logits * items.index.isin(which) / items["a"], axis=0))


def answers_to(rng, items, theta, given=True):
    scores = bank_of(items).draw_scores(theta[:, None], rng.random((len(theta), len(items))))
    return pd.DataFrame(np.where(given, scores, np.nan), columns=items["id"])


def at_random(rng, people, items, each):
    return rng.random((people, items)).argsort(axis=1) < each


def adaptively(rng, pool, answers, length):
    """Which of these answers an adaptive test asks for: one of the five best items each time."""
    nodes = np.linspace(-4, 4, 33)
    bank = bank_of(pool)
    curves = np.log(bank.probabilities(nodes[:, None]))
    information = bank.information(nodes[:, None])
    people = np.arange(len(answers))
    log_posterior = np.tile(-(nodes**2) / 2, (len(people), 1))
    given = np.zeros(answers.shape, bool)
    for _ in range(length):
        gains = np.where(given, -1, information[log_posterior.argmax(axis=1)])
        chosen = np.argpartition(-gains, 5)[people, rng.integers(5, size=len(people))]
        given[people, chosen] = True
        log_posterior += curves[answers.to_numpy(int)[people, chosen], :, chosen]
    return given


def with_mirt(items, answers):
    """Its CPU seconds for the fit alone, with no standard errors, and its log-likelihood."""
    bank = bank_of(items)
    intercepts = {f"d{step + 1}": column for step, column in enumerate(bank.intercepts.T)}
    table = items[["id", "model", "anchor"]].assign(
        a1=bank.slopes[:, 0], d=bank.intercepts[:, 0], g=bank.lower, **intercepts
    )
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("answers.csv", "items.csv", "fit.R")]
        answers.to_csv(files[0], index=False)
        table.to_csv(files[1], index=False)
        files[2].write_text(MIRT)
        try:
            command = ["Rscript", files[2], *files[:2]]
            printed = subprocess.run(command, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            print("  mirt is not installed, or failed")
            return np.nan, np.nan
    return tuple(map(float, printed.stdout.split()))


def mirt():
    print("5,000 people, 20 of 40 mixed items each, 10 anchors; CPU seconds on one thread")
    rng = np.random.default_rng(1)
    items = items_of(rng, 40)
    items["anchor"] = (items.index < 10).astype(int)
    answers = answers_to(rng, items, rng.normal(0.3, 1.1, 5000), at_random(rng, 5000, 40, 20))
    fixed = shadowcat.Model(items[:10], length=1)
    calibrate = shadowcat.calibrate
    calibrate(answers[:50], fixed=fixed, method="mode")  # loads modules, as R loads mirt untimed
    for _ in range(3):
        started = time.process_time()
        options = {"items": items[["id", "model"]], "method": "mode", "priors": "none"}
        likelihood = calibrate(answers, fixed=fixed, **options).summary["log_likelihood"]
        ours = time.process_time() - started
        theirs, their_likelihood = with_mirt(items, answers)
        print(
            f"  shadowcat, with reading, errors and the anchors' check: {ours:.2f} s"
            f" ({likelihood:.2f}); mirt: {theirs:.2f} s ({their_likelihood:.2f});"
            f" ratio {theirs / ours:.1f}"
        )


def anchor_trial(trial, anchors, drifted, people, length=None, models=("2PL",), **options):
    """Ten new items beside anchors of which some are 1.5 logits easier than the pool says.

    With a `length`, the anchors are given adaptively, and each examinee gets three new items.
    Returns how many drifted anchors were freed, how many sound ones, and the mean bias.
    """
    rng = np.random.default_rng(trial)
    pool = items_of(rng, anchors, models)
    new = items_of(rng, 10, ("2PL",), "N")
    theta = rng.normal(0.3, 1.1, people)
    which = rng.choice(anchors, drifted, replace=False)
    if length:  # the drifted ones are among those in common use
        used = adaptively(rng, pool, answers_to(rng, pool, theta), length).mean(axis=0)
        which = rng.choice(np.flatnonzero(used > 0.1), drifted, replace=False)
    old = answers_to(rng, made_easier(pool, which, 1.5), theta)
    old = old.where(adaptively(rng, pool, old, length)) if length else old
    answers = old.join(answers_to(rng, new, theta, at_random(rng, people, 10, 3 if length else 10)))
    if length:
        answers = answers.rename_axis(index="examinee", columns="item").stack().dropna()
        answers = answers.rename("score").reset_index()
    fixed = shadowcat.Model(pool, length=1)
    result = shadowcat.calibrate(answers, model="2PL", fixed=fixed, **{"method": "mode"} | options)
    found = len(set(result.freed) & set(pool["id"][which]))
    estimates = result.items.set_index("id")["b"][new["id"]]
    return found, len(result.freed) - found, float(np.mean(estimates.to_numpy() - new["b"]))


def anchors(runs=100):
    print(f"Anchors 1.5 logits easier, {runs} runs each: shares of runs, and the new items' bias")
    cases = {
        "32 anchors, 1,000 people": (3, {"anchors": 32, "people": 1000}),
        "5 mixed anchors, 1,000 people": (1, {"anchors": 5, "people": 1000, "models": MIXTURE}),
        "3 anchors, 1,000 people": (1, {"anchors": 3, "people": 1000}),
        "20 of 300 adaptively, 1,000 people": (
            5,
            {"anchors": 300, "people": 1000, "length": 20, "models": ("3PL", "2PL")},
        ),
    }
    for name, (count, case) in cases.items():
        for drifted, keep in [(0, False), (count, False), (count, True)]:
            seeds = range(runs // 4 if keep else runs)
            trials = [anchor_trial(s, drifted=drifted, keep_anchors=keep, **case) for s in seeds]
            found, false, bias = np.array(trials).T
            print(
                f"  {name}, {drifted} drifted{', kept' * keep}: all freed"
                f" {np.mean(found == drifted):.2f} ({found.mean():.2f} a run), a sound one freed"
                f" {np.mean(false > 0):.2f}, bias {bias.mean():+.3f} (SD {bias.std():.3f})",
                flush=True,
            )


if __name__ == "__main__":
    for part in (mirt, anchors):
        if part.__name__ in (sys.argv[1:] or ["mirt", "anchors"]):
            part()
