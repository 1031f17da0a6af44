"""Scoring reconstructors on simulated scans of volumes."""

import math
import time
import warnings
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.arguments import listed
from ctsdk._base.binning import summed
from ctsdk._base.errors import CtsdkError, CtsdkWarning
from ctsdk._base.memory import require_memory
from ctsdk._base.paths import PathLike, is_path
from ctsdk._base.progress import show_progress, track
from ctsdk.data.metrics import measure
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.evaluation.plugins import write_rows
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.backend import Backend, choose_backend
from ctsdk.interfaces.projector import Projector
from ctsdk.interfaces.reconstructor import Reconstructor
from ctsdk.interfaces.registry import Settings, check_settings, create_plugin
from ctsdk.io.files import load
from ctsdk.io.guard import claim, guarded
from ctsdk.physics.scanner import Scanner
from ctsdk.reconstruction.grids import resized
from ctsdk.reconstruction.reconstructing import reconstruct

BASELINES = ("fdk", "art", "tv")
SCORES = ("psnr", "ssim", "seconds")
THICKEST = 4.0  # the largest line integral, through which 2% of the beam passes
DISTANCE = 4  # from the source to the axis, in diagonals of the volume
SLAB_VOXELS = 2**22


@guarded()
def evaluate_reconstructors(
    volumes: Sequence[Volume | Part | PathLike],
    plugins: Sequence[str | Reconstructor] = (),
    *,
    k: int | Sequence[int] = 25,
    photons: float = 100_000,
    voxel_size: float | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    projector: str | Projector | None = None,
    options: Settings = None,
    device: str | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Scan each volume on a circle of `k` views with one energy, and hold each method's result against it."""
    claim(output, force, [".csv"])
    counts = list(dict.fromkeys(listed(k)))
    if not counts or any(not 1 <= count <= 10_000 or count % 1 for count in counts):
        raise CtsdkError(f"`k` must be whole numbers of views from 1 to 10,000, not {k}.")
    rig = Scanner(spectrum=((100, 1),), electronic_noise=0).changed(photons=photons)
    backend, given = choose_backend(projector, device, options), (*BASELINES, *plugins)
    methods = {each.name: each for each in (create_plugin("reconstructor", each, options) for each in given)}
    check_settings(options, *methods.values(), backend.plugin)
    rows = []
    for number, source in enumerate(track(volumes, "Scoring"), 1):
        truth, name = _truth(source, voxel_size)
        for count in map(int, counts):
            scan, scale = _scan(truth, count, rig, backend, np.random.default_rng([seed, number, count]))
            about, scaled = {"volume": number, "name": name, "k": count}, scale * truth.data
            rows += [{**about, "method": key, **_scores(each, scan, scaled, backend)} for key, each in methods.items()]
    write_rows(output, rows, force)
    means = [_mean([r for r in rows if (r["k"], r["method"]) == pair]) for pair in product(counts, methods)]
    return {"cases": len(volumes), "means": means, "rows": rows}


def _truth(source: Any, voxel_size: float | None) -> tuple[Volume, str | None]:
    """Values that are 0 in air, and the file's name unless it may be a patient's."""
    item = load(source) if is_path(source) else source
    if not isinstance(item, Volume | Part):
        raise CtsdkError(f"A reconstructor is scored on volumes and parts, not on a {type(item).__name__.lower()}.")
    named = is_path(source) and isinstance(item, Part) and not item.may_be_patient
    volume = item.attenuation() if isinstance(item, Part) else item
    values = (np.asarray(volume.data, np.float32) + (1000 if volume.in_hounsfield_units else 0)).clip(0)
    if not np.isfinite(values).all() or not values.any():
        raise CtsdkError("A volume holds nothing that attenuates, or values that are not finite.")
    centred = Grid(volume.grid.shape, volume.grid.voxel_size)
    grid = centred if voxel_size is None else resized(centred, voxel_size)
    grid.require_memory(12, "Scoring")
    return Volume(values, centred).resampled(grid), Path(source).name if named else None


def _scan(truth: Volume, count: int, rig: Scanner, backend: Backend, random: np.random.Generator) -> tuple[Scan, float]:
    """The scan, and the factor by which the volume was scaled for it."""
    grid, voxel = truth.grid, min(truth.grid.voxel_size)
    distance, radius = DISTANCE * float(np.linalg.norm(grid.extent)), math.hypot(*grid.extent[:2]) / 2
    shape = [math.ceil(side * distance / (distance - radius) / voxel) + 4 for side in (grid.extent[2], 2 * radius)]
    views = Trajectory.circle(
        (np.arange(count) + 0.5) * 360 / count, source_to_isocenter=distance, source_to_detector=2 * distance,
        pixel_size=2 * voxel, detector_shape=(shape[0], shape[1]),
    )  # fmt: skip
    require_memory(24 * math.prod(views.shape), "The scan", "Use a smaller `k` or a larger `voxel_size`.")
    # Voxels and pixels are split, so that no method meets the very model that made its scan.
    integrals, step = np.zeros(views.shape, np.float32), max(SLAB_VOXELS // math.prod(grid.shape[1:]), 1)
    for first in range(0, grid.shape[0], step):
        slab = grid[window := (slice(first, first + step), slice(None), slice(None))]
        values = truth.data[window].repeat(2, 0).repeat(2, 1).repeat(2, 2)
        operator = backend(Grid(values.shape, np.divide(slab.voxel_size, 2), slab.center), views.subdivided(2))
        integrals += summed(operator.forward(values), (2, 2)) / 4
    scale = THICKEST / float(integrals.max())
    return Scan(rig.detect(np.exp(-scale * integrals), random), views, rig, grid=grid, effective_energy=100.0), scale


def _scores(method: Reconstructor, scan: Scan, truth: np.ndarray, backend: Backend) -> dict[str, Any]:
    """A method that refuses the scan gets a note in place of scores."""
    started = time.perf_counter()
    try:
        with show_progress(False), warnings.catch_warnings(action="ignore", category=CtsdkWarning):
            volume = reconstruct(scan, method, projector=backend.plugin, device=backend.device)
    except CtsdkError as error:
        return {**dict.fromkeys(SCORES), "note": str(error)}
    seconds, found = time.perf_counter() - started, measure(volume.data, truth, volume.grid)
    return {"psnr": found.psnr, "ssim": found.ssim, "seconds": seconds, "note": ""}


def _mean(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A mean over only some of the volumes could not be compared with the others."""
    note = next((row["note"] for row in rows if row["note"]), "")
    scores = {key: None if note else float(np.mean([row[key] for row in rows])) for key in SCORES}
    return {"method": rows[0]["method"], "k": rows[0]["k"], **scores, "note": note}
