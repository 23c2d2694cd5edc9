"""The formats of `Session.state()`."""

from typing import Any

from shadowcat.adaptive.stopping import OWN_ENDS
from shadowcat.blueprint.columns import ColumnMap

FORMAT = 3
_COMPLETE = OWN_ENDS | {"time"}
"""The reasons for which a test in format 1 had run to its own end."""


def upgraded(state: dict[str, Any], columns: ColumnMap) -> dict[str, Any]:
    """A state of any format, with all the keys of the latest."""
    if "shown" in state:
        return state
    shown = [*(step[0] for step in state["steps"]), state["item"]][: len(state["closes"])]
    given = sum(columns.is_item(columns.of_item(item)) for item in shown)
    complete = state["reason"] in _COMPLETE and len(state["steps"]) == len(shown)
    return {
        "shown": shown,
        "accommodations": [],
        "corrections": [],
        "unreached": [],
        "token": str(state["seed"]),
        "late": 0,
        "own_end": state["reason"] if complete else None,
        "refreshed_after": given - 1 if state["shadow"] else None,
        "provisional": False,
        "fallback": None,
    } | state
