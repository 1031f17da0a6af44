"""The proximal step of a penalty on total variation and size, whose weight differs from voxel to voxel."""

from typing import Any

import numpy as np

import ctsdk

RATE = np.float32(1 / 13)  # below one over the norm of the Laplacian, or the finest detail swings from call to call

_kernel: Any = ctsdk.jit(nogil=True, error_model="numpy", fastmath=True)


@_kernel
def shrink(values: np.ndarray, flows: np.ndarray, weights: np.ndarray, size: float, lowest: np.ndarray) -> None:
    """Move `values` towards the u ≥ `lowest` that minimises ½ |u - values|² + Σ weights (|∇u| + size |u|).

    `flows`, (3, z, y, x), are the dual of the gradient. They get one projected step (Chambolle 2004), and are kept from
    call to call, in which the values change little.
    """
    nz, ny, nx = values.shape
    smooth = np.empty_like(values)
    _less_divergence(values, flows, smooth)
    for z in range(nz):
        for y in range(ny):
            here, above, behind = smooth[z, y], smooth[min(z + 1, nz - 1), y], smooth[z, min(y + 1, ny - 1)]
            up, back, right, limit = flows[0, z, y], flows[1, z, y], flows[2, z, y], weights[z, y]
            for x in range(nx - 1):
                right[x] += RATE * (here[x + 1] - here[x])
            for x in range(nx):
                a = up[x] + RATE * (above[x] - here[x])
                b = back[x] + RATE * (behind[x] - here[x])
                c = right[x]
                scale = min(np.float32(1), limit[x] / (np.sqrt(a * a + b * b + c * c) + np.float32(1e-12)))
                up[x], back[x], right[x] = a * scale, b * scale, c * scale
    _less_divergence(values, flows, smooth)
    flat, found, limits, floor = values.ravel(), smooth.ravel(), weights.ravel(), lowest.ravel()
    for i in range(len(flat)):
        cut = np.float32(size) * limits[i]
        flat[i] = max(found[i] - min(max(found[i], -cut), cut), floor[i])


@_kernel
def _less_divergence(values: np.ndarray, flows: np.ndarray, out: np.ndarray) -> None:
    nz, ny, nx = values.shape
    for z in range(nz):
        for y in range(ny):
            line, given, up, back, right = out[z, y], values[z, y], flows[0, z, y], flows[1, z, y], flows[2, z, y]
            below, before = flows[0, max(z - 1, 0), y], flows[1, z, max(y - 1, 0)]
            has_below, has_before = np.float32(z > 0), np.float32(y > 0)
            for x in range(nx):
                line[x] = given[x] + up[x] + back[x] + right[x] - has_below * below[x] - has_before * before[x]
            for x in range(nx - 1):
                line[x + 1] -= right[x]
