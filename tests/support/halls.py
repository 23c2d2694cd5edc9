"""A random day in a test centre, checked after every event by counts that are kept here.

A `centre` gives the tests: it has `start`, `answer`, `end`, `withdraw`, `restart` and, if it can,
`publish`. Its states are dictionaries with the fields of the service's.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pandas as pd

HEADER = "CONSTRAINT_ID,TYPE,WHAT,CONDITION,LB,UB"
LENGTH, SIZE, SPARE = 6, 120, 2
KINDS = ("crossed", "groups", "passages", "enemies", "crossed enemies", "passages enemies")


class Exam:
    """A generated pool, of which each version holds a part, and a blueprint of some `kind`."""

    def __init__(self, kind, rng):
        self.cap, count = rng.choice([0.2, 0.25]), SIZE + 24
        at = np.arange(count)
        self.items = pd.DataFrame(
            {"a": rng.lognormal(0.1, 0.4, count), "b": rng.normal(size=count), "area": at % 3,
             "form": at // 3 % 2, "grp": at // 2, "foe": at // 5},
            pd.Index([f"Q{each}" for each in at], name="id"),
        ).round(3)  # fmt: skip
        if "passages" in kind:
            self.items["stid"] = [f"P{each // 3}" for each in at]
        self.kind, self.refresh = kind, rng.choice(['"always"', '"always"', '"never"', "3"])

    def rules(self, ids):
        """Each rule's row, and a function that says whether a test's rows keep it."""
        pool, rules = self.items.loc[ids], {}
        if "crossed" in self.kind:
            rules["area"] = "Number,Item,AREA,2,2", lambda t: counts(t["area"]) == [2] * 3
            rules["form"] = "Number,Item,FORM,3,3", lambda t: counts(t["form"]) == [3] * 2
        if "passages" in self.kind:
            rules["passages"] = "Number,Passage,,2,2", lambda t: t["stid"].nunique() == 2
            rules["size"] = "Number,Item,Per Passage,3,3", lambda t: {*counts(t["stid"])} == {3}
        for group in pool["grp"].unique() if "groups" in self.kind else ():
            row = f"AllOrNone,Item,GRP == {group},,"
            rules[f"g{group}"] = row, lambda t, group=group: (t["grp"] == group).sum() != 1
        for foe in pool["foe"].unique()[::2] if "enemies" in self.kind else ():
            # Within a passage, enemies would leave no way to take it whole.
            one, other = (f"Q{5 * foe + step}" for step in (0, 4))
            if {one, other} <= set(ids):
                row = f"Enemy,Item,ID == '{one}' | ID == '{other}',,"
                rules[f"e{foe}"] = row, lambda t, pair={one, other}: not pair <= set(t.index)
        return rules

    def files(self, ids):
        rows = [f"{name},{row}" for name, (row, _) in self.rules(ids).items()]
        model = f'length = {LENGTH}\nblueprint = "rules.csv"\npool.items = "items.csv"\n'
        model += f"exposure.max_rate = {self.cap}\nselection.refresh = {self.refresh}\n"
        tables = {
            "items.csv": self.items.loc[ids].to_csv(),
            "rules.csv": "\n".join([HEADER, *rows]),
        }
        return {"model.toml": model, **tables}

    def units(self, ids):
        """These items, and their passages."""
        return {*ids, *(self.items["stid"][list(ids)] if "stid" in self.items else ())}

    def broken(self, test, ids):
        rows = self.items.loc[test]
        names = {name for name, (_, keeps) in self.rules(ids).items() if not keeps(rows)}
        runs = [name for name, _ in groupby(rows["stid"])] if "stid" in rows else []
        return names | ({"passages stay together"} if len(runs) > len(set(runs)) else set())


def counts(column):
    return column.value_counts().tolist()


@dataclass
class Seat:
    state: dict
    pool: list
    shown: list = field(default_factory=list)
    sat: bool = False


class Day:
    def __init__(self, seed, open_centre):
        self.rng = np.random.default_rng(seed)
        self.exam = Exam(KINDS[seed % len(KINDS)], self.rng)
        self.pool = self.exam.items.index[:SIZE].tolist()
        self.centre = open_centre(self.exam.files(self.pool))
        self.seats, self.withdrawn = [], set()
        self.given, self.examinees, self.seen = Counter(), Counter(), Counter()

    def run(self, events):
        kinds = [self.start, self.answer, self.end, self.withdraw, self.restart, self.publish]
        odds = np.array([22, 68, 4, 2.5, 1.5, 2 * hasattr(self.centre, "publish")])
        for at in self.rng.choice(len(kinds), events, p=odds / odds.sum()):
            kinds[at]()
            self.check_cap()
        while self.open_seats():
            self.answer()
            self.check_cap()

    def open_seats(self):
        return [seat for seat in self.seats if not seat.state["done"]]

    def some(self, most):
        seats = self.open_seats()
        return [seats[at] for at in self.rng.permutation(len(seats))[: self.rng.integers(most) + 1]]

    def start(self):
        names = [f"generated-{len(self.seats) + at}" for at in range(self.rng.integers(1, 4))]
        for state in self.centre.start(names):
            self.seats.append(Seat(state, self.pool))
            self.take(self.seats[-1], state)

    def answer(self):
        seats = self.some(6)
        states = self.centre.answer([s.state for s in seats], self.rng.integers(2, size=len(seats)))
        for seat, state in zip(seats, states, strict=True):
            if not seat.sat:
                seat.sat = True
                self.examinees.update(self.exam.units(seat.pool))
                self.given.update(self.exam.units(seat.shown))
            self.take(seat, state)

    def take(self, seat, state):
        seat.state = state
        if state["done"]:
            broken = self.exam.broken(seat.shown, seat.pool)
            assert state["complete"] and len(set(seat.shown)) == LENGTH
            assert broken == set(state["missed_rules"] or ())
            assert self.withdrawn or not broken
            self.seen["missed" if broken else "met"] += 1
            return
        assert state["item"] not in self.withdrawn and not state["complete"]
        if seat.sat:
            self.given.update(self.exam.units([state["item"]]) - self.exam.units(seat.shown))
        seat.shown.append(state["item"])

    def end(self):
        """Someone does not come, or leaves."""
        for seat in self.some(1):
            seat.state = self.centre.end(seat.state)
            assert seat.state["done"] and not seat.state["complete"]
            assert (seat.state["theta"] is None) == (not seat.sat)

    def withdraw(self):
        """What is most used is what most sessions have planned."""
        used = [item for item, _ in self.given.most_common() if item in self.pool]
        if left := [item for item in used if item not in self.withdrawn][:10]:
            self.withdrawn.add(item := str(self.rng.choice(left)))
            self.centre.withdraw(item)

    def restart(self):
        self.centre.restart()

    def publish(self):
        first = 6 * self.rng.integers(5)
        self.pool = self.exam.items.index[first : first + SIZE].tolist()
        self.centre.publish(self.exam.files(self.pool))

    def check_cap(self):
        room = {
            unit: self.exam.cap * self.examinees[unit] + SPARE - count
            for unit, count in self.given.items()
        }
        assert not {unit: left for unit, left in room.items() if left < -1e-9}
        self.seen["at the ceiling"] += any(left < 1 for left in room.values())
