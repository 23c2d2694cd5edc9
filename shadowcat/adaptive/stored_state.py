"""The formats of `Session.state()`."""

from typing import Any

from shadowcat.blueprint.columns import ColumnMap

FORMAT = 2
_COMPLETE = {"length", "precision", "classified", "rule", "blueprint", "exposure", "pace", "time"}
"""The reasons for which a test in format 1 had run to its own end."""


def upgraded(state: dict[str, Any], columns: ColumnMap) -> dict[str, Any]:
    """A state of format 1 or 2, with all the keys of format 2."""
    if "own_end" in state:
        return state
    shown = [*(step[0] for step in state["steps"]), state["item"]][: len(state["closes"])]
    given = sum(columns.is_item(columns.of_item(item)) for item in shown)
    complete = state["reason"] in _COMPLETE and len(state["steps"]) == len(shown)
    return {
        "token": str(state["seed"]),
        "late": False,
        "own_end": state["reason"] if complete else None,
        "refreshed_after": given - 1 if state["shadow"] else None,
        "provisional": False,
        "fallback": None,
    } | state
