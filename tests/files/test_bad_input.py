import hashlib
import json
from pathlib import Path

import pandas as pd
import pytest

from shadowcat import Count, InputError, Model
from shadowcat.blueprint.blueprint import MOST_RULES
from shadowcat.files import folders, reading
from shadowcat.files.items.tables import MOST_ITEMS

FILES = {
    "model.toml": 'blueprint = "rules.csv"\nlength = 2\n[pool]\nitems = "items.csv"\n'
    'attributes = "about.csv"\nstimuli = "stimuli.csv"\n[exposure]\nmax_rate = 0.9\n',
    "items.csv": "ID,MODEL,PAR1,PAR2,PAR3\nQ1,2PL,1,0,\nQ2,3PL,1,0.5,0.2\nQ3,GR,1,-1,1\n",
    "about.csv": "id,stid,area,words,rivals\nQ1,P1,algebra,10,\nQ2,P1,geometry,20,\n"
    "Q3,P2,algebra,30,Q2\n",
    "stimuli.csv": "stid,lb,ub\nP1,1,2\nP2,1,1\n",
    "rules.csv": "TYPE,WHAT,CONDITION,LB,UB,WEIGHT\nNumber,Item,AREA == 'algebra',1,2,\n"
    "Sum,Item,WORDS,,90,\nEnemy,Item,RIVALS,,,\n",
    "wide.csv": "examinee,Q1,Q2,Q3\nann,1,0,2\nbob,0,1,0\n",
    "long.csv": "examinee,item,score\nann,Q1,1\nann,Q2,0\n",
    "people.csv": "examinee,true_theta,prior_sd\nann,0.5,1\nbob,-1,2\n",
}
COMMANDS = {
    "wide.csv": ("score", ".", "wide.csv"),
    "long.csv": ("score", ".", "long.csv"),
    "people.csv": ("simulate", ".", "--examinees", "people.csv", "--workers", 1),
}


@pytest.fixture
def attempt(run):
    """Runs a command on the files with some text replaced. Returns what it printed."""

    def invoke(*edits, status=2, command=None):
        files = dict(FILES)
        for name, old, new in edits:
            assert old in files[name]
            files[name] = files[name].replace(old, new, 1)
        for name, text in files.items():
            Path(name).write_text(text, encoding="utf-8")
        printed = run(*command or COMMANDS.get(edits[0][0], ("check", ".")), status=status)
        assert not status or not Path("results").exists()
        return printed

    return invoke


