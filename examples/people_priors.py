"""Table 3 of Veldkamp and Matteucci (2013), on generated data.

A regression on another test's score is fitted to past answers, and then gives each examinee a
prior. Tests stop at a standard error of 0.32. The paper's pool and people are not published: the
499 items here have its spread of slopes and difficulties, and the people follow its regression.

    python examples/people_priors.py [--quick]
"""

import sys

import numpy as np
import pandas as pd

import shadowcat

EDGES = [-np.inf, -0.9, -0.6, -0.3, 0, 0.3, np.inf]
PAPER = {
    "paper: N(0, 1)": [11.02, 9.48, 9.20, 9.50, 10.31, 15.38],
    "paper: empirical": [10.27, 9.14, 9.09, 9.32, 9.92, 13.78],
}


def people(rng, count):
    raven = rng.standard_normal(count)
    theta = rng.normal(-0.243 + 0.394 * raven, np.sqrt(0.414))
    return pd.DataFrame({"true_theta": theta, "raven": raven})


def study(count, seed=1):
    """The regression that was fitted, and the examinees under each design."""
    rng = np.random.default_rng(seed)
    slopes = rng.lognormal(np.log(0.69), 0.4, 499).clip(0.1, 2.35)
    items = pd.DataFrame({"model": "2PNO", "a": slopes, "b": rng.normal(-0.45, 0.75, 499)})
    plain = shadowcat.Model(items, length=[1, 60], stop={"se": 0.32})

    past = people(rng, count)
    form = plain.pool.bank.take(range(30))
    scores = form.draw_scores(past[["true_theta"]].to_numpy(), rng.random((count, 30)))
    answers = pd.DataFrame(scores, columns=plain.pool.ids[:30]).join(past)
    regression = plain.fit_prior(answers, "raven").regression

    steered = plain.with_settings({"ability.regression": regression})
    designs = {
        "N(0, 1)": plain,
        "empirical": steered.with_settings({"ability.final_prior": "examinee"}),
        "steering only": steered,
    }
    today = people(rng, count)
    tested = {}
    for name, model in designs.items():
        known = today if model.regression else today[["true_theta"]]
        tested[name] = model.simulate(examinees=known, seed=seed + 1, workers=1).examinees
    return regression, tested


def lengths(tested):
    """Mean length by band of true ability."""
    bands = pd.cut(tested["empirical"]["true_theta"], EDGES)
    table = pd.DataFrame({name: examinees["length"] for name, examinees in tested.items()})
    means = table.groupby(bands, observed=False).mean()
    return means.assign(saved=means["N(0, 1)"] - means["empirical"], **PAPER)


if __name__ == "__main__":
    regression, tested = study(400 if "--quick" in sys.argv else 3300)
    print("Generated data. The regression, against the paper's -0.243, 0.394 and 0.414:")
    print(regression.round(3).to_string(index=False))
    print("\nTable 3, mean test length:")
    print(lengths(tested).round(2).to_string())
    for name, examinees in tested.items():
        error = np.sqrt(((examinees["theta"] - examinees["true_theta"]) ** 2).mean())
        print(f"{name}: mean length {examinees['length'].mean():.2f}, RMSE {error:.3f}")
