"""What a Sum or an Average may add up besides columns: the items' curves at some ability."""

import re

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.errors import InputError
from shadowcat.irt.pool import Pool
from shadowcat.irt.priors import FARTHEST

_CALL = re.compile(r"(information|expected[ _.-]?score)\s*\((.*)", re.IGNORECASE | re.DOTALL)
_ABILITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*\)")


def curve_at(text: str, pool: Pool, unit: str) -> Floats | None:
    """Each item's value, if the text is like information(0.5) or expected_score(-1)."""
    if not (call := _CALL.fullmatch(text.strip())):
        return None
    name = call[1].lower()
    ability = _ABILITY.fullmatch(call[2].replace("−", "-"))
    if not ability or abs(float(ability[1])) > FARTHEST:
        raise InputError(
            f"{name} needs one ability, from {-FARTHEST:g} to {FARTHEST:g}",
            f"write it like {name}(-0.5), with a decimal point",
        )
    if unit != "item":
        raise InputError(f"only items have {name}", "make it a rule about items")
    if pool.parameters is None or len(pool.dimensions) > 1:
        cause = f"a rule on {name} needs item parameters, in one dimension"
        raise InputError(cause, "add up a column of your own instead")
    curve = pool.bank.information if name == "information" else pool.bank.expected_scores
    return np.asarray(curve(np.array([[float(ability[1])]]))[0])
