"""Sympson and Hetter's (1985) control parameters, as a table."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shadowcat.adaptive.design import Design


def column_names(segments: int) -> list[str]:
    return [f"probability_{at + 1}" for at in range(segments)] if segments > 1 else ["probability"]


def table(design: Design) -> dict[str, pd.DataFrame]:
    """The design's parameters under the name that they are saved by; nothing if it has none."""
    fixed, blueprint = design.exposure.fixed, design.blueprint
    if fixed is None:
        return {}
    units = np.where(np.arange(len(blueprint.ids)) < len(design.pool), "item", "stimulus")
    columns = dict(zip(column_names(len(fixed)), fixed, strict=True))
    return {"sympson_hetter": pd.DataFrame({"item": blueprint.ids, "what": units, **columns})}
