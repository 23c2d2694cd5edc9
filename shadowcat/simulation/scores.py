"""Scores for tests that were answered elsewhere."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.adaptive.stopping import Stopping
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.irt.belief import Scorer
from shadowcat.simulation.people import People
from shadowcat.simulation.tables import examinee_table, outcome_columns, precision
from shadowcat.simulation.workers import Progress


@dataclass(frozen=True, eq=False)
class Scores:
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
    weights = settings.selection.composite(pool)
    estimates, lengths = [], []
    for row in range(len(people)):
        items, scores = people.answers(row)
        estimates.append(scorer.score(items.tolist(), scores.tolist(), people.prior(row)))
        lengths.append(len(items))
        if progress:
            progress(row + 1, len(people))
    categories = None
    if settings.stop.cuts:
        stopping = Stopping(blueprint, settings.stop, settings.selection)
        categories = list(map(stopping.category, estimates))
    complete = np.greater_equal(lengths, blueprint.lengths[0])
    if people.complete is not None:
        complete &= people.complete
    table = examinee_table(pool, people, estimates, lengths, weights)
    table = table.assign(**outcome_columns(complete, categories))
    return Scores(name, scorer.final, table, pool.reading.facts)
