"""Calibration programs' own files. Those written here are generated, in the programs' layouts."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from shadowcat import InputError, Model
from shadowcat.model.sources import Sources
from tests.support.curves import T, U, assert_curves, credit, graded, right
from tests.support.tables import pasted


@pytest.fixture
def save(tmp_path):
    def saved(name, *lines):
        text = "".join(line.replace("|", "\t") + "\r\n" for line in lines)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return saved


def pool_of(items, **pool):
    """Also checks that the files which the service would store hold the same items."""
    model = Model(items, length=1, pool=pool)
    again = Model.of(Sources.from_files(model.sources.files())).pool
    assert again.ids == model.pool.ids
    assert np.array_equal(again.bank.intercepts, model.pool.bank.intercepts, equal_nan=True)
    return model.pool


def test_flexmirt(save):
    pool = pool_of(save(
        "run-prm.txt", "1|v1|1|1|1|2|-1.5|-0.6|1.2", "1|v 2|1|1|2|2|0.3|0.8",
        "1|v3|1|1|2|3|1|-0.5|2",
        "1|v4|1|1|3|4|0|1|0|0|1.2|0|-0.6|0.9|0.15", "0|Group1|1|1|0|0|1",
    ))  # fmt: skip
    steps = 1.2 * (T - np.array([-0.257772, 0.716506, 1.041266]))
    expected = [
        right(1.2 * T - 0.6, expit(-1.5)),
        right(0.8 * T + 0.3),
        graded(2 * T + 1, 2 * T - 0.5),
    ]
    assert_curves(pool, [*expected, credit(*steps)], tolerance=1e-6)
    assert pool.ids == ("v1", "v 2", "v3", "v4")


def test_flexmirt_with_two_dimensions_and_two_groups(save):
    lines = [f"1|v1|{group}|2|2|2|0.3|0.8|0.4" for group in (1, 2)]
    assert_curves(pool_of(save("run-prm.txt", *lines)), [right(0.8 * T + 0.4 * U + 0.3)])


def test_irtpro(save):
    pool = pool_of(save(
        "run.Test1-prm.txt", '"v1"|1|1|2|1.2|-0.6|-1.5|0.5|0.1824', '"v2"|1|2|2|0.8|0.4|-0.5',
        '"v3"|1|2|3|2|1|-0.5|-0.5|0.25',
        '"v4"|1|3|3|1|1.2|0|1|0|0|-0.6|1.2|0|1.2|2.4|0|0.6|-1.2|0.5|0|1|-1', "Group 1|1|0|0|1",
    ))  # fmt: skip
    expected = [
        right(1.2 * T - 0.6, expit(-1.5)),
        right(0.8 * T + 0.4),
        graded(2 * T + 1, 2 * T - 0.5),
    ]
    assert_curves(pool, [*expected, credit(1.2 * (T + 0.5), 1.2 * (T - 1.5))])
    two = pool_of(save("two-prm.txt", "v1|2|2|3|0.8|0.4|1|-1", "G|2|0|0|0|1|0|1"))
    assert_curves(two, [graded(0.8 * T + 0.4 * U + 1, 0.8 * T + 0.4 * U - 1)])


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["1|v1|1|1|2|2|0.3|0.8", "1|v2|1|1|2|3|0.3|0.8"], "row 2: .* as flexMIRT is known"),
        (["1|v1|1|1|3|3|0|1|0.4|1.2|0|-0.6|0.9"], "row 1: the item is of the nominal model"),
        (["v1|1|2|2|0.8|0.4|0.9"], "row 1: .* as IRTPRO is known"),
        (["v1|1|3|3|0|1.2|0|1|0|0|0|0|0|0.3|2.4|0|0.6|-1.2|0.5|0|1|-1"], "nominal model"),
    ],
)
def test_a_line_that_is_not_as_expected_is_refused(save, lines, words):
    with pytest.raises(InputError, match=words):
        Model(save("run-prm.txt", *lines), length=1)


def fields(*values):
    return "".join(f"{value:10.5f}" for value in values)


def bilog(save, *subtests):
    values = fields(-0.6, 0.1, 1.2, 0.1, 0.5, 0.2, 0.768, 0.1, 0.2, 0.03, 0, 0)
    items = [f"ITEM{at:04}{name:8}{values}{at:14}10" for at, name in enumerate(subtests, 1)]
    return save("run.PAR", "generated", "", f"{len(set(subtests)):4}   2", "   2", *items)


def test_bilog_is_asked_for_its_constant(save):
    path = bilog(save, "MATHS", "MATHS")
    for choice, scaling in [(None, 1.7), ("scaling = 1 ", 1)]:
        pool = pool_of(path, **pasted(path, choice)["pool"])
        assert_curves(pool, [right(scaling * 1.2 * (T - 0.5), 0.2)] * 2)
    assert pool.ids == ("ITEM0001", "ITEM0002")
    assert pool.bank.error_covariance[0, 0, 0] == pytest.approx(0.01)


def test_bilogs_subtests_are_not_put_on_one_scale(save):
    path = bilog(save, "MATHS", "READING")
    assert pool_of(path, **pasted(path)["pool"]).dimensions == ("MATHS", "READING")


@pytest.mark.parametrize(
    ("code", "offsets", "curve"), [(3, (1, -1, 0), graded), (7, (0, 1, -1), credit)]
)
def test_parscale_subtracts_its_categories(save, code, offsets, curve):
    lines = ["generated", "", f"TEST0001    1    2{code:5}    0    1", "    2", "GROUP 01"]
    lines += [f"BLOCK001    3000{at}" + fields(1.2, 0.1, at, 0.1, 0, 0) for at in (1, 2)]
    path = save("run.PAR", *lines, fields(*offsets), fields(0.1, 0.1, 0.1))
    pool = pool_of(path, **pasted(path)["pool"])
    assert_curves(pool, [curve(2.04 * (T - at + 1), 2.04 * (T - at - 1)) for at in (1, 2)])
    assert pool.ids == ("0001", "0002")
    with pytest.raises(InputError, match="as PARSCALE is known"):
        Model(save("cut.PAR", *lines), length=1)


HEADING = ["; ITEM  generated", ";ENTRY MEASURE ST   COUNT    SCORE MODLSE G M R NAME"]
RATED = [
    "     1     .50  1   200.0    260.0    .11 A R . first item",
    "     2    -.25  1   200.0    300.0    .11 A R . second",
    "     3    1.00  1   200.0     60.0    .17 B R . third",
]


def test_winsteps_keeps_extreme_items_and_leaves_out_deleted_ones(save):
    pool = pool_of(save(
        "ifile.txt", *HEADING, "     1     .50  1   200.0     80.0    .16 1 R . first item",
        ";    2   -6.10  0   200.0    200.0   1.83 1 R . easy",
        ";    3     .00 -3      .0       .0    .00 1 R . deleted",
    ))  # fmt: skip
    assert pool.ids == ("first item", "easy")
    assert_curves(pool, [right(T - 0.5), right(T + 6.1)])


def test_winsteps_adds_the_thresholds_of_each_grouping(save):
    ifile = save("ifile.txt", *HEADING, *RATED)
    curves = [credit(T + 0.5, T - 1.5), credit(T + 1.25, T - 0.75)]
    grouped = save("s.txt", "; STRUCTURE", "1 0 .00", "1 1 -1.00", "1 2 1.00", "3 0 .00", "3 1 .00")
    assert_curves(pool_of([ifile, grouped]), [*curves, right(T - 1)])
    shared = save("s.txt", "; CATEGORY", "  1   .00", "  2  -1.00 ; low", "  3   1.00")
    assert_curves(pool_of([ifile, shared]), [*curves, credit(T, T - 2)])
    with pytest.raises(InputError, match="name the IFILE before"):
        Model([shared, ifile], length=1)


@pytest.mark.parametrize("row", [RATED[0], "     1     .50  1   200.0    150.0    .11 A R . low"])
def test_winsteps_measures_of_rated_items_are_not_taken_for_rasch_items(save, row):
    with pytest.raises(InputError, match="thresholds are in Winsteps' SFILE"):
        Model(save("ifile.txt", *HEADING, row), length=1)


def test_winsteps_as_csv_and_in_the_users_units(save):
    path = save(
        "ifile.csv", "ENTRY,MEASURE,STATUS,COUNT,SCORE,ERROR,MODEL,NAME", "1,55,1,200,80,1.6,R,Q1"
    )
    assert_curves(pool_of(path, **pasted(path)["pool"]), [right(-0.1)], theta=(54,))


def test_flexmirt_and_parscale_agree_on_one_test(peer):
    folder = peer / "parameter-files"
    one = pool_of(folder / "flexmirt_sample-prm.txt").bank
    other = pool_of(folder / "parscale_sample.PAR", scaling=1).bank
    assert len(one) == 55 and (one.kinds == other.kinds).all()
    theta = np.linspace(-4, 4, 81)[:, None]
    rated = one.top_scores > 1
    assert one.probabilities(theta) == pytest.approx(other.probabilities(theta), abs=0.05)
    steps = [(bank.intercepts / bank.slopes)[rated] for bank in (one, other)]
    assert steps[0] == pytest.approx(steps[1], abs=0.05)


def test_a_real_bilog_file_and_the_promis_bank(peer):
    path = peer / "parameter-files/C12303PL.PAR"
    rows = np.loadtxt(path, skiprows=4, usecols=(2, 4, 10))
    assert_curves(
        pool_of(path, scaling=1.7),
        [right(1.7 * (a * T + d), c) for d, a, c in rows],
        tolerance=1e-4,
    )
    rows = pd.read_csv(path := peer / "parameter-files/anchor_DeCESD.csv")
    assert_curves(pool_of(path), [graded(*(a * (T - np.array(b)))) for _, _, a, *b in rows.values])
