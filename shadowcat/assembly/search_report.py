"""What the reports of assembly and rotation share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from shadowcat.assembly.budget import Stop, TracePoint
from shadowcat.report import figures


def stop_notes(stop: Stop) -> list[str]:
    if stop is Stop.INTERRUPTED:
        return ["The search was interrupted. This is the best that it had found."]
    if stop is Stop.TIME:
        return ["The time limit ended the search. A longer --time-limit may do better."]
    return []


def trace_figure(
    trace: Sequence[TracePoint], seconds: float, what: str, bounded: bool = True
) -> Figure:
    figure, (plot,) = figures.panels(height=2.6)
    times, values, bounds = np.array([*trace, trace[-1]._replace(seconds=seconds)]).T
    plot.step(times, values, where="post", label="best so far")
    if values.min() > 0 and values.max() > 20 * values.min():
        plot.set_yscale("log")
    if bounded and (plot.get_yscale() != "log" or bounds.max() > 1e-3 * values.min()):
        plot.step(times, bounds, "--", where="post", color=figures.GREY, label="bound")
        plot.legend(frameon=False)
    plot.set(xlabel="seconds", ylabel=figures.label(what, 34), xlim=(0, None))
    return figure
