"""A group of examinees sitting their tests one after another: the unit of parallel work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.ledger import Ledger
from shadowcat.adaptive.session import Session
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.audit import audit
from shadowcat.errors import InputError
from shadowcat.irt.estimate import Estimate
from shadowcat.simulation.people import People


@dataclass(frozen=True, eq=False)
class Sitting:
    """What happened, in compact arrays. Those of the steps run through all the examinees."""

    estimates: list[Estimate]
    lengths: list[int]
    reasons: list[str]
    items: Ints
    scores: Ints
    thetas: Floats
    covariances: Floats
    broken: tuple[tuple[str, ...], ...]
    spread: Floats
    timeouts: int
    ledger: Ledger


def sit(
    design: Design, ledger: Ledger, people: People, seed: int, first: int,
    tick: Callable[[int], None] | None = None,
) -> Sitting:  # fmt: skip
    """Test `people`, who are numbered from `first`. Each one's draws depend on seed and number."""
    estimates, reasons, tests, steps, timeouts = [], [], [], [], 0
    for row in range(len(people)):
        session = take_test(
            design, ledger, people, row, np.random.default_rng([seed, 1, first + row])
        )
        estimates.append(session.estimate)
        reasons.append(str(session.reason))
        tests.append(session.belief.items)
        steps += session.steps
        timeouts += session.timeouts
        if tick:
            tick(first + row + 1)
    checked = audit(design.blueprint, tests)
    return Sitting(
        estimates, [len(test) for test in tests], reasons,
        np.concatenate(tests).astype(np.int32), np.array([step.score for step in steps], np.int8),
        np.array([step.estimate.vector for step in steps]),
        np.array([step.estimate.covariance for step in steps]),
        checked.broken, checked.spread, timeouts, ledger,
    )  # fmt: skip


def take_test(
    design: Design, ledger: Ledger, people: People, row: int, rng: np.random.Generator
) -> Session:
    """One whole test. Recorded responses are used where there are any, and the rest avoided."""
    pool, exclude = design.pool, []
    uniforms, scores = rng.random(len(pool)), np.full(len(pool), -1)
    if people.true_theta is not None:
        scores = pool.bank.draw_scores(people.true_theta[row], uniforms)
    if people.responses is not None:
        answered, recorded = people.answers(row)
        scores[answered] = recorded
        exclude = [pool.ids[item] for item in np.setdiff1d(np.arange(len(pool)), answered)]
    session = Session(design, ledger, int(rng.integers(1 << 62)), people.prior(row), exclude)
    while item := session.item:
        score = scores.item(session.pending)
        if score < 0:
            raise InputError(
                f"the test of examinee {people.ids[row]} needs a response to {item}",
                "give responses to more items, or a true_theta column to draw the others from",
            )
        session.answer(item, score)
    return session
