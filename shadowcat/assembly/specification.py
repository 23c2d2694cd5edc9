"""The objectives that `assembly.objective` names, built from the settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.arrays import Floats, Ints
from shadowcat.assembly.objectives import Objective, Variance, least_miss, worst_total
from shadowcat.assembly.settings import AssemblySettings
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


def line_through_mean(prior: Prior, steps: Floats) -> Floats:
    """Points × dimensions: `steps` prior deviations from the prior's mean, on every dimension."""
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
    module_theta: Floats | None = None
    """For a module of a panel, the abilities of those whom it should serve."""

    @cached_property
    def goal(self) -> str:
        """The name of the objective."""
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
        if len(self.pool.dimensions) > 1:
            return "a-optimal"
        # At a single ability, raising the worst form's information is what makes the forms alike.
        if settings.weights or len(settings.theta or ()) == 1:
            return "information"
        if self.module_theta is not None:
            return "maximin"
        return "parallel" if settings.forms > 1 else "information"

    @property
    def gap(self) -> float:
        return _GOALS[self.goal].gap if self.settings.gap is None else self.settings.gap

    @cached_property
    def prior(self) -> Prior:
        return self.adaptive.ability.prior(len(self.pool.dimensions))

    @cached_property
    def theta(self) -> Floats:
        """Abilities × dimensions: those given, or else the objective's own."""
        if self.settings.theta:
            return abilities(self.pool, self.settings.theta, "assembly.theta")
        has_target = self.goal in ("target", "expected-score") or self.settings.target
        if has_target and not self.settings.attribute:
            raise InputError(
                "assembly.theta does not say at which abilities the target applies",
                "give one ability for each value of assembly.target, such as theta = [-1, 0, 1]",
            )
        if self.module_theta is not None and self.goal != "reference":
            return self.module_theta
        return line_through_mean(self.prior, np.array(_GOALS[self.goal].steps))

    @cached_property
    def reference(self) -> Ints:
        return named_items(self.pool, self.settings.reference, "assembly.reference")

    @property
    def curves(self) -> tuple[str, ...]:
        """The curves that the objective is about."""
        if self.goal in ("reference", "parallel"):
            return tuple(dict.fromkeys(self.settings.match))
        return ("expected-score",) if self.goal == "expected-score" else ("information",)

    def curve(self, name: str, theta: Floats | None = None) -> Floats:
        """Items × abilities."""
        bank = self.pool.bank
        measure = bank.information if name == "information" else bank.expected_scores
        return measure(self.theta if theta is None else theta).T

    @cached_property
    def attributes(self) -> Floats:
        """Items × the attributes named."""
        problems = Problems()
        columns = []
        for name in self.settings.attribute:
            with problems.gather("assembly.attribute"):
                columns.append(Context.of(self.pool).values(name, np.arange(len(self.pool))))
        problems.raise_any()
        return np.column_stack(columns)

    @cached_property
    def quantities(self) -> dict[str, Floats]:
        """Each item's share of the totals that the objective is about, by their names in tables."""
        if self.settings.attribute:
            names = [f"total_{name}" for name in self.settings.attribute]
            return dict(zip(names, self.attributes.T, strict=True))
        if self.pool.parameters is None:
            return {}
        return {
            f"{curve.replace('-', '_')}_at_{'/'.join(f'{x:g}' for x in point)}": values
            for curve in self.curves
            for point, values in zip(self.theta, self.curve(curve).T, strict=True)
        }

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
        problems = Problems()
        for key in _GOALS[self.goal].needs:
            if not getattr(self.settings, key):
                problems.add(f"the objective {self.goal} needs assembly.{key}", "set it")
        if "attribute" in self.ignored:
            problems.add(
                f"the objective {self.goal} has no use for assembly.attribute",
                "set assembly.objective to minimise, maximise or target",
            )
        problems.raise_any()
        return _GOALS[self.goal].build(self)

    @property
    def ignored(self) -> list[str]:
        """Settings that were given, and that the objective has no use for."""
        used = _GOALS[self.goal].needs + _GOALS[self.goal].takes
        return [key for key in _OPTIONAL if getattr(self.settings, key) and key not in used]


def _information(spec: Specification) -> Objective:
    curve = spec.curve("information")
    summed = curve @ spec.numbers("weights", curve.shape[1])
    return worst_total("information", summed[:, None])


