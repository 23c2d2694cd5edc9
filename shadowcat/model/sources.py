"""A model as the user gave it: settings, tables and rule objects, read once and kept."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from shadowcat.arrays import plain
from shadowcat.blueprint.rules import Rule
from shadowcat.errors import InputError, Problems
from shadowcat.files.items.additions import with_added_items
from shadowcat.files.names import ItemHeaders
from shadowcat.files.programs.winsteps import combined
from shadowcat.files.reading import PathError, parse_table, read_table, read_text
from shadowcat.files.table import Table
from shadowcat.model.settings import (
    TABLE_KEYS,
    Settings,
    flattened,
    nested,
    parse_model_file,
    validated,
)

MODEL_FILE = "model.toml"
_ITEMS = "pool.items"
_OF_ITEMS = (_ITEMS, "pool.standard_errors", "field_test.items")


@dataclass(frozen=True, eq=False)
class Sources:
    given: Mapping[str, Any]
    """The settings that the user gave, by section.key."""
    settings: Settings
    tables: Mapping[str, Table]
    """By the key of the setting that names each, such as `pool.items`, then `pool.items.2`."""
    rules: tuple[Rule, ...] = ()
    """Rule objects, on top of any blueprint table."""
    folder: Path = Path()
    stored: bool = False
    """Whether this is a stored version, which passed the sanity checks when it was published."""

    @classmethod
    def of(
        cls,
        given: Mapping[str, Any],
        folder: Path = Path(),
        file: str | None = None,
        text: str = "",
        read: Callable[[Any, Container[str], str], Table] = read_table,
    ) -> Sources:
        """Check the settings and read the tables, which may be paths, DataFrames or Tables."""
        named = {key: given[key] for key in TABLE_KEYS if given.get(key) is not None}
        named = {k: v for k, v in named.items() if not isinstance(v, str | list | tuple) or v}
        labels = {key: _label(key, value) for key, value in named.items()}
        given = {key: value for key, value in given.items() if key not in TABLE_KEYS} | labels
        settings = validated(given, file, text)
        problems = Problems()
        tables: dict[str, Table] = {}
        for key, value in named.items():
            found = []
            expected = _expected(key, settings)
            for each in value if isinstance(value, list | tuple) else [value]:
                with problems.gather(), _relative_to(folder):
                    source = each if hasattr(each, "columns") else str(folder / each)
                    found.append(read(source, expected, key.rpartition(".")[2]))
            with problems.gather():
                found = combined(found) if key in _OF_ITEMS and not problems.found else found
            tables |= {f"{key}.{at}" if at > 1 else key: one for at, one in enumerate(found, 1)}
        problems.raise_any()
        return cls(given, settings, tables, (), folder)

    @classmethod
    def read(cls, path: str | os.PathLike[str], overrides: Mapping[str, Any]) -> Sources:
        """From a model file, or the folder that holds one."""
        file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
        named = Path(path).suffix == ".toml"
        if not (named or file.exists()) or file.suffix in (".csv", ".xlsx"):
            raise InputError(
                "there is no model file there",
                "name a model.toml or its folder; to make one, run shadowcat init, or write these"
                ' lines with the names of your tables: blueprint = "constraints.csv", [pool],'
                ' items = "itempool.csv" and, if there is one, attributes = "itemattrib.csv"',
                str(path),
            )
        text = read_text(file)
        given = {"name": file.resolve().parent.name or "model"} | parse_model_file(text, str(file))
        return cls.of(given | flattened(overrides), file.parent, str(file), text)

    @classmethod
    def from_files(cls, files: Mapping[str, str]) -> Sources:
        """The reverse of `files`. It never reads the disk."""

        def read(name: str, expected: Container[str], what: str) -> Table:
            if name not in files:
                raise InputError("the model names this file, which is not there", "add it", name)
            return parse_table(files[name], expected, name)

        text = files.get(MODEL_FILE, "")
        return cls.of(parse_model_file(text, MODEL_FILE), Path(), MODEL_FILE, text, read)

    @property
    def item_tables(self) -> list[Table]:
        return [table for key, table in self.tables.items() if key.startswith(_ITEMS)]

    @property
    def attribute_table(self) -> Table | None:
        if (table := self.tables.get("pool.attributes")) is None:
            return None
        return with_added_items(table, self.item_tables, self.settings.pool)

    @property
    def resolved(self) -> dict[str, Any]:
        """The settings that were given, with the tables in place of their names."""
        return {**self.given, **_by_setting(self.tables)}

    def changed(self, overrides: Mapping[str, Any]) -> Sources:
        given = self.resolved | flattened(overrides)
        return replace(self.of(given, self.folder), rules=self.rules, stored=self.stored)

    def files(self, prefix: str = "", more: Mapping[str, Any] | None = None) -> dict[str, str]:
        """The text of each file of a folder that loads as this model, with any `more` settings.

        The names of its tables begin with the `prefix`.
        """
        if self.rules or any(map(callable, self.given.values())):
            raise InputError(
                "a model with rule objects or Python functions cannot be written as files",
                "give the rules as a blueprint table, and name the criterion",
            )
        stems = {key: key.removeprefix("pool.").replace(".", "_") for key in self.tables}
        names = {key: f"{prefix}{stem}.csv" for key, stem in stems.items()}
        settings = tomli_w.dumps(
            nested(plain({**self.given, **_by_setting(names), **(more or {})}))
        )
        tables = {names[key]: table.to_csv() for key, table in self.tables.items()}
        return {MODEL_FILE: settings} | tables


@contextmanager
def _relative_to(folder: Path) -> Iterator[None]:
    """Add to a wrong path's fix from where paths are counted."""
    try:
        yield
    except PathError as error:
        where = f"; paths are relative to the model file, in {folder}" * (folder != Path())
        raise InputError.of([replace(p, fix=p.fix + where) for p in error.problems]) from None


def _label(key: str, source: Any) -> Any:
    """What stands for a table among the settings."""
    if isinstance(source, list | tuple):
        return [_label(key, each) for each in source]
    if hasattr(source, "columns"):
        return key
    return os.fspath(source) if isinstance(source, os.PathLike) else source


def _expected(key: str, settings: Settings) -> Container[str]:
    if key not in _OF_ITEMS:
        return TABLE_KEYS[key]
    columns = (settings.pool if key.startswith("pool.") else settings.field_test).columns
    return ItemHeaders(header for headers in columns.given.values() for header in headers)


def _by_setting(tables: Mapping[str, object]) -> dict[str, Any]:
    """With several item tables as one list."""
    items = [table for key, table in tables.items() if key.startswith(_ITEMS)]
    single = {key: table for key, table in tables.items() if key in TABLE_KEYS}
    return single | ({_ITEMS: items} if len(items) > 1 else {})
