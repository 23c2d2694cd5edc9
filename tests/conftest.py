import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from shadowcat.cli import main
from tests.support.browser import chromium
from tests.support.seeds import repeat_seeds


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef, request):
    """A shared fixture gets the same seeds whichever test is the first to ask for it."""
    repeat_seeds(f"{request.node.nodeid} {fixturedef.argname}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    repeat_seeds(item.nodeid)


@pytest.fixture(scope="session")
def peer():
    """The folder of other people's pools and other packages' results."""
    if "SHADOWCAT_PEER_DATA" not in os.environ:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("SHADOWCAT_PEER_DATA does not name a folder of peer data")
    return Path(os.environ["SHADOWCAT_PEER_DATA"])


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in an empty folder and checks its exit status. Returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened
