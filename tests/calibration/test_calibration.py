"""The Gibbs sampler and `shadowcat calibrate`, on generated data."""

import json
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, sparse, stats
from scipy.special import ndtr

import shadowcat
from benchmarks import calibration as benchmark
from shadowcat.calibration.diagnostics import diagnose
from shadowcat.calibration.item_priors import ItemPriors
from shadowcat.calibration.sample import Sample
from shadowcat.calibration.sampler import SamplerSettings, sample_items
from shadowcat.model.calibrate import calibrate
from tests.support.paths import MODELS

QUICK = {"draws": 100, "warmup": 60, "seed": 1}
OPTIONS = [f"--{key}={value}" for key, value in QUICK.items()]


def answers(rng, theta, a, b, c=0.0, prefix="N"):
    right = rng.random((len(theta), len(a))) < c + (1 - c) * ndtr(a * (theta[:, None] - b))
    return pd.DataFrame(right.astype(float)).add_prefix(prefix)


def small(people=200, items=6):
    rng = np.random.default_rng(0)
    return answers(rng, rng.normal(size=people), np.ones(items), np.linspace(-1, 1, items))


def assert_recovers(items, **truth):
    z = np.concatenate([(items[key] - value) / items[f"se_{key}"] for key, value in truth.items()])
    assert np.abs(z).max() < 4
    assert 0.4 < np.sqrt(np.mean(z**2)) < 1.6


@pytest.mark.parametrize("guessing", [False, True])
def test_true_parameters_rank_uniformly_among_the_draws(guessing):
    ranks = benchmark.truth_ranks(12, guessing, items=12, people=40)
    for parameter in ranks[:, :-1].T:
        assert benchmark.uniformity(parameter) > 0.005


def test_the_rank_check_notices_a_wrong_posterior():
    wrong = ItemPriors.alike(12, (1.3, 0.5), 1)
    ranks = benchmark.truth_ranks(6, False, items=12, people=40, assumed=wrong)
    assert benchmark.uniformity(ranks[:, :-1, 0]) < 0.005


@pytest.mark.parametrize("guessing", [False, True])
def test_posterior_matches_importance_sampling(guessing):
    """Few answers leave the posterior skewed and near the prior, whose draws can be weighted."""
    rng, size = np.random.default_rng(3), (40_000, 3)
    scores = np.array([[1, 1, 2], [2, 2, 2], [1, 0, 1], [2, 1, 2], [2, 2, 0], [1, 1, 1]])
    prior = ItemPriors.alike(3, (0.8, 0.8), 1)
    a, d = stats.truncnorm.rvs(-1, np.inf, 0.8, 0.8, size, random_state=rng), rng.normal(size=size)
    c = rng.beta(*prior.beta, size) * guessing
    theta, volumes = np.polynomial.hermite_e.hermegauss(31)
    right = c + (1 - c) * ndtr(a * theta[:, None, None] + d)
    weights = np.ones(size[0])
    for row in scores:
        weights *= volumes @ (right[..., row == 2].prod(-1) * (1 - right[..., row == 1]).prod(-1))
    values = np.stack([a, d, c][: 2 + guessing], axis=-1)
    mean = np.average(values, axis=0, weights=weights)
    deviation = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))

    sample = Sample(sparse.csr_array(scores), np.zeros(6, int))
    draws = sample_items(
        sample, benchmark.ogives(prior, guessing), SamplerSettings(32, 400, 60), seed=1
    ).items

    assert np.abs((draws.mean(axis=(0, 1)) - mean) / deviation).max() < 0.08
    assert draws.std(axis=(0, 1)) == pytest.approx(deviation, rel=0.06)


