"""HiGHS beside other callers in the process, and solvers that fail."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import highspy
import numpy as np
import pulp
import pytest

import shadowcat as sc
from shadowcat.solver import highs, pulp_solvers
from shadowcat.solver.linear_relaxation import LinearRelaxation
from tests.support.awkward_ids import awkward_model, problem_of
from tests.support.paths import MODELS


@pytest.fixture(autouse=True)
def _no_scheduler():
    reset = highspy.Highs.resetGlobalScheduler
    reset(True)
    yield
    reset(True)


def their_solve(threads=2):
    problem = pulp.LpProblem("theirs", pulp.LpMaximize)
    x = problem.add_variable("x", 0, 9, "Integer")
    problem.setObjective(1 * x)
    problem += 2 * x <= 7
    problem.solve(pulp.HiGHS(msg=False, threads=threads))
    assert x.varValue == 3


def sitting(between):
    session, items = sc.load(MODELS / "science").start(1), []
    while not session.done:
        between()
        items.append(session.item)
        session.answer(session.item, len(items) % 2)
    return items


def test_a_test_is_the_same_with_other_solves_between_its_items():
    assert sitting(their_solve) == sitting(lambda: None)


def test_threads_do_not_disturb_each_other():
    turns = [their_solve, lambda: their_solve(3), lambda: None]
    with ThreadPoolExecutor(3) as threads:
        first, second, third = threads.map(sitting, turns)
    assert first == second == third


SOLVES = {
    "linear": lambda programme, costs: LinearRelaxation(programme).best(costs),
    "integer": highs.solve_integer,
    "bridge": lambda *problem: pulp_solvers.solve_with("highs", *problem, gap=0, time_limit=600),
}


@pytest.mark.parametrize("solve", SOLVES.values(), ids=SOLVES)
def test_solves_take_turns_with_any_number_of_threads(solve):
    programme, costs = problem_of(awkward_model())
    for threads in (2, 3):
        their_solve(threads)
        assert solve(programme, costs).value == pytest.approx(np.sort(costs)[-3:].sum())
    their_solve()


@pytest.fixture
def failing(monkeypatch):
    """Every solve of HiGHS fails, as it does when it meets a scheduler of another size."""
    monkeypatch.setattr(highspy.Highs.__base__, "resetGlobalScheduler", lambda blocking: None)
    their_solve()


@pytest.mark.parametrize(
    "work",
    [
        lambda model: model.check(),
        lambda model: model.start(1).item,
        lambda model: model.assemble(),
        lambda model: SOLVES["linear"](*problem_of(model)),
        lambda model: SOLVES["integer"](*problem_of(model)),
    ],
)
def test_a_solver_error_is_neither_a_conflict_nor_a_timeout(failing, work):
    with pytest.raises(sc.SolverError, match="HiGHS stopped with the status 'Not Set'"):
        work(sc.load(MODELS / "science"))


@pytest.mark.parametrize("solve", ["linear", "integer"])
def test_a_programme_that_highs_refuses_is_a_solver_error(solve):
    programme, costs = problem_of(awkward_model())
    with pytest.raises(sc.SolverError, match="refused the programme"):
        SOLVES[solve](replace(programme, matrix=programme.matrix * 1e30), costs)


def test_a_solver_behind_pulp_that_gives_up_is_no_timeout(monkeypatch):
    monkeypatch.setattr(pulp.HiGHS, "callSolver", lambda solver, problem: None)
    with pytest.raises(sc.SolverError, match="HiGHS failed"):
        SOLVES["bridge"](*problem_of(awkward_model()))
