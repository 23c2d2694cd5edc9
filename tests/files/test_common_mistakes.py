"""Mistakes that people make, and the advice that they get."""

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from models import generate
from tests.support.paths import MODELS

ITEMS = generate.science(60)


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ("ability.prior_sd=1.5", "variance (sd²) as ability.prior_covariance"),
        ("exposure.segments=[-inf,0,inf]", "inner cut points only"),
        ("exposure.segments=c(-1,1)", "several in brackets"),
        ("exposure.max_rate=0,2", "decimal point"),
        ("selection.first_items=SCI003", "write 'SCI0003'"),
        ("selection.first_items=007", "use one of"),
    ],
)
def test_a_wrong_setting_gets_advice_that_fits(run, setting, advice):
    assert advice in run("check", MODELS / "science", "--set", setting, status=2)


def test_a_wrong_path_is_said_to_be_relative_to_the_model_file_unless_a_name_is_near(run):
    def advice(name):
        return run("check", MODELS / "science", "--set", f"pool.items={name}", status=2)

    relative = f"check the path; paths are relative to the model file, in {MODELS / 'science'}."
    assert relative in advice("elsewhere/bank.csv")
    assert "Fix: write 'items.csv' if you meant that." in advice("itmes.csv")
    with pytest.raises(sc.InputError, match=r"Fix: check the path\.$"):
        sc.Model("elsewhere/bank.csv", length=1)


def test_a_decimal_comma_in_a_condition_is_named():
    with pytest.raises(sc.InputError, match="decimal point"):
        sc.Model(ITEMS, sc.Count("A < 0,8", 1), length=5)


def test_a_stray_text_among_numbers_and_a_foreign_switch_are_noted():
    items = ITEMS.assign(depth=ITEMS["depth"].astype(str).mask(ITEMS.index == 4, "3a"))
    rules = pd.DataFrame({"TYPE": ["Number"], "CONDITION": "DEPTH == 3", "LB": 1, "ONOFF": "AUS"})
    notes = " ".join(sc.Model(items, rules, length=5).check().notes)
    assert "but for '3a'" in notes and "ONOFF is AUS" in notes
    assert not sc.Model(ITEMS, rules.assign(ONOFF="on"), length=5).blueprint.notes


@pytest.mark.parametrize("row_names", [False, True])
def test_a_matrix_that_r_wrote_without_column_names_is_in_the_pools_order(tmp_path, row_names):
    model = sc.Model(ITEMS.assign(id=np.arange(1, 61)), length=5)
    scores = pd.DataFrame(np.random.default_rng(0).integers(2, size=(3, 60)), index=[1, 2, 3])
    scores.rename(columns=lambda at: f"V{at + 1}").to_csv(tmp_path / "r.csv", index=row_names)
    expected = model.score(scores.set_axis(model.pool.ids, axis=1)).examinees["theta"]
    assert model.score(tmp_path / "r.csv").examinees["theta"].equals(expected)


def test_a_vector_that_r_wrote_is_asked_for_its_name(tmp_path):
    (tmp_path / "theta.csv").write_text('"","x"\n"1",-1.0\n"2",0.5\n')
    with pytest.raises(sc.InputError, match=r"(?s)columns x gives.*call the ability true_theta"):
        sc.Model(ITEMS, length=5).simulate(examinees=tmp_path / "theta.csv")


def test_one_workbook_serves_the_tables_whose_sheet_is_plain(tmp_path):
    book = tmp_path / "bank.xlsx"
    parameters = ["id", "a", "b"]
    rules = pd.DataFrame({"ID": ["C1"], "TYPE": "Number", "CONDITION": "", "LB": 7, "UB": 7})
    with pd.ExcelWriter(book) as writer:
        ITEMS[parameters].dropna().to_excel(writer, sheet_name="itempool", index=False)
        ITEMS[["id", "area"]].to_excel(writer, sheet_name="itemattrib", index=False)
        rules.to_excel(writer, sheet_name="constraints", index=False)
    assert sc.Model(book, book).blueprint.lengths == (7, 7)
    with pytest.raises(sc.InputError, match=r"(?s)hold the attributes.*bank.xlsx#itemattrib"):
        sc.Model(book, book, attributes=book)


def test_an_item_that_rules_force_into_every_form_is_offered_as_an_anchor():
    rules = [sc.Count("ID %in% c('SCI0001', 'SCI0002')", 1), sc.Exclude("ID == 'SCI0002'")]
    model = sc.Model(ITEMS, rules, length=5, assembly={"forms": 2})
    with pytest.raises(sc.InfeasibleError, match="free SCI0001 of the limit, by assembly"):
        model.assemble()
    assert model.with_settings({"assembly.anchors": "SCI0001"}).assemble().audit.failures == 0


def test_retiring_an_item_that_the_blueprint_needs_names_it():
    rotation = {"pools": 2, "retired": ["SCI0001", "SCI0009"]}
    model = sc.Model(ITEMS, sc.Include("ID == 'SCI0001'", name="keep"), length=5, rotation=rotation)
    with pytest.raises(sc.InfeasibleError, match=r"take SCI0001 out of (retirement|keep)"):
        model.rotate(n=0)


def rotating(**windows):
    table = pd.DataFrame({"window": ["a", "b"], "examinees": 1000, **windows})
    rotation = {"pools": 2, "windows": table, "max_spread": 0.5, "retire_after": 260}
    return sc.Model(ITEMS, length=5, rotation=rotation)


def test_a_small_simulation_does_not_project_exposures_past_the_cap():
    result = rotating().rotate(n=20, seed=1)
    assert result.simulated["max_free_exposure"].max() == 0.25 + 2 / 20
    assert result.exposures["total"].max() == 250
    assert result.summary["retiring"] == 0


def test_dates_that_the_service_would_refuse_are_refused_when_planning():
    with pytest.raises(sc.InputError, match=r"row 3: '01.02.2027' is not a date"):
        rotating(start=["2027-01-01", "01.02.2027"]).rotate(n=0)