def test_posterior_agrees_with_mcmcpack():
    probe = ["Rscript", "--default-packages=NULL", "-e", "find.package('MCMCpack')"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("R's MCMCpack is not installed")
    data = benchmark.complete_answers(150, 8)
    theirs, _ = benchmark.mcmcirt1d(data, 500, 10_000)
    z, spread = benchmark.gaps(benchmark.ours(data, 400)[0], theirs)
    assert np.abs(z).max() < 3.5
    assert np.median(spread) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("correlation", [-0.3, 0.0, 0.8])
def test_effective_size_of_an_autoregression(correlation):
    noise = np.random.default_rng(0).normal(size=(3000, 4, 6))
    found = diagnose(signal.lfilter([1], [1, -correlation], noise, axis=0))
    expected = 12_000 * (1 - correlation) / (1 + correlation)
    assert found.effective.mean() == pytest.approx(expected, rel=0.1)
    assert found.converged.all()


def test_rhat_sees_chains_that_differ_or_drift_or_stick():
    draws = np.random.default_rng(0).normal(size=(1000, 4, 5))
    draws[:, 0, 1] += 1.5
    draws[:, 0, 2] *= 5
    draws[:, :, 3] += np.linspace(0, 3, 1000)[:, None]
    draws[:, :, 4] = 1
    assert (diagnose(draws).rhat > 1.05).tolist() == [False, True, True, True, True]


def test_diagnostics_stand_where_their_parameters_do():
    draws = np.random.default_rng(0).normal(size=(300, 4, 3, 2))
    draws[:, 0, 1, 0] += 2
    assert np.argwhere(~diagnose(draws).converged).tolist() == [[1, 0]]


def test_the_pool_loads_as_written_and_recovers_the_items(run):
    rng = np.random.default_rng(1)
    a, b = rng.uniform(0.5, 1.6, 15), rng.normal(size=15)
    answers(rng, rng.normal(size=800), a, b).to_csv("pretest.csv", index=False)

    assert "not converged" not in run("calibrate", "pretest.csv", "--seed", 1, "--out", "pool")

    items = pd.read_csv("pool/items.csv")
    assert_recovers(items, a=a, b=b)
    assert json.loads(Path("pool/summary.json").read_text())["converged"]
    loaded = shadowcat.load("pool").pool.bank.probabilities(np.array([0.5]))[1]
    assert loaded == pytest.approx(ndtr(items["a"] * (0.5 - items["b"])).to_numpy())


def test_three_parameters_are_recovered():
    rng = np.random.default_rng(2)
    a, b, c = rng.uniform(0.8, 1.6, 20), rng.normal(size=20), rng.uniform(0.1, 0.3, 20)
    data = answers(rng, rng.normal(size=1000), a, b, c)
    items = calibrate(data, model="3pno", draws=200, warmup=100, seed=1).items
    assert_recovers(items, a=a, b=b, c=c)
    assert shadowcat.Model(items, length=5).pool.bank.lower == pytest.approx(items["c"].to_numpy())


def test_wide_and_long_tables_and_any_workers_give_one_result(monkeypatch):
    wide = small(1500).mask(np.random.default_rng(0).random((1500, 6)) < [0] + [0.3] * 5)
    long = wide.rename_axis("examinee").melt(
        ignore_index=False, var_name="item", value_name="score"
    )
    options = {"draws": 10, "warmup": 10, "seed": 1}
    expected = calibrate(wide, workers=1, **options).items
    monkeypatch.setattr("shadowcat.calibration.sampler.FEWEST_ANSWERS_FOR_THREADS", 0)
    pd.testing.assert_frame_equal(calibrate(long, workers=2, **options).items, expected)


def test_linked_groups_of_different_ability_share_the_first_scale():
    rng = np.random.default_rng(4)
    a, b = rng.uniform(0.6, 1.4, 24), np.linspace(-1.2, 2, 24)
    theta = np.append(rng.normal(size=600), rng.normal(1, 1.3, 600))
    data = answers(rng, theta, a, b)
    data.iloc[:600, 16:] = data.iloc[600:, :8] = np.nan
    result = calibrate(data.assign(Grade=[5] * 600 + [6] * 600), group="grade", **QUICK)
    assert_recovers(result.items, a=a, b=b)
    assert result.groups[["mean", "sd"]].to_numpy() == pytest.approx(
        np.array([[0, 1], [1, 1.3]]), abs=0.2
    )


def test_odd_items_are_flagged_and_the_pool_still_loads(run):
    rng = np.random.default_rng(5)
    theta = rng.normal(size=1000)
    data = answers(rng, theta, np.ones(15), np.linspace(-1.5, 1.5, 15))
    hump = np.where(np.abs(theta - 0.5) < 1, 0.9, 0.15)
    odd = {"easy": 1, "hard": 0, "miskeyed": (theta < 0) * 1, "hump": (rng.random(1000) < hump) * 1}
    data.assign(**odd, blank=np.nan).to_csv("odd.csv", index=False)

    printed = run("calibrate", "odd.csv", *OPTIONS, "--out", "pool")

    flags = pd.read_csv("pool/items.csv", index_col="id")["flag"].fillna("")
    expected = {"easy": "all right", "hard": "all wrong", "miskeyed": "miskeyed", "hump": "misfit"}
    assert all(flag in flags[item] for item, flag in expected.items())
    assert set(flags[:15]) <= {"", "not converged"}
    assert "nobody answered them: blank" in printed
    assert "The chains have not converged" in printed
    assert len(shadowcat.load("pool").pool) == 19


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (50, 10)])
def test_new_items_land_on_the_scale_of_fixed_items_of_any_model(origin, unit):
    rng = np.random.default_rng(6)
    pool = pd.DataFrame({"id": [f"old-{at}" for at in range(12)], "a": 1.4 / unit})
    pool["model"] = ["3PL", "GPC", "GR", "2PNO"] * 3
    places, steps = origin + unit * rng.normal(size=12), pool["model"].str.startswith("G")
    pool["b"], pool["c"] = np.where(steps, np.nan, places), np.where(pool["model"] == "3PL", 0.2, 0)
    pool["b1"], pool["b2"] = (np.where(steps, places + unit * k, np.nan) for k in (0, 1))
    ability = {"prior_mean": origin, "prior_covariance": unit**2}
    model = shadowcat.Model(pool, length=5, ability=ability)
    theta = origin + unit * rng.normal(0.8, 0.7, 1000)
    a, b = rng.uniform(0.6, 1.4, 8) / unit, origin + unit * rng.normal(0.5, 0.6, 8)
    old = model.pool.bank.draw_scores(theta[:, None], rng.random((1000, 12)))
    data = answers(rng, theta, a, b).join(
        pd.DataFrame(old, columns=pool["id"].str.replace("-", "."))
    )

    result = calibrate(data, fixed=model, **QUICK)

    assert_recovers(result.items, a=a, b=b)
    assert result.groups["mean"][0] == pytest.approx(origin + 0.8 * unit, abs=0.1 * unit)
    assert result.groups["sd"][0] == pytest.approx(0.7 * unit, abs=0.1 * unit)


