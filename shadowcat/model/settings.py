"""The model file: its keys, its overrides, and what is said when one is wrong."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from shadowcat.adaptive.settings import AccommodationSettings, AdaptiveSettings
from shadowcat.assembly.settings import AssemblySettings
from shadowcat.errors import InputError, Problems, listing, nearest, suggest
from shadowcat.files.pool_settings import PoolSettings
from shadowcat.files.rules import RULE_KEYS
from shadowcat.monitoring.settings import MonitoringSettings
from shadowcat.rotation.settings import RotationSettings
from shadowcat.section import Length, TableOf, settings_key

_LONGEST = 1_000_000
_NAMED, _ANY_NAME = "accommodations", "NAME"
"""The section whose own sections the user names, and what stands for such a name in a key."""
_TOML_SLIPS = {
    r"[“”„‘’]": 'put text in straight double quotes ("...")',
    r"\\": "write / in paths",
    r"=\s*-?\d+,\d": "write a number with a decimal point, and a list in brackets: [20, 40]",
    r"^[^=\[]+$": "write key = value, or begin the line with # if it is a remark",
    r"": 'write key = value, each key once, with text in straight double quotes ("...")',
}
"""The fix for a line that is not TOML, by the first pattern that it holds."""


class Settings(AdaptiveSettings):
    name: Annotated[str, Field(coerce_numbers_to_str=True, min_length=1, max_length=100)] = "model"
    blueprint: Annotated[str | None, TableOf(*RULE_KEYS)] = None
    length: Length = None
    pool: PoolSettings
    assembly: AssemblySettings = AssemblySettings()
    rotation: RotationSettings = RotationSettings()
    monitoring: MonitoringSettings = MonitoringSettings()

    @property
    def field_test_pool(self) -> PoolSettings:
        """How the field-test items are read: as the pool's are, but for their columns."""
        own = {"columns": self.field_test.columns, "where": "", "partial": True}
        return self.pool.model_copy(update=own)


