"""Logistic, partial credit and graded items, by the sampler and at the mode."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import expit, logsumexp, ndtr, softmax

import shadowcat
from benchmarks.mixed_calibration import answers_to, bank_of, items_of
from shadowcat import calibrate
from shadowcat.calibration.item_priors import ItemPriors
from shadowcat.calibration.new_items import NewItems
from shadowcat.calibration.sample import Sample
from shadowcat.calibration.sampler import SamplerSettings, sample_items
from shadowcat.files.item_models import MODELS
from shadowcat.irt.families import FAMILIES, Family

PARAMETERS = ["a", "b", "b1", "b2", "b3", "c"]


def generated(models, count=10, people=500, seed=0, deviation=1):
    rng = np.random.default_rng(seed)
    items = items_of(rng, count, models)
    return items, answers_to(rng, items, rng.normal(0, deviation, people))


def textbook(model, a, steps, c, theta):
    """Scores × the shape of `theta` against the parameters. The steps are intercepts −ab."""
    logits = np.array([a * theta + step for step in steps])
    if model in ("PC", "GPC"):
        return softmax(np.concatenate([0 * logits[:1], logits.cumsum(axis=0)]), axis=0)
    reached = c + (1 - c) * (ndtr if model.endswith("PNO") else expit)(logits)
    return -np.diff(reached, axis=0, prepend=1, append=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_familys_parameter_gradients_match_finite_differences(family):
    steps = np.array([[1.2, 0.1, -0.7], [0.3, -0.2, -2]])[:, : 3 if family.polytomous else 1]
    guessing = not family.polytomous
    items = family(steps, np.array([0.2, 0.1]) * guessing, np.ones(2))
    z = np.linspace(-3, 3, 10).reshape(5, 2)
    numeric = Family.parameter_gradients(items, z, guessing)
    for found, expected in zip(items.parameter_gradients(z, guessing), numeric, strict=True):
        assert np.array(found) == pytest.approx(np.array(expected), abs=1e-6)


class NormalLogitGuessing(ItemPriors):
    def guessing_density(self, logits):
        return -2 * (logits + 1.4) ** 2, -4 * (logits + 1.4), np.full(logits.shape, 4.0)


@pytest.mark.parametrize(
    ("name", "priors"), [("irtQ", "none"), ("mirt", NormalLogitGuessing.flat(30))]
)
def test_the_mode_is_that_of_the_peers(peer, name, priors):
    folder = peer / "operations"
    items = pd.read_csv(folder / "calib_items.csv")
    rows = pd.read_csv(folder / "calib_answers.csv", dtype=str)["answers"].str.lstrip("r")
    cells = [[np.nan if cell == "." else int(cell) for cell in row] for row in rows]
    fixed = shadowcat.Model(items[items["anchor"] == 1], length=1)
    options = {"items": items[["id", "model"]], "method": "mode", "priors": priors}

    result = calibrate(pd.DataFrame(cells, columns=items["id"]), fixed=fixed, **options)

    expected = pd.read_csv(folder / "calib_estimates.csv").query("peer == @name")
    found = result.items.assign(b1=result.items["b1"].fillna(result.items["b"]))
    names = ["a", "b1", "b2", "b3", "c"]
    assert found[names].fillna(0).values == pytest.approx(
        expected[names].fillna(0).values, abs=1e-3
    )
    mean, variance, likelihood = pd.read_csv(folder / "calib_population.csv", index_col=0).loc[name]
    assert result.groups["mean"][0] == pytest.approx(mean, abs=1e-3)
    assert result.groups["sd"][0] ** 2 == pytest.approx(variance, abs=1e-3)
    assert result.summary["log_likelihood"] == pytest.approx(likelihood, abs=0.005)


def test_the_mode_and_its_errors_are_those_of_the_likelihood_written_out():
    """The last three items are anchors, so the mean and the deviation are estimated too."""
    items, answers = generated(["3PL", "2PNO", "GPC", "GR", "PC", "2PL"], 8, people=700)
    answers = answers.where(np.random.default_rng(0).random(answers.shape) < 0.9)
    fixed = shadowcat.Model(items[5:], length=1)
    result = calibrate(answers, items=items, fixed=fixed, method="mode", priors="none")
    table = pd.concat([result.items, items[5:]], ignore_index=True)[PARAMETERS].to_numpy()
    errors = result.items[[f"se_{name}" for name in PARAMETERS]].to_numpy()
    free = np.nonzero(errors > 0)
    scores = np.nan_to_num(answers.to_numpy(), nan=-1).astype(int)
    nodes, weights = np.polynomial.hermite_e.hermegauss(35)

    def log_posterior(point):
        rows = table.copy()
        rows[free] = point[:-2]
        total = np.log(weights / weights.sum())
        for model, (a, *b, c), given in zip(items["model"], rows, scores.T, strict=True):
            steps = [-a * step for step in b if not np.isnan(step)]
            curves = textbook(model, a, steps, np.nan_to_num(c), point[-2] + point[-1] * nodes)
            total = total + np.vstack([np.log(curves + 1e-300), 0 * nodes])[given]
        return (
            logsumexp(total, axis=1).sum() + 4 * np.log(rows[0, -1]) + 16 * np.log1p(-rows[0, -1])
        )

    point = np.append(table[free], result.groups[["mean", "sd"]])
    errors = np.append(errors[free], result.groups[["se_mean", "se_sd"]])
    nudges = np.diag(errors) / 1000
    at_mode = log_posterior(point)
    above, below = (np.array([log_posterior(point + n) for n in s]) for s in (nudges, -nudges))
    assert np.abs(above - below).max() * 500 < 0.02
    both = np.zeros(nudges.shape)
    for row, column in zip(*np.triu_indices(len(point)), strict=True):
        nudge = nudges[row] + nudges[column]
        both[row, column] = both[column, row] = log_posterior(point + nudge)
    curvature = (above + above[:, None] - both - at_mode) * 1e6
    assert np.sqrt(np.linalg.inv(curvature).diagonal()) == pytest.approx(1, abs=0.02)


def test_errors_of_very_many_items_leave_out_only_what_the_other_items_add(monkeypatch):
    items, answers = generated(["2PL", "GR"], 20)
    options = {"model": "GR", "fixed": shadowcat.Model(items[:16], length=1), "method": "mode"}
    joint = calibrate(answers, **options).items["se_a"]
    monkeypatch.setattr("shadowcat.calibration.information.MOST_JOINT", 0)
    assert (calibrate(answers, **options).items["se_a"] / joint).between(0.85, 1).all()


def test_the_sampler_matches_importance_sampling_for_a_mixture():
    """Few answers leave the posterior near the prior, whose draws can be weighted."""
    rng = np.random.default_rng(0)
    names, tops, size = ["GR", "GPC", "3PL"], np.array([2, 2, 1]), 30_000
    scores = np.array([[0, 1, 1], [2, 2, 1], [1, 0, 0], [2, 1, 1], [0, 0, 0]])
    priors = ItemPriors.alike(3, (0.8, 0.5), 0.6)
    theta, volumes = np.polynomial.hermite_e.hermegauss(21)
    values, mass = [], volumes[:, None]
    for name, top, given in zip(names, tops, scores.T, strict=True):
        a = 1.702 * stats.truncnorm.rvs(-1.6, np.inf, 0.8, 0.5, size, random_state=rng)
        steps = 1.702 * 0.6 * (rng.normal(size=size) + (top > 1) * rng.normal(size=(top, size)))
        steps = -np.sort(-steps, axis=0) if name == "GR" else steps
        c = rng.beta(*(shape[0] for shape in priors.beta), size) if name == "3PL" else 0
        mass = mass * textbook(name, a, steps, c, theta[:, None])[given]
        values += [a, *steps, *[c] * (name == "3PL")]
    weights = mass.sum(axis=1).prod(axis=0)
    mean = np.average(values, axis=1, weights=weights)
    deviation = np.sqrt(np.average((values - mean[:, None]) ** 2, axis=1, weights=weights))

    new = NewItems.of([MODELS[name] for name in names], tops, priors)
    sample = Sample(sparse.csr_array(scores + 1), np.zeros(5, int))
    draws = sample_items(sample, new, SamplerSettings(32, 250, 50), seed=1).items
    draws = draws[:, :, new.estimated]

    assert np.abs((draws.mean(axis=(0, 1)) - mean) / deviation).max() < 0.1
    assert draws.std(axis=(0, 1)) == pytest.approx(deviation, rel=0.08)


@pytest.mark.parametrize("method", ["sampler", "mode"])
def test_every_model_is_recovered_in_one_run_and_loads_as_written(run, method):
    models = ["1PL", "2PL", "3PL", "PC", "GPC", "GR", "2PNO"]
    items, answers = generated(models, 14, people=700, deviation=1.6)
    answers.to_csv("answers.csv", index=False)
    items[["id", "model"]].assign(area="algebra").to_csv("items.csv", index=False)
    quick = ["--draws=60", "--warmup=40", "--chains=2", "--seed=1"]

    run("calibrate", "answers.csv", "--items=items.csv", f"--method={method}", *quick, "--out=pool")

    found = pd.read_csv("pool/items.csv")
    errors = found[[f"se_{name}" for name in PARAMETERS]].replace(0, np.nan).to_numpy()
    z = ((found[PARAMETERS] - items[PARAMETERS]) / errors).stack().dropna()
    assert z.abs().max() < 4
    assert 0.4 < np.sqrt((z**2).mean()) < 1.6
    model = shadowcat.load("pool")
    assert model.population.deviations == pytest.approx(1.6, abs=0.15)  # Rasch items set the unit
    assert set(model.pool.attributes["AREA"].cells) == {"algebra"}
    theta = np.array([[-1.0], [1.0]])
    expected = bank_of(items).probabilities(theta)
    assert np.abs(model.pool.bank.probabilities(theta) - expected).mean() < 0.02


def test_many_new_items_do_not_shrink_the_samplers_scale():
    rng = np.random.default_rng(0)
    items = items_of(rng, 64, ["2PL"])
    answers = answers_to(rng, items, rng.normal(size=300))
    options = {"model": "2PL", "fixed": shadowcat.Model(items[:4], length=1)}
    mode = calibrate(answers, method="mode", **options)
    drawn = calibrate(answers, chains=2, draws=150, warmup=150, seed=1, **options)
    assert (drawn.items["a"] / mode.items["a"]).mean() == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["2PNO", "GPC"]),
        ({"model": "rasch"}, ["1PL", "PC"]),
        ({"model": "GR"}, ["2PL", "GR"]),
        ({"model": "gr, 3pl"}, ["3PL", "GR"]),
        ({"model": "3PL", "items": pd.DataFrame({"id": ["I1"], "model": "GR"})}, ["3PL", "GR"]),
    ],
)
def test_each_column_gets_a_model_that_suits_it(options, expected):
    _, answers = generated(["2PL", "GR"], 4, people=100)
    assert calibrate(answers, method="mode", **options).items["model"][:2].tolist() == expected


@pytest.mark.parametrize("model", ["GR", "3PL,GPC"])
@pytest.mark.parametrize("method", ["sampler", "mode"])
def test_awkward_items_are_flagged_and_still_make_a_pool(model, method):
    _, answers = generated(["GR", "2PL"], 8, people=300)
    odd = {
        "gap": answers["I0"].replace(1, 2),
        "short": answers["I2"].clip(upper=2),
        "top": 3,
        "easy": 1,
        "reversed": 3 - answers["I4"],
        "lonely": answers["I6"].where(answers.index == answers["I6"].argmax()),
    }
    answers = answers.drop(columns=["I0", "I2", "I4"]).assign(**odd)
    listed = pd.DataFrame({"id": ["short", "misspelt"], "max_score": 3})
    quick = {"chains": 2, "draws": 20, "warmup": 30, "seed": 1}

    result = calibrate(answers, model=model, items=listed, method=method, **quick)

    flags = dict(zip(result.items["id"], result.items["flag"], strict=True))
    expected = ["rare score", "rare score", "all right", "all right", "miskeyed", "few answers"]
    assert all(flag in flags[name] for name, flag in zip(odd, expected, strict=True))
    assert result.converged or method == "sampler"
    assert result.summary["unanswered_items"] == ["misspelt"]
    pool = shadowcat.Model(result.items, length=1).pool
    assert pool.bank.top_scores[pool.positions(odd)].tolist() == [3, 3, 3, 1, 3, 3]
    assert pool.positions(["reversed"]) in pool.negative


def test_items_whose_difficulty_is_hardly_known_are_flagged():
    rng = np.random.default_rng(0)
    slopes, places = np.repeat([1, 0.5], 12), np.append(np.linspace(-1, 1, 12), np.full(12, 5))
    right = slopes * (rng.normal(size=(800, 1)) - places) + rng.logistic(size=(800, 24)) > 0
    answers = pd.DataFrame(right.astype(float)).add_prefix("Q")
    answers.iloc[200:, 12:] = np.nan
    items = calibrate(answers, model="2PL", method="mode").items
    assert items["flag"].str.contains("imprecise|weak").equals(items["se_b"] > 1)
    assert items["flag"].eq("imprecise").sum() >= 3
    assert "-0.0," not in items.to_csv()


def test_scores_from_1_and_a_scaling_constant_change_only_the_notation(run):
    _, answers = generated(["GR", "2PL"], 6, people=200)
    (answers + 1).to_csv("answers.csv", index=False)
    plain = calibrate(answers, model="GR", method="mode").items
    with pytest.raises(shadowcat.InputError, match="add --lowest-score 1"):
        calibrate("answers.csv", model="GR")

    options = ["--model=GR", "--method=mode", "--lowest-score=1", "--scaling=1.7"]
    run("calibrate", "answers.csv", *options, "--out=pool")

    assert pd.read_csv("pool/items.csv")["a"].values == pytest.approx(plain["a"] / 1.7, abs=1e-5)
    model = shadowcat.load("pool")
    assert model.pool.bank.slopes == pytest.approx(bank_of(plain).slopes, abs=1e-5)
    assert model.settings.scoring.lowest_score == 1


@pytest.mark.parametrize(("skipped", "meaning"), [("wrong", 0), ("ignore", np.nan)])
def test_a_skip_counts_as_it_does_in_scoring(skipped, meaning):
    items, answers = generated(["2PL", "GR"], 8, people=150)
    skips = np.random.default_rng(0).random(answers.shape) < 0.2
    marked = answers.astype(object).mask(skips, "skipped").assign(age=np.arange(150))
    plain = answers.mask(skips, meaning).assign(age=np.arange(150))
    marked.iloc[0, :2] = ["not-reached", "pending"]
    plain.iloc[0, :2] = np.nan
    fixed = shadowcat.Model(items[:4], length=1, scoring={"skipped": skipped})
    options = {"model": "GR", "fixed": fixed, "ignore": "age", "method": "mode"}
    pd.testing.assert_frame_equal(*(calibrate(t, **options).items for t in (marked, plain)))
    model = shadowcat.Model(items, length=1, scoring={"skipped": skipped})
    fits = [model.fit_prior(table, "age").summary for table in (marked, plain)]
    assert fits[0] == fits[1]


def test_an_earlier_calibration_of_polytomous_items_is_the_prior_of_the_next():
    items, answers = generated(["GR", "GPC", "2PL"], 9, people=1200)
    options = {"items": items[["id", "model"]], "method": "mode", "scaling": 1.7}
    first = calibrate(answers[:600], **options).items
    both = calibrate(answers[600:], priors=first, **options).items
    together = calibrate(answers, **options).items
    for name in ("a", "b1", "b3"):
        error = together[f"se_{name}"]
        assert (np.abs(both[name] - together[name]) / error).max() < 0.7
        assert (both[f"se_{name}"] / error).mean() == pytest.approx(1, abs=0.12)


def test_the_list_of_items_may_come_from_a_european_spreadsheet_or_from_mirt(tmp_path):
    (tmp_path / "items.csv").write_text("item;itemtype;weight\nI0;graded;1,5\nI1;Rasch;2,25\n")
    answers = generated(["GR", "2PL"], 4, people=100)[1]
    items = calibrate(answers, items=tmp_path / "items.csv", method="mode").items
    assert items["model"].tolist() == ["GR", "1PL", "GPC", "2PNO"]
    assert items["weight"].tolist() == ["1.5", "2.25", "", ""]


def test_the_folder_is_a_model_despite_a_miskeyed_item_and_attributes_named_like_parameters(run):
    answers = generated(["2PL"], 6)[1]
    looks = {"difficulty": "3", "location": "Ohio", "b_2019": "1.5"}
    items = pd.DataFrame({"id": answers.columns, "slope": 9.5, **looks})
    result = calibrate(answers.assign(I0=1 - answers["I0"]), items=items, method="mode")
    shadowcat.save(result, "out")
    model = shadowcat.load("out")
    assert model.settings.length == (5, 5)
    assert {name: model.pool.attributes[name.upper()].cells[0] for name in looks} == looks
    assert model.pool.bank.slopes == pytest.approx(result.bank.slopes, abs=1e-5)


def test_a_max_score_in_the_coding_from_1_is_refused_and_adds_no_score():
    answers = generated(["GR"], 3, people=200)[1] + 1
    items = pd.DataFrame({"id": answers.columns, "max_score": answers.max()})
    with pytest.raises(shadowcat.InputError, match="max_score, which counts from 0"):
        calibrate(answers, items=items, lowest_score=1)
    items["max_score"] -= 1
    result = calibrate(answers, items=items, lowest_score=1, method="mode")
    assert result.bank.top_scores.tolist() == items["max_score"].tolist()


def test_the_mode_places_linked_groups_and_notices_misfit():
    rng = np.random.default_rng(0)
    items = items_of(rng, 20)
    theta = np.append(rng.normal(size=700), rng.normal(1, 1.4, 700))
    answers = answers_to(rng, items, theta)
    answers.iloc[:700, 15:] = answers.iloc[700:, :5] = np.nan
    hump = rng.random(1400) < np.where(np.abs(theta - 0.5) < 1, 0.8, 0.3)
    answers = answers.assign(hump=hump * 1, grade=np.arange(1400) // 700)
    result = calibrate(answers, items=items, group="grade", method="mode")
    _, _, mean, deviation, *errors = result.groups.iloc[1]
    assert (np.abs([mean - 1, deviation - 1.4]) < 3 * np.array(errors)).all()
    assert result.items["id"][result.marks["misfit"]].tolist() == ["hump"]


def test_too_many_steps_to_keep_their_draws_are_refused():
    with pytest.raises(shadowcat.InputError, match="300 draws would fill memory"):
        SamplerSettings().rounds(items=20_000, parameters=11)


def listed(**columns):
    return {"items": pd.DataFrame({"id": ["I0"], **columns})}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "2PL,3PL"}, "one for right-or-wrong items, one for the others"),
        ({"model": "RSM"}, "cannot be calibrated"),
        ({"method": "em"}, "sampler or mode"),
        ({"priors": "none"}, "add --method mode"),
        ({"scaling": 17}, "scaling constant is 17"),
        ({"lowest_score": 2}, "give 0 or 1"),
        (listed(model="2PL"), "on I0 .* is not one of 0 to 1"),
        (listed(max_score=2), "the score 3 on I0"),
        (listed(max_score=0.5), "row 2: max_score is 0.5"),
        (listed(model="3PL", max_score=3), "row 2: the 3PL item I0 has scores up to 3"),
        (listed(model="nominal"), "row 2: the model 'nominal'"),
        (listed(id=["X"]), "name none of these items"),
        ({"priors": generated(["GR"])[0].assign(se_a=0.1)}, "row 2: the prior is of another model"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(shadowcat.InputError, match=message):
        calibrate(generated(["GR"], 3, people=50)[1], **options)
