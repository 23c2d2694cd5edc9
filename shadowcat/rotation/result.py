"""The result of a rotation: the pools, their simulations, the calendar and the advice."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shadowcat.arrays import Bools, Floats
from shadowcat.assembly.budget import TracePoint
from shadowcat.assembly.parallel import spread
from shadowcat.irt.priors import Prior
from shadowcat.rotation.advice import advise
from shadowcat.rotation.balancing import Balance
from shadowcat.rotation.best_tests import depths
from shadowcat.rotation.calendar import Calendar, Schedule
from shadowcat.rotation.capacity import Capacity, content_table
from shadowcat.rotation.initial_partition import Split
from shadowcat.rotation.master import Master
from shadowcat.rotation.settings import RotationSettings
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.tables import scales

TABLES = (
    "pools", "reserve", "balance", "content", "supply", "simulated", "calendar", "exposures",
    "moves", "advice",
)  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Rotation:
    """`pools` says which items each pool has, and `models` holds each as a Model.

    `tables` has all the tables that apply. Those that do not are None.
    """

    name: str
    settings: RotationSettings
    prior: Prior
    split: Split
    outcome: Balance
    capacity: Capacity
    models: tuple[Any, ...]
    simulations: tuple[Simulation, ...]
    slots: Calendar | None
    past: Floats
    previous: Bools | None
    notes: tuple[str, ...]
    trace: list[TracePoint]
    seed: int
    seconds: float

    kind = "rotation"
    report = "shadowcat.rotation.report"

    def __repr__(self) -> str:
        return f"<Rotation of {self.name}: {self.split.pools} pools, spread {self.spread:.2%}>"

    @property
    def master(self) -> Master:
        return self.split.master

    @property
    def spread(self) -> float:
        """1 − worst ÷ best pool, of the best test's information, where that is largest."""
        return float(spread(self.outcome.values).max())

    @cached_property
    def held(self) -> Bools:
        """Pools × items."""
        return self.master.items(self.outcome.held)

    @cached_property
    def _ids(self) -> NDArray[np.object_]:
        return np.array(self.master.blueprint.pool.ids, dtype=object)

    @cached_property
    def pools(self) -> pd.DataFrame:
        pool, item = self.held.nonzero()
        return pd.DataFrame({"pool": pool + 1, "item": self._ids[item]})

    @cached_property
    def reserve(self) -> pd.DataFrame:
        """The items in no pool."""
        out = self.held.sum(axis=0) == 0
        return pd.DataFrame({"item": self._ids[out], "retired": self.master.retired[out]})

    @cached_property
    def depth(self) -> tuple[float, Floats]:
        return depths(self.master, self.outcome.held)

    @cached_property
    def balance(self) -> pd.DataFrame:
        """What each pool can give at each ability."""
        theta, count = self.master.theta, self.split.pools
        columns: dict[str, Any] = {"pool": np.repeat(np.arange(count) + 1, len(theta))}
        names = self.master.blueprint.pool.columns("theta")
        columns |= zip(names, np.tile(theta.T, count), strict=True)
        return pd.DataFrame(columns).assign(
            best_test=self.outcome.values.ravel(),
            bound=np.tile(self.outcome.bounds, count),
            under_cap=self.depth[1].ravel(),
            whole_pool=(self.held @ self.master.information.T).ravel(),
        )

    @cached_property
    def content(self) -> pd.DataFrame:
        """How many of each kind of item, or passage, each pool has."""
        master, rules = self.master, self.master.contents
        allowed = master.programme.upper[: master.programme.integers] > 0
        usable = self.outcome.held[:, master.unit_of] & allowed
        counts = np.array([usable[:, rule.columns].sum(axis=1) for rule in rules])
        names = [f"pool_{at + 1}" for at in range(self.split.pools)]
        described = {"rule": [r.origin.name for r in rules], "subject": [r.subject for r in rules]}
        return pd.DataFrame(described).join(pd.DataFrame(counts, columns=names))

    @cached_property
    def supply(self) -> pd.DataFrame:
        return content_table(self.master, self.split.pools, self.split.use)

    @cached_property
    def simulated(self) -> pd.DataFrame | None:
        """The same examinees on each pool. Several dimensions are averaged."""
        if not self.simulations:
            return None
        rows = []
        for at, simulation in enumerate(self.simulations, 1):
            summary, names = simulation.summary, scales(simulation.examinees)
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
            return np.asarray(self.held * self.master.caps(self.master.cap)[: len(self._ids)])
        rates = np.zeros(self.held.shape)
        for row, held, simulation in zip(rates, self.held, self.simulations, strict=True):
            items, exposure = simulation.items, simulation.design.exposure
            capped = exposure.has_ceiling & ~items["over_cap"].to_numpy()
            most = np.where(capped, exposure.caps[: len(items)], 1.0)
            row[held] = np.minimum(items["exposure"].to_numpy(), most)[: held.sum()]
        return rates

    @cached_property
    def schedule(self) -> Schedule | None:
        if self.slots is None:
            return None
        # No calendar can spare an item that every pool holds.
        assigned = self.slots.assign(self.rates * ~self.master.items(self.master.common), self.past)
        return self.slots.schedule(assigned, self.rates, self.past)

    @property
    def calendar(self) -> pd.DataFrame | None:
        return self.schedule.table if self.schedule else None

    @cached_property
    def exposures(self) -> pd.DataFrame | None:
        """Each item's exposures by the calendar's end, and the window in which it is worn out."""
        if self.schedule is None:
            return None
        slots, _, totals = self.schedule
        worn = (totals >= (self.settings.retire_after or np.inf)) & ~self.master.retired
        windows = np.array(slots.windows, dtype=object)[worn.argmax(axis=0)]
        return pd.DataFrame(
            {
                "item": self._ids,
                "past": self.past.astype(int),
                "projected": (totals[-1] - self.past).round().astype(int),
                "total": totals[-1].round().astype(int),
                "retired": self.master.retired,
                "retires_in": np.where(worn[-1], windows, ""),
            }
        )

    @cached_property
    def moves(self) -> pd.DataFrame | None:
        """The items whose pools differ from those of the earlier plan."""
        if self.previous is None:
            return None
        changed = np.flatnonzero((self.previous != self.held).any(axis=0))
        before, after = self.previous[:, changed].T, self.held[:, changed].T
        kinds = np.where((before & ~after).any(axis=1), "moved", "added")
        return pd.DataFrame(
            {
                "item": self._ids[changed],
                "change": np.where(self.master.retired[changed], "retired", kinds),
                "from_pool": [" ".join(map(str, np.flatnonzero(row) + 1)) for row in before],
                "to_pool": [" ".join(map(str, np.flatnonzero(row) + 1)) for row in after],
            }
        )

    @cached_property
    def advice(self) -> pd.DataFrame:
        """What to write next, the most useful first."""
        rates = self.rates.max(axis=0) if self.simulations else None
        return advise(self.master, self.outcome.held, self.prior, self.settings.new_items, rates)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {name: getattr(self, name) for name in TABLES}
        return {name: table for name, table in tables.items() if table is not None}

    @cached_property
    def summary(self) -> dict[str, Any]:
        simulated, exposures, moves = self.simulated, self.exposures, self.moves
        errors = None if simulated is None else simulated["mean_se"].to_numpy()
        return {
            "model": self.name,
            "seed": self.seed,
            "pools": self.split.pools,
            "sizes": self.held.sum(axis=1).tolist(),
            "stopped": self.outcome.stop.value,
            "spread": self.spread,
            "spread_by_theta": spread(self.outcome.values).tolist(),
            "worst_share_of_bound": float((self.outcome.values / self.outcome.bounds).min()),
            "unproven_tests": self.outcome.unproven,
            "depth_rate": self.depth[0],
            "depth_spread": float(spread(self.depth[1]).max()),
            "mean_se_spread": None if errors is None else float(spread(errors)),
            "most_pools": self.capacity.pools,
            "most_pools_under_cap": self.capacity.pools_under_cap,
            "in_every_pool": self._ids[self.master.items(self.master.common)].tolist(),
            "in_reserve": int((~self.reserve["retired"]).sum()),
            "retired": int(self.master.retired.sum()),
            "retiring": None if exposures is None else int((exposures["retires_in"] != "").sum()),
            "moved": None if moves is None else int((moves["change"] == "moved").sum()),
            "seconds": self.seconds,
        }
