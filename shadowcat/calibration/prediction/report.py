"""The report of item parameters predicted from features."""

from shadowcat.calibration.prediction.predict import Prediction
from shadowcat.errors import listing
from shadowcat.report.page import Chapter, Page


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
    parts = [Chapter("Trees", trees, table=result.leaves), Chapter("New items", table=result.items)]
    return Page(f"Predicted items for {result.name}", facts, parts, notes, reading=result.reading)
