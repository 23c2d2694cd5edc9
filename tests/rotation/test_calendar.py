"""The calendar of a rotation."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import shadowcat
from shadowcat import InfeasibleError, InputError
from shadowcat.files.reading import parse_table, read_table
from shadowcat.rotation.calendar import Slots
from shadowcat.rotation.inputs import read_windows
from shadowcat.rotation.settings import RotationSettings
from shadowcat.solver.solution import Solution, Status
from tests.support import small_batches as small


def slots_of(text, **settings):
    return read_windows(parse_table(text, {"WINDOW"}, "windows.csv"), RotationSettings(**settings))


@pytest.mark.parametrize(
    ("rest", "shared"), [(0, False), (1, False), (1, True), (2, True), (9, True)]
)
@pytest.mark.parametrize("seed", range(3))
def test_the_assignment_equals_enumeration(seed, rest, shared):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"window": [1, 1, 2, 3, 3, 4], "site": list("abaaba")})
    table["examinees"] = loads = rng.integers(100, 900, 6)
    settings = RotationSettings(rest=rest, share_across_sites=shared)
    slots = read_windows(read_table(table, {"WINDOW"}), settings)
    rates = np.kron(np.eye(3), [0.25, 0.1])
    past = rng.integers(0, 200, 6).astype(float)
    windows = table["window"].tolist()

    def allowed(pools):
        gaps = [
            windows[b] - windows[a] for a, b in combinations(range(6), 2) if pools[a] == pools[b]
        ]
        return all(gap > rest or (shared and not gap) for gap in gaps)

    def cost(pools):
        busy = np.bincount(pools, loads, 3)
        return (past + busy @ rates).max() + 0.025 * busy.max()

    legal = list(filter(allowed, product(range(3), repeat=6)))
    if not legal:
        with pytest.raises(InfeasibleError, match="needs 4 pools"):
            slots.check(3)
        return
    assigned = slots.assign(rates, past)
    assert allowed(assigned)
    assert cost(assigned) == pytest.approx(min(map(cost, legal)), rel=0.002)


@pytest.mark.parametrize("shared", [False, True])
def test_a_long_calendar_is_valid_even_if_the_solver_finds_nothing(shared, monkeypatch):
    monkeypatch.setattr(
        f"{Slots.__module__}.solve_integer", lambda *_, **__: Solution(Status.UNKNOWN)
    )
    rows = [f"{w},{s},{100 + 37 * w * s % 500}\n" for w in range(100) for s in range(1 + w % 4)]
    slots = slots_of("window,site,examinees\n" + "".join(rows), rest=2, share_across_sites=shared)
    pools = slots.pools_needed
    table = slots.table(slots.assign(np.eye(pools), np.zeros(pools))).astype({"window": int})
    assert pools == (3 if shared else 9)
    assert set(table.groupby("pool")["window"].diff().dropna()) & {0, 1, 2} <= (
        {0} if shared else set()
    )


def test_exposures_are_projected_against_the_limit():
    windows = pd.DataFrame({"window": ["May", "June", "July"], "examinees": [400, 800, 1200]})
    history = pd.DataFrame({"item": ["I3", "gone"], "exposures": [150, 7]})
    settings = {"pools": 2, "max_spread": 0.5, "history": history, "retire_after": 200}
    model = shadowcat.Model(
        small.pool(1, 40),
        length=4,
        rotation=settings | {"windows": windows.assign(pool=[2, None, None])},
    )
    result = model.rotate(n=40, seed=1)
    one, two = (s.items.set_index("item")["exposure"].clip(upper=0.25) for s in result.simulations)
    table = result.exposures.set_index("item")
    assert result.calendar["pool"].tolist() == [2, 1, 2]
    assert table["projected"][one.index].to_numpy() == pytest.approx(800 * one)
    assert table["projected"][two.index].to_numpy() == pytest.approx(1600 * two)
    assert table["total"]["I3"] == 150 + table["projected"]["I3"]
    assert ((table["retires_in"] != "") == (table["total"] >= 200)).all()
    assert set(table["retires_in"][one.index].drop("I3", errors="ignore")) == {"", "June"}
    assert "gone" in result.notes[0]


@pytest.mark.parametrize(
    ("labels", "order"),
    [("10 9 2", "2 9 10"), ("2031-02 2030-11", "2030-11 2031-02"), ("spring fall", "spring fall")],
)
def test_windows_are_in_order_of_time(labels, order):
    text = "Window;Examinees\n" + "".join(f"{label};5\n" for label in labels.split())
    assert slots_of(text).windows == tuple(order.split())


def test_fixed_pools_that_get_no_rest_are_refused():
    with pytest.raises(InfeasibleError, match="clear some cells"):
        slots_of("window,examinees,pool\n1,5,2\n2,5,2\n").check(3)


def test_every_fault_of_the_windows_is_reported_at_once():
    with pytest.raises(InputError) as caught:
        slots_of('window,examinees\n1,5\n1,6\n,7\n2,\n3,-1\n4,1.000\n5,"1,500"\n6,2.5\nTotal,9\n')
    assert sorted(problem.row for problem in caught.value.problems) == [3, 4, 5, 6, 7, 8, 9, 10]


def test_a_windows_dates_reach_the_calendar():
    slots = slots_of("window,examinees,start,end\n2,5,2031-02-01,2031-02-28\n1,5,2031-01-01,\n")
    table = slots.table(np.array([1, 0]))
    assert table[["pool", "start", "end"]].to_numpy().tolist() == [
        [1, "2031-01-01", ""],
        [2, "2031-02-01", "2031-02-28"],
    ]
