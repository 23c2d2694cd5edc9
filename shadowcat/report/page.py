"""What a page says: a verdict, headline facts, then chapters of text, charts and tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from shadowcat.report.charts import Chart

_MOST_CELLS = 300_000
"""Of one table, which keeps it to a few megabytes."""


@dataclass(frozen=True)
class Verdict:
    """The answer to the reader's question, in one sentence, and what bears on it."""

    grade: Literal["good", "doubtful", "bad"]
    text: str
    details: str = ""

    @classmethod
    def of(
        cls, sentences: Sequence[str], doubts: Sequence[str] | bool, failing: bool = False
    ) -> Verdict:
        """The `doubts` are as a rule the page's notes. Blank sentences are left out."""
        text, *details = filter(None, sentences)
        return cls("bad" if failing else "doubtful" if doubts else "good", text, " ".join(details))

    def __str__(self) -> str:
        return f"{self.text} {self.details}".strip()


@dataclass(frozen=True, eq=False)
class Chapter:
    """A section of a page."""

    title: str
    text: str = ""
    charts: Sequence[Chart] = ()
    table: pd.DataFrame | None = None
    choose: str = ""
    """A column, of whose values the reader picks one. Tables that have it show only those rows."""
    more: str = ""
    """A CSV file beside the page, in which the reader can look up values that the table lacks."""
    whole: bool = False
    """Whether the table is read from top to bottom, and so is not cut into short pages."""
    folded: bool = False
    """Whether it is a detail, shown once the reader opens it."""
    links: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For some columns of the table, the address to which each cell leads, or a blank."""


@dataclass(frozen=True, eq=False)
class Page:
    title: str
    facts: dict[str, str]
    """Headline figures by label. The command line prints them too."""
    parts: Sequence[Chapter] = ()
    notes: Sequence[str] = ()
    """What the reader must not miss, and what to do about it. The command line prints them too."""
    headline: pd.DataFrame | None = None
    """A short table for the command line to print."""
    reading: Mapping[str, str] = field(default_factory=dict)
    """How the items were read, with which the page ends."""
    verdict: Verdict | None = None


def first_rows(table: pd.DataFrame, most: int | None = None) -> tuple[pd.DataFrame, str]:
    """As many rows as a page has room for, and a sentence that says so if those are not all."""
    kept = table.head(most or _MOST_CELLS // len(table.columns))
    text = f" This page holds the first {len(kept):,} of {len(table):,} rows."
    return kept, text if len(kept) < len(table) else ""
