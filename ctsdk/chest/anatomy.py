"""Masks of the body and the lungs, for chests in HU at 2.5 mm."""

import numpy as np
from scipy import ndimage

from ctsdk.chest.constants import VOXEL_SIZE

LUNG_THRESHOLD = -500.0
_LEAST_REGION_ML = 50
_IN_SLICE = ndimage.generate_binary_structure(2, 1)[None]


def _largest(mask: np.ndarray) -> np.ndarray:
    labels, count = ndimage.label(mask)
    return labels == 1 + np.bincount(labels.ravel())[1:].argmax() if count else mask


def spanned(mask: np.ndarray) -> np.ndarray:
    """Each row filled from its first true pixel to its last."""
    return np.maximum.accumulate(mask, 1) & np.maximum.accumulate(mask[:, ::-1], 1)[:, ::-1]


def _fill_slices(mask: np.ndarray) -> np.ndarray:
    """Fill holes slice by slice: in 3D the lungs are no holes, as the trachea joins them to the room."""
    padded = np.pad(~mask, ((0, 0), (1, 1), (1, 1)), constant_values=True)
    for side in (0, -1):  # where the array's side cuts through a wide chest, it stands in for the chest wall
        padded[:, 1:-1, side] = ~spanned(mask[:, :, side])
    labels, _ = ndimage.label(padded, np.pad(_IN_SLICE, ((1, 1), (0, 0), (0, 0))))
    return ((labels != labels[:, :1, :1]) & (labels != labels[:, -1:, :1]))[:, 1:-1, 1:-1]


def body_mask(hu: np.ndarray) -> np.ndarray:
    """Segment the patient with their lungs, without couch, clothes or cables.

    Args:
        hu: A (z, y, x) CT in HU, on voxels of 2.5 mm.

    Returns:
        A boolean mask of the same shape.

    >>> hu = np.full((64, 64, 64), -1000.0)
    >>> hu[:, 8:56, 2:62] = 40  # a body
    >>> hu[8:56, 16:48, 10:28] = hu[8:56, 16:48, 36:54] = -850  # its lungs
    >>> ctsdk.chest.body_mask(hu)[32, 32, [0, 5, 20]].tolist()  # air, chest wall and lung
    [False, True, True]
    """
    tissue = hu > LUNG_THRESHOLD
    # A couch is a thin shell, so it does not survive an erosion by 5 mm. The patient does.
    core = _largest(ndimage.binary_erosion(tissue, _IN_SLICE, iterations=2, border_value=1))
    return _fill_slices(ndimage.binary_dilation(core, iterations=3, mask=tissue))


def lung_mask(hu: np.ndarray) -> np.ndarray:
    """Segment the lungs: the large connected regions under -500 HU inside the body.

    Args:
        hu: A (z, y, x) CT in HU, on voxels of 2.5 mm and without a couch.

    Returns:
        A boolean mask of the same shape.

    >>> hu = np.full((64, 64, 64), -1000.0)
    >>> hu[:, 8:56, 2:62] = 40  # a body
    >>> hu[8:56, 16:48, 10:28] = hu[8:56, 16:48, 36:54] = -850  # its lungs
    >>> np.array_equal(ctsdk.chest.lung_mask(hu), hu == -850)
    True
    """
    air = hu < LUNG_THRESHOLD
    labels, _ = ndimage.label(air & _fill_slices(~air))
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return (sizes >= max(0.1 * sizes.max(), _LEAST_REGION_ML * 1000 / VOXEL_SIZE**3))[labels]


def lung_levels(lungs: np.ndarray) -> slice:
    """The slices from the lungs' bases to their apices. The trachea is too thin to count."""
    area = lungs.sum(axis=(1, 2))
    levels = np.flatnonzero(area >= 0.04 * area.max())
    return slice(levels[0], levels[-1] + 1)
