"""The calendar.csv of a rotation, read as windows."""

from datetime import tzinfo
from pathlib import Path

from pydantic import ValidationError

from shadowcat.errors import InputError, Problems, suggest
from shadowcat.files.dates import date_columns, moment
from shadowcat.files.reading import read_table
from shadowcat.files.table import Table
from shadowcat.model.core import Model, load
from shadowcat.service import calendar
from shadowcat.service.messages import LONGEST_NAME, Window


def read_calendar(
    path: Path, zone: tzinfo, window: str | None = None
) -> tuple[list[Window], list[Model]]:
    """The windows, and the models of their pools, which lie beside the file as `pool-N`.

    With a `window`, only its rows are taken, and without their dates.
    """
    table = _chosen(read_table(path, {"WINDOW", "SITE", "POOL", "START", "END"}), window)
    problems = Problems()
    dates = {} if window else date_columns(table, ("START", "END"), problems)
    problems.raise_any()
    sites = table.names("SITE")
    starts, ends = (dates.get(key, [""] * len(table)) for key in ("START", "END"))
    pools = table.text(table.require("POOL"))
    models: dict[str, Model | None] = {}
    rows = []
    for at, (pool, line) in enumerate(zip(pools, table.lines, strict=True)):
        with problems.gather(table.name, line):
            if pool not in models:
                models[pool] = None  # so that a pool that fails to load is reported once
                models[pool] = _model(path.parent, table.number(pool), pool)
            if model := models[pool]:
                rows.append(_window(sites[at], starts[at], ends[at], model.name, zone))
    problems.raise_any()
    found = [model for model in models.values() if model]
    if len({model.name for model in found}) < len(found):
        raise InputError("two pools have the same name", "give each model its own", table.name)
    calendar.check(rows, table.name, table.lines)
    return rows, found


def _chosen(table: Table, window: str | None) -> Table:
    labels = table.names("WINDOW")
    if not len(table):
        raise InputError("the table has no rows", "give a row for each window", table.name)
    if window is None:
        if len(set(labels)) > 1 and not table.find("START", "END"):
            raise InputError(
                "the windows have no dates",
                "add the columns start and end, or put one in force now with --window",
                table.name,
            )
        return table
    if window not in labels:
        fix = suggest(window, dict.fromkeys(table.names(table.require("WINDOW"))))
        raise InputError(f"there is no window {window!r}", fix, table.name)
    return table.take([at for at, label in enumerate(labels) if label == window])


def _model(beside: Path, number: float | None, cell: str) -> Model:
    folder = beside / f"pool-{number or 0:g}"
    if not folder.is_dir():
        raise InputError(
            f"the pool is {cell[:40]!r}, and no such pool's folder is beside the table",
            "keep the table with the folders pool-1, pool-2, ... that shadowcat rotate wrote",
        )
    model = load(folder)
    model.fitted_design()
    return model


def _window(site: str, start: str, end: str, test: str, zone: tzinfo) -> Window:
    try:
        opens, closes = moment(start, zone, 0), moment(end, zone, 1)
        return Window(start=opens, end=closes, site=site or None, test=test)
    except ValidationError:
        raise InputError(
            "the name of the site or the pool cannot be used",
            f"keep it to one line of at most {LONGEST_NAME} characters",
        ) from None
