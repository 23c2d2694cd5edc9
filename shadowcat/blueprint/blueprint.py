"""A whole blueprint, resolved against its pool."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shadowcat.arrays import Ints
from shadowcat.blueprint.clauses import Clause, Mean, Origin, Total
from shadowcat.blueprint.columns import ColumnMap
from shadowcat.blueprint.conditions import Scope, numbers_of
from shadowcat.blueprint.ordering import Ordering, ordering
from shadowcat.blueprint.rules import (
    Average,
    Context,
    Count,
    Exclude,
    Order,
    PerStimulus,
    Rule,
    Unit,
)
from shadowcat.blueprint.spelling import lookalikes
from shadowcat.errors import MOST_SHOWN, InputError, Problems, counted, listing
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

    @property
    def length(self) -> Clause:
        return self.clauses[0]

    @property
    def lengths(self) -> tuple[int, int]:
        return int(self.length.lower), int(self.length.upper)

    @cached_property
    def columns(self) -> ColumnMap:
        return ColumnMap(self.pool, self.has_passages)

    @cached_property
    def ranks(self) -> Ints:
        """Each item's place under the Order rules, the stimulus order counting first."""
        ranks = np.zeros(len(self.pool), dtype=np.intp)
        for order in filter(None, [self.passage_order, self.item_order]):
            ranks = ranks * (order.ranks.max() + 1) + order.ranks
        return ranks


def resolve(
    pool: Pool,
    rules: Iterable[Rule],
    length: tuple[int, int] | None = None,
    incomplete: bool = False,
    together: bool = True,
    select_negative: bool = False,
) -> Blueprint:
    """Check the rules against the pool and work out what each asks.

    Items with a stimulus id come in passages, unless they are not to stay `together`. If the rules
    are `incomplete` because some could not be read, the want of a length is no fault of its own.
    """
    named = _named(list(rules))
    _check_stimuli(pool, named, together)
    resolver = _Resolver(pool, incomplete)
    for rule in named:
        resolver.add(rule)
        if len(resolver.problems.found) > MOST_SHOWN:  # no more would be shown
            resolver.problems.raise_any()
    if resolver.shown_tagged:  # every rule must read such a column alike
        tagged = _with_tags(pool, resolver.shown_tagged)
        return resolve(tagged, named, length, incomplete, together, select_negative)
    if len(pool.negative) and not select_negative:
        resolver.exclude_negative()
    resolver.notes += _negative_notes(pool, select_negative)
    if (
        together
        and pool.passages.declared
        and not any(isinstance(rule, PerStimulus) for rule in named)
    ):
        resolver.add_sizes_from_stimuli()
    with resolver.problems.gather():
        resolver.put_length_first(length)
    resolver.problems.raise_any()
    odd = [note for one in resolver.categories if not one.is_id for note in lookalikes(one)]
    return Blueprint(
        pool,
        tuple(resolver.with_stimulus_means()),
        bool(len(pool.passages)) and together,
        resolver.orders.get("stimulus"),
        resolver.orders.get("item"),
        tuple(dict.fromkeys(resolver.notes + odd)),
    )


def _check_stimuli(pool: Pool, rules: list[Rule], together: bool) -> None:
    rule = next((rule for rule in rules if rule.about_passages), None)
    if rule and not len(pool.passages):
        cause = f"{rule.name} is about stimuli, but no item belongs to one"
        fix = "give the items a STID column that names their stimulus"
        raise InputError(cause, fix, rule.file, rule.row)
    if rule and not together:
        cause = f"{rule.name} is about stimuli, and pool.passages is false"
        raise InputError(
            cause, "take that setting out, or switch the rule off", rule.file, rule.row
        )


def _negative_notes(pool: Pool, selected: bool) -> list[str]:
    names = listing((pool.ids[at] for at in pool.negative), 20)
    use = (
        "" if selected else " Such items are scored, but not selected without pool.select_negative."
    )
    return [f"The slope is negative for {names}; check the keying.{use}"] if names else []


def _with_tags(pool: Pool, names: set[str]) -> Pool:
    def marked(columns: Mapping[str, Attribute]) -> dict[str, Attribute]:
        return {key: each.as_tags if each.name in names else each for key, each in columns.items()}

    stimuli = replace(pool.passages, attributes=marked(pool.passages.attributes))
    return replace(pool, attributes=marked(pool.attributes), passages=stimuli)


def _named(rules: list[Rule]) -> list[Rule]:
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


