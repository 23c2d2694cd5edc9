"""All that is unclear in the item tables, told once, with the settings that would settle it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shadowcat.errors import InputError, Problem, listing
from shadowcat.files.pool_settings import Columns

_INDENT = "    "
_THEN = "Then shadowcat check shows how the items are read"


class Choice(NamedTuple):
    """A line of the model file, with when it is the right one."""

    key: str
    value: object
    when: str = ""

    def __str__(self) -> str:
        value = self.value
        if isinstance(value, list | tuple) and len(value) == 1 and self.key != "attributes":
            value = value[0]
        remark = f"  # {' '.join(self.when.split())}" if self.when else ""
        return f"{self.key} = {json.dumps(value, ensure_ascii=False)}{remark}"


class Doubts:
    """Gathers causes, and for each the likeliest setting and its alternatives.

    `section` is where the settings belong. None stands for a table that no model file describes.
    """

    def __init__(self, given: Columns, section: str | None = "pool") -> None:
        self._given, self._section = given.given, section
        self._causes: dict[str, list[str]] = {}
        self._settings: dict[str, Sequence[Choice]] = {}
        self._columns: dict[str, Choice] = {k: Choice(k, v) for k, v in self._given.items()}
        self._others: dict[str, list[Choice]] = {}

    def __bool__(self) -> bool:
        return bool(self._causes)

    def setting(self, file: str, cause: str, *choices: Choice) -> None:
        """Ask for a key of [pool]. The first choice is the likeliest."""
        self._causes.setdefault(file, []).append(cause)
        self._settings.setdefault(choices[0].key, choices)

    def column(self, file: str, cause: str, *choices: Choice) -> None:
        """Ask for a key of [pool.columns], whose value is a list of headers."""
        self._causes.setdefault(file, []).append(cause)
        first, *others = choices
        earlier = self._columns.get(first.key, Choice(first.key, ()))
        headers = list(dict.fromkeys([*_listed(earlier), *_listed(first)]))
        self._columns[first.key] = Choice(first.key, headers, earlier.when or first.when)
        self._others.setdefault(first.key, [])
        for other in others:  # a rival for a key that is proposed belongs under that key
            is_rival = other.key in self._others and other.key != "attributes"
            self._others[other.key if is_rival else first.key].append(other)

    def withdraw(self, headers: Sequence[str]) -> None:
        """Take back what was proposed for these columns, since they have another role."""
        for key, choice in list(self._columns.items()):
            if set(_listed(choice)) <= set(headers):
                del self._columns[key]

    def raise_any(self) -> None:
        if not self:
            return
        causes = {file: "; ".join(dict.fromkeys(some)) for file, some in self._causes.items()}
        (file, cause), *others = causes.items()
        cause += "".join(f". In {name}, {more}" for name, more in others)
        raise InputError(cause, self._fix(), file)

    def _alternative(self, choice: Choice) -> str:
        """A key may stand only once."""
        if choice.key == "attributes" and choice.key in self._columns:
            return f"or add {listing(_listed(choice))} to attributes: {choice.when}"
        return str(choice)

    def _fix(self) -> str:
        if self._section is None or (self._section != "pool" and self._settings):
            return (
                "give this table plain columns: id, model, a, b, c, and absolute steps b1, b2, ...,"
                " with other names for what is no parameter"
            )
        lines = [line for choices in self._settings.values() for line in _offered(choices)]
        place = f"at the end of [{self._section}] in the model file"
        if self._others:
            lines.append(f"[{self._section}.columns]")
            for key, choice in self._columns.items():
                others = map(self._alternative, self._others.get(key, ()))
                lines += _offered([choice, *dict.fromkeys(others)])
        if self._given:
            place += f", {'in place of' if self._others else 'above'} its [{self._section}.columns]"
        block = "\n".join(_INDENT + line for line in lines)
        if f"{_INDENT}#" not in block:
            return f"if they are true, paste these lines {place}:\n\n{block}\n\n  {_THEN}"
        return (
            f"paste these lines {place}. The table does not show which reading is true, so choose:"
            f" a line that begins with # is an alternative to the one above."
            f"\n\n{block}\n\n  {_THEN}"
        )


def _listed(choice: Choice) -> list[str]:
    assert isinstance(choice.value, list | tuple)
    return list(choice.value)


def _offered(choices: Sequence[Choice | str]) -> list[str]:
    return [str(choices[0]), *(f"# {other}" for other in choices[1:])]


def lines_to_paste(problem: Problem) -> list[str]:
    """The settings that a message proposes, if any."""
    return re.findall(rf"^{_INDENT}(.+)$", problem.fix, re.MULTILINE)


def choices_of(headers: Sequence[str], meanings: Mapping[str, str]) -> list[Choice]:
    """The same columns under each of several roles, with when each applies."""
    return [Choice(role, list(headers), when) for role, when in meanings.items()]
