"""The latent regression, and the priors that it gives, on generated data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import shadowcat
from examples import people_priors as example
from shadowcat.model.sources import Sources
from tests.support.scoring import answered, ogive_model


def papers_people(model, count):
    rng = np.random.default_rng(1)
    raven = rng.normal(size=count)
    theta = rng.normal(-0.243 + 0.394 * raven, np.sqrt(0.414))
    return answered(model, theta[:, None], rng).assign(raven=raven)


def test_the_papers_regression_is_recovered():
    model = ogive_model()
    found = model.fit_prior(papers_people(model, 2000), "raven")
    table = found.regression
    assert found.converged
    assert (np.abs(table["estimate"] - [-0.243, 0.394, 0.414]) < 2.5 * table["se"]).all()
    assert (table["se"] < 0.03).all()


def test_estimates_and_errors_match_a_direct_maximisation():
    model = ogive_model(6)
    data = papers_people(model, 400)
    grid, scores = np.linspace(-6, 6, 121), data[list(model.pool.ids)].to_numpy()
    wrong, right = np.log(model.pool.bank.probabilities(grid[:, None]))
    likelihood = np.exp(scores @ right.T + (1 - scores) @ wrong.T)

    def loss(x):
        density = stats.norm.pdf(grid, x[0] + x[1] * data[["raven"]].to_numpy(), abs(x[2]) ** 0.5)
        return -np.log((likelihood * density).sum(axis=1)).sum()

    best, steps = optimize.minimize(loss, [0, 0, 0.6]).x, np.eye(3) * 1e-3
    hessian = [[loss(best + u + v) - loss(best + u - v) for u in steps] for v in steps]
    hessian = (
        np.array(hessian)
        + [[loss(best - u - v) - loss(best - u + v) for u in steps] for v in steps]
    ) / 4e-6
    table = model.fit_prior(data, "raven").regression
    assert table["estimate"].tolist() == pytest.approx(best, abs=1e-3)
    assert table["se"].tolist() == pytest.approx(np.linalg.inv(hessian).diagonal() ** 0.5, rel=0.15)


@pytest.fixture(scope="module")
def plane_fit():
    rng, count = np.random.default_rng(2), 700
    items = pd.DataFrame({"a_motor": [1.8, 0] * 10, "a_speech": [0, 1.8] * 10})
    model = shadowcat.Model(items.assign(d=np.linspace(-2, 2, 20)), length=5)
    age, site = rng.normal(40, 10, count), rng.choice(["North", "South"], count, p=[0.6, 0.4])
    means = np.outer(age - 40, [0.05, 0.02]) + np.outer(site == "South", [0, -0.5])
    theta = means + rng.multivariate_normal([0, 0], [[0.6, 0.3], [0.3, 0.8]], count)
    people = pd.DataFrame({"examinee": range(1, count + 1), "age": age, "site": site})
    people.loc[:4, "age"] = np.nan
    return model, model.fit_prior(
        answered(model, theta, rng), ["age", "site"], examinees=people[::-1]
    )


def test_two_dimensions_with_a_categorical_covariate(plane_fit):
    _, found = plane_fit
    table = found.regression.drop(index=2)
    truth = [[-2, -0.8], [0.05, 0.02], [0, -0.5], [0.6, 0.3], [0.3, 0.8]]
    errors = table[["estimate_motor", "estimate_speech"]].to_numpy() - truth
    assert np.abs(errors / table[["se_motor", "se_speech"]].to_numpy()).max() < 3
    assert (found.left_out, found.converged) == (5, True)


@pytest.mark.parametrize("size", [5, 7])
def test_many_dimensions_with_few_items_each(size):
    """Nodes that erred alike for every examinee made this covariance collapse."""
    rng, count = np.random.default_rng(size), 300
    slopes = pd.DataFrame(np.tile(2 * np.eye(size), (6, 1)), columns=range(1, size + 1))
    items = slopes.add_prefix("a").assign(d=rng.normal(size=6 * size), c=0.1)
    model, covariance = shadowcat.Model(items, length=5), 0.4 * np.eye(size) + 0.25
    x = rng.normal(size=count)
    theta = 0.6 * x[:, None] + rng.multivariate_normal(np.full(size, 0.3), covariance, count)

    found = model.fit_prior(answered(model, theta, rng).assign(x=x), "x")

    truth = np.vstack([np.full(size, 0.3), np.full(size, 0.6), covariance])
    estimates, errors = (found.regression.filter(like=s).to_numpy() for s in ("estimate_", "se_"))
    assert found.converged
    assert np.abs((estimates - truth) / errors).max() < 3.5
    assert estimates[2:].diagonal().mean() == pytest.approx(0.65, abs=0.12)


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
    model = ogive_model()
    with pytest.raises(shadowcat.InputError, match=message):
        model.fit_prior(papers_people(model, 100).assign(**extra), names)


SAVED = pd.DataFrame(
    [
        ["intercept", "", "", -0.2],
        ["slope", "Raven score", "", 0.4],
        ["level", "grade", "5", 0],
        ["level", "grade", "Adult", 0.5],
        ["variance", "", "", 0.36],
    ],
    columns=["term", "covariate", "level", "estimate"],
)


def test_a_saved_regression_travels_with_the_model(plane_fit):
    model, found = plane_fit
    model = model.with_settings({"ability.regression": found.regression})
    prior = shadowcat.Model.of(Sources.from_files(model.sources.files())).prior_for(
        {"age": 50, "site": "South"}
    )
    estimates = found.regression[["estimate_motor", "estimate_speech"]].to_numpy()
    assert prior.mean == pytest.approx(estimates[0] + 50 * estimates[1] + estimates[3])
    assert prior.covariance == pytest.approx(estimates[4:])


def test_the_command_saves_beside_the_model(run):
    model = ogive_model()
    for name, text in model.sources.files().items():
        Path(name).write_text(text)
    papers_people(model, 200).to_csv("past.csv", index=False)
    printed = run("fit-prior", ".", "past.csv", "--covariate", "Raven")
    setting = printed.splitlines()[-1].partition(": ")[2]
    assert setting == 'regression = "prior/regression.csv"'
    run("score", ".", "past.csv", "--set", f"ability.{setting}", "--out", "scores")
    assert len(pd.read_csv("scores/examinees.csv")) == 200


@pytest.mark.parametrize(
    ("covariates", "mean"),
    [
        ({"raven_score": 2, "grade": 5.0, "other": "x"}, 0.6),
        ({"Raven Score": "-1", "GRADE": " adult"}, -0.1),
        ({"raven_score": None, "grade": 5}, None),
        ({"raven_score": np.nan, "grade": 5}, None),
        ({"raven_score": 1}, None),
        ({}, None),
    ],
)
def test_a_session_begins_at_its_covariates_or_else_the_population(covariates, mean):
    session = ogive_model(ability={"regression": SAVED}).start(covariates=covariates)
    assert session.belief.theta.item() == pytest.approx(mean or 0, abs=1e-6)
    assert session.belief.estimate.se == pytest.approx(0.6 if mean else 1)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ({"raven_score": 1, "grade": "adlt"}, "write 'adult'"),
        ({"raven_scor": 1, "grade": 5}, "'raven_scor' is not known"),
        ({"raven_score": "high", "grade": 5}, "give a number"),
        ({"raven_score": [1], "grade": 5}, "give a number"),
        ({"raven_score": 999, "grade": 5}, "far outside"),
    ],
)
def test_wrong_covariates_are_refused(covariates, message):
    with pytest.raises(shadowcat.InputError, match=message):
        ogive_model(ability={"regression": SAVED}).start(covariates=covariates)


def test_covariates_that_do_nothing_are_pointed_out(caplog):
    people = pd.DataFrame({"examinee": ["x"], "true_theta": 0, "raven score": 1, "grade": 5})
    regressed = ogive_model(ability={"regression": SAVED})
    assert regressed.people(None, 1, people, None).prior(0).mean == pytest.approx(0.2)
    ogive_model().people(None, 1, people[["examinee", "true_theta"]], None)
    assert caplog.messages == []

    assert ogive_model().people(None, 1, people, None).prior(0) is None
    assert regressed.people(None, 1, people.drop(columns="grade"), None).prior(0) is None
    assert caplog.messages == [
        "Not used from the examinees DataFrame: raven score, grade."
        " Covariates need ability.regression.",
        "No column gives grade, so ability.regression gives no priors.",
    ]
    with pytest.raises(shadowcat.InputError, match=r"covariates need ability\.regression"):
        ogive_model().people(None, 1, people.drop(columns="true_theta"), None)


def test_a_fault_is_placed_in_the_table_that_holds_it():
    responses, examinees = pd.DataFrame({"true_theta": [0, None], "i0": 1}), {"prior_sd": [1, 1]}
    with pytest.raises(shadowcat.InputError, match="responses DataFrame, row 3: true_theta"):
        ogive_model().score(responses, examinees=pd.DataFrame(examinees))


def test_covariates_reach_the_score_only_when_asked():
    table = pd.DataFrame({"i4": 1, "raven score": [2, None, 2], "grade": 5})
    table["prior_mean"] = [None, None, -1]
    model = ogive_model(ability={"regression": SAVED})
    plain = ogive_model().score(table[["i4"]]).examinees["theta"]
    assert model.score(table).examinees["theta"].tolist() == plain.tolist()
    line = np.linspace(-8, 8, 2001)
    weights = stats.norm.pdf(line[:, None], [0.6, 0, -1], [0.6, 1, 1])
    weights *= model.pool.bank.probabilities(line[:, None])[1][:, [4]]
    own = model.with_settings({"ability.final_prior": "examinee"}).score(table).examinees
    assert own["theta"].tolist() == pytest.approx(line @ weights / weights.sum(axis=0))


def test_empirical_priors_shorten_tests_and_the_reported_error_keeps_the_rule():
    _, tested = example.study(250)
    saved = example.lengths(tested)["saved"].to_numpy()
    assert saved.mean() > 0
    assert saved[[0, -1]].mean() > saved[1:-1].mean()
    for examinees in tested.values():
        assert ((examinees["se"] <= 0.32) | (examinees["length"] == 60)).all()
    assert tested["steering only"]["length"].mean() > tested["empirical"]["length"].mean()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.replace("slope", "slop"), "row 3: the term 'slop'"),
        (lambda t: t.replace(0.4, np.nan), "row 3: an estimate is missing"),
        (lambda t: t.replace("Adult", "5.0"), "row 5: grade already"),
        (lambda t: t.replace(0.36, -1), "positive definite"),
        (lambda t: t[1:], "one intercept row"),
        (lambda t: t.drop(columns="estimate"), "no column estimate"),
    ],
)
def test_a_damaged_regression_is_explained(change, message):
    with pytest.raises(shadowcat.InputError, match=message):
        ogive_model(ability={"regression": change(SAVED)})
