"""The report of item parameters predicted from features."""

from shadowcat.calibration.prediction.predict import Prediction
from shadowcat.errors import counted, listing
from shadowcat.report.page import Chapter, Page, Verdict


def page(result: Prediction) -> Page:
    facts = {
        "New items": f"{len(result.items):,}",
        "Calibrated items": f"{result.calibrated:,}",
        "Features": listing(result.features),
        **{f"Variance of {p} explained": f"{share:.0%}" for p, share in result.explained.items()},
    }
    notes = [
        f"The features do not predict {letter}, so every new item has the pool's mean and spread."
        for letter, share in result.explained.items()
        if not share
    ]
    trees = "Each leaf's mean is the prediction, and its deviation the standard error."
    return Page(
        f"Predicted items for {result.name}",
        facts,
        [Chapter("New items", table=result.items), Chapter("Trees", trees, table=result.leaves)],
        notes,
        reading=result.reading,
        verdict=Verdict.of(_verdict(result), notes, failing=not any(result.explained.values())),
    )


def _verdict(result: Prediction) -> list[str]:
    shares = [f"{share:.0%} of that of {name}" for name, share in result.explained.items() if share]
    if not shares:
        return ["The features predict none of the parameters. Try others, or pretest the items."]
    shares[0] = shares[0].replace("that of", "the variance of")
    return [
        f"In cross-validation, the features explain {listing(shares)}.",
        f"The parameters of {counted(len(result.items), 'new item')} are provisional: give them"
        " to calibrate --priors after a pretest.",
    ]