# The file, its old text and the new; then the row, and words of the cause and of the fix.
FAULTS = [
    ("items.csv", "Q2,3PL", "Q1,3PL", 3, "'Q1' is already used in row 2", "its own id"),
    ("items.csv", "Q2,3PL", ",3PL", 3, "the id is missing", "give every row"),
    ("items.csv", "0.5,0.2", "0.5,", 3, "has 2 parameters here, and needs 3", "correct"),
    ("items.csv", "1,0,\n", "1,0,0.2\n", 2, "has 3 parameters here, and needs 2", "correct"),
    ("items.csv", "1,0.5,0.2", "1,,0.2", 3, "blank before others", "fill it in"),
    ("items.csv", "3PL", "3LP", 3, "the model '3LP' is not known", "'3PL'"),
    ("items.csv", "2PL,1", "2PL,0", 2, "the slope is 0", "pool.where"),
    ("items.csv", "2PL,1", "2PL,1250", 2, "a parameter is 1250", "decimal mark"),
    ("items.csv", "0.5,0.2", "0.5,20", 3, "the asymptotes are 20 and 1", "from 0"),
    ("items.csv", "-1,1", "1,-1", 4, "out of order", "rising"),
    ("items.csv", "0.5", "#DIV/0!", 3, "PAR2 is '#DIV/0!'", "plain number"),
    ("items.csv", "0.5", "0,5", 3, "column 6, which has no header", "double quotes"),
    ("items.csv", "Q2", '"Q2', 3, "a quoted cell is not closed", "close the quote"),
    ("items.csv", "PAR3", "PAR4", None, "skip a number", "paste these lines"),
    ("about.csv", "Q3,P2", "Q33,P2", 4, "the pool has no item 'Q33'", "'Q3'"),
    ("about.csv", "Q3,P2,algebra,30,Q2\n", "", None, "no row for Q3", "every item"),
    ("about.csv", "P2", "P22", 4, "stimuli has no 'P22'", "'P2'"),
    ("about.csv", "id,", "what,", None, "no column id", "add the column"),
    ("about.csv", "rivals", "area", 1, "2 columns are called area", "rename"),
    ("about.csv", "rivals", "Area", None, "only in case", "rename"),
    ("stimuli.csv", "P2,1,1\n", "P2,1,1\nTotal,2,3\n", 4, "add up the others", "delete"),
    ("stimuli.csv", "P1,1,2\nP2,1,1\n", "", None, "no stimuli", "a row"),
    ("stimuli.csv", "P2,1,1", "P2,2,1", 3, "LB is 2 and UB is 1", "no more than"),
    ("stimuli.csv", "P2,1,1", "P2,one,1", 3, "lb is 'one'", "plain number"),
    ("rules.csv", "AREA", "AERA", 2, "no item attribute is called 'AERA'", "'AREA'"),
    ("rules.csv", "algebra", "algbra", 2, "no item has AREA 'algbra'", "'algebra'"),
    ("rules.csv", "'algebra'", "algebra", 2, "is called 'algebra'", 'in quotes: "algebra"'),
    ("rules.csv", "'algebra'", "'algebra", 2, "cannot be read", "closing every quote"),
    ("rules.csv", "Number", "Numbr", 2, "the rule type 'Numbr'", "'Number'"),
    ("rules.csv", "Number,Item", "Number,Itme", 2, "WHAT is 'Itme'", "'Item'"),
    ("rules.csv", "1,2,", "2,1,", 2, "no value lies between", "no more than"),
    ("rules.csv", "1,2,", ",,", 2, "neither bound", "LB, UB or both"),
    ("rules.csv", "1,2,", "0.2,0.4,", 2, "cannot be at most 0.4", "Share"),
    ("rules.csv", "1,2,", "1,two,", 2, "UB is 'two'", "plain number"),
    ("rules.csv", "1,2,", "1,2,-1", 2, "the weight is -1", "above 0"),
    ("rules.csv", "WORDS", "AREA", 3, "AREA is used as a number", "plain numbers"),
    ("rules.csv", "RIVALS", "AREA", 4, "lists unknown ids: 'algebra' beside Q1", "Q1"),
    ("rules.csv", "RIVALS", "WORDS > 25", 4, "matches 1 item", "at least 2"),
    ("rules.csv", "RIVALS", "", 4, "does not say which items", "a condition"),
    ("rules.csv", "AREA == 'algebra',1,2", ",3,3", 2, "length = 2, which disagrees", "one place"),
    ("rules.csv", "UB", "MAX", None, "no column ub", "add the column"),
    ("rules.csv", "WEIGHT", "WEIGHTS", None, "no column weight", "'WEIGHTS'"),
    ("rules.csv", "WEIGHT", "ub", None, "only in case", "rename"),
    ("model.toml", "max_rate", "maxrate", 8, "no setting exposure.maxrate", "exposure.max_rate"),
    ("model.toml", "0.9", "25", 8, "exposure.max_rate cannot be '25'", "less than or equal to 1"),
    ("model.toml", "= 2", "= [3, 2]", 2, "length cannot be", "a range such as"),
    ("model.toml", "max_rate = 0.9", "length = 2", 8, "no setting exposure.length", "at the top"),
    ("model.toml", "max_rate = 0.9", 'method = "non"', 8, "cannot be 'non'", "'none'"),
    ("model.toml", '"items.csv"', "“items.csv”", 4, "not valid TOML", "straight double quotes"),
    ("model.toml", 'items = "items.csv"\n', "", None, "pool.items is missing", "set it"),
    ("wide.csv", "1,0,2", "1,0,3", 2, "the score 3 on Q3 is not one of 0 to 2", "whole number"),
    ("wide.csv", "1,0,2\nbob,0,1,0", "2,1,3\nbob,1,2,1", 2, "score 2 on Q1", "lowest_score"),
    ("wide.csv", "bob,0", "bob,0.5", 3, "the score 0.5", "whole number"),
    ("wide.csv", "bob,0", "bob,B", 3, "Q1 is 'B'", "plain number"),
    ("wide.csv", "bob", "ann", 3, "'ann' is already used", "its own examinee"),
    ("wide.csv", "Q3", "Q33", None, "the pool has no item 'Q33'", "'Q3'"),
    ("wide.csv", "examinee", "pupil", None, "no item 'pupil'", "examinee"),
    ("long.csv", "Q2", "Q1", 3, "answers Q1 twice", "column session"),
    ("long.csv", "Q2", "Q22", 3, "the pool has no item 'Q22'", "'Q2'"),
    ("people.csv", "0.5", "", 2, "true_theta is blank", "give a number"),
    ("people.csv", "-1,2", "-1,0", 3, "prior_sd is 0", "from 0.0001"),
]


@pytest.mark.parametrize(("name", "old", "new", "row", "cause", "fix"), FAULTS)
def test_a_fault_is_told_with_file_row_cause_and_fix(attempt, name, old, new, row, cause, fix):
    lines = attempt((name, old, new)).splitlines()
    place = f"{name}, row {row}: " if row else f"{name}: "
    (at,) = [at for at, line in enumerate(lines) if line.startswith(place) and cause in line]
    assert lines[at + 1].startswith("  Fix: ") and fix in lines[at + 1]


