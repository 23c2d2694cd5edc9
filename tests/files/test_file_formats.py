"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import io
import random
import re
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest

import shadowcat
from shadowcat import Count, InputError, Model
from shadowcat.adaptive.field_test.items import FieldTestTable
from shadowcat.errors import Problems
from shadowcat.files.output import to_csv
from shadowcat.files.pool import PoolTables, build_pool
from shadowcat.files.reading import read_table
from shadowcat.files.responses import read_responses
from shadowcat.files.workbook import to_workbook
from shadowcat.model.sources import Sources
from shadowcat.simulation.people_tables import read_people
from tests.support.tables import rows_of, table, write_csv, write_workbook

CLEAN = {
    "pool.items": "id,model,a,b,c,b1,b2\n007,3PL,1.25,-0.5,0.2,,\n1E5,2PL,0.875,1.125,,,\n"
    "Qé,GPC,1.5,,,-0.75,0.5\n",
    "pool.attributes": "id,stid,area,p value,new,rivals\n007,P1,géométrie,0.35,TRUE,1E5\n"
    '1E5,P1,"data, chance",,FALSE,\nQé,P2,géométrie,0.5,TRUE,"007, 1E5"\n',
    "pool.stimuli": "stid,genre,level,LB,UB\nP1,récit,2.5,1,2\nP2,news,3.25,1,1\n",
    "blueprint": "CONSTRAINT_ID,TYPE,WHAT,CONDITION,LB,UB,ONOFF,WEIGHT\n"
    'area,Number,Item,"AREA == ""géométrie""",1,2,,\nrivals,Enemy,Item,RIVALS,,,,\n'
    'p,Average,Item,"P.VALUE, NEW",0.25,0.45,,1.5\nlevel,Sum,Stimulus,LEVEL,,5.5,,\n'
    "off,Include,Item,NEW,,,OFF,\n",
    "examinees": "examinee,true_theta,prior_mean,prior_sd,âge,site\n001,-1.25,0.5,1.125,,01\n"
    "José,0.5,,,2.5,Sud\n",
    "responses": "examinee,007,1E5,Qé\n001,1,0,2\nJosé,0,,1\n",
    "long responses": "examinee,item,score\n001,007,1\n001,Qé,2\nJosé,1E5,0\n",
    "pool.standard_errors": "id,a,b,c\n1E5,0.125,0.25,\n007,0.5,0.375,0.05\nQé,0.25,,\n",
    "field_test.items": "id,enemies,max_score,level\n008,007,2,0.5\nNé,,,1.5\n",
    "ability.regression": "term,covariate,level,estimate\nintercept,,,-0.25\nslope,âge,,0.125\n"
    "level,site,01,0\nlevel,site,Sud,0.5\nvariance,,,0.5\n",
    "ability.prior_table": "theta,weight,sd,nom\n-1.25,0.75,0.5,bas\n1.5,0.25,1.125,élevé\n",
}
TABLES = [key for key in CLEAN if "." in key or key == "blueprint"]
OPTIONAL = {"pool.standard_errors", "field_test.items", "ability.prior_table"}
PARSED = {name: table(text) for name, text in CLEAN.items()}


