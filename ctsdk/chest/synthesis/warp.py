"""New patients from old ones: random changes of shape and tissue."""

from dataclasses import dataclass

import numpy as np

from ctsdk._base.compiling import jit
from ctsdk.chest.constants import AIR, HU_RANGE, SIZE, VOXEL_SIZE
from ctsdk.chest.synthesis.labels import Labelled
from ctsdk.chest.synthesis.noise import smooth_noise

WATER = -AIR
DENSEST = HU_RANGE[1] / WATER + 1
_STEP = 4  # voxels between the nodes at which a warp is computed
_HEART = np.reshape((-0.25, -0.35, 0.12), (3, 1, 1, 1))  # from the lungs' centre, in their radii


@dataclass(frozen=True)
class Pose:
    """How a relative is shown, and on what cube."""

    standing: bool = False  # as on a film: at full inspiration, off centre, and filling the cube from top to bottom
    single: bool = False  # it will be shown without its lateral
    mirrored: bool = False
    sharpened: bool = False
    pulled: float = 0.0  # voxels by which a missing lung draws the mediastinum to the patient's left
    size: int = SIZE
    voxel_size: float = VOXEL_SIZE


def _reading(places: np.ndarray, nodes: int) -> np.ndarray:
    """The matrix that reads a row of nodes at `places`, going on straight beyond its ends."""
    below = np.floor(places).astype(int).clip(0, nodes - 2)
    weight = (places - below)[:, None]
    return ((1 - weight) * np.eye(nodes)[below] + weight * np.eye(nodes)[below + 1]).astype(np.float32)


def _linear_part(rng: np.random.Generator, pose: Pose) -> np.ndarray:
    zoom = np.exp(rng.normal(0, 0.05) + rng.uniform(-0.12, 0.12, 3))
    matrix = np.diag(zoom) + rng.normal(0, 0.025, (3, 3)) * (1 - np.eye(3))
    twist, lean = rng.normal(0, (0.05, 0.1 * (pose.standing and not pose.single)))
    matrix += [[0, -lean / 2, 0], [lean, 0, twist], [0, -twist, 0]]
    if pose.standing:
        matrix[0] *= rng.uniform(0.82, 1.02)
    return matrix


def _sources(scan: Labelled, rng: np.random.Generator, pose: Pose) -> np.ndarray:
    """For every node of the new cube, where in the scan it comes from: (3, nodes, nodes, nodes)."""
    count, scale, middle = pose.size // _STEP + 1, pose.voxel_size / VOXEL_SIZE, (len(scan.hu) - 1) / 2
    nodes = (np.indices((count,) * 3) * _STEP - (pose.size - 1) / 2) * scale

    def noise(cells: int, channels: int = 3) -> np.ndarray:
        return np.array([smooth_noise(rng, (count,) * 3, cells) for _ in range(channels)])

    matrix = _linear_part(rng, pose)
    source = np.tensordot(matrix, nodes, 1) + middle
    source += rng.uniform(0.8, 2.8) * noise(4) + rng.uniform(0, 1) * noise(8)

    centre, radius = (v.reshape(3, 1, 1, 1) for v in (scan.lungs_centre, scan.lungs_radius))
    offset = source - centre
    outward = ((offset[1:] / radius[1:]) ** 2 * np.abs(offset[1:] / radius[1:])).sum(0) ** (1 / 3) + 1e-6
    # Beyond the ribs, fat and muscle get thicker or thinner.
    thinning = np.exp(rng.normal(0, 0.3) + 0.3 * noise(4, 1)[0])
    source[1:] += offset[1:] * np.maximum(1 - 1.15 / outward, 0) * (thinning - 1)
    # Within them, the heart and the diaphragm move while the ribs and the spine stay.
    inside = np.clip(1.6 * (1 - outward**2), 0, 1) * np.clip(1.2 - 2.5 * offset[1] / radius[1], 0, 1)
    source += inside * noise(6) * np.reshape((3.5, 2.2, 2.2), (3, 1, 1, 1))
    source[2] -= inside * pose.pulled
    # The heart grows or shrinks.
    from_heart = offset - _HEART * radius
    near = np.exp(-np.square(from_heart / radius / 0.6).sum(0) / 2)
    source[1:] -= inside * near * from_heart[1:] * rng.normal(0, 0.25 if pose.standing else 0.1)
    if pose.single:  # one view cannot show what was done in depth, and would answer all of it with blur
        source[1] = (source[1] + nodes[1] * matrix[2, 2] + middle) / 2
    # The cube is centred on the body again. With one view, that is all there is to say how deep things lie.
    inside = scan.body[tuple((source / 2).round().astype(int).clip(0, len(scan.body) - 1))]
    shift = nodes[:, inside].sum(1) / max(inside.sum(), 1) * (0, 1, 1)
    shift += rng.normal(0, (6, 4.5, 4.5) if pose.standing else (3, 1.5, 1.5)) * (1, not pose.single, 1)
    for by in shift / _STEP / scale:
        source = np.tensordot(source, _reading(np.arange(count) + by, count), (1, 1))
    # Above the scan's end the last slice is repeated, narrowing like a neck.
    source[1:] += (source - centre)[1:] * np.clip((source[0] - scan.scanned[1]) / 14, 0, 1.5) * pose.standing
    return source.astype(np.float32)


