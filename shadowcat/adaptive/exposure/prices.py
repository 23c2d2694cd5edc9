"""Prices on exposure, which hold the overlap between tests to `exposure.max_overlap`.

The overlap is the sum of the items' squared rates of use, over the test's length. So the least
precision is lost for it if each use of an item is charged in proportion to that item's rate. The
factor is steered by the counts alone, and so needs no state of its own.
"""

import math

import numpy as np

from shadowcat.adaptive.exposure.ledger import Ledger, Reservation
from shadowcat.arrays import Floats
from shadowcat.irt.bank import Bank
from shadowcat.irt.belief import Belief
from shadowcat.irt.priors import Prior

_USUAL_PRICE = 0.4
"""Of an item whose rate equals the target, as a share of a good item's gain, before steering."""
_STEERING = 2.0
"""How far the logarithm of all prices moves for a small relative excess of overlap, over √tests.

More would meet the target sooner, but prices that swing cost precision.
"""
_USUAL_TARGET = 0.15
"""Higher targets are met as closely as this one, and lower ones in proportion."""
_MOST_LOWERED, _MOST_RAISED = -8.0, 4.0
_LATE = 0.6
"""How much more a gain counts at the end of a test than at its start."""
_SHARE_OF_BEST = 0.6
"""About what a test's items give, of the information of the pool's best."""


def prices(ledger: Ledger, own: Reservation, items: slice, target: float) -> Floats:
    """The price of each item of the pool, as a share of a good item's gain.

    Tests under way count with all that they have reserved, so a hall is steered as it sits.
    """
    use = ledger.given + ledger.reserved
    earlier, earlier_tests, weight = ledger.earlier or (0.0 * use, 0, 0.0)
    counts = use - (1 - weight) * earlier
    tests = ledger.examinees - (1 - weight) * earlier_tests
    excess = 0.0
    if tests >= 2:
        # Each test shares all its items with itself, and makes no pair.
        shared = counts[items] @ counts[items] - (use - (1 - weight**2) * earlier)[items].sum()
        pairs = tests**2 - (ledger.examinees - (1 - weight**2) * earlier_tests)
        excess = shared / pairs / (counts[items].sum() / tests) - target
    push = _STEERING * math.sqrt(tests) * excess / min(target, _USUAL_TARGET)
    steering = min(max(push * (1 + abs(push)), _MOST_LOWERED), _MOST_RAISED)
    if not own.waiting:
        counts[own.columns] -= 1
    rates = counts[items] / (tests + 1 / target)
    # A hall is opened before anyone has answered, and must not all begin with one item.
    waiting = ledger.waiting[items]
    rates += waiting / (tests + waiting.sum() + 1 / target)
    return _USUAL_PRICE * math.exp(steering) / target * rates


class NetGains:
    """Takes prices off the gains of tests of up to `length` items, for a population's `prior`.

    Prices weigh less late in a test, when the estimate can be trusted. In one dimension they also
    weigh less for an examinee whose final error will be large, since information gains them more.
    """

    def __init__(self, bank: Bank, prior: Prior, length: int) -> None:
        self._length = min(length, len(bank))
        self._usual_information = self._top(bank.information(prior.mean))
        self._usual_precision = self._final_precision(prior.covariance, self._usual_information, 0)

    def __call__(self, gains: Floats, prices: Floats, belief: Belief) -> Floats:
        """The highest price is added to all, which changes no choice, and keeps totals above 0."""
        given = len(belief.items)
        unit = self._top(gains) / (1 + _LATE * (given / self._length - 0.5))
        if len(belief.theta) == 1:
            information = self._top(belief.curves.information(belief.theta))
            precision = self._final_precision(belief.estimate.covariance, information, given)
            # The variance falls by an item's information over the square of the precision.
            ratio = (precision / self._usual_precision) ** 2 * self._usual_information / information
            unit *= min(max(ratio, 0.1), 10.0)
        return gains + unit * (float(prices.max()) - prices)

    def _top(self, gains: Floats) -> float:
        """The mean of a test's worth of the best, from 0 or from the worst if that is less."""
        best = np.partition(gains, -self._length)[-self._length :]
        return float(best.mean() - min(gains.min(), 0)) or 1.0

    def _final_precision(self, covariance: Floats, information: float, given: int) -> float:
        to_come = _SHARE_OF_BEST * information * (self._length - given)
        return 1 / float(covariance.trace()) + to_come
