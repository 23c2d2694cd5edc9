"""Ability regressed on covariates by marginal likelihood (Mislevy, 1985; Zwinderman, 1991).

Each examinee's posterior is laid on nodes of its own. EM then only reweights the nodes, and they
are laid again, around the new posteriors, until the estimates stay put.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shadowcat.arrays import Floats
from shadowcat.errors import InputError, counted
from shadowcat.irt.belief import Belief
from shadowcat.irt.pool import Pool
from shadowcat.irt.priors import Prior
from shadowcat.irt.tables import Tables

Covariates = Mapping[str, Floats | Sequence[str | None]]
"""Numbers with NaN for the missing, or levels with None."""

MOST_TERMS = 300
_PASSES, _STEPS = 12, 60
_SETTLED = 0.05
"""In standard errors, roughly: a pass that moves no estimate further is the last."""


@dataclass(frozen=True, eq=False)
class PriorFit:
    name: str
    regression: pd.DataFrame
    """The table that `ability.regression` names."""
    examinees: int
    left_out: int
    """For want of a covariate, or of any answer."""
    converged: bool
    population: Prior
    """Of everyone together, whatever their covariates."""
    explained: Mapping[str, float]
    """The share of each dimension's variance that the covariates account for."""

    report = "regression"

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"regression": self.regression}

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "examinees": self.examinees,
            "left_out": self.left_out,
            "converged": self.converged,
            "explained": self.explained,
            "population": self.population.state(),
        }


def fit_regression(
    name: str, pool: Pool, start: Prior, scores: sparse.csr_array, covariates: Covariates,
    progress: Callable[[int, int], None] | None = None,
) -> PriorFit:  # fmt: skip
    """`scores` is examinees × items, holding 1 + the score where an item was answered."""
    usable = np.diff(scores.indptr) > 0
    for values in covariates.values():
        usable &= pd.notna(np.asarray(values))
    rows = np.flatnonzero(usable)
    terms, design = _design({key: np.asarray(v)[rows] for key, v in covariates.items()}, len(rows))
    # An orthonormal design keeps the arithmetic sound whatever the covariates' units.
    basis, triangle = np.linalg.qr(design)
    _check_rank(terms, design, triangle)
    tables, scores, converged = Tables(pool.bank), scores[rows], False
    means, covariance = np.tile(start.mean, (len(rows), 1)), start.covariance
    for _ in range(_PASSES):
        nodes = _Nodes(tables, scores, means, covariance, progress)
        first = means, covariance
        for _ in range(_STEPS):
            centres, spreads = nodes.moments(means, covariance)
            before, means = (means, covariance), basis @ (basis.T @ centres)
            covariance = spreads.mean(axis=0) + (centres - means).T @ (centres - means) / len(rows)
            if _distance(before, (means, covariance)) < _SETTLED / 50:
                break
        if converged := _distance(first, (means, covariance)) < _SETTLED:
            break
    back = np.linalg.inv(triangle).astype(float)
    errors = _errors(basis, back, centres - means, spreads, covariance)
    table = _table(pool, terms, np.vstack([back @ (basis.T @ means), covariance]), errors)
    between = np.atleast_2d(np.cov(means.T, bias=True))
    population = Prior(means.mean(axis=0), covariance + between)
    shares = (between.diagonal() / population.covariance.diagonal()).tolist()
    explained = dict(zip(pool.dimensions, shares, strict=True))
    return PriorFit(
        name, table, len(rows), len(usable) - len(rows), converged, population, explained
    )


_Term = tuple[str, str, str, bool]
"""The kind of term, its covariate, its level, and whether it is estimated or a reference."""


def _design(covariates: Mapping[str, Any], count: int) -> tuple[list[_Term], Floats]:
    terms: list[_Term] = [("intercept", "", "", True)]
    columns = [np.ones(count)]
    for name, values in covariates.items():
        if values.dtype.kind == "f":
            terms.append(("slope", name, "", True))
            columns.append(values)
            continue
        levels, sizes = np.unique(values, return_counts=True)
        if len(terms) + len(levels) > MOST_TERMS:
            raise InputError(
                f"with the {len(levels):,} levels of {name}, there are over {MOST_TERMS} terms",
                "merge levels; if it is a number, clear the cells that are not",
            )
        for at, level in enumerate(levels.tolist()):
            terms.append(("level", name, level, at != sizes.argmax()))
            if terms[-1][3]:
                columns.append(values == level)
    if count < 10 * len(columns):
        raise InputError(
            f"only {counted(count, 'examinee')} have answers and every covariate, for"
            f" {counted(len(columns), 'term')}",
            "give at least 10 examinees a term, or use fewer covariates",
        )
    return terms, np.column_stack(columns)


