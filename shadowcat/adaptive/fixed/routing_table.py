"""The routing table, read and checked so that every examinee has exactly one way on."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from shadowcat.adaptive.fixed.forms import START, THEN, Fork, Form, Module, Route, name_key
from shadowcat.adaptive.settings import AdaptiveSettings
from shadowcat.arrays import Floats
from shadowcat.errors import InputError, Problems, listing, suggest
from shadowcat.files.table import MISSING, Table
from shadowcat.irt.bank import Bank


class RoutingTable:
    """Each row leads from a `path` so far to a `next` module. With no `form`, it holds for all."""

    def __init__(self, table: Table, bank: Bank, settings: AdaptiveSettings) -> None:
        self._table = table
        self._bank = bank
        self._lowest_score = settings.scoring.lowest_score
        self._population = settings.ability.prior(bank.dimensions)
        self._paths = [
            [name.strip() for name in path.split(THEN.strip())]
            for path in table.names(table.require("PATH"))
        ]
        self._next = table.names(table.require("NEXT"))
        problems = Problems()
        self._scores, self._thetas = (
            np.column_stack([table.numbers(table.find(key), problems) for key in keys])
            for keys in (("MIN_SCORE", "MAX_SCORE"), ("MIN_THETA", "MAX_THETA"))
        )
        usual = "estimate" if np.isnan(self._scores).all() else "score"
        self._by = [usual if cell in MISSING else cell.casefold() for cell in table.text("BY")]
        allowed = ["score"] + ["estimate"] * (bank.dimensions == 1)
        wrong = [by not in allowed for by in self._by]
        fix = f"route by {' or '.join(allowed)}"
        table.complain(wrong, lambda at: f"the routing is by {self._by[at][:40]!r}", fix, problems)
        problems.raise_any()

    def panels(self, modules: Mapping[str, list[Module]]) -> list[Form]:
        names = {name_key(name): name for name in modules}
        rows: dict[str, list[int]] = {name: [] for name in modules}
        for at, cell in enumerate(self._table.names(self._table.find("FORM", "PANEL"))):
            if cell and name_key(cell) not in names:
                continue  # its panel has been taken out of the table of forms
            for name in [names[name_key(cell)]] if cell else modules:
                rows[name].append(at)
        problems = Problems()
        panels = []
        for name, own in modules.items():
            with problems.gather(self._table.name):
                panels.append(self._panel(name, own, rows[name]))
        problems.raise_any()
        return panels

    def _error(self, cause: str, fix: str, row: int) -> InputError:
        return InputError(cause, fix, self._table.name, self._table.lines[row])

    def _panel(self, name: str, modules: list[Module], rows: list[int]) -> Form:
        if not rows:
            raise InputError(f"no row is for panel {name}", "give every panel its routing")
        first = name_key(self._paths[rows[0]][0])
        modules = sorted(modules, key=lambda module: name_key(module.name) != first)
        numbers = {name_key(module.name): at for at, module in enumerate(modules)}
        after: defaultdict[Route, dict[int, int]] = defaultdict(dict)
        for row in rows:
            words = [*self._paths[row], self._next[row]]
            for word in (word for word in words if name_key(word) not in numbers):
                fix = suggest(word, (module.name for module in modules if module.name))
                raise self._error(f"panel {name} has no module {word[:40]!r}", fix, row)
            route = tuple(numbers[name_key(word)] for word in words)
            if route[:1] != START or len(set(route)) < len(route):
                fix = f"write the whole path, as in {modules[0].name}{THEN}..., each module once"
                raise self._error(f"nobody can take {THEN.join(words)}", fix, row)
            after[route[:-1]][row] = route[-1]
        forks = {
            route: self._fork([item for at in route for item in modules[at].items], onward)
            for route, onward in after.items()
        }
        panel = Form(name, tuple(modules), forks)
        stages = max(map(len, forks)) + 1
        if short := [path for path in panel.paths if len(path) < stages]:
            cause = f"in {panel}, no row says what follows {panel.name_of(short[0])}"
            raise InputError(cause, "give every path a row for each module that it leads to")
        led_to = {0, *(module for onward in after.values() for module in onward.values())}
        if stranded := [module.name for at, module in enumerate(modules) if at not in led_to]:
            cause = f"in {panel}, no row leads to {listing(stranded)}"
            raise InputError(cause, "add one, or take the module out of the table of forms")
        return panel

    def _fork(self, items: list[int], onward: Mapping[int, int]) -> Fork:
        """`onward` gives the module of each row that follows a path with these items."""
        rows = list(onward)
        path = THEN.join(self._paths[rows[0]])
        if len({self._by[row] for row in rows}) > 1:
            raise self._error(f"{path} is routed both by score and by estimate", "choose", rows[0])
        by_score = self._by[rows[0]] == "score"
        least = len(items) * self._lowest_score
        most = least + int(self._bank.top_scores[items].sum())
        ends = (least, most + 1) if by_score else (-np.inf, np.inf)
        spans = self._score_spans(rows) if by_score else self._thetas[rows]
        spans = np.where(np.isnan(spans), [-np.inf, np.inf], spans).clip(*ends)
        taken = sorted(
            (*span, row) for span, row in zip(spans, rows, strict=True) if span[0] < span[1]
        )
        edges = [(None, ends[0]), *taken, (ends[1], None)]
        if any(one[1] != later[0] for one, later in pairwise(edges)):
            what = f"score from {least} to {most}" if by_score else "estimate"
            raise self._error(
                f"after {path}, the rows leave a gap or overlap",
                f"make every {what} lead to exactly one module",
                rows[0],
            )
        cuts = np.array([low for low, _, _ in taken[1:]]) - least * by_score
        if not by_score:
            self._population.require_abilities(cuts, "the routing")
        return Fork(tuple(onward[row] for _, _, row in taken), cuts, by_score)

    def _score_spans(self, rows: list[int]) -> Floats:
        """Up to just before their second number. Among several rows, a blank one leads nowhere."""
        lowest, highest = self._scores[rows].T
        spans = np.column_stack([np.ceil(lowest), np.floor(highest) + 1])
        spans[np.isnan(spans).all(axis=1) & (len(rows) > 1)] = 0
        return np.asarray(spans)
