"""Each form's table from raw score to reported score, and how well the form classifies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shadowcat.adaptive.scoring import Scoring
from shadowcat.arrays import Ints
from shadowcat.assembly.routing import Router
from shadowcat.irt.classification import Levels, by_information, by_outcome, by_summed_score
from shadowcat.irt.scale import Scale
from shadowcat.irt.summed_scores import inverse_characteristic_curve, summed_scores
from shadowcat.simulation.technical import ALL_CUTS

_ON_SCALE = ["scale_score", "scale_se", "level"]


def conversion_table(scoring: Scoring, forms: Sequence[Sequence[int]]) -> pd.DataFrame:
    """In one dimension: the summed-score EAP of every raw score of each form."""
    prior, grid = scoring.scorer.prior, scoring.scorer.settings.grid
    parts = []
    for number, items in enumerate(forms, 1):
        bank = scoring.pool.bank.exact.take(items)
        means, variances, shares = summed_scores(bank, prior, grid)
        raw = np.arange(len(means)) + len(items) * scoring.settings.lowest_score
        columns = {"form": number, "raw_score": raw, "theta": means, "se": variances**0.5}
        table = pd.DataFrame(columns)
        scored = table.dropna()
        if measure := scoring.scaled.get(""):
            reported = map(measure.scale.report, scored["theta"].tolist(), scored["se"].tolist())
            names = _ON_SCALE if measure.scale.levels else _ON_SCALE[:2]
            table = table.join(pd.DataFrame(reported, scored.index)[names])
        if overall := scoring.overall:
            abilities = scored["theta"] * overall.weights.item()
            table["category"] = abilities.map(overall.scale.category).astype("Int64")
        inverse = inverse_characteristic_curve(bank, prior)
        parts.append(table.assign(share=shares, theta_inverse_tcc=inverse))
    return pd.concat(parts, ignore_index=True)


def categories_of(conversion: pd.DataFrame) -> Ints:
    """The level, from 0, of each raw score of one form or path."""
    return conversion["category"].ffill().fillna(0).to_numpy(int)


def classification_table(
    scoring: Scoring, forms: Sequence[Sequence[int]], conversion: pd.DataFrame
) -> pd.DataFrame:
    """By Lee's method for scoring by the `conversion` table, and by Rudner's for patterns."""
    assert scoring.overall
    weights, scale = scoring.overall
    population = scoring.scorer.prior, scoring.scorer.settings.grid
    cuts = scale.ability_cuts / weights.item()
    rows = []
    for items, (form, table) in zip(forms, conversion.groupby("form"), strict=True):
        bank = scoring.pool.bank.exact.take(items)
        categories = categories_of(table)
        sums = np.maximum.accumulate(categories).searchsorted(np.arange(len(scale.cuts)), "right")
        methods = {
            "Lee": by_summed_score(bank, sums, cuts, *population),
            "Rudner": by_information(bank, cuts, *population),
        }
        raw_cuts = sums + table["raw_score"].min()
        for method, levels in methods.items():
            rows += [
                {"form": form, "method": method} | row for row in _rows(levels, scale, raw_cuts)
            ]
    return pd.DataFrame(rows).astype({"raw_cut": "Int64"})


def panel_classification_table(
    scoring: Scoring, routers: Sequence[Router], categories: Sequence[Ints]
) -> pd.DataFrame:
    """By Lee's method. Each panel has the `categories` of every score on every path in turn."""
    assert scoring.overall
    weights, scale = scoring.overall
    population = scoring.scorer.prior, scoring.scorer.settings.grid
    cuts = scale.ability_cuts / weights.item()
    rows = []
    for form, (router, given) in enumerate(zip(routers, categories, strict=True), 1):
        levels = by_outcome(router.outcomes, given, cuts, *population)
        no_raw_cuts = [None] * len(cuts)  # each path has its own
        rows += [{"form": form, "method": "Lee"} | row for row in _rows(levels, scale, no_raw_cuts)]
    return pd.DataFrame(rows).astype({"raw_cut": "Int64"})


def _rows(levels: Levels, scale: Scale, raw_cuts: Sequence[int | None]) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = [
        {"cut": f"{cut:g}", "raw_cut": raw_cuts[at], **levels.at_cut(at).rates()._asdict()}
        for at, cut in enumerate(scale.cuts)
    ]
    return rows + [{"cut": ALL_CUTS, **levels.rates()._asdict()}] * (len(rows) > 1)
