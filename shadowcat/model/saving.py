"""Writing any result: its tables, its summary and its report."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from shadowcat.files.output import staged, to_csv
from shadowcat.report.page import Page, page_of, render


class Result(Protocol):
    @property
    def report(self) -> str:
        """The module of `shadowcat.report` whose `page` presents this result."""

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]: ...

    @property
    def summary(self) -> Mapping[str, Any]: ...


def save(result: Result, folder: str | os.PathLike[str]) -> Path:
    """Write a CSV file for each table, `summary.json` and `report.html`. Returns the report."""
    return write(result, page_of(result), Path(folder))


def write(result: Result, page: Page, folder: Path) -> Path:
    with staged(folder, result.summary) as stage:
        files = {f"{name}.csv": to_csv(table) for name, table in result.tables.items()}
        for name, content in (files | page.attachments | {"report.html": render(page)}).items():
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "report.html"
