"""Twelve parts, and their scans through the tube and flat panel of tests/solids.py, which owe nothing to ctsdk.

Tune on the `TUNING` half only. A case's regions are drawn at random, once.
"""

import sys
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import ctsdk

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import castings
from castings import ALUMINIUM, COPPER, STEEL, TITANIUM, Casting
from solids import Rig, ball, box, cylinder, ellipsoid, energies, slab

SHAPE = (160, 160)
DISTANCE, MAGNIFICATION = 700, 3  # the source is so many pixels from the part, at the far end of its range
SPOT, BLUR, SCATTER, HAZE = 0.2, 0.8, 0.1, 32  # standard deviations in pixels, but for the scatter's amount
PANEL = {"blur": BLUR, "tails": 0.06, "flicker": 0.005, "gains": 0.001}
RIGS = castings.RIGS | {TITANIUM: Rig(200, (COPPER, 1), 80_000)}


def _casting(material, pixel, *body):
    return Casting(material, pixel, 4.5 * pixel, list(body), [], [])


def _upright(x, y, low, high, diameter):
    return cylinder((x, y, low), (x, y, high), diameter)


PARTS = castings.PARTS | {
    "lever": _casting(
        STEEL, 0.6, box((-30, -9, -6), (30, 9, 6)), _upright(-28, 0, -11, 11, 30), _upright(32, 3, -8, 8, 20),
        -_upright(-28, 0, -14, 14, 12), -_upright(32, 3, -11, 11, 8),
    ),
    "pump": _casting(
        ALUMINIUM, 1.0, _upright(0, 0, -24, 24, 100), cylinder((10, 30, 0), (62, 30, 0), 36),
        box((-50, -56, -28), (40, -38, 28)), -_upright(4, 3, -8, 30, 62), -cylinder((0, 28, 0), (70, 28, 0), 18),
    ),
    "stem": _casting(
        TITANIUM, 0.7, ellipsoid((0, 0, -8), (20, 34, 84)), cylinder((0, 2, 10), (3, 22, 34), 15),
        ball((3, 23, 35), 28), -cylinder((-20, -2, -2), (20, -2, -2), 6),
    ),
    "valve": _casting(
        STEEL, 0.5, box((-26, -17, -13), (26, 17, 13)), _upright(-8, 2, 10, 22, 20), -_upright(-8, 2, -2, 25, 9),
        -cylinder((-30, 2, 0), (30, 2, 0), 10), -slab((26, -17, 13), (1, -1, 1), 20, 60),
    ),
    "knuckle": _casting(
        ALUMINIUM, 1.0, cylinder((0, 0, -22), (0, 0, 22), 62), cylinder((10, 5, 0), (58, 28, 16), 26),
        cylinder((-10, 0, 0), (-48, 22, -24), 28), box((-14, -62, -12), (16, -20, 12)), -_upright(0, 0, -26, 26, 28),
    ),
    "clevis": _casting(
        TITANIUM, 0.6, box((-14, -18, -16), (34, 18, 16)), -box((4, -7, -20), (40, 7, 20)),
        cylinder((-42, 2, 1), (-10, 2, 1), 22), -cylinder((21, -22, 0), (21, 22, 0), 12),
    ),
}  # fmt: skip
# How many regions each has. With none it is the whole part.
TUNING = {"flange": 1, "shaft": 1, "housing": 2, "lever": 0, "pump": 1, "stem": 1}
HELD_OUT = {"bracket": 1, "conrod": 0, "manifold": 1, "valve": 1, "knuckle": 2, "clevis": 1}
HALVES = {"tuning": TUNING, "held-out": HELD_OUT, "both": TUNING | HELD_OUT}


def generator(*names):
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


