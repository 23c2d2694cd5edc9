"""A first partition. Each pool gets a core, the units of one valid test, and then its share."""

from dataclasses import replace

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.initial_forms import initial_forms
from shadowcat.assembly.objectives import worst_total
from shadowcat.assembly.part import Part
from shadowcat.blueprint.clauses import Origin, Together
from shadowcat.errors import Problem, ShadowcatError, SolverError
from shadowcat.rotation.master import MasterPool
from shadowcat.rotation.problem import PartitionProblem
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import ANY_GAP


def find_cores(problem: PartitionProblem, budget: Budget, rng: np.random.Generator) -> Bools:
    """Pools × units: for each pool, the units of one valid test, and those common to all."""
    if problem.previous is not None:
        cores = _cores_near(problem, problem.previous, budget)
        if cores is not None and not _overused(problem, cores):
            return cores
    master = problem.master
    no_objective = worst_total("", np.zeros((len(master.blueprint.pool), 1)))
    limits = problem.use, problem.use, master.common[master.unit_of]
    batch = Batch((Part(master.blueprint, master.programme, no_objective),), problem.pools, *limits)
    try:
        cores = _units_of(master, initial_forms(batch, budget, rng)[0])
        if _overused(problem, cores):
            cores = _units_of(master, initial_forms(_whole_units(batch, master), budget, rng)[0])
    except SolverError:  # which says nothing about the pools
        raise
    except ShadowcatError as error:
        cause = f"each of {batch.forms} pools must hold a valid test, which is called a form below"
        fix = "ask for fewer pools, raise rotation.max_item_use, or see what follows"
        error.problems = (Problem(cause, fix), *error.problems)  # a new error would lose its data
        raise
    return cores


def _overused(problem: PartitionProblem, cores: Bools) -> bool:
    return bool((cores.sum(axis=0)[~problem.master.common] > problem.use).any())


def _units_of(master: MasterPool, tests: Bools) -> Bools:
    return np.array([master.by_unit(test) > 0 for test in tests]) | master.common


def _whole_units(batch: Batch, master: MasterPool) -> Batch:
    """The batch in which a test holds all the passages of a unit or none, so no two share it."""
    parts = batch.is_unit & ~batch.exempt
    subject = "passages that an all-or-none group links"
    linked = [
        Together(origin=Origin("one pool"), subject=subject, columns=np.flatnonzero(parts & unit))
        for unit in master.unit_of == np.flatnonzero(master.by_unit(parts) > 1)[:, None]
    ]
    blueprint = batch.blueprint.with_clauses(*linked)
    return replace(batch, parts=(batch.parts[0].with_blueprint(blueprint),))


def _cores_near(problem: PartitionProblem, previous: Bools, budget: Budget) -> Bools | None:
    """Cores that take as few units as they can from outside their own earlier pool."""
    master = problem.master
    cores = np.zeros_like(previous)
    # One column stands for each unit: its last, which is its passage if it has one.
    last = np.zeros(len(master.unit_of))
    last[len(last) - 1 - np.unique(master.unit_of[::-1], return_index=True)[1]] = 1
    for core, own in zip(cores, previous | master.common, strict=True):
        search = Search(master.programme, ANY_GAP, budget.remaining / problem.pools, strict=True)
        used_up = (cores.sum(axis=0) >= problem.use) & ~master.common
        search.forbid(np.flatnonzero(used_up[master.unit_of]))
        search.avoid(last * ~own[master.unit_of])
        if (x := search.best(np.ones(len(master.blueprint.pool))).x) is None:
            return None
        core |= _units_of(master, x[None] > 0.5)[0]
    return cores


def initial_partition(
    problem: PartitionProblem, cores: Bools, features: Floats, rng: np.random.Generator
) -> Bools:
    """Give each unit, those with the largest features first, to the pools that most lack them."""
    sizes = problem.master.sizes
    partition = cores.copy()
    if problem.previous is not None:
        stays = problem.previous & ~cores
        partition |= stays & (stays.cumsum(axis=0) <= problem.use - cores.sum(axis=0))
    order = np.argsort(-np.linalg.norm(features, axis=1), kind="stable")
    is_settled = problem.master.common | (problem.resting & partition.any(axis=0))
    order = order[~is_settled[order] & (sizes[order] > 0)]
    totals = partition @ features
    filled = partition @ sizes
    uses = _further_uses(problem, partition, order, rng)
    for unit in order[uses[order] > 0].tolist():
        full = filled + sizes[unit] / 2 > problem.mean_size
        takers = np.lexsort([totals @ features[unit], full, partition[:, unit]])[: uses[unit]]
        takers = takers[~full[takers]] if problem.size else takers
        partition[takers, unit] = True
        totals[takers] += features[unit]
        filled[takers] += sizes[unit]
    if problem.size:
        _resize(problem, partition, cores, order)
    return partition


def _further_uses(
    problem: PartitionProblem, partition: Bools, order: Ints, rng: np.random.Generator
) -> Ints:
    """To how many more pools each unit goes. A reserve is a systematic sample along `order`."""
    uses = np.zeros(partition.shape[1], dtype=np.intp)
    uses[order] = problem.use - partition.sum(axis=0)[order]
    if problem.size:
        sizes = problem.master.sizes
        share = (problem.size - partition @ sizes).clip(0).sum() / max(uses @ sizes, 1)
        ends = np.floor(np.append(0, (uses[order] * min(share, 1)).cumsum()) + rng.random())
        uses[order] = np.diff(ends)
    return uses


def _resize(problem: PartitionProblem, partition: Bools, cores: Bools, order: Ints) -> None:
    """Bring each pool to the size asked for, with the units that matter least."""
    sizes = problem.master.sizes
    for adding in (False, True):
        for pool, core in zip(partition, cores, strict=True):
            to_go = (problem.mean_size - pool @ sizes) * (1 if adding else -1)
            free = ~pool & (partition.sum(axis=0) < problem.use) if adding else pool & ~core
            for unit in order[free[order]][::-1].tolist():
                if sizes[unit] <= to_go + problem.size_tolerance / 2:
                    pool[unit] = adding
                    to_go -= sizes[unit]
