"""A column's name decides its role, and what it leaves open is asked. The items are generated."""

import random
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from shadowcat import InputError, Model
from tests.support.curves import T, U, assert_curves, credit, graded, right
from tests.support.tables import pasted, printed, table

Z = 1.2 * (T - 0.5)
STEPS = (1.2 * (T + 0.5), 1.2 * (T - 1.5))

PLAIN = {
    "id,model,difficulty,discrimination\nQ,2PL,0.5,1.2": right(Z),
    "id,discrimination,difficulty,guessing\nQ,1.2,0.5,0.2": right(Z, 0.2),
    "id,IRT_a,b,IRT_c\nQ,1.2,0.5,0.2": right(Z, 0.2),
    "id,NU_PARAM_A,NU_PARAM_B,NU_PARAM_C\nQ,1.2,0.5,0.2": right(Z, 0.2),
    "itemId,aParam,bparam,LowerAsymptote,upper.asymptote\nQ,1.2,0.5,0.2,0.9": right(Z, 0.2, 0.9),
    "id,Gussng,Dffclt,Dscrmn\nQ,0.2,0.5,1.2": right(Z, 0.2),
    "id,Slope (a),Threshold (b)\nQ,1.2,0.5": right(Z),
    "id,slope,intercept\nQ,1.2,-0.6": right(Z),
    "id,run7.a,run7.b,run7.c,run7.d\nQ,1.2,0.5,0.2,0.9": right(Z, 0.2, 0.9),
    "id,a,b,d\nQ,1.2,0.5,-0.6": right(Z),
    "id,a,b,c,D\nQ,1.2,0.5,0.2,1.7": right(1.7 * Z, 0.2),
    "Item ID,IRT Model,A-Param,B-Param,A-Param-SE,D-Constant\nQ,2PL,1.2,0.5,0.1,1.7": right(
        1.7 * Z
    ),
    "id,a,a_se,b,b.stderr\nQ,1.2,0.1,0.5,0.2": right(Z),
    "id,a,b,difficulty,option_a,time_discrimination\nQ,1.2,0.5,easy,2.5,1.8": right(Z),
    "id,difficulty,discrimination,A,B,C\nQ,0.5,1.2,sun,moon,star": right(Z),
    "id,a,b,difficulty\nQ,1.2,0.5,3": right(Z),
    "id,model,a,CB1,CB2,NCAT\nQ,GR,1.2,-0.5,1.5,3": graded(*STEPS),
    "id,model,a,b1,b2,b3,ncat\nQ,GPC,1.2,-0.5,1.5,0,3": credit(*STEPS),
    "id,model,a,b0,b1\nQ,GPC,1.2,-0.5,1.5": credit(*STEPS),
    "id,model,a,step_2,step_1,step_0\nQ,GPC,1.2,1.5,-0.5,0": credit(*STEPS),
    "id,model,a,b,b1,b2\nQ,2PLM,1.2,0.5,0,0": right(Z),
    "id,model,a,b,c\nQ,IRT3PL,1.2,0.5,0.2": right(Z, 0.2),
    "id,model,a,b,c\nQ,IRT3PLn,1.2,0.5,0.2": right(1.7 * Z, 0.2),
    "id,model,a,b0,b1\nQ,IRTGPC,1.2,-0.5,1.5": credit(*np.multiply(1.7, STEPS)),
    "id,model,a,b1,b2\nQ,Graded response model,1.2,-0.5,1.5": graded(*STEPS),
    "PAR2,PAR3,MODEL,ID,PAR1\n0.5,0,2PL,Q,1.2": right(Z),
    "id,a,b\nQ,-1.2,0.5": right(-Z),
}


@pytest.mark.parametrize("text", PLAIN)
def test_a_usual_spelling_loads_as_it_is(text):
    pool = Model(table(text), length=1).pool
    assert_curves(pool, [PLAIN[text]])
    assert pool.ids == ("Q",)


