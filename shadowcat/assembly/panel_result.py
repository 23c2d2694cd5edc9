"""Assembled panels: their paths, their routing, and their precision worked out by recursion."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.arrays import Floats
from shadowcat.assembly.batch import anchored
from shadowcat.assembly.conversion import (
    categories_of,
    conversion_table,
    panel_classification_table,
)
from shadowcat.assembly.parts_result import Parts, rules_table
from shadowcat.assembly.result import PANEL_TABLES, labelled
from shadowcat.assembly.routing import Router
from shadowcat.assembly.settings import EACH_PATH
from shadowcat.assembly.stages import Route, Stages, population_grid
from shadowcat.blueprint.audit import Audit, audit


class Panels(Parts):
    """Also the tables `routing`, `paths` and `precision`. The column `form` is the panel."""

    @property
    def stages(self) -> Stages:
        assert self.layout.stages
        return self.layout.stages

    @cached_property
    def routers(self) -> list[Router]:
        size = len(self.batch.parts)
        spec = self.spec
        asked = self.stages, spec.settings, spec.prior, spec.adaptive.scoring.lowest_score
        panels = [self.tests[at : at + size] for at in range(0, self.batch.forms, size)]
        return [Router(spec.pool.bank.exact, modules, *asked) for modules in panels]

    def _each_path(self) -> Iterator[tuple[int, Router, Route]]:
        for form, router in enumerate(self.routers, 1):
            for path in self.stages.paths:
                yield form, router, path

    @cached_property
    def path_tests(self) -> list[list[int]]:
        """The items of each row of `paths`, as positions in the pool."""
        return [router.items_of(path) for _, router, path in self._each_path()]

    @cached_property
    def paths(self) -> pd.DataFrame:
        """Each path's length, and the share of the population that takes it."""
        rows = [
            (form, self.stages.name_of(path), len(router.items_of(path)), router.shares[path].sum())
            for form, router, path in self._each_path()
        ]
        return pd.DataFrame(rows, columns=["form", "path", "length", "share"])

    @cached_property
    def routing(self) -> pd.DataFrame:
        """After each `path` so far, the scores or the estimates that lead to each `next` module."""
        rows = [
            {"form": form, "path": self.stages.name_of(route)} | move
            for form, router in enumerate(self.routers, 1)
            for route in router.moves
            for move in self._moves(router, route)
        ]
        columns = ["form", "path", "next", "by", "min_score", "max_score", "min_theta", "max_theta"]
        table = pd.DataFrame(rows, columns=[*columns, "share"])
        return table.astype({"min_score": "Int64", "max_score": "Int64"})

    def _moves(self, router: Router, route: Route) -> Iterator[dict[str, Any]]:
        settings = self.spec.settings
        lowest = len(router.items_of(route)) * self.spec.adaptive.scoring.lowest_score
        edges = [np.nan, *router.cuts[route[-1]], np.nan]
        for at, module in enumerate(router.onward(route[-1])):
            share = router.shares[(*route, module)].sum()
            row = {"next": self.stages.names[module], "by": settings.routing.by, "share": share}
            if not settings.part[route[-1]].score_cuts:
                row |= {"min_theta": edges[at], "max_theta": edges[at + 1]}
            scores = np.flatnonzero(router.moves[route][at]) + lowest
            if settings.routing.by == "score" and len(scores):
                row |= {"min_score": scores[0], "max_score": scores[-1]}
            yield row

    @cached_property
    def conversion(self) -> pd.DataFrame:
        """From each raw score on each path to its result. `share` allows for the routing."""
        assert self.scoring
        table = conversion_table(self.scoring, self.path_tests)
        shares = np.concatenate([router.shares[path] for _, router, path in self._each_path()])
        return labelled(table.assign(share=shares), self.paths[["form", "path"]])

    @cached_property
    def classification(self) -> pd.DataFrame:
        """Each panel's accuracy and consistency at the cut scores, by the same recursion."""
        scoring = self._with_cuts()
        by_path = self.conversion.groupby(["form", "path"], sort=False)
        categories = np.concatenate([categories_of(table) for _, table in by_path])
        of_panel = [categories[self.conversion["form"] == n + 1] for n in range(self.batch.sets)]
        return panel_classification_table(scoring, self.routers, of_panel)

    def precision_at(self, theta: Floats) -> pd.DataFrame:
        """At these abilities: the error of the estimates in `conversion`, and each path's share."""
        theta = np.atleast_1d(np.asarray(theta, dtype=float))
        tables = []
        by_path = self.conversion.groupby(["form", "path"])["theta"]
        for form, router in enumerate(self.routers, 1):
            named = {self.stages.name_of(path): c for path, c in router.chances(theta).items()}
            chances = np.vstack(list(named.values()))
            estimates = pd.concat(by_path.get_group((form, n)).ffill().bfill() for n in named)
            errors = estimates.to_numpy()[:, None] - theta
            bias = (chances * errors).sum(axis=0)
            csem = np.sqrt((chances * (errors - bias) ** 2).sum(axis=0))
            columns = {"form": form, "theta": theta, "bias": bias, "csem": csem}
            shares = {f"share: {name}": each.sum(axis=0) for name, each in named.items()}
            tables.append(pd.DataFrame(columns | {"rmse": np.hypot(bias, csem)} | shares))
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def precision(self) -> pd.DataFrame:
        return self.precision_at(self.grid[:, 0])

    @cached_property
    def rmse(self) -> float:
        """In the population, over all the panels."""
        nodes, weights = population_grid(self.spec.prior)
        errors = self.precision_at(nodes)["rmse"].to_numpy().reshape(-1, len(nodes))
        return float(np.sqrt((errors**2 @ weights).mean()))

    @cached_property
    def _path_audits(self) -> dict[str, Audit]:
        """For each path, that of all its rules, in all the panels."""
        count = len(self.batch.paths)
        paths = enumerate(self.batch.paths)
        return {p.name: audit(p.rules.blueprint, self.path_tests[at::count]) for at, p in paths}

    @cached_property
    def audit(self) -> Audit:
        """That of each row of `paths`, which also breaks whatever one of its modules does."""
        assert self.layout.of_paths
        whole = audit(anchored(self.layout.of_paths, self.spec), self.path_tests)
        broken = []
        for form, _, path in self._each_path():
            audits = [self._path_audits[self.stages.name_of(path)]]
            audits += [self.audits[self.stages.names[module]] for module in path]
            broken.append(tuple(name for each in audits for name in each.broken[form - 1]))
        return Audit(whole.blueprint, tuple(broken), whole.spread)

    @cached_property
    def rules(self) -> pd.DataFrame:
        """Under a path's own name stands only what is not asked of every path."""
        table = rules_table({EACH_PATH: self.audit} | self._path_audits | self.audits)
        of_paths = table[~table["applies_to"].isin(list(self.audits))]
        repeats = of_paths.groupby(["rule", "subject", "lower", "upper"], dropna=False)
        general = repeats["applies_to"].transform("first") == EACH_PATH
        repeated = of_paths.index[general & (of_paths["applies_to"] != EACH_PATH)]
        return table.drop(index=repeated).reset_index(drop=True)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables | {name: getattr(self, name) for name in PANEL_TABLES}

    @property
    def summary(self) -> dict[str, Any]:
        broken = np.reshape(list(map(bool, self.audit.broken)), (self.batch.sets, -1))
        return super().summary | {
            "forms_breaking_rules": int(broken.any(axis=1).sum()),
            "routing": self.spec.settings.routing.by,
            "rmse": self.rmse,
        }
