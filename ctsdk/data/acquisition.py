"""What a geometry file says about a scan."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.scanner import Scanner


@dataclass(frozen=True, eq=False)
class Acquisition:
    """`views` are in the rig's frame, one for each image. The rest is what the file may say besides.

    `images` are the files that it lists, in the order of the views. `flat` and `dark` are images, or one level
    for all pixels. The flags of `ctsdk import` go before all of these.
    """

    views: Trajectory
    scanner: Scanner | None = None
    part_pose: np.ndarray | None = field(default=None, repr=False)
    images: tuple[Path, ...] = field(default=(), repr=False)
    flat: Path | float | None = None
    dark: Path | float | None = None
    line_integrals: bool = False
