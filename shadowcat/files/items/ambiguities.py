"""All that is unclear in the item tables as one message, with the settings that would settle it."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shadowcat.errors import InputError, listing
from shadowcat.files.pool_settings import Columns

_THEN = "Then shadowcat check shows how the items are read"


class Offer(NamedTuple):
    """A line that a message offers for the model file, with when it is the right one."""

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
        self._settings: dict[str, Sequence[Offer]] = {}
        self._columns: dict[str, Offer] = {k: Offer(k, v) for k, v in self._given.items()}
        self._others: dict[str, list[Offer]] = {}

    def setting(self, file: str, cause: str, *offers: Offer) -> None:
        """Ask for a key of [pool]. The first offer is the likeliest."""
        self._causes.setdefault(file, []).append(cause)
        self._settings.setdefault(offers[0].key, offers)

    def column(self, file: str, cause: str, *offers: Offer) -> None:
        """Ask for a key of [pool.columns], whose value is a list of headers."""
        self._causes.setdefault(file, []).append(cause)
        first, *others = offers
        earlier = self._columns.get(first.key, Offer(first.key, ()))
        headers = list(dict.fromkeys([*_listed(earlier), *_listed(first)]))
        self._columns[first.key] = Offer(first.key, headers, earlier.when or first.when)
        self._others.setdefault(first.key, [])
        for other in others:  # an alternative for a key that is already proposed goes under it
            is_rival = other.key in self._others and other.key != "attributes"
            self._others[other.key if is_rival else first.key].append(other)

    def withdraw(self, headers: Sequence[str]) -> None:
        """Take back what was proposed for these columns, since they have another role."""
        for key, offer in list(self._columns.items()):
            if set(_listed(offer)) <= set(headers):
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

    def _alternative(self, offer: Offer) -> str:
        """TOML takes a key only once, so a second line for attributes is put into words."""
        if offer.key != "attributes" or offer.key not in self._columns:
            return str(offer)
        return " ".join(f"or add {listing(_listed(offer))} to attributes: {offer.when}".split())

    @property
    def _must_choose(self) -> bool:
        """If so, each line is a comment, so that pasting without choosing is refused again."""
        return any(offers[1:] for offers in self._settings.values()) or any(self._others.values())

    def _lines(self) -> list[str]:
        if self._section is None or (self._section != "pool" and self._settings):
            return []
        lines = []
        for key, offers in self._settings.items():
            lines += self._offered(f"{self._section}.{key}", offers)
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
        lines = [str(Offer(key, self._given[key])) for key in kept if key in self._columns]
        for key, others in self._others.items():
            offers = [self._columns[key], *others]
            about = [header for offer in offers for header in _listed(offer)]
            about = [h for h in dict.fromkeys(about) if h not in self._given.get(key, ())]
            if self._must_choose and key in self._given:
                when = f"{offers[0].when}; in place of the {key} above".removeprefix("; ")
                offers[0] = offers[0]._replace(when=when)
            texts = [str(offers[0]), *dict.fromkeys(map(self._alternative, others))]
            lines += self._offered(listing(about), texts)
        return lines

    def _offered(self, subject: str, offers: Sequence[Offer | str]) -> list[str]:
        if not self._must_choose:
            return [str(offers[0])]
        heading = " ".join(f"## {'Choose' if offers[1:] else 'Confirm'} for {subject}:".split())
        return [heading, *(f"# {offer}" for offer in offers)]


def _listed(offer: Offer) -> list[str]:
    assert isinstance(offer.value, list | tuple)
    return list(offer.value)


def offers_of(headers: Sequence[str], meanings: Mapping[str, str]) -> list[Offer]:
    """The same columns under each of several roles, with when each applies."""
    return [Offer(role, list(headers), when) for role, when in meanings.items()]
