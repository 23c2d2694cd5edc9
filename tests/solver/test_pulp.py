"""These run on PuLP 3.3 and on PuLP 4, with CBC as the other solver."""

import pickle
import re
import subprocess
from itertools import combinations

import highspy
import numpy as np
import pulp
import pytest

import shadowcat
from shadowcat import Count, Enemies, InfeasibleError, InputError, Sum
from shadowcat.solver import pulp_solvers
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.programme import compile_programme
from shadowcat.solver.solution import Status
from tests.support.awkward_ids import AWKWARD, awkward_model, problem_of
from tests.support.enumerated_blueprints import legal_tests, random_model
from tests.support.paths import MODELS


def exported(model, path):
    programme, costs = problem_of(model)
    names = (
        f(model.blueprint, programme) for f in (pulp_solvers.column_names, pulp_solvers.row_names)
    )
    pulp_solvers.export(programme, costs, *names, path)
    return solve_integer(programme, costs).value


CASES = {
    "passages": lambda: shadowcat.load(MODELS / "reading"),
    "awkward": lambda: awkward_model(
        Sum("TIME", 5.9, weight=0.01, name="1 soft: rule"),
        Count("B > 0", 1, 2, name="end"),
        Count("B > 9", 0, 0),
        Enemies("INDEX %in% 4:5"),
        shadowcat.Include("INDEX == 1"),
    ),
}


@pytest.mark.parametrize("ending", pulp_solvers.FORMATS)
@pytest.mark.parametrize("case", CASES)
def test_an_exported_file_has_the_same_optimum(case, ending, tmp_path):
    optimum = exported(CASES[case](), tmp_path / f"model{ending}")

    reader = highspy.Highs()
    for option, value in {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0}.items():
        reader.setOptionValue(option, value)
    reader.readModel(str(tmp_path / f"model{ending}"))
    reader.run()

    assert reader.getObjectiveValue() == pytest.approx(optimum, rel=1e-7)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("case", CASES)
def test_cbc_reads_an_exported_file_to_the_same_optimum(case, tmp_path):
    optimum = exported(CASES[case](), tmp_path / "model.lp")
    cbc = pulp.getSolver(pulp_solvers.find_solver("cbc")).path

    subprocess.run([cbc, "model.lp", "-solve", "-solu", "out"], cwd=tmp_path, capture_output=True)

    verdict = re.match(r"Optimal.* - objective value (\S+)", (tmp_path / "out").read_text())
    assert float(verdict[1]) == pytest.approx(optimum, rel=1e-6)


def test_exported_names_are_those_of_the_rules_and_items(tmp_path):
    exported(CASES["awkward"](), tmp_path / "model.lp")
    words = set(re.findall(r"\w+", (tmp_path / "model.lp").read_text()))
    assert {"length", "x_1_soft_rule", "end_min", "end_max", "item_a_1", "item_a_1_2"} <= words
    assert {"item_1E5", "enemies_1E5_e", "shortfall_1"} <= words


def test_safe_names_never_collide():
    assert pulp_solvers.safe_names(["a", "a", "a_2", "a", "", "e1", "Free"]) == [
        "a", "a_2", "a_2_2", "a_3", "x_", "x_e1", "x_Free",
    ]  # fmt: skip


def test_export_refuses_what_it_cannot_write(tmp_path):
    with pytest.raises(InputError, match=r"\.lp or \.mps"):
        exported(awkward_model(), tmp_path / "model.txt")
    (tmp_path / "taken.lp").mkdir()
    with pytest.raises(InputError, match="cannot be written"):
        exported(awkward_model(), tmp_path / "taken.lp")
    assert [path.name for path in tmp_path.iterdir()] == ["taken.lp"]


