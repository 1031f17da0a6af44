"""Correcting beam hardening without a spectrum: the correction under which the part's material comes out flat.

    c = argmin |W R (Σ c_k f_k(p, m) - A s)|²

R is a linear reconstruction, A the projector, and s the segmented part; W keeps the voxels away from surfaces. The
terms f_k are convex curves of the line integral p, and products with m, the line integral through any metal alone.
As both sides pass through R, the artefacts of the cone and of few views cancel.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.optimize import lsq_linear
from skimage.filters import threshold_otsu

from ctsdk._base.errors import CtsdkError, CtsdkWarning
from ctsdk._base.progress import show_progress, track
from ctsdk.data.scan import Scan
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.backend import Backend
from ctsdk.interfaces.reconstructor import Reconstructor
from ctsdk.interfaces.registry import create_plugin
from ctsdk.reconstruction.derived import coarsened, derived_scan
from ctsdk.reconstruction.grids import resized
from ctsdk.reconstruction.job import Job

FIRST_VOXELS, VOXELS, VIEWS, ROUNDS = 2**17, 2**20, 180, 3
CURVES = 4  # the terms of p alone
METAL = 2.2  # times the light material's attenuation: more than its own cupping reaches
OUTLIER = 0.2  # of the material's level
FEWEST_VOXELS, MOST_SAMPLES = 100, 100_000


@dataclass(frozen=True)
class _Terms:
    """`top` and `metal_top` are the largest p and m."""

    top: float
    metal_top: float = 0

    def __call__(self, p: np.ndarray, m: np.ndarray | None) -> list[np.ndarray]:
        x = p.clip(0) / np.float32(self.top)
        terms = [p / np.float32(self.top), x * x, *(x + knee * np.expm1(-x / knee) for knee in (0.08, 0.3))]
        if m is None:
            return terms
        y = m.clip(0) / np.float32(self.metal_top)
        onset = -np.expm1(-y / 0.2)  # the first of the metal hardens the beam most
        return [*terms, y, y * y, onset, x * y, x * onset]

    def combined(self, weights: np.ndarray, p: np.ndarray, m: np.ndarray | None) -> np.ndarray:
        return np.tensordot(np.float32(weights), self(p, m), 1)


class _Coarse:
    """A scan on a `grid` of few voxels, and the linear reconstruction of anything in its views."""

    def __init__(self, scan: Scan, box: Grid, voxels: int, plugin: Reconstructor, backend: Backend) -> None:
        size = min(box.voxel_size)
        while (grid := resized(box, size)).size > voxels:
            size *= 1.05
        self.grid, self._plugin, self._backend = grid, plugin, backend
        self._scan = coarsened(scan, grid, VIEWS)
        self.values, weights = np.swapaxes([self._scan.read(view) for view in range(len(self._scan))], 0, 1)
        self._live, self.operator = weights > 0, backend(grid, self._scan.part_views)

    def volume(self, images: np.ndarray) -> np.ndarray:
        scan = derived_scan(self._scan, lambda view: (images[view].copy(), self._live[view].astype(np.float32)))
        with show_progress(False), warnings.catch_warnings(action="ignore", category=CtsdkWarning):
            return ndimage.gaussian_filter(Job(scan, self.grid).run(self._plugin, self._backend)[0], 0.7)

    def whole_voxels(self, cut_at_sides: bool) -> np.ndarray:
        """Those that all views show, in rows whose rays stay within what is reconstructed."""
        views, (rows, columns) = self.operator.views, self.values.shape[1:]
        material = self.values > 0.1 * np.quantile(self.values, 0.999)
        whole = ~material[:, :, [0, -1]].any(axis=2) if cut_at_sides else np.ones(material.shape[:2], bool)
        whole[:, : rows // 6] &= ~material[:, 0].any(axis=1, keepdims=True)
        whole[:, rows - rows // 6 :] &= ~material[:, -1].any(axis=1, keepdims=True)
        # A half-fan scan shows most voxels in half its views, so only the rows count.
        wide = self.operator.with_views(Trajectory(views.vectors, (rows, 3 * columns)))
        seen = wide.spread(np.broadcast_to(np.float32(whole[..., None]), wide.views.shape))
        return seen > 0.9 * len(views)


def _near(mask: np.ndarray, voxels: int) -> np.ndarray:
    return ndimage.maximum_filter(mask, 2 * voxels + 1)


def _fractions(volume: np.ndarray, low: float, high: float) -> np.ndarray:
    """How much of each voxel has the level `high` and not `low`. Cupping and noise are clipped away."""
    return np.float32(0.5 + 2 * ((volume - low) / (high - low) - 0.5)).clip(0, 1)


def _levels(coarse: _Coarse, volume: np.ndarray, whole: np.ndarray) -> tuple[float, float | None]:
    """The attenuation of the part's material, and of the metal in it."""
    values = volume[whole].clip(0)
    if len(values) < FEWEST_VOXELS or not values.max() > 0:
        raise _refusal()
    level = float(np.median(values[values > threshold_otsu(values)]))
    rest = whole & ~_near(dense := volume > level / 2, 2)
    if rest.sum() > FEWEST_VOXELS:
        light = rest & (volume > threshold_otsu(volume[rest].clip(0)))
        # Hardening leaves a haze around a dense part too, but the rays that miss that part show none of it.
        missing = coarse.operator.forward(_near(dense, 1)) < 0.1 * min(coarse.grid.voxel_size)
        expected = coarse.operator.forward(light * volume) * missing
        solid = ndimage.minimum_filter(light, 3)
        if solid.sum() > FEWEST_VOXELS and np.vdot(expected, coarse.values) > 0.6 * np.vdot(expected, expected) > 0:
            lighter = float(np.median(volume[solid]))
            level = lighter if 0.01 * level < lighter < level / METAL else level
    if np.count_nonzero(values > METAL * level) < 8:
        return level, None
    metal = METAL * level
    for _ in range(4):
        metal = float(np.median(values[values >= max((level + metal) / 2, METAL * level)]))
    return level, metal


