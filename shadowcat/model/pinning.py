"""A model's files as release 0.1 stored them, with settings that state what it took them to mean.

That release chose the roles of columns by a few names or by position, and read some rules
otherwise. Nothing here reads a parameter: it only writes down those choices. Its behaviour must
never change, so it keeps word lists of its own.
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import tomli_w

from shadowcat.files.reading import parse_table
from shadowcat.files.table import Table
from shadowcat.irt.attributes import column_key

_MISSING = frozenset({"", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NULL", "null", "."})
_IDS = ("ID", "ITEM_ID", "ITEMID", "ITEM")
_PASSAGE = "(stimulus|passage|set|testlet)"
_MODEL = re.compile(r"M?([1-6]|[1-4]PL|RASCH|[23](PNO|PN|NO|PO)|NO[23]|G?PCM?|GRM?|GRADED)")
_POLYTOMOUS = re.compile(r"M?([4-6]|G?PCM?|GRM?|GRADED)")
_RASCH = re.compile(r"M?(1|1PL|RASCH)")
_HAS_ERROR = re.compile(r"(A|B|D|PAR)[._]?\d*|[CGU]|A[._]\w+|D_AS_\w+")
_SPLIT = ("D_AS_UPPER", "D_AS_INTERCEPT")
_QUOTED = re.compile(r"""`[^`]+`|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|[“„”][^“”]*[“”]|[‘‚’][^‘’]*[‘’]""")

Roles = dict[str, list[str]]
"""Column keys, by their role."""


def pinned(files: Mapping[str, str]) -> dict[str, str]:
    settings = tomllib.loads(files["model.toml"])
    pool = settings["pool"]
    field_test = settings.get("field_test", {})
    names = {key: pool.get(key) for key in ("items", "attributes", "stimuli", "standard_errors")}
    names |= {"blueprint": settings.get("blueprint"), "field": field_test.get("items")}
    tables = {key: _table(files[name], name) for key, name in names.items() if name}
    before = dict(tables)
    pool |= {"padding": "none", "select_negative": True, "passages": "stimuli" in tables}
    if "blueprint" in tables:
        pool["passages"] |= _is_about_passages(tables["blueprint"])
        tables["blueprint"] = _with_rules_as_read(tables["blueprint"])
        _separate_orders(tables)
    described = [t for key, t in tables.items() if key not in ("blueprint", "standard_errors")]
    pool |= _attribute_settings(described)
    tables["items"], roles = _with_upper_asymptotes(tables["items"], _roles(before["items"]))
    if "standard_errors" in tables:
        tables["standard_errors"] = _errors(tables["standard_errors"], before["items"], roles)
    pool["columns"] = _columns(tables["items"], roles)
    slopes = [tables["items"].header(key) for key in roles.get("a", ())]
    pool["dimensions"] = [re.sub(r"^[aA][._ ]?", "", slope) or "1" for slope in slopes] or ["1"]
    if "field" in tables:
        tables["field"], roles = _with_upper_asymptotes(tables["field"], _roles(tables["field"]))
        field_test["columns"] = _columns(tables["field"], roles)
    changed = {t.name: t.to_csv() for key, t in tables.items() if t is not before[key]}
    return {**files, **changed, "model.toml": tomli_w.dumps(settings)}


def _table(text: str, name: str) -> Table:
    """A stored table begins with its header."""
    first = text.partition("\n")[0]
    keys = {column_key(cell.strip('"')) for cell in re.split("[,;\t|]", first)}
    return parse_table(text, keys, name)


def _with_column(table: Table, header: str, cells: Sequence[str]) -> Table:
    return replace(table, headers=[*table.headers, header], columns=[*table.columns, cells])


def _with_cells(table: Table, key: str, cells: Sequence[str]) -> Table:
    columns = list(table.columns)
    columns[table.keys[key]] = cells
    return table if list(cells) == list(table.text(key)) else replace(table, columns=columns)


def _attribute_settings(tables: Sequence[Table]) -> dict[str, Any]:
    """In that release every bar and semicolon separated tags, and letter case always counted."""
    columns = [each for table in tables for each in table.attributes().values()]
    texts = [column for column in columns if column.numbers is None]
    tags = [column.name for column in texts if re.search("[;|]", "".join(column.by_cell))]
    exact = [*(column.name for column in texts), "STID"]
    return {"tags": list(dict.fromkeys(tags)), "exact": list(dict.fromkeys(exact))}


def _bare(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).lower()


def _is_on_passages(unit: str) -> bool:
    return bool(re.fullmatch(f"{_PASSAGE}s?|stimuli", _bare(unit)))


def _is_about_passages(rules: Table) -> bool:
    switches = rules.text(rules.find("ONOFF", "ON.OFF"))
    rows = zip(rules.text("TYPE"), rules.text("CONDITION"), switches, strict=True)
    return any(map(_is_on_passages, rules.text("WHAT"))) or any(
        _bare(kind) in ("number", "count") and re.fullmatch(f"per{_PASSAGE}", _bare(condition))
        for kind, condition, switch in rows
        if switch.upper() != "OFF"
    )


def _with_rules_as_read(rules: Table) -> Table:
    """Only OFF was off, and quoted text lost the spaces at its ends."""

    def trimmed(match: re.Match[str]) -> str:
        text = match[0]
        return text if text[0] == "`" else text[0] + text[1:-1].strip() + text[-1]

    if key := rules.find("ONOFF", "ON.OFF"):
        cells = rules.text(key)
        switches = [c if c in _MISSING or c.upper() in ("ON", "OFF") else "ON" for c in cells]
        rules = _with_cells(rules, key, switches)
    conditions = [_QUOTED.sub(trimmed, cell) for cell in rules.text("CONDITION")]
    return _with_cells(rules, "CONDITION", conditions)


