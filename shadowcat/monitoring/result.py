"""What monitoring found, as tables."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shadowcat.arrays import Floats, Ints
from shadowcat.errors import ShadowcatError
from shadowcat.monitoring import groups
from shadowcat.monitoring.abilities import Abilities
from shadowcat.monitoring.alarms import Finding, ItemTests
from shadowcat.monitoring.history import with_history
from shadowcat.monitoring.impact import Rescoring
from shadowcat.monitoring.person_fit import may_be_adaptive, person_fit, under_design
from shadowcat.monitoring.pool_log import PoolLog
from shadowcat.monitoring.times import ResponseTimes
from shadowcat.report.saving import Result

TABLES = ("items", "examinees", "alarms", "changes", "groups")
LEAST_SPEED = 2.0
"""An examinee is flagged as fast only from so many times the median speed."""
_ALARM_COLUMNS = (
    *("item", "flag", "since", "since_time", "until", "found_at"),
    *("answers_since", "size", "evidence"),
)
_IMPACT_COLUMNS = ("tests_affected", "mean_change", "scores_changed", "levels_changed")


@dataclass(frozen=True, eq=False, repr=False)
class Monitoring(Result):
    """Tables of `items`, `examinees`, `alarms`, `changes` and `groups`, made when first used."""

    name: str
    tests: ItemTests
    as_calibrated: Abilities
    """The posteriors with no allowance for flagged items."""
    fit: pd.DataFrame
    times: ResponseTimes | None
    notes: Sequence[str]
    history: pd.DataFrame | None = None
    withdrawn: Collection[str] = ()
    simulate: Callable[[int], PoolLog] | None = None
    """Gives so many tests of the design, with sound items and examinees."""

    kind = "monitoring"
    report = "shadowcat.monitoring.report"
    private = True

    def __repr__(self) -> str:
        return f"<Monitoring of {self.name}: {len(self.flagged):,} items flagged>"

    @property
    def log(self) -> PoolLog:
        return self.tests.log

    @cached_property
    def findings(self) -> dict[str, list[Finding]]:
        """By flagged item, the strongest first."""
        findings = defaultdict(list)
        for each in sorted(self.tests.alarms, key=lambda each: -each.evidence):
            if self._stands(each.column):
                findings[self.log.ids[each.column]].append(each)
        return dict(findings)

    def _stands(self, column: int) -> bool:
        """An alarm outlasts new parameters, unless they differ by enough to matter."""
        return self.log.moved_since(column) < self.tests.settings.min_shift

    @property
    def recalibrated(self) -> list[str]:
        """The items whose alarms all ended when a version gave them other parameters."""
        items = dict.fromkeys(self.log.ids[each.column] for each in self.tests.alarms)
        return [item for item in items if item not in self.findings]

    @property
    def flagged(self) -> list[str]:
        return list(self.findings)

    def _examinee(self, answer: int) -> str:
        return str(self.log.people["examinee"].iloc[self.log.person[answer]])

    def _since(self, findings: list[Finding]) -> str:
        starts = [each.affected[0] for each in findings if each.change and self.tests.ordered]
        return self._examinee(min(starts)) if starts else ""

    def _alarm_row(self, finding: Finding) -> tuple[Any, ...]:
        found_at = ""
        if finding.change and self.tests.ordered:
            answer = finding.change.first_reaches(self.tests.level)
            found_at = self._examinee(finding.answers[answer])
        began = self.log.people.iloc[self.log.person[finding.affected[0]]].get("time")
        time = began if found_at and isinstance(began, pd.Timestamp) else None
        last = finding.affected[-1]
        until = "" if last == finding.answers[-1] else self._examinee(last)
        when = self._since([finding]), time, until, found_at, len(finding.affected)
        item = self.log.ids[finding.column]
        return item, finding.flag, *when, finding.size, finding.evidence / np.log(10)

    @cached_property
    def alarms(self) -> pd.DataFrame:
        """A row for each flag of each item."""
        rows = [self._alarm_row(each) for own in self.findings.values() for each in own]
        return pd.DataFrame(rows, columns=_ALARM_COLUMNS)

    @cached_property
    def _affected(self) -> dict[str, Ints]:
        return {
            item: np.unique(np.concatenate([each.affected for each in own]))
            for item, own in self.findings.items()
        }

    @cached_property
    def _rescoring(self) -> Rescoring:
        return Rescoring(self.log)

    @cached_property
    def items(self) -> pd.DataFrame:
        log = self.log
        ids = pd.Index([log.ids[column] for column in log.latest], name="item")
        shifts, errors = self.tests.displacements[:, log.latest]
        columns = {
            "answers": [len(log.by_item[column]) for column in log.latest],
            "displacement": shifts,
            "flag": [_flags(self.findings.get(item, [])) for item in ids],
            "since": [self._since(self.findings.get(item, [])) for item in ids],
            "displacement_se": errors,
            "d2": [self._d2(column) for column in log.latest.tolist()],
        }
        rows = [self._rescoring.without_one(answers) for answers in self._affected.values()]
        impact = pd.DataFrame(rows, self.flagged, _IMPACT_COLUMNS, dtype=float)
        impact = impact.astype({name: "Int64" for name in impact if name != "mean_change"})
        table = pd.DataFrame(columns, ids).join(impact)
        table = with_history(table, log, self.history, self.withdrawn)
        return table.fillna({"since": ""}).rename_axis("item").reset_index()

    def _d2(self, column: int) -> float:
        """The mean squared gap between the observed and expected shares of the top score."""
        item = self.as_calibrated.of_item(column)
        if not len(item.scores):
            return np.nan
        seen = item.weights.sum(axis=0)
        expected = item.bank.expected_scores(item.nodes[:, None])[:, 0]
        gaps = (item.scores @ item.weights / seen - expected) / item.bank.top_scores
        return float(np.average(gaps**2, weights=seen))

    @property
    def _who(self) -> pd.DataFrame:
        people = self.log.people
        return people[[name for name in ("examinee", "session", "group") if name in people]]

    @cached_property
    def simulated(self) -> Floats | None:
        """The p of person fit in simulated tests, if the design may have changed what it means."""
        count = self.tests.settings.simulations
        if not (self.simulate and count and may_be_adaptive(self.as_calibrated)):
            return None
        try:
            tests = self.simulate(count)
        except ShadowcatError as error:
            logging.getLogger("shadowcat").warning(
                "Too few examinees may be flagged, since the design cannot be simulated: %s.",
                error.problems[0].cause,
            )
            return None
        return person_fit(Abilities(tests, False, {}))["p"].to_numpy()

    @cached_property
    def examinees(self) -> pd.DataFrame:
        """In order of time."""
        rate = self.tests.settings.person_false_alarms
        p = self.fit["p"].to_numpy()
        p = p if self.simulated is None else under_design(p, self.simulated)
        fit = self.fit.rename(columns={"p": "p_fixed_form"}).assign(p=p)
        kinds = (p < rate).astype(int)
        speeds: dict[str, Floats] = {}
        if self.times:
            speeds = dict(zip(("speed", "speed_z"), self.times.speeds(), strict=True))
            kinds += 2 * ((speeds["speed_z"] > -ndtri(rate)) & (speeds["speed"] >= LEAST_SPEED))
        table = self._who.join(fit).assign(answers=np.diff(self.log.starts), **speeds)
        table.insert(1, "person_fit", table.pop("person_fit"))
        table.insert(2, "flag", np.array(["", "misfit", "fast", "misfit; fast"])[kinds])
        return table

    @cached_property
    def changes(self) -> pd.DataFrame:
        """Each final result with a flagged answer: its score as given, and without all those."""
        table = self._rescoring.without_all(list(self._affected.values()))
        lacking = [name for name in ("scale_score", "level") if table[name].isna().all()]
        table = table.drop(columns=[*lacking, *(f"{name}_without" for name in lacking)])
        return self._who.join(table, how="right").reset_index(drop=True)

    @property
    def without_result(self) -> int:
        """How many tests have a flagged answer and no final result."""
        answers = np.concatenate([np.zeros(0, int), *self._affected.values()])
        return len(np.unique(self.log.person[answers])) - len(self.changes)

    @cached_property
    def groups(self) -> pd.DataFrame | None:
        """A row for each item in each group that could be compared. None without groups."""
        if "group" not in self.log.people:
            return None
        tests = self.tests
        table = tests.comparisons
        rdif, z = groups.residual_differences(self.as_calibrated, table, tests.reference)
        large = table["logits"].abs() >= tests.settings.min_shift
        flags = np.where(large & (table["evidence"] >= tests.level), groups.DIF, "")
        items = table["column"].map(lambda column: self.log.ids[column]).rename("item")
        table = pd.concat([items, table.drop(columns=["column", "logits", "evidence"])], axis=1)
        return table.assign(flag=flags, rdif=rdif, rdif_z=z)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: table for name in TABLES if (table := getattr(self, name)) is not None}

    @cached_property
    def summary(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "examinees": len(self.log.people),
            "answers": len(self.log.item),
            "items_answered": len({self.log.ids[column] for column in self.log.answered}),
            "ordered": self.tests.ordered,
            "flagged_items": self.flagged,
            "flagged_examinees": int((self.examinees["flag"] != "").sum()),
            "tests_affected": len(self.changes),
            "scores_changed": int(self.changes["score_changes"].sum()),
            "levels_changed": int(self.changes["level_changes"].sum()),
            "calibration_error": self.tests.error,
            "false_alarms": self.tests.settings.false_alarms,
        }


def _flags(findings: list[Finding]) -> str:
    """That of the scores comes first."""
    ranked = sorted(findings, key=lambda each: not each.is_about_scores)
    return "; ".join(dict.fromkeys(each.flag for each in ranked))
