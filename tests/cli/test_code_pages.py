"""Redirected output, which Windows writes in a code page."""

import os
import subprocess
import sys

import pytest

from tests.support.paths import ROOT


@pytest.mark.parametrize(
    ("encoding", "shown"), [("cp1252", "é\\u03a91"), ("utf-8", "éΩ1")], ids=["cp1252", "utf-8"]
)
@pytest.mark.parametrize(("slope", "status"), [(1, 0), (0, 2)])
def test_letters_that_the_encoding_lacks_are_escaped(tmp_path, encoding, shown, slope, status):
    (tmp_path / "éΩ1.csv").write_text(f"id,a,b\néΩ1,{slope},0\nB,1,1\n", "utf-8")
    model = 'name = "éΩ1"\nlength = 2\n[pool]\nitems = "éΩ1.csv"\n[exposure]\nmethod = "none"\n'
    (tmp_path / "model.toml").write_text(model, "utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "shadowcat", "check", tmp_path],
        cwd=ROOT,
        env=os.environ | {"PYTHONIOENCODING": encoding},
        capture_output=True,
        encoding=encoding,
    )
    assert done.returncode == status, done.stderr
    assert shown in (done.stderr if status else done.stdout)
