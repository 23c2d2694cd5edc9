"""Exposure control: a lottery for eligibility, and a ceiling that makes the cap a guarantee.

Rates are controlled within contexts: each segment of ability (one, unless the model cuts the scale)
and each stage of the test that has a lower cap of its own.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from shadowcat.adaptive.exposure.ceiling import SPARE, Ceiling
from shadowcat.adaptive.exposure.ledger import ROWS, Earlier, Ledger, Tally
from shadowcat.adaptive.settings import ExposureSettings
from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.columns import ColumnMap
from shadowcat.blueprint.conditions import Scope
from shadowcat.errors import InputError

_REACH = 1.5
"""A test heeds every segment within this many standard errors of its estimate."""
_MARGIN = 1.7
"""How far under its cap a segment is held, in standard deviations of a binomial count."""
_ELIGIBLE, _USED, _COUNT, _COUNT_BY_ESTIMATE = _LAYERS = range(4)
"""The layers of `Ledger.learned`, each contexts × columns with a last column that counts the tests.

They hold how often a column was eligible and was used, which both fade so that the lottery follows
recent use; and how often it was shown, by the likely true segment and by that of the estimate.
A segment is counted when a test ends, and a stage as its items are shown.
"""


class Contexts(NamedTuple):
    """The contexts that a test is in: the segments that the ability may lie in, and the stage."""

    lowest: int
    highest: int
    stage: int


class ExposureControl:
    """The caps of a design, its lottery, and what the lottery learns.

    `fixed` gives Sympson and Hetter's probabilities, segments × columns, in place of learned ones.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        columns: ColumnMap,
        settings: ExposureSettings,
        forced: Ints,
        fixed: Floats | None = None,
    ) -> None:
        _check(settings)
        methods = settings.method
        self.settings = settings
        self.fixed = fixed
        self.columns = columns
        self.width = len(blueprint.columns)
        """The number of items and passages. Field-test items have no cap."""
        self.longest_test = blueprint.lengths[1]
        self.active = settings.cap is not None
        self._learns = "eligibility" in methods
        self.needs_fitting = "sympson-hetter" in methods and fixed is None
        self.has_ceiling = self.active and settings.ceiling
        self.caps = np.ones(len(columns))
        """The highest rate of each count in a ledger; 1 where there is no cap."""
        if self.active:
            self.caps[columns.operational] = _caps(blueprint, settings)
        self.caps[forced] = 1.0
        self.ceiling = Ceiling(blueprint, self.caps)
        self.cuts = np.array(settings.segments if self.active else ())
        self.segments = len(self.cuts) + 1
        rates = settings.position_rates if self.active else ()
        stages = {rate: position for position, rate in enumerate(rates, 1)}
        self._stage_ends = list(stages.values())
        self._caps = np.tile(self.caps[columns.operational], (self.segments + len(stages), 1))
        self._caps[self.segments :] = self._caps[self.segments :].clip(max=np.c_[list(stages)])
        self._caps[:, forced] = 1.0
        # An item cannot be seen more often than its passage, so the passage's draw is enough.
        self.drawn = self._caps < 1
        inside = np.flatnonzero(columns.passage_of >= 0)
        self.drawn[:, inside] = self._caps[:, inside] < self._caps[:, columns.passage_of[inside]]
        self.has_contexts = len(self._caps) > 1
        self.has_stages = bool(stages)
        self.learned_shape = len(_LAYERS), len(self._caps), self.width + 1

    def new_ledger(self) -> Ledger:
        size = len(self.caps)
        return Ledger(np.zeros((len(ROWS), size)), np.zeros(self.learned_shape), np.zeros(size))

    def contexts(self, ability: tuple[float, float], position: int) -> Contexts:
        """Heeding only the estimate's own segment would overexpose items on the way to another."""
        theta, error = ability
        reach = _REACH * error
        lowest, highest = self.cuts.searchsorted([theta - reach, theta + reach]).tolist()
        stage = sum(end < position for end in self._stage_ends)
        return Contexts(lowest, highest, stage)

    def draw(self, ledger: Ledger, rng: np.random.Generator) -> Bools:
        """Contexts × columns: the losers of one examinee's lottery.

        Each is eligible with probability cap ÷ its rate of use when eligible (van der Linden and
        Veldkamp, 2004, 2007). One number a column serves every context, so that an examinee who
        moves between segments does not get several chances at a popular item.
        """
        assert not self.needs_fitting, "tests begin from Model.fitted_design()"
        eligible, used = ledger.learned[:_COUNT, :, :-1]
        luck = rng.random(self.width)
        losers = np.zeros(self._caps.shape, dtype=bool)
        if self._learns:
            losers = luck * used > self._caps * eligible
        elif self.fixed is not None:
            losers[: self.segments] = luck > self.fixed
        losers &= self.drawn
        if self.has_contexts and self.has_ceiling:
            spare = SPARE if ledger.spare is None else ledger.spare
            losers |= self._slack(ledger) + self._caps + spare < 1
        return losers

    def _slack(self, ledger: Ledger) -> Floats:
        """Contexts × columns: by how many tests each is under its cap.

        Who is truly in which segment is never certain, so there a margin is kept in hand.
        """
        counts = ledger.learned[_COUNT:]
        caps = self._caps
        slack = caps * counts[..., -1:] - counts[..., :-1]
        if len(self.cuts):
            allowed = caps * counts[0, :, -1:]
            # In a segment of few examinees the whole margin would shut out even unused items.
            margin = np.minimum(_MARGIN * np.sqrt(allowed * (1 - caps)), allowed / 3)
            slack[0, : self.segments] -= margin[: self.segments]
        least: Floats = slack.min(axis=0)
        return least

    def losing(self, losers: Bools, contexts: Contexts) -> Bools:
        """The columns that have lost the lottery in any of the contexts that a test is in."""
        if not self.has_contexts:
            return losers.ravel()
        segments = range(contexts.lowest, contexts.highest + 1)
        stages = range(self.segments + contexts.stage, len(losers))
        return np.asarray(losers[[*segments, *stages]].any(axis=0))

    def _stage_room(self, ledger: Ledger, waiting: bool) -> Floats:
        """Stages × columns: how many more may see each by then. One `waiting` counts itself."""
        stages = slice(self.segments, None)
        counts = ledger.learned[_COUNT, stages]
        caps = self._caps[stages]
        spare = SPARE if ledger.spare is None else ledger.spare[stages]
        room: Floats = caps * (counts[:, -1:] + waiting) + spare - counts[:, :-1]
        return np.where(caps < 1, room, np.inf)

    def too_early(self, ledger: Ledger, contexts: Contexts, waiting: bool) -> Bools:
        """The columns that are at their cap for this stage, or a later one."""
        held = np.minimum(ledger.waiting[self.columns.operational], SPARE)  # as first items
        room = self._stage_room(ledger, waiting)[contexts.stage :] - held
        return np.asarray((room < 1).any(axis=0))

    def stages_passed(self, ledger: Ledger, tally: Tally) -> Bools:
        """Stages × columns: where adding the tally would take a count past its cap."""
        after = ledger.copy()
        after.add(tally)
        risen = after.learned[_COUNT, :, :-1] > ledger.learned[_COUNT, :, :-1]
        return risen[self.segments :] & (self._stage_room(after, waiting=False) < 0)

    def count_stages(self, ledger: Ledger, shown: dict[int, float], examinees: int) -> None:
        """Count columns that were `shown` at these positions, and any new examinee."""
        if not examinees and min(shown.values(), default=np.inf) > self._stage_ends[-1]:
            return
        ledger.learned = ledger.learned.copy()
        ledger.learned[_COUNT:, self.segments :, -1] += examinees
        for context, end in enumerate(self._stage_ends, self.segments):
            ledger.learned[_COUNT:, context, [c for c, at in shown.items() if at <= end]] += 1

    def learn(
        self, ledger: Ledger, losers: Bools, shown_at: Floats, ability: tuple[float, float]
    ) -> None:
        """Count a finished test, which showed each column at this position, or at 0 never.

        It counts toward each segment by the probability that the `ability` (an estimate and its
        error) lies there, so that rates are held by true ability as well as by the estimate.
        """
        theta, error = ability
        weights = np.ones((len(self._caps), 1))
        if len(self.cuts):
            below = ndtr((self.cuts - theta) / max(error, 1e-6))
            weights[: self.segments, 0] = np.diff([0, *below, 1])
        shown = np.ones(ledger.learned.shape[1:])
        ends = np.array([np.inf] * self.segments + self._stage_ends)
        shown[:, :-1] = (shown_at > 0) & (shown_at <= ends[:, None])
        ledger.learned = ledger.learned.copy()
        ledger.learned[:_COUNT] *= self.settings.fading**weights
        # What a test used was in effect eligible, even if it had lost.
        ledger.learned[_ELIGIBLE, :, :-1] += weights * np.maximum(~losers, shown[:, :-1])
        ledger.learned[_USED] += weights * shown
        weights[self.segments :] = 0
        ledger.learned[_COUNT] += weights * shown
        weights[: self.segments, 0] = np.arange(self.segments) == self.cuts.searchsorted(theta)
        ledger.learned[_COUNT_BY_ESTIMATE] += weights * shown

    def probabilities(self, ledger: Ledger) -> Floats:
        """Segments × columns: the chance of being eligible that a ledger has learned."""
        eligible, used = ledger.learned[:_COUNT, : self.segments, :-1]
        chances = self._caps[: self.segments] * (eligible + 1e-9) / used.clip(1e-12)
        return np.where(self.drawn[: self.segments], chances.clip(max=1), 1.0)

    def shares(self, ledger: Ledger, sizes: list[int]) -> list[Ledger]:
        """Copies for groups of these sizes to be tested apart, which together keep the ceiling."""
        limits = self.ceiling.limits(ledger.examinees + sum(sizes))
        room = np.maximum(np.floor(limits) - ledger.given, 0)
        # Staggered rounding, so that no group gets the odd one of every item.
        offsets = np.arange(len(room)) * 0.6180339887 % 1
        edges = np.floor(np.cumsum([0, *sizes])[:, None] / sum(sizes) * room + offsets)
        spare = 1 - self._slack(ledger) * (1 - 1 / len(sizes))
        # If each group made up for all the excess overlap so far, together they would overshoot.
        earlier = Earlier(ledger.given.copy(), ledger.examinees, weight=1 / len(sizes))
        return [
            replace(ledger.copy(), allowance=ledger.given + part, spare=spare, earlier=earlier)
            for part in np.diff(edges, axis=0)
        ]

    def tally(self, before: Ledger, after: Ledger) -> Tally:
        """What happened between two states of one copy, to `add` to the ledger that it is of."""
        learned = None
        if after.learned is not before.learned:
            tests = after.learned[_COUNT, :, -1:] - before.learned[_COUNT, :, -1:]
            tests[self.segments :] = tests[: self.segments].sum()  # those that ended
            faded = np.ones((len(_LAYERS), len(tests), 1))
            faded[:_COUNT] = self.settings.fading**tests
            learned = faded, after.learned - faded * before.learned
        return Tally(after.examinees - before.examinees, after.counts - before.counts, learned)

    def inherited(self, earlier: ExposureControl, learned: Floats, was: Ints) -> Floats:
        """What this version keeps of what another has `learned`: nothing, unless in like contexts.

        `was` is the column that each of ours had there, or -1. A new column starts with no room
        saved up from the tests that could not have used it.
        """
        kept = np.zeros(self.learned_shape)
        if np.array_equal(earlier.cuts, self.cuts) and earlier._stage_ends == self._stage_ends:
            kept[..., -1] = learned[..., -1]
            kept[_COUNT:, :, :-1] = self._caps * learned[_COUNT:, :, -1:]
            kept[..., :-1] = np.where(was >= 0, learned[..., was], kept[..., :-1])
        return kept


