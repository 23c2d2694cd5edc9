"""What the numbers of an item table say against the plain reading of its header."""

from __future__ import annotations

import numpy as np

from shadowcat.files.ambiguities.parameters import Parameters
from shadowcat.files.ambiguities.steps import Steps
from shadowcat.files.doubts import Doubts
from shadowcat.files.layout import Layout


@np.errstate(all="ignore")  # infinite parameters are refused later, by row
def examine(layout: Layout, doubts: Doubts) -> None:
    """Correct the layout where the numbers settle it, and add to `doubts` where they do not.

    Each check goes on from the likeliest answer to those before it, so that one message asks all.
    """
    parameters = Parameters(layout, doubts)
    parameters.second_location()
    if not parameters.has_location():
        return
    parameters.classical_statistics()
    parameters.packed_rows()
    parameters.rasch_items()
    parameters.several_slopes()
    parameters.asymptotes()
    parameters.scaling()
    steps = Steps(layout, doubts)
    steps.unnamed_location()
    steps.unnamed_steps()
    parameters.unnamed_parameters()
    parameters.dimension()
    steps.offsets()
    steps.cumulative_intercepts()
    steps.missing_codes()
    steps.padding()
    steps.unnamed_model()
