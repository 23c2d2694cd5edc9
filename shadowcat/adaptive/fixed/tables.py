"""The table of forms, read and checked against the blueprint."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from shadowcat.adaptive.fixed.forms import Form, FormSet, Module, Route, name_key
from shadowcat.adaptive.fixed.routing_table import RoutingTable
from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.blueprint.audit import audit
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import InputError, Problems, counted, listing, suggest
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.pool import Pool

MOST_MODULES = 25_000
"""Of all the forms or panels together."""
_SEQUENCE = "POSITION", "ORDER", "SEQUENCE"


def read_forms(
    table: Table | None,
    routing: Table | None,
    settings: AdaptiveSettings,
    whole: Blueprint,
    of_part: Callable[[str], Blueprint],
    of_path: Callable[[list[str]], Blueprint],
) -> FormSet:
    """`whole` holds the rules of every form or path. The others give a module's, and a path's."""
    kind = settings.delivery.kind
    if table is None or (kind == "multistage" and routing is None):
        lacking = "forms" if table is None else "routing"
        raise InputError(
            f'delivery.kind is "{kind}", and delivery.{lacking} is not set',
            f"name the {lacking}.csv that assemble writes, or use its folder as the model",
        )
    of_part = cache(of_part)
    modules = {
        name: [Module(part, items, of_part(part)) for part, items in parts.items()]
        for name, parts in _contents(table, whole.pool).items()
    }
    if routing is not None and kind == "multistage":
        forms = RoutingTable(routing, whole.pool.bank, settings).panels(modules)
    else:
        forms = [_plain_form(name, own, table) for name, own in modules.items()]
    lengths = [len(form.test(path, {})) for form in forms for path in form.paths]
    length = replace(whole.length, lower=min(lengths), upper=max(lengths))
    delivered = replace(whole.with_only(length, whole.besides_length), has_length=True)

    def rules(form: Form, path: Route) -> Blueprint:
        # A part of a form has a length of its own, which stands in place of the model's.
        return of_path([form.modules[at].name for at in path]) if form.forks else delivered

    forms = [replace(form, rules={p: rules(form, p) for p in form.paths}) for form in forms]
    _check_rules(forms, table)
    return FormSet(tuple(forms), delivered)


def _contents(table: Table, pool: Pool) -> dict[str, dict[str, tuple[int, ...]]]:
    """The items of each part of each form, in order."""
    problems = Problems()
    ids = table.text(table.require("ITEM", "ITEM_ID", "ID"))
    table.complain(
        [item not in pool.position for item in ids],
        lambda at: f"the pool has no item {ids[at][:60]!r}",
        suggest(next((item for item in ids if item not in pool.position), ""), pool.ids),
        problems,
    )
    forms = _names(table, problems, "FORM", "PANEL", "BOOKLET") or ["1"] * len(table)
    parts = _names(table, problems, "PART", "MODULE") or [""] * len(table)
    places = np.arange(len(table), dtype=float)
    if key := table.find(*_SEQUENCE):
        places = table.numbers_within(key, 0, 1e9, problems, required=True)
    counts = Counter(keys := list(zip(forms, parts, places.tolist(), strict=True)))
    fix = "give each item a position of its own, and name its form in a column form"
    table.complain([counts[key] > 1 for key in keys], "two items have this position", fix, problems)
    if not 0 < len({key[:2] for key in keys}) <= MOST_MODULES:
        fix = f"list the items of 1 to {MOST_MODULES:,} forms or modules"
        problems.add(f"the table has {counted(len(table), 'row')}", fix, table.name)
    problems.raise_any()
    rows: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at, (form, part, _) in enumerate(keys):
        rows[form][part].append(at)
    return {
        form: {
            part: tuple(pool.position[ids[at]] for at in sorted(own, key=places.item))
            for part, own in of_parts.items()
        }
        for form, of_parts in rows.items()
    }


def _names(table: Table, problems: Problems, *keys: str) -> list[str]:
    """A column of names, each as it is first spelt; none if it is absent or all blank."""
    cells = table.names(key := table.find(*keys))
    if key is None or MISSING.issuperset(cells):
        return []
    cause = f"{table.header(key)} is blank"
    table.complain([not cell for cell in cells], cause, "fill it in on every row", problems)
    spellings = {name_key(cell): cell for cell in reversed(cells)}
    return [spellings[name_key(cell)] for cell in cells]


def _plain_form(name: str, modules: list[Module], table: Table) -> Form:
    if len(modules) > 1:
        raise InputError(
            f"form {name} has the parts {listing(module.name for module in modules)}",
            'for a panel, set delivery.kind = "multistage" and delivery.routing; else give each'
            " part a form of its own",
            table.name,
        )
    return Form(name, tuple(modules), {})


def _check_rules(forms: list[Form], table: Table) -> None:
    tests: defaultdict[Blueprint, dict[str, list[int]]] = defaultdict(dict)
    for form in forms:
        for module in form.modules:
            name = f"{module.name} of {form}" if form.forks else str(form)
            tests[module.blueprint][name] = list(module.items)
        for path in form.paths:
            name = f"the path {form.name_of(path)} of {form}" if form.forks else str(form)
            tests[form.rules[path]][name] = form.test(path, {})
    broken: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for blueprint, named in tests.items():
        for name, rules in zip(named, audit(blueprint, [*named.values()]).broken, strict=True):
            broken[name] |= dict.fromkeys(rules)
    problems = Problems()
    for name in filter(broken.get, broken):
        fix = "assemble again, or change its items or the blueprint until they agree"
        problems.add(f"{name} breaks {listing(broken[name])}", fix, table.name)
    problems.raise_any()
