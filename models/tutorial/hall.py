"""Stands in for a delivery platform and a hall of examinees, who sit in groups of 20.

They are generated, and answer by the parameters in truth.csv. The server must be on this machine,
and its key in the file hall.key.
"""

import argparse
import csv
import json
import math
import random
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

GROUP = 20
LEAKS_AFTER = 12
"""With --leak, the first scored item that so many have seen is known to everyone after them."""


class Hall:
    def __init__(self, server, key, leaks, seed):
        self.server = server
        self.headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self.leaks = leaks
        self.rng = random.Random(seed)
        self.truth = read("truth.csv")
        self.new = read("new.csv")
        self.seen = Counter()
        self.leaked = None

    def send(self, path, body):
        self.server.request("POST", path, json.dumps(body), self.headers)
        reply = self.server.getresponse()
        if reply.status >= 400:
            raise SystemExit(json.load(reply)["message"])
        return json.load(reply)

    def sit(self, test, examinees):
        """They begin together and answer in turn. Returns their last states."""
        abilities = [self.rng.gauss(0, 1) for _ in examinees]
        states = [self.send(f"/v1/tests/{test}/sessions", {"examinee": name}) for name in examinees]
        while waiting := [at for at, state in enumerate(states) if not state["done"]]:
            for at in waiting:
                item = states[at]["item"]
                answer = {"item": item, "score": self.score(item, abilities[at])}
                states[at] = self.send(f"/v1/sessions/{states[at]['session']}/answers", answer)
        return states

    def score(self, item, ability):
        if item == self.leaked:
            return 1
        self.seen[item] += 1
        if self.leaks and self.seen[item] == LEAKS_AFTER and item not in self.new:
            self.leaked = self.leaked or item
        slope = float(self.truth[item]["a"])
        difficulty = float(self.truth[item]["b"])
        return int(self.rng.random() < 1 / (1 + math.exp(-slope * (ability - difficulty))))


def read(name):
    with Path(__file__).with_name(name).open(newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test")
    parser.add_argument("window", help="names the examinees: spring-1, spring-2, ...")
    parser.add_argument("count", type=int, help="how many sit")
    parser.add_argument("--leak", action="store_true", help="one item becomes known")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    names = [f"{options.window}-{number + 1}" for number in range(options.count)]
    written = Path("hall.key").read_bytes()  # Windows PowerShell redirects in UTF-16.
    key = written.decode("utf-16" if written.startswith(b"\xff\xfe") else "utf-8-sig").strip()
    levels = Counter()
    with closing(HTTPConnection("127.0.0.1", options.port)) as server:
        hall = Hall(server, key, options.leak, options.window)
        for first in range(0, len(names), GROUP):
            states = hall.sit(options.test, names[first : first + GROUP])
            levels.update(str(state["level"]) for state in states)
    counts = ", ".join(f"{count} {level}" for level, count in sorted(levels.items()))
    print(f"{len(names)} examinees sat {options.test}: {counts}.")
    if hall.leaked:
        print(f"Unknown to the server, {hall.leaked} leaked.")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        raise SystemExit(f"{error}. Is the server running, and its key in hall.key?") from None
