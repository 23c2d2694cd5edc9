"""The nearest item that can stand in a form for one that may not be given."""

from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from shadowcat.adaptive.fixed.forms import Form, FormSet, Route, Swaps
from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.blueprint.audit import audit
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.clauses import TOLERANCE
from shadowcat.irt.priors import Prior
from shadowcat.solver.programme import Programme, compile_programme

_STEPS = np.linspace(-2.5, 2.5, 11)
_MOST_AUDITED = 200


class Substitutes:
    """A substitute is in no form, so the limits on use and overlap still hold. It has the item's
    passage and highest score, so the routing does too, and it keeps every hard rule.
    """

    def __init__(self, forms: FormSet, prior: Prior) -> None:
        self._whole = forms.blueprint
        self._prior = prior
        self._is_spare = np.ones(len(forms.blueprint.pool), dtype=bool)
        self._is_spare[[item for form in forms.forms for item in form.items]] = False
        self._programmes: dict[Blueprint, Programme] = {}

    @cached_property
    def _curves(self) -> Floats:
        """A row for each item: its expected score and information along each dimension."""
        prior, bank = self._prior, self._whole.pool.bank
        theta = prior.mean + np.kron(np.diag(prior.deviations), _STEPS[:, None])
        weights = np.tile(np.exp(-(_STEPS**2) / 4), len(prior.mean))[:, None]
        information = bank.information(theta) * float(np.mean(prior.deviations**2))
        return np.vstack([weights * bank.expected_scores(theta), weights * information]).T

    def nearest(
        self, form: Form, paths: list[Route], swaps: Swaps, item: int, barred: Collection[int]
    ) -> int | None:
        """For an item of a form that already has these `swaps`, and these `paths` left to take."""
        blueprint = self._whole
        top_scores, passages = blueprint.pool.bank.top_scores, blueprint.columns.passage_of
        alike = self._is_spare & (top_scores == top_scores[item]) & (passages == passages[item])
        taken = [*barred, *(new for new in swaps.values() if new is not None)]
        alike[list(filter(blueprint.columns.is_item, taken))] = False
        candidates = np.flatnonzero(alike)
        tests = list(self._tests_with(item, form, paths, swaps))
        for rules, test in tests:
            candidates = candidates[self._keep_rows(rules, test, item, candidates)]
        distances = ((self._curves[candidates] - self._curves[item]) ** 2).sum(axis=1)
        nearest = candidates[distances.argsort(kind="stable")[:_MOST_AUDITED]].tolist()
        for rules, test in tests:  # the rows know nothing of the order of delivery
            trials = [[new if old == item else old for old in test] for new in nearest]
            broken = audit(rules, trials).broken
            nearest = [new for new, names in zip(nearest, broken, strict=True) if not names]
        return int(nearest[0]) if nearest else None

    def _tests_with(
        self, item: int, form: Form, paths: list[Route], swaps: Swaps
    ) -> Iterator[tuple[Blueprint, list[int]]]:
        """The modules and the paths that hold an item, each with its rules."""
        holders = {at for path in paths for at in path if item in form.modules[at].items}
        for module in (form.modules[at] for at in sorted(holders)):
            yield module.blueprint, module.with_swaps(swaps)
        for path in paths:
            if holders.intersection(path):
                yield form.rules[path], form.test(path, swaps)

    def _keep_rows(self, rules: Blueprint, test: list[int], item: int, candidates: Ints) -> Bools:
        """Which candidates keep the rows of the hard rules, in a test in place of the item."""
        if rules not in self._programmes:
            hard = [clause for clause in rules.besides_length if clause.is_hard]
            self._programmes[rules] = compile_programme(rules, hard)
        programme = self._programmes[rules]
        x = rules.columns.chosen([test])[:, 0].astype(float)
        x[item] = 0
        sums = programme.matrix @ x
        lower = programme.row_lower - sums - 10 * TOLERANCE
        upper = programme.row_upper - sums + 10 * TOLERANCE
        is_off = (lower > 0) | (upper < 0)
        entries = programme.by_column[candidates].tocoo()
        stays_off = (entries.data < lower[entries.col]) | (entries.data > upper[entries.col])
        mended = np.bincount(entries.row, 1.0 * is_off[entries.col] - stays_off, len(candidates))
        return np.asarray((mended == is_off.sum()) & (programme.upper[candidates] > 0))
