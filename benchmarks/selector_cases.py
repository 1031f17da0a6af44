"""The cases of the selectors' benchmark. `auto` was developed on the `tuning` half alone."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import ctsdk


def bolted_gear(_: Path) -> ctsdk.Part:
    """The heart gear with a steel bolt through each lobe, and a region beside one."""
    gear = ctsdk.phantom("heart-gear", 5)
    x, y, z = gear.grid.coordinates()
    outside = np.maximum(np.hypot(np.abs(x) - 26, y - 12) - 6.5, np.abs(z) - 40)
    steel = np.minimum(np.clip(0.5 - outside / gear.grid.voxel_size[0], 0, 1), 1 - gear.fractions[0])
    materials = (*gear.materials, ctsdk.Material.parse("steel"))
    return replace(gear, fractions=np.stack([gear.fractions[0], steel]).astype(np.float32), materials=materials)


def mesh(name: str, units: str | None, radius: float, towards: tuple[float, ...]) -> Callable[[Path], ctsdk.Part]:
    """An aluminium part, with a region about the solid point nearest to `towards`, a share of its bounding box."""

    def make(folder: Path) -> ctsdk.Part:
        from scipy.ndimage import minimum_filter

        part = ctsdk.import_part(folder / name, "Al", units=units)
        solid = part.grid.point(np.argwhere(minimum_filter(part.fractions[0], 9) > 0.99))
        center = solid[np.linalg.norm(solid - part.grid.bounds[0] - towards * part.grid.extent, axis=1).argmin()]
        return replace(part, regions=(ctsdk.Ball(*center.round(1).tolist(), radius),))

    return make


RESTRICTED = {"elevation": (-10, 45), "azimuth": (-120, 120), "blocked": ((90, 0, 25),)}

# Each case's half, its part, the diameter of its pore, and what its scanner changes.
CASES = {
    "heart-gear": ("tuning", lambda _: ctsdk.phantom("heart-gear", 0), 2, {}),
    "bolted-gear": ("tuning", bolted_gear, 2, {}),
    "plate": ("tuning", mesh("plate_holes_mm.stl", None, 15, (0.35, 0.6, 0.5)), 5, {}),
    "fandisk": ("tuning", mesh("fandisk.obj", "in", 4, (0.6, 0.4, 0.7)), 1.2, {}),
    "round-heart-gear": ("held out", lambda _: ctsdk.phantom("round-heart-gear", 1), 2, {}),
    "dent-gear": ("held out", lambda _: ctsdk.phantom("dent-gear", 1), 2, {}),
    "restricted-rig": ("held out", lambda _: ctsdk.phantom("dent-gear", 3), 2, RESTRICTED),
    "machined-block": ("held out", mesh("featuretype_inches.3mf", None, 7, (0.4, 0.35, 0.4)), 2, {}),
}
