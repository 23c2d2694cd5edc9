"""A first valid set of forms, or the reason why there is none."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.conflicts import explain_parts
from shadowcat.assembly.joint import JointModel
from shadowcat.diagnosis.conflicts import explain
from shadowcat.errors import InfeasibleError, ShadowcatError, TimeLimitError, counted
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.linear_relaxation import sifted_optimum
from shadowcat.solver.reshaping import with_rows
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import ANY_GAP, Status

_CLOSE_ENOUGH = 1e-4
_GREEDY_GAP = 0.15
_SPARE_ITEMS = 20
_MOST_CUT_ROUNDS = 60
_SECONDS_TO_EXPLAIN = 8.0


class MeanForm(NamedTuple):
    """The optimum of a batch's linear relaxation, in which one fractional set stands for all."""

    bound: float
    """No set of forms has a lower loss."""
    shares: Floats
    """Parts × columns: the share of the part's forms that the column should be in."""
    reduced_costs: Floats
    """Parts × columns: near 0 or above for the columns that good forms hold."""
    worth: Floats
    """The same before any charge for the limit on the column's use."""


def mean_form(batch: Batch, budget: Budget) -> MeanForm | None:
    """None if the relaxation is infeasible, which all but proves that the batch is."""
    shape = len(batch.parts), len(batch.columns)
    scale = batch.objective.scale
    # Asked to hit a curve exactly at many abilities, the simplex method goes round in circles.
    has_target = any(part.objective.target is not None for part in batch.parts)
    least = _CLOSE_ENOUGH * scale if has_target else -math.inf
    for _ in range(_MOST_CUT_ROUNDS):
        joint = JointModel(batch, (), batch.no_forms, unbuilt=batch.sets)
        programme = joint.programme
        lower = np.where(programme.costs < 0, programme.lower.clip(least), programme.lower)
        programme = replace(programme, lower=lower)
        likely = np.ones(programme.width, dtype=bool)
        likely[: math.prod(shape)] = _likely_columns(batch).ravel()
        if (optimum := sifted_optimum(programme, likely)) is None:
            return None
        shares = optimum.x[: math.prod(shape)].reshape(shape)
        tolerance = 1e-4 * max(abs(optimum.value), scale)
        if budget.remaining < 0.8 * budget.time_limit or not _refined(batch, shares, tolerance):
            break
    assert optimum is not None
    is_zero = abs(optimum.value) <= 1e-9 * scale or -optimum.value <= least * (1 + 1e-6)
    bound = 0.0 if is_zero else -optimum.value
    reduced_costs = optimum.reduced_costs[: shares.size].reshape(shape)
    return MeanForm(bound, shares, reduced_costs, reduced_costs + joint.use_prices(optimum.prices))


def _likely_columns(batch: Batch) -> Bools:
    """Parts × columns: what would help each part most by itself, and a sample of the rest.

    With passages it is everything, since the price of one item says little about its passage.
    """
    likely = np.full((len(batch.parts), len(batch.columns)), batch.blueprint.has_passages)
    rng = np.random.default_rng(0)
    for part, own in zip(batch.parts, likely, strict=True):
        needed = batch.sets * part.blueprint.lengths[1]
        losses = part.features[batch.columns] @ part.objective.cuts()[0].mean(axis=0)
        own[losses.argsort(kind="stable")[: 2 * needed]] = True
        own[rng.permutation(len(own))[: needed + _SPARE_ITEMS]] = True
    return likely


def _refined(batch: Batch, shares: Floats, tolerance: float) -> bool:
    """Add cuts where they lie too far under the mean form's loss. Returns whether any were."""
    added = False
    for part, own in zip(batch.parts, shares, strict=True):
        totals = (own @ part.features[batch.columns])[None]
        slopes, offsets = part.objective.cuts()
        error = part.objective.pieces(totals).max() - (slopes @ totals[0] + offsets).max()
        added |= error > tolerance and part.objective.add_cuts(totals)
    return bool(added)


def initial_forms(batch: Batch, budget: Budget, rng: np.random.Generator) -> tuple[Bools, MeanForm]:
    """Valid forms that roughly follow the mean form, built one set at a time."""
    crowded = _least_overlap(batch) > (batch.max_overlap or math.inf)
    if crowded or (mean := mean_form(batch, budget)) is None:
        raise _conflict(batch, budget, rng)
    forms = batch.no_forms
    greedy_set = _greedy_form if len(batch.parts) == 1 else _rounded_set
    while len(forms) < batch.forms:
        greedy = budget.remaining and not batch.use_every_item
        new = greedy_set(batch, forms, mean, budget, rng) if greedy else None
        forms = (
            _with_room_made(batch, forms, budget, rng) if new is None else np.vstack([forms, new])
        )
    return forms, mean


def _with_room_made(batch: Batch, forms: Bools, budget: Budget, rng: np.random.Generator) -> Bools:
    """The forms with one more set, solved together with 0, 1, 3, 7, ... of those before it."""
    size = len(batch.parts)
    sets = forms.reshape(-1, size, len(batch.columns))
    rebuilt = 0
    while budget.remaining:
        sets = sets[rng.permutation(len(sets))]
        fixed = sets[: max(len(sets) - rebuilt, 0)].reshape(-1, len(batch.columns))
        free = range(len(fixed), len(forms) + size)
        joint = JointModel(batch, free, fixed, unbuilt=batch.sets - len(sets) - 1)
        costs = np.zeros(joint.programme.width)
        seconds = budget.remaining / (4 if len(fixed) else 1)
        found = solve_integer(joint.programme, costs, gap=ANY_GAP, time_limit=seconds)
        if found.status is Status.INFEASIBLE and not len(fixed):
            raise _conflict(batch, budget, rng)
        if found.x is not None:
            return np.vstack([fixed, joint.forms(found.x)])
        rebuilt = 2 * rebuilt + 1
    raise TimeLimitError(
        f"in {budget.time_limit:g} s, {len(forms) // batch.forms_in_a_test} of {_tests(batch)}"
        " could be built, and the rest were not proven impossible",
        "raise --time-limit, ask for fewer forms, or loosen the limits on use and overlap",
    )


