"""Shadow-test adaptive testing and automated test assembly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shadowcat.adaptive.session import Session as Session
    from shadowcat.blueprint.rules import *  # noqa: F403
    from shadowcat.errors import *  # noqa: F403
    from shadowcat.irt.priors import Mixture as Mixture
    from shadowcat.irt.priors import Prior as Prior
    from shadowcat.model.calibrate import calibrate as calibrate
    from shadowcat.model.core import Model as Model
    from shadowcat.model.core import load as load
    from shadowcat.report.saving import save as save

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "model.core": "load Model",
    "report.saving": "save",
    "adaptive.session": "Session",
    "irt.priors": "Mixture Prior",
    "model.calibrate": "calibrate",
    "blueprint.rules": "AllOrNone Average Count Enemies Exclude Include Order PerStimulus Share"
    " Linear Sum",
    "errors": "InfeasibleError InputError ScoringError ShadowcatError SolverError TimeLimitError",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'shadowcat' has no attribute {name!r}")
    return getattr(import_module(f"shadowcat.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
