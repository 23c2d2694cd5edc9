"""The kinds of test side by side on one pool, and what linear forms cost and keep.

python -m benchmarks.designs [EXAMINEES]
"""

import sys
import time

import numpy as np
import pandas as pd

import shadowcat
from tests.support.paths import MODELS

STATED = [-2, 0, 2]


def kinds(count: int) -> pd.DataFrame:
    """Each with the pool and the blueprint of models/science, and about the same top exposure."""
    science = shadowcat.load(MODELS / "science")
    four = science.with_settings({"assembly.forms": 4})
    models = {
        "adaptive": science,
        "multistage": shadowcat.load(MODELS / "multistage"),
        "linear": science.with_settings({"delivery.kind": "linear"}),
        "forms": four.with_forms(four.assemble(seed=1, time_limit=20)),
    }
    rows = {}
    for name, model in models.items():
        result = model.simulate(count, seed=1, at=STATED, replications=count // 4, workers=1)
        summary = result.summary
        rows[name] = {
            "rmse": summary["rmse"],
            **dict(zip(STATED, result.conditional["rmse"], strict=True)),
            "top exposure": summary["max_free_exposure"],
            "overlap": summary["overlap"],
            "items used": len(model.pool) - summary["unused_items"],
        }
    return pd.DataFrame(rows).T


def linear(name: str, count: int, seed: int) -> dict[str, float]:
    """Whole tests through the library, answered at random, in CPU seconds."""
    adaptive = shadowcat.load(MODELS / name)
    model = adaptive.with_settings({"delivery.kind": "linear"})
    rng = np.random.default_rng(seed)
    seconds = {adaptive: 0.0, model: 0.0}
    forms = []
    for _ in range(count):
        for each in seconds:
            started = time.process_time()
            session = each.start(int(rng.integers(2**62)))
            while not session.done:
                session.answer_all({item: int(rng.integers(2)) for item in session.items})
            seconds[each] += time.process_time() - started
        forms.append(session.shown)
    theta = np.array([-1.0, 0.0, 1.0])[:, None].repeat(len(model.pool.dimensions), axis=1)
    information = model.pool.information(theta)
    totals = np.array([information[:, model.pool.positions(form)].sum(axis=1) for form in forms])
    return {
        "forms": count,
        "different": len(set(map(frozenset, forms))),
        "invalid": model.audit(forms).failures,
        "top exposure": np.unique(forms, return_counts=True)[1].max() / count,
        "most ÷ least information": (totals.max(axis=0) / totals.min(axis=0)).max(),
        "ms a form": 1000 * seconds[model] / count,
        "adaptive tests": seconds[model] / seconds[adaptive],
    }


if __name__ == "__main__":
    examinees = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    print(kinds(examinees).round(3).to_string(), end="\n\n")
    sizes = {"science": 1000, "reading": 200, "abilities": 200}
    figures = {name: linear(name, count, seed=1) for name, count in sizes.items()}
    print(pd.DataFrame(figures).T.round(3).to_string())
