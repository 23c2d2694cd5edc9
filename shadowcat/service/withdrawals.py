"""Withdrawn items: which tests they are kept out of, and what that costs."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set

from sqlalchemy import Connection, select

from shadowcat.errors import listing
from shadowcat.service.refusals import Code, Refusal
from shadowcat.service.schema import pools, withdrawals
from shadowcat.service.versions import Version

Withdrawals = Mapping[str, Set[str]]
"""The items that are kept out of each test."""

_WITHDRAWN = select(withdrawals.c.test, withdrawals.c.item)
_POOLS = select(pools.c.test, pools.c.pool)


def _family(test: str, members: Iterable[tuple[str, str]]) -> set[str]:
    pairs = list(members)
    calendars = {test} | {name for name, pool in pairs if pool == test}
    return calendars | {pool for name, pool in pairs if name in calendars}


def family(connection: Connection, test: str) -> set[str]:
    """The names that a withdrawal from this one reaches: a calendar and its pools are one test."""
    return _family(test, connection.execute(_POOLS))


def as_made(connection: Connection) -> Withdrawals:
    """By the name that each item was withdrawn from."""
    items = defaultdict(set)
    for test, item in connection.execute(_WITHDRAWN):
        items[test].add(item)
    return dict(items)


def in_force(connection: Connection) -> Withdrawals:
    """By every name that each withdrawal reaches."""
    made, reached = as_made(connection), defaultdict[str, set[str]](set)
    members = connection.execute(_POOLS).all() if made else []
    for test, items in made.items():
        for name in _family(test, members):
            reached[name] |= items
    return dict(reached)


def positions(withdrawn: Withdrawals, version: Version, test: str) -> frozenset[int]:
    """Those of a version's items that are kept out of a session begun under the name `test`."""
    items = (item for name in {test, version.test} for item in withdrawn.get(name, ()))
    return frozenset(version.positions[item] for item in items if item in version.positions)


def add(connection: Connection, test: str, items: Iterable[str]) -> None:
    if new := set(items).difference(as_made(connection).get(test, ())):
        rows = [{"test": test, "item": item, "withdrawn": time.time()} for item in sorted(new)]
        connection.execute(withdrawals.insert(), rows)


def hand_down(connection: Connection, test: str) -> None:
    """Before a calendar goes, make what it shares with its pools their own."""
    reached = in_force(connection)
    for name in family(connection, test) - {test}:
        add(connection, name, reached.get(name, ()))


def remove(connection: Connection, test: str, item: str) -> None:
    """Undo the withdrawal under every name of the family."""
    wanted = withdrawals.c.test.in_(family(connection, test)) & (withdrawals.c.item == item)
    if not connection.execute(withdrawals.delete().where(wanted)).rowcount:
        raise Refusal(Code.NOT_FOUND, f"{item!r} is not withdrawn from {test}", "check both names")


def warning(withdrawn: Withdrawals, versions: Iterable[Version]) -> str | None:
    """What new tests of these versions can no longer do."""
    costs = (_cost(version, positions(withdrawn, version, version.test)) for version in versions)
    return " ".join(filter(None, costs)) or None


def _cost(version: Version, withdrawn: frozenset[int]) -> str:
    if not withdrawn:
        return ""
    design = version.model.design
    fallback, sentences = design.fallbacks.at_start(withdrawn), []
    if fallback.chosen is None:
        return (
            f"{version} has too few items left to meet {fallback.missed_rules[0]}, so no session"
            " can start. Undo a withdrawal, or publish a larger pool."
        )
    if lost := design.fallbacks.lost_rules(withdrawn):
        sentences.append(
            f"Without the withdrawn items, {version} can no longer meet"
            f" {listing(lost, 100)}. Its tests keep their length and their result,"
            " and are marked in missed_rules. Publish a model that can do without those items."
        )
    if dropped := [at for at in design.first_items.tolist() if at not in fallback.first_items]:
        names = listing(design.columns.ids[at] for at in dropped)
        sentences.append(
            f"Tests of {version} no longer begin with {names}, which selection.first_items names."
        )
    return " ".join(sentences)
