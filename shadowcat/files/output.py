"""Results written to a folder, whole or not at all."""

from __future__ import annotations

import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, cast

import pandas as pd

from shadowcat.errors import InputError, listing
from shadowcat.files.table import guarded

SUMMARY = "summary.json"
_PIECE = 50_000


def to_csv(table: pd.DataFrame, header: bool = True) -> str:
    """CSV in which no text runs as a formula when a spreadsheet opens it."""
    texts = {}
    for name in table.select_dtypes(["object", "string"]).columns:
        values = [value for value in table[name].unique() if isinstance(value, str)]
        if changed := {value: guarded(value) for value in values if guarded(value) != value}:
            texts[name] = changed
    safe = table.replace(texts) if texts else table
    return safe.rename(columns=lambda name: guarded(str(name))).to_csv(
        index=False, header=header, lineterminator="\n"
    )


def write_table(table: pd.DataFrame | Iterable[pd.DataFrame], path: Path) -> None:
    """Write CSV or Parquet, as the path's ending says, a piece at a time."""
    pieces = table
    if isinstance(table, pd.DataFrame):
        pieces = (table.iloc[at : at + _PIECE] for at in range(0, len(table) or 1, _PIECE))
    frames = cast("Iterable[pd.DataFrame]", pieces)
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


def check_format(name: str) -> None:
    if name not in ("csv", "parquet"):
        raise InputError(f"tables cannot be written as {name!r}", "use csv or parquet")
    if name == "parquet" and not find_spec("pyarrow"):
        raise InputError("Parquet needs pyarrow", 'install the extra: pip install ".[parquet]"')


def plain(value: Any) -> Any:
    """A value as strict JSON has it: no arrays, and null for what is not finite."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _written_before(folder: Path) -> set[str]:
    try:
        names = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))["files"]
        return {SUMMARY, *(n for n in names if folder.resolve() in (folder / n).resolve().parents)}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def check_writable(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder in which results would replace files that are not earlier results."""
    ours = _written_before(folder)
    existing = next(path for path in [folder, *folder.absolute().parents] if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError("results cannot be written there", "choose another folder", str(folder))
    if foreign := [name for name in names if name not in ours and (folder / name).exists()]:
        raise InputError(
            f"the results would overwrite {listing(foreign)}, which no earlier run wrote",
            "choose a new or empty folder",
            str(folder),
        )


@contextmanager
def staged(folder: Path, summary: Mapping[str, Any]) -> Iterator[Path]:
    """A scratch folder whose files, with the summary, replace the earlier results in `folder`."""
    check_writable(folder, [SUMMARY])
    try:
        beside = folder if folder.is_dir() else folder.absolute().parent
        beside.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=beside) as scratch:
            stage = Path(scratch) / "results"
            stage.mkdir()
            yield stage
            names = sorted(p.relative_to(stage).as_posix() for p in stage.rglob("*") if p.is_file())
            text = json.dumps(plain({**summary, "files": names}), indent=2, ensure_ascii=False)
            (stage / SUMMARY).write_text(text + "\n", encoding="utf-8")
            _publish(stage, folder, names)
    except OSError as error:
        raise InputError(
            f"the results could not be written ({error.strerror})",
            "free some space, close any program that has them open, or choose another folder",
            str(folder),
        ) from None


def _publish(stage: Path, folder: Path, names: list[str]) -> None:
    if not folder.exists():
        stage.rename(folder)
        return
    check_writable(folder, names)
    for name in _written_before(folder) - {SUMMARY, *names}:
        path = folder / name
        path.unlink(missing_ok=True)
        if path.parent != folder and path.parent.is_dir() and not any(path.parent.iterdir()):
            shutil.rmtree(path.parent)
    for name in [*names, SUMMARY]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).replace(folder / name)
