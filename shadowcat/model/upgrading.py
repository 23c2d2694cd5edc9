"""Models that release 0.1 stored, in a database or as a rotation's pools, keep their meaning."""

import json
import logging
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from shadowcat.errors import InputError
from shadowcat.files.folders import SUMMARY
from shadowcat.model.resolved import ResolvedModel
from shadowcat.model.sources import MODEL_FILE, Sources

log = logging.getLogger("shadowcat")
_POOL_KEYS = frozenset({"items", "attributes", "stimuli", "standard_errors", "scaling", "partial"})
"""All that [pool] could hold in that release."""


def upgraded(files: Mapping[str, str]) -> dict[str, str]:
    """The files as they are if they still mean what they did, and else with that spelt out."""
    from shadowcat.model.pinning import pinned  # rarely needed, and `load` imports this module

    explicit = pinned(files)
    with suppress(InputError):
        sources = replace(Sources.from_files(explicit), stored=True)
        explicit = sources.files()
        today = replace(Sources.from_files(files), stored=True)
        if _meaning(ResolvedModel(today)) == _meaning(ResolvedModel(sources)):
            return dict(files)
    return explicit


def _meaning(model: ResolvedModel) -> list[object]:
    """All that a way of reading can change, in a form that can be compared."""
    blueprint = model.blueprint
    bank = model.pool.parameters
    field = model.field_items
    arrays: list[object] = [blueprint.columns.passage_of, blueprint.ranks]
    for each in filter(None, [bank, field.bank if field else None]):
        arrays += [each.kinds, each.parameter_rows]
    arrays += [] if bank is None or bank.errors is None else [bank.errors]
    arrays += [part for clause in blueprint.clauses for row in clause.rows() for part in row]
    names: list[object] = [blueprint.columns.ids, model.pool.dimensions, model.field_ids]
    names += [(clause.origin.name, clause.weight) for clause in blueprint.clauses]
    if field:
        arrays += [field.passage_of, field.top_scores, *field.pool_enemies]
        names += [field.blocks, field.field_enemies]
    return [*names, *(np.asarray(array, dtype=float).tobytes() for array in arrays)]


def earlier_pool(path: Path) -> Sources | None:
    """The sources of a pool that `rotate` wrote in release 0.1, or None for any other model."""
    folder = (path.parent if path.name == MODEL_FILE else path).absolute()
    try:
        summary = json.loads((folder.parent / SUMMARY).read_text(encoding="utf-8"))
        listed = [Path(name) for name in summary["files"] if summary["result"] == "rotation"]
        own = [name.name for name in listed if name.parent.name == folder.name]
        files = {name: (folder / name).read_text(encoding="utf-8") for name in own}
        # Since that release, every pool of a rotation states pool.passages.
        if not _POOL_KEYS.issuperset(tomllib.loads(files[MODEL_FILE])["pool"]):
            return None
        explicit = upgraded(files)
        sources = Sources.from_files(explicit)
    except (OSError, ValueError, LookupError, TypeError):
        return None
    if explicit != files:
        log.warning(
            f"{path} is read as the release that wrote it read it. shadowcat check shows how;"
            " rotate again to have its tables read as they are today."
        )
    tables = {key: replace(t, name=str(folder / t.name)) for key, t in sources.tables.items()}
    return replace(sources, tables=tables, folder=folder, stored=True)
