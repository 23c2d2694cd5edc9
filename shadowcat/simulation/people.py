"""The examinees of a simulation, or of a scoring run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from scipy import sparse

from shadowcat.arrays import Floats, Ints
from shadowcat.irt.priors import Prior


@dataclass(frozen=True, eq=False)
class People:
    """Whatever is known of each examinee, one row each."""

    ids: Sequence[str] | range
    true_theta: Floats | None = None
    """Examinees × dimensions."""
    priors: Sequence[Prior | None] | None = None
    responses: sparse.csr_array | None = None
    """Examinees × items, holding 1 + the score where an item was answered."""
    true_speed: Floats | None = None
    sessions: Sequence[str] | None = None
    """Which sitting each row is, where an examinee may have several."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice) -> People:
        parts = (self.true_theta, self.priors, self.responses, self.true_speed, self.sessions)
        return People(self.ids[rows], *(None if part is None else part[rows] for part in parts))  # type: ignore[arg-type]

    def prior(self, row: int) -> Prior | None:
        return None if self.priors is None else self.priors[row]

    def answers(self, row: int) -> tuple[Ints, Ints]:
        """The items that one examinee answered, and the scores."""
        assert self.responses is not None
        span = slice(*self.responses.indptr[row : row + 2])
        return self.responses.indices[span], self.responses.data[span].astype(int) - 1
