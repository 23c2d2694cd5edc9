"""Charts, which the browser draws. A chart is a table, and says what goes on each axis.

    Chart("Error by ability", table, "theta", [Mark("line", "rmse"), Mark("points", "rmse")])

A column of numbers or of times makes a scale, and any other a row of labels in the order of first
appearance. Pointing at a mark shows its whole row, and the table itself stands under the chart.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

Colour = Literal["blue", "orange", "green", "red", "grey", "pale", "ink"]
MOST_COLOURS = 8
"""More series than this are all drawn alike, and told apart by pointing at them."""
_MOST_BINS = 50


@dataclass(frozen=True)
class Mark:
    """One layer of a chart. Rows that lack one of its values are left out."""

    kind: Literal["line", "steps", "area", "points", "bars", "cells", "segments", "text"]
    y: str
    label: str = ""
    """Its name in the legend."""
    _: KW_ONLY
    x: str = ""
    """In place of the chart's."""
    x_range: tuple[str, str] | None = None
    y_range: tuple[str, str] | None = None
    """Two columns: the error bars of points, the band of a line, the ends of bars or segments."""
    y_error: str = ""
    """In place of `y_range`: this column, either side of y."""
    by: str = ""
    """Each value of this column is a series, with a colour and a name in the legend."""
    each: str = ""
    """Each value of this column has a line of its own, in the same colour."""
    only: str = ""
    """A column that is true in the rows to draw."""
    size: str = ""
    """Sets the area of points, the width of segments, or the shade of cells."""
    text: str = ""
    """The column that is written at the mark."""
    colour: Colour = "blue"
    dashed: bool = False
    """A dashed line, or hollow points."""


@dataclass(frozen=True)
class Guide:
    """A dashed line across a chart, such as a limit."""

    value: float
    label: str = ""
    axis: Literal["x", "y"] = "y"
    colour: Colour = "grey"


@dataclass(frozen=True)
class Axis:
    label: str = ""
    """By default, the name of the column."""
    low: float | None = None
    high: float | None = None
    """The scale's ends, by default those of the data. Marks beyond them are cut off.

    For times on the x axis, they are milliseconds since 1970, and can only widen the scale.
    """
    log: bool = False
    hidden: bool = False


_PLAIN = Axis()


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    table: pd.DataFrame
    x: str
    marks: Sequence[Mark]
    x_axis: Axis = _PLAIN
    y_axis: Axis = _PLAIN
    guides: Sequence[Guide] = ()
    hidden: Sequence[str] = ()
    """Columns that serve only to place marks, and that the reader is not shown."""
    size: Literal["small", "half", "full"] = "half"
    """How much of a wide page it asks for."""


def joined(y: str, label: str = "", by: str = "", colour: Colour = "blue") -> list[Mark]:
    """Points, and a line through them."""
    return [Mark(kind, y, label, by=by, colour=colour) for kind in ("line", "points")]


def curves(across: ArrayLike, x: str, names: ArrayLike, by: str, **ys: ArrayLike) -> pd.DataFrame:
    """A table of curves. Each of `ys` has a row for each name, and a column for each x."""
    places = np.asarray(across)
    labels = np.asarray(names)
    table = {by: np.repeat(labels, len(places)), x: np.tile(places, len(labels))}
    return pd.DataFrame(table | {name: np.ravel(values) for name, values in ys.items()})


def histogram(
    title: str,
    values: ArrayLike,
    what: str,
    counted: str,
    step: float = 0,
    guides: Sequence[Guide] = (),
) -> Chart:
    """If the values are whole, or rounded to a `step`, each bin holds equally many of those."""
    numbers = np.asarray(values, float)
    numbers = numbers[np.isfinite(numbers)]
    if not step and (numbers == numbers.round()).all():
        step = 1
    if step and len(numbers):
        width = step * max(np.ceil(np.ptp(numbers) / step / _MOST_BINS), 1)
        edges = np.arange(numbers.min() - step / 2, numbers.max() + width, width)
    else:
        step = 0
        edges = np.histogram_bin_edges(numbers, int(np.clip(len(numbers) ** 0.5, 5, _MOST_BINS)))
    table = pd.DataFrame(
        {
            "from": edges[:-1] + step / 2,
            "to": edges[1:] - step / 2,
            counted: np.histogram(numbers, edges)[0],
            "left": edges[:-1],
            "right": edges[1:],
        }
    )
    bars = Mark("bars", counted, x_range=("left", "right"))
    axis = Axis(what)
    if 0 < len(table) < 6 and step:  # or a lone bar would fill the chart
        axis = Axis(what, max(edges[0] - 3 * step, min(edges[0], -step / 2)), edges[-1] + 3 * step)
    return Chart(title, table, "from", [bars], axis, guides=guides, hidden=("left", "right"))