def _separate_orders(tables: dict[str, Table]) -> None:
    """Items and passages were ordered separately, even by one attribute, so that is copied."""
    rules = tables["blueprint"]
    passages = tables.get("stimuli")
    conditions = list(rules.text("CONDITION"))
    for at, (kind, unit) in enumerate(zip(rules.text("TYPE"), rules.text("WHAT"), strict=True)):
        key = column_key(conditions[at].strip("`"))
        holder = next((t for t in ("attributes", "items") if key in tables.get(t, ())), None)
        is_shared = passages and key in passages and key not in ("ID", "STID")
        if _bare(kind) == "order" and holder and is_shared:
            holder = "stimuli" if _is_on_passages(unit) else holder
            conditions[at] = f"ORDER_OF_ROW{rules.lines[at]}"
            tables[holder] = _with_column(tables[holder], conditions[at], tables[holder].text(key))
    tables["blueprint"] = _with_cells(rules, "CONDITION", conditions)


def _numbered(table: Table, stem: str) -> list[str]:
    matches = (re.fullmatch(rf"{stem}[._]?([1-9]\d{{0,2}})", key) for key in table.keys)
    return [key for _, key in sorted((int(match[1]), match[0]) for match in matches if match)]


def _positional(table: Table) -> list[str]:
    """The id, the model and the parameters, if the table was read by position."""
    keys = [key for key in table.keys if key != "ROW.NAMES"]
    if "MODEL" in table and (parameters := _numbered(table, "PAR")):
        return [table.find(*_IDS) or next(iter(table.keys)), "MODEL", *parameters]
    if len(keys) < 3 or _numbered(table, "B") or _numbered(table, "D"):
        return []
    cells = table.text(keys[1])
    models = [_bare(cell).upper() for cell in cells]
    if not all(map(_MODEL.fullmatch, models)) or (keys[1] != "MODEL" and "".join(cells).isdigit()):
        return []
    if not (location := table.find("B", "D")):
        return keys
    rows = zip(models, table.text(location), strict=True)
    unnamed = (_POLYTOMOUS.fullmatch(m) or (_RASCH.fullmatch(m) and b in _MISSING) for m, b in rows)
    return keys if any(unnamed) and keys[2:4] == ["A", "B"] else []


