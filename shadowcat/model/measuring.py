"""The tables that bear on measurement: standard errors of items, and priors of people."""

from __future__ import annotations

from dataclasses import replace

from shadowcat.files.priors import read_prior_table
from shadowcat.files.standard_errors import read_uncertainty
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


def with_standard_errors(pool: Pool, sources: Sources) -> Pool:
    """The pool, with a bank that knows its standard errors if the tables give any."""
    tables, settings = sources.tables, sources.settings
    if pool.parameters is None:
        return pool
    uncertainty = read_uncertainty(
        tables["pool.items"], tables.get("pool.standard_errors"), pool.bank, settings.pool.scaling
    )
    discount = settings.ability.information_discount
    if uncertainty:
        return replace(pool, parameters=UncertainBank.of(uncertainty, discount))
    if discount:
        uncertain(pool.bank, "ability.information_discount")
    return pool
