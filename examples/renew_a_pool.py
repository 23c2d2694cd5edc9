"""The life of a pool: serve it, monitor it, retire what leaked, calibrate new items, plan again.

    python examples/renew_a_pool.py

The items and the examinees are generated. Halfway through, two much-used items become known.
Everything is written to results/renewal. The commands that do the same are given beside each step.
"""

import argparse
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import shadowcat as sc

FOLDER = Path("results/renewal")
MODEL = """
name = "arithmetic"
length = 8
[pool]
items = "items.csv"
[exposure]
max_rate = 0.6
[field_test]
items = "new.csv"
count = 2
[monitoring]
simulations = 50
[rotation]
pools = 2
"""


def write_model(rng):
    """Returns the true parameters, of the pool's 40 items and of four new ones."""
    ids = [f"OLD{number}" for number in range(40)] + [f"NEW{number}" for number in range(4)]
    truth = pd.DataFrame({"a": rng.uniform(1, 2, 44), "b": rng.normal(0, 0.8, 44)}, ids)
    truth = truth.rename_axis("id").round(3)
    FOLDER.mkdir(parents=True, exist_ok=True)
    truth[:40].to_csv(FOLDER / "items.csv")
    truth[40:][[]].to_csv(FOLDER / "new.csv")
    (FOLDER / "model.toml").write_text(MODEL)
    return truth


@contextmanager
def served():
    """shadowcat serve results/renewal. Yields a function that sends it a request."""
    key = secrets.token_urlsafe()
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def request(path, body=None):
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        reply = connection.getresponse()
        if reply.status >= 400:
            raise SystemExit(reply.read().decode())
        return json.load(reply) if body else reply.read()

    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "shadowcat", "serve", FOLDER, "--port", "0"]
        settings = {"SHADOWCAT_API_KEY": key, "SHADOWCAT_DATABASE": f"{scratch}/service.db"}
        environment = os.environ | settings
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                found = filter(None, (re.search(r"http://(\S+)", line) for line in server.stdout))
                with closing(HTTPConnection(next(found)[1])) as connection:
                    yield request
            finally:
                server.terminate()
                server.communicate()


def sit(request, truth, examinees, known, rng):
    """Returns how often each item was given."""
    given = Counter()
    for examinee in examinees:
        chances = expit(truth["a"] * (rng.normal() - truth["b"]))
        state = request("/v1/tests/arithmetic/sessions", {"examinee": str(examinee)})
        while item := state["item"]:
            given[item] += 1
            score = int(item in known or rng.random() < chances[item])
            path = f"/v1/sessions/{state['session']}/answers"
            state = request(path, {"item": item, "score": score})
    return given


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="140 examinees instead of 1,000")
half = 70 if parser.parse_args().quick else 500
rng = np.random.default_rng(1)
truth = write_model(rng)
model = sc.load(FOLDER)
answers = FOLDER / "steps.csv"

with served() as request:
    given = sit(request, truth, range(half), [], rng)
    leaked = [item for item, _ in given.most_common() if item in model.pool.ids][:2]
    sit(request, truth, range(half, 2 * half), leaked, rng)
    print(
        f"1. Served {2 * half} tests. From examinee {half} on, {' and '.join(leaked)} were known."
    )

    # shadowcat monitor results/renewal --database service.db
    answers.write_bytes(request("/v1/admin/tests/arithmetic/results/steps.csv"))
    monitoring = model.monitor(answers)
    print(f"2. Monitored them: {sc.save(monitoring, FOLDER / 'monitoring')}")
    print(monitoring.alarms[["item", "flag", "since", "found_at", "size"]].to_string(index=False))

    # shadowcat withdraw arithmetic ITEM...
    for item in monitoring.flagged:
        request("/v1/admin/tests/arithmetic/withdrawals", {"item": item})
    given_later = sit(request, truth, range(2 * half, 2 * half + 5), leaked, rng)
    print(f"3. Withdrew {' and '.join(monitoring.flagged)}.")

# shadowcat calibrate steps.csv --fixed results/renewal --model 2PL --method mode --ignore ITEM
calibration = sc.calibrate(
    answers, fixed=model, model="2PL", method="mode", ignore=monitoring.flagged
)
print(f"4. Calibrated the new items: {sc.save(calibration, FOLDER / 'calibration')}")
estimates = calibration.items.set_index("id")[["a", "b", "se_b"]].join(truth.add_prefix("true_"))
print(estimates.round(2).to_string())

# shadowcat rotate results/renewal, with these settings in its model file
renewed = {
    "pool.items": ["items.csv", "calibration/items.csv"],
    "field_test.items": None,
    "field_test.count": None,
    "rotation.history": "monitoring/items.csv",
}
rotation = sc.load(FOLDER, renewed).rotate(time_limit=2, n=10, seed=1)
planned = set(rotation.tables["pools"]["item"])
print(
    f"5. Planned two pools of {len(planned)} items in all: {sc.save(rotation, FOLDER / 'rotation')}"
)
