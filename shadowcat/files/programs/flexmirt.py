"""flexMIRT's -prm.txt: a line for each item, with its slopes last, and one for each group."""

from collections.abc import Sequence

import numpy as np

from shadowcat.errors import InputError
from shadowcat.files.programs.rows import (
    Row,
    Rows,
    logistic_item,
    numbered,
    require,
    slope_columns,
    tabbed,
)
from shadowcat.files.table import Table

_GUESSING, _GRADED, _NOMINAL = 1, 2, 3
_TREND = 0


def read(lines: Sequence[str], name: str) -> Table | None:
    if not (split := tabbed(lines, r"1\t[^\t]+\t\d+\t\d+\t[123]\t\d+\t *-?\d")):
        return None
    rows = Rows(name, "flexMIRT")
    for line, cells in enumerate(split, 1):
        if cells[0] not in ("", "0"):
            with rows.reading(line):
                kind, group, dimensions, model, scores = map(int, cells[:1] + cells[2:6])
                require(kind == 1 and dimensions > 0 and scores > 1)
                item = _item(model, scores, dimensions, list(map(float, cells[6:])))
                item |= {"ncat": scores, "scaling": 1, "group": group}
                rows[line] = {"id": cells[1], **item}
    return rows.table()


def _item(model: int, scores: int, dimensions: int, values: list[float]) -> Row:
    if model == _NOMINAL:
        return _partial_credit(scores, dimensions, values)
    require(model in (_GUESSING, _GRADED))
    require(len(values) == dimensions + (2 if model == _GUESSING else scores - 1))
    logit = values.pop(0) if model == _GUESSING else None
    return logistic_item(values[-dimensions:], values[:-dimensions], logit)


def _partial_credit(scores: int, dimensions: int, values: list[float]) -> Row:
    """The nominal model is one of partial credit if its scoring function is a straight line."""
    top = scores - 1
    scoring = values[1:scores]
    slopes = values[scores : scores + dimensions]
    if values[0] != _TREND or any(scoring[1:]) or values[scores + dimensions] != _TREND:
        raise InputError(
            "the item is of the nominal model, or its contrasts are not trends",
            "calibrate it as GPC with trend contrasts, or give the items' steps as a table",
        )
    contrasts = np.array(values[scores + dimensions + 1 :])
    require(len(contrasts) == top)
    score = np.arange(1, scores)
    waves = np.sin(np.pi * np.outer(score, np.arange(1, top)) / top)
    intercepts = score * contrasts[0] + waves @ contrasts[1:]
    columns = slope_columns([scoring[0] * slope for slope in slopes])
    return {"model": "GPC", **columns, "d0": 0, **numbered("d", intercepts.tolist())}
