"""What to write next: the new items that would do most for precision and for exposure.

One linear programme gives a mean test to each of nine bands of ability, and holds each item's
exposure over all the bands to the cap. Its dual prices give the reduced cost of a new item of any
content and difficulty. As in column generation, the best is added and the programme solved again,
so that the advice moves on once a gap is filled.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.specification import line_through_mean
from shadowcat.irt.priors import Prior
from shadowcat.rotation.best_tests import ExactBestTests
from shadowcat.rotation.master import MasterPool
from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import stacked, with_columns
from shadowcat.solver.solution import ANY_GAP

_BANDS = np.linspace(-2, 2, 9)
"""In prior deviations from the prior's mean."""
_BAND_SHARES = np.diff(special.ndtr([-np.inf, *(_BANDS[1:] + _BANDS[:-1]) / 2, np.inf]))
_ESTIMATION_ERRORS = np.array([-0.45, 0.0, 0.45])
"""Items are chosen at an estimate, which is about this far from the true ability."""
_SAMPLE_SIZE, _LARGEST_SAMPLE = 600, 1200
_MOST_CATEGORIES = 300
_NEAR_CAP = 0.9
_COLUMNS = ["content", "like", "theta", "items", "se_gain", "exposure_relief", "items_at_cap"]


class _Category(NamedTuple):
    """Items that the same counting rules match."""

    content: str
    members: Ints
    curves: Floats
    """Difficulties × bands: the information of a good new item."""


def advise(
    master: MasterPool, partition: Bools, prior: Prior, count: int, exposures: Floats | None
) -> pd.DataFrame:
    """`count` new items for the master. `exposures` are the items' highest simulated rates."""
    if not count:
        return pd.DataFrame(columns=_COLUMNS)
    curves = _ItemCurves(master, prior)
    categories = _categories(master, curves)
    programme = _BandProgramme(master, partition, curves)
    share = float(master.items(partition).sum(axis=1).mean() / master.sizes.sum())
    coefficients = np.array([master.rule_matrix[each.members].mean(axis=0) for each in categories])
    new_curves = np.array([each.curves for each in categories])
    rows: list[list[Any]] = []
    for _ in range(count):
        at, band, rates = programme.best_new_item(coefficients, new_curves, share)
        gain, relief = programme.add_item(coefficients[at], new_curves[at, band], rates)
        content, members, _ = categories[at]
        distances = np.abs(curves.peaks[members] - _BANDS[band])
        similar = None if exposures is None else exposures[members[distances <= 0.5]]
        at_cap = np.nan if similar is None else int((similar >= _NEAR_CAP * master.cap).sum())
        like = master.blueprint.pool.ids[members[distances.argmin()]]
        theta = round(float(line_through_mean(prior, _BANDS[[band]]).mean()), 2)
        rows.append([content, like, theta, 1, gain, relief, at_cap])
    table = pd.DataFrame(rows, columns=_COLUMNS).groupby(_COLUMNS[:3], sort=False, as_index=False)
    summed = table.agg(dict.fromkeys(_COLUMNS[3:6], "sum") | {"items_at_cap": "first"})
    return summed.sort_values(["exposure_relief", "se_gain"], ascending=False, ignore_index=True)


