"""The tables that bear on measurement: the items with their errors, and the prior of people."""

from __future__ import annotations

from dataclasses import replace

from shadowcat.errors import Problems
from shadowcat.files.pool import PoolTables, build_pool
from shadowcat.files.priors import read_prior_table
from shadowcat.irt.pool import Pool
from shadowcat.irt.uncertainty import UncertainBank, uncertain
from shadowcat.model.sources import Sources


def with_prior_table(sources: Sources) -> Sources:
    """The sources, with settings that give the prior of `ability.prior_table`."""
    table, settings = sources.tables.get("ability.prior_table"), sources.settings
    if table is None:
        return sources
    ability = settings.ability.with_table(read_prior_table(table))
    return replace(sources, settings=settings.model_copy(update={"ability": ability}))


def read_pool(sources: Sources, problems: Problems) -> Pool:
    """The pool, with a bank that knows its standard errors if the tables give any."""
    others = ("attributes", "stimuli", "standard_errors")
    tables = PoolTables(sources.item_tables, *(sources.tables.get(f"pool.{k}") for k in others))
    pool = build_pool(tables, sources.settings.pool, problems)
    discount = sources.settings.ability.information_discount
    if discount and pool.parameters is not None:
        with problems.gather():
            errors = uncertain(pool.bank, "ability.information_discount").uncertainty
            return replace(pool, parameters=UncertainBank.of(errors, discount))
    return pool
