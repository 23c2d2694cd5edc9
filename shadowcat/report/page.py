"""One self-contained HTML page: headline facts, then sections of text, figures and tables."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 300


@dataclass(frozen=True)
class Chapter:
    """A section of a page."""

    title: str
    text: str = ""
    figures: Sequence[Figure] = ()
    table: pd.DataFrame | None = None


@dataclass(frozen=True)
class Page:
    title: str
    facts: dict[str, str]
    """Headline figures by label. The command line prints them too."""
    parts: Sequence[Chapter] = ()
    notes: Sequence[str] = ()
    """What the reader must not miss. The command line prints them too."""
    headline: pd.DataFrame | None = None
    """A short table for the command line to print."""
    reading: Mapping[str, str] = field(default_factory=dict)
    """How the items were read, with which the page ends."""


def render(page: Page) -> str:
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader("shadowcat.report"), autoescape=True)
    environment.filters |= {"image": _image, "cell": cell}
    return environment.get_template("page.html").render(page=page, most_rows=MOST_ROWS)


def cell(value: Any) -> str:
    """A value as a table shows it."""
    if isinstance(value, float):
        whole = value.is_integer() or abs(value) >= 1000
        return "" if math.isnan(value) else f"{value:,.0f}" if whole else f"{value:.3f}"
    return "" if value is None or value is pd.NA else str(value)


def _image(figure: Figure) -> str:
    """A figure as a data URL. As an image, nothing in its labels can act on the page."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    data = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "shadowcat"}):
        # savefig would draw the figure twice.
        FigureCanvasSVG(figure).print_svg(data, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(data.getvalue()).decode()
