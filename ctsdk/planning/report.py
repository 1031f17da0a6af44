"""The report of a plan: what it promises beside the plain scans, and where its views are."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from ctsdk.data.part import Part
from ctsdk.data.plan import Plan
from ctsdk.data.volume import Volume
from ctsdk.geometry.sphere import azimuth_elevation, unit
from ctsdk.io.page import write_page
from ctsdk.io.slices import ACCENT, three_planes
from ctsdk.planning.forecast import Curve, Forecast, curve
from ctsdk.planning.selector import Selector
from ctsdk.planning.size_map import size_map
from ctsdk.planning.task import Task

MOST_REGIONS = 8
COSTS = {"inspect": ("smallest visible pore, mm", 1), "image": ("predicted RMSE, 1/m", 1000)}


def sphere_map(directions: np.ndarray, values: np.ndarray, chosen: np.ndarray, label: str) -> Figure:
    """Each direction coloured by the value of the nearest of `directions`, and blank where none is near."""
    azimuth, elevation = np.meshgrid(np.linspace(-np.pi, np.pi, 361), np.linspace(-np.pi / 2, np.pi / 2, 181))
    points = np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], -1)
    distance, nearest = KDTree(directions).query(points)
    shown = np.ma.masked_where(distance > max(np.sqrt(4 * np.pi / len(directions)), 0.03), values[nearest])
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.add_subplot(projection="mollweide")
    scale = LogNorm(max(values.min(), values.max() * 1e-4)) if values.max() > 10 * values.min() > 0 else None
    figure.colorbar(
        axes.pcolormesh(azimuth, elevation, shown, norm=scale), label=f"{label} of one view", shrink=0.7, format="%g"
    )
    longitudes, latitudes = np.radians(azimuth_elevation(chosen))
    axes.scatter(longitudes, latitudes, s=26, color=ACCENT, edgecolors="white", linewidths=0.7, zorder=3)
    axes.set(xlabel="azimuth", ylabel="elevation")
    axes.tick_params(axis="x", labelcolor="white")
    axes.grid(alpha=0.25)
    return figure


def curve_figure(costs: Curve, k: int, task: Task) -> Figure:
    label, scale = COSTS[task.goal]
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes, counts = figure.add_subplot(), sorted({count for errors in costs.values() for count in errors})
    for (name, errors), color in zip(costs.items(), (ACCENT, "#3b6ea5", "#5a6675"), strict=False):
        axes.plot(list(errors), [scale * error for error in errors.values()], "o-", color=color, label=name)
    axes.axvline(k, color="#d5dbe3", zorder=0)
    if task.goal == "inspect" and task.defect_size < 2 * axes.get_ylim()[1]:
        axes.axhline(task.defect_size, color="#5a6675", linestyle=":", label="the pore to show")
    axes.set(xscale="log", xlabel="views, at the same dose each", ylabel=label, ylim=(0, None))
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    axes.legend(frameon=False)
    return figure


def _side_by_side(expected: Forecast, task: Task) -> list[Figure]:
    """The trial reconstructions around each trial pore."""
    figures, grid = [], expected.rehearsal.grid
    for region, pore in zip(task.targets[:MOST_REGIONS], expected.rehearsal.pores, strict=False):
        window = grid.window(replace(region, radius=max(3 * region.radius, 8 * grid.voxel_size[0])).bounds)
        shown = {name: Volume(volume.data[window], grid[window]) for name, volume in expected.volumes.items()}
        figures.append(three_planes(shown, pore.center, task.regions))
    return figures


def write_plan_report(
    path: Path, plan: Plan, task: Task, selector: Selector, expected: Forecast | None, seed: int
) -> None:
    views, costs, sizes = plan.views.transformed(np.linalg.inv(plan.part_pose)), None, None
    in_rig, chosen = (unit(views.source - views.detector) for views in (task.poses, plan.views))
    if isinstance(task.subject, Part):
        values, label, sizes = task.detectability, "d²", size_map(task, views)
        costs = curve(task, selector, views, seed) if task.goal == "inspect" or expected else None
    else:
        values = np.zeros(len(in_rig)) if plan.scores is None else plan.scores[task.reachable]
        label = "score"
    own = values[np.searchsorted(task.reachable, plan.indices)]
    center = task.reach.center if task.reach else plan.views.aim
    azimuths, elevations = azimuth_elevation(plan.views.directions(center))
    azimuths = azimuths if plan.table_angles is None else plan.table_angles
    distances = np.linalg.norm(plan.views.source - center, axis=1)
    write_page(
        path,
        "planning/report.html",
        plan=plan,
        part=task.subject if isinstance(task.subject, Part) else None,
        pixel_size=float(np.median(task.candidates.pixel_size_at(task.targets[0].center))),
        label=label,
        means=(own.mean(), values.mean()),
        map=sphere_map(in_rig, values, chosen, label),
        sizes=sizes,
        goal=task.goal,
        costs=costs and {name: each.get(len(plan)) for name, each in costs.items()},
        views=zip(plan.indices, azimuths, elevations, distances, own, strict=True),
        reachable=len(task.reachable),
        comparisons=expected and _side_by_side(expected, task),
        curve=costs and curve_figure(costs, len(plan), task),
    )
