"""The docs' commands and code run as written, and nothing is left undocumented."""

import re
import shlex
import shutil

import pytest

from shadowcat.cli import main
from shadowcat.model.settings import fields
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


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
