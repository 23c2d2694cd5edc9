"""Servers and PostgreSQL clusters that the tests start, on loopback, and stop."""

import multiprocessing.forkserver
import os
import re
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from shadowcat.cli import main
from tests.support.paths import ROOT
from tests.support.seeds import SEEDS, repeat_seeds

KEY = "a-key-for-the-tests-and-nothing-else"
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Unused; httpx would load every authority's key.
# Forked from a process that has the imports done, a server is up in a tenth of the time.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.preloaded"])


def need(program, *folders):
    """The path of a program. Without it a test is skipped, but in CI it fails."""
    path = shutil.which(program, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return Path(path)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def start_forking():
    """The fork server finds `tests` only in its working folder."""
    with chdir(ROOT):
        multiprocessing.forkserver.ensure_running()


def _serve(arguments, log, key, prepare, seed):
    repeat_seeds(seed)
    os.environ.pop("SHADOWCAT_API_KEY", None)
    os.environ.update({"SHADOWCAT_API_KEY": key} if key else {})
    sys.stdout = sys.stderr = Path(log).open("a", buffering=1)  # noqa: SIM115
    if prepare:
        prepare()
    main(arguments)


class Server:
    """`shadowcat serve` in a process of its own. `prepare` is called there first."""

    def __init__(self, folder, database, *arguments, key=KEY, prepare=None):
        self.database, self.key, self._prepare = database, key, prepare
        self._arguments = ["serve", *map(str, arguments), "--port", "0", "--database", database]
        self._log = folder / f"server-{secrets.token_hex(4)}.log"
        self._log.touch()
        headers = {"Authorization": f"Bearer {key}"}
        self.http = httpx.Client(headers=headers, timeout=120, trust_env=False, verify=TLS)
        self.start()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        earlier = len(self.log)
        arguments = (self._arguments, self._log, self.key, self._prepare, SEEDS.getrandbits(63))
        self.process = _FORKS.Process(target=_serve, args=arguments, daemon=True)
        self.process.start()

        def ready():
            assert self.process.is_alive(), self.log
            return re.search(r"Serving at (\S+) ", self.log[earlier:])

        self.url = self.http.base_url = eventually(ready)[1]

    def kill(self):
        self.process.kill()
        self.process.join()

    def call(self, method, path, body=None, status=200, **options):
        reply = self.http.request(method, path, json=body, **options)
        assert reply.status_code == status, reply.text
        return (
            reply.json()
            if "json" in reply.headers.get("content-type", "") and reply.text
            else reply.text
        )

    def begin(self, examinee=None, test="small", status=201, headers=None, **more):
        body = {"examinee": examinee or secrets.token_hex(6), **more}
        return self.call("POST", f"/v1/tests/{test}/sessions", body, status, headers=headers)

    def answer(self, state, score=1, status=200, **more):
        body = {"item": state["item"], "score": score, **more}
        return self.call("POST", f"/v1/sessions/{state['session']}/answers", body, status)

    def send(self, state, answers, status=200):
        """Pairs of item and score, as a list if there are several."""
        bodies = [{"item": item, "score": score} for item, score in answers]
        body = bodies[0] if len(bodies) == 1 else {"answers": bodies}
        return self.call("POST", f"/v1/sessions/{state['session']}/answers", body, status)

    def put_score(self, state, item, score, status=200, **options):
        path = f"/v1/sessions/{state['session']}/scores/{quote(item, safe='')}"
        return self.call("PUT", path, {"score": score}, status, **options)

    def state(self, state):
        return self.call("GET", f"/v1/sessions/{state['session']}")

    def finish(self, state, **more):
        """Answer to the end. Returns the items answered, and the last state."""
        items = []
        while not state["done"]:
            items.append(state["item"])
            state = self.answer(state, state["position"] % 2, **more)
        return items, state


class Postgres:
    """A cluster in a temporary folder. PostgreSQL will not run as root.

    In the tests only processes crash, which loses nothing that the kernel has, so `fsync` is off.
    """

    def __init__(self, fsync=False):
        self._fsync = "on" if fsync else "off"
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.programs = need("initdb", *debian).parent
        self._user = "postgres" if os.geteuid() == 0 else None
        self._folder = tempfile.mkdtemp(prefix="shadowcat-postgres-")
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._run("initdb", "-U", "tests", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()

    def _run(self, program, *arguments, check=True):
        command = [self.programs / program, "-D", self._folder, *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=check, capture_output=True)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "-w", "-t", "300", "-l", f"{self._folder}/log", "-o", options)

    def crash(self):
        """Stop with no checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate", check=False)

    def remove(self):
        self.crash()
        shutil.rmtree(self._folder)

    def _create(self, kind):
        import psycopg

        base, name = f"postgresql://tests@127.0.0.1:{self.port}", f"d{secrets.token_hex(6)}"
        with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE {kind} {name}")
        return base, name

    def new_database(self):
        return "/".join(self._create("DATABASE"))

    def new_schema(self):
        """As empty as a new database, without its 300 files to copy and to recover."""
        base, name = self._create("SCHEMA")
        return f"{base}/postgres?options=-csearch_path%3D{name}"
