"""From a test's answers to what is reported. Sessions, `score` and `replay` all come here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final, Literal, NamedTuple

import numpy as np

from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.arrays import Bools, Floats
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.conditions import Scope
from shadowcat.errors import InputError, Problems, counted
from shadowcat.irt.belief import Belief, Scorer
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.marks import PENDING, SKIPPED
from shadowcat.irt.priors import Prior
from shadowcat.irt.scale import Reported, Scale

OPEN: Final = "open"
WITHDRAWN, ERROR = "withdrawn", "error"
"""The reasons for which a test is cut short through no doing of its examinee's."""
COMPOSITE = "_composite"
_MOST_SUBSCORES = 100
_FARTHEST_CUT = 10
"""In deviations of the prior. A cut beyond that was given in other units."""
_ON_SCALE = ("scale_score", "scale_se", "level")

Status = Literal["open", "pending", "none", "final"]
Answered = Sequence[tuple[int, int]]
"""Items of the pool, each with its score from 0 or the code of a skip or a pending score."""


class Measure(NamedTuple):
    """A dimension or the composite, as weights on the dimensions, and its scale."""

    weights: Floats
    scale: Scale

    def category(self, estimate: Estimate) -> int:
        return self.scale.category(float(self.weights @ estimate.vector))


@dataclass(frozen=True, eq=False)
class SessionResult:
    """What a test comes to. Only a `final` one has anything beyond its estimate."""

    status: Status
    estimate: Estimate
    """NaN throughout if the test is over and nothing in it could be scored."""
    length: int
    complete: bool = False
    """Whether it ran to its own end, with enough answers and with none still to be rated."""
    category: int | None = None
    dimensions: tuple[Reported, ...] = ()
    """Each on its reporting scale, if they have any."""
    composite: Reported | None = None
    """Likewise."""
    subscores: Mapping[str, Reported] = field(default_factory=dict)
    """For each value of `scoring.subscores` that has a scored item and a finite estimate."""

    def _shaped(self, name: str) -> Any:
        values = [getattr(each, name) for each in self.dimensions]
        if all(value is None for value in values):
            return None
        return values if len(values) > 1 else values[0]

    @property
    def scale_score(self) -> Any:
        """A number in one dimension, a list in several, and None without a scale."""
        return self._shaped("scale_score")

    @property
    def scale_se(self) -> Any:
        return self._shaped("scale_se")

    @property
    def level(self) -> Any:
        return self._shaped("level")

    def reported(self) -> dict[str, Any]:
        """The scale scores and subscores that it has, as data fit for JSON."""
        names = _ON_SCALE if self.dimensions else ()
        data = {name: value for name in names if (value := self._shaped(name)) is not None}
        if self.composite:
            data["composite"] = self.composite._asdict()
        if self.subscores:
            data["subscores"] = {name: each._asdict() for name, each in self.subscores.items()}
        return data


