"""The examinees of a simulation, or of a scoring run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints
from shadowcat.errors import InputError
from shadowcat.irt.priors import FARTHEST, Prior

MOST_EXAMINEES = 10_000_000
MOST_ABILITIES = 100


@dataclass(frozen=True, eq=False)
class People:
    """Whatever is known of each examinee, one row each."""

    ids: Sequence[str] | range
    true_theta: Floats | None = None
    """Examinees × dimensions."""
    priors: Sequence[Prior | None] | None = None
    responses: sparse.csr_array | None = None
    """Examinees × items, holding 1 + the score, or the code of what stands in its place."""
    true_speed: Floats | None = None
    sessions: Sequence[str] | None = None
    """Which sitting each row is, where an examinee may have several."""
    complete: Bools | None = None
    """Whether each one's test ran to its own end, if the responses say."""
    reasons: Sequence[str] | None = None
    """Why it ended, likewise."""
    accommodations: Sequence[tuple[str, ...]] | None = None
    forms: Sequence[str] | None = None
    """Which each one has answered, if a table says."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice) -> People:
        return People(**{name: part[rows] for name, part in vars(self).items() if part is not None})

    def prior(self, row: int) -> Prior | None:
        return None if self.priors is None else self.priors[row]

    def answers(self, row: int) -> tuple[Ints, Ints]:
        """The items that one examinee answered, and the scores from 0 or their codes."""
        assert self.responses is not None
        span = slice(*self.responses.indptr[row : row + 2])
        stored = self.responses.data[span].astype(int)
        return self.responses.indices[span], stored - (stored > 0)


def draw_people(population: Prior, count: int, seed: int, people: People | None = None) -> People:
    """`people`, with abilities drawn from their priors if neither those nor responses are known."""
    if not (isinstance(count, Integral) and 1 <= count <= MOST_EXAMINEES):
        raise InputError(f"there cannot be {count!r} examinees", f"ask for 1 to {MOST_EXAMINEES:,}")
    if people is not None and count > len(people):
        raise InputError(
            f"{count:,} examinees are asked for, and the table has {len(people):,}",
            "ask for fewer, or leave the number out",
        )
    people = People(range(1, count + 1)) if people is None else people[:count]
    if people.true_theta is not None or people.responses is not None:
        return people
    rng = np.random.default_rng([seed, 0])
    if people.priors is None:
        return replace(people, true_theta=population.draw(rng, count))
    drawn = [(prior or population).draw(rng, 1) for prior in people.priors]
    return replace(people, true_theta=np.vstack(drawn))


def people_at(abilities: Sequence[float], replications: int, population: Prior) -> People | None:
    """So many examinees at each ability, which is one number for all dimensions or one for each."""
    try:
        given = np.atleast_1d(np.asarray(abilities, dtype=float))
        points = np.broadcast_to(np.c_[given], (len(given), len(population.mean)))
    except (TypeError, ValueError):
        points = np.full((1, 1), np.nan)
    if not (len(points) <= MOST_ABILITIES and (np.abs(points) <= FARTHEST).all()):
        raise InputError(
            f"examinees cannot be tested at {str(abilities)[:60]}",
            f"give up to {MOST_ABILITIES} abilities, such as -3, 0 and 3",
        )
    population.require_abilities(given)
    most = MOST_EXAMINEES // max(len(points), 1)
    if not (isinstance(replications, Integral) and 1 <= replications <= most):
        raise InputError(f"there cannot be {replications!r} replications", f"ask for 1 to {most:,}")
    true_theta = points.repeat(replications, axis=0)
    return People(range(1, len(true_theta) + 1), true_theta) if len(points) else None
