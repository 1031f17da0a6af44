"""New patients from old ones: random changes of shape and tissue."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional as F

import ctsdk
from ctsdk_xray2ct.density import DENSEST, WATER

SIZE = ctsdk.chest.SIZE
_STEP = 4  # voxels between the nodes at which a warp is computed
_NODES = SIZE // _STEP + 1


@dataclass(frozen=True)
class Patient:
    """A scan with a margin around its cube, and the landmarks that warps need, in voxels of `hu`."""

    hu: np.ndarray  # int16
    body: np.ndarray  # a mask of the lungs' slices, at half the resolution
    scanned: tuple[int, int]  # first and last slice
    lungs_centre: np.ndarray
    lungs_radius: np.ndarray

    @classmethod
    def from_hu(cls, hu: np.ndarray, sharpened: bool = False) -> "Patient":
        """A `sharpened` one is about as sharp after a warp's interpolation as the scan was before it."""
        areas = (hu > -500).sum((1, 2))
        # The outermost slices are often partly air.
        first, last = np.flatnonzero(areas > 0.1 * areas.max())[[0, -1]] + [1, -1]
        lungs = np.argwhere(ctsdk.chest.lung_mask(hu))
        low, high = np.percentile(lungs if len(lungs) else [[0] * 3, hu.shape], [0.5, 99.5], axis=0)
        body = ctsdk.chest.body_mask(hu)
        body[: int(low[0])] = body[int(high[0]) :] = False
        for axis in range(3 if sharpened else 0):
            hu = ndimage.convolve1d(hu, [-0.15, 1.3, -0.15], axis).clip(*ctsdk.chest.HU_RANGE)
        return cls(
            hu.astype(np.int16), body[::2, ::2, ::2].copy(), (first, last), (low + high) / 2, (high - low) / 2 + 1
        )


def _smooth_noise(rng: np.random.Generator, channels: int, cells: int) -> np.ndarray:
    """Random fields on the nodes with about `cells` bumps along an axis, and a deviation near 1."""
    spline = ndimage.zoom(np.eye(cells), (_NODES / cells, 1), order=3, mode="nearest")
    noise = rng.standard_normal((channels, cells, cells, cells))
    for _ in range(3):
        noise = np.moveaxis(noise @ spline.T, -1, 1)
    return noise


def _shifting(by: float) -> np.ndarray:
    """The matrix that reads a row of nodes `by` nodes further on, going on straight beyond its ends."""
    position = np.arange(_NODES) + by
    below = np.floor(position).astype(int).clip(0, _NODES - 2)
    weight = (position - below)[:, None]
    return (1 - weight) * np.eye(_NODES)[below] + weight * np.eye(_NODES)[below + 1]


def _sources(patient: Patient, rng: np.random.Generator, loose: bool, single: bool) -> np.ndarray:
    """For every node of the new cube, where in the scan it comes from: (3, nodes, nodes, nodes)."""
    nodes = np.indices((_NODES,) * 3) * _STEP - (SIZE - 1) / 2
    zoom = np.exp(rng.normal(0, 0.05) + rng.uniform(-0.12, 0.12, 3))
    matrix = np.diag(zoom) + rng.normal(0, 0.025, (3, 3)) * (1 - np.eye(3))
    twist = rng.normal(0, 0.05)
    matrix[1, 2] += twist
    matrix[2, 1] -= twist
    if loose:  # radiographs are taken standing, at full inspiration
        matrix[0] *= rng.uniform(0.85, 1)
    source = np.tensordot(matrix, nodes, 1) + (len(patient.hu) - 1) / 2
    source += rng.uniform(0.8, 2.8) * _smooth_noise(rng, 3, 4) + rng.uniform(0, 1) * _smooth_noise(rng, 3, 8)

    centre, radius = (v.reshape(3, 1, 1, 1) for v in (patient.lungs_centre, patient.lungs_radius))
    offset = source - centre
    outward = ((offset[1:] / radius[1:]) ** 2 * np.abs(offset[1:] / radius[1:])).sum(0) ** (1 / 3) + 1e-6
    # Beyond the ribs, fat and muscle get thicker or thinner.
    thinning = np.exp(rng.normal(0, 0.3) + 0.3 * _smooth_noise(rng, 1, 4)[0])
    source[1:] += offset[1:] * np.maximum(1 - 1.15 / outward, 0) * (thinning - 1)
    # Within them, the heart and the diaphragm move while the ribs and the spine stay.
    inside = np.clip(1.6 * (1 - outward**2), 0, 1) * np.clip(1.2 - 2.5 * offset[1] / radius[1], 0, 1)
    source += inside * _smooth_noise(rng, 3, 6) * np.reshape((3.5, 2.2, 2.2), (3, 1, 1, 1))
    if single:  # one view cannot show what was done in depth, and would answer all of it with blur
        source[1] = (source[1] + nodes[1] * zoom[2] + (len(patient.hu) - 1) / 2) / 2
    # The cube is centred on the body again. With one view, that is all there is to say how deep things lie.
    inside = patient.body[tuple((source / 2).round().astype(int).clip(0, len(patient.body) - 1))]
    shift = nodes[:, inside].sum(1) / max(inside.sum(), 1) * (0, 1, 1)
    shift += rng.normal(0, (7, 4.5, 4.5) if loose else (3, 1.5, 1.5)) * (1, not single, 1)
    for axis, by in enumerate(shift / _STEP):
        source = np.moveaxis(np.moveaxis(source, axis + 1, -1) @ _shifting(by).T, -1, axis + 1)
    offset = source - centre
    # Above the scan's end the last slice is repeated, narrowing like a neck.
    source[1:] += offset[1:] * np.clip((source[0] - patient.scanned[1]) / 14, 0, 1.5) * loose
    return source.astype(np.float32)


