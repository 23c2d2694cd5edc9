"""The cap among sessions that are open together, in the library."""

import json
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from models import generate
from shadowcat.model.sources import Sources
from tests.support.cases import take
from tests.support.halls import Day

ITEMS = generate.science(300)


class Library:
    def __init__(self, files):
        self.model, self.sessions = sc.Model.of(Sources.from_files(files)), []

    def state(self, number):
        session = self.sessions[number]
        theta = session.estimate.theta
        names = ("items", "done", "reason", "complete", "missed_rules")
        fields = {name: getattr(session, name) for name in names}
        result = session.result
        fields |= {
            "result": result.status,
            "scale_score": result.scale_score,
            "level": result.level,
        }
        return fields | {"session": number, "theta": None if math.isnan(theta) else theta}

    def start(self, names, granted):
        first = len(self.sessions)
        self.sessions += [
            self.model.start(at % 7, accommodations=own) for at, own in enumerate(granted, first)
        ]
        return [self.state(at) for at in range(first, len(self.sessions))]

    def correct(self, state, item, score):
        self.sessions[state["session"]].correct(item, score)
        return self.state(state["session"])

    def answer(self, states, lists):
        for state, answers in zip(states, lists, strict=True):
            self.sessions[state["session"]].answer_all(answers)
        return [self.state(state["session"]) for state in states]

    def end(self, state):
        self.sessions[state["session"]].end("left")
        return self.state(state["session"])

    def withdraw(self, item):
        self.model.withdraw(item)

    def restart(self):
        states = json.loads(json.dumps([session.state() for session in self.sessions]))
        self.sessions = [sc.Session.resume(self.model.design, self.model.ledger, s) for s in states]


@pytest.mark.parametrize("seed", range(18))
def test_every_guarantee_holds_after_every_event(seed):
    day = Day(seed, Library)
    day.run(120)
    ledger = day.centre.model.ledger
    assert day.seen["at the ceiling"] > 20 and day.seen["met"] > 20 and day.seen["corrections"] > 5
    assert not (ledger.reserved.any() or ledger.waiting.any() or ledger.reservations)
    assert dict(zip(day.centre.model.design.columns.ids, ledger.given, strict=True)) == {
        unit: day.given[unit] for unit in day.centre.model.design.columns.ids
    }


def sit_together(sessions, rng):
    """Everyone gives one answer in turn, until all are done. Returns how often each item came."""
    bank = sessions[0].design.pool.bank
    scores = [bank.draw_scores(rng.normal(size=1), rng.random(len(bank))) for _ in sessions]
    while not all(session.done for session in sessions):
        for session, own in zip(sessions, scores, strict=True):
            if not session.done:
                session.answer(session.item, own[session.design.columns.of_item(session.item)])
    return Counter(step.item for session in sessions for step in session.steps)


@pytest.mark.parametrize("problem", ["science", "reading", "fatigue", "bayes"])
def test_a_hall_keeps_the_limit_on_the_peers_problems(peer, problem):
    model = sc.load(peer / "testdesign" / problem)
    hall = [model.start(seed) for seed in range(60)]
    counts = sit_together(hall, np.random.default_rng(1))
    forced = {model.design.columns.ids[column] for column in model.design.forced}
    assert max(count for item, count in counts.items() if item not in forced) == 0.25 * 60 + 2
    assert model.audit([step.item for step in session.steps] for session in hall).failures == 0


@pytest.mark.parametrize("who", ["first", "last", "same first item"])
def test_sessions_that_are_never_sat_do_not_loosen_the_cap(who):
    model, rng = sc.Model(ITEMS, length=6), np.random.default_rng(0)
    opened, counts = [model.start(seed) for seed in range(200)], Counter()
    order = {"first": opened, "last": opened[::-1]}.get(who, sorted(opened, key=lambda s: s.item))
    for sat, session in enumerate(order[:50], 1):
        counts.update(take(session, rng.normal(), rng))
        assert max(counts.values()) <= 0.25 * sat + 2
    assert max(counts.values()) >= 12


def test_thousands_who_never_come_cost_those_who_do_little_precision():
    def mean_variance(absent):
        model, rng = sc.Model(ITEMS.head(100), length=10), np.random.default_rng(0)
        first_items = Counter(model.start(seed).item for seed in range(absent))
        assert max(first_items.values(), default=0) <= 1.5 * absent / 100 + 1
        sessions = [model.start(seed) for seed in range(80)]
        assert max(sit_together(sessions, rng).values()) <= 0.25 * 80 + 2
        return np.mean([session.estimate.se**2 for session in sessions])

    assert mean_variance(1500) < 1.1 * mean_variance(0)


