"""The steps of a rotation, from the model's settings and tables to the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol, Self

import numpy as np

from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.arrays import Bools
from shadowcat.assembly.budget import DEFAULT_TIME_LIMIT, Budget, TracePoint, checked_time_limit
from shadowcat.assembly.specification import abilities, along, named_items
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.rules import Rule
from shadowcat.errors import InputError, Problems, counted
from shadowcat.files.reading import Source
from shadowcat.files.table import Table
from shadowcat.rotation.balancing import Balancer
from shadowcat.rotation.calendar import Calendar
from shadowcat.rotation.capacity import Capacity, check_capacity
from shadowcat.rotation.initial_partition import Split
from shadowcat.rotation.inputs import History, check_rules, read_history, read_plan, read_windows
from shadowcat.rotation.master import Master
from shadowcat.rotation.result import Rotation
from shadowcat.rotation.settings import MOST_POOLS, RotationSettings
from shadowcat.simulation import runner
from shadowcat.simulation.people import People
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.workers import Progress, Workers

_DEFAULT_POOLS = (2, 4)
_TESTS, _FEWEST_EXAMINEES, _MOST_EXAMINEES = 1500, 100, 400
"""By default, about so many tests in all, and from so few to so many on each pool."""
_HURRIED_EXAMINEES = 30
"""On each pool, however short the time limit."""
_SEARCHING = 0.7
"""The share of the time limit that the search may take."""


class MasterModel(runner.AdaptiveModel, Protocol):
    """What a rotation needs of a `Model`."""

    blueprint: Blueprint
    rules: tuple[Rule, ...]

    @property
    def settings(self) -> AdaptiveSettings: ...

    def with_items(self, items: Bools, name: str) -> Self: ...


class Planning:
    """Reads and checks all that was given before any search begins."""

    def __init__(
        self,
        model: MasterModel,
        settings: RotationSettings,
        tables: Mapping[str, Table],
        seed: int,
        time_limit: float,
        workers: Workers,
        testing: Progress | None,
    ) -> None:
        self._model, self._seed, self._time_limit = model, seed, checked_time_limit(time_limit)
        self._workers, self._testing = workers, testing
        self._settings = settings
        self._tables = tables
        pool, problems = model.pool, Problems()
        self._notes: list[str] = []
        self._prior = model.settings.ability.prior(pool.bank.dimensions)
        self._calendar: Calendar | None = None
        self._previous: Bools | None = None
        self._history = History(np.zeros(len(pool)), np.zeros(len(pool), dtype=bool))
        self._theta = along(self._prior, np.arange(-2.0, 3))
        with problems.gather():
            check_rules(model.rules)
        with problems.gather():
            if settings.theta:
                self._theta = abilities(pool, settings.theta, "rotation.theta")
        with problems.gather():
            if "rotation.windows" in tables:
                self._calendar = read_windows(tables["rotation.windows"], settings)
        with problems.gather():
            if "rotation.previous" in tables:
                self._previous = read_plan(tables["rotation.previous"], pool, self._notes)
        with problems.gather():
            if "rotation.history" in tables:
                self._history = read_history(tables["rotation.history"], pool, self._notes)
        with problems.gather():
            self._history.retired[named_items(pool, settings.retired, "rotation.retired")] = True
        problems.raise_any()

    def run(
        self, n: int | None, examinees: Source | None, progress: Callable[[TracePoint], None] | None
    ) -> Rotation:
        search = Budget(_SEARCHING * self._time_limit, progress)
        model, settings, master = self._model, self._settings, self._master()
        capacity = Capacity.of(master, settings.max_item_use)
        split = self._split(master, capacity)
        if n is None and examinees is None:
            n = self._usual_examinees(split.pools)
        people = None if n == 0 else model.people(n, self._seed, examinees, None)
        rng = np.random.default_rng(self._seed)
        balance, seconds = Balancer(split, settings.max_spread, search, rng).run(), search.seconds
        models = tuple(
            model.with_items(items, f"{model.name[:90]}-pool-{at}")
            for at, items in enumerate(master.items(balance.held), 1)
        )
        simulations: tuple[Simulation, ...] = ()
        try:
            if people:
                simulations = tuple(
                    self._simulation(people, models, at) for at in range(split.pools)
                )
        except KeyboardInterrupt:
            self._notes.append("The simulations were interrupted, and are left out.")
        return Rotation(
            name=model.name,
            settings=settings,
            prior=self._prior,
            split=split,
            outcome=balance,
            capacity=capacity,
            models=models,
            simulations=simulations,
            slots=self._calendar,
            past=self._history.exposures,
            previous=self._previous,
            notes=tuple(self._notes),
            trace=search.trace,
            seed=self._seed,
            seconds=seconds,
        )

    def _master(self) -> Master:
        model, (exposures, retired) = self._model, self._history
        retired = retired | (exposures >= (self._settings.retire_after or np.inf))
        exposure, first = model.settings.exposure, model.settings.selection.first_items
        cap = exposure.cap or 1.0
        opening = named_items(model.pool, first, "selection.first_items")
        return Master.of(model.blueprint, self._theta, cap, np.flatnonzero(retired), opening)

    def _split(self, master: Master, capacity: Capacity) -> Split:
        settings, calendar, previous = self._settings, self._calendar, self._previous
        fewest = max(calendar.pools_needed, int(calendar.fixed.max()) + 1) if calendar else 1
        usual = int(np.clip(capacity.pools_under_cap, *_DEFAULT_POOLS))
        pools = settings.pools or min(max(fewest, usual, settings.max_item_use + 1), MOST_POOLS)
        if previous is not None:
            pools = settings.pools or len(previous)
            if pools != len(previous):
                raise InputError(
                    f"rotation.previous has {counted(len(previous), 'pool')}, and rotation.pools"
                    f" is {pools}",
                    "make them agree, or plan afresh without rotation.previous",
                )
        if calendar and calendar.fixed.max() >= pools:
            raise InputError(
                f"a window is given pool {calendar.fixed.max() + 1}, and there are {pools}",
                "give a pool that exists, or raise rotation.pools",
                self._tables["rotation.windows"].name,
            )
        split = Split(master, pools, min(settings.max_item_use, pools), settings.size)
        check_capacity(master, pools, split.use, capacity)
        split.check()
        if calendar:
            calendar.check(pools)
        if previous is None:
            return split
        return replace(split, previous=np.array([master.by_unit(row) > 0 for row in previous]))

    def _usual_examinees(self, pools: int) -> int:
        """Fewer under a short limit, but never by the clock, so that a seed repeats a run."""
        usual = min(max(_TESTS // pools, _FEWEST_EXAMINEES), _MOST_EXAMINEES)
        haste = min(self._time_limit / DEFAULT_TIME_LIMIT, 1)
        count = max(round(usual * haste), _HURRIED_EXAMINEES)
        if count < usual:
            self._notes.append(
                f"For the short time limit, each pool was tested on {count} examinees, not"
                f" {usual}. Give -n to choose."
            )
        return count

    def _simulation(self, people: People, models: tuple[MasterModel, ...], at: int) -> Simulation:
        def report(count: int, total: int) -> None:
            if self._testing:
                self._testing(at * total + count, len(models) * total)

        name, design = models[at].name, models[at].fitted_design()
        return runner.simulate(name, design, people, self._seed, self._workers, report)
