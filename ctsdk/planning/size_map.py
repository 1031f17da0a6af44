"""A picture of the part, coloured by the size of the pore that a plan shows there."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ctsdk._base.filters import sample
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.io.slices import ACCENT
from ctsdk.planning.task import Task

MOST_RAYS, FINEST, COARSEST = 1e6, 110, 30  # views times points, and cells across the part


def size_map(task: Task, views: Trajectory) -> Figure:
    """Three planes through the worst place in the regions."""
    visibility, part = task.visibility, task.part
    worst = visibility.points[visibility.sight(views).sizes().argmax()]
    cells = np.clip(np.sqrt(MOST_RAYS / len(views)), COARSEST, FINEST)
    grid, filled = Grid.around(part.grid.bounds, part.grid.extent.max() / cells), part.fractions.sum(axis=0)
    planes = []
    for normal in (2, 1, 0):
        indices = np.indices([1 if axis == 2 - normal else size for axis, size in enumerate(grid.shape)])
        planes.append(grid.point(np.moveaxis(indices, 0, -1).squeeze(2 - normal)))
        planes[-1][..., normal] = worst[normal]
    solid = [sample(filled, part.grid.index(plane)) > 0.5 * filled.max() for plane in planes]
    points = np.vstack([worst, *(plane[mask] for plane, mask in zip(planes, solid, strict=True))])
    sizes = visibility.sight(views, points).sizes()
    shown = sizes[np.isfinite(sizes)] if np.isfinite(sizes).any() else np.ones(1)
    limits = {"vmin": shown.min(), "vmax": max(min(shown.max(), 3 * shown[0]), 1.05 * shown.min())}

    figure = Figure(figsize=(10, 3.4), layout="constrained")
    row, values = figure.subplots(1, 3), np.split(sizes[1:], np.cumsum([mask.sum() for mask in solid])[:-1])
    for axes, normal, mask, own in zip(row, (2, 1, 0), solid, values, strict=True):
        across, up = (axis for axis in range(3) if axis != normal)
        extent, image = (*grid.bounds[:, across], *grid.bounds[:, up]), np.full(mask.shape, np.nan)
        image[mask] = own
        axes.imshow(mask, cmap="Greys", origin="lower", extent=extent, vmin=0, vmax=3)
        colours = axes.imshow(image, cmap="viridis_r", origin="lower", extent=extent, **limits)
        axes.plot(worst[across], worst[up], "+", color=ACCENT)
        for ball in task.regions:
            if (squared := ball.radius**2 - (ball.center[normal] - worst[normal]) ** 2) > 0:
                axes.add_artist(Circle((ball.center[across], ball.center[up]), squared**0.5, fill=False, color=ACCENT))
        axes.set_title(f"{'xyz'[normal]} = {worst[normal]:.4g} mm", fontsize=10)
        axes.set(xlabel=f"{'xyz'[across]}, mm", ylabel=f"{'xyz'[up]}, mm")
    figure.colorbar(colours, ax=row, label="smallest visible pore, mm", shrink=0.8)
    return figure
