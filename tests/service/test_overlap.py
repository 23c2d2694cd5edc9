"""`exposure.max_overlap` over HTTP."""

import numpy as np
import pytest

from shadowcat.service.store.database import Database
from tests.support.served import publish, small_files, table


def test_a_new_version_meets_its_limit_whatever_the_last_one_overlapped(serve, tmp_path):
    Database(str(tmp_path / "tests.db")).close()
    server, rng = serve(tmp_path / "tests.db"), np.random.default_rng(1)

    def sit_together(people):
        hall = [server.begin(f"P{number}") for number in people]
        while not hall[0]["done"]:
            hall = [server.answer(state, int(rng.integers(2))) for state in hall]

    def overlap(people):
        steps = table(server, "steps")
        counts = steps[steps["examinee"].isin([f"P{n}" for n in people])]["item"].value_counts()
        return counts @ (counts - 1) / ((len(people) - 1) * counts.sum())

    publish(server, "small", small_files(settings="[exposure]\nmax_rate = 1\n"))
    sit_together(first := range(30))
    limited = "[exposure]\nmax_rate = 1\nmax_overlap = 0.18\n"
    publish(server, "small", small_files(settings=limited))
    sit_together(second := range(30, 130))
    assert overlap(first) > 0.3
    assert overlap(second) == pytest.approx(0.18, abs=0.007)
