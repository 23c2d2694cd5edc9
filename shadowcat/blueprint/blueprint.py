"""A whole blueprint, resolved against its pool."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shadowcat.arrays import Ints
from shadowcat.blueprint.clauses import Clause, Origin, Row, Total, count_of
from shadowcat.blueprint.columns import ColumnMap
from shadowcat.blueprint.conditions import numbers_of
from shadowcat.blueprint.ordering import Ordering
from shadowcat.blueprint.rules import Context, PerStimulus, Rule, Unit
from shadowcat.blueprint.spelling import lookalikes
from shadowcat.errors import MOST_SHOWN, InputError, Problems, listing
from shadowcat.irt.attributes import Attribute
from shadowcat.irt.pool import Pool

MOST_RULES = 50_000
LONGEST_TEST = 2_000
_NEGATIVE = "items with a negative slope"


@dataclass(frozen=True, eq=False)
class Blueprint:
    """What every test must meet."""

    pool: Pool
    clauses: tuple[Clause, ...]
    """The first is the test's length."""
    has_passages: bool = False
    passage_order: Ordering | None = None
    item_order: Ordering | None = None
    notes: tuple[str, ...] = ()
    """What looked odd without being wrong."""
    has_length: bool = True
    """If not, nothing says how long a test may be, and `lengths` reach to the whole pool."""

    @property
    def length(self) -> Clause:
        return self.clauses[0]

    @property
    def lengths(self) -> tuple[int, int]:
        return int(self.length.lower), int(self.length.upper)

    @property
    def besides_length(self) -> tuple[Clause, ...]:
        return self.clauses[1:]

    @cached_property
    def columns(self) -> ColumnMap:
        return ColumnMap(self.pool, self.has_passages)

    @cached_property
    def ranks(self) -> Ints:
        """Each item's place under the Order rules, the order of passages counting first."""
        ranks = np.zeros(len(self.pool), dtype=np.intp)
        for order in filter(None, [self.passage_order, self.item_order]):
            ranks = ranks * (order.ranks.max() + 1) + order.ranks
        return ranks

    def with_clauses(self, *added: Clause) -> Blueprint:
        return replace(self, clauses=(*self.clauses, *added))

    def with_only(self, length: Clause, others: Iterable[Clause] = ()) -> Blueprint:
        """The blueprint with these clauses in place of its own."""
        return replace(self, clauses=(length, *others))

    def counts(self) -> list[Total]:
        """The clauses that just count some items or passages, the length first."""
        return [count for clause in self.clauses if (count := clause.as_count())]

    def all_or_none_groups(self) -> list[list[int]]:
        """The columns of each group that a hard rule keeps together."""
        return [group for c in self.clauses if c.is_hard and (group := c.all_or_none())]

    def whole_means(self) -> list[Row]:
        """The hard bounds on a mean of whole numbers over the whole test, as a share is."""
        means = (clause.as_test_mean(len(self.pool)) for clause in self.clauses if clause.is_hard)
        return [mean for mean in means if mean and (mean.values % 1 == 0).all()]

    def longest_passage(self) -> int:
        """The most items that a test can take from one passage; 1 if there are no passages."""
        sizes = Counter(column for column in self.columns.passage_of.tolist() if column >= 0)
        for clause in self.clauses:
            if clause.is_hard and clause.passage is not None:
                sizes[clause.passage] = int(min(sizes[clause.passage], clause.upper))
        return max([1, *sizes.values()])


def resolve(
    pool: Pool,
    rules: Iterable[Rule],
    length: tuple[int, int] | None = None,
    incomplete: bool = False,
    together: bool = True,
    select_negative: bool = False,
) -> Blueprint:
    """Check the rules against the pool and work out what each asks.

    Items with a passage id come in passages, unless they are not to stay `together`. If the rules
    are `incomplete` because some could not be read, a missing length is not reported as well.
    """
    named = named_rules(list(rules))
    _check_passages(pool, named, together)
    resolver = _Resolver(pool, incomplete)
    for rule in named:
        resolver.add(rule)
        if len(resolver.problems.found) > MOST_SHOWN:  # no more would be shown
            resolver.problems.raise_any()
    if resolver.tagged:  # start again, so that every rule reads these columns as tags
        pool = _with_tags(pool, resolver.tagged)
        return resolve(pool, named, length, incomplete, together, select_negative)
    resolver.note_negative_slopes(select_negative)
    if together and pool.passages.declared and not any(rule.sets_passage_sizes for rule in named):
        resolver.add_sizes_from_passage_table()
    return resolver.blueprint(length, has_passages=together and bool(len(pool.passages)))


def no_length(origin: Origin) -> InputError:
    return InputError(
        f"the test needs one length, or range of lengths, from 1 to {LONGEST_TEST:,} items",
        "put length = 30, say, at the top of the model file, or give the blueprint one row"
        " Number, Item with a blank condition and both bounds",
        origin.file,
        origin.row,
    )


def named_rules(rules: Sequence[Rule]) -> list[Rule]:
    """The rules, with C1, C2, ... for missing names. Refuses anything that is not a rule."""
    if strays := [rule for rule in rules if not isinstance(rule, Rule)]:
        raise InputError(
            f"a {type(strays[0]).__name__} is not a rule",
            "give rule objects such as shadowcat.Count('DOK == 1', 2, 5)",
        )
    if len(rules) > MOST_RULES:
        raise InputError(
            f"the blueprint has more than {MOST_RULES:,} rules",
            "list enemies in a column, and count by attribute",
            rules[0].file,
        )
    return [rule if rule.name else replace(rule, name=f"C{at}") for at, rule in enumerate(rules, 1)]


