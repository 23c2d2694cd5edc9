"""The [ability] section of the model file."""

from __future__ import annotations

from typing import Annotated, Literal

import numpy as np
from pydantic import field_validator

from shadowcat.errors import InputError, counted
from shadowcat.irt.priors import Prior
from shadowcat.section import Keyword, Listed, Numbers, Section

Method = Literal["eap", "map", "ml", "wle"]


class AbilitySettings(Section):
    prior_mean: Numbers = (0.0,)
    prior_covariance: Annotated[tuple[Numbers, ...], Listed] = ((1.0,),)
    interim: Annotated[Method | None, Keyword] = None
    final: Annotated[Method | None, Keyword] = None
    grid: tuple[float, float, int] | None = None
    final_prior: Annotated[Literal["population", "examinee"], Keyword] = "population"

    @field_validator("grid")
    @classmethod
    def _check_grid(cls, grid: tuple[float, float, int] | None) -> object:
        if grid and not (grid[0] < grid[1] and 3 <= grid[2] <= 2001):
            raise ValueError("must be [lowest, highest, points], with 3 to 2001 points")
        return grid

    def prior(self, dimensions: int) -> Prior:
        """The population's prior for a pool with this many dimensions."""
        if len(self.prior_mean) not in (1, dimensions):
            raise InputError(
                f"ability.prior_mean has {len(self.prior_mean)} numbers, and the pool"
                f" {counted(dimensions, 'dimension')}",
                "give one number a dimension",
            )
        if len({len(row) for row in self.prior_covariance}) != 1:
            raise InputError(
                "the rows of ability.prior_covariance differ in length", "give a square matrix"
            )
        covariance = np.array(self.prior_covariance).squeeze()
        return Prior(np.broadcast_to(self.prior_mean, dimensions), covariance)
