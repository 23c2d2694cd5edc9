"""The report of a calibration."""

import numpy as np

from shadowcat.calibration import figures
from shadowcat.calibration.diagnostics import FEWEST_EFFECTIVE, HIGHEST_RHAT
from shadowcat.calibration.result import FEW_ANSWERS, RARE, Calibration
from shadowcat.errors import counted, listing
from shadowcat.report.page import Chapter, Page, Verdict

_COLUMNS = (
    "Flagged items come first. RMSD is the typical gap between an item's mean scores and its curve,"
    " and fit p is near 0 for an item that does not fit."
)
_ANCHORS = (
    "The displacement is how far an anchor's difficulty has moved since it was calibrated. Below 0,"
    " it has become easier. The bars are one standard error. The slope ratio is below 1 if it tells"
    " examinees apart less well than it did."
)
_FEWEST_TO_CHECK = 3
_ADVICE = {
    "all right": "Everyone answered {} right. The estimates rest on the prior.",
    "all wrong": "No one answered {} right. The estimates rest on the prior.",
    "few answers": f"Under {FEW_ANSWERS} examinees answered {{}}. The prior counts for much.",
    "rare score": f"Under {RARE} examinees got one of the scores of {{}}. Its step is"
    " uncertain; check the scoring, or merge that score with the next.",
    "weak or miskeyed": "Abler examinees do hardly better, or worse, on {}. Check the key.",
    "imprecise": "The difficulty of {} is not known to within a deviation of the population. Gather"
    " more answers, from examinees nearer to it.",
    "misfit": "The answers to {} do not follow the curve. Review the content, or the model.",
}


def page(result: Calibration) -> Page:
    summary = result.summary
    items = result.items
    shown = items.filter(regex=r"^(id|model|(se_)?[abc]\d*)$")
    shown = shown.loc[:, shown.fillna(0).any()]  # without c, if no item guesses
    shown = shown.join(items.loc[:, "answers":"flag"])
    shown.insert(1, "flag", shown.pop("flag"))
    flagged_first = shown.sort_values("flag", key=lambda flags: flags == "", kind="stable")
    parts = [
        Chapter("Items", _COLUMNS, table=flagged_first),
        Chapter(
            "Parameters",
            "The bars are one standard error. An item with several steps stands at their mean.",
            [figures.parameter_chart(result)],
        ),
        Chapter(
            "Curves and fit",
            f"Up to {figures.MOST_CURVES} items: the flagged ones, then those furthest from"
            " their curves."
            " A dot is the mean score in a band of ability, and its area the examinees there.",
            figures.fit_charts(result),
        ),
    ]
    if result.check:
        anchors = result.anchors.sort_values("status", key=lambda s: s == "fixed", kind="stable")
        parts.append(Chapter("Anchors", _ANCHORS, [figures.anchor_chart(result)], anchors))
    if result.draws:
        text = "The two parameters with the fewest effective draws."
        parts.append(
            Chapter(
                "Chains", text, figures.chain_charts(result, result.draws), folded=result.converged
            )
        )
    if summary["fixed_items"] or len(result.groups) > 1 or result.groups["se_sd"].any():
        parts.append(Chapter("Ability of the examinees", table=result.groups))
    reading = result.pretest.fixed.pool.reading.facts if result.pretest.fixed else {}
    notes = [*_convergence_notes(result), *_anchor_notes(result), *_notes(result)]
    title = f"Calibration of {result.name}"
    return Page(
        title, _facts(result), parts, notes, reading=reading, verdict=_verdict(result, notes)
    )


def _verdict(result: Calibration, notes: list[str]) -> Verdict:
    items = counted(len(result.items), "item")
    doubts = [marks for flag, marks in result.marks.items() if flag in _ADVICE]
    flagged = int(np.any(doubts, axis=0).sum())
    sentences = [f"Review {flagged:,} of {items} before use." if flagged else ""]
    if not result.converged:
        sentences.insert(0, "The estimates have not converged, so do not use them yet.")
    elif not flagged:
        sentences = [f"The estimates of {items} have converged, and none needs review."]
    if result.check:
        drifted = len(result.summary["drifted_anchors"])
        found = f"{drifted:,}" if drifted else "none"
        sentences.append(f"Drift was found in {found} of {counted(len(result.anchors), 'anchor')}.")
    return Verdict.of(sentences, notes, failing=not result.converged)


