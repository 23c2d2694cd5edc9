"""A whole simulation, in batches of groups that can be tested at the same time.

The schedule depends on the number of examinees alone, so a seed gives one result however many
workers there are.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, Self

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.errors import InputError, Problems
from shadowcat.files.reading import Source
from shadowcat.irt.pool import Pool
from shadowcat.simulation.group import simulate_group
from shadowcat.simulation.people import People
from shadowcat.simulation.raw_results import RawResults
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.workers import Progress, Workers, parallel_map, worker_count

SMALLEST_GROUP = 50
LARGEST_GROUP = 250
FEWEST_STEPS_FOR_WORKERS = 12_000
"""A run of fewer steps stays in one process: it takes less time than starting a worker does."""


class AdaptiveModel(Protocol):
    """What the jobs that simulate several designs need of a `Model`."""

    name: str
    pool: Pool

    def with_settings(self, settings: Mapping[str, Any]) -> Self: ...

    def fitted_design(self) -> Design: ...

    def people(
        self, n: int | None, seed: int, examinees: Source | None, responses: Source | None
    ) -> People: ...


def batches(count: int) -> Iterator[list[slice]]:
    """The groups of each batch. Batches start small, so that exposure control learns early."""
    size = min(max(-(-count // 8), SMALLEST_GROUP), LARGEST_GROUP)
    start = 0
    while start < count:
        groups = min(max(start // size, 4), 64)
        end = min(start + groups * size, count)
        yield [slice(at, min(at + size, end)) for at in range(start, end, size)]
        start = end


def run_batches(
    design: Design,
    ledger: Ledger,
    people: People,
    seed: int,
    workers: Workers = None,
    progress: Progress | None = None,
    after: int | None = None,
) -> RawResults:
    """Test the people, counting them in the ledger.

    If they come `after` so many others, each meets the counts as those left them, and adds nothing.
    """
    if not isinstance(workers, str):
        long = len(people) * design.blueprint.lengths[1] >= FEWEST_STEPS_FOR_WORKERS
        workers = min(worker_count(workers), max(map(len, batches(len(people)))) if long else 1)
    raw = RawResults(design)
    report = progress or (lambda done, total: None)
    # Another process cannot call back, so there progress is reported a group at a time.
    each_examinee = (lambda done: report(done, len(people))) if workers == 1 else None
    with parallel_map(partial(simulate_group, after=after), design, workers) as run:
        for groups in batches(len(people)):
            sizes = [group.stop - group.start for group in groups]
            shares = [ledger] * len(sizes) if after else design.exposure.shares(ledger, sizes)
            tasks = [
                (share, people[group], seed, group.start, each_examinee)
                for share, group in zip(shares, groups, strict=True)
            ]
            before = ledger.copy()
            for result, group in zip(run(tasks), groups, strict=True):
                ledger.add(design.exposure.tally(before, result.ledger))
                raw.add(result)
                report(group.stop, len(people))
    return raw


def simulate(
    name: str,
    design: Design,
    people: People,
    seed: int,
    workers: Workers = None,
    progress: Progress | None = None,
    stated: People | None = None,
) -> Simulation:
    """Those at `stated` abilities are no population, so they are kept out of the counts."""
    if design.settings.time.limit and not design.timing:
        raise InputError(
            "the items have no expected times, so time.limit could never apply in a simulation",
            "add the columns time_intensity and time_discrimination, or simulate without the limit",
        )
    _check_accommodations(design, people)
    started = time.perf_counter()
    ledger = design.exposure.new_ledger()
    raw = run_batches(design, ledger, people, seed, workers, progress)
    result = Simulation(name, design, people, raw, seed, time.perf_counter() - started)
    if stated is None:
        return result
    raw = run_batches(design, ledger, stated, seed, workers, progress, after=len(people))
    further = replace(result, people=stated, raw=raw)
    return replace(result, at_stated=further, seconds=time.perf_counter() - started)


def _check_accommodations(design: Design, people: People) -> None:
    """Before anyone is tested, and so that no worker has to prove a combination again."""
    problems = Problems()
    holders = dict(zip(people.accommodations or (), people.ids, strict=False))
    for names, examinee in holders.items():
        with problems.gather(f"examinee {examinee}"):
            design.accommodations.grant(names)
    problems.raise_any()
