"""Whether some of a blueprint's rules can be met, by one test or by forms that share a pool."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.diagnosis.requirements import Requirement, clauses_of
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.programme import Programme, compile_programme
from shadowcat.solver.reshaping import stacked
from shadowcat.solver.shadow.search import Search
from shadowcat.solver.solution import ANY_GAP, Solution, Status

LARGEST_JOINT = 60_000
"""The most columns that all forms together may have in one programme."""
_FEW_KINDS = 200


class FeasibilityChecks:
    """Checks sets of requirements, each within `solve_limit` and all within `time_limit`."""

    def __init__(
        self, blueprint: Blueprint, time_limit: float, forms: int = 1, exempt: Iterable[int] = ()
    ) -> None:
        self.blueprint = blueprint
        self.forms = forms
        self._exempt = list(exempt)
        self._deadline = time.monotonic() + time_limit
        self.solve_limit = time_limit / 5
        self.undecided = 0
        """How many checks have run out of time."""

    @property
    def seconds(self) -> float:
        """What the next solve may take."""
        return max(min(self.solve_limit, self._deadline - time.monotonic()), 0.0)

    def changed(self, forms: int, share_of_limit: float = 1.0) -> FeasibilityChecks:
        """Checks with the same deadline, for so many forms or with less time for each solve."""
        other = copy(self)
        other.forms = forms
        other.solve_limit *= share_of_limit
        return other

    def programme(self, requirements: Sequence[Requirement]) -> Programme:
        """One form's programme. Unless the length is required, one item or more will do."""
        length = self.blueprint.length
        clauses = clauses_of(requirements)
        others = [clause for clause in clauses if clause is not length]
        if length not in clauses:
            length = replace(length, lower=1.0, upper=float(len(self.blueprint.pool)))
        return compile_programme(self.blueprint.with_only(length, others))

    def uses(self, requirements: Sequence[Requirement]) -> Floats:
        """In how many of the forms each item and passage may stand."""
        uses = np.full(len(self.blueprint.columns), float(self.forms))
        for each in requirements:
            each.limit(uses, self.blueprint.columns)
        uses[self._exempt] = self.forms
        return uses

    def infeasible(self, requirements: Sequence[Requirement]) -> bool:
        """Whether it is proven that the requirements cannot be met."""
        return self._status(requirements) is Status.INFEASIBLE

    def feasible(self, requirements: Sequence[Requirement]) -> bool:
        """Whether it is proven that they can."""
        return self._status(requirements) in (Status.OPTIMAL, Status.FEASIBLE)

    def _status(self, requirements: Sequence[Requirement]) -> Status:
        status = Status.UNKNOWN
        if self.seconds:
            programme = self.programme(requirements)
            uses = self.uses(requirements)
            unlimited = (uses == self.forms).all()
            status = self._one_form(programme) if unlimited else self._all_forms(programme, uses)
        self.undecided += status is Status.UNKNOWN
        return status

    def _solve(self, programme: Programme) -> Solution:
        return solve_integer(programme, np.zeros(programme.width), time_limit=self.seconds)

    def _one_form(self, programme: Programme) -> Status:
        kinds = _aggregated(programme)
        few = kinds.width <= _FEW_KINDS
        return (self._solve(kinds) if few else any_solution(programme, self.seconds)).status

    def _all_forms(self, programme: Programme, uses: Floats) -> Status:
        """The forms' sum refutes most cases, and one form after another settles most others."""
        total = sum_of_forms(programme, self.forms, uses)
        if self._solve(_aggregated(total)).status is Status.INFEASIBLE:
            return Status.INFEASIBLE
        left = uses.copy()
        for _ in range(self.forms):
            unspent = replace(programme, upper=programme.upper * (left > 0))
            x = any_solution(unspent, self.seconds, left[programme.columns.items]).x
            if x is None or not self.seconds:
                break
            left -= x
        else:
            return Status.FEASIBLE
        x = self._solve(total).x
        if x is not None and self.split_into_forms(programme, x) is not None:
            return Status.FEASIBLE
        if self.forms * programme.width > LARGEST_JOINT:
            return Status.UNKNOWN
        return self._solve(joint(programme, self.forms, uses)).status

    def split_into_forms(self, programme: Programme, total: Floats) -> list[Floats] | None:
        """Forms that add up to `total`, each taken so that the sum of the rest keeps the rows."""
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
            if (x := self._solve(next_form).x) is None:
                return None
            forms.append(x)
            total = total - x
        return [*forms, total] if programme.holds(total) else None


def any_solution(programme: Programme, seconds: float, gains: Floats | None = None) -> Solution:
    """Any solution of one form's programme, which leans toward items with high gains."""
    gains = np.ones(programme.items) if gains is None else gains
    return Search(programme, ANY_GAP, seconds, strict=True).best(gains)


def _aggregated(programme: Programme) -> Programme:
    """The programme with one column to count each kind of item that its rows cannot tell apart.

    Under a few rules there are few kinds, and branching on those is spared the choice among equal
    items. Equal columns are found by their products with two random vectors.
    """
    hashes = programme.by_column @ np.random.default_rng(0).random((programme.height, 2))
    hashes[:, 1] += programme.lower > programme.upper  # a sum would hide that these bounds cross
    _, first, kind = np.unique(hashes @ [1, 1j], return_index=True, return_inverse=True)
    return replace(
        programme,
        matrix=programme.matrix[:, first],
        lower=np.bincount(kind, programme.lower).astype(float),
        upper=np.bincount(kind, programme.upper).astype(float),
        costs=np.zeros(len(first)),
        items=len(first),
        integers=len(first),
    )


def sum_of_forms(programme: Programme, forms: int, uses: Floats) -> Programme:
    """The programme of the forms' sum, whose columns count uses. Any set of forms meets it."""
    upper = programme.upper * forms
    upper[: len(uses)] = np.minimum(upper[: len(uses)], uses)
    rows = replace(
        programme, row_lower=programme.row_lower * forms, row_upper=programme.row_upper * forms
    )
    return replace(rows, lower=programme.lower * forms, upper=upper)


def joint(programme: Programme, forms: int, uses: Floats) -> Programme:
    """All the forms in one programme. They share the continuous columns."""
    limited = np.flatnonzero(uses < forms)
    shared = programme.width - programme.integers
    return stacked([programme] * forms, np.ones(forms), limited, (0, uses[limited]), shared)
