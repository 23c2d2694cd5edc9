"""Routing tables and exact evaluation, against peers and against simulated examinees."""

import numpy as np
import pandas as pd
import pytest

import shadowcat
from models import generate
from shadowcat import Include, InputError
from tests.support import small_batches as small
from tests.support.panels import modules, one_three_three

CUTS = [[-0.45, 0.45], [-0.6, 0.6]]
NAMES = dict(zip("1234567", ["1a", "2a", "2b", "2c", "3a", "3b", "3c"], strict=True))


def peer_panel(peer, **routing):
    items = pd.read_csv(peer / "operations/panel_items.csv")
    rules = [Include(f"MODULE == {number}", applies_to=name) for number, name in NAMES.items()]
    settings = {"part": one_three_three(8), "routing": routing}
    return shadowcat.Model(items, rules, assembly=settings).assemble(seed=1)


def named(path):
    return " > ".join(NAMES[number] for number in str(path).split("-"))


def own_panel(parts=None, scoring=None, **routing):
    settings = {"part": parts or one_three_three(8), "routing": routing, "gap": 0.2}
    items = small.pool(3, 120)
    return items, shadowcat.Model(items, assembly=settings, scoring=scoring or {}).assemble(seed=1)


def simulated(items, result, theta):
    """Each examinee's path and final estimate, from the written tables and the formulas alone."""
    right = np.random.default_rng(0).random((len(theta), len(items))) < small.right(items, theta)
    members = result.forms.groupby("part")["item"].agg(lambda ids: [int(i[1:]) for i in ids])
    grid = np.linspace(-5, 5, 61)
    paths = np.full(len(theta), "1a", dtype=object)

    def taken(path):
        return [item for part in path.split(" > ") for item in members[part]]

    for path, moves in result.routing.groupby("path", sort=False):
        here = np.flatnonzero(paths == path)
        answers = right[here][:, taken(path)]
        chances = small.right(items, grid)[:, taken(path)].T
        posterior = np.exp(answers @ np.log(chances) + ~answers @ np.log1p(-chances) - grid**2 / 2)
        eap = posterior @ grid / posterior.sum(axis=1)
        for move in moves.astype({"min_score": float, "max_score": float}).itertuples():
            by_score = (move.min_score <= answers.sum(1)) & (answers.sum(1) <= move.max_score)
            by_estimate = ~(eap < move.min_theta) & ~(eap >= move.max_theta)
            paths[here[by_score if move.by == "score" else by_estimate]] = f"{path} > {move.next}"
    estimates = np.full(len(theta), np.nan)
    for path, table in result.conversion.groupby("path"):
        here = paths == path
        estimates[here] = table["theta"].to_numpy()[right[here][:, taken(path)].sum(axis=1)]
    return pd.Series(paths), estimates


def test_the_recursion_equals_irtq(peer):
    result = peer_panel(peer, cuts=CUTS)
    exact = pd.read_csv(peer / "operations/panel_exact.csv")
    scores = pd.read_csv(peer / "operations/panel_scores.csv", dtype={"path": str})
    ours = result.precision_at(exact["theta"])
    for column in exact.filter(like="p_"):
        share = ours[f"share: {named(column[2:].replace('_', '-'))}"]
        assert share.tolist() == pytest.approx(exact[column].tolist(), abs=1e-7)
    # irtQ scores by the inverse characteristic curve, with its own values at the ends.
    theirs = scores.set_index([scores["path"].map(named), "score"])["theta"]
    table = result.conversion
    table["theta"] = theirs[list(zip(table["path"], table["raw_score"], strict=True))].to_numpy()
    assert (table["theta"] - table["theta_inverse_tcc"]).abs().median() < 1e-6
    ours = result.precision_at(exact["theta"])
    assert ours[["bias", "csem"]].to_numpy() == pytest.approx(
        exact[["bias", "csem"]].values, abs=1e-6
    )


@pytest.mark.parametrize(("rule", "cuts"), [("cutoff", CUTS), ("MFI", [])])
def test_routing_by_the_estimate_equals_mstr(peer, rule, cuts):
    table = peer_panel(peer, by="estimate", cuts=cuts).routing
    people = pd.read_csv(peer / "operations/panel_routing.csv").query("rule == @rule")
    for person in people.itertuples():
        path = "1a"
        for eap in (person.eap1, person.eap2):
            within = ~(eap < table["min_theta"]) & ~(eap >= table["max_theta"])
            path += " > " + table[within & (table["path"] == path)]["next"].item()
        assert path == named(person.path)


