"""Generated answers to monitor, from curves and an adaptive test that share no code with ours."""

import numpy as np
import pandas as pd
from scipy.special import expit

import shadowcat as sc

GRID = np.linspace(-4, 4, 33)


def pool(size=60, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "a": rng.uniform(0.9, 1.8, size),
        "b": rng.normal(0, 0.9, size),
        "c": rng.uniform(0, 0.2, size),
    }
    return pd.DataFrame({"id": [f"I{at}" for at in range(size)], **columns})


def model_of(items, length=15, **settings):
    monitoring = {"simulations": 0} | settings.pop("monitoring", {})
    return sc.Model(items, length=length, monitoring=monitoring, **settings)


def chances(items, theta, harder=0.0):
    """Examinees × items."""
    a, b, c = items[["a", "b", "c"]].to_numpy().T
    return c + (1 - c) * expit(a * (theta[:, None] - b - harder))


def drawn(items, theta, rng, harder=0.0):
    right = chances(items, theta, harder)
    return (rng.random(right.shape) < right).astype(int)


def long_table(items, scores, given):
    """`given` is examinees × positions. The examinees are numbered from 0."""
    people = np.arange(len(given)).repeat(given.shape[1])
    ids = items["id"].to_numpy()[given.ravel()]
    return pd.DataFrame({"examinee": people, "item": ids, "score": scores[people, given.ravel()]})


def form(items, scores):
    return long_table(items, scores, np.tile(np.arange(len(items)), (len(scores), 1)))


def adaptive(items, scores, rng, length=15):
    """Each item is the most informative at the posterior's mode, of a random half of the pool."""
    right = chances(items, GRID)
    slope = np.gradient(right, axis=0)
    information = slope**2 / (right * (1 - right))
    people = np.arange(len(scores))
    posterior = np.tile(-(GRID**2) / 2, (len(scores), 1))
    free = rng.random(scores.shape).argsort(axis=1) < len(items) // 2
    given = []
    for _ in range(length):
        given.append(best := (information[posterior.argmax(axis=1)] * free).argmax(axis=1))
        free[people, best] = False
        posterior += np.log(np.where(scores[people, best], right[:, best], 1 - right[:, best])).T
    return long_table(items, scores, np.column_stack(given))


def flags(result):
    return dict(result.items.query("flag != ''")[["item", "flag"]].to_numpy())
