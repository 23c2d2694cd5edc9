"""The statistics against those of irtQ, mirt and aberrance."""

import numpy as np
import pandas as pd
import pytest

from tests.support.monitored import model_of


@pytest.fixture(scope="module")
def folder(peer):
    return peer / "operations"


def monitored(folder, family="all", population="prior", **options):
    items = pd.read_csv(folder / "items.csv")
    people = pd.read_csv(folder / "answers.csv")
    wide = pd.DataFrame([list(text[1:]) for text in people["answers"]], columns=items["id"])
    wide = wide[items["id"] if family == "all" else items.query("model == @family")["id"]]
    model = model_of(folder / "items.csv", monitoring={"population": population})
    return model.monitor(wide.assign(examinee=people["person"], group=people["group"]), **options)


@pytest.mark.parametrize("family", ["3PL", "GPCM", "GR", "all"])
def test_person_fit(folder, family):
    theirs = pd.read_csv(folder / "person_fit.csv").query("items == @family")
    ours = monitored(folder, family).examinees.iloc[theirs["person"] - 1]
    names = {"theta_ml": "theta_ml", "lz": "lz"}
    names |= {"person_fit": "lz_star"} if family != "all" else {}
    for name, other in names.items():
        assert ours[name].to_numpy() == pytest.approx(theirs[other].to_numpy(), abs=1e-4), name


def test_d2(folder):
    theirs = pd.read_csv(folder / "drift.csv").dropna()
    ours = monitored(folder, "3PL").items.iloc[:20]
    assert list(ours["answers"]) == list(theirs["n"])
    assert ours["d2"].to_numpy() == pytest.approx(theirs["d2"].to_numpy(), abs=1e-7)


def test_rdif(folder):
    theirs = pd.read_csv(folder / "dif.csv")
    ours = monitored(folder, group="group", reference="REF").groups
    assert np.array_equal(ours[["answers", "other_answers"]], theirs[["n.foc", "n.ref"]])
    figures = ours[["rdif", "rdif_z"]].to_numpy()
    assert figures == pytest.approx(theirs[["rdifr", "z.rdifr"]].to_numpy(), abs=2e-4)


@pytest.mark.parametrize("ordered", [True, False])
def test_what_was_planted_is_found_and_random_answerers_blame_no_item(folder, ordered):
    result = monitored(folder, "all", "estimated", group="group", reference="ref", ordered=ordered)
    assert set(result.flagged) == {"I02", "I05", "I22"}
    assert list(result.groups.query("flag == 'dif'")["item"]) == ["I02", "I22"]
    assert result.items.set_index("item").loc["I05", "displacement"] == pytest.approx(-1, abs=0.2)
    assert (result.examinees["flag"][:6] == "misfit").sum() >= 5
