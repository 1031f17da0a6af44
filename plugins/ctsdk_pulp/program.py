"""The integer program: the largest sum of values from exactly k views, with at most one from each group."""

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


def solve(
    values: np.ndarray, k: int, groups: list[np.ndarray], start: np.ndarray | None, gap: float, nodes: int
) -> Solution:
    """It stops on `gap` or `nodes`, never on time, so that the result does not depend on the machine's load."""
    problem = pulp.LpProblem("views", pulp.LpMinimize)
    chosen = [problem.add_variable(f"view{index}", 0, 1, cat="Binary") for index in range(len(values))]
    costs = -values / values.max()
    problem += pulp.lpSum(float(cost) * view for cost, view in zip(costs, chosen, strict=True))
    problem += pulp.lpSum(chosen) == k
    for group in groups:
        problem += pulp.lpSum(chosen[index] for index in group) <= 1
    if start is not None:
        for view, taken in zip(chosen, np.isin(range(len(values)), start), strict=True):
            view.setInitialValue(float(taken))
    problem.solve(pulp.HiGHS(msg=False, gapRel=gap, gapAbs=0, warmStart=start is not None, mip_max_nodes=nodes))
    highs: Any = problem.solverModel
    status, info = highs.getModelStatus().name, highs.getInfo()
    if status not in STATUS:
        raise ctsdk.CtsdkError(f"HiGHS could not solve the integer program: {status}.")
    if info.primal_solution_status != 2:
        return Solution(None, STATUS[status], None)
    indices = np.flatnonzero(np.array(highs.getSolution().col_value) > 0.5)
    return Solution(indices, STATUS[status], float(info.mip_gap) if np.isfinite(info.mip_gap) else None)
