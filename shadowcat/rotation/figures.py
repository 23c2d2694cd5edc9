"""The charts of a rotation. A pool has the same colour in all of them."""

import numpy as np
import pandas as pd

from shadowcat.report.charts import Axis, Chart, Guide, Mark, curves, joined
from shadowcat.rotation.calendar import PoolCalendar
from shadowcat.rotation.result import Rotation
from shadowcat.simulation.figures import ability_bands, exposure_curves, of_scale
from shadowcat.simulation.tables import scales

_MOST_RULES = 12


def balance_charts(result: Rotation) -> list[Chart]:
    best = result.outcome.information
    depth = result.depth.information
    table = curves(
        result.master.theta.mean(axis=1),
        "ability",
        np.arange(result.problem.pools) + 1,
        "pool",
        best_test=best,
        depth=depth,
        bound=np.broadcast_to(result.outcome.bounds, best.shape),
        best_test_against_mean=best / best.mean(axis=0).clip(1e-12) - 1,
        depth_against_mean=depth / depth.mean(axis=0).clip(1e-12) - 1,
    )
    marks = [
        Mark("line", "bound", "bound", colour="grey"),
        *joined("best_test", by="pool"),
        Mark("line", "depth", by="pool", dashed=True),
    ]
    axis = Axis("information", low=0)
    charts = [Chart("Best test, and depth (dashed)", table, "ability", marks, y_axis=axis)]
    for title, name in [("Best test", "best_test"), ("Depth", "depth")]:
        column = f"{name}_against_mean"
        reach = max(0.01, 1.1 * table[column].abs().max())
        axis = Axis("share above the pools' mean", -reach, reach)
        marks = joined(column, by="pool")
        charts.append(Chart(f"{title} against the mean", table, "ability", marks, y_axis=axis))
    return charts


def simulation_charts(result: Rotation) -> list[Chart]:
    scale = scales(result.simulations[0].examinees)[-1]
    pools = dict(enumerate(result.simulations, 1))
    bands = {at: ability_bands(each.examinees, scale) for at, each in pools.items()}
    table = pd.concat(bands, names=["pool"]).reset_index(0)
    axes = Axis("true ability"), Axis("standard error", low=0)
    error = Chart(of_scale("Stated error", scale), table, "theta", joined("se", by="pool"), *axes)
    guides = [Guide(result.master.cap, "cap")] if result.master.cap < 1 else []
    items = {at: each.items for at, each in pools.items()}
    return [error, exposure_curves(items, "pool", guides)]


def exposure_charts(result: Rotation, calendar: PoolCalendar, ranked: pd.DataFrame) -> list[Chart]:
    """`ranked` has the items in use, most exposed first."""
    shares = {"most exposed item": 1, "90th percentile": 0.9, "median": 0.5}
    totals = np.quantile(calendar.totals[:, ~result.master.retired], list(shares.values()), axis=1)
    running = curves(calendar.slots.windows, "window", list(shares), "of", exposures=totals.round())
    limit = result.inputs.settings.retire_after
    guides = [Guide(limit, "limit", colour="red")] if limit else []
    axis = Axis("exposures", low=0)
    marks = [Mark("area", "total", "projected")]
    marks += [Mark("area", "past", "past", colour="grey")] if ranked["past"].any() else []
    lines = joined("exposures", by="of")
    return [
        Chart("Window by window", running, "window", lines, Axis("window"), axis, guides),
        Chart("At the end", ranked, "rank", marks, Axis("items, most exposed first"), axis, guides),
    ]


def supply_chart(result: Rotation) -> Chart:
    table = result.supply.head(_MOST_RULES)[["subject", "pools_under_cap"]]
    table = table.rename(columns={"pools_under_cap": "pools"})
    table = table.groupby("subject", sort=False, as_index=False).min()
    table["too_few"] = table["pools"] < result.problem.pools
    marks = [
        Mark("bars", "subject"),
        Mark("bars", "subject", "too few", only="too_few", colour="orange"),
    ]
    guides = [Guide(result.problem.pools, "asked for", "x", "ink")]
    title = "Pools that the items are enough for" + ", under the cap" * (result.master.cap < 1)
    return Chart(title, table, "pools", marks, guides=guides, size="full")
