"""What `shadowcat assemble` writes, and its way to other solvers."""

import json

import highspy
import openpyxl
import pandas as pd
import pytest

import shadowcat
from tests.support import small_batches as small
from tests.support.paths import MODELS

TARGET = {"forms": 2, "theta": [-1, 1], "target": [0.8, 0.9], "max_item_use": 2, "max_overlap": 1}


@pytest.mark.parametrize("folder", sorted(p.parent for p in MODELS.glob("*/model.toml")), ids=str)
def test_bundled_models_assemble_by_default(folder):
    result = shadowcat.load(folder).assemble(seed=1)
    assert (result.status, result.audit.failures) == ("optimal", 0)


def test_the_files_agree_with_each_other(run, tmp_path):
    settings = ["forms=3", "objective=maximin", "max_overlap=2", "gap=0.5", "weights=1"]
    options = [part for setting in settings for part in ("--set", f"assembly.{setting}")]
    printed = run("assemble", MODELS / "reading", *options, "--seed", 1, "--out", "out")
    forms = pd.read_csv("out/forms.csv")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    book = pd.read_excel("out/forms.xlsx", None, engine="openpyxl")
    assert "no use for assembly.weights" in printed
    assert f"{summary['information_spread']:.0%} less information than another" in printed
    assert list(book) == ["Form 1", "Form 2", "Form 3", "Totals", "Rules"]
    assert book["Form 2"]["item"].tolist() == forms.query("form == 2")["item"].tolist()
    assert (
        book["Form 2"]["skill"].eq("craft").sum()
        == (pd.read_csv("out/rules.csv").set_index("rule")["form_2"]["craft"])
    )
    assert summary["objective"] == pytest.approx(book["Totals"].filter(like="_at_").min(axis=None))
    assert summary["objective"] <= summary["bound"]
    assert summary["max_overlap"] == pd.read_csv("out/overlap.csv")["shared_items"].max() <= 2


def test_ids_stay_text_in_the_workbook(tmp_path):
    ids = ["=1+1", "+2", "-3", "@SUM(A1)", "007", "http://example.org", "<b>"]
    items = pd.DataFrame({"id": ids, "seconds": range(7), "note": "=A1"})
    result = small.model(items, length=7, objective="minimise", attribute="seconds").assemble()
    shadowcat.save(result, tmp_path)
    rows = list(openpyxl.load_workbook(tmp_path / "forms.xlsx")["Form 1"].iter_rows(min_row=2))
    assert [row[1].value for row in rows] == ids
    assert {(cell.data_type, cell.hyperlink) for row in rows for cell in row[1::2]} == {("s", None)}


def test_a_target_for_an_attribute_needs_no_abilities(run):
    options = ["--set", "assembly.attribute=seconds", "--set", "assembly.target=2000"]
    run("assemble", MODELS / "science", *options, "--seed", 1, "--out", "out")
    assert pd.read_csv("out/totals.csv")["total_seconds"][0] == pytest.approx(2000, abs=2)
    assert pd.read_csv("out/curves.csv")["theta"].agg(["min", "max"]).tolist() == [-3, 3]


@pytest.mark.parametrize("ending", ["lp", "mps"])
def test_an_exported_programme_has_the_same_optimum(tmp_path, ending):
    path = tmp_path / f"model.{ending}"
    result = small.random_model(4, **TARGET)[1].assemble(seed=1, export=path)
    elsewhere = highspy.Highs()
    elsewhere.silent()
    elsewhere.readModel(str(path))
    elsewhere.run()
    assert -elsewhere.getObjectiveValue() == pytest.approx(result.objective, abs=1e-5)
    for name in ("form2_item_I7", "form1_passage_P", "form2_C2", "forms1_2_overlap"):
        assert name in path.read_text()


@pytest.mark.parametrize("settings", [TARGET, {"forms": 2, "objective": "a-optimal"}], ids=str)
def test_cbc_finds_the_same_optimum(settings):
    model = small.random_model(3, **settings)[1]
    result = model.assemble(seed=1, solver="cbc")
    assert result.status == "optimal"
    assert result.objective == pytest.approx(model.assemble(seed=1).objective, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--set", "assembly.use_every_item=true"], 3, "cannot hold all 600"),
        (["--set", "assembly.forms=9", "--time-limit", "1e-9"], 4, "raise --time-limit"),
        (["--time-limit", "nan"], 2, "time limit"),
        (["--solver", "nobody"], 2, "finds no solver"),
        (["--export", "model.txt"], 2, ".lp or .mps"),
        (["--export", "model.lp", "--set", "assembly.objective=a-optimal"], 2, "not linear"),
    ],
)
def test_failures_write_nothing(run, tmp_path, options, status, words):
    assert words in run("assemble", MODELS / "science", *options, status=status)
    assert not list(tmp_path.iterdir())
