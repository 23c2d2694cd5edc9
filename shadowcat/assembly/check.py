"""The proof that a model's parts or panels can be built, for `shadowcat check`."""

from dataclasses import replace

import numpy as np

from shadowcat.assembly.batch import Batch
from shadowcat.assembly.budget import Budget
from shadowcat.assembly.initial_forms import initial_forms
from shadowcat.assembly.layout import PartLayout
from shadowcat.assembly.objectives import worst_total
from shadowcat.diagnosis.check import Check
from shadowcat.errors import counted, listing

_TIME_LIMIT = 60.0


def with_parts_proven(found: Check, layout: PartLayout) -> Check:
    """Build all the forms or panels, with no objective. Raises the conflict if there are none."""
    batch = Batch.of(layout)
    anything = worst_total("", np.zeros((len(layout.spec.pool), 1)), maximised=False)
    batch = replace(batch, parts=tuple(replace(part, objective=anything) for part in batch.parts))
    initial_forms(batch, Budget(_TIME_LIMIT), np.random.default_rng(0))
    if stages := layout.stages:
        built = f"{counted(batch.sets, 'panel')} ({stages.shape})"
        fact = {"Panels": f"{built} can be built, with {counted(len(stages.paths), 'path')} each"}
    else:
        names = listing((part.name for part in batch.parts), 12)
        fact = {"Parts": f"{counted(batch.forms, 'form')} can be built, of {names}"}
    return found.with_more(fact, layout.notes)
