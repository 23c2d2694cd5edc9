"""Mulder and van der Linden's (2009) study of optimal design criteria, on generated pools.

Prints their tables 2 to 6, each cell as ours (theirs, difference), and draws their figure 5.
Their pool is not published, so ours are drawn as they describe it, reading N(0, 3) as a variance.
Psychometrika 74, 273-296.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import vl_convert

import shadowcat as sc

ABILITIES = list(product([1, 0, -1], repeat=2))
EVEN = np.array([0.5, 0.5])
UNEVEN = np.array([0.75, 0.25])
CRITERIA = {
    "R": {"criterion": "random"},
    "D": {"criterion": "d-optimal"},
    "A": {"criterion": "a-optimal"},
    "E": {"criterion": "e-optimal"},
    "Ds": {"criterion": "ds-optimal", "intentional": [1]},
    "c(1/2)": {"criterion": "c-optimal", "weights": EVEN},
    "c(3/4)": {"criterion": "c-optimal", "weights": UNEVEN},
}
START = pd.DataFrame({"a1": [2, 2, 0, 0, 2], "a2": [0, 0, 2, 2, 2], "d": [-5, 5, -5, 5, 0], "g": 0})
COMPOSITES = {"θ1": [1, 0], "θ2": [0, 1], "θ1/2 + θ2/2": EVEN, "3θ1/4 + θ2/4": UNEVEN}
QUANTITIES = {
    "determinant": np.linalg.det,
    "trace": np.trace,
    "top eigenvalue": lambda covariance: np.linalg.eigvalsh(covariance)[-1],
    "variance of θ1": lambda covariance: covariance[0, 0],
    "variance of c(1/2)": lambda covariance: EVEN @ covariance @ EVEN,
    "variance of c(3/4)": lambda covariance: UNEVEN @ covariance @ UNEVEN,
}
PAPER = pd.read_csv(Path(__file__).with_name("optimal_design_paper.csv"), comment="#")


def draw_pool(rng: np.random.Generator) -> pd.DataFrame:
    slopes = np.abs(rng.normal(1, 0.3, (2, 200)))
    items = {"a1": slopes[0], "a2": slopes[1], "d": -rng.normal(0, 3**0.5, 200)}
    items["g"] = rng.binomial(3, 0.5, 200) / 10
    return pd.concat([START, pd.DataFrame(items)], ignore_index=True)


def run(items: pd.DataFrame, name: str, each: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """A row for each examinee, and how often each item was chosen."""
    selection = CRITERIA[name] | {"bayesian": False, "first_items": [1, 2, 3, 4, 5]}
    model = sc.Model(
        items, length=35, selection=selection, exposure={"method": "none"},
        ability={"interim": "ml", "final": "ml"},
    )  # fmt: skip
    truth = np.repeat(ABILITIES, each, axis=0)
    people = pd.DataFrame(truth, columns=["true_theta_1", "true_theta_2"])
    result = model.simulate(examinees=people, seed=seed)
    thetas = result.examinees[["theta_1", "theta_2"]].to_numpy()
    tests = model.pool.positions(result.steps["item"]).reshape(len(truth), -1)
    rows = []
    for true, theta, test in zip(truth, thetas, tests, strict=True):
        covariance = np.linalg.inv(model.pool.bank.take(test).information_matrix(theta))
        rows.append(
            {"criterion": name, "row": f"{true[0]:2} {true[1]:2}"}
            | {key: (theta - true) @ weights for key, weights in COMPOSITES.items()}
            | {key: quantity(covariance) for key, quantity in QUANTITIES.items()}
        )
    return pd.DataFrame(rows), result.items["exposure"]


def beside(ours: pd.DataFrame, theirs: pd.DataFrame) -> str:
    ours = ours.loc[theirs.index, theirs.columns]
    cell = np.vectorize(lambda one, other: f"{one:6.3f} ({other:6.3f} {one - other:+.3f})")
    return pd.DataFrame(cell(ours, theirs), theirs.index, theirs.columns).to_string()


def print_tables(tests: pd.DataFrame) -> None:
    for (table, measure, of), cells in PAPER.groupby(["table", "measure", "of"], sort=False):
        theirs = cells.set_index("row").iloc[:, 3:].dropna(axis="columns").rename_axis(None)
        if table == 6:
            grouped = tests.groupby("criterion")[list(QUANTITIES)]
            ours = grouped.mean().T
            errors = grouped.sem().T[theirs.columns].round(4).to_string()
        else:
            values = tests[of] ** (2 if measure == "MSE" else 1)
            ours = values.groupby([tests["row"], tests["criterion"]]).mean().unstack()
            ours.loc["mean"] = ours.mean()
            errors = values.groupby(tests["criterion"]).sem()[theirs.columns].round(4).to_dict()
        print(f"\nTable {table}: {measure} of {of}\n{beside(ours, theirs)}")
        print(f"Monte Carlo errors of our means:\n{errors}")


def draw_figure(items: pd.DataFrame, exposures: dict[str, pd.Series], path: Path) -> None:
    slopes = items[len(START) :][["a1", "a2"]]
    rows = [
        slopes.assign(criterion=name, rate=exposures[name][len(START) :])
        for name in list(CRITERIA)[1:]
    ]
    chart = {
        "title": "How often each item was chosen (×: never), in the last generated pool",
        "data": {"values": pd.concat(rows).to_dict("records")},
        "mark": {"type": "point", "angle": 45, "strokeWidth": 1},
        "encoding": {
            "facet": {"field": "criterion", "columns": 3, "sort": None},
            "x": {"field": "a1", "type": "quantitative"},
            "y": {"field": "a2", "type": "quantitative"},
            "size": {"field": "rate", "type": "quantitative", "scale": {"range": [12, 300]}},
            "shape": {
                "condition": {"test": "datum.rate == 0", "value": "cross"},
                "value": "circle",
            },
        },
    }
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(vl_convert.vegalite_to_png(chart))
    print(f"\nFigure 5: {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pools", type=int, default=6)
    parser.add_argument("--each", type=int, default=20, help="examinees at each ability and pool")
    parser.add_argument("--quick", action="store_true", help="one pool, one examinee an ability")
    options = parser.parse_args()
    pools, each = (1, 1) if options.quick else (options.pools, options.each)
    tests = []
    exposures = {}
    for seed in range(pools):
        items = draw_pool(np.random.default_rng(seed))
        for name in CRITERIA:
            rows, exposures[name] = run(items, name, each, seed)
            tests.append(rows)
    print(f"{pools} generated pools, {each} examinees at each of 9 abilities (θ1 θ2)")
    print_tables(pd.concat(tests, ignore_index=True))
    draw_figure(items, exposures, Path("results/optimal-design-figure-5.png"))


if __name__ == "__main__":
    main()
