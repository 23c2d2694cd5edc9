"""Whole adaptive tests and fixed-form optima against TestDesign's."""

import numpy as np
import pandas as pd
import pytest

import shadowcat
from shadowcat.solver.programme import compile_programme
from shadowcat.solver.shadow.search import Search

PROBLEMS = ["science", "reading", "fatigue", "bayes"]
EXACT = {"solver.gap": 0, "exposure.method": "none", "ability.grid": [-4, 4, 81]}


@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_test_comes_out_item_for_item(peer, problem):
    model = shadowcat.load(peer / "testdesign" / problem, EXACT)
    expected = pd.read_csv(peer / f"reference/d_steps_{problem}.csv", dtype={"item": str})
    final = pd.read_csv(peer / f"reference/d_final_{problem}.csv")

    result = model.simulate(responses=peer / f"reference/d_responses_{problem}.csv", seed=1)

    assert result.steps["item"].tolist() == expected["item"].tolist()
    assert result.steps["score"].tolist() == expected["response"].tolist()
    np.testing.assert_allclose(result.steps[["theta", "se"]], expected[["theta", "se"]], atol=1e-10)
    np.testing.assert_allclose(
        result.examinees[["theta", "se"]], final[["theta", "se"]], atol=1e-10
    )
    assert result.audit.failures == 0


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_most_informative_form_has_the_peers_information(peer, problem):
    model = shadowcat.load(peer / "testdesign" / problem)
    optima = pd.read_csv(peer / "reference/c_static_maxinfo.csv").query("problem == @problem")
    search = Search(compile_programme(model.blueprint))

    found = [search.best(model.pool.information(theta)).value for theta in optima["theta"]]

    assert len(found) == 5
    np.testing.assert_allclose(found, optima["objective"], rtol=1e-10)
