"""Regression trees from features to parameters, on generated items."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import shadowcat
from examples import item_priors as example
from shadowcat.calibration.prediction.trees import pruned_means


def pool(count=200):
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"id": range(count), "steps": rng.integers(1, 7, count).astype(float)})
    items["topic"] = rng.choice(["algebra", "ratio", "ratio; graphs", "graphs"], count)
    items["noise"] = rng.random(count)
    items["a"] = rng.uniform(1.2, 2.2, count)
    items["b"] = 2 * (items["steps"] > 3) - items["topic"].str.contains("graphs") * 1.0
    return items.assign(b=items["b"] + rng.normal(0, 0.25, count))


NEW = pd.DataFrame({"id": ["x", "y", "z"], "Steps": [1, 6, 6], "noise": 0.5}).assign(
    topic=["algebra", "Graphs;algebra", "ratio"]
)


def test_trees_find_the_structure_and_prune_the_noise(run):
    pool().to_csv("items.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    Path("model.toml").write_text('length = 5\n[pool]\nitems = "items.csv"\n')

    printed = run("predict-items", ".", "new.csv", "--seed", 1, "--out", "new")

    items, leaves = pd.read_csv("new/items.csv"), pd.read_csv("new/leaves.csv")
    assert items["b"].tolist() == pytest.approx([0, 1, 2], abs=0.12)
    assert items["se_b"].tolist() == pytest.approx([0.25] * 3, abs=0.06)
    assert items["a"].tolist() == pytest.approx([1] * 3, abs=0.04)  # 1.7 on the logistic metric
    assert leaves["parameter"].tolist() == ["a", "b", "b", "b", "b"]
    assert "steps > 3.5 and topic is graphs" in leaves["leaf"].str.lower().tolist()
    assert "do not predict a" in printed
    assert len(shadowcat.Model("new/items.csv", length=2).pool) == 3


def test_pruning_for_all_costs_at_once_is_scikit_learns():
    rng, costs = np.random.default_rng(0), np.geomspace(1e-4, 2, 15)
    features = rng.normal(size=(300, 3))
    values = features[:, 0] * features[:, 1] + rng.normal(size=300)
    whole, *pruned = (
        DecisionTreeRegressor(min_samples_leaf=5, ccp_alpha=cost, random_state=0).fit(
            features, values
        )
        for cost in [0, *costs]
    )
    means = pruned_means(whole.tree_, costs)[whole.apply(features)]
    assert pytest.approx(np.array([tree.predict(features) for tree in pruned])) == means.T
    assert len({tree.get_n_leaves() for tree in pruned}) > 5


def test_a_pool_with_guessing_and_missing_features_gives_three_parameters():
    items = pool(60).assign(c=np.linspace(0.1, 0.3, 60))
    items.loc[:5, "steps"] = np.nan
    found = shadowcat.Model(items, length=5).predict_items(NEW, "steps", seed=1).items
    assert set(found["model"]) == {"3PNO"}
    assert found["c"].tolist() == pytest.approx([0.2] * 3, abs=0.03)


def test_an_item_that_lacks_a_feature_gets_a_wider_prior():
    items = pool()
    new = NEW.assign(Steps=[None, 6, 6], topic=["algebra", "calculus", ""])
    found = shadowcat.Model(items, length=5).predict_items(new, seed=1).items
    hard = items["b"][items["steps"] > 3]
    assert found["b"].tolist() == pytest.approx([items["b"].mean(), *[hard.mean()] * 2], abs=1e-5)
    assert found["se_b"].tolist() == pytest.approx([items["b"].std(), *[hard.std()] * 2], rel=0.1)


def test_tree_priors_halve_the_error_of_high_discriminations():
    high = example.table(example.study(3, draws=100), "a").loc["high"]
    assert high["trees"] < high["vague"] / 2
    assert high["trees"] < high["default"]


@pytest.mark.parametrize(
    ("count", "new", "features", "message"),
    [
        (15, NEW, (), "at least 20"),
        (50, NEW, ["step"], "write 'Steps'"),
        (50, NEW[["id"]].assign(colour="red"), (), "no feature"),
        (50, NEW.assign(Steps=["1", "two", "3"]), (), "row 3: Steps is 'two'"),
        (50, NEW.assign(id="x"), (), "already used"),
    ],
)
def test_bad_input_is_explained(count, new, features, message):
    with pytest.raises(shadowcat.InputError, match=message):
        shadowcat.Model(pool(count), length=5).predict_items(new, features)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(shadowcat.InputError, match=r'pip install "\.\[calibration\]"'):
        shadowcat.Model(pool(), length=5).predict_items(NEW)