# The table, the columns that the message must name, any alternative to choose, and the curve.
UNCLEAR = [
    ("model,a,location,d1,d2\nGPC,1.2,0.5,1,-1", "location with d1, d2", None, credit(*STEPS)),
    ("model,a,b,tau1,tau2\nGPC,1.2,0.5,-1,1", "b with tau1, tau2", None, credit(*STEPS)),
    ("model,a,b,b1,b2\nGPC,1.2,0.5,1,-1", "b with b1", 'offsets = "plus"', credit(*STEPS[::-1])),
    ("model,a,loc,b1,b2\nGR,1.2,0.5,-0.5,1.5", "loc with b1, b2", None, graded(*STEPS)),
    ("model,a,delta,step1,step2\nGPC,1.2,0.5,-1,1", "delta", None, credit(*STEPS)),
    ("model,a,lage,step1,step2\nGPC,1.2,0.5,-1,1", "lage", None, credit(*STEPS)),
    ("model,a,d1,d2\nGPC,1.2,-0.5,1.5", "d1, d2", None, credit(*STEPS)),
    ("model,a,d1,d2\nGPC,1.2,0.6,-1.2", "d1, d2", "intercepts", credit(*STEPS)),
    ("alpha,beta\n1.2,0.5", "alpha", None, right(Z)),
    ("alpha,beta\n1.2,0.6", "beta", "minus_d", right(Z)),
    ("a,b,logit_g\n1.2,0.5,-1.5", "logit_g", None, right(Z, expit(-1.5))),
    ("a1,d,g,u\n1.2,-0.6,-1.5,999", "g is below 0", None, right(Z, expit(-1.5))),
    ("log_a,b\n0.5,0.5", "log_a", None, right(np.exp(0.5) * (T - 0.5))),
    ("a,b,slip\n1.2,0.5,0.1", "slip", None, right(Z, 0, 0.9)),
    ("model,a1,b1,b2,c\nrsm,1,-1,1,0.5", "they fill c", None, credit(T + 1.5, T - 0.5)),
    ("a1,d1,d2,c\n1.2,0.1,-2.3,0.5", "they fill c", None, graded(*STEPS)),
    ("a,c\n1.2,-0.6", "c seems to be no asymptote", None, right(Z)),
    ("a,c,b,g\n1.2,-0.6,0.5,0.2", "c may or may not", None, right(Z, 0.2)),
    ("a,b,b_2029\n1.2,0.5,0.7", "b_2029", None, right(Z)),
    ("a,b,b_2029\n1.2,0.7,0.5", "b_2029", "b =", right(Z)),
    ("a,b,d\n1.2,0.5,2.5", "b, d give two locations", None, right(Z)),
    ("descrimination,b\n1.2,0.5", "descrimination", None, right(Z)),
    ("a,b,kappa\n1.2,0.5,1.7", "kappa", None, right(1.7 * Z)),
    ("model,a,b,s1,s2\nGPC,1.2,0.4,-0.9,1.1", "s1, s2 may hold them", None, credit(*STEPS)),
    ("model,a,mu,d1,d2\nGR,1.2,-0.5,0.6,-1.8", "mu may be a location", None, graded(*STEPS)),
    ("a,c,b\n1.2,-0.6,0.5", "c is below 0", None, right(Z)),
    ("a,b,p_guess\n1.2,0.5,0.2", "p_guess", None, right(Z, 0.2)),
    ("a,b,link\n1.2,0.5,probit", "normal metric", None, right(1.702 * Z)),
    ("model,par.1,par.2,par.3\n1PLM,1,0.5,0", "1PL items fill", None, right(T - 0.5)),
    ("a1,a2,b\n1.2,0.3,0.5", "b is ambiguous", None, right(1.2 * T + 0.3 * U - 0.5)),
    ("a_verbal,a_variance,d\n1.2,0.1,-0.6", "a_variance", None, right(Z)),
    ("model,a,item_mean,b1,b2\nGPC,1.2,0.5,-1,1", "item_mean may be", None, credit(*STEPS)),
    ("a_probit,b_probit\n1.2,0.5", "normal metric", None, right(1.702 * Z)),
    ("a,b,type\n1.2,0.5,Normal ogive", "normal metric", None, right(1.702 * Z)),
    ("-b\n-0.5", "-b can be read", "d =", right(T - 0.5)),
    ("b,A_pct\n0.5,0.31", "A_pct", "attributes", right(T - 0.5)),
    ("loading,threshold\n1.2,0.6", "threshold can be read", "minus_d", right(Z)),
    ("model,a,b1,b2,b3\nGPC,1.2,-0.5,1.5,-99", "-99 among", None, credit(*STEPS)),
    ("MODEL,PAR1,PAR2,PAR3,PAR4\nGR,1.2,-0.5,1.5,999", "999 among", None, graded(*STEPS)),
    ("a,c,g\n1.2,-0.6,0.2", "c may or may not", None, right(Z, 0.2)),
    ("a1,b1,c1\n1.2,0.5,0.2", "c1", "c =", right(Z, 0.2)),
    ("model,a,t1,t2\nGR,1.2,-0.5,1.5", "t1, t2 are its steps", None, graded(*STEPS)),
    ("model,a,b,b2\nGR,1.2,-0.5,1.5", "skip a number", 'steps = ["b"', graded(*STEPS)),
    ("a,b1,b2\n1.2,-0.5,1.5", "steps but no model", None, graded(*STEPS)),
    ("a,b1,b2\n1.2,-0.5,1.5", "steps but no model", 'model = "GPC"', credit(*STEPS)),
    ("model,a,b1,b2,b3,b4\nGPC,1.2,-0.5,1.5,0,0", "ends in a 0", None, credit(*STEPS)),
]


