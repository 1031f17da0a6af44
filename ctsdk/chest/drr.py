"""From a chest CT to its radiographs."""

from functools import partial
from pathlib import Path

import numpy as np

from ctsdk._base.errors import warn
from ctsdk._base.paths import PathLike
from ctsdk.chest import projection
from ctsdk.chest.atlas import VIEWS
from ctsdk.chest.constants import VOXEL_SIZE
from ctsdk.chest.cube import shows_lungs, to_cube
from ctsdk.chest.images import WRITTEN, write_image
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
    transmission: bool = False,
    force: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The PA and lateral of a CT's 320 mm cube, 128² at 2.5 mm in [0, 1], written to the files given.

    They are ray sums, bone bright and each scaled to its own maximum. With `transmission` they are the
    fraction of the beam that passes, by Beer-Lambert. `ct` may be a folder with one DICOM series.
    """
    lossless = [extension for extension in WRITTEN if not extension.startswith(".jp")]
    for path in pa, lateral:
        claim(path, force, lossless if transmission else WRITTEN)
    volume, name = (ct, "The CT") if isinstance(ct, Volume) else (read_ct(Path(ct)), str(ct))
    cube = to_cube(volume, name=name)
    if not shows_lungs(cube):
        warn(f"{name} shows no lungs, or only their edge, so these are no chest radiographs.")
    front, side = ((projection.transmission if transmission else projection.radiograph)(cube, v) for v in VIEWS)
    write = partial(write_image, pixel_size=VOXEL_SIZE, transmission=transmission, notice=NOTICE)
    write_together({pa: partial(write, pixels=front), lateral: partial(write, pixels=side)}, force)
    return front, side
