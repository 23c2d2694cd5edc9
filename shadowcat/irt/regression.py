"""A latent regression: each examinee's prior, from what is known of them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from shadowcat.arrays import Floats
from shadowcat.errors import InputError, Problems, nearest, suggest
from shadowcat.irt.attributes import column_key, number_text
from shadowcat.irt.priors import Prior

_FARTHEST = 10
"""In the population's deviations. A prior further off comes from a code such as 999."""


def covariate_key(name: object) -> str:
    """Covariates match whatever their case and punctuation."""
    return column_key(str(name)).replace(".", "_")


def level_key(level: object) -> str:
    """Levels match whatever their case, and 5 matches 5.0."""
    text = str(level).strip()
    try:
        return number_text(float(text))
    except ValueError:
        return text.casefold()


@dataclass(frozen=True, eq=False)
class Regression:
    """Ability is normal about the intercept plus each covariate's effect, a vector each."""

    intercept: Floats
    slopes: Mapping[str, Floats]
    """By numeric covariate."""
    levels: Mapping[str, Mapping[str, Floats]]
    """By categorical covariate, then by `level_key`."""
    covariance: Floats

    @property
    def names(self) -> list[str]:
        return [*self.slopes, *self.levels]

    def check_names(self, given: Iterable[str]) -> None:
        """Other names are ignored, but a misspelt covariate must not pass for a missing one."""
        spare = {covariate_key(name): name for name in given}
        absent = [name for name in self.names if spare.pop(covariate_key(name), None) is None]
        for name in absent:
            if near := nearest(name, map(str, spare.values()), cutoff=0.85):
                raise InputError(f"the covariate {near!r} is not known", suggest(near, [name]))

    def prior(self, covariates: Mapping[str, Any], population: Prior) -> Prior | None:
        """None if a covariate is missing: absent, None, NaN or blank."""
        values = {covariate_key(name): value for name, value in covariates.items()}
        mean = self.intercept
        problems = Problems()
        complete = True
        for name in self.names:
            value = values.get(covariate_key(name))
            if value is None or level_key(value) in ("", "nan", "<na>"):
                complete = False
                continue
            with problems.gather():
                mean = mean + self._effect(name, value)
        problems.raise_any()
        if not complete:
            return None
        if not (abs(mean - population.mean) <= _FARTHEST * population.deviations).all():
            raise InputError(
                f"the covariates predict an ability of {mean.round(1).squeeze().tolist()}, far"
                " outside the population",
                "check their units, and leave a missing one blank",
            )
        return Prior(mean, self.covariance)

    def _effect(self, name: str, value: Any) -> Floats:
        if name in self.levels:
            effects = self.levels[name]
            if (key := level_key(value)) not in effects:
                cause = f"the covariate {name} has no level {key[:40]!r}"
                raise InputError(cause, suggest(key, effects))
            return effects[key]
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.inf
        if not abs(number) < 1e100:
            raise InputError(f"the covariate {name} is {str(value)[:40]!r}", "give a number")
        return self.slopes[name] * number
