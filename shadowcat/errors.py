"""Errors that carry file, row, cause and fix as fields, so every interface reports alike."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Self

MOST_SHOWN = 40
MOST_ALIKE = 50
"""How many problems of one kind are worth describing."""
_ZEROS = re.compile(r"(?<!\d)0+")


@dataclass(frozen=True)
class Problem:
    """One thing wrong, where it is, and what to do about it."""

    cause: str
    fix: str
    file: str | None = None
    row: int | None = None

    @property
    def place(self) -> str:
        return ", ".join(filter(None, [self.file, f"row {self.row}" if self.row else None]))

    def __str__(self) -> str:
        return f"{self.place}{': ' if self.place else ''}{self.cause}.\n  Fix: {self.fix}."


class ShadowcatError(Exception):
    """One or more problems that the user can fix."""

    exit_status = 1

    def __init__(
        self, cause: str, fix: str, file: str | None = None, row: int | None = None
    ) -> None:
        super().__init__(cause, fix, file, row)
        self.problems: tuple[Problem, ...] = (Problem(cause, fix, file, row),)

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> Self:
        """The error that reports all of these problems."""
        error = cls(problems[0].cause, problems[0].fix)
        error.problems = tuple(problems)
        return error

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:MOST_SHOWN]]
        if len(self.problems) > MOST_SHOWN:
            lines.append(f"... and at least {len(self.problems) - MOST_SHOWN} more.")
        return "\n".join(lines)


class InputError(ShadowcatError, ValueError):
    """A file, setting or argument is wrong."""

    exit_status = 2


class InfeasibleError(ShadowcatError):
    """No test can meet the blueprint."""

    exit_status = 3


class TimeLimitError(ShadowcatError):
    """The time limit passed before any solution was found."""

    exit_status = 4


class SolverError(ShadowcatError):
    """The solver itself failed, which says nothing about the blueprint."""


class ScoringError(ShadowcatError):
    """An ability cannot be worked out reliably from these items and this prior."""


class Problems:
    """Gathers bad input, so that one run reports all of it."""

    def __init__(self) -> None:
        self.found: list[Problem] = []

    def add(self, cause: str, fix: str, file: str | None = None, row: int | None = None) -> None:
        self.found.append(Problem(cause, fix, file, row))

    @contextmanager
    def gather(self, file: str | None = None, row: int | None = None) -> Iterator[None]:
        """Keep the block's InputError, placing at `file` and `row` what has no place yet."""
        try:
            yield
        except InputError as error:
            self.found += [
                problem if problem.file else replace(problem, file=file, row=problem.row or row)
                for problem in error.problems
            ]

    def raise_any(self) -> None:
        if self.found:
            raise InputError.of(list(dict.fromkeys(self.found)))


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse a purpose whose optional modules are not installed."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(
            f"{purpose} needs {listing(missing)}, which shadowcat installs as an extra",
            f'run pip install ".[{extra}]" in the folder of its source',
        )


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    folded = {choice.casefold(): choice for choice in choices}
    word = word.casefold()[:100]
    if re.search(r"\d\d", word):  # ids are all much alike, and the usual typo is a leading zero
        cutoff = max(cutoff, 0.75)
        bare = _ZEROS.sub("", word)
        if padded := [choice for key, choice in folded.items() if _ZEROS.sub("", key) == bare]:
            return padded[0]
    matches = difflib.get_close_matches(word, folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A fix for an unknown word: the nearest choice, or else what there is to choose from."""
    if not (options := list(choices)):
        return "remove it, since there is nothing that it could name"
    match = nearest(word, options)
    return f"write {match!r} if you meant that" if match else f"use one of {listing(options, 20)}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names joined by commas, cut short when there are many."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def counted(number: float, noun: str) -> str:
    """'1 item', '3 items', '2 stimuli'."""
    plural = {"stimulus": "stimuli", "match": "matches"}.get(noun, f"{noun}s")
    return f"{number:,.10g} {noun if number == 1 else plural}"
