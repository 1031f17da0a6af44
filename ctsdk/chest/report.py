"""The page for a generated chest."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

from ctsdk.chest.anatomy import lung_levels, spanned
from ctsdk.chest.checking import silhouette
from ctsdk.chest.constants import SIZE
from ctsdk.chest.measurements import split_lungs
from ctsdk.chest.placement import Placed
from ctsdk.chest.projection import radiograph
from ctsdk.chest.recognition import reduced
from ctsdk.chest.result import GeneratedChest
from ctsdk.chest.widths import shown_borders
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
VEIL = 0.08  # of the lungs' width: how far around them an image stays legible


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


def _veiled(image: np.ndarray, lungs: np.ndarray) -> np.ndarray:
    """Blurred beyond reading away from the lungs, where names and dates are burnt in."""
    chest = spanned(lungs)
    width = max(chest.sum(axis=1).max(), 1)
    near = (1 - ndimage.distance_transform_edt(~chest) / (VEIL * width)).clip(0, 0.5) * 2
    return near * image + (1 - near) * ndimage.gaussian_filter(image, VEIL * width / 2)


def _as_given(axes: Axes, placed: Placed, title: str, lungs: np.ndarray) -> None:
    """The whole image in its own polarity and direction, with the cube's edges, the result's lungs and the widths."""
    chest, window, given = placed.chest, placed.window, reduced(placed.chest.source.pixels)
    way = -1 if chest.mirrored else 1
    outlined = chest.look.outline("lungs").astype(np.float32)
    seen = ndimage.affine_transform(
        outlined,
        np.eye(2) / chest.look.window.step,
        -chest.look.window.corner / chest.look.window.step,
        given.shape,
        order=0,
    )
    _show(axes, _veiled(given[:, ::way], seen > 0), title, SIDES[placed.view][::way], (0, given.max()))
    rows, columns = window.corner[:, None] + (np.arange(SIZE) + 0.5) * window.step - 0.5
    if lungs.any():
        axes.contour(columns, rows, silhouette(lungs, placed.view), [0.5], colors="deepskyblue", linewidths=0.8)
    axes.plot(columns[[0, -1, -1, 0, 0]], rows[[0, 0, -1, -1, 0]], "gold", linewidth=0.5)
    if placed.view == "pa":
        top, bottom = chest.box[:, 0]
        for borders, colour in zip(shown_borders(placed), ("tomato", "limegreen"), strict=True):
            axes.vlines(columns[0] + borders * window.step, (top + bottom) / 2, bottom, colour, "dashed", linewidth=0.8)
    # All is drawn as it hangs, and the axis turns it back.
    axes.set(xlim=(-0.5, given.shape[1] - 0.5)[::way], ylim=(len(given) - 0.5, -0.5))


def _radiographs(result: GeneratedChest, lungs: np.ndarray) -> Figure:
    inputs = result.inputs
    figure, grid = _panels(len(inputs.views))
    names = (name.upper() if name != "lateral" else "Lateral" for name in result.summary()["views"])
    for row, name, placed, prepared in zip(grid, names, inputs.views, (inputs.pa, inputs.lateral), strict=False):
        _as_given(row[0], placed, f"{name} as given", lungs)
        seen = _veiled(np.asarray(prepared), placed.chest.look.on(placed.window, "lungs") > 0.5)
        _show(row[1], seen, "As the model saw it", SIDES[placed.view], (0, 1))
        _show(
            row[2],
            radiograph(result.volume.data, placed.view),
            "Reprojection of the result",
            SIDES[placed.view],
            (0, 1),
        )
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
        volumes.append((result.spread.data, (0.0, 400.0), "magma", "Expected error, HU"))
    rows = [
        (
            label,
            "none" if value is None else form.format(value),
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
        radiographs=_radiographs(result, right | left),
        planes=_planes(volumes, levels.start + 2 * (levels.stop - levels.start) // 5),
    )
