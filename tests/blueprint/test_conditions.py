import operator
import random

import pytest

from shadowcat import Count, InputError, Model
from shadowcat.blueprint.blueprint import resolve
from shadowcat.blueprint.grammar import DEEPEST, LONGEST
from tests.support.tables import table

ITEMS = table("""\
id,level,p value,type,tags,new,2nd,code
A,1,0.2,MC,algebra; graphs,TRUE,1,1.1
B,2,,CR,graphs,FALSE,0,1.10
C,3,0.6,MC,"algebra, data",true,1,2.1
D,3,-0.5,NA,data,FALSE,0,2.2
E,4,NA,,"earth, moon and sun",NA,1,2.3
F,5,0.9,Théorie,algebra|graphs,FALSE,0,2.4
""")
POOL = Model(ITEMS, length=1).pool


def blueprint(condition):
    return resolve(POOL, [Count(f"({condition})", 0, 6)], (1, 1))


def matching(condition):
    return "".join("ABCDEF"[at] for at in blueprint(condition).besides_length[0].columns)


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("LEVEL == 3", "CD"),
        ("level = 3L", "CD"),
        ("3 == LEVEL", "CD"),
        ("LEVEL == '3'", "CD"),
        ("LEVEL != 3", "ABEF"),
        ("LEVEL <> 3", "ABEF"),
        ("LEVEL >= 2 & LEVEL < 4", "BCD"),
        ("LEVEL <= 1 || LEVEL > 4 && TYPE == 'MC'", "A"),
        ("(LEVEL <= 1 | LEVEL > 4) & TYPE != 'MC'", "F"),
        ("LEVEL %in% c(1, 4:5)", "AEF"),
        ("LEVEL %in% 3:2", "BCD"),
        ("LEVEL %in% -1:1", "A"),
        ("!LEVEL %in% c(1, 2)", "CDEF"),
        ("!LEVEL == 3 & LEVEL > 1", "BEF"),
        ("1 + LEVEL * 2 == 7", "CD"),
        ("LEVEL - 1 - 1 == 12 / 2 / 3", "E"),
        ("abs(P.VALUE) > 4e-1", "CDF"),
        ("`p value` < -.1", "D"),
        ("X2ND == 1", "ACE"),
        ("INDEX > LEVEL", "DEF"),
        ("ID %in% c('B', \"F\")", "BF"),
        # A missing value is neither true nor false, except to %in% and is.na.
        ("P.VALUE < 0.5", "AD"),
        ("!(P.VALUE < 0.5)", "CF"),
        ("P.VALUE < 0.5 | LEVEL == 2", "ABD"),
        ("!(P.VALUE < 0.5 & LEVEL == 2)", "ACDEF"),
        ("!P.VALUE %in% c(0.2)", "BCDEF"),
        ("P.VALUE %in% c(0.2, NA)", "ABE"),
        ("P.VALUE == NA", ""),
        ("is.na(P.VALUE)", "BE"),
        # In a column of text, NA is missing and a blank is the empty text.
        ("is.na(TYPE)", "D"),
        ("TYPE == ''", "E"),
        ("TYPE != 'MC'", "BEF"),
        ("TYPE %in% c('CR', NA)", "BD"),
        ("TYPE == 'mc'", "AC"),
        ("TYPE > 'D'", "ACF"),
        ("NEW", "AC"),
        ("!NEW", "BDF"),
        ("NEW == T", "AC"),
        ("NEW == 'TRUE'", "AC"),
        ("TAGS == 'algebra'", "ACF"),
        ("'graphs' %in% TAGS", "ABF"),
        ("TAGS != 'graphs'", "CDE"),
        ("TAGS == 'algebra, data'", "C"),
        ("TAGS == 'earth, moon and sun'", "E"),
        ("startsWith(TAGS, 'alg')", "ACF"),
        ("endsWith(TYPE, 'R')", "B"),
        ("grepl('moon|data', TAGS)", "CDE"),
        ("CODE == '1.10'", "B"),
        # As a word processor rewrites them, and as macOS stores accents.
        ("TYPE == “MC” | TYPE == ‘CR’", "ABC"),
        ("TYPE == ’CR’", "B"),
        ("LEVEL – 1 ≥ 2 & LEVEL ≤ 4 & LEVEL ≠ 3", "E"),
        ("P.VALUE < −0.1", "D"),
        ("TYPE\u00a0==\u00a0'The\u0301orie'", "F"),
    ],
)
def test_meaning(condition, ids):
    assert matching(condition) == ids


