"""Prometheus metrics. Counters are this process's; gauges are read from the database."""

from collections import deque
from collections.abc import Iterator, Mapping
from functools import cache, partial

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CollectorRegistry, Counter, GaugeMetricFamily, Histogram
from sqlalchemy import func, select

from shadowcat.service.messages import ItemCheck
from shadowcat.service.refusals import Unavailable
from shadowcat.service.store import item_checks
from shadowcat.service.store.database import Database
from shadowcat.service.store.group_commit import SessionUpdate
from shadowcat.service.store.schema import sessions

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


def _check_gauges(checks: Mapping[str, ItemCheck]) -> Iterator[Metric]:
    meaning = "Items with an alarm that can still be given."
    alarms = GaugeMetricFamily("shadowcat_item_alarms", meaning, labels=["test"])
    meaning = "When the test's items were last checked."
    times = GaugeMetricFamily("shadowcat_item_check_timestamp_seconds", meaning, labels=["test"])
    for test, check in checks.items():
        if check.succeeded:
            alarms.add_metric([test], len(check.live_items()))
            times.add_metric([test], check.succeeded.timestamp())
    yield from (alarms, times)


class Metrics:
    def __init__(self, database: Database) -> None:
        self._database = database
        registry = self._registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"shadowcat_{name}", meaning, labels, registry=registry)

        self._started = cache(counter("sessions_started", "Sessions begun.", "test").labels)
        self._ended = cache(counter("sessions_ended", "Sessions ended.", "test", "reason").labels)
        self._answers = cache(counter("answers", "Answers stored.", "test").labels)
        meaning = "Steps that reached solver.time_limit."
        self._timeouts = cache(counter("solver_timeouts", meaning, "test").labels)
        self.wrong_keys = counter("wrong_keys", "Requests with an unknown or revoked key.")
        self.retries = counter("retries", "Steps worked out again because another overtook them.")
        self.resumes = counter("resumes", "Sessions rebuilt from the database.")
        histogram = partial(Histogram, "shadowcat_request_seconds", "Time from request to reply.")
        durations = histogram(["operation", "status"], buckets=_BUCKETS, registry=registry)
        self._durations = cache(durations.labels)
        self.latencies: deque[float] = deque(maxlen=10_000)
        """The seconds that the latest answers took."""
        ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, committed: SessionUpdate) -> None:
        row = committed.row
        if row.is_new:
            self._started(row.test).inc()
        if committed.answers:
            self._answers(row.test).inc(len(committed.answers))
        self._timeouts(row.test).inc(committed.new_timeouts)
        if committed.ends:
            self._ended(row.test, row.reason).inc()

    def time(self, operation: str, status: int, seconds: float) -> None:
        self._durations(operation, status).observe(seconds)
        if (operation, status) in (("answer", 200), ("cat_results", 201)):
            self.latencies.append(seconds)

    def collect(self) -> Iterator[Metric]:
        running = GaugeMetricFamily("shadowcat_open_sessions", "Tests under way.", labels=["test"])
        query = select(sessions.c.test, func.count()).where(sessions.c.reason.is_(None))
        checks = {}
        up = 1
        try:
            with self._database.reading() as connection:
                for test, count in connection.execute(query.group_by(sessions.c.test)):
                    running.add_metric([test], count)
                checks = item_checks.latest(connection)
        except Unavailable:
            up = 0
        yield running
        yield from _check_gauges(checks)
        yield GaugeMetricFamily("shadowcat_database_up", "Whether the database answers.", up)

    def text(self) -> bytes:
        return generate_latest(self._registry)
