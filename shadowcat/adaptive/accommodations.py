"""Accommodations: items that an examinee must never be given, and more time."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shadowcat.adaptive.settings import AccommodationSettings
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Origin, count_of
from shadowcat.blueprint.columns import ColumnMap
from shadowcat.blueprint.conditions import Scope
from shadowcat.diagnosis.feasibility import any_test
from shadowcat.errors import InfeasibleError, InputError, Problems, counted, listing, suggest
from shadowcat.section import as_names, settings_key
from shadowcat.solver.programme import compile_programme

LostRules = Callable[[frozenset[int]], tuple[str, ...]]
"""The rules that a test cannot meet without these columns."""


class Granted(NamedTuple):
    """One examinee's accommodations together."""

    names: tuple[str, ...] = ()
    barred: frozenset[int] = frozenset()
    """The columns of the items, of the pool or the field test, that fail any of the filters."""
    time: float = 1.0
    """The largest of the multipliers."""


class Accommodations:
    """Those of a model, each proven to leave a test that meets the blueprint.

    `scope` holds the attributes of the pool's items, and then of any field-test items.
    """

    def __init__(
        self,
        settings: Mapping[str, AccommodationSettings],
        blueprint: Blueprint,
        columns: ColumnMap,
        scope: Scope,
        lost_rules: LostRules,
        has_forms: bool = False,
    ) -> None:
        self._has_forms = has_forms
        self._blueprint = blueprint
        self._lost_rules = lost_rules
        self.each: dict[str, Granted] = {}
        scope = replace(scope, strict=True)
        numbers = np.r_[columns.items, columns.field_items]
        problems = Problems()
        for name, asked in settings.items():
            with problems.gather(f"accommodations.{name}.where"):
                barred = frozenset(numbers[~scope.matches(asked.where)].tolist())
                self.each[name] = Granted((name,), barred, asked.time)
        problems.raise_any()
        self._together: dict[tuple[str, ...], Granted | InfeasibleError] = {(): Granted()}
        for name in self.each:
            self.grant([name])

    def grant(self, names: str | Iterable[str]) -> Granted:
        """Several filters together are proven when they are first asked for."""
        key = tuple(sorted(set(map(self.key_of, as_names(names)))))
        if key not in self._together:
            parts = [self.each[name] for name in key]
            barred = frozenset[int]().union(*(part.barred for part in parts))
            granted = Granted(key, barred, max(part.time for part in parts))
            self._together[key] = self._obstacle(parts, barred) or granted
        found = self._together[key]
        if isinstance(found, InfeasibleError):
            raise InfeasibleError.of(found.problems)
        return found

    def key_of(self, name: str) -> str:
        if (key := settings_key(str(name))) not in self.each:
            fix = suggest(key, self.each) if self.each else "add a section [accommodations.NAME]"
            raise InputError(f"the model has no accommodation {str(name)[:60]!r}", fix)
        return key

    def _obstacle(self, parts: list[Granted], barred: frozenset[int]) -> InfeasibleError | None:
        """Why no test can do without the barred items, if none can."""
        if not barred:
            return None
        clauses = []
        for part in parts:
            items = np.array(sorted(filter(self._blueprint.columns.is_item, part.barred)), np.intp)
            origin = Origin(f"accommodations.{part.names[0]}")
            clauses.append(count_of(items, origin, "items that fail its filter", -np.inf, 0))
        filtered = self._blueprint.with_clauses(*clauses)
        try:
            any_test(filtered, compile_programme(filtered))
        except InfeasibleError as conflict:
            also = "; or add items that pass the filter"
            return InfeasibleError.of([replace(p, fix=p.fix + also) for p in conflict.problems])
        if not (lost := self._lost_rules(barred)):
            return None
        names = listing(clause.origin.name for clause in clauses)
        if self._has_forms:
            return InfeasibleError(
                f"with {names}, every form has an item that fails the filter and has no substitute",
                "assemble a form of items that pass it, or add spare items that do",
            )
        return InfeasibleError(
            f"with {names}, the shortest test or the longest cannot meet {listing(lost)}",
            "add items that pass the filter, or narrow the range of lengths",
        )

    def lost_rules(self, withdrawn: frozenset[int]) -> dict[str, tuple[str, ...]]:
        """For each that has a filter, the rules that it cannot meet without these columns too."""
        filters = {name: each.barred for name, each in self.each.items() if each.barred}
        return {name: self._lost_rules(withdrawn | barred) for name, barred in filters.items()}

    def facts(self) -> dict[str, str]:
        """What `check` says of each."""
        size = len(self._blueprint.pool)
        return {
            f"With {name}": f"the blueprint can be met from"
            f" {counted(size - sum(column < size for column in each.barred), 'item')}"
            + f"; time × {each.time:g}"
            * (each.time != 1)
            for name, each in self.each.items()
        }

    def notes(self) -> list[str]:
        filters = [name for name, each in self.each.items() if each.barred]
        try:
            self.grant(filters)
        except InfeasibleError:
            return [
                f"No test meets the blueprint under {listing(filters)} all together. A start that"
                " asks for filters which leave none is refused."
            ]
        return []
