"""A folder of results, written whole or not at all."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from shadowcat.arrays import plain
from shadowcat.errors import InputError, listing

SUMMARY = "summary.json"


def _earlier(folder: Path) -> tuple[str | None, dict[str, str]]:
    """The kind of results that a folder holds, and the digest of each file as it was written."""
    try:
        summary = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))
        root = folder.resolve()
        files = summary["files"].items()
        inside = {name: digest for name, digest in files if root in (root / name).resolve().parents}
        return summary["result"], inside
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None, {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_writable(
    folder: Path, kind: str, names: Iterable[str], inputs: Iterable[Path] = ()
) -> None:
    """Results may replace only those of their own `kind`, unedited, that are not `inputs`."""
    existing = next(path for path in [folder, *folder.absolute().parents] if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError("results cannot be written there", "choose another folder", str(folder))
    earlier_kind, digests = _earlier(folder)
    read = {os.path.realpath(path) for path in inputs}
    ours = [name for name in digests if (folder / name).is_file()]
    known = {SUMMARY, *ours} if earlier_kind else set()
    if earlier_kind not in (None, kind):
        cause = f"the folder holds results of another kind ({earlier_kind})"
    elif lost := [name for name in names if name not in known and (folder / name).exists()]:
        cause = f"the results would overwrite {listing(lost)}, which no earlier run wrote"
    elif lost := [name for name in ours if os.path.realpath(folder / name) in read]:
        cause = f"the results would replace {listing(lost)}, which this run reads"
    elif lost := [name for name in ours if _digest(folder / name) != digests[name]]:
        cause = f"the results would replace {listing(lost)}, changed since the earlier run"
    else:
        return
    raise InputError(cause, "choose a new or empty folder, with --out", str(folder))


@contextmanager
def staged(
    folder: Path, kind: str, summary: Mapping[str, Any], private: bool = False
) -> Iterator[Path]:
    """A scratch folder whose files, with the summary, replace the earlier results in `folder`.

    Files that are `private` can be read by their owner only, as can a folder made for them.
    """
    try:
        beside = folder if folder.is_dir() else folder.absolute().parent
        beside.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=beside) as scratch:
            stage = Path(scratch) / "results"
            stage.mkdir()
            yield stage
            names = sorted(p.relative_to(stage).as_posix() for p in stage.rglob("*") if p.is_file())
            contents = {"result": kind, "files": {name: _digest(stage / name) for name in names}}
            text = json.dumps(plain({**summary, **contents}), indent=2, ensure_ascii=False)
            (stage / SUMMARY).write_text(text + "\n", encoding="utf-8")
            for path in [stage, *stage.rglob("*")] if private else ():
                path.chmod(0o700 if path.is_dir() else 0o600)
            check_writable(folder, kind, names)
            _publish(stage, folder, names)
    except OSError as error:
        raise InputError(
            f"the results could not be written ({error.strerror})",
            "free some space, close any program that has them open, or choose another folder",
            str(folder),
        ) from None


def _publish(stage: Path, folder: Path, names: list[str]) -> None:
    """The earlier results leave before the new ones come, and return if any move fails.

    The summary is the first to go and the last to come, so a folder that has one is whole.
    """
    if not folder.exists():
        stage.rename(folder)
        return
    _, digests = _earlier(folder)
    earlier = [SUMMARY, *digests]
    aside = stage.with_name("earlier")
    moves = [(folder / name, aside / name) for name in earlier if (folder / name).is_file()]
    moves += [(stage / name, folder / name) for name in [*names, SUMMARY]]
    with ExitStack() as undo:
        for source, target in moves:
            os.renames(source, target)
            undo.callback(os.renames, target, source)
        undo.pop_all()
