"""Small generated tests to serve, and the requests and checks that the service's tests share."""

import io
import sqlite3
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd

from shadowcat.service.catalogue import Catalogue
from shadowcat.service.results import reading_results
from shadowcat.service.store.database import Database
from tests.support.paths import ROOT

BLUEPRINT = "CONSTRAINT_ID,TYPE,WHAT,CONDITION,LB,UB\nalgebra,Number,Item,topic == 'algebra',2,3\n"
UNCAPPED = '[exposure]\nmethod = "none"\n[solver]\ngap = 0\n'
STORED_DATABASES = ROOT / "tests/service/stored"


def small_files(ids=None, settings="", blueprint=BLUEPRINT, length=6):
    """A generated pool of 60 items, half of them algebra."""
    ids = ids or [f"I{at}" for at in range(60)]
    rng = np.random.default_rng(1)
    slopes, places = rng.uniform(0.6, 2, len(ids)).round(3), rng.normal(size=len(ids)).round(3)
    topics = np.resize(["algebra", "geometry"], len(ids))
    items = pd.DataFrame({"id": ids, "a": slopes, "b": places, "topic": topics})
    text = f'length = {length}\nblueprint = "rules.csv"\n[pool]\nitems = "items.csv"\n{settings}'
    return {"model.toml": text, "items.csv": items.to_csv(index=False), "rules.csv": blueprint}


def write_model(folder, files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def publish(server, name, files=None, status=200, **options):
    body = {"files": files or small_files(**options)}
    return server.call("POST", f"/v1/admin/tests/{name}/versions", body, status)


def table(server, name, test="small", **period):
    text = server.call("GET", f"/v1/admin/tests/{test}/results/{name}.csv", params=period)
    return pd.read_csv(io.StringIO(text), dtype={"examinee": str, "session": str})


def check_replay(address, test="small"):
    """What `shadowcat replay` checks, without drawing its report."""
    with (
        closing(Database(str(address), create=False)) as database,
        reading_results(Catalogue(database), test, replayed=True) as results,
    ):
        assert results.sound and results.summary["examinees"], results.summary


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(lambda call: call(), calls))


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def named(letter):
    return [f"{letter}{at}" for at in range(60)]


def withdraw(server, test, item, status=200):
    return server.call("POST", f"/v1/admin/tests/{test}/withdrawals", {"item": item}, status)


def put_calendar(server, test, *windows, status=200):
    return server.call("PUT", f"/v1/admin/tests/{test}/calendar", {"windows": windows}, status)


def restored(dump, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((STORED_DATABASES / f"{dump}.sql").read_text())
    return path