def _check_passages(pool: Pool, rules: list[Rule], together: bool) -> None:
    rule = next((rule for rule in rules if rule.about_passages), None)
    if rule and not len(pool.passages):
        cause = f"{rule.name} is about stimuli, but no item belongs to one"
        fix = "give the items a STID column that names their stimulus"
        raise InputError(cause, fix, rule.file, rule.row)
    if rule and not together:
        cause = f"{rule.name} is about stimuli, and pool.passages is false"
        fix = "take that setting out, or switch the rule off"
        raise InputError(cause, fix, rule.file, rule.row)


def _with_tags(pool: Pool, names: set[str]) -> Pool:
    def marked(columns: Mapping[str, Attribute]) -> dict[str, Attribute]:
        return {key: each.as_tags if each.name in names else each for key, each in columns.items()}

    passages = replace(pool.passages, attributes=marked(pool.passages.attributes))
    return replace(pool, attributes=marked(pool.attributes), passages=passages)


class _Resolver:
    def __init__(self, pool: Pool, incomplete: bool) -> None:
        self.pool = pool
        self.problems = Problems()
        self.clauses: list[Clause] = []
        self.orders: dict[Unit, Ordering] = {}
        self.notes: list[str] = []
        self.categories: dict[Attribute, None] = {}
        self.tagged: set[str] = set()
        self._lengths: dict[Unit, list[Clause]] = {"item": [], "stimulus": []}
        self._length_excused = incomplete
        """Whether a rule that could not be read may have been the one to give the length."""

    def add(self, rule: Rule) -> None:
        known = len(self.problems.found)
        is_test_length = rule.is_length() and rule.unit == "item"
        with self.problems.gather(rule.file or f"rule {rule.name}", rule.row):
            context = Context.of(self.pool, rule.unit)
            clauses = list(rule.clauses(context))
            self.clauses += [] if is_test_length else clauses
            self._lengths[rule.unit] += clauses if rule.is_length() else []
            self.notes += [f"{rule.name}: {n}" for n in [rule.note, *context.scope.notes] if n]
            self.categories |= dict.fromkeys(context.scope.categories)
            self.tagged |= context.scope.tagged
            if ordering := rule.ordering(context):
                self.orders[rule.unit] = ordering
        self._length_excused |= is_test_length and len(self.problems.found) > known

    def note_negative_slopes(self, selected: bool) -> None:
        """Such an item is most often miskeyed, and selection would favour it like any other."""
        if not len(items := self.pool.negative):
            return
        names = listing((self.pool.ids[at] for at in items), 20)
        note = f"The slope is negative for {names}; check the keying."
        if not selected:
            note += " Such items are scored, but not selected without pool.select_negative."
            origin = Origin("pool.select_negative = false")
            self.clauses.append(count_of(items, origin, _NEGATIVE, -math.inf, 0))
        self.notes.append(note)

    def add_sizes_from_passage_table(self) -> None:
        passages = self.pool.passages
        with self.problems.gather("the stimulus table"):
            sides = [
                numbers_of(passages.attributes[side]).tolist()
                if side in passages.attributes
                else [math.nan] * len(passages)
                for side in ("LB", "UB")
            ]
            for at, bounds in enumerate(zip(*sides, strict=True)):
                lower, upper = (None if math.isnan(bound) else bound for bound in bounds)
                if lower is not None or upper is not None:
                    rule = PerStimulus(lower, upper, name="stimulus LB and UB")
                    self.clauses.append(rule.clause(self.pool, at))

    def _length(self, setting: tuple[int, int] | None) -> Clause:
        """The model's length and the blueprint's, merged into one clause, which may have no top."""
        given = self._lengths["item"]
        lower = max([1.0, *(clause.lower for clause in given)])
        upper = min([math.inf, *(clause.upper for clause in given)])
        origin = given[0].origin if given else Origin("length")
        if setting and not lower <= setting[0] <= setting[1] <= upper:
            shown = setting[0] if setting[0] == setting[1] else list(setting)
            cause = f"the model sets length = {shown}, which disagrees with {given[0]}"
            fix = "set the length in one place, or make the two agree"
            raise InputError(cause, fix, origin.file, origin.row)
        lower, upper = setting or (lower, upper)
        in_range = lower <= upper and (lower if math.isinf(upper) else upper) <= LONGEST_TEST
        if not (in_range or self._length_excused):
            raise no_length(origin)
        length = count_of(np.arange(len(self.pool)), origin, "items", lower, upper)
        return replace(length, adjustable=True)

    def blueprint(self, length: tuple[int, int] | None, has_passages: bool) -> Blueprint:
        with self.problems.gather():
            clauses = [self._length(length), *self.clauses]
        self.problems.raise_any()
        count = next(iter(self._lengths["stimulus"]), None)
        if count and 0 < count.lower < count.upper < math.inf:
            clauses = [clause.for_passage_range(count.lower, count.upper) for clause in clauses]
        odd = [note for one in self.categories if not one.is_id for note in lookalikes(one)]
        notes = tuple(dict.fromkeys(self.notes + odd))
        orders = self.orders.get("stimulus"), self.orders.get("item")
        has_length = math.isfinite(clauses[0].upper) or self._length_excused
        if math.isinf(clauses[0].upper):
            most = max(min(len(self.pool), LONGEST_TEST), clauses[0].lower)
            clauses[0] = replace(clauses[0], upper=most)
        return Blueprint(self.pool, tuple(clauses), has_passages, *orders, notes, has_length)
