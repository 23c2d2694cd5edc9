"""Which of a model's rules hold for a whole test, and which for some parts or paths."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from shadowcat.assembly.settings import ANY_MODULE, EACH_PART, EACH_PATH, PartSettings
from shadowcat.blueprint.blueprint import Blueprint, named_rules, resolve
from shadowcat.blueprint.rules import AllOrNone, Context, Order, Rule
from shadowcat.errors import InputError, Problems, listing, suggest
from shadowcat.irt.pool import Pool


class _Scoped(NamedTuple):
    """A rule, and where it holds. With neither parts nor paths, that is in each whole test."""

    rule: Rule
    parts: set[str]
    paths: list[list[str]]
    """For each stage, the name of a module or `ANY_MODULE`."""

    @property
    def is_general(self) -> bool:
        return not (self.parts or self.paths)

    def covers(self, path: Sequence[str]) -> bool:
        return any(_matches(pattern, path) for pattern in self.paths)


class Rulebook:
    """A model's rules, each with the parts or paths that it `applies_to`."""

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
        self._rules = [self._scoped(rule) for rule in named_rules(rules)]
        self._of_tests = [each.rule for each in self._rules if each.is_general]
        self._of_own_rules: dict[tuple[int, ...], Blueprint] = {}

    def whole_test(self, incomplete: bool) -> Blueprint:
        """What any test must meet, an adaptive one too. The parts' own rules are only checked."""
        length = self._test_length()
        of_parts = [each.rule for each in self._rules if not each.is_general]
        with self._problems.gather():
            blueprint = resolve(self._pool, self._of_tests, length, incomplete, *self._reading)
        if of_parts:
            with self._problems.gather():
                resolve(self._pool, of_parts, None, True, *self._reading)
        self._problems.raise_any()
        if not of_parts:
            return blueprint
        names = listing(rule.name for rule in of_parts)
        note = f"Only forms and panels keep the rules that are for parts: {names}."
        return replace(blueprint, notes=(*blueprint.notes, note))

    def of_part(self, part: PartSettings) -> Blueprint:
        """A form is a whole test. A module leaves most of a whole test's rules to its paths."""
        is_form = part.stage is None
        rules = [
            each.rule
            for each in self._rules
            if part.name in each.parts
            or (each.is_general and (is_form or _stays_in_a_module(each.rule)))
        ]
        own = [rule for rule in rules if rule.applies_to.strip()]
        length = part.length or (self._length if is_form and not _has_length(own) else None)
        return resolve(self._pool, rules, length, False, *self._reading)

    def of_paths(self) -> Blueprint:
        """What the modules of every path must meet together."""
        blueprint = self._of_path([])
        orders = [rule.name for rule in self._of_tests if isinstance(rule, Order)]
        if not (orders and any(part.stage for part in self._parts)):
            return blueprint
        note = f"Items are ordered within each module, and not along a path, by {listing(orders)}."
        return replace(blueprint, notes=(*blueprint.notes, note))

    def of_each_path(self, paths: Sequence[Sequence[str]]) -> list[Blueprint]:
        """The same with each one's own rules. Paths with the same rules share a blueprint."""
        problems = Problems()
        for rule, _, patterns in self._rules:
            for pattern in patterns:
                if not any(_matches(pattern, path) for path in paths):
                    cause = f"{rule.name} applies to {' > '.join(pattern)}, which is no path"
                    fix = "allow that move with next, or name another path"
                    problems.add(cause, fix, rule.file, rule.row)
        problems.raise_any()
        return list(map(self.of_path, paths))

    def of_path(self, modules: Sequence[str]) -> Blueprint:
        """That of the path through these modules."""
        own = tuple(at for at, each in enumerate(self._rules) if each.covers(modules))
        if own not in self._of_own_rules:
            self._of_own_rules[own] = self._of_path([self._rules[at].rule for at in own])
        return self._of_own_rules[own]

    def _of_path(self, own: list[Rule]) -> Blueprint:
        rules = [rule for rule in self._of_tests if not _stays_in_a_module(rule)]
        rules += [rule for rule in own if not _is_length(rule)]
        blueprint = resolve(self._pool, rules, self._test_length(), False, *self._reading)
        others = [clause for clause in blueprint.besides_length if clause.passage is None]
        # A path's own length holds beside that of every test.
        context = Context.of(self._pool)
        others += [clause for rule in filter(_is_length, own) for clause in rule.clauses(context)]
        return blueprint.with_only(blueprint.length, others)

    def _test_length(self) -> tuple[int, int] | None:
        """The model's; without any, the shortest and the longest that the parts' lengths give."""
        if self._length or _has_length(self._of_tests):
            return self._length
        stages: dict[int | None, list[int]] = {}
        for part in self._parts:
            if (length := part.length or self._length_by_rules(part)) is None:
                return None
            stages.setdefault(part.stage, []).extend(length)
        return (sum(map(min, stages.values())), sum(map(max, stages.values()))) if stages else None

    def _length_by_rules(self, part: PartSettings) -> tuple[int, int] | None:
        """Whatever is wrong with those rules is reported where they are all resolved."""
        rules = [e.rule for e in self._rules if part.name in e.parts and _is_length(e.rule)]
        with suppress(InputError):
            blueprint = resolve(self._pool, rules, None, False, *self._reading)
            return blueprint.lengths if blueprint.has_length else None
        return None

    def _scoped(self, rule: Rule) -> _Scoped:
        scoped = _Scoped(rule, set(), [])
        for word in filter(None, map(str.strip, re.split("[,;|]", rule.applies_to))):
            with self._problems.gather(rule.file, rule.row):
                if ">" in word or _key(word) == EACH_PATH:
                    scoped.paths.append(self._path_named(rule, word))
                elif self._parts and _key(word) in EACH_PART:
                    scoped.parts.update(part.name for part in self._parts)
                else:
                    scoped.parts.add(self._part_named(rule, word))
        return scoped

    def _part_named(self, rule: Rule, word: str) -> str:
        known = {_key(part.name): part.name for part in self._parts}
        if _key(word) in known:
            return known[_key(word)]
        fix = "add each part under [[assembly.part]]"
        fix = suggest(word, [*known.values(), EACH_PART[0], EACH_PATH]) if known else fix
        raise InputError(
            f"{rule.name} applies to {word[:40]!r}, and the model has no such part",
            f"{fix}, or leave APPLIES_TO blank for each whole test",
        )

    def _path_named(self, rule: Rule, word: str) -> list[str]:
        applies = f"{rule.name} applies to {word[:80]!r}"
        stages = [
            {_key(p.name): p.name for p in self._parts if p.stage == number}
            for number in sorted({part.stage for part in self._parts if part.stage})
        ]
        if not stages:
            fix = "give each [[assembly.part]] its stage, or leave APPLIES_TO blank"
            raise InputError(f"{applies}, and only a panel has paths", fix)
        if _stays_in_a_module(rule):
            raise InputError(f"{applies}, and such a rule acts within a module", "name modules")
        names = [name.strip() for name in word.split(">")]
        names = [ANY_MODULE] * len(stages) if _key(word) == EACH_PATH else names
        if len(names) != len(stages):
            example = " > ".join([ANY_MODULE] * (len(stages) - 1) + [*stages[-1].values()][:1])
            fix = f"name a module, or {ANY_MODULE} for any, at each stage: {example}"
            raise InputError(f"{applies}, and a path has {len(stages)} modules", fix)
        for number, (name, known) in enumerate(zip(names, stages, strict=True), 1):
            if name != ANY_MODULE and _key(name) not in known:
                cause = f"{applies}, and stage {number} has no module {name[:40]!r}"
                raise InputError(cause, suggest(name, known.values()))
        return [known.get(_key(name), name) for name, known in zip(names, stages, strict=True)]


def _key(name: str) -> str:
    """Names are the same in any letter case, and with any kind of space."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def _matches(pattern: Sequence[str], path: Sequence[str]) -> bool:
    pairs = zip(pattern, path, strict=False)
    return len(pattern) == len(path) and all(want in (ANY_MODULE, name) for want, name in pairs)


def _is_length(rule: Rule) -> bool:
    return rule.is_length() and rule.unit == "item"


def _has_length(rules: Sequence[Rule]) -> bool:
    return any(map(_is_length, rules))


def _stays_in_a_module(rule: Rule) -> bool:
    """No passage or group is split between modules, and items are ordered within each."""
    return rule.sets_passage_sizes or isinstance(rule, AllOrNone | Order)
