"""False alarms, power and delay of `monitor` in adaptive tests, and its cost on large tables.

python -m benchmarks.monitoring [runs]
python -m benchmarks.monitoring size

Each run gives `models/science` to 3,000 examinees in the simulator, which takes about 20 seconds.
In a leak, half of the later 1,500 know four of the most used items, and the tests adapt to that.
"""

import os
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import shadowcat as sc
from benchmarks.timing import measured

SCIENCE = Path(__file__).parents[1] / "models/science"
PEOPLE = 3000
CASES = {"ideal": False, "untidy": True}
"""Untidy: the parameters have errors, the population is off the prior and rises, and one examinee
in fifty answers at random. It gets half as many runs."""


@cache
def much_used() -> list[str]:
    """Those that reach the exposure cap, or nearly."""
    items = sc.load(SCIENCE).simulate(400, seed=0, workers=1).items
    return list(items.query("exposure > 0.24")["item"])


def answers(seed: int, untidy: bool, leak: bool) -> tuple[pd.DataFrame, list[str]]:
    """The steps of one run, and the items that leaked."""
    model = sc.load(SCIENCE)
    rng = np.random.default_rng([seed, untidy, leak])
    bank = model.pool.bank
    theta = rng.normal(size=(PEOPLE, 1))
    if untidy:
        theta = 1.2 * theta + np.linspace(0, 0.8, PEOPLE)[:, None]
        stretch = rng.lognormal(0, 0.1, (len(bank), 1))
        offsets = rng.normal(0, 0.1, (len(bank), 1))
        intercepts = bank.intercepts * stretch + offsets
        bank = replace(bank, slopes=bank.slopes * stretch, intercepts=intercepts)
    scores = bank.draw_scores(theta, rng.random((PEOPLE, len(bank))))
    if untidy:
        careless = rng.random(PEOPLE) < 0.02
        scores[careless] = rng.binomial(bank.top_scores, 0.25, (careless.sum(), len(bank)))
    leaked = rng.choice(much_used(), 4, replace=False).tolist() if leak else []
    knows = (np.arange(PEOPLE) >= PEOPLE // 2) & (rng.random(PEOPLE) < 0.5)
    for item in model.pool.positions(leaked):
        scores[knows, item] = bank.top_scores[item]
    responses = pd.DataFrame(scores, columns=model.pool.ids)
    steps = model.simulate(responses=responses, seed=seed, workers=1).steps
    steps = steps[["examinee", "item", "score"]].astype({"examinee": int})
    person = steps["examinee"].to_numpy() - 1
    slowness = rng.normal(4, 0.3, PEOPLE)[person] + rng.normal(0, 0.45, len(steps))
    recalled = knows[person] & steps["item"].isin(leaked)
    groups = rng.choice(["a", "b"], PEOPLE)[person]
    seconds = np.exp(slowness) / np.where(recalled, 3, 1)
    return steps.assign(seconds=seconds.round(1), group=groups), leaked


def outcome(steps: pd.DataFrame, leaked: list[str]) -> dict[str, float]:
    model = sc.load(SCIENCE)
    whole = model.monitor(steps, group="group")
    row = {"a false alarm": bool(set(whole.flagged) - set(leaked))}
    if not leaked:
        looks = range(1000, PEOPLE, 1000)
        earlier = (model.monitor(steps[steps["examinee"] <= n], group="group") for n in looks)
        row["one at any of three looks"] = any(each.flagged for each in [whole, *earlier])
        return row | {"examinees who misfit": whole.examinees["flag"].str.contains("misfit").mean()}
    alarms = model.monitor(steps.drop(columns="seconds")).alarms
    alarms = alarms[alarms["item"].isin(leaked)]
    timed = whole.alarms[whole.alarms["item"].isin(leaked)].query("flag != 'dif'")
    return row | {
        "all four found by scores": len(alarms) == 4,
        "delay by scores": alarms["found_at"].astype(int).mean() - PEOPLE / 2,
        "error of since": (alarms["since"].astype(int) - PEOPLE / 2).abs().mean(),
        "all four found with times": set(leaked) <= set(whole.flagged),
        "delay with times": timed["found_at"].astype(int).groupby(timed["item"]).min().mean()
        - PEOPLE / 2,
    }


def alarms(runs: int) -> None:
    for name, untidy in CASES.items():
        seeds = range(max(runs // 2, 1) if untidy else runs)
        for leak in (False, True):
            rows = pd.DataFrame([outcome(*answers(seed, untidy, leak)) for seed in seeds])
            print(f"{name}, {'with a leak' if leak else 'sound'}: means of {len(rows)} runs")
            print(rows.mean().round(3).to_string(), flush=True)


def export(people: int, path: Path) -> None:
    """A table with all the columns of the service's steps.csv. Four items leak halfway."""
    model = sc.load(SCIENCE)
    bank = model.pool.bank
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        for first in range(0, people, 1000):
            numbers = np.arange(first, min(first + 1000, people))
            uniforms = rng.random((len(numbers), len(bank)))
            scores = bank.draw_scores(rng.normal(size=(len(numbers), 1)), uniforms)
            scores[(numbers >= people // 2) & (numbers % 2 == 0), :4] = bank.top_scores[:4]
            items = rng.random((len(numbers), 200)).argsort(axis=1)[:, :30].ravel()
            person = numbers.repeat(30)
            times = np.datetime64("2030-01-01", "ms") + 30_000 * person + np.arange(len(items)) % 30
            columns = {
                "examinee": person,
                "position": np.arange(len(items)) % 30 + 1,
                "item": np.array(model.pool.ids)[items],
                "score": scores[person - first, items],
                "theta": rng.normal(size=len(items)),
                "se": rng.random(len(items)),
                "seconds": rng.lognormal(4, 0.5, len(items)).round(3),
                "scored": True,
                "complete": True,
                "status": "answered",
                "reason": "length",
                "session": [f"{number:032x}" for number in person],
                "answered": np.datetime_as_string(times, timezone="UTC"),
                "pool": "science",
                "version": 1,
            }
            pd.DataFrame(columns).to_csv(file, index=False, header=not first)


def size() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for people in (3334, 33_340):
            export(people, path := Path(folder) / "steps.csv")
            command = ["-m", "shadowcat", "monitor", SCIENCE, path, "--out", f"{folder}/out"]
            before = os.times().children_user
            seconds, megabytes = measured(*command)
            cpu = os.times().children_user - before
            print(f"{30 * people:,} answers: {seconds:.1f} s, {cpu:.1f} of CPU, {megabytes:.0f} MB")


if __name__ == "__main__":
    size() if sys.argv[1:] == ["size"] else alarms(int(sys.argv[1]) if sys.argv[1:] else 20)
