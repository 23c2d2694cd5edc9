"""The item tables of a pool together: their rows chosen, read, and merged where they repeat."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from shadowcat.arrays import Bools, Ints
from shadowcat.blueprint.conditions import Scope
from shadowcat.errors import MOST_ALIKE, InputError, Problems, counted, listing, suggest
from shadowcat.files.ids import id_header
from shadowcat.files.item_models import MODELS
from shadowcat.files.items.additions import recalibrated_rows, with_recalibrations
from shadowcat.files.items.ambiguities import Ambiguities
from shadowcat.files.items.identifiers import attribute_ids, resolve_ids
from shadowcat.files.items.layout import Layout
from shadowcat.files.items.parameters import MOST_DIMENSIONS, ItemRows, bank_of
from shadowcat.files.items.plausibility import check_plausibility
from shadowcat.files.items.roles import assign_roles
from shadowcat.files.items.standard_errors import aligned, error_headers, read_errors
from shadowcat.files.pool_settings import LOCATIONS, PARAMETERS, SLOPES, PoolSettings
from shadowcat.files.table import Table
from shadowcat.irt.attributes import Attribute, column_key, stacked
from shadowcat.irt.bank import Bank
from shadowcat.irt.reading import Reading, TableReading

MOST_ITEMS = 200_000


class ItemTables:
    """The chosen rows are numbered through all the tables, and an item may have several.

    `attributes` is the table of further attributes, which `pool.where` sees too.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        attributes: Table | None,
        settings: PoolSettings,
        section: str | None,
        problems: Problems,
    ) -> None:
        _check_tables(tables, attributes, settings, section)
        self._tables = tables
        self._settings = settings
        self._problems = problems
        headers = [_id_header(table, settings) for table in tables]
        names = _names(tables, headers)
        kept = _chosen(tables, headers, names, attributes, settings)
        self._kept = np.flatnonzero(kept)
        edges = np.cumsum([len(table) for table in tables])
        self._kept_by_table = [np.flatnonzero(part).tolist() for part in np.split(kept, edges[:-1])]
        self._ambiguities = Ambiguities(settings.columns, section)
        self.layouts = []
        for table, header, rows in zip(tables, headers, self._kept_by_table, strict=True):
            if rows:
                table = table if len(rows) == len(table) else table.take(rows)
                self.layouts.append(_inferred(Layout(table, settings, self._ambiguities), header))
        _ask_about_blank_rows(self.layouts)
        self._row_ids = self._ids(names)
        self._ambiguities.raise_any()
        self.left_out = frozenset(names if settings.where else ()).difference(self._row_ids)
        self.dimensions = _dimensions(self.layouts, settings)
        self._parts = self._read()
        self._recalibrated = recalibrated_rows(tables)[kept]
        self.first_rows, self.item_of_row = self._merged()
        self.ids = tuple(self._row_ids[at] for at in self.first_rows.tolist())

    def _ids(self, names: list[str]) -> list[str]:
        ids: list[str] = []
        for layout in self.layouts:
            key = column_key(layout.roles["id"][0]) if layout.has("id") else None
            numbers = [names[at] for at in self._kept[len(ids) : len(ids) + len(layout.table)]]
            ids += layout.table.ids(key, self._problems, repeats=True) if key else numbers
        return ids

    def _read(self) -> list[ItemRows] | None:
        """None if there are no parameters, or not all could be read."""
        measured = [layout.has(*LOCATIONS) for layout in self.layouts]
        if not any(measured):
            return None
        if not all(measured):
            raise InputError(
                "the table has no item parameters, though another of pool.items has",
                "give it parameters; if it holds more attributes, name it as pool.attributes",
                self.layouts[measured.index(False)].table.name,
            )
        parts = [ItemRows(layout, self.dimensions, self._problems) for layout in self.layouts]
        self._check_scaling(parts)
        return parts if sum(len(part.items) for part in parts) == len(self._row_ids) else None

    def _check_scaling(self, parts: list[ItemRows]) -> None:
        stated = self._settings.scaling
        used = {scaling for part in parts for scaling in part.scalings}
        unused = used and all(abs(scaling - stated) > 0.01 for scaling in used)
        if self._settings.has_scaling and unused and not self._settings.partial:
            raise InputError(
                f"pool.scaling is {stated:g}, and the file gives its items the constant"
                f" {listing(f'{scaling:g}' for scaling in sorted(used))}",
                "take pool.scaling out of the model file",
                parts[0].layout.table.name,
            )

    def _merged(self) -> tuple[Ints, Ints]:
        """Each item's first row, or its last recalibrated one; and each row's item."""
        first: dict[str, int] = {}
        origins = np.array([first.setdefault(name, at) for at, name in enumerate(self._row_ids)])
        rows, item_of_row = np.unique(origins, return_inverse=True)
        np.maximum.at(rows, item_of_row[self._recalibrated], np.flatnonzero(self._recalibrated))
        origins = rows[item_of_row]
        files = np.repeat(np.arange(len(self._tables)), list(map(len, self._kept_by_table)))
        replaced = self._recalibrated[origins] & (files != files[origins])
        repeats = np.flatnonzero((origins != np.arange(len(origins))) & ~replaced).tolist()
        tables = [layout.table for layout in self.layouts] if repeats else []
        places = [(table.name, line) for table in tables for line in table.lines]
        contents: list[object] = [row for t in tables for row in zip(*t.columns, strict=True)]
        if self._parts:
            contents = [item for part in self._parts for item in part.items]
        elif self.layouts[0].has(*LOCATIONS):
            repeats = []  # rows that could not be read cannot be compared
        differing = [at for at in repeats if not _is_same(contents[at], contents[origins[at]])]
        for at in differing[:MOST_ALIKE]:
            file, line = places[origins[at]]
            where = f"row {line}" + f" of {file}" * (file != places[at][0])
            self._problems.add(
                f"the id {self._row_ids[at]!r} is already used in {where}, with other"
                f" {'parameters' if self._parts else 'cells'}",
                "give each item its own id, name the column that has those as pool.columns.id, or"
                " choose one version of the item with pool.where",
                *places[at],
            )
        return rows, item_of_row

    def bank(self, errors: Table | None) -> Bank | None:
        """The parameters, which know their standard errors if the tables give any."""
        if self._parts is None:
            return None
        bank = bank_of([item for part in self._parts for item in part.items])
        with self._problems.gather():
            bank = replace(bank, errors=read_errors(self._parts, self._error_tables(errors), bank))
        return bank if len(self.first_rows) == len(bank) else bank.take(self.first_rows)

    def _error_tables(self, errors: Table | None) -> list[Table | None]:
        if errors is None:
            return [None] * len(self.layouts)
        served = [read for read in self.reading(errors).tables if not read.own_errors]
        table = aligned(errors, served, self._settings.columns.id)
        rows = iter(range(len(table)))
        return [
            None if self._has_own_errors(each) else table.take([*islice(rows, len(each.table))])
            for each in self.layouts
        ]

    def _has_own_errors(self, layout: Layout) -> bool:
        """Whether a table was added with its errors, so that `pool.standard_errors` need not be."""
        is_first = bool(self._kept_by_table[0]) and layout is self.layouts[0]
        return not is_first and bool(error_headers(layout))

    def attributes(self) -> dict[str, Attribute]:
        """Every column. One that differs between an item's repeats cannot be used by rules."""
        each = [layout.table.attributes() for layout in self.layouts]
        for at, part in enumerate(self._parts or ()):
            each[at] = part.positional_attributes() | each[at]
        columns = stacked(each, [len(layout.table) for layout in self.layouts])
        return {key: self.per_item(column) for key, column in columns.items()}

    def per_item(self, column: Attribute) -> Attribute:
        """A column with a cell for each row, as one with a cell for each item."""
        if len(self.first_rows) == len(self.item_of_row):
            return column
        chosen = self.first_rows.copy()
        conflicts = []
        values = column.cells if column.numbers is None else column.numbers.tolist()
        for row, item in enumerate(self.item_of_row.tolist()):
            if not column.cells[chosen[item]]:
                chosen[item] = row
            elif self._recalibrated[chosen[item]]:
                continue
            elif column.cells[row] and not _is_same(values[row], values[chosen[item]]):
                conflicts.append(item)
        chosen[conflicts] = -1
        names = tuple(dict.fromkeys(self.ids[item] for item in conflicts))
        return replace(column.take(chosen), conflicts=names)

    def reading(self, errors: Table | None) -> Reading:
        layouts = iter(self.layouts)
        ids = iter(self._row_ids)
        tables = []
        for table, rows in zip(self._tables, self._kept_by_table, strict=True):
            layout = next(layouts) if rows else Layout(table, self._settings, self._ambiguities)
            own = self._has_own_errors(layout)
            marked = list(error_headers(layout, None if own else errors).values())
            read = {row: next(ids) for row in rows}
            origin = table.name, table.program
            tables.append(TableReading(*origin, layout.roles, marked, read, table.lines, own))
        rows_read = [
            (given.model, scaling)
            for part in self._parts or ()
            for given, scaling in zip(part.given, part.scalings, strict=True)
        ]
        items = [rows_read[at] for at in self.first_rows.tolist()] if rows_read else []
        slopeless = [not given.slopes for part in self._parts or () for given in part.given]
        models = Counter(model.name for model, _ in items)
        return Reading(
            tuple(tables),
            {name: models[name] for name in MODELS if name in models},
            Counter(scaling if m.family.takes_scaling else None for m, scaling in items),
            self._settings.offsets,
            self.left_out,
            len(self.item_of_row) - len(self.first_rows),
            tuple(slopeless[at] for at in self.first_rows.tolist()) if slopeless else (),
            tuple(model.name for model, _ in items),
            int(self._recalibrated[self.first_rows].sum()),
        )