def _check(settings: ExposureSettings) -> None:
    methods = set(settings.method)
    if not methods or ("none" in methods and len(methods) > 1):
        raise InputError("exposure.method is empty, or has none beside another", "name what to use")
    if {"eligibility", "sympson-hetter"} <= methods:
        raise InputError("eligibility and sympson-hetter are two lotteries", "choose one")


def _caps(blueprint: Blueprint, settings: ExposureSettings) -> Floats:
    """The cap of each column. A passage has the highest of its items'."""
    pool, columns = blueprint.pool, blueprint.columns
    caps = np.full(len(columns), settings.max_rate)
    if settings.rate_column is None:
        return caps
    attribute = Scope("item", len(pool), pool.attributes).attribute(settings.rate_column)
    rates = np.zeros(len(pool)) if attribute.numbers is None else attribute.numbers
    if len(wrong := np.flatnonzero((rates <= 0) | (rates > 1)).tolist()):
        raise InputError(
            f"exposure.rate_column names {settings.rate_column}, which is"
            f" {attribute.cells[wrong[0]]!r} for {pool.ids[wrong[0]]}",
            "give a rate above 0 and at most 1, or a blank for exposure.max_rate",
        )
    caps[columns.items] = np.where(np.isnan(rates), settings.max_rate, rates)
    for passage in range(len(columns))[columns.passages]:
        caps[passage] = caps[columns.members(passage)].max(initial=0) or settings.max_rate
    return caps
