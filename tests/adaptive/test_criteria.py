"""Selection criteria against mirtCAT, catR and their definitions, and their common contract."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import shadowcat as sc
from shadowcat.adaptive.criteria import CRITERIA
from tests.support.cases import mixed_items, take
from tests.support.paths import MODELS
from tests.support.scoring import GRID, history

OPEN = {"method": "none"}


def gains_after(items, answers, criterion, ability=None, theta=None, **selection):
    selection |= {"criterion": criterion}
    design = sc.Model(items, length=1, ability=ability or {}, selection=selection).design
    belief = design.scorer.interim_belief(None)
    for item, score in zip(*answers, strict=True):
        belief.add(int(item), int(score))
    if theta is not None:
        belief.start_at(np.atleast_1d(theta))
    return design.criterion(design.pool, belief), belief


@pytest.mark.parametrize("bayesian", [False, True])
def test_optimal_criteria_match_mirtcat(peer, bayesian):
    state = json.loads((peer / "reference/e_state.json").read_text())
    table, path = pd.read_csv(peer / "reference/e_criteria.csv"), peer / "reference/e_pool.csv"
    answers = [int(item[1:]) - 1 for item in state["items"]], state["responses"]
    ability = {"prior_covariance": state["prior_cov"], "interim": "ml"}
    before = np.array(state["history_information"]) + bayesian * np.linalg.inv(state["prior_cov"])
    rules = {
        "D": ("d-optimal", lambda gain: np.linalg.det(before) * np.exp(gain)),
        "A": ("a-optimal", lambda gain: gain - np.trace(np.linalg.inv(before))),
        "E": ("e-optimal", lambda gain: gain + np.linalg.eigvalsh(before)[0]),
        "T": ("fisher", lambda gain: gain + np.trace(before)),
    }
    for letter, (name, value) in rules.items():
        gains, _ = gains_after(path, answers, name, ability, state["theta_used"], bayesian=bayesian)
        np.testing.assert_allclose(value(gains), table[f"{letter}{'P' * bayesian}rule"], rtol=1e-6)


@pytest.mark.parametrize("dimensions", [1, 2, 4, 10])
def test_optimal_gains_equal_the_change_in_the_whole_matrix(dimensions):
    items, weights = mixed_items(45, dimensions), np.linspace(1, 2, dimensions)
    answers, wanted = (range(20), np.arange(20) % 2), list(range(min(2, dimensions)))
    losses = {
        "d-optimal": lambda c: np.linalg.slogdet(c)[1],
        "a-optimal": np.trace,
        "e-optimal": lambda c: -1 / np.linalg.eigvalsh(c)[-1],
        "ds-optimal": lambda c: np.linalg.slogdet(c[wanted][:, wanted])[1],
        "as-optimal": lambda c: np.trace(c[wanted][:, wanted]),
        "c-optimal": lambda c: weights @ c @ weights,
    }
    for name, loss in losses.items():
        intentional = [at + 1 for at in wanted]
        gains, belief = gains_after(items, answers, name, weights=weights, intentional=intentional)
        bank = belief.curves.bank
        before = bank.take(range(20)).information_matrix(belief.theta) + np.eye(dimensions)
        after = [before + bank.take([at]).information_matrix(belief.theta) for at in range(45)]
        expected = [loss(np.linalg.inv(before)) - loss(np.linalg.inv(m)) for m in after]
        np.testing.assert_allclose(gains, expected, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("model", ["3PL", "GR", "GPC"])
def test_averaged_criteria_match_catr(peer, model):
    path, table = (
        peer / f"reference/f_pool_{model}.csv",
        pd.read_csv(peer / f"reference/f_criteria_{model}.csv"),
    )
    rows = pd.read_csv(peer / "reference/f_estimates.csv").query("model == @model")
    answers = history(sc.Model(path, length=1).pool, rows.iloc[0])
    names = {
        "MFI": "fisher",
        "KL": "kl-likelihood",
        "KLP": "kl-posterior",
        "MLWI": "mlwi",
        "MPWI": "mpwi",
    }
    for column, name in names.items():
        gains, belief = gains_after(path, answers, name, {"grid": GRID}, table["theta"][0])
        ratio = gains / table[column]  # catR does not normalise its weights
        assert np.ptp(ratio) / ratio.mean() < 2e-4, name
    # catR weighs each score's posterior variance by its probability at the estimate.
    posterior, bank = belief.posterior(), belief.curves.bank
    joint = posterior.weights[:, None] * bank.probabilities(posterior.nodes)
    moments = [(joint * posterior.nodes**power).sum(axis=1) for power in range(3)]
    variances = moments[2] / moments[0] - (moments[1] / moments[0]) ** 2
    at_estimate = (bank.probabilities(belief.theta) * variances).sum(axis=0)
    np.testing.assert_allclose(at_estimate, table["MEPV"], rtol=2e-4)
    gains, _ = gains_after(path, answers, "expected-variance", {"grid": GRID})
    np.testing.assert_allclose(
        posterior.moments()[1].item() - gains, (moments[0] * variances).sum(0)
    )
    assert stats.spearmanr(-gains, table["MEPV"]).statistic > 0.97


@pytest.mark.parametrize("dimensions", [1, 2])
def test_averaged_criteria_equal_plain_sums_over_a_fine_grid(dimensions):
    items, answers = mixed_items(27, dimensions), (range(9, 18), np.arange(9) % 2)
    _, belief = gains_after(items, answers, "fisher")
    bank, line = belief.curves.bank, (np.arange(120) + 0.5) / 60 - 1
    cube = np.stack(np.meshgrid(*[line] * dimensions), -1).reshape(-1, dimensions)
    near, wide, here = belief.theta + cube, 5 * cube, bank.probabilities(belief.theta)[:, None]
    weights = special.softmax(belief.answers.log_likelihood(wide) - (wide**2).sum(1) / 2)
    curves = bank.probabilities(wide)
    predicted, means = weights @ curves, (wide.T * weights) @ curves
    expected = {
        "fisher-interval": bank.information(near).mean(axis=0),
        "kl": special.rel_entr(here, bank.probabilities(near)).sum(axis=0).mean(axis=0),
        "posterior-weighted": weights @ bank.information(wide),
        "kl-posterior": weights @ special.rel_entr(here, curves).sum(axis=0),
        "mutual-information": weights @ special.rel_entr(curves, predicted[:, None]).sum(axis=0),
        "expected-variance": ((means**2).sum(1) / predicted).sum(0) - ((weights @ wide) ** 2).sum(),
    }
    for name, values in expected.items():
        gains, _ = gains_after(items, answers, name)
        np.testing.assert_allclose(gains, values, rtol=0.02, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("dimensions", [1, 3, 10])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_criterion_runs_a_whole_test_on_every_item_model(criterion, dimensions):
    for bayesian, interim in [(True, "eap" if dimensions == 1 else "map"), (False, "ml")]:
        selection = {
            "criterion": criterion,
            "bayesian": bayesian,
            "intentional": [1],
            "weights": [1] * dimensions,
        }
        model = sc.Model(
            mixed_items(36, dimensions).assign(se_d=0.1),
            [sc.Count("AREA", 2, 4)],
            length=8,
            selection=selection,
            ability={"interim": interim},
        )
        session = model.start(seed=1)
        first = model.design.criterion(model.pool, session.belief)
        test = take(session, np.full(dimensions, 0.5), np.random.default_rng(1))
        for gains in (first, model.design.criterion(model.pool, session.belief)):
            assert gains.shape == (36,)
            assert gains.min() > -1e-8
            assert 0 < np.ptp(gains) < np.inf
        assert len(set(test)) == 8
        assert model.audit([test]).failures == 0
        assert np.isfinite(session.estimate.covariance).all()


@pytest.mark.parametrize("value", [0.0, -3.0])
def test_a_users_criterion_without_any_gain_neither_repeats_nor_stalls(value):
    selection = {"criterion": lambda pool, belief: np.full(len(pool), value)}
    model = sc.Model(mixed_items(12), length=12, selection=selection, exposure=OPEN)
    assert len(set(take(model.start(), 0, np.random.default_rng(0)))) == 12


def test_a_users_criterion_chooses_and_crosses_to_workers(monkeypatch):
    monkeypatch.setattr("shadowcat.simulation.runner.FEWEST_STEPS_FOR_WORKERS", 0)

    def hardest(pool, belief):
        return -pool.bank.expected_scores(belief.theta)

    items = pd.DataFrame({"id": list("abcdefgh"), "b": [0, 3, 1, 2, -1, -2, 4, -3]})
    model = sc.Model(
        items, length=4, selection={"criterion": hardest}, exposure=OPEN, solver={"gap": 0}
    )
    steps = model.simulate(120, seed=1, workers=2).steps
    assert steps["item"].tolist() == list("gbdc") * 120


def test_a_users_criterion_is_told_when_it_returns_the_wrong_thing():
    model = sc.Model(mixed_items(9), length=3, selection={"criterion": lambda p, b: [np.nan] * 9})
    with pytest.raises(sc.InputError, match="one finite number for each of the 9 items"):
        model.start()


def test_a_fixed_start_comes_first_and_is_free_of_the_cap():
    model = sc.load(MODELS / "science", {"selection.first_items": ["SCI0009", "SCI0002"]})
    result = model.simulate(12, seed=1)
    assert result.steps.query("position <= 2")["item"].tolist() == ["SCI0009", "SCI0002"] * 12
    assert result.summary["forced_items"] == ["SCI0002", "SCI0009"]
    assert result.audit.failures == 0


@pytest.mark.parametrize("start", [["I1", "I0"], ["I0", "I3"], ["I0", "I0"]])
def test_a_fixed_start_that_breaks_a_rule_is_refused(start):
    rules = [sc.Order("AREA"), sc.Count("AREA", 1, 1)]
    with pytest.raises(sc.InfeasibleError, match="no test that begins with"):
        sc.Model(mixed_items(9), rules, length=3, selection={"first_items": start}).start()


def test_a_random_start_is_drawn_from_the_prior():
    items = pd.DataFrame({"b": np.linspace(-3, 7, 201)})
    ability = {"prior_mean": 2, "prior_covariance": 0.25}
    model = sc.Model(items, length=1, ability=ability, selection={"start": "random"}, exposure=OPEN)
    first = items["b"].to_numpy()[model.simulate(400, seed=1).steps["item"].astype(int) - 1]
    assert (first.mean(), first.std()) == pytest.approx((2, 0.5), abs=0.07)


def test_a_real_four_dimensional_bank_is_measured_as_well_as_stated(peer):
    result = sc.load(peer / "credi").simulate(
        examinees=peer / "credi/examinees.csv", seed=1, workers=1
    )
    names = ["motor", "cognitive", "language", "social"]
    made, stated = (
        np.array([result.summary[f"{key}_{name}"] for name in names])
        for key in ("rmse", "mean_variance")
    )
    assert np.sqrt(np.mean(made**2)) <= 0.63
    np.testing.assert_allclose(made, np.sqrt(stated), rtol=0.1)
    assert result.audit.failures == 0
