"""The chapter on how tests met the blueprint."""

import pandas as pd

from shadowcat.report.charts import Axis, Chart, Guide, Mark

_MOST_DRAWN = 45


def rules_chart(rules: pd.DataFrame) -> list[Chart]:
    """From `Audit.table`, if any rule leaves a range. Each row has a scale of its own."""
    shown = rules[rules["mean"].notna() & (rules["lower"] != rules["upper"])]
    ranged = shown["lower"].notna() | (shown["upper"] > 1) | (shown["upper"] % 1 > 0)
    shown = shown[ranged & ~shown["subject"].str.endswith("if chosen")].head(_MOST_DRAWN)
    if not len(shown):
        return []
    low = shown["lower"].fillna(shown["least"])
    high = shown["upper"].fillna(shown["most"])
    span = (high - low).where(high > low, 1)
    placed = {
        f"{name}_at": (0.5 + (shown[name] - (low + high) / 2) / span).clip(-0.4, 1.4)
        for name in ("least", "mean", "most")
    }
    table = shown[["rule", "lower", "upper", "least", "mean", "most", "tests_outside"]].assign(
        rule=shown["rule"] + ": " + shown["subject"], outside=shown["tests_outside"] > 0, **placed
    )
    marks = [
        Mark("points", "rule", "mean and range", x_range=("least_at", "most_at")),
        Mark("points", "rule", "some tests outside", only="outside", colour="red"),
    ]
    guides = [Guide(0, axis="x"), Guide(1, axis="x")]
    axis = Axis(hidden=True)
    hidden = [*placed, "outside"]
    title = "Where tests lie between each rule's bounds"
    return [Chart(title, table, "mean_at", marks, axis, guides=guides, hidden=hidden, size="full")]
