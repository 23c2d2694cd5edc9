"""Estimates over all that the reader accepts, against plain sums and searches in logarithms."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import log_expit, log_ndtr, log_softmax, logsumexp, softmax

import shadowcat as sc
from shadowcat.adaptive.criteria import CRITERIA
from shadowcat.irt.belief import Scorer
from shadowcat.irt.curves import CurveCache
from shadowcat.irt.settings import AbilitySettings
from tests.support.scoring import estimate, pool_of

MODELS = ["2PL", "3PL", "4PL", "2PNO", "3PNO", "GR", "GPC"]


def log_curves(item, z):
    """Scores × abilities, from the textbook formulas. `item["d"]` holds the steps' intercepts."""
    x = z + np.reshape(item["d"], (-1, 1))
    if item["model"] == "GPC":
        return log_softmax(np.vstack([0 * z, x.cumsum(axis=0)]), axis=0)
    if item["model"] == "GR":
        gaps = np.log(-np.expm1(np.diff(item["d"])))[:, None]
        middle = log_expit(x[:-1]) + log_expit(-x[1:]) + gaps
        return np.vstack([log_expit(-x[0]), middle, log_expit(x[-1])])
    link = log_ndtr if "NO" in item["model"] else log_expit
    with np.errstate(divide="ignore"):
        floors = np.log([[1 - item["u"]], [item["c"]]])
    return np.logaddexp(floors, np.log(item["u"] - item["c"]) + link(np.vstack([-x, x])))


class Case:
    """Random items, of which about half are extreme, any scores, and a prior."""

    def __init__(self, seed, dimensions=1, models=MODELS):
        self.rng = rng = np.random.default_rng([seed, dimensions])
        self.items = [self._item(dimensions, models) for _ in range(rng.integers(1, 8))]
        self.scores = [rng.integers(len(item["d"]) + 1) for item in self.items]
        deviation = 10 ** rng.uniform(-3.7, 3.7) if rng.random() < 0.4 else 1.0
        mean = rng.normal(size=dimensions) * rng.choice([0, 1, 1, 300])
        self.prior = sc.Prior(mean, deviation**2 * (0.4 + 0.6 * np.eye(dimensions)))
        self.pool = pool_of(pd.DataFrame([item["row"] for item in self.items]))

    def _item(self, dimensions, models):
        rng, model = self.rng, self.rng.choice(models)
        size = rng.choice(
            [rng.uniform(0.5, 2.5), 1000, 10 ** rng.uniform(-3, 3)], p=[0.5, 0.2, 0.3]
        )
        steps = rng.integers(2, 7) if model in ("GR", "GPC") else 1
        b = rng.uniform(-1, 1, steps) * rng.choice([2, 2, 2, 30, 1000])
        b = np.sort(b) if model == "GR" else b
        c = rng.choice([0.2, 0.2, 1e-9]) if model[0] in "34" else 0
        item = {"model": model, "c": c, "u": 0.9 if model == "4PL" else 1}
        if dimensions == 1:
            a, d, row = np.array([size]), -size * b, {"a": size}
            row |= {f"b{k + 1}": value for k, value in enumerate(b)}
        else:
            a, d = size * rng.uniform(-0.3, 1, dimensions), -size * b
            d *= min(1, 1000 / np.abs(d).sum() * 0.999)
            row = {f"a{k + 1}": value for k, value in enumerate(a)}
            written = d.cumsum() if model == "GPC" else d
            row |= {f"d{k + 1}": value for k, value in enumerate(written)}
            row |= {"d0": 0} if model == "GPC" else {}
        return item | {"a": a, "d": d, "row": item | row}

    def estimate(self, method):
        return estimate(self.pool, range(len(self.items)), self.scores, method, self.prior)

    def log_likelihood(self, theta):
        theta = np.reshape(theta, (-1, len(self.prior.mean)))
        pairs = zip(self.items, self.scores, strict=True)
        return sum(log_curves(item, theta @ item["a"])[score] for item, score in pairs)

    def log_posterior(self, theta):
        centred = np.reshape(theta, (-1, len(self.prior.mean))) - self.prior.mean
        squares = (np.linalg.solve(self.prior.covariance, centred.T) * centred.T).sum(axis=0)
        return self.log_likelihood(theta) - squares / 2

    def log_information(self, line):
        """By differences of the curves' logarithms."""
        terms = []
        for item in self.items:
            z, a = line * item["a"].item(), item["a"].item()
            slopes = (log_curves(item, z + 1e-4) - log_curves(item, z - 1e-4)) / 2e-4
            with np.errstate(divide="ignore"):
                terms.extend(log_curves(item, z) + 2 * np.log(a * np.abs(slopes)))
        return logsumexp(terms, axis=0)

    def line(self, heights, count=400):
        """Dense near the prior's mean, every step of every item, and the highest point."""
        offsets = np.sinh(np.linspace(-30, 30, 2 * count + 1)) * 1e-6
        centres = [-d / item["a"].item() for item in self.items for d in item["d"]]
        line = np.unique(np.add.outer([self.prior.mean.item(), *centres], offsets))
        for _ in range(4):
            line = np.union1d(line, line[heights(line).argmax()] + offsets)
        return line


