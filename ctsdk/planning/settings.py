"""Setting up what a selector works from: `make_task`."""

import os
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from ctsdk._base.arguments import keywords, listed, numbers
from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import PathLike, suffix
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.geometry.ball import balls
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.backend import choose_backend
from ctsdk.interfaces.projector import Projector
from ctsdk.interfaces.registry import Settings
from ctsdk.io.files import load
from ctsdk.io.formats.poses import read_part_pose, read_views
from ctsdk.parts.making import Source, as_fixture, as_part
from ctsdk.physics.materials import Materials
from ctsdk.physics.scanner import Scanner
from ctsdk.planning.reach import Reach, spread_directions
from ctsdk.planning.task import Task
from ctsdk.simulation.fitting import check_resolution, check_views, fitted
from ctsdk.simulation.scene import Fixture

DEFAULT_CANDIDATES, MAX_CANDIDATES = 1000, 50_000
GOALS, PATHS = ("inspect", "image"), ("free", "orbit")
FOR_PARTS = "scanner", "candidates", "part_pose", "clearance", "fixture", "material", "units", "voxel_size"


class TaskSettings(TypedDict, total=False):
    """The keywords that describe a task to `select`, `make_task` and `evaluate`. Units are mm and degrees.

    >>> settings = ctsdk.TaskSettings(candidates=40, defect_size=14, elevation=(-30, 30))
    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> ctsdk.make_task(gear, **settings).defect_size
    14
    """

    goal: str | None
    """What the scan is for: "inspect", the default, or "image", a reconstruction without a model."""
    path: str | None
    """How the rig moves: "free", the default, or "orbit": one smooth turn or arc, in even steps of azimuth."""
    roi: Any
    """The regions, each a `Ball` or x, y, z and radius. Default: the part's own, or else all of it."""
    scanner: Scanner | PathLike | None
    """A scanner, its TOML file, or "paper"."""
    candidates: int | PathLike | Trajectory | None
    """A number of directions spread over the sphere (1,000 by default), or the poses that the rig can reach."""
    defect_size: float
    """The diameter of the pore to show. Default: 2."""
    part_pose: Any
    """The 4 x 4 matrix from CAD to rig coordinates, or its file."""
    elevation: Any
    """The lowest and the highest elevation of the source."""
    azimuth: Any
    """The azimuths from and to which the source may go."""
    blocked: Any
    """Cones to keep out of, each as azimuth, elevation and half angle."""
    clearance: float | None
    """The least distance from the part to the source and the detector."""
    fixture: Part | PathLike | None
    """A part or mesh that holds the part, in the rig's frame."""
    fixture_material: Materials
    """The material of a fixture's mesh."""
    material: Materials
    """The material of each mesh or of the volume, if the object is not a stored part."""
    units: str | None
    """The unit of a mesh that declares none."""
    voxel_size: float | None
    """The voxels into which a mesh is turned."""
    projector: str | Projector | None
    """Default: the fastest that works."""
    device: str | None
    """One of "cpu", "cuda" or "mps". Default: the fastest that works."""
    options: Settings
    """Options of the plugins, keyed "PLUGIN.KEY"."""


