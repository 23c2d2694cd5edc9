"""A first split, in which every pool holds a valid test."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.initial_forms import first_forms
from shadowcat.assembly.objectives import least_of
from shadowcat.blueprint.clauses import Origin, Together
from shadowcat.errors import InputError, Problem, ShadowcatError, SolverError
from shadowcat.rotation.master import Master
from shadowcat.solver.programme import compile_programme
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import ANY_GAP


@dataclass(frozen=True, eq=False)
class Split:
    """What is asked of the pools. A split itself is a table of pools × units."""

    master: Master
    pools: int
    use: int
    """In how many pools a unit may be. Without a `size`, it is in exactly so many."""
    size: int | None = None
    previous: Bools | None = None
    """An earlier split, to depart from as little as possible."""

    @cached_property
    def mean_size(self) -> float:
        sizes, common = self.master.sizes, self.master.common
        return self.size or sizes[common].sum() + sizes[~common].sum() * self.use / self.pools

    @cached_property
    def slack(self) -> float:
        """How far a pool's size may lie from the mean."""
        free = self.master.sizes[~self.master.common]
        largest = float(free.max(initial=1))
        if self.size:
            return 0 if (free == 1).sum() > free.sum() / 2 else largest - 1
        return largest if self.previous is None else max(largest, 0.05 * self.mean_size)

    def fits(self, held: Bools, parties: list[int], growth: Floats) -> Bools:
        """Whether so many more items in the first party take no pool further out of its size."""
        excess = held[parties] @ self.master.sizes - self.mean_size
        after = excess + growth[:, None] * np.array([1, -1])[: len(parties)]
        return np.asarray((np.abs(after) <= np.maximum(np.abs(excess), self.slack)).all(axis=1))

    def check(self) -> None:
        most, shortest = replace(self, size=None).mean_size, self.master.blueprint.lengths[0]
        if self.size and not shortest <= self.size <= most:
            raise InputError(
                f"rotation.size is {self.size:,}, and each of {self.pools} pools can have from"
                f" {shortest} to {int(most):,} items",
                "give a size in that range, ask for fewer pools, or raise rotation.max_item_use",
            )
        if not self.size and self.use >= self.pools > 1:
            raise InputError(
                f"with rotation.max_item_use = {self.use}, all {self.pools} pools would be the"
                " whole master",
                "lower it, or give rotation.size",
            )


def cores_of(split: Split, watch: Budget, rng: np.random.Generator) -> Bools:
    """Pools × units: for each pool, the units of one valid test."""
    master = split.master
    kept = None if split.previous is None else _cores_near(split, split.previous, watch)
    if kept is not None:
        return kept
    indifferent = least_of("", np.zeros((master.programme.items, 1)))
    limits = split.use, split.use, master.common[master.unit_of]
    batch = Batch(master.blueprint, master.programme, indifferent, split.pools, *limits)
    try:
        cores = _units_of(master, first_forms(batch, watch, rng)[0])
        if (cores.sum(axis=0)[~master.common] > split.use).any():
            cores = _units_of(master, first_forms(_chained(batch, master), watch, rng)[0])
    except SolverError:  # which says nothing about the pools
        raise
    except ShadowcatError as error:
        cause = f"each of {split.pools} pools must hold a valid test, which is called a form below"
        fix = "ask for fewer pools, raise rotation.max_item_use, or see what follows"
        error.problems = (Problem(cause, fix), *error.problems)
        raise
    return cores


def _units_of(master: Master, tests: Bools) -> Bools:
    return np.array([master.by_unit(test) > 0 for test in tests]) | master.common


def _chained(batch: Batch, master: Master) -> Batch:
    """The batch in which passages that a group links come together, and so stay in one pool."""
    heads = batch.heads & ~batch.exempt
    origin, subject = Origin("one pool"), "passages that an all-or-none group links"
    linked = [
        Together(origin=origin, subject=subject, columns=np.flatnonzero(heads & members))
        for members in master.unit_of == np.flatnonzero(master.by_unit(heads) > 1)[:, None]
    ]
    blueprint = replace(batch.blueprint, clauses=(*batch.blueprint.clauses, *linked))
    return replace(batch, blueprint=blueprint, programme=compile_programme(blueprint))


def _cores_near(split: Split, previous: Bools, watch: Budget) -> Bools | None:
    """Tests that take as few units as they can from outside their own pool."""
    master, cores = split.master, np.zeros_like(previous)
    # One column stands for each unit: its last, which is its passage if it has one.
    last = np.zeros(len(master.unit_of))
    last[len(last) - 1 - np.unique(master.unit_of[::-1], return_index=True)[1]] = 1
    for core, own in zip(cores, previous | master.common, strict=True):
        search = Search(master.programme, ANY_GAP, watch.left / split.pools, strict=True)
        taken = (cores.sum(axis=0) >= split.use) & ~master.common
        search.forbid(np.flatnonzero(taken[master.unit_of]))
        search.avoid(last * ~own[master.unit_of])
        if (x := search.best(np.ones(master.programme.items)).x) is None:
            return None
        core |= _units_of(master, x[None, : len(last)] > 0.5)[0]
    return cores if cores.sum(axis=0)[~master.common].max(initial=0) <= split.use else None


def deal(split: Split, cores: Bools, features: Floats, rng: np.random.Generator) -> Bools:
    """Around the cores, give each unit, weightiest first, to the pools that most lack its like."""
    master, sizes = split.master, split.master.sizes
    held = cores | master.common
    if split.previous is not None:
        spare = split.use - held.sum(axis=0)
        stays = split.previous & ~held
        held |= stays & (stays.cumsum(axis=0) <= spare)
    order = np.argsort(-np.linalg.norm(features, axis=1), kind="stable")
    order = order[~master.common[order] & (sizes[order] > 0)]
    totals, filled = held @ features, held @ sizes
    wanted = _uses(split, held, order, rng)
    for unit in order[wanted[order] > 0].tolist():
        full = filled + sizes[unit] / 2 > split.mean_size
        takers = np.lexsort([totals @ features[unit], full, held[:, unit]])[: wanted[unit]]
        takers = takers[~full[takers]] if split.size else takers
        held[takers, unit] = True
        totals[takers] += features[unit]
        filled[takers] += sizes[unit]
    if split.size:
        _fit(split, held, cores | master.common, order)
    return held


def _uses(split: Split, held: Bools, order: Ints, rng: np.random.Generator) -> Ints:
    """To how many more pools each unit goes. A reserve is an even sample from best to worst."""
    room = np.zeros(held.shape[1], dtype=np.intp)
    room[order] = split.use - held.sum(axis=0)[order]
    if split.size:
        sizes = split.master.sizes
        share = (split.size - held @ sizes).clip(0).sum() / max(room @ sizes, 1)
        ends = np.floor(np.append(0, (room[order] * min(share, 1)).cumsum()) + rng.random())
        room[order] = np.diff(ends)
    return room


def _fit(split: Split, held: Bools, fixed: Bools, order: Ints) -> None:
    """Bring each pool to the size asked for, with the units that matter least."""
    sizes = split.master.sizes
    for adding in (False, True):
        for pool, kept in zip(held, fixed, strict=True):
            lacking = (split.mean_size - pool @ sizes) * (1 if adding else -1)
            free = ~pool & (held.sum(axis=0) < split.use) if adding else pool & ~kept
            for unit in order[free[order]][::-1].tolist():
                if sizes[unit] <= lacking + split.slack / 2:
                    pool[unit], lacking = adding, lacking - sizes[unit]
