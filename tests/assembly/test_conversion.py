"""Summed scores and classification, against enumeration and other packages' values."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import shadowcat as sc
from shadowcat.irt.classification import by_summed_score
from shadowcat.irt.summed_scores import sum_distribution
from tests.support.cases import mixed_items

GRID = {"grid": [-6, 6, 121]}


def whole_form(items, **settings):
    return sc.Model(items, length=len(items), exposure={"method": "none"}, **settings)


@pytest.mark.parametrize("prior", [(0, 1), (1.5, 0.04), (-1, 9)])
def test_the_summed_eap_is_the_mean_over_all_patterns_with_that_sum(prior):
    ability = {"final": "summed-eap", "prior_mean": prior[0], "prior_covariance": prior[1]}
    model = whole_form(mixed_items(8).iloc[2:], ability=ability, scoring={"lowest_score": 1})
    bank = model.pool.bank
    axis = np.linspace(-30, 30, 3001)
    patterns = np.array(list(product(*(range(top + 1) for top in bank.top_scores))))
    joint = np.zeros((bank.top_scores.sum() + 1, len(axis)))
    for pattern in patterns:
        joint[pattern.sum()] += np.exp(bank.log_probability(axis[:, None], pattern).sum(axis=1))
    joint *= norm.pdf(axis, prior[0], prior[1] ** 0.5)
    means = joint @ axis / joint.sum(axis=1)
    table = model.assemble(seed=1).conversion
    assert table["raw_score"].tolist() == list(range(6, 6 + len(means)))
    assert table["theta"].tolist() == pytest.approx(means, abs=1e-6)
    assert table["share"].tolist() == pytest.approx(joint.sum(axis=1) / joint.sum(), abs=1e-7)
    some = patterns[:: len(patterns) // 9]
    scored = model.score(pd.DataFrame(some + 1, columns=model.pool.ids)).examinees
    assert scored["theta"].tolist() == pytest.approx(means[some.sum(axis=1)], abs=1e-6)


def test_sum_scores_match_the_peers(peer):
    expected = pd.read_csv(peer / "operations/sum_scores.csv")
    model = whole_form(pd.read_csv(peer / "operations/items.csv"), ability=GRID)
    chances = sum_distribution(model.pool.bank, np.array([[-1], [0], [1.5]]))
    np.testing.assert_allclose(chances, expected.filter(like="p_at"), atol=1e-8)
    table = model.assemble(seed=1).conversion
    np.testing.assert_allclose(table[["theta", "se"]], expected[["eap", "eap_sd"]], atol=1e-8)
    # Near and below what guessing gives, and at the top, the peer draws a line to a limit instead.
    inverse = table["theta_inverse_tcc"]
    np.testing.assert_allclose(inverse[4:56], expected["inverse_tcc"][4:56], atol=1e-4)
    assert inverse.index[inverse.isna()].tolist() == [0, 1, 2, 56]
    assert model.pool.bank.expected_scores(inverse[[3]].to_numpy()).sum() == pytest.approx(3)


def peer_form(peer, row, **ability):
    """The model of a row of the peers' values, with cuts on ability that pass the same sums."""
    items = pd.read_csv(peer / "operations/items.csv")
    items = items if row.items == "all" else items[items["model"] == row.items]
    cuts = list(map(float, row.cuts.split()))
    if row.method == "Lee":
        thetas = whole_form(items, ability=GRID).assemble(seed=1).conversion["theta"]
        cuts = [thetas[cut] - 1e-6 for cut in cuts]
    return whole_form(items, scale={"cuts": cuts}, ability=ability)


def test_classification_matches_the_peers(peer):
    for row in pd.read_csv(peer / "operations/classification.csv").itertuples():
        model = peer_form(peer, row, **GRID)
        form = model.assemble(seed=1)
        table = form.classification
        found = table.set_index(["method", "cut"]).loc[row.method, "all"]
        assert found.consistency == pytest.approx(row.consistency, abs=1e-6)
        if row.method == "Lee":  # The peers' true cuts are the abilities that expect these sums.
            sums = np.array(row.cuts.split(), int)
            cuts = form.conversion["theta_inverse_tcc"].to_numpy()[sums]
            prior = model.design.scorer.prior
            found = by_summed_score(model.pool.bank, sums, cuts, prior, GRID["grid"]).rates()
        assert (found.accuracy, found.consistency) == pytest.approx(
            (row.accuracy, row.consistency), abs=1e-6
        )
        assert (table.accuracy + table.false_pass + table.false_fail).tolist() == pytest.approx(
            [1] * 6
        )


@pytest.mark.parametrize(("row", "final"), [(0, "ml"), (2, "summed-eap")])
def test_simulated_rates_agree_with_the_peers(peer, row, final):
    row = list(pd.read_csv(peer / "operations/classification.csv").itertuples())[row]
    whole = {"selection.refresh": "never", "delivery.together": True}
    model = peer_form(peer, row, final=final).with_settings(whole)
    found = model.simulate(800, seed=1, workers=1).classification.iloc[-1]
    assert found.accuracy == pytest.approx(row.accuracy, abs=3 * found.accuracy_mc)
    assert found.consistency == pytest.approx(row.consistency, abs=4 * found.accuracy_mc)


def test_lees_rates_are_about_the_cut_that_was_set():
    scale = {"slope": 10, "intercept": 50, "step": 1, "cuts": [58]}
    model = whole_form(mixed_items(6), ability={"final": "summed-eap"}, scale=scale)
    form = model.assemble(seed=1)
    bank, passing = model.pool.bank, form.conversion["scale_score"] >= 58
    axis = np.arange(-7.995, 8, 0.01)
    passes = sum(
        np.exp(bank.log_probability(axis[:, None], np.array(pattern)).sum(axis=1))
        for pattern in product(*(range(top + 1) for top in bank.top_scores))
        if passing[sum(pattern)]
    )
    weights, should = norm.pdf(axis) * 0.01, axis >= 0.75
    expected = weights @ (passes * ~should), weights @ ((1 - passes) * should)
    lee = form.classification.set_index("method").loc["Lee"]
    assert (lee.false_pass, lee.false_fail) == pytest.approx(expected, abs=1e-3)


def test_promis_gives_t_scores_and_a_short_forms_table_from_a_model_file(peer, run, tmp_path):
    bank = peer / "parameter-files/anchor_DeCESD.csv"
    (tmp_path / "model.toml").write_text(
        f"length = 8\npool.items = '{bank}'\nscoring.lowest_score = 1\nability.final = 'summed-eap'"
        "\n[scale]\nslope = 10\nintercept = 50\nstep = 0.1\ncuts = [60]\nlevels = ['low', 'high']"
    )
    run("assemble", ".", "--seed", 1, "--out", "form")
    table = pd.read_csv("form/conversion.csv").set_index("raw_score")
    assert table.index.tolist() == list(range(8, 41))
    assert table["scale_score"].is_monotonic_increasing
    assert table["scale_score"].tolist() == pytest.approx(50 + 10 * table["theta"], abs=0.05)
    answers = np.random.default_rng(0).integers(1, 6, (20, 8))
    items = pd.read_csv("form/forms.csv")["item"]
    pd.DataFrame(answers, columns=items).to_csv("answers.csv", index=False)
    run("score", ".", "answers.csv", "--out", "scores")
    columns = ["scale_score", "level"]
    looked_up = table.loc[answers.sum(axis=1), columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv("scores/examinees.csv")[columns], looked_up)
