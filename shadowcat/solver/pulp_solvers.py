"""LP and MPS files, and other solvers, through PuLP 3.3 or 4."""

import inspect
import math
import os
import re
import tempfile
import time
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shadowcat.arrays import Floats
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import InputError, SolverError, listing
from shadowcat.solver.highs import cost_scale, own_scheduler, solve_integer
from shadowcat.solver.programme import Programme
from shadowcat.solver.solution import NO_SOLUTION, Solution, Status

FORMATS = (".lp", ".mps")
_LONGEST_NAME = 80
# An LP file reads these as a number, an exponent or a keyword.
_MISREAD = re.compile(
    r"$|\d|e(\d|$)|inf|nan|(obj|st|subject|such|free|end|sos|semis?|bounds?|bin(ary|aries)?"
    r"|gen(erals?)?|int(egers?)?|(min|max)(imi[sz]e|imum)?)$",
    re.IGNORECASE,
)
_OPTIMAL, _FEASIBLE, _INFEASIBLE, _WITHIN_GAP = 1, 2, -1, -7


def column_names(blueprint: Blueprint, programme: Programme) -> list[str]:
    """A name for each column of the blueprint's programme."""
    columns = blueprint.columns
    names = [f"item_{id}" for id in columns.ids[columns.items]]
    names += [f"passage_{id}" for id in columns.ids[columns.passages]]
    return names + [f"shortfall_{at + 1}" for at in range(programme.width - len(names))]


def row_names(blueprint: Blueprint, programme: Programme) -> list[str]:
    """A name for each row of the blueprint's programme, after the rule that it comes from."""
    ids = blueprint.columns.ids
    matrix = programme.matrix
    names = []
    for row, columns in enumerate(np.split(matrix.indices, matrix.indptr[1:-1])):
        if clause := programme.origins[row]:
            suffix = "" if clause.passage is None else f"_{ids[clause.passage]}"
            names.append(clause.origin.name + suffix)
        elif columns.max() < programme.items:
            names.append("_".join(["enemies", *(ids[column] for column in columns[:3])]))
        elif programme.row_upper[row] == 0:
            names.append(f"{ids[columns.min()]}_needs_{ids[columns.max()]}")
        else:
            names.append(f"{ids[columns.max()]}_needs_an_item")
    return names


def safe_names(names: Iterable[str]) -> list[str]:
    """The names as every reader of LP and MPS files takes them, no two alike."""
    taken: dict[str, int] = {}
    for name in names:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        stem = re.sub(r"\W+", "_", plain).strip("_")[:_LONGEST_NAME]
        safe = stem = f"x_{stem}" if _MISREAD.match(stem) else stem
        while safe in taken:
            taken[stem] += 1
            safe = f"{stem}_{taken[stem]}"
        taken[safe] = 1
    return list(taken)


def export(
    programme: Programme,
    costs: Floats,
    column_names: Sequence[str],
    row_names: Sequence[str],
    path: str | os.PathLike[str],
) -> None:
    """Write the maximisation of `costs` as an LP or MPS file, by the ending of `path`."""
    import pulp

    path = Path(path)
    if path.suffix.lower() not in FORMATS:
        raise InputError("the format is not known", "end the name in .lp or .mps", str(path))
    problem, _ = _problem(programme, costs, column_names, row_names, pulp.LpMaximize)
    try:
        path.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=path.parent) as scratch:
            draft = Path(scratch) / path.name
            if path.suffix.lower() == ".lp":
                problem.writeLP(str(draft))
            else:
                problem.writeMPS(str(draft), with_objsense=True)
            draft.replace(path)
    except OSError as error:
        cause = f"it cannot be written ({error.strerror})"
        raise InputError(cause, "choose another place", str(path)) from None


def _problem(
    programme: Programme, costs: Floats, columns: Sequence[str], rows: Sequence[str], sense: int
) -> tuple[Any, list[Any]]:
    """The programme as a PuLP problem, and its variables."""
    import pulp

    problem = pulp.LpProblem("shadowcat", sense)
    matrix = programme.matrix
    kinds = ["Integer" if at < programme.integers else "Continuous" for at in range(len(columns))]
    lower, upper = map(_finite, programme.lower), map(_finite, programme.upper)
    variables = list(map(problem.add_variable, safe_names(columns), lower, upper, kinds))
    # PuLP 4 builds an expression from pairs with from_list, and PuLP 3 with the class itself.
    total = getattr(pulp.LpAffineExpression, "from_list", pulp.LpAffineExpression)
    problem.setObjective(total(list(zip(variables, costs.tolist(), strict=True))))
    sides = _sides(programme, rows)
    names = safe_names(name for name, *_ in sides)
    for name, (_, row, sign, bound) in zip(names, sides, strict=True):
        part = slice(matrix.indptr[row], matrix.indptr[row + 1])
        terms = zip(matrix.indices[part].tolist(), matrix.data[part].tolist(), strict=True)
        left = total([(variables[at], value) for at, value in terms] or [(variables[0], 0.0)])
        problem += left >= bound if sign > 0 else left <= bound if sign else left == bound, name
    return problem, variables


def _finite(bound: float) -> float | None:
    return float(bound) if math.isfinite(bound) else None


