"""The tutorial runs as written, prints what it shows, and does what it says.

Two things are put in for the reader's own: the server's port, and the id of the item that leaked.
"""

import contextlib
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from models import generate_tutorial
from shadowcat import load
from tests.support.paths import ROOT
from tests.support.processes import Server, start_forking

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LEAKED = re.compile(r"Unknown to the server, (\w+) leaked")
SHOWN_ID = LEAKED.search(PAGE)[1]


def pattern(line):
    """Matches a line that is shown, whatever its figures and spacing. ... stands for any text."""
    text = r"\s+".join(map(re.escape, line.split())).replace(r"\.\.\.", ".*")
    text = re.sub(r"(?<=\d)(\\s\+[a-z]+s)\b", r"\1?", text)  # 6 levels, but 1 level
    return re.sub(r"(?<![\w-])\d+(\\\.\d+)?", r"[\\d.]+", text)


def apply_diff(diff):
    header, _, hunks = diff.partition("\n")
    file = Path(header.removeprefix("--- "))
    for hunk in hunks.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        assert file.read_text().count(old) == 1, old
        file.write_text(file.read_text().replace(old, new))


class TutorialReader:
    def __init__(self, run, stack):
        self.run = run
        self.stack = stack
        self.server = None
        self.leaked = SHOWN_ID
        self.printed = {}
        """By command, what it printed the first time."""

    def follow(self, language, block):
        if language == "toml":
            Path("model.toml").write_text(Path("model.toml").read_text() + "\n" + block)
        elif language == "diff":
            apply_diff(block)
        elif language == "csv":
            assert Path("blueprint.csv").read_text() == block
        else:
            assert language == "console"
            for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                command, *shown = step.splitlines()
                words = shlex.split(command.replace(SHOWN_ID, self.leaked))
                printed = self.enter(words, status=3 if "no test can meet" in step else 0)
                self.printed.setdefault(words[1], printed)
                for line in shown:
                    assert re.search(pattern(line.replace(SHOWN_ID, self.leaked)), printed), printed

    def enter(self, words, status):
        match words:
            case ["cd", folder]:
                self.stack.enter_context(contextlib.chdir(folder))
                return ""
            case ["python", *arguments]:
                port = self.server.url.rpartition(":")[2]
                command = [sys.executable, *arguments, "--port", port]
                printed = subprocess.check_output(command, text=True)
                self.leaked = found[1] if (found := LEAKED.search(printed)) else self.leaked
                return printed
            case ["shadowcat", "serve", model]:
                here = Path.cwd()
                self.server = Server(here, str(here / "shadowcat.db"), here / model, key=None)
                self.stack.callback(self.server.http.close)
                self.stack.callback(self.server.kill)
                return self.server.log
            case ["shadowcat", *arguments, ">", file]:
                command = [sys.executable, "-m", "shadowcat", *arguments]
                Path(file).write_bytes(subprocess.check_output(command))
                return ""
            case ["shadowcat", *arguments]:
                return self.run(*arguments, status=status)
        raise AssertionError(f"{words} is no command of the tutorial")


def test_the_year_goes_as_the_tutorial_says(run, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("SHADOWCAT_DATABASE", raising=False)
    start_forking()
    with contextlib.ExitStack() as stack:
        reader = TutorialReader(run, stack)
        for language, block in BLOCK.findall(PAGE):
            reader.follow(language, block)
        check_the_design(reader.printed)
        check_the_spring(reader.leaked)
        check_the_next_plan(reader.leaked, run)


def check_the_design(printed):
    conflict = re.findall(r"(\w+) \((?:the test|items with)", printed["check"])
    assert conflict == ["length", "geometry", "stories"]
    designs = pd.read_csv("designs/designs.csv", index_col="design")
    assert designs["rmse"].idxmin() == "delivery.kind=adaptive"
    assert designs["overlap"].idxmin() == "delivery.kind=linear"
    assert "no effect" not in printed["compare"]
    assert re.search(r"Tests that break a rule +0\b", printed["simulate"])
    assert json.loads(Path("plan/summary.json").read_text())["spread"] <= 0.005


def check_the_spring(leaked):
    assert pd.read_csv("health/alarms.csv")[["item", "flag"]].values[0].tolist() == [
        leaked,
        "easier",
    ]
    examinees = pd.read_csv("spring/examinees.csv")
    levels = pd.cut(examinees["scale_score"], [-1e4, 449, 549, 1e4], labels=False)
    assert list(examinees["level"]) == [["below", "meets", "exceeds"][at] for at in levels]
    assert len(examinees) == 200
    steps = pd.read_csv("spring/steps.csv")
    assert set(steps.query("scored")["item"]) <= set(pd.read_csv("plan/pool-1/items.csv")["id"])
    new = pd.read_csv("field/items.csv", index_col="id").filter(like="NEW", axis="index")
    truth = pd.read_csv("truth.csv", index_col="id")
    assert new["answers"].between(95, 105).sum() == 4
    assert ((new["b"] - truth["b"][new.index]).abs() < 5 * new["se_b"]).all()


def check_the_next_plan(leaked, run):
    everything = set(pd.read_csv("truth.csv")["id"])
    flagged = set(pd.read_csv("health/alarms.csv")["item"])
    pools = pd.read_csv("next-plan/pools.csv")
    assert set(pools["item"]) == everything - flagged
    changes = pd.read_csv("next-plan/moves.csv", index_col="item")["change"]
    assert changes[leaked] == "retired"
    assert set(changes[changes == "added"].index) == set(pd.read_csv("new.csv")["id"])
    assert not set(changes[changes == "moved"].index) & set(pd.read_csv("spring/steps.csv")["item"])
    assert len(pd.read_csv("next-plan/advice.csv"))
    run("replay", "--out", "year")
    autumn = pd.read_csv("year/steps.csv").query("examinee.str.startswith('autumn')")
    assert len(autumn) == 20 * 12
    assert set(autumn["item"]) <= set(pools.query("pool == 2")["item"])


def test_the_bundled_bank_is_read_as_it_was_generated(tmp_path):
    folder = ROOT / "models/tutorial"
    (tmp_path / "model.toml").write_text(f"length = 1\npool.items = '{folder / 'bank-prm.txt'}'")
    truth = pd.read_csv(folder / "truth.csv", index_col="id")
    pd.testing.assert_frame_equal(truth, generate_tutorial.items()[["a", "b"]])
    pool = load(tmp_path).pool
    truth = truth.loc[list(pool.ids)]
    expected = 1 / (1 + np.exp(-truth["a"] * (0.5 - truth["b"])))
    assert pool.bank.expected_scores(np.array([[0.5]]))[0] == pytest.approx(expected, abs=1e-6)
