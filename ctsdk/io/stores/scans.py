"""Scans in Zarr, one chunk a view, so that they are written and read without being in memory at once."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.progress import track
from ctsdk.data.scan import Offsets, Scan
from ctsdk.geometry.ball import balls
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.io.stores.store import Store, annotate, create_array, create_store, reopened, write_array
from ctsdk.physics.materials import Material
from ctsdk.physics.scanner import Scanner

BATCH_PIXELS = 2**23


def copy_views(source: Any, target: Any, description: str) -> None:
    """Copy projections in batches. Either side may be anything that is sliced like an array."""
    count, step = source.shape[0], max(1, BATCH_PIXELS // math.prod(source.shape[1:]))
    for start in track(range(0, count, step), description):
        target[start : start + step] = source[start : start + step]


def write_scan(path: Path, scan: Scan) -> None:
    group = create_store(
        path,
        "scan",
        scan.made_by,
        scanner=scan.scanner and scan.scanner.model_dump(mode="json"),
        part_pose=scan.part_pose.tolist(),
        grid=scan.grid and scan.grid.describe(),
        regions=[list(ball) for ball in scan.regions],
        effective_energy=scan.effective_energy,
        materials=[{"formula": material.formula, "density": material.density} for material in scan.materials],
        metadata=scan.metadata,
    )
    write_array(group, "views", scan.views.vectors, ("view", "vector"))
    shape = scan.views.shape
    # Noise leaves a sixth to save by packing, which would double the time of each write and read.
    axes = ("view", "row", "column")
    array = create_array(group, "projections", shape, np.float32, (1, *shape[1:]), axes, packed=False)
    copy_views(scan.uncorrected().projections, array, "Writing the scan")
    write_offsets(path, scan.offsets)


def write_offsets(path: Path, offsets: Offsets | None) -> None:
    """They are kept beside the projections as measured, and taken out of those as they are read."""
    if offsets:
        write_array(group := reopened(path), "flux", offsets.flux, ("view",))
        write_array(group, "gain", offsets.gain, ("row", "column"))
        annotate(path, offsets=True)


def read_scan(store: Store) -> Scan:
    header, projections = store.header, store.lazy("projections")
    offsets = Offsets(store.read("flux"), store.read("gain")) if header.get("offsets") else None
    return Scan(
        offsets.added_to(projections, -1) if offsets else projections,
        Trajectory.from_vectors(store.read("views"), (projections.shape[1], projections.shape[2])),
        scanner=header["scanner"] and Scanner.stored(header["scanner"]),
        part_pose=np.array(header["part_pose"]),
        grid=header["grid"] and Grid(**header["grid"]),
        regions=balls(header["regions"], "region"),
        effective_energy=header["effective_energy"],
        made_by=header["made_by"],
        materials=tuple(Material(**material) for material in header.get("materials", ())),
        metadata=header.get("metadata", {}),
        offsets=offsets,
    )