def _facts(result: Calibration) -> dict[str, str]:
    summary = result.summary
    counts = result.items["model"].value_counts()
    models = ", ".join(f"{n:,} {name}" for name, n in counts.items())
    facts = {"Items": f"{summary['items']:,} ({models if len(counts) > 1 else result.model})"}
    if result.check:
        facts["Fixed items"] = f"{summary['fixed_items']:,}"
        facts["Drifted anchors"] = f"{len(summary['drifted_anchors']):,}"
    facts["Examinees"] = f"{summary['examinees']:,}"
    facts["Answers"] = f"{summary['answers']:,}"
    if summary["skips"]:
        how = "counted as wrong" if result.pretest.coding.skipped == "wrong" else "left out"
        facts["Skips"] = f"{summary['skips']:,}, {how}"
    facts["Converged"] = "yes" if result.converged else "NO"
    if result.draws:
        total = summary["chains"] * summary["draws"]
        facts["Highest R-hat"] = f"{summary['highest_rhat']:.3f}"
        facts["Fewest effective draws"] = f"{summary['fewest_effective_draws']:,.0f} of {total:,}"
    else:
        facts["Log-likelihood at the mode"] = f"{summary['log_likelihood']:,.2f}"
    return facts | {"Flagged items": f"{summary['flagged_items']:,}"}


def _convergence_notes(result: Calibration) -> list[str]:
    if result.converged:
        return []
    slow = result.items["id"][result.marks["not converged"]]
    which = f"{counted(len(slow), 'item')} ({listing(slow)})"
    if result.draws is None:
        return [f"The mode was not found for {which}. Do not rely on it; use the sampler."]
    return [
        f"The chains have not converged for {which}: R-hat is above {HIGHEST_RHAT} or there are"
        f" under {FEWEST_EFFECTIVE} effective draws. Do not rely on these estimates; run again with"
        f" --draws {max(4 * len(result.draws.items), 1000)}."
    ]


def _anchor_notes(result: Calibration) -> list[str]:
    anchors = result.anchors
    moves = [
        f"{row.id} ({row.displacement:+.3g}, slope × {row.slope_ratio:.2f})"
        for row in anchors.itertuples()
    ]
    by_status = anchors.assign(move=moves).groupby("status")["move"].agg(listing)
    notes = []
    if "freed" in by_status:
        notes.append(
            f"Drifted, and so freed and estimated anew: {by_status['freed']}. Once"
            " items.csv is in pool.items, the new parameters replace the old. Retire any such item"
            " that has leaked."
        )
    if "drifted" in by_status:
        notes.append(
            f"Drifted, and still fixed: {by_status['drifted']}. The new items may be"
            " off the pool's scale. Leave out anchors that you doubt with --ignore, or add more."
        )
    elif 0 < len(anchors) < _FEWEST_TO_CHECK:
        notes.append(f"The scale rests on {counted(len(anchors), 'anchor')}, too few to check.")
    if left_out := result.pretest.left_out:
        notes.append(
            f"Estimated as new, since pool.where leaves them out: {listing(left_out)}. They stay"
            " out when items.csv joins the pool, unless --items lists them."
        )
    return notes + [f"The items cannot join the pool as it is: {why}." for why in result.obstacles]


def _notes(result: Calibration) -> list[str]:
    summary = result.summary
    notes = []
    for flag, advice in _ADVICE.items():
        if len(marked := result.items["id"][result.marks[flag]]):
            notes.append(advice.format(listing(marked)))
    if unanswered := summary["unanswered_items"]:
        notes.append(f"Left out, since nobody answered them: {listing(unanswered)}.")
    retakes = result.pretest.retakes
    if retakes.left_out:
        notes.append(f"Left out, since they repeat items: {counted(retakes.left_out, 'retake')}.")
    if retakes.kept:
        notes.append(
            f"Kept, since some new item has no other answers: {counted(retakes.kept, 'retake')}"
            " with repeated items. If those were remembered, the new items come out too hard."
        )
    if summary["unlinked_sets"] > 1:
        notes.append(
            f"The items fall into {summary['unlinked_sets']} sets with no examinee in common. They"
            " share a scale only if the sets were given out at random."
        )
    return notes
