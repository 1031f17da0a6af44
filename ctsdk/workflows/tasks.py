"""Setting up what a selector works from: `make_task`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk.backend import choose_backend
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.errors import CtsdkError
from ctsdk.formats.files import load
from ctsdk.formats.poses import read_part_pose, read_views
from ctsdk.geometry.ball import balls, numbers
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner
from ctsdk.physics.scene import Fixture
from ctsdk.planning.fitting import check_resolution, check_views, fitted
from ctsdk.planning.reach import Reach, spread_directions
from ctsdk.planning.task import Task
from ctsdk.registry import Settings
from ctsdk.storage.outputs import PathLike, suffix
from ctsdk.workflows.parts import MESHES, Materials, Source, as_part, listed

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
    elevation: Any = None,
    azimuth: Any = None,
    blocked: Any = None,
    clearance: float | None = None,
    fixture: Part | PathLike | None = None,
    fixture_material: Materials = None,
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
    limits: dict[str, Any] = {
        "elevation": None if elevation is None else numbers(elevation, "LOW,HIGH", "--elevation"),
        "azimuth": None if azimuth is None else numbers(azimuth, "FROM,TO", "--azimuth"),
        "blocked": _cones(blocked) or None,
    }
    if len(sources) == 1 and isinstance(sources[0], str | os.PathLike) and suffix(sources[0]) == ".zarr":
        sources = [load(sources[0])]
    if len(sources) == 1 and isinstance(scan := sources[0], Scan):
        unused = scanner, candidates, part_pose, clearance, fixture, material or None, units, voxel_size
        if any(value is not None for value in unused):
            raise CtsdkError(
                "A scan brings its own views and scanner. Leave out --scanner, --candidates, --part-pose, "
                "--clearance, --fixture, --material, --units and --voxel-size."
            )
        middle = scan.scanner and scan.scanner.isocenter
        reach = Reach(Scanner().changed(**limits), np.array(middle or (0, 0, 0)), ())
        task = Task(
            scan, regions or scan.regions, defect_size, scan.scanner, scan.views, scan.part_pose, backend, reach=reach
        )
        task.check_count(1)
        for region in task.regions:
            if not task.candidates.sees(region.center).all():
                raise CtsdkError(f"--roi {region} lies outside what the scan's views show.")
        return task

    pose, rig = read_part_pose(part_pose), Scanner.load(scanner)
    limits["blocked"] = limits["blocked"] and [*rig.blocked, *limits["blocked"]]
    rig, holder = rig.changed(**limits, clearance=clearance), as_fixture(fixture, fixture_material)
    poses = _listed_poses(candidates, rig)
    count = len(poses) if poses else DEFAULT_CANDIDATES if candidates is None else int(str(candidates))
    if not 1 <= count <= MAX_CANDIDATES:
        raise CtsdkError(f"--candidates must give from 1 to {MAX_CANDIDATES:,} views, not {count:,}.")
    part = as_part(sources, material, units, voxel_size).sound()
    regions = regions or part.regions
    for region in regions:
        part.contents(region)
    rig = rig.tabulated() if poses else fitted(rig, part, pose)
    views = poses or rig.views(spread_directions(rig, count))
    center = np.array(rig.isocenter or (pose @ (*part.grid.center, 1))[:3])
    reach = Reach(rig, center, [(part, pose)] + ([(holder, np.eye(4))] if holder else []))
    held = Fixture(holder, np.linalg.inv(pose)) if holder else None
    task = Task(part, regions, defect_size, rig, views, pose, backend, poses is None, held, reach)
    task.check_count(1)
    check_views(task.candidates, rig, part, pose, regions)
    check_resolution(task.candidates, task.targets[0].center, defect_size)
    return task


def as_fixture(source: Part | PathLike | None, material: Materials) -> Part | None:
    """What `--fixture` names: a stored part, or a mesh in mm."""
    if source is None:
        if listed(material):
            raise CtsdkError("--fixture-material needs --fixture.")
        return None
    is_mesh = not isinstance(source, Part) and suffix(source) in MESHES
    if is_mesh != bool(listed(material)):
        raise CtsdkError("A --fixture that is a mesh needs --fixture-material, and a stored part has its own.")
    return as_part(source, material, None, None).sound()


def _cones(value: Any) -> list[list[float]]:
    """None, one cone or several."""
    items = [] if value is None else [value] if isinstance(value, str) else list(value)
    items = [items] if items and np.isscalar(items[0]) and not isinstance(items[0], str) else items
    return [numbers(item, "AZIMUTH,ELEVATION,ANGLE", "--blocked") for item in items]


def _listed_poses(candidates: Candidates, scanner: Scanner) -> Trajectory | None:
    if candidates is None or isinstance(candidates, Trajectory):
        return candidates
    if str(candidates).removeprefix("-").isdecimal():
        return None
    if not Path(str(candidates)).exists():
        raise CtsdkError(f"--candidates {candidates} is neither a whole number nor a table of poses.")
    return read_views(Path(str(candidates)), scanner.detector_shape)
