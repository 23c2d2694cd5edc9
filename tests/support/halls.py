"""A random day in a test centre, checked after every event by counts that are kept here.

A `centre` gives the tests: it has `start`, `answer`, `correct`, `end`, `withdraw`, `restart` and,
if it can, `publish`. Its states are dictionaries with the fields of the service's.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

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
             "form": at // 3 % 2, "grp": at // 2, "foe": at // 5,
             "braille": at // 6 % 5 > 0},
            pd.Index([f"Q{each}" for each in at], name="id"),
        ).round(3)  # fmt: skip
        if "passages" in kind:
            self.items["stid"] = [f"P{each // 3}" for each in at]
        self.kind, self.refresh = kind, rng.choice(['"always"', '"always"', '"never"', "3"])
        self.together = rng.random() < 0.6
        self.skipped = rng.choice(["wrong", "ignore"])
        self.incomplete = rng.choice(["no-result", "wrong", "as-is"])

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
        model += f"delivery.together = {str(self.together).lower()}\n"
        model += f"scoring = {{skipped = '{self.skipped}', incomplete = '{self.incomplete}',"
        model += " subscores = 'area'}\naccommodations.braille.where = 'BRAILLE'\n"
        model += (
            "scale = {slope = 10, intercept = 50, step = 1, cuts = [50], levels = ['no', 'yes']}"
        )
        tables = {
            "items.csv": self.items.loc[ids].to_csv(),
            "rules.csv": "\n".join([HEADER, *rows]),
        }
        return {"model.toml": model, **tables}

    def units(self, ids):
        """These items, and their passages."""
        return {*ids, *(self.items["stid"][list(ids)] if "stid" in self.items else ())}

    def ability(self, scores):
        """The posterior mean, or None if there is nothing to go by."""
        skip = 0 if self.skipped == "wrong" else "pending"
        scores = {item: skip if score is None else score for item, score in scores.items()}
        scores = {item: score for item, score in scores.items() if score != "pending"}
        axis = np.linspace(-8, 8, 401)
        density = np.exp(-(axis**2) / 2)
        for item, score in scores.items():
            slope, place = self.items.at[item, "a"], self.items.at[item, "b"]
            density *= expit((2 * score - 1) * slope * (axis - place))
        return density @ axis / density.sum() if scores else None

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
    braille: bool
    shown: list = field(default_factory=list)
    scores: dict = field(default_factory=dict)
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
        kinds = [self.start, self.answer, self.correct, self.end, self.withdraw, self.restart]
        kinds.append(self.publish)
        odds = np.array([22, 62, 8, 4, 2.5, 1.5, 2 * hasattr(self.centre, "publish")])
        for at in self.rng.choice(len(kinds), events, p=odds / odds.sum()):
            kinds[at]()
            self.check_cap()
        while self.open_seats():
            self.answer()
            self.check_cap()
        for seat in self.seats[::2]:
            for item in [item for item, score in seat.scores.items() if score == "pending"]:
                self.give_score(seat, item)

    def open_seats(self):
        return [seat for seat in self.seats if not seat.state["done"]]

    def some(self, most):
        seats = self.open_seats()
        return [seats[at] for at in self.rng.permutation(len(seats))[: self.rng.integers(most) + 1]]

    def start(self):
        names = [f"generated-{len(self.seats) + at}" for at in range(self.rng.integers(1, 4))]
        granted = [["braille"] * (self.rng.random() < 0.2) for _ in names]
        for state, own in zip(self.centre.start(names, granted), granted, strict=True):
            self.seats.append(Seat(state, self.pool, bool(own)))
            if self.exam.together and self.exam.refresh == '"never"':
                self.count(self.seats[-1])
            self.take(self.seats[-1], state)

    def count(self, seat):
        if not seat.sat:
            seat.sat = True
            self.examinees.update(self.exam.units(seat.pool))
            self.given.update(self.exam.units(seat.shown))

    def answer(self):
        """Each answers one of their items, or several in any order, and may repeat an answer."""
        seats, lists = self.some(6), []
        for seat in seats:
            items = self.rng.permutation(seat.state["items"]).tolist()
            scores = [0, 0, 0, 0, 1, 1, 1, 1, None, "pending"]
            answers = {i: scores[self.rng.integers(10)] for i in items[: self.rng.integers(1, 5)]}
            repeats = list(seat.scores.items())[: self.rng.random() < 0.2]
            lists.append([*answers.items(), *repeats])
            seat.scores |= answers
            self.seen["lists"] += len(answers) > 1
        states = self.centre.answer([seat.state for seat in seats], lists)
        for seat, state in zip(seats, states, strict=True):
            self.count(seat)
            self.take(seat, state)

    def correct(self):
        if seats := [seat for seat in self.seats if seat.scores]:
            seat = seats[self.rng.integers(len(seats))]
            self.give_score(seat, str(self.rng.choice(list(seat.scores))))

    def give_score(self, seat, item):
        before = seat.scores[item]
        seat.scores[item] = int(self.rng.integers(2)) if before in (None, "pending") else 1 - before
        state = self.centre.correct(seat.state, item, seat.scores[item])
        assert state["items"] == seat.state["items"]
        seat.state = state
        self.check_result(seat)
        self.seen["corrections"] += 1

    def take(self, seat, state):
        seat.state = state
        self.check_result(seat)
        if state["done"]:
            broken = self.exam.broken(seat.shown, seat.pool)
            assert state["reason"] == "length" and len(set(seat.shown)) == LENGTH
            assert broken == set(state["missed_rules"] or ())
            assert self.withdrawn or not broken
            self.seen["missed" if broken else "met"] += 1
            return
        new = [item for item in state["items"] if item not in seat.shown]
        assert self.withdrawn.isdisjoint(new) and not state["complete"]
        assert not seat.braille or self.exam.items["braille"][new].all()
        if seat.sat:
            self.given.update(self.exam.units(new) - self.exam.units(seat.shown))
        seat.shown += new
        assert state["items"] == [item for item in seat.shown if item not in seat.scores]

    def check_result(self, seat):
        state, theta = seat.state, self.exam.ability(seat.scores)
        if not state["done"]:
            assert (state["result"], state["scale_score"]) == ("open", None)
            assert state["theta"] == pytest.approx(theta or 0, abs=1e-6)
            return
        finished = state["reason"] == "length"
        if seat.scores and not finished and self.exam.incomplete == "wrong":
            assert theta is None or state["theta"] < theta
            theta = state["theta"]
        assert state["theta"] == pytest.approx(theta, abs=1e-6)
        stands = theta is not None and (finished or self.exam.incomplete != "no-result")
        result = "pending" if "pending" in seat.scores.values() else "final" if stands else "none"
        assert (state["result"], state["complete"]) == (result, finished and result == "final")
        score = round(50 + 10 * theta) if result == "final" else None
        assert state["scale_score"] == score
        assert state["level"] == (score and ("yes" if score >= 50 else "no"))

    def end(self):
        """Someone does not come, or leaves."""
        for seat in self.some(1):
            seat.state = self.centre.end(seat.state)
            assert seat.state["done"] and not seat.state["complete"]
            self.check_result(seat)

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