def outcome(key=None, source=None):
    """All that is read from the tables, one of which may come from another source."""
    sources = PARSED | {key: source}
    names = [name for name in TABLES if name == key or name not in OPTIONAL]
    model = Model.of(Sources.of({name: sources[name] for name in names} | {"length": 2}))
    pool = model.pool
    responses = sources[key if key == "long responses" else "responses"]
    prior = model.settings.ability.prior(1)
    answered = read_responses(responses, pool, model.regression.names if model.regression else ())
    people = read_people(pool, prior, sources["examinees"], answered, model.regression)
    found = [pool.ids, pool.bank.slopes, pool.bank.intercepts, pool.bank.lower, prior.state()]
    found += [(c.origin.name, c.weight, c.bounds, list(c.rows())) for c in model.blueprint.clauses]
    found += [people.ids, people.true_theta, people.responses.toarray()]
    found += [prior and prior.state() for prior in people.priors or ()]
    if key == "pool.standard_errors":
        found.append(pool.bank.error_covariance.round(5))
    if key == "field_test.items":
        given = model.sources.tables[key]
        items = build_pool(PoolTables([given]), model.settings.field_test_pool, Problems())
        trial = FieldTestTable(given, items, pool, Problems())
        field = trial.field_items(model.blueprint)
        found.append(vars(field) | {"attributes": field.attributes["LEVEL"].numbers})
    if key in ("responses", "long responses"):  # as a calibration reads them
        new = read_responses(responses, pool, ["note"], lambda used: dict.fromkeys(used, 1))
        found += [new.examinees, new.items, new.scores.toarray()]
    return repr(found)


def joined(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def each_cell(rows, change):
    return [[change(cell) for cell in row] for row in rows]


def with_commas(rows):
    return each_cell(rows, lambda cell: re.sub(r"^(-?\d+)\.(\d+)$", r"\1,\2", cell))


def numbered(rows):
    return [[str(at or ""), *row] for at, row in enumerate(rows)]


KEYWORD = re.compile(r"\dPL|GPC|TRUE|FALSE|Number|Enemy|Sum|Item|Stimulus|OFF|slope|variance")
SAVED = {
    "semicolons": lambda rows: joined(rows, delimiter=";"),
    "decimal commas": lambda rows: joined(with_commas(rows), delimiter=";"),
    "tabs and decimal commas": lambda rows: joined(with_commas(rows), delimiter="\t"),
    "byte-order mark": lambda rows: "\ufeff" + joined(rows),
    "Windows line ends": lambda rows: joined(rows, lineterminator="\r\n"),
    "old Mac line ends": lambda rows: joined(rows, lineterminator="\r"),
    "all quoted": lambda rows: joined(rows, quoting=csv.QUOTE_ALL),
    "other letter case": lambda rows: joined([map(str.swapcase, rows[0]), *rows[1:]]),
    "keywords in other case": lambda rows: joined(
        each_cell(rows, lambda cell: cell.swapcase() if KEYWORD.fullmatch(cell) else cell)
    ),
    "padding": lambda rows: joined(each_cell(rows, " {}\u00a0".format)),
    "marks of no width": lambda rows: joined(each_cell(rows, "{}\u200b".format)),
    "split accents": lambda rows: unicodedata.normalize("NFD", joined(rows)),
    "true minus signs": lambda rows: joined(rows).replace(",-", ",−"),
    "empty rows": lambda rows: joined([[], *rows[:2], [""] * 4, *rows[2:], [], ["  "]]),
    "empty columns": lambda rows: joined([["", *row, "", ""] for row in rows]),
    "a title": lambda rows: joined([["Spring pool"], ["Saved", "1 May"], [], *rows]),
    "a code fence": lambda rows: f"```csv\n{joined(rows)}```\n",
    "a separator line": lambda rows: "sep=;\n" + joined(rows, delimiter=";"),
    "a repeated header": lambda rows: joined([*rows[:2], rows[0], *rows[2:]]),
    "columns reversed": lambda rows: joined([row[::-1] for row in rows]),
    "a column of remarks": lambda rows: joined(
        [[*rows[0], "Note"], *([*r, "ok"] for r in rows[1:])]
    ),
    "R's row names": lambda rows: joined(numbered(rows)),
    "R's write.table": lambda rows: joined([rows[0], *numbered(rows)[1:]], delimiter="\t"),
    "R's NA": lambda rows: joined(each_cell(rows, lambda cell: cell or "NA")),
    "curly quotes": lambda rows: joined(each_cell(rows, lambda c: re.sub('"(.*)"', r"“\1”", c))),
}


@pytest.fixture(scope="module")
def clean():
    return {key: outcome(key, table(text)) for key, text in CLEAN.items()}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("key", CLEAN)
def test_a_saved_table_gives_the_clean_result(key, way, clean, tmp_path):
    (tmp_path / "saved.csv").write_bytes(SAVED[way](rows_of(CLEAN[key])).encode())
    assert outcome(key, tmp_path / "saved.csv") == clean[key]


@pytest.mark.parametrize("key", CLEAN)
def test_a_workbook_gives_the_clean_result(key, clean, tmp_path):
    rows = [["Spring pool"], [], *(["", *row] for row in rows_of(CLEAN[key]))]
    book = write_workbook(tmp_path / "book.XLSX", notes=[["Read me"]], data=rows)
    assert outcome(key, book) == outcome(key, f"{book}#Data") == clean[key]


@pytest.mark.parametrize(("encoding", "delimiter"), [("cp1252", ","), ("utf-16", "\t")])
@pytest.mark.parametrize("key", CLEAN)
def test_excels_own_encodings_give_the_clean_result(key, encoding, delimiter, clean, tmp_path):
    text = joined(rows_of(CLEAN[key]), delimiter=delimiter, lineterminator="\r\n")
    (tmp_path / "saved.csv").write_bytes(text.encode(encoding))
    assert outcome(key, tmp_path / "saved.csv") == clean[key]


def test_utf8_with_a_sign_in_every_row_is_not_taken_for_windows_1252(tmp_path):
    rows = "".join(f"Q{at},1.5,−{at}.25\n" for at in range(3))
    (tmp_path / "items.csv").write_bytes(f"id,a1,d\n{rows}".encode())
    intercepts = Model(tmp_path / "items.csv", length=1).pool.bank.intercepts
    assert intercepts.tolist() == [[-0.25], [-1.25], [-2.25]]


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "saved.csv").write_bytes("id,b\n問題、一,0\n問題、二,1\n".encode("shift_jis"))
    with pytest.raises(InputError, match=r"(?s)saved\.csv.*not text in UTF-8.*save it as UTF-8"):
        outcome("pool.items", tmp_path / "saved.csv")


