"""What to write next: the new items that would do most for precision and for exposure.

One linear programme gives a mean test to each of nine bands of ability, and holds each item's
exposure over all the bands to the cap. Its prices say what an item of any content and difficulty
would add. The best is added, the programme is solved again, and so on, so that the advice moves
on once a gap is filled.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.specification import along
from shadowcat.irt.priors import Prior
from shadowcat.rotation.best_tests import TrueMeasure
from shadowcat.rotation.master import Master
from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.programme import Programme
from shadowcat.solver.reshaping import stacked, with_columns
from shadowcat.solver.solution import ANY_GAP

BANDS = np.linspace(-2, 2, 9)
"""In prior deviations from the prior's mean."""
_SHARES = np.diff(special.ndtr([-np.inf, *(BANDS[1:] + BANDS[:-1]) / 2, np.inf]))
_BLUR = np.array([-0.45, 0.0, 0.45])
"""Items are chosen at an estimate, which is about this far from the true ability."""
_SAMPLE, _MOST_ITEMS, _MOST_KINDS = 600, 1200, 300
_FULL = 0.9
COLUMNS = ["content", "like", "theta", "items", "se_gain", "exposure_relief", "items_at_cap"]


class _Kind(NamedTuple):
    """Items that the same counting rules match."""

    content: str
    members: Ints
    curves: Floats
    """Difficulties × bands: the information of a good new item."""


def advise(
    master: Master, held: Bools, prior: Prior, count: int, exposures: Floats | None
) -> pd.DataFrame:
    """`count` new items for the master. `exposures` are the items' highest simulated rates."""
    if not count:
        return pd.DataFrame(columns=COLUMNS)
    scale = _Scale(master, prior)
    kinds, demand = scale.kinds(), _Demand(master, held, scale)
    share = float(master.items(held).sum(axis=1).mean() / master.sizes.sum())
    rules = master.programme.by_column[:, np.flatnonzero(~master.programme.local)]
    uses = np.array([rules[kind.members].mean(axis=0) for kind in kinds])
    curves = np.array([kind.curves for kind in kinds])
    rows: list[list[Any]] = []
    for _ in range(count):
        at, band, pattern = demand.best_new(uses, curves, share)
        gain, relief = demand.add(uses[at], curves[at, band], pattern)
        members = kinds[at].members
        distances = np.abs(scale.peaks[members] - BANDS[band])
        rates = None if exposures is None else exposures[members[distances <= 0.5]]
        full = np.nan if rates is None else int((rates >= _FULL * master.cap).sum())
        like = master.blueprint.columns.ids[members[distances.argmin()]]
        theta = round(float(scale.at(BANDS[band : band + 1]).mean()), 2)
        rows.append([kinds[at].content, like, theta, 1, gain, relief, full])
    table = pd.DataFrame(rows, columns=COLUMNS).groupby(COLUMNS[:3], sort=False, as_index=False)
    summed = table.agg(dict.fromkeys(COLUMNS[3:6], "sum") | {"items_at_cap": "first"})
    return summed.sort_values(["exposure_relief", "se_gain"], ascending=False, ignore_index=True)


