"""The report of a rotation."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shadowcat.assembly.budget import Stop
from shadowcat.assembly.figures import trace_chart
from shadowcat.errors import counted, listing
from shadowcat.report.items import with_content
from shadowcat.report.page import Chapter, Page, Verdict
from shadowcat.rotation import figures as drawn
from shadowcat.rotation.calendar import PoolCalendar
from shadowcat.rotation.result import Rotation
from shadowcat.simulation import findings

_MOST_SITES = 6
"""Sites that get a column each in the calendar."""


def page(result: Rotation) -> Page:
    title = f"{counted(result.problem.pools, 'pool')} from {result.name}"
    reading = result.master.blueprint.pool.reading.facts
    notes = _notes(result)
    parts = list(_parts(result))
    return Page(
        title, _facts(result), parts, notes, reading=reading, verdict=_verdict(result, notes)
    )


def _verdict(result: Rotation, notes: list[str]) -> Verdict:
    sentences = ["Every pool can meet the blueprint."]
    goal = result.inputs.settings.max_spread
    if result.problem.pools > 1:
        sentences.append(
            f"Their best tests differ by up to {result.spread:.2%} in information, which is"
            f" {'within' if result.spread <= goal else 'more than'} the {goal:.2%} allowed."
        )
    runs = {f"pool {at}": each for at, each in enumerate(result.simulations, 1)}
    failures = findings.failures(runs, "pool")
    return Verdict.of([*failures, *sentences], notes, failing=bool(failures))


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
    runs = {f"Pool {at}": each for at, each in enumerate(result.simulations, 1)}
    notes += _calendar_notes(result) + result.folders[1]
    return notes + findings.notes_of_each(runs, "Every pool", findings.delivery_notes)


def _calendar_notes(result: Rotation) -> list[str]:
    limit = result.inputs.settings.retire_after
    if result.inputs.slots is None or result.exposures is None:
        unused = "Without rotation.windows, no exposures are projected against the limit."
        return [unused] if limit else []
    notes = []
    if result.problem.use > 1:
        notes.append("Pools overlap, so an item may be in use while one of its pools rests.")
    notes += _rest_notes(result)
    worn = result.exposures[result.exposures["retires_in"] != ""]
    needed = worn["item"].isin(result.summary["in_every_pool"])
    if needed.any():
        notes.append(
            f"{listing(worn['item'][needed])} will reach {limit:,} exposures, but cannot retire"
            " while the blueprint needs them in every pool."
        )
    if len(free := worn[~needed]):
        first = min(free["retires_in"], key=result.inputs.slots.windows.index)
        verb = "will reach" if result.simulations else "could, if used to the full, reach"
        soonest = free.sort_values("total", ascending=False, kind="stable")["item"]
        notes.append(
            f"{counted(len(free), 'item')} {verb} {limit:,} exposures, starting in the window"
            f" {first}: {listing(soonest, 5)}. Plan again then, with rotation.history and"
            " rotation.previous."
        )
    return notes


def _rest_notes(result: Rotation) -> list[str]:
    resting, previous = result.inputs.resting, result.inputs.previous
    if previous is None or not resting.any():
        return []
    notes = []
    if (moved := resting & (result.membership & ~previous).any(axis=0)).any():
        names = listing(np.array(result.master.blueprint.pool.ids)[moved], 12)
        notes.append(f"Another pool needs {names} for the blueprint, which cuts their rest short.")
    if result.outcome.stop is Stop.STALLED:
        notes.append("Items that were just in use stay in their pool, to rest.")
    return notes


def _parts(result: Rotation) -> Iterator[Chapter]:
    if calendar := result.pool_calendar:
        yield _calendar(calendar)
    text = (
        "The best test is the most informative one that meets the blueprint at an ability. The"
        " bound is what the pools' best tests cannot pass on average. Depth is the mean information"
        f" of tests at an ability if no item is in more than {result.depth.rate:.0%} of them."
    )
    yield Chapter("What each pool can give", text, drawn.balance_charts(result))
    if result.simulations:
        count = len(result.simulations[0].people)
        text = f"The same {counted(count, 'examinee')} took a test from each pool."
        yield Chapter("Simulation", text, drawn.simulation_charts(result), _simulated(result))
    yield from _items(result)
    text = "The usable items of each kind that the blueprint counts."
    yield Chapter("Content", text, table=result.content)
    if result.moves is not None:
        yield Chapter("Changes from the earlier plan", table=result.moves)
    if len(result.advice):
        yield _advice(result)
    if len(result.supply):
        yield _supply(result)
    if len(trace := result.trace) >= 3:
        text = "The spread is estimated at first. It may step up when real tests take over."
        chart = trace_chart(trace, result.seconds, "spread of the best tests", bounded=False)
        yield Chapter("The search", text, [chart], folded=True)


def _simulated(result: Rotation) -> pd.DataFrame:
    assert result.simulated is not None
    breaking = [findings.rule_breakers([each]) for each in result.simulations]
    return result.simulated.assign(tests_breaking_rules=breaking)


def _calendar(calendar: PoolCalendar) -> Chapter:
    """A row for each window if a few sites share their dates, and else one for each site in it."""
    table = calendar.table
    keys = ["window", *calendar.slots.dates]
    sites = table["site"].unique()
    table = table[[*keys, "site", "pool", "examinees"]]
    windows = table.groupby(keys, sort=False)["examinees"].sum()
    if len(sites) == 1 and not sites[0]:
        table = table.drop(columns="site")
    elif len(sites) <= _MOST_SITES and len(windows) == len(calendar.slots.windows):
        pools = table.pivot(index=keys, columns="site", values="pool").reindex(windows.index)
        table = pools[sites].add_prefix("pool at ").join(windows).reset_index()
    text = "A pool may be used in one window after another."
    if rest := calendar.slots.rest:
        text = f"A pool rests at least {counted(rest, 'window')} between uses."
    if not calendar.slots.dates:
        text += " For dates, give the table of windows the columns start and end."
    return Chapter("Calendar", text, table=table, whole=True)


def _items(result: Rotation) -> Iterator[Chapter]:
    """Each item with its pools, and with its exposures if there is a calendar."""
    pool = result.master.blueprint.pool
    retired = result.master.retired
    pools = [" ".join(map(str, np.flatnonzero(held) + 1)) for held in result.membership.T]
    table = pd.DataFrame({"item": pool.ids, "pool": pools})
    text = "An item with no pool is in reserve." if result.summary["in_reserve"] else ""
    if result.exposures is not None:
        table = table.join(result.exposures.drop(columns=["item", "retired"]))
        table = table.sort_values("total", ascending=False, kind="stable")
        table = table if table["retires_in"].any() else table.drop(columns="retires_in")
        by = "the cap" if result.master.cap < 1 else "use in every test"
        text += f" Exposures are projected from {'simulated rates' if result.simulations else by}."
    table, left_out = with_content(table[~retired[table.index]], pool)
    charts = []
    if calendar := result.pool_calendar:
        table.insert(1, "rank", np.arange(len(table)) + 1)
        charts = drawn.exposure_charts(result, calendar, table)
    yield Chapter("Items", (text + left_out).strip(), charts, table)
    if retired.any():
        past = result.inputs.past[retired]
        worn = past >= (result.inputs.settings.retire_after or np.inf)
        table = pd.DataFrame({"item": np.array(pool.ids, dtype=object)[retired], "exposures": past})
        table["why"] = np.where(worn, "reached the limit", "marked as retired")
        table, left_out = with_content(table, pool)
        yield Chapter("Retired items", f"They are in no pool.{left_out}", table=table)


def _supply(result: Rotation) -> Chapter:
    text = (
        "For each rule with a minimum: how many pools its items are enough for, and how many more"
        f" items it would take for {counted(result.problem.pools, 'pool')}."
    )
    table = result.supply
    if result.master.cap >= 1:
        table = table.drop(columns=["pools_under_cap", "lacking_under_cap"])
    return Chapter("How far the master goes", text, [drawn.supply_chart(result)], table)


def _advice(result: Rotation) -> Chapter:
    advice = result.advice
    text = (
        f"If as informative as the master's upper quartile, these {advice['items'].sum()} would"
        f" lower the mean standard error by about {advice['se_gain'].sum():.1%}. Theta is where an"
        " item's information should peak, and like names an item with the same content. The gain"
        " is a share of the error."
    )
    if result.master.cap >= 1:
        advice = advice.drop(columns=["exposure_relief", "items_at_cap"])
    else:
        text += " Relief is the exposure over the cap that would go."
        text += (
            " The last column counts such items, within half a deviation of that ability, that were"
            " at the cap in the simulation."
        ) * bool(result.simulations)
    return Chapter("What to write next", text, table=advice.dropna(axis="columns", how="all"))
