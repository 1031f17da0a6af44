"""Registering a model to a scan, from coarse to fine, or refusing the pair."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import null_space

from ctsdk._base.errors import CtsdkError
from ctsdk._base.memory import require_memory
from ctsdk._base.progress import track
from ctsdk._base.threads import one_blas_thread
from ctsdk.data.scan import Scan
from ctsdk.geometry.sphere import unit
from ctsdk.geometry.trajectory import meeting_point
from ctsdk.interfaces.backend import Backend
from ctsdk.registration import search
from ctsdk.registration.alignment import SHARED, WALL, Fit, align, first_fit, paths_of, prediction, step
from ctsdk.registration.level import Level
from ctsdk.registration.material import attenuation_ratio
from ctsdk.registration.model import Model
from ctsdk.registration.noise import Noise
from ctsdk.registration.placement import Placement
from ctsdk.registration.response import VOXEL_BLUR, Response
from ctsdk.registration.surface import Surface

FITTED_VIEWS = 32  # what all views share is fitted to this many
ACROSS, MOST_VOXELS = 140, 4e6  # of the finest model that is moved about
BATCH_PIXELS = 2**21
FIRST_BLUR, LEAST_BLUR = 0.3, 1 / 12  # pixels²; the second is that of a pixel's own area
SURE, LEAST_MATCH = 0.997, 0.65  # shares of the model's edges: below the first, other mountings are tried
SIZE_ERROR, ATTENUATION_ERROR = 0.05, 3.0  # the most that is put down to the making of the part, and to the spectrum


class Registration:
    """`views` are those of the scan in CAD coordinates, as they really were. `model` has the real part's surface.

    `drawn` is the `given` model on the same voxels. `axis` is the normal of a scan that is all in one plane.
    """

    @one_blas_thread()
    def __init__(self, scan: Scan, model: Model, backend: Backend) -> None:
        self.scan, self.given, self.backend, self._nominal = scan, model, backend, scan.part_views
        self._chosen = search.evenly(len(scan), FITTED_VIEWS)
        pixels = len(self._chosen) * math.prod(scan.views.detector_shape)
        require_memory(24.0 * pixels, "Registering the model", "Import the scan with `bin`.")
        images = self._read(self._chosen)
        self.noise = Noise.estimate(images[search.evenly(len(images), 5)], scan.scanner)
        views = self._nominal[self._chosen]
        aim = meeting_point(views.source, views.detector - views.source, model.center)
        self.pixel = np.median(views.pixel_size_at(model.center if views.sees(model.center).all() else aim), axis=0)
        if not self.pixel.min() > 1e-4 * model.voxel:
            raise CtsdkError("The scan's views do not meet anywhere near the model. Check the geometry and its units.")
        self.axis = self._only_axis()

        size = min(model.grid.extent.max(), 1.5 * (self.pixel * views.detector_shape).max())
        voxel = max(size / ACROSS, (model.grid.extent.prod() / MOST_VOXELS) ** (1 / 3), self.pixel.min())
        self.surface = Surface(model.coarsened(voxel))
        models = [self.surface.nominal.coarsened(size / across) for across in (ACROSS / 4, ACROSS / 2, math.inf)]
        self.hollow = False
        self._stages = [(self.level(self._chosen, each.voxel, images), each) for each in models]

        start = Placement(model.center, model.grid.extent.max() / 2, np.eye(4), np.zeros((len(views), 4)))
        self._symmetries = self.surface.nominal.symmetries(start.radius)
        fit, level = self._shaped(placed := self._placed(start)), self._stages[-1][0]
        if level.shows_holes(prediction(level, self.surface.model, fit)):
            self.hollow, self._stages = True, [(replace(each, hollow=True), part) for each, part in self._stages]
            self.surface, level = Surface(self.surface.nominal), self._stages[-1][0]
            fit = self._shaped(self._settled(placed.placement)[0])
        self.match = level.match(prediction(level, self.surface.model, fit))
        self._check_match(fit)
        self.drawn = model.coarsened(self.pixel.min() / 2)
        self.model = self.surface.applied(self.drawn)
        corrections, self.offsets = self._all_corrections(fit)

        # Coarse voxels bend the curve at edges and hide the blur, so both are fitted once more at full resolution.
        few = search.evenly(len(images), max(4, BATCH_PIXELS // 2 // images[0].size))
        level = self.level(self._chosen[few], 0, images[few])
        fit = fit.afresh(corrections=fit.placement.corrections[few])
        for count in range(3):
            fit = step(level, self.model, fit, self._free(size=True), per_view=False)
            self.surface.thicken(fit.wall)
            self.model = self.surface.applied(self.drawn)
            if count and fit.moved < 0.02 * self.pixel.min():
                break
        self.placement = replace(fit.placement, corrections=corrections)
        self.views = self.placement.views(self._nominal)
        self.curve, self.response, exact = fit.curve, fit.response, self._chosen[few]
        assert fit.shadings is not None
        self.offsets += np.mean(fit.shadings[:, 0] - self.offsets[exact])
        self.offsets[exact] = fit.shadings[:, 0]
        paths = paths_of(level, self.model, fit.placement.views(level.views))
        predicted = prediction(level, self.model, fit, paths)
        left = np.where(level.alive & (predicted < self.noise.ceiling), level.images - predicted, np.nan)
        self.coarse_noise = self.noise.at_low_frequencies(left, predicted, self.blur / self.pixel.min())
        self.other_material = self._check_attenuation()
        self._weigh_materials(paths)
        del self._stages

    @property
    def pose(self) -> np.ndarray:
        """From CAD to rig coordinates."""
        return self.scan.part_pose @ self.placement.matrix

    @property
    def blur(self) -> float:
        """The standard deviation, in mm at the part, by which the rig blurs a point."""
        return max(self.response.variance + VOXEL_BLUR * self.model.voxel**2, LEAST_BLUR * self.pixel.min() ** 2) ** 0.5

    def _read(self, indices: np.ndarray) -> np.ndarray:
        return np.stack([np.asarray(self.scan.projections[int(view)], np.float32) for view in indices])

    def level(self, indices: np.ndarray, size: float = 0, images: np.ndarray | None = None) -> Level:
        """Some views, binned to pixels of about `size` mm."""
        images = self._read(indices) if images is None else images
        level = Level.of(images, self._nominal[indices], self.noise, self.pixel, size, self.backend)
        return replace(level, hollow=self.hollow)

    def batches(self, description: str) -> Iterable[np.ndarray]:
        """The indices of all views, a few at a time."""
        count = int(np.clip(BATCH_PIXELS // math.prod(self._nominal.detector_shape), 1, FITTED_VIEWS))
        return track(np.array_split(np.arange(len(self.scan)), -(-len(self.scan) // count)), description)

    def _only_axis(self) -> np.ndarray | None:
        """The normal of the plane that all rays lie in, if the detector is a line that stays in one."""
        views = self._nominal
        along = views.u if views.detector_shape[0] < views.detector_shape[1] else views.v
        normals = unit(np.cross(along, views.detector - views.source))
        return normals[0] if min(views.detector_shape) < 4 and np.abs(normals @ normals[0]).min() > 0.999 else None

    def _free(self, size: bool = False) -> np.ndarray:
        """The motions to fit: a shift and a turn, and perhaps size and walls. Those that cannot show stay put."""
        held = [np.append(motion, (0, 0)) for motion in self._symmetries.T]
        if self.axis is not None:
            tilts = [(0, 0, 0, *axis, 0, 0) for axis in null_space(self.axis[None]).T]
            held += [np.append(self.axis, np.zeros(5)), *np.array(tilts), np.eye(SHARED)[WALL]]
        held += [] if size else list(np.eye(SHARED)[6:])
        free = null_space(np.array([np.zeros(SHARED), *held]), rcond=0.1)
        return np.where(np.abs(free) > 1e-9, free, 0)

    def _settled(self, start: Placement) -> tuple[Fit, float, float]:
        """The nearest fit, with its match and its cost."""
        fit = first_fit(*self._stages[0], start, self.noise.ceiling)
        for level, model in self._stages[:2]:
            fit = align(level, model, fit.afresh(), self._free(), 10)
        fit = replace(fit, response=Response(FIRST_BLUR * float(self.pixel.min()) ** 2))
        fit = align(level, model, step(level, model, fit, self._free(), per_view=False), self._free(), 2)
        predicted = prediction(level, model, fit)
        return fit, level.match(predicted), level.cost(predicted)

    def _placed(self, start: Placement) -> Fit:
        fit, match, cost = self._settled(start)
        coarse, middle, _ = self._stages
        for whole_turn in (True, False):
            if match >= (LEAST_MATCH if whole_turn else SURE) or (self.axis is not None and not whole_turn):
                continue
            if whole_turn:
                poses = search.promising(coarse, search.anywhere(coarse, self.axis), 20, 20)
            else:
                poses = search.promising(middle, search.lookalikes(middle[1], fit.placement.matrix), 5, 8)
            stages = [coarse, middle] if whole_turn else [middle]
            other = self._settled(search.best_of(stages, start, poses, self._free(), self.noise.ceiling).placement)
            # A symmetric part fits as well turned over, and must then stay as it is said to lie.
            if other[1] > match + 1 - SURE and (other[2] < cost - search.TIE or match < LEAST_MATCH / 2):
                fit, match, cost = other
        return fit

    def _shaped(self, fit: Fit) -> Fit:
        """Free the size, the walls and the views, and then the surface."""
        surface, free = self.surface, self._free(size=True)
        for (level, nominal), steps in zip(self._stages[1:], (4, 3), strict=True):
            fit = fit.afresh()
            for _ in range(steps):
                fit = step(level, surface.model.coarsened(nominal.voxel), fit, free, per_view=True)
                if free[WALL].any():
                    surface.thicken(fit.wall)
                if fit.moved < 0.03 * nominal.voxel:
                    break
        if self.axis is None and level.match(prediction(level, surface.model, fit)) > LEAST_MATCH / 2:
            for _ in range(6):
                if surface.step(level, fit) < 0.002:
                    break
                fit = step(level, surface.model, fit, free[:, :0], per_view=True)
        return fit

    def _all_corrections(self, shared: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Of each view, and the offset of its line integrals."""
        corrections, offsets, model = np.zeros((len(self.scan), 4)), np.zeros(len(self.scan)), self.surface.model
        for indices in [self._chosen] if len(self.scan) == len(self._chosen) else self.batches("Refining the views"):
            fit = shared
            if indices is not self._chosen:
                level, fit = self.level(indices, model.voxel), shared.afresh(corrections=corrections[indices])
                for _ in range(6):
                    fit = step(level, model, fit, np.zeros((SHARED, 0)), per_view=True, bend=False)
                    if fit.moved < 0.03 * model.voxel:
                        break
            assert fit.shadings is not None
            corrections[indices], offsets[indices] = fit.placement.corrections, fit.shadings[:, 0]
        return corrections, offsets

    def _weigh_materials(self, paths: np.ndarray) -> None:
        """Give further materials, in the model's `solid`, the contrast that a pore in them has in this beam."""
        before, solid = self.curve(paths), self.model.solid
        for index, channel in enumerate(self.model.channels[1:], 1):
            rays = (paths[index] > 0.2 * paths[index].max()) & (before < self.curve.ceiling)
            if rays.any():
                less = paths[:, rays]
                less[[0, index]] -= (length := 0.1 * less[index])
                ratio = np.median((before[rays] - self.curve(less)) / (length * self.curve.slope(less) + 1e-12))
                solid = solid + np.float32(np.clip(ratio, 0.3, 3) - 1) * channel
        self.model = replace(self.model, solid=solid)

    def _check_match(self, fit: Fit) -> None:
        if self.match < LEAST_MATCH:
            raise CtsdkError(
                f"The scan does not match the model: in the best pose it shows {self.match:.0%} of the model's edges, "
                f"and {LEAST_MATCH:.0%} are needed. Check that both are of the same part, the model's units, "
                "and the scan's geometry."
            )
        if abs(fit.placement.scale - 1) > SIZE_ERROR:
            raise CtsdkError(
                f"The scan does not match the model: the part is {fit.placement.scale:.2f} times its size. "
                "Check the model's units, and the scan's distances and pixel size."
            )

    def _check_attenuation(self) -> str | None:
        """Why the part cannot be of the model's material, if it cannot. One that is far from it is refused."""
        material, scanner = self.model.material, self.scan.scanner
        if material is None or (ratio := attenuation_ratio(self.curve, material, scanner)) == 1:
            return None
        cause = (
            f"attenuates {ratio:.2g} times as much as {material} could. Check its material, and the scanner's voltage."
        )
        if scanner is not None and not 1 / ATTENUATION_ERROR < ratio < ATTENUATION_ERROR:
            raise CtsdkError(f"The scan does not match the model: the part {cause}")
        return f"The part {cause}"

    def summary(self) -> dict[str, Any]:
        """As JSON. `pose` takes CAD to rig coordinates; the rest says how the part differed from its nominal pose."""
        placement = self.placement
        return {
            "match": self.match,
            "pose": self.pose.tolist(),
            "shift": placement.shift.tolist(),
            "turn": placement.turn.tolist(),
            "scale": placement.scale,
            "wall": self.surface.wall,
            "blur": float(self.blur / self.pixel.min()),
            "view_error": float(np.sqrt(np.mean(placement.corrections[:, :2] ** 2))),
        }
