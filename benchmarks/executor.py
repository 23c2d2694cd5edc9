"""The service's executor against plain thread pools, under load on loopback.

    python -m benchmarks.executor [--slow FOLDER] [--rounds N] [--threads 1 4 64]

One server runs on each. They take turns, and every figure is the median of the rounds. `--slow`
names a model whose steps take a large part of a second. One and then six examinees sit it while the
quick test is timed. It takes some minutes.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import uvloop

from benchmarks.service import Hall, hall, running

SCIENCE = Path(__file__).parents[1] / "models" / "science"
ANSWERS = 1500
RATE = 100
SECONDS = 4


class PlainPool:
    """What the executor would be if it were only a ThreadPoolExecutor."""

    def __init__(self, threads):
        self.threads = ThreadPoolExecutor(threads)
        self.waiting = set()

    def backlog(self):
        return len(self.waiting)

    async def run(self, job, *arguments):
        def work():
            self.waiting.remove(work)
            return job(*arguments)

        self.waiting.add(work)
        result = await asyncio.get_running_loop().run_in_executor(self.threads, work)
        return await asyncio.wrap_future(result) if isinstance(result, Future) else result

    def close(self):
        self.threads.shutdown()


def serve_on_a_plain_pool(threads, arguments):
    from shadowcat.cli import start
    from shadowcat.service import sessions

    sessions.Executor = partial(PlainPool, threads)
    sys.argv[1:] = arguments
    start()


async def slowest_beside(quick, slow, seats):
    """The 99th percentile of the quick test's answers, while so many sit the slow one."""
    timed = asyncio.ensure_future(quick.paced(RATE, SECONDS))

    async def sit(seat):
        while not timed.done():
            await slow.answer(seat)

    await asyncio.gather(*map(sit, range(seats)))
    return np.quantile(await timed, 0.99)


async def one_round(quick, slow, process):
    before = sum(process.cpu_times()[:2])
    figures = {"answers/s": await quick.flat_out(ANSWERS)}
    figures["CPU ms"] = 1000 * (sum(process.cpu_times()[:2]) - before) / ANSWERS
    for seats in (0, 1, 6) if slow else (0,):
        figures[f"99% ms, {seats} slow"] = await slowest_beside(quick, slow, seats)
    return figures


async def measure(servers, has_slow, rounds):
    async with AsyncExitStack() as stack:
        halls, rows = {}, []
        for name, (url, process) in servers.items():
            quick = await stack.enter_async_context(hall(url, "science"))
            halls[name] = quick, Hall(quick.http, "slow") if has_slow else None, process
        for _ in range(rounds):
            for name, arguments in halls.items():
                rows.append({"threads": name, **await one_round(*arguments)})
                print(pd.Series(rows[-1]).to_json(double_precision=2), flush=True)
    print(pd.DataFrame(rows).groupby("threads", sort=False).median().round(2).to_string())


def main():
    if sys.argv[1:2] == ["plain"]:
        return serve_on_a_plain_pool(int(sys.argv[2]), sys.argv[3:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slow")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", nargs="+", default=["1", "4", "64"])
    options = parser.parse_args()
    programs = {"executor": ["shadowcat"]}
    programs |= {count: ["benchmarks.executor", "plain", count] for count in options.threads}
    with ExitStack() as stack:
        folder, servers = stack.enter_context(tempfile.TemporaryDirectory(dir=".")), {}
        for name, program in programs.items():
            database = ["--database", f"{folder}/{name}.db"]
            serve = ["serve", str(SCIENCE), "--port", "0", *database]
            servers[name] = stack.enter_context(running(*program, *serve))
            if options.slow:
                publish = ["publish", options.slow, "--set", "name=slow", *database]
                subprocess.run([sys.executable, "-m", "shadowcat", *publish], check=True)
        return uvloop.run(measure(servers, bool(options.slow), options.rounds))


if __name__ == "__main__":
    main()
