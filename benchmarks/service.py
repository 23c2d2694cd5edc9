"""The service under load on loopback, beside a bare endpoint that makes one durable write.

    python -m benchmarks.service [speed] [memory] [platform] [--postgresql | --database URL]
    python -m benchmarks.service beside --checkout FOLDER

`speed` takes about a minute. `memory` opens 10,000 sessions and then stores 200,000 answers, which
takes several. The database is a SQLite file. `--postgresql` starts a cluster of its own instead,
and a URL must name an empty PostgreSQL database. `beside` takes turns with the service of another
checkout, such as the last release's, in place of the bare endpoint. `platform` takes turns between
the service's own requests and those of the 1EdTech interface. `--model` names another model.
"""

import argparse
import asyncio
import itertools
import os
import random
import re
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import aiohttp
import numpy as np
import psutil
import uvloop

from tests.support import platform

EXAMINEES = 200
KEY = secrets.token_urlsafe()
NUMBERS = itertools.count()


def serve_bare(address):
    """FastAPI, uvicorn and SQLAlchemy as the service has them, inserting one row a request."""
    from fastapi import FastAPI
    from sqlalchemy import Column, Integer, MetaData, Table, Text

    from shadowcat.service.http import server
    from shadowcat.service.messages import Answer
    from shadowcat.service.store.database import Database

    app, database = FastAPI(), Database(address)
    table = Table("bare", MetaData(), Column("item", Text), Column("score", Integer))
    insert = table.insert()
    with database.writing() as connection:
        table.create(connection, checkfirst=True)
    # SQLite's writers must queue. PostgreSQL's need not, so there the insert commits by itself.
    connect = database.writing if database.sqlite else database.reading

    @app.post("/v1/sessions/{session}/answers")
    def answer(session: str, body: Answer) -> dict[str, str | bool]:
        with connect() as connection:
            connection.execute(insert, {"item": body.item, "score": body.score})
        return {"session": session, "item": body.item, "done": False}

    listener = server.listen("127.0.0.1", 0)
    server.run(app, listener, lambda: print(server.url_of(listener), flush=True))


