"""The only module that talks to HiGHS. Every problem here is a maximisation."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np
from highspy import _core

from shadowcat.arrays import Floats, Ints
from shadowcat.errors import SolverError
from shadowcat.solver.programme import Programme
from shadowcat.solver.reduction import Reduction
from shadowcat.solver.solution import NO_SOLUTION, Solution, Status

_MODEL = _core.HighsModelStatus
_OK = _core.HighsStatus.kOk
_ERROR = int(_core.HighsStatus.kError)
_LIMITS = (_MODEL.kTimeLimit, _MODEL.kSolutionLimit)
_COLUMN_WISE, _ROW_WISE = 1, 2
_MAXIMISE = -1
_SIMPLEX_OPTIONS: dict[str, tuple[float, float]] = {
    "simplex_strategy": (1, 0),  # dual; primal where the last basis is still feasible
    "simplex_dual_edge_weight_strategy": (-1, 1),  # HiGHS's choice; Devex
    "simplex_primal_edge_weight_strategy": (-1, 0),  # HiGHS's choice; Dantzig
    "primal_simplex_bound_perturbation_multiplier": (1.0, 0.0),
    "rebuild_refactor_solution_error_tolerance": (1e-8, 0.0),  # 0 spares a test of the factors
    "simplex_iteration_limit": (2**31 - 1, 100_000),
}
"""HiGHS's own values, and those that are quickest for a few pivots at a time."""
_INDICES = np.arange(1 << 19, dtype=np.int32)


def _new(**options: bool | float | str) -> Any:
    highs = _core._Highs()
    # One thread: a process that forks after HiGHS has started more would hang.
    for name, value in ({"output_flag": False, "threads": 1} | options).items():
        highs.setOptionValue(name, value)
    return highs


def _free_scheduler() -> None:
    """Let the next solve in this thread choose its own number of threads.

    HiGHS keeps a scheduler for each thread that calls it, and refuses a solve that asks for
    another size. Other threads' solves are not touched. This does not wait for the workers to
    end, because a forked process has none to wait for.
    """
    _core._Highs.resetGlobalScheduler(False)


@contextmanager
def own_scheduler() -> Iterator[None]:
    """Keep a solve apart from whatever else uses HiGHS in this thread, before or after."""
    _free_scheduler()
    try:
        yield
    finally:
        _free_scheduler()


def _run(highs: Any) -> bool:
    """Solve, and tell whether that went without an error."""
    _free_scheduler()  # as in `own_scheduler`, without the cost of a context manager
    outcome = highs.run()
    _free_scheduler()
    return int(outcome) != _ERROR


def failure(how: str) -> SolverError:
    return SolverError(
        f"the solver HiGHS {how}, which is no verdict on the blueprint",
        "rescale any attribute or weight that is extremely large or small, or else report a bug",
    )


def _accepted(status: Any) -> None:
    if int(status) == _ERROR:
        raise failure("refused the programme")


def _stopped(highs: Any) -> SolverError:
    return failure(f"stopped with the status {highs.modelStatusToString(highs.getModelStatus())!r}")


class Entries(NamedTuple):
    """Some rows or columns of a matrix, in compressed form."""

    starts: Ints
    indices: Ints
    values: Floats


class LinearProgramme:
    """A linear programme that is changed in place and solved again from its last basis.

    `few_pivots` suits solves that each move few columns, and whose results the caller checks.
    Otherwise the dual simplex method is quicker, as it flips many bounds in one pivot.
    """

    _spare: ClassVar[list[Any]] = []
    """HiGHS objects to use again: making one takes as long as a solve."""

    def __init__(self, few_pivots: bool = False) -> None:
        try:
            self._highs = self._spare.pop()
            self._highs.clearModel()
        except IndexError:
            self._highs = _new(presolve="off", solver="simplex")
        for name, values in _SIMPLEX_OPTIONS.items():
            self._highs.setOptionValue(name, values[few_pivots])
        self._highs.changeObjectiveSense(_core.ObjSense.kMaximize)

    def __del__(self) -> None:
        if len(self._spare) < 4:
            self._spare.append(self._highs)

    def load(
        self,
        costs: Floats,
        lower: Floats,
        upper: Floats,
        row_lower: Floats,
        row_upper: Floats,
        columns: Entries,
    ) -> None:
        """Replace the whole programme."""
        status = self._highs.passModel(
            len(costs), len(row_lower), len(columns.values), _COLUMN_WISE, _MAXIMISE, 0.0,
            costs, lower, upper, row_lower, row_upper, *columns, np.zeros(len(costs), np.int32),
        )  # fmt: skip
        _accepted(status)

    def limit_pivots(self, most: int) -> None:
        """In each solve, which otherwise may cycle for ever."""
        self._highs.setOptionValue("simplex_iteration_limit", most)

    def add_rows(self, lower: Floats, upper: Floats, entries: Entries) -> None:
        _accepted(self._highs.addRows(len(lower), lower, upper, len(entries.values), *entries))

    def add_columns(self, costs: Floats, lower: Floats, upper: Floats, entries: Entries) -> None:
        count = len(entries.values)
        _accepted(self._highs.addCols(len(costs), costs, lower, upper, count, *entries))

    def set_costs(self, costs: Floats) -> None:
        self._highs.changeColsCost(len(costs), _INDICES[: len(costs)], costs)

    def set_bounds(self, lower: Floats, upper: Floats) -> None:
        self._highs.changeColsBounds(len(lower), _INDICES[: len(lower)], lower, upper)

    def set_column_bounds(self, slot: int, lower: float, upper: float) -> None:
        self._highs.changeColBounds(slot, lower, upper)

    def set_row_bounds(self, slot: int, lower: float, upper: float) -> None:
        self._highs.changeRowBounds(slot, lower, upper)

    def solve(self) -> tuple[Floats, list[float]] | None:
        """The values of the columns and the dual prices of the rows, if there is an optimum."""
        highs = self._highs
        if not _run(highs):
            highs.clearSolver()  # the old basis may be to blame
            if not _run(highs):
                raise _stopped(highs)
        if highs.getModelStatus() != _MODEL.kOptimal:
            return None
        solution = highs.getSolution()
        return np.fromiter(solution.col_value, float), solution.row_dual

    def solve_by_interior_point(self) -> tuple[Floats, list[float]] | None:
        """The same from no basis. The simplex method can give up on a degenerate programme."""
        self._highs.clearSolver()
        self._highs.setOptionValue("solver", "ipm")
        try:
            return self.solve()
        finally:
            self._highs.setOptionValue("solver", "simplex")

    @property
    def infeasible(self) -> bool:
        """Whether the last solve found that there is no solution."""
        return bool(self._highs.getModelStatus() == _MODEL.kInfeasible)

    def basis_prices(self, costs: Floats) -> Floats | None:
        """The row prices that the last basis gives for other costs, without solving."""
        status, basic = self._highs.getBasicVariables()
        if status != _OK:
            return None
        status, prices = self._highs.getBasisTransposeSolve(
            costs.take(basic, mode="clip") * (basic >= 0)
        )
        return np.asarray(prices, dtype=float) if status == _OK else None

    def dual_ray(self) -> Floats | None:
        """Row prices that show why the last solve was infeasible."""
        with own_scheduler():  # HiGHS may solve again to find them
            status, found, ray = self._highs.getDualRay()
        return -np.asarray(ray, dtype=float) if status == _OK and found else None


