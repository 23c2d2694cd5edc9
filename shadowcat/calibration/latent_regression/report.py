"""The report of a latent regression."""

import math

from shadowcat.calibration.latent_regression.fit import PriorFit
from shadowcat.errors import counted
from shadowcat.report.page import Chapter, Page, Verdict

_MOST_PRINTED = 12
_WORTH_USING = 0.05
"""The share of variance under which a prior's deviation narrows by less than 3%."""


def _with_error(estimate: float, error: float) -> str:
    """Both to the error's second digit."""
    places = min(max(1 - math.floor(math.log10(error)), 0), 12)
    return f"{estimate:.{places}f} ± {error:.{places}f}"


def page(result: PriorFit) -> Page:
    table = result.regression
    population = result.population
    facts = {"Examinees": f"{result.examinees:,}"}
    for at, (dimension, share) in enumerate(result.explained.items()):
        name = f", {dimension}" if len(result.explained) > 1 else ""
        facts[f"Variance explained{name}"] = f"{share:.0%}"
        variance = population.covariance[at, at]
        facts[f"Population mean, variance{name}"] = f"{population.mean[at]:.3f}, {variance:.3f}"
    if len(result.explained) == 1 and len(table) <= _MOST_PRINTED:
        for term, covariate, level, estimate, se in table.itertuples(index=False):
            named = {"slope": f"Slope of {covariate}", "level": f"{covariate} = {level}"}
            label = (named | {"intercept": "Intercept"}).get(term, "Residual variance")
            facts[label] = _with_error(estimate, se) if se > 0 else "0 (reference)"
    notes = []
    if not result.converged:
        notes.append(
            "The estimates have not converged, so do not rely on them. The tests may be too short,"
            " a covariate may predict the answers almost perfectly, or ability.prior_mean may be"
            " far from these examinees."
        )
    if result.left_out:
        left = counted(result.left_out, "examinee")
        notes.append(f"Left out, for want of a covariate or of any answer: {left}.")
    text = (
        "An examinee's prior is normal. Its mean is the intercept, plus each slope times its"
        " covariate, plus the effect of each of their levels."
    )
    return Page(
        f"Priors for people on {result.name}",
        facts,
        [Chapter("Regression", text, table=table)],
        notes,
        reading=result.reading,
        verdict=_verdict(result, notes),
    )


def _verdict(result: PriorFit, notes: list[str]) -> Verdict:
    if not result.converged:
        return Verdict("bad", "The regression has not converged.")
    shares = dict.fromkeys(f"{share:.0%}" for share in sorted(result.explained.values()))
    first, *others = shares
    explained = " to ".join([first, *others[-1:]])
    sentences = [f"The covariates explain {explained} of the variance in ability."]
    if max(result.explained.values()) < _WORTH_USING:
        return Verdict(
            "doubtful", sentences[0], "Their priors would be much like the population's."
        )
    sentences.append("To use them, name the table regression as ability.regression.")
    return Verdict.of(sentences, notes)