@pytest.mark.parametrize(("by", "tolerance"), [("score", 0.007), ("estimate", 0.03)])
def test_a_simulation_agrees(by, tolerance):
    items, result = own_panel(by=by)
    theta = np.random.default_rng(1).normal(size=60_000)
    paths, estimates = simulated(items, result, theta)
    shares = paths.value_counts(normalize=True).reindex(result.paths["path"], fill_value=0)
    assert shares.tolist() == pytest.approx(result.paths["share"].tolist(), abs=tolerance)
    assert np.mean((estimates - theta) ** 2) ** 0.5 == pytest.approx(result.rmse, abs=0.005)
    estimates = simulated(items, result, np.full(40_000, 1.0))[1]
    exact = result.precision_at(1.0).iloc[0]
    assert estimates.mean() - 1 == pytest.approx(exact["bias"], abs=tolerance)
    assert estimates.std() == pytest.approx(exact["csem"], abs=tolerance)


def test_default_cuts_lie_where_neighbours_are_equally_informative():
    hardest_first = [
        m | {"theta": t} for m, t in zip(modules([1, 3], 8), [0, 1.5, 0, -1.5], strict=True)
    ]
    items, result = own_panel(hardest_first)
    assert result.routing["next"].tolist() == ["2c", "2b", "2a"]
    for cut, low, high in zip(result.routing["max_theta"][:2], (3, 2), (2, 1), strict=True):
        each = small.information(items, cut)
        assert each[result.tests[low]].sum() == pytest.approx(each[result.tests[high]].sum(), 1e-4)


def test_stated_shares_are_met_as_nearly_as_whole_scores_allow():
    result = own_panel(modules([1, 2], 12), shares=[0.25, 0.75])[1]
    given = result.routing.iloc[0]
    for step in (-1, 1):
        parts = modules([1, 2], 12)
        parts[0]["score_cuts"] = int(given["max_score"]) + 1 + step
        router = own_panel(parts, shares=[0.25, 0.75])[1].routing.iloc[0]
        assert router["max_score"] == given["max_score"] + step
        assert abs(router["share"] - 0.25) > abs(given["share"] - 0.25)


def test_scores_in_the_routing_table_count_from_the_lowest_score():
    parts = modules([1, 2], 5)
    parts[0]["score_cuts"] = 8
    table = own_panel(parts, {"lowest_score": 1})[1].routing
    assert table[["min_score", "max_score"]].to_numpy().tolist() == [[5, 7], [8, 10]]


@pytest.mark.parametrize("routing", [{"cuts": [0, 1]}, {"shares": [[0.5, 0.6, 0.1]] * 2}])
def test_routing_that_does_not_fit_is_refused(routing):
    with pytest.raises(InputError, match="does not fit a 1-3-3 panel"):
        own_panel(**routing)


def test_classification_agrees_with_simulated_examinees():
    items = small.pool(3, 120)
    cuts = [-0.5, 1.0]
    settings = {"part": one_three_three(6), "gap": 0.2}
    result = shadowcat.Model(items, assembly=settings, scale={"cuts": cuts}).assemble(seed=1)
    theta = np.random.default_rng(1).normal(size=40_000)
    given, true = (np.digitize(x, cuts) for x in (simulated(items, result, theta)[1], theta))
    table = result.tables["classification"].set_index("cut")
    rates = table.loc["all", ["accuracy", "false_pass", "false_fail"]].tolist()
    expected = [(given == true).mean(), (given > true).mean(), (given < true).mean()]
    assert rates == pytest.approx(expected, abs=0.006)
    assert table["accuracy"]["1"] == pytest.approx(((given > 1) == (true > 1)).mean(), abs=0.005)


def test_cuts_that_must_be_scale_scores_are_refused():
    assembly = {"part": modules([1, 2], 3), "routing": {"cuts": [25]}}
    with pytest.raises(shadowcat.InputError, match="give abilities and not scale scores"):
        shadowcat.Model(generate.science(30), assembly=assembly).assemble()
