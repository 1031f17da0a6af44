"""The difference volume: what the scan shows beyond the model, in units of the main material's attenuation.

    x = argmin Σ huber(√weight (A x - excess))  +  Σ noise (EDGES |∇x| + SIZE |x|),    with model + x ≥ 0

`noise` is the standard deviation of each voxel's pull from the rays, so noise alone leaves x at 0 everywhere. The
solver is the stochastic primal-dual hybrid gradient method (Chambolle, Ehrhardt, Richtárik and Schönlieb, 2018).
"""

import math
from dataclasses import dataclass

import numpy as np

import ctsdk
from ctsdk import Shape
from ctsdk_inspect.residuals import Residuals
from ctsdk_inspect.variation import shrink

EDGES, SIZE = 1.0, 0.3  # a shape of any size then needs about five standard deviations
MODEL_ERROR = 0.05  # voxels by which the projections of a perfect model are off
OWN_ERROR = 0.03  # of a ray's excess: another material hardens the beam in its own way
HUBER = 3.0  # standard deviations, beyond which a ray pulls no harder
BALANCE = 5.0  # between the steps of rays and voxels; it sets the speed of convergence, not its end
SUBSETS, PASSES = 6, 20
MOST_SHRINKAGE = 2.0
MOST_VOXELS, COARSE_VOXELS, MOST_VIEWS = 1.2e6, 1e5, 120
SOMETHING = 0.005  # what is fainter, outside the model, does not disturb the rest


@dataclass(frozen=True, eq=False)
class DifferenceVolume:
    """`values`, and the `fitted` and the `nominal` model as sharp as those. `seen` is the share of the views that show
    a voxel. `left` is what the rays have beyond model and values, in voxels, and `weights` are one over its variance.
    """

    grid: ctsdk.Grid
    values: np.ndarray
    fitted: np.ndarray
    nominal: np.ndarray
    seen: np.ndarray
    operator: ctsdk.Operator
    left: np.ndarray
    weights: np.ndarray

    @property
    def voxel(self) -> float:
        return self.grid.voxel_size[2]

    def refitted(self, backend: ctsdk.Backend, shape: Shape, sign: int) -> tuple[float, float]:
        """The factor by which the rays ask for more of `shape`, and its score.

        The penalty shrinks it, and so do the few passes if it is broad and faint. The rest is left along its shadow.
        """
        own = (sign * shape.amounts.clip(0) * shape.near).astype(np.float32)
        signal = backend(self.grid[shape.window], self.operator.views).forward(own) / self.voxel
        power = float(np.sum(self.weights * signal**2)) + 1e-20
        return float(np.clip(1 + np.sum(self.weights * signal * self.left) / power, 1, MOST_SHRINKAGE)), power**0.5


def difference_volume(examination: ctsdk.Examination, rays: Residuals) -> DifferenceVolume:
    """Over the field of view. If that needs too many voxels, only around the model and what a first look finds."""
    bounds = examination.model.grid.bounds
    field = examination.views.field_of_view(center=examination.model.center).bounds
    reach = examination.model.grid.extent.max()
    field = field.clip(bounds[0] - reach, bounds[1] + reach)
    field = np.array([np.minimum(field[0], bounds[0]), np.maximum(field[1], bounds[1])])
    field += np.outer([-1, 1], np.ptp(field, axis=0)) / 20  # for the rays' divergence
    if np.ptp(field, axis=0)[: 2 if examination.flat else 3].prod() > MOST_VOXELS * rays.size ** (3 - examination.flat):
        first = _solved(examination, rays, field, COARSE_VOXELS, PASSES // 2)
        points = np.vstack([bounds, first.grid.point(np.argwhere((first.values > SOMETHING) & (first.seen > 0.5)))])
        field = np.array([points.min(axis=0) - 1.5 * first.voxel, points.max(axis=0) + 1.5 * first.voxel])
    return _solved(examination, rays, field, MOST_VOXELS, PASSES)


def _solved(
    examination: ctsdk.Examination, rays: Residuals, box: np.ndarray, most: float, passes: int
) -> DifferenceVolume:
    axes = 2 if examination.flat else 3
    voxel = max(rays.size, (np.ptp(box, axis=0)[:axes].prod() / most) ** (1 / axes))
    grid = ctsdk.Grid.around(box * (1, 1, axes == 3), voxel)
    rays = rays.binned(voxel)
    operator, count = examination.backend(grid, rays.views), len(rays.views)
    excess = rays.sums / (rays.weights + 1e-20) / np.float32(voxel)
    error = MODEL_ERROR**2 + ctsdk.blur(np.square(OWN_ERROR * excess), 1)
    weights = rays.weights * voxel**2 / (1 + rays.weights * voxel**2 * error)
    weights *= np.float32(voxel**2 / rays.area)  # the rays through one voxel count together
    typical = float(np.median(weights[weights > 0])) if weights.any() else 1.0

    spread = math.hypot(examination.blur, voxel / 3) / voxel
    fitted, nominal = (_resampled(model, grid, spread) for model in (examination.model, examination.nominal))
    balance, lowest = BALANCE * math.sqrt(typical), -np.minimum(1.5 * fitted, 1.1 * examination.model.solid.max())
    step, rate = np.float32(1 / (balance * count)), np.float32(balance / np.median(grid.shape))
    penalty = EDGES * step * np.sqrt(operator.spread(weights).clip(typical))
    damping, limit = weights / (weights + rate), HUBER * np.sqrt(weights)
    values, gradient, change = np.zeros((3, *grid.shape), np.float32)
    flows, duals = np.zeros((3, *grid.shape), np.float32), np.zeros_like(excess)
    subsets = [np.arange(first, count, SUBSETS) for first in range(min(SUBSETS, count))]
    parts, random = [operator[subset] for subset in subsets], np.random.default_rng(0)
    for index in np.concatenate([random.permutation(len(subsets)) for _ in range(passes)]):
        some, old = subsets[index], duals[subsets[index]]
        new = (old + rate * (parts[index].forward(values) / np.float32(voxel) - excess[some])) * damping[some]
        duals[some] = new = new.clip(-limit[some], limit[some])
        change[:] = 0
        gradient += parts[index].spread(new - old, out=change)
        change *= count / len(some)
        change += gradient
        change *= step
        values -= change
        shrink(values, flows, penalty, SIZE / EDGES, lowest)
    left = excess - operator.forward(values) / np.float32(voxel)
    seen = operator.spread((rays.weights > 0).astype(np.float32)) / count
    return DifferenceVolume(grid, values, fitted, nominal, seen, operator, left, weights)


def _resampled(model: ctsdk.Model, grid: ctsdk.Grid, spread: float) -> np.ndarray:
    """On `grid`, and blurred by `spread` voxels."""
    taps = np.exp(-0.5 * (np.arange(-math.ceil(3 * spread), math.ceil(3 * spread) + 1) / spread) ** 2)
    return ctsdk.convolved(ctsdk.Volume(model.solid, model.grid).resampled(grid).data, [taps / taps.sum()] * 3)
