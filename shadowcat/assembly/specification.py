"""The objectives that `assembly.objective` names, built from the settings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.arrays import Floats, Ints
from shadowcat.assembly.objectives import Objective, Variance, least_of, nearest_to
from shadowcat.assembly.settings import AssemblySettings
from shadowcat.blueprint.conditions import Scope
from shadowcat.blueprint.rules import Context
from shadowcat.errors import InputError, Problems, counted, listing
from shadowcat.irt.pool import Pool
from shadowcat.irt.priors import Prior

_OPTIONAL = ("theta", "target", "weights", "attribute", "reference")


def abilities(pool: Pool, points: Sequence[Sequence[float]], key: str) -> Floats:
    """Points × dimensions. A single number stands for that value on every dimension."""
    size = len(pool.dimensions)
    if wrong := [list(point) for point in points if len(point) not in (1, size)]:
        raise InputError(
            f"{key} holds the point {wrong[0]}, and the pool has {counted(size, 'dimension')}",
            "give each point as one number, or as a list with one number a dimension",
        )
    return np.array([np.broadcast_to(point, size) for point in points], dtype=float)


def along(prior: Prior, steps: Floats) -> Floats:
    """Points × dimensions: so many deviations from the prior's mean, on every dimension."""
    return np.asarray(prior.mean + steps[:, None] * prior.deviations)


def named_items(pool: Pool, ids: Sequence[str], key: str) -> Ints:
    """The positions of the items that a setting lists."""
    problems = Problems()
    with problems.gather(key):
        return pool.positions(dict.fromkeys(ids))
    raise InputError.of(problems.found)


@dataclass(frozen=True, eq=False)
class Specification:
    """What the user asks of the forms, with the defaults that depend on the pool filled in."""

    pool: Pool
    settings: AssemblySettings
    adaptive: AdaptiveSettings

    @cached_property
    def name(self) -> str:
        settings = self.settings
        if settings.objective:
            return settings.objective
        if settings.reference or settings.target:
            return "reference" if settings.reference else "target"
        if settings.attribute:
            raise InputError(
                "assembly.attribute is set, and nothing says what to do with it",
                "set assembly.objective to minimise, maximise or target",
            )
        if self.pool.parameters is None:
            return "none"
        return "a-optimal" if len(self.pool.dimensions) > 1 else "information"

    @property
    def gap(self) -> float:
        return _GOALS[self.name].gap if self.settings.gap is None else self.settings.gap

    @cached_property
    def prior(self) -> Prior:
        return self.adaptive.ability.prior(len(self.pool.dimensions))

    @cached_property
    def theta(self) -> Floats:
        """Abilities × dimensions: those given, or else the objective's own."""
        if self.settings.theta:
            return abilities(self.pool, self.settings.theta, "assembly.theta")
        if self.name in ("target", "expected-score") or self.settings.target:
            raise InputError(
                "assembly.theta does not say at which abilities the target applies",
                "give one ability for each value of assembly.target, such as theta = [-1, 0, 1]",
            )
        return along(self.prior, np.array(_GOALS[self.name].steps))

    @cached_property
    def reference(self) -> Ints:
        return named_items(self.pool, self.settings.reference, "assembly.reference")

    @property
    def curves(self) -> tuple[str, ...]:
        """The curves that the objective is about."""
        if self.name in ("reference", "parallel"):
            return tuple(dict.fromkeys(self.settings.match))
        return ("expected-score",) if self.name == "expected-score" else ("information",)

    def curve(self, name: str, theta: Floats | None = None) -> Floats:
        """Items × abilities."""
        bank = self.pool.bank
        measure = bank.information if name == "information" else bank.expected_scores
        return measure(self.theta if theta is None else theta).T

    @cached_property
    def attributes(self) -> Floats:
        """Items × the attributes named."""
        pool, problems, columns = self.pool, Problems(), []
        context = Context(pool, Scope("item", len(pool), pool.attributes), 0)
        for name in self.settings.attribute:
            with problems.gather("assembly.attribute"):
                columns.append(context.values(name, np.arange(len(pool))))
        problems.raise_any()
        return np.column_stack(columns)

    def numbers(self, key: str, count: int, positive: bool = False) -> Floats:
        """The setting `target` or `weights`, which has a number for each point or attribute."""
        given = np.array(getattr(self.settings, key) or np.ones(count))
        what = "attribute" if self.settings.attribute else "value"
        if len(given) != count:
            source = "assembly.attribute" if self.settings.attribute else "assembly.theta"
            raise InputError(
                f"assembly.{key} has {counted(len(given), 'number')}, and {source} has"
                f" {counted(count, what)}",
                "give one number for each",
            )
        if (positive or key == "weights") and not ((given >= 1e-6) & (given <= 1e6)).all():
            raise InputError(
                f"assembly.{key} is {given.tolist()}", "give numbers from 0.000001 to a million"
            )
        return given.astype(float)

    def objective(self) -> Objective:
        goal, problems = _GOALS[self.name], Problems()
        for key in goal.needs:
            if not getattr(self.settings, key):
                problems.add(f"the objective {self.name} needs assembly.{key}", "set it")
        if "attribute" in self.ignored:
            problems.add(
                f"the objective {self.name} has no use for assembly.attribute",
                "set assembly.objective to minimise, maximise or target",
            )
        problems.raise_any()
        return goal.build(self)

    @property
    def ignored(self) -> list[str]:
        """Settings that were given, and that the objective has no use for."""
        used = _GOALS[self.name].needs + _GOALS[self.name].takes
        return [key for key in _OPTIONAL if getattr(self.settings, key) and key not in used]