def test_a_calibration_is_the_prior_of_the_next():
    data = small(800, 10)
    first = calibrate(data[:400], **QUICK).items
    both, together = (calibrate(data[400:], priors=first, **QUICK), calibrate(data, **QUICK))
    for letter in "ab":
        error = together.items[f"se_{letter}"]
        assert (np.abs(both.items[letter] - together.items[letter]) < 0.7 * error).all()
        assert (both.items[f"se_{letter}"] / error).mean() == pytest.approx(1, abs=0.12)


def test_memory_follows_the_answers_and_not_people_times_items():
    rng, people, items = np.random.default_rng(0), 10_000, 5000
    columns = (rng.integers(items, size=(people, 1)) + np.arange(5) * 7) % items
    cells = np.arange(people).repeat(5), columns.ravel()
    scores = sparse.csr_array((rng.integers(1, 3, 5 * people, dtype=np.int8), cells))
    tracemalloc.start()
    sample = Sample(scores, np.zeros(people, int))
    sample_items(
        sample, benchmark.ogives(ItemPriors.alike(items), False), SamplerSettings(1, 10, 10), seed=1
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * people * items


def apart():
    data = small()
    data.iloc[:100, 3:] = data.iloc[100:, :3] = np.nan
    return data


def test_unlinked_forms_are_pointed_out():
    assert calibrate(apart(), draws=10, warmup=10).summary["unlinked_sets"] == 2


PRIOR = {"id": ["N0"], "model": "2PNO", "a": 1, "b": 0, "se_a": 0.1, "se_b": 0.1}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (small().assign(age=30), {}, "(?s)row 2: the score 30 on age.*--ignore age"),
        (small().assign(N2=[0, 1, 7] + [0] * 197), {}, "row 4: the score 7 on N2 is not"),
        (small() + 1, {}, "add --lowest-score 1"),
        (small().assign(name="Ann"), {}, "(?s)name holds text such as 'Ann'.*--ignore name"),
        (small()[["N0", "N1"]], {}, "under 3 items"),
        (small() * np.nan, {}, "no responses"),
        (small(), {"model": "4PL"}, "ask for one of 1PL, 2PL"),
        (small(), {"chains": 0}, "chains is 0"),
        (small(), {"draws": 10**6, "chains": 32}, "fill memory"),
        (small(), {"group": "form"}, "no column form"),
        (small().assign(form=[None] + ["A"] * 199), {"group": "form"}, "row 2: form is missing"),
        (apart().assign(form=[1] * 100 + [2] * 100), {"group": "form"}, "link N3, N4, N5"),
        (small(), {"fixed": MODELS / "science"}, "to the fixed pool"),
        (small().assign(SCI0001=2), {"fixed": MODELS / "science"}, "row 2: the score 2 on SCI0001"),
        (small(), {"priors": pd.DataFrame(PRIOR | {"id": ["X"]})}, "no new item has a prior"),
        (small(), {"priors": pd.DataFrame(PRIOR | {"se_b": 0})}, "no spread"),
        (small(), {"priors": pd.DataFrame(PRIOR | {"b": 500})}, "far from the scale"),
    ],
)
def test_bad_input_is_explained(data, options, message):
    with pytest.raises(shadowcat.InputError, match=message):
        calibrate(data, **options)


