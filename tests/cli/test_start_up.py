"""What is slow to import is imported only by the commands that use it."""

import subprocess
import sys

import pytest

from tests.support.paths import MODELS, ROOT


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [
        (["--help"], {"numpy", "pydantic"}),
        (["check", MODELS / "science"], {"pandas", "pulp", "jinja2", "scipy.stats"}),
    ],
    ids=["help", "check"],
)
def test_a_command_leaves_out_what_it_does_not_use(arguments, unused):
    command = [sys.executable, "-X", "importtime", "-m", "shadowcat", *arguments]
    trace = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "click" in imported
    assert not imported & unused
