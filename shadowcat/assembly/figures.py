"""The charts of assembled forms and panels. A rotation borrows that of the search."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pandas as pd

from shadowcat.arrays import Floats
from shadowcat.assembly.budget import TracePoint
from shadowcat.assembly.panel_result import Panels
from shadowcat.assembly.parts_result import Parts
from shadowcat.assembly.result import Assembly
from shadowcat.errors import counted
from shadowcat.report.charts import Axis, Chart, Guide, Mark, curves, joined

_CURVES = {"information": "information", "expected-score": "expected_score"}
_MOST_WRITTEN = 12
"""Forms whose overlaps are written in the cells."""
_MOST_CELLS = 60


def _of_forms(result: Assembly, across: Floats, x: str, **ys: Floats) -> pd.DataFrame:
    return curves(across, x, np.arange(result.batch.forms) + 1, "form", **ys)


def form_charts(result: Assembly) -> list[Chart]:
    spec = result.spec
    charts = _attribute_charts(result)
    if spec.pool.parameters is None:
        return charts
    charts += [_curve_chart(result, curve) for curve in _CURVES]
    charts += [_error_chart(result)] if len(spec.pool.dimensions) > 1 else []
    return charts + _miss_charts(result)


def _curve_chart(result: Assembly, curve: str) -> Chart:
    spec = result.spec
    name = _CURVES[curve]
    abilities = result.grid.mean(axis=1)
    values = spec.curve(curve, result.grid)
    tables = [_of_forms(result, abilities, "ability", **{name: result.sums(values)})]
    marks = [Mark("line", name, by="form")]
    if spec.goal == "reference":
        wanted = values[spec.reference].sum(axis=0)
        tables.append(pd.DataFrame({"ability": abilities, "reference": wanted}))
        marks.append(Mark("line", "reference", "reference form", colour="ink", dashed=True))
    if (target := _target(result, curve)) is not None:
        tables.append(pd.DataFrame({"ability": spec.theta.mean(axis=1), "target": target}))
        label = "reached by every form" if spec.goal == "maximin" else "target"
        marks.append(Mark("points", "target", label, colour="ink", dashed=True))
    title = name.replace("_", " ").capitalize()
    return Chart(title, pd.concat(tables), "ability", marks, y_axis=Axis(low=0))


def _target(result: Assembly, curve: str) -> Floats | None:
    """Where this curve should pass at the abilities asked for, if anywhere."""
    spec = result.spec
    if curve not in spec.curves or spec.settings.attribute:
        return None
    if (stated := result.batch.objective.stated_target) is not None:
        return np.split(stated, len(spec.curves))[spec.curves.index(curve)]
    if spec.goal == "maximin":
        shape = spec.numbers("target", len(spec.theta))
        return np.asarray(shape * (result.sums(spec.curve(curve)) / shape).min())
    return None


def _miss_charts(result: Assembly) -> list[Chart]:
    """Curves that lie on top of each other hide their misses, so those get a scale of their own."""
    spec = result.spec
    charts = []
    for curve in spec.curves:
        if (target := _target(result, curve)) is not None:
            misses = result.sums(spec.curve(curve)) - target
            table = _of_forms(result, spec.theta.mean(axis=1), "ability", miss=misses)
            aim = "what every form reaches" if spec.goal == "maximin" else "its target"
            title = f"{curve.replace('-', ' ').capitalize()} less {aim}"
            charts.append(
                Chart(title, table, "ability", joined("miss", by="form"), guides=[Guide(0)])
            )
    return charts


def _error_chart(result: Assembly) -> Chart:
    pool = result.spec.pool
    matrices = [pool.bank.take(t).information_matrix(result.spec.theta[0]) for t in result.tests]
    covariances = np.linalg.inv(matrices + result.spec.prior.precision)
    errors = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    table = _of_forms(result, np.array(pool.dimensions), "dimension", se=errors)
    marks = [Mark("points", "se", by="form")]
    return Chart("Posterior standard error", table, "dimension", marks, y_axis=Axis(low=0))


def _attribute_charts(result: Assembly) -> list[Chart]:
    settings = result.spec.settings
    charts = []
    for at, name in enumerate(settings.attribute or ()):
        totals = result.sums(result.spec.attributes)[:, at]
        table = pd.DataFrame({"form": result.labels["form"].astype(str), "total": totals})
        guides = []
        if settings.target and result.spec.goal == "target":
            guides = [Guide(settings.target[at], "target", colour="orange")]
        marks = [Mark("bars", "total")]
        charts.append(Chart(f"Total {name}", table, "form", marks, Axis("form"), guides=guides))
    return charts


def conversion_chart(table: pd.DataFrame) -> Chart:
    scaled = "scale_score" in table
    marks = [Mark("line", "scale_score" if scaled else "theta", by="form")]
    axis = Axis("scale score" if scaled else "ability")
    return Chart("The result of each raw score", table, "raw_score", marks, y_axis=axis)


def overlap_charts(result: Assembly, noun: str) -> list[Chart]:
    """None if there are too many forms to tell the cells apart."""
    if (count := result.batch.tests) > _MOST_CELLS:
        return []
    pairs = result.overlap.astype({"form": str, "other_form": str})
    text = "shared_items" if count <= _MOST_WRITTEN else ""
    marks = [Mark("cells", "form", size="shared_items", text=text)]
    return [Chart("Items in common", pairs, "other_form", marks, Axis(noun), Axis(noun))]


def trace_chart(trace: list[TracePoint], seconds: float, what: str, bounded: bool) -> Chart:
    times, values, bounds = np.array([*trace, trace[-1]._replace(seconds=seconds)]).T
    table = pd.DataFrame({"seconds": times, "best": values})
    marks = [Mark("steps", "best", "best so far")]
    log = bool(values.min() > 0 and values.max() > 20 * values.min())
    if bounded and (not log or bounds.max() > 1e-3 * values.min()):
        table["bound"] = np.where(log & (bounds <= 0), np.nan, bounds)
        marks.append(Mark("steps", "bound", "bound", colour="grey", dashed=True))
    axes = Axis(low=0), Axis("objective", log=log)
    return Chart(what[0].upper() + what[1:], table, "seconds", marks, *axes)


def information_charts(result: Parts) -> list[Chart]:
    """A chart for each stage, and a colour for each of its parts."""
    parts = result.batch.parts
    groups = result.layout.stages.members if result.layout.stages else [list(range(len(parts)))]
    abilities = np.tile(result.grid.mean(axis=1), result.batch.forms)
    table = result.curves[["form", "part", "information"]].assign(ability=abilities)
    axis = Axis(low=0, high=1.05 * table["information"].max())
    marks = [Mark("line", "information", by="part", each="form")]
    charts = []
    for number, group in enumerate(groups, 1):
        own = table[table["part"].isin([parts[at].name for at in group])]
        title = f"Information in stage {number}" if len(groups) > 1 else "Information"
        charts.append(Chart(title, own, "ability", marks, y_axis=axis))
    return charts


def panel_chart(result: Panels) -> Chart:
    """Stages from left to right, with the hardest module on top."""
    stages = result.routers[0].members
    shares: dict[tuple[int, ...], float] = defaultdict(float)
    for router in result.routers:
        for path in result.stages.paths:
            for key in [*zip(path), *pairwise(path)]:
                shares[key] += router.shares[path].sum() / result.batch.sets
    places = {
        module: np.array([number, at - (len(stage) - 1) / 2])
        for number, stage in enumerate(stages)
        for at, module in enumerate(stage)
    }
    rows = []
    for key, share in shares.items():
        start = places[key[0]]
        end = places[key[-1]]
        text = f"{share:.0%}"
        if len(key) == 1:
            lengths = sorted(set(map(len, result.tests[key[0] :: len(places)])))
            size = f"{lengths[0]} to " * (len(lengths) > 1) + counted(lengths[-1], "item")
            text = f"{result.stages.names[key[0]]}\n{size}\n{text}"
        # A move stops short of the modules' names, and its share stands nearer its start.
        along = [start + part * (end - start) for part in (0.4, 0.25, 0.75)]
        rows.append((result.stages.name_of(key), share, text, len(key) > 1, *np.ravel(along)))
    hidden = ["text", "is_move", "x", "y", "x_from", "y_from", "x_to", "y_to"]
    table = pd.DataFrame(rows, columns=["module or move", "share", *hidden])
    across = "x_from", "x_to"
    up = "y_from", "y_to"
    marks = [
        Mark("segments", "y", only="is_move", size="share", x_range=across, y_range=up),
        Mark("text", "y", text="text"),
    ]
    reach = max(map(len, stages)) / 2 - 0.25
    axes = Axis("", -0.4, len(stages) - 0.6, hidden=True), Axis("", -reach, reach, hidden=True)
    return Chart("Modules and moves", table, "x", marks, *axes, hidden=hidden, size="full")


def panel_precision_charts(result: Panels) -> list[Chart]:
    table = result.precision.rename(columns={"form": "panel"})
    ability = Axis("true ability")
    error = [Mark("line", "csem", by="panel")]
    bias = [Mark("line", "bias", by="panel")]
    return [
        Chart("Standard error", table, "theta", error, ability, Axis("standard error", low=0)),
        Chart("Bias", table, "theta", bias, ability, guides=[Guide(0)]),
    ]