class Scoring:
    """The sections [ability], [scoring] and [scale], checked against the pool."""

    def __init__(self, blueprint: Blueprint, settings: AdaptiveSettings) -> None:
        self.pool = pool = blueprint.pool
        self.settings = settings.scoring
        self.scorer = Scorer(pool.bank, settings.ability)
        self.weights = settings.selection.composite(pool)
        self._direction = settings.selection.direction(pool)
        self._suffixes = pool.columns("")
        self.scaled: dict[str, Measure] = {}
        """What has a reporting scale, by the suffix of its columns, such as "" or "_motor"."""
        self.classified: dict[str, Measure] = {}
        """What has cut scores, likewise."""
        self._areas: dict[str, Bools] = {}
        problems = Problems()
        with problems.gather():
            self._read_scales(settings)
            self._read_cuts(settings.stop.cuts)
        with problems.gather("scoring.subscores"):
            self._read_areas()
        if (least := self.settings.min_answers or 0) > blueprint.lengths[1]:
            cause = f"scoring.min_answers is {least}, and no test has more than"
            problems.add(f"{cause} {counted(blueprint.lengths[1], 'item')}", "lower it")
        problems.raise_any()
        self.overall = self.classified.get(COMPOSITE) or self.classified.get("")
        """That whose cuts give the `category`."""

    def _read_scales(self, settings: AdaptiveSettings) -> None:
        size = len(self._suffixes)
        measures = map(Measure, np.eye(size), settings.scale.scales(size))
        self.scaled = dict(zip(self._suffixes, measures, strict=False))
        if scale := settings.scale.composite.scale():
            if self.weights is None:
                cause = "[scale.composite] needs a composite of the dimensions"
                raise InputError(cause, "set selection.weights")
            self.scaled[COMPOSITE] = Measure(self.weights, scale)

    def _read_cuts(self, cuts: tuple[float, ...]) -> None:
        self.classified = {name: each for name, each in self.scaled.items() if each.scale.cuts}
        if cuts and self.classified:
            raise InputError(
                "both stop.cuts and the scale have cut scores",
                'keep those of the scale, and set stop.classify = "interval" to stop on them',
            )
        if cuts:
            self._require_one_score("stop.cuts")
            name = "" if self.weights is None else COMPOSITE
            self.classified[name] = Measure(self._direction, Scale(cuts=cuts))
        for measure in self.classified.values() if self.scaled else ():
            mean, deviation = self.population(measure.weights)
            distances = np.abs(measure.scale.ability_cuts - mean) / deviation
            if distances.max() > _FARTHEST_CUT:
                raise InputError(
                    f"the cut score {measure.scale.cuts[distances.argmax()]:g} lies"
                    f" {distances.max():.0f} standard deviations from the population's mean",
                    "give scale.cuts as scores on the scale; stop.cuts is in units of ability",
                )

    def _read_areas(self) -> None:
        if not (name := self.settings.subscores):
            return
        self._require_one_score("a subscore")
        pool = self.pool
        attribute = Scope("item", len(pool), pool.attributes).attribute(name)
        values = [value for value in attribute.by_tag if value]
        if len(values) > _MOST_SUBSCORES or not (values or pool.partial):
            fix = f"name an attribute with 1 to {_MOST_SUBSCORES} values"
            raise InputError(f"{name} has {counted(len(values), 'value')}", fix)
        for value in sorted(values, key=str if attribute.numbers is None else float):
            self._areas[value] = np.isin(np.arange(len(pool)), attribute.by_tag[value])

    def _require_one_score(self, what: str) -> None:
        if self.weights is None and len(self._suffixes) > 1:
            raise InputError(f"{what} needs a composite of the dimensions", "set selection.weights")

    def population(self, weights: Floats) -> tuple[float, float]:
        """The prior's mean and deviation of a weighted sum of the dimensions."""
        prior = self.scorer.prior
        return Estimate(prior.mean, prior.covariance).composite(weights)

    @property
    def _subscore_scale(self) -> Scale | None:
        """That of the whole test. Its cuts were not set for a part, so there are no levels."""
        measure = self.scaled.get("" if self.weights is None else COMPOSITE)
        return replace(measure.scale, levels=()) if measure else None

    def value(self, code: int) -> int | None:
        """The score that an answer counts as, or None if it is left out of the likelihood."""
        if code >= 0:
            return code
        return 0 if code == SKIPPED and self.settings.skipped == "wrong" else None

    def belief_from(self, answers: Answered, belief: Belief) -> Belief:
        """A belief that has no answers yet, once it has those of these that count."""
        for item, code in answers:
            if (value := self.value(code)) is not None:
                belief.add(item, value)
        return belief

    def has_enough(self, answers: Answered) -> bool:
        """Whether there are `scoring.min_answers`, among which skips do not count."""
        least = self.settings.min_answers
        return not least or sum(code != SKIPPED for _, code in answers) >= least

    def counts_unreached(self, reason: str | None) -> bool:
        """Whether a test that is cut short for this reason has the rest counted as wrong."""
        return self.settings.incomplete == "wrong" and reason not in (WITHDRAWN, ERROR)

    def category(self, estimate: Estimate) -> int | None:
        """How many of the cut scores this score reaches."""
        return self.overall.category(estimate) if self.overall else None

    def outcome(
        self,
        answers: Answered,
        prior: Prior | None,
        finished: bool,
        unreached: Sequence[int] = (),
        estimate: Estimate | None = None,
    ) -> SessionResult:
        """Of a test that is over, and that has `finished` if it ran to its own end.

        The `unreached` items count as wrong. `estimate` is that of the answers, if it is at hand.
        """
        scores = dict(answers)
        codes = set(scores.values())
        if SKIPPED in codes or PENDING in codes:
            scores = {item: v for item, code in answers if (v := self.value(code)) is not None}
        scores |= dict.fromkeys(unreached, 0)
        if estimate is None or unreached:
            estimate = self._estimate(scores, prior)
        if not scores:
            estimate = Estimate(estimate.vector * np.nan, estimate.covariance * np.nan)
        if PENDING in codes:
            return SessionResult("pending", estimate, len(answers))
        stands = finished or unreached or self.settings.incomplete == "as-is"
        if not (stands and scores and self.has_enough(answers)):
            return SessionResult("none", estimate, len(answers))
        reported = {
            name: scale.report(*estimate.composite(weights))
            for name, (weights, scale) in self.scaled.items()
        }
        composite = reported.pop(COMPOSITE, None)
        final = finished, self.category(estimate), tuple(reported.values()), composite
        return SessionResult(
            "final", estimate, len(answers), *final, self._subscores(scores, prior)
        )

    def _estimate(self, scores: Mapping[int, int], prior: Prior | None) -> Estimate:
        return self.scorer.score(list(scores), list(scores.values()), prior)

    def _subscores(self, scores: Mapping[int, int], prior: Prior | None) -> dict[str, Reported]:
        subscores = {}
        scale = self._subscore_scale if self._areas else None
        for name, inside in self._areas.items():
            if own := {item: score for item, score in scores.items() if inside[item]}:
                if (estimate := self._estimate(own, prior)).unbounded:
                    continue
                ability = estimate.composite(self._direction)
                subscores[name] = scale.report(*ability) if scale else Reported(*ability)
        return subscores

    def columns(self, reported: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
        """The columns of a table with a row for each `SessionResult.reported`. None is a blank."""
        columns = {}
        for at, (suffix, measure) in enumerate(self.scaled.items()):
            for name in _ON_SCALE if measure.scale.levels else _ON_SCALE[:2]:
                if suffix == COMPOSITE:
                    values = [row.get("composite", {}).get(name) for row in reported]
                else:
                    values = [row.get(name) for row in reported]
                    values = [value[at] if isinstance(value, list) else value for value in values]
                columns[name + suffix] = values
        names = {"theta": "subscore", "se": "subscore_se"}
        if self._subscore_scale:
            names |= {"scale_score": "subscore_scale", "scale_se": "subscore_scale_se"}
        for area in self._areas:
            rows = [row.get("subscores", {}).get(area, {}) for row in reported]
            columns |= {f"{stem}_{area}": [r.get(key) for r in rows] for key, stem in names.items()}
        return columns
