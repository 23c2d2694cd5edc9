"""How the final results would change without the flagged items' answers."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.arrays import Bools, Ints
from shadowcat.monitoring.pool_log import PoolLog

NOTICEABLE = 0.1
"""Without a rounded scale, a score changes if it moves by so many of the prior's deviations."""
MOST_FOR_ONE_ITEM = 2000
"""Beyond so many tests, a single item's figures are estimated from an even sample of them."""
_SIDE = ("theta", "scale_score", "level")


class Rescoring:
    """Scores each test as its own version does."""

    def __init__(self, log: PoolLog) -> None:
        self._log = log
        self._people = log.people.to_dict("records")
        self._unreached = cache(self._find_unreached)
        self._as_given = cache(lambda person: self._score(person, None))

    def _find_unreached(self, person: int) -> Sequence[int] | None:
        about = self._people[person]
        return self._log.unreached[int(about["version"])](about["row"])

    def _score(self, person: int, dropped: Bools | None) -> tuple[Any, ...]:
        log = self._log
        about = self._people[person]
        scoring = log.scorings[about["version"]]
        answers = np.arange(*log.starts[person : person + 2])
        answers = answers if dropped is None else answers[~dropped[answers]]
        items = [scoring.pool.position[log.ids[column]] for column in log.item[answers].tolist()]
        scores = dict(zip(items, log.score[answers].tolist(), strict=True))
        scores |= dict.fromkeys(self._unreached(person) or (), 0)
        if not scores:
            return np.nan, None, None
        prior = None if pd.isna(about.get("prior")) else about["prior"]
        estimate = scoring.scorer.score(list(scores), list(scores.values()), prior)
        theta = estimate.vector.item()
        measure = scoring.scaled.get("")
        level = measure.scale.report(theta, 0).level if measure else None
        return theta, measure and measure.scale.score(theta), level or scoring.category(estimate)

    def _changes(self, people: Ints, answers: Ints) -> pd.DataFrame:
        dropped = np.zeros(len(self._log.item), bool)
        dropped[answers] = True
        rows = [(*self._as_given(at), *self._score(at, dropped)) for at in people.tolist()]
        table = pd.DataFrame(rows, people, [*_SIDE, *(f"{name}_without" for name in _SIDE)])
        scorings = self._log.scorings
        version = self._log.people["version"].to_numpy()[people]
        rounded = np.array([any(m.scale.step for m in s.scaled.values()) for s in scorings])
        least = NOTICEABLE * np.array([s.scorer.prior.deviations.item() for s in scorings])
        stays = (table["theta_without"] - table["theta"]).abs() < least[version]
        stays = stays.mask(rounded[version], table["scale_score"] == table["scale_score_without"])
        differs = table["level"].notna() & (table["level"] != table["level_without"])
        return table.assign(score_changes=~stays.astype(bool), level_changes=differs)

    def _affected(self, answers: Ints) -> Ints:
        people = np.unique(self._log.person[answers]).tolist()
        return np.array([at for at in people if self._unreached(at) is not None], int)

    def without_all(self, answers: Sequence[Ints]) -> pd.DataFrame:
        """A row for each final result that has any of these answers, indexed by its person."""
        every = np.concatenate([np.zeros(0, int), *answers])
        return self._changes(self._affected(every), every)

    def without_one(self, answers: Ints) -> dict[str, float]:
        people = self._affected(answers)
        sample = people[:: -(-len(people) // MOST_FOR_ONE_ITEM) or 1]
        table = self._changes(sample, answers)
        weight = len(people) / max(len(sample), 1)
        return {
            "tests_affected": len(people),
            "mean_change": (table["theta_without"] - table["theta"]).astype(float).mean(),
            "scores_changed": round(weight * table["score_changes"].sum()),
            "levels_changed": round(weight * table["level_changes"].sum()),
        }
