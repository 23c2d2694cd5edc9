"""A first valid set of forms, or the reason why there is none."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.joint import JointModel
from shadowcat.diagnosis.conflicts import explain
from shadowcat.errors import InfeasibleError, ShadowcatError, TimeLimitError, counted
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.reshaping import with_rows
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import ANY_GAP, Status

_GREEDY_GAP = 0.15
_MOST_CUT_ROUNDS = 60
_SECONDS_TO_EXPLAIN = 8.0


class MeanForm(NamedTuple):
    """The optimum of a batch's linear relaxation, in which one fractional form stands for all."""

    bound: float
    """No set of forms has a lower loss."""
    shares: Floats
    """The share of the forms that each column should be in."""
    reduced_costs: Floats
    """Near 0 or above for the columns that good forms hold."""


def mean_form(batch: Batch, budget: Budget) -> MeanForm | None:
    """None if the relaxation is infeasible, which all but proves that the batch is."""
    objective = batch.objective
    columns = batch.programme.columns.integers
    for _ in range(_MOST_CUT_ROUNDS):
        programme = JointModel(batch, 0, batch.no_forms, unbuilt=batch.forms).programme
        if (optimum := LinearRelaxation(programme).best(programme.costs)) is None:
            return None
        shares = optimum.x[columns]
        totals = (shares @ batch.features[columns])[None]
        slopes, offsets = objective.cuts()
        error = objective.pieces(totals).max() - (slopes @ totals[0] + offsets).max()
        done = error <= 1e-4 * max(abs(optimum.value), objective.scale)
        if done or budget.remaining < 0.8 * budget.time_limit or not objective.add_cuts(totals):
            break
    assert optimum is not None
    bound = -optimum.value if abs(optimum.value) > 1e-9 * objective.scale else 0.0
    return MeanForm(bound, shares, optimum.reduced_costs[columns])


def initial_forms(batch: Batch, budget: Budget, rng: np.random.Generator) -> tuple[Bools, MeanForm]:
    """Valid forms that roughly follow the mean form, built one at a time.

    When the next cannot be built, it is solved together with 1, 3, 7, ... of those before it.
    """
    crowded = _least_overlap(batch) > (batch.max_overlap or math.inf)
    if crowded or (mean := mean_form(batch, budget)) is None:
        raise _conflict(batch, budget, rng)
    forms = batch.no_forms
    while len(forms) < batch.forms:
        greedy = budget.remaining and not batch.use_every_item
        new = _greedy_form(batch, forms, mean, budget, rng) if greedy else None
        rebuilt = 0
        while new is None:
            if not budget.remaining:
                raise TimeLimitError(
                    f"in {budget.time_limit:g} s, {len(forms)} of {counted(batch.forms, 'form')}"
                    " could be built, and the rest were not proven impossible",
                    "raise --time-limit, ask for fewer forms, or loosen the limits on use and"
                    " overlap",
                )
            forms = forms[rng.permutation(len(forms))]
            fixed = forms[: max(len(forms) - rebuilt, 0)]
            count = len(forms) + 1 - len(fixed)
            joint = JointModel(batch, count, fixed, unbuilt=batch.forms - len(forms) - 1)
            costs = np.zeros(joint.programme.width)
            seconds = budget.remaining / (4 if len(fixed) else 1)
            found = solve_integer(joint.programme, costs, gap=ANY_GAP, time_limit=seconds)
            if found.status is Status.INFEASIBLE and not len(fixed):
                raise _conflict(batch, budget, rng)
            if found.x is not None:
                forms = fixed
                new = joint.forms(found.x)
            rebuilt = 2 * rebuilt + 1
        forms = np.vstack([forms, new])
    return forms, mean


def _greedy_form(
    batch: Batch, forms: Bools, mean: MeanForm, budget: Budget, rng: np.random.Generator
) -> Bools | None:
    """One more form, of the items that are furthest behind their shares in the mean form."""
    programme = batch.programme
    if batch.max_overlap is not None:
        rows = np.zeros((len(forms), programme.width))
        rows[:, batch.columns] = forms & batch.counts_as_overlap
        programme = with_rows(programme, rows, (-1, batch.max_overlap))
    use = forms.sum(axis=0)
    search = Search(programme, _GREEDY_GAP, budget.remaining / 4, strict=True)
    search.forbid(np.flatnonzero(use >= batch.max_use))
    behind = (mean.shares * batch.forms - use).clip(0, 1)[batch.is_item]
    found = search.best(behind + 0.3 * rng.random(len(behind)))
    return None if found.x is None else found.x[None, batch.columns] > 0.5


def _least_overlap(batch: Batch) -> int:
    """What some two forms must share, even if all the items are used equally often."""
    items = int((batch.counts_as_overlap & (batch.max_use > 0)).sum())
    places = batch.blueprint.lengths[0] - int((batch.exempt & batch.is_item).sum())
    if batch.forms < 2 or not items or places <= 0:
        return 0
    use, more = divmod(places * batch.forms, items)
    return math.ceil((items * math.comb(use, 2) + more * use) / math.comb(batch.forms, 2))


def _conflict(batch: Batch, budget: Budget, rng: np.random.Generator) -> ShadowcatError:
    """Blame the limit without which the batch is feasible, or else the blueprint."""
    forms = counted(batch.forms, "form")
    if batch.use_every_item:
        initial_forms(replace(batch, use_every_item=False), budget, rng)
        items = int(batch.min_use.sum())
        anchors = int((batch.is_required & batch.is_item).sum())
        places = batch.forms * (batch.blueprint.lengths[1] - anchors) + anchors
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
    limits = batch.item_use, batch.passage_use, np.flatnonzero(batch.exempt).tolist()
    return explain(batch.blueprint, batch.forms, *limits, _SECONDS_TO_EXPLAIN)
