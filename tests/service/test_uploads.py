"""Models that come as a zip."""

import io
import zipfile

import pandas as pd
import pytest

import shadowcat as sc
from shadowcat.model.sources import Sources
from shadowcat.service.store.database import Database
from shadowcat.service.uploads import LARGEST_UNPACKED, files_of_zip
from tests.support.served import check_replay, small_files, table, write_model, zipped


def pool_of(files):
    return sc.Model.of(Sources.from_files(files)).pool


@pytest.mark.parametrize("folder", ["", "spring/", "a\\b\\"])
def test_a_zip_of_a_folder_or_of_its_files_is_the_model(folder):
    files = small_files()
    upload = {folder + name: text.encode("utf-16") for name, text in files.items()}
    upload["__MACOSX/x/y/z/model.toml"] = b"\0"
    assert files_of_zip(zipped(upload)) == Sources.from_files(files).files()


@pytest.mark.parametrize("rule", ["topic == 'algebra',7,9", "colour == 'red',1,2"])
def test_a_fault_is_placed_in_the_users_own_file(rule, tmp_path, run):
    files = small_files(
        blueprint=f"A title\n\nCONSTRAINT_ID,TYPE,CONDITION,LB,UB\nc,Number,{rule}\n"
    )
    with pytest.raises(sc.ShadowcatError, match=r"rules\.csv, row 4"):
        files_of_zip(zipped(files))
    Database("shadowcat.db").close()
    status = 3 if "algebra" in rule else 2
    assert "rules.csv, row 4" in run("publish", write_model(tmp_path / "m", files), status=status)


def test_a_workbook_in_a_subfolder_is_read():
    files = small_files()
    pd.read_csv(io.StringIO(files["items.csv"])).to_excel(book := io.BytesIO(), index=False)
    text = files["model.toml"].replace("items.csv", "pool/bank.xlsx#Sheet1")
    upload = files | {"model.toml": text, "pool/bank.xlsx": book.getvalue(), "items.csv": ""}
    assert pool_of(files_of_zip(zipped(upload))).ids == pool_of(files).ids


@pytest.mark.parametrize("relative", [False, True])
def test_a_model_reaches_no_file_on_the_disk(tmp_path, monkeypatch, relative):
    files = small_files()
    (tmp_path / "secret.csv").write_text(files["items.csv"])
    monkeypatch.chdir(tmp_path)
    path = f"../{tmp_path.name}/secret.csv" if relative else (tmp_path / "secret.csv").as_posix()
    files["model.toml"] = files["model.toml"].replace("items.csv", path)
    with pytest.raises(sc.InputError, match="the upload does not hold it"):
        files_of_zip(zipped(files))


def test_a_zip_that_is_too_large_or_is_no_model_is_refused():
    with pytest.raises(sc.InputError, match="more than 1,000 files"):
        files_of_zip(zipped(dict.fromkeys(map(str, range(1001)), "")))
    with pytest.raises(sc.InputError, match="100,000,000 bytes"):
        files_of_zip(zipped({"model.toml": bytes(LARGEST_UNPACKED + 1)}))
    with pytest.raises(sc.InputError, match="no file called"):
        files_of_zip(zipped({"items.csv": ""}))
    with pytest.raises(sc.InputError, match="several files called"):
        files_of_zip(zipped({"a/model.toml": "", "b/model.toml": ""}))
    with pytest.raises(sc.InputError, match="not deflate"):
        files_of_zip(zipped(small_files(), zipfile.ZIP_BZIP2))


def test_the_limit_covers_workbooks_and_files_that_are_named_again(monkeypatch):
    monkeypatch.setattr("shadowcat.service.uploads.LARGEST_UNPACKED", 50_000)
    files = small_files()
    book = {"book.xlsx": zipped({"xl/filler": bytes(50_000)})}
    for named in ('"book.xlsx"', str(["items.csv"] * 50)):
        text = files["model.toml"].replace('"items.csv"', named)
        with pytest.raises(sc.InputError, match="50,000 bytes"):
            files_of_zip(zipped(files | book | {"model.toml": text}))


def test_two_files_of_one_path_are_refused_unless_they_are_alike():
    files = small_files()
    assert files_of_zip(zipped(files | {"./items.csv": files["items.csv"]}))
    with pytest.raises(sc.InputError, match="two different files"):
        files_of_zip(zipped(files | {"old/../items.csv": "id,b\nI0,1"}))


def test_a_damaged_zip_is_refused_or_read_aright():
    whole = zipped(small_files())
    expected = files_of_zip(whole)
    for at in range(0, len(whole), 7):
        try:
            assert (
                files_of_zip(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]) == expected
            )
        except sc.InputError as error:
            assert error.problems[0].fix


def test_a_pool_with_a_recalibration_is_stored_and_scored_by_the_new_parameters(
    serve, tmp_path, run
):
    old = pd.DataFrame({"id": list("ABC"), "a": 1.0, "b": [0.0, 1.0, 2.0]})
    new = pd.DataFrame({"id": list("DB"), "a": 2.0, "b": -1.0, "recalibrated": [False, True]})
    files = {
        "model.toml": 'length = 4\n[pool]\nitems = ["items.csv", "field/items.csv"]',
        "items.csv": old.to_csv(index=False),
        "field/items.csv": new.to_csv(index=False),
    }
    (tmp_path / "small" / "field").mkdir(parents=True)
    folder = write_model(tmp_path / "small", files)
    database = tmp_path / "service.db"
    server = serve(database, folder)
    assert "version 1" in run("publish", folder, "--database", database)
    server.finish(server.begin())
    merged = sc.Model(pd.concat([old.drop(1), new]), length=4)
    expected = merged.score(table(server, "steps")).examinees["theta"]
    assert table(server, "examinees")["theta"].item() == pytest.approx(expected.item(), abs=1e-4)
    check_replay(database)
