"""Values, rules, dates and sheets mean what they look like. All tables are generated."""

from datetime import UTC

import openpyxl
import pytest
import xlsxwriter

from shadowcat import Count, Exclude, InputError, Model, Order
from shadowcat.files.dates import moment
from shadowcat.rotation.inputs import read_windows
from shadowcat.rotation.settings import RotationSettings
from tests.support.tables import table, write_workbook

ITEMS = table("""\
id,status,code,topics,flag,stem
A,retired,1|A,sun; moon,T,a cat
B,Retired,1|B,sun; stars,F,scatter
C,in use,2|A,earth; moon,T,cat
D,in\u00a0use,1|A,earth; stars,,the cat sat
""")


def groups(*rules, **pool):
    clauses = Model(ITEMS, list(rules), length=1, pool=pool).blueprint.clauses[1:]
    return ["".join("ABCD"[at] for at in clause.columns) for clause in clauses]


def test_case_and_no_break_spaces_do_not_part_a_value_unless_asked():
    assert groups(Exclude("STATUS == 'retired'"), Count("STATUS != 'In use'", 0)) == ["AB", "AB"]
    assert groups(Count("STATUS", 0)) == ["AB", "CD"]
    assert groups(Exclude("STATUS == 'retired'"), exact="status") == ["A"]
    with pytest.raises(InputError, match=r"(?s)pool\.exact names 'statsu'.*'STATUS'"):
        groups(exact="statsu")


def test_codes_are_single_values_until_something_shows_tags():
    assert groups(Count("CODE", 0), Count("CODE == '1|A'", 0)) == ["AD", "B", "C", "AD"]
    each_tag = ["CD", "AC", "BD", "AB"]
    assert groups(Count("TOPICS", 0), tags="topics") == each_tag
    assert groups(Count("TOPICS", 0), Count("'sun' %in% TOPICS", 0)) == [*each_tag, "AB"]
    for cells, count in [("x; y\nB,x", 2), ("x; y\nB,y; z", 3), ("1|2\nB,2|1\nC,1|1", 3)]:
        assert len(Model(table(f"id,t\nA,{cells}"), length=1).pool.attributes["T"].by_tag) == count
    coded = Model(table("id,t\nA,1|A\nB,1\n"), Count("T == 1", 0), length=1, pool={"codes": "t"})
    assert coded.blueprint.clauses[1].columns.tolist() == [1]


def test_spaces_in_quoted_text_count():
    assert groups(Count("grepl(' cat', STEM)", 0), Count("startsWith(STEM, 'a ')", 0)) == [
        "AD",
        "A",
    ]
    with pytest.raises(InputError, match=r"(?s)'cat ', with its spaces.*write 'cat'"):
        groups(Count("STEM == 'cat '", 0))


def test_a_column_of_t_and_f_is_true_and_false():
    conditions = ["FLAG == TRUE", "FLAG == F", "!FLAG", "FLAG == 'T'", "FLAG & ID != 'A'"]
    assert groups(*(Count(text, 0) for text in conditions)) == ["AC", "B", "B", "AC", "C"]


SEGMENTED = "id,b,stid,segment\nA,0,,3\nB,0,p,{}\nC,0,p,{}\nD,0,,1\nE,0,q,{}\nF,0,,2\n"


@pytest.mark.parametrize("own", [("2", "2", "4"), ("", "", "")])
@pytest.mark.parametrize("units", [["item"], ["stimulus"], ["item", "stimulus"]])
def test_one_attribute_orders_items_and_passages_together(own, units):
    rules = [Order("SEGMENT", unit=unit) for unit in units]
    stimuli = table("stid,segment\np,2\nq,4\n")
    model = Model(table(SEGMENTED.format(*own)), rules, stimuli=stimuli, length=6)
    given = "".join(model.simulate(1, seed=1, workers=1).steps["item"])
    assert given[0] + given[4:] == "DAE"
    assert "".join(model.assemble(seed=1).forms["item"]) in ("DBCFAE", "DFBCAE")
    assert model.audit([list("DFBCAE"), list("BCEDFA")]).broken == (
        (),
        ("C1",) if len(units) < 2 else ("C2",),
    )


def windows(*rows):
    return read_windows(table("\n".join(["window,examinees,start,end", *rows])), RotationSettings())


@pytest.mark.parametrize(
    "dates",
    [
        "5/1/2030,5/31/2030 17:30", "01/05/2030,31/05/2030 17:30:00", "01.05.2030,31.05.2030 17:30",
        "5/1/30,5/31/30 5:30 PM", "1-May-30,31-May-30 17:30", "2030/05/01,2030-05-31 17:30",
    ],
)  # fmt: skip
def test_dates_load_as_spreadsheets_save_them(dates):
    read = windows(f"May,10,{dates}").dates
    found = [str(moment(read[key][0], UTC, 0)) for key in ("start", "end")]
    assert found == ["2030-05-01 00:00:00+00:00", "2030-05-31 17:30:00+00:00"]


def test_dates_that_could_be_two_are_not_guessed():
    with pytest.raises(InputError, match=r"row 2: '5/1/2030' .* 2030-05-01 or 2030-01-05"):
        windows("May,10,5/1/2030,5/12/2030")


def test_windows_keep_their_order_and_their_names_after_a_spreadsheet():
    assert windows("Feb-31,1,,", "Dec-30,1,,", "Jan-31,1,,").windows == (
        "Dec-30",
        "Jan-31",
        "Feb-31",
    )
    rows = table("window,site,examinees\nweek 1,east,5\nweek\u00a01,west,5\n")
    assert read_windows(rows, RotationSettings()).windows == ("week 1",)


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    sheets = {"old": [["id", "a", "b"], ["old", "1", "0"]], "now": [["wort"], ["new"]]}
    book = openpyxl.load_workbook(path := write_workbook(tmp_path / "bank.xlsx", **sheets))
    book["old"].sheet_state = "hidden"
    book.active = 1
    book.save(path)
    assert Model(path, length=1).pool.ids == ("new",)
    assert Model(f"{path}#old", length=1).pool.ids == ("old",)


@pytest.mark.parametrize("sheet", ["items", "notes"])
def test_a_formula_that_xlsxwriter_saved_is_not_read_as_zero(tmp_path, sheet):
    with xlsxwriter.Workbook(tmp_path / "bank.xlsx") as book:
        sheets = {name: book.add_worksheet(name) for name in ("notes", "items")}
        for at, row in enumerate([["id", "a", "b"], ["A", 1, 0], ["B", 1, 2]]):
            sheets["items"].write_row(at, 0, row)
        sheets["items"].write_formula("B2", "=1+1", None, 2)
        sheets[sheet].write_formula("C3", "=1+1")
    if sheet == "notes":
        assert Model(tmp_path / "bank.xlsx", length=1).pool.bank.slopes.tolist() == [[2], [1]]
        return
    with pytest.raises(InputError, match="cell C3 has no saved result"):
        Model(tmp_path / "bank.xlsx", length=1)
