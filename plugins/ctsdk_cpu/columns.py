"""FDK's back projection of upright views, in which each line of voxels along one axis lands on one detector column.

Along such a line the weights are constant and the row grows evenly, so a vector of voxels is picked from two runs of
pixels. That is faster than the way through virtual detectors, and interpolates only once.
"""

import numpy as np
from numpy import float32, int32

from ctsdk_cpu.simd import (
    LANES,
    below,
    floor,
    inner_kernel,
    kernel,
    load,
    maximum,
    pick,
    prefetch,
    ramp,
    store,
    transpose,
)

RUN, LINES = 128, 8  # a tile has RUN voxels along the axis, LINES across and LANES along x; it stays in the cache
WIDEST_STEP = 1.99  # pixels from voxel to voxel, for which two vectors still hold all that one needs
LEANING = 1e-3  # pixels by which a line may miss its column


def upright_axis(shape: tuple[int, ...], landings: np.ndarray) -> int | None:
    """The volume's axis, z or y, that lies along the detector's columns in all views."""
    corners = np.array([(z, y, x, 1) for z in (0, shape[0]) for y in (0, shape[1]) for x in (0, shape[2])])
    _, cols, depths = np.moveaxis(landings @ corners.T, 1, 0)
    if not (nearest := depths.min()) > 0:
        return None
    for axis in 0, 1:
        rising, across, deeper = landings[:, :, axis].T / nearest
        off = shape[axis] * (np.abs(across) + np.abs(deeper) * np.abs(cols / depths).max())
        if off.max() < LEANING and np.abs(rising).max() < WIDEST_STEP and (rising * rising[0] > 0).all():
            return axis
    return None


@kernel
def turn(images: np.ndarray, columns: np.ndarray, flipped: bool) -> None:
    """Copy (view, row, col) to (view, col, row), and the last column once more."""
    count, rows, cols = images.shape
    pitch, whole_rows, whole_cols = columns.shape[2], rows // LANES * LANES, cols // LANES * LANES
    step = -cols if flipped else cols
    for view in range(count):
        image, out, first = images[view].reshape(-1), columns[view], (rows - 1) * cols * flipped
        for col in range(0, whole_cols, LANES):
            for row in range(0, whole_rows, LANES):
                transpose(image, first + row * step + col, step, out, col * pitch + row, pitch)
        for col in range(cols):
            for row in range(whole_rows if col < whole_cols else 0, rows):
                out[col, row] = image[first + row * step + col]
            for row in range(rows, pitch):
                out[col, row] = 0
        for row in range(pitch):
            out[cols, row] = out[cols - 1, row]


@inner_kernel
def _add_alike(
    columns: np.ndarray, column: int, row: float32, step: float32, near: float, far: float, tile: np.ndarray,
    first: int, count: int,
) -> None:  # fmt: skip
    """Where pixels are about as far apart as voxels, three shifted runs hold all. Below AVX-512, picking is slow."""
    drift, stride, pitch = step - float32(1), step * float32(LANES), columns.shape[1]
    lowest = min(drift * float32(LANES - 1), float32(0))
    offsets, row = ramp() * drift - (lowest + float32(1)), row + lowest
    for at in range(first, first + count, LANES):
        base = int32(row)
        left, off = column + base, offsets + (row - float32(base))
        prefetch(columns, left + columns.size)
        before = near * load(columns, left) + far * load(columns, left + pitch)
        here = near * load(columns, left + 1) + far * load(columns, left + pitch + 1)
        after = near * load(columns, left + 2) + far * load(columns, left + pitch + 2)
        ahead = maximum(off, 0.0)
        store(tile, at, load(tile, at) + here + ahead * (after - here) + (ahead - off) * (before - here))
        row += stride


