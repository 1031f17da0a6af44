"""Three planes through a point of one or more volumes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball

ACCENT = "#ff7a1a"


def three_planes(
    volumes: Mapping[str, Volume],
    point: np.ndarray,
    marks: Sequence[Ball] = (),
    signed: Sequence[str] = (),
    pointed: bool = False,
) -> Figure:
    """A row for each volume, all on the grey scale of the first; those named in `signed` have their own, about 0.

    `marks` are outlined where they cut a plane. With `pointed`, lines cross at `point` in the first row.
    """
    figure = Figure(figsize=(10, 3.1 * len(volumes)), layout="constrained")
    top = 1.25 * float(next(iter(volumes.values())).data.max())
    for row, (title, volume) in zip(figure.subplots(len(volumes), 3, squeeze=False), volumes.items(), strict=True):
        grid, most = volume.grid, float(np.abs(volume.data).max()) if title in signed else 0
        index = np.clip(np.round(grid.index(point)).astype(int), 0, np.array(grid.shape) - 1)
        for axes, normal in zip(row, (2, 1, 0), strict=True):
            across, up = (axis for axis in range(3) if axis != normal)
            extent = (*grid.bounds[:, across], *grid.bounds[:, up])
            plane = volume.data.take(index[2 - normal], axis=2 - normal)
            image = axes.imshow(plane, cmap="gray", origin="lower", extent=extent, vmin=-most, vmax=most or top)
            if pointed and title == next(iter(volumes)):
                axes.axvline(point[across], color=ACCENT, linewidth=0.5)
                axes.axhline(point[up], color=ACCENT, linewidth=0.5)
            for ball in marks:
                if (squared := ball.radius**2 - (ball.center[normal] - point[normal]) ** 2) > 0:
                    axes.add_artist(
                        Circle((ball.center[across], ball.center[up]), squared**0.5, fill=False, color=ACCENT)
                    )
            axes.set_title(f"{title}, {'xyz'[normal]} = {point[normal]:.4g} mm", fontsize=10)
            axes.set(xlabel=f"{'xyz'[across]}, mm", ylabel=f"{'xyz'[up]}, mm")
        if most:
            figure.colorbar(image, ax=row[-1])
    return figure