class _ItemCurves:
    """The items' information along the line through the prior's mean, in steps of its deviation."""

    def __init__(self, master: MasterPool, prior: Prior) -> None:
        self.prior = prior
        self._bank = master.blueprint.pool.bank
        steps = np.linspace(-4, 4, 41)
        curves = self._bank.information(line_through_mean(prior, steps))
        self.peaks = steps[curves.argmax(axis=0)]
        self._heights = curves.max(axis=0)

    def information(self, steps: Floats, items: Ints) -> Floats:
        """Steps × items, averaged over the error of the estimate."""
        bank = self._bank.take(items)
        points = [line_through_mean(self.prior, steps + error) for error in _ESTIMATION_ERRORS]
        return np.asarray(np.mean([bank.information(theta) for theta in points], axis=0))

    def upper_quartile(self, items: Ints) -> Floats:
        """The curve of the upper quartile of these items, moved to peak at each band in turn."""
        item = items[self._heights[items].argsort(kind="stable")[len(items) * 3 // 4]]
        steps = (_BANDS - _BANDS[:, None] + self.peaks[item]).ravel()
        return self.information(steps, np.array([item])).reshape(len(_BANDS), -1)


def _categories(master: MasterPool, curves: _ItemCurves) -> list[_Category]:
    """The largest first. A new item has as many score points as most in its category."""
    columns = master.blueprint.columns
    usable = np.flatnonzero(master.programme.upper[columns.items] > 0)
    rules = [rule for rule in master.content_rules if columns.is_item(rule.columns.max())]
    matches = np.array([np.isin(usable, rule.columns) for rule in rules], dtype=bool)
    groups = defaultdict(list)
    for item, row in zip(usable.tolist(), matches.reshape(len(rules), len(usable)).T, strict=True):
        groups[tuple(row.nonzero()[0].tolist())].append(item)
    scores = master.blueprint.pool.bank.top_scores
    good = {
        top: curves.upper_quartile(usable[scores[usable] == top]) for top in set(scores[usable])
    }
    return [
        _Category(
            "; ".join(rules[at].subject.removeprefix("items with ") for at in matched)
            or "any that no rule counts",
            np.array(members),
            good[Counter(scores[members].tolist()).most_common(1)[0][0]],
        )
        for matched, members in sorted(groups.items(), key=lambda g: -len(g[1]))[:_MOST_CATEGORIES]
    ]


class _BandProgramme:
    """Its columns are each band's mean test, the exposure over the cap, and the new items."""

    def __init__(self, master: MasterPool, partition: Bools, curves: _ItemCurves) -> None:
        shares = _sample(master, partition, curves)
        one, columns = master.restricted_to(shares > 0)
        self._cap = master.cap
        self._rule_rows = np.arange(len(_BANDS))[:, None] * one.height + np.flatnonzero(~one.local)
        information = np.zeros((len(_BANDS), one.width))
        information[:, one.columns.items] = curves.information(_BANDS, columns[one.columns.items])
        limits = master.upper_bounds(shares * master.cap)[columns[one.columns.integers]]
        programme = _banded(replace(one, upper=master.upper_bounds(shares)[columns]), limits)
        self._relaxation = LinearRelaxation(programme)
        self._over_cap = slice(information.size, programme.width)
        # A band's information is weighted by what it takes off the mean standard error. That
        # depends on the band's total, which is first guessed and then taken from a solution.
        totals = np.sort(information, axis=1)[:, -4 * master.blueprint.lengths[1] :].sum(axis=1) / 4
        for _ in range(2):
            errors = (totals + float(np.trace(curves.prior.precision))) ** -0.5
            slopes = _BAND_SHARES * errors**3 / (2 * _BAND_SHARES @ errors)
            # Scaled so that passing the cap always costs more than it gains.
            self._scale = 2 * float(((slopes / _BAND_SHARES)[:, None] * information).max()) or 1.0
            self._weights = slopes / self._scale
            gains = self._weights[:, None] * (information + one.costs)
            self._solve(np.append(gains, -np.ones(one.integers)))
            tests = self._optimum.x[: information.size].reshape(information.shape)
            totals = (tests * information).sum(axis=1)

    def _solve(self, costs: Floats) -> None:
        optimum = self._relaxation.best(costs)
        assert optimum is not None, "each pool holds a test, and the cap is elastic"
        self._costs = costs
        self._optimum = optimum

    def best_new_item(self, rules: Floats, curves: Floats, share: float) -> tuple[int, int, Floats]:
        """The category and difficulty that gain most, and that item's exposure rate in each band.

        An item spends its cap on the bands where it gains most for each examinee.
        """
        prices = rules @ self._optimum.prices[self._rule_rows].T
        reduced_costs = self._weights * curves - prices[:, None]
        order = (-reduced_costs / _BAND_SHARES).argsort(axis=-1, kind="stable")
        bands = _BAND_SHARES[order]
        spent = bands.cumsum(axis=-1) - bands
        rates = np.zeros_like(reduced_costs)
        np.put_along_axis(rates, order, ((self._cap - spent) / bands).clip(0, 1), axis=-1)
        rates *= share * (reduced_costs > 0)
        category, band = divmod(int((rates * reduced_costs).sum(axis=-1).argmax()), len(_BANDS))
        return category, band, rates[category, band]

    def add_item(self, coefficients: Floats, curve: Floats, rates: Floats) -> tuple[float, float]:
        """Returns the fall in the standard error, and in exposure over the cap."""
        before = np.append(self._optimum.x, 0)
        column = np.zeros(len(self._optimum.prices))
        column[self._rule_rows] = np.outer(rates, coefficients)
        self._relaxation.add_column(column)
        self._solve(np.append(self._costs, self._weights * curve @ rates))
        relief = float((before - self._optimum.x)[self._over_cap].sum())
        gain = float(self._costs @ (self._optimum.x - before) - relief) * self._scale
        return gain, round(relief, 9) + 0.0


def _sample(master: MasterPool, partition: Bools, curves: _ItemCurves) -> Floats:
    """The share of a few pools that hold each unit. Of a large pool, only the best are kept."""
    size = master.sizes @ partition[0]
    shares: Floats = partition[: max(int(_SAMPLE_SIZE // size), 1)].mean(axis=0)
    if size > _LARGEST_SAMPLE:
        items = np.flatnonzero(master.items(partition[0]))
        ranks = (-curves.information(_BANDS, items)).argsort(axis=1).argsort(axis=1).min(axis=0)
        test = ExactBestTests(master, ANY_GAP, 1.0).test(0, partition[0], 0)
        assert test is not None
        kept = (master.by_unit(test) > 0) | master.common
        kept[master.unit_of[items[ranks.argsort(kind="stable")[:_LARGEST_SAMPLE]]]] = True
        shares *= kept
    return shares


def _banded(one: Programme, limits: Floats) -> Programme:
    """A copy of a test's programme for each band, and each column's exposure over its limit."""
    capped = np.arange(one.integers)
    each = [replace(one, integers=one.width)] * len(_BAND_SHARES)
    bands = stacked(each, _BAND_SHARES, capped, (-1, limits), shared=0)
    over = -sparse.eye_array(bands.height, len(capped), k=len(capped) - bands.height)
    return with_columns(bands, -np.ones(len(capped)), (0, 1), over)