def random_condition(rng, depth):
    """Text, and its truth for each item by Kleene's logic: 0, 1, or 0.5 for missing."""
    if depth == 0:
        columns = {"LEVEL": [1, 2, 3, 3, 4, 5], "P.VALUE": [0.2, None, 0.6, -0.5, None, 0.9]}
        signs = {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
        name, sign, value = map(rng.choice, (list(columns), list(signs), [0.6, 2, 3]))
        truth = [0.5 if cell is None else signs[sign](cell, value) for cell in columns[name]]
        return f"{name} {sign} {value}", truth
    (a, one), (b, two), (c, three) = (random_condition(rng, depth - 1) for _ in range(3))
    a, b, c = (f"({text})" if depth > 1 else text for text in (a, b, c))
    rows = list(zip(one, two, three, strict=True))
    return rng.choice([
        (f"{a} | !{b} & {c}", [max(x, min(1 - y, z)) for x, y, z in rows]),
        (f"!{a} & {b} | {c}", [max(min(1 - x, y), z) for x, y, z in rows]),
        (f"!({a} | {b}) & {c}", [min(1 - max(x, y), z) for x, y, z in rows]),
    ])  # fmt: skip


@pytest.mark.parametrize("seed", range(50))
def test_logic_with_missing_values(seed):
    condition, truth = random_condition(random.Random(seed), 1 + seed % 3)
    assert matching(condition) == "".join("ABCDEF"[at] for at in range(6) if truth[at] == 1)


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("LEVL == 3", "no item attribute is called 'LEVL'.*'LEVEL'"),
        ("TYPE == MC", "no item attribute is called 'MC'.*in quotes: \"MC\""),
        ("TAGS %in% c(data, graphs)", 'in quotes: "data"'),
        ("TYPE == essay", 'in quotes: "essay"'),
        ("TAGS == moon and sun", "with text in quotes"),
        ("TAGS == 'algbra'", "no item has TAGS 'algbra'.*'algebra'"),
        ("TAGS %in% c('data', 'algbra')", "'algebra'"),
        ("ID %in% c('A', 'Y', 'Z')", "'Y'.*'Z'"),
        ("LEVEL == 2 | 3", "a number and not true or false"),
        ("LEVEL == c(1, 2)", "%in%"),
        ("TYPE > 3", "TYPE is used as a number.*'MC'"),
        ("1 < LEVEL < 3", "cannot be read from '< 3"),
        ("TYPE == 'MC", "cannot be read"),
        ("(LEVEL == 1", "ends too soon"),
        ("LEVEL %in% c(1, LEVEL)", "holds an attribute"),
        ("grepl('^a.*', TAGS)", "not part of the condition language"),
        ("nchar(ID) > 0", "not part of the condition language"),
        ("LEVEL %in% 1:1e9", "at most 100,000 apart"),
        ("LEVEL %in% 1:Inf", "at most 100,000 apart"),
        pytest.param("|".join(["LEVEL %in% 1:99999"] * 999), "too many values", id="ranges"),
        pytest.param("!" * (DEEPEST + 1) + "NEW", "nests more than", id="deep"),
        pytest.param("NEW|" * LONGEST + "NEW", "longer than", id="long"),
    ],
)
def test_refusal(condition, words):
    with pytest.raises(InputError, match=f"(?s){words}"):
        matching(condition)


@pytest.mark.parametrize(
    ("condition", "note"),
    [
        ("TYPE %in% c('MC', 'essay')", "C1: no item has TYPE 'essay'"),
        ("LEVEL == 9", "C1: (LEVEL == 9) matches no item"),
        ("CODE == 1.1", "CODE has '1.1' and '1.10', which count as one number"),
    ],
)
def test_what_is_odd_but_not_wrong_is_noted(condition, note):
    assert blueprint(condition).notes == (note,)


def test_any_text_is_read_or_refused():
    rng, read = random.Random(1), 0
    values = """ID LEVEL TYPE NEW P.VALUE NA Inf 0 1 1e999 "MC" '' c() c(1,"A") is.na(TYPE)"""
    values += " abs(1) 1:3 grepl(TYPE) startsWith(1,2) !NEW -TYPE (LEVEL>1) ( `"
    signs = ["==", "!=", "<", "&", "|", "+", "/", ":", "%in%"]
    for _ in range(1500):
        words = [
            rng.choice(signs if at % 2 else values.split()) for at in range(rng.choice([3, 5]))
        ]
        try:
            read += len(matching(" ".join(words))) >= 0
        except InputError as error:
            assert error.problems[0].fix
    assert read > 50
