"""The Gibbs sampler beside MCMCpack's MCMCirt1d, and its growth with the answers given.

    python -m benchmarks.calibration [peer] [growth] [ranks]

`peer` needs R with MCMCpack. `ranks`, a simulation-based calibration check, runs only if named.
All data are generated.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import ndtr

from shadowcat.calibration.diagnostics import diagnose
from shadowcat.calibration.item_priors import ItemPriors
from shadowcat.calibration.new_items import NewItems
from shadowcat.calibration.sample import Sample
from shadowcat.calibration.sampler import SamplerSettings, sample_items
from shadowcat.files.item_models import MODELS
from shadowcat.model.calibrate import calibrate

MCMCIRT1D = """
suppressMessages(library(MCMCpack))
given <- commandArgs(TRUE)
answers <- as.matrix(read.csv(given[1]))
seconds <- system.time(draws <- MCMCirt1d(
  answers, burnin = as.integer(given[3]), mcmc = as.integer(given[4]), seed = 1,
  alpha.start = 0, beta.start = 1, theta.start = as.vector(scale(rowMeans(answers, na.rm = TRUE))),
  store.item = TRUE, store.ability = FALSE))
write.csv(draws, given[2], row.names = FALSE)
cat(seconds[1] + seconds[2])
"""


def generated(people, items, seed=1):
    rng = np.random.default_rng(seed)
    a, b = rng.lognormal(-0.1, 0.35, items), rng.normal(0, 1, items)
    return rng, a, b, rng.standard_normal((people, 1))


def complete_answers(people, items):
    rng, a, b, theta = generated(people, items)
    right = rng.random((people, items)) < ndtr(a * (theta - b))
    return pd.DataFrame(right.astype(int)).add_prefix("item")


def mcmcirt1d(answers, warmup, draws):
    """Its draws as draws × 1 × items × (a, d), and its CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        given, drawn = Path(folder, "answers.csv"), Path(folder, "draws.csv")
        answers.to_csv(given, index=False)
        command = ["Rscript", "-e", MCMCIRT1D.strip(), given, drawn, str(warmup), str(draws)]
        seconds = float(subprocess.run(command, check=True, capture_output=True).stdout)
        values = pd.read_csv(drawn).to_numpy().reshape(draws, 1, -1, 2)
    return values[..., ::-1] * [1, -1], seconds  # its model is Φ(beta θ − alpha)


def ours(answers, draws=None):
    """The same under MCMCirt1d's default prior, on one thread."""
    prior, started = ItemPriors.alike(answers.shape[1], (0, 2), 2), time.process_time()
    result = calibrate(answers, priors=prior, draws=draws, seed=1, workers=1)
    return result.draws.items.astype(float), time.process_time() - started


def gaps(first, second):
    """Differences of posterior means in Monte Carlo errors, and ratios of deviations."""
    variances = [draws.var(axis=(0, 1)) for draws in (first, second)]
    error = variances[0] / diagnose(first).effective + variances[1] / diagnose(second).effective
    difference = first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))
    return difference / np.sqrt(error), np.sqrt(variances[0] / variances[1])


def peer():
    print("40 items, 2,000 people; CPU seconds, warm-up included")
    answers, rates = complete_answers(2000, 40), []
    runs = {"shadowcat": ours(answers, 1500), "MCMCirt1d": mcmcirt1d(answers, 500, 10_000)}
    for name, (draws, seconds) in runs.items():
        effective = diagnose(draws).effective
        rates.append(effective.min() / seconds)
        print(
            f"  {name}: {seconds:.1f} s, effective draws {effective.min():.0f} (worst) and"
            f" {np.median(effective):.0f} (median), {rates[-1]:.2f} a second for the worst"
        )
    print(f"  ratio: {rates[0] / rates[1]:.0f}")
    z, spread = gaps(*(draws for draws, _ in runs.values()))
    print(
        f"  means differ by {np.sqrt((z**2).mean()):.2f} Monte Carlo errors (RMS), at most"
        f" {np.abs(z).max():.2f}; median ratio of deviations {np.median(spread):.3f}"
    )


def growth():
    print("The whole command on a long table, 30 answers each, 4 chains of 40 sweeps, one thread")
    for people, items in [(10_000, 100), (10_000, 1000), (100_000, 1000)]:
        rng, a, b, theta = generated(people, items)
        given = np.array([rng.choice(items, 30, replace=False) for _ in range(people)])
        right = rng.random(given.shape) < ndtr(a[given] * (theta - b[given]))
        columns = {"examinee": np.arange(people).repeat(30), "item": given.ravel()}
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder, "answers.csv")
            pd.DataFrame(columns | {"score": right.ravel().astype(int)}).to_csv(table, index=False)
            options = ["--warmup=20", "--draws=20", "--workers=1", f"--out={folder}/out"]
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            command = [sys.executable, "-m", "shadowcat", "calibrate", table, *options]
            subprocess.run(command, check=True, capture_output=True)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(
            f"  {people:,} people, {items:,} items: {seconds:.1f} CPU s,"
            f" peak so far {after.ru_maxrss / 1e6:.2f} GB"
        )


def ogives(priors, guessing):
    count = len(priors.mean)
    return NewItems.of([MODELS[f"{2 + guessing}PNO"]] * count, np.ones(count, int), priors)


def truth_ranks(replications, guessing, items=8, people=60, assumed=None):
    """Where true parameters, drawn from the prior, rank among 39 of their posterior's draws.

    The ranks are uniform if the sampler is right (Talts and others, 2018). The result is
    replications × (items, then the items' mean) × parameters. A fifth of the answers are missing.
    """
    rng, prior, found = np.random.default_rng(0), ItemPriors.alike(items, (0.9, 0.5), 1), []
    for seed in range(replications):
        a = stats.truncnorm.rvs(-0.9 / 0.5, np.inf, 0.9, 0.5, items, random_state=rng)
        d, c = rng.standard_normal(items), rng.beta(*prior.beta) * guessing
        chance = c + (1 - c) * ndtr(a * rng.standard_normal((people, 1)) + d)
        scores = (1 + (rng.random(chance.shape) < chance)) * (rng.random(chance.shape) < 0.8)
        sample = Sample(sparse.csr_array(scores), np.zeros(people, int))
        new = ogives(assumed or prior, guessing)
        draws = sample_items(sample, new, SamplerSettings(13, 21, 45), seed).items
        truth = np.column_stack([a, d, c][: 2 + guessing])
        errors = draws[::10].reshape(39, *truth.shape) - truth
        found.append((np.hstack([errors, errors.mean(axis=1, keepdims=True)]) < 0).sum(axis=0))
    return np.array(found)


def uniformity(found):
    """The p-value of a chi-square test, in 8 bins, that ranks from 0 to 39 are uniform."""
    return stats.chisquare(np.bincount(found.ravel() // 5, minlength=8)).pvalue


def ranks():
    print("Simulation-based calibration, 500 replications: p-values for uniform ranks of a, d, c")
    for guessing in (False, True):
        found = truth_ranks(500, guessing).T
        items, means = (
            [round(float(uniformity(r[at])), 3) for r in found] for at in (slice(-1), -1)
        )
        print(f"  {2 + guessing}PNO: items {items}, means over the items {means}")


if __name__ == "__main__":
    for part in (growth, peer, ranks):
        if part.__name__ in (sys.argv[1:] or ["growth", "peer"]):
            part()
