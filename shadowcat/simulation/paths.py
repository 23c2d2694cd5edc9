"""The chapters on single examinees: where each ended, and by which answers."""

import pandas as pd

from shadowcat.report.charts import Axis, Chart, Mark
from shadowcat.report.page import Chapter
from shadowcat.simulation.figures import of_scale
from shadowcat.simulation.result import Simulation
from shadowcat.simulation.tables import errors, scales

_MOST_EXAMINEES = 2000
_MOST_ESTIMATES = 80_000
"""Steps times scores: what the paths on one page may hold."""
_SHARE_OF_WORST = 0.1


def examinee_chapters(result: Simulation) -> list[Chapter]:
    everyone = result.examinees.assign(examinee=_labels(result.examinees["examinee"], True))
    shown = _those_shown(everyone)
    text = ""
    if len(shown) < len(everyone):
        text = (
            f"This page holds {len(shown):,} of the {len(everyone):,} examinees: the first, and"
            " those with the largest errors."
        )
    blank = [name for name in ("unbounded", "broken_rules") if not shown[name].astype(bool).any()]
    table = shown.drop(columns=blank)
    charts = [_scatter(table, scale) for scale in scales(table)]
    chapters = [Chapter("Examinees", text, charts, table)]
    if len(steps := _steps_of(result, shown)):
        charts = [_path_chart(steps, scale) for scale in scales(steps)]
        text = "Each estimate is the one after that answer, by the interim method."
        if result.design.together:
            text += " Items that are shown together were all chosen before the first was answered."
        more = "steps.csv" if len(shown) < len(everyone) else ""
        chapters.append(Chapter("An examinee's path", text, charts, steps, "examinee", more=more))
    return chapters


def _labels(ids: pd.Series, starts_a_test: pd.Series | bool) -> pd.Series:
    """The ids as text. Whoever has several tests gets the number of each later one as well."""
    ids = ids.astype(str)
    sitting = pd.Series(starts_a_test, ids.index).groupby(ids).cumsum()
    return ids.where(sitting < 2, ids + " (test " + sitting.astype(str) + ")")


def _those_shown(examinees: pd.DataFrame) -> pd.DataFrame:
    each = max(examinees["length"].mean(), 1) * len(scales(examinees))
    room = max(min(_MOST_EXAMINEES, int(_MOST_ESTIMATES / each)), 1)
    scale = scales(examinees)[-1]
    known = f"true_theta{scale}" in examinees
    error = errors(examinees, scale).abs() if known else examinees[f"se{scale}"]
    worst = error.nlargest(int(_SHARE_OF_WORST * room)).index
    first = examinees.index.difference(worst)[: room - len(worst)]
    return examinees.loc[first.union(worst)].sort_index()


def _steps_of(result: Simulation, shown: pd.DataFrame) -> pd.DataFrame:
    ids = set(result.examinees["examinee"][shown.index])
    pieces = [
        piece[[examinee in ids for examinee in piece["examinee"].tolist()]]
        for piece in result.step_pieces()
    ]
    steps = pd.concat(pieces, ignore_index=True)
    steps["examinee"] = _labels(steps["examinee"], steps["position"] == 1)
    truth = shown.set_index("examinee").filter(regex="^true_theta")
    steps = steps[steps["examinee"].isin(truth.index)].join(truth, on="examinee")
    return steps.drop(columns=["complete", "reason"], errors="ignore")


def _scatter(examinees: pd.DataFrame, scale: str) -> Chart:
    theta = f"theta{scale}"
    if f"true_{theta}" not in examinees:
        marks = [Mark("points", f"se{scale}")]
        axes = Axis("estimate"), Axis("standard error", low=0)
        return Chart(of_scale("Error of each estimate", scale), examinees, theta, marks, *axes)
    marks = [Mark("points", theta), Mark("line", f"true_{theta}", "no error", colour="grey")]
    axes = Axis("true ability"), Axis("estimate")
    return Chart(
        of_scale("Estimate against truth", scale), examinees, f"true_{theta}", marks, *axes
    )


def _path_chart(steps: pd.DataFrame, scale: str) -> Chart:
    theta = f"theta{scale}"
    marks = [
        Mark("line", theta, "estimate ± 1 SE", y_error=f"se{scale}", colour="grey"),
        Mark("points", theta, by="score"),
    ]
    if f"true_{theta}" in steps:
        marks.append(Mark("line", f"true_{theta}", "true ability", colour="ink", dashed=True))
    title = of_scale("Estimate after each answer", scale)
    return Chart(title, steps, "position", marks, y_axis=Axis("ability"))
