"""A model's sources read into a pool, and its rules resolved against that."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from shadowcat.adaptive.field_test.items import FieldTestTable
from shadowcat.adaptive.field_test.placement import FieldItems
from shadowcat.adaptive.fixed.forms import FormSet
from shadowcat.adaptive.fixed.tables import read_forms
from shadowcat.assembly.rulebook import Rulebook
from shadowcat.assembly.settings import PartSettings
from shadowcat.blueprint.blueprint import Blueprint, no_length
from shadowcat.blueprint.rules import Rule
from shadowcat.diagnosis.implied_length import with_implied_length
from shadowcat.errors import InputError, Problems, suggest
from shadowcat.files.pool import PoolTables, build_pool
from shadowcat.files.priors import read_prior_table, read_regression
from shadowcat.files.rules import read_rules
from shadowcat.files.table import Table
from shadowcat.irt.pool import Pool
from shadowcat.irt.priors import Prior
from shadowcat.irt.scale import Scale, from_scale
from shadowcat.model.sanity_checks import check_sanity
from shadowcat.model.settings import Settings
from shadowcat.model.sources import Sources


class ResolvedModel:
    """The part of a Model that no job depends on. It reports all that is wrong with it at once."""

    def __init__(self, sources: Sources) -> None:
        tables = sources.tables
        problems = Problems()
        rules: list[Rule] = []
        with problems.gather():
            if "blueprint" in tables:
                rules = read_rules(tables["blueprint"], problems)
        unread = bool(problems.found)
        with problems.gather():
            sources = _with_prior_table(sources)
        self.sources = sources
        self.settings = settings = sources.settings
        self.name = settings.name
        self.rules = (*rules, *sources.rules)
        with problems.gather():
            self.pool = read_pool(sources, problems)
            check_sanity(self.pool, sources, problems)
            with problems.gather():
                saved = tables.get("ability.regression")
                self.regression = None if saved is None else read_regression(saved, self.pool)
            self._field_test = None
            rules = list(self.rules)
            if (table := tables.get("field_test.items")) is not None:
                reading = settings.field_test_pool
                items = build_pool(PoolTables([table]), reading, problems, "field_test")
                items = in_units_of_ability(items, settings)
                self._field_test = FieldTestTable(table, items, self.pool, problems)
                rules = self._field_test.separate(rules, problems)
            together = settings.pool.passages
            negative = settings.pool.select_negative
            parts = settings.assembly.part
            if sources.stored and not parts:  # release 0.1 took no notice of APPLIES_TO
                rules = [replace(rule, applies_to="") for rule in rules]
            self.rulebook = Rulebook(self.pool, rules, parts, settings.length, together, negative)
            self.blueprint = self.rulebook.whole_test(unread)
        problems.raise_any()
        if not self.blueprint.has_length:
            self.blueprint = with_implied_length(self.blueprint)
        # The target of an attribute's total, such as a time, bounds a fixed form as a rule would.
        has_total = settings.assembly.attribute and settings.assembly.target
        has_forms = settings.assembly.part or settings.delivery.is_fixed
        if not (self.blueprint.has_length or has_total or has_forms):
            raise no_length(self.blueprint.length.origin)

    @property
    def population(self) -> Prior:
        """The prior of an examinee of whom nothing is known."""
        return self.settings.ability.prior(len(self.pool.dimensions))

    @property
    def table_units(self) -> Scale:
        """From ability, in one dimension, to the units of the parameters in the item tables."""
        if not self.settings.pool.on_scale:
            return Scale()
        return self.settings.scale.scales(len(self.pool.dimensions))[0]

    @property
    def field_test_table(self) -> tuple[Table, Pool] | None:
        """The table of the field-test items, and those items as it was read."""
        if self._field_test is None:
            return None
        return self.sources.tables["field_test.items"], self._field_test.items

    @property
    def field_ids(self) -> tuple[str, ...]:
        """The ids of the field-test items."""
        return self._field_test.items.ids if self._field_test else ()

    @cached_property
    def field_items(self) -> FieldItems | None:
        return self._field_test.field_items(self.blueprint) if self._field_test else None

    def read_forms(self) -> FormSet | None:
        """The forms or panels that [delivery] asks for, each proven to meet its rules."""
        settings, tables = self.settings, self.sources.tables
        if not settings.delivery.is_fixed:
            return None
        stage = 1 if settings.delivery.kind == "multistage" else None
        parts = {part.name.casefold(): part for part in settings.assembly.part}

        def of_part(name: str) -> Blueprint:
            if parts and name.casefold() not in parts:
                cause = (
                    f"the forms have the part {name[:40]!r}, and [[assembly.part]] has none such"
                )
                raise InputError(
                    cause if name else "the model has parts, and the forms have no column part",
                    suggest(name, (part.name for part in parts.values())),
                    tables["delivery.forms"].name,
                )
            unstated = PartSettings(name="part", stage=stage)
            return self.rulebook.of_part(parts.get(name.casefold(), unstated))

        def of_path(names: list[str]) -> Blueprint:
            return self.rulebook.of_path([parts[name.casefold()].name for name in names if parts])

        whole = self.rulebook.of_paths() if stage or parts else self.blueprint
        given = tables.get("delivery.forms"), tables.get("delivery.routing")
        return read_forms(*given, settings, whole, of_part, of_path)


def _with_prior_table(sources: Sources) -> Sources:
    """The sources, with settings that give the prior of `ability.prior_table`."""
    if (table := sources.tables.get("ability.prior_table")) is None:
        return sources
    ability = sources.settings.ability.with_table(read_prior_table(table))
    return replace(sources, settings=sources.settings.model_copy(update={"ability": ability}))


def in_units_of_ability(pool: Pool, settings: Settings) -> Pool:
    """The pool, with its parameters converted if they were given on the reporting scale."""
    if not settings.pool.on_scale or pool.parameters is None:
        return pool
    if not (scales := settings.scale.scales(len(pool.dimensions))):
        cause = "pool.on_scale is true, and there is no scale"
        raise InputError(cause, "give scale.slope and scale.intercept")
    bank = from_scale(pool.bank, scales, np.array(pool.reading.slopeless))
    return replace(pool, parameters=bank, reading=replace(pool.reading, on_scale=True))


def read_pool(sources: Sources, problems: Problems) -> Pool:
    """The pool, with a bank that knows its standard errors if the tables give any."""
    others = (sources.tables.get(f"pool.{key}") for key in ("stimuli", "standard_errors"))
    tables = PoolTables(sources.item_tables, sources.attribute_table, *others)
    pool = build_pool(tables, sources.settings.pool, problems)
    pool = in_units_of_ability(pool, sources.settings)
    discount = sources.settings.ability.information_discount
    if discount and pool.parameters is not None:
        with problems.gather():
            pool.bank.require_errors("ability.information_discount")
            return replace(pool, parameters=replace(pool.bank, discount=discount))
    return pool
