"""The model that delivers what another has assembled."""

from dataclasses import replace
from typing import Any

from shadowcat.model.sources import Sources

_LEFT_OUT = ("rotation.", "delivery.kind", "delivery.forms", "delivery.routing")
_FOLDER = "model/"
"""Where a result folder keeps the model's tables, apart from the results."""


def _settings(sources: Sources) -> dict[str, Any]:
    return {k: value for k, value in sources.resolved.items() if not k.startswith(_LEFT_OUT)}


def delivering(sources: Sources, forms: Any, routing: Any) -> Sources:
    """The sources with these tables of forms and, for panels, of their routing."""
    tables = {"delivery.forms": forms, "delivery.routing": routing}
    return replace(Sources.of(_settings(sources) | tables, sources.folder), rules=sources.rules)


def model_files(sources: Sources, has_routing: bool) -> dict[str, str]:
    """What makes a model of the folder that holds the forms, and is named after that folder.

    There are none if the model has rule objects, which no file can hold.
    """
    if sources.rules:
        return {}
    given = {k: v for k, v in _settings(sources).items() if not callable(v) and k != "name"}
    delivery = {"delivery.kind": "multistage" if has_routing else "forms"}
    delivery["delivery.forms"] = "forms.csv"
    delivery |= {"delivery.routing": "routing.csv"} if has_routing else {}
    return Sources.of(given, sources.folder).files(_FOLDER, delivery)