@inner_kernel
def _add_view(columns: np.ndarray, rows: int, places: np.ndarray, count: int, tile: np.ndarray) -> None:
    """Add `count` voxels of each line of a tile. `places` are from `_locate`."""
    pitch, last, lanes = columns.shape[1], float32(rows - 1), ramp()
    for line in range(LINES * LANES):
        row, step, near, far = places[0, line], places[1, line], places[2, line], places[3, line]
        if near + far == 0:
            continue
        column, offsets, stride = int32(places[4, line]) * pitch, lanes * step, step * float32(LANES)
        inside = row >= 0 and row + step * float32(count + LANES) <= last
        if inside and LANES < 16 and abs(step - float32(1)) * float32(LANES - 1) < 1 and row >= 1:
            _add_alike(columns, column, row, step, near, far, tile, line * RUN, count)
            continue
        for at in range(line * RUN, line * RUN + count, LANES):
            if inside:
                base = int32(row)
                position = offsets + (row - float32(base))
            else:
                base = int32(min(max(row, float32(0)), last))
                position = maximum(0.0, last - maximum(0.0, last - (offsets + row))) - float32(base)
            left, right = column + base, column + pitch + base
            prefetch(columns, left + columns.size)  # the next view needs nearly the same pixels
            low = near * load(columns, left) + far * load(columns, right)
            high = near * load(columns, left + LANES) + far * load(columns, right + LANES)
            whole = floor(position)
            value = pick(low, high, whole)
            value = value + (position - whole) * (pick(low, high, whole + 1.0) - value)
            if not inside:  # up to half a pixel beyond the outer pixels' centres, their values hold
                value = value * (below(offsets + row, last + 0.5) - below(offsets + row, -0.5))
            store(tile, at, load(tile, at) + value)
            row += stride


@inner_kernel
def _locate(landing: np.ndarray, start: int, y: int, x: int, cols: int, places: np.ndarray) -> None:
    """For each line of a tile: its first row, the step, the weights of two columns, and the first of those."""
    r = float32(landing[0, 0] * start + landing[0, 1] * y + landing[0, 2] * x + landing[0, 3])
    c = float32(landing[1, 1] * y + landing[1, 2] * x + landing[1, 3])
    d = float32(landing[2, 1] * y + landing[2, 2] * x + landing[2, 3])
    r_y, c_y, d_y = float32(landing[0, 1]), float32(landing[1, 1]), float32(landing[2, 1])
    r_x, c_x, d_x = float32(landing[0, 2]), float32(landing[1, 2]), float32(landing[2, 2])
    rising, last, zero, half = float32(landing[0, 0]), float32(cols - 1), float32(0), float32(0.5)
    for line in range(LINES * LANES):
        j, i = float32(int32(line // LANES)), float32(int32(line % LANES))
        scale = float32(1) / max(d + j * d_y + i * d_x, float32(1e-6))
        col = (c + j * c_y + i * c_x) * scale
        weight = scale * scale if (col >= -half) & (col <= last + half) else zero
        col = max(zero, min(col, last))
        first = np.floor(col)
        places[0, line], places[1, line] = (r + j * r_y + i * r_x) * scale, min(rising * scale, float32(WIDEST_STEP))
        places[2, line], places[3, line] = weight - weight * (col - first), weight * (col - first)
        places[4, line] = first


@kernel
def back_project(
    volume: np.ndarray, axis: int, columns: np.ndarray, rows: int, landings: np.ndarray, share: int, shares: int
) -> None:
    """Add the views to one share of the volume. `landings` have the upright axis first, and rising rows."""
    length, height, width = volume.shape[axis], volume.shape[1 - axis], volume.shape[2]
    along, across = (height * width, width) if axis == 0 else (width, length * width)
    tile, square = _aligned(LINES * LANES * RUN), _aligned(LANES * LANES)
    places, voxels, bands = np.empty((5, LINES * LANES), np.float32), volume.reshape(-1), -(-height // LINES)
    jobs = -(-length // RUN) * bands
    for job in range(jobs * share // shares, jobs * (share + 1) // shares):
        start, y = job // bands * RUN, job % bands * LINES
        count = min(RUN, length - start)
        for x in range(0, width, LANES):
            tile[:] = 0
            for view in range(len(columns)):
                _locate(landings[view], start, y, x, columns.shape[1] - 1, places)
                _add_view(columns[view], rows, places, count, tile)
            for k in range(0, count, LANES):
                for j in range(min(LINES, height - y)):
                    transpose(tile, j * LANES * RUN + k, RUN, square, 0, LANES)
                    for n in range(min(LANES, count - k)):
                        at = (start + k + n) * along + (y + j) * across + x
                        if x + LANES <= width:
                            store(voxels, at, load(voxels, at) + load(square, n * LANES))
                        else:
                            for i in range(width - x):
                                voxels[at + i] += square[n * LANES + i]


@kernel
def _aligned(size: int) -> np.ndarray:
    raw = np.empty(size + 16, np.float32)
    first = (16 - raw.ctypes.data // 4 % 16) % 16
    return raw[int(first) : int(first) + size]