def _check_rank(terms: list[_Term], design: Floats, triangle: Floats) -> None:
    new = np.abs(triangle.diagonal()) > 1e-9 * np.linalg.norm(design, axis=0)
    if not new.all():
        name = [term for term in terms if term[3]][new.argmin()][1]
        raise InputError(
            f"the covariate {name} is constant, or follows from the others", "leave it out"
        )


class _Nodes:
    """Every examinee's nodes, end to end, with the likelihood that each stands for."""

    def __init__(
        self, tables: Tables, scores: sparse.csr_array, means: Floats, covariance: Floats,
        progress: Callable[[int, int], None] | None,
    ) -> None:  # fmt: skip
        points, heights, budget = [], [], 128 if len(covariance) < 4 else 256
        for row, mean in enumerate(means):
            belief = Belief(tables, Prior(mean, covariance), "map", None, quick=True)
            span = slice(*scores.indptr[row : row + 2])
            for item, score in zip(
                scores.indices[span].tolist(), scores.data[span].tolist(), strict=True
            ):
                belief.add(item, score - 1)
            posterior = belief.posterior(budget)
            points.append(posterior.nodes)
            heights.append(
                np.log(posterior.weights + 1e-300) - belief.prior.log_density(points[-1])
            )
            if progress:
                progress(row + 1, len(means))
        self._sizes = np.array([len(each) for each in points])
        self._starts = self._sizes.cumsum() - self._sizes
        self._points, self._heights = np.concatenate(points).T.copy(), np.concatenate(heights)

    def moments(self, means: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Each examinee's posterior mean and covariance under these priors."""
        gaps = self._points - means.T.repeat(self._sizes, axis=1)
        heights = self._heights - 0.5 * (np.dot(np.linalg.inv(covariance), gaps) * gaps).sum(axis=0)
        weights = np.exp(heights - np.maximum.reduceat(heights, self._starts).repeat(self._sizes))
        totals, weighted = np.add.reduceat(weights, self._starts), weights * gaps
        first = (np.add.reduceat(weighted, self._starts, axis=1) / totals).T
        second = np.array([np.add.reduceat(weighted * row, self._starts, axis=1) for row in gaps])
        return means + first, (second / totals).T - first[:, :, None] * first[:, None]


def _distance(old: tuple[Floats, Floats], new: tuple[Floats, Floats]) -> float:
    """Between two fits, in the standard errors that known abilities would give."""
    unit = np.sqrt(new[1].diagonal())
    shift = np.linalg.norm((new[0] - old[0]) / unit, axis=0).max()
    stretch = np.abs((new[1] - old[1]) / np.outer(unit, unit)).max() * np.sqrt(len(new[0]) / 2)
    return float(max(shift, stretch))


def _errors(
    basis: Floats, back: Floats, gaps: Floats, spreads: Floats, covariance: Floats
) -> Floats:
    """Of the coefficients, then of the covariance, from the examinees' score vectors."""
    size, precision = len(covariance), np.linalg.inv(covariance)
    for_means = (basis[:, :, None] * (gaps @ precision)[:, None]).reshape(len(gaps), -1)
    squares = precision @ (spreads + gaps[:, :, None] * gaps[:, None] - covariance) @ precision
    rows, columns = np.triu_indices(size)
    scores = np.hstack([for_means, squares[:, rows, columns] * np.where(rows == columns, 0.5, 1)])
    lengths = np.linalg.norm(scores, axis=0) + 1e-300
    joint = np.linalg.pinv((scores / lengths).T @ (scores / lengths)) / np.outer(lengths, lengths)
    count, change = for_means.shape[1], np.kron(back, np.eye(size))
    of_means = ((change @ joint[:count, :count]) * change).sum(axis=1).reshape(-1, size)
    of_covariance = np.empty((size, size))
    of_covariance[rows, columns] = of_covariance[columns, rows] = joint.diagonal()[count:]
    errors: Floats = np.sqrt(np.vstack([of_means, of_covariance]).clip(0))
    return errors


def _table(pool: Pool, terms: list[_Term], estimates: Floats, errors: Floats) -> pd.DataFrame:
    several = len(pool.dimensions) > 1
    spread = [("covariance", "", name, True) for name in pool.dimensions]
    terms = terms + (spread if several else [("variance", "", "", True)])
    table = pd.DataFrame([term[:3] for term in terms], columns=["term", "covariate", "level"])
    for stem, values, reference in [("estimate", estimates, 0.0), ("se", errors, np.nan)]:
        filled = np.full((len(terms), values.shape[1]), reference)
        filled[[term[3] for term in terms]] = values
        table[pool.columns(stem)] = filled
    return table
