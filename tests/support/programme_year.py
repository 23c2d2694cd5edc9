"""Writes the database of a small generated programme that uses every stored feature.

    python -m tests.support.programme_year tests/service/stored/NAME

It writes NAME.sql, and NAME.json with what that release said of the database. Run it once for each
release that changes what is stored, and never rewrite the files of a released one.
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.processes import Server, eventually, start_forking
from tests.support.served import publish, small_files, write_model

HEADER = "CONSTRAINT_ID,TYPE,WHAT,CONDITION,LB,UB\n"
TABLES = ("examinees", "steps", "items", "field_items", "rules")

READING = """
length = [6, 9]
blueprint = "rules.csv"
pool.items = "items.csv"
ability.regression = "regression.csv"
ability.final_prior = "examinee"
exposure.max_rate = 0.5
exposure.segments = [-0.5, 0.5]
exposure.position_rates = [0.3]
stop.se = 0.45
time.limit = 900
field_test.items = "trial.csv"
field_test.count = 2
"""
REGRESSION = "term,covariate,estimate\nintercept,,-0.2\nslope,age,0.1\nvariance,,0.6\n"
LICENCE = '[stop]\ncuts = [-0.2]\nclassify = "sprt"\n[time]\nlimit = 600\npace = false\n'


def reading_files():
    rng, count = np.random.default_rng(1), 48
    items = pd.DataFrame(
        {
            "id": [f"R{at}" for at in range(count)],
            "a": rng.uniform(0.7, 2, count).round(2),
            "b": rng.normal(size=count).round(2),
            "stid": [f"P{at // 4}" for at in range(count)],
            "enemies": [f"R{at + 5}" if at % 9 == 0 and at < 40 else "" for at in range(count)],
            "time_intensity": rng.normal(3.8, 0.3, count).round(2),
            "time_discrimination": 2,
        }
    )
    rules = "passages,Number,Passage,,2,3\nsize,Number,Item,Per Passage,3,3\n"
    rules += "foes,Enemy,Item,ENEMIES,,"
    return {
        "model.toml": READING,
        "items.csv": items.to_csv(index=False),
        "rules.csv": HEADER + rules,
        "trial.csv": "id,stid,enemies\nN1,,R3\nN2,,\nN3,,N1\nN4,P1,\n",
        "regression.csv": REGRESSION,
    }


def abilities_files():
    slopes = np.random.default_rng(2).uniform(0.2, 1.5, (24, 3)).round(2)
    items = pd.DataFrame(slopes, columns=["a_motor", "a_language", "d"])
    text = 'length = 4\npool.items = "items.csv"\nselection.weights = [0.5, 0.5]\n'
    return {"model.toml": text, "items.csv": items.to_csv(index_label="id")}


def doubtful_files():
    """Tables that the first release took, and that a careful reader refuses or reads otherwise."""
    rng = np.random.default_rng(3)
    values = rng.uniform(0.5, 1.8, (12, 2)).round(2)
    swapped = [f"S{at},2PL,{one},{other}" for at, (one, other) in enumerate(values)]
    tied = [
        f"G{at},GR,{a},{b - 1:.2f},{b - 1:.2f},{b},X{at // 3}" for at, (a, b) in enumerate(values)
    ]
    scaled = [f"T{at},{a / 100:.4f},{400 + 100 * b:.0f}" for at, (a, b) in enumerate(values)]
    tables = {
        "swapped": ["id,model,difficulty,discrimination", *swapped],
        "tied": ["id,model,a,b1,b2,b3,stid", *tied],
        "scaled": ["id,a,b", *scaled],
    }
    text = 'length = 3\npool.items = "items.csv"\n'
    return {name: {"model.toml": text, "items.csv": "\n".join(t)} for name, t in tables.items()}


def sit(server, state, answers=99, scores=(1, 0, 1), **more):
    for at in range(answers):
        if not state["done"]:
            state = server.answer(state, scores[at % len(scores)], **more)
    return state


def withdraw(server, test, item):
    server.call("POST", f"/v1/admin/tests/{test}/withdrawals", {"item": item})


def abandoned_sessions(server, folder):
    waiting = [server.begin("no-show", "licence"), sit(server, server.begin("quit", "licence"), 2)]
    sweeper = Server(folder, server.database, "--expire-after", 0.2 / 3600)
    try:
        eventually(lambda: all(server.state(state)["done"] for state in waiting))
    finally:
        sweeper.kill()


def licence(server):
    for at in range(3):
        sit(server, server.begin(f"first {at}", "licence"), scores=(at % 2, 1), seconds=20)
    sit(server, server.begin("sent no seconds", "licence"))
    server.answer(sit(server, server.begin("stalled", "licence"), 4, [1], seconds=5), seconds=9000)
    ended = sit(server, server.begin("ended", "licence"), 3, [1], seconds=5)
    server.call("POST", f"/v1/admin/sessions/{ended['session']}/end")
    sit(server, server.begin("on the old version", "licence"), 2, seconds=5)
    ids = [f"I{at}" for at in range(5, 65)]
    publish(server, "licence", ids=ids, settings=LICENCE, length=[5, 8])
    sit(server, server.begin("first 0", "licence"), seconds=20)
    sit(server, server.begin(" ", "licence"), seconds=20)
    for answers in (0, 1):
        sit(server, server.begin("twice at once", "licence"), answers, seconds=5)


def reading(server):
    publish(server, "reading", reading_files())
    for at, answers in enumerate([99, 99, 99, 99, 0, 1, 3, 4, 6]):
        covariates = {"covariates": {"age": at - 3}} if at % 3 else {}
        state = server.begin(f"reader {at}", "reading", exclude=["R0"], **covariates)
        state = sit(server, state, answers, seconds=30 + at)
    withdraw(server, "reading", "N2")


def calendar(server):
    for number, letter in enumerate("AB", 1):
        publish(server, f"pool-{number}", ids=[f"{letter}{at}" for at in range(30)], length=4)
    windows = [
        {"end": "2001-01-01T00:00Z", "test": "pool-2"},
        {"start": "2001-01-01T00:00Z", "test": "pool-1"},
        {"site": "north", "test": "pool-2", "version": 1},
    ]
    server.call("PUT", "/v1/admin/tests/exam/calendar", {"windows": windows})
    for site in ("south", "north"):
        sit(server, server.begin(f"done {site}", "exam", site=site))
        key = {"Idempotency-Key": site}
        state = sit(server, server.begin(f"open {site}", "exam", site=site, headers=key), 1)
    with closing(sqlite3.connect(server.database)) as connection:
        query = "SELECT state FROM sessions WHERE id = ?"
        stored = json.loads(connection.execute(query, [state["session"]]).fetchone()[0])
    planned = {f"B{at}" for at in stored["shadow"]} - {stored["item"], stored["steps"][0][0]}
    withdraw(server, "exam", min(planned))


def others(server):
    for name, files in {"abilities": abilities_files(), **doubtful_files()}.items():
        publish(server, name, files)
        for answers in (99, 1):
            sit(
                server,
                server.begin(f"{name} {answers}", name),
                answers,
                scores=(0, 2 * (name == "tied") or 1),
            )


def said(server):
    tests = server.call("GET", "/v1/admin/tests")
    exports = {
        test["name"]: {
            name: server.call("GET", f"/v1/admin/tests/{test['name']}/results/{name}.csv")
            for name in TABLES
        }
        for test in tests
    }
    with closing(sqlite3.connect(server.database)) as connection:
        ids = [row[0] for row in connection.execute("SELECT id FROM sessions")]
    states = [server.state({"session": session}) for session in ids]
    keys = server.call("GET", "/v1/admin/keys")
    return {
        "note": "Generated.",
        "tests": tests,
        "keys": keys,
        "states": states,
        "exports": exports,
    }


def write(target):
    start_forking()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = write_model(folder / "licence", small_files(settings=LICENCE, length=[5, 8]))
        server = Server(folder, str(folder / "a.db"), model)
        try:
            server.call("POST", "/v1/admin/keys", {"name": "platform"}, 201)
            abandoned_sessions(server, folder)
            for part in (licence, reading, calendar, others):
                part(server)
            target.with_name(f"{target.name}.json").write_text(json.dumps(said(server), indent=0))
        finally:
            server.kill()
        with closing(sqlite3.connect(folder / "a.db")) as connection:
            lines = ["-- Generated items and examinees.", *connection.iterdump(), ""]
    target.with_name(f"{target.name}.sql").write_text("\n".join(lines))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
