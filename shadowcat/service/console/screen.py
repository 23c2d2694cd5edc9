"""A page of the console: a report's `Page` with menus and a form, and the links between them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from importlib import resources
from typing import Any
from urllib.parse import urlencode

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader

from shadowcat.errors import MOST_SHOWN, Problem
from shadowcat.report import assets, rendering
from shadowcat.report.page import Chapter, Page
from shadowcat.service.messages import Key

CONSOLE = "/console"
STATIC = f"{CONSOLE}/static/"
_OWN_ASSETS = ("console.css", "console.js")
ASSETS = (assets.STYLE, *assets.SCRIPTS, *_OWN_ASSETS)


@dataclass(frozen=True, eq=False)
class Screen:
    page: Page
    form: str = ""
    """The macro of templates/forms.html that stands above the chapters."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """Its arguments."""
    test: str | None = None
    """The test whose tabs the page has."""


def url(page: str = "", **query: object) -> str:
    """Ids go in the query, since a browser would change a path that holds `..` or a slash."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{CONSOLE}/{page}?{given}".removesuffix("?")


def linked(chapter: Chapter, test: str | None = None) -> Chapter:
    """With each test, examinee, session and item of its table leading to its own page."""
    if (table := chapter.table) is None:
        return chapter
    links = {
        name: [url(name, **{name: value}) if value else "" for value in table[name]]
        for name in ("test", "examinee", "session")
        if name in table
    }
    if "item" in table:
        tests = table.get("test", [test] * len(table))
        pairs = zip(tests, table["item"], strict=True)
        links["item"] = [url("item", test=name, item=item) for name, item in pairs]
    return replace(chapter, links=links | dict(chapter.links))


def times(values: Iterable[float] | Iterable[datetime | None]) -> pd.DatetimeIndex:
    """A column of times, from seconds since 1970 or from datetimes."""
    seconds = [each.timestamp() if isinstance(each, datetime) else each for each in values]
    return pd.DatetimeIndex(pd.to_datetime(pd.Series(seconds, dtype=float), unit="s")).floor("s")


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def static_text(name: str) -> str:
    """One of the `ASSETS`."""
    if name in _OWN_ASSETS:
        return (resources.files("shadowcat.service.console") / "static" / name).read_text("utf-8")
    return assets.asset(name)


@cache
def templates() -> Environment:
    reports = rendering.environment()
    own = PackageLoader("shadowcat.service.console")
    environment = reports.overlay(loader=ChoiceLoader([own, PackageLoader("shadowcat.report")]))
    environment.globals = reports.globals | {"url": url}
    return environment


def html(
    screen: Screen, here: str, key: Key | None, token: str, notice: str, problems: Sequence[Problem]
) -> str:
    """At the path `here`, for whoever has signed in with the `key`. Forms send the `token`."""
    return rendering.render(
        screen.page,
        assets_at=STATIC,
        template=templates().get_template("console.html"),
        screen=screen,
        here=here,
        key=key,
        token=token,
        notice=notice,
        problems=problems[:MOST_SHOWN],
    )
