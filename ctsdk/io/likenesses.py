"""What a volume can be exported to, but not read back from: its surface, and a picture."""

from pathlib import Path

import numpy as np

from ctsdk._base.paths import suffix
from ctsdk.data.volume import Volume

LIKENESSES = (".stl", ".ply", ".png")


def write_likeness(path: Path, volume: Volume, is_part: bool) -> None:
    """The values of a part are the shares of its voxels that are filled."""
    if suffix(path) == ".png":
        return _write_slices(path, volume)
    from ctsdk.io.formats.meshes import write_mesh
    from ctsdk.surfaces.field import Field
    from ctsdk.surfaces.meshing import mesh_of
    from ctsdk.surfaces.segmentation import segment

    field = Field.of(volume.data, volume.grid) if is_part else segment(volume).field
    write_mesh(path, *mesh_of(field), volume.notice)


def _write_slices(path: Path, volume: Volume) -> None:
    """The three planes through its middle, on one grey scale."""
    from matplotlib.figure import Figure

    from ctsdk.surfaces.blocks import read_windows

    grid, unit = volume.grid, "mm" if volume.placed else "voxels"
    windows = [
        tuple(
            slice(count // 2, count // 2 + 1) if axis == normal else slice(None)
            for axis, count in enumerate(grid.shape)
        )
        for normal in range(3)
    ]
    planes = [plane.squeeze(normal) for normal, plane in enumerate(read_windows(volume.data, windows))]
    values = np.concatenate([plane[np.isfinite(plane)] for plane in planes], dtype=float)
    black, white = np.quantile(values, (0.001, 0.999)) if len(values) else (0, 1)
    figure = Figure(figsize=(15, 5), layout="constrained")
    for axes, normal, plane, window in zip(figure.subplots(1, 3), (2, 1, 0), planes, windows, strict=True):
        across, up = (axis for axis in range(3) if axis != normal)
        extent = (*grid.bounds[:, across], *grid.bounds[:, up])
        image = axes.imshow(plane, cmap="gray", origin="lower", extent=extent, vmin=black, vmax=white)
        axes.set_title(f"{'xyz'[normal]} = {grid[window].center[normal]:.4g} {unit}")
        axes.set(xlabel=f"{'xyz'[across]}, {unit}", ylabel=f"{'xyz'[up]}, {unit}")
    figure.colorbar(image, ax=figure.axes, shrink=0.8).set_label(volume.unit or "", parse_math=False)
    figure.suptitle(volume.notice, parse_math=False)
    figure.savefig(path, format="png", dpi=120)