def _tissues(rng: np.random.Generator) -> np.ndarray:
    """The new density for each value of HU + 1024: lungs, fat, blood and bone all vary between people."""
    old = np.array([0, 0.05, 0.2, 0.9, 1.06, 1.25, DENSEST])
    lung, bone = np.exp(rng.normal(0, (0.25, 0.18)))
    new = [0, 0.05 * lung, 0.2 * lung, 0.9 + rng.normal(0, 0.01), 1.06, 1.06 + 0.19 * bone, 1.06 + 1.4 * bone]
    return np.interp(np.arange(DENSEST * WATER + 2) / WATER, old, new).clip(max=DENSEST).astype(np.float32)


@ctsdk.jit(fastmath=True, nogil=True)
def _resample(hu: np.ndarray, rows: np.ndarray, tissues: np.ndarray, first: int, last: int) -> np.ndarray:
    """Trilinear interpolation; `rows` is (z, y, node along x, 3). Five times as fast as torch's on a CPU."""
    out = np.empty((rows.shape[0], SIZE, SIZE), np.float32)
    edge = np.float32(len(hu) - 1.001)
    zero, one = np.float32(0), np.float32(1)
    for z in range(rows.shape[0]):
        for y in range(SIZE):
            row = rows[z, y]
            for x in range(SIZE):
                n, t = x // _STEP, np.float32(x % _STEP / _STEP)
                a = min(max(row[n, 0] + t * (row[n + 1, 0] - row[n, 0]), np.float32(first)), np.float32(last))
                b = min(max(row[n, 1] + t * (row[n + 1, 1] - row[n, 1]), zero), edge)
                c = min(max(row[n, 2] + t * (row[n + 1, 2] - row[n, 2]), zero), edge)
                i, j, k = np.uint32(a), np.uint32(b), np.uint32(c)
                a, b, c = a - np.float32(i), b - np.float32(j), c - np.float32(k)
                value = zero
                for di, wa in ((i, one - a), (np.uint32(i + 1), a)):
                    for dj, wb in ((j, one - b), (np.uint32(j + 1), b)):
                        near, far = np.float32(hu[di, dj, k]), np.float32(hu[di, dj, np.uint32(k + 1)])
                        value += wa * wb * (near + c * (far - near))
                out[z, y, x] = tissues[np.uint32(max(value + np.float32(WATER + 0.5), zero))]
    return out


def warp(patient: Patient, rng: np.random.Generator, *, loose: bool, single: bool, mirrored: bool) -> np.ndarray:
    """A random relative of the patient, as densities in the cube.

    A `loose` one is framed like a real radiograph: off centre, and filling the cube from top to bottom.
    A `single` one will be shown without its lateral.
    """
    source = _sources(patient, rng, loose, single)
    if mirrored:
        source = source[..., ::-1].copy()
    rows = F.interpolate(
        torch.from_numpy(source).permute(3, 0, 1, 2).flatten(0, 1)[None].contiguous(memory_format=torch.channels_last),
        size=(SIZE + 1, SIZE + 1),
        mode="bilinear",
        align_corners=True,
    )[0].permute(1, 2, 0)
    rows_array = rows.unflatten(-1, (_NODES, 3)).contiguous().numpy()[:SIZE]
    density = _resample(patient.hu, rows_array, _tissues(rng), *patient.scanned)
    if not loose:
        # A scan ends in flat planes, wherever the warp took its ends.
        height = np.median(source[0, :, 8:-8, 8:-8], axis=(1, 2)).clip(1, len(patient.hu) - 2)
        height = np.interp(np.arange(SIZE), np.arange(_NODES) * _STEP, height)
        slack = rng.uniform(-4, 4, 2)
        density[(height < patient.scanned[0] + slack[0]) | (height > patient.scanned[1] + slack[1])] = 0
    return density