def fields(section: type[BaseModel] = Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every key, as section.key, with its pydantic field."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from fields(field.annotation, f"{prefix}{name}.")
        elif name == _NAMED:
            yield from fields(AccommodationSettings, f"{name}.{_ANY_NAME}.")
        else:
            yield prefix + name, field


TABLE_KEYS = {
    key: mark.keys
    for key, field in fields()
    for mark in field.metadata
    if isinstance(mark, TableOf)
}
"""The settings that name a table, each with the keys that its header is known by."""
_SECTIONS = {key.rpartition(".")[0] for key, _ in fields()}


def _generic(key: str) -> str:
    """A key as `fields` gives it."""
    return re.sub(rf"^{_NAMED}\.[^.]+", f"{_NAMED}.{_ANY_NAME}", key)


def parse_model_file(text: str, name: str) -> dict[str, Any]:
    """The file's settings by section.key."""
    if len(text) > _LONGEST:
        fix = "check that it is the right file"
        raise InputError("the model file is over a megabyte", fix, name)
    try:
        return flattened(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        place = re.search(r"line (\d+)", str(error))
        row = int(place[1]) if place else text.rstrip().count("\n") + 1
        line = text.split("\n")[row - 1].strip()
        fix = next(fix for slip, fix in _TOML_SLIPS.items() if re.search(slip, line))
        raise InputError(f"{line[:60]!r} is not valid TOML: {error}", fix, name, row) from None


def parse_override(text: str) -> tuple[str, Any]:
    """`section.key=value`, the value being TOML or else bare text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise InputError(f"{text!r} does not set anything", "write it like exposure.max_rate=0.2")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (ValueError, RecursionError):
        return key, value


def flattened(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Sections opened out into section.key. Keys may be in any case, with - for _."""
    if not isinstance(settings, Mapping):
        raise InputError(f"the settings are {settings!r}", 'give a dict, such as {"length": 30}')
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        key = settings_key(name)
        if isinstance(value, Mapping) and ("." not in key or _generic(key) in _SECTIONS):
            flat |= flattened({f"{key}.{inner}": part for inner, part in value.items()})
        else:
            flat[key] = value
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        if value is not None:
            section = reduce(lambda outer, inner: outer.setdefault(inner, {}), sections, settings)
            section[name] = value
    return settings


def validated(flat: Mapping[str, Any], file: str | None = None, text: str = "") -> Settings:
    """The settings, or every problem with them, each placed in the `text` of the `file`."""
    known = dict(fields())
    faults = [(key, *_unknown(key, list(known))) for key in flat if _generic(key) not in known]
    given = nested({key: value for key, value in flat.items() if _generic(key) in known})
    try:
        settings = Settings.model_validate({"pool": {}} | given)
    except ValidationError as error:
        # A value that may be of several types fails as each; the first failure says enough.
        wrong = [_wrong(each, flat) for each in reversed(error.errors())]
        faults += {fault[0]: fault for fault in wrong}.values()
    written = parse_model_file(text, "") if faults else {}
    problems = Problems()
    for key, cause, fix in faults:
        from_file = repr(written.get(key)) == repr(flat.get(key))
        line = _line_of(key, text) if from_file else None
        problems.add(cause, fix, file if line or key not in flat else None, line)
    problems.raise_any()
    return settings


def _unknown(key: str, known: list[str]) -> tuple[str, str]:
    if key.partition(".")[0] == _NAMED:
        fix = f"give each a section [{_NAMED}.NAME], with no dot in its name, and where or time"
        return f"there is no setting {key}", fix
    if inside := [other for other in known if other.startswith(f"{key}.")]:
        return f"{key} is a section and takes no value", f"set one of {listing(inside, 20)}"
    last = key.rpartition(".")[2]
    if last in ("prior_sd", "prior_variance", "prior_var"):
        return f"there is no setting {key}", "give the variance (sd²) as ability.prior_covariance"
    misplaced = [other for other in known if other.rpartition(".")[2] == last]
    if misplaced and not nearest(key, known, cutoff=0.85):
        section = misplaced[0].rpartition(".")[0]
        place = f"under [{section}]" if section else "at the top, above the first [section]"
        return f"there is no setting {key}", f"write {misplaced[0]!r}: put {last} {place}"
    return f"there is no setting {key}", suggest(key, known)


def _wrong(error: Mapping[str, Any], flat: Mapping[str, Any]) -> tuple[str, str, str]:
    first, *rest = map(str, error["loc"] or [""])
    key = first if first in flat or not rest else f"{first}.{rest[0]}"
    key += f".{rest[1]}" if _generic(key) in _SECTIONS and len(rest) > 1 else ""
    message = re.sub(r"^(Value error, |Input |Tuple |String )", "", error["msg"])
    message = message.replace("tuple", "list")
    if key not in flat:
        missing = error["type"] == "missing"
        return key, f"{key} is missing" if missing else message, "set it in the model file"
    fix = f"it {message}" if message.startswith(("must", "should")) else message
    if error["type"] == "callable_type" and key == "stop.rule":
        fix = "it takes a Python function, so set it in the library"
    if key == "exposure.max_rate":
        fix += "; write 25% as 0.25"
    if _generic(key) == f"{_NAMED}.{_ANY_NAME}.time":
        fix += "; write time and a half as 1.5"
    if error["type"] == "float_parsing":
        fix = "write a number with a decimal point, and several in brackets: [-0.5, 0.5]"
    if error["type"] == "finite_number" and key in ("exposure.segments", "stop.cuts"):
        fix = "give the inner cut points only, without -inf and inf"
    if error["type"] == "literal_error":
        fix = suggest(str(error["input"]), re.findall(r"'([^']*)'", error["ctx"]["expected"]))
    return key, f"{key} cannot be {str(flat[key])[:60]!r}", fix


def _line_of(key: str, text: str) -> int | None:
    section = ""
    for number, line in enumerate(text.lower().replace("-", "_").splitlines(), 1):
        if heading := re.match(r"\s*\[([\w.]+)\]", line):
            section = f"{heading[1]}."
        elif section + line.partition("=")[0].strip() == key:
            return number
    return None
