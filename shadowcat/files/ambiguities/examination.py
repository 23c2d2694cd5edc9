"""What the checks of an item table's numbers share."""

from __future__ import annotations

import numpy as np

from shadowcat.arrays import Bools
from shadowcat.files.doubts import Doubts, choices_of
from shadowcat.files.layout import Layout, is_whole
from shadowcat.files.names import OTHER_SUBJECTS, name_of, words_of
from shadowcat.files.roles import MEANINGS, holds_numbers
from shadowcat.files.table import MISSING
from shadowcat.irt.families import Kind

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


class Examination:
    """A layout, with what the models named in its rows say of them."""

    def __init__(self, layout: Layout, doubts: Doubts) -> None:
        self.layout, self.doubts, self.file = layout, doubts, layout.table.name
        models = layout.models
        self.is_named = np.array([model is not None for model in models])
        self.polytomous = np.array([bool(model and model.polytomous) for model in models])
        self.has_own_model = np.array([cell not in MISSING for cell in layout.text("model")])
        self.dichotomous = self.has_own_model & ~self.polytomous
        padding = layout.settings.padding
        self.padding_values = [padding] if isinstance(padding, float) else []
        self.credit = np.array([bool(m and m.kind == Kind.PARTIAL_CREDIT) for m in models])
        self.slopeless = np.array([bool(model and "a" not in model.letters) for model in models])

    def ask(self, headers: list[str], cause: str, *roles: str) -> None:
        """Propose the first of these roles for the columns, and go on as if it were theirs."""
        layout = self.layout
        for role in [role for role, held in layout.roles.items() if set(held) <= set(headers)]:
            del layout.roles[role]
        self.doubts.withdraw(headers)
        self.doubts.column(self.file, cause, *choices_of(headers, {r: MEANINGS[r] for r in roles}))
        if roles[0] == "attributes":
            layout.settled.update(headers)
        else:
            layout.roles[roles[0]] = [*layout.headers(roles[0]), *headers]
            layout.stated.add(roles[0])

    def unexplained(self) -> list[str]:
        """Columns of fractions whose names say nothing that is known, or that they belie."""
        return [header for header in self.fractions() if not self._is_statistic(header)]

    def fractions(self) -> list[str]:
        """The columns of fractions that have no role, nor a parameter's name."""
        layout = self.layout
        numeric = [h for h in layout.free if not name_of(h) and holds_numbers(layout.table, h)]
        return [header for header in numeric if not is_whole(layout.numbers([header]))]

    def _is_statistic(self, header: str) -> bool:
        words, numbers = _STATISTICS.intersection(words_of(header)), self.layout.numbers([header])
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
