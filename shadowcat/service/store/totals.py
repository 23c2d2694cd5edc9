"""How many sessions each test has had, at a cost that does not grow with them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, func, literal, select

from shadowcat.adaptive.scoring import OPEN
from shadowcat.service.store.schema import endings, sessions
from shadowcat.service.store.session_rows import SessionRow

_ADD = (
    endings.update()
    .where(endings.c.test == bindparam("of_test"), endings.c.reason == bindparam("for_reason"))
    .values(
        sessions=endings.c.sessions + bindparam("more"),
        timeouts=endings.c.timeouts + bindparam("more_timeouts"),
    )
)
_OPEN = (
    select(sessions.c.test, literal(OPEN), func.count(), func.sum(sessions.c.timeouts))
    .where(sessions.c.reason.is_(None))
    .group_by(sessions.c.test)
)


@dataclass
class SessionTotals:
    reasons: Counter[str] = field(default_factory=Counter)
    """How many sessions have ended for each reason, or are open."""
    timeouts: int = 0
    """Their steps that reached solver.time_limit."""


def count_ended(connection: Connection, rows: Iterable[SessionRow]) -> None:
    """Add sessions that have just ended. A session ends once, and keeps its reason."""
    timeouts = defaultdict(list)
    for row in rows:
        timeouts[row.test, row.reason].append(row.timeouts)
    for (test, reason), each in timeouts.items():
        more = {"more": len(each), "more_timeouts": sum(each)}
        if not connection.execute(_ADD, {"of_test": test, "for_reason": reason, **more}).rowcount:
            connection.execute(endings.insert().values((test, reason, len(each), sum(each))))


def by_test(connection: Connection) -> defaultdict[str, SessionTotals]:
    """By the name under which the sessions began."""
    totals = defaultdict[str, SessionTotals](SessionTotals)
    for test, reason, count, timeouts in connection.execute(select(endings).union_all(_OPEN)):
        totals[test].reasons[reason] += count
        totals[test].timeouts += timeouts
    return totals
