"""The steps of an assembly, from the model's settings to the result."""

import os

import numpy as np

from shadowcat.adaptive.scoring import Scoring
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget, OnProgress
from shadowcat.assembly.export import check_size, export_batch
from shadowcat.assembly.neighbourhood_search import NeighbourhoodSearch
from shadowcat.assembly.parallel import with_common_curves
from shadowcat.assembly.result import Assembly
from shadowcat.assembly.specification import Specification
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.solver.pulp_solvers import find_solver


def assemble(
    name: str,
    blueprint: Blueprint,
    spec: Specification,
    time_limit: float,
    seed: int,
    solver: str | None,
    export: str | os.PathLike[str] | None,
    progress: OnProgress | None,
) -> Assembly:
    budget = Budget(time_limit, progress)
    solver = None if solver is None else find_solver(solver)
    summable = spec.pool.parameters is not None and len(spec.pool.dimensions) == 1
    scoring = Scoring(blueprint, spec.adaptive) if summable else None
    batch = Batch.of(blueprint, spec)
    if solver or export is not None:
        check_size(batch)
    if spec.goal == "parallel":
        batch = with_common_curves(batch, spec, budget)
    if export is not None:
        export_batch(batch, export)
        budget = Budget(time_limit, progress)  # a large file must not use up the search's time
    search = NeighbourhoodSearch(batch, spec.gap, budget, np.random.default_rng(seed), solver)
    return Assembly(name, spec, batch, search.run(), budget.trace, seed, budget.seconds, scoring)