@pytest.mark.parametrize(("text", "words", "choice", "curve"), UNCLEAR)
def test_what_is_unclear_is_refused_once_and_loads_after_pasting(text, words, choice, curve):
    with pytest.raises(InputError, match=words):
        Model(table(text), length=1)
    assert_curves(Model(table(text), length=1, **pasted(table(text), choice)).pool, [curve])


@pytest.mark.parametrize(
    "text", [*dict.fromkeys(row[0] for row in UNCLEAR), "a_old,b_old,a_new,b_new\n1.1,0.4,1.2,0.5"]
)
def test_pasting_without_choosing_between_readings_is_refused_again(text):
    lines = printed(table(text))
    if any(line.startswith("#") for line in lines):
        assert printed(table(text), **tomllib.loads("\n".join(["[pool]", *lines]))) == lines
    else:
        assert text.startswith("model,par.1")  # which has one reading


def test_alpha_may_be_the_intercept_and_beta_the_slope():
    items = table("alpha,beta\n0.6,1.2")
    settings = pasted(items, 'a = "beta"', 'minus_d = "alpha"')
    assert_curves(Model(items, length=1, **settings).pool, [right(Z)])


def test_difficulties_that_words_tell_apart_are_offered_as_steps():
    items = table("model,a,b_easy,b_hard\nGR,1.2,-0.5,1.5")
    assert_curves(Model(items, length=1, **pasted(items, "steps")).pool, [graded(*STEPS)])


def test_a_statistics_name_does_not_explain_numbers_that_it_cannot_have():
    items = table("b,discrimination_index\n0.5,1.2\n0,0.8")
    assert_curves(Model(items, length=1, **pasted(items, "a =")).pool, [right(Z), right(0.8 * T)])
    classical = table("b,discrimination_index,mean\n0.5,0.4,1.2\n0,-0.1,-99")
    assert_curves(Model(classical, length=1).pool, [right(T - 0.5), right(T)])
    with pytest.raises(InputError, match="level may be a location"):
        Model(table("model,a,level,b1,b2\nGPC,1.2,-0.5,0,2"), length=1)


