"""Differential item functioning: an item's displacement in one group, less that in the others."""

import numpy as np
import pandas as pd

from shadowcat.arrays import Floats, Ints
from shadowcat.errors import InputError, counted, suggest
from shadowcat.irt.regression import level_key
from shadowcat.monitoring.abilities import Abilities, ItemAnswers
from shadowcat.monitoring.score_changes import logits_per_unit

DIF = "dif"
SHARE = 0.1
"""Of the false alarms."""
FEWEST_ANSWERS = 25
"""To an item, on each side of a comparison."""
_TYPICAL_LOGITS = 0.8
"""The deviation of the differences that the test looks for."""
_COLUMNS = ("column", "group", "answers", "other_answers", "dif", "dif_se", "logits", "evidence")


def reference_group(groups: pd.Series, named: str | None) -> str | None:
    """The group that the others are compared with. None compares each with all the rest."""
    sizes = groups.value_counts()
    if len(sizes) < 2:
        cause = f"the examinees fall into {counted(len(sizes), 'group')}"
        raise InputError(cause, "group them by a column that has two values or more")
    if named is None:
        return str(sizes.idxmax()) if len(sizes) == 2 else None
    spellings = {level_key(name): str(name) for name in sizes.index}
    if level_key(named) not in spellings:
        raise InputError(f"there is no group {named!r}", suggest(str(named), spellings.values()))
    return spellings[level_key(named)]


def _numbered(abilities: Abilities, reference: str | None) -> tuple[Ints, list[str], int | None]:
    """Each examinee's group or -1, the groups' names, and the reference's number."""
    numbers, names = abilities.log.people["group"].factorize()
    return numbers, list(names), None if reference is None else list(names).index(reference)


def compare_groups(abilities: Abilities, shifts: Floats, reference: str | None) -> pd.DataFrame:
    """A row for each item and group with enough answers. A positive `dif` is harder there.

    `shifts` are the columns' displacements over all the groups, with NaN for those not judged.
    """
    if "group" not in abilities.log.people:
        return pd.DataFrame(columns=_COLUMNS, dtype=float)
    numbers, names, base = _numbered(abilities, reference)
    rows = []
    for column in np.flatnonzero(~np.isnan(shifts)).tolist():
        item = abilities.of_item(column)
        own = numbers[item.people]
        for group, *figures in _differences(item, shifts[column], own, len(names), base):
            rows.append((column, names[group], *figures))
    table = pd.DataFrame(rows, columns=_COLUMNS)
    sizes = table[["answers", "other_answers"]].min(axis=1).to_numpy(float)
    return table.assign(evidence=table["evidence"] + np.log(SHARE * sizes / max(sizes.sum(), 1)))


def _differences(
    item: ItemAnswers, overall: float, groups: Ints, count: int, base: int | None
) -> list[tuple[int, int, int, float, float, float, float]]:
    sizes = np.bincount(groups[groups >= 0], minlength=count)
    large = np.flatnonzero(sizes >= FEWEST_ANSWERS)
    if not len(large):
        return []
    # The small groups share a last part, which counts only among "all the rest".
    part_of = np.full(count, len(large))
    part_of[large] = np.arange(len(large))
    parts = np.where(groups < 0, -1, part_of[groups])
    shifts, errors, z = item.displacements(parts, len(large) + 1, overall)
    # Where nearly all answers are alike an error is huge, however plain the shift. The likelihood
    # ratio has no such fault, so the evidence uses the errors that it implies.
    implied = np.where(np.abs(z) > 1, np.abs(shifts) / np.abs(z).clip(1), errors)
    answers = np.bincount(part_of, sizes, len(large) + 1)
    per_unit = logits_per_unit(item)
    rows = []
    for part, group in enumerate(large.tolist()):
        others = np.arange(len(answers)) != part
        if base is not None:
            others &= np.append(large == base, False)
        if group == base or answers[others].sum() < FEWEST_ANSWERS:
            continue
        difference = shifts[part] - np.average(shifts[others], weights=errors[others] ** -2.0)
        error, doubt = (
            np.hypot(e[part], (e[others] ** -2).sum() ** -0.5) for e in (errors, implied)
        )
        # The likelihood ratio of normally distributed differences to none.
        gain = (_TYPICAL_LOGITS / per_unit / doubt) ** 2
        evidence = ((difference / doubt) ** 2 * gain / (1 + gain) - np.log1p(gain)) / 2
        counts = int(answers[part]), int(answers[others].sum())
        rows.append((group, *counts, difference, error, difference * per_unit, evidence))
    return rows


def residual_differences(
    abilities: Abilities, comparisons: pd.DataFrame, reference: str | None
) -> Floats:
    """Lim, Choe and Han's RDIF_R and its z, as rows, for each of the `comparisons`."""
    log = abilities.log
    numbers, names, base = _numbered(abilities, reference)
    means = abilities.means
    figures = []
    for column, rows in comparisons.groupby("column", sort=False):
        answers = log.by_item[int(str(column))]
        answers = answers[numbers[log.person[answers]] >= 0]
        people = log.person[answers]
        chances = log.bank.take(log.item[answers[:1]]).probabilities(means[people, None])[..., 0]
        expected, square = np.arange(len(chances)) ** np.array([[1], [2]]) @ chances
        parts = [None, log.score[answers] - expected, square - expected**2]
        sums = np.array([np.bincount(numbers[people], part, len(names)) for part in parts])
        for group in map(names.index, rows["group"]):
            other = sums.sum(axis=1) - sums[:, group] if base is None else sums[:, base]
            sizes, residuals, variances = np.column_stack([sums[:, group], other])
            difference = (residuals / sizes) @ [1, -1]
            figures.append(
                (difference, difference / np.sqrt((variances / sizes**2).sum() + 1e-300))
            )
    return np.reshape(figures, (-1, 2)).T