def _tissues(rng: np.random.Generator) -> np.ndarray:
    """The new density for each value of HU + 1024: lungs, fat, blood and bone all vary between people."""
    old = np.array([0, 0.05, 0.2, 0.9, 1.06, 1.25, DENSEST])
    lung, bone = np.exp(rng.normal(0, (0.25, 0.18)))
    new = [0, 0.05 * lung, 0.2 * lung, 0.9 + rng.normal(0, 0.01), 1.06, 1.06 + 0.19 * bone, 1.06 + 1.4 * bone]
    return np.interp(np.arange(DENSEST * WATER + 2) / WATER, old, new).clip(max=DENSEST).astype(np.float32)


@jit(fastmath=True, nogil=True)
def _resample(
    hu: np.ndarray, labels: np.ndarray, rows: np.ndarray, tissues: np.ndarray, first: int, last: int
) -> tuple[np.ndarray, np.ndarray]:
    """Trilinear values and nearest labels; `rows` is (z, y, node along x, 3). Five times as fast as torch's."""
    size = len(rows)
    out, out_labels = np.empty((size, size, size), np.float32), np.empty((size, size, size), np.uint8)
    edge = np.float32(len(hu) - 1.001)
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    for z in range(size):
        for y in range(size):
            row = rows[z, y]
            for x in range(size):
                n, t = x // _STEP, np.float32(x % _STEP / _STEP)
                a = min(max(row[n, 0] + t * (row[n + 1, 0] - row[n, 0]), np.float32(first)), np.float32(last))
                b = min(max(row[n, 1] + t * (row[n + 1, 1] - row[n, 1]), zero), edge)
                c = min(max(row[n, 2] + t * (row[n + 1, 2] - row[n, 2]), zero), edge)
                out_labels[z, y, x] = labels[np.uint32(a + half), np.uint32(b + half), np.uint32(c + half)]
                i, j, k = np.uint32(a), np.uint32(b), np.uint32(c)
                a, b, c = a - np.float32(i), b - np.float32(j), c - np.float32(k)
                value = zero
                for di, wa in ((i, one - a), (np.uint32(i + 1), a)):
                    for dj, wb in ((j, one - b), (np.uint32(j + 1), b)):
                        near, far = np.float32(hu[di, dj, k]), np.float32(hu[di, dj, np.uint32(k + 1)])
                        value += wa * wb * (near + c * (far - near))
                out[z, y, x] = tissues[np.uint32(max(value + np.float32(WATER + 0.5), zero))]
    return out, out_labels


def warp(scan: Labelled, rng: np.random.Generator, pose: Pose) -> tuple[np.ndarray, np.ndarray]:
    """A random relative of the patient: its densities, 0 for air and 1 for water, and its labels."""
    source = _sources(scan, rng, pose)
    if pose.mirrored:
        source = source[..., ::-1]
    count = source.shape[1]
    between = _reading(np.arange(pose.size) / _STEP, count)
    rows = between @ np.tensordot(between, np.moveaxis(source, 0, -1), 1).reshape(pose.size, count, -1)
    rows = rows.reshape(pose.size, pose.size, count, 3)
    density, labels = _resample(
        scan.sharpened if pose.sharpened else scan.hu, scan.labels, rows, _tissues(rng), *scan.scanned
    )
    if not pose.standing:
        # A scan ends in flat planes, wherever the warp took its ends.
        height = between @ np.median(source[0, :, 8:-8, 8:-8], axis=(1, 2)).clip(1, len(scan.hu) - 2)
        slack = rng.uniform(-4, 4, 2)
        beyond = (height < scan.scanned[0] + slack[0]) | (height > scan.scanned[1] + slack[1])
        density[beyond] = labels[beyond] = 0
    return density, labels
