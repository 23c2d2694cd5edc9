"""How parts that want the same items share them: by putting their losses in the same units."""

from dataclasses import replace

from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.initial_forms import mean_form
from shadowcat.assembly.layout import PartLayout
from shadowcat.assembly.part import Part


def balanced(batch: Batch, layout: PartLayout, budget: Budget) -> Batch:
    """The batch in which each part's loss is its shortfall from what it could reach alone."""
    if layout.is_comparable:
        return batch
    parts = []
    for part in batch.parts:
        mean = mean_form(alone(batch, part), budget)
        parts.append(part.relative_to(mean.bound if mean else 0.0))
    return replace(batch, parts=tuple(parts))


def alone(batch: Batch, part: Part) -> Batch:
    """The batch of just this part's forms, with the pool to themselves."""
    every_item = batch.use_every_item and len(batch.parts) == 1
    return replace(batch, parts=(part,), paths=(), use_every_item=every_item)
