"""Every layout of item table, from every kind of source, against the textbook curves."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import shadowcat
from shadowcat import Count, Enemies, Model, Sum
from tests.support.curves import T, U, assert_curves, credit, graded, right
from tests.support.tables import pasted, rows_of, table, write_csv, write_workbook

TESTDESIGN = [
    right(T + 1),
    right(1.2 * (T - 0.5)),
    right(0.8 * (T + 1), 0.2),
    credit(T - 1, T + 1),
    credit(1.5 * (T + 1), 1.5 * T, 1.5 * (T - 2)),
    graded(2 * (T + 1), 2 * (T - 0.5)),
]
BY_POSITION = "A,{},-1,,,\nB,{},1.2,0.5,,\nC,{},0.8,-1,0.2,\nD,{},1,-1,,\nE,{},1.5,-1,0,2\n"
BY_POSITION += "F,{},2,-1,0.5,\n"
NAMES = "1PL", "2PL", "3PL", "PC", "GPC", "GR"

LAYOUTS = {
    "ours": (
        "id,model,a,b,c,u,b1,b2,b3\nA,Rasch,,-1,,,,,\nB,2pl,1.2,0.5,,,,,\nC,3PL,0.8,-1,0.2,,,,\n"
        "D,PCM,,,,,1,-1,\nE,GPC,1.5,,,,-1,0,2\nF,graded,2,,,,-1,0.5,\nG,4PL,1,1,0.1,0.9,,,\n"
        "H,2PNO,1.1,1,,,,,\nI,3PNO,1.1,1,0.25,,,,\n",
        [
            *TESTDESIGN,
            right(T - 1, 0.1, 0.9),
            right(1.1 * (T - 1), curve=ndtr),
            right(1.1 * (T - 1), 0.25, curve=ndtr),
        ],
    ),
    "ours, without models": ("ID,A,B,C\nA,,-1,\nB,1.2,0.5,\nC,0.8,-1,0.2\n", TESTDESIGN[:3]),
    "Rasch": ("b\n-1\n2\n", [right(T + 1), right(T - 2)]),
    "TestDesign": ("ID,MODEL,PAR1,PAR2,PAR3,PAR4\n" + BY_POSITION.format(*NAMES), TESTDESIGN),
    "TestDesign, by number": (
        "ID,MODEL,PAR1,PAR2,PAR3,PAR4\n" + BY_POSITION.format(*"123456"),
        TESTDESIGN,
    ),
    "catR": (
        "a,b,c,d\n1.2,0.5,0,1\n0.8,-1,0.2,0.95\n",
        [right(1.2 * (T - 0.5)), right(0.8 * (T + 1), 0.2, 0.95)],
    ),
    "mirt": (
        "item,a1,d,g,u,d1,d2\nA,1.2,0.5,0,1,,\nB,0.8,-1,0.2,0.9,,\nC,2,,,,1,-0.5\n",
        [right(1.2 * T + 0.5), right(0.8 * T - 1, 0.2, 0.9), graded(2 * T + 1, 2 * T - 0.5)],
    ),
    "mirt, IRT parameters": ("a,b,g,u\n0.8,-1,0.2,0.9\n", [right(0.8 * (T + 1), 0.2, 0.9)]),
    "mirt, partial credit": (
        "a1,ak0,ak1,ak2,d0,d1,d2\n1.5,0,1,2,0,1,0.25\n",
        [credit(1.5 * T + 1, 1.5 * T - 0.75)],
    ),
    "mirt, two dimensions": (
        "id,a1,a2,d,g,d1,d2\nA,1.2,0.3,0.5,0.2,,\nB,0,2,,,1,-0.5\n",
        [right(1.2 * T + 0.3 * U + 0.5, 0.2), graded(2 * U + 1, 2 * U - 0.5)],
    ),
    "named dimensions": (
        "id,a_motor,a_language,d,c\nA,1.2,-0.3,0.5,0.2\nB,,2,1,\n",
        [right(1.2 * T - 0.3 * U + 0.5, 0.2), right(2 * U + 1)],
    ),
}
SOURCES = {
    "csv": lambda text, folder: write_csv(folder / "items.csv", rows_of(text)),
    "tsv": lambda text, folder: write_csv(folder / "items.tsv", rows_of(text), delimiter="\t"),
    "xlsx": lambda text, folder: write_workbook(folder / "items.xlsx", items=rows_of(text)),
    "DataFrame": lambda text, folder: pd.read_csv(io.StringIO(text)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_its_curves(layout, source, tmp_path):
    text, expected = LAYOUTS[layout]
    assert_curves(Model(SOURCES[source](text, tmp_path), length=1).pool, expected)


@pytest.mark.parametrize("header", ["V1,V2,V3,V4,V5,V6", "id,model,a,b,c,d"])
def test_testdesigns_layout_under_another_header_loads_after_pasting(header):
    items = table(f"{header}\n" + BY_POSITION.format(*NAMES))
    pool = Model(items, length=1, **pasted(items)).pool
    assert_curves(pool, TESTDESIGN)
    assert pool.ids == tuple("ABCDEF")


def test_scaling_applies_to_logistic_models_only():
    items = table("model,a,b\n2PL,1.2,1\n2PNO,1.2,1\n")
    pool = Model(items, length=1, pool={"scaling": 1.7}).pool
    assert_curves(pool, [right(1.7 * 1.2 * (T - 1)), right(1.2 * (T - 1), curve=ndtr)])


def test_ids_and_dimensions():
    assert Model(table(LAYOUTS["catR"][0]), length=1).pool.ids == ("1", "2")
    pool = Model(table(LAYOUTS["named dimensions"][0]), length=1).pool
    assert (pool.ids, pool.dimensions) == (("A", "B"), ("motor", "language"))


def test_a_dataframe_may_hold_its_ids_in_the_index():
    frame = pd.DataFrame({"id": ["A", "B"], "area": ["x", "y"], "b": [0, 1]})
    for indexed in [
        frame.set_index("id"),
        frame.set_index("id", drop=False),
        frame.set_index("id").rename_axis(None),
        frame.set_index(["area", "id"]),
    ]:
        assert Model(indexed, length=1).pool.ids == ("A", "B")


def test_rules_see_parameters_and_attributes_in_any_row_order():
    attributes = table("id,area\n" + "".join(f"{id},{id < 'C'}\n" for id in "FBDACE"))
    rules = [Count("A > 1.3", 1), Count("AREA == TRUE", 1)]
    model = Model(table(LAYOUTS["TestDesign"][0]), rules, attributes=attributes, length=2)
    assert [clause.columns.tolist() for clause in model.blueprint.clauses[1:]] == [[4, 5], [0, 1]]


def test_tcals(peer):
    rows = pd.read_csv(path := peer / "tcals/items.csv")
    model = Model(path, [Count("GROUP", 2, 6)], length=20)
    assert_curves(model.pool, [right(r.a * (T - r.b), r.c, r.d) for r in rows.itertuples()])
    assert len(model.blueprint.clauses) == 1 + rows.Group.nunique()


def test_vera_has_enemy_lists_and_no_parameters(peer):
    rows = pd.read_csv(path := peer / "vera/items.csv").dropna()
    pairs = {
        frozenset([row.item, other.strip()])
        for row in rows.itertuples()
        for other in row.exclusions.split(",")
    }
    model = Model(path, [Enemies("EXCLUSIONS"), Sum("TIME", 9, 11)], length=6)
    ids = np.array(model.pool.ids)
    assert set(map(frozenset, ids[model.blueprint.clauses[1].pairs].tolist())) == pairs
    assert "no IRT parameters" in model.check().facts["Pool"]


def test_credi(peer):
    rows = pd.read_csv(peer / "credi/items.csv")
    theta = (0.4, -0.7, 1.0, 2.0)
    logits = rows[["MOT", "COG", "LANG", "SEM"]].fillna(0) @ np.array(theta) - rows.tau
    assert_curves(shadowcat.load(peer / "credi").pool, list(map(right, logits)), theta)


def test_the_pool_of_the_mirtcat_reference(peer):
    rows = pd.read_csv(path := peer / "reference/e_pool.csv")
    theta = (0.4, -0.7, 1.0)
    expected = [
        graded(*(z + d for d in (r.d1, r.d2, r.d3))) if r.model == "MGR" else right(z + r.d, r.g)
        for r, z in zip(rows.itertuples(), rows[["a1", "a2", "a3"]] @ np.array(theta), strict=True)
    ]
    assert_curves(Model(path, length=5).pool, expected, theta)
