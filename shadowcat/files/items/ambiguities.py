"""All that is unclear in the item tables as one message, with the settings that would settle it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shadowcat.errors import InputError, listing
from shadowcat.files.pool_settings import Columns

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
        comment = f"  # {' '.join(self.when.split())}" if self.when else ""
        return f"{self.key} = {json.dumps(value, ensure_ascii=False)}{comment}"


class AmbiguityError(InputError):
    """An item table can be read in several ways."""

    lines: Sequence[str] = ()
    """The settings that the fix offers, to be pasted into the model file."""


class Ambiguities:
    """Gathers causes, and for each the settings that could settle it, the likeliest first.

    `section` is where the settings belong. None stands for a table that no model file describes.
    """

    def __init__(self, given: Columns, section: str | None = "pool") -> None:
        self._given = given.given
        self._section = section
        self._causes: dict[str, list[str]] = {}
        self._settings: dict[str, Sequence[Choice]] = {}
        self._columns: dict[str, Choice] = {k: Choice(k, v) for k, v in self._given.items()}
        self._others: dict[str, list[Choice]] = {}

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
        for other in others:  # an alternative for a key that is already proposed goes under it
            is_rival = other.key in self._others and other.key != "attributes"
            self._others[other.key if is_rival else first.key].append(other)

    def withdraw(self, headers: Sequence[str]) -> None:
        """Take back what was proposed for these columns, since they have another role."""
        for key, choice in list(self._columns.items()):
            if set(_listed(choice)) <= set(headers):
                del self._columns[key]
                self._others.pop(key, None)

    def raise_any(self) -> None:
        if not self._causes:
            return
        causes = {file: "; ".join(dict.fromkeys(some)) for file, some in self._causes.items()}
        (file, cause), *others = causes.items()
        cause += "".join(f". In {name}, {more}" for name, more in others)
        lines = self._lines()
        error = AmbiguityError(cause, self._fix(lines), file)
        error.lines = lines
        raise error

    def _alternative(self, choice: Choice) -> str:
        """TOML takes a key only once, so a second line for attributes is put into words."""
        if choice.key != "attributes" or choice.key not in self._columns:
            return str(choice)
        return " ".join(f"or add {listing(_listed(choice))} to attributes: {choice.when}".split())

    @property
    def _must_choose(self) -> bool:
        """If so, each line is a comment, so that pasting without choosing is refused again."""
        return any(choices[1:] for choices in self._settings.values()) or any(self._others.values())

    def _lines(self) -> list[str]:
        if self._section is None or (self._section != "pool" and self._settings):
            return []
        lines = []
        for key, choices in self._settings.items():
            lines += self._offered(f"{self._section}.{key}", choices)
        if self._others:
            lines += [f"[{self._section}.columns]", *self._column_lines()]
        return lines

    def _fix(self, lines: list[str]) -> str:
        if not lines:
            return (
                "give this table plain columns: id, model, a, b, c, and absolute steps b1, b2, ...,"
                " with other names for what is no parameter"
            )
        place = f"at the end of [{self._section}] in the model file"
        if self._given:
            place += f", {'in place of' if self._others else 'above'} its [{self._section}.columns]"
        block = "\n".join(f"    {line}" for line in lines)
        if not self._must_choose:
            return f"if they are true, paste these lines {place}:\n\n{block}\n\n  {_THEN}"
        return (
            f"paste these lines {place}, and in each group take the # off the line that is true."
            " The table does not show which that is, and a wrong choice gives wrong scores: see"
            " the formula of the program that made the items."
            f"\n\n{block}\n\n  {_THEN}"
        )

    def _column_lines(self) -> list[str]:
        kept = [key for key in self._given if self._must_choose or key not in self._others]
        lines = [str(Choice(key, self._given[key])) for key in kept if key in self._columns]
        for key, others in self._others.items():
            choices = [self._columns[key], *others]
            about = [header for choice in choices for header in _listed(choice)]
            about = [h for h in dict.fromkeys(about) if h not in self._given.get(key, ())]
            if self._must_choose and key in self._given:
                when = f"{choices[0].when}; in place of the {key} above".removeprefix("; ")
                choices[0] = choices[0]._replace(when=when)
            offers = [str(choices[0]), *dict.fromkeys(map(self._alternative, others))]
            lines += self._offered(listing(about), offers)
        return lines

    def _offered(self, subject: str, choices: Sequence[Choice | str]) -> list[str]:
        if not self._must_choose:
            return [str(choices[0])]
        heading = " ".join(f"## {'Choose' if choices[1:] else 'Confirm'} for {subject}:".split())
        return [heading, *(f"# {choice}" for choice in choices)]


def _listed(choice: Choice) -> list[str]:
    assert isinstance(choice.value, list | tuple)
    return list(choice.value)


def choices_of(headers: Sequence[str], meanings: Mapping[str, str]) -> list[Choice]:
    """The same columns under each of several roles, with when each applies."""
    return [Choice(role, list(headers), when) for role, when in meanings.items()]
