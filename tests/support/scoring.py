"""Small pools, answers to them, and ability estimates by any method."""

import numpy as np
import pandas as pd

import shadowcat as sc
from shadowcat.irt.belief import Scorer
from shadowcat.irt.settings import AbilitySettings

GRID = (-4, 4, 81)
"""The one on which TestDesign's reference scores were worked out."""


def pool_of(items, **ability):
    return sc.Model(items, length=1, ability=ability).pool


def estimate(pool, items, scores, method, prior=None, **settings):
    scorer = Scorer(pool.bank, AbilitySettings(final=method, final_prior="examinee", **settings))
    return scorer.score(list(items), list(scores), prior)


def ogive_model(count=10, **settings):
    items = pd.DataFrame({"id": [f"i{at}" for at in range(count)], "model": "2PNO", "a": 0.9})
    return sc.Model(items.assign(b=np.linspace(-2, 2, count)), **{"length": 5} | settings)


def answered(model, theta, rng):
    scores = model.pool.bank.draw_scores(theta, rng.random((len(theta), len(model.pool))))
    return pd.DataFrame(scores, columns=model.pool.ids)


def history(pool, row):
    return pool.positions(row["items"].split()), [int(x) for x in row["responses"].split()]