def moments(points, log_weights):
    weights = softmax(log_weights)
    return weights @ points, np.sqrt(weights @ (points - weights @ points) ** 2)


def integrated(line, heights):
    """Simpson's rule between each two points."""
    middles, logs = (line[1:] + line[:-1]) / 2, np.log(np.diff(line))
    points = np.concatenate([line[:-1], middles, line[1:]])
    return moments(points, heights(points) + np.concatenate([logs, logs + np.log(4), logs]))


def slack(height):
    """What rounding can do to a logarithm of this size."""
    return 1e-6 + 1e-14 * abs(height)


@pytest.mark.parametrize(
    ("a", "b", "scores"), [([1.5, 1.5], [999, 0], [1, 1]), ([1000] * 3, [-1, 1, 1.5], [0, 1, 1])]
)
def test_an_all_but_impossible_answer_keeps_its_weight(a, b, scores):
    line, ids = np.linspace(-8, 8, 160_001), [f"Q{at}" for at in range(len(a))]
    logits = np.where(scores, 1, -1) * a * (line[:, None] - b)
    model = sc.Model(pd.DataFrame({"id": ids, "a": a, "b": b}), length=1)
    scored = model.score(pd.DataFrame([scores], columns=ids).assign(examinee="e")).examinees
    expected = moments(line, log_expit(logits).sum(axis=1) - line**2 / 2)
    assert (scored.theta[0], scored.se[0]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_eap_and_map_on_a_line(seed):
    case = Case(seed)
    line = case.line(case.log_posterior)
    mean, deviation = integrated(line, case.log_posterior)
    top = case.log_posterior(line).max()

    eap, mode = case.estimate("eap"), case.estimate("map")

    within = (1e-4 + slack(top)) * deviation
    assert (eap.theta, eap.se) == pytest.approx((mean, deviation), abs=within)
    assert case.log_posterior(mode.theta) > top - slack(top)
    precision = np.exp(case.log_information(mode.vector)) + case.prior.precision.item()
    assert mode.se == pytest.approx(precision.item() ** -0.5, rel=1e-3)


@pytest.mark.parametrize("seed", range(60))
def test_ml_on_a_line(seed):
    case = Case(seed)
    line = case.line(case.log_likelihood)
    heights, found = case.log_likelihood(line), case.estimate("ml")
    top = heights.max()
    highest = line[heights > top - slack(top)]
    if found.unbounded:  # the top is flat over many a curve's width
        assert np.ptp(highest) > 10 / max(item["a"].item() for item in case.items)
        assert np.isfinite([found.theta, found.se]).all()
        return
    assert case.log_likelihood(found.theta) > top - slack(top)
    assert max(heights[0], heights[-1]) < top
    expected = np.exp(np.minimum(-case.log_information(found.vector).item() / 2, 20))
    assert found.se == pytest.approx(expected, rel=1e-3) or min(found.se, expected) > 100


@pytest.mark.parametrize("seed", range(30))
def test_wle_maximises_the_weighted_likelihood_where_that_is_what_it_does(seed):
    case = Case(seed, models=["2PL", "GPC"])

    def heights(line):
        return case.log_likelihood(line) + case.log_information(line) / 2

    top = heights(case.line(heights)).max()
    assert heights(case.estimate("wle").vector) > top - 2e-3 - slack(top)


@pytest.mark.parametrize("seed", range(30))
def test_wle_is_a_root_of_warms_equation_for_every_model(seed):
    case = Case(seed)
    theta = case.estimate("wle").theta
    line = theta + np.array([-0.01, 0.01]) / max(item["a"].item() for item in case.items)
    logs, ratios, score = [], [], 0
    for item, given in zip(case.items, case.scores, strict=True):
        a = item["a"].item()
        below, here, above = (log_curves(item, a * line + step) for step in (-1e-2, 0, 1e-2))
        slope, second = a * (above - below) / 2e-2, a * a * (above - 2 * here + below) / 1e-4
        score += slope[given]
        with np.errstate(divide="ignore", invalid="ignore"):
            logs.extend(here + 2 * np.log(np.abs(slope)))
            ratios.extend(np.where(slope, slope + second / slope, 0))
    if logsumexp(logs, axis=0).min() > -25:  # else differences have no digits left
        left, right = score + (softmax(logs, axis=0) * ratios).sum(axis=0) / 2
        noise = 1e-3 * np.exp(logsumexp(logs, axis=0).max() / 2)
        assert left + noise > 0 > right - noise


def searched(heights, starts):
    """The highest point that Nelder and Mead's simplex reaches."""
    options = {"xatol": 1e-9, "fatol": 1e-9, "maxfev": 300}
    found = [
        optimize.minimize(
            lambda x: -heights(x).item(), start, method="Nelder-Mead", options=options
        )
        for start in starts
    ]
    return -min(result.fun for result in found)


def brute_force(case, centre, covariance, count=2**15):
    """Importance sampling from the prior, and at three scales around a claimed posterior."""
    shapes = [(case.prior.mean, case.prior.covariance)]
    shapes += [(centre, covariance * scale) for scale in (1, 6, 400)]
    roots = [(mean, np.linalg.cholesky(spread)) for mean, spread in shapes]
    normal = stats.qmc.MultivariateNormalQMC(0 * centre, rng=case.rng)
    points = np.vstack([mean + normal.random(count) @ root.T for mean, root in roots])
    densities = [
        -(np.linalg.solve(root, (points - mean).T) ** 2).sum(axis=0) / 2
        - np.log(root.diagonal()).sum()
        for mean, root in roots
    ]
    heights = case.log_posterior(points)
    return points, heights, heights - logsumexp(densities, axis=0)


@pytest.mark.parametrize(("seed", "dimensions"), [(s, (2, 2, 3, 5)[s % 4]) for s in range(20)])
def test_estimates_in_several_dimensions(seed, dimensions):
    case = Case(seed, dimensions)
    eap, mode, ml = map(case.estimate, ["eap", "map", "ml"])
    points, heights, log_weights = brute_force(case, eap.vector, eap.covariance)
    mean, deviations = moments(points, log_weights)

    assert np.abs([(eap.theta - mean) / deviations, eap.se / deviations - 1]).max() < 0.03
    top = searched(case.log_posterior, [points[heights.argmax()], mode.vector])
    assert case.log_posterior(mode.vector) > top - slack(top)
    assert np.isfinite([ml.theta, ml.se]).all()
    if not ml.unbounded:
        top = searched(case.log_likelihood, [mode.vector, ml.vector])
        assert case.log_likelihood(ml.vector) > top - slack(top)


def test_a_mixture_of_narrow_distant_components():
    prior = sc.Mixture([0.5, 0.5], [-900, 900], [1e-6, 1e-6])
    found = estimate(pool_of(pd.DataFrame({"a": [0.001], "b": 0})), [0], [1], "eap", prior)
    mean = 900 * np.tanh(0.45)
    assert (found.theta, found.se) == pytest.approx((mean, np.sqrt(900**2 - mean**2)))


def test_a_likelihood_with_a_flat_top_is_flagged():
    pool = pool_of(pd.DataFrame({"a": 1000, "b": [1, 2]}))
    found = estimate(pool, [0, 1], [1, 0], "ml")
    assert found.unbounded and 1 < found.theta < 2


def test_what_cannot_be_worked_out_is_refused():
    ogive = pool_of(pd.DataFrame({"model": ["2PNO"], "a": 1000, "b": 1000}))
    with pytest.raises(sc.ScoringError, match="too unlikely"):
        estimate(ogive, [0], [1], "eap", sc.Prior(-1e4, 1e-8))
    steep = pool_of(pd.DataFrame({"a1": 900, "a2": np.arange(9) * 99, "d": 0, "c": 0.2}))
    with pytest.raises(sc.ScoringError, match="very steep items"):
        estimate(steep, range(9), [1] * 9, "map")
    narrow = pool_of(pd.DataFrame({"a1": [1000] * 2, "a2": 1000, "d": 0}))
    with pytest.raises(sc.ScoringError, match="as finely"):
        estimate(narrow, [0, 1], [0, 1], "map", sc.Prior([0, 0], 1e8))


def spiked_items():
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"a": rng.uniform(0.6, 2, 60), "b": rng.normal(size=60)})
    items.loc[:4, ["a", "b"]] = [[1000, 0], [1000, 0.4], [700, -1], [1.5, 999], [1000, -999]]
    return items.assign(id=[f"I{at}" for at in range(60)])