def _roles(table: Table) -> Roles:
    if keys := _positional(table):
        return {"id": keys[:1], "model": keys[1:2], "parameters": keys[2:]}
    slopes = ["A"] if "A" in table else _numbered(table, "A")
    if not slopes and table.find("B", "D", "B1", "D1"):
        slopes = [key for key in table.keys if re.match(r"A[._]\w", key)]
    if not (slopes or table.find("MODEL", "B", "B1")):
        return {"id": [table.find(*_IDS, "ROW.NAMES") or next(iter(table.keys))]}
    single = {"id": (*_IDS, "ROW.NAMES"), "model": ("MODEL", "ITEMTYPE"), "c": ("C", "G")}
    single |= {"b": ("B",), "d": ("D",), "u": ("U",)}
    roles = {role: [key] for role, keys in single.items() if (key := table.find(*keys))}
    roles |= {"a": slopes, "steps": _numbered(table, "B"), "intercepts": _numbered(table, "D")}
    return {role: keys for role, keys in roles.items() if keys}


def _with_upper_asymptotes(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """In a row with a difficulty, d was the upper asymptote. A column used both ways is split."""
    if not ("b" in roles and "d" in roles):
        return table, roles
    located = zip(*map(table.text, ["B", *roles.get("steps", ())]), strict=True)
    rows = list(zip(table.text("D"), (not _MISSING.issuperset(r) for r in located), strict=True))
    uses = {is_upper for cell, is_upper in rows if cell not in _MISSING}
    others = {role: keys for role, keys in roles.items() if role != "d"}
    uppers = roles.get("u", [])
    if len(uses) < 2:
        return table, others | {"u": [*uppers, "D"]} if True in uses else roles
    for header, use in zip(_SPLIT, (True, False), strict=True):
        table = _with_column(table, header, [c if upper == use else "" for c, upper in rows])
        table = _with_column(table, f"SE_{header}", table.text(table.find("SE_D")))
    return table, others | {"u": [*uppers, _SPLIT[0]], "d": [_SPLIT[1]]}


def _columns(table: Table, roles: Roles) -> dict[str, list[str]]:
    """The section [pool.columns]. Only errors and mirt's marks are left to their names."""
    used = {key for keys in roles.values() for key in keys}
    named = {table.find(f"SE_{key}") for key in used if _HAS_ERROR.fullmatch(key)}
    named |= {table.find(f"COR_{one}{other}") for one in used for other in used}
    if len(roles) > 1 and "parameters" not in roles:
        named |= {"D0", *_numbered(table, "AK")}
    roles = roles | {"attributes": [key for key in table.keys if key not in used | named]}
    return {role: list(map(table.header, keys)) for role, keys in roles.items() if keys}


def _errors(table: Table, items: Table, roles: Roles) -> Table:
    """A table of standard errors under the items' own ids and headers."""
    own, ids = (each.text(each.find(*_IDS)) for each in (table, items))
    if "" not in own and len(set(own)) == len(table) and set(own) >= set(ids):
        table = table.rows_for(own, ids, "")
    found = {key: table.find(f"SE_{key}", key) for key in items.keys if _HAS_ERROR.fullmatch(key)}
    if not any(found.values()):
        found = dict(list(zip(items.keys, table.keys, strict=False))[2:])
    used = {key for role, keys in roles.items() if role not in ("id", "model") for key in keys}
    found |= dict.fromkeys(_SPLIT, found.get("D"))
    headers = {key: items.header(key) if key in items else key for key in sorted(used)}
    columns = {header: table.text(found.get(key)) for key, header in headers.items()}
    pairs = (table.find(f"COR_{one}{other}") for one in used for other in used)
    columns |= {key: table.text(key) for key in sorted(filter(None, pairs))}
    ids = items.text(roles["id"][0]) if "id" in roles else [str(n + 1) for n in range(len(items))]
    return replace(table, headers=["id", *columns], columns=[ids, *columns.values()])