@contextmanager
def running(*arguments, checkout=None):
    command, environment = [sys.executable, "-m", *arguments], {"SHADOWCAT_API_KEY": KEY}
    with subprocess.Popen(
        command, cwd=checkout, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            found = filter(None, (re.search(r"http://\S+", line) for line in process.stdout))
            yield next(found)[0], psutil.Process(process.pid)
        finally:
            process.terminate()
            process.communicate()


class Hall:
    """Seats, each taken by one examinee after another. Without a test they only ever answer."""

    def __init__(self, http, test):
        self.http, self.test = http, test
        self.seats = [{"session": "s", "item": "i", "done": bool(test)}] * EXAMINEES

    async def post(self, path, body):
        async with self.http.post(path, json=body, raise_for_status=True) as reply:
            return await reply.json()

    async def start(self):
        body = {"examinee": f"generated-{next(NUMBERS)}"}
        return await self.post(f"/v1/tests/{self.test}/sessions", body)

    async def answer(self, seat):
        """Returns when the answer was stored. A finished examinee's successor then starts."""
        if self.seats[seat]["done"]:
            self.seats[seat] = await self.start()
        state = self.seats[seat]
        body = {"item": state["item"], "score": random.randint(0, 1)}
        self.seats[seat] = await self.post(f"/v1/sessions/{state['session']}/answers", body)
        stored = time.perf_counter()
        if self.seats[seat]["done"]:
            self.seats[seat] = await self.start()
        return stored

    async def each(self, work):
        return await asyncio.gather(*map(work, range(EXAMINEES)))

    async def stagger(self):
        """Warm up, and leave the examinees at different points of their tests."""

        async def work(seat):
            for _ in range(1 + seat % 30):
                await self.answer(seat)

        await self.each(work)

    async def flat_out(self, answers):
        """Answers a second when nobody pauses. The starts take time, and are not counted."""
        tickets, began = iter(range(answers)), time.perf_counter()

        async def work(seat):
            for _ in tickets:
                await self.answer(seat)

        await self.each(work)
        return answers / (time.perf_counter() - began)

    async def paced(self, rate, seconds):
        """Milliseconds for answers arriving at random, each from the moment when it was due."""
        due = time.perf_counter() + np.sort(
            np.random.default_rng(1).uniform(0, seconds, int(rate * seconds))
        )
        waits = []

        async def work(seat):
            for moment in due[seat::EXAMINEES]:
                await asyncio.sleep(moment - time.perf_counter())
                waits.append(await self.answer(seat) - moment)

        await self.each(work)
        return 1000 * np.array(waits)


class PlatformHall(Hall):
    """Through the 1EdTech interface, with all the results so far in every request."""

    section = None

    async def start(self):
        if self.section is None:
            named = {"sectionConfiguration": platform.encoded({"test": self.test})}
            self.section = (await self.post(f"{platform.BASE}/sections", named))[
                "sectionIdentifier"
            ]
        path = f"{platform.BASE}/sections/{self.section}/sessions"
        reply = await self.post(path, {})
        results = f"{path}/{reply['sessionIdentifier']}/results"
        return {"path": results, "results": [], "reply": reply, "done": False}

    async def answer(self, seat):
        if self.seats[seat]["done"]:
            self.seats[seat] = await self.start()
        state = self.seats[seat]
        item = state["reply"]["nextItems"]["itemIdentifiers"][0]
        state["results"].append(platform.item_result(item, random.randint(0, 1)))
        body = platform.results_body(state["results"], state["reply"]["sessionState"])
        state["reply"] = await self.post(state["path"], body)
        if not state["reply"]["nextItems"]["itemIdentifiers"]:
            self.seats[seat] = await self.start()


async def beside_platform(url, process, test):
    """The server's CPU time for an answer, starts included. Many turns even out other load."""
    costs = {Hall: [], PlatformHall: []}
    async with hall(url, test) as native, hall(url, test, PlatformHall) as standard:
        for seats in [native, standard] * 30:
            before = sum(process.cpu_times()[:2])
            await seats.flat_out(1000)
            costs[type(seats)].append(sum(process.cpu_times()[:2]) - before)
    own, theirs = (np.mean(each) for each in costs.values())
    print(f"ms of CPU an answer: {own:.2f} native, {theirs:.2f} 1EdTech, ratio {theirs / own:.2f}")


@asynccontextmanager
async def hall(url, test=None, kind=Hall):
    connector = aiohttp.TCPConnector(limit=EXAMINEES)
    headers = {"Authorization": f"Bearer {KEY}"}
    async with aiohttp.ClientSession(url, connector=connector, headers=headers) as http:
        seats = kind(http, test)
        await seats.stagger()
        yield seats


async def speed(service, bare, test, other_test=None):
    rounds = []
    async with hall(service[0], test) as ours, hall(bare[0], other_test) as theirs:
        for _ in range(3):
            rates = []
            for seats, (_, process) in [(ours, service), (theirs, bare)]:
                before = sum(process.cpu_times()[:2])
                rates.append(await seats.flat_out(4000))
                rates.append((sum(process.cpu_times()[:2]) - before) / 4)
            rounds.append(rates)
        rate, cost, bare_rate, bare_cost = np.median(rounds, axis=0)
        print(f"service  {rate:6,.0f} answers a second, {cost:.2f} ms of CPU each")
        other, what = ("other", "answers") if other_test else ("bare", "writes")
        print(f"{other:9}{bare_rate:6,.0f} {what} a second, {bare_cost:.2f} ms of CPU each")
        print(f"ratio    {rate / bare_rate:6.2f}")
        for load in (250, rate / 2):
            median, slow = np.quantile(await ours.paced(load, 8), [0.5, 0.99])
            print(f"at {load:,.0f} a second: median {median:.1f} ms, 99th percentile {slow:.1f} ms")


async def memory(url, process, test, answers):
    def note(what):
        print(f"{what}: {process.memory_info().rss / 1e6:,.0f} MB", flush=True)

    async with hall(url, test) as seats:
        note(f"{EXAMINEES} open sessions")
        for _ in range(10_000 // EXAMINEES - 1):
            await seats.each(lambda _: seats.start())
        note("10,000 open sessions")
        for part in range(1, 11):
            await seats.flat_out(answers // 10)
            note(f"after {answers * part // 10:,} more answers")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed"])
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--database")
    where.add_argument("--postgresql", action="store_true")
    parser.add_argument("--model", default=str(Path(__file__).parents[1] / "models" / "science"))
    parser.add_argument("--answers", type=int, default=200_000, help="for the memory part")
    parser.add_argument("--checkout", help="for the beside part")
    options = parser.parse_args()
    if options.parts == ["bare"]:
        return serve_bare(options.database)
    with ExitStack() as stack:
        if options.postgresql:
            from tests.support.processes import Postgres

            cluster = Postgres(fsync=True)
            stack.callback(cluster.remove)
            options.database = cluster.new_database()
        # Not /tmp, which may be in memory.
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="."))
        folder, model = Path(folder).absolute(), str(Path(options.model).absolute())
        ours, theirs = (options.database or f"{folder}/{name}.db" for name in ("service", "bare"))
        serve = ["serve", model, "--set", "name=timed", "--port", "0", "--database"]
        service = stack.enter_context(running("shadowcat", *serve, ours))
        if "beside" in options.parts:
            address = cluster.new_database() if options.postgresql else f"{folder}/other.db"
            with running("shadowcat", *serve, address, checkout=options.checkout) as other:
                uvloop.run(speed(service, other, "timed", "timed"))
        if "speed" in options.parts:
            with running("benchmarks.service", "bare", "--database", theirs) as bare:
                uvloop.run(speed(service, bare, "timed"))
        if "platform" in options.parts:
            uvloop.run(beside_platform(*service, "timed"))
        if "memory" in options.parts:
            uvloop.run(memory(*service, "timed", options.answers))
    return None


if __name__ == "__main__":
    main()
