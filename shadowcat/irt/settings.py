"""The [ability] section of the model file."""

from __future__ import annotations

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PrivateAttr, field_validator

from shadowcat.errors import InputError, counted
from shadowcat.irt.priors import Prior
from shadowcat.section import Keyword, Listed, Numbers, Section, TableOf

Method = Literal["eap", "map", "ml", "wle"]
FinalMethod = Literal["eap", "map", "ml", "wle", "summed-eap"]
GridSetting = tuple[float, float, int]
"""The lowest ability, the highest, and the number of points."""


class AbilitySettings(Section):
    prior_mean: Numbers = (0.0,)
    prior_covariance: Annotated[tuple[Numbers, ...], Listed] = ((1.0,),)
    interim: Annotated[Method | None, Keyword] = None
    final: Annotated[FinalMethod | None, Keyword] = None
    grid: GridSetting | None = None
    final_prior: Annotated[Literal["population", "examinee"], Keyword] = "population"
    prior_table: Annotated[str | None, TableOf("THETA", "WEIGHT", "DENSITY", "SD")] = None
    regression: Annotated[str | None, TableOf("TERM", "COVARIATE", "LEVEL", "ESTIMATE")] = None
    parameter_error: bool = False
    information_discount: float = Field(0.0, ge=0, le=100)
    _from_table: Prior | None = PrivateAttr(None)

    @field_validator("grid")
    @classmethod
    def _check_grid(cls, grid: GridSetting | None) -> object:
        if grid and not (grid[0] < grid[1] and 3 <= grid[2] <= 2001):
            raise ValueError("must be [lowest, highest, points], with 3 to 2001 points")
        return grid

    def with_table(self, prior: Prior) -> AbilitySettings:
        """These settings, with the prior that `prior_table` turned out to hold."""
        if given := sorted(self.model_fields_set & {"prior_mean", "prior_covariance"}):
            raise InputError(f"ability.{given[0]} and ability.prior_table are both set", "keep one")
        settings = self.model_copy()
        settings._from_table = prior
        return settings

    def prior(self, dimensions: int) -> Prior:
        """The population's prior for a pool with this many dimensions."""
        if self._from_table and dimensions > 1:
            raise InputError(
                f"ability.prior_table is for one dimension, and the pool has {dimensions}",
                "give ability.prior_mean and ability.prior_covariance instead",
            )
        if self._from_table:
            return self._from_table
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
