"""Each rule is stated twice: as a blueprint row, and as plain Python over the chosen items."""

from collections import Counter
from itertools import combinations
from statistics import mean

import numpy as np
import pytest

import shadowcat
from shadowcat import Count, InputError, Model, Order, PerStimulus, Share, Sum
from shadowcat.solver.programme import compile_programme
from tests.support.tables import table

ITEMS = table("""\
id,b,stid,area,words,tags,rivals,step
A,0,p,x,10,red; blue,"C, E",2
B,0.1,p,y,20,red,,1
C,0.2,p,x,30,blue,,3
D,0.3,q,y,40,green,F G,1
E,0.4,q,x,50,red|green,A,2
F,0.5,r,z,60,blue,,1
G,0.6,r,z,70,green,,1
H,0.7,,y,80,red,,2
""")
STIMULI = "stid,genre,size\np,story,100\nq,news,200\nr,story,400\n"
AREA = dict(zip("ABCDEFGH", "xyxyxzzy", strict=True))
WORDS = dict(zip("ABCDEFGH", range(10, 90, 10), strict=True))
STIMULUS = dict(zip("ABCDEFG", "pppqqrr", strict=True))
SIZE = {"p": 100, "q": 200, "r": 400}
TESTS = [set(test) for length in (3, 4) for test in combinations("ABCDEFGH", length)]


def model(*rows, stimuli=STIMULI, length=(3, 4), **settings):
    rules = table("\n".join(["TYPE,WHAT,CONDITION,LB,UB,ONOFF,WEIGHT", *rows]), "rules.csv")
    return Model(ITEMS, rules, stimuli=stimuli and table(stimuli), length=length, **settings)


def allowed(model):
    """Which tests the audit passes. The solver's rows must agree."""
    blueprint, tests = model.blueprint, [sorted(test) for test in TESTS]
    programme = compile_programme(blueprint)
    chosen = blueprint.columns.chosen([model.pool.positions(test) for test in tests]).T.astype(
        float
    )
    passed = [not broken for broken in model.audit(map(list, tests)).broken]
    assert [programme.holds(x) for x in chosen] == passed
    return passed


def among(test, ids):
    return len(test & set(ids))


def words(test, area="xyz"):
    return [WORDS[item] for item in test if AREA[item] in area]


def passages(test):
    return Counter(STIMULUS[item] for item in test if item != "H")


def sizes(test):
    return [SIZE[passage] for passage in passages(test)]


