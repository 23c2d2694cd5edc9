"""The rules and objective of one kind of form, and the rules of a path through some modules."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.objectives import Objective, Shortfall
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.solver.programme import Programme, compile_programme
from shadowcat.solver.reduction import Reduction
from shadowcat.solver.reshaping import picking


@dataclass(frozen=True, eq=False)
class Part:
    """Forms that are all asked the same. They come as a table of forms × columns."""

    blueprint: Blueprint
    programme: Programme
    objective: Objective
    name: str = ""
    unit: float = 1.0
    """How much of the objective that the user asked for makes a unit of loss."""

    def with_blueprint(self, blueprint: Blueprint) -> Part:
        return replace(self, blueprint=blueprint, programme=compile_programme(blueprint))

    def relative_to(self, best: float) -> Part:
        """The part whose loss, soft rules included, is its shortfall from the `best` loss."""
        shortfall = Shortfall.of(self.objective, best)
        programme = replace(self.programme, costs=self.programme.costs / shortfall.unit)
        return replace(self, objective=shortfall, programme=programme, unit=shortfall.unit)

    @cached_property
    def columns(self) -> Ints:
        return np.arange(len(self.blueprint.columns))

    @cached_property
    def is_required(self) -> Bools:
        """The columns that a rule puts in every form."""
        return self.programme.lower[self.columns] > 0

    @cached_property
    def is_allowed(self) -> Bools:
        """The columns that no rule excludes."""
        return self.programme.upper[self.columns] > 0

    @cached_property
    def leader_of(self) -> Ints:
        """For each column, the first of those that come only with it, as in a whole passage."""
        reduction = Reduction.of(self.programme)
        return reduction.kept[reduction.column_of[self.columns]] if reduction else self.columns

    @cached_property
    def followers(self) -> sparse.csr_array:
        """Columns × columns. A leader's row marks all that come with it, itself included."""
        return sparse.csr_array(picking(self.leader_of, len(self.columns)).T)

    @cached_property
    def features(self) -> Floats:
        """The objective's features for every column of the programme."""
        features = self.objective.features
        return np.pad(features, ((0, self.programme.width - len(features)), (0, 0)))

    @cached_property
    def coefficients(self) -> sparse.csr_array:
        """Columns × the programme's rows, without the shortfalls."""
        return self.programme.by_column[self.programme.columns.integers]

    @cached_property
    def row_weights(self) -> Floats:
        return _row_weights(self.programme)

    @cached_property
    def led_features(self) -> Floats:
        """Those of each leader together with its followers."""
        return np.asarray(self.followers @ self.features[self.columns])

    @cached_property
    def led_coefficients(self) -> sparse.csr_array:
        """The same of the coefficients."""
        coefficients = sparse.csr_array(self.followers @ self.coefficients)
        coefficients.eliminate_zeros()
        return coefficients

    def totals(self, forms: Bools) -> Floats:
        features = self.objective.features
        return np.array([features[form[: len(features)]].sum(axis=0) for form in forms])

    def violations(self, forms: Bools) -> Floats:
        """Forms × rows: how far under its lower bound (positive) or over its upper (negative)."""
        sums = forms.astype(float) @ self.coefficients
        return np.asarray(sums.clip(self.programme.row_lower, self.programme.row_upper) - sums)

    def penalties(self, forms: Bools) -> Floats:
        """What each form's shortfalls on soft rules cost."""
        if self.programme.width == len(self.columns):
            return np.zeros(len(forms))
        return np.abs(self.violations(forms)) @ self.row_weights

    def losses(self, forms: Bools) -> Floats:
        losses: Floats = self.objective.pieces(self.totals(forms)).max(axis=-1)
        return losses + self.penalties(forms)

    def shortfalls(self, forms: Bools) -> Floats:
        """Forms × the programme's shortfall columns."""
        signs = self.programme.by_column[self.programme.columns.shortfalls]
        return np.asarray(self.violations(forms) @ signs.T).clip(0)


def _row_weights(programme: Programme) -> Floats:
    """What a unit of violation costs in each soft row; 0 for a hard row."""
    entries = programme.by_column[programme.columns.shortfalls].tocoo()
    weights = np.zeros(programme.height)
    weights[entries.col] = -programme.costs[programme.columns.shortfalls][entries.row]
    return weights


@dataclass(frozen=True, eq=False)
class PathRules:
    """Rules on the sum of a path's modules: `lower` ≤ sum @ `coefficients` ≤ `upper`."""

    blueprint: Blueprint
    coefficients: sparse.csr_array
    """Columns × rows."""
    lower: Floats
    upper: Floats
    weights: Floats
    """0 for a hard row."""
    is_required: Bools
    is_barred: Bools
    _led: dict[Part, sparse.csr_array] = field(default_factory=dict)

    @classmethod
    def of(cls, blueprint: Blueprint) -> PathRules:
        programme = compile_programme(blueprint)
        # Each module ties its own items to their passages, so those rows are left out.
        has_minus = programme.matrix.minimum(0).sum(axis=1) < 0
        is_stated = np.array([clause is not None for clause in programme.origins])
        rows = np.flatnonzero(is_stated | ~has_minus)
        columns = programme.columns.integers
        required = programme.lower[columns] > 0
        barred = programme.upper[columns] == 0
        # No one module can keep a bound on a path's column, so it becomes a row.
        bounds = sparse.csr_array(np.array([required, barred], dtype=float))
        matrix = sparse.vstack([programme.matrix[rows][:, columns], bounds])
        lower = np.append(programme.row_lower[rows], [required.sum(), -math.inf])
        upper = np.append(programme.row_upper[rows], [math.inf, 0])
        weights = np.append(_row_weights(programme)[rows], [0, 0])
        return cls(blueprint, sparse.csr_array(matrix.T), lower, upper, weights, required, barred)

    def led_by(self, part: Part) -> sparse.csr_array:
        """The coefficients of each leader in a part, together with its followers."""
        if part not in self._led:
            self._led[part] = sparse.csr_array(part.followers @ self.coefficients)
        return self._led[part]

    def violations(self, modules: Bools) -> Floats:
        """For each row, how far the modules are under it (positive) or over it (negative)."""
        sums = modules.sum(axis=0) @ self.coefficients
        return np.asarray(sums.clip(self.lower, self.upper) - sums)

    def penalty(self, modules: Bools) -> float:
        """What their shortfalls on soft rules cost."""
        return float(np.abs(self.violations(modules)) @ self.weights)

    @cached_property
    def largest_violations(self) -> Floats:
        """For each soft row, what no modules can miss it by."""
        reach = abs(self.coefficients).sum(axis=0) + np.maximum(self.lower, -self.upper).clip(0)
        return np.asarray(reach[self.weights > 0])


@dataclass(frozen=True, eq=False)
class Path:
    name: str
    modules: tuple[int, ...]
    """By their numbers among the parts."""
    rules: PathRules
