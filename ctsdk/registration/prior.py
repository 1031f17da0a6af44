"""A model as the start of a reconstruction, with the scan rewritten as a difference from it."""

import math
import os
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ctsdk._base.arguments import listed
from ctsdk._base.filters import blur
from ctsdk._base.memory import available_memory
from ctsdk._base.paths import suffix
from ctsdk._base.threads import one_blas_thread
from ctsdk.data.scan import Scan
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.interfaces.backend import Backend
from ctsdk.io.files import load
from ctsdk.parts.making import MESHES, as_part
from ctsdk.physics.materials import Materials
from ctsdk.registration.alignment import paths_of
from ctsdk.registration.comparison import difference
from ctsdk.registration.model import Model
from ctsdk.registration.registration import Registration
from ctsdk.registration.search import evenly

KEPT_SHARE = 0.25  # of the free memory; a larger scan is rewritten view by view, in every pass over it


def load_prior(source: Any, material: Materials = None, units: str | None = None, voxel_size: Any = None) -> Model:
    """A part, meshes, or a good part's volume. Without a material, a volume's values are used as they are."""
    sources = listed(source)
    if len(sources) == 1 and not (listed(material) or units):
        if isinstance(sources[0], str | os.PathLike) and suffix(sources[0]) not in MESHES:
            sources = [load(sources[0])]
        if isinstance(sources[0], Model):
            return sources[0]
        if isinstance(sources[0], Registration):
            return sources[0].given
        if isinstance(sources[0], Volume) and voxel_size is None:
            return Model.from_volume(sources[0])
    return Model.from_part(as_part(sources, material, units, voxel_size))


def registered(scan: Scan, model: Model, source: Any, backend: Backend) -> Registration:
    """`source`, from which `model` was loaded, may be its registration to this very scan already."""
    fits = (each for each in listed(source) if isinstance(each, Registration))
    return next((fit for fit in fits if fit.scan is scan and fit.given is model), None) or Registration(
        scan, model, backend
    )


@dataclass(frozen=True, eq=False)
class RewrittenScan(Scan):
    """Its rays keep the weights that they have in `measured`."""

    measured: Any = None

    def read(self, view: int) -> tuple[np.ndarray, np.ndarray]:
        return np.nan_to_num(self.projections[view]), self.measured.read(view)[1]

    def __getitem__(self, index: Any) -> Scan:
        return replace(super().__getitem__(index), measured=self.measured[index])  # type: ignore[call-arg]


@dataclass(frozen=True, eq=False)
class PriorFit:
    """`scan` has the registered views, and as projections those of `start` plus what was measured beyond the model."""

    scan: Scan
    start: np.ndarray
    metadata: dict[str, Any]


class _Projections:
    """The projections of `start`, plus the scan's difference from the model without its beam hardening."""

    def __init__(self, registration: Registration, grid: Grid) -> None:
        self.shape, self._registration, self._grid = registration.views.shape, registration, grid
        model, few = registration.model, evenly(self.shape[0], 8)
        level = registration.level(few)
        paths = paths_of(level, model, registration.views[few])
        predicted = registration.curve(paths)
        inside = level.alive & (paths[0] > 0.05 * paths[0].max()) & (predicted < registration.noise.ceiling)
        # Each material gets the attenuation with which the rays through it add up to what the curve gives.
        rows, hits = paths[:, inside].astype(float), paths[:, inside] > 0
        self.values = np.linalg.lstsq(hits @ rows.T, hits @ predicted[inside].astype(float))[0].astype(np.float32)
        attenuation = sum(value * channel for value, channel in zip(self.values, model.channels, strict=True))
        self.start = np.ascontiguousarray(Volume(np.maximum(attenuation, 0), model.grid).resampled(grid).data)

    def __getitem__(self, index: Any) -> np.ndarray:
        registration, indices = self._registration, np.arange(self.shape[0])[index]
        level, views = registration.level(np.atleast_1d(indices)), registration.views[indices]
        found = difference(registration, np.atleast_1d(indices), level)
        if registration.hollow:  # whose curve rests on too few rays to correct the others by
            beyond = level.images - np.tensordot(self.values, found.paths, 1)
        else:
            beyond = np.where(found.weights > 0, self.values[0] * found.excess, 0)
            # The finest detail at an edge is mostly the error of the model's voxels, and would become streaks.
            beyond -= found.doubt * (beyond - blur(beyond, 1.5))
        images = np.where(level.alive, registration.backend(self._grid, views).forward(self.start) + beyond, np.nan)
        return images.reshape(*np.shape(indices), *self.shape[1:])


@one_blas_thread()
def fit_prior(registration: Registration, grid: Grid | None) -> PriorFit:
    """`grid` is in the model's coordinates, and may be a part of it."""
    scan, model = registration.scan, registration.given
    rewritten = _Projections(registration, grid or model.grid)
    projections: Any = rewritten
    if 4 * math.prod(rewritten.shape) <= KEPT_SHARE * available_memory():
        projections = np.empty(rewritten.shape, np.float32)
        for indices in registration.batches("Subtracting the model"):
            projections[indices] = rewritten[indices]
    pose, attenuation = registration.pose, float(rewritten.values[0])
    energy = scan.effective_energy
    if model.material is not None and energy is None:
        energies = np.geomspace(800, 5, 200)
        energy = float(np.interp(attenuation, np.maximum.accumulate(model.material.attenuation(energies)), energies))
    kept: dict[str, Any] = {field.name: getattr(scan, field.name) for field in fields(Scan)}
    changed: dict[str, Any] = {
        "views": registration.views.transformed(pose),
        "part_pose": pose,
        "effective_energy": energy,
    }
    moved = RewrittenScan(**{**kept, **changed, "projections": projections}, measured=scan)
    return PriorFit(moved, rewritten.start, {"prior": {**registration.summary(), "attenuation": attenuation}})