def test_a_few_steep_items_leave_the_shared_tables_small_and_right():
    bank, usual = pool_of(spiked_items()).bank, pool_of(spiked_items()[5:]).bank
    beliefs = [Scorer(b, AbilitySettings()).interim_belief(None) for b in (bank, usual)]
    beliefs[0].add(0, 1)
    assert len(beliefs[0].posterior().curves.points) == len(beliefs[1].posterior().curves.points)
    for theta in np.array([[0.0], [0.401], [2]]):
        expected = bank.information(theta)
        np.testing.assert_allclose(CurveCache(bank).information(theta), expected, atol=1e-7)


@pytest.mark.parametrize("criterion", sorted(set(CRITERIA) - {"robust"}))
@pytest.mark.parametrize("forced", ["I0", "I4"])
def test_an_adaptive_test_among_extreme_items_ends_on_the_right_score(criterion, forced):
    items = spiked_items()
    selection = {"criterion": criterion, "first_items": [forced]}
    model = sc.Model(items, length=10, selection=selection, exposure={"method": "none"})
    session, answered = model.start(1), {}
    while item := session.item:
        answered[item] = len(answered) % 2
        session.answer(item, answered[item])
    a, b = items.set_index("id").loc[list(answered)].to_numpy().T
    line = session.estimate.theta + np.sinh(np.linspace(-10, 10, 40_001)) * 1e-3
    signs = 2 * np.array(list(answered.values())) - 1
    expected = integrated(line, lambda t: log_expit(signs * a * (t[:, None] - b)).sum(1) - t**2 / 2)
    assert (session.estimate.theta, session.estimate.se) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(30))
def test_negative_slopes_give_the_mirror_image(seed):
    case = Case(seed)
    table = pd.DataFrame([item["row"] for item in case.items])
    signed = table.filter(regex=r"^(a|b\d)$")
    mirror, prior = pool_of(table.assign(**-signed)), case.prior
    for method in ("eap", "map", "ml", "wle"):
        found = case.estimate(method)
        opposite = sc.Prior(-prior.mean, prior.covariance)
        other = estimate(mirror, range(len(table)), case.scores, method, opposite)
        assert other.unbounded == found.unbounded
        if not found.unbounded:
            assert -other.theta == pytest.approx(found.theta, abs=1e-3 * found.se)
