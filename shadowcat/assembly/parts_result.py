"""Assembled forms that differ: the result of a batch with parts."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.assembly.result import Assembly
from shadowcat.blueprint.audit import Audit, audit


class Parts(Assembly):
    """The tables of an `Assembly`, with a column `part`."""

    report = "shadowcat.assembly.parts_report"

    @cached_property
    def labels(self) -> pd.DataFrame:
        numbers = np.arange(self.batch.forms) // self.batch.forms_in_a_test + 1
        names = [part.name for part in self.batch.parts] * self.batch.sets
        return pd.DataFrame({"form": numbers, "part": names})

    @cached_property
    def audits(self) -> dict[str, Audit]:
        """For each part, that of its forms."""
        size = len(self.batch.parts)
        parts = enumerate(self.batch.parts)
        return {part.name: audit(part.blueprint, self.tests[at::size]) for at, part in parts}

    @cached_property
    def audit(self) -> Audit:
        """Which rules each form breaks. `rules` has what each part did with its own."""
        each = list(self.audits.values())
        broken = zip(*(one.broken for one in each), strict=True)
        length = self.batch.blueprint.with_only(self.batch.blueprint.length)
        return Audit(length, tuple(names for row in broken for names in row), each[0].spread[:1])

    @cached_property
    def rules(self) -> pd.DataFrame:
        return rules_table(self.audits)

    @property
    def summary(self) -> dict[str, Any]:
        goals = {plan.name: plan.spec.goal for plan in self.layout.plans}
        return super().summary | {"goal": ", ".join(dict.fromkeys(goals.values())), "parts": goals}


def rules_table(audits: dict[str, Audit]) -> pd.DataFrame:
    """Their tables one after another, each under its key in the column `applies_to`."""
    tables = {name: each.table() for name, each in audits.items()}
    return pd.concat(tables, names=["applies_to"]).reset_index(0).reset_index(drop=True)