def make_task(object: Part | Scan | Source, **settings: Unpack[TaskSettings]) -> Task:
    """Make the task that `select` gives its selector, from the same arguments.

    Args:
        object: A part, meshes or a volume, or their files. For a scan, the candidates are its views.
        **settings: The `TaskSettings`.

    Returns:
        The task.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),))
    >>> task = ctsdk.make_task(gear, scanner=scanner, candidates=40, defect_size=14)
    >>> len(task.candidates)
    40
    """
    given = keywords(settings, TaskSettings, defect_size=2.0)
    if not 1e-4 <= (defect_size := given.defect_size) <= 1e3:
        raise CtsdkError(f"`defect_size` is a diameter from 0.0001 to 1000 mm, not {defect_size}.")
    if (goal := str(given.goal or GOALS[0]).lower()) not in GOALS:
        raise CtsdkError(f"`goal` is {' or '.join(GOALS)}, not '{given.goal}'.")
    if (path := str(given.path or PATHS[0]).lower()) not in PATHS:
        raise CtsdkError(f"`path` is {' or '.join(PATHS)}, not '{given.path}'.")
    regions, sources = balls(given.roi, "`roi`"), listed(object)
    backend = choose_backend(given.projector, given.device, given.options)
    limits: dict[str, Any] = {
        "elevation": None if given.elevation is None else numbers(given.elevation, "LOW,HIGH", "`elevation`"),
        "azimuth": None if given.azimuth is None else numbers(given.azimuth, "FROM,TO", "`azimuth`"),
        "blocked": _cones(given.blocked) or None,
    }
    if len(sources) == 1 and isinstance(sources[0], str | os.PathLike) and suffix(sources[0]) == ".zarr":
        sources = [load(sources[0])]
    if len(sources) == 1 and isinstance(scan := sources[0], Scan):
        for key in (key for key in FOR_PARTS if listed(getattr(given, key))):
            raise CtsdkError(f"A scan brings its own views and scanner. Leave out `{key}`.")
        if path == "orbit":
            raise CtsdkError("A scan's views are fixed, so they make no orbit. Give the part as `object`.")
        middle = scan.scanner and scan.scanner.isocenter
        reach = Reach(Scanner().changed(**limits), np.array(middle or (0, 0, 0)), ())
        task = Task(
            scan, regions or scan.regions, defect_size, scan.scanner, scan.views, scan.part_pose, backend,
            reach=reach, goal=goal,
        )  # fmt: skip
        task.check_count(1)
        for region in task.regions:
            if not task.candidates.sees(region.center).all():
                raise CtsdkError(f"`roi={region}` lies outside what the scan's views show.")
        return task

    pose, rig = read_part_pose(given.part_pose), Scanner.load(given.scanner)
    limits["blocked"] = limits["blocked"] and [*rig.blocked, *limits["blocked"]]
    rig, holder = rig.changed(**limits, clearance=given.clearance), as_fixture(given.fixture, given.fixture_material)
    poses = _listed_poses(candidates := given.candidates, rig)
    if poses and path == "orbit":
        raise CtsdkError("An orbit passes between listed poses. Leave out `candidates`, and give the rig's limits.")
    count = len(poses) if poses else DEFAULT_CANDIDATES if candidates is None else int(str(candidates))
    if not 1 <= count <= MAX_CANDIDATES:
        raise CtsdkError(f"`candidates` must give from 1 to {MAX_CANDIDATES:,} views, not {count:,}.")
    part = as_part(sources, given.material, given.units, given.voxel_size).sound()
    regions = regions or part.regions
    for region in regions:
        part.contents(region)
    steered = rig.isocenter is None and rig.elevation[0] < rig.elevation[1]
    if path == "orbit" and rig.allow_overflow and regions and rig.isocenter is None:
        rig = rig.changed(isocenter=(pose @ (*np.mean([ball.center for ball in regions], axis=0), 1))[:3].tolist())
    rig = rig.tabulated() if poses else fitted(rig, part, pose)
    views = poses or rig.views(spread_directions(rig, count))
    center = np.array(rig.isocenter or (pose @ (*part.grid.center, 1))[:3])
    reach = Reach(rig, center, [(part, pose)] + ([(holder, np.eye(4))] if holder else []))
    held = Fixture(holder, np.linalg.inv(pose)) if holder else None
    task = Task(part, regions, defect_size, rig, views, pose, backend, poses is None, held, reach, goal, steered, path)
    if path == "orbit":
        task.corridor  # noqa: B018 (limits that allow none are refused here)
    task.check_count(1)
    check_views(task.candidates, rig, part, pose, regions)
    check_resolution(task.candidates, task.targets[0].center, defect_size)
    return task


def _cones(value: Any) -> list[list[float]]:
    """None, one cone or several."""
    items = [] if value is None else [value] if isinstance(value, str) else list(value)
    items = [items] if items and np.isscalar(items[0]) and not isinstance(items[0], str) else items
    return [numbers(item, "AZIMUTH,ELEVATION,ANGLE", "`blocked`") for item in items]


def _listed_poses(candidates: Any, scanner: Scanner) -> Trajectory | None:
    if candidates is None or isinstance(candidates, Trajectory):
        return candidates
    if str(candidates).removeprefix("-").isdecimal():
        return None
    if not Path(str(candidates)).exists():
        raise CtsdkError(f"`candidates={candidates}` is neither a whole number nor a table of poses.")
    return read_views(Path(str(candidates)), scanner.detector_shape)
