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
    """Gathers causes, and for each the settings that could settle it, the likeliest first.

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
                self._others.pop(key, None)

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
            return " ".join(
                f"or add {listing(_listed(choice))} to attributes: {choice.when}".split()
            )
        return str(choice)

    def _fix(self) -> str:
        if self._section is None or (self._section != "pool" and self._settings):
            return (
                "give this table plain columns: id, model, a, b, c, and absolute steps b1, b2, ...,"
                " with other names for what is no parameter"
            )
        # With no line in force, a paste that makes no choice is refused again, and not misread.
        is_open = any(choices[1:] for choices in self._settings.values())
        is_open |= any(self._others.values())
        lines = []
        for key, choices in self._settings.items():
            lines += _offered(f"{self._section}.{key}", choices, is_open)
        place = f"at the end of [{self._section}] in the model file"
        if self._others:
            lines += [f"[{self._section}.columns]", *self._column_lines(is_open)]
        if self._given:
            place += f", {'in place of' if self._others else 'above'} its [{self._section}.columns]"
        block = "\n".join(_INDENT + line for line in lines)
        if not is_open:
            return f"if they are true, paste these lines {place}:\n\n{block}\n\n  {_THEN}"
        return (
            f"paste these lines {place}, and in each group take the # off the line that is true."
            " The table does not show which that is, and a wrong choice gives wrong scores: see"
            " the formula of the program that made the items."
            f"\n\n{block}\n\n  {_THEN}"
        )

    def _column_lines(self, is_open: bool) -> list[str]:
        kept = [key for key in self._given if is_open or key not in self._others]
        lines = [str(Choice(key, self._given[key])) for key in kept if key in self._columns]
        for key, others in self._others.items():
            choices = [self._columns[key], *others]
            about = [header for choice in choices for header in _listed(choice)]
            about = [h for h in dict.fromkeys(about) if h not in self._given.get(key, ())]
            if is_open and key in self._given:
                when = f"{choices[0].when}; in place of the {key} above".removeprefix("; ")
                choices[0] = choices[0]._replace(when=when)
            offers = [str(choices[0]), *dict.fromkeys(map(self._alternative, others))]
            lines += _offered(listing(about), offers, is_open)
        return lines


def _listed(choice: Choice) -> list[str]:
    assert isinstance(choice.value, list | tuple)
    return list(choice.value)


def _offered(subject: str, choices: Sequence[Choice | str], is_open: bool) -> list[str]:
    if not is_open:
        return [str(choices[0])]
    heading = " ".join(f"## {'Choose' if choices[1:] else 'Confirm'} for {subject}:".split())
    return [heading, *(f"# {choice}" for choice in choices)]


def lines_to_paste(problem: Problem) -> list[str]:
    """The settings that a message proposes, if any."""
    return re.findall(rf"^{_INDENT}(.+)$", problem.fix, re.MULTILINE)


def choices_of(headers: Sequence[str], meanings: Mapping[str, str]) -> list[Choice]:
    """The same columns under each of several roles, with when each applies."""
    return [Choice(role, list(headers), when) for role, when in meanings.items()]