class _Resolver:
    def __init__(self, pool: Pool, incomplete: bool) -> None:
        self.pool, self.problems = pool, Problems()
        self.resolved: list[tuple[Rule, Clause]] = []
        self.orders: dict[Unit, Ordering] = {}
        self.notes: list[str] = []
        self.categories: dict[Attribute, None] = {}
        self.shown_tagged: set[str] = set()
        self.length_excused = incomplete
        """Whether a rule that could not be read may have been the one to give the length."""

    def _context(self, unit: str) -> Context:
        pool = self.pool
        if unit == "item":
            return Context(pool, Scope(unit, len(pool), pool.attributes, pool.partial), 0)
        if unit != "stimulus":
            raise InputError(f"a rule cannot be about {unit!r}", "use 'item' or 'stimulus'")
        scope = Scope(unit, len(pool.passages), pool.passages.attributes, pool.partial)
        return Context(pool, scope, len(pool))

    def add(self, rule: Rule) -> None:
        known = len(self.problems.found)
        with self.problems.gather(rule.file or f"rule {rule.name}", rule.row):
            context = self._context(rule.unit)
            self.resolved += [(rule, clause) for clause in rule.clauses(context)]
            self.notes += [f"{rule.name}: {n}" for n in [rule.note, *context.scope.notes] if n]
            self.categories |= dict.fromkeys(context.scope.categories)
            self.shown_tagged |= context.scope.shown_tagged
            if isinstance(rule, Order):
                self.orders[rule.unit] = ordering(rule, context)
        self.length_excused |= _is_size(rule, "item") and len(self.problems.found) > known

    def exclude_negative(self) -> None:
        """Such an item is most often miskeyed, and selection would favour it like any other."""
        columns, origin = self.pool.negative, Origin("pool.select_negative = false")
        total = Total(columns, np.ones(len(columns)), origin=origin, subject=_NEGATIVE)
        self.resolved.append((Exclude(""), replace(total, upper=0, adjustable=False)))

    def add_sizes_from_stimuli(self) -> None:
        stimuli = self.pool.passages
        with self.problems.gather("the stimulus table"):
            sides = [
                numbers_of(stimuli.attributes[side]).tolist()
                if side in stimuli.attributes
                else [math.nan] * len(stimuli)
                for side in ("LB", "UB")
            ]
            for at, bounds in enumerate(zip(*sides, strict=True)):
                lower, upper = (None if math.isnan(bound) else bound for bound in bounds)
                if lower is not None or upper is not None:
                    rule = PerStimulus(lower, upper, name="stimulus LB and UB")
                    self.resolved.append((rule, rule.clause(self.pool, at)))

    def put_length_first(self, setting: tuple[int, int] | None) -> None:
        """Merge the model's length and the blueprint's into one clause."""
        given = [clause for rule, clause in self.resolved if _is_size(rule, "item")]
        lower = max([1.0, *(clause.lower for clause in given)])
        upper = min([math.inf, *(clause.upper for clause in given)])
        origin = given[0].origin if given else Origin("length")
        if setting and not lower <= setting[0] <= setting[1] <= upper:
            shown = setting[0] if setting[0] == setting[1] else list(setting)
            raise InputError(
                f"the model sets length = {shown}, which disagrees with {given[0]}",
                "set the length in one place, or make the two agree",
                *origin[1:],
            )
        lower, upper = setting or (lower, upper)
        if not lower <= upper <= LONGEST_TEST and not self.length_excused:
            raise InputError(
                f"the test needs one length, or range of lengths, from 1 to"
                f" {counted(LONGEST_TEST, 'item')}",
                "put length = 30, say, at the top of the model file, or give the blueprint one row"
                " Number, Item with a blank condition and both bounds",
                *origin[1:],
            )
        columns = np.arange(len(self.pool))
        length = Total(columns, np.ones(len(columns)), origin=origin, subject="items")
        length = replace(length, lower=lower, upper=upper)
        others = [pair for pair in self.resolved if not _is_size(pair[0], "item")]
        self.resolved = [(Count(), length), *others]

    def with_stimulus_means(self) -> list[Clause]:
        """The clauses, a mean over a varying number of stimuli read as TestDesign reads it.

        That is a total which keeps the mean in bounds for the fewest and the most stimuli alike.
        Where no total can, it stays the plain mean.
        """
        counts = [clause for rule, clause in self.resolved if _is_size(rule, "stimulus")]
        clauses = [clause for _, clause in self.resolved]
        if not counts or not 0 < counts[0].lower < counts[0].upper < math.inf:
            return clauses
        fewest, most = counts[0].lower, counts[0].upper
        for at, (rule, mean) in enumerate(self.resolved):
            plain = isinstance(rule, Average) and rule.unit == "stimulus" and not rule.where
            lower, upper = mean.lower * most, mean.upper * fewest
            if plain and isinstance(mean, Mean) and 0 <= lower <= upper < math.inf:
                subject, factors = mean.subject.replace("mean", "total", 1), (most, fewest)
                total = Total(
                    mean.columns, mean.values, factors, origin=mean.origin, subject=subject
                )
                clauses[at] = replace(total, lower=lower, upper=upper, weight=mean.weight)
        return clauses


def _is_size(rule: Rule, unit: Unit) -> bool:
    """Whether a rule is a hard count of all the items, or all the stimuli."""
    return (
        isinstance(rule, Count) and rule.unit == unit and not rule.where.strip() and not rule.weight
    )
