"""The progressive method (Revuelta and Ponsoda, 1998)."""

from shadowcat.arrays import Floats
from shadowcat.irt.belief import Belief


def progressive(acceleration: float, gains: Floats, belief: Belief, share_given: float) -> Floats:
    """Chance gives way to the criterion as the test goes on.

    Each item's random part is drawn once for an examinee.
    """
    weight = share_given**acceleration
    mixed: Floats = weight * gains + (1 - weight) * float(gains.max()) * belief.noise
    return mixed