def _greedy_form(
    batch: Batch, forms: Bools, mean: MeanForm, budget: Budget, rng: np.random.Generator
) -> Bools | None:
    """One more form, of the items that are furthest behind their shares in the mean form."""
    programme = batch.parts[0].programme
    if batch.max_overlap is not None:
        rows = np.zeros((len(forms), programme.width))
        rows[:, batch.columns] = forms & batch.counts_as_overlap
        programme = with_rows(programme, rows, (-1, batch.max_overlap))
    search = Search(programme, _GREEDY_GAP, budget.remaining / 4, strict=True)
    search.forbid(np.flatnonzero(forms.sum(axis=0) >= batch.max_use))
    behind = _behind(batch, forms, mean)[0, batch.is_item]
    found = search.best(behind + 0.3 * rng.random(len(behind)))
    return None if found.x is None else found.x[None, batch.columns] > 0.5


def _rounded_set(
    batch: Batch, forms: Bools, mean: MeanForm, budget: Budget, rng: np.random.Generator
) -> Bools | None:
    """The same for a set of several parts, which are solved together.

    To keep that quick, each is offered only what it is behind on, and the next best of the pool.
    """
    behind = _behind(batch, forms, mean)
    available = forms.sum(axis=0) < batch.max_use
    allowed = behind > 1e-6
    for part, own, costs in zip(batch.parts, allowed, mean.reduced_costs, strict=True):
        spare = rng.permutation(np.flatnonzero(available & batch.is_item & ~behind.any(axis=0)))
        best = spare[(-costs[spare]).argsort(kind="stable")]
        own[best[: _SPARE_ITEMS + part.blueprint.lengths[1]]] = True
        own[:] = np.isin(batch.unit_of, batch.unit_of[own]) | batch.exempt
    offered = np.flatnonzero(allowed.any(axis=0) & available)
    free = range(len(forms), len(forms) + len(batch.parts))
    joint = JointModel(batch, free, forms, offered=offered, allowed=allowed)
    # The dearest go first, so that what the last set cannot take is cheap to replace.
    urgency = 1 + np.sqrt(mean.worth.clip(0) / max(mean.worth.max(), 1e-9))
    gains = (behind * urgency + 0.1 * rng.random(behind.shape)) * batch.is_item
    costs = np.zeros(joint.programme.width)
    costs[joint.programme.columns.integers] = gains[:, offered].ravel()
    seconds = budget.remaining / 4
    found = solve_integer(joint.programme, costs, gap=0.05, time_limit=seconds, node_limit=200)
    return None if found.x is None else joint.forms(found.x)


def _behind(batch: Batch, forms: Bools, mean: MeanForm) -> Floats:
    """Parts × columns: how much of a use the forms so far still owe the mean form."""
    use = forms.reshape(-1, *mean.shares.shape).sum(axis=0)
    return np.asarray((mean.shares * batch.sets - use).clip(0, 1))


def _tests(batch: Batch) -> str:
    return counted(batch.tests, "panel" if batch.paths else "form")


def _least_overlap(batch: Batch) -> int:
    """What some two tests must share, even if all the items are used equally often."""
    items = int((batch.counts_as_overlap & (batch.max_use > 0)).sum())
    places = batch.sets * sum(part.blueprint.lengths[0] for part in batch.parts)
    places -= batch.tests * int((batch.exempt & batch.is_item).sum())
    if batch.tests < 2 or not items or places <= 0:
        return 0
    use, more = divmod(places, items)
    return math.ceil((items * math.comb(use, 2) + more * use) / math.comb(batch.tests, 2))


def _conflict(batch: Batch, budget: Budget, rng: np.random.Generator) -> ShadowcatError:
    """Blame the limit without which the batch is feasible, or else the blueprint."""
    forms = _tests(batch)
    if batch.use_every_item:
        initial_forms(replace(batch, use_every_item=False), budget, rng)
        items = int(batch.min_use.sum())
        anchors = np.array([part.is_required & batch.is_item for part in batch.parts])
        longest = sum(part.blueprint.lengths[1] for part in batch.parts)
        places = batch.sets * (longest - anchors.sum()) + anchors.any(axis=0).sum()
        why = f"they have room for {places:,}" if places < items else "the rules leave no room"
        return InfeasibleError(
            f"{forms} cannot hold all {items:,} items, as assembly.use_every_item asks: {why}",
            "ask for more forms or longer ones, loosen the upper bounds, or switch it off",
        )
    if batch.max_overlap is not None:
        initial_forms(replace(batch, max_overlap=None), budget, rng)
        return InfeasibleError(
            f"no {forms} meet the blueprint with assembly.max_overlap = {batch.max_overlap}",
            f"raise it to at least {max(_least_overlap(batch), batch.max_overlap + 1)}, or ask"
            " for fewer forms",
        )
    if batch.parts[0].name:
        return explain_parts(batch, _SECONDS_TO_EXPLAIN)
    limits = batch.item_use, batch.passage_use, np.flatnonzero(batch.exempt).tolist()
    return explain(batch.blueprint, batch.forms, *limits, _SECONDS_TO_EXPLAIN)
