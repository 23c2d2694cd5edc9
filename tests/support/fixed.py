"""Small forms and panels written by hand, on a generated pool whose ids tell their difficulty."""

import numpy as np
import pandas as pd

import shadowcat as sc

ITEMS = pd.DataFrame(
    {
        "id": [f"I{at}" for at in range(48)],
        "a": np.random.default_rng(1).uniform(0.8, 1.8, 48).round(2),
        "b": np.linspace(-2.35, 2.35, 48).round(2),
        "topic": np.resize(["algebra", "geometry"], 48),
    }
)
HALF_ALGEBRA = pd.DataFrame(
    [["algebra", "Number", "Item", "topic == 'algebra'", 3, 3]],
    columns=["CONSTRAINT_ID", "TYPE", "WHAT", "CONDITION", "LB", "UB"],
)
PANELS = {
    "A": {"start": [22, 23], "easy": [8, 9, 12, 13], "hard": [32, 33, 36, 37]},
    "B": {"start": [24, 25], "easy": [10, 11, 14, 15], "hard": [34, 35, 38, 39]},
}
FORMS = {"A": [4, 5, 20, 21, 40, 41], "B": [6, 7, 22, 23, 42, 43], "C": [8, 9, 24, 25, 44, 45]}
BY_SCORE = pd.DataFrame(
    [["start", "easy", 0, 1], ["start", "hard", 2, 2]],
    columns=["path", "next", "min_score", "max_score"],
)


def ids(numbers):
    return [f"I{number}" for number in numbers]


def form_table(forms=FORMS):
    rows = [(name, item) for name, items in forms.items() for item in ids(items)]
    return pd.DataFrame(rows, columns=["form", "item"])


def panel_table(panels=PANELS):
    rows = [
        (name, part, item)
        for name, modules in panels.items()
        for part, items in modules.items()
        for item in ids(items)
    ]
    return pd.DataFrame(rows, columns=["form", "part", "item"])


def of_forms(forms=FORMS, items=ITEMS, blueprint=HALF_ALGEBRA, **settings):
    return sc.Model(items, blueprint, delivery={"forms": form_table(forms)}, **settings)


def of_panels(panels=PANELS, routing=BY_SCORE, items=ITEMS, blueprint=HALF_ALGEBRA, **settings):
    delivery = {"forms": panel_table(panels), "routing": routing}
    return sc.Model(items, blueprint, delivery=delivery, **settings)


def finish(session, score=1):
    while not session.done:
        session.answer_all(dict.fromkeys(session.items, score))
    return session
