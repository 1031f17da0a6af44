"""How well `import` and `--hardening auto` get over a real rig's faults, on random parts made without ctsdk.

    python benchmarks/calibration.py [FIRST SEED] [CYLINDER FOLDER]

The methods were developed on seeds below 3,000. With the measured cylinder's folder, it also draws its picture.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import ctsdk

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import turntable

PICTURE = Path(__file__).parents[1] / "docs/images/printed-cylinder.jpg"
ARCS = {"100 views, a whole turn": (turntable.WHOLE_TURN, 40), "100 views over 210 degrees": (np.arange(100) * 2.1, 20)}


def refused(images: np.ndarray, flags: dict) -> bool:
    try:
        ctsdk.import_scan(images, "circle", **flags)
    except ctsdk.CtsdkError as error:
        return "on their side" in str(error)
    return False


def mixes(first: int) -> None:
    for name, (degrees, count) in ARCS.items():
        rows = []
        for seed in range(first, first + count):
            mix = turntable.mix(seed, degrees)
            scan = ctsdk.import_scan(mix.readings, "circle", **mix.flags)
            kept = (turntable.contrasts(scan, mix.pores) / turntable.contrasts(mix.clean_scan(), mix.pores)).min()
            sense = ("reversed" in mix.faults) == ("step_reversed" in scan.metadata)
            error, sideways = (
                turntable.axis_error(scan.views, mix.views),
                refused(mix.readings.swapaxes(1, 2), mix.flags),
            )
            rows.append((error, kept, sense, sideways))
            if error > 0.3 or kept < 0.85 or not sideways:
                print(f"  seed {seed}: {np.round(rows[-1], 2)} {mix.faults} {scan.metadata}")
        errors, kept, senses, sideways = np.transpose(rows)
        print(
            f"{name}, {count} scans: axis within 0.3 pixels {np.sum(errors <= 0.3)} (worst {errors.max():.2f}), "
            f"85% of contrast {np.sum(kept >= 0.85)} (worst {kept.min():.0%}), sense right {senses.sum():.0f}, "
            f"found on their side {sideways.sum():.0f}"
        )


def hardening(first: int) -> None:
    for pins, name in enumerate(["cupping of aluminium", "error between steel pins"]):
        errors = []
        for seed in range(first, first + 8):
            images, *places = turntable.hardened(seed, pins)
            scan = ctsdk.import_scan(images, "circle", **turntable.flags(turntable.WHOLE_TURN))
            volumes = ctsdk.reconstruct(scan, "fdk"), ctsdk.reconstruct(scan, hardening="auto")
            errors.append([abs(turntable.ratio(volume, *places) - 1) for volume in volumes])
        before, after = np.transpose(errors)
        print(f"{name}, 8 parts: {before.min():.0%} to {before.max():.0%} before, at most {after.max():.1%} after")


def cylinder(folder: str) -> None:
    scans = {
        "Turned and centred only": {"rotate": 270, "as_given": True, "center_of_rotation": "auto"},
        "Calibrated": {},
    }
    figure = Figure(figsize=(9, 8.4), layout="constrained")
    for column, (name, flags) in zip(figure.subplots(2, 2).T, scans.items(), strict=True):
        scan = ctsdk.import_scan(folder, "circle", **turntable.CYLINDER, **flags)
        print(name, "rings and infill:", turntable.rings_and_infill(scan), scan.metadata)
        values = ctsdk.reconstruct(scan, "fdk", shape=(16, 240, 240), voxel_size=0.25, center=(0, 0, -24)).data
        for axes, slices in zip(column, (2, 16), strict=True):
            axes.imshow(values[:slices].mean(axis=0), cmap="gray", vmin=-0.005, vmax=0.03)
            axes.set(title=f"{name}: {slices / 4:g} mm thick", xticks=[], yticks=[])
    figure.savefig(PICTURE, dpi=80)


def main(first: str = "3000", folder: str | None = None) -> None:
    warnings.simplefilter("ignore", ctsdk.CtsdkWarning)
    mixes(int(first))
    hardening(int(first))
    if folder:
        cylinder(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
