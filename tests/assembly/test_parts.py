"""Forms that differ and the modules of panels: optima, rules, limits and refusals."""

import json
from dataclasses import replace
from itertools import combinations, product

import highspy
import numpy as np
import pandas as pd
import pytest

import shadowcat
from models import generate
from shadowcat import Count, Enemies, Include, InfeasibleError, InputError, Order, PerStimulus, Sum
from shadowcat.model.sources import Sources
from tests.support import small_batches as small
from tests.support.panels import modules, mstata_model, one_three_three
from tests.support.paths import MODELS

EASY_AND_HARD = [{"name": "easy", "length": 2, "theta": -1}, {"name": "hard", "theta": 1}]


def disjoint(*choices):
    return (s for s in product(*choices) if len(set().union(*s)) == sum(map(len, s)))


def paths_of(result):
    """Item ids, put together from forms.csv and paths.csv alone."""
    items = result.forms.groupby(["form", "part"])["item"].agg(list)
    rows = result.paths[["form", "path"]].to_numpy()
    return [[i for part in path.split(" > ") for i in items[form, part]] for form, path in rows]


@pytest.mark.parametrize("seed", range(3))
def test_parts_share_their_shortfall_as_enumeration_does(seed):
    items = small.pool(seed)
    rules = [Count("AREA == 'x'", 1, 2), Count("AREA == 'y'", 2, None, applies_to="Hard")]
    result = small.model(items, rules, part=EASY_AND_HARD).assemble(seed=1)
    is_x = items["area"].to_numpy() == "x"
    easy, hard = (
        {f: small.information(items, t)[list(f)].sum() for f in combinations(range(10), length)
         if 1 <= is_x[list(f)].sum() <= most}
        for t, length, most in [(-1.0, 2, 2), (1.0, 3, 1)]
    )  # fmt: skip
    best = [max(easy.values()), max(hard.values())]
    least = min(1 - min(easy[e] / best[0], hard[h] / best[1]) for e, h in disjoint(easy, hard))
    assert result.totals["own_bound"].tolist() == pytest.approx(best)
    assert result.objective == pytest.approx(least, abs=1e-5)
    assert (
        result.forms[["form", "part"]].to_numpy().tolist() == [[1, "easy"]] * 2 + [[2, "hard"]] * 3
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_small_panel_equals_enumeration(seed):
    items = small.pool(seed, 9)
    rules = [
        Count("AREA == 'x'", 2, 3),
        Sum("SECONDS", None, 230),
        Enemies("ID %in% c('I0', 'I3')"),
    ]
    passages = [{1, 2}, {5, 6}] * (seed % 2)
    if passages:
        items["stid"] = [None, "P", "P", None, None, "Q", "Q", None, None]
    theta = [0.0, -1.0, 1.0]
    parts = [m | {"theta": t} for m, t in zip(modules([1, 2], 2), theta, strict=True)]
    model = small.model(items, rules, None, objective="maximin", part=parts)
    information = small.information(items, theta)
    valid = {tuple(form) for form in small.legal_forms(model)}
    values = [
        min(information[at, list(module)].sum() for at, module in enumerate(panel))
        for panel in disjoint(*[list(combinations(range(9), 2))] * 3)
        if all(tuple(sorted(panel[0] + last)) in valid for last in panel[1:])
        and all(sum(bool(passage & set(module)) for module in panel) < 2 for passage in passages)
    ]
    if not values:
        with pytest.raises(InfeasibleError, match="path 1a > 2"):
            model.assemble(seed=1)
        return
    result = model.assemble(seed=1)
    assert (result.status, result.objective) == ("optimal", pytest.approx(max(values), abs=1e-5))


@pytest.mark.parametrize("limits", [{}, {"max_item_use": 2, "max_overlap": 4, "anchors": 0}])
@pytest.mark.parametrize("kind", ["discrete", "passages"])
def test_every_path_keeps_every_rule_and_every_panel_the_limits(kind, limits):
    if kind == "discrete":
        items, stimuli = generate.science(200, 1), None
        rules = [Count("AREA", 3, 5), Sum("SECONDS", 780, 860), Enemies("ENEMIES")]
        rules.append(Count("DEPTH == 3", 2, None, applies_to="3c", weight=0.1))
    else:
        items, stimuli = generate.reading(36)
        rules = [PerStimulus(2, 4), Count("SKILL", 1, 5), Count("", 3, 5, unit="stimulus")]
    anchors = [items["id"][0]] * ("anchors" in limits)
    settings = {"forms": 3, "part": one_three_three(4)} | limits | {"anchors": anchors}
    model = shadowcat.Model(items, rules, stimuli=stimuli, assembly=settings)
    steps = []
    result = model.assemble(seed=1, progress=small.ctrl_c_after(50, steps))
    paths = paths_of(result)
    assert len(paths) == 21
    assert model.audit(paths).failures == result.audit.failures == 0
    assert all(set(anchors) <= set(path) for path in paths)
    assert not result.forms.duplicated(["form", "item"]).any()
    counted = result.forms[~result.forms["item"].isin(anchors)]
    if stimuli is not None:
        assert result.forms.groupby(["form", "stimulus"])["part"].nunique().max() == 1
        counted = counted[counted["stimulus"] != (items["stid"][0] if anchors else "")]
    assert counted["item"].value_counts().max() <= limits.get("max_item_use", 1)
    panels = counted.groupby("form")["item"].agg(set)
    assert max(len(a & b) for a, b in combinations(panels, 2)) <= limits.get("max_overlap", 0)
    assert result.objective < steps[0]


def test_a_panel_reaches_the_optimum_of_mstata(peer):
    assert 5.168637 / 1.001 <= mstata_model(peer).assemble(seed=1).objective <= 5.168638


def test_an_item_that_one_part_includes_stays_out_of_the_others():
    items = small.pool(0)
    best = items["id"][small.information(items, 1.0).argmax()]
    rule = Include(f"ID == '{best}'", applies_to="easy")
    forms = small.model(items, [rule], forms=2, part=EASY_AND_HARD).assemble(seed=1).forms
    assert forms[forms["item"] == best]["part"].tolist() == ["easy", "easy"]


def test_an_exported_panel_has_the_same_optimum(tmp_path):
    settings = {"forms": 2, "max_overlap": 2, "part": modules([1, 2], 1)}
    model = small.model(small.pool(0, 6), [Count("AREA", 1, 1)], None, **settings)
    result = model.assemble(seed=1, export=tmp_path / "panel.lp")
    elsewhere = highspy.Highs()
    elsewhere.silent()
    elsewhere.readModel(str(tmp_path / "panel.lp"))
    elsewhere.run()
    assert -elsewhere.getObjectiveValue() == pytest.approx(result.objective, abs=1e-5)


def test_the_command_reads_applies_to_and_writes_each_part(run, tmp_path):
    (tmp_path / "rules.csv").write_text(
        'TYPE,CONDITION,APPLIES_TO\nExclude,DEPTH == 3,"easy, middle"\nEnemy,ENEMIES,each part\n'
    )
    (tmp_path / "model.toml").write_text(
        f"blueprint = 'rules.csv'\n[pool]\nitems = '{MODELS / 'science/items.csv'}'\n"
        "[assembly]\nforms = 2\ngap = 0.1\n"
        "[[assembly.part]]\nname = 'easy'\nlength = 6\ntheta = -1\ntarget = 90\n"
        "[[assembly.part]]\nname = 'middle'\nlength = 8\n"
    )
    printed = run("assemble", ".", "--seed", 1, "--out", "out")
    spread = json.loads((tmp_path / "out/summary.json").read_text())["information_spread"]
    curves = pd.read_csv("out/curves.csv").query("-2 <= theta <= 2 and theta % 0.25 == 0")
    alike = curves.groupby(["part", "theta"])["information"]
    assert spread == pytest.approx((1 - alike.min() / alike.max()).max())
    assert ("not parallel" in printed) == (spread > 0.1)
    assert "The target of easy is out of reach" in printed
    assert "Only forms and panels keep" in run("check", ".")
    depth = pd.read_csv(MODELS / "science/items.csv").set_index("id")["depth"]
    forms = pd.read_csv("out/forms.csv")
    assert forms.groupby(["form", "part"]).size().tolist() == [6, 8, 6, 8]
    assert depth[forms["item"]].max() < 3
    assert np.unique(pd.read_csv("out/conversion.csv")["part"]).tolist() == ["easy", "middle"]


@pytest.mark.parametrize(
    ("rules", "settings", "words"),
    [
        ([Count("AREA == 'x'", 3, None, applies_to="2b")], {}, "in module 2b, no test can"),
        (
            [Count("AREA == 'x'", 0, 1), Count("AREA == 'x'", 2, 2, applies_to="2b")], {},
            r"(?s)C2 .*in module 2b\n.*C1 .*in path 1a > 2b\n",
        ),
        ([], {"forms": 2}, r"(?s)2 panels cannot.*max_item_use = 1"),
        ([Count("", 3, 3, applies_to="* > 2b")], {}, r"C1 .*in path 1a > 2b\n"),
        ([Count("", 5, 5)], {}, r"length: exactly 5\), in path 1a > 2"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("job", ["assemble", "check"])
def test_conflicts_name_the_module_or_path(rules, settings, words, job):
    model = small.model(small.pool(0), rules, None, part=modules([1, 2], 2), **settings)
    with pytest.raises(InfeasibleError, match=words):
        getattr(model, job)()


def test_check_proves_panels_and_says_what_is_odd():
    rules = [Count("", 2, 2, applies_to="each part"), Order("SECONDS")]
    found = small.model(small.pool(0), rules, None, part=modules([1, 2], None), theta=0).check()
    assert found.facts["Length"] == "4"
    assert found.facts["Panels"] == "1 panel (1-2) can be built, with 2 paths each"
    assert "ordered within each module" in repr(found)
    assert "2a, 2b all aim at the same abilities" in repr(found)


def test_order_sorts_each_module():
    items = small.pool(0)
    result = small.model(items, [Order("SECONDS")], None, part=modules([1, 2], 3)).assemble(seed=1)
    assert (
        result.forms.merge(items, left_on="item", right_on="id")
        .groupby("part")["seconds"]
        .is_monotonic_increasing.all()
    )
    assert result.audit.failures == 0


def test_a_degenerate_relaxation_is_solved():
    parts = [{"name": "a", "length": 4, "reference": [f"SCI000{n}" for n in "1234"]}]
    settings = {"part": [*parts, {"name": "b", "length": 4}], "forms": 2, "gap": 0.1}
    model = shadowcat.Model(generate.science(150, 1), assembly=settings)
    assert model.assemble(seed=1, progress=small.ctrl_c_after(1, [])).audit.failures == 0


@pytest.mark.parametrize(
    ("change", "rule", "words"),
    [
        ({"lenght": 2}, {}, "in part 2b there is no setting lenght; write 'length'"),
        ({"name": "2A"}, {}, "two are called"),
        ({"length": None}, {}, "part 2b: it has no length"),
        ({"length": [3, 2]}, {}, "length must be a whole number"),
        ({"stage": None}, {}, "these have none: 2b"),
        ({"stage": 4}, {}, "without a gap"),
        ({"stage": 1}, {}, "stage 1 has the modules"),
        ({"next": "1a"}, {}, "no module of stage 3"),
        ({"score_cuts": 1}, {}, "leads to 0 modules"),
        ({"target": [1, 2]}, {}, "part 2b: .*at which abilities"),
        ({}, {"applies_to": "2c"}, "no such part"),
        ({}, {"applies_to": "2a > 1a"}, "stage 1 has no module '2a'"),
        ({}, {"applies_to": "* > * > 2a"}, "a path has 2 modules"),
        ({"name": "null"}, {}, "another meaning in APPLIES_TO"),
    ],
)
def test_bad_parts_are_refused(change, rule, words):
    parts = modules([1, 2], 2)
    parts[2] |= change
    with pytest.raises(InputError, match=words):
        small.model(small.pool(0), [Count("AREA", 1, None, **rule)], None, part=parts).assemble()


def test_a_stored_version_without_parts_keeps_all_its_rules():
    table = pd.DataFrame({"TYPE": ["Exclude"], "CONDITION": "AREA == 'x'", "APPLIES_TO": "grade 4"})
    sources = Sources.of({"pool.items": small.pool(0), "blueprint": table, "length": 1})
    model = shadowcat.Model.of(replace(sources, stored=True))
    assert model.audit([["I0"], ["I1"]]).broken == (("C1",), ())


def test_a_misspelt_applies_to_is_refused():
    table = pd.DataFrame(
        {"TYPE": "Count", "CONDITION": "AREA", "LB": 1, "UB": 2, "APPLY_TO": ["a"]}
    )
    with pytest.raises(InputError, match="no column applies_to"):
        shadowcat.Model(small.pool(0), table, length=3)
