"""The latent regression, and priors that are not normal, on generated data."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import shadowcat
from shadowcat.irt.priors import Mixture, restored
from shadowcat.model.predicting import fit_prior


def line_model(count=10, **settings):
    items = pd.DataFrame({"id": [f"i{at}" for at in range(count)], "model": "2PNO", "a": 0.9})
    return shadowcat.Model(items.assign(b=np.linspace(-2, 2, count)), **{"length": 5} | settings)


def answered(model, theta, rng):
    scores = model.pool.bank.draw_scores(theta, rng.random((len(theta), len(model.pool))))
    return pd.DataFrame(scores, columns=model.pool.ids)


def papers_people(model, count):
    rng = np.random.default_rng(1)
    raven = rng.normal(size=count)
    theta = rng.normal(-0.243 + 0.394 * raven, np.sqrt(0.414))
    return answered(model, theta[:, None], rng).assign(raven=raven)


def test_the_papers_regression_is_recovered():
    model = line_model()
    found = fit_prior(model, papers_people(model, 2000), "raven")
    table = found.regression
    assert found.converged
    assert (np.abs(table["estimate"] - [-0.243, 0.394, 0.414]) < 2.5 * table["se"]).all()
    assert (table["se"] < 0.03).all()


def test_estimates_and_errors_match_a_direct_maximisation():
    model = line_model(6)
    data = papers_people(model, 400)
    grid, scores = np.linspace(-6, 6, 121), data[list(model.pool.ids)].to_numpy()
    wrong, right = np.log(model.pool.bank.probabilities(grid[:, None]))
    likelihood = np.exp(scores @ right.T + (1 - scores) @ wrong.T)

    def loss(x):
        density = stats.norm.pdf(grid, x[0] + x[1] * data[["raven"]].to_numpy(), abs(x[2]) ** 0.5)
        return -np.log((likelihood * density).sum(axis=1)).sum()

    best, steps = optimize.minimize(loss, [0, 0, 0.6]).x, np.eye(3) * 1e-3
    bends = [[loss(best + u + v) - loss(best + u - v) for u in steps] for v in steps]
    bends = (
        np.array(bends) + [[loss(best - u - v) - loss(best - u + v) for u in steps] for v in steps]
    ) / 4e-6
    table = fit_prior(model, data, "raven").regression
    assert table["estimate"].tolist() == pytest.approx(best, abs=1e-3)
    assert table["se"].tolist() == pytest.approx(np.linalg.inv(bends).diagonal() ** 0.5, rel=0.15)


def plane_fit():
    rng, count = np.random.default_rng(2), 700
    items = pd.DataFrame({"a_motor": [1.8, 0] * 10, "a_speech": [0, 1.8] * 10})
    model = shadowcat.Model(items.assign(d=np.linspace(-2, 2, 20)), length=5)
    age, site = rng.normal(40, 10, count), rng.choice(["North", "South"], count, p=[0.6, 0.4])
    means = np.outer(age - 40, [0.05, 0.02]) + np.outer(site == "South", [0, -0.5])
    theta = means + rng.multivariate_normal([0, 0], [[0.6, 0.3], [0.3, 0.8]], count)
    people = pd.DataFrame({"examinee": range(1, count + 1), "age": age, "site": site})
    people.loc[:4, "age"] = np.nan
    return model, fit_prior(
        model, answered(model, theta, rng), ["age", "site"], examinees=people[::-1]
    )


def test_two_dimensions_with_a_categorical_covariate():
    _, found = plane_fit()
    table = found.regression.drop(index=2)
    truth = [[-2, -0.8], [0.05, 0.02], [0, -0.5], [0.6, 0.3], [0.3, 0.8]]
    errors = table[["estimate_motor", "estimate_speech"]].to_numpy() - truth
    assert np.abs(errors / table[["se_motor", "se_speech"]].to_numpy()).max() < 3
    assert (found.left_out, found.converged) == (5, True)


@pytest.mark.parametrize(
    ("extra", "names", "message"),
    [
        ({"x": 1.0}, ["raven", "x"], "x is constant"),
        ({"x": ["1", "two"] * 50}, ["raven", "x"], "x is 'two'"),
        ({"x": [f"p{at}" for at in range(100)]}, ["raven", "x"], "10 examinees a term"),
        ({}, ["raven", "height"], "no column height"),
    ],
)
def test_bad_covariates_are_explained(extra, names, message):
    model = line_model()
    with pytest.raises(shadowcat.InputError, match=message):
        fit_prior(model, papers_people(model, 100).assign(**extra), names)


def test_a_mixture_has_its_density_and_derivatives():
    prior = restored(Mixture([3, 1], [-1, 2], [0.25, 1]).state())
    line = np.linspace(-4, 5, 901)
    exact = np.log(0.75 * stats.norm.pdf(line, -1, 0.5) + 0.25 * stats.norm.pdf(line, 2, 1))
    assert np.ptp(prior.log_density(line[:, None]) - exact) < 1e-9
    slope = np.gradient(exact, line)
    for at in (200, 440, 700):
        _, gradient, curvature = prior.expansion(line[at : at + 1])
        assert gradient.item() == pytest.approx(slope[at], abs=1e-2)
        assert -curvature.item() == pytest.approx(np.gradient(slope, line)[at], abs=1e-2)
    drawn = prior.draw(np.random.default_rng(0), 20_000)
    assert (drawn.mean(), drawn.var()) == pytest.approx((-0.25, prior.covariance.item()), abs=0.05)


def test_a_table_keeps_its_moments_and_shape():
    line = np.linspace(-3, 6, 46)
    weights = stats.gamma.pdf(line, 4, -2, 0.5)
    prior, mean = Mixture.of_table(line, weights), np.average(line, weights=weights)
    assert prior.mean.item() == pytest.approx(mean)
    assert prior.covariance.item() == pytest.approx(np.average((line - mean) ** 2, weights=weights))
    density = np.exp(prior.log_density(line[:, None]))
    assert density == pytest.approx(weights / weights.max(), abs=0.04)