@dataclass(frozen=True)
class Case:
    """`folder` keeps its voxels. `dose` scales the photons of its material's rig."""

    name: str
    folder: Path
    dose: float = 1

    @cached_property
    def casting(self):
        return PARTS[self.name]

    @cached_property
    def part(self):
        if not (path := self.folder / f"{self.name}.zarr").exists():
            shares, origin, voxel = self.casting.voxels
            random, pixel = generator("regions", self.name), self.casting.pixel
            sites = [self.casting.site(random, 4 * pixel) for _ in range(HALVES["both"][self.name])]
            grid, material = ctsdk.Grid.from_origin(shares.shape, voxel, origin), ctsdk.Material(*self.casting.material)
            regions = tuple(ctsdk.Ball.at(site, 14 * pixel) for site in sites)
            ctsdk.save(ctsdk.Part(shares[None], grid, (material,), regions=regions), path)
        return ctsdk.load(path)

    @cached_property
    def rig(self):
        rig = RIGS[self.casting.material]
        return replace(rig, photons=self.dose * rig.photons, **PANEL)

    def scanner(self, ranged=False):
        """The rig in ctsdk's terms. The pixels are those at which the whole part just fits."""
        rig, far = self.rig, DISTANCE * self.casting.pixel
        distances = {"source_to_isocenter": far, "source_to_detector": MAGNIFICATION * far, "detector_shape": SHAPE}
        pitch = ctsdk.Scanner(**distances).fitting_pixel_size(self.part.enclosure.radius + 1)
        return ctsdk.Scanner(
            **distances | ({"source_to_isocenter": (far / 2, far)} if ranged else {}), pixel_size=pitch,
            spectrum=tuple(zip(energies(rig.voltage), rig.spectrum(), strict=True)), photons=rig.photons,
            electronic_noise=rig.electronic, focal_spot=2.355 * SPOT * pitch,
            detector_blur=BLUR * pitch, detector_tail=rig.tails, detector_tail_width=10 * pitch, scatter=SCATTER,
            scatter_width=HAZE * pitch,
        )  # fmt: skip

    def plain_plans(self, k):
        """`uniform` and the circles, by name. The rig's own is left out where a principal axis is within 8 degrees."""
        task, axes = {"scanner": self.scanner(), "defect_size": self.casting.defect_size}, []
        for name, selection in ctsdk.plain_scans(ctsdk.make_task(self.part, **task), k).items():
            selector, _, axis = name.partition(" ")
            axes.append(np.array(selection.diagnostics.get("axis", (0, 0, 0))))
            if all(abs(axes[-1] @ other) < 0.99 for other in axes[:-1]):
                options = {"circle.axis": axis} if axis else None
                yield name, ctsdk.select(self.part, k, selector=selector, options=options, **task)

    def mounting(self, seed):
        """The 4 x 4 matrix by which the part is 0.5 mm and 1 degree off."""
        shift, axis = (each / np.linalg.norm(each) for each in generator("mounting", seed).normal(size=(2, 3)))
        matrix, center = np.eye(4), np.array(self.part.grid.center)
        matrix[:3, :3] = Rotation.from_rotvec(axis, degrees=True).as_matrix()
        matrix[:3, 3] = center + 0.5 * shift - matrix[:3, :3] @ center
        return matrix

    def scan(self, plan, seed, pores=()):
        """Of the misplaced part, with `pores`. The scan knows only the plan's geometry."""
        rig, random = self.rig, generator("noise", self.name, seed)
        views = plan.views.transformed(np.linalg.inv(self.mounting((self.name, seed))))
        body = [*self.casting.body, *(-ball(pore.center, 2 * pore.radius) for pore in pores)]
        beam = rig.primary(body, (self.casting.material,), views.vectors.reshape(-1, 4, 3), SHAPE)
        distances = np.linalg.norm(views.source - self.part.grid.center, axis=1)
        magnifications = np.linalg.norm(views.source - views.detector, axis=1) / distances
        for image, magnification in zip(beam, magnifications, strict=True):
            image[:] = ndimage.gaussian_filter(image, SPOT * (magnification - 1), mode="nearest")
            image += SCATTER * ndimage.gaussian_filter(-image * np.log(image), HAZE, mode="nearest")
        return ctsdk.import_scan(rig.readings(beam, random), plan, flat=rig.level, as_given=True)
