"""What reports say of a design and its tests. Each sentence is derived here, and only here."""

import pandas as pd

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.ceiling import SPARE
from shadowcat.errors import listing
from shadowcat.simulation.tables import free_items_over_cap

MOST_NAMED = 12


def exposure_control(design: Design) -> str:
    """What limits an item's use."""
    settings = design.settings.exposure
    if not design.exposure.active:
        return "Exposure is not controlled."
    cap = f"The cap is {settings.max_rate:g}"
    cap += f", or an item's own in {settings.rate_column}" if settings.rate_column else ""
    if not design.exposure.has_ceiling:
        return f"{cap}. With exposure.ceiling = false, nothing guarantees it."
    return (
        f"{cap}. The ceiling lets an item be seen by the cap's share of the examinees so far, and"
        f" {SPARE} more."
    )


def over_cap_notes(design: Design, items: pd.DataFrame) -> list[str]:
    """Why some items passed the cap, though not every test needs them."""
    if not (over := free_items_over_cap(items)):
        return []
    named = listing(over, MOST_NAMED)
    if not design.exposure.has_ceiling:
        return [
            f"With the ceiling off, {named} passed the cap. Set exposure.ceiling = true to hold it"
            " wherever the blueprint allows."
        ]
    return [
        f"The blueprint leaves too few alternatives to keep {named} under the cap. shadowcat check"
        " names the content that is scarce."
    ]
