"""The result of a rotation: the pools, their simulations, the calendar and the advice."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shadowcat.arrays import Bools, Floats
from shadowcat.assembly.budget import TracePoint
from shadowcat.assembly.parallel import spread
from shadowcat.assembly.result import at_each_ability
from shadowcat.errors import InputError
from shadowcat.report.saving import Result
from shadowcat.rotation.advice import advise
from shadowcat.rotation.balancing import BalancedPools
from shadowcat.rotation.best_tests import Depth, depth_of
from shadowcat.rotation.calendar import PoolCalendar
from shadowcat.rotation.inputs import RotationInputs
from shadowcat.rotation.master import MasterPool
from shadowcat.rotation.problem import Capacity, PartitionProblem
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.tables import scales

TABLES = (
    "pools", "reserve", "balance", "content", "supply", "simulated", "calendar", "exposures",
    "moves", "advice",
)  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Rotation(Result):
    """`pools` says which items each pool has, and `models` holds each as a Model.

    `tables` has all the tables that apply. Those that do not are None.
    """

    name: str
    inputs: RotationInputs
    problem: PartitionProblem
    capacity: Capacity
    outcome: BalancedPools
    models: tuple[Any, ...]
    simulations: tuple[Simulation, ...]
    notes: tuple[str, ...]
    trace: list[TracePoint]
    seed: int
    seconds: float

    kind = "rotation"
    report = "shadowcat.rotation.report"

    def __repr__(self) -> str:
        return f"<Rotation of {self.name}: {self.problem.pools} pools, spread {self.spread:.2%}>"

    @property
    def master(self) -> MasterPool:
        return self.problem.master

    @property
    def spread(self) -> float:
        """1 − worst ÷ best pool, of the best test's information, where that is largest."""
        return float(spread(self.outcome.information).max())

    @cached_property
    def membership(self) -> Bools:
        """Pools × items."""
        return self.master.items(self.outcome.partition)

    @cached_property
    def _ids(self) -> NDArray[np.object_]:
        return np.array(self.master.blueprint.pool.ids, dtype=object)

    @cached_property
    def pools(self) -> pd.DataFrame:
        pool, item = self.membership.nonzero()
        return pd.DataFrame({"pool": pool + 1, "item": self._ids[item]})

    @cached_property
    def reserve(self) -> pd.DataFrame:
        """The items in no pool."""
        out = self.membership.sum(axis=0) == 0
        return pd.DataFrame({"item": self._ids[out], "retired": self.master.retired[out]})

    @cached_property
    def depth(self) -> Depth:
        return depth_of(self.master, self.outcome.partition)

    @cached_property
    def balance(self) -> pd.DataFrame:
        """What each pool can give at each ability."""
        count = self.problem.pools
        return at_each_ability("pool", count, self.master.blueprint.pool, self.master.theta).assign(
            best_test=self.outcome.information.ravel(),
            bound=np.tile(self.outcome.bounds, count),
            under_cap=self.depth.information.ravel(),
            whole_pool=(self.membership @ self.master.information.T).ravel(),
        )

    @cached_property
    def content(self) -> pd.DataFrame:
        """How many of each kind of item, or passage, each pool has."""
        rules = [self.master.blueprint.counts()[0], *self.master.content_rules]
        allowed = self.master.programme.upper[self.master.blueprint.columns.operational] > 0
        usable = self.outcome.partition[:, self.master.unit_of] & allowed
        counts = np.array([usable[:, rule.columns].sum(axis=1) for rule in rules])
        names = [f"pool_{at + 1}" for at in range(self.problem.pools)]
        described = {"rule": [r.origin.name for r in rules], "subject": [r.subject for r in rules]}
        return pd.DataFrame(described).join(pd.DataFrame(counts, columns=names))

    @property
    def supply(self) -> pd.DataFrame:
        return self.problem.supply

    @cached_property
    def simulated(self) -> pd.DataFrame | None:
        """The same examinees on each pool. Several dimensions are averaged."""
        if not self.simulations:
            return None
        rows = []
        for at, simulation in enumerate(self.simulations, 1):
            summary = simulation.summary
            names = scales(simulation.examinees)
            row = {"pool": at, "items": len(simulation.items), "examinees": summary["examinees"]}
            for figure in ("mean_se", "rmse", "bias"):
                row[figure] = np.mean([summary[figure + name] for name in names])
            kept = "mean_length max_free_exposure unused_items overlap tests_breaking_rules"
            rows.append(row | {key: summary[key] for key in kept.split()})
        return pd.DataFrame(rows)

    @cached_property
    def rates(self) -> Floats:
        """Pools × items: the exposure rates simulated, or else the most that the cap allows.

        The few examinees that a ceiling lets past the cap do not grow in number over a calendar.
        """
        if not self.simulations:
            caps = self.master.upper_bounds(self.master.cap)[self.master.blueprint.columns.items]
            return np.asarray(self.membership * caps)
        rates = np.zeros(self.membership.shape)
        for row, held, simulation in zip(rates, self.membership, self.simulations, strict=True):
            items = simulation.items
            exposure = simulation.design.exposure
            capped = exposure.has_ceiling & ~items["over_cap"].to_numpy()
            most = np.where(capped, exposure.caps[: len(items)], 1.0)
            row[held] = np.minimum(items["exposure"].to_numpy(), most)[: held.sum()]
        return rates

    @cached_property
    def pool_calendar(self) -> PoolCalendar | None:
        if (slots := self.inputs.slots) is None:
            return None
        # No calendar can spare an item that every pool holds.
        rates = self.rates * ~self.master.items(self.master.common)
        return slots.calendar(slots.assign(rates, self.inputs.past), self.rates, self.inputs.past)

    @property
    def calendar(self) -> pd.DataFrame | None:
        return self.pool_calendar.table if self.pool_calendar else None

    @cached_property
    def exposures(self) -> pd.DataFrame | None:
        """Each item's exposures by the calendar's end, and the window in which it is worn out."""
        if self.pool_calendar is None:
            return None
        slots, _, totals = self.pool_calendar
        worn = (totals >= (self.inputs.settings.retire_after or np.inf)) & ~self.master.retired
        windows = np.array(slots.windows, dtype=object)[worn.argmax(axis=0)]
        return pd.DataFrame({"item": self._ids}).assign(
            past=self.inputs.past.astype(int),
            projected=(totals[-1] - self.inputs.past).round().astype(int),
            total=totals[-1].round().astype(int),
            retired=self.master.retired,
            retires_in=np.where(worn[-1], windows, ""),
        )

    @cached_property
    def moves(self) -> pd.DataFrame | None:
        """The items whose pools differ from those of the earlier plan."""
        if self.inputs.previous is None:
            return None
        changed = np.flatnonzero((self.inputs.previous != self.membership).any(axis=0))
        before, after = self.inputs.previous[:, changed].T, self.membership[:, changed].T
        kinds = np.where((before & ~after).any(axis=1), "moved", "added")
        return pd.DataFrame({"item": self._ids[changed]}).assign(
            change=np.where(self.master.retired[changed], "retired", kinds),
            from_pool=[" ".join(map(str, np.flatnonzero(row) + 1)) for row in before],
            to_pool=[" ".join(map(str, np.flatnonzero(row) + 1)) for row in after],
        )

    @cached_property
    def advice(self) -> pd.DataFrame:
        """What to write next, the most useful first."""
        rates = self.rates.max(axis=0) if self.simulations else None
        count = self.inputs.settings.new_items
        return advise(self.master, self.outcome.partition, self.inputs.prior, count, rates)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {name: getattr(self, name) for name in TABLES}
        return {name: table for name, table in tables.items() if table is not None}

    @cached_property
    def folders(self) -> tuple[dict[str, str | bytes], list[str]]:
        """The files of each pool's model folder, or else a note on why it has none."""
        files: dict[str, str | bytes] = {}
        try:
            for at, model in enumerate(self.models, 1):
                files |= {f"pool-{at}/{name}": text for name, text in model.sources.files().items()}
        except InputError as error:
            return files, [f"The pools have no folders: {error.problems[0].cause}."]
        return files, []

    @property
    def files(self) -> dict[str, str | bytes]:
        return self.folders[0]

    @cached_property
    def summary(self) -> dict[str, Any]:
        errors = None if self.simulated is None else self.simulated["mean_se"].to_numpy()
        worn = None if self.exposures is None else self.exposures["retires_in"] != ""
        return {
            "model": self.name,
            "seed": self.seed,
            "pools": self.problem.pools,
            "sizes": self.membership.sum(axis=1).tolist(),
            "stopped": self.outcome.stop.value,
            "spread": self.spread,
            "spread_by_theta": spread(self.outcome.information).tolist(),
            "worst_share_of_bound": float((self.outcome.information / self.outcome.bounds).min()),
            "unproven_tests": self.outcome.unproven,
            "depth_rate": self.depth.rate,
            "depth_spread": float(spread(self.depth.information).max()),
            "mean_se_spread": None if errors is None else float(spread(errors)),
            "most_pools": self.capacity.pools,
            "most_pools_under_cap": self.capacity.pools_under_cap,
            "in_every_pool": self._ids[self.master.items(self.master.common)].tolist(),
            "in_reserve": int((~self.reserve["retired"]).sum()),
            "retired": int(self.master.retired.sum()),
            "retiring": None if worn is None else int(worn.sum()),
            "moved": None if self.moves is None else int((self.moves["change"] == "moved").sum()),
            "seconds": self.seconds,
        }
