"""The steps of a rotation, from the model's settings and tables to the result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol, Self

import numpy as np

from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.arrays import Bools
from shadowcat.assembly.budget import DEFAULT_TIME_LIMIT, Budget, OnProgress, checked_time_limit
from shadowcat.assembly.specification import named_items
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.rules import Rule
from shadowcat.errors import InfeasibleError, InputError, counted
from shadowcat.files.reading import Source
from shadowcat.files.table import Table
from shadowcat.rotation.balancing import Balancer
from shadowcat.rotation.inputs import RotationInputs, read_inputs
from shadowcat.rotation.master import MasterPool
from shadowcat.rotation.problem import Capacity, PartitionProblem
from shadowcat.rotation.result import Rotation
from shadowcat.rotation.settings import MOST_POOLS, RotationSettings
from shadowcat.simulation import runner
from shadowcat.simulation.people import People
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.workers import Progress, Workers

_DEFAULT_POOLS = (2, 4)
_DEFAULT_TESTS = 1500
"""Simulated on all the pools together."""
_FEWEST_EXAMINEES, _MOST_EXAMINEES = 100, 400
_HURRIED_EXAMINEES = 30
"""On each pool, however short the time limit."""
_SEARCH_SHARE = 0.7
"""Of the time limit."""


class MasterModel(runner.AdaptiveModel, Protocol):
    """What a rotation needs of a `Model`."""

    blueprint: Blueprint
    rules: tuple[Rule, ...]

    @property
    def settings(self) -> AdaptiveSettings: ...

    def with_items(self, items: Bools, name: str) -> Self: ...


def rotate(
    model: MasterModel,
    settings: RotationSettings,
    tables: Mapping[str, Table],
    time_limit: float,
    n: int | None,
    examinees: Source | None,
    seed: int,
    workers: Workers,
    progress: OnProgress | None,
    testing: Progress | None,
) -> Rotation:
    """Check all that was given, balance the pools, and simulate the same examinees on each."""
    search_seconds = _SEARCH_SHARE * checked_time_limit(time_limit)
    prior = model.settings.ability.prior(model.pool.bank.dimensions)
    notes: list[str] = []
    inputs = read_inputs(model.pool, model.rules, prior, settings, tables, notes)
    budget = Budget(search_seconds, progress)
    first = named_items(model.pool, model.settings.selection.first_items, "selection.first_items")
    cap = model.settings.exposure.cap or 1.0
    master = MasterPool.of(model.blueprint, inputs.theta, cap, inputs.retired, first)
    capacity = Capacity.of(master, settings.max_item_use)
    problem = _problem(master, capacity, inputs, tables)
    if n is None and examinees is None:
        n = _default_examinees(problem.pools, time_limit, notes)
    people = None if n == 0 else model.people(n, seed, examinees, None)
    outcome = Balancer(problem, settings.max_spread, budget, np.random.default_rng(seed)).run()
    seconds = budget.seconds
    models = tuple(
        model.with_items(items, f"{model.name[:90]}-pool-{at}")
        for at, items in enumerate(master.items(outcome.partition), 1)
    )
    simulations: tuple[Simulation, ...] = ()
    try:
        simulations = tuple(_simulate(models, people, seed, workers, testing)) if people else ()
    except KeyboardInterrupt:
        notes.append("The simulations were interrupted, and are left out.")
    except InfeasibleError as error:
        if not model.settings.accommodations:
            raise
        notes.append(
            f"The split ignores accommodations, so nothing is simulated: in a pool, {error}"
        )
    found = problem, capacity, outcome, models, simulations
    return Rotation(model.name, inputs, *found, tuple(notes), budget.trace, seed, seconds)


def _problem(
    master: MasterPool, capacity: Capacity, inputs: RotationInputs, tables: Mapping[str, Table]
) -> PartitionProblem:
    """Settle the number of pools, and check it against the master and the calendar."""
    settings = inputs.settings
    slots = inputs.slots
    highest_fixed = int(slots.fixed.max()) + 1 if slots else 0
    fewest = max(slots.pools_needed if slots else 1, highest_fixed, settings.max_item_use + 1)
    usual = int(np.clip(capacity.pools_under_cap, *_DEFAULT_POOLS))
    pools = settings.pools or min(max(fewest, usual), MOST_POOLS)
    if (previous := inputs.previous) is not None:
        pools = settings.pools or len(previous)
        if pools != len(previous):
            raise InputError(
                f"rotation.previous has {counted(len(previous), 'pool')}, and rotation.pools"
                f" is {pools}",
                "make them agree, or plan afresh without rotation.previous",
            )
        previous = np.array([master.by_unit(items) > 0 for items in previous])
    if highest_fixed > pools:
        raise InputError(
            f"a window is given pool {highest_fixed}, and there are {pools}",
            "give a pool that exists, or raise rotation.pools",
            tables["rotation.windows"].name,
        )
    use = min(settings.max_item_use, pools)
    resting = master.by_unit(inputs.resting) > 0
    problem = PartitionProblem(master, pools, use, settings.size, previous, resting)
    problem.check(capacity)
    if slots:
        slots.check(pools)
    return problem


def _default_examinees(pools: int, time_limit: float, notes: list[str]) -> int:
    """Fewer under a short limit, but never by the clock, so that a seed repeats a run."""
    usual = min(max(_DEFAULT_TESTS // pools, _FEWEST_EXAMINEES), _MOST_EXAMINEES)
    count = max(round(usual * min(time_limit / DEFAULT_TIME_LIMIT, 1)), _HURRIED_EXAMINEES)
    if count < usual:
        notes.append(
            f"For the short time limit, each pool was tested on {count} examinees, not"
            f" {usual}. Give -n to choose."
        )
    return count


def _simulate(
    models: Sequence[MasterModel],
    people: People,
    seed: int,
    workers: Workers,
    testing: Progress | None,
) -> Iterator[Simulation]:
    for at, model in enumerate(models):

        def report(count: int, total: int, pool: int = at) -> None:
            if testing:
                testing(pool * total + count, len(models) * total)

        yield runner.simulate(model.name, model.fitted_design(), people, seed, workers, report)
