"""The chapter on how tests met the blueprint."""

import pandas as pd

from shadowcat.errors import counted
from shadowcat.report.charts import Axis, Chart, Guide, Mark
from shadowcat.report.page import Chapter

_MOST_DRAWN = 45
_MOST_NOTED = 10
_OF_A_PASSAGE = ", if chosen"
_OF_EACH_PASSAGE = "items from each passage that is chosen"
_ALIKE = ("pool", "version", "applies_to", "rule", "subject", "lower", "upper", "weight")


def folded_rules(rules: pd.DataFrame) -> pd.DataFrame:
    """From `Audit.table`, with one row in place of those that a rule has for every passage.

    That row counts a test once for each of its passages that is outside, and has no mean.
    """
    rules = rules.reset_index(drop=True).rename(columns={"tests_outside": "times_outside"})
    of_passage = rules["subject"].str.endswith(_OF_A_PASSAGE)
    rows = rules[of_passage].assign(subject=_OF_EACH_PASSAGE).reset_index(names="first")
    merged = rows.groupby([name for name in _ALIKE if name in rows], dropna=False, as_index=False)
    how = {"first": "min", "least": "min", "most": "max"}
    folded = merged.agg(how | {"times_outside": "sum", "mean_shortfall": "sum"})
    if not len(folded):
        return rules
    return pd.concat([rules[~of_passage], folded.set_index("first")]).sort_index()


def blueprint_words(rules: pd.DataFrame) -> str:
    """What tests meet if they break no hard rule."""
    missed = (rules["weight"].notna() & (rules["tests_outside"] > 0)).any()
    return "every hard rule" if missed else "the blueprint"


def soft_rule_notes(rules: pd.DataFrame) -> list[str]:
    notes = []
    missed = folded_rules(rules).query("weight > 0 and times_outside > 0")
    for rule in missed.head(_MOST_NOTED).to_dict("records"):
        where = f", in {rule['applies_to']}" if "applies_to" in rule else ""
        notes.append(
            f"The soft rule {rule['rule']} ({rule['subject']}{where}) fell short"
            f" {counted(rule['times_outside'], 'time')}, by {rule['mean_shortfall']:.3g} on average"
            " over all tests. A higher weight would favour it."
        )
    if more := len(missed) - len(notes):
        notes.append(f"So did {counted(more, 'more soft rule')}: see rules.csv.")
    return notes


def rules_chapter(rules: pd.DataFrame, text: str) -> Chapter:
    """From `Audit.table`, or several of those with columns that tell them apart."""
    table = folded_rules(rules)
    if (table["subject"] == _OF_EACH_PASSAGE).any():
        text += " A rule for every passage is one row here, and a row a passage in rules.csv."
    charts = _chart(table)
    if table["weight"].isna().all():
        table = table.drop(columns="mean_shortfall")
    return Chapter("Rules", text, charts, table.dropna(axis="columns", how="all"))


def _chart(rules: pd.DataFrame) -> list[Chart]:
    """Of the rules that leave a range, if there are any. Each has a scale of its own."""
    shown = rules[rules["mean"].notna() & (rules["lower"] != rules["upper"])]
    ranged = shown["lower"].notna() | (shown["upper"] > 1) | (shown["upper"] % 1 > 0)
    shown = shown[ranged].head(_MOST_DRAWN)
    if not len(shown):
        return []
    low = shown["lower"].fillna(shown["least"])
    high = shown["upper"].fillna(shown["most"])
    span = (high - low).where(high > low, 1)
    placed = {
        f"{name}_at": (0.5 + (shown[name] - (low + high) / 2) / span).clip(-0.4, 1.4)
        for name in ("least", "mean", "most")
    }
    names = shown["rule"] + ": " + shown["subject"]
    for column in shown.columns.intersection(["applies_to", "pool", "version"]):
        if shown[column].nunique() > 1:
            names += f" ({column.replace('_', ' ')} " + shown[column].astype(str) + ")"
    table = shown[["rule", "lower", "upper", "least", "mean", "most", "times_outside"]].assign(
        rule=names, outside=shown["times_outside"] > 0, **placed
    )
    marks = [
        Mark("points", "rule", "mean and range", x_range=("least_at", "most_at")),
        Mark("points", "rule", "some tests outside", only="outside", colour="red"),
    ]
    guides = [Guide(end, "bounds, or the range where one is open", "x") for end in (0, 1)]
    axis = Axis(hidden=True)
    hidden = [*placed, "outside"]
    title = "Where tests lie between each rule's bounds"
    return [Chart(title, table, "mean_at", marks, axis, guides=guides, hidden=hidden, size="full")]
