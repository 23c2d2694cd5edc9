"""The report of a rotation."""

from collections.abc import Iterator

from shadowcat.assembly.budget import Stop
from shadowcat.assembly.figures import trace_chart
from shadowcat.errors import counted, listing
from shadowcat.report.page import Chapter, Page
from shadowcat.rotation import figures as drawn
from shadowcat.rotation.result import Rotation


def page(result: Rotation) -> Page:
    title = f"{counted(result.problem.pools, 'pool')} from {result.name}"
    reading = result.master.blueprint.pool.reading.facts
    return Page(title, _facts(result), list(_parts(result)), _notes(result), reading=reading)


def _facts(result: Rotation) -> dict[str, str]:
    summary = result.summary
    sizes = sorted({min(summary["sizes"]), max(summary["sizes"])})
    facts = {
        "Items in a pool": " to ".join(f"{size:,}" for size in sizes),
        "Spread of the best tests": f"{summary['spread']:.2%}",
        "Spread of depth": f"{summary['depth_spread']:.2%}",
    }
    if result.simulations:
        facts["Spread of simulated errors"] = f"{summary['mean_se_spread']:.2%}"
    capped = f" ({summary['most_pools_under_cap']} under the cap)" if result.master.cap < 1 else ""
    facts["Pools it can carry, at most"] = f"{summary['most_pools']}{capped}"
    counts = {"in_reserve": "Items in reserve", "retired": "Items retired"}
    facts |= {label: f"{summary[key]:,}" for key, label in counts.items() if summary[key]}
    if result.moves is not None:
        facts["Items moved"] = f"{summary['moved']:,}"
    if result.inputs.slots and result.inputs.settings.retire_after:
        verb = "will" if result.simulations else "could"
        facts[f"Items that {verb} reach the limit"] = f"{summary['retiring']:,}"
    return facts | {"Search": f"{result.seconds:.1f} s, seed {result.seed}"}


def _notes(result: Rotation) -> list[str]:
    summary = result.summary
    master = result.master
    notes = [*result.outcome.stop.notes, *result.notes, *master.blueprint.notes]
    if result.outcome.stop is Stop.STALLED:
        goal = result.inputs.settings.max_spread
        notes.append(f"No split was found with a spread within {goal:.2%}.")
    if summary["unproven_tests"]:
        notes.append(
            f"Time ran out before {summary['unproven_tests']} of the best tests were proven so."
            " Those pools may be a little better there than is shown."
        )
    if summary["depth_rate"] > master.cap:
        short = result.supply[result.supply["lacking_under_cap"] > 0]
        lacks = zip(short["lacking_under_cap"], short["subject"], strict=True)
        needs = listing([f"{count:,} more {subject}" for count, subject in lacks], 4)
        notes.append(
            f"The exposure cap of {master.cap:g} cannot hold in every pool: some item must reach"
            f" {summary['depth_rate']:.3f}." + (f" The master needs {needs}." if needs else "")
        )
    if common := summary["in_every_pool"]:
        notes.append(f"The blueprint puts {listing(common, 12)} in every pool, so they never rest.")
    return notes + _calendar_notes(result) + result.folders[1]


def _calendar_notes(result: Rotation) -> list[str]:
    limit = result.inputs.settings.retire_after
    if result.inputs.slots is None or result.exposures is None:
        unused = "Without rotation.windows, no exposures are projected against the limit."
        return [unused] if limit else []
    notes = []
    if result.problem.use > 1:
        notes.append("Pools overlap, so an item may be in use while one of its pools rests.")
    worn = result.exposures[result.exposures["retires_in"] != ""]
    needed = worn["item"].isin(result.summary["in_every_pool"])
    if needed.any():
        notes.append(
            f"{listing(worn['item'][needed])} will reach {limit:,} exposures, but cannot retire"
            " while the blueprint needs them in every pool."
        )
    if len(free := worn[~needed]):
        first = min(free["retires_in"], key=result.inputs.slots.windows.index)
        verb = "will reach" if result.simulations else "could each, if used up to the cap, reach"
        notes.append(
            f"{counted(len(free), 'item')} {verb} {limit:,} exposures, starting in the window"
            f" {first}. Plan again then, with rotation.history and rotation.previous."
        )
    return notes


def _parts(result: Rotation) -> Iterator[Chapter]:
    text = (
        "The best test is the most informative one that meets the blueprint at an ability. The"
        " bound is what the pools' best tests cannot pass on average. Depth is the mean information"
        f" of tests at an ability if no item is in more than {result.depth.rate:.0%} of them."
    )
    yield Chapter("What each pool can give", text, drawn.balance_charts(result))
    text = "The usable items of each kind that the blueprint counts."
    yield Chapter("Content", text, table=result.content)
    if result.simulations:
        count = len(result.simulations[0].people)
        text = f"The same {count:,} examinees took a test from each pool."
        yield Chapter("Simulation", text, drawn.simulation_charts(result), result.simulated)
    if (calendar := result.pool_calendar) and result.exposures is not None:
        text = f"A pool rests at least {counted(calendar.slots.rest, 'window')} between uses."
        yield Chapter("Calendar", text, table=calendar.table)
        by = "simulated rates" if result.simulations else "the cap, which is the most they can be"
        text = f"Exposures are projected from {by}."
        live = result.exposures[~result.exposures["retired"]].drop(columns="retired")
        top = live.sort_values("total", ascending=False, kind="stable")
        top.insert(1, "rank", range(1, len(top) + 1))
        yield Chapter("Exposures", text, drawn.exposure_charts(result, calendar, top), top)
    if result.moves is not None:
        yield Chapter("Changes from the earlier plan", table=result.moves)
    if len(result.advice):
        yield _advice(result)
    text = (
        "For each rule with a minimum: how many pools its items are enough for, and how many more"
        f" items {counted(result.problem.pools, 'pool')} need."
    )
    figures = [drawn.supply_chart(result)] if len(result.supply) else []
    yield Chapter("How far the master goes", text, figures, result.supply)
    if len(trace := result.trace) >= 3:
        text = "The spread is estimated at first. It may step up when real tests take over."
        figure = trace_chart(trace, result.seconds, "spread of the best tests", bounded=False)
        yield Chapter("The search", text, [figure])


def _advice(result: Rotation) -> Chapter:
    advice = result.advice
    text = (
        f"If as informative as the master's upper quartile, these {advice['items'].sum()} would"
        f" lower the mean standard error by about {advice['se_gain'].sum():.1%}. Theta is where an"
        " item's information should peak, and like names an item with the same content. Relief is"
        " the exposure over the cap that would go."
    )
    if result.simulations:
        text += (
            " The last column counts such items, within half a deviation of that ability, that were"
            " at the cap in the simulation."
        )
    shown = advice.assign(
        theta=advice["theta"].map("{:g}".format), se_gain=advice["se_gain"].map("{:.3%}".format)
    ).dropna(axis="columns", how="all")
    return Chapter("What to write next", text, [drawn.advice_chart(result)], shown)