MODEL = """\
name = "géo"
length = 2
[pool]
items = "data/items.csv"
[selection]
first_items = ["007"]
[exposure]
max_rate = 0.5
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "data").mkdir()
    write_csv(tmp_path / "data/items.csv", [["id", "b"], ["007", 0], ["1E5", 1]])

    def loaded(text):
        (tmp_path / "model.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return shadowcat.load(tmp_path)

    return loaded


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + MODEL,
        MODEL.encode("cp1252"),
        MODEL.encode("utf-16"),
        MODEL.replace("\n", "\r\n"),
        MODEL.replace("\n", " \t\n\n  ").replace("=", "  =\t"),
        re.sub(r"(?m)^\[?\w+", lambda key: key[0].upper(), MODEL),
        MODEL.replace("_", "-"),
        MODEL.replace('"', "'"),
        "# Spring pool\n" + MODEL.strip(),
    ],
)
def test_a_saved_model_file_gives_the_clean_settings(text, load):
    settings = load(text).settings
    assert settings == load(MODEL).settings
    assert (settings.name, settings.length, settings.exposure.max_rate) == ("géo", (2, 2), 0.5)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (MODEL.replace("0.5", "0,5"), "row 8: 'max_rate = 0,5'.*decimal point"),
        (MODEL.replace("0.5", "NA"), "row 8: 'max_rate = NA'"),
        (MODEL.replace('"géo"', "“géo”"), "row 1: .*straight double quotes"),
        (MODEL.replace("/", "\\"), "row 4: .*write / in paths"),
        (MODEL.replace('"007"', "007"), r"row 6: 'first_items = \[007\]'.*double quotes"),
        (MODEL.replace("= 2", "= 2;"), "row 2: 'length = 2;'"),
        ("Spring pool\n" + MODEL, "row 1: 'Spring pool'.*begin the line with #"),
        (MODEL + 'method = "none', "row 9: .*double quotes"),
    ],
)
def test_a_slip_in_a_model_file_is_named(text, words, load):
    with pytest.raises(InputError, match=rf"(?s)model\.toml, {words}"):
        load(text)


def test_utf16_with_no_mark_is_named():
    with pytest.raises(InputError, match=r"(?s)null characters.*UTF-8"):
        table("id,b\nA,0\n".encode("utf-16-le").decode())


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("n;x\n1,250;0,5", 1.25),
        ("n;x\n1.250;0.5", 1.25),
        ("n;x;y;enemies\n1.125;0.5;0.2;12,45", 1.125),
        ("n;x;standard\n1,5;0,5;1.2", 1.5),
        ("n;x\n1.250;0,5", None),
        ("n;x;y\n1,250;0.5;0.2", None),
        ('n,x\n"1,250",0', None),
        ("n\tx\n1,250\t0", None),
        ("n;x\n1 250;0", None),
        ("n,x\n25%,0", None),
    ],
)
def test_a_number_that_could_be_two_is_not_guessed(text, number):
    read = table(text)
    assert read.number(read.text("N")[0]) == number


def test_bare_scores_are_in_the_pools_order(tmp_path):
    pool = Model(table(CLEAN["pool.items"]), length=1).pool
    read = read_responses(write_csv(tmp_path / "bare.csv", [[1, 1, "NA"], [0, "", 2]]), pool)
    assert (read.examinees, read.scores.toarray().tolist()) == (("1", "2"), [[2, 2, 0], [1, 0, 3]])
    with pytest.raises(InputError, match="has no header"):
        read_responses(write_csv(tmp_path / "bare.csv", [[1, 1], [0, 1]]), pool)
    with pytest.raises(InputError, match="has no header"):
        shadowcat.calibrate(write_csv(tmp_path / "bare.csv", [[1, 1, 0], [0, 1, 1]]))


def test_a_cell_may_span_lines_but_a_stray_quote_may_not():
    read = table('id,stem\nA,"one\ntwo"\nB,5" nail\n')
    assert (read.text("STEM"), read.lines) == (("one\ntwo", '5" nail'), [2, 3])
    for text in ['id,stem\nA,"one\nB,two\n', 'id,stem\nA,"one\nB,two\nC,"three"\n']:
        with pytest.raises(InputError, match="row 2: a quoted cell is not closed"):
            table(text)


def test_a_merged_cell_counts_in_each_of_its_rows(clean, tmp_path):
    path = write_workbook(tmp_path / "book.xlsx", data=rows_of(CLEAN["pool.attributes"]))
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("B2:B3")
    book.save(path)
    assert outcome("pool.attributes", path) == clean["pool.attributes"]


@pytest.mark.parametrize(
    ("cell", "words"), [("#DIV/0!", "row 2: UB is '#DIV/0!'"), ("=1+1", "F2 has no saved result")]
)
def test_a_broken_formula_is_not_read_as_no_bound(cell, words, tmp_path):
    rows = rows_of(CLEAN["blueprint"])
    rows[1][5] = cell
    with pytest.raises(InputError, match=words):
        outcome("blueprint", write_workbook(tmp_path / "book.xlsx", rules=rows))


def test_a_workbook_that_cannot_be_used_is_refused(tmp_path):
    path = write_workbook(tmp_path / "book.xlsx", one=[["id"], ["A"]], two=[["id"], ["B"]])
    with pytest.raises(InputError, match=r"(?s)several sheets.*book\.xlsx#one"):
        read_table(path, {"ID"})
    with pytest.raises(InputError, match=r"(?s)no sheet 'twoo'.*book\.xlsx#two"):
        read_table(f"{path}#twoo", {"ID"})
    whole = path.read_bytes()
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"] = "stray"
    book.save(path)
    with pytest.raises(InputError, match="delete stray cells"):
        read_table(path, {"ID"})
    for damaged in [b"", b"id\nA\n", whole[:500], whole[200:]]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="not a readable workbook"):
            read_table(f"{path}#one", {"ID"})


@pytest.mark.parametrize(
    ("twin", "verdict"),
    [("Algebra", "one value"), ("algebra.", "different"), ("ａｌｇｅｂｒａ", "different")],
)
def test_values_that_look_alike_are_noted(twin, verdict):
    model = Model(table(f"id,area\nA,algebra\nB,{twin}\n"), [Count("AREA", 0, 1)], length=1)
    assert f"AREA has 'algebra' and '{twin}', which count as {verdict}" in repr(model.check())


FORMULAS = ("=1+1", "+A(1)", "+A1", "-A1", "-2+3", "@x", "@2", "=cmd|'/c calc'!A0", "'=quoted")
AWKWARD = (*FORMULAS, "007", "1E5", "-2", "+0.5", "-", "{=A1}", "_x0041_", 'a "b", c', "two\nlines")


def test_awkward_ids_survive_our_own_csv(tmp_path):
    text = to_csv(pd.DataFrame({"id": AWKWARD, "b": -0.5}))
    (tmp_path / "items.csv").write_text(text)
    model = Model(tmp_path / "items.csv", length=1)
    files = model.sources.files()

    assert model.pool.ids == Model.of(Sources.from_files(files)).pool.ids == AWKWARD
    for written in (text, files["items.csv"]):
        assert rows_of(written)[1:] == [["'" * (i in FORMULAS) + i, "-0.5"] for i in AWKWARD]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_awkward_ids_survive_as_headers(ending, tmp_path):
    model = Model(pd.DataFrame({"id": AWKWARD, "b": 0}), length=1)
    wide = pd.DataFrame(
        np.eye(len(AWKWARD), dtype=int), pd.Index(AWKWARD, name="examinee"), AWKWARD
    )
    wide = wide.reset_index()
    path = tmp_path / f"wide.{ending}"
    path.write_bytes(to_csv(wide).encode() if ending == "csv" else to_workbook({"wide": wide}))
    read = read_responses(path, model.pool)
    assert read.examinees == read.items == AWKWARD
    assert (read.scores.toarray() == 1 + np.eye(len(AWKWARD))).all()


def test_awkward_ids_are_text_in_every_sheet_of_the_forms(tmp_path):
    items = pd.DataFrame({"id": AWKWARD, "b": 0.0, "=note": "=A1"})
    model = Model(items, [Count("`=note`", 1, name="=rule")], length=len(AWKWARD))
    shadowcat.save(model.assemble(seed=1), tmp_path)

    book = openpyxl.load_workbook(tmp_path / "forms.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None), ("n", None)}
    assert set(FORMULAS) | {"=rule"} <= {cell.value for cell in cells}
    for name in ["forms.xlsx#Form 1", "forms.csv"]:
        assert sorted(read_table(f"{tmp_path}/{name}", {"ITEM"}).text("ITEM")) == sorted(AWKWARD)


@pytest.mark.parametrize("key", CLEAN)
def test_a_mangled_table_is_read_or_refused(key, tmp_path):
    rng = random.Random(key)
    refused = 0
    junk = [*'",;\n\r(\0', "", "NA", "Inf", "-1", "0", "1e9", "id", "d", "GR"]
    for _ in range(60):
        parts = re.split("([,\n])", CLEAN[key])
        for _ in range(2):
            parts[rng.randrange(len(parts))] = rng.choice(junk + parts[:12])
        (tmp_path / "mangled.csv").write_bytes("".join(parts).encode())
        try:
            outcome(key, tmp_path / "mangled.csv")
        except InputError as error:
            refused += all(problem.fix for problem in error.problems)
    assert refused > 20
