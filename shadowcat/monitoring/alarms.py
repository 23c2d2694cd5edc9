"""Every item's tests, and the alarms among them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.irt.displacement import displacements
from shadowcat.monitoring import groups, times
from shadowcat.monitoring.abilities import Abilities, ItemAnswers, ShiftedAnswers
from shadowcat.monitoring.pool_log import PoolLog
from shadowcat.monitoring.score_changes import (
    ALTERNATIVES,
    EASIER,
    HARDER,
    MISFIT,
    calibration_error,
    logits_per_unit,
    score_change,
)
from shadowcat.monitoring.sequential import ChangePoint, alarm_level, in_blocks, stakes
from shadowcat.monitoring.settings import MonitoringSettings

_FROM_THE_START = 0.2
"""The share of the stakes that is on items having been off their curves all along."""
_MOST_REPEATS = 6
_SETTLED = 0.05
"""A shift that changes by less than this share of itself needs no further repeat."""


class Finding(NamedTuple):
    """The outcome of one test of one item."""

    column: int
    flag: str
    evidence: float
    """Its logarithm."""
    answers: Ints
    """Positions in the log of those that were tested."""
    change: ChangePoint | None = None
    size: float = np.nan
    """The displacement since the change or between groups, or else the ratio of the times."""

    @property
    def affected(self) -> Ints:
        return self.answers[self.change.start : self.change.end] if self.change else self.answers

    @property
    def is_about_scores(self) -> bool:
        return self.flag in (EASIER, HARDER, MISFIT)


@dataclass(frozen=True, eq=False)
class ItemTests:
    """All the tests, given one set of posteriors."""

    abilities: Abilities
    settings: MonitoringSettings
    ordered: bool
    reference: str | None
    timed: list[Finding]
    erratic: Bools
    """Which examinees' patterns are all but impossible."""

    @property
    def log(self) -> PoolLog:
        return self.abilities.log

    @cached_property
    def displacements(self) -> Floats:
        """The shift and its error × columns, over all the answers; NaN where there are none."""
        log = self.log
        abilities = self.abilities
        scores = log.matrix(log.telling)
        found = np.array(displacements(log.bank, scores, abilities.nodes, abilities.weights)[:2])
        for column in abilities.shifted:
            item = abilities.of_item(column)
            found[:, [column]] = item.displacements(np.zeros(len(item.scores), int), 1)[:2]
        return np.where(np.isin(np.arange(len(log.bank)), log.answered), found, np.nan)

    @cached_property
    def error(self) -> float:
        """The pool's calibration error, in logits."""
        logits, errors = (self.displacements * self.log.bank.steepness)[:, self.log.answered]
        return calibration_error(logits, errors, self.settings.min_shift / 2)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return groups.compare_groups(self.abilities, self.displacements[0], self.reference)

    def _of_scores(self, column: int) -> Finding:
        item = self.abilities.of_item(column)
        staked = in_blocks(stakes(self.log.earlier + item.answers))
        at_start = _FROM_THE_START if self.ordered else 1.0
        staked *= 1 - at_start
        staked[0] += at_start * len(item.answers) / len(self.log.item)
        change = score_change(item, self.error, staked, self.erratic, self.ordered)
        flag = ALTERNATIVES[change.alternative].flag
        return Finding(column, flag, change.evidence, item.answers, change)

    def _of_groups(self) -> list[Finding]:
        """Each item's strongest difference among those that matter."""
        table = self.comparisons
        table = table[table["logits"].abs() >= self.settings.min_shift]
        rows = table.sort_values("evidence").drop_duplicates("column", keep="last")
        return [
            Finding(column, groups.DIF, evidence, self.log.by_item[column], size=size)
            for column, evidence, size in rows[["column", "evidence", "dif"]].itertuples(False)
        ]

    @cached_property
    def _judged(self) -> tuple[list[Finding], float]:
        findings = [*map(self._of_scores, self.log.answered), *self.timed, *self._of_groups()]
        findings, _ = self._strongest(findings)
        sized = [self._sized(each) if each.is_about_scores else each for each in findings]
        return self._strongest([each for each in sized if each])

    @property
    def alarms(self) -> list[Finding]:
        return self._judged[0]

    @property
    def level(self) -> float:
        """The logarithm of the evidence that they needed."""
        return self._judged[1]

    def _strongest(self, findings: list[Finding]) -> tuple[list[Finding], float]:
        level = alarm_level([each.evidence for each in findings], self.settings.false_alarms)
        return [each for each in findings if each.evidence >= level], level

    def _sized(self, finding: Finding) -> Finding | None:
        """With its displacement, or None if that is too small to matter."""
        assert finding.change
        item = self.abilities.of_item(finding.column)
        shift = _shift_during(item, finding.change)
        logits = shift * logits_per_unit(item)
        if abs(logits) < self.settings.min_shift:
            return finding._replace(size=shift) if finding.flag == MISFIT else None
        # A curve that fitted at first, and has become both flatter and easier, has leaked.
        if finding.flag == MISFIT and (logits > 0 or not finding.change.start):
            return finding._replace(size=shift)
        return finding._replace(size=shift, flag=EASIER if logits < 0 else HARDER)


def _shift_during(item: ItemAnswers, change: ChangePoint) -> float:
    parts = np.full(len(item.scores), -1)
    parts[change.start : change.end] = 0
    return float(item.displacements(parts, 1).shift.item())


def quicker_items(log: PoolLog, residuals: Floats) -> list[Finding]:
    """The tests of those whose times have fallen by enough to matter."""
    findings = []
    for column in log.answered:
        answers = log.by_item[column]
        answers = answers[~np.isnan(residuals[answers])]
        if len(answers):
            own = residuals[answers]
            change = times.time_change(own, in_blocks(stakes(log.earlier + answers)))
            # Residuals also fall where other items have become slower, so the clock must agree.
            clock = np.log(log.seconds[answers])
            ratio = max(times.time_ratio(own, change), times.time_ratio(clock, change))
            findings.append(Finding(column, times.QUICKER, change.evidence, answers, change, ratio))
    return [each for each in findings if each.size <= times.LARGEST_RATIO]


def purified(tests: ItemTests) -> ItemTests:
    """The tests again, with abilities that allow for the items which they flagged.

    A leaked item raises abilities, and so makes sound items look harder. To allow for those too
    would keep them so, and therefore only the direction with more evidence is allowed for. A
    leak of most items passes for a rise in ability, so after such a rise the easier ones are.
    """
    has_risen = tests.ordered and tests.abilities.large_rise > 0
    estimated = tests.settings.population == "estimated"
    for _ in range(_MOST_REPEATS):
        flagged = [each for each in tests.alarms if each.is_about_scores]
        # Not by the flag: an item that many know may have been taken for a flat one.
        signs = np.sign([each.size * tests.log.bank.slopes[each.column, 0] for each in flagged])
        direction = np.sign(signs @ [each.evidence for each in flagged])
        direction = -1 if has_risen and -1 in signs else direction
        moved = list(compress(flagged, signs == direction))
        before = tests.abilities.shifted
        if before.keys() == {each.column for each in moved} and (
            len(moved) == len(flagged)
            or all(np.isclose(each.size, before[each.column].shift, _SETTLED) for each in moved)
        ):
            break
        shifted = {each.column: ShiftedAnswers(each.affected, each.size) for each in moved}
        tests = replace(tests, abilities=Abilities(tests.log, estimated, shifted))
    return tests
