"""The report of a calibration."""

from shadowcat.calibration import figures
from shadowcat.calibration.diagnostics import FEWEST_EFFECTIVE, HIGHEST_RHAT
from shadowcat.calibration.result import FEW_ANSWERS, Calibration
from shadowcat.errors import counted, listing
from shadowcat.report.page import Chapter, Page

_COLUMNS = (
    "Flagged items come first. rmsd is the typical gap between an item's dots and its curve, and"
    " fit p is near 0.5 for an item that fits and near 0 for one that does not."
)
_ADVICE = {
    "all right": "Everyone answered {} right. The estimates rest on the prior.",
    "all wrong": "No one answered {} right. The estimates rest on the prior.",
    "few answers": f"Under {FEW_ANSWERS} examinees answered {{}}. The prior counts for much.",
    "weak or miskeyed": "Abler examinees do hardly better, or worse, on {}. Check the key.",
    "misfit": "The answers to {} do not follow the curve. See the report.",
}


def page(result: Calibration) -> Page:
    summary = result.summary
    facts = {
        "Items": f"{summary['items']:,} ({result.model})",
        **({"Fixed items": f"{summary['fixed_items']:,}"} if summary["fixed_items"] else {}),
        "Examinees": f"{summary['examinees']:,}",
        "Answers": f"{summary['answers']:,}",
        "Converged": "yes" if result.converged else "NO",
        "Highest R-hat": f"{summary['highest_rhat']:.3f}",
        "Fewest effective draws": f"{summary['fewest_effective_draws']:,.0f}"
        f" of {summary['chains'] * summary['draws']:,}",
        "Flagged items": f"{summary['flagged_items']:,}",
    }
    shown = ["id", "a", "se_a", "b", "se_b", *(["c", "se_c"] if result.model == "3PNO" else [])]
    shown += ["answers", "share_right", "rmsd", "fit_p", "rhat", "effective_draws", "flag"]
    flagged_first = result.items.sort_values("flag", key=lambda flags: flags == "", kind="stable")
    curve = "c + (1 − c) " * (result.model == "3PNO") + "Φ(a(θ − b))"
    parts = [
        Chapter(
            "Parameters",
            f"P = {curve}. The bars are one standard error.",
            [figures.parameter_chart(result)],
        ),
        Chapter(
            "Curves and fit",
            f"Up to {figures.MOST_CURVES} items: the flagged ones, then those furthest from"
            " their curves."
            " A dot is the share right in a band of ability, and its area the examinees there.",
            figures.fit_charts(result),
        ),
        Chapter("Items", _COLUMNS, table=flagged_first[shown]),
        Chapter(
            "Chains",
            "The two parameters with the fewest effective draws.",
            figures.chain_charts(result),
        ),
    ]
    if summary["fixed_items"] or len(result.groups) > 1:
        parts.append(Chapter("Ability of the examinees", table=result.groups))
    reading = result.pretest.fixed.pool.reading.facts if result.pretest.fixed else {}
    return Page(f"Calibration of {result.name}", facts, parts, _notes(result), reading=reading)


def _notes(result: Calibration) -> list[str]:
    items = result.items
    summary = result.summary
    notes = []
    if not result.converged:
        slow = items["id"][items["flag"].str.contains("not converged")]
        notes.append(
            f"The chains have not converged for {counted(len(slow), 'item')} ({listing(slow)}):"
            f" R-hat is above {HIGHEST_RHAT} or there are under {FEWEST_EFFECTIVE} effective"
            f" draws. Do not rely on these estimates; run again with --draws"
            f" {max(4 * summary['draws'], 1000)}."
        )
    for flag, advice in _ADVICE.items():
        if len(marked := items["id"][items["flag"].str.contains(flag)]):
            notes.append(advice.format(listing(marked)))
    if unanswered := summary["unanswered_items"]:
        notes.append(f"Left out, since nobody answered them: {listing(unanswered)}.")
    if summary["unlinked_sets"] > 1:
        notes.append(
            f"The items fall into {summary['unlinked_sets']} sets with no examinee in common. They"
            " share a scale only if the sets were given out at random."
        )
    return notes
