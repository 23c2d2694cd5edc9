"""Tables written as CSV or Parquet."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd

from shadowcat.errors import InputError, require_extra
from shadowcat.files.table import escaped

_PIECE = 50_000


def to_csv(table: pd.DataFrame, header: bool = True) -> str:
    """CSV in which no text runs as a formula when a spreadsheet opens it."""
    texts = {}
    for name in table.select_dtypes(["object", "string"]).columns:
        values = [value for value in table[name].unique() if isinstance(value, str)]
        if changed := {value: escaped(value) for value in values if escaped(value) != value}:
            texts[name] = changed
    safe = table.replace(texts) if texts else table
    return safe.rename(columns=lambda name: escaped(str(name))).to_csv(
        index=False, header=header, lineterminator="\n"
    )


def write_table(table: pd.DataFrame | Iterable[pd.DataFrame], path: Path) -> None:
    """Write CSV or Parquet, as the path's ending says, a piece at a time."""
    frames = _pieces(table) if isinstance(table, pd.DataFrame) else table
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(to_csv(piece, header=not at) for at, piece in enumerate(frames))
        return
    import pyarrow.parquet

    parts = (pyarrow.Table.from_pandas(piece, preserve_index=False) for piece in frames)
    first = next(parts)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        for part in chain([first], parts):
            writer.write_table(part.cast(first.schema))


def _pieces(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (table.iloc[at : at + _PIECE] for at in range(0, len(table) or 1, _PIECE))


def check_format(name: str) -> None:
    if name not in ("csv", "parquet"):
        raise InputError(f"tables cannot be written as {name!r}", "use csv or parquet")
    if name == "parquet":
        require_extra("parquet", "writing Parquet", "pyarrow")