@pytest.mark.parametrize(("header", "ids"), [("b,seq,uin", "31524"), ("seq,uin,b", "71524")])
def test_a_few_items_are_not_numbered_beside_numbers_that_may_be_their_ids(header, ids):
    items = pd.DataFrame({"b": 0.5, "seq": range(1, 6), "uin": list(ids)})[header.split(",")]
    assert Model(items, length=1, **pasted(items)).pool.ids == tuple(ids)


def test_a_zero_that_pads_other_rows_is_not_taken_for_a_step():
    items = table("ID,MODEL,PAR1,PAR2,PAR3,PAR4\nA,2PL,1.2,0.5,0,0\nB,GPC,1.2,-0.5,1.5,0\n")
    assert_curves(Model(items, length=1, **pasted(items)).pool, [right(Z), credit(*STEPS)])
    kept = Model(items, length=1, **pasted(items, 'padding = "none"')).pool
    assert_curves(kept, [right(Z), credit(*STEPS, 1.2 * T)])


def test_the_slopes_that_a_rasch_run_reports_are_not_used_unasked():
    items = table("model,measure,discrim\nRasch,0.5,0.9\nRasch,-1,1.2\n")
    pool = Model(items, length=1, **pasted(items)).pool
    assert_curves(pool, [right(T - 0.5), right(T + 1)])


def test_a_placeholder_among_offsets_is_not_taken_for_a_step():
    items = table("model,a,b,d1,d2,d3\n" + "GPC,1.2,0.5,0,1,-1\n" * 2)
    assert_curves(Model(items, length=1, **pasted(items)).pool, [credit(*STEPS)] * 2)


@pytest.mark.parametrize("values", [[0.31, 0.55, 0.62, 0.8, 0.93], [1, 2, 2, 3, 5]])
def test_a_classical_difficulty_is_not_taken_for_b(values):
    items = pd.DataFrame({"id": list("ABCDE"), "difficulty": values, "discrimination": 0.35})
    assert Model(items, length=1, **pasted(items)).pool.parameters is None


def test_a_standard_error_is_no_dimension():
    items = table("a_motor,a_motor_se,a_speed,se(a_speed),d\n1.2,0.1,0.3,0.2,0.5")
    pool = Model(items, length=1).pool
    assert pool.dimensions == ("motor", "speed")
    assert_curves(pool, [right(1.2 * T + 0.3 * U + 0.5)])
    assert pool.bank.error_covariance[0].diagonal()[:2] == pytest.approx([0.01, 0.04])


@pytest.mark.parametrize("errors", ["se_a,se_b", "A-Param-SE,Std. Error (b)", "slope_se,bSE"])
def test_standard_errors_follow_their_parameters(errors):
    bank = Model(table(f"difficulty,discrimination,{errors}\n0.5,1.2,0.1,0.2"), length=1).pool.bank
    # The intercept is −a·b.
    expected = [[0.01, -0.005], [-0.005, 0.5**2 * 0.01 + 1.2**2 * 0.04]]
    assert bank.error_covariance[0, :2, :2] == pytest.approx(np.array(expected))


def test_another_column_for_a_proposed_role_is_offered_in_its_place():
    items = table("a,b_old,b_new\n1.2,0.7,0.5")
    assert_curves(Model(items, length=1, **pasted(items, 'b = "b_new"')).pool, [right(Z)])


def test_the_printed_lines_keep_what_the_model_already_says():
    items = table("nr,x,beta\n7,1.2,0.5")
    known = {"columns": {"id": "nr", "a": "x"}}
    assert pasted(items, pool=known)["pool"]["columns"] == {"id": "nr", "a": "x", "b": "beta"}


def test_a_setting_that_names_no_column_is_refused():
    with pytest.raises(InputError, match=r"(?s)pool\.columns\.b names 'betta'.*'beta'"):
        Model(table("a,beta\n1,0.5"), length=1, pool={"columns": {"b": "betta"}})
    with pytest.raises(InputError, match=r"no setting pool\.columns\.stpes"):
        Model(table("a,b\n1,0.5"), length=1, pool={"columns": {"stpes": "b"}})


