"""The plugin."""

import numpy as np
from pydantic import Field

import ctsdk

POOL = 1000  # more candidates than this are thinned, unless k needs them


class PulpOptions(ctsdk.Options):
    spacing: float | None = Field(
        None, ge=0, le=180, description="Least degrees between two views. Default: 0.7 sqrt(4 pi / k) radians."
    )
    gap: float = Field(0.01, ge=0, le=1, description="Stop within this share of the best possible sum.")
    nodes: int = Field(50, ge=1, le=10**9, description="Stop after this many branch-and-bound nodes.")


class PulpSelector(ctsdk.Selector):
    """The k views with the largest sum of d² that keep a haversine distance, by integer programming."""

    name = "pulp"
    options: PulpOptions

    def select(self, task: ctsdk.Task, k: int, seed: int) -> ctsdk.Selection:
        return self.choose(task.directions, task.detectability, k)

    def choose(self, directions: np.ndarray, values: np.ndarray, k: int) -> ctsdk.Selection:
        from ctsdk_pulp.program import solve
        from ctsdk_pulp.spacing import cliques, spread_out, widest_spacing

        # Taken from one pole down, views pack more tightly than in any order of merit.
        by_merit, by_height = np.argsort(-values, kind="stable"), np.argsort(-directions[:, 2], kind="stable")
        spacing = self.options.spacing
        if spacing is None:
            spacing = float(np.degrees(0.7 * np.sqrt(4 * np.pi / k)))
            if len(spread_out(directions, by_height, spacing)) < k:
                spacing = widest_spacing(directions, by_height, k, spacing)
        greedy = (spread_out(directions, order, spacing) for order in (by_merit, by_height))
        starts = [views[np.argsort(-values[views])[:k]] for views in greedy if len(views) >= k]
        start = max(starts, key=lambda views: values[views].sum(), default=None)

        pool = np.arange(len(values))
        if len(pool) > (size := max(POOL, 10 * k)):
            # Next to a better view, one is hardly ever chosen, yet dense candidates make the program huge.
            thinned = spread_out(directions, by_merit, widest_spacing(directions, by_merit, size, 20))
            pool = np.union1d(thinned, thinned if start is None else start)
        ctsdk.require_memory(2 * len(pool) ** 2, "The integer program", "Use fewer `candidates`.")
        # Caps of half the spacing may not overlap, which rules out most spacings without a search.
        solution = None
        if k * (1 - np.cos(np.radians(spacing) / 2)) <= 2 + 1e-9:
            within = None if start is None else np.searchsorted(pool, start)
            groups = cliques(directions[pool], spacing)
            solution = solve(values[pool], k, groups, within, self.options.gap, self.options.nodes)
        if solution is None or solution.indices is None:
            proven = solution is None or (solution.status == "infeasible" and len(pool) == len(values))
            raise ctsdk.CtsdkError(
                f"{k} of these candidates {'cannot be' if proven else 'were not found'} {spacing:g} degrees apart. "
                f"They fit with `options={{'pulp.spacing': {widest_spacing(directions, by_height, k, spacing):g}}}`."
            )
        diagnostics = {"status": solution.status, "gap": solution.gap, "spacing": spacing, "pool": len(pool)}
        return ctsdk.Selection(pool[solution.indices], values, diagnostics)
