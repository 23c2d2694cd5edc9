"""Writing any result: its tables, its summary and its report."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from shadowcat.errors import InputError
from shadowcat.files.folders import SUMMARY, staged
from shadowcat.files.output import check_format, write_table
from shadowcat.report.page import Page
from shadowcat.report.rendering import render


class Result(ABC):
    """What a job returns. Its class inherits from this one, and so can be saved."""

    kind: ClassVar[str]
    """What `summary.json` gives as its `result`."""
    report: ClassVar[str]
    """The module whose `page` presents this result. It is imported only to write one."""
    private: ClassVar[bool] = False
    """Whether only their owner may read the files."""

    @property
    @abstractmethod
    def tables(self) -> Mapping[str, pd.DataFrame | Iterable[pd.DataFrame]]: ...

    @property
    @abstractmethod
    def summary(self) -> Mapping[str, Any]: ...

    @property
    def files(self) -> Mapping[str, str | bytes]:
        """Other files to write beside the tables, by relative path."""
        return {}

    def page(self) -> Page:
        page: Page = import_module(self.report).page(self)
        return page


def save(result: Result, folder: str | os.PathLike[str], format: str = "csv") -> Path:
    """Write each table (as csv or parquet), `summary.json` and `report.html`, which is returned."""
    if not isinstance(result, Result):
        raise InputError(f"a {type(result).__name__} has no tables to save", "print it instead")
    return write(result, result.page(), Path(folder), format)


def write(result: Result, page: Page, folder: Path, format: str = "csv") -> Path:
    check_format(format)
    with staged(folder, result.kind, result.summary, result.private) as stage:
        tables = {f"{name}.{format}": table for name, table in result.tables.items()}
        for name, table in tables.items():
            write_table(table, stage / name)
        files = result.files
        beside = ["".join(name.partition("/")[:2]) for name in files]  # or their folders
        report = render(page, list(dict.fromkeys([*tables, *beside, SUMMARY])))
        for name, content in {**files, "report.html": report}.items():
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "report.html"
