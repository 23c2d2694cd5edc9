"""What a session asks of whatever chooses its scored items."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from shadowcat.adaptive.answers import AnswerLog
from shadowcat.adaptive.exposure.eligibility import Penalties
from shadowcat.arrays import Floats, Ints
from shadowcat.solver.solution import Solution


class Choice(NamedTuple):
    """An item to show."""

    column: int
    closes_passage: bool = False


class Selection(NamedTuple):
    """The items to show next, all at once; or none, and the reason why the test is complete."""

    choices: list[Choice]
    reason: str | None = None


class Gap(NamedTuple):
    """A place between two scored items, where a field-test item may go."""

    planned: Floats
    """The columns of the planned test, none of which may be that item's enemy."""
    inside_passage: bool


class Selector(Protocol):
    """Chooses the scored items of one test. At each step the session calls `update`, then `gap` if
    it has field-test items, then `select`, and then `give` or `interrupt` for each item it shows.
    Where items come together, it goes on from `gap` for as long as the selector `continues`.
    """

    @property
    def plan(self) -> Solution:
        """The columns of the whole test as it is now planned, which the session reserves."""

    @property
    def length(self) -> int:
        """How many scored items that test has."""

    @property
    def missed_rules(self) -> tuple[str, ...]:
        """The hard rules that it misses for want of withdrawn items."""

    @property
    def timeouts(self) -> int:
        """How many steps have reached the solver's time limit."""

    @property
    def labels(self) -> dict[str, str]:
        """If the items come from a table of forms: the `form`, and its `part` or its `path`."""

    def update(
        self, log: AnswerLog, penalties: Penalties | None, withdrawn: frozenset[int]
    ) -> bool:
        """Take in what to avoid, if that has changed, and what must not be given: the items that
        are withdrawn, or barred by an accommodation. False if too few are left to finish.
        """

    def gap(self, log: AnswerLog, field_items_left: int) -> Gap | None:
        """Settle the plan so that a field-test item can be fitted to it; None if none may come."""

    def select(self, log: AnswerLog, field_items_left: int) -> Selection:
        """What comes next. If all of the plan has been given, that takes a longer test."""

    def continues(self, log: AnswerLog, field_items_left: int) -> bool:
        """Whether the next scored item is to be shown together with those that are pending."""

    def make_way(self, log: AnswerLog) -> None:
        """Drop from the plan what other sessions need, as `select` would, but choose nothing."""

    def give(self, choice: Choice) -> None:
        """Note an item of the pool as shown."""

    def interrupt(self, enemies: Ints, leaves_passage: bool) -> None:
        """Note that a field-test item was shown, whose `enemies` no longer can be."""

    def rest(self) -> None:
        """Free what memory can be freed until the next step."""

    def state(self) -> dict[str, Any]:
        """What cannot be worked out from the log, as data fit for JSON."""

    def restore(self, log: AnswerLog, state: dict[str, Any]) -> None:
        """Go back to a `state`, once the items shown until then have been noted again."""


class ItemSource(Protocol):
    """What the selectors of all examinees share."""

    @property
    def forced(self) -> Ints:
        """The columns that the blueprint puts in every test, and that so have no cap."""

    @property
    def lengths(self) -> tuple[int, int]:
        """The length of the first planned test, and of the longest there can be."""

    def feasible_length(self, shortest: bool) -> int:
        """The shortest, or else the longest, that the rules allow a test to be."""

    def lost_rules(self, withdrawn: frozenset[int]) -> tuple[str, ...]:
        """The rules that a new test can no longer meet without these columns."""

    def without(self, withdrawn: frozenset[int], name: str) -> Iterator[str]:
        """In sentences, what becomes of new tests without them. `name` is the test's."""
