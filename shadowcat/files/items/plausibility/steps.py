"""Steps that programs read in different ways."""

import numpy as np

from shadowcat.arrays import Bools, Floats
from shadowcat.errors import listing
from shadowcat.files.items.ambiguities import Offer, offers_of
from shadowcat.files.items.layout import natural_key
from shadowcat.files.items.plausibility.checks import ROUNDING, PlausibilityChecks
from shadowcat.files.names import words_of
from shadowcat.files.pool_settings import SLOPES

_CODES = (99, 999)
_FAR = 30
"""If the other steps are all smaller than this, 99 or 999 is unlikely to be a step."""
_STEPPED = {
    "GR": "graded response: a·(θ − bk) is the log odds of k or more, against less",
    "GPC": "generalised partial credit: a·(θ − bk) is the log odds of k, against k − 1",
    "PC": "partial credit: θ − bk is the log odds of k, against k − 1",
}
_ORDERS = {
    "3PL": "a, b, c",
    "2PL": "a, b",
    "1PL": "b",
    "GR": "a, b1, b2, ..., of the graded response model",
    "GPC": "a, b1, b2, ..., of the generalised partial credit model",
}


class StepChecks(PlausibilityChecks):
    def unnamed_location(self) -> None:
        """Steps that add up to 0 in every item are offsets from a location, and others may be."""
        layout = self.layout
        steps = layout.matrix(layout.headers("steps", "intercepts"))[self.stepped()]
        located = (layout.filled("b") & self.stepped()).any()
        if located or not len(steps) or layout.stated & {"steps", "intercepts"}:
            return
        spare = self.unexplained()
        signed = [header for header in spare if layout.numbers([header]).min() < 0]
        if self.fractions() and (np.abs(np.nansum(steps, axis=1)) < ROUNDING).all():
            header = (signed or spare or self.fractions())[0]
            cause = f"each item's steps add up to 0, so {header} may be its location"
            self.ask([header], cause, "b", "attributes")
            signed = signed[1:]
        for header in signed:
            self.ask([header], f"{header} may be a location beside the steps", "attributes", "b")

    def unnamed_steps(self) -> None:
        """Without its steps, a polytomous item would pass for one scored right or wrong."""
        layout = self.layout
        if layout.has("steps", "intercepts", "parameters") or self.dichotomous.all():
            return
        spare = sorted(self.unexplained(), key=natural_key)
        series = [header for header in spare if words_of(header)[-1:] in (["0"], ["1"], ["2"])]
        if spare and self.polytomous.any():
            cause = f"no name gives the polytomous items steps, and {listing(spare)} may hold them"
            self.ask(spare, cause, "steps", "attributes")
        elif len(series) > 1:
            stem = words_of(series[0])[:-1]
            series = [header for header in spare if words_of(header)[:-1] == stem]
            self.ask(series, f"{listing(series)} may be steps", "attributes", "steps")

    def offsets(self) -> None:
        layout = self.layout
        both = self.stepped() & layout.filled("b")
        if not both.any() or layout.settings.offsets == "none":
            return
        if layout.inferred("intercepts") and not layout.has("steps"):
            layout.move("intercepts", "steps")
        self._placeholders(both)
        if layout.settings.offsets is None and layout.has("steps"):
            headers = layout.headers("steps")
            location = layout.headers("b")[0]
            readings = {
                "minus": f"a step is {location} − {headers[0]}, as in PARSCALE, IRTPRO and NAEP",
                "plus": f"a step is {location} + {headers[0]}, as in Winsteps, ConQuest and TAM",
                "none": f"{headers[0]} is the step itself, and {location} only sums the steps up",
            }
            first = _likeliest_offsets(layout.matrix(headers)[both], layout.values("b")[both])
            cause = f"programs combine {location} with {listing(headers)} in different ways"
            cause += ", and pool.offsets does not say which"
            layout.ask_setting("offsets", cause, {first: readings[first]} | readings)

    def _placeholders(self, rows: Bools) -> None:
        """Programs print an offset of 0 for the lowest score, or for the highest."""
        headers = self.layout.inferred("steps")
        offsets = self.layout.matrix(headers)[rows]
        for end, kept in [(0, headers[1:]), (-1, headers[:-1])]:
            if len(headers) > 2 and len(offsets) > 1 and (offsets[:, end] == 0).all():
                cause = f"{headers[end]} is 0 for every item, so it may be no step"
                offers = (
                    Offer("steps", kept, f"{len(kept) + 1} scores: it only holds a place"),
                    Offer("steps", headers, f"{len(headers) + 1} scores: it is a step"),
                )
                self.layout.offer(cause, *offers, instead_of=headers)
                self.layout.roles["steps"] = kept
                return

    def cumulative_intercepts(self) -> None:
        """Only beside d0 or ak1 is it known that a partial credit item's d1, d2 are mirt's."""
        layout = self.layout
        headers = layout.inferred("intercepts")
        several = (~np.isnan(layout.matrix(headers))).sum(axis=1) > 1
        if (several & self.sums_steps).any() and not layout.has("zero", "scoring"):
            cause = f"programs read {listing(headers)} of a partial credit item in different ways"
            meanings = {
                "steps": "step difficulties: a·(θ − d) is the log odds of each step",
                "intercepts": "mirt's: P(k) is proportional to exp(k·a·θ + dk)",
            }
            layout.offer(cause, *offers_of(headers, meanings), instead_of=headers)

    def missing_codes(self) -> None:
        """A later step such as −99, far from all the others, may stand for a blank."""
        layout = self.layout
        headers = layout.inferred("steps", "intercepts", "parameters")
        values = layout.matrix(headers)[self.polytomous | self.stepped()]
        coded = np.isin(np.abs(values), _CODES)
        if layout.settings.padding is not None or (np.abs(values[~coded]) > _FAR).any():
            return
        if len(codes := values[:, 1:][coded[:, 1:]]):
            cause = f"{codes[0]:g} among {listing(headers)} may stand for a blank"
            meanings = {int(codes[0]): "it only fills the end of a row", "none": "it is a step"}
            layout.ask_setting("padding", cause, meanings)

    def padding(self) -> None:
        """A 0 at the end of a row may be a step, or only fill a cell."""
        layout = self.layout
        headers = layout.inferred("steps", "intercepts", "parameters")
        if not headers or layout.settings.padding is not None or layout.has("categories"):
            return
        values = layout.matrix(headers)
        zeros = values[:, -1] == 0
        stepped = self.polytomous | self.stepped()
        ending = zeros & stepped & (values != 0).any(axis=1)
        elsewhere = (zeros & ~stepped & (layout.has("parameters") | ~self.stepped())).any()
        repeated = len(headers) > 2 and (ending & (values[:, -2] == 0)).any()
        fractions = ending & (np.nan_to_num(values * 10) % 1 > 1e-6).any(axis=1)
        if len(headers) > 1 and ending.any() and (elsewhere or repeated or fractions.sum() > 1):
            cause = f"row {layout.table.lines[ending.argmax()]} ends in a 0 that may be no step"
            meanings = {0: "zeros at the end only fill the row", "none": "they are steps"}
            layout.ask_setting("padding", cause, meanings)

    def unnamed_model(self) -> None:
        layout = self.layout
        if layout.has("parameters") and not layout.names_models:
            width = len(layout.headers("parameters"))
            names = [f"{width}PL" if width < 4 else "GR", *_ORDERS]
            orders = {name: f"the columns are {_ORDERS[name]}" for name in names}
            layout.ask_setting("model", "no column names the items' model", orders)
        steps = layout.matrix(layout.headers("steps"))
        if ((~np.isnan(steps)).sum(axis=1) > 1)[~self.is_named & self.stepped()].any():
            if set(layout.text("model")) - {""} and not self.is_named.any():
                return  # the names are not known, which each row's message says
            rises = np.diff(steps, axis=1)
            ordered = not ((rises < 0).any() and (rises > 0).any())
            ordered &= not (layout.filled("b") & self.stepped()).any()
            names = ["GR", "GPC"][:: 1 if ordered else -1] if layout.has(*SLOPES) else ["PC"]
            meanings = {name: _STEPPED[name] for name in names}
            layout.ask_setting("model", "items have steps but no model", meanings)


def _likeliest_offsets(steps: Floats, locations: Floats) -> str:
    """Steps mostly rise, so offsets that fall are subtracted."""
    if (np.abs(np.nanmean(steps, axis=1) - locations) < ROUNDING).all() or not locations.any():
        return "none"
    return "minus" if np.nansum(np.diff(steps, axis=1)) < 0 else "plus"
