"""Monitoring with a model's settings, and with its history carried forward."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.scoring import Scoring
from shadowcat.files.reading import Source
from shadowcat.model.resolved import ResolvedModel
from shadowcat.monitoring.history import earlier_history
from shadowcat.monitoring.inputs import read_answers, simulated_answers
from shadowcat.monitoring.monitor import monitor
from shadowcat.monitoring.pool_log import PoolLog, joined, require_one_dimension
from shadowcat.monitoring.result import Monitoring
from shadowcat.simulation.scores import Ending, needs_design


def scoring_of(model: ResolvedModel) -> Scoring:
    """All that monitoring needs of a design, without compiling one."""
    require_one_dimension(len(model.pool.dimensions))
    return Scoring(model.blueprint, model.settings)


def monitor_table(
    model: ResolvedModel,
    design: Callable[[], Design],
    answers: Source,
    examinees: Source | None,
    group: str | None,
    reference: str | None,
    ordered: bool,
) -> Monitoring:
    notes: list[str] = []

    @cache
    def ending() -> Ending:
        is_needed = needs_design(model.blueprint, model.settings)
        return Ending.of(model.blueprint, design() if is_needed else None)

    pool = scoring_of(model), ending, model.regression, model.field_ids
    read, in_order = read_answers(*pool, answers, examinees, group, notes)
    log = joined([read])
    return monitor_log(model, design, model.name, log, notes, reference, ordered and in_order)


def monitor_log(
    model: ResolvedModel,
    design: Callable[[], Design],
    name: str,
    log: PoolLog,
    notes: list[str],
    reference: str | None = None,
    ordered: bool = True,
) -> Monitoring:
    """The `design` is compiled only if person fit needs it."""
    table = model.sources.tables.get("rotation.history")
    history = None if table is None else earlier_history(table, model.pool, log, notes)
    result = monitor(name, log, model.settings.monitoring, notes, reference, ordered)
    return replace(result, history=history, simulate=lambda n: simulated_answers(design(), n))
