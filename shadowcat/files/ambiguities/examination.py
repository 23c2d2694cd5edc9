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
        """Columns of fractions whose names say nothing that is known."""
        layout = self.layout
        unknown = [h for h in layout.free if _STATISTICS.isdisjoint(words_of(h)) and not name_of(h)]
        numeric = [header for header in unknown if holds_numbers(layout.table, header)]
        return [header for header in numeric if not is_whole(layout.numbers([header]))]

    def stepped(self) -> Bools:
        """The rows that have steps. Zeros beside a right-or-wrong item only fill the cells."""
        layout = self.layout
        steps = layout.matrix(layout.headers("steps", "intercepts"))
        padded = np.isin(np.nan_to_num(steps), [0, *self.padding_values]).all(axis=1)
        padded &= layout.filled("b", "d", "minus_d") & ~(self.polytomous & self.has_own_model)
        return np.asarray(layout.filled("steps", "intercepts") & ~padded)
