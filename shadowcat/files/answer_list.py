"""The answers of a table of responses, one after another."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.arrays import Bools, Floats, Ints


class ListedAnswers(NamedTuple):
    """Parallel arrays, with an entry for each answer."""

    examinees: Ints
    items: Ints
    scores: Floats
    marks: Ints
    """0 where there is a score, and else the code of what stands in its place."""
    rows: Ints
    """Where in the table it stands."""

    def where(self, kept: Bools) -> "ListedAnswers":
        return ListedAnswers._make(array[kept] for array in self)

    def matrix(self, values: Floats | Ints, shape: tuple[int, int]) -> sparse.csr_array:
        return sparse.csr_array((values.astype(np.int8), (self.examinees, self.items)), shape=shape)
