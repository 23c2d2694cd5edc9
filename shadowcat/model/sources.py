"""A model as the user gave it: settings, tables and rule objects, read once and kept."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from shadowcat.arrays import plain
from shadowcat.blueprint.rules import Rule
from shadowcat.errors import InputError, Problems
from shadowcat.files.reading import parse_table, read_table, read_text
from shadowcat.files.settings import (
    TABLE_KEYS,
    Settings,
    flattened,
    nested,
    parse_model_file,
    validated,
)
from shadowcat.files.table import Table

MODEL_FILE = "model.toml"


@dataclass(frozen=True, eq=False)
class Sources:
    given: Mapping[str, Any]
    """The settings that the user gave, by section.key."""
    settings: Settings
    tables: Mapping[str, Table]
    """By the key of the setting that names each, such as `pool.items`."""
    rules: tuple[Rule, ...] = ()
    """Rule objects, on top of any blueprint table."""
    folder: Path = Path()
    stored: bool = False
    """Whether this is a version from the service's database, which was vetted when published."""

    @classmethod
    def of(
        cls,
        given: Mapping[str, Any],
        folder: Path = Path(),
        file: str | None = None,
        text: str = "",
        read: Callable[[Any, frozenset[str], str], Table] = read_table,
    ) -> Sources:
        """Check the settings and read the tables, which may be paths, DataFrames or Tables."""
        named = {key: given[key] for key in TABLE_KEYS if given.get(key) is not None}
        named = {k: v for k, v in named.items() if not isinstance(v, str) or v}
        labels = {k: k if hasattr(v, "columns") else v for k, v in named.items()}
        labels = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in labels.items()}
        given = {key: value for key, value in given.items() if key not in TABLE_KEYS} | labels
        settings, problems, tables = validated(given, file, text), Problems(), {}
        for key, value in named.items():
            with problems.gather():
                source = value if hasattr(value, "columns") else str(folder / value)
                tables[key] = read(source, TABLE_KEYS[key], key.rpartition(".")[2])
        if folder != Path():
            relative = f"; paths are relative to the model file, in {folder}"
            problems.found = [
                replace(p, fix=p.fix + relative) if p.fix == "check the path" else p
                for p in problems.found
            ]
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

        def read(name: str, expected: frozenset[str], what: str) -> Table:
            if name not in files:
                raise InputError("the model names this file, which is not there", "add it", name)
            return parse_table(files[name], expected, name)

        text = files.get(MODEL_FILE, "")
        return cls.of(parse_model_file(text, MODEL_FILE), Path(), MODEL_FILE, text, read)

    def changed(self, overrides: Mapping[str, Any]) -> Sources:
        given = {**self.given, **self.tables, **flattened(overrides)}
        return replace(self.of(given, self.folder), rules=self.rules)

    def files(self) -> dict[str, str]:
        """The text of each file of a folder that loads as this model."""
        if self.rules or any(map(callable, self.given.values())):
            raise InputError(
                "a model with rule objects or Python functions cannot be written as files",
                "give the rules as a blueprint table, and name the criterion",
            )
        names = {key: f"{key.removeprefix('pool.').replace('.', '_')}.csv" for key in self.tables}
        settings = tomli_w.dumps(nested(plain({**self.given, **names})))
        tables = {names[key]: table.to_csv() for key, table in self.tables.items()}
        return {MODEL_FILE: settings} | tables
