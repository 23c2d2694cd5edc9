"""Which of a model's rules hold for a whole test, and which for each part."""

import re
from collections.abc import Sequence
from dataclasses import replace

from shadowcat.assembly.settings import EACH_PART, PartSettings
from shadowcat.blueprint.blueprint import Blueprint, named_rules, resolve
from shadowcat.blueprint.rules import AllOrNone, Order, Rule
from shadowcat.errors import Problems, listing, suggest
from shadowcat.irt.pool import Pool


class Rulebook:
    """A model's rules, each with the parts that it `applies_to`."""

    def __init__(
        self,
        pool: Pool,
        rules: Sequence[Rule],
        parts: Sequence[PartSettings],
        length: tuple[int, int] | None,
        together: bool,
        select_negative: bool,
    ) -> None:
        self._pool = pool
        self._parts = parts
        self._length = length
        self._reading = together, select_negative
        self._problems = Problems()
        self._rules = [(rule, self._parts_named(rule)) for rule in named_rules(rules)]
        self._of_tests = [rule for rule, names in self._rules if not names]

    def whole_test(self, incomplete: bool) -> Blueprint:
        """What any test must meet, an adaptive one too. The parts' own rules are only checked."""
        length = self._test_length()
        of_parts = [rule for rule, names in self._rules if names]
        with self._problems.gather():
            blueprint = resolve(self._pool, self._of_tests, length, incomplete, *self._reading)
        if of_parts:
            with self._problems.gather():
                resolve(self._pool, of_parts, None, True, *self._reading)
        self._problems.raise_any()
        if not of_parts:
            return blueprint
        names = listing(rule.name for rule in of_parts)
        note = f"Only assemble applies the rules that are for parts: {names}."
        return replace(blueprint, notes=(*blueprint.notes, note))

    def of_part(self, part: PartSettings) -> Blueprint:
        """A form is a whole test. A module leaves most of a whole test's rules to its paths."""
        is_form = part.stage is None
        rules = [
            rule
            for rule, names in self._rules
            if part.name in names or (not names and (is_form or _stays_in_a_module(rule)))
        ]
        own = [rule for rule in rules if rule.applies_to.strip()]
        length = part.lengths or (self._length if is_form and not _has_length(own) else None)
        return resolve(self._pool, rules, length, False, *self._reading)

    def of_paths(self) -> Blueprint:
        """What the modules of each path must meet together."""
        rules = [rule for rule in self._of_tests if not _stays_in_a_module(rule)]
        blueprint = resolve(self._pool, rules, self._test_length(), False, *self._reading)
        others = [clause for clause in blueprint.besides_length if clause.passage is None]
        return blueprint.with_only(blueprint.length, others)

    def _test_length(self) -> tuple[int, int] | None:
        """The model's; without any, the shortest and the longest that the parts' lengths give."""
        if self._length or _has_length(self._of_tests):
            return self._length
        stages: dict[int | None, list[int]] = {}
        for part in self._parts:
            if part.lengths is None:
                return None
            stages.setdefault(part.stage, []).extend(part.lengths)
        return (sum(map(min, stages.values())), sum(map(max, stages.values()))) if stages else None

    def _parts_named(self, rule: Rule) -> set[str]:
        known = {part.name.casefold(): part.name for part in self._parts}
        names: set[str] = set()
        for word in filter(None, map(str.strip, re.split("[,;|]", rule.applies_to))):
            if known and word.casefold() in EACH_PART:
                names.update(known.values())
            elif word.casefold() in known:
                names.add(known[word.casefold()])
            else:
                fix = "add each part under [[assembly.part]]"
                fix = suggest(word, [*known.values(), EACH_PART[0]]) if known else fix
                cause = f"{rule.name} applies to {word[:40]!r}, and the model has no such part"
                fix += ", or leave APPLIES_TO blank for each whole test"
                self._problems.add(cause, fix, rule.file, rule.row)
        return names


def _has_length(rules: Sequence[Rule]) -> bool:
    return any(rule.is_length() and rule.unit == "item" for rule in rules)


def _stays_in_a_module(rule: Rule) -> bool:
    """No passage or group is split between modules, and items are ordered within each."""
    return rule.sets_passage_sizes or isinstance(rule, AllOrNone | Order)
