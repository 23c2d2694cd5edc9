"""Which pool is in use in each window and at each site, and what that does to each item."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.errors import InfeasibleError, TimeLimitError, counted
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import of_blocks
from shadowcat.solver.solution import Status

_MOST_EXPOSED = 20
"""Items of each pool whose totals the assignment keeps down."""
_NODE_LIMIT = 100
_SECONDS = 5.0


@dataclass(frozen=True, eq=False)
class Slots:
    """The places to be given a pool, each one site in one window, and the rules for doing so."""

    windows: tuple[str, ...]
    """In order of time."""
    window_of: Ints
    sites: tuple[str, ...]
    examinees: Floats
    fixed: Ints
    """The pool that each slot must have, counting from 0, or -1."""
    rest: int
    """How many windows a pool must sit out between two in which it is used."""
    shared: bool
    """Whether sites may use the same pool in one window."""
    dates: Mapping[str, list[str]]
    """Each slot's `start` and `end`, if given, to be passed on to the service."""

    def _rest_periods(self) -> Bools:
        """Each run of `rest` + 1 windows × slots. A pool is used in at most one window of a run."""
        firsts = np.arange(max(len(self.windows) - self.rest, 1))[:, None]
        return np.asarray((firsts <= self.window_of) & (self.window_of <= firsts + self.rest))

    @property
    def pools_needed(self) -> int:
        if self.shared:
            return min(self.rest + 1, len(self.windows))
        return int(self._rest_periods().sum(axis=1).max())

    @property
    def resting_pools(self) -> Ints:
        """The pools of windows that are over, and too recent for them to be used in the next."""
        upcoming = self.window_of[self.examinees > 0].min(initial=len(self.windows))
        is_recent = (upcoming - self.rest <= self.window_of) & (self.window_of < upcoming)
        return np.unique(self.fixed[is_recent & (self.fixed >= 0)])

    def check(self, pools: int) -> None:
        if pools < self.pools_needed:
            sharing = "" if self.shared else ", or set rotation.share_across_sites = true"
            raise InfeasibleError(
                f"the calendar needs {self.pools_needed} pools for each to rest"
                f" {counted(self.rest, 'window')} between uses, and there are {pools}",
                f"ask for more pools, or lower rotation.rest{sharing}",
            )
        self._first_assignment(pools)

    def _first_assignment(self, pools: int) -> Ints:
        """A valid assignment: the largest sites first, each with the rested pool used least."""
        if (self.fixed >= 0).any():
            return self._around_fixed(pools)
        last_used = np.full(pools, -np.inf)
        loads = np.zeros(pools)
        assigned = np.zeros(len(self.sites), dtype=np.intp)
        for slot in np.lexsort([-self.examinees, self.window_of]).tolist():
            window = self.window_of[slot]
            rested = last_used < window - self.rest
            in_use = self.shared & (last_used == window)
            pool = np.where(in_use if in_use.any() else rested, loads, np.inf).argmin()
            assigned[slot] = pool
            last_used[pool] = window
            loads[pool] += self.examinees[slot]
        return assigned

    def _around_fixed(self, pools: int) -> Ints:
        programme = self._programme(np.zeros((pools, 1)), np.zeros(1))
        found = solve_integer(programme, programme.costs, time_limit=6 * _SECONDS)
        if found.status is Status.INFEASIBLE:
            raise InfeasibleError(
                "the pools that the windows table fixes leave no calendar in which every pool"
                f" rests {counted(self.rest, 'window')} between uses",
                "clear some cells of its column pool, lower rotation.rest, or ask for more pools",
            )
        if found.x is None:
            raise TimeLimitError("no calendar was found in time", "plan fewer windows at once")
        return self._assigned(found.x, pools)

    def _assigned(self, x: Floats, pools: int) -> Ints:
        return np.asarray(x[: pools * len(self.sites)].reshape(pools, -1).argmax(axis=0))

    def assign(self, rates: Floats, past: Floats) -> Ints:
        """Each slot's pool, keeping down the most exposed item's total and the busiest pool's load.

        `rates` are pools × items, and `past` the exposures that each item has had.
        """
        first = self._first_assignment(len(rates))
        chosen = first == np.arange(len(rates))[:, None]
        used = chosen @ (self.window_of[:, None] == np.arange(len(self.windows)))
        start = np.concatenate([chosen.ravel(), used.ravel(), np.ones(2)])
        model = self._programme(rates, past)
        found = solve_integer(
            model, model.costs, gap=0.002, time_limit=_SECONDS, node_limit=_NODE_LIMIT, start=start
        )
        return first if found.x is None else self._assigned(found.x, len(rates))

    def _programme(self, rates: Floats, past: Floats) -> Programme:
        """Columns: pools × slots, pools × windows, the highest total, the highest load."""
        pools, slots, windows = len(rates), len(self.sites), len(self.windows)
        total = self.examinees.sum() + past.max() + 1
        each = sparse.eye_array(pools)
        load = self.examinees[None] / total
        expected = past + rates * self.examinees.sum() / pools
        exposed = np.unique(np.argsort(-expected * (rates > 0), axis=1)[:, :_MOST_EXPOSED])
        exposed = exposed[rates[:, exposed].any(axis=0)]
        within = sparse.eye_array(windows, format="csr")[self.window_of]
        # With sharing, a pool is in use if any site has it. Without, each site's use counts.
        here = sparse.eye_array(slots) if self.shared else within.T
        used = within if self.shared else np.eye(windows)
        runs = (self._rest_periods() @ within > 0).astype(float)
        totals = sparse.coo_array(np.kron(rates[:, exposed].T, load))
        blocks: list[list[Any]] = [
            [sparse.hstack([sparse.eye_array(slots)] * pools), None, None, None],  # one pool a slot
            [sparse.kron(each, here), -sparse.kron(each, used), None, None],  # pools in use
            [None, sparse.kron(each, runs), None, None],  # rest
            [totals, None, sparse.coo_array(-np.ones((len(exposed), 1))), None],
            [sparse.kron(each, load), None, None, sparse.coo_array(-np.ones((pools, 1)))],
        ]
        limits = [np.ones(slots), np.zeros(pools * here.shape[0]), np.ones(pools * len(runs))]
        upper = np.concatenate([*limits, -past[exposed] / total, np.zeros(pools)])
        integers = pools * (slots + windows)
        lower = np.zeros(integers + 2)
        lower[: pools * slots] = (self.fixed == np.arange(pools)[:, None]).ravel()
        rows = np.append(np.ones(slots), np.full(len(upper) - slots, -np.inf)), upper
        costs = np.append(np.zeros(integers), [-1, -0.1 * rates.max()])
        return of_blocks(blocks, rows, (lower, 1), costs, integers)

    def table(self, assigned: Ints) -> pd.DataFrame:
        windows = np.array(self.windows, dtype=object)[self.window_of]
        table = pd.DataFrame({"window": windows, "site": self.sites}).assign(
            examinees=self.examinees.round().astype(int), pool=assigned + 1, **self.dates
        )
        return table.iloc[self.window_of.argsort(kind="stable")].reset_index(drop=True)

    def calendar(self, assigned: Ints, rates: Floats, past: Floats) -> PoolCalendar:
        loads = np.zeros((len(self.windows), len(rates)))
        np.add.at(loads, (self.window_of, assigned), self.examinees)
        return PoolCalendar(self, self.table(assigned), past + loads.cumsum(axis=0) @ rates)


class PoolCalendar(NamedTuple):
    """The slots, with a pool in each."""

    slots: Slots
    table: pd.DataFrame
    totals: Floats
    """Windows × items: the exposures that each item will have had by each window's end."""
