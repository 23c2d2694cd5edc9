"""Ability regressed on covariates by marginal likelihood (Mislevy, 1985; Zwinderman, 1991).

Each examinee's posterior is laid on nodes of its own. EM then only reweights the nodes, and they
are laid again, around the new posteriors, until the estimates stay put.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from shadowcat.arrays import Floats
from shadowcat.calibration.latent_regression.quadrature import AdaptiveQuadrature
from shadowcat.errors import InputError, counted
from shadowcat.irt.pool import Pool
from shadowcat.irt.priors import Prior
from shadowcat.report.saving import Result

Covariates = Mapping[str, Floats | Sequence[str | None]]
"""Numbers with NaN for the missing, or levels with None."""

MOST_TERMS = 300
_MOST_PASSES = 12
_MOST_STEPS = 60
_LAST_STEP, _LAST_PASS = 0.001, 0.5
"""An EM step, or a pass, is the last if it moves the estimates by fewer standard errors."""


@dataclass(frozen=True, eq=False)
class PriorFit(Result):
    name: str
    regression: pd.DataFrame
    """The table that `ability.regression` names."""
    examinees: int
    left_out: int
    """How many lacked a covariate, or had no answer."""
    converged: bool
    population: Prior
    """Of everyone together, whatever their covariates."""
    explained: Mapping[str, float]
    """The share of each dimension's variance that the covariates account for."""
    reading: Mapping[str, str]
    """How the pool's items were read."""

    kind = "regression"
    report = "shadowcat.calibration.latent_regression.report"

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


class _Term(NamedTuple):
    """A row of the regression's table."""

    kind: str
    covariate: str = ""
    level: str = ""
    estimated: bool = True
    """False for a reference level."""


class _Priors(NamedTuple):
    means: Floats
    """Examinees × dimensions."""
    covariance: Floats

    def distance(self, other: _Priors) -> float:
        """In the standard errors that known abilities would give."""
        unit = np.sqrt(self.covariance.diagonal())
        shift = np.linalg.norm((self.means - other.means) / unit, axis=0).max()
        stretch = np.abs((self.covariance - other.covariance) / np.outer(unit, unit)).max()
        return float(max(shift, stretch * np.sqrt(len(self.means) / 2)))


def fit_regression(
    name: str,
    pool: Pool,
    start: Prior,
    scores: sparse.csr_array,
    covariates: Covariates,
    progress: Callable[[int, int], None] | None = None,
) -> PriorFit:
    """`scores` is examinees × items, holding 1 + the score where an item was answered."""
    usable = np.diff(scores.indptr) > 0
    for values in covariates.values():
        usable &= pd.notna(np.asarray(values))
    rows = np.flatnonzero(usable)
    terms, design = _design({key: np.asarray(v)[rows] for key, v in covariates.items()}, len(rows))
    # An orthonormal design keeps the arithmetic sound whatever the covariates' units.
    basis, triangle = np.linalg.qr(design)
    _check_rank(terms, design, triangle)
    quadrature = AdaptiveQuadrature(pool.bank, scores[rows])
    priors = _Priors(np.tile(start.mean, (len(rows), 1)), start.covariance)
    for _ in range(_MOST_PASSES):
        quadrature.lay(*priors, progress)
        laid = priors
        priors, settled = _run_em(quadrature, basis, laid)
        if converged := settled and priors.distance(laid) < _LAST_PASS:
            break
    means, covariance = priors
    centres, spreads = quadrature.moments(means, covariance)
    back = np.linalg.inv(triangle).astype(float)
    errors = _errors(basis, back, centres - means, spreads, covariance)
    table = _table(pool, terms, np.vstack([back @ (basis.T @ means), covariance]), errors)
    between = np.atleast_2d(np.cov(means.T, bias=True))
    population = Prior(means.mean(axis=0), covariance + between)
    shares = (between.diagonal() / population.covariance.diagonal()).tolist()
    explained = dict(zip(pool.dimensions, shares, strict=True))
    left_out = len(usable) - len(rows)
    return PriorFit(
        name, table, len(rows), left_out, converged, population, explained, pool.reading.facts
    )


