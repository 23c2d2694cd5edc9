"""A small pool whose ids no solver's file format takes as they are."""

import numpy as np
import pandas as pd

from shadowcat import Model
from shadowcat.solver.programme import compile_programme

AWKWARD = ["a-1", "a_1", "a 1", "1E5", "é", "題", "=x", "y" * 300]


def awkward_model(*rules):
    items = pd.DataFrame({"id": AWKWARD, "b": np.linspace(-2, 2, 8), "time": np.arange(8) / 3})
    return Model(items, rules, length=3, exposure={"method": "none"})


def problem_of(model):
    programme = compile_programme(model.blueprint)
    costs = programme.costs.copy()
    costs[programme.columns.items] = model.pool.information(0.3)
    return programme, costs
