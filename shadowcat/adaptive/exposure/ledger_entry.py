"""One session's entries in the ledger: what it has shown, and what it has reserved."""

import numpy as np

from shadowcat.adaptive.exposure.control import ExposureControl
from shadowcat.adaptive.exposure.ledger import NOTHING, WAITING_FOR_NOTHING, Ledger, Reservation
from shadowcat.arrays import Floats


class LedgerEntry:
    """Until its first answer a session is waiting: it claims its first items, and counts none."""

    def __init__(self, exposure: ExposureControl, token: str) -> None:
        self._exposure = exposure
        self.token = token
        self.shown_at = np.zeros(exposure.width)
        """The position, from 1, at which each item and passage was first shown; else 0."""
        self._uncounted: list[int] = []
        self.reservation = WAITING_FOR_NOTHING

    def show(self, column: int, position: int) -> None:
        """Note an item as shown, and its passage the first time."""
        self._uncounted.append(column)
        columns = self._exposure.columns
        if columns.is_item(column):
            self.shown_at[column] = position
            passage = columns.passage_of.item(column)
            if passage >= 0 and not self.shown_at.item(passage):
                self.shown_at[passage] = position
                self._uncounted.append(passage)

    def sit(self, ledger: Ledger) -> None:
        """Count the session among the examinees, at its first answer."""
        self._count(ledger, examinees=1)
        self.reservation = NOTHING
        ledger.stop_waiting(self.token)

    def _count(self, ledger: Ledger, examinees: int = 0) -> None:
        exposure = self._exposure
        if exposure.has_stages:
            shown = {at: self.shown_at.item(at) for at in self._uncounted if at < exposure.width}
            exposure.count_stages(ledger, shown, examinees)
        ledger.count(self._uncounted, examinees)
        self._uncounted.clear()

    def enter(self, ledger: Ledger, plan: Floats | None) -> None:
        """Count what has been shown, and reserve the rest of the planned test."""
        exposure = self._exposure
        if self.reservation.waiting:
            self.reservation = Reservation(exposure.ceiling.entailed(self._uncounted), waiting=True)
        else:
            self._count(ledger)
            if exposure.has_ceiling and plan is not None:
                to_come = plan[: exposure.width] > self.shown_at  # 1 in the plan, and not shown
                self.reservation = Reservation(to_come.nonzero()[0], waiting=False)
        ledger.reserve(self.token, self.reservation)

    def rejoin(self, ledger: Ledger, plan: Floats | None, sat: bool) -> None:
        """Enter a resumed session, which is counted whole if the ledger does not know it."""
        if sat and self.token not in ledger.reservations:
            self._count(ledger, examinees=1)
        elif sat:
            self._uncounted.clear()
        self.reservation = NOTHING if sat else WAITING_FOR_NOTHING
        self.enter(ledger, plan)

    def release(self, ledger: Ledger) -> None:
        ledger.release(self.token)
        self.reservation = NOTHING
