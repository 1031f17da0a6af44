"""Circular scans of random parts, with a real rig's faults, and how well ctsdk gets over them.

The scans are made by `solids`, without ctsdk. Lengths are in mm, and a pixel is 0.5 mm wide at the axis.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import ctsdk
import solids
from solids import ball, box, cylinder, ellipsoid

SHAPE, LEVEL = (88, 80), 40_000
ALUMINIUM, PLASTIC, STEEL = ("Al", 2.7), ("C5H8O2", 1.19), ("Fe", 7.85)
RIG = solids.Rig(150, (("Cu", 8.96), 0.7), 30_000, LEVEL, blur=0.4)
WHOLE_TURN = np.arange(100) * 3.6


def views(degrees, distance=140, slide=0.0, move=0.0, roll=0.0):
    """(view, 4, 3). The detector is slid and rolled, and the beam moved past the axis; both lengths are in pixels."""
    u, v = Rotation.from_euler("y", roll, degrees=True).apply([[1, 0, 0], [0, 0, -1]])
    rig = [[move / 2, -distance, 0], [move / 2 + slide, distance, 0], u, v]
    turns = Rotation.from_euler("z", np.reshape(degrees, (-1, 1)), degrees=True)
    return np.stack([turns.apply(vector) for vector in rig], axis=1)


def flags(degrees, distance=140):
    return {
        "source_to_isocenter": distance,
        "source_to_detector": 2 * distance,
        "pixel_size": 1,
        "angles": degrees,
        "flat": LEVEL,
    }


def readings(body, poses, rig=RIG, materials=(ALUMINIUM,), shape=SHAPE, seed=0):
    return rig.readings(rig.primary(body, materials, poses, shape), np.random.default_rng(seed))


def random_part(random):
    """A body that stays within the detector's width, and its three pores."""
    x, y = random.uniform(-2.5, 2.5, 2)
    turn = Rotation.from_rotvec(random.normal(0, 1, 3) * (0.12, 0.12, 1)).as_matrix()
    height = random.choice([34, 38, 90])
    body = [
        [
            replace(
                box((x - 9, y - 7, -height / 2), (x + 9, y + 7, height / 2)), axes=turn if height < 50 else np.eye(3)
            )
        ],
        [cylinder((x, y, -height / 2), (x, y, height / 2), 25)],
        [cylinder((x, y, -height / 2), (x, y, height / 2), 27), -cylinder((x + 1, y, -60), (x + 1, y, 60), 9)],
        [ellipsoid((x, y, 0), (22, 27, 42), turn[2])],
        [cylinder((x, -y, -18), (-x, y, 18), 16), cylinder((x, y, -4), (x, y, 3), 28)],
    ][random.integers(5)]
    pores = []
    for z in -12, 0, 12:
        places = np.column_stack([random.uniform(-11, 11, (200, 2)), z + random.uniform(-1, 1, 200)])
        pores.append(places[solids.inside(body, places[:, None] + 1.6 * solids.CORNERS).all(axis=1)][0])
    return [*body, *(-ball(pore, 1.8) for pore in pores)], pores


def contrasts(scan, pores):
    """Of each pore, against the material around it."""
    found = []
    for pore in pores:
        grid = ctsdk.Grid((11, 11, 11), 0.4, pore)
        values = (
            ctsdk.create_plugin("reconstructor", "fdk").reconstruct(scan, ctsdk.projector(grid, scan.views)).numpy()
        )
        radius = np.sqrt(sum((axis - at) ** 2 for axis, at in zip(grid.coordinates(), pore, strict=True)))
        found.append(1 - values[radius < 0.5].mean() / np.median(values[radius < 2.4]))
    return np.array(found)


def axis_error(found, true):
    """The pixels between two geometries' axes, at the detector's top or bottom."""

    def ends(poses):
        (row, column), (other_row, other_column) = poses[0].project([(0, 0, -5), (0, 0, 5)])[0][0]
        return column + (np.array([0, poses.detector_shape[0] - 1]) - row) * (other_column - column) / (other_row - row)

    return float(
        np.abs(ends(found) - ends(ctsdk.Trajectory.from_vectors(true.reshape(-1, 12), found.detector_shape))).max()
    )


@dataclass
class Mix:
    """A scan with some of the `faults`, the flags of its faultless geometry, and the same scan without them."""

    readings: np.ndarray
    flags: dict
    clean: np.ndarray
    views: np.ndarray
    pores: list
    faults: dict

    def clean_scan(self):
        poses = ctsdk.Trajectory.from_vectors(self.views.reshape(-1, 12), SHAPE)
        return ctsdk.import_scan(self.clean, poses, flat=LEVEL, as_given=True)


