"""The advice on which items to write next."""

import numpy as np
import pandas as pd
import pytest

import shadowcat
from models import generate
from shadowcat import (
    Count,
)


def thin_pool():
    """Few items are about the earth, and those are all easy."""
    items = generate.three_parameter(np.random.default_rng(1), 130)
    items["area"] = np.where((items["b"] < -0.3) & (items.index % 2 == 0), "earth", "life")
    return items.assign(id=[f"I{at}" for at in items.index])


def thin_model(items, **rotation):
    return shadowcat.Model(items, [Count("AREA", 4, 4)], length=8, rotation=rotation)


def test_advised_items_buy_more_precision_than_as_many_random_ones():
    items = thin_pool()
    advice = thin_model(items, pools=1, new_items=10).rotate(n=0, seed=1).advice
    wanted = advice.loc[advice.index.repeat(advice["items"])]
    like = items.set_index("id").loc[wanted["like"]]

    def mean_se(areas, difficulties):
        new = pd.DataFrame({"area": list(areas), "b": list(difficulties)})
        new = new.assign(id=[f"N{at}" for at in new.index], model="3PL", a=1.5, c=0.18)
        return thin_model(pd.concat([items, new])).simulate(150, seed=1).summary["mean_se"]

    before = mean_se([], [])
    advised = mean_se(like["area"], wanted["theta"])
    samples = [items.sample(10, random_state=seed) for seed in range(3)]
    at_random = [mean_se(sample["area"], sample["b"]) for sample in samples]
    assert len(wanted) == 10
    assert before - advised > 1.5 * (before - min(at_random)) > 0
    assert 1 - advised / before == pytest.approx(advice["se_gain"].sum(), rel=0.5)


def test_advice_first_relieves_content_that_cannot_keep_the_cap():
    items = thin_pool()
    lacking = 2 * 16 - (items["area"] == "earth").sum()
    result = thin_model(items, pools=2, max_spread=0.5, new_items=15).rotate(n=40, seed=1)
    relieving = result.advice.query("exposure_relief > 0")
    assert result.supply["lacking_under_cap"][0] == lacking > 0
    assert result.summary["depth_rate"] > 0.25
    assert set(relieving["content"]) == {'AREA == "earth"'}
    assert relieving["exposure_relief"].sum() == pytest.approx(lacking * 0.25 / 2, rel=0.01)
    assert (result.advice["items_at_cap"] >= 0).all()
