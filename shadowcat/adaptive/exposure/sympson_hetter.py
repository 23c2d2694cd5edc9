"""Sympson and Hetter's (1985) control parameters, as a table that is read and written."""

from typing import Any

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import InputError, Problems, listing
from shadowcat.files.table import Table


def _headers(segments: int) -> list[str]:
    return [f"probability_{at + 1}" for at in range(segments)] if segments > 1 else ["probability"]


def _units(blueprint: Blueprint) -> list[str]:
    columns = blueprint.columns
    return ["item" if columns.is_item(column) else "stimulus" for column in range(len(columns))]


def probability_table(blueprint: Blueprint, probabilities: Floats) -> dict[str, Any]:
    """The table's columns, by their headers."""
    columns = dict(zip(_headers(len(probabilities)), probabilities, strict=True))
    return {"item": blueprint.columns.ids, "what": _units(blueprint), **columns}


def read_probabilities(table: Table, blueprint: Blueprint, segments: int) -> Floats:
    """Segments × columns."""
    problems = Problems()
    keys = [table.require(name.upper()) for name in _headers(segments)]
    values = np.array([table.numbers(key, problems) for key in keys])
    for at in np.flatnonzero(~((values >= 0) & (values <= 1)).all(axis=0)).tolist():
        cause, fix = "a probability is missing or not from 0 to 1", "give one in that range"
        problems.add(cause, fix, table.name, table.lines[at])
    problems.raise_any()
    units = ["stimulus" if what.lower() == "stimulus" else "item" for what in table.text("WHAT")]
    names = zip(table.text(table.require("ITEM", "ID")), units, strict=True)
    row_of = {name: at for at, name in enumerate(names)}
    wanted = list(zip(blueprint.columns.ids, _units(blueprint), strict=True))
    if lacking := [name for name, unit in wanted if (name, unit) not in row_of]:
        raise InputError(
            f"there is no row for {listing(lacking)}",
            "fit the parameters again: simulate without exposure.parameters",
            table.name,
        )
    return values[:, [row_of[name] for name in wanted]]
