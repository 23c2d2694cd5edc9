"""The steps of a rotation, from the model's settings and tables to the result."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shadowcat.arrays import Bools
from shadowcat.assembly.goals import abilities, named_items
from shadowcat.assembly.rotation.balancing import Balancer
from shadowcat.assembly.rotation.calendar import Calendar
from shadowcat.assembly.rotation.capacity import Capacity, check_capacity
from shadowcat.assembly.rotation.dealing import Split
from shadowcat.assembly.rotation.master import Master
from shadowcat.assembly.settings import MOST_POOLS
from shadowcat.assembly.watch import Watch
from shadowcat.errors import InputError, Problems, counted
from shadowcat.files.rotation import History, read_history, read_plan, read_windows
from shadowcat.model.subpools import check_rules, subpool
from shadowcat.simulation import runner
from shadowcat.simulation.people import People
from shadowcat.simulation.results import Simulation
from shadowcat.simulation.rotation import Rotation
from shadowcat.simulation.workers import Progress, Workers

if TYPE_CHECKING:
    from shadowcat.files.reading import Source
    from shadowcat.model.core import Model

_DEFAULT_POOLS = (2, 4)
_TESTS, _FEWEST_EXAMINEES, _MOST_EXAMINEES = 1500, 100, 400
"""By default, about so many tests in all, and from so few to so many on each pool."""


class Planning:
    """Reads and checks all that was given before any search begins."""

    def __init__(self, model: Model, seed: int) -> None:
        self._model, self._seed, self._settings = model, seed, model.settings.rotation
        pool, tables, settings, problems = (
            model.pool,
            model.sources.tables,
            self._settings,
            Problems(),
        )
        self._notes: list[str] = []
        self._prior = model.settings.ability.prior(pool.bank.dimensions)
        self._calendar: Calendar | None = None
        self._previous: Bools | None = None
        self._history = History(np.zeros(len(pool)), np.zeros(len(pool), dtype=bool))
        self._theta = self._prior.mean + np.arange(-2, 3)[:, None] * self._prior.deviations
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
        self, watch: Watch, n: int | None, examinees: Source | None, workers: Workers,
        testing: Progress | None,
    ) -> Rotation:  # fmt: skip
        model, settings, master = self._model, self._settings, self._master()
        capacity = Capacity.of(master, settings.max_item_use)
        split = self._split(master, capacity)
        if n is None and examinees is None:
            n = min(max(_TESTS // split.pools, _FEWEST_EXAMINEES), _MOST_EXAMINEES)
        people = None if n == 0 else model.people(n, self._seed, examinees, None)
        rng = np.random.default_rng(self._seed)
        balance = Balancer(split, settings.max_spread, watch, rng).run()
        seconds = watch.seconds
        models = tuple(
            model.of(subpool(model.sources, model.pool, items, f"{model.name[:90]}-pool-{at}"))
            for at, items in enumerate(master.items(balance.held), 1)
        )
        return Rotation(
            model.name, settings, self._prior, split, balance, capacity, models,
            self._simulations(models, people, workers, testing), self._calendar,
            self._history.exposures, self._previous, tuple(self._notes), watch.trace, self._seed,
            seconds,
        )  # fmt: skip

    def _master(self) -> Master:
        model, (exposures, retired) = self._model, self._history
        retired = retired | (exposures >= (self._settings.retire_after or np.inf))
        exposure, first = model.settings.exposure, model.settings.selection.first_items
        return Master.of(
            model.blueprint, self._theta, 1.0 if "none" in exposure.method else exposure.max_rate,
            np.flatnonzero(retired), named_items(model.pool, first, "selection.first_items"),
        )  # fmt: skip

    def _split(self, master: Master, capacity: Capacity) -> Split:
        settings, calendar, previous = self._settings, self._calendar, self._previous
        fewest = max(calendar.pools_needed, int(calendar.fixed.max()) + 1) if calendar else 1
        usual = max(
            int(np.clip(capacity.pools_under_cap, *_DEFAULT_POOLS)), settings.max_item_use + 1
        )
        pools = settings.pools or min(max(fewest, usual), MOST_POOLS)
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
                self._model.sources.tables["rotation.windows"].name,
            )
        split = Split(master, pools, min(settings.max_item_use, pools), settings.size)
        check_capacity(master, pools, split.use, capacity)
        split.check()
        if calendar:
            calendar.check(pools)
        if previous is None:
            return split
        return replace(split, previous=np.array([master.by_unit(row) > 0 for row in previous]))

    def _simulations(
        self, models: tuple[Model, ...], people: People | None, workers: Workers,
        testing: Progress | None,
    ) -> tuple[Simulation, ...]:  # fmt: skip
        done: list[Simulation] = []

        def report(count: int, total: int) -> None:
            if testing:
                testing(len(done) * total + count, len(models) * total)

        try:
            for model in models if people else ():
                assert people is not None
                done.append(
                    runner.simulate(model.name, model.design, people, self._seed, workers, report)
                )
        except KeyboardInterrupt:
            self._notes.append("The simulations were interrupted, and are left out.")
            return ()
        return tuple(done)
