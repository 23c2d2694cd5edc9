"""IRTPRO's -prm.txt: a line for each item, with its slopes first, and one for the group."""

from collections.abc import Sequence

import numpy as np

from shadowcat.errors import InputError
from shadowcat.files.programs.rows import Row, Rows, logistic_item, numbered, require, tabbed
from shadowcat.files.table import Table

_GROUP, _GUESSING, _GRADED, _NOMINAL = range(4)
_ROUNDING = 0.02


def read(lines: Sequence[str], name: str) -> Table | None:
    if not (split := tabbed(lines, r"[^\t]+\t *[1-9]\d?\t *[123]\t *\d+\t( *-?[\d.]+\t){2}")):
        return None
    rows = Rows(name, "IRTPRO")
    for line, cells in enumerate(split, 1):
        with rows.reading(line):
            if any(cells) and int(cells[2]) != _GROUP:
                dimensions, model, scores = map(int, cells[1:4])
                require(dimensions > 0 and scores > 1)
                item = _item(model, scores, dimensions, list(map(float, cells[4:])))
                rows[line] = {"id": cells[0], **item, "ncat": scores, "scaling": 1}
    return rows.table()


def _item(model: int, scores: int, dimensions: int, values: list[float]) -> Row:
    if model == _NOMINAL:
        return _partial_credit(scores, dimensions, values)
    require(model in (_GUESSING, _GRADED))
    slopes = values[:dimensions]
    own = scores - 1 + (model == _GUESSING)
    require(len(values) == dimensions + own * (2 if dimensions == 1 else 1))
    intercepts = values[dimensions : dimensions + scores - 1]
    if dimensions == 1:  # the thresholds follow, and show that the columns are what they seem
        thresholds = np.array(values[1 + own :][: scores - 1])
        require(np.allclose(-slopes[0] * thresholds, intercepts, _ROUNDING, _ROUNDING))
    return logistic_item(slopes, intercepts, values[dimensions + 1] if model == _GUESSING else None)


def _partial_credit(scores: int, dimensions: int, values: list[float]) -> Row:
    """The line ends in each score's slope, its intercept, the location, and the offsets."""
    slope = values[1]
    rises = np.diff(values[-3 * scores - 1 :][:scores])
    if dimensions > 1 or not np.allclose(rises, rises[0], _ROUNDING, _ROUNDING):
        raise InputError(
            "the item is of the nominal model, or of partial credit in several dimensions",
            "calibrate it as GP Credit, or give the items' slopes and intercepts as a table",
        )
    require(len(values) == 5 * scores + 3)
    location = values[-scores - 1]
    offsets = values[1 - scores :]
    return {"model": "GPC", "a": slope, **numbered("b", [location - each for each in offsets])}