MEANINGS = {
    "Number,Item,AREA == 'x',1,2": lambda t: 1 <= among(t, "ACE") <= 2,
    "count,ITEM,AREA == 'x',2,2": lambda t: among(t, "ACE") == 2,
    "Number,Item,AREA == 'x',2,": lambda t: among(t, "ACE") >= 2,
    "Number,,AREA == 'x',NA,1": lambda t: among(t, "ACE") <= 1,
    "Number,Item,AREA == 'x',0.5,1.5": lambda t: among(t, "ACE") == 1,
    "Number,Item,AREA,1,2": lambda t: {AREA[item] for item in t} == set("xyz"),
    "Number,Item,TAGS,1,2": lambda t: all(1 <= among(t, s) <= 2 for s in ("ABEH", "ACF", "DEG")),
    "Number,Item,B > 0.45,2,": lambda t: among(t, "FGH") >= 2,
    "Number,Item,GENRE == 'news',1,1": lambda t: among(t, "DE") == 1,
    "Number,Item,STIMULUS.SIZE > 300,,0": lambda t: not among(t, "FG"),
    "Number,Stimulus,,2,2": lambda t: len(passages(t)) == 2,
    "Number,Passage,Per Test,0.9,2.2": lambda t: len(passages(t)) <= 2,
    "Number,Set,GENRE == 'story',2,": lambda t: {"p", "r"} <= set(passages(t)),
    "Number,Testlet,GENRE,1,1": lambda t: set(passages(t)) in ({"p", "q"}, {"q", "r"}),
    "Number,Item,Per Stimulus,2,2": lambda t: set(passages(t).values()) == {2},
    "Number,Item,per passage,3,3": lambda t: passages(t) == {"p": 3},
    "Number,Item,Per Set,,1": lambda t: set(passages(t).values()) == {1},
    "Number,Item,PER TESTLET,2,": lambda t: min(passages(t).values()) >= 2,
    "Share,Item,AREA == 'x',0.3,0.5": lambda t: 0.3 <= among(t, "ACE") / len(t) <= 0.5,
    "Share,Item,AREA,,0.5": lambda t: max(len(words(t, a)) for a in "xyz") <= len(t) / 2,
    "Share,Stimulus,GENRE == 'news',0.5,": lambda t: "q" in passages(t) and len(passages(t)) < 3,
    "Sum,Item,WORDS,100,150": lambda t: 100 <= sum(words(t)) <= 150,
    "Sum,Item,\"WORDS, AREA %in% c('x', 'z')\",60,90": lambda t: 60 <= sum(words(t, "xz")) <= 90,
    "Sum,Item,WORDS[AREA == 'y'],,60": lambda t: sum(words(t, "y")) <= 60,
    "Sum,Stimulus,SIZE,300,500": lambda t: 300 <= sum(sizes(t)) <= 500,
    "Average,Item,WORDS,40,50": lambda t: 40 <= mean(words(t)) <= 50,
    "Mean,Item,WORDS[AREA == 'y'],50,": lambda t: mean(words(t, "y") or [50]) >= 50,
    "Average,Stimulus,SIZE,200,260": lambda t: 200 <= mean(sizes(t)) <= 260,
    "Include,Item,AREA == 'z',0,0": lambda t: among(t, "FG") == 2,
    "Include,Item,ID == 'E'": lambda t: "E" in t,
    "Include,Stimulus,STID == 'q'": lambda t: "q" in passages(t),
    "Exclude,Item,WORDS > 60": lambda t: not among(t, "GH"),
    "Not,Item,INDEX == 1": lambda t: "A" not in t,
    "Not Include,Stimulus,STINDEX == 1": lambda t: not among(t, "ABC"),
    "AllOrNone,Item,AREA == 'x'": lambda t: among(t, "ACE") in (0, 3),
    "All or None,Item,AREA == 'z'": lambda t: among(t, "FG") != 1,
    "IIF,Stimulus,GENRE == 'story'": lambda t: ("p" in passages(t)) == ("r" in passages(t)),
    "Enemy,Item,AREA == 'x'": lambda t: among(t, "ACE") <= 1,
    "XOR,Item,AREA == 'z'": lambda t: among(t, "FG") <= 1,
    "Mutually Exclusive,Stimulus,SIZE < 300": lambda t: not {"p", "q"} <= set(passages(t)),
    "Enemy,Item,RIVALS": lambda t: all(among(t, pair) < 2 for pair in ("AC", "AE", "DF", "DG")),
}


@pytest.mark.parametrize("row", MEANINGS)
def test_a_rule_allows_just_what_it_says(row):
    expected = [MEANINGS[row](test) for test in TESTS]
    assert any(expected) and not all(expected)
    assert allowed(model(row)) == expected


@pytest.mark.parametrize("condition", ["", "Test", "per test"])
def test_the_length_may_come_from_the_blueprint(condition):
    assert model(f"Number,Item,{condition},2.9,4.2", length=None).blueprint.lengths == (3, 4)


def test_a_mean_over_a_range_of_stimuli_is_the_total_that_testdesign_takes():
    passed = allowed(model("Number,Stimulus,,2,3", "Average,Stimulus,SIZE,150,300"))
    assert passed == [len(sizes(t)) >= 2 and 3 * 150 <= sum(sizes(t)) <= 2 * 300 for t in TESTS]


def test_the_stimulus_table_gives_sizes_unless_a_rule_does():
    stimuli = "stid,lb,ub\np,2,2\nq,,1\nr,2,\n"
    fits = {("p", 2), ("q", 1), ("r", 2)}
    assert allowed(model(stimuli=stimuli)) == [set(passages(t).items()) <= fits for t in TESTS]
    assert all(allowed(model("Number,Item,Per Stimulus,1,3", stimuli=stimuli)))


def test_passages_stay_together_unless_the_model_says_otherwise():
    split = [["A", "D", "B"]]
    assert model(stimuli=None).audit(split).broken == (("passages stay together",),)
    for stimuli in (None, STIMULI):
        apart = model("Number,Item,STID == 'p',2,2", stimuli=stimuli, pool={"passages": False})
        assert apart.audit(split).broken == ((),)
    with pytest.raises(InputError, match=r"C1 is about stimuli, and pool\.passages is false"):
        model("Number,Stimulus,,1,1", pool={"passages": False})


@pytest.mark.parametrize("switch", ["OFF", "off", "FALSE", "F", "0", "No", "n"])
def test_what_looks_off_is_off(switch):
    assert all(allowed(model(f"Nonsense,Item,?,x,y,{switch}")))


@pytest.mark.parametrize("switch", ["", "ON", "TRUE", "1", "Yes"])
def test_what_looks_on_is_on(switch):
    kept = model(f"Exclude,Item,ID == 'A',,,{switch}")
    assert allowed(kept) == ["A" not in test for test in TESTS] and not kept.blueprint.notes