def cost_scale(costs: Floats) -> float:
    """What makes the largest cost 100. With tiny costs, solvers call a wrong answer optimal."""
    return 100 / (float(np.abs(costs).max(initial=0)) or 1.0)


def solve_integer(
    programme: Programme,
    costs: Floats,
    *,
    gap: float = 0.0,
    absolute_gap: float = 0.0,
    time_limit: float = math.inf,
    start: Floats | None = None,
    node_limit: int | None = None,
) -> Solution:
    """HiGHS's own branch and bound, with its answer checked against the rows."""
    if not programme.width:  # HiGHS gives no verdict on these
        x = np.zeros(0)
        return Solution(Status.OPTIMAL, x, 0.0, 0.0) if programme.holds(x) else NO_SOLUTION
    if reduction := Reduction.of(programme):
        reduced = reduction.programme, reduction.totals(costs)
        start = None if start is None else start[reduction.kept]
        return reduction.expanded(
            _solve(*reduced, gap, absolute_gap, time_limit, start, node_limit)
        )
    return _solve(programme, costs, gap, absolute_gap, time_limit, start, node_limit)


def _solve(
    programme: Programme,
    costs: Floats,
    gap: float,
    absolute_gap: float,
    time_limit: float,
    start: Floats | None,
    node_limit: int | None,
) -> Solution:
    """Presolve has called feasible problems infeasible, so that verdict is confirmed without it."""
    deadline = time.monotonic() + time_limit
    scale = cost_scale(costs)
    for presolve in ("on", "off"):
        highs = _integer_model(programme, costs * scale, presolve, gap, absolute_gap * scale)
        highs.setOptionValue("time_limit", max(deadline - time.monotonic(), 1e-3))
        if node_limit is not None:
            highs.setOptionValue("mip_max_nodes", node_limit)
        if start is not None:
            highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
        sound = _run(highs)
        status = highs.getModelStatus()
        info = highs.getInfo()
        if sound and info.primal_solution_status == _core.kSolutionStatusFeasible:
            x = np.array(highs.getSolution().col_value)
            x[programme.columns.integers] = x[programme.columns.integers].round()
            if programme.holds(x):
                value = float(costs @ x)
                verdict = Status.OPTIMAL if status == _MODEL.kOptimal else Status.FEASIBLE
                return Solution(verdict, x, value, max(info.mip_dual_bound / scale, value))
        elif status in _LIMITS:
            break
    if status == _MODEL.kInfeasible:
        return NO_SOLUTION
    if status in _LIMITS:
        return Solution(Status.UNKNOWN)
    if status != _MODEL.kOptimal:
        raise _stopped(highs)
    # Rounding has carried its optimum across a row, so only the start is known to hold.
    if start is not None and programme.holds(start):
        return Solution(Status.FEASIBLE, start, float(costs @ start), math.inf)
    raise failure("returned a solution that breaks the rules")


def _integer_model(
    programme: Programme, costs: Floats, presolve: str, gap: float, absolute_gap: float
) -> Any:
    highs = _new(
        presolve=presolve,
        mip_rel_gap=gap,
        mip_abs_gap=max(absolute_gap, 1e-7),
        mip_feasibility_tolerance=1e-7,
    )
    matrix = programme.matrix
    integrality = (np.arange(programme.width) < programme.integers).astype(np.int32)
    status = highs.passModel(
        programme.width, programme.height, matrix.nnz, _ROW_WISE, _MAXIMISE, 0.0,
        costs, programme.lower, programme.upper, programme.row_lower, programme.row_upper,
        matrix.indptr, matrix.indices, matrix.data, integrality,
    )  # fmt: skip
    _accepted(status)
    return highs
