"""One examinee's adaptive test. The library, the simulator and the service all step this."""

from __future__ import annotations

import base64
import math
import secrets
from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from shadowcat.adaptive.delivery import Delivery
from shadowcat.adaptive.design import Design
from shadowcat.adaptive.ledger import Ledger
from shadowcat.arrays import Floats
from shadowcat.errors import InputError
from shadowcat.irt.estimate import Estimate
from shadowcat.irt.priors import Prior
from shadowcat.solver.search import Search
from shadowcat.solver.solution import Solution, Status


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
        self._prepare(
            design, ledger, secrets.randbits(63) if seed is None else seed, prior, exclude
        )
        ledger.examinees += 1
        if design.exposure.active:
            self._ineligible = design.exposure.draw(ledger, np.random.default_rng(self.seed))
        self._avoid()
        self._select()

    def _prepare(
        self, design: Design, ledger: Ledger, seed: int, prior: Prior | None, exclude: Iterable[str]
    ) -> None:
        self.design, self.ledger, self.seed, self.prior = design, ledger, seed, prior
        self.belief = design.scorer.steering(prior)
        self.steps: list[Step] = []
        self.timeouts = 0
        self.reason: str | None = None
        self.shadow = Solution(Status.UNKNOWN)
        self.pending = -1
        self.used: list[int] = []
        self._closes: list[bool] = []
        self._exclude = design.pool.positions(exclude)
        self._ineligible = np.zeros(len(design.blueprint.ids), dtype=bool)
        self._estimate: Estimate | None = None
        self._delivery = Delivery(design.blueprint)
        solver = design.settings.solver
        self._search = Search(design.programme, solver.gap, solver.time_limit)

    def state(self) -> dict[str, Any]:
        """All that `resume` needs, as data fit for JSON."""
        assert self.shadow.x is not None
        return {
            "seed": self.seed,
            "prior": self.prior and self.prior.state(),
            "exclude": [self.design.pool.ids[item] for item in self._exclude],
            "steps": [
                [step.item, step.score, step.seconds, step.estimate.vector.tolist(),
                 step.estimate.covariance.tolist()] for step in self.steps
            ],
            "item": self.item,
            "closes": self._closes,
            "ineligible": base64.b64encode(np.packbits(self._ineligible).tobytes()).decode(),
            "shadow": np.flatnonzero(self.shadow.x).tolist(),
            "timeouts": self.timeouts,
            "reason": self.reason,
        }  # fmt: skip

    @classmethod
    def resume(cls, design: Design, ledger: Ledger, state: dict[str, Any]) -> Session:
        """The session that gave this `state`, with the same item pending. It counts nothing."""
        self = cls.__new__(cls)
        prior = state["prior"] and Prior(**state["prior"])
        self._prepare(design, ledger, state["seed"], prior, state["exclude"])
        bits = np.unpackbits(np.frombuffer(base64.b64decode(state["ineligible"]), np.uint8))
        self._ineligible = bits[: len(self._ineligible)].astype(bool)
        shown = [step[0] for step in state["steps"]] + [state["item"]]
        for item, closes in zip(shown, state["closes"], strict=False):
            self._show(design.pool.position[item], closes)
        for item, score, seconds, theta, covariance in state["steps"]:
            self.belief.add(design.pool.position[item], score)
            self.steps.append(
                Step(item, score, Estimate(np.array(theta), np.array(covariance)), seconds)
            )
        self.timeouts, self.reason = state["timeouts"], state["reason"]
        x = np.zeros(design.programme.width)
        x[state["shadow"]] = 1
        self.shadow = Solution(Status.FEASIBLE, x)
        self._avoid()
        self._search.suggest(x)
        return self

    @property
    def done(self) -> bool:
        return self.reason is not None

    @property
    def item(self) -> str | None:
        """The id of the item to show now; None when the test is over."""
        return None if self.reason else self.design.pool.ids[self.pending]

    @property
    def position(self) -> int:
        """The position of `item`, from 1; the test's length when it is over."""
        return len(self.steps) + (not self.done)

    @property
    def estimate(self) -> Estimate:
        """The score to report, by the final method and the prior allowed in it."""
        if self._estimate is None:
            belief = self.belief
            self._estimate = self.design.scorer.score(belief.items, belief.scores, self.prior)
        return self._estimate

    def end(self, reason: str) -> None:
        """End the test where it stands, whether or not it meets the blueprint."""
        if not self.done:
            self.reason = reason
            if self.design.exposure.active:
                self.design.exposure.learn(self.ledger, self._ineligible, np.array(self.used))

    def answer(self, item: str | None, score: int, seconds: float | None = None) -> None:
        if self.done or str(item) != self.item:
            raise InputError("wrong item", "answer session.item")
        if not (
            isinstance(score, Real)
            and score in range(self.design.pool.bank.top_scores[self.pending] + 1)
        ):
            raise InputError("bad score", "give another")
        if seconds is not None and not 0 <= seconds < math.inf:
            raise InputError("bad seconds", "give another")
        self.belief.add(self.pending, int(score))
        self._estimate = None
        self.steps.append(Step(str(item), int(score), self.belief.estimate, seconds))
        if len(self.steps) < self.design.blueprint.lengths[1]:
            self._select()
        else:
            self.end("length")

    def _avoid(self) -> None:
        self._search.avoid(
            self.design.exposure.penalties(self.ledger, self._ineligible, self._exclude)
        )

    def _plan(self, gains: Floats) -> int:
        self.shadow = self._search.best(gains)
        self.timeouts += self.shadow.status is Status.FEASIBLE
        assert self.shadow.x is not None
        return self._delivery.queue(self.shadow.x, gains).item(0)

    def _columns(self, item: int) -> list[int]:
        passage = self.design.blueprint.passage_of.item(item)
        return [item] if passage < 0 or passage in self.used else [item, passage]

    def _select(self) -> None:
        design = self.design
        gains = design.criterion(design.pool, self.belief)
        item = self._plan(gains)
        if any(design.exposure.is_full(self.ledger, column) for column in self._columns(item)):
            self._avoid()
            item = self._plan(gains)
        assert self.shadow.x is not None
        for column in self._columns(item):
            self.ledger.given[column] += 1
        self._show(item, self._delivery.is_last(item, self.shadow.x))

    def _show(self, item: int, closes: bool) -> None:
        self.pending = item
        self._closes.append(closes)
        for column in self._columns(item):
            self.used.append(column)
            self._search.require(column)
        for barred in self._delivery.give(item, closes):
            self._search.forbid(barred)
