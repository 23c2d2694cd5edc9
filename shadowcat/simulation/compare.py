"""Models, and variants of them, simulated side by side."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from shadowcat.errors import InputError, ShadowcatError, listing
from shadowcat.files.reading import Source
from shadowcat.simulation.comparison import Comparison
from shadowcat.simulation.runner import AdaptiveModel, simulate
from shadowcat.simulation.workers import Progress, Workers

MOST_DESIGNS = 64


def variants(
    model: AdaptiveModel,
    others: Sequence[AdaptiveModel] | Mapping[str, AdaptiveModel],
    vary: Mapping[str, Any],
    designs: Mapping[str, Mapping[str, Any]],
) -> dict[str, AdaptiveModel]:
    """Each model with every combination of `vary`, and the first with the named `designs`."""
    models = _named(model, others)
    choices = [
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        for values in vary.values()
    ]
    has_combinations = bool(vary or others)
    count = has_combinations * len(models) * math.prod(map(len, choices)) + len(designs)
    if not 1 <= count <= MOST_DESIGNS:
        raise InputError(
            f"there are {count} designs to compare",
            f"name several models, or vary settings over 1 to {MOST_DESIGNS} combinations, as in"
            " exposure.max_rate=0.2,0.3",
        )
    combinations = [dict(zip(vary, values, strict=True)) for values in product(*choices)]
    wanted: dict[str, tuple[AdaptiveModel, Mapping[str, Any]]] = {
        _label(name if others else "", settings): (each, settings)
        for name, each in models.items()
        for settings in combinations * has_combinations
    }
    if twice := listing(name for name in designs if name in wanted):
        raise InputError(f"two designs are called {twice}", "give each a name of its own")
    wanted |= {name: (model, settings) for name, settings in designs.items()}
    return {name: _variant(each, name, settings) for name, (each, settings) in wanted.items()}


def _named(
    model: AdaptiveModel, others: Sequence[AdaptiveModel] | Mapping[str, AdaptiveModel]
) -> dict[str, AdaptiveModel]:
    """Models of one name are told apart by a number."""
    given = list(others.values() if isinstance(others, Mapping) else others)
    if not all(isinstance(each, type(model)) for each in given):
        raise InputError("models holds something else", "give models, as shadowcat.load returns")
    names = [model.name, *(others if isinstance(others, Mapping) else (m.name for m in given))]
    return {
        f"{name} ({at})" if names.count(name) > 1 else name: each
        for at, (name, each) in enumerate(zip(names, [model, *given], strict=True), 1)
    }


def compare(
    title: str,
    models: Mapping[str, AdaptiveModel],
    n: int | None,
    seed: int,
    examinees: Source | None,
    responses: Source | None,
    workers: Workers,
    progress: Progress | None,
) -> Comparison:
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
    return Comparison(title, results)


def _variant(model: AdaptiveModel, name: str, settings: Mapping[str, Any]) -> AdaptiveModel:
    """Compiled at once, so that a bad design is named before any is run."""
    if settings.get("delivery.kind") in ("adaptive", "linear"):
        # The model's forms are there for another design, so no note need say that they are idle.
        settings = {"delivery.forms": None, "delivery.routing": None, **settings}
    try:
        variant = model.with_settings(settings)
        variant.fitted_design()
    except ShadowcatError as error:
        first, *rest = error.problems
        raise error.of(
            [replace(first, cause=f"in the design {name}, {first.cause}"), *rest]
        ) from None
    return variant


def _label(name: str, settings: Mapping[str, Any]) -> str:
    changes = (f"{key}={getattr(v, '__name__', v)}" for key, v in settings.items())
    return ", ".join(filter(None, [name, *changes]))
