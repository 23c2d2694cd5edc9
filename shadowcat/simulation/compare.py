"""Variants of a model, simulated side by side."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from shadowcat.errors import InputError, ShadowcatError
from shadowcat.files.reading import Source
from shadowcat.simulation.comparison import Comparison
from shadowcat.simulation.runner import AdaptiveModel, simulate
from shadowcat.simulation.workers import Progress, Workers

MOST_DESIGNS = 64


def compare(
    model: AdaptiveModel,
    vary: Mapping[str, Sequence[Any]],
    designs: Mapping[str, Mapping[str, Any]],
    n: int | None,
    seed: int,
    examinees: Source | None,
    responses: Source | None,
    workers: Workers,
    progress: Progress | None,
) -> Comparison:
    named = _designs(vary, designs)
    models = {name: _variant(model, name, settings) for name, settings in named.items()}
    first = next(iter(models.values()))
    people = first.people(n, seed, examinees, responses)
    for name, variant in models.items():
        same_items = responses is None or variant.pool.ids == first.pool.ids
        if variant.pool.dimensions != first.pool.dimensions or not same_items:
            raise InputError(
                f"the design {name} has other dimensions, or other items than were answered",
                "compare designs that can take the same examinees",
            )
    results = {}
    for at, (name, variant) in enumerate(models.items()):

        def report(done: int, total: int, before: int = at) -> None:
            if progress:
                progress(before * total + done, len(models) * total)

        own = replace(people, priors=variant.people(n, seed, examinees, responses).priors)
        results[name] = simulate(name, variant.fitted_design(), own, seed, workers, report)
    return Comparison(model.name, results)


def _designs(
    vary: Mapping[str, Any], designs: Mapping[str, Mapping[str, Any]]
) -> dict[str, Mapping[str, Any]]:
    """The settings of each design, by its name."""
    choices = [
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        for values in vary.values()
    ]
    count = (math.prod(map(len, choices)) if vary else 0) + len(designs)
    if not 1 <= count <= MOST_DESIGNS:
        raise InputError(
            f"there are {count} designs to compare",
            f"vary settings over 1 to {MOST_DESIGNS} combinations, as in exposure.max_rate=0.2,0.3",
        )
    combinations = [dict(zip(vary, values, strict=True)) for values in product(*choices)]
    return {**{_label(settings): settings for settings in combinations if settings}, **designs}


def _variant(model: AdaptiveModel, name: str, settings: Mapping[str, Any]) -> AdaptiveModel:
    """Compiled at once, so that a bad design is named before any is run."""
    try:
        variant = model.with_settings(settings)
        variant.fitted_design()
    except ShadowcatError as error:
        first, *rest = error.problems
        raise error.of(
            [replace(first, cause=f"in the design {name}, {first.cause}"), *rest]
        ) from None
    return variant


def _label(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={getattr(v, '__name__', v)}" for key, v in settings.items())
