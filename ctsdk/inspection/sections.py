"""A slice for a report: an image with outlines and a scale bar, all in mm."""

import base64
import io
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image
from skimage.measure import approximate_polygon, find_contours

from ctsdk.geometry.grid import Grid
from ctsdk.surfaces.blocks import Window


@dataclass(frozen=True)
class Section:
    """`lines` are SVG paths by their class, from the top left corner. `bar` is the length of its scale bar, if any."""

    image: str
    width: float
    height: float
    label: str
    lines: dict[str, str]
    bar: float | None = None


def planes(grid: Grid, point: np.ndarray, reach: float, most: int) -> list[Window]:
    """Across z, y and x through `point`: as far as `reach` mm from it, in at most `most` voxels a side."""
    box = grid.window(point + np.array([[-reach], [reach]])) if reach < math.inf else grid.window(grid.bounds)
    index = np.rint(grid.index(point)).clip(0, np.array(grid.shape) - 1).astype(int).tolist()
    box = tuple(slice(min(part.start, at), max(part.stop, at + 1)) for part, at in zip(box, index, strict=True))
    step = math.ceil(max(part.stop - part.start for part in box) / most)
    return [
        tuple(
            slice(index[axis], index[axis] + 1, step) if axis == normal else slice(part.start, part.stop, step)
            for axis, part in enumerate(box)
        )
        for normal in range(3)
    ]


def png(values: np.ndarray, black: float, white: float) -> str:
    """As the `src` of an image."""
    grey, file = (np.nan_to_num(values).astype(np.float32) - black) / (white - black or 1), io.BytesIO()
    Image.fromarray(np.rint(255 * grey.clip(0, 1)).astype(np.uint8)).save(file, "png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def section(
    values: np.ndarray, grid: Grid, normal: int, grey: tuple[float, float], outlined: Mapping[str, np.ndarray]
) -> Section:
    """Of the one slice on `grid`, across the array axis `normal`. Each of `outlined` is drawn where it is 0.5."""
    up, across = (axis for axis in range(3) if axis != normal)
    sizes = np.array([grid.voxel_size[up], grid.voxel_size[across]])
    height, width = (sizes * values.squeeze(normal).shape).tolist()
    lines = {}
    for name, shares in outlined.items():
        plane = shares.squeeze(normal)[::-1].astype(float)
        contours = find_contours(plane, 0.5) if min(plane.shape) > 1 else []
        paths = ((approximate_polygon(contour, max(plane.shape) / 1500) + 0.5) * sizes for contour in contours)
        lines[name] = "".join("M" + " ".join(f"{x:.4g},{y:.4g}" for y, x in path.tolist()) for path in paths)
    power = 10 ** math.floor(math.log10(width / 3))
    bar = max(each * power for each in (1, 2, 5) if each * power <= width / 3)
    label = (
        f"{'zyx'[normal]} = {round(grid.center[2 - normal], 1 - math.floor(math.log10(grid.voxel_size[normal]))):zg}"
    )
    return Section(png(values.squeeze(normal)[::-1], *grey), width, height, label, lines, bar)