def mix(seed, degrees=WHOLE_TURN, share=0.5):
    """Each fault is there with the probability `share`."""
    random = np.random.default_rng(seed)
    (body, pores), distance = random_part(random), random.choice([110, 160, 300])
    faults = {
        str(random.choice(["slide", "move"])): random.uniform(-5, 5), "roll": random.uniform(-2.5, 2.5),
        "reversed": True, "gains": random.uniform(0.003, 0.015), "sinking": random.uniform(0.03, 0.25),
        "flicker": random.uniform(0.003, 0.02),
    }  # fmt: skip
    faults = {name: value for name, value in faults.items() if random.random() < share}
    geometric = {name: faults[name] for name in ("slide", "move", "roll") if name in faults}
    true = views(-degrees if "reversed" in faults else degrees, distance, **geometric)
    primary = RIG.primary(body, [ALUMINIUM], true, SHAPE)
    faulty = replace(RIG, gains=faults.get("gains", 0), flicker=faults.get("flicker", 0))
    clean, images = (rig.readings(primary, np.random.default_rng(seed)) for rig in (RIG, faulty))
    images *= np.linspace(1, 1 - faults.get("sinking", 0), len(degrees), dtype=np.float32)[:, None, None]
    return Mix(images, flags(degrees, distance), clean, true, pores, faults)


ROD = cylinder((0, 0, -60), (0, 0, 60), 26)
BLOCK = [box((-9, -6, -15), (11, 8, 14)), -ball((4, 2, 5), 2)]
# Without a fault, but easily taken for one: a body and its angles.
CLEAN = {
    "a wire on the axis": ([cylinder((0, 0, -60), (0, 0, 60), 0.6)], WHOLE_TURN),
    "a thin tube": ([ROD, -ROD.grown(-0.4 * np.array([1, 1, -1]))], WHOLE_TURN),
    "a pore on the axis": ([ROD, -ball((0, 0, 3), 1.2)], WHOLE_TURN),
    "shrinkage on the axis": ([ROD, -cylinder((0, 0, -8), (0, 0, 6), 0.6)], WHOLE_TURN),
    "a concentric crack": (
        [ROD, -cylinder((0, 0, -7), (0, 0, 7), 12.5), cylinder((0, 0, -8), (0, 0, 8), 12)],
        WHOLE_TURN,
    ),
    "a truncated part": ([box((-35, -24, -15), (30, 28, 60)), -ball((4, 2, 5), 2)], WHOLE_TURN),
    "a tilted disc": ([cylinder((-0.3, 0, -1.5), (0.3, 0, 1.5), 32)], WHOLE_TURN),
    "25 views": (BLOCK, np.arange(25) * 14.4),
    "a limited angle": (BLOCK, np.arange(60) * 1.5),
    "half a turn": (BLOCK, np.arange(90) * 2.0),
}


def hardened(seed, pins):
    """A part at a low voltage: aluminium, or plastic with two steel `pins`. Also its middle and its rim."""
    random = np.random.default_rng(seed)
    middle, angle, radius = np.append(random.uniform(-2, 2, 2), 0), random.uniform(0, np.pi), random.uniform(13, 15)
    along, across, up = np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    height = random.choice([14, 60])
    body = [cylinder(middle - height * up, middle + height * up, 2 * radius)]
    if seed % 2:
        radius *= 0.8
        body = [solids.Solid(middle, np.array([along, across, up]), np.array([radius, radius, height]), 0)]
    if pins:
        apart, width = random.uniform(0.5, 0.6) * radius, random.uniform(3, 4.5)
        body += [
            cylinder(at - 12 * up, at + 12 * up, width).of(1) for at in (middle + apart * along, middle - apart * along)
        ]
    rig = replace(RIG, voltage=int(random.choice([100, 130] if pins else [70, 100])), filter=(("Cu", 8.96), 0.2 * pins))
    images = readings(body, views(WHOLE_TURN), rig, (PLASTIC, STEEL) if pins else (ALUMINIUM,), seed=seed)
    return images, middle, middle + (radius - 3) * across


def ratio(volume, here, there):
    """Of the means within 1.5 mm of two places."""
    axes = volume.grid.coordinates()
    first, second = (
        volume.data[sum((a - b) ** 2 for a, b in zip(axes, at, strict=True)) < 1.5**2].mean() for at in (here, there)
    )
    return float(first / second)


CYLINDER = {"source_to_isocenter": 308.7, "source_to_detector": 457.7, "pixel_size": 0.37026, "angle_step": 3}


def rings_and_infill(scan, height=-14):
    """Of the measured printed cylinder, within 22 mm of the axis in 32 slices by fdk.

    Rings are the RMS of each slice's means over circles, less their running median. The infill's sharpness is the
    highest peak in the spectrum of the slices' mean, among periods under 2.5 mm.
    """
    grid = ctsdk.Grid((32, 181, 181), 0.25, (0, 0, height))
    values = ctsdk.create_plugin("reconstructor", "fdk").reconstruct(scan, ctsdk.projector(grid, scan.views)).numpy()
    radius = np.rint(np.hypot(*(np.indices(grid.shape[1:]) - 90))).astype(int)
    means = np.array([ndimage.mean(image, radius, np.arange(2, 90)) for image in values])
    spectrum = np.abs(np.fft.fft2((values.mean(axis=0) - values.mean()) * np.cos(np.pi * radius.clip(0, 90) / 180)))
    fine = np.hypot(*np.meshgrid(*[np.fft.fftfreq(181)] * 2)) > 0.1
    return float((means - ndimage.median_filter(means, (1, 15))).std()), float(spectrum[fine].max())
