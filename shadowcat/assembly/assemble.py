"""The steps of an assembly, from the model's settings to the result."""

import os

import numpy as np

from shadowcat.adaptive.scoring import Scoring
from shadowcat.assembly.balance import balanced
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget, OnProgress
from shadowcat.assembly.export import check_size, export_batch
from shadowcat.assembly.layout import PartLayout
from shadowcat.assembly.neighbourhood_search import NeighbourhoodSearch
from shadowcat.assembly.panel_result import Panels
from shadowcat.assembly.parallel import with_common_curves
from shadowcat.assembly.parts_result import Parts
from shadowcat.assembly.result import Assembly
from shadowcat.solver.pulp_solvers import find_solver


def assemble(
    name: str,
    layout: PartLayout,
    time_limit: float,
    seed: int,
    solver: str | None,
    export: str | os.PathLike[str] | None,
    progress: OnProgress | None,
) -> Assembly:
    budget = Budget(time_limit, progress)
    solver = None if solver is None else find_solver(solver)
    spec = layout.spec
    summable = spec.pool.parameters is not None and len(spec.pool.dimensions) == 1
    scoring = Scoring(layout.plans[0].blueprint, spec.adaptive) if summable else None
    batch = Batch.of(layout)
    if solver or export is not None:
        check_size(batch)
    batch = balanced(with_common_curves(batch, layout, budget), layout, budget)
    if export is not None:
        export_batch(batch, export)
        budget = Budget(time_limit, progress)  # a large file must not use up the search's time
    search = NeighbourhoodSearch(batch, layout.gap, budget, np.random.default_rng(seed), solver)
    kind = Panels if layout.stages else Parts if spec.settings.part else Assembly
    return kind(name, layout, batch, search.run(), budget.trace, seed, budget.seconds, scoring)
