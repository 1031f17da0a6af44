"""From a chest CT to its radiographs."""

from functools import partial
from pathlib import Path

import numpy as np

from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import PathLike
from ctsdk.chest import projection
from ctsdk.chest.constants import AIR, VOXEL_SIZE
from ctsdk.chest.cube import shows_lungs, to_cube
from ctsdk.chest.detailed import detailed_ray_sums
from ctsdk.chest.images import WRITTEN, write_image
from ctsdk.chest.projection import VIEWS, WATER_ATTENUATION
from ctsdk.chest.sources import read_ct
from ctsdk.data.volume import Volume
from ctsdk.io.guard import claim, guarded
from ctsdk.io.outputs import write_together

NOTICE = "Synthetic, not for diagnosis: a radiograph simulated from a CT."


@guarded()
def drr(
    ct: PathLike | Volume,
    pa: PathLike | None = None,
    lateral: PathLike | None = None,
    *,
    pixel_size: float = VOXEL_SIZE,
    transmission: bool = False,
    force: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate the PA and lateral radiographs of a chest CT, with parallel rays through its 320 mm cube.

        ray sum      = Σ (HU + 1024), scaled to the image's maximum
        transmission = exp(-∫ μ dl),  with μ = 0.0193 / mm · (HU + 1024) / 1024

    Args:
        ct: A CT in HU: a volume, its file, or a folder with one DICOM series.
        pa: A file to write the PA to.
        lateral: A file to write the lateral to.
        pixel_size: In mm, from 0.1 to 10. Other sizes than 2.5 come from the CT's own voxels, without aliasing.
        transmission: Give the fraction of the beam that passes, and not the ray sums, in which bone is bright.
        force: Whether to replace an output that exists.

    Returns:
        The PA and the lateral, each 320 mm square, or 128 x 128 pixels by default, with values in [0, 1].

    >>> hu = np.full((64, 64, 64), -1000.0)
    >>> hu[:, 8:56, 2:62] = 40  # a body
    >>> hu[8:56, 16:48, 10:28] = hu[8:56, 16:48, 36:54] = -850  # its lungs
    >>> pa, lateral = ctsdk.drr(ctsdk.Volume(hu, ctsdk.Grid(hu.shape, 2.5), "HU"))
    >>> pa.shape, float(pa.max())
    ((128, 128), 1.0)
    """
    if not 0.1 <= pixel_size <= 10:
        raise CtsdkError(f"`pixel_size` must be from 0.1 to 10 mm, not {pixel_size}.")
    lossless = [extension for extension in WRITTEN if not extension.startswith(".jp")]
    for path in pa, lateral:
        claim(path, force, lossless if transmission else WRITTEN)
    volume, name = (ct, "The CT") if isinstance(ct, Volume) else (read_ct(Path(ct)), str(ct))
    cube = to_cube(volume, name=name)
    if not shows_lungs(cube):
        warn(f"{name} shows no lungs, or only their edge, so these are no chest radiographs.")
    if pixel_size == VOXEL_SIZE:  # to the bit as the generators were trained
        front, side = ((projection.transmission if transmission else projection.radiograph)(cube, v) for v in VIEWS)
    else:
        integrals = (sums * (WATER_ATTENUATION / -AIR) for sums in detailed_ray_sums(volume, pixel_size))
        front, side = (np.exp(-each) if transmission else each / each.max() for each in integrals)
    write = partial(write_image, pixel_size=pixel_size, transmission=transmission, notice=NOTICE)
    write_together({pa: partial(write, pixels=front), lateral: partial(write, pixels=side)}, force)
    return front, side
