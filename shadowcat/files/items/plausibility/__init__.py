"""Checks that the numbers in an item table's columns are plausible for the roles that they have."""

import numpy as np

from shadowcat.files.items.layout import Layout
from shadowcat.files.items.plausibility.parameters import ParameterChecks
from shadowcat.files.items.plausibility.steps import StepChecks


@np.errstate(all="ignore")  # infinite parameters are refused later, by row
def check_plausibility(layout: Layout) -> None:
    """Correct the layout where the numbers settle it, and ask where they do not.

    Each check assumes the likeliest answer to those before it, so that one message can ask all.
    """
    parameters = ParameterChecks(layout)
    parameters.second_location()
    if not parameters.has_location():
        return
    parameters.classical_statistics()
    parameters.packed_rows()
    parameters.rasch_items()
    parameters.several_slopes()
    parameters.asymptotes()
    parameters.scaling()
    steps = StepChecks(layout)
    steps.unnamed_location()
    steps.unnamed_steps()
    parameters.unnamed_parameters()
    parameters.dimension()
    steps.offsets()
    steps.cumulative_intercepts()
    steps.missing_codes()
    steps.padding()
    steps.unnamed_model()
