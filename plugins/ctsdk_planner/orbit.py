"""The path "orbit": the tilts, along one turn or arc, that serve the goal best.

Waves of one to three periods are tried first. The best is then bent by ever smaller and narrower bumps.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

import ctsdk
from ctsdk_planner.plain import nearest_candidates

Cost = Callable[[np.ndarray], float]  # of tilts at the corridor's azimuths

WAVES, PHASES = (1, 2, 3), 8
BUMPS = ((60, 1 / 2), (45, 1 / 4), (30, 1 / 4), (30, 1 / 8))  # degrees to either side, shares of the height
TRIALS = {"inspect": 2000, "image": 120}
WORTH_TILTING = 0.98  # of the level orbit's cost; a smaller gain is within the trial's own error
LATTICE = 72, 11  # the azimuths and the most tilts at which the views' shares are worked out
SHARPNESS = 24  # of the soft minimum over the points


def best_orbit(task: ctsdk.Task, k: int, effort: float) -> ctsdk.Selection:
    corridor = task.corridor
    cost = _pore_size(task, k) if task.goal == "inspect" else _image_error(task, k)
    level = corridor.kept(0)
    best, ratio = _search(corridor, cost, round(effort * TRIALS[task.goal]))
    best, ratio = (best, ratio) if ratio < WORTH_TILTING else (level, 1.0)
    azimuths, tilts = corridor.angles(best, k)
    directions = corridor.directions(azimuths, tilts)
    diagnostics = {
        "arc_degrees": 360.0 if corridor.closed else float(np.ptp(corridor.azimuths)),
        "tilt_degrees": [round(float(each), 1) for each in (tilts.min(), tilts.max())],
        "to_level_orbit": round(ratio, 3),
    }
    return ctsdk.Selection(nearest_candidates(task, directions, False), diagnostics=diagnostics, directions=directions)


def _search(corridor: ctsdk.Corridor, cost: Cost, trials: int) -> tuple[np.ndarray, float]:
    """The best tilts of so many `trials`, and their cost over that of the level orbit."""
    known: dict[bytes, tuple[float, np.ndarray]] = {}

    def wishes() -> Iterator[np.ndarray]:
        turns, height = np.radians(corridor.azimuths), float((corridor.high - corridor.low).max())
        yield 0 * turns
        for waves, phase in product(WAVES, range(PHASES)):
            yield height * 0.6 * np.cos(waves * turns - 2 * np.pi * phase / PHASES)
        for (width, share), _ in product(BUMPS, range(1 + trials // 200)):
            middles = np.arange(corridor.azimuths[0], corridor.azimuths[-1] + 1, width / 1.5)
            for bump, sign in product(np.cos(np.pi / 2 * (corridor.apart(middles) / width).clip(0, 1)) ** 2, (1, -1)):
                yield best()[1] + sign * share * height * bump

    def best() -> tuple[float, np.ndarray]:
        return min(known.values(), key=lambda each: each[0])

    remaining = (tilts for tilts in map(corridor.kept, wishes()) if tilts.round(1).tobytes() not in known)
    for _, tilts in zip(ctsdk.track(range(1 + trials), "Bending the orbit"), remaining, strict=False):
        known[tilts.round(1).tobytes()] = cost(tilts), tilts
    return best()[1], best()[0] / max(next(iter(known.values()))[0], 1e-30)


def _image_error(task: ctsdk.Task, k: int) -> Cost:
    """By a rehearsal of the whole object if that resolves it, and else by a close-up of the regions."""
    corridor, rehearsal = task.corridor, task.rehearsal(k)
    whole = not task.regions or min(rehearsal.grid.voxel_size) < 1.2 * rehearsal.scale
    count = k if whole else min(k, task.close_up.views)

    def cost(tilts: np.ndarray) -> float:
        views = task.facing(corridor.directions(*corridor.angles(tilts, count)))[0]
        return task.cost(views) if whole else task.close_up.error(views, k)

    return cost


def _pore_size(task: ctsdk.Task, k: int) -> Cost:
    """The smallest visible pore falls with the fourth root of the sum of the views' shares, at the worst point."""
    corridor = task.corridor
    count, rungs = min(k, LATTICE[0]), np.unique(np.linspace(corridor.low.min(), corridor.high.max(), LATTICE[1]))
    azimuths = corridor.angles(corridor.low, count)[0]
    lattice = corridor.directions(*np.meshgrid(azimuths, rungs, indexing="ij")).reshape(-1, 3)
    size = task.cost(task.facing(corridor.directions(*corridor.angles(corridor.kept(0), k)))[0])
    shares = task.visibility.sight(task.facing(lattice)[0]).shares(min(size, task.enclosure.radius), k)

    def cost(tilts: np.ndarray) -> float:
        places = np.interp(corridor.angles(tilts, count)[1], rungs, np.arange(len(rungs)))
        weights = (1 - np.abs(places[:, None] - np.arange(len(rungs)))).clip(0)
        totals = (weights.ravel().astype(np.float32) @ shares).astype(float) + 1e-30
        return float(np.mean((totals.min() / totals) ** SHARPNESS) ** (1 / SHARPNESS) / totals.min()) ** 0.25

    return cost