def _information(brief: Specification) -> Objective:
    curve = brief.curve("information")
    summed = curve @ brief.numbers("weights", curve.shape[1])
    return least_of("information", summed[:, None])


def _maximin(brief: Specification) -> Objective:
    curve = brief.curve("information")
    shape = brief.numbers("target", curve.shape[1], positive=True)
    label = "least information" + (" relative to the shape" if brief.settings.target else "")
    return least_of(label, curve / shape)


def _target(brief: Specification) -> Objective:
    features = brief.attributes if brief.settings.attribute else brief.curve(brief.curves[0])
    weights, target = (brief.numbers(key, features.shape[1]) for key in ("weights", "target"))
    return nearest_to("largest miss", features, target, weights)


def _reference(brief: Specification) -> Objective:
    weights = np.tile(brief.numbers("weights", len(brief.theta)), len(brief.curves))
    features = np.hstack([brief.curve(name) for name in brief.curves])
    return nearest_to("largest miss", features, features[brief.reference].sum(axis=0), weights)


def _extreme(brief: Specification) -> Objective:
    summed = brief.attributes @ brief.numbers("weights", len(brief.settings.attribute))
    label = f"total {listing(brief.settings.attribute)}"
    return least_of(label, summed[:, None], maximised=brief.name == "maximise")


def _precision(brief: Specification) -> Objective:
    """The population's mean error variance, by which parallel forms choose their curves."""
    apart = brief.theta - brief.prior.mean
    distances = (apart @ brief.prior.precision * apart).sum(axis=1)
    return _variance(brief, np.exp((distances.min() - distances) / 2))


def _criterion(brief: Specification) -> Objective:
    return _variance(brief, brief.numbers("weights", len(brief.theta)))


def _variance(brief: Specification, weights: Floats) -> Objective:
    pool, bank = brief.pool, brief.pool.bank
    outer = bank.slopes[:, :, None] * bank.slopes[:, None, :]
    features = bank.weights(brief.theta).T[:, :, None, None] * outer[:, None]
    determinant = brief.name in ("d-optimal", "ds-optimal")
    return Variance(
        "log determinant of the covariance" if determinant else "error variance",
        features.reshape(len(pool), -1),
        brief.prior.precision * (1 if brief.adaptive.selection.bayesian else 1e-6),
        _contrasts(brief),
        weights / weights.sum(),
        determinant,
        scale=float(determinant),
    )


def _contrasts(brief: Specification) -> Floats:
    pool, selection = brief.pool, brief.adaptive.selection
    selection.check_aim(brief.name)
    if brief.name == "c-optimal":
        return selection.direction(pool)[:, None]
    each = np.eye(len(pool.dimensions))
    return each[:, selection.intended(pool)] if brief.name in ("as-optimal", "ds-optimal") else each


def _none(brief: Specification) -> Objective:
    return least_of("soft shortfall", np.zeros((len(brief.pool), 1)), maximised=False)


class _Goal(NamedTuple):
    build: Callable[[Specification], Objective]
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ("theta", "weights")
    """Other settings that it has a use for."""
    steps: tuple[float, ...] = (0,)
    """Its abilities if none are given, in deviations from the prior's mean."""
    gap: float = 0.001


_WIDE, _CLOSE = (-2, -1, 0, 1, 2), (-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2)
_GOALS = {
    "information": _Goal(_information),
    "parallel": _Goal(_precision, takes=("theta",), steps=_CLOSE, gap=0.02),
    "maximin": _Goal(_maximin, takes=("theta", "target"), steps=_WIDE),
    "target": _Goal(_target, ("target",), ("theta", "weights", "attribute")),
    "expected-score": _Goal(_target, ("target",)),
    "reference": _Goal(_reference, ("reference",), steps=_WIDE),
    "minimise": _Goal(_extreme, ("attribute",), ("weights",)),
    "maximise": _Goal(_extreme, ("attribute",), ("weights",)),
    "none": _Goal(_none, takes=()),
} | dict.fromkeys(
    ["a-optimal", "as-optimal", "d-optimal", "ds-optimal", "c-optimal"], _Goal(_criterion)
)
