"""Sit one test through the HTTP service, as a delivery platform would, with the standard library.

    SHADOWCAT_API_KEY=... python examples/client.py http://127.0.0.1:8000 science

Without a URL it serves the bundled science model itself, from a temporary folder. The examinee's
answers are drawn at random.
"""

import argparse
import json
import os
import random
import re
import secrets
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen


class Client:
    """Every request is safe to repeat, so any that gets no answer is simply sent again."""

    def __init__(self, url, key, patience=120):
        self.url = url
        self.key = key
        self.patience = patience

    def start(self, test, examinee, sitting):
        """`sitting` is the platform's own id for this attempt. It always gives the same session."""
        path = f"/v1/tests/{quote(test)}/sessions"
        return self._send(path, {"examinee": examinee}, {"Idempotency-Key": sitting})

    def answer(self, state, score, seconds=None):
        body = {"item": state["item"], "score": score, "seconds": seconds}
        return self._send(f"/v1/sessions/{state['session']}/answers", body, {})

    def _send(self, path, body, headers):
        headers |= {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        request = Request(self.url + path, json.dumps(body).encode(), headers)
        deadline = time.monotonic() + self.patience
        while time.monotonic() < deadline:
            try:
                with urlopen(request, timeout=30) as reply:
                    return json.load(reply)
            except HTTPError as error:
                if error.code not in (502, 503, 504):
                    raise SystemExit(f"{error.code}: {error.read().decode()}") from None
            except (OSError, HTTPException):
                pass
            time.sleep(random.uniform(0.5, 1.5))
        raise SystemExit(f"{self.url} has not answered for {self.patience} seconds.")


def sit(client, test):
    state = client.start(test, examinee="demonstration", sitting=str(uuid.uuid4()))
    while not state["done"]:
        score = random.randint(0, 1)  # Here the platform shows state["item"], and marks the reply.
        print(f"{state['position']:3}  {state['item']}  scored {score}")
        state = client.answer(state, score)
    print(f"theta {state['theta']}, standard error {state['se']}")


@contextmanager
def own_server():
    key = secrets.token_urlsafe()
    shadowcat = [sys.executable, "-m", "shadowcat"]
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/science"
        database = f"{folder}/demonstration.db"
        subprocess.run([*shadowcat, "init", model], check=True, stdout=subprocess.DEVNULL)
        with subprocess.Popen(
            [*shadowcat, "serve", model, "--port", "0", "--database", database],
            env=os.environ | {"SHADOWCAT_API_KEY": key},
            stdout=subprocess.PIPE,
            text=True,
        ) as server:
            try:
                found = filter(None, (re.search(r"http://\S+", line) for line in server.stdout))
                yield Client(next(found)[0], key)
            finally:
                server.terminate()
                server.communicate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?")
    parser.add_argument("test", nargs="?", default="science")
    parser.add_argument("--quick", action="store_true", help="as without: one test is quick")
    options = parser.parse_args()
    if options.url:
        sit(Client(options.url, os.environ["SHADOWCAT_API_KEY"]), options.test)
    else:
        with own_server() as client:
            sit(client, "science")
