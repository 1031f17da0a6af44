"""The page for a generated chest."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ctsdk.chest.anatomy import lung_levels
from ctsdk.chest.atlas import VIEWS
from ctsdk.chest.constants import AIR, SIZE
from ctsdk.chest.measurements import heart_borders, split_lungs
from ctsdk.chest.projection import radiograph, ray_sums
from ctsdk.chest.result import GeneratedChest
from ctsdk.io.page import write_page

LABELS = {
    "left_lung_ml": ("Left lung", "{:,.0f} ml"),
    "right_lung_ml": ("Right lung", "{:,.0f} ml"),
    "lung_volume_ml": ("Both lungs", "{:,.0f} ml"),
    "heart_width_mm": ("Heart's width", "{:.0f} mm"),
    "chest_width_mm": ("Chest's inner width", "{:.0f} mm"),
    "left_lung_share": ("Left lung's share of both", "{:.0%}"),
    "cardiothoracic_ratio": ("Cardiothoracic ratio", "{:.2f}"),
}
# The letters at an image's left and right edge.
SIDES = {"pa": "RL", "lateral": "AP", "Axial": "RL", "Coronal": "RL", "Sagittal": "AP"}


def _panels(rows: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(9, 3.2 * rows), layout="constrained")
    return figure, figure.subplots(rows, 3, squeeze=False)


def _show(
    axes: Axes, image: np.ndarray, title: str, sides: str, limits: Sequence[float], colours: str = "gray"
) -> None:
    axes.imshow(image, colours, vmin=limits[0], vmax=limits[1], interpolation="bicubic")
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()
    for x, letter in zip((0.02, 0.95), sides, strict=True):
        axes.text(x, 0.5, letter, color="gold", transform=axes.transAxes)


def _radiographs(result: GeneratedChest, right: np.ndarray, left: np.ndarray) -> Figure:
    inputs = result.inputs
    figure, grid = _panels(len(inputs.originals))
    for row, view, original, prepared in zip(
        grid,
        VIEWS,
        inputs.originals,
        [inputs.pa] if inputs.lateral is None else [inputs.pa, inputs.lateral],
        strict=False,
    ):
        images = (original, prepared, radiograph(result.volume.data, view))
        titles = (
            f"{'PA' if view == 'pa' else 'Lateral'} as given",
            "As the model saw it",
            "Reprojection of the result",
        )
        for axes, image, title in zip(row, images, titles, strict=True):
            _show(axes, image, title, SIDES[view], (0, 1))
        if right.any() or left.any():
            row[0].contour(ray_sums((right | left) + AIR, view), [3], colors="deepskyblue", linewidths=0.8)
    if right.any() and left.any():
        grid[0, 0].vlines(heart_borders(right, left), 0.45 * SIZE, 0.8 * SIZE, "tomato", "dashed", linewidth=0.8)
    return figure


def _planes(volumes: Sequence[tuple[np.ndarray, Sequence[float], str, str]], level: int) -> Figure:
    figure, grid = _panels(len(volumes))
    for row, (data, limits, colours, label) in zip(grid, volumes, strict=True):
        planes = {"Axial": data[level], "Coronal": data[::-1, SIZE // 2], "Sagittal": data[::-1, :, SIZE // 2]}
        for axes, (name, plane) in zip(row, planes.items(), strict=True):
            _show(axes, plane, name, SIDES[name], limits, colours)
        figure.colorbar(row[-1].images[0], ax=row, shrink=0.8, label=label)
    return figure


def write_chest_report(result: GeneratedChest, path: Path) -> None:
    right, left = split_lungs(result.volume.data)
    levels = lung_levels(right | left)
    volumes = [(result.volume.data, (-1000.0, 600.0), "gray", "HU")]
    if result.spread:
        volumes.append((result.spread.data, (0.0, 300.0), "magma", "Spread of the samples, HU"))
    rows = [
        (
            label,
            "not found" if value is None else form.format(value),
            " to ".join(map(form.format, result.ranges.get(key, ()))),
        )
        for key, value in result.measurements.items()
        for label, form in [LABELS[key]]
    ]
    write_page(
        path,
        "chest/report.html",
        result=result.summary(),
        made_by=result.volume.made_by,
        measurements=rows,
        radiographs=_radiographs(result, right, left),
        planes=_planes(volumes, levels.start + 2 * (levels.stop - levels.start) // 5),
    )
