"""What release 0.1 stored keeps the meaning that it recorded in `stored_models.json`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import shadowcat
from shadowcat import InputError, Model
from shadowcat.model.pinning import pinned
from shadowcat.model.sources import Sources
from shadowcat.model.upgrading import upgraded
from tests.support.earlier_models import meaning

STORED = json.loads(Path(__file__).with_name("stored_models.json").read_text())


def stored(files):
    return Model.of(replace(Sources.from_files(files), stored=True))


@pytest.mark.parametrize("name", STORED)
def test_a_stored_model_keeps_its_meaning(name):
    files = STORED[name]["files"]
    then = STORED[name]["meaning"]
    explicit = upgraded(files)
    assert meaning(stored(explicit)) == meaning(stored(pinned(files))) == then
    assert (explicit == files) == (name in ("plain", "another scale"))


def write_pool(folder, files, result="rotation"):
    (folder / "pool-1").mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / "pool-1" / name).write_text(text, encoding="utf-8")
    summary = {"result": result, "files": {f"pool-1/{name}": "" for name in files}}
    (folder / "summary.json").write_text(json.dumps(summary))
    return folder / "pool-1"


@pytest.mark.parametrize("name", STORED)
def test_a_pool_that_rotate_wrote_keeps_its_meaning(name, tmp_path, caplog):
    model = shadowcat.load(write_pool(tmp_path, STORED[name]["files"]), {"exposure.max_rate": 0.9})
    assert meaning(model) == STORED[name]["meaning"]
    assert model.settings.exposure.max_rate == 0.9
    assert ("rotate again" in caplog.text) == (name not in ("plain", "another scale"))


def test_any_other_folder_is_read_as_today(tmp_path):
    files = STORED["swapped"]["files"]
    later = files | {"model.toml": files["model.toml"] + "passages = true\n"}
    for arguments in [(later,), (files, "simulation")]:
        slopes = shadowcat.load(write_pool(tmp_path, *arguments)).pool.bank.slopes
        assert slopes[:, 0].tolist() == [0.5, 1.5, 0.3, 0.9]
    with pytest.raises(InputError, match="does not fit its prior"):
        shadowcat.load(write_pool(tmp_path, STORED["another scale"]["files"], "simulation"))
