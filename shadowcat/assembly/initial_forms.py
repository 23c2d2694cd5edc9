"""A first valid set of forms, or the reason why there is none."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.joint import Joint
from shadowcat.diagnosis.conflicts import explain
from shadowcat.errors import InfeasibleError, ShadowcatError, TimeLimitError, counted
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.reshaping import with_rows
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import ANY_GAP, Status

_ROUGH = 0.15
_MOST_CUTS = 60
_EXPLAINING = 8.0
"""Seconds for naming the rules at fault."""


class Guide(NamedTuple):
    """What the mean form, made of fractions, says about a batch."""

    bound: float
    """No set of forms has a lower loss."""
    shares: Floats
    """The share of the forms that each column should be in."""
    merits: Floats
    """Each column's reduced cost: near 0 or above for those worth having."""


def guide(batch: Batch, watch: Budget) -> Guide | None:
    """None proves, or all but proves, that the batch is impossible."""
    objective, size = batch.objective, batch.programme.integers
    for _ in range(_MOST_CUTS):
        programme = Joint(batch, 0, batch.no_forms, rest=batch.forms).programme
        mean = LinearRelaxation(programme).best(programme.costs)
        if mean is None:
            return None
        totals = (mean.x[:size] @ batch.features[:size])[None]
        slopes, offsets = objective.planes()
        error = objective.pieces(totals).max() - (slopes @ totals[0] + offsets).max()
        settled = error <= 1e-4 * max(abs(mean.value), objective.scale)
        if settled or watch.left < 0.8 * watch.time_limit or not objective.refine(totals):
            break
    assert mean is not None
    bound = -mean.value if abs(mean.value) > 1e-9 * objective.scale else 0.0
    return Guide(bound, mean.x[:size], mean.reduced_costs[:size])


def first_forms(batch: Batch, watch: Budget, rng: np.random.Generator) -> tuple[Bools, Guide]:
    """Valid forms that roughly follow the mean form."""
    found = _attempt(batch, watch, rng)
    if found is None:
        raise _conflict(batch, watch, rng)
    return found


def _attempt(batch: Batch, watch: Budget, rng: np.random.Generator) -> tuple[Bools, Guide] | None:
    """Forms one at a time. When one cannot be built, ever more of the others are built with it."""
    crowded = _least_overlap(batch) > (batch.max_overlap or math.inf)
    if crowded or (mean := guide(batch, watch)) is None:
        return None
    forms = batch.no_forms
    while len(forms) < batch.forms:
        greedy = watch.left and not batch.use_every_item
        new, count = _next_form(batch, forms, mean, watch, rng) if greedy else None, 1
        while new is None:
            if not watch.left:
                raise _too_slow(batch, watch, len(forms))
            forms = forms[rng.permutation(len(forms))]
            held = forms[: max(len(forms) + 1 - count, 0)]
            status, new = _jointly(batch, len(forms) + 1 - len(held), held, watch)
            if status is Status.INFEASIBLE and not len(held):
                return None
            forms, count = forms if new is None else held, 2 * count
        forms = np.vstack([forms, new])
    return forms, mean


def _next_form(
    batch: Batch, forms: Bools, mean: Guide, watch: Budget, rng: np.random.Generator
) -> Bools | None:
    programme, use = batch.programme, forms.sum(axis=0)
    if batch.max_overlap is not None:
        shortfalls = programme.width - programme.integers
        rows = np.pad(forms & batch.counted, ((0, 0), (0, shortfalls))).astype(float)
        programme = with_rows(programme, rows, (-1, batch.max_overlap))
    search = Search(programme, _ROUGH, watch.left / 4, strict=True)
    search.forbid(np.flatnonzero(use >= batch.most_use))
    owed = (mean.shares * batch.forms - use).clip(0, 1)[: programme.items]
    found = search.best(owed + 0.3 * rng.random(len(owed)))
    return None if found.x is None else found.x[None, : programme.integers] > 0.5


def _jointly(batch: Batch, count: int, held: Bools, watch: Budget) -> tuple[Status, Bools | None]:
    joint = Joint(batch, count, held, rest=batch.forms - len(held) - count)
    costs, seconds = np.zeros(joint.programme.width), watch.left / (4 if len(held) else 1)
    found = solve_integer(joint.programme, costs, gap=ANY_GAP, time_limit=seconds)
    return found.status, None if found.x is None else joint.forms(found.x)


def _least_overlap(batch: Batch) -> int:
    """What some two forms must share, even if all the items are used equally often."""
    items = int((batch.counted & (batch.most_use > 0)).sum())
    places = batch.blueprint.lengths[0] - int((batch.exempt & batch.is_item).sum())
    if batch.forms < 2 or not items or places <= 0:
        return 0
    use, more = divmod(places * batch.forms, items)
    return math.ceil((items * math.comb(use, 2) + more * use) / math.comb(batch.forms, 2))


def _conflict(batch: Batch, watch: Budget, rng: np.random.Generator) -> ShadowcatError:
    """Blame the limit whose lifting makes the batch possible, or else the blueprint."""
    forms = counted(batch.forms, "form")
    if batch.use_every_item:
        first_forms(replace(batch, use_every_item=False), watch, rng)
        items, longest = int(batch.least_use.sum()), batch.blueprint.lengths[1]
        anchors = int((batch.programme.lower[: batch.programme.items] > 0).sum())
        places = batch.forms * (longest - anchors) + anchors
        why = f"they have room for {places:,}" if places < items else "the rules leave no room"
        return InfeasibleError(
            f"{forms} cannot hold all {items:,} items, as assembly.use_every_item asks: {why}",
            "ask for more forms or longer ones, loosen the upper bounds, or switch it off",
        )
    if batch.max_overlap is not None:
        first_forms(replace(batch, max_overlap=None), watch, rng)
        return InfeasibleError(
            f"no {forms} meet the blueprint with assembly.max_overlap = {batch.max_overlap}",
            f"raise it to at least {max(_least_overlap(batch), batch.max_overlap + 1)}, or ask"
            " for fewer forms",
        )
    limits, exempt = (batch.item_use, batch.stimulus_use), np.flatnonzero(batch.exempt).tolist()
    return explain(batch.blueprint, batch.forms, *limits, exempt, _EXPLAINING)


def _too_slow(batch: Batch, watch: Budget, built: int) -> TimeLimitError:
    return TimeLimitError(
        f"in {watch.time_limit:g} s, {built} of {counted(batch.forms, 'form')} could be built,"
        " and the rest were not proven impossible",
        "raise --time-limit, ask for fewer forms, or loosen the limits on use and overlap",
    )
