"""Tables 1 and 2 of Veldkamp and Matteucci (2013), on generated data.

Twenty new items are pretested on 100 people, with a vague prior and with priors from regression
trees grown on a calibrated pool. The paper's items are not published. These are generated, so how
far the trees help follows from how much the features were made to matter.

    python examples/item_priors.py [--quick]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import ndtr

import shadowcat
from shadowcat.calibration.item_priors import ItemPriors

SLOPES = pd.IntervalIndex.from_breaks([0, 0.6, 1, np.inf])
THRESHOLDS = pd.IntervalIndex.from_breaks([-np.inf, -1, 0, 1, np.inf])
PAPER = {
    "a": {"low": (0.22, 0.18), "medium": (0.44, 0.20), "high": (1.06, 0.25)},
    "threshold": {
        "very easy": (0.63, 0.20),
        "easy": (0.30, 0.18),
        "moderate": (0.16, 0.14),
        "difficult": (0.20, 0.15),
    },
}


def number_series(rng, count):
    """Items like the paper's: a median slope near 0.7, and features that explain about 70%."""
    operators = np.array(["add", "subtract", "multiply", "divide", "none"])
    first = rng.integers(4, size=count)
    second = rng.choice(5, count, p=[0.15] * 4 + [0.4])
    mixed = rng.random(count) < 0.3
    operand = rng.integers(1, 10, count)
    log_a = -0.9 + 0.5 * (second < 4) + 0.45 * (first >= 2) + rng.normal(0, 0.2, count)
    b = -1.5 + 1.1 * mixed + 0.9 * (second < 4) + 0.5 * (operand > 5) + rng.normal(0, 0.45, count)
    features = {"first": operators[first], "second": operators[second], "operand": operand}
    ids = [f"N{at + 1}" for at in range(count)]
    parameters = {"id": ids, "model": "2PNO", "a": np.exp(log_a), "b": b}
    return pd.DataFrame(parameters | features | {"mixed": mixed})


def study(replications, seed=1, draws=200):
    """Each estimate's error, for each prior. The new items are not in the trees' pool."""
    rng = np.random.default_rng(seed)
    pool = number_series(rng, 391)
    new = number_series(rng, 20 * replications)
    features = new.drop(columns=["model", "a", "b"])
    predicted = shadowcat.Model(pool, length=20).predict_items(features, seed=seed).items
    # The paper's flat prior gives no proper posterior; this one is flat over any real slope.
    priors = {"vague": ItemPriors.alike(20, (0, 5), 5), "default": None, "trees": predicted}
    rows = []
    for start in range(0, len(new), 20):
        items = new[start : start + 20]
        a, b = items["a"].to_numpy(), items["b"].to_numpy()
        right = rng.random((100, 20)) < ndtr(a * (rng.standard_normal((100, 1)) - b))
        answers = pd.DataFrame(right.astype(int), columns=items["id"])
        for name, prior in priors.items():
            found = shadowcat.calibrate(
                answers, priors=prior, draws=draws, warmup=draws // 2, seed=seed
            ).items
            errors = {"a_error": found["a"] - a, "threshold_error": found["a"] * found["b"] - a * b}
            rows.append(pd.DataFrame({"prior": name, "a": a, "threshold": a * b} | errors))
    return pd.concat(rows)


def table(errors, parameter):
    """RMSE by class of the true value. The paper's b is the threshold of Φ(aθ − b)."""
    classes = pd.cut(errors[parameter], SLOPES if parameter == "a" else THRESHOLDS)
    squares = errors.assign(
        kind=classes.cat.rename_categories(list(PAPER[parameter])),
        square=errors[f"{parameter}_error"] ** 2,
    )
    ours = squares.pivot_table("square", "kind", "prior", observed=True, sort=False) ** 0.5
    paper = pd.DataFrame(PAPER[parameter], ["paper: vague", "paper: trees"]).T
    return paper.join(ours[["vague", "trees", "default"]])


if __name__ == "__main__":
    errors = study(4, draws=100) if "--quick" in sys.argv else study(100)
    print("Generated data. Table 1, RMSE of discriminations:")
    print(table(errors, "a").round(2))
    print("\nTable 2, RMSE of thresholds:")
    print(table(errors, "threshold").round(2))
