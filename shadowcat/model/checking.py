"""Checking a model, and adding constraints written in PuLP."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shadowcat.adaptive.design import Design
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import InputError, counted, listing
from shadowcat.solver.expressions import rule_of, variable
from shadowcat.solver.feasibility import any_test
from shadowcat.solver.forcing import forced_columns, forcing_rules
from shadowcat.solver.programme import compile_programme
from shadowcat.solver.supply import Supply, lowest_cap, supplies
from shadowcat.solver.trials import exactly

if TYPE_CHECKING:
    import pandas as pd

    from shadowcat.model.core import Model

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
    _design: Design | None

    @property
    def supply(self) -> pd.DataFrame:
        """For each rule with a minimum, scarcest first: what it needs and what the pool has."""
        import pandas as pd

        rows = [
            (s.clause.origin.name, s.clause.subject, *s[1:], s.exposure, s.lacking(self.cap or 1))
            for s in self._supplies
        ]
        columns = ["rule", "subject", "needed", "available", "mean_exposure", "lacking"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def title(self) -> str:
        return f"{self.name}: the blueprint can be met"

    @property
    def facts(self) -> dict[str, str]:
        blueprint, pool = self.blueprint, self.blueprint.pool
        size, names = len(pool.dimensions), listing(pool.dimensions, 30)
        held = [counted(len(pool), "item")]
        held += [counted(len(pool.stimuli), "stimulus")] if blueprint.has_passages else []
        held += [f"{counted(size, 'dimension')} ({names})"] if size > 1 else []
        held += ["no IRT parameters"] if pool.parameters is None else []
        cause = f", set by {listing(self.limiting_rules)}" if self.limiting_rules else ""
        facts = {
            "Pool": ", ".join(held),
            **pool.reading.facts,
            "Length": blueprint.clauses[0].bounds.removeprefix("exactly "),
            "In every test": listing([*self.forced, *self.forced_stimuli]) or "nothing",
            "Lowest exposure cap": f"{_rounded_up(self.lowest_cap)}{cause}",
        }
        return facts | ({"Scarcest": _words(self._supplies[0])} if self._supplies else {})

    @property
    def notes(self) -> list[str]:
        by_reason: dict[tuple[str, ...], list[str]] = {}
        for name, rules in [*self.forced.items(), *self.forced_stimuli.items()]:
            by_reason.setdefault(rules, []).append(name)
        notes = _cut([self._forced_note(names, rules) for rules, names in by_reason.items()])
        notes += self._cap_notes(self.cap) if self.cap and self.lowest_cap > self.cap + 1e-6 else []
        notes += self.blueprint.notes
        return notes + (_design_notes(self._design) if self._design else [])

    def _forced_note(self, names: list[str], rules: tuple[str, ...]) -> str:
        cause = f", by {listing(rules)}" + " together" * (len(rules) > 1) if rules else ""
        exposure = "; the exposure cap cannot apply there" if self.cap else ""
        return f"Every test holds {listing(names)}{cause}{exposure}."

    def _cap_notes(self, cap: float) -> list[str]:
        scarce = [
            f"Scarce: {_words(supply)}; the cap takes {supply.lacking(cap):,} more."
            for supply in self._supplies
            if supply.lacking(cap)
        ]
        return [
            f"The exposure cap of {cap:g} cannot hold. Set exposure.max_rate to"
            f" {_rounded_up(self.lowest_cap)} or more, loosen the rules, or add to the pool.",
            *_cut(scarce),
        ]

    def __repr__(self) -> str:
        facts = (f"  {label}: {fact}" for label, fact in self.facts.items())
        return "\n".join([self.title, *facts, *self.notes])


def _design_notes(design: Design) -> list[str]:
    notes = design.settings.idle(design.blueprint)
    low, high = (int(design.at_length(design.programme, end).row_lower[0]) for end in (True, False))
    if (low, high) != design.blueprint.lengths:
        notes.append(f"The rules allow no test shorter than {low} items or longer than {high}.")
    return notes


def _rounded_up(rate: float) -> str:
    return f"{math.ceil(rate * 1000 - 1e-6) / 1000:g}"


def _words(supply: Supply) -> str:
    clause = supply.clause
    subject = clause.subject.removeprefix("share of ")
    words = f"{clause.origin.name} needs {supply.needed:,} of the {supply.available:,} {subject}"
    return words + ", besides what every test holds" * (supply.needed < clause.lower)


def _cut(notes: list[str]) -> list[str]:
    rest = len(notes) - _MOST_NOTES
    return notes[:_MOST_NOTES] + ([f"... and {rest:,} more like these."] if rest > 0 else [])


def check(model: Model) -> Check:
    """Prove that the blueprint can be met, and find what it forces and what it runs short of.

    Raises InfeasibleError, which names the rules in conflict, if it cannot be met.
    """
    blueprint, design = model.blueprint, None if model.pool.parameters is None else model.design
    # The design's own programme is held to one length, and has rows that are no rule's.
    programme = compile_programme(blueprint)
    if design:
        forced = design.forced
    else:
        forced = forced_columns(programme, any_test(blueprint, programme), time_limit=10.0)
    opening = design.first_items.tolist() if design else []
    given = [exactly(1, np.array([item]), "selection.first_items") for item in opening]
    reasons = {
        column: tuple(dict.fromkeys(rule.name for rule in rules))
        for column, rules in forcing_rules(blueprint, forced, given).items()
    }
    lowest, clauses = lowest_cap(blueprint, programme, forced)
    items, ids = len(model.pool), blueprint.ids
    return Check(
        model.name,
        blueprint,
        {ids[column]: rules for column, rules in reasons.items() if column < items},
        {ids[column]: rules for column, rules in reasons.items() if column >= items},
        lowest,
        tuple(dict.fromkeys(clause.origin.name for clause in clauses)),
        model.settings.exposure.max_rate if design and design.exposure.active else None,
        supplies(blueprint, programme, forced),
        design,
    )


def variables(model: Model, unit: str = "item") -> dict[str, Any]:
    """A PuLP variable for each item by id, 1 if the test holds it; or for each "stimulus"."""
    if unit not in ("item", "stimulus"):
        raise InputError(f"there are no variables for {unit!r}", "use 'item' or 'stimulus'")
    ids = model.pool.ids if unit == "item" else model.pool.stimuli.ids
    return {id: variable(unit, id) for id in ids}


def constrain(model: Model, expression: Any, name: str = "", weight: float | None = None) -> Model:
    """A copy with one more rule: a PuLP constraint over `variables`. A `weight` makes it soft."""
    return model.with_rules(rule_of(expression, model.pool, name, weight))