@pytest.mark.parametrize("cells", [("TRUE", "FALSE"), ("True", "False"), ("true", "")])
def test_an_enemy_rule_may_name_a_flag(cells):
    items = table("id,flag\nA,{0}\nB,{0}\nC,{1}\n".format(*cells))
    audit = Model(items, [shadowcat.Enemies("FLAG")], length=2).audit(map(list, ["AB", "AC"]))
    assert audit.broken == (("C1",), ())


def test_rule_objects_mean_what_rows_mean():
    rules = [Count("AREA", 1), Sum("WORDS", upper=90, where="AREA == 'y'"), PerStimulus(1, 2)]
    rows = "Number,Item,AREA,1,", "Sum,Item,WORDS[AREA == 'y'],,90", "Number,Item,Per Set,1,2"
    assert allowed(Model(ITEMS, rules, length=(3, 4))) == allowed(model(*rows))


@pytest.mark.parametrize(
    ("rows", "test", "faults"),
    [
        ([], "ABD", ()),
        ([], "AB", ("length",)),
        ([], "ABDA", ("no item twice",)),
        ([], "ADB", ("passages stay together",)),
        ([], "AHB", ("passages stay together",)),
        (["Include,Item,ID == 'H'", "Enemy,Item,RIVALS"], "ACD", ("C1", "C2")),
        (["Include,Item,ID == 'H',,,,1"], "ABC", ()),
        (["Order,Item,STEP"], "BAC", ()),
        (["Order,Item,STEP"], "ABC", ("C1",)),
        (["Order,Item,STEP"], "BCDE", ()),  # each passage ascends, and so do their first items
        (["Order,Item,STEP"], "ACDE", ("C1",)),
        (["Order,Item,STEP", "Order,Item,WORDS"], "ABC", ()),
        (["Order,Stimulus,GENRE"], "DFAH", ()),
        (["Order,Stimulus,GENRE"], "ADE", ("C1",)),
        (["Order,Stimulus,GENRE"], "HAB", ("C1",)),
        (["Order,Stimulus,SIZE", "Order,Item,STEP"], "CDE", ()),
        (["Order,Stimulus,SIZE", "Order,Item,STEP"], "CED", ("C2",)),
    ],
)
def test_the_audit_catches_each_kind_of_fault(rows, test, faults):
    assert model(*rows).audit([list(test)]).broken == (faults,)


def test_the_audit_measures_each_rule():
    audit = model("Sum,Item,WORDS,,100").audit(map(list, ["ABC", "FGH"]))
    row = audit.table().iloc[1]
    assert audit.failures == row.tests_outside == 1
    assert [row.least, row["mean"], row.most, row.mean_shortfall] == [60, 135, 210, 55]


def delivered(model, seed):
    session, rng, items = model.start(seed), np.random.default_rng(seed), []
    while not session.done:
        items.append(session.item)
        session.answer(session.item, score=int(rng.integers(2)))
    return items


@pytest.mark.parametrize("seed", range(8))
def test_order_and_passages_hold_in_the_delivered_test(seed):
    items = delivered(Model(ITEMS, [Order("WORDS")], length=4), seed)
    assert items == sorted(items)
    items = delivered(model("Order,Stimulus,GENRE", length=6), seed)
    runs = "".join(dict.fromkeys(owners := [STIMULUS.get(item, "-") for item in items]))
    assert owners == sorted(owners, key=runs.index)
    assert runs.find("q") <= 0 and "-" not in runs[:-1]


@pytest.mark.parametrize(("weight", "taken"), [(0.001, False), (1, True)])
def test_a_soft_rule_is_met_when_it_is_worth_its_cost(weight, taken):
    soft = model(f"Include,Item,ID == 'H',,,,{weight}", length=1, solver={"gap": 0})
    assert (delivered(soft, 1) == ["H"]) == taken


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: shadowcat.Include(["A", "B"]), "where is .*give text"),
        (lambda: Count("STEP == 1", "2"), "lower is '2'"),
        (lambda: "STEP == 1", "a str is not a rule"),
        (lambda: Count("STEP == 1", float("nan")), "no value lies between"),
        (lambda: Count("STEP == 1", 1, unit="form"), "cannot be about 'form'"),
        (lambda: Share("STEP == 1", 25), "write 25% as 0.25"),
    ],
)
def test_a_wrong_rule_object_is_refused(make, words):
    with pytest.raises(InputError, match=f"(?s){words}"):
        Model(ITEMS, [make()], length=3)
