"""The first model file for a user's own items, which `shadowcat init --from` writes."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from shadowcat.arrays import plain
from shadowcat.errors import InputError, Problem, Problems, listing
from shadowcat.files.items.ambiguities import AmbiguityError
from shadowcat.irt.attributes import column_key
from shadowcat.irt.pool import Pool
from shadowcat.model.resolved import read_pool
from shadowcat.model.sanity_checks import check_sanity
from shadowcat.model.settings import flattened, nested
from shadowcat.model.sources import Sources

_USUAL_LENGTH = 20
_SHARE = 4
"""A test of a quarter of the pool is the longest that the default exposure cap allows."""
_BLUEPRINT = '# blueprint = "blueprint.csv"  # a table of content rules\n'
_OPTIONS = {
    "pool": """\
# attributes = "attributes.csv"  # more columns about the items, joined on their ids
# scaling = 1.7  # for slopes on the normal metric
# where = "STATUS == 'active'"  # reads only these rows""",
    "ability": """\
# prior_mean = 0  # the population's ability, on the items' scale
# prior_covariance = 1  # its variance""",
    "exposure": "# max_rate = 0.25  # no item is seen by more than this share of examinees",
    "scoring": "# lowest_score = 1  # if answers are coded 1, 2, ... and not 0, 1, ...",
}


class Starter(NamedTuple):
    text: str
    pool: Pool | None
    problems: list[Problem]
    """What must be settled before the model loads."""
    has_choices: bool
    """Whether the text offers settings that would settle it."""


def starter_model(banks: Sequence[str], folder: Path, settings: Mapping[str, Any]) -> Starter:
    """The model of these item tables, for a file in `folder`. They stay where they are."""
    given = flattened(settings)
    if "pool.attributes" not in given and (attributes := _attribute_table(banks, given)):
        given["pool.attributes"] = attributes
        banks = [bank for bank in banks if bank != attributes]
    sources = Sources.of(given | {"pool.items": list(banks)})
    problems = Problems()
    pool = None
    offered: Sequence[str] = ()
    try:
        pool = read_pool(sources, problems)
        check_sanity(pool, sources, problems)
    except InputError as error:
        problems.found += error.problems
        offered = error.lines if isinstance(error, AmbiguityError) else ()
    length = min(_USUAL_LENGTH, max(len(pool) // _SHARE, 1)) if pool else _USUAL_LENGTH
    paths = [_relative(bank, folder) for bank in banks]
    for key in sources.tables.keys() & given.keys():
        given[key] = _relative(given[key], folder)
    own = nested({"length": length, "pool.items": paths if paths[1:] else paths[0]} | given)
    top = {key: value for key, value in own.items() if not isinstance(value, dict)}
    parts = [
        "# A test from your own items. Run shadowcat check on this folder after each change.\n",
        tomli_w.dumps(plain(top)) + _BLUEPRINT * ("blueprint" not in top),
    ]
    for section in dict.fromkeys([*_OPTIONS, *(key for key in own if key not in top)]):
        parts.append(_section(section, own.get(section, {}), pool, offered))
    return Starter("\n".join(parts), pool, problems.found, bool(offered))


def _attribute_table(banks: Sequence[str], given: Mapping[str, Any]) -> str | None:
    """Among several tables, the only one that has no item parameters."""
    found = [bank for bank in banks if _lacks_parameters(bank, given)] if banks[1:] else []
    return found[0] if len(found) == 1 else None


def _lacks_parameters(bank: str, given: Mapping[str, Any]) -> bool:
    problems = Problems()
    try:
        pool = read_pool(Sources.of({**given, "pool.items": bank}), problems)
    except InputError:
        return False
    return pool.parameters is None and not problems.found


def _relative(source: str, folder: Path) -> str:
    """The path from `folder`, unless it was given in full."""
    if Path(source).is_absolute():
        return Path(source).as_posix()
    try:
        return Path(os.path.relpath(Path(source).resolve(), folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return Path(source).resolve().as_posix()


def _comment(text: str) -> str:
    lines = textwrap.wrap(f"# {text}", 100, subsequent_indent="#   ", break_on_hyphens=False)
    return "\n".join(lines) + "\n"


def _section(name: str, own: dict[str, Any], pool: Pool | None, offered: Sequence[str]) -> str:
    """A section's text, with the usual options that it does not set as comments."""
    inner = {key: value for key, value in own.items() if isinstance(value, dict)}
    text = f"[{name}]\n" + tomli_w.dumps(plain({k: v for k, v in own.items() if k not in inner}))
    asked = offered if name == "pool" else ()
    stated = {*own, *(line.removeprefix("# ").partition(" ")[0] for line in asked)}
    options = _OPTIONS.get(name, "").splitlines()
    text += "".join(f"{line}\n" for line in options if line.split()[1] not in stated)
    if name == "pool" and pool:
        text += "".join(_comment(f"{key}: {fact}") for key, fact in pool.reading.facts.items())
        roles = [some for table in pool.reading.tables for some in table.roles.values()]
        taken = {column_key(header) for headers in roles for header in headers} - {"ID"}
        names = [key for key in pool.attributes if key not in taken and "STIMULUS." not in key]
        text += _comment(f"Rules can use {listing(names, 30)}.")
    if asked:
        text += "# Take the # off what is true of your items. A wrong choice gives wrong scores.\n"
        text += "".join(f"{_undecided(line, inner)}\n" for line in asked)
    if "[pool.columns]" in asked:  # which holds the columns that are given, too
        inner.pop("columns", None)
    return text + ("\n" + tomli_w.dumps(plain({name: inner})) if inner else "")


def _undecided(line: str, given: Mapping[str, Any]) -> str:
    """A proposed line as a comment, unless the user has set that column's role."""
    is_given = line.partition(" ")[0] in given.get("columns", ())
    return line if is_given or line.startswith(("#", "[")) else f"# {line}"


def write_starter(text: str, file: Path) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        cause = f"it cannot be made ({error.strerror})"
        raise InputError(cause, "choose another folder", str(file)) from None
