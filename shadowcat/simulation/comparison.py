"""Several designs tried on the same examinees with the same responses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.adaptive.session import TIME_OUT
from shadowcat.report.saving import Result
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.tables import errors, scales


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """`designs` has a row for each of the `simulations`; `x_mc` is x's Monte Carlo error."""

    name: str
    simulations: dict[str, Simulation]

    kind = "comparison"
    report = "shadowcat.simulation.comparison_report"

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.simulations)} designs of {self.name}>"

    @cached_property
    def designs(self) -> pd.DataFrame:
        first = next(iter(self.simulations.values()))
        rows = [
            {"design": name, **_precision(result, first), **_pool_use(result)}
            for name, result in self.simulations.items()
        ]
        return pd.DataFrame(rows)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"designs": self.designs}

    @property
    def summary(self) -> dict[str, Any]:
        designs = {name: result.summary for name, result in self.simulations.items()}
        first = next(iter(designs.values()))
        return {key: first[key] for key in ("model", "seed", "examinees")} | {"designs": designs}


def _mean(name: str, values: pd.Series) -> dict[str, float]:
    return {name: values.mean(), f"{name}_mc": values.std() / np.sqrt(len(values))}


def _precision(result: Simulation, first: Simulation) -> dict[str, float]:
    """The change in MSE is paired by examinee, which makes its Monte Carlo error small."""
    examinees = result.examinees
    figures = _mean("length", examinees["length"])
    for scale in scales(examinees):
        figures |= _mean(f"mean_se{scale}", examinees[f"se{scale}"])
        if f"true_theta{scale}" not in examinees:
            continue
        error = errors(examinees, scale)
        mse, mse_error = _mean("mse", error**2).values()
        figures |= {f"rmse{scale}": mse**0.5, f"rmse{scale}_mc": mse_error / (2 * mse**0.5)}
        figures |= _mean(f"bias{scale}", error)
        if f"theta{scale}" in first.examinees:
            figures |= _mean(f"mse_change{scale}", error**2 - errors(first.examinees, scale) ** 2)
    return figures


def _pool_use(result: Simulation) -> dict[str, float]:
    """Errors treat examinees as independent, which overstates them under exposure control.

    Fixed forms are handed out in turn, which leaves nothing of their use to chance.
    """
    summary = result.summary
    people = len(result.people)
    counts = result.items.set_index("item")["count"]
    others = (counts - 1) / max(people - 1, 1) / summary["mean_length"]
    pieces = result.step_pieces()
    shared = pd.concat(p["item"].map(others).groupby(p["examinee"]).sum() for p in pieces)
    top = summary["max_free_exposure"]
    unseen = np.exp(-counts[counts > 0].to_numpy(float))  # the Poisson chance of no use in a rerun
    by_chance = result.design.kind != "forms"
    forms = result.design.forms
    top_is_set = not by_chance or result.is_at_ceiling
    top_is_set |= bool(forms and top <= forms.top_rate + len(forms.forms) / people)
    return {
        "max_exposure": top,
        "max_exposure_mc": 0.0 if top_is_set else np.sqrt(top * (1 - top) / people),
        "overlap": summary["overlap"],
        "overlap_mc": by_chance * 2 * shared.std() / np.sqrt(people),
        "unused_items": summary["unused_items"],
        "unused_items_mc": by_chance * np.sqrt((unseen * (1 - unseen)).sum()),
        "tests_breaking_rules": summary["tests_breaking_rules"],
        "time_outs": summary["stop_reasons"].get(TIME_OUT, 0),
    }
