"""The report of designs compared."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.errors import counted, listing
from shadowcat.irt.reading import side_by_side
from shadowcat.report.charts import Axis, Chart, Mark, joined
from shadowcat.report.page import Chapter, Page, Verdict
from shadowcat.simulation import findings
from shadowcat.simulation.comparison import Comparison
from shadowcat.simulation.figures import ability_bands, exposure_curves, of_scale
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.tables import errors, scales

Runs = Mapping[str, Simulation]
"""The simulations, by the labels of their designs."""

_TITLES = {
    "length": "Mean length",
    "max_exposure": "Top exposure of a free item",
    "overlap": "Test overlap",
    "unused_items": "Items never used",
}
_FAULTS = ("time_outs", "tests_breaking_rules")
_SHORT_KEY = 12
"""A setting with a name this short keeps its section in a label."""
_MOST_COLUMNS = 4
"""Designs that get a column each, in a table of words."""


def page(result: Comparison) -> Page:
    labels = short_labels(list(result.simulations))
    runs = dict(zip(labels, result.simulations.values(), strict=True))
    designs = result.designs.assign(design=labels)
    stem = "rmse" if any(name.startswith("rmse") for name in designs.columns) else "mean_se"
    figures = [*_named(designs, stem), *designs.columns.intersection(["mse_change"]), *_TITLES]
    faults = [name for name in _FAULTS if designs[name].any()]
    facts = {"Examinees": f"{result.summary['examinees']:,}", "Designs": str(len(designs))}
    if "time_outs" in faults:
        tests = len(designs) * result.summary["examinees"]
        facts["Tests out of time"] = f"{designs['time_outs'].sum():,} of {tests:,}"
    facts["Tests that break a rule"] = findings.rule_breakers(runs.values())
    facts["Seed"] = str(result.summary["seed"])
    parts = [
        _side_by_side(designs, figures, faults),
        *_trade_off(designs),
        Chapter("Along the scale, and across the pool", charts=_curves(runs, stem)),
        *_differences(runs),
    ]
    notes = findings.notes_of_each(runs, "Every design", findings.simulation_notes)
    return Page(
        f"Designs of {result.name}",
        facts,
        parts,
        notes,
        _for_terminal(result.designs, figures, faults),
        side_by_side({label: run.design.pool.reading for label, run in runs.items()}),
        _verdict(runs, notes),
    )


def _named(designs: pd.DataFrame, stem: str) -> list[str]:
    """The columns of one figure, which has one for each score."""
    return [name for name in designs.columns if name.startswith(stem) and name[-3:] != "_mc"]


def short_labels(names: list[str]) -> list[str]:
    """Names such as "maths, stop.se=0.3, length=30", without what they all have in common."""
    pieces = [[each.partition("=") for each in re.split(r", (?=[\w.]+=)", n)] for n in names]
    rows = [dict((key, value) if sign else ("", key) for key, sign, value in row) for row in pieces]
    settings = pd.DataFrame(rows)
    if settings.isna().any(axis=None):
        return names
    settings = settings.loc[:, settings.nunique() > 1]
    keys = [key.rpartition(".")[2] for key in settings.columns]
    columns = []
    for key, full in zip(keys, settings.columns, strict=True):
        folders = {re.sub(r"[^/\\]*$", "", value) for value in settings[full]}
        folder = folders.pop() if full and len(folders) == 1 else ""
        name = key if keys.count(key) == 1 and len(full) > _SHORT_KEY else full
        prefix = f"{name}=" if name else ""
        columns.append([prefix + value.removeprefix(folder) for value in settings[full]])
    labels = [", ".join(row) for row in zip(*columns, strict=True)]
    return labels if len(set(labels)) == len(names) else names


def _losses(run: Simulation) -> pd.Series:
    """Each examinee's squared error, or else stated variance, summed over the dimensions."""
    examinees = run.examinees
    own = [name.removeprefix("theta") for name in run.design.pool.columns("theta")]
    known = run.people.true_theta is not None
    each = [errors(examinees, scale) if known else examinees[f"se{scale}"] for scale in own]
    return (pd.concat(each, axis=1) ** 2).sum(axis=1, skipna=False)


def _ranking(runs: Runs) -> tuple[bool, list[str]]:
    """Whether the examinees settle which design is the most precise, and what to say of that.

    Differences are paired by examinee, and count once they pass two Monte Carlo errors.
    """
    losses = pd.DataFrame({label: _losses(run) for label, run in runs.items()}).dropna()
    unsettled = "It takes more examinees to tell which design is the most precise."
    if len(losses) < 2:
        return False, [unsettled]
    best = str(losses.mean().idxmin())
    behind = losses.drop(columns=best).sub(losses[best], axis="index")
    if not behind.any(axis=None):
        return True, ["No design is more precise than another."]
    close = behind.columns[behind.mean() <= 2 * behind.sem()].tolist()
    if not behind[close].any(axis=None):
        alike = f", with {listing(close, _MOST_COLUMNS)} its equal" if close else ""
        return True, [f"The most precise is {best}{alike}."]
    rivals = f"{close[0]} is" if len(close) == 1 else f"{len(close)} others are"
    return False, [unsettled, f"Here {best} has the least error, but {rivals} within chance of it."]


def _overlap_sentence(runs: Runs) -> str:
    overlaps = pd.Series({label: run.summary["overlap"] for label, run in runs.items()}).round(3)
    if overlaps.nunique() < 2:
        return ""
    least = listing(overlaps.index[overlaps == overlaps.min()], _MOST_COLUMNS)
    return f"The overlap is lowest, at {overlaps.min():.1%}, with {least}."


