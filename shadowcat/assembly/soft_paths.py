"""What swaps do to the cost of soft rules on paths, which every module on a path bears."""

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.batch import Batch
from shadowcat.assembly.slack import touched_rows
from shadowcat.assembly.swaps import SIGNS, Swaps, with_nothing


class PathCosts:
    """For moves of some `items` out of or into the modules `involved`."""

    def __init__(self, batch: Batch, forms: Bools, involved: list[int], items: Ints) -> None:
        others = [form for form in batch.affected_by(involved) if form not in involved]
        self._involved = len(involved)
        self._own_losses = batch.own_losses(forms[others], others)[:, None]
        self._units = np.array([[batch.part_of(form).unit] for form in involved + others])
        self._paths = []
        for rules, modules in batch.paths_through(involved + others):
            rows, values = touched_rows(rules.led_by(batch.part_of(involved[0])), items)
            soft = rules.weights[rows] > 0
            rows = rows[soft]
            holds = np.isin(involved + others, modules)
            sign = SIGNS[: len(involved)] @ holds[: len(involved)]
            sums = forms[modules].sum(axis=0) @ rules.coefficients
            slack = rules.lower[rows] - sums[rows], rules.upper[rows] - sums[rows]
            weights = rules.weights[rows]
            fixed = rules.penalty(forms[modules]) - np.abs(np.clip(0, *slack)) @ weights
            self._paths.append((holds, with_nothing(sign * values[:, soft]), slack, weights, fixed))

    def after(self, swaps: Swaps, moves: Ints) -> tuple[Floats, Floats]:
        """Modules × moves: the cost to each one involved, and the whole loss of each other one."""
        costs = np.zeros((len(self._units), len(moves)))
        for holds, values, slack, weights, fixed in self._paths:
            shifts = swaps.shifts(values, moves)
            cost = np.abs(shifts.clip(*slack) - shifts) @ weights + fixed
            costs[holds] = np.maximum(costs[holds], cost)
        costs /= self._units
        return costs[: self._involved], costs[self._involved :] + self._own_losses
