"""Why the parts of a batch cannot all be built: the rules at fault, each with its part or path."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shadowcat.assembly.batch import Batch
from shadowcat.assembly.joint import JointModel
from shadowcat.assembly.part import Part, Path, PathRules
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.diagnosis.conflicts import Conflict, ConflictError, described, explain
from shadowcat.diagnosis.feasibility_checks import any_solution
from shadowcat.diagnosis.irreducible import irreducible
from shadowcat.diagnosis.requirements import HardRule, by_rule
from shadowcat.errors import counted, listing
from shadowcat.solver.highs import solve_integer
from shadowcat.solver.linear_relaxation import LinearRelaxation
from shadowcat.solver.solution import ANY_GAP, Status


class _Placed(NamedTuple):
    """A rule in one part or path."""

    place: Part | Path
    rule: HardRule


def explain_parts(batch: Batch, seconds: float) -> ConflictError:
    """The conflict of a part that fails by itself, or else one among the parts and paths."""
    noun = "module" if batch.paths else "part"
    for part in batch.parts:
        if any_solution(part.programme, seconds / 4).status is Status.INFEASIBLE:
            error = explain(part.blueprint, time_limit=seconds)
            error.problems = tuple(
                replace(each, cause=f"in {noun} {part.name}, {each.cause}")
                for each in error.problems
            )
            return error
    # A conflict within one set is the plainer, since no limit between sets is to blame.
    checks = _Checks(replace(batch, sets=1), seconds)
    if batch.sets > 1 and not checks.infeasible(checks.everything):
        checks = _Checks(batch, seconds)
    found = irreducible(checks.everything, checks.infeasible) * (not checks.infeasible([]))
    error = _error(checks.batch, found, checks.decided)
    error.conflicts = (Conflict(tuple({each.rule.origin: 0 for each in found}), checks.decided),)
    return error


class _Checks:
    """Tries the batch with only some of its rules. The parts' lengths always hold."""

    def __init__(self, batch: Batch, seconds: float) -> None:
        self.batch = batch
        self.decided = True
        self._deadline = time.monotonic() + seconds
        self._solve_limit = seconds / 8
        self.everything = [
            *(
                _Placed(p, rule)
                for p in batch.parts
                for rule in by_rule(p.blueprint.besides_length)
            ),
            *(_Placed(p, rule) for p in batch.paths for rule in by_rule(p.rules.blueprint.clauses)),
        ]
        self._relaxed_suffices = self._relaxed_infeasible(batch)

    def infeasible(self, rules: list[_Placed]) -> bool:
        """Whether that is proven, by the linear relaxation if that refutes the whole batch."""
        if time.monotonic() > self._deadline:
            self.decided = False
            return False
        batch = self._with_only(rules)
        if self._relaxed_suffices:
            return self._relaxed_infeasible(batch)
        programme = JointModel.whole(batch).programme
        costs = np.zeros(programme.width)
        status = solve_integer(programme, costs, gap=ANY_GAP, time_limit=self._solve_limit).status
        self.decided &= status is not Status.UNKNOWN
        return status is Status.INFEASIBLE

    @staticmethod
    def _relaxed_infeasible(batch: Batch) -> bool:
        programme = JointModel(batch, (), batch.no_forms, unbuilt=batch.sets).programme
        return LinearRelaxation(programme).best(np.zeros(programme.width)) is None

    def _with_only(self, rules: list[_Placed]) -> Batch:
        def reduced(place: Part | Path, blueprint: Blueprint) -> Blueprint:
            kept = [c for each in rules if each.place is place for c in each.rule.clauses]
            length = blueprint.length
            if isinstance(place, Path) and length not in kept:
                length = replace(length, lower=1.0, upper=float(len(blueprint.pool)))
            return blueprint.with_only(length, [c for c in kept if c is not blueprint.length])

        batch = self.batch
        parts = (part.with_blueprint(reduced(part, part.blueprint)) for part in batch.parts)
        paths = (replace(p, rules=PathRules.of(reduced(p, p.rules.blueprint))) for p in batch.paths)
        return replace(batch, parts=tuple(parts), paths=tuple(paths))


def _error(batch: Batch, found: list[_Placed], decided: bool) -> ConflictError:
    noun = "module" if batch.paths else "part"
    who = counted(batch.sets, "panel") if batch.paths else counted(batch.forms, "form")
    lengths = listing((f"{p.name} {p.blueprint.length.bounds}" for p in batch.parts), 12)
    givens = [f"the {noun}s' lengths ({lengths})"]
    givens += ["no item or stimulus in two modules of a panel"] * bool(batch.paths)
    fixes = ["loosen one of these rules"] * bool(found) + [f"change the {noun}s' lengths"]
    limits = {"item": batch.item_use, "stimulus": batch.passage_use}
    for unit in list(limits)[: 1 + batch.blueprint.has_passages]:
        if limits[unit] < batch.tests:
            givens.append(f"assembly.max_{unit}_use = {limits[unit]}")
            fixes.append(f"raise assembly.max_{unit}_use")
    fixes += ["lower assembly.forms"] * (batch.sets > 1)
    places: dict[str, list[str]] = {}
    for place, rule in found:
        name = f"path {place.name}" if isinstance(place, Path) else f"{noun} {place.name}"
        places.setdefault(described(rule), []).append(name)
    lines = [f"{rule}, in {listing(names)}" for rule, names in places.items()]
    doubt = "" if decided else " (time ran out before each rule was proven to take part)"
    cause = f"{who} cannot meet all of this together{doubt}:"
    return ConflictError("\n    ".join([cause, *lines[:25], *givens]), ", or ".join(fixes))
