"""Sympson and Hetter's (1985) control parameters, fitted by simulation."""

from shadowcat.adaptive.design import Design
from shadowcat.arrays import Floats
from shadowcat.simulation import runner
from shadowcat.simulation.people import draw_people

_EXAMINEES = 1500
"""For each segment of ability, up to four."""


def fit_probabilities(design: Design) -> Floats:
    """Sympson and Hetter's update, made after every simulated examinee and not after a round.

    That is the eligibility lottery, whose probabilities settle at the same fixed point.
    """
    blueprint, settings = design.stated
    exposure = settings.exposure
    methods = tuple("eligibility" if m == "sympson-hetter" else m for m in exposure.method)
    lottery = exposure.model_copy(update={"method": methods, "ceiling": False})
    learning = Design(blueprint, settings.model_copy(update={"exposure": lottery}))
    count = _EXAMINEES * min(learning.exposure.segments, 4)
    people = draw_people(learning.scorer.prior, count, seed=0)
    ledger = learning.exposure.new_ledger()
    runner.run_batches(learning, ledger, people, seed=0, workers=1)
    return learning.exposure.probabilities(ledger)
