import io
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from shadowcat.service.catalogue import Catalogue
from shadowcat.service.database import Database
from shadowcat.service.results import reading_results
from tests.support.processes import Postgres, Server, start_forking

BLUEPRINT = "CONSTRAINT_ID,TYPE,WHAT,CONDITION,LB,UB\nalgebra,Number,Item,topic == 'algebra',2,3\n"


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


@pytest.fixture(scope="session", autouse=True)
def _forks():
    start_forking()


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "small", small_files())


@pytest.fixture(scope="session")
def postgres():
    cluster = Postgres()
    yield cluster
    cluster.remove()


def _address(request, folder):
    if request.param == "sqlite":
        return str(folder / "service.db")
    return request.getfixturevalue("postgres").new_schema()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """The address of an empty database."""
    return _address(request, tmp_path)


@pytest.fixture
def serve(tmp_path):
    """Starts servers, which are killed after the test."""
    servers = []

    def start(database, *arguments, **options):
        servers.append(Server(tmp_path, str(database), *arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
        server.http.close()


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def server(request, tmp_path_factory, small):
    """A server of `small` that tests share. To change a test, they publish their own."""
    folder = tmp_path_factory.mktemp("shared")
    shared = Server(folder, _address(request, folder), small)
    yield shared
    shared.kill()
    shared.http.close()
    assert "Traceback" not in shared.log