@pytest.mark.parametrize("seed", range(20))
def test_cbc_agrees_with_enumeration(seed):
    blueprint = random_model(seed, most_rules=4).blueprint
    programme, tests = compile_programme(blueprint), legal_tests(blueprint)
    costs = np.random.default_rng(seed).normal(size=programme.width) * 1e-8
    start = tests[0].astype(float) if len(tests) and seed % 2 else None

    found = pulp_solvers.solve_with("cbc", programme, costs, gap=0, time_limit=600, start=start)

    if len(tests):
        assert found.status is Status.OPTIMAL
        assert found.value == pytest.approx((tests @ costs).max(), rel=1e-6, abs=0)
    else:
        assert found.status is Status.INFEASIBLE


@pytest.mark.parametrize("case", CASES)
def test_cbc_agrees_with_highs(case):
    programme, costs = problem_of(CASES[case]())
    found = pulp_solvers.solve_with("CBC", programme, costs, gap=0, time_limit=600)
    assert programme.holds(found.x)
    assert found.value == pytest.approx(solve_integer(programme, costs).value)


def test_a_wrong_answer_from_a_solver_is_refused(monkeypatch):
    def optimal_with_no_items(problem, solver):
        problem.sol_status = 1
        return 1

    monkeypatch.setattr(pulp.LpProblem, "solve", optimal_with_no_items)
    with pytest.raises(shadowcat.ShadowcatError, match="breaks the rules"):
        pulp_solvers.solve_with("cbc", *problem_of(awkward_model()), gap=0, time_limit=600)


def test_an_unknown_solver_is_told_what_there_is():
    with pytest.raises(InputError, match=f"no solver 'abacus'.*{pulp_solvers.find_solver('cbc')}"):
        pulp_solvers.find_solver("abacus")


def test_a_constraint_binds_adaptive_tests_and_is_audited():
    model = awkward_model()
    x, weights = model.variables(), dict(zip(AWKWARD, [5, -3, 2, 4, 6, 1, -2, 3], strict=True))
    total = pulp.lpSum(weight * x[item] for item, weight in weights.items())

    bound = model.constrain(total + 1 <= 3 + x["é"], name="mine")
    bound = bound.constrain(model.variables()["a-1"] - x["a 1"] == 0, name="pair")

    def broken(test):
        mine = sum(map(weights.get, test)) + 1 > 3 + ("é" in test)
        return ("mine",) * mine + ("pair",) * (("a-1" in test) != ("a 1" in test))

    def tests(model):
        steps = model.simulate(15, seed=1, workers=1).steps
        return steps.groupby("examinee")["item"].agg(list)

    every = list(combinations(AWKWARD, 3))
    assert bound.audit(every).broken == tuple(map(broken, every))
    assert any(map(broken, tests(model)))
    assert not any(map(broken, tests(bound)))
    assert len(pickle.loads(pickle.dumps(bound)).rules) == 2


def test_a_constraint_over_passages():
    model = shadowcat.load(MODELS / "reading")
    first, second = model.pool.passages.ids[:2]
    x, z = model.variables(), model.variables("stimulus")
    model = model.constrain(x[model.pool.ids[0]] >= 1, "anchor")
    model = model.constrain(z[second] >= z[first], "sequel")
    assert model.check().forced_stimuli == {first: ("anchor",), second: ("anchor", "sequel")}


def test_a_constraint_takes_part_in_conflicts_unless_soft():
    model = awkward_model()
    four = pulp.lpSum(model.variables().values()) >= 4
    with pytest.raises(InfeasibleError, match="minimum of four from 4 to 3"):
        model.constrain(four, "four").check()
    assert model.constrain(four, weight=1).check().forced == {}


def test_what_is_no_constraint_over_the_model_is_refused():
    model = awkward_model()
    for wrong in [model.variables()["é"] + 1, True, "x <= 1"]:
        with pytest.raises(InputError, match="not a PuLP comparison"):
            model.constrain(wrong)
    other = pulp.LpProblem("other")
    with pytest.raises(InputError, match="holds spare"):
        model.constrain(other.add_variable("spare") <= 1)