def test_a_column_cannot_be_two_parameters():
    with pytest.raises(InputError, match="names 'beta' as both a and b"):
        Model(table("alpha,beta\n1,0.5"), length=1, pool={"columns": {"a": "beta", "b": "beta"}})


def test_two_scaling_constants_are_not_multiplied_or_chosen_between():
    items = table("a,b,D\n1.2,0.5,1.7")
    assert_curves(Model(items, length=1, pool={"scaling": 1.702}).pool, [right(1.7 * Z)])
    with pytest.raises(InputError, match=r"pool\.scaling is 1, and the file gives"):
        Model(items, length=1, pool={"scaling": 1})


@pytest.mark.parametrize("header", ["X", "Unnamed: 0", "item_name", "Question ID", "wort"])
def test_ids_under_another_header_are_kept(header):
    assert Model(table(f"{header},b\nX2,0\nX3,1\nX5,2"), length=1).pool.ids == ("X2", "X3", "X5")


@pytest.mark.parametrize(
    "text",
    ["pos,b\n3,0.5\n1,1.5\n2,-1", "b,bank_no\n0.5,3\n1.5,1\n-1,2", "X,pos,b\n1,3,0\n2,1,1\n3,2,2"],
)
def test_rows_are_not_numbered_beside_a_column_of_numbers_that_may_be_ids(text):
    items = table(text)
    assert Model(items, length=1, **pasted(items)).pool.ids == ("3", "1", "2")
    assert Model(items, length=1, **pasted(items, "attributes")).pool.ids == ("1", "2", "3")


def test_passages_and_areas_are_not_taken_for_ids():
    items = pd.DataFrame({"area": list("xyzxyz"), "b": 0.0, "stid": list("ABCDEF")})
    assert Model(items, length=1).pool.ids == tuple("123456")


def test_an_item_without_estimates_does_not_renumber_the_others():
    with pytest.raises(InputError, match="row 3: the row has only NA"):
        Model(table("a,b\n1,0\nNA,NA\n1,1"), length=1)


def test_a_row_of_data_is_not_taken_for_the_header(tmp_path):
    rows = "letter,foil1,foil2,x.a,x.b\nm,p,x,1.2,0.5\nd,a,b,1.2,0.5\nt,q,v,1.2,0.5\n"
    (tmp_path / "items.csv").write_text(rows)
    pool = Model(tmp_path / "items.csv", length=1).pool
    assert pool.ids == ("m", "d", "t")
    assert_curves(pool, [right(Z)] * 3)


KNOWN = {
    "id": ["id", "item", "item id", "item name", "question id"],
    "model": ["model", "irt model", "item model"],
    "a": ["a", "slope", "discrimination", "irt a", "a param", "par a", "a est"],
    "b": ["b", "difficulty", "location", "irt b", "b parameter", "item difficulty"],
    "d": ["d", "intercept"],
    "c": ["c", "g", "guessing", "lower asymptote", "c param", "pseudo guessing"],
    "u": ["u", "upper asymptote"],
    "steps": ["b{}", "cb{}", "step {}", "threshold {}"],
    "scaling": ["d constant", "scaling", "scale factor"],
}
OTHER = {
    "id": ["wort", "x", "ref"],
    "model": ["type", "kind"],
    "a": ["alpha", "new a", "a 2030", "steilheit", "a1"],
    "b": ["beta", "delta", "b final", "lage", "tau"],
    "d": ["c1", "easiness", "achse"],
    "c": ["gamma", "lower", "raten", "c hat 2"],
    "u": ["upper", "oben", "inattention"],
    "steps": ["tau{}", "beta {}", "delta{}", "k{}", "cat {}"],
    "scaling": ["kappa", "scale"],
}
HARMLESS = {
    "area": lambda rng: rng.choice(["algebra", "geometry"]),
    "seconds": lambda rng: rng.choice([30, 60]),
    "p value": lambda rng: round(rng.random(), 2),
    "infit": lambda rng: round(rng.uniform(0.8, 1.2), 2),
    "option a": lambda rng: round(rng.random(), 2),
    "se b": lambda rng: round(rng.uniform(0.05, 0.2), 2),
    "difficulty level": lambda rng: rng.randint(1, 3),
}
ODD = {
    name: lambda rng: round(rng.uniform(-1, 2), 2)
    for name in ["old b", "beta", "alpha", "foo", "tau", "slope 2", "intercept 2029", "gamma"]
}


