"""The integer program: the largest sum of values from exactly k views, with at most one from each group."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pulp

import ctsdk

STATUS = {"kOptimal": "optimal", "kInfeasible": "infeasible", "kSolutionLimit": "node limit"}


@dataclass(frozen=True)
class Solution:
    """`indices` is None if no choice was found. "optimal" means within the gap that was asked for."""

    indices: np.ndarray | None
    status: str
    gap: float | None


class _StartedHighs(pulp.HiGHS):
    """PuLP 3 ignores a warm start, so it goes to HiGHS directly."""

    start: dict[str, float]

    def callSolver(self, lp: Any, **keywords: Any) -> Any:
        if self.start:
            values = np.array([self.start.get(variable.name, 0.0) for variable in lp.variables()])
            lp.solverModel.setSolution(len(values), np.arange(len(values), dtype=np.int32), values)
        return super().callSolver(lp, **keywords)


def solve(
    values: np.ndarray, k: int, groups: list[np.ndarray], start: np.ndarray | None, gap: float, nodes: int
) -> Solution:
    """It stops on `gap` or `nodes`, never on time, so that the result does not depend on the machine's load."""
    problem = pulp.LpProblem("views", pulp.LpMinimize)
    # Padded names keep PuLP's order of the variables, which is by name, the same as ours.
    chosen = [problem.add_variable(f"view{index:06}", 0, 1, cat="Binary") for index in range(len(values))]
    costs = -values / values.max()
    problem += pulp.lpSum(float(cost) * view for cost, view in zip(costs, chosen, strict=True))
    problem += pulp.lpSum(chosen) == k
    for group in groups:
        problem += pulp.lpSum(chosen[index] for index in group) <= 1
    solver = _StartedHighs(msg=False, gapRel=gap, gapAbs=0, mip_max_nodes=nodes)
    solver.start = {} if start is None else {chosen[index].name: 1.0 for index in start}
    with suppress(KeyError):  # PuLP 3 has no name for the node limit
        problem.solve(solver)
    highs = problem.solverModel
    status, info = highs.getModelStatus().name, highs.getInfo()
    if status not in STATUS:
        raise ctsdk.CtsdkError(f"HiGHS could not solve the integer program: {status}.")
    if info.primal_solution_status != 2:
        return Solution(None, STATUS[status], None)
    indices = np.flatnonzero(np.array(highs.getSolution().col_value) > 0.5)
    return Solution(indices, STATUS[status], float(info.mip_gap) if np.isfinite(info.mip_gap) else None)
