"""What `shadowcat check` says of a blueprint that can be met."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from shadowcat.arrays import Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.diagnosis.feasibility import any_test
from shadowcat.diagnosis.forced_items import forced_columns, rules_that_force
from shadowcat.diagnosis.requirements import HardRule
from shadowcat.diagnosis.scarce_content import Supply, lowest_cap, supplies
from shadowcat.errors import counted, listing
from shadowcat.solver.programme import compile_programme

if TYPE_CHECKING:
    import pandas as pd

_MOST_NOTES = 8


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """What is known of a model that can be met."""

    name: str
    blueprint: Blueprint
    forced: dict[str, tuple[str, ...]]
    """The items in every test, each with the rules that put it there."""
    forced_stimuli: dict[str, tuple[str, ...]]
    lowest_cap: float
    """No exposure cap below this can hold for all that is not forced."""
    limiting_rules: tuple[str, ...]
    """The rules that set the lowest cap."""
    cap: float | None
    """The model's exposure cap, if it has one."""
    _supplies: list[Supply]
    _other_notes: Sequence[str]
    other_facts: Mapping[str, str] = field(default_factory=dict)

    def with_more(self, facts: Mapping[str, str], notes: Sequence[str]) -> Check:
        new = [note for note in notes if note not in self.notes]
        every_fact = {**self.other_facts, **facts}
        return replace(self, other_facts=every_fact, _other_notes=[*self._other_notes, *new])

    @property
    def supply(self) -> pd.DataFrame:
        """For each rule with a minimum, scarcest first: what it needs and what the pool has."""
        import pandas as pd

        rows = [
            (s.rule, s.clause.subject, s.needed, s.available, s.exposure, s.lacking(self.cap or 1))
            for s in self._supplies
        ]
        columns = ["rule", "subject", "needed", "available", "mean_exposure", "lacking"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def title(self) -> str:
        return f"{self.name}: the blueprint can be met"

    @property
    def facts(self) -> dict[str, str]:
        pool = self.blueprint.pool
        size = len(pool.dimensions)
        held = [counted(len(pool), "item")]
        held += [counted(len(pool.passages), "stimulus")] if self.blueprint.has_passages else []
        if size > 1:
            held.append(f"{counted(size, 'dimension')} ({listing(pool.dimensions, 30)})")
        held += ["no IRT parameters"] if pool.parameters is None else []
        cause = f", set by {listing(self.limiting_rules)}" if self.limiting_rules else ""
        facts = {
            "Pool": ", ".join(held),
            **pool.reading.facts,
            "Length": self.blueprint.length.bounds.removeprefix("exactly "),
            "In every test": listing([*self.forced, *self.forced_stimuli]) or "nothing",
            "Lowest exposure cap": f"{_rounded_up(self.lowest_cap)}{cause}",
        }
        facts |= {"Scarcest": str(self._supplies[0])} if self._supplies else {}
        return {**facts, **self.other_facts}

    @property
    def notes(self) -> list[str]:
        by_reason: dict[tuple[str, ...], list[str]] = {}
        for name, rules in [*self.forced.items(), *self.forced_stimuli.items()]:
            by_reason.setdefault(rules, []).append(name)
        notes = _first_few([self._forced_note(names, rules) for rules, names in by_reason.items()])
        if (cap := self.cap) and self.lowest_cap > cap + 1e-6:
            notes.append(
                f"The exposure cap of {cap:g} cannot hold. Set exposure.max_rate to"
                f" {_rounded_up(self.lowest_cap)} or more, loosen the rules, or add to the pool."
            )
            scarce = [supply for supply in self._supplies if supply.lacking(cap)]
            notes += _first_few(
                [f"Scarce: {each}; the cap takes {each.lacking(cap):,} more." for each in scarce]
            )
        return [*notes, *self.blueprint.notes, *self._other_notes]

    def _forced_note(self, names: list[str], rules: tuple[str, ...]) -> str:
        cause = f", by {listing(rules)}" + " together" * (len(rules) > 1) if rules else ""
        exposure = "; the exposure cap cannot apply there" if self.cap else ""
        return f"Every test holds {listing(names)}{cause}{exposure}."

    def __repr__(self) -> str:
        facts = (f"  {label}: {fact}" for label, fact in self.facts.items())
        return "\n".join([self.title, *facts, *self.notes])


def _rounded_up(rate: float) -> str:
    return f"{math.ceil(rate * 1000 - 1e-6) / 1000:g}"


def _first_few(notes: list[str]) -> list[str]:
    rest = len(notes) - _MOST_NOTES
    return notes[:_MOST_NOTES] + ([f"... and {rest:,} more like these."] if rest > 0 else [])


def check(
    name: str,
    blueprint: Blueprint,
    forced: Ints | None = None,
    first_items: Sequence[int] = (),
    cap: float | None = None,
    notes: Sequence[str] = (),
) -> Check:
    """Prove that the blueprint can be met, and find what it forces and what it runs short of.

    An adaptive test brings the columns that it has found `forced`, its fixed start, its exposure
    cap and its own notes.
    """
    programme = compile_programme(blueprint)
    if forced is None:
        forced = forced_columns(programme, any_test(blueprint, programme), time_limit=10.0)
    start = [HardRule.exactly(1, np.array([item]), "selection.first_items") for item in first_items]
    reasons = rules_that_force(blueprint, forced, start)
    lowest, clauses = lowest_cap(blueprint, programme, forced)
    columns = blueprint.columns
    return Check(
        name,
        blueprint,
        {columns.ids[at]: rules for at, rules in reasons.items() if columns.is_item(at)},
        {columns.ids[at]: rules for at, rules in reasons.items() if not columns.is_item(at)},
        lowest,
        tuple(dict.fromkeys(clause.origin.name for clause in clauses)),
        cap,
        supplies(blueprint, programme, forced),
        notes,
    )