def generated_bank(rng):
    """Columns by role, and each item's curve."""
    model = rng.choice(["1PL", "2PL", "3PL", "4PL", "GR", "GPC"])
    scaling = rng.choice([1, 1, 1.7])
    by_intercept = rng.random() < 0.2 and model in ("2PL", "3PL")
    rows = []
    curves = []
    for at in range(8):
        a = 1 if model == "1PL" else round(rng.uniform(0.5, 2), 2)
        b, c, u = (round(rng.uniform(*ends), 2) for ends in [(-2, 2), (0.1, 0.3), (0.9, 0.99)])
        row = {"id": f"Q{at}", "model": model} | ({} if model == "1PL" else {"a": a})
        row |= {} if scaling == 1 else {"scaling": scaling}
        if model.startswith("G"):
            steps = [b - 0.805, b + 0.105, b + 0.905]
            logits = [scaling * a * (T - step) for step in steps]
            curves.append((graded if model == "GR" else credit)(*logits))
            rows.append(row | dict(enumerate(steps)))
            continue
        asymptotes = dict([("c", c), ("u", u)][: max(int(model[0]) - 2, 0)])
        curves.append(right(scaling * a * (T - b), *asymptotes.values()))
        rows.append(row | asymptotes | ({"d": -a * b} if by_intercept else {"b": b}))
    frame = pd.DataFrame(rows)
    return frame if model.startswith("G") or rng.random() < 0.5 else frame.drop(
        columns="model"
    ), curves


def respelt(rng, name):
    words = name.split()
    styles = [" ".join(words), "_".join(words), ".".join(words), "-".join(words).upper()]
    return rng.choice(
        [*styles, " ".join(words).title(), words[0] + "".join(map(str.title, words[1:]))]
    )


def disguised(rng, frame, usual):
    spellings = {
        role: rng.choice(names if usual or rng.random() < 0.8 else OTHER[role])
        for role, names in KNOWN.items()
    }
    first = rng.choice([0, 1])
    stem = respelt(rng, spellings["steps"])
    names = {role: respelt(rng, name) for role, name in spellings.items()}
    frame = frame.rename(columns=names | {at: stem.format(at + first) for at in range(3)})
    extras = HARMLESS if usual else HARMLESS | ODD
    for name in rng.sample([n for n in extras if n not in spellings.values()], rng.randint(0, 3)):
        frame[respelt(rng, name)] = [extras[name](rng) for _ in range(len(frame))]
    return frame[rng.sample(list(frame.columns), len(frame.columns))]


@pytest.mark.parametrize("seed", range(4))
def test_a_bank_under_random_headers_gives_its_curves_or_is_refused(seed, tmp_path):
    rng = random.Random(seed)
    loaded = 0
    for turn in range(150):
        frame, curves = generated_bank(rng)
        usual = turn % 3 == 0
        disguised(rng, frame, usual).to_csv(tmp_path / "items.csv", index=False)
        try:
            pool = Model(tmp_path / "items.csv", length=1).pool
            assert pool.bank
        except InputError:
            assert not usual
            continue
        assert_curves(pool, curves)
        assert pool.ids == tuple(frame["id"])
        loaded += not usual
    assert 10 < loaded < 90
