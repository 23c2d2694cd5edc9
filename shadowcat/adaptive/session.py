"""One examinee's adaptive test. The library, the simulator and the service all step this."""

from __future__ import annotations

import base64
import math
import secrets
from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from shadowcat.adaptive.design import Design
from shadowcat.adaptive.exposure import Place
from shadowcat.adaptive.field_test import Seeder
from shadowcat.adaptive.ledger import Ledger
from shadowcat.adaptive.planner import Planner
from shadowcat.adaptive.timing import Clock
from shadowcat.errors import InputError
from shadowcat.irt.belief import Belief
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.priors import Prior
from shadowcat.solver.solution import Solution

TIME_OUT = "time-out"
"""The one reason for which the engine ends a test that does not meet the blueprint."""
_NUMBER = (int, float, Real, np.bool_)
_LOTTERY, _START, _FIELD, _CHOICE = range(1, 5)
"""Separate random streams, so that one control's draws do not shift another's."""


class Step(NamedTuple):
    """An answered item, and the estimate that steered selection after it."""

    item: str
    score: int
    estimate: Estimate
    seconds: float | None = None
    scored: bool = True
    """False for a field-test item."""


class Session:
    """Shows `item`, takes its `answer`, and so on until `done`.

    It counts itself, and each item as it is shown, in the `ledger`. Items in `exclude` are
    given only if the blueprint cannot be met without them.
    """

    def __init__(
        self,
        design: Design,
        ledger: Ledger,
        seed: int | None = None,
        prior: Prior | None = None,
        exclude: Iterable[str] = (),
    ) -> None:
        seed = secrets.randbits(63) if seed is None else seed
        self._prepare(
            design, ledger, seed, prior, [exclude] if isinstance(exclude, str) else exclude
        )
        ledger.examinees += 1
        if design.exposure.active:
            self._losers = design.exposure.draw(ledger, self._random(_LOTTERY))
        self._advance()

    def _prepare(
        self, design: Design, ledger: Ledger, seed: int, prior: Prior | None, exclude: Iterable[str]
    ) -> None:
        self.design, self.ledger, self.seed, self.prior = design, ledger, seed, prior
        self.belief = design.scorer.steering(prior, seed)
        """What steers selection."""
        self.steps: list[Step] = []
        self.clock = Clock(design.timing, design.settings.time)
        self.reason: str | None = None
        """Why the test ended, once it has."""
        self.pending = -1
        """The position of `item` among the design's ids."""
        self._exclude = [str(item) for item in exclude]
        on_trial = design.ids[len(design.blueprint.ids) :]
        self._unwanted = design.pool.positions(i for i in self._exclude if i not in on_trial)
        self._planner = Planner(design, shared_start=prior is None)
        self._reported: Belief | None = None
        self._seeder = design.seeding and Seeder(
            design.seeding, self._random(_FIELD), self._exclude
        )
        self._losers = np.zeros(design.exposure.drawn.shape, dtype=bool)
        self._place: Place | None = None
        self._used: dict[int, int] = {}
        self._closes: list[bool] = []
        self._passage = -1
        if design.settings.selection.start == "random":
            self.belief.start_at(self.belief.prior.draw(self._random(_START), 1)[0])

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    @property
    def done(self) -> bool:
        return self.reason is not None

    @property
    def item(self) -> str | None:
        """The id of the item to show now; None when the test is over."""
        return None if self.reason else self.design.ids[self.pending]

    @property
    def position(self) -> int:
        """The position of `item`, from 1; the number of answers when the test is over."""
        return len(self.steps) + (not self.done)

    @property
    def estimate(self) -> Estimate:
        """The score to report, by the final method and the prior allowed in it."""
        return self._reporting().estimate

    @property
    def category(self) -> int | None:
        """How many of `stop.cuts` the examinee is judged to lie above."""
        return self.design.stopping.category(self._reporting())

    @property
    def shadow(self) -> Solution:
        """The last shadow test, with its value and proven bound."""
        return self._planner.shadow

    @property
    def timeouts(self) -> int:
        """How many solves reached the solver's time limit."""
        return self._planner.timeouts

    def _reporting(self) -> Belief:
        belief = self._reported = self._reported or self.design.scorer.reporting(
            self.prior, self.belief
        )
        for at in range(len(belief.items), len(self.belief.items)):
            belief.add(self.belief.items[at], self.belief.scores[at])
        return belief

    def answer(self, item: str | None, score: int, seconds: float | None = None) -> None:
        """Take the score on the item that was shown, and choose the next."""
        self._check(item, score, seconds)
        seconds = None if seconds is None else float(seconds)
        self._record(self.pending, int(score), seconds)
        self.steps.append(
            Step(
                str(item), int(score), self.belief.estimate, seconds, self._is_scored(self.pending)
            )
        )
        try:
            self._advance()
        except BaseException:  # from a user's function, say: the answer must not count twice
            self.end("error")
            raise

    def end(self, reason: str) -> None:
        """End the test where it stands, whether or not it meets the blueprint."""
        if not self.done:
            self.reason, design = reason, self.design
            if design.exposure.active:
                ability = design.ability(self.belief.estimate)
                design.exposure.learn(self.ledger, self._losers, self._used, ability)

    def _is_scored(self, column: int) -> bool:
        return column < len(self.design.pool.ids)

    def _check(self, item: str | None, score: object, seconds: object) -> None:
        if self.reason:
            raise InputError("the test is over", "check session.done before answering")
        if str(item) != self.design.ids[self.pending]:
            raise InputError(f"the answer is to {item!r}", f"answer {self.item!r}, which is shown")
        top = self.design.top_scores[self.pending]
        if not (isinstance(score, _NUMBER) and score in range(top + 1)):
            raise InputError(
                f"the score {score!r} on {item} is not one of 0 to {top}",
                "give a whole number in that range; scores count from 0",
            )
        if seconds is not None and not (
            isinstance(seconds, _NUMBER) and 0 <= float(seconds) < math.inf
        ):
            raise InputError(f"seconds is {seconds!r}", "give a number from 0, or leave it out")

    def _record(self, column: int, score: int, seconds: float | None) -> None:
        scored = self._is_scored(column)
        self.clock.record(column if scored else -1, seconds)
        if scored:
            self.belief.add(column, score)

    def _advance(self) -> None:
        """Show the next item, or end the test."""
        design, planner, given = self.design, self._planner, len(self.belief.items)
        complete, reason = given == planner.length, None
        if complete:
            reason = (
                design.stopping.reason(self, self._reporting()) if design.stopping.varies else None
            )
            reason = reason or ("length" if given == design.lengths[1] else None)
        if self.clock.expired:
            self.end(reason or ("time" if complete else TIME_OUT))
        elif given < len(design.first_items):
            self._show(design.first_items.item(given), closes=False)
        elif not (self._seeder and self._seed_field_item(self._seeder, ending=bool(reason))):
            reason = reason or self._plan(complete)
            if reason:
                self.end(reason)
            else:
                self._select()

    def _seed_field_item(self, seeder: Seeder, ending: bool) -> bool:
        planner, complete = self._planner, len(self.belief.items) == self._planner.length
        if self.shadow.x is None or (seeder.left and planner.delivery.open >= 0 and not complete):
            self._plan(complete=False)  # the open passage may shrink to what has been given
        assert self.shadow.x is not None
        homes = self.design.blueprint.passage_of[planner.free(self.shadow.x)]
        is_open = planner.delivery.open >= 0 and planner.delivery.open in homes and not ending
        item = seeder.choose(
            self.ledger, len(self.steps) + 1, self._passage, is_open, self.shadow.x, ending
        )
        if item is not None:
            self._show(len(self.design.blueprint.ids) + item, closes=False)
        return item is not None

    def _plan(self, complete: bool) -> str | None:
        """Bring the shadow test up to date. Returns a reason if the test cannot go on."""
        design, planner, belief = self.design, self._planner, self.belief
        if self._place is None and self._is_guarded():
            self._avoid()
        if not (complete or planner.shadow.x is None or planner.is_stale(belief)):
            return None
        given, planner.theta = len(belief.items), belief.theta
        if design.exposure.has_contexts and self._current_place() != self._place:
            self._avoid()
        if design.paced:
            left = max(planner.length - given, 1), self._seeder.left if self._seeder else 0
            row = design.programme.placed[0]
            planner.search.bound_row(row, -1.0, self.clock.budget(*left))
        if complete:
            return planner.extend(design.gains(belief))
        planner.plan(design.gains(belief))
        if design.stopping.varies and design.blueprint.has_passages:
            planner.fit_length(belief)
        return None

    def _current_place(self) -> Place:
        ability = self.design.ability(self.belief.estimate)
        return self.design.exposure.place(ability, len(self.belief.items) + 1)

    def _avoid(self) -> None:
        self._place, exposure = self._current_place(), self.design.exposure
        self._planner.avoid(
            exposure.penalties(self.ledger, self._losers, self._place, self._unwanted)
        )

    def _select(self) -> None:
        planner, item = self._planner, self._choose()
        if self._is_guarded() and self._is_full(item):
            # Other tests have used it up, or it was withdrawn, since this one planned on it.
            self._avoid()
            planner.plan(self.design.gains(self.belief))
            item = self._choose()
        assert planner.shadow.x is not None
        may_grow = len(self.belief.items) + 1 == planner.length < self.design.lengths[1]
        self._show(item, not may_grow and planner.delivery.is_last(item, planner.shadow.x))

    def _is_guarded(self) -> bool:
        return self.design.exposure.active or bool(self.ledger.withdrawn or self._exclude)

    def _is_full(self, item: int) -> bool:
        is_full, columns = self.design.exposure.is_full, self._columns(item)
        return is_full(self.ledger, item) or (len(columns) > 1 and is_full(self.ledger, columns[1]))

    def _choose(self) -> int:
        design, planner = self.design, self._planner
        if design.candidates == 1:
            return planner.queue().item(0)
        return planner.pass_over(
            int(self._random(_CHOICE, len(self.steps)).integers(design.candidates))
        )

    def _columns(self, item: int) -> list[int]:
        """What showing an item exposes: itself, and its passage the first time."""
        passage = self.design.blueprint.passage_of.item(item)
        return [item] if passage < 0 or passage in self._used else [item, passage]

    def _show(self, column: int, closes: bool, counted: bool = True) -> None:
        self.pending = column
        self._closes.append(closes)
        if self._is_scored(column):
            columns = self._columns(column)
            self._used[column] = self._used[columns[-1]] = len(self.belief.items) + 1
            self._passage = self.design.blueprint.passage_of.item(column)
            self._planner.give(column, columns, closes)
        else:
            assert self._seeder and self.design.seeding
            columns, items = [column], self.design.seeding.items
            item = column - len(self.design.blueprint.ids)
            self._seeder.shown.append(item)
            self._passage = items.passage_of.item(item)
            self._planner.search.forbid(items.pool_enemies[item])
            if self._passage < 0:
                self._planner.search.forbid(self._planner.delivery.close())
        for shown in columns if counted else ():
            self.ledger.given[shown] += 1

    def state(self) -> dict[str, Any]:
        """All that `resume` needs, as data fit for JSON."""
        planner, size = self._planner, len(self.design.pool)
        shadow = np.flatnonzero([] if self.shadow.x is None else self.shadow.x[:size])
        return {
            "seed": self.seed,
            "prior": self.prior and self.prior.state(),
            "exclude": self._exclude,
            "steps": [
                [step.item, step.score, step.seconds, step.estimate.vector.tolist(),
                 step.estimate.covariance.tolist()] for step in self.steps
            ],
            "item": self.design.ids[self.pending],
            "closes": list(self._closes),
            "losers": base64.b64encode(np.packbits(self._losers).tobytes()).decode(),
            "shadow": shadow.tolist(),
            "gains": planner.gains[self._kept_gains(shadow)].tolist(),
            "budget": self.clock.saved,
            "planned_at": planner.theta.tolist(),
            "timeouts": self.timeouts,
            "reason": self.reason,
        }  # fmt: skip

    def _kept_gains(self, shadow: Any) -> Any:
        """Passing items over plans again from the last gains, and then needs them all."""
        stale = self.design.candidates > 1 and self.design.settings.selection.refresh != "always"
        return slice(None) if stale else shadow

    @classmethod
    def resume(cls, design: Design, ledger: Ledger, state: dict[str, Any]) -> Session:
        """The session that gave this `state`, with the same item pending. It counts nothing."""
        self = cls.__new__(cls)
        try:
            self._restore(design, ledger, state)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(
                "the state is not that of a session of this model",
                "resume with the model that the session began with",
            ) from error
        return self

    def _restore(self, design: Design, ledger: Ledger, state: dict[str, Any]) -> None:
        prior = state["prior"] and Prior(**state["prior"])
        self._prepare(design, ledger, state["seed"], prior, state["exclude"])
        bits = np.unpackbits(np.frombuffer(base64.b64decode(state["losers"]), np.uint8))
        self._losers = bits[: self._losers.size].reshape(self._losers.shape).astype(bool)
        steps = [*state["steps"], [state["item"]]]
        for (item, *answer), closes in zip(steps, state["closes"], strict=False):
            self._show(design.column(item), closes, counted=False)
            if answer:
                score, seconds, *moments = answer
                self._record(self.pending, score, seconds)
                estimate = Estimate(*map(np.array, moments))  # type: ignore[arg-type]
                self.steps.append(
                    Step(item, score, estimate, seconds, self._is_scored(self.pending))
                )
        self.reason, self._planner.timeouts = state["reason"], state["timeouts"]
        self._planner.theta = np.array(state["planned_at"])
        if state["shadow"]:
            x, gains = np.zeros(design.programme.width), np.zeros(len(design.pool))
            x[: len(design.blueprint.ids)] = design.blueprint.chosen([state["shadow"]])[:, 0]
            gains[self._kept_gains(state["shadow"])] = state["gains"]
            if (budget := state["budget"]) is not None:
                self.clock.saved = budget
                self._planner.search.bound_row(design.programme.placed[0], -1.0, budget)
            self._planner.restore(x, gains, len(state["shadow"]))
