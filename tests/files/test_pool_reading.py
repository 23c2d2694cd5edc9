"""Banks as they are kept, and what is shown of their reading. All items are generated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

import shadowcat as sc
from models import generate
from shadowcat import Count, InputError, Model
from shadowcat.model.sources import Sources
from shadowcat.model.subpools import subpool
from tests.support.curves import T, U, assert_curves, graded, right
from tests.support.tables import pasted, table

OLD = table("id,a,b,se_b,area\nA,1.2,0.5,0.1,x\nB,0.8,-1,0.2,y\n", "2029.csv")
NEW = table(
    "item,model,slope,step1,step2,se_slope,area\nC,GR,2,-1,1,0.3,x\nD,GR,1,0,0.5,0.1,z\n",
    "2030.csv",
)
CURVES = [
    right(1.2 * (T - 0.5)),
    right(0.8 * (T + 1)),
    graded(2 * (T + 1), 2 * (T - 1)),
    graded(T, T - 0.5),
]


def test_several_files_keep_their_own_layouts():
    model = Model([OLD, NEW], Count("AREA == 'x'", 1), length=2)
    stored = Model.of(Sources.from_files(Model([OLD, NEW], length=2).sources.files()))
    for pool in (model.pool, model.with_settings({"length": 1}).pool, stored.pool):
        assert pool.ids == tuple("ABCD")
        assert_curves(pool, CURVES)
    assert model.blueprint.clauses[1].columns.tolist() == [0, 2]
    errors = model.pool.bank.error_covariance.diagonal(0, 1, 2) ** 0.5
    assert errors[:, :2] == pytest.approx(np.array([[0, 0.12], [0, 0.16], [0.3, 0.3], [0.1, 0]]))


def test_a_fault_in_a_later_file_is_placed_there():
    with pytest.raises(InputError, match=r"more\.csv, row 3: the id 'A' .* row 2 of 2029\.csv"):
        Model([OLD, table("id,a,b\nE,1,0\nA,1.2,0.6\n", "more.csv")], length=1)


BOOKLETS = table("""\
CO_ITEM,SUBJECT,COLOUR,a,b,rivals
7,maths,blue,1.2,0.5,9
8,maths,blue,0.8,-1,
9,reading,blue,oops,0,
7,maths,pink,1.20,0.5,
10,maths,pink,,,
""")


def test_rows_are_filtered_before_they_are_read_and_repeats_are_merged():
    settings = pasted(BOOKLETS, pool={"where": "SUBJECT == 'maths'"})
    model = Model(BOOKLETS, sc.Enemies("RIVALS"), length=1, **settings)
    assert model.pool.ids == ("7", "8")
    assert_curves(model.pool, CURVES[:2])
    assert model.check().facts["Repeats merged"] == "1 row"
    scores = model.score(table("examinee,7,8,9\nann,1,0,1\n")).examinees
    assert scores["length"].tolist() == [2]
    with pytest.raises(InputError, match="COLOUR differs between the rows that repeat 7"):
        model.with_rules(Count("COLOUR == 'blue'", 1))


def test_a_filter_sees_the_attribute_table_and_leaves_row_numbers_alone():
    items = table("b\n0\n1\n2\n")
    about = table("id,status\n1,Retired\n2,active\n3,active\n")
    errors = table("b\n0.1\n0.2\n0.3\n")
    settings = {"where": "STATUS != 'retired'", "standard_errors": errors}
    pool = Model(items, attributes=about, length=1, pool=settings).pool
    assert pool.ids == ("2", "3")
    assert pool.bank.error_covariance[:, 1, 1] == pytest.approx([0.04, 0.09])
    with pytest.raises(InputError, match=r"(?s)pool\.where: no item has STATUS 'activ'.*'active'"):
        Model(items, attributes=about, length=1, pool={"where": "STATUS == 'activ'"})


TRAITS = table("id,a,b,dimension\nA,1.2,0.5,verbal\nB,0.8,-1,spatial\nC,-1,0,verbal\n")


def test_a_column_names_each_items_dimension():
    settings = pasted(TRAITS)["pool"]
    pool = Model(TRAITS, length=1, pool=settings).pool
    assert pool.dimensions == ("spatial", "verbal") and pool.negative.tolist() == [2]
    assert_curves(pool, [right(1.2 * (U - 0.5)), right(0.8 * (T + 1)), right(-U)])
    pool = Model(TRAITS, length=1, pool=settings | {"dimensions": ["verbal", "spatial"]}).pool
    assert_curves(pool, [right(1.2 * (T - 0.5)), right(0.8 * (U + 1)), right(-T)])


@pytest.mark.parametrize(
    ("items", "pool"),
    [
        ([OLD, NEW], {}),
        ([OLD, table("id,a1,d\nC,1,0.7\nD,1,-1\n"), table("id,a,b,d\nE,1,0,0.9\n")], {}),
        (TRAITS, {"columns": {"dimension": "dimension"}}),
        (BOOKLETS, {"where": "SUBJECT == 'maths' & !is.na(B)"}),
        (table("wort,difficulty,tags\nja,0.5,x; y\nnein,-1.5,x\ndoch,2,y\n"), {}),
        (table("a,b,se_a,se_b,cor_ab\n1,0,0.1,0.2,0.5\n2,1,0.1,0.2,-0.5\n"), {}),
    ],
)
def test_each_part_of_a_pool_is_read_as_the_whole_was(items, pool):
    model = Model(items, length=1, pool=pool)
    whole = model.pool
    theta = np.array([T, U])[: len(model.pool.dimensions)]
    for at, chosen in enumerate(np.eye(len(whole), dtype=bool)):
        files = subpool(model, chosen, "part").files()
        part = Model.of(Sources.from_files(files)).pool
        assert (part.ids, part.dimensions) == (whole.ids[at : at + 1], whole.dimensions)
        assert part.bank.expected_scores(theta) == pytest.approx(
            whole.bank.expected_scores(theta)[at]
        )
        tagged = [{k for k, v in each.attributes.items() if v.has_tags} for each in (part, whole)]
        assert tagged[0] == tagged[1]


def test_a_default_model_is_for_the_rows_that_can_have_it():
    items = table("id,model,a,b,c,b1,b2\nA,,1.2,0.5,0.2,,\nC,,2,,,-1,1\n")
    pool = Model(items, length=1, pool={"model": "GR"}).pool
    assert_curves(pool, [right(1.2 * (T - 0.5), 0.2), CURVES[2]])
    with pytest.raises(InputError, match=r"pool\.model cannot be 'nominal'"):
        Model(items, length=1, pool={"model": "nominal"})


MISKEYED = table("id,a,b\nA,1,0\nB,-3,0.2\nC,0.8,1\nD,1.1,-1\n")


def test_a_negative_slope_is_scored_and_named_and_not_selected():
    model = Model(MISKEYED, length=2, exposure={"method": "none"})
    grid = np.linspace(-8, 8, 2001)
    posterior = norm.pdf(grid) * expit(grid) * expit(-3 * (grid - 0.2))
    found = model.score(table("examinee,A,B\nann,1,1\n")).examinees["theta"][0]
    assert found == pytest.approx(np.average(grid, weights=posterior), abs=1e-4)
    assert "The slope is negative for B" in repr(model.check())
    assert "B" not in set(model.simulate(20, seed=1, workers=1).steps["item"])
    assert "B" not in set(model.assemble(seed=1).forms["item"])
    assert model.with_settings({"pool.select_negative": True}).start(1).item == "B"


def on_scale(mean, deviation, slope=None):
    items = generate.science(60).dropna(subset="b")[["id", "a", "b"]]
    return items.assign(a=slope or items["a"] / deviation, b=mean + deviation * items["b"])


@pytest.mark.parametrize(("mean", "deviation"), [(500, 100), (50, 10), (0, 100), (200, 1)])
def test_a_pool_on_another_scale_is_refused_until_the_prior_is_on_it(mean, deviation):
    items = on_scale(mean, deviation)
    with pytest.raises(
        InputError, match=r"(?s)does not fit its prior.*prior_mean.*prior_covariance"
    ):
        Model(items, length=5)
    ability = {"prior_mean": mean, "prior_covariance": deviation**2}
    answers = pd.DataFrame([np.arange(len(items)) % 2], columns=items["id"])
    standard = Model(on_scale(0, 1), length=5).score(answers).examinees["theta"][0]
    found = Model(items, length=5, ability=ability).score(answers).examinees["theta"][0]
    assert (found - mean) / deviation == pytest.approx(standard, abs=1e-3)


def test_the_prior_alone_on_another_scale_is_refused_and_a_wide_or_narrow_one_is_not():
    with pytest.raises(InputError, match="does not fit its prior"):
        Model(on_scale(0, 1), length=5, ability={"prior_mean": 500, "prior_covariance": 100**2})
    with pytest.raises(InputError, match=r"set pool\.scaling"):
        Model(on_scale(500, 100, slope=1), length=5)
    for mean, variance in [(0, 100), (0, 0.01), (-3, 1)]:
        ability = {"prior_mean": mean, "prior_covariance": variance}
        assert Model(on_scale(0, 1), length=5, ability=ability).start(1).item


READING = "id: Item; slope: Discrimination; difficulty: Difficulty; guessing: Guessing"


@pytest.fixture
def bank(run):
    items = generate.science(120).dropna(subset="b")[["id", "a", "b", "c", "area"]].fillna(0)
    items.set_axis(["Item", "Discrimination", "Difficulty", "Guessing", "area"], axis=1).to_csv(
        "bank.csv", index=False
    )
    scores = np.random.default_rng(0).integers(2, size=(40, len(items)))
    pd.DataFrame(scores, columns=items["id"]).to_csv("answers.csv", index=False)
    pd.DataFrame({"id": ["N1"], "area": "life"}).to_csv("new.csv", index=False)
    run("init", "mine", "--from", "bank.csv", "--set", "pool.scaling=1.7", "--set", "length=4")
    return len(items)


def test_init_writes_a_model_that_loads_and_check_shows_the_reading(bank, run):
    text = Path("mine/model.toml").read_text()
    assert 'items = "../bank.csv"' in text and f"# Columns of bank.csv: {READING}" in text
    facts = sc.load("mine").check().facts
    assert (facts["Columns of bank.csv"], facts["Metric"]) == (READING, "logistic, D = 1.7")
    assert facts["Models"] == f"{bank} 3PL" and "Models" in run("check", "mine")
    assert "cannot be made" in run("init", "mine", "--from", "bank.csv", status=2)
    assert Path("mine/model.toml").read_text() == text


@pytest.mark.parametrize(
    "command",
    [
        "assemble mine",
        "score mine answers.csv",
        "simulate mine -n 5 --workers 1",
        "compare mine -n 5 --workers 1 --vary exposure.max_rate=0.3,0.5",
        "rotate mine -n 0 --time-limit 2 --set rotation.pools=2 --set rotation.max_spread=0.5",
        "fit-prior mine answers.csv",
        "predict-items mine new.csv",
    ],
)
def test_every_report_shows_the_reading(bank, run, command):
    run(*command.split(), "--out", "out")
    page = Path("out/report.html").read_text()
    assert READING in page and f"{bank} 3PL" in page and "logistic, D = 1.7" in page


def test_init_takes_a_table_without_parameters_for_the_attributes(run, tmp_path):
    Path("old.csv").write_text("id,a,b\nA,1.2,0.5\n")
    Path("new.csv").write_text("id,a,b\nB,0.8,-1\n")
    Path("about.csv").write_text("id,area\nB,y\nA,x\n")
    Path("rules.csv").write_text("TYPE,CONDITION\nInclude,AREA == 'y'\n")
    banks = ["--from", "old.csv", "--from", "about.csv", "--from", tmp_path / "new.csv"]
    assert "settled" not in run("init", "mine", *banks, "--set", "blueprint=rules.csv")
    assert "# blueprint" not in Path("mine/model.toml").read_text()
    model = sc.load("mine")
    assert model.sources.given["pool.items"] == ["../old.csv", (tmp_path / "new.csv").as_posix()]
    assert_curves(model.pool, CURVES[:2])
    assert list(model.check().forced) == ["B"]


def test_attributes_of_a_larger_bank_are_refused_once_unless_the_pool_is_partial():
    items = table("id,b\nA,0\nB,1\n")
    about = table("id,area\nN1,z\nB,y\nN2,z\nA,x\n")
    with pytest.raises(sc.InputError, match=r"(?s)no item 'N1', 'N2'.*pool\.partial") as refusal:
        Model(items, attributes=about, length=1)
    assert len(refusal.value.problems) == 1
    rules = [sc.Include("AREA == 'y'")]
    model = Model(items, rules, attributes=about, length=1, pool={"partial": True})
    assert list(model.check().forced) == ["B"]
    with pytest.raises(sc.InputError, match="no row for A"):
        Model(items, attributes=table("id,area\nN1,z\nB,y\n"), length=1, pool={"partial": True})


def test_attributes_whose_ids_lost_their_zeros_are_one_mistake():
    items = pd.DataFrame({"id": [f"{number:04d}" for number in range(1, 51)], "b": 0.0})
    about = pd.DataFrame({"id": range(1, 51), "area": "x"})
    with pytest.raises(sc.InputError, match=r"as 1, 2, .* as 0001, 0002") as refusal:
        Model(items, attributes=about, length=1)
    assert len(refusal.value.problems) == 1


def test_init_leaves_an_open_question_for_the_user_to_answer(run):
    Path("bank.csv").write_text("id,alpha,beta\nA,1.2,0.5\nB,0.8,-1\n")
    assert "beta can be read in several ways" in run("init", ".", "--from", "bank.csv")
    run("check", ".", status=2)
    text = Path("model.toml").read_text()
    for line in ('b = "beta"', 'a = "alpha"'):
        text = text.replace(f"\n# {line}", f"\n{line}")
    Path("model.toml").write_text(text)
    assert_curves(sc.load(".").pool, CURVES[:2])


def test_init_writes_the_given_columns_once_beside_an_open_question(run):
    Path("bank.csv").write_text("id,x,beta\nA,1.2,0.5\nB,0.8,-1\n")
    assert "already in" in run("init", ".", "--from", "bank.csv", "--set", "pool.columns.a=x")
    assert "beta can be read in several ways" in run("check", ".", status=2)
    model = Path("model.toml")
    model.write_text(model.read_text().replace('# b = "beta"', 'b = "beta"'))
    assert_curves(sc.load(".").pool, CURVES[:2])


def test_repeats_that_differ_only_in_the_digits_a_workbook_keeps_are_one_item():
    rows = "id,a,b\nA,1.2,-1.8890132459676727\nA,1.2,{}\n"
    assert Model(table(rows.format("-1.88901324596767")), length=1).pool.ids == ("A",)
    with pytest.raises(sc.InputError, match="with other parameters"):
        Model(table(rows.format("-1.889013")), length=1)


def test_assemble_says_when_it_has_no_objective(run):
    Path("bank.csv").write_text("id,area\nA,x\nB,y\n")
    run("init", ".", "--from", "bank.csv")
    assert "There is no objective" in run("assemble", ".")
    assert "no objective" not in run("assemble", ".", "--set", "assembly.objective=none")


def test_a_filter_joins_on_ids_that_only_their_place_shows():
    items = table("ref,MODEL,PAR1\n2,1PL,0.5\n1,1PL,-1\n")
    about = table("id,status,unit\n1,retired,u\n2,active,v\n")
    settings = {"where": "STATUS == 'active'", "columns": {"stimulus": "unit"}}
    pool = Model(items, attributes=about, length=1, pool=settings).pool
    assert (pool.ids, pool.passages.ids) == (("2",), ("v",))
    assert_curves(pool, [right(T - 0.5)])


@pytest.mark.parametrize("method", ["eap", "map", "ml", "wle"])
def test_a_negative_slope_scores_as_the_reversed_item_does(method):
    reversed_ = table("id,a,b\nA,1,0\nB,3,0.2\nC,0.8,1\nD,1.1,-1\n")
    found = [
        Model(items, length=2, ability={"final": method}).score(table(f"examinee,A,B,C,D\n{row}"))
        for items, row in [(MISKEYED, "ann,1,1,0,1"), (reversed_, "ann,1,0,0,1")]
    ]
    pd.testing.assert_frame_equal(found[0].examinees, found[1].examinees, atol=1e-6)