def _maximin(spec: Specification) -> Objective:
    curve = spec.curve("information")
    shape = spec.numbers("target", curve.shape[1], positive=True)
    label = "least information" + (" relative to the shape" if spec.settings.target else "")
    return worst_total(label, curve / shape)


def _target(spec: Specification) -> Objective:
    features = spec.attributes if spec.settings.attribute else spec.curve(spec.curves[0])
    weights, target = (spec.numbers(key, features.shape[1]) for key in ("weights", "target"))
    return least_miss("largest miss", features, target, weights)


def _reference(spec: Specification) -> Objective:
    weights = np.tile(spec.numbers("weights", len(spec.theta)), len(spec.curves))
    features = np.hstack([spec.curve(name) for name in spec.curves])
    return least_miss("largest miss", features, features[spec.reference].sum(axis=0), weights)


def _attribute_total(spec: Specification) -> Objective:
    summed = spec.attributes @ spec.numbers("weights", len(spec.settings.attribute))
    label = f"total {listing(spec.settings.attribute)}"
    return worst_total(label, summed[:, None], maximised=spec.goal == "maximise")


def _best_curves(spec: Specification) -> Objective:
    """What parallel forms choose their curves by. Abilities without an objective ask for the
    most information there, however many the forms.
    """
    only_theta = spec.settings.theta and not spec.settings.objective
    return _information(spec) if only_theta else _population_variance(spec)


def _population_variance(spec: Specification) -> Objective:
    """The population's mean error variance."""
    apart = spec.theta - spec.prior.mean
    distances = (apart @ spec.prior.precision * apart).sum(axis=1)
    return _variance(spec, np.exp((distances.min() - distances) / 2))


def _variance(spec: Specification, weights: Floats | None = None) -> Objective:
    weights = spec.numbers("weights", len(spec.theta)) if weights is None else weights
    bank = spec.pool.bank
    outer = bank.slopes[:, :, None] * bank.slopes[:, None, :]
    features = bank.information_weights(spec.theta).T[:, :, None, None] * outer[:, None]
    determinant = spec.goal in ("d-optimal", "ds-optimal")
    return Variance(
        "log determinant of the covariance" if determinant else "error variance",
        features.reshape(len(spec.pool), -1),
        spec.prior.precision * (1 if spec.adaptive.selection.bayesian else 1e-6),
        _contrasts(spec),
        weights / weights.sum(),
        determinant,
        scale=float(determinant),
    )


def _contrasts(spec: Specification) -> Floats:
    pool = spec.pool
    selection = spec.adaptive.selection
    selection.check_aim(spec.goal)
    if spec.goal == "c-optimal":
        return selection.direction(pool)[:, None]
    each = np.eye(len(pool.dimensions))
    return each[:, selection.intended(pool)] if spec.goal in ("as-optimal", "ds-optimal") else each


def _none(spec: Specification) -> Objective:
    return worst_total("soft shortfall", np.zeros((len(spec.pool), 1)), maximised=False)


class _Goal(NamedTuple):
    build: Callable[[Specification], Objective]
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ("theta", "weights")
    """Other settings that it has a use for."""
    steps: tuple[float, ...] = (0,)
    """Its abilities if none are given, in deviations from the prior's mean."""
    gap: float = 0.001


_WHOLE_STEPS = (-2, -1, 0, 1, 2)
_HALF_STEPS = (-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2)
_GOALS = {
    "information": _Goal(_information),
    "parallel": _Goal(_best_curves, takes=("theta",), steps=_HALF_STEPS, gap=0.02),
    "maximin": _Goal(_maximin, takes=("theta", "target"), steps=_WHOLE_STEPS),
    "target": _Goal(_target, ("target",), ("theta", "weights", "attribute")),
    "expected-score": _Goal(_target, ("target",)),
    "reference": _Goal(_reference, ("reference",), steps=_WHOLE_STEPS),
    "minimise": _Goal(_attribute_total, ("attribute",), ("weights",)),
    "maximise": _Goal(_attribute_total, ("attribute",), ("weights",)),
    "none": _Goal(_none, takes=()),
} | dict.fromkeys(
    ["a-optimal", "as-optimal", "d-optimal", "ds-optimal", "c-optimal"], _Goal(_variance)
)
