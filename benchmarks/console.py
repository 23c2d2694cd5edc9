"""The console's pages on loopback, with some sessions stored and then with ten times as many.

    python -m benchmarks.console [--postgresql] [--sessions 10000]

A few sessions of `models/science` are sat, and copied with their answers to make up the number.
200 more stay open, and an item is withdrawn. It takes a few minutes and about 1 GB of disk.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from sqlalchemy import text

from shadowcat.service.console.screen import url
from shadowcat.service.store.database import Database
from shadowcat.service.store.schema import answers, sessions
from tests.support.console import signed_in
from tests.support.paths import MODELS
from tests.support.processes import KEY, Postgres, Server, start_forking
from tests.support.served import withdraw

SAT = 20
OPEN = 200
REPEATS = 31
_COPIES = """
    WITH RECURSIVE copies(n) AS (
        SELECT CAST(:first AS INTEGER) UNION ALL SELECT n + 1 FROM copies WHERE n < :last
    )
    INSERT INTO {table} SELECT {columns} FROM copies, {table} WHERE {table}.{key} IN ({ids})
"""
_CHANGED = {
    "id": "id || '-' || n",
    "session_id": "session_id || '-' || n",
    "examinee": "examinee || '-' || n",
    "started": "started - 600 * n",
}


def copy(address, originals, first, last):
    """Store the copies numbered `first` to `last` of each of the sessions."""
    ids = ", ".join(f"'{session}'" for session in originals)
    with closing(Database(address)) as database:
        for start in range(first, last + 1, 100):
            span = {"first": start, "last": min(start + 99, last)}
            with database.writing() as connection:
                for table, key in [(sessions, "id"), (answers, "session_id")]:
                    columns = ", ".join(_CHANGED.get(c.name, f'"{c.name}"') for c in table.c)
                    query = _COPIES.format(table=table.name, columns=columns, key=key, ids=ids)
                    connection.execute(text(query), span)
        with database.writing() as connection:
            total = {"total": len(originals) * (last + 1)}
            connection.execute(text("UPDATE endings SET sessions = :total"), total)
        if not database.sqlite:  # as autovacuum would have by then
            with database.reading() as connection:
                connection.execute(text("VACUUM ANALYZE"))


def pages(state, item, sitting):
    test = {"test": "science"}
    return {
        "overview": url(),
        "activity": url("test", **test),
        "items": url("items", **test),
        "item, with its preview": url("item", **test, item=item),
        "examinee": url("examinee", examinee="sat-0"),
        "examinee not found": url("examinee", examinee="nobody"),
        "session": url("session", session=state["session"]),
        "score": url("score", session=state["session"], item=item),
        "end, with its preview": url("end", session=sitting["session"]),
        "versions": url("versions", **test),
        "version, with its check": url("version", **test, version=1),
        "calendar": url("calendar", **test),
        "results": url("results", **test),
        "publish": url("publish"),
        "keys": url("keys"),
        "log": url("log"),
        "/operations": "/operations",
    }


def milliseconds(visitor, address):
    began = time.perf_counter()
    visitor.http.get(address, auth=("", KEY)).raise_for_status()
    return 1000 * (time.perf_counter() - began)


def served(stack, folder, address, stored):
    """A signed-in visitor of a server that holds so many sessions, and the pages to ask for."""
    server = Server(folder, address, MODELS / "science", "--monitor-every", 0)
    stack.callback(server.kill)
    sat = [server.finish(server.begin(f"sat-{at}", "science")) for at in range(SAT)]
    sitting = [server.answer(server.begin(test="science")) for _ in range(OPEN)]
    items, state = sat[0]
    withdraw(server, "science", items[1])
    copy(address, [state["session"] for _, state in sat], 1, stored // SAT - 1)
    return signed_in(server), pages(state, items[0], sitting[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--sessions", type=int, default=10_000)
    options = parser.parse_args()
    sizes = options.sessions, 10 * options.sessions
    start_forking()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        addresses = [str(folder / f"{size}.db") for size in sizes]
        if options.postgresql:
            cluster = Postgres()
            stack.callback(cluster.remove)
            addresses = [cluster.new_database() for _ in sizes]
        servers = [served(stack, folder, *each) for each in zip(addresses, sizes, strict=True)]
        print(f"{'Median ms, with sessions':26}{sizes[0]:>9,}{sizes[1]:>9,}")
        # The two take turns, so that other work on the machine falls on both alike.
        for name in servers[0][1]:
            pairs = [
                [milliseconds(visitor, asked[name]) for visitor, asked in servers]
                for _ in range(REPEATS)
            ]
            few, many = map(statistics.median, zip(*pairs, strict=True))
            print(f"{name:26}{few:9.1f}{many:9.1f}", flush=True)


if __name__ == "__main__":
    main()
