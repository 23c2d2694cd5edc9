"""The docs' commands and code run as written, and so does every example."""

import re
import runpy
import shlex
import shutil
import sys

import pytest

from shadowcat.cli import main
from shadowcat.model.settings import fields
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS_A_SERVER = {"client.py"}  # run by the service's tests


@pytest.fixture
def folder(run, monkeypatch):
    shutil.copytree(ROOT / "models", "models")
    monkeypatch.setattr("shadowcat.model.core.DEFAULT_EXAMINEES", 20)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_a_pages_blocks_run_in_order(page, folder, run):
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in re.split(r"\n|&&", code.replace("\\\n", " ")):
            if words := shlex.split(line, comments=True):
                assert words[0] == "shadowcat"
                run(*words[1:])


@pytest.mark.parametrize(
    "script",
    [p for p in sorted((ROOT / "examples").glob("*.py")) if p.name not in NEEDS_A_SERVER],
    ids=lambda p: p.name,
)
def test_an_example_prints_figures(script, folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script), "--quick"])
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert len(re.findall(r"\d\.\d", printed)) > 10
    assert not re.search(r"\bnan\b", printed, re.IGNORECASE)


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    for page in PAGES[1:]:
        assert f"docs/{page.name}" in PAGES[0].read_text()


def test_every_setting_and_command_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    for key, _ in fields():
        assert re.search(rf"`([a-z_]+\.)?{key.rpartition('.')[2]}[` ]", text), key
    commands = (ROOT / "docs/commands.md").read_text()
    assert [name for name in main.commands if f"`{name}" not in commands] == []