def test_field_test_items_come_back_from_a_simulations_steps():
    rng = np.random.default_rng(7)
    pool = pd.DataFrame({"a": rng.uniform(0.6, 1.3, 60), "b": rng.normal(size=60), "c": 0.15})
    new = pd.DataFrame(
        {"id": list("UVWXYZ"), "model": "2PNO", "a": 1.0, "b": np.linspace(-1, 1, 6)}
    )
    model = shadowcat.Model(
        pool, length=10, pool={"scaling": 1.7}, field_test={"items": new, "count": 4}
    )

    found = calibrate(model.simulate(500, seed=1, workers=1).steps, fixed=model, **QUICK).items

    found = found.set_index("id").loc[new["id"]].reset_index()
    assert_recovers(found, a=new["a"], b=new["b"])
    ogive, logistic = (
        shadowcat.Model(items, length=1, pool={"scaling": 1.7}).pool.bank.probabilities(np.ones(1))
        for items in (found, found.assign(model="2PL", a=found["logistic_a"]))
    )
    assert logistic == pytest.approx(ogive, abs=0.01)


def test_a_retake_counts_as_another_person():
    long = (
        small().rename_axis("session").melt(ignore_index=False, var_name="item", value_name="score")
    )
    steps = long.assign(examinee=long.index // 2)
    assert calibrate(steps, draws=10, warmup=10).summary["examinees"] == 200