def _run_em(quadrature: AdaptiveQuadrature, basis: Floats, laid: _Priors) -> tuple[_Priors, bool]:
    """The maximum on nodes that were laid for the priors `laid`, and whether EM converged."""
    priors = laid
    for _ in range(_MOST_STEPS):
        centres, spreads = quadrature.moments(*priors)
        means = basis @ (basis.T @ centres)
        covariance = spreads.mean(axis=0) + (centres - means).T @ (centres - means) / len(means)
        before = priors
        priors = _Priors(means, covariance)
        if priors.distance(before) < _LAST_STEP:
            return priors, True
        # A prior much narrower than the nodes were laid for would put all its weight on one.
        if np.linalg.eigvalsh(covariance - laid.covariance / 3)[0] < 0:
            break
    return priors, False


def _design(covariates: Mapping[str, NDArray[Any]], count: int) -> tuple[list[_Term], Floats]:
    terms = [_Term("intercept")]
    columns = [np.ones(count)]
    for name, values in covariates.items():
        if values.dtype.kind == "f":
            terms.append(_Term("slope", name))
            columns.append(values)
            continue
        levels, sizes = np.unique(values, return_counts=True)
        if len(terms) + len(levels) > MOST_TERMS:
            raise InputError(
                f"with the {len(levels):,} levels of {name}, there are over {MOST_TERMS} terms",
                "merge levels; if it is a number, correct the cells that are not",
            )
        for at, level in enumerate(levels.tolist()):
            terms.append(_Term("level", name, level, estimated=at != sizes.argmax()))
            if terms[-1].estimated:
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
        name = [term for term in terms if term.estimated][new.argmin()].covariate
        cause = f"the covariate {name} is constant, or follows from the others"
        raise InputError(cause, "leave it out")


def _errors(
    basis: Floats, back: Floats, gaps: Floats, spreads: Floats, covariance: Floats
) -> Floats:
    """Of the coefficients, then of the covariance, from the outer product of the gradients.

    `gaps` are the posterior means less the prior ones, and `spreads` the posterior covariances.
    `back` takes coefficients from the orthonormal `basis` to the covariates.
    """
    size = len(covariance)
    precision = np.linalg.inv(covariance)
    for_means = (basis[:, :, None] * (gaps @ precision)[:, None]).reshape(len(gaps), -1)
    squares = precision @ (spreads + gaps[:, :, None] * gaps[:, None] - covariance) @ precision
    rows, columns = np.triu_indices(size)
    scores = np.hstack([for_means, squares[:, rows, columns] * np.where(rows == columns, 0.5, 1)])
    lengths = np.linalg.norm(scores, axis=0) + 1e-300
    joint = np.linalg.pinv((scores / lengths).T @ (scores / lengths)) / np.outer(lengths, lengths)
    count = for_means.shape[1]
    change = np.kron(back, np.eye(size))
    of_means = ((change @ joint[:count, :count]) * change).sum(axis=1).reshape(-1, size)
    of_covariance = np.empty((size, size))
    of_covariance[rows, columns] = of_covariance[columns, rows] = joint.diagonal()[count:]
    return np.asarray(np.sqrt(np.vstack([of_means, of_covariance]).clip(0)))


def _table(pool: Pool, terms: list[_Term], estimates: Floats, errors: Floats) -> pd.DataFrame:
    spread = [_Term("covariance", level=name) for name in pool.dimensions]
    terms = terms + (spread if len(spread) > 1 else [_Term("variance")])
    table = pd.DataFrame([term[:3] for term in terms], columns=["term", "covariate", "level"])
    for stem, values, reference in [("estimate", estimates, 0.0), ("se", errors, np.nan)]:
        filled = np.full((len(terms), values.shape[1]), reference)
        filled[[term.estimated for term in terms]] = values
        table[pool.columns(stem)] = filled
    return table
