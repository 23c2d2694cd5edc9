"""The swaps of units that are likeliest to even out a partition, as the surrogate predicts."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.assembly.swaps import NOTHING, Swaps, nearest_moves, swapped
from shadowcat.rotation.evaluation import Evaluator, Fidelity, ScoredPartition
from shadowcat.rotation.problem import PartitionProblem

_UNITS_A_SIDE = 48
_BREADTH = 2500
_MOST_MOVES = 100


@dataclass
class MoveGenerator:
    """Until real tests are measured, each pool keeps its core, so that it always holds a test."""

    problem: PartitionProblem
    evaluator: Evaluator
    cores: Bools
    rng: np.random.Generator
    _tried: set[tuple[Fidelity, int]] = field(default_factory=set)

    def pick_pools(self, current: ScoredPartition) -> list[int]:
        """A pool far from the mean, and one that deviates the other way, or else the reserve."""
        deviations = self.evaluator.deviations(current)
        squares = deviations**2
        odds = squares[:, self.evaluator.best_tests].sum(axis=1) + 0.1 * squares.sum(axis=1) + 1e-15
        one = int(self.rng.choice(len(odds), p=odds / odds.sum()))
        opposite = [at for at in (deviations @ deviations[one]).argsort().tolist() if at != one]
        other = opposite[min(self.rng.geometric(0.5), len(opposite)) - 1]
        return [one] if self.problem.size and self.rng.random() < 0.4 else [one, other]

    def moves(self, current: ScoredPartition, involved: list[int]) -> Iterator[Swaps]:
        """Units to leave the first pool and to enter it: untried, and the most promising first."""
        features, gains = self._predictors(current, involved)
        out, into = np.meshgrid(*self._sides(current, involved, features))
        swaps = Swaps(out[out != into], into[out != into])
        if not len(swaps.leaving):
            return
        shifts = swaps.shifts(features, swaps.singles) * self.evaluator.weights
        wanted = self._wanted_shift(current, involved)
        sizes = np.append(self.problem.master.sizes, 0)
        found: list[tuple[float, list[int]]] = []
        # A prediction is surest for a single swap, and a re-plan should move few items.
        depths = [1, 2, 4] if current.fidelity is Fidelity.SURROGATE else [1, 2]
        for depth in depths if self.problem.previous is None else [1]:
            most = _MOST_MOVES * (20 if depth == 1 else 1)
            moves = nearest_moves(shifts, wanted, depth, self.rng, _BREADTH, most)
            fits = self.problem.fits(current.partition, involved, swaps.shifts(sizes, moves))
            moves = moves[fits & swaps.distinct(moves)]
            costs = ((shifts[moves].sum(axis=1) - wanted) ** 2).sum(axis=1)
            found += zip((costs - swaps.shifts(gains, moves)).tolist(), moves.tolist(), strict=True)
        for _, chosen in sorted(found)[:_MOST_MOVES]:
            move = Swaps(swaps.leaving[chosen], swaps.entering[chosen])
            after = np.packbits(swapped(current.partition, involved, move))
            if (key := (current.fidelity, hash(after.tobytes()))) not in self._tried:
                self._tried.add(key)
                yield move

    def _wanted_shift(self, current: ScoredPartition, involved: list[int]) -> Floats:
        """The one that makes the first pool like the second, or else like the mean pool."""
        totals = current.totals * self.evaluator.weights
        own = totals[involved[0]]
        if len(involved) > 1:
            return np.asarray((totals[involved[1]] - own) / 2)
        return np.asarray((totals.mean(axis=0) - own) * (len(totals) / (len(totals) - 1)))

    def _predictors(self, current: ScoredPartition, involved: list[int]) -> tuple[Floats, Floats]:
        """Each unit's features, and the fall in cost if the first pool has it and not the second.

        Three times in four, reduced costs come from these pools' own relaxations. For an item on
        the verge of entering a best test, those predict better than the master's.
        """
        evaluator = self.evaluator
        features = evaluator.features.copy()
        gains = np.zeros(len(features))
        has_prices = current.relaxed and not self.problem.master.blueprint.has_passages
        if has_prices and self.rng.random() >= 0.25:
            pools = [current.relaxed[at] for at in involved]
            own = [evaluator.relaxed.reduced_costs(pool) / evaluator.bounds for pool in pools]
            features[:-1, evaluator.best_tests] = np.mean(own, axis=0)
            gains[:-1] = evaluator.reward / 2 * (own[0] - own[-1]).sum(axis=1)
        if (previous := self.problem.previous) is not None:
            belongs = previous[involved[0]] - previous[involved[1:]].sum(axis=0)
            gains[:-1] += evaluator.move_charge / 2 * belongs
        return features, gains

    def _sides(self, current: ScoredPartition, involved: list[int], features: Floats) -> list[Ints]:
        """Some units that may leave the first pool, and enter it. Most bear on the best tests."""
        master = self.problem.master
        partition = current.partition
        movable = partition & ~master.common & (master.sizes > 0)
        if current.fidelity < Fidelity.EXACT:
            movable &= ~self.cores
        leaving = movable[involved[0]] & ~partition[involved[1:]].any(axis=0)
        if len(involved) > 1:
            offered = movable[involved[1]]
        else:
            offered = (master.sizes > 0) & (partition.sum(axis=0) < self.problem.use)
        sides = []
        for side in (leaving, offered & ~partition[involved[0]]):
            units = self.rng.permutation(np.flatnonzero(side & ~self.problem.resting))
            strong = features[units, self.evaluator.best_tests].any(axis=1)
            units = np.union1d(units[strong][:_UNITS_A_SIDE], units[~strong][: _UNITS_A_SIDE // 2])
            sides.append(np.append(units, NOTHING))
        return sides