def _is_same(one: object, other: object) -> bool:
    """Equal except in a number's last digits, which differ between a workbook and a text file."""
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-13, abs_tol=1e-13)
    return one == other


def _check_tables(
    tables: Sequence[Table], attributes: Table | None, settings: PoolSettings, section: str | None
) -> None:
    size = sum(map(len, tables))
    for table in tables:
        if not len(table) or size > MOST_ITEMS:
            cause = f"the table has {len(table):,} items" + f", of {size:,}" * (len(tables) > 1)
            raise InputError(cause, f"give from 1 to {MOST_ITEMS:,}", table.name)
        table.refuse_twins()
    problems = Problems()
    headers = {column_key(header): header for table in tables for header in table.headers}
    for role, names in settings.columns.given.items():
        if role == "stimulus" and attributes is not None:
            names = tuple(name for name in names if column_key(name) not in attributes)
        for name in (name for name in names if column_key(name) not in headers):
            cause = f"{section}.columns.{role} names {name!r}, and there is no such column"
            problems.add(cause, suggest(name, headers.values()), tables[0].name)
    roles: dict[str, str] = {}
    for role in PARAMETERS:
        for name in settings.columns.given.get(role, ()):
            if (first := roles.setdefault(column_key(name), role)) != role:
                cause = f"{section}.columns names {name!r} as both {first} and {role}"
                problems.add(cause, "keep the one that is true", tables[0].name)
    problems.raise_any()


