import pytest

from tests.support.platform import create_section
from tests.support.processes import Postgres, Server, start_forking
from tests.support.served import bearer, small_files, write_model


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


@pytest.fixture
def section(server):
    """A platform's section that gives `small`."""
    return create_section(server, {"test": "small"})


@pytest.fixture
def delivery(server):
    """The header of a new delivery key."""
    return bearer(server.call("POST", "/v1/admin/keys", {"name": "platform"}, 201)["key"])
