"""Many examinees at once, who send each request again until it is acknowledged."""

import asyncio
import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import aiohttp

from tests.support.processes import KEY, eventually
from tests.support.served import table


class Crowd:
    """Runs in a thread. Without a number of `examinees`, new ones come until it is left."""

    def __init__(self, servers, test, seats, examinees=None, sticky=False):
        self.servers, self.test, self._seats, self._sticky = servers, test, seats, sticky
        self._arrivals = itertools.count() if examinees is None else iter(range(examinees))
        self._endless = examinees is None
        self._closed, self._aborted = threading.Event(), threading.Event()
        self.answers, self.sessions, self.failures = [], {}, Counter()

    def __enter__(self):
        self._thread = ThreadPoolExecutor(1)
        self._running = self._thread.submit(asyncio.run, self._run())
        return self

    def __exit__(self, kind, *_):
        if self._endless:
            self._closed.set()
        if kind:
            self._aborted.set()
        self._thread.shutdown()
        if not kind:
            self._running.result()

    def wait(self, condition):
        eventually(lambda: condition() or (self._running.done() and self._running.result()))

    def wait_for_answers(self, count):
        goal = len(self.answers) + count
        self.wait(lambda: len(self.answers) >= goal)

    async def _run(self):
        connector, headers = aiohttp.TCPConnector(limit=0), {"Authorization": f"Bearer {KEY}"}
        self._http = aiohttp.ClientSession(connector=connector, headers=headers)
        async with self._http, asyncio.timeout(900), asyncio.TaskGroup() as seats:
            for _ in range(self._seats):
                seats.create_task(self._seat())

    async def _seat(self):
        for number in self._arrivals:
            if self._closed.is_set():
                return
            rng, name = random.Random(number), f"generated-{number}"
            servers = [self.servers[number % len(self.servers)]] if self._sticky else self.servers
            path, key = f"/v1/tests/{self.test}/sessions", {"Idempotency-Key": name}
            state = await self._post(servers, path, {"examinee": name}, key)
            path, ability = f"/v1/sessions/{state['session']}/answers", rng.random()
            while not state["done"]:
                position, item, score = (
                    state["position"],
                    state["item"],
                    int(rng.random() < ability),
                )
                state = await self._post(servers, path, {"item": item, "score": score}, {})
                assert state["position"] == position + (not state["done"])
                self.answers.append((state["session"], position, item, score))
            self.sessions[name] = state["session"]

    async def _post(self, servers, path, body, headers):
        while not self._aborted.is_set():
            url = random.choice(servers).url + path
            try:
                async with self._http.post(url, json=body, headers=headers) as reply:
                    if reply.status != 503:
                        assert reply.status in (200, 201), await reply.text()
                        return await reply.json()
                    self.failures[503] += 1
            except (aiohttp.ClientError, OSError):
                self.failures["connection"] += 1
            await asyncio.sleep(0.05)
        raise RuntimeError("the test has failed")

    def check_stored(self):
        """The database holds exactly what was acknowledged."""
        steps = table(self.servers[0], "steps", self.test)[["session", "position", "item", "score"]]
        assert sorted(steps.itertuples(index=False, name=None)) == sorted(self.answers)
        examinees = table(self.servers[0], "examinees", self.test)
        assert sorted(zip(examinees.examinee, examinees.session, strict=True)) == sorted(
            self.sessions.items()
        )
        assert set(examinees.reason) == {"length"}
        return steps
