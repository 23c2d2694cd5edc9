"""Whether some of a blueprint's rules can be met, by one test or by forms that share a pool."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import Clause, Origin, Total
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.programme import Programme, compile_programme
from shadowcat.solver.reshaping import stacked
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import ANY_GAP, Solution, Status

LARGEST_JOINT = 60_000
"""The most columns that all forms together may have in one programme."""
_FEW_KINDS = 200


@dataclass(frozen=True, eq=False)
class HardRule:
    """The clauses of one of the user's hard rules."""

    clauses: tuple[Clause, ...]

    @property
    def origin(self) -> Origin:
        return self.clauses[0].origin


@dataclass(frozen=True)
class UseLimit:
    """In how many forms each item, or each stimulus, may stand."""

    unit: str
    most: int

    @property
    def name(self) -> str:
        return f"max_{self.unit}_use"


Demand = HardRule | UseLimit


def hard_rules(blueprint: Blueprint) -> list[HardRule]:
    """The blueprint's hard rules, the length first."""
    length, *others = blueprint.clauses
    groups: dict[Origin, list[Clause]] = {}
    for clause in others:
        if clause.weight is None:
            groups.setdefault(clause.origin, []).append(clause)
    return [HardRule((length,)), *(HardRule(tuple(group)) for group in groups.values())]


def exactly(count: int, columns: Ints, name: str = "", subject: str = "") -> Total:
    """A rule that the user did not write: a test holds so many of these columns."""
    values, origin = np.ones(len(columns)), Origin(name)
    return Total(
        origin=origin,
        subject=subject,
        columns=columns,
        values=values,
        lower=count,
        upper=count,
        adjustable=False,
    )


def clauses_of(demands: Iterable[Demand]) -> list[Clause]:
    return [c for demand in demands if isinstance(demand, HardRule) for c in demand.clauses]


