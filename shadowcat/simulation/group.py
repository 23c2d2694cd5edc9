"""A group of examinees sitting their tests one after another: the unit of parallel work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from shadowcat.adaptive.answers import Step
from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure.ledger import Ledger
from shadowcat.adaptive.field_test.placement import FieldItems
from shadowcat.adaptive.session import Session
from shadowcat.arrays import Floats, Ints
from shadowcat.blueprint.audit import audit
from shadowcat.errors import InputError
from shadowcat.irt.marks import NOT_REACHED, Score, coded, decoded
from shadowcat.simulation import tables
from shadowcat.simulation.people import People


@dataclass(frozen=True, eq=False)
class GroupResult:
    """What happened, as columns of arrays: a row an examinee, and a row a step."""

    examinees: tables.Columns
    steps: tables.Columns
    spread: Floats
    """Of the audit, which leaves out tests that are not complete."""
    ledger: Ledger


def simulate_group(
    design: Design,
    ledger: Ledger,
    people: People,
    seed: int,
    first: int,
    progress: Callable[[int], None] | None = None,
    after: int | None = None,
) -> GroupResult:
    """Test `people`, who are numbered from `first`. Each one's draws depend on seed and number.

    If they come `after` so many others, each is tested on a copy of the ledger.
    """
    rows, tests, steps = [], [], []
    for row in range(len(people)):
        counts = ledger.copy() if after else ledger
        if after:  # or all of them would get the one form that is behind
            counts.counts[:, design.columns.forms] = 0
        session, extra = _take_test(
            design, counts, people, row, [seed, 1, (after or 0) + first + row]
        )
        rows.append(_outcome(session) | extra)
        tests += [session.scored_columns] if session.complete else []
        steps += session.steps
        if progress:
            progress(first + row + 1)
    examinees = tables.as_columns(rows)
    checked = audit(design.blueprint, tests)
    examinees["broken_rules"] = tables.broken_rules(checked, examinees["complete"])
    return GroupResult(examinees, _step_columns(design, steps), checked.spread, ledger)


def _outcome(session: Session) -> dict[str, Any]:
    return tables.outcome_row(session.result) | {
        "steps": len(session.steps),
        "reason": session.reason,
        "unreached": tuple(session.unreached),
        "seconds": session.clock.elapsed,
        "timeouts": session.timeouts,
        "labels": session.labels,
    }


def _step_columns(design: Design, steps: list[Step]) -> tables.Columns:
    items, scores, estimates, seconds, scored, _ = zip(*steps, strict=True)
    return {
        "item": np.fromiter(map(design.columns.of_item, items), np.int32),
        "score": np.array([s if type(s) is int else coded(s) for s in scores], np.int8),
        "scored": np.array(scored),
        **tables.estimate_columns(design.pool, estimates),
    } | ({"seconds": np.array(seconds)} if design.timing else {})


def _take_test(
    design: Design, ledger: Ledger, people: People, row: int, seed: list[int]
) -> tuple[Session, dict[str, float]]:
    """One whole test, with the examinee's true speed and the gaps of its shadow tests.

    Recorded responses are used where there are any, and the other items are avoided.
    """
    pool = design.pool
    rng = np.random.default_rng(seed)
    own_seed = int(rng.integers(1 << 62))
    speed = rng.normal(0, design.settings.time.speed_sd)
    speed = speed if people.true_speed is None else people.true_speed.item(row)
    theta = None if people.true_theta is None else people.true_theta[row]
    scores = np.full(len(design.columns), NOT_REACHED)
    if theta is not None:
        scores[design.columns.items] = pool.bank.draw_scores(theta, rng.random(len(pool)))
    exclude = []
    if people.responses is not None:
        answered, recorded = people.answers(row)
        reached = recorded != NOT_REACHED
        answered = answered[reached]
        scores[answered] = recorded[reached]
        exclude = [pool.ids[item] for item in np.setdiff1d(np.arange(len(pool)), answered)]
    seconds = design.timing.draw_seconds(speed, rng) if design.timing else None
    if design.field_test:
        ability = design.scorer.prior.mean if theta is None else theta
        scores[design.columns.field_items] = _field_scores(design.field_test.items, ability, rng)
    granted = people.accommodations[row] if people.accommodations else ()
    session = Session(design, ledger, own_seed, people.prior(row), exclude, False, granted)
    gaps = _answer_to_the_end(session, scores, seconds, people.ids[row])
    proofs = {"solves": len(gaps), "total_gap": sum(gaps), "worst_gap": max(gaps, default=0.0)}
    return session, {"true_speed": speed, **proofs}


def _answer_to_the_end(
    session: Session, scores: Ints, seconds: Floats | None, who: object
) -> list[float]:
    """Returns the gap that was proven for each shadow test."""
    design = session.design
    lowest = design.settings.scoring.lowest_score
    column_of = design.columns.of_item

    def answer(item: str) -> tuple[str, Score, float | None]:
        column = column_of(item)
        if (code := scores.item(column)) == NOT_REACHED:
            raise InputError(
                f"the test of examinee {who} needs a response to {item}",
                "give responses to more items, or a true_theta column to draw the others from",
            )
        # All field-test items share the time that follows those of the pool's items.
        spent = None if seconds is None else seconds.item(min(column, len(design.pool)))
        return item, decoded(code, lowest), spent

    gaps = []
    last = None
    while item := session.item:
        if session.shadow is not last and (last := session.shadow).x is not None:
            gaps.append(last.gap)
        if design.together:
            session.answer_all(map(answer, session.items))
        else:
            session.answer(*answer(item))
    return gaps


def _field_scores(items: FieldItems, theta: Floats, rng: np.random.Generator) -> Ints:
    """By the items' own parameters if their table has any, and else as a Rasch item at 0."""
    uniforms = rng.random(len(items.ids))
    if items.bank is not None:
        return items.bank.draw_scores(theta, uniforms)
    return np.asarray(uniforms < expit(theta.mean()), dtype=int)
