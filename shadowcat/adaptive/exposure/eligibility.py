"""Which items one examinee is eligible for, as penalties on those that their test should avoid."""

import base64
from typing import NamedTuple

import numpy as np

from shadowcat.adaptive.exposure.control import Contexts, ExposureControl
from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.exposure.ledger_entry import LedgerEntry
from shadowcat.adaptive.exposure.prices import prices
from shadowcat.arrays import Bools, Floats
from shadowcat.irt.belief import Belief

_CEILING_OVER_KEPT = 16
"""A test takes this many items that are kept for others before it takes one at the ceiling."""
_SEEN_OVER_CEILING = 64
"""And this many at the ceiling before it takes one that the examinee has seen."""


class Exclusions(NamedTuple):
    """The columns that one examinee should not be given."""

    items: Bools
    enemies: Bools
    """Of those items, if the examinee has seen them."""


class Penalties(NamedTuple):
    """What a test should avoid, as a whole-number weight for each column."""

    weights: Floats
    kept: float
    """The least weight of what is kept for waiting sessions."""
    ceiling: float
    """The least weight of what is at the ceiling, or was seen before."""
    provisional: bool
    """Whether they hold only until the first answer, to spread waiting sessions' first items."""
    prices: Floats | None = None
    """Of each item's use, if overlap is limited. These are weighed against the gains."""


class Eligibility:
    """`direction` makes one number of an ability, by which its segment is found."""

    def __init__(
        self,
        exposure: ExposureControl,
        entry: LedgerEntry,
        direction: Floats,
        exclusions: Exclusions | None,
    ) -> None:
        self._exposure = exposure
        self._entry = entry
        self._direction = direction
        self._exclusions = exclusions
        self._losers = np.zeros(exposure.drawn.shape, dtype=bool)
        """Contexts × columns: what has lost this examinee's lottery."""
        self._contexts: Contexts | None = None
        """Those that the test was in when its penalties were last worked out."""

    def draw(self, ledger: Ledger, rng: np.random.Generator) -> None:
        self._losers = self._exposure.draw(ledger, rng)

    @property
    def lottery(self) -> str:
        """The outcome of the draw, as text."""
        return base64.b64encode(np.packbits(self._losers).tobytes()).decode()

    @lottery.setter
    def lottery(self, text: str) -> None:
        bits = np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8))
        self._losers = bits[: self._losers.size].reshape(self._losers.shape).astype(bool)

    def new_penalties(self, ledger: Ledger, belief: Belief) -> Penalties | None:
        """None unless others have moved the counts, or the test has entered another context."""
        exposure, last = self._exposure, self._contexts
        if not (exposure.active or self._exclusions):
            return None
        if last is None or exposure.has_contexts:
            self._contexts = exposure.contexts(self._ability(belief), len(belief.items) + 1)
        others_moved = exposure.has_ceiling and ledger.last_mover != self._entry.token
        assert self._contexts
        changed = others_moved or self._contexts != last
        return self._penalties(ledger, self._contexts) if changed else None

    def _penalties(self, ledger: Ledger, contexts: Contexts) -> Penalties:
        """From least to most: losing the lottery, being an enemy of what was seen, being kept for
        waiting sessions or for later positions, the ceiling, and having been seen.
        """
        exposure, reservation = self._exposure, self._entry.reservation
        weights = np.zeros(len(exposure.columns))
        operational = weights[exposure.columns.operational]  # a view
        operational += exposure.losing(self._losers, contexts)
        # More than a whole test of lottery losers, each item with a passage of its own.
        kept_weight = 2.0 * exposure.longest_test + 1
        if self._exclusions and self._exclusions.enemies.any():
            weights[self._exclusions.enemies] = 2
            kept_weight *= 2
        ceiling_weight = kept_weight
        crowding = 0.0
        if exposure.has_ceiling:
            near, full, kept = exposure.ceiling.pressure(ledger, reservation)
            crowding = kept.max(initial=0)
            ceiling_weight *= _CEILING_OVER_KEPT * (crowding + exposure.has_stages) or 1
            if exposure.has_stages:
                too_early = exposure.too_early(ledger, contexts, reservation.waiting)
                operational += kept_weight * too_early
            weights[near] = np.where(
                full, ceiling_weight * full, weights[near] + kept_weight * kept
            )
        if self._exclusions:
            weights[self._exclusions.items] += ceiling_weight * _SEEN_OVER_CEILING
        operational[self._entry.shown_at > 0] = 0
        provisional = reservation.waiting and bool(crowding)
        target = exposure.settings.overlap_target
        charges = prices(ledger, reservation, exposure.columns.items, target) if target else None
        return Penalties(operational, kept_weight, ceiling_weight, provisional, charges)

    def learn(self, ledger: Ledger, belief: Belief) -> None:
        """Let later examinees' lotteries learn from this test, if it was sat."""
        if self._exposure.active and not self._entry.reservation.waiting:
            self._exposure.learn(ledger, self._losers, self._entry.shown_at, self._ability(belief))

    def _ability(self, belief: Belief) -> tuple[float, float]:
        """The estimate and its error, which matter only where the scale is cut into segments."""
        return belief.estimate.composite(self._direction) if self._exposure.segments > 1 else (0, 0)
