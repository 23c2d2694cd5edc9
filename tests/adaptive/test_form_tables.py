"""Reading the tables of forms and routing, and the folder that `assemble` writes as a model."""

import pandas as pd
import pytest

import shadowcat as sc
from tests.support.fixed import (
    BY_SCORE,
    FORMS,
    HALF_ALGEBRA,
    ITEMS,
    PANELS,
    finish,
    form_table,
    ids,
    of_forms,
    of_panels,
    panel_table,
)
from tests.support.paths import MODELS


def test_positions_order_a_form_whatever_its_rows_order(tmp_path):
    path = tmp_path / "forms.csv"
    path.write_text("Spring forms\n\nBooklet;Position;Item ID\na;10;I3\nA;2;I1\n;;\nA;9;I2\n")
    assert sc.Model(ITEMS, delivery={"forms": path}).start().items == ids([1, 2, 3])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (form_table({"A": [0, 1, 2, 3, 4, 99]}), r"row 7: the pool has no item 'I99'"),
        (form_table({"A": [0, 2, 4, 6, 1, 3]}), "form A breaks algebra"),
        (form_table({"A": [0, 2, 4, 1, 1, 3]}), "form A breaks no item twice"),
        (form_table({"A": [0, 2, 4, 1, 3]}), "form A breaks length"),
        (form_table().assign(form=["A", *[""] * 17]), "row 3: form is blank"),
        (form_table().assign(position=1), "two items have this position"),
        (form_table().rename(columns={"item": "question"}), "there is no column item"),
        (panel_table(), "form A has the parts start, easy, hard"),
    ],
)
def test_a_wrong_table_of_forms_is_refused(table, message):
    with pytest.raises(sc.InputError, match=message):
        sc.Model(ITEMS, HALF_ALGEBRA, length=6, delivery={"forms": table}).check()


def routed(*rows):
    return pd.DataFrame(rows, columns=BY_SCORE.columns)


@pytest.mark.parametrize(
    ("routing", "message"),
    [
        (routed(["start", "easy", 0, 0], ["start", "hard", 2, 2]), "gap or overlap"),
        (routed(["start", "easy", 0, 1], ["start", "hard", 1, 2]), "gap or overlap"),
        (routed(["start", "easy", 0, 0], ["start", "hard", 1, 1]), "every score from 0 to 2"),
        (routed(["start", "easy", 2, 3], ["start", "hard", 4, 4]), "every score from 0 to 2"),
        (routed(["start", "easy", 0, 1], ["start", "hart", 2, 2]), "write 'hard'"),
        (routed(["start", "easy", 0, 2]), "no row leads to hard"),
        (routed(*BY_SCORE.to_numpy(), ["start > easy", "hard", 0, 6]), "what follows start > hard"),
        (routed(*BY_SCORE.to_numpy(), ["easy", "hard", 0, 6]), "nobody can take easy > hard"),
        (BY_SCORE.assign(form="A"), "no row is for panel B"),
        (BY_SCORE.assign(by="luck"), "route by score or estimate"),
        (BY_SCORE[["path", "next"]].assign(min_theta=[-3, 0], max_theta=[0, 3]), "every estimate"),
        (routed(["start", "easy", 0, 0.5], ["start", "hard", 1.5, 2]), "gap or overlap"),
        (
            BY_SCORE[["path", "next"]].assign(min_theta=[None, 500], max_theta=[500, None]),
            "abilities and not scale scores",
        ),
    ],
)
def test_a_wrong_routing_table_is_refused(routing, message):
    with pytest.raises(sc.InputError, match=message):
        of_panels(routing=routing).check()


def test_a_cut_may_lie_between_two_scores():
    model = of_panels(routing=routed(["start", "easy", 0, 1.5], ["start", "hard", 1.5, 2]))
    for scores, module in [([0, 1], "easy"), ([1, 1], "hard")]:
        session = model.start()
        session.answer_all(zip(session.items, scores, strict=True))
        assert session.labels["path"] == f"start > {module}"


