"""How far the real surface lies outside the model's: a smooth field, fitted to the projections."""

from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ctsdk._base.filters import blur, blur_volume, sample
from ctsdk.registration.alignment import Fit, paths_of, prediction, steepness
from ctsdk.registration.level import BROAD, FINE, Level, bands
from ctsdk.registration.model import Model, gradient

SPACING = 3.0  # voxels between the field's nodes
FARTHEST = 5.0  # voxels; the normals reach no farther
EXPECTED = 0.15  # voxels; holds a node that the views say little about
NEGLIGIBLE = 0.1  # voxels; a fit on these voxels is not more exact than this
ITERATIONS = 8


class Surface:
    """`offsets`, in mm on the grid of `nominal`, are `wall` plus the spread of the nodes. `model` has moved by them."""

    def __init__(self, nominal: Model) -> None:
        self.nominal = self.model = nominal
        self.wall = 0.0
        self._bases = [self._basis(count) for count in nominal.grid.shape]
        self._nodes = np.zeros([basis.shape[1] for basis in self._bases], np.float32)

    @staticmethod
    def _basis(count: int) -> np.ndarray:
        bells = np.exp(-((np.arange(count)[:, None] / SPACING - np.arange(count / SPACING + 1)) ** 2) / (2 * 0.6**2))
        return np.where(bells > 1e-4, bells / bells.sum(axis=1, keepdims=True), 0).astype(np.float32)

    def _interpolated(self, values: np.ndarray, back: bool = False) -> np.ndarray:
        z, y, x = (basis.T if back else basis for basis in self._bases)
        if back:
            return y @ np.tensordot(z, values, 1) @ x.T
        return np.tensordot(z, y @ values @ x.T, 1)

    @property
    def offsets(self) -> np.ndarray:
        limit = FARTHEST * self.nominal.voxel
        return (self._interpolated(self._nodes) + np.float32(self.wall)).clip(-limit, limit)

    @cached_property
    def _normals(self) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """The voxels near a surface, and at each the (z, y, x) unit vector towards less attenuation."""
        solid = self.nominal.solid
        # The wide blur only counts where the narrow one has faded.
        smooth = blur_volume(solid, 0.8) + np.float32(0.03) * blur_volume(solid, FARTHEST / 2)
        slopes = gradient(smooth, self.nominal.grid)
        lengths = np.sqrt(sum(slope * slope for slope in slopes))
        near = np.nonzero(lengths > 2e-4 / self.nominal.voxel)
        return near, np.column_stack([slope[near] / -lengths[near] for slope in slopes])

    def grown(self, scale: float) -> np.ndarray:
        """`offsets` of a part that is also `scale` times the model's size, about the model's centre."""
        (near, normals), offsets, model = self._normals, self.offsets, self.nominal
        offsets[near] += (scale - 1) * np.sum(
            (model.grid.point(np.column_stack(near)) - model.center)[:, ::-1] * normals, 1
        )
        return offsets

    def thicken(self, wall: float) -> None:
        self.wall += wall
        self.model = self._moved(self.offsets)

    def _moved(self, offsets: np.ndarray) -> Model:
        near, normals = self._normals
        steps = offsets[near][:, None] * normals / np.array(self.nominal.grid.voxel_size, np.float32)
        return _fetched(self.nominal, near, np.column_stack(near).astype(np.float32) - steps)

    def applied(self, fine: Model, wall: float | None = None) -> Model:
        """A finer model, moved where the offsets, or else an even `wall`, are more than the fit's own error."""
        coarse = self.nominal.grid
        offsets = self.offsets if wall is None else np.full(coarse.shape, wall, np.float32)
        offsets *= np.clip(2 * np.abs(offsets) / np.float32(NEGLIGIBLE * self.nominal.voxel) - 1, 0, 1)
        changed = np.abs(self._moved(offsets).solid - self.nominal.solid) > 0.01
        if not changed.any():
            return fine
        (near, normals), shifts = self._normals, np.zeros((3, *coarse.shape), np.float32)
        for shift, normal in zip(shifts, normals.T, strict=True):
            shift[near] = offsets[near] * normal
        first, ratios = coarse.index(fine.grid.origin), np.divide(fine.grid.voxel_size, coarse.voxel_size)
        cells = [
            np.round(a + b * np.arange(n)).astype(int) for a, b, n in zip(first, ratios, fine.grid.shape, strict=True)
        ]
        for axis, index in enumerate(cells):
            changed = changed.take(index, axis, mode="clip")
        voxels = np.nonzero(changed)
        places = np.column_stack(voxels).astype(np.float32)
        within = places * np.float32(ratios) + np.float32(first)
        for axis, size in enumerate(fine.grid.voxel_size):
            places[:, axis] -= sample(shifts[axis], within) / np.float32(size)
        return _fetched(fine, voxels, places)

    def step(self, level: Level, fit: Fit) -> float:
        """One Gauss-Newton step of the nodes. It gives the share of the surface that moved noticeably."""
        model, views = self.model, fit.placement.views(level.views)
        operator, paths, gain = level.backend(model.grid, views), paths_of(level, model, views), steepness(model)
        difference = (level.images - prediction(level, model, fit, paths)) * level.alive
        exposure, weights = fit.exposure(level, model, paths), level.weights(difference)
        slope = fit.curve.slope(paths) * exposure.primary * (exposure.predicted < fit.curve.ceiling)
        # A face that has begun to move is free to go on.
        stiffness = 1 / (
            np.float32(EXPECTED * model.voxel) ** 2 + blur_volume(self._nodes, 1).ravel() ** 2 * np.float32(9)
        )
        shape = self._nodes.shape

        def pull(images: np.ndarray) -> np.ndarray:
            fine, broad = (band * weight for band, weight in zip(bands(images), weights, strict=True))
            weighted = blur(fine, FINE) + blur(broad - fine, BROAD)
            return self._interpolated(gain * operator.adjoint(slope * weighted), back=True).ravel()

        def normal(nodes: np.ndarray) -> np.ndarray:
            return pull(slope * operator.forward(gain * self._interpolated(nodes.reshape(shape)))) + stiffness * nodes

        # Roughly the diagonal: a node's patch, squared, times the weight of the rays through it.
        crossing = operator.adjoint(slope**2 * weights[0])
        diagonal = 0.3 * model.voxel * self._interpolated(gain**2 * crossing, back=True).ravel()
        diagonal += stiffness + np.float32(0.3) * diagonal[diagonal > 0].sum() / max(np.count_nonzero(diagonal), 1)
        square = (diagonal.size, diagonal.size)
        change = cg(
            LinearOperator(square, normal, dtype=np.float32),
            pull(difference) - stiffness * self._nodes.ravel(),
            maxiter=ITERATIONS,
            M=LinearOperator(square, lambda values: values / diagonal, dtype=np.float32),
        )[0].reshape(shape)
        self._nodes += change.clip(-2 * model.voxel, 2 * model.voxel)
        self.thicken(0)
        return float(
            (gain * (np.abs(self._interpolated(change)) > NEGLIGIBLE * model.voxel)).sum() / max(gain.sum(), 1e-9)
        )


def _fetched(model: Model, voxels: tuple[np.ndarray, ...], places: np.ndarray) -> Model:
    """The model with `voxels` taking the values at `places`."""

    def fetch(data: np.ndarray) -> np.ndarray:
        moved = data.copy()
        moved[voxels] = sample(data, places)
        return moved

    return model.mapped(fetch, model.grid)
