"""The report of a plan: where its views are, how well each shows the defect, and the regions."""

from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from ctsdk.data.plan import Plan
from ctsdk.geometry.sphere import azimuth_elevation, unit
from ctsdk.planning.task import Task
from ctsdk.reports.page import write_page
from ctsdk.reports.slices import ACCENT, three_planes

MOST_REGIONS = 8


def sphere_map(directions: np.ndarray, values: np.ndarray, chosen: np.ndarray) -> Figure:
    """Each direction coloured by the value of the nearest of `directions`, and blank where none is near."""
    azimuth, elevation = np.meshgrid(np.linspace(-np.pi, np.pi, 361), np.linspace(-np.pi / 2, np.pi / 2, 181))
    points = np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], -1)
    distance, nearest = KDTree(directions).query(points)
    shown = np.ma.masked_where(distance > max(np.sqrt(4 * np.pi / len(directions)), 0.03), values[nearest])
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.add_subplot(projection="mollweide")
    scale = LogNorm(max(values.min(), values.max() * 1e-4), values.max() * 1.0001)
    figure.colorbar(
        axes.pcolormesh(azimuth, elevation, shown, norm=scale), label="d² of one view", shrink=0.7, format="%g"
    )
    longitudes, latitudes = np.radians(azimuth_elevation(chosen))
    axes.scatter(longitudes, latitudes, s=26, color=ACCENT, edgecolors="white", linewidths=0.7, zorder=3)
    axes.set(xlabel="azimuth", ylabel="elevation")
    axes.tick_params(axis="x", labelcolor="white")
    axes.grid(alpha=0.25)
    return figure


def write_plan_report(path: Path, plan: Plan, task: Task) -> None:
    in_rig = task.directions @ plan.part_pose[:3, :3].T
    chosen = unit(plan.views.source - plan.views.detector)
    volume = task.part.attenuation(task.scanner.beam_spectrum.mean_energy)
    write_page(
        path,
        "plan.html",
        plan=plan,
        materials=", ".join(map(str, task.part.materials)),
        pixel_size=float(np.median(task.candidates.pixel_size_at(task.targets[0].center))),
        gain=float(task.detectability[plan.indices].mean() / task.detectability.mean()),
        map=sphere_map(in_rig, task.detectability, chosen),
        slices=[three_planes({"Part": volume}, ball.center, task.regions) for ball in task.targets[:MOST_REGIONS]],
        views=zip(plan.indices, *azimuth_elevation(chosen), task.detectability[plan.indices], strict=True),
    )