def _id_header(table: Table, settings: PoolSettings) -> str | None:
    """By its name; or by its cells, if `pool.where` needs the ids before the table is read."""
    columns = settings.columns
    others = [header for role, some in columns.given.items() if role != "id" for header in some]
    header = id_header(table, columns.id, others)
    if header is None and settings.where:
        with suppress(InputError):  # faults in the chosen rows are reported when those are read
            layout = _inferred(Layout(table, settings, Ambiguities(columns)), None)
            return next(iter(layout.headers("id")), None)
    return header


def _names(tables: Sequence[Table], headers: Sequence[str | None]) -> list[str]:
    """Each row's id, or its number where its table has no ids."""
    names: list[str] = []
    for table, header in zip(tables, headers, strict=True):
        numbers = map(str, range(len(names) + 1, len(names) + len(table) + 1))
        names += table.cells(header) if header else numbers
    return names


def _chosen(
    tables: Sequence[Table],
    headers: Sequence[str | None],
    names: list[str],
    attributes: Table | None,
    settings: PoolSettings,
) -> Bools:
    """The rows that `pool.where` keeps."""
    if not settings.where.strip():
        return np.ones(len(names), dtype=bool)
    columns = stacked([table.attributes() for table in tables], list(map(len, tables)))
    if attributes is not None:
        own = attributes.text(attribute_ids(attributes, list(filter(None, headers)), names))
        row_of = {name: at for at, name in enumerate(own)}
        rows = np.array([row_of.get(name, -1) for name in names])
        columns |= {key: column.take(rows) for key, column in attributes.attributes().items()}
    columns["ID"] = id_attribute("ID", names)
    problems = Problems()
    with problems.gather("pool.where"):
        kept = Scope("item", len(names), with_settings(columns, settings)).matches(settings.where)
        if not kept.any():
            raise InputError("the condition is true of no item", "correct it")
    problems.raise_any()
    return with_recalibrations(kept, names, tables)