def _verdict(runs: Runs, notes: list[str]) -> Verdict:
    if len(runs) == 1:
        return findings.simulation_verdict(next(iter(runs.values())), notes)
    quoted = {f'"{label}"': run for label, run in runs.items()}  # since they may hold commas
    sound = {label: run for label, run in quoted.items() if not findings.failure(run)}
    sentences = findings.failures(quoted, "design")
    if sentences and sound:
        left = counted(len(sound), "design") if len(sound) > 1 else next(iter(sound))
        sentences.append(f"That leaves {left}.")
    settled = True
    if len(sound) > 1:
        settled, ranking = _ranking(sound)
        sentences += [*ranking, _overlap_sentence(sound)]
    return Verdict.of(sentences, notes or not settled, failing=not sound)


def _side_by_side(designs: pd.DataFrame, figures: list[str], faults: list[str]) -> Chapter:
    text = (
        "Every design had the same examinees and, if its item table is the same, the same"
        " responses. MC is the Monte Carlo error, and bars reach two of those."
    )
    if "mse_change" in figures:
        text += " The change in MSE is from the first design, paired by examinee."
    marks = [Mark("points", "design", x_range=("low", "high"))]
    charts = []
    for name in figures:
        title = name.replace("mean_se", "Mean standard error").replace("rmse", "RMSE")
        title = _TITLES.get(name, title.replace("_", ": ", 1))
        if name != "mse_change":
            charts.append(Chart(title, _with_interval(designs, name), name, marks))
    columns = [name + end for name in figures for end in ("", "_mc")[: 1 + (name not in _TITLES)]]
    return Chapter("Side by side", text, charts, designs[["design", *faults, *columns]])


def _with_interval(designs: pd.DataFrame, name: str) -> pd.DataFrame:
    margin = 2 * designs[f"{name}_mc"]
    return designs[["design", name]].assign(low=designs[name] - margin, high=designs[name] + margin)


def _for_terminal(designs: pd.DataFrame, figures: list[str], faults: list[str]) -> pd.DataFrame:
    """A column for each of a few designs, and else a row."""
    table = pd.DataFrame(index=designs["design"].tolist())
    for name in figures:
        pairs = zip(designs[name], designs[f"{name}_mc"], strict=True)
        digits = 0 if name == "unused_items" else 1 if name == "length" else 3
        table[name] = [f"{value:.{digits}f} ±{mc:.{digits}f}" for value, mc in pairs]
    table[faults] = designs[faults].to_numpy()
    if len(table) > _MOST_COLUMNS:
        return table
    labels = [re.sub(r"[\w.]+=", "", label) for label in table.index]
    keys = ", ".join(re.findall(r"([\w.]+)=", table.index[0]))
    return table.set_axis(
        pd.Index(labels, name=keys) if len(set(labels)) == len(labels) else table.index
    ).T


def _trade_off(designs: pd.DataFrame) -> list[Chapter]:
    """By the mean standard error, whose Monte Carlo error is far smaller than that of the RMSE."""
    if designs["overlap"].isna().any():
        return []
    error = [name for name in _named(designs, "mean_se") if designs[name].notna().all()][-1:]
    if not error:
        return []
    table = _with_interval(designs, error[0]).assign(overlap=designs["overlap"])
    marks = [Mark("points", error[0], by="design", y_range=("low", "high"))]
    title = of_scale("Mean standard error", error[0].removeprefix("mean_se"))
    chart = Chart(title, table, "overlap", marks, Axis("test overlap"))
    text = "A design is better than one that lies both above it and to its right."
    return [Chapter("Precision against overlap", text, [chart])]


def _curves(runs: Runs, stem: str) -> list[Chart]:
    """Of the last score that all the designs report."""
    reported = [scales(run.examinees) for run in runs.values()]
    *_, scale = (scale for scale in reported[0] if all(scale in each for each in reported))
    bands = {label: ability_bands(run.examinees, scale) for label, run in runs.items()}
    table = pd.concat(bands, names=["design"]).reset_index(0)
    marks = joined(stem.removeprefix("mean_"), by="design")
    axes = Axis("true ability" if stem == "rmse" else "estimated ability"), Axis(low=0)
    along = Chart(of_scale("Error", scale), table, "theta", marks, *axes)
    return [along, exposure_curves({label: run.items for label, run in runs.items()}, "design", [])]


def _flattened(settings: Mapping[str, Any], section: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{section}{key}.")
        else:
            yield section + key, _as_text(value)


def _as_text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(map(_as_text, value))
    if isinstance(value, bool | float):
        return str(value).lower().removesuffix(".0")
    return "" if value is None else str(getattr(value, "__name__", value))


def _differences(runs: Runs) -> list[Chapter]:
    """From the models themselves, so it also holds for designs whose names say nothing."""
    rows = {}
    for label, run in runs.items():
        design = run.design
        blueprint, settings = design.stated
        stated = settings.model_dump(
            include={"blueprint", "pool", *AdaptiveSettings.model_fields},
            exclude={"delivery": {"kind", "forms", "routing"}},
            warnings=False,
        )
        rows[label] = {
            "an examinee gets": findings.delivered(design),
            "length": " to ".join(map(str, dict.fromkeys(design.blueprint.lengths))),
            "items in the pool": str(len(design.pool)),
            "rules": str(len({clause.origin.name for clause in blueprint.clauses})),
            **dict(_flattened(stated)),
        }
    table = pd.DataFrame(rows).fillna("")
    table = table[table.nunique(axis="columns") > 1]
    if not len(table):
        return []
    rows_are = "setting" if len(runs) <= _MOST_COLUMNS < len(table) else "design"
    table = table if rows_are == "setting" else table.T
    table = table.reset_index(names=rows_are, allow_duplicates=True)
    text = "Of the pools and the blueprints, only the names and the sizes are compared."
    return [Chapter("What differs", text, table=table)]
