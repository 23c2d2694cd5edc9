"""Slopes, locations and asymptotes whose numbers do not fit their names."""

import re

import numpy as np

from shadowcat.arrays import Floats, is_whole
from shadowcat.errors import InputError, listing
from shadowcat.files.items.ambiguities import Offer, offers_of
from shadowcat.files.items.layout import natural_key
from shadowcat.files.items.plausibility.checks import ROUNDING, PlausibilityChecks
from shadowcat.files.items.roles import MEANINGS
from shadowcat.files.names import alphanumeric, parse_header, words_of
from shadowcat.files.pool_settings import LOCATIONS, PARAMETERS, SLOPES

_NORMAL_METRIC = (1.7, 1.702)
_METRICS = {1.702: "normal: the logit is 1.702·a·(θ − b)", 1: "logistic: the logit is a·(θ − b)"}
_NORMAL = "normal|probit|ogive"
_NORMAL_LINKS = {"probit", "ogive", "normalogive", "normalmetric"}
_ENOUGH = 5
"""Items. In fewer, the range of a column's numbers is no evidence."""
_ALTERNATIVES = {"a": SLOPES, "c": ("c", "logit_c"), "u": ("u", "logit_u", "slip")}


class ParameterChecks(PlausibilityChecks):
    def second_location(self) -> None:
        """Beside b, a column d may be catR's upper asymptote, the constant D or the intercept."""
        layout = self.layout
        if len(headers := layout.inferred("d")) == 1 and "d" in words_of(headers[0]):
            numbers = layout.numbers(headers)
            both = layout.filled("d") & layout.filled("b", "steps")
            is_constant = np.isin(numbers, (1, *_NORMAL_METRIC)).all() and (numbers > 1).any()
            is_ceiling = 2 * ((numbers > 0.5) & (numbers <= 1)).sum() > len(numbers)
            if is_constant and layout.has("b", "steps", "intercepts") and not layout.has("scaling"):
                layout.move("d", "scaling")
            elif both.any() and is_ceiling and not (layout.has("u") or self._agree("b", "d")):
                layout.move("d", "u")
        for difficulty, intercept in [("b", "d"), ("steps", "intercepts"), ("b", "minus_d")]:
            if (layout.filled(difficulty) & layout.filled(intercept)).any():
                self._either(difficulty, intercept)

    def _agree(self, difficulty: str, intercept: str) -> bool:
        layout = self.layout
        b, d = (layout.matrix(layout.headers(role)) for role in (difficulty, intercept))
        if b.shape != d.shape or len(layout.headers(*SLOPES)) > 1:
            return False
        slopes = np.nan_to_num(layout.values("a"), nan=1.0)[:, None]
        return not (np.abs(d + slopes * b) > ROUNDING * (1 + np.abs(b))).any()

    def _either(self, difficulty: str, intercept: str) -> None:
        layout = self.layout
        if intercept != "minus_d" and self._agree(difficulty, intercept):
            return
        cause = f"{listing(layout.headers(difficulty, intercept))} give two locations that differ"
        several = len(layout.headers(*SLOPES)) > 1
        order = (difficulty, intercept) if several else (intercept, difficulty)
        spare = next((role for role in order if layout.inferred(role)), None)
        if spare is None:
            raise InputError(cause, "name only one of them in [pool.columns]", layout.table.name)
        if layout.stated & {difficulty, intercept}:
            layout.move(spare, None)
            return
        others: tuple[str, ...] = ("u", "slip", "scaling") if spare == "d" else ()
        if [alphanumeric(header) for header in layout.headers(spare)] == ["c1"]:
            others = ("c",)
        self.ask(layout.headers(spare), cause, "attributes", spare, *others)

    def has_location(self) -> bool:
        """Whether the table has parameters at all."""
        layout = self.layout
        headers = layout.headers(*LOCATIONS)
        c = layout.inferred("c")
        if [alphanumeric(header) for header in headers] == ["d"] and layout.inferred("d"):
            if not (layout.has(*SLOPES) or layout.names_models):
                layout.move("d", None)
                if not is_whole(layout.numbers(headers)):
                    self.ask(headers, "the column d has no slope beside it", "d", "attributes")
        elif not headers and layout.has(*SLOPES) and "c" in map(alphanumeric, c):
            self.ask(c[:1], f"the column {c[0]} seems to be no asymptote", "d", "minus_d", "b")
        elif not headers:
            self._missing_location()
        if not layout.blank.all():
            return True
        for role in [role for role in (*PARAMETERS, "model") if layout.has(role)]:
            layout.move(role, None)
        return False

    def _missing_location(self) -> None:
        layout = self.layout
        spare = self.unexplained()
        slopes = layout.headers(*SLOPES)
        if layout.has("model") and self.is_named.any() and not slopes:
            after = layout.table.headers[layout.table.headers.index(layout.roles["model"][0]) + 1 :]
            if numeric := [h for h in after if h in layout.unassigned and len(layout.numbers([h]))]:
                cause = f"no name says what the columns {listing(numeric)} hold"
                self.ask(numeric, cause, "parameters", "attributes")
        elif slopes and (series := _series(spare)):
            cause = f"there is a slope, and no name says that {listing(series)} are its steps"
            self.ask(series, cause, "steps", "intercepts")
        elif slopes and spare:
            cause = f"there is a slope, and no name says that {spare[0]} or another column is b"
            self.ask(spare[:1], cause, "b", "d", "minus_d")
        elif layout.inferred("a") and not is_whole(layout.numbers(slopes)):
            self.ask(slopes, f"{listing(slopes)} has no difficulty beside it", "attributes")
        elif layout.stated.intersection(PARAMETERS):
            raise InputError("no column gives b", "name one in [pool.columns]", layout.table.name)

    def classical_statistics(self) -> None:
        """Outside IRT, difficulty is the share of right answers, or a rating."""
        layout = self.layout
        headers = layout.inferred("b")
        if layout.names_models or len(headers) != 1 or "b" in words_of(headers[0]):
            return
        numbers = layout.numbers(headers)
        shares = ((numbers >= 0) & (numbers <= 1)).all()
        rated = is_whole(numbers) and numbers.max(initial=0) <= 100
        if len(numbers) >= _ENOUGH and (shares or rated) and not layout.has("steps", "c"):
            kind = "shares of right answers" if shares else "ratings"
            cause = f"{headers[0]} holds what may be {kind}, and not IRT difficulties"
            ignored = Offer("attributes", headers + layout.inferred("a"), "not parameters")
            layout.offer(cause, ignored, Offer("b", headers, MEANINGS["b"]))

    def packed_rows(self) -> None:
        """TestDesign reads by position, so its files may have a header that is not true."""
        layout = self.layout
        if not layout.inferred("a") or layout.has("steps", "intercepts") or not layout.has("model"):
            return
        slopes = layout.values("a")
        shifted = self.slopeless & layout.filled("a") & ~layout.filled(*LOCATIONS)
        shifted |= self.slopeless & self.polytomous & layout.filled("a") & (slopes != 1)
        shifted |= self.polytomous & (np.nan_to_num(layout.values("c")) != 0)
        if shifted.any():
            named = {*layout.headers(*PARAMETERS), *layout.ignored}
            first = layout.table.headers.index(layout.roles["a"][0])
            headers = [h for h in layout.table.headers[first:] if h in named and parse_header(h)]
            line = layout.table.lines[shifted.argmax()]
            cause = f"row {line} fills the columns {listing(headers)} whatever their names say"
            self.ask(headers, cause, "parameters")

    def rasch_items(self) -> None:
        """A Rasch calibration may report slopes that it does not use, or a slope of 1 as PAR1."""
        layout = self.layout
        slopes = layout.values("a")[self.slopeless]
        headers = [header for header in layout.inferred("a") if "a" not in words_of(header)]
        if len(headers) == 1 and len(set(slopes[~np.isnan(slopes)])) > 1:
            roles = ("attributes", "a")[:: 1 if self.slopeless.all() else -1]
            self.ask(headers, f"items of a Rasch model differ in {headers[0]}", *roles)
        headers = layout.inferred("parameters")
        second = np.nan_to_num(layout.matrix(headers[1:2])[self.slopeless])
        if second.any() and not self.polytomous.any() and len(headers) < 5:
            for role, header in zip("abcu", headers, strict=False):
                self.ask([header], f"1PL items fill {headers[1]}, and TestDesign's do not", role)

    def several_slopes(self) -> None:
        headers = self.layout.inferred("b")
        if headers and len(self.layout.headers(*SLOPES)) > 1 and not self.layout.has("d", "steps"):
            cause = (
                f"with several slopes, {headers[0]} is ambiguous: papers differ in its sign and"
                " scale (for a·(θ − b), give d = -b × sum(a); for Reckase's MDIFF, d = -b × |a|)"
            )
            self.ask(headers, cause, "minus_d", "d")

    def asymptotes(self) -> None:
        layout = self.layout
        if headers := layout.inferred("c"):
            c = np.nan_to_num(layout.values("c"))
            numbers = layout.numbers(headers)
            if c[self.stepped() & ~self.dichotomous].any() and (
                self.polytomous.any() or len(layout.headers("steps", "intercepts")) > 1
            ):
                cause = f"items with steps have no guessing, yet they fill {listing(headers)}"
                self.ask(headers, cause, "shift", "attributes")
            elif (numbers < 0).any() and 2 * ((numbers < 0) | (numbers > 1)).sum() > len(numbers):
                is_intercept = self._agree("b", "c") or (numbers > 1).any()
                roles = ("attributes", "logit_c")[:: 1 if is_intercept else -1]
                self.ask(headers, f"{listing(headers)} is below 0, so it is no probability", *roles)
        if headers := layout.inferred("u"):
            numbers = layout.numbers(headers)
            if 2 * (numbers > 1).sum() > len(numbers):
                cause = f"{listing(headers)} is above 1, so it is no probability"
                self.ask(headers, cause, "logit_u", "attributes")
            elif 2 * (numbers < 0.5).sum() > len(numbers):
                cause = f"{listing(headers)} is too low for an upper asymptote"
                self.ask(headers, cause, "slip", "u", "attributes")

    def scaling(self) -> None:
        layout = self.layout
        numbers = layout.numbers(headers := layout.inferred("scaling"))
        if ((numbers < 1) | (numbers > 1.75)).any():
            cause = f"{listing(headers)} holds numbers that are neither 1 nor 1.7"
            self.ask(headers, cause, "attributes", "scaling")
        for header in () if layout.has("scaling") else self.unexplained():
            if np.isin(layout.numbers([header]), (1, *_NORMAL_METRIC)).all():
                cause = f"{header} holds only scaling constants"
                self.ask([header], cause, "scaling", "attributes")
        if layout.settings.has_scaling:
            return
        for header in self._on_normal_metric():
            cause = f"{header} speaks of the normal metric, and pool.scaling is not set"
            layout.ask_setting("scaling", cause, _METRICS)
        if layout.table.unknown_scaling:
            layout.ask_setting("scaling", *layout.table.unknown_scaling)

    def _on_normal_metric(self) -> list[str]:
        """The columns whose name or cells mention it, as a_probit does."""
        layout = self.layout
        ogives = all(model and not model.family.takes_scaling for model in set(layout.models))
        if ogives or layout.has("scaling"):
            return []
        found = [h for h in layout.inferred("a") if re.search(_NORMAL, alphanumeric(h))]
        for header in layout.unassigned:
            cells = set(map(str.casefold, set(layout.table.cells(header))))
            if alphanumeric(header) in ("metric", "link"):
                found += [header] * any(re.search(_NORMAL, cell) for cell in cells)
            elif len(cells) < _ENOUGH and not _NORMAL_LINKS.isdisjoint(map(alphanumeric, cells)):
                found.append(header)
        return found

    def unnamed_parameters(self) -> None:
        """Without a model's name, a slope or guessing that is passed over would go unnoticed."""
        layout = self.layout
        if layout.has("parameters") or len(layout.table) < 2:
            return
        # If every row names its model, only the parameters of those models can be missing.
        needed = {letter for model in set(layout.models) if model for letter in model.letters}
        possible = "a" if layout.has("steps", "intercepts") else "acu"
        possible += "".join(needed)
        for header in self.unexplained():
            role = _resembled_parameter(layout.numbers([header]))
            in_question = role in (needed if self.is_named.all() else possible)
            if role and in_question and not layout.has(*_ALTERNATIVES[role]):
                roles = (role, "attributes") if role in needed else ("attributes", role)
                cause = f"no name gives {MEANINGS[role]}, and {header} holds numbers like it"
                self.ask([header], cause, *roles)

    def dimension(self) -> None:
        layout = self.layout
        if layout.has("dimension") or len(layout.headers(*SLOPES)) > 1:
            return
        for header in layout.unassigned:
            if alphanumeric(header) in ("dimension", "dim", "trait", "factor"):
                layout.roles["dimension"] = [header]
                if len(layout.dimensions) > 1:
                    meanings = {"dimension": "an ability of its own for each value"}
                    offers = offers_of([header], meanings | {"attributes": "one ability for all"})
                    layout.offer(f"{header} may name several abilities", *offers)
                del layout.roles["dimension"]


def _series(headers: list[str]) -> list[str]:
    """The first group of headers that differ only in a final number, in the numbers' order."""
    stems: dict[str, list[str]] = {}
    for header in sorted(headers, key=natural_key):
        stems.setdefault(header.rstrip("0123456789"), []).append(header)
    return next((series for series in stems.values() if len(series) > 1), [])


def _resembled_parameter(numbers: Floats) -> str:
    """The parameter in whose usual range these numbers lie, if any."""
    low, middle, high = np.quantile(numbers, [0, 0.5, 1])
    if low >= 0 and high <= 0.5:
        return "c"
    if middle > 0.85 and high <= 1:
        return "u"
    return "a" if low > 0 and 0.3 < middle < 3 and high < 6 else ""
