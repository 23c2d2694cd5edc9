"""The figures of a rotation. A pool has the same colour in all of them."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from shadowcat.report.figures import BLUE, COLOURS, GREY, ORANGE, RED, label, panels
from shadowcat.rotation.calendar import PoolCalendar
from shadowcat.rotation.result import Rotation
from shadowcat.simulation.tables import along_the_scale, scales

_MOST_LABELS = 24


def _colours(result: Rotation) -> list[str]:
    count = result.problem.pools
    if count <= len(COLOURS):
        return list(COLOURS[:count])
    return [to_hex(colormaps["turbo"](place)) for place in np.linspace(0.05, 0.95, count)]


def _with_legend(figure: Figure) -> Figure:
    lines, names = figure.axes[0].get_legend_handles_labels()
    if len(lines) <= 12:
        columns = len(lines) if len(lines) <= 8 else 6
        figure.legend(lines, names, loc="outside upper center", ncols=columns, frameon=False)
    return figure


def balance_figure(result: Rotation) -> Figure:
    figure, (both, *apart) = panels(3, height=3.3, across=3)
    order = result.master.theta.mean(axis=1).argsort()
    theta = result.master.theta.mean(axis=1)[order]
    best = result.outcome.information[:, order]
    depth = result.depth.information[:, order]
    for at, colour in enumerate(_colours(result)):
        both.plot(theta, best[at], "o-", color=colour, ms=3, lw=1, label=f"pool {at + 1}")
        both.plot(theta, depth[at], ":", color=colour, lw=1)
        for plot, values in zip(apart, (best, depth), strict=True):
            relative = values[at] / values.mean(axis=0).clip(1e-12) - 1
            plot.plot(theta, relative, "o-", color=colour, ms=3, lw=1)
    both.plot(theta, result.outcome.bounds[order], "k--", lw=1, label="bound")
    both.set(xlabel="ability", ylabel="best test (line) and depth (dots)", ylim=(0, None))
    for plot, what in zip(apart, ("best test", "depth"), strict=True):
        reach = max(0.01, *np.abs(plot.get_ylim()))
        plot.set(xlabel="ability", ylabel=f"{what}, against the mean", ylim=(-reach, reach))
        plot.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        plot.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    return _with_legend(figure)


def simulation_figure(result: Rotation) -> Figure:
    figure, (errors, exposure, overlap) = panels(3, height=3.3, across=3)
    scale = scales(result.simulations[0].examinees)[-1]
    colours = _colours(result)
    for at, (simulation, colour) in enumerate(zip(result.simulations, colours, strict=True), 1):
        bands = along_the_scale(simulation.examinees, scale)
        errors.plot(bands["theta"], bands["se"], "o-", color=colour, ms=3, lw=1, label=f"pool {at}")
        rates = np.sort(simulation.items["exposure"].to_numpy())[::-1]
        exposure.plot(np.arange(len(rates)) + 1, rates, color=colour, lw=1)
        overlap.bar(at, simulation.summary["overlap"], color=colour)
    if result.master.cap < 1:
        exposure.axhline(result.master.cap, color=GREY, ls="--")
    name = f": {label(scale[1:], 16)}" if scale else ""
    errors.set(xlabel=f"true ability{name}", ylabel="standard error")
    errors.set_ylim(0, 1.1 * errors.get_ylim()[1])
    exposure.set(xlabel="items, most used first", ylabel="share of examinees", ylim=(0, None))
    overlap.set(xlabel="pool", ylabel="items that two tests share")
    overlap.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    overlap.yaxis.set_major_formatter(PercentFormatter(1))
    overlap.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _with_legend(figure)


def _window_ticks(windows: tuple[str, ...], most: int) -> tuple[range, list[str]]:
    places = range(0, len(windows), -(-len(windows) // most))
    return places, [label(windows[at], 14) for at in places]


def calendar_figure(result: Rotation, calendar: PoolCalendar) -> Figure:
    windows = calendar.slots.windows
    rows, sites = calendar.table["site"].factorize()
    grid = np.full((len(sites), len(windows)), np.nan)
    grid[rows, np.sort(calendar.slots.window_of)] = calendar.table["pool"]
    figure, (plot,) = panels(height=1.1 + 0.4 * min(len(sites), 15))
    colours = ListedColormap(_colours(result))
    edges = np.arange(len(windows) + 1) - 0.5, np.arange(len(sites) + 1) - 0.5
    plot.pcolormesh(*edges, grid, cmap=colours, vmin=0.5, vmax=colours.N + 0.5, ec="white", lw=0.5)
    for row, column in np.argwhere(~np.isnan(grid)) if max(grid.shape) <= 2 * _MOST_LABELS else ():
        plot.text(column, row, f"{grid[row, column]:.0f}", ha="center", va="center", color="white")
    plot.set_xticks(*_window_ticks(windows, _MOST_LABELS), rotation=30, ha="right")
    named = range(0, len(sites), -(-len(sites) // _MOST_LABELS))
    plot.set_yticks(named, [label(sites[at], 20) or "pool" for at in named])
    plot.invert_yaxis()
    plot.grid(False)
    return figure


def exposures_figure(result: Rotation, calendar: PoolCalendar) -> Figure:
    figure, (running, final) = panels(2)
    totals = calendar.totals[:, ~result.master.retired]
    for share, name in [(1, "most exposed item"), (0.9, "90th percentile"), (0.5, "median")]:
        running.plot(np.quantile(totals, share, axis=1), "o-", ms=3, label=name)
    order = np.argsort(-totals[-1], kind="stable")
    ranks = np.arange(len(order)) + 1
    past = result.inputs.past[~result.master.retired][order]
    final.fill_between(ranks, totals[-1, order], step="mid", color=BLUE, lw=0, label="projected")
    if past.any():
        final.fill_between(ranks, past, step="mid", color=GREY, lw=0, label="past")
    for plot in (running, final):
        if limit := result.inputs.settings.retire_after:
            plot.axhline(limit, color=RED, ls="--", label="limit")
        plot.set(ylabel="exposures", ylim=(0, None))
        plot.legend(frameon=False, fontsize=8, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
    running.set_xticks(*_window_ticks(calendar.slots.windows, 8), rotation=30, ha="right")
    final.set(xlabel="items, most exposed first")
    return figure


def advice_figure(result: Rotation) -> Figure:
    table = result.advice[result.advice["content"].factorize()[0] < _MOST_LABELS]
    rows, contents = table["content"].factorize()
    figure, (plot,) = panels(height=1 + 0.3 * len(contents))
    plot.scatter(table["theta"], rows, 220, BLUE)
    for theta, row, count in zip(table["theta"], rows, table["items"], strict=True):
        plot.text(theta, row, str(count), ha="center", va="center", color="white", size=8)
    plot.set_yticks(range(len(contents)), [label(content, 95) for content in contents], size=7)
    prior = result.inputs.prior
    plot.set(xlabel="items to write, by peak ability", ylim=(len(contents) - 0.4, -0.6))
    plot.set_xlim(prior.mean.mean() + np.array([-2.4, 2.4]) * prior.deviations.mean())
    return figure


def supply_figure(result: Rotation) -> Figure:
    table = result.supply.head(12)
    figure, (plot,) = panels(height=1.2 + 0.25 * len(table))
    enough = table["pools_under_cap"]
    plot.barh(table.index, enough, color=np.where(enough < result.problem.pools, ORANGE, BLUE))
    plot.axvline(result.problem.pools, color="black", ls="--")
    plot.set_yticks(table.index, [label(subject, 60) for subject in table["subject"]], size=8)
    plot.xaxis.set_major_locator(MaxNLocator(integer=True))
    plot.set(xlabel="pools that it is enough for, under the cap (dashed: asked for)")
    plot.invert_yaxis()
    return figure
