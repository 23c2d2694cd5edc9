"""Withdrawn items, and which tests they are kept out of."""

import time
from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection, select

from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.store.schema import pools, withdrawals
from shadowcat.service.versions import Withdrawals

_WITHDRAWN = select(withdrawals.c.test, withdrawals.c.item)
_POOLS = select(pools.c.test, pools.c.pool)


def _family(test: str, members: Iterable[tuple[str, str]]) -> set[str]:
    pairs = list(members)
    calendars = {test} | {name for name, pool in pairs if pool == test}
    return calendars | {pool for name, pool in pairs if name in calendars}


def family(connection: Connection, test: str) -> set[str]:
    """The names that a withdrawal from this one reaches: a calendar and its pools are one test."""
    return _family(test, connection.execute(_POOLS))


def by_origin(connection: Connection) -> Withdrawals:
    """By the name that each item was withdrawn from."""
    items = defaultdict(set)
    for test, item in connection.execute(_WITHDRAWN):
        items[test].add(item)
    return dict(items)


def in_force(connection: Connection) -> Withdrawals:
    """By every name that each withdrawal reaches."""
    return _reaching(connection, by_origin(connection))


def if_changed(connection: Connection, test: str, items: Iterable[str], undo: bool) -> Withdrawals:
    """What would be `in_force` once these items were withdrawn, or that was undone."""
    made = dict(by_origin(connection))
    if undo:
        for name in family(connection, test) & made.keys():
            made[name] -= set(items)
    else:
        made[test] = {*made.get(test, ()), *items}
    return _reaching(connection, made)


def _reaching(connection: Connection, made: Withdrawals) -> Withdrawals:
    reached = defaultdict[str, set[str]](set)
    members = connection.execute(_POOLS).all() if made else []
    for test, items in made.items():
        for name in _family(test, members):
            reached[name] |= items
    return dict(reached)


def add(connection: Connection, test: str, items: Iterable[str]) -> list[str]:
    """Returns those that had not been withdrawn from this name."""
    if new := sorted(set(items).difference(by_origin(connection).get(test, ()))):
        rows = [{"test": test, "item": item, "withdrawn": time.time()} for item in new]
        connection.execute(withdrawals.insert(), rows)
    return new


def count_answer(connection: Connection, test: str, item: str) -> None:
    """Count an answer to a withdrawn item, which was on a screen by then."""
    update = withdrawals.update().where(_of_item(connection, test, item))
    connection.execute(update.values(answers_since=withdrawals.c.answers_since + 1))


def _of_item(connection: Connection, test: str, item: str) -> ColumnElement[bool]:
    return withdrawals.c.test.in_(family(connection, test)) & (withdrawals.c.item == item)


def copy_to_pools(connection: Connection, test: str) -> None:
    """Copy a calendar's withdrawals to each of its pools, so that they outlast the calendar."""
    reached = in_force(connection)
    for name in family(connection, test) - {test}:
        add(connection, name, reached.get(name, ()))


def remove(connection: Connection, test: str, item: str) -> None:
    """Undo the withdrawal under every name of the family."""
    if not connection.execute(
        withdrawals.delete().where(_of_item(connection, test, item))
    ).rowcount:
        raise Refusal(Code.NOT_FOUND, f"{item!r} is not withdrawn from {test}", "check both names")