def id_attribute(key: str, ids: Sequence[str]) -> Attribute:
    column = Table("", [key], [ids], range(len(ids))).attribute(key)
    return replace(column, cells=tuple(ids), is_id=True)


def with_settings(columns: Mapping[str, Attribute], settings: PoolSettings) -> dict[str, Attribute]:
    """The columns as `pool.tags`, `pool.codes` and `pool.exact` ask."""
    columns = dict(columns)
    for names, change in [
        (settings.tags, {"tagged": True}),
        (settings.codes, {"tagged": False}),
        (settings.exact, {"exact": True}),
    ]:
        for key in set(map(column_key, names)) & columns.keys():
            columns[key] = replace(columns[key], **change)  # type: ignore[arg-type]
    return columns


def _inferred(layout: Layout, id_header: str | None) -> Layout:
    """An empty layout with its roles filled in."""
    assign_roles(layout, id_header)
    check_plausibility(layout)
    resolve_ids(layout)
    table = layout.table
    if not layout.has("id") and (lost := [line for line, blank in table.gaps.items() if not blank]):
        raise InputError(
            "the row has only NA, and the items are numbered by their rows",
            "give the table a column id, so that the items below it keep their numbers",
            table.name,
            lost[0],
        )
    return layout


def _ask_about_blank_rows(layouts: Sequence[Layout]) -> None:
    """Banks keep rows for items that were withdrawn, or not yet calibrated."""
    measured = [layout for layout in layouts if layout.has(*LOCATIONS)]
    headers = [each.roles[role][0] for each in measured for role in LOCATIONS if each.headers(role)]
    keys = dict.fromkeys(map(column_key, headers))
    condition = " | ".join(f"!is.na({key})" for key in keys)
    for layout in measured:
        where = layout.settings.where
        if len(blank := np.flatnonzero(layout.blank)):
            lines = listing((layout.table.lines[at] for at in blank.tolist()), 5)
            cause = f"there is no difficulty for {counted(len(blank), 'item')}, in row {lines}"
            whole = f"({where}) & ({condition})" if where else condition
            when = "leaves such items out" + "; in place of the where above" * bool(where)
            layout.ask_setting("where", cause, {whole: when})


def _dimensions(layouts: Sequence[Layout], settings: PoolSettings) -> tuple[str, ...]:
    found = dict.fromkeys(name for layout in layouts for name in layout.dimensions)
    names = settings.dimensions or tuple(found)
    for layout in (layout for layout in layouts if layout.has(*LOCATIONS)):
        slopes = layout.headers(*SLOPES)
        file = layout.table.name
        if len(slopes) > 1 and layout.has("dimension"):
            cause = "there are several slopes, and a column that names each item's dimension"
            raise InputError(cause, "take dimension out of [pool.columns]", file)
        if len(set(layout.dimensions)) < len(slopes) and len(slopes) > 1:
            raise InputError("two slopes are on one dimension", "name each after its own", file)
        if len(slopes) < 2 and not layout.has("dimension") and len(names) > 1:
            raise InputError(
                f"the table does not say which of {listing(names)} its items measure",
                "name the column that does as pool.columns.dimension",
                file,
            )
    if len(set(names)) > MOST_DIMENSIONS:
        cause = f"there are over {MOST_DIMENSIONS} slopes or dimensions"
        raise InputError(cause, "use fewer", layouts[0].table.name)
    return tuple(dict.fromkeys(names))
