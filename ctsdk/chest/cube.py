"""The cube in which every chest is trained on, generated and scored.

Arrays are (z, y, x) in LPS: z grows to the head, y to the back and x to the patient's left.
"""

import numpy as np
from scipy import ndimage

from ctsdk._base.errors import CtsdkError
from ctsdk.chest.anatomy import body_mask, lung_levels, lung_mask
from ctsdk.chest.constants import AIR, HU_RANGE, SIZE, VOXEL_SIZE
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid

# Less lung than this, or a shorter piece of it, is an abdomen or a neck that shows a lung's edge.
LEAST_LUNG_ML = 500
LEAST_LUNG_HEIGHT_MM = 100
SCAN_EXTENT_MM = (20, 2500)


def resample(volume: Volume) -> np.ndarray:
    """A scan in HU on 2.5 mm voxels."""
    z, y, x = map(_coarsening, volume.grid.shape, VOXEL_SIZE / np.array(volume.grid.voxel_size), strict=True)
    # Scanners pad beyond their field of view with values such as -3024, which must not bleed inward.
    slices = np.array([y @ np.fmax(image, AIR, dtype=np.float32) @ x.T for image in volume.data])
    return np.tensordot(z, slices, 1)


def _coarsening(count: int, ratio: float) -> np.ndarray:
    """(new, old): the weights that take a row of `count` voxels to voxels `ratio` times as long."""
    places = (ratio * np.arange(int((count - 1) / ratio + 1e-3) + 1)).clip(max=count - 1)
    weights = (1 - np.abs(places[:, None] - np.arange(count))).clip(0)
    if ratio > 1.2:  # widen each voxel to the variance of a 2.5 mm box
        weights = ndimage.gaussian_filter1d(weights, np.sqrt((ratio**2 - 1) / 12))
    return weights.astype(np.float32)


def crop(hu: np.ndarray, centre: np.ndarray, size: int) -> np.ndarray:
    """The `size`³ voxels around an index, without interpolation; air beyond the array."""
    start = np.round(centre - (size - 1) / 2).astype(int)
    low, high = np.maximum(start, 0), np.minimum(start + size, hu.shape)
    out = np.full((size,) * 3, AIR, np.float32)
    out[tuple(map(slice, low - start, high - start, strict=True))] = hu[tuple(map(slice, low, high, strict=True))]
    return out


def shows_lungs(hu: np.ndarray) -> bool:
    """Whether a volume without a couch is a chest, rather than a head or an abdomen."""
    lungs = lung_mask(hu)
    levels = lung_levels(lungs)
    tall = (levels.stop - levels.start) * VOXEL_SIZE >= LEAST_LUNG_HEIGHT_MM
    return bool(tall and lungs.sum() * VOXEL_SIZE**3 >= LEAST_LUNG_ML * 1000)


def to_cube(volume: Volume, margin: int = 0, name: str = "The CT") -> np.ndarray:
    """Resample a chest CT to the cube of 128³ voxels of 2.5 mm in which chests are trained on and scored.

    The couch is removed, and the cube is centred on the body's axis at the lungs' mid-height.
    A volume that has the cube's size already, such as a generated one, keeps its centre.

    Args:
        volume: A CT in HU, with its true voxel size.
        margin: Voxels to add on every side.
        name: What to call the CT in an error.

    Returns:
        The (z, y, x) values in HU.

    >>> hu = np.full((64, 64, 64), -1000.0)
    >>> hu[:, 8:56, 2:62] = 40  # a body
    >>> hu[8:56, 16:48, 10:28] = hu[8:56, 16:48, 36:54] = -850  # its lungs
    >>> ctsdk.chest.to_cube(ctsdk.Volume(hu, ctsdk.Grid(hu.shape, 2.5), "HU")).shape
    (128, 128, 128)
    """
    extent = volume.grid.extent
    if not volume.placed or extent.min() < SCAN_EXTENT_MM[0] or extent.max() > SCAN_EXTENT_MM[1]:
        raise CtsdkError(f"{name} lacks a patient's size in mm. Export it as NIfTI with its true voxel size.")
    if volume.unit not in ("HU", None) or not np.nanmin(volume.data) < -800:
        raise CtsdkError(f"{name} holds no air at -1000, so it is not in HU. Export it in Hounsfield units.")
    hu = np.clip(resample(volume), *HU_RANGE)
    body = body_mask(hu)
    if not body.any():
        raise CtsdkError(f"{name} shows no body, only air. Give a CT of the chest in Hounsfield units.")
    # The skin's partial-volume voxels lie just outside the mask.
    hu[~ndimage.binary_dilation(body)] = AIR
    if volume.grid.matches(Grid((SIZE,) * 3, VOXEL_SIZE, volume.grid.center)):
        return np.pad(hu, margin, constant_values=AIR)
    levels = lung_levels(lung_mask(hu))
    _, y, x = ndimage.center_of_mass(body[levels])
    return crop(hu, np.array([(levels.start + levels.stop - 1) / 2, y, x]), SIZE + 2 * margin)
