"""What the checks of an item table's numbers share."""

import numpy as np

from shadowcat.arrays import Bools, is_whole
from shadowcat.files.items.layout import Layout
from shadowcat.files.items.roles import as_roles, holds_numbers
from shadowcat.files.names import OTHER_SUBJECTS, parse_header, words_of
from shadowcat.files.table import MISSING

ROUNDING = 0.03
"""How far numbers that should be equal can differ when printed with two decimals."""
_STATISTICS = (OTHER_SUBJECTS - {"t", "z"}) | {
    *("infit", "outfit", "msq", "mnsq", "ms", "fit", "rmsd", "rmsea", "pval", "se", "rit", "r"),
    *("biserial", "mean", "weight", "points", "seconds", "minutes", "exposure", "rate", "cap"),
    *("ci", "level", "grade", "standard", "age"),
}
"""Words in the names of columns that hold fractions, and no parameter."""
_SIGNED = {
    *("infit", "outfit", "fit", "dif", "cov", "ci", "lo", "hi", "lcl", "ucl", "time", "speed"),
    *("rt", "option", "opt", "choice", "answer", "distractor", "foil"),
}
"""Those among them whose numbers may be of any size and sign."""
_BOUNDED = {
    *("cor", "corr", "r", "rit", "biserial", "pbis", "ptbis", "rpb", "index", "ctt", "classical"),
    *("cronbach", "p", "pval", "pvalue", "prop"),
}
"""Those whose numbers lie from −1 to 1, or are percentages. The rest are never below 0."""


class PlausibilityChecks:
    """A layout, with what the models named in its rows say of them."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        models = layout.models
        self.is_named = np.array([model is not None for model in models])
        self.polytomous = np.array([bool(model and model.polytomous) for model in models])
        self.has_own_model = np.array([cell not in MISSING for cell in layout.text("model")])
        self.dichotomous = self.has_own_model & ~self.polytomous
        padding = layout.settings.padding
        self.padding_values = [padding] if isinstance(padding, float) else []
        self.sums_steps = np.array([bool(model and model.family.sums_steps) for model in models])
        self.slopeless = np.array([bool(model and "a" not in model.letters) for model in models])

    def ask(self, headers: list[str], cause: str, *roles: str) -> None:
        """Propose the first of these roles for the columns, and go on as if it were theirs."""
        layout = self.layout
        for role in [role for role, held in layout.roles.items() if set(held) <= set(headers)]:
            del layout.roles[role]
        layout.offer(cause, *as_roles(headers, *roles), instead_of=headers)
        if roles[0] == "attributes":
            layout.ignored.update(headers)
        else:
            layout.roles[roles[0]] = [*layout.headers(roles[0]), *headers]
            layout.stated.add(roles[0])

    def unexplained(self) -> list[str]:
        """Columns of fractions that are not named as a statistic, or cannot be that statistic."""
        return [header for header in self.fractions() if not self._is_statistic(header)]

    def fractions(self) -> list[str]:
        """The columns of fractions that have no role, nor a parameter's name."""
        unknown = [header for header in self.layout.unassigned if not parse_header(header)]
        numeric = [header for header in unknown if holds_numbers(self.layout.table, header)]
        return [header for header in numeric if not is_whole(self.layout.numbers([header]))]

    def _is_statistic(self, header: str) -> bool:
        words = _STATISTICS.intersection(words_of(header))
        numbers = self.layout.numbers([header])
        if not words or words & _SIGNED:
            return bool(words)
        if words & _BOUNDED and (np.abs(numbers) <= 1).all():
            return True
        # A code such as −99 for a missing statistic is a whole number.
        is_signed = bool((numbers[numbers % 1 != 0] < 0).any())
        return not is_signed and (not words <= _BOUNDED or numbers.max() > 6)

    def stepped(self) -> Bools:
        """The rows that have steps. Zeros beside a right-or-wrong item only fill the cells."""
        layout = self.layout
        steps = layout.matrix(layout.headers("steps", "intercepts"))
        padded = np.isin(np.nan_to_num(steps), [0, *self.padding_values]).all(axis=1)
        padded &= layout.filled("b", "d", "minus_d") & ~(self.polytomous & self.has_own_model)
        return np.asarray(layout.filled("steps", "intercepts") & ~padded)
