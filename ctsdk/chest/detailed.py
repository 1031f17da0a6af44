"""Ray sums of a chest at any pixel size, from the CT's own voxels."""

import numpy as np
from PIL import Image
from scipy import ndimage

from ctsdk.chest.anatomy import body_mask, lung_levels, lung_mask
from ctsdk.chest.constants import AIR, HU_RANGE, SIZE, VOXEL_SIZE
from ctsdk.chest.cube import resample
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid


def detailed_ray_sums(volume: Volume, pixel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """The PA and the lateral ∫ (HU + 1024) dl in mm, of the field that `to_cube` keeps and without the couch."""
    grid, (body, cube) = volume.grid, _body_and_cube(volume)
    axes = zip(grid.shape, grid.voxel_size, body.shape, strict=True)
    z, y, x = (np.round(np.arange(count) * size / VOXEL_SIZE).astype(int).clip(max=n - 1) for count, size, n in axes)
    low, high = grid.index(cube.bounds) + 0.5
    # The mm of each voxel that lie inside the cube, along the rays.
    deep, wide = (
        np.diff(np.arange(grid.shape[axis] + 1).clip(low[axis], high[axis])) * grid.voxel_size[axis] for axis in (1, 2)
    )
    front, side = np.empty(grid.shape[::2], np.float32), np.empty(grid.shape[:2], np.float32)
    for level, image in enumerate(volume.data):
        values = (np.fmin(np.fmax(image, AIR, dtype=np.float32), HU_RANGE[1]) - AIR) * body[z[level]][y][:, x]
        front[level], side[level] = deep @ values, values @ wide
    count = round(SIZE * VOXEL_SIZE / pixel_size)
    middle, half = (low + high) / 2, count * pixel_size / 2 / np.array(grid.voxel_size)
    pa, lateral = (_pixels(sums, middle[on], half[on], count) for sums, on in ((front, [0, 2]), (side, [0, 1])))
    return pa, lateral


def _body_and_cube(volume: Volume) -> tuple[np.ndarray, Grid]:
    """The mask on 2.5 mm voxels, and where the cube lies."""
    hu = np.clip(resample(volume), *HU_RANGE)
    body, cube = body_mask(hu), Grid((SIZE,) * 3, VOXEL_SIZE, volume.grid.center)
    kept = ndimage.binary_dilation(body)
    if not volume.grid.matches(cube):
        levels = lung_levels(lung_mask(np.where(kept, hu, AIR)))
        centre = np.array([(levels.start + levels.stop - 1) / 2, *ndimage.center_of_mass(body[levels])[1:]])
        first = np.round(centre - (SIZE - 1) / 2)
        cube = Grid.from_origin(cube.shape, VOXEL_SIZE, volume.grid.origin + VOXEL_SIZE * first[::-1])
    return kept, cube


def _pixels(sums: np.ndarray, middle: np.ndarray, half: np.ndarray, count: int) -> np.ndarray:
    """A window of `sums`, head up. Pillow widens its filter with the pixels, which removes what they cannot hold."""
    margin = int(max(*(half - middle), *(middle + half - sums.shape), 0) + 6 * half.max() / count) + 4
    padded = np.pad(sums, margin)
    for centre, reach in zip(middle + margin, half, strict=True):  # down the columns, then transposed
        # Enlarged by Lanczos, thick slices would ring.
        method = Image.Resampling.LANCZOS if 2 * reach > count else Image.Resampling.BILINEAR
        box = 0, centre - reach, padded.shape[1], centre + reach
        padded = np.asarray(Image.fromarray(padded).resize((padded.shape[1], count), method, box)).T
    return padded[::-1].clip(0)
