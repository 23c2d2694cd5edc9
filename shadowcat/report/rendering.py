"""A page as HTML. Users' text reaches it escaped or as JSON, and never as code."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from shadowcat.report.assets import LIBRARY, SCRIPTS, STYLE, asset
from shadowcat.report.charts import MOST_COLOURS, Chart
from shadowcat.report.columns import page_columns, with_links
from shadowcat.report.page import Chapter, Page

ROWS_SHOWN = 15
_ROWS_UNPAGED = 30
"""A table of up to so many rows is shown whole."""
_ROWS_OF_WHOLE = 300
_ROWS_SERVED = 200
_ROWS_PRINTED = 200
"""A longer table prints only the rows on show, unless it is meant to be read whole."""
_PRINTED_OF_WHOLE = 2000


def render(
    page: Page,
    files: Sequence[str] = (),
    assets_at: str | None = None,
    template: Template | None = None,
    **values: Any,
) -> str:
    """One file that needs no other, with links to the `files` beside it.

    With `assets_at`, the page holds no script or style, and loads each `asset` from that address.
    A `template` that extends page.html may fill its blocks, from the `values`.
    """
    chapters = list(page.parts)
    if page.reading:
        table = pd.DataFrame(list(page.reading.items()), columns=["what", "as read"])
        chapters.append(Chapter("How the items were read", table=table))
    drawn = any(chapter.charts for chapter in chapters)
    scripts = [name for name in SCRIPTS if drawn or name != LIBRARY]
    allowed = {"script": "'self'", "style": "'self'"}
    if assets_at is None:
        allowed = {"script": " ".join(map(_hash, scripts)), "style": _hash(STYLE)}
    template = template or environment().get_template("page.html")
    return template.render(
        page=page,
        chapters=chapters,
        files=files,
        assets_at=assets_at,
        style=STYLE,
        scripts=scripts,
        allowed=allowed,
        **values,
    )


@cache
def environment() -> Environment:
    templates = Environment(
        loader=PackageLoader("shadowcat.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"asset": asset, "contents_of": _contents}
    templates.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "allow_nan": False,
        "default": _plain,
    }
    return templates


def _plain(value: Any) -> Any:
    """For JSON: a NumPy number, or a column."""
    return value.item() if hasattr(value, "item") else vars(value)


@cache
def _hash(name: str) -> str:
    """How a content security policy names a script or style that the page holds."""
    digest = hashlib.sha256(asset(name).encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _contents(chapter: Chapter, is_served: bool) -> dict[str, Any]:
    """What static/page.js needs. A table that several charts share is there once.

    A served page must work without scripts, so it starts with more of a long table's rows.
    """
    used = [chapter.table, *(chart.table for chart in chapter.charts)]
    tables = {id(table): table for table in used if table is not None}
    places = {key: at for at, key in enumerate(tables)}
    rows = 0 if chapter.table is None else len(chapter.table)
    beyond = _ROWS_OF_WHOLE if chapter.whole else _ROWS_UNPAGED
    printed = _PRINTED_OF_WHOLE if chapter.whole else _ROWS_PRINTED
    shown = rows if rows <= beyond else ROWS_SHOWN
    if is_served:
        shown = rows if chapter.whole else min(rows, _ROWS_SERVED)
    columns = [page_columns(table) for table in tables.values()]
    if chapter.links:
        columns[0] = with_links(columns[0], chapter.links)
    return {
        "tables": columns,
        "table": places.get(id(chapter.table)),
        "charts": [_described(chart, places[id(chart.table)]) for chart in chapter.charts],
        "choose": chapter.choose,
        "more": chapter.more,
        "shown": shown,
        "paging": {"rows": ROWS_SHOWN, "beyond": beyond, "printed": printed},
        "colours": MOST_COLOURS,
    }


def _described(chart: Chart, table: int) -> dict[str, Any]:
    named = [chart.x, *chart.hidden]
    for mark in chart.marks:
        named += [mark.x, mark.y, mark.by, mark.each, mark.only, mark.size, mark.text]
        named += [mark.y_error, *(mark.x_range or ()), *(mark.y_range or ())]
    if missing := [name for name in named if name and name not in chart.table]:
        raise KeyError(f"the table of the chart {chart.title!r} has no column {missing[0]!r}")
    return {
        "title": chart.title,
        "table": table,
        "x": chart.x,
        "marks": [asdict(mark) for mark in chart.marks],
        "axes": {"x": asdict(chart.x_axis), "y": asdict(chart.y_axis)},
        "guides": [asdict(guide) for guide in chart.guides],
        "hidden": list(chart.hidden),
        "size": chart.size,
    }
