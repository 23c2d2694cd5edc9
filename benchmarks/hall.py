"""TestDesign's problems, sat by a hall together and by the same people in turn.

python -m benchmarks.hall [EXAMINEES] [SEEDS]
"""

import sys
import time
from collections import Counter

import numpy as np

import shadowcat as sc
from benchmarks.timing import PEER_DATA


def sit(model, count, seed, together):
    """The top count of a free item, the mean variance, and the CPU milliseconds an item."""
    model, rng = model.with_settings({}), np.random.default_rng(seed)
    bank, began = model.design.pool.bank, time.process_time()
    scores = [bank.draw_scores(rng.normal(size=1), rng.random(len(bank))) for _ in range(count)]
    sessions = []
    for group in [range(count)] if together else np.arange(count)[:, None]:
        seated = {person: model.start(seed * count + int(person)) for person in group}
        while not all(session.done for session in seated.values()):
            for person, session in seated.items():
                if not session.done:
                    session.answer(
                        session.item, scores[person][session.design.columns.of_item(session.item)]
                    )
        sessions += seated.values()
    spent = time.process_time() - began
    tests = [[step.item for step in session.steps] for session in sessions]
    assert model.audit(tests).failures == 0
    counts = Counter(item for test in tests for item in test)
    forced = {model.design.columns.ids[column] for column in model.design.forced}
    top = max(times for item, times in counts.items() if item not in forced)
    variance = np.mean([session.estimate.se**2 for session in sessions])
    return top, variance, 1000 * spent / counts.total()


def main(count=200, seeds=3):
    print(f"{count} examinees, limit {0.25 * count + 2:g}; in turn / together, {seeds} seeds")
    for name in ("science", "reading", "fatigue", "bayes"):
        model = sc.load(PEER_DATA / "testdesign" / name)
        runs = np.array([[sit(model, count, s, way) for way in (0, 1)] for s in range(seeds)])
        tops, (_, variances, times) = runs.max(axis=0)[:, 0], runs.mean(axis=0).T
        changes = runs[:, 1, 1] / runs[:, 0, 1] - 1
        print(
            f"{name:8} top count {tops[0]:g} / {tops[1]:g}  mean variance {variances[0]:.4f} /"
            f" {variances[1]:.4f} ({changes.mean():+.1%}, from {changes.min():+.1%} to"
            f" {changes.max():+.1%})  ms an item {times[0]:.2f} / {times[1]:.2f}"
        )


if __name__ == "__main__":
    if PEER_DATA is None:
        sys.exit("Set SHADOWCAT_PEER_DATA to the folder that holds testdesign/.")
    main(*map(int, sys.argv[1:]))