def _refusal() -> CtsdkError:
    return CtsdkError(
        "`hardening='auto'` needs material that is several voxels thick, in slices that stay within the detector's "
        "width. This scan shows none. Give `material` and `scanner` instead."
    )


def _around_material(coarse: _Coarse, box: Grid) -> Grid:
    """The part of `box` that holds the material."""
    volume = coarse.volume(coarse.values)
    material = ndimage.minimum_filter(volume > 0.02 * volume.max(), 2)
    if not material.any():
        raise _refusal()
    places = coarse.grid.point(np.argwhere(material))
    margin = 3 * coarse.grid.spacing
    return box[box.window([places.min(axis=0) - margin, places.max(axis=0) + margin])]


def _fitted(images: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The weights of the (term, voxel) `images`. Pores and other materials are outliers, and count for little."""
    step = len(target) // MOST_SAMPLES + 1
    terms, target = images[:, ::step].T.astype(float), target[::step].astype(float)
    lowest, say = np.where(np.arange(len(images)) < CURVES, 0, -np.inf), np.ones(len(target))
    for _ in range(4):
        square = np.asarray(np.linalg.qr(np.column_stack([terms, target]) * say[:, None], "r"))
        weights = lsq_linear(square[:, :-1], square[:, -1], (lowest, np.inf), "bvls").x
        errors = terms @ weights - target
        say = 1 / np.sqrt(1 + (errors / OUTLIER) ** 2)
    return weights


def _unstreaked(images: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """The sum of the first of `images` and the metal's that has the least total variation. It needs no segmentation."""
    terms = np.concatenate([images[:1], images[CURVES:]])
    steps = np.hstack([np.diff(terms, axis=axis + 1)[:, np.delete(whole, 0, axis)] for axis in range(3)])
    steps = steps[:, :: steps.shape[1] // (3 * MOST_SAMPLES) + 1].astype(float)
    weights, floor = np.eye(len(terms))[0], np.median(np.abs(steps[0])) + 1e-12
    for _ in range(15):
        weighted = steps[1:] / np.hypot(weights @ steps, floor)
        weights[1:] = np.linalg.lstsq(weighted @ steps[1:].T, -weighted @ steps[0])[0]
    return np.tensordot(np.float32(weights), terms, 1)


def flattened(scan: Scan, box: Grid, backend: Backend) -> Scan:
    """The scan with its beam hardening corrected, for a part within `box`. The material keeps its mean attenuation."""
    plugin = create_plugin("reconstructor", "fdk")
    try:
        cut_at_sides = plugin.needs_surroundings(scan)
    except CtsdkError:  # no circle
        plugin, cut_at_sides = create_plugin("reconstructor", "art").variant("linear"), True
    box = _around_material(_Coarse(scan, box, FIRST_VOXELS, plugin, backend), box)
    coarse = _Coarse(scan, box, VOXELS, plugin, backend)
    p, whole = coarse.values, coarse.whole_voxels(cut_at_sides)
    volume = plain = coarse.volume(p)
    level, metal_level = _levels(coarse, plain, whole)
    terms, metal, m = _Terms(float(np.quantile(p, 0.999))), None, None
    if metal_level:
        m = coarse.operator.forward(metal := _fractions(plain, level, metal_level))
        terms, whole = replace(terms, metal_top=float(m.max())), whole & ~_near(metal > 0, 2)
    images = np.array([coarse.volume(term) for term in track(terms(p, m), "Fitting the beam hardening")])
    if metal_level:  # a dark streak between metals would be segmented as air
        volume = _unstreaked(images, whole) * terms.top

    for _ in range(ROUNDS):
        body = np.maximum(_fractions(volume, 0, level), 0 if metal is None else _near(metal > 0, 1))
        inner = next((core for n in (2, 1) if (core := whole & ~_near(body < 0.5, n)).sum() > FEWEST_VOXELS), None)
        if inner is None:
            raise _refusal()
        used = inner | (whole & ~_near(body > 0.5, 2))
        weights = _fitted(images[:, used], coarse.volume(coarse.operator.forward(body))[used])
        volume = np.tensordot(np.float32(weights), images, 1)
        level = float(np.median(volume[inner]))
    weights *= plain[inner].mean() / volume[inner].mean()
    if m is not None:
        # The fit gave the metal the light material's level. It gets its own back, by the least use of m.
        change = terms.combined(weights, p, m) - terms.combined(weights[:CURVES], p, None)
        weights[CURVES] -= terms.metal_top * np.vdot(change, m) / np.vdot(m, m)
    operator = backend(coarse.grid, scan.part_views)

    def read(view: int) -> tuple[np.ndarray, np.ndarray]:
        values, statistical = scan.read(view)
        through = None if metal is None else operator[view].forward(metal)[0]
        corrected, step = terms.combined(weights, values, through), 0.01 * terms.top
        slopes = (terms.combined(weights, values + step, through) - corrected) / step
        return corrected, statistical / slopes.clip(0.5) ** 2

    notes = scan.metadata | {
        "hardening_corrected_for": "a light material with metal" if metal_level else "one material"
    }
    return derived_scan(scan, read, materials=(), metadata=notes)