class FeasibilityChecks:
    """Tries sets of demands, giving each `patience` seconds until the `deadline`."""

    def __init__(
        self, blueprint: Blueprint, time_limit: float, forms: int = 1, exempt: Iterable[int] = ()
    ) -> None:
        self.blueprint, self.forms, self.exempt = blueprint, forms, list(exempt)
        self.deadline, self.patience = time.monotonic() + time_limit, time_limit / 5
        self.undecided = 0
        """How many trials have run out of time."""

    @property
    def seconds(self) -> float:
        """What the next solve may take."""
        return max(min(self.patience, self.deadline - time.monotonic()), 0.0)

    def programme(self, demands: Sequence[Demand]) -> Programme:
        """One form's programme. Without the length among the demands, one item or more will do."""
        length, clauses = self.blueprint.length, clauses_of(demands)
        others = [clause for clause in clauses if clause is not length]
        if len(others) == len(clauses):
            length = replace(length, lower=1.0, upper=float(len(self.blueprint.pool)))
        return compile_programme(replace(self.blueprint, clauses=(length, *others)))

    def uses(self, demands: Sequence[Demand]) -> Floats:
        """In how many of the forms each item and passage may stand."""
        uses, items = (
            np.full(len(self.blueprint.columns), float(self.forms)),
            len(self.blueprint.pool),
        )
        for limit in demands:
            if isinstance(limit, UseLimit):
                part = slice(items) if limit.unit == "item" else slice(items, None)
                uses[part] = min(limit.most, self.forms)
        uses[self.exempt] = self.forms
        return uses

    def impossible(self, demands: Sequence[Demand]) -> bool:
        """Whether it is proven that the demands cannot be met."""
        return self.verdict(demands) is Status.INFEASIBLE

    def possible(self, demands: Sequence[Demand]) -> bool:
        """Whether it is proven that they can."""
        return self.verdict(demands) in (Status.OPTIMAL, Status.FEASIBLE)

    def verdict(self, demands: Sequence[Demand]) -> Status:
        status = Status.UNKNOWN
        if self.seconds:
            programme, uses = self.programme(demands), self.uses(demands)
            alone = (uses == self.forms).all()
            status = self._single(programme) if alone else self._several(programme, uses)
        self.undecided += status is Status.UNKNOWN
        return status

    def _single(self, programme: Programme) -> Status:
        kinds = merged(programme)
        if kinds.width <= _FEW_KINDS:
            return self._whole(kinds)
        return any_solution(programme, self.seconds).status

    def _whole(self, programme: Programme) -> Status:
        return solve_integer(programme, np.zeros(programme.width), time_limit=self.seconds).status

    def _several(self, programme: Programme, uses: Floats) -> Status:
        """The forms' sum refutes most cases, and one form after another settles most others."""
        total = summed(programme, self.forms, uses)
        if self._whole(merged(total)) is Status.INFEASIBLE:
            return Status.INFEASIBLE
        left = uses.copy()
        for _ in range(self.forms):
            unspent = replace(programme, upper=programme.upper * (left > 0))
            x = any_solution(unspent, self.seconds, left[: programme.items]).x
            if x is None or not self.seconds:
                break
            left -= x
        else:
            return Status.FEASIBLE
        x = solve_integer(total, np.zeros(total.width), time_limit=self.seconds).x
        if x is not None and self.dealt(programme, x) is not None:
            return Status.FEASIBLE
        if self.forms * programme.width > LARGEST_JOINT:
            return Status.UNKNOWN
        return self._whole(side_by_side(programme, self.forms, uses))

    def dealt(self, programme: Programme, total: Floats) -> list[Floats] | None:
        """Forms that add up to `total`, if taking each so that the rest still add up succeeds."""
        forms = []
        for rest in range(self.forms - 1, 0, -1):
            activity = programme.matrix @ total
            next_form = replace(
                programme,
                lower=np.maximum(programme.lower, total - rest * programme.upper),
                upper=np.minimum(programme.upper, total - rest * programme.lower),
                row_lower=np.maximum(programme.row_lower, activity - rest * programme.row_upper),
                row_upper=np.minimum(programme.row_upper, activity - rest * programme.row_lower),
            )
            x = solve_integer(next_form, np.zeros(len(total)), time_limit=self.seconds).x
            if x is None:
                return None
            forms.append(x)
            total = total - x
        return [*forms, total] if programme.holds(total) else None


def any_solution(programme: Programme, seconds: float, gains: Floats | None = None) -> Solution:
    """Any solution of one form's programme, which leans toward items with high gains."""
    gains = np.ones(programme.items) if gains is None else gains
    return Search(programme, ANY_GAP, seconds, strict=True).best(gains)


def merged(programme: Programme) -> Programme:
    """The programme with one column to count each kind of item that its rows cannot tell apart.

    A few rules know few kinds, and branching on those is spared the choice among equals.
    """
    marks = programme.by_column @ np.random.default_rng(0).random((programme.height, 2))
    marks[:, 1] += programme.lower > programme.upper  # a sum would hide that these cannot be
    _, first, kind = np.unique(marks @ [1, 1j], return_index=True, return_inverse=True)
    return replace(
        programme,
        matrix=programme.matrix[:, first],
        lower=np.bincount(kind, programme.lower).astype(float),
        upper=np.bincount(kind, programme.upper).astype(float),
        costs=np.zeros(len(first)),
        items=len(first),
        integers=len(first),
    )


def summed(programme: Programme, forms: int, uses: Floats) -> Programme:
    """The programme of the forms' sum, whose columns count uses. Any set of forms meets it."""
    upper = programme.upper * forms
    upper[: len(uses)] = np.minimum(upper[: len(uses)], uses)
    return replace(
        programme,
        row_lower=programme.row_lower * forms,
        row_upper=programme.row_upper * forms,
        lower=programme.lower * forms,
        upper=upper,
    )


def side_by_side(programme: Programme, forms: int, uses: Floats) -> Programme:
    """All the forms in one programme. They share the columns that are not whole numbers."""
    limited, shared = np.flatnonzero(uses < forms), programme.width - programme.integers
    return stacked(programme, np.ones(forms), limited, (0, uses[limited]), shared)
