"""Scores for tests that were answered elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.adaptive.stopping import Stopping
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.irt.belief import Scorer
from shadowcat.report.saving import Result
from shadowcat.simulation.people import People
from shadowcat.simulation.tables import estimate_columns, examinee_table, precision
from shadowcat.simulation.workers import Progress


@dataclass(frozen=True, eq=False)
class Scores(Result):
    name: str
    method: str
    examinees: pd.DataFrame
    reading: Mapping[str, str]
    """How the items were read."""

    kind = "scores"
    report = "shadowcat.simulation.scores_report"

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"examinees": self.examinees}

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "method": self.method,
            "examinees": len(self.examinees),
            "mean_length": float(self.examinees["length"].mean()),
            **precision(self.examinees),
            "unbounded_estimates": int(self.examinees["unbounded"].sum()),
            "without_answers": int((self.examinees["length"] == 0).sum()),
            "incomplete_tests": int((~self.examinees["complete"]).sum()),
        }


def score(
    name: str,
    blueprint: Blueprint,
    settings: AdaptiveSettings,
    people: People,
    progress: Progress | None = None,
) -> Scores:
    """A test is complete unless it is shorter than the blueprint allows, or marked otherwise."""
    pool = blueprint.pool
    scorer = Scorer(pool.bank, settings.ability)
    estimates, lengths = [], []
    for row in range(len(people)):
        items, scores = people.answers(row)
        estimates.append(scorer.score(items.tolist(), scores.tolist(), people.prior(row)))
        lengths.append(len(items))
        if progress:
            progress(row + 1, len(people))
    complete = np.greater_equal(lengths, blueprint.lengths[0])
    if people.complete is not None:
        complete &= people.complete
    tests = estimate_columns(pool, estimates) | {"length": lengths, "complete": complete}
    if settings.stop.cuts:
        stopping = Stopping(blueprint, settings.stop, settings.selection)
        tests["category"] = list(map(stopping.category, estimates))
    table = examinee_table(pool, settings, people, tests)
    return Scores(name, scorer.final, table, pool.reading.facts)
