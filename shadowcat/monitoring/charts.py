"""The charts of monitoring."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from shadowcat.arrays import Ints
from shadowcat.monitoring.abilities import ItemAnswers
from shadowcat.monitoring.result import Monitoring
from shadowcat.report.charts import Axis, Chart, Guide, Mark, histogram

_STRETCHES = 12
_FEWEST_IN_STRETCH = 25
_BANDS = 6
_MOST_GROUPS = 6
_BARS = ("low", "high")
_TIME = Axis("tests so far")


def of_items(result: Monitoring, items: Sequence[str]) -> list[Chart]:
    """Each table has the column `item`, by which the reader chooses."""

    def stacked(rows: Callable[[Monitoring, str, ItemAnswers], pd.DataFrame]) -> pd.DataFrame:
        tables = []
        for name in items:
            answers = result.tests.abilities.of_item(result.findings[name][0].column)
            tables.append(rows(result, name, answers).assign(item=name))
        return pd.concat(tables, ignore_index=True)

    marks = [
        Mark("line", "expected", "by its parameters", colour="ink"),
        Mark("points", "observed", y_range=_BARS, by="answers"),
    ]
    score = Axis("share of the top score", 0, 1)
    charts = [Chart("Its curve", stacked(_curve), "ability", marks, y_axis=score, hidden=_BARS)]
    if not result.tests.ordered:
        return charts
    paths = {"Its displacement over time": (_path, "displacement", 0)}
    if result.times:
        paths["Its time, against its usual time"] = (_time_path, "ratio", 1)
    for title, (rows, name, usual) in paths.items():
        marks = [
            Mark("line", name, colour="pale"),
            Mark("points", name, y_range=_BARS, by="answers"),
        ]
        chart = Chart(
            title, stacked(rows), "test", marks, _TIME, guides=[Guide(usual)], hidden=_BARS
        )
        charts.append(chart)
    return charts


def _sides(result: Monitoring, name: str, item: ItemAnswers) -> tuple[Ints, list[str]]:
    """The answers before the change and since it, or else those of the largest groups."""
    starts = [each.affected[0] for each in result.findings[name] if each.change]
    if starts:
        return (item.answers >= min(starts)).astype(int), ["before", "since"]
    groups = result.log.people["group"].iloc[item.people]
    assert result.groups is not None
    flagged = result.groups.query("item == @name and flag != ''")["group"]
    names = list(dict.fromkeys([*flagged[:3], *groups.value_counts().index]))[:_MOST_GROUPS]
    return pd.Index(names).get_indexer(pd.Index(groups)), names


def _curve(result: Monitoring, name: str, item: ItemAnswers) -> pd.DataFrame:
    """Counts at the nodes, gathered into bands of about equally many examinees."""
    parts, labels = _sides(result, name, item)
    counts = item.counts(parts, len(labels))
    shares = np.linspace(0, 1, len(counts))
    below = counts.sum(axis=(0, 1)).cumsum() / counts.sum()
    bands = np.eye(_BANDS)[(below * _BANDS).astype(int).clip(max=_BANDS - 1)]
    span = item.nodes[np.searchsorted(below, [0.005, 0.995])] + np.array([-0.3, 0.3])
    abilities = np.linspace(span[0], span[1], 30)
    expected = item.bank.expected_scores(abilities[:, None])[:, 0] / item.bank.top_scores
    tables = [pd.DataFrame({"ability": abilities, "expected": expected})]
    for label, own in zip(labels, counts.swapaxes(0, 1), strict=True):
        sums = (
            np.array([own.sum(0), own.sum(0) * item.nodes, shares @ own, shares**2 @ own]) @ bands
        )
        sums = sums[:, sums[0] >= 3]
        ability, mean, square = sums[1:] / sums[0]
        reach = 2 * np.sqrt((square - mean**2).clip(0) / sums[0])
        columns = {"ability": ability, "observed": mean, "examinees": sums[0].round()}
        bars = {"low": (mean - reach).clip(0), "high": (mean + reach).clip(max=1)}
        tables.append(pd.DataFrame({"answers": label, **columns, **bars}))
    return pd.concat(tables)


def _stretches(result: Monitoring, name: str, item: ItemAnswers) -> tuple[Ints, pd.DataFrame]:
    """Each answer's stretch of time, none of which spans the change, and a row for each stretch."""
    count = len(item.answers)
    starts = [each.affected[0] for each in result.findings[name] if each.change]
    change = int(np.searchsorted(item.answers, min(starts))) if starts else 0
    size = max(count / _STRETCHES, _FEWEST_IN_STRETCH)
    before = np.linspace(0, change, max(round(change / size), 1), endpoint=False)
    since = np.linspace(change, count, max(round((count - change) / size), 1), endpoint=False)
    firsts = np.unique(np.append(before, since).astype(int))
    parts = np.searchsorted(firsts, np.arange(count), "right") - 1
    middles = (np.bincount(parts, item.people + 1) / np.bincount(parts)).round()
    sides = np.where(firsts < change, "before", "since" if starts else "all")
    return parts, pd.DataFrame({"test": middles, "answers": sides})


def _path(result: Monitoring, name: str, item: ItemAnswers) -> pd.DataFrame:
    parts, table = _stretches(result, name, item)
    shift, error, _ = item.displacements(parts, len(table))
    return table.assign(displacement=shift, low=shift - 2 * error, high=shift + 2 * error)


def _time_path(result: Monitoring, name: str, item: ItemAnswers) -> pd.DataFrame:
    assert result.times
    parts, table = _stretches(result, name, item)
    residuals = pd.Series(result.times.residuals[item.answers])
    early = residuals[(table["answers"] == "before").to_numpy()[parts]].dropna()
    stretches = (residuals - (early.mean() if len(early) else 0)).groupby(parts)
    mean = stretches.mean()
    reach = 2 * stretches.sem()
    return table.assign(ratio=np.exp(mean), low=np.exp(mean - reach), high=np.exp(mean + reach))


def funnel(items: pd.DataFrame) -> Chart:
    table = items.assign(sound=items["flag"] == "", flagged=items["flag"] != "")
    marks = [
        Mark("points", "displacement", "not flagged", only="sound", colour="grey"),
        Mark("points", "displacement", "flagged", only="flagged", colour="red"),
    ]
    title = "Every item's displacement"
    hidden = ("sound", "flagged")
    return Chart(title, table, "answers", marks, guides=[Guide(0)], hidden=hidden)


def of_trend(trend: pd.DataFrame) -> Chart:
    reach = 2 * trend["se"]
    table = trend.assign(low=trend["ability"] - reach, high=trend["ability"] + reach)
    marks = [Mark("line", "ability", colour="pale"), Mark("points", "ability", y_range=_BARS)]
    return Chart("Mean ability over time", table, "test", marks, _TIME, hidden=_BARS)


def of_people(people: pd.DataFrame) -> list[Chart]:
    columns = {"person_fit": ("Person fit", "lz*"), "speed": ("Speed", "times the median")}
    return [
        histogram(title, people[name], axis, "examinees")
        for name, (title, axis) in columns.items()
        if name in people and people[name].notna().any()
    ]
