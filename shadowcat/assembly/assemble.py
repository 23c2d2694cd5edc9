"""Fixed forms from a model."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

import numpy as np

from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget, TracePoint
from shadowcat.assembly.export import check_size, export_batch
from shadowcat.assembly.neighbourhood_search import NeighbourhoodSearch
from shadowcat.assembly.parallel import with_common_curves
from shadowcat.assembly.result import Assembly
from shadowcat.assembly.specification import Specification
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.solver import pulp_solvers


def assemble(
    name: str,
    blueprint: Blueprint,
    brief: Specification,
    time_limit: float,
    seed: int,
    solver: str | None,
    export: str | os.PathLike[str] | None,
    progress: Callable[[TracePoint], None] | None,
) -> Assembly:
    watch = Budget(time_limit, progress)
    other = (
        None
        if solver is None
        else partial(pulp_solvers.solve_with, pulp_solvers.find_solver(solver))
    )
    batch = Batch.of(blueprint, brief)
    if other or export is not None:
        check_size(batch)
    if brief.name == "parallel":
        batch = with_common_curves(batch, brief, watch)
    if export is not None:
        export_batch(batch, export)
        watch = Budget(time_limit, progress)  # a large file must not use up the search's time
    outcome = NeighbourhoodSearch(batch, brief.gap, watch, np.random.default_rng(seed), other).run()
    return Assembly(name, brief, batch, outcome, watch.trace, seed, watch.seconds)
