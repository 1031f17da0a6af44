"""The cases of `ranking.py`: parts that no training saw, each as a scan and as the model behind it."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt

import ctsdk

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import castings
from castings import ACETAL, COPPER, MAGNIFICATION, SHAPE, STEEL, TITANIUM, Casting
from solids import Rig, ball, box, cylinder, fractions, slab

PARTS = castings.PARTS | {
    "die": Casting(
        STEEL, 0.7, 3, [box((-30, -20, -14), (30, 20, 14)), -box((-18, -9, 2), (10, 9, 20))], [],
        [-cylinder((22, y, -20), (22, y, 20), 7) for y in (-11, 11)],
    ),
    "elbow": Casting(
        TITANIUM, 0.4, 1.6,
        [cylinder((-20, -8, 0), (8, -8, 0), 16), cylinder((8, -8, 0), (8, 20, 0), 16), ball((8, -8, 0), 16)],
        [cylinder((-21, -8, 0), (-17, -8, 0), 24)],
        [-cylinder((-25, -8, 0), (8, -8, 0), 11), -cylinder((8, -8, 0), (8, 25, 0), 11), -ball((8, -8, 0), 11)],
    ),
    "plug": Casting(
        ACETAL, 0.35, 1.5, [box((-14, -9, -10), (14, 9, 8)), -box((-11, -6, 2), (11, 6, 12))],
        [cylinder((x, 0, -15), (x, 0, 7), 2.5).of(1) for x in (-8, 0, 8)], [],
    ),
    "heat-sink": Casting(
        COPPER, 0.35, 1.5, [box((-16, -14, -9), (16, 14, 9))], [],
        [-slab((x, 0, 26), (1, 0, 0), 3.5, 62) for x in (-12, -6, 0, 6, 12)],
    ),
}  # fmt: skip
VIEWS = 400
TUNING = (*castings.TUNING, "die", "elbow")
RIGS = castings.RIGS | {TITANIUM: Rig(180, (COPPER, 1), 60_000), COPPER: Rig(280, (COPPER, 2), 100_000)}
PANEL = {"spot": 0.4, "blur": 0.8, "tails": 0.08, "scatter": 0.2, "flicker": 0.005, "gains": 0.002}
# By file: its unit, material, kV and the pore's diameter.
MESHES = {
    "featuretype_inches.3mf": (None, "Al", 225, 3),
    "fandisk.obj": ("cm", "steel", 300, 1.5),
    "plate_holes_mm.stl": (None, "PEEK", 120, 8),
}


def regions(part: ctsdk.Part) -> dict[str, list[ctsdk.Ball]]:
    """A small one at the deepest point, a larger one that reaches out of the surface, and none, for the whole part."""
    depths, radius = distance_transform_edt(part.fractions[0] > 0.5), part.enclosure.radius
    deepest = part.grid.point(np.array(np.unravel_index(depths.argmax(), depths.shape)))
    shallow = part.grid.point(np.random.default_rng(0).choice(np.argwhere(depths == 2)))
    return {"deep": [ctsdk.Ball.at(deepest, radius / 10)], "shallow": [ctsdk.Ball.at(shallow, radius / 4)], "whole": []}


def traced(name: str, output: Path) -> tuple[ctsdk.Part, ctsdk.Scanner]:
    """Writes a scan that was made without ctsdk and states no scanner. The model and the scanner are for its d²."""
    casting = PARTS[name]
    rig, materials = replace(RIGS[casting.material], **PANEL), (casting.material, STEEL)
    vectors = castings._views(np.random.default_rng(0), "sphere", VIEWS, casting.pixel)
    views = ctsdk.Trajectory.from_vectors(vectors.reshape(-1, 12), SHAPE)
    primary = rig.primary(casting.body, materials, vectors, SHAPE)
    readings = rig.readings(primary, np.random.default_rng(1))
    ctsdk.import_scan(readings, views, flat=rig.level, output=output, force=True)

    shares, origin, voxel = casting.voxels
    layers = [shares]
    if inserts := [solid for solid in casting.body if solid.material == 1]:
        layers += [fractions(inserts, origin, shares.shape, voxel)]
        layers[0] = (shares - layers[1]).clip(0)
    grid = ctsdk.Grid.from_origin(shares.shape, float(voxel), origin)
    part = ctsdk.Part(np.stack(layers), grid, tuple(ctsdk.Material(*one) for one in materials[: len(layers)]))

    pitch, ((sheet, _), mm) = MAGNIFICATION * casting.pixel, rig.filter
    scanner = ctsdk.Scanner(
        voltage=rig.voltage, filters={sheet: mm}, photons=rig.photons, electronic_noise=rig.electronic,
        focal_spot=2.355 * rig.spot * pitch / (MAGNIFICATION - 1), detector_blur=rig.blur * pitch,
        detector_tail=rig.tails, detector_tail_width=10 * pitch, scatter=1, scatter_width=SHAPE[0] / 5 * pitch,
    )  # fmt: skip
    # The tracer states scatter as the median behind the part, and ctsdk for each unit of the line integral.
    spread, direct = scanner.spread(views, (0, 0, 0))[0], primary[::10]
    behind = direct < 1 - 0.3 * (1 - np.quantile(direct, 0.02))
    ratio = np.median((spread.haze(direct) / direct)[behind])
    return part, scanner.changed(scatter=float(rig.scatter / ratio))


def simulated(name: str, meshes: Path, output: Path) -> tuple[ctsdk.Part, ctsdk.Scanner]:
    """The same for a CAD mesh, through ctsdk's model of a flat panel."""
    units, material, voltage, _ = MESHES[name]
    part = ctsdk.import_part(meshes / name, material, units=units)
    part, radius = part.coarsened(part.enclosure.radius / 100), part.enclosure.radius
    pitch = 4.2 * radius / 200
    scanner = ctsdk.Scanner(
        source_to_isocenter=6 * radius, source_to_detector=12 * radius, detector_shape=(200, 200), pixel_size=pitch,
        voltage=voltage, focal_spot=pitch, detector_blur=0.7 * pitch, scatter=0.1, scatter_width=40 * pitch,
    )  # fmt: skip
    views = scanner.changed(isocenter=tuple(part.grid.center)).views(ctsdk.fibonacci_sphere(VIEWS))
    ctsdk.simulate(part, ctsdk.Plan(views, np.arange(VIEWS), scanner), output=output, force=True)
    return part, scanner


def case(name: str, meshes: Path, folder: Path) -> tuple[Path, ctsdk.Part, dict]:
    """The scan's file, the model, and the settings that give the model the scan's task. They are kept in `folder`."""
    scan, model, rig = (folder / f"{name}.{suffix}" for suffix in ("scan.zarr", "part.zarr", "json"))
    if not rig.exists():
        part, scanner = traced(name, scan) if name in PARTS else simulated(name, meshes, scan)
        ctsdk.save(part, model, force=True)
        rig.write_text(scanner.tabulated().model_dump_json())
    settings = {
        "scanner": ctsdk.Scanner.model_validate_json(rig.read_text()),
        "candidates": ctsdk.load(scan).views,
        "defect_size": PARTS[name].defect_size if name in PARTS else MESHES[name][3],
    }
    return scan, ctsdk.load(model), settings
