"""What becomes of an adaptive test's settings when the model delivers another kind of test.

They are set aside and not refused, so that one model can be compared under every kind.
"""

from typing import Any

from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.errors import listing

_LINEAR_GAP = 0.25
"""A linear form is solved for random gains, so one that is merely near the best is as good."""

_CAPPING = ("none", "eligibility", "sympson-hetter", "restricted")
"""The methods of exposure control that hold for a test shown whole."""
_ONLY_ADAPTIVE = {
    "selection": "criterion start rotate refresh refresh_change",
    "exposure": "segments position_rates candidates strata acceleration",
    "stop": "se composite_se se_change classify confidence indifference alpha beta rule",
    "solver": "gap",
}
_NOT_FOR_FIXED = {
    "selection": "first_items",
    "exposure": "max_overlap rate_column parameters",
    "time": "pace risk",
}


def _set_aside(settings: AdaptiveSettings) -> list[tuple[str, str]]:
    """The section and the key of each setting that was given, and that this kind has no use for."""
    delivery = settings.delivery
    tables = [_ONLY_ADAPTIVE] * (delivery.kind != "adaptive") + [_NOT_FOR_FIXED] * delivery.is_fixed
    return [
        (section, key)
        for table in tables
        for section, keys in table.items()
        for key in keys.split()
        if key in getattr(settings, section).model_fields_set
    ]


def as_delivered(settings: AdaptiveSettings) -> AdaptiveSettings:
    """The settings that are in force. Forms, and a panel's modules, are shown whole."""
    delivery = settings.delivery
    if delivery.kind == "adaptive":
        return settings
    methods = tuple(each for each in settings.exposure.method if each in _CAPPING)
    imposed: dict[str, dict[str, Any]] = {
        "selection": {"criterion": "random", "refresh": "never"},
        "exposure": {"method": ("none",) if delivery.is_fixed else methods or ("restricted",)},
        "stop": {},
        "solver": {"gap": _LINEAR_GAP},
        "time": {"pace": False} if delivery.is_fixed and settings.time.limit else {},
        "delivery": {"together": True},
    }
    dropped = _set_aside(settings)
    sections = {}
    for name, values in imposed.items():
        section = getattr(settings, name)
        kept = {key for key in section.model_fields_set if (name, key) not in dropped}
        sections[name] = type(section)(**{key: getattr(section, key) for key in kept} | values)
    return settings.model_copy(update=sections)


def unheeded(settings: AdaptiveSettings) -> list[str]:
    """A note on the settings that are set aside, if there are any."""
    names = listing((f"{section}.{key}" for section, key in _set_aside(settings)), 30)
    return [f'With delivery.kind = "{settings.delivery.kind}", these have no effect: {names}.'] * (
        names != ""
    )