def _sides(programme: Programme, names: Sequence[str]) -> list[tuple[str, int, int, float]]:
    """Name, row, sign and bound of each side that can bind. PuLP has no two-sided rows."""
    plus, minus = programme.matrix.maximum(0), programme.matrix.minimum(0)
    least = plus @ programme.lower + minus @ programme.upper
    most = plus @ programme.upper + minus @ programme.lower
    sides = []
    bounds = zip(names, programme.row_lower.tolist(), programme.row_upper.tolist(), strict=True)
    for row, (name, lower, upper) in enumerate(bounds):
        below, above = lower > least[row], upper < most[row]
        if lower == upper:
            sides.append((name, row, 0, lower))
        elif below and above:
            sides += [(f"{name}_min", row, 1, lower), (f"{name}_max", row, -1, upper)]
        elif below or above:
            sides.append((name, row, 1, lower) if below else (name, row, -1, upper))
    return sides


def find_solver(name: str) -> str:
    """PuLP's name for an installed solver. Case is free, and CBC finds COIN_CMD, say."""
    import pulp

    available: list[str] = list(dict.fromkeys(pulp.listSolvers(onlyAvailable=True)))
    wanted = name.strip().upper()
    spellings = [wanted, f"{wanted}_PY", f"{wanted}_CMD"]
    spellings += ["COIN_CMD", "PULP_CBC_CMD"] if wanted == "CBC" else []
    by_spelling = {solver.upper(): solver for solver in available}
    for spelling in spellings:
        if spelling in by_spelling:
            return by_spelling[spelling]
    raise InputError(
        f"PuLP finds no solver {name[:40]!r} here; it finds {listing(available, 30)}",
        'use one of those, or install the solver (for CBC: pip install "pulp[cbc]")',
    )


def solve_with(
    solver_name: str,
    programme: Programme,
    costs: Floats,
    *,
    gap: float,
    time_limit: float,
    start: Floats | None = None,
) -> Solution:
    """Maximise `costs` with a solver that PuLP finds. Its answer is checked against the rows."""
    import pulp

    name = find_solver(solver_name)
    if (programme.lower > programme.upper).any():
        return NO_SOLUTION
    scale = -cost_scale(costs)  # CBC misreads a start when it maximises
    columns = [f"x{at}" for at in range(programme.width)]
    rows = [f"r{at}" for at in range(programme.height)]
    problem, variables = _problem(programme, costs * scale, columns, rows, pulp.LpMinimize)
    if start is not None:
        inside = start.clip(programme.lower, programme.upper).tolist()
        for variable, value in zip(variables, inside, strict=True):
            variable.setInitialValue(value)
    began = time.monotonic()
    code, bound = _run(problem, name, gap, time_limit, start is not None)
    # Some solvers give their usual verdicts when it is the clock that stops them.
    finished = time.monotonic() - began < time_limit
    if code == _INFEASIBLE and finished:
        return NO_SOLUTION
    proven = finished and code in (_OPTIMAL, _WITHIN_GAP)
    x = _checked(programme, costs, np.array([v.varValue or 0.0 for v in variables]))
    if x is None and proven:
        raise SolverError(
            f"{name} returned a solution that breaks the rules",
            "use a solver for integer programmes, or the built-in one",
        )
    if x is None:
        return Solution(Status.UNKNOWN)
    value = float(costs @ x)
    if proven:
        return Solution(Status.OPTIMAL, x, value, value + gap * abs(value))
    bound = math.inf if bound is None else max(bound / scale, value)
    return Solution(Status.FEASIBLE, x, value, bound)


def _run(
    problem: Any, name: str, gap: float, time_limit: float, warm: bool
) -> tuple[int, float | None]:
    """Solve. Returns PuLP's status code, and the bound if the solver tells it."""
    import pulp

    seconds = math.ceil(time_limit) if math.isfinite(time_limit) else None
    options = {"msg": False, "gapRel": gap, "timeLimit": seconds, "warmStart": warm}
    began = time.monotonic()
    try:
        with warnings.catch_warnings(), own_scheduler():
            warnings.simplefilter("ignore", DeprecationWarning)  # PuLP 3.3, of its own CBC
            known = inspect.signature(type(pulp.getSolver(name))).parameters
            solver = pulp.getSolver(name, **{k: v for k, v in options.items() if k in known})
            outcome = problem.solve(solver)
    except pulp.PulpSolverError as error:
        raise _failure(name, str(error)) from None
    if isinstance(outcome, int):  # PuLP 3 calls any solution optimal, but for `sol_status`
        code, bound = (problem.sol_status if outcome == _OPTIMAL else outcome), None
    else:
        code, bound = int(outcome.status), outcome.best_bound
    # PuLP 3 has one status for an error and for a timeout, and a solver may stop a little early.
    early = time.monotonic() - began < time_limit / 2
    if early and code not in (_OPTIMAL, _FEASIBLE, _INFEASIBLE, _WITHIN_GAP):
        raise _failure(name, f"it stopped without a result, and with time left (status {code})")
    return code, bound


def _failure(name: str, how: str) -> SolverError:
    return SolverError(
        f"{name} failed: {how}", "check its licence and limits, or use the built-in solver"
    )


def _checked(programme: Programme, costs: Floats, x: Floats) -> Floats | None:
    """The solution if it holds. Solvers print few digits, so shortfalls are worked out anew."""
    integers = programme.columns.integers
    if np.abs(x - x.round())[integers].max(initial=0) > 1e-3:
        return None
    lower, upper = programme.lower.copy(), programme.upper.copy()
    lower[integers] = upper[integers] = x[integers].round()
    exact = solve_integer(replace(programme, lower=lower, upper=upper), costs).x
    return exact if exact is not None and programme.holds(exact) else None