def test_the_files_without_faults_pass(attempt):
    for command in [("check", "."), *COMMANDS.values()]:
        attempt(command=command, status=0)


def test_all_problems_come_at_once(attempt):
    printed = attempt(
        ("items.csv", "2PL,1", "2PL,0"),
        ("items.csv", "0.5", "half"),
        ("about.csv", "P2", "P22"),
        ("rules.csv", "AREA", "AERA"),
        ("rules.csv", "Sum", "Summ"),
    )
    assert sorted(line.partition(":")[0] for line in printed.splitlines()[::2]) == [
        "about.csv, row 4", "items.csv, row 2", "items.csv, row 3", "rules.csv, row 2",
        "rules.csv, row 3",
    ]  # fmt: skip


def test_missing_files_come_at_once_with_the_nearest_names(attempt):
    printed = attempt(("model.toml", "items.csv", "item.csv"), ("model.toml", "rules.", "rule."))
    assert "'items.csv'" in printed and "'rules.csv'" in printed


@pytest.mark.parametrize("command", ["check", "simulate"])
def test_a_blueprint_that_cannot_be_met_exits_3(attempt, command):
    printed = attempt(("rules.csv", ",,90", ",,20"), status=3, command=(command, "."))
    assert "rules.csv, row 3" in printed and "Fix: raise the maximum of C2 from 20 to 30" in printed


@pytest.mark.parametrize(
    "setting", ["length", "=2", "length=two", "pool=1", "pool.items=3", "length=" + "9" * 5000],
    ids=lambda text: text[:14],
)  # fmt: skip
def test_a_wrong_override_is_refused(attempt, setting):
    assert "Fix: " in attempt(command=("check", ".", "--set", setting))


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"a1": 1, "a2": 1, "b": 0}, "b is ambiguous.*d = -b"),
        ({"a": 1, "b1": 0, "b2": 1}, "steps but no model"),
        ({"model": "GPC", "a": 1, "b": 0, "b1": 0}, "pool.offsets does not say"),
        ({"model": "2PL", "a": 1, "b": 0, "c": 0.2}, "cannot have the asymptotes"),
        ({"a1": 1, "ak0": 0, "ak1": 1.4, "d0": 0, "d1": 1}, "nominal model"),
        ({"model": "PC"} | {f"b{step}": 0 for step in range(1, 130)}, "over 100 steps"),
        ({f"a{at}": 1 for at in range(1, 32)} | {"d": 0}, "over 30 slopes"),
    ],
)
def test_parameters_that_would_be_guessed_at_are_refused(columns, words):
    with pytest.raises(InputError, match=f"(?s){words}"):
        Model(pd.DataFrame([columns]), length=1)


def test_limits(tmp_path, monkeypatch):
    items = pd.DataFrame({"b": [0, 1]})
    with pytest.raises(InputError, match="from 1 to 200,000"):
        Model(pd.DataFrame({"b": range(MOST_ITEMS + 1)}), length=1)
    with pytest.raises(InputError, match="more than 50,000 rules"):
        Model(items, [Count("B > 0", 0, 1)] * (MOST_RULES + 1), length=1)
    with pytest.raises(InputError, match="from 1 to 2,000 items"):
        Model(items, length=2001)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(reading.LARGEST_FILE + 1)
    with pytest.raises(InputError, match="more than 500 MB"):
        Model(tmp_path / "huge.csv", length=1)
    monkeypatch.setattr(reading, "MOST_CELLS", 100)
    for text in ["a,b\n" * 60, "a,b\n" + "1\n" * 20 + "1," * 20]:
        with pytest.raises(InputError, match="more than 100 cells"):
            reading.parse_table(text, {"A", "B"}, "table.csv")


def test_results_appear_whole_or_not_at_all(tmp_path):
    def write(text, *names):
        with folders.staged(tmp_path / "out", "trial", {}) as stage:
            for name in names:
                (stage / name).write_text(text)

    write("first", "a.csv", "b.csv")
    (tmp_path / "out/mine.csv").write_text("mine")
    with pytest.raises(InputError, match="could not be written"):
        write("second", "a.csv", "no/such/folder.csv")
    with pytest.raises(InputError, match=r"would overwrite mine\.csv"):
        write("second", "a.csv", "mine.csv")
    assert [path.read_text() for path in sorted(tmp_path.glob("out/*.csv"))] == [
        "first", "first", "mine",
    ]  # fmt: skip
    write("third", "a.csv")
    assert {path.name for path in tmp_path.glob("out/*")} == {"a.csv", "mine.csv", "summary.json"}
    summary = {"result": "trial", "files": {"a.csv": hashlib.sha256(b"third").hexdigest()}}
    assert json.loads((tmp_path / "out/summary.json").read_text()) == summary