def test_a_panel_is_known_by_a_number_that_has_gained_a_decimal_point():
    lenient = routed(["start", "easy", 0, 0], ["start", "hard", 1, 2])
    routing = pd.concat([BY_SCORE.assign(form="1.0"), lenient.assign(form="2.0")])
    model = of_panels({1: PANELS["A"], 2: PANELS["B"]}, routing)
    for form, module in [("1", "easy"), ("2", "hard")]:
        session = model.start(form=form)
        session.answer_all(zip(session.items, [1, 0], strict=True))
        assert session.labels == {"form": form, "path": f"start > {module}"}


def test_a_model_with_parts_needs_them_named():
    with pytest.raises(sc.InputError, match="the forms have no column part"):
        of_forms(assembly={"part": [{"name": "easy", "length": 6}]}).check()


def test_every_path_is_checked_against_the_blueprint():
    panels = {"A": PANELS["A"] | {"hard": [32, 34, 36, 37]}}
    with pytest.raises(sc.InputError, match="the path start > hard of panel A breaks algebra"):
        of_panels(panels).check()


def test_a_kind_without_its_table_is_refused():
    with pytest.raises(sc.InputError, match=r"delivery\.forms is not set"):
        sc.Model(ITEMS, length=6, delivery={"kind": "forms"}).check()
    with pytest.raises(sc.InputError, match=r"delivery\.routing is not set"):
        of_forms().with_settings({"delivery.kind": "multistage"}).check()
    with pytest.raises(sc.InputError, match="fixed forms or panels"):
        of_forms().rotate()


def test_a_state_is_refused_by_a_model_whose_form_has_changed():
    session = of_forms().start(form="A")
    other = of_forms(FORMS | {"A": FORMS["B"]})
    with pytest.raises(sc.InputError, match="not that of a session of this model"):
        sc.Session.resume(other.design, other.ledger, session.state())


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_saved_assembly_is_a_model_of_its_forms(tmp_path, format):
    parts = [
        {"name": "=easy", "length": 4, "theta": [-1]},
        {"name": "hard", "length": 8, "theta": [1]},
    ]
    model = sc.Model(ITEMS, length=6, assembly={"part": parts}, scale={"slope": 9, "intercept": 50})
    assembled = model.assemble(seed=1)
    sc.save(assembled, tmp_path / "spring", format)
    loaded = sc.load(tmp_path / "spring")
    assert loaded.name == "spring"
    for part, items in assembled.forms.groupby("part")["item"]:
        session = finish(loaded.start(form=part))
        assert session.shown == items.tolist()
        assert session.result.scale_score == pytest.approx(50 + 9 * session.estimate.theta, abs=0.5)
    assert loaded.simulate(10, seed=1).audit.failures == 0


def test_assembled_folders_are_compared_with_their_model(run):
    quick = "--set", "assembly.objective=none", "--set", "assembly.forms=2"
    run("assemble", MODELS / "science", *quick, "--out", "two")
    run("compare", MODELS / "science", "two", MODELS / "multistage", "-n", 30, "--out", "all")
    designs = pd.read_csv("all/designs.csv").set_index("design")
    assert designs.index.tolist() == ["science", "two", "multistage"]
    assert designs["max_exposure"]["two"] == 0.5 and not designs["tests_breaking_rules"].any()
    assert designs["mean_se"].idxmax() == "two"
    assert "which this run reads" in run("assemble", "two", "--out", "two", status=2)
    assert "several models" in run("compare", "two", status=2)


def test_each_model_is_compared_under_each_value():
    model = of_forms()
    result = model.compare({"ability.final": ["eap", "map"]}, 5, models=[of_panels()], seed=1)
    names = [f"model ({at}), ability.final={final}" for at in (1, 2) for final in ("eap", "map")]
    assert result.designs["design"].tolist() == names
    named = model.compare(n=5, models={"panels": of_panels()}, seed=1)
    assert [each.design.kind for each in named.simulations.values()] == ["forms", "multistage"]
    assert list(named.simulations) == ["model", "panels"]
    with pytest.raises(sc.InputError, match="two designs are called panels"):
        model.compare(models={"panels": of_panels()}, designs={"panels": {"ability.final": "map"}})
