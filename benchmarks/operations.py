"""Every request, and every command on a database, with a usual test and one ten times as large.

python -m benchmarks.operations

A request's time is the median of five from one client on loopback, with SQLite.
"""

import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

import shadowcat as sc
from benchmarks.timing import measured
from models import generate
from tests.support import platform
from tests.support.paths import MODELS
from tests.support.processes import Server, start_forking
from tests.support.served import write_model, zipped

SIZES = {"usual": (1_000, 200), "ten times": (10_000, 2_000)}
"""Items, and stored tests of 30 answers."""
TEST = "/v1/admin/tests/timed"
COMMANDS = (
    "publish timed",
    "withdraw timed SCI0009",
    "keys list",
    "export timed --out exported",
    "replay timed --out replayed",
    "monitor timed --out monitored",
)


def files_of(items, **settings):
    blueprint = MODELS / "science/blueprint.csv"
    model = sc.Model(generate.science(items), blueprint, length=30, name="timed", **settings)
    return model.sources.files()


def fill(server, items, tests):
    """Linear tests, since each takes only two requests. The latest version is then adaptive."""
    server.call("POST", f"{TEST}/versions", {"files": files_of(items, delivery={"kind": "linear"})})
    model = sc.Model(generate.science(items), length=30)
    rng = np.random.default_rng(1)
    for number in range(tests):
        state = server.begin(f"generated-{number}", "timed")
        bank = model.pool.bank.take(model.pool.positions(state["items"]))
        scores = bank.draw_scores(rng.normal(size=1), rng.random(30)).tolist()
        server.send(state, list(zip(state["items"], scores, strict=True)))


class Stopwatch:
    def __init__(self):
        self.times = defaultdict(list)

    def __call__(self, name, action, *arguments, **options):
        began = time.perf_counter()
        result = action(*arguments, **options)
        self.times[name].append(1000 * (time.perf_counter() - began))
        return result


def time_requests(timed, server, files, upload, round_):
    call = server.call
    newer = files | {"model.toml": f"{files['model.toml']}[exposure]\nfading = 0.99{round_}\n"}
    timed("Publish a version", call, "POST", f"{TEST}/versions", {"files": newer})
    timed("A version's files", call, "GET", f"{TEST}/versions/1")
    state = timed("Start", server.begin, None, "timed")
    first = state["item"]
    state = timed("Answer", server.answer, state)
    timed("State", server.state, state)
    timed("Correct a score", server.put_score, state, first, 0)
    timed("One session", call, "GET", f"/v1/admin/sessions/{state['session']}")
    timed("End a session", call, "POST", f"/v1/admin/sessions/{state['session']}/end")
    timed("Find an examinee", call, "GET", "/v1/admin/sessions?examinee=generated-1")
    timed("Preview a withdrawal", call, "GET", f"{TEST}/withdrawals/preview?item={first}")
    timed("Withdraw", call, "POST", f"{TEST}/withdrawals", {"item": state["item"]})
    timed("Restore", call, "DELETE", f"{TEST}/withdrawals?item={state['item']}", status=204)
    timed(
        "Calendar", call, "PUT", "/v1/admin/tests/year/calendar", {"windows": [{"test": "timed"}]}
    )
    for path in ("/v1/admin/tests", "/v1/admin/keys", "/v1/admin/changes", f"{TEST}/alarms"):
        timed("Each list", call, "GET", path)
    timed("Metrics", call, "GET", "/metrics")
    for table in ("examinees", "steps", "items"):
        timed(f"Export `{table}`", call, "GET", f"{TEST}/results/{table}.csv")
    timed("1EdTech: the same zip again", platform.create_section, server, upload)
    section = timed("1EdTech: create a section", platform.create_section, server, {"test": "timed"})
    timed("1EdTech: get it", call, "GET", f"{platform.BASE}/sections/{section}")
    candidate = timed("1EdTech: start", platform.Candidate, server, section)
    timed("1EdTech: results", candidate.send, platform.item_result(candidate.items[0], 1))


def figures(folder, items, tests):
    files = files_of(items)
    upload = zipped(files | {"model.toml": files["model.toml"].replace("timed", "carried")})
    server = Server(folder, str(folder / "shadowcat.db"), write_model(folder / "timed", files))
    try:
        fill(server, items, tests)
        timed = Stopwatch()
        for round_ in range(5):
            time_requests(timed, server, files, upload, round_)
    finally:
        server.kill()
    found = {name: f"{np.median(times):,.0f} ms" for name, times in timed.times.items()}
    for command in COMMANDS:
        words = [*command.split(), "--database", "shadowcat.db"]
        seconds, megabytes = measured("-m", "shadowcat", *words, folder=folder)
        found[f"`{words[0]}`"] = f"{seconds:.1f} s, {megabytes:.0f} MB"
    return found


if __name__ == "__main__":
    start_forking()
    columns = {}
    for size, counts in SIZES.items():
        with tempfile.TemporaryDirectory() as scratch:
            columns[size] = figures(Path(scratch), *counts)
    for name, row in pd.DataFrame(columns).iterrows():
        print(f"| {name} | {' | '.join(row)} |")