class _Scale:
    """The line of abilities through the prior's mean, and the items' curves along it."""

    def __init__(self, master: Master, prior: Prior) -> None:
        self._master, self._prior, self._bank = master, prior, master.blueprint.pool.bank
        self.precision = float(np.trace(prior.precision))
        steps = np.linspace(-4, 4, 41)
        curves = self._bank.information(self.at(steps))
        self.peaks, self.heights = steps[curves.argmax(axis=0)], curves.max(axis=0)

    def at(self, steps: Floats) -> Floats:
        return along(self._prior, steps)

    def information(self, steps: Floats, items: Ints) -> Floats:
        """Steps × items, blurred."""
        bank = self._bank.take(items)
        return np.asarray(np.mean([bank.information(self.at(steps + by)) for by in _BLUR], axis=0))

    def kinds(self) -> list[_Kind]:
        master, size = self._master, len(self.peaks)
        usable = np.flatnonzero(master.programme.upper[:size] > 0)
        rules = [rule for rule in master.contents[1:] if (rule.columns < size).all()]
        matches = np.array([np.isin(usable, rule.columns) for rule in rules], dtype=bool)
        matches = matches.reshape(len(rules), len(usable)).T
        scores = self._bank.top_scores
        groups: dict[bytes, tuple[Bools, list[int]]] = {}
        for item, row in zip(usable.tolist(), matches, strict=True):
            groups.setdefault(row.tobytes(), (row, []))[1].append(item)
        curves = {top: self._good(usable[scores[usable] == top]) for top in set(scores[usable])}
        return [
            _Kind(
                "; ".join(rules[at].subject.removeprefix("items with ") for at in row.nonzero()[0])
                or "any that no rule counts",
                np.array(members),
                curves[Counter(scores[members].tolist()).most_common(1)[0][0]],
            )
            for row, members in sorted(groups.values(), key=lambda g: -len(g[1]))[:_MOST_KINDS]
        ]

    def _good(self, items: Ints) -> Floats:
        """The curve of the upper quartile of these items, moved to peak at each band in turn."""
        item = items[self.heights[items].argsort(kind="stable")[len(items) * 3 // 4]]
        steps = (BANDS - BANDS[:, None] + self.peaks[item]).ravel()
        return self.information(steps, np.array([item])).reshape(len(BANDS), -1)


class _Demand:
    """The programme. Its columns are each band's mean test, and then what passes the cap."""

    def __init__(self, master: Master, held: Bools, scale: _Scale) -> None:
        shares = _sample(master, held, scale)
        one, columns = master.part(shares > 0)
        self._rules, self._cap = np.flatnonzero(~one.local), master.cap
        self._firsts = np.arange(len(BANDS))[:, None] * len(one.local)
        information = np.zeros((len(BANDS), one.width))
        information[:, : one.items] = scale.information(BANDS, columns[: one.items])
        limits = master.caps(shares * master.cap)[columns[: one.integers]]
        programme = _banded(replace(one, upper=master.caps(shares)[columns]), limits)
        self._fractions = LinearRelaxation(programme)
        self._over = slice(information.size, programme.width)
        # Each band's information counts by what it takes off the mean standard error.
        level = np.sort(information, axis=1)[:, -4 * master.blueprint.lengths[1] :].sum(axis=1) / 4
        for _ in range(2):
            errors = (level + scale.precision) ** -0.5
            worth = _SHARES * errors**3 / (2 * _SHARES @ errors)
            self._unit = 2 * float(((worth / _SHARES)[:, None] * information).max()) or 1.0
            self._worth = worth / self._unit
            gains = self._worth[:, None] * (information + one.costs)
            self._solve(np.append(gains, -np.ones(one.integers)))
            tests = self._x[: information.size].reshape(information.shape)
            level = (tests * information).sum(axis=1)

    def _solve(self, costs: Floats) -> None:
        mean = self._fractions.best(costs)
        assert mean is not None, "each pool holds a test, and the cap is elastic"
        self._costs, self._x, self._prices = costs, mean.x, mean.prices

    def best_new(self, uses: Floats, curves: Floats, share: float) -> tuple[int, int, Floats]:
        """The kind and difficulty worth most, and the share of each band that would see it."""
        prices = uses @ self._prices[self._firsts + self._rules].T
        surplus = self._worth * curves - prices[:, None]
        order = (-surplus / _SHARES).argsort(axis=-1, kind="stable")
        before = _SHARES[order].cumsum(axis=-1) - _SHARES[order]
        seen = np.zeros_like(surplus)
        np.put_along_axis(seen, order, ((self._cap - before) / _SHARES[order]).clip(0, 1), axis=-1)
        seen *= share * (surplus > 0)
        kind, band = divmod(int((seen * surplus).sum(axis=-1).argmax()), len(BANDS))
        return kind, band, seen[kind, band]

    def add(self, use: Floats, curve: Floats, seen: Floats) -> tuple[float, float]:
        """Add an item. Returns the fall in the standard error, and in exposure over the cap."""
        column, before = np.zeros(len(self._prices)), np.append(self._x, 0)
        column[self._firsts + self._rules] = np.outer(seen, use)
        self._fractions.add_column(column)
        self._solve(np.append(self._costs, self._worth * curve @ seen))
        relief = float((before - self._x)[self._over].sum())
        return float(self._costs @ (self._x - before) - relief) * self._unit, round(relief, 9) + 0.0


def _sample(master: Master, held: Bools, scale: _Scale) -> Floats:
    """The share of a few pools that hold each unit. Of a large pool, only the best are kept."""
    size = master.sizes @ held[0]
    shares: Floats = held[: max(int(_SAMPLE // size), 1)].mean(axis=0)
    if size > _MOST_ITEMS:
        items = np.flatnonzero(master.items(held[0]))
        ranks = (-scale.information(BANDS, items)).argsort(axis=1).argsort(axis=1).min(axis=0)
        test = TrueMeasure(master, ANY_GAP, 1.0).test(0, held[0], 0)
        assert test is not None
        kept = (master.by_unit(test) > 0) | master.common
        kept[master.unit_of[items[ranks.argsort(kind="stable")[:_MOST_ITEMS]]]] = True
        shares *= kept
    return shares


def _banded(one: Programme, limits: Floats) -> Programme:
    """A copy of a test's programme for each band, and each column's exposure over its limit."""
    whole = np.arange(one.integers)
    bands = stacked(replace(one, integers=one.width), _SHARES, whole, (-1, limits), shared=0)
    over = -sparse.eye_array(len(bands.local), len(whole), k=len(whole) - len(bands.local))
    return with_columns(bands, -np.ones(len(whole)), (0, 1), over)
