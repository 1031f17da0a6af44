"""Setting up what a selector works from: `make_task`."""

import os
from pathlib import Path
from typing import Any

from ctsdk.backend import choose_backend
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.errors import CtsdkError
from ctsdk.formats.files import load
from ctsdk.formats.poses import read_part_pose, read_views
from ctsdk.geometry.ball import balls
from ctsdk.geometry.sphere import fibonacci_sphere
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner
from ctsdk.planning.fitting import check_resolution, check_views, fitted
from ctsdk.planning.task import Task
from ctsdk.registry import Settings
from ctsdk.storage.outputs import PathLike, suffix
from ctsdk.workflows.parts import Materials, Source, as_part, listed

DEFAULT_CANDIDATES, MAX_CANDIDATES = 1000, 50_000

Candidates = int | PathLike | Trajectory | None


def make_task(
    object: Part | Scan | Source,
    *,
    roi: Any = None,
    scanner: Scanner | PathLike | None = None,
    candidates: Candidates = None,
    defect_size: float = 2.0,
    part_pose: Any = None,
    material: Materials = None,
    units: str | None = None,
    voxel_size: float | None = None,
    projector: str | None = None,
    device: str | None = None,
    options: Settings = None,
) -> Task:
    """The task that `select` gives its selector, from the same arguments."""
    if not 1e-4 <= defect_size <= 1e3:
        raise CtsdkError(f"--defect-size is a diameter from 0.0001 to 1000 mm, not {defect_size}.")
    regions, backend, sources = balls(roi, "--roi"), choose_backend(projector, device, options), listed(object)
    if len(sources) == 1 and isinstance(sources[0], str | os.PathLike) and suffix(sources[0]) == ".zarr":
        sources = [load(sources[0])]
    if len(sources) == 1 and isinstance(scan := sources[0], Scan):
        if any(value is not None for value in (scanner, candidates, part_pose, material or None, units, voxel_size)):
            raise CtsdkError(
                "A scan brings its own views and scanner. Leave out --scanner, --candidates, --part-pose, "
                "--material, --units and --voxel-size."
            )
        task = Task(scan, regions or scan.regions, defect_size, scan.scanner, scan.views, scan.part_pose, backend)
        for region in task.regions:
            if not task.candidates.sees(region.center).all():
                raise CtsdkError(f"--roi {region} lies outside what the scan's views show.")
        return task

    pose, rig = read_part_pose(part_pose), Scanner.load(scanner)
    poses = _listed_poses(candidates, rig)
    count = len(poses) if poses else DEFAULT_CANDIDATES if candidates is None else int(str(candidates))
    if not 1 <= count <= MAX_CANDIDATES:
        raise CtsdkError(f"--candidates must give from 1 to {MAX_CANDIDATES:,} views, not {count:,}.")
    part = as_part(sources, material, units, voxel_size).sound()
    regions = regions or part.regions
    for region in regions:
        part.contents(region)
    rig = rig.tabulated() if poses else fitted(rig, part, pose)
    views = poses or rig.views(fibonacci_sphere(count))
    task = Task(part, regions, defect_size, rig, views, pose, backend, movable=poses is None)
    check_views(task.candidates, rig, part, pose, regions)
    check_resolution(task.candidates, task.targets[0].center, defect_size)
    return task


def _listed_poses(candidates: Candidates, scanner: Scanner) -> Trajectory | None:
    if candidates is None or isinstance(candidates, Trajectory):
        return candidates
    if str(candidates).removeprefix("-").isdecimal():
        return None
    if not Path(str(candidates)).exists():
        raise CtsdkError(f"--candidates {candidates} is neither a whole number nor a table of poses.")
    return read_views(Path(str(candidates)), scanner.detector_shape)
