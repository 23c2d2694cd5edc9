"""What is to be assembled: the parts of one set, each with its rules and its objective."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.assembly.routing import check_routing
from shadowcat.assembly.rulebook import Rulebook
from shadowcat.assembly.settings import AssemblySettings, ObjectiveSettings, PartSettings
from shadowcat.assembly.specification import Specification
from shadowcat.assembly.stages import Stages
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.diagnosis.implied_length import with_implied_length
from shadowcat.errors import InputError, Problems, listing

_SHORTFALL_GAP = 0.01


class Plan(NamedTuple):
    """What is asked of one part. Plain forms are a single part, with no name."""

    name: str
    blueprint: Blueprint
    spec: Specification


@dataclass(frozen=True, eq=False)
class PartLayout:
    spec: Specification
    """What [assembly] itself says."""
    plans: tuple[Plan, ...]
    stages: Stages | None = None
    """If the parts are the modules of a panel."""
    of_paths: Blueprint | None = None
    """What every path must meet."""
    of_each_path: Sequence[Blueprint] = ()
    """The same with each path's own rules. Paths with the same rules share a blueprint."""

    @classmethod
    def of(
        cls,
        blueprint: Blueprint,
        rulebook: Rulebook,
        settings: AssemblySettings,
        adaptive: AdaptiveSettings,
    ) -> PartLayout:
        spec = Specification(blueprint.pool, settings, adaptive)
        stages = _stages(spec)
        if not settings.part:
            return cls(spec, (Plan("", blueprint, spec),))
        problems = Problems()
        plans = []
        for number, part in enumerate(settings.part):
            with problems.gather(f"part {part.name}"):
                own = replace(spec, settings=_settings_of(part, settings))
                if stages:
                    theta = stages.abilities(number, spec.prior, settings.routing.shares)
                    own = replace(own, module_theta=theta)
                own.objective()  # so that what is wrong with it is reported with the part's name
                plans.append(Plan(part.name, _bounded(rulebook.of_part(part), own), own))
        problems.raise_any()
        if not stages:
            return cls(spec, tuple(plans))
        paths = [[stages.names[module] for module in path] for path in stages.paths]
        return cls(spec, tuple(plans), stages, rulebook.of_paths(), rulebook.of_each_path(paths))

    @property
    def is_comparable(self) -> bool:
        """Whether the parts' objectives can be compared as they are.

        That is usual for parts of one length that all ask for `maximin`.
        """
        one_length = len({plan.blueprint.lengths for plan in self.plans}) == 1
        all_maximin = all(plan.spec.settings.objective == "maximin" for plan in self.plans)
        return len(self.plans) == 1 or (one_length and all_maximin)

    @property
    def notes(self) -> list[str]:
        """What looks odd in the rules of any part or path, or in the modules' aims."""
        blueprints = [*(plan.blueprint for plan in self.plans), *filter(None, [self.of_paths])]
        blueprints += self.of_each_path
        notes = list(dict.fromkeys(note for each in blueprints for note in each.notes))
        for stage in self.stages.members if self.stages else ():
            plans = [self.plans[module] for module in stage]
            aims = {(p.spec.settings.theta, p.spec.settings.target) for p in plans}
            if len(plans) > len(aims) == 1 and plans[0].spec.settings.theta:
                notes.append(
                    f"The modules {listing(plan.name for plan in plans)} all aim at the same"
                    " abilities. Give each its own theta, or take theta out of [assembly]."
                )
        return notes

    @property
    def gap(self) -> float:
        gap = max(plan.spec.gap for plan in self.plans)
        is_settled = self.is_comparable or self.spec.settings.gap is not None
        return gap if is_settled else max(gap, _SHORTFALL_GAP)


def _stages(spec: Specification) -> Stages | None:
    settings = spec.settings
    if not any(part.stage for part in settings.part):
        if settings.routing.model_fields_set or any(p.next or p.score_cuts for p in settings.part):
            cause = "assembly.routing, next and score_cuts are for panels, and no part has a stage"
            raise InputError(cause, "give each [[assembly.part]] its stage, or take them out")
        return None
    if spec.pool.parameters is None or len(spec.pool.dimensions) > 1:
        cause = "routing through a panel needs item parameters, in one dimension"
        raise InputError(cause, "leave out stage, to assemble the parts as separate forms")
    stages = Stages(settings.part)
    check_routing(settings, stages)
    for cuts in filter(None, settings.routing.cuts):
        spec.prior.require_abilities(np.array(cuts), "assembly.routing.cuts")
    return stages


def _settings_of(part: PartSettings, shared: AssemblySettings) -> AssemblySettings:
    """Those of [assembly], with the part's in their place. Another objective keeps only `theta`."""
    own = {
        key: getattr(part, key)
        for key in ObjectiveSettings.model_fields
        if key in part.model_fields_set
    }
    if part.objective and part.objective != shared.objective and shared.objective:
        own = ObjectiveSettings().model_dump(exclude={"theta"}) | own
    return shared.model_copy(update=own)


def _bounded(blueprint: Blueprint, spec: Specification) -> Blueprint:
    if not blueprint.has_length:
        blueprint = with_implied_length(blueprint)
    if not (blueprint.has_length or (spec.settings.attribute and spec.settings.target)):
        raise InputError("it has no length", "give it one, such as length = 10")
    return blueprint