def test_first_items_are_spread_when_the_order_allows_only_a_few():
    items = ITEMS.assign(part=(np.arange(300) >= 10).astype(int))
    model = sc.Model(items, [sc.Count("PART == 0", 1, 1), sc.Order("PART")], length=4)
    counts = Counter(model.start(seed).item for seed in range(150))
    assert len(counts) == 10 and max(counts.values()) <= 18


def test_reservations_come_back_with_sessions_resumed_in_a_new_process():
    items = ITEMS.assign(pair=np.arange(300) // 2)
    rules = [sc.AllOrNone(f"PAIR == {pair}") for pair in range(150)]
    model = sc.Model(items, rules, length=6)
    hall = [model.start(seed) for seed in range(40)]
    for session in hall[:30] + hall[:10]:
        session.answer(session.item, 1)
    anew = model.with_settings({})
    for _ in range(2):
        resumed = [sc.Session.resume(anew.design, anew.ledger, each.state()) for each in hall]
    for name in ("given", "reserved", "waiting", "examinees"):
        np.testing.assert_array_equal(getattr(anew.ledger, name), getattr(model.ledger, name))
    assert max(sit_together(resumed, np.random.default_rng(0)).values()) == 0.25 * 40 + 2


def test_a_linear_test_stays_linear_when_it_has_to_make_way():
    def tests_given(score):
        model = sc.Model(ITEMS, length=6, selection={"refresh": "never"}, solver={"gap": 0})
        hall = [model.start(seed) for seed in range(40)]
        for session in hall * 6:
            session.answer(session.item, score)
        return [[step.item for step in session.steps] for session in hall]

    assert tests_given(0) == tests_given(1)


@pytest.mark.parametrize("refresh", ["always", "never"])
def test_caps_by_position_hold_in_a_hall(refresh):
    exposure = {"position_rates": [0.05, 0.05, 0.1]}
    model = sc.Model(ITEMS, length=6, exposure=exposure, selection={"refresh": refresh})
    hall = [model.start(seed) for seed in range(100)]
    assert max(sit_together(hall, np.random.default_rng(0)).values()) <= 27
    for position, limit in [(2, 7), (3, 12)]:
        early = Counter(step.item for session in hall for step in session.steps[:position])
        assert max(early.values()) <= limit


def test_counts_merged_from_copies_equal_those_of_one_ledger():
    """With the lottery off, what each test does is the same whichever ledger it has."""
    exposure = {"method": "restricted", "max_rate": 1, "fading": 0.9, "segments": [0]}
    exposure["position_rates"] = [1, 1]
    model = sc.Model(ITEMS, length=4, exposure=exposure)
    design, one = model.design, model.ledger
    take(model.start(0), 0, np.random.default_rng(0))
    merged, before = one.copy(), one.copy()
    for seed in range(1, 8):
        for ledger in (one, copy := before.copy()):
            take(sc.Session(design, ledger, seed), seed - 4, np.random.default_rng(seed))
        merged.add(design.exposure.tally(before, copy))
    np.testing.assert_allclose(merged.learned, one.learned, atol=1e-12)
    np.testing.assert_array_equal(merged.given, one.given)


def test_a_retake_avoids_the_enemies_of_what_was_seen_in_the_pool_and_on_trial():
    clones = pd.concat([ITEMS.head(60), ITEMS.head(60).assign(id=lambda t: t["id"] + "x")])
    clones = clones.drop(columns="enemies")
    clones["foes"] = np.roll(clones["id"], 60)
    trial = pd.DataFrame({"id": list("ABCDEF"), "enemies": ["B", "", "D", "", "F", ""]})
    model = sc.Model(
        clones, [sc.Enemies("FOES")], length=8, exposure={"method": "none"},
        field_test={"items": trial, "count": 1},
    )  # fmt: skip
    foe = dict(zip([*clones["id"], *"ABCDEF"], [*clones["foes"], *"BADCFE"], strict=True))
    for seed in range(10):
        rng = np.random.default_rng(seed)
        first = take(model.start(seed), 0, rng)
        again = take(model.start(seed, exclude=first), 0, rng)
        assert len(again) == 9 and not set(again) & {*first, *map(foe.get, first)}
