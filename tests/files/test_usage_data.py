"""QTI usage data as an item table."""

import pytest

import shadowcat as sc
from tests.support.curves import T, U, assert_curves, credit, right


def statistic(name, item, value, more=""):
    content = f'<targetObject identifier="{item}"/><value>{value}</value>'
    return f'<ordinaryStatistic name="{name}" {more}>{content}</ordinaryStatistic>'


def steps(item, **values):
    entries = "".join(f'<mapEntry mapKey="{key}" mappedValue="{x}"/>' for key, x in values.items())
    content = f'<targetObject identifier="{item}"/><mapping>{entries}</mapping>'
    return f'<categorizedStatistic name="D-Parm">{content}</categorizedStatistic>'


def pool_of(tmp_path, *statistics, head='<?xml version="1.0"?>', encoding="utf-8", **pool):
    space = "http://www.imsglobal.org/xsd/imsqti_usagedata_v3p0"
    path = tmp_path / "usage.xml"
    path.write_text(
        f'{head}\n<usageData xmlns="{space}">{"".join(statistics)}</usageData>', encoding
    )
    return sc.Model(path, length=1, pool={"scaling": 1.7} | pool).pool


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_parameters_are_read_under_either_spelling_and_others_passed_over(tmp_path, encoding):
    option = statistic("B-Param", "é", 9).replace('"/>', '" partIdentifier="A"/>')
    pool = pool_of(
        tmp_path,
        statistic("P-value", "é", 0.6),
        statistic("A-Parm", "é", 1.2),
        statistic("B-Param", "é", " -0.5 "),
        statistic("c-param", "é", 0.2),
        option,
        statistic("B-Param", "S", 9).replace('"/>', '" objectType="section"/>'),
        statistic("B-Param", "R", 0.3),
        statistic("A-Param", "G", 0.8),
        steps("G", d2=-0.2, d1=0.4),
        model="GPC",
        encoding=encoding,
    )
    assert pool.ids == ("é", "R", "G")
    for theta in (T, U):
        expected = [
            right(1.7 * 1.2 * (theta + 0.5), 0.2),
            right(1.7 * (theta - 0.3)),
            credit(1.7 * 0.8 * (theta - 0.4), 1.7 * 0.8 * (theta + 0.2)),
        ]
        assert_curves(pool, expected, (theta,))


def test_what_the_file_does_not_say_is_asked_for(tmp_path):
    graded = statistic("A-Param", "G", 1), statistic("B-Param", "G", 0.5), steps("G", d1=1, d2=-1)
    with pytest.raises(sc.InputError, match="scaling constant"):
        pool_of(tmp_path, statistic("B-Param", "R", 0.3), scaling=None)
    with pytest.raises(sc.InputError, match="model = "):
        pool_of(tmp_path, *graded, offsets="minus")
    with pytest.raises(sc.InputError, match="offsets = "):
        pool_of(tmp_path, *graded, model="GPC")
    pool = pool_of(tmp_path, *graded, model="GPC", offsets="minus", scaling=1)
    assert_curves(pool, [credit(T + 0.5, T - 1.5)])


def test_one_of_several_contexts_is_chosen(tmp_path):
    both = [statistic("B-Param", "R", at, f'context="year {at}"') for at in (1, 2)]
    with pytest.raises(sc.InputError, match="'R'"):
        pool_of(tmp_path, *both)
    pool = pool_of(tmp_path, *both, where="CONTEXT == 'year 2'", scaling=1)
    assert_curves(pool, [right(T - 2)])


def test_standard_errors_are_read(tmp_path):
    given = [statistic(f"{name}-Param", "R", 1, 'stdError="0.25"') for name in "AB"]
    assert pool_of(tmp_path, *given).bank.errors.max() > 0


@pytest.mark.parametrize(
    ("content", "head", "cause"),
    [
        (statistic("B-Param", "R", "&e;"), '<!DOCTYPE u [<!ENTITY e "1">]>', "DOCTYPE"),
        (statistic("B-Param", "R", "&e;"), "<!-- -->", "row 2: the XML is not well formed"),
        (statistic("B-Param", "R", 1) + statistic("B-Parm", "R", 2), "", "two values"),
        (statistic("P-value", "R", 1), "", "no item parameters"),
        (statistic("B-Param", "R", "high"), "", "not a number"),
        (statistic("B-Param", "R", 1) + statistic("A-Param", "R", ""), "", "not a number"),
        (statistic("D-Param", "R", 1.7), "", "does not list an item's steps"),
        (steps("R", d1=0, d3=1), "", "does not list an item's steps"),
    ],
)
def test_wrong_usage_data_is_refused(tmp_path, content, head, cause):
    with pytest.raises(sc.InputError, match=cause):
        pool_of(tmp_path, content, head=head)
