"""`mbir` beside `tv` and `fdk`: 25 noisy views of 512² on a circle, projected by RTK, onto 256³.

python benchmarks/few_views.py VOLUME ... [--pores]

The rig and the noise are those of the R2-Gaussian benchmark (Zha et al., 2024). Each volume is stretched to fill the
grid. With --pores it gets 60 pores, and the table counts those that each method shows.
"""

import sys
import time
from pathlib import Path

import nibabel
import numpy as np
from scipy.ndimage import distance_transform_edt, zoom

import ctsdk

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rtk import Rtk

SIZE, VIEWS, PIXELS, PHOTONS, ELECTRONIC_NOISE = 256, 25, 512, 1e5, 10
GRID = ctsdk.Grid((SIZE,) * 3, 1.0)
CIRCLE = ctsdk.Trajectory.circle(
    np.arange(VIEWS) * 360 / VIEWS, source_to_isocenter=2.5 * SIZE, source_to_detector=3.5 * SIZE,
    pixel_size=2 * SIZE / PIXELS, detector_shape=(PIXELS, PIXELS),
)  # fmt: skip
METHODS, PORES = ("fdk", "tv", "mbir"), 60
SHOWN = 0.5  # of a pore's contrast: the usual threshold between material and air


def truth(path: str) -> np.ndarray:
    """From 0 to 1."""
    values = np.asarray(nibabel.load(path).dataobj, np.float32).T
    values = values.clip(-1000, 2000) + 1000 if values.min() < -500 else values.clip(0)
    values = zoom(values, SIZE / np.array(values.shape), order=3).clip(0)
    return np.ascontiguousarray(values / values.max())


def scanned(volume: np.ndarray) -> tuple[ctsdk.Scan, float]:
    """The scan, and the factor on the volume with which the largest line integral is 1."""
    integrals, rng = Rtk(GRID, CIRCLE).forward(volume), np.random.default_rng(0)
    counts = rng.poisson(PHOTONS * np.exp(-integrals / integrals.max())) + rng.normal(0, ELECTRONIC_NOISE, CIRCLE.shape)
    return ctsdk.Scan(-np.log(counts / PHOTONS).astype(np.float32), CIRCLE, grid=GRID), 1 / float(integrals.max())


def plant_pores(volume: np.ndarray) -> list[tuple[tuple[slice, ...], np.ndarray, float]]:
    """Pores of 2 to 8 voxels, within material. Of each: its box, its core, and the value that was there."""
    rng, pores = np.random.default_rng(1), []
    depth = distance_transform_edt(np.pad(volume > 0.6 * (volume**2).sum() / volume.sum(), 1))[1:-1, 1:-1, 1:-1]
    for radius in np.geomspace(4, 1, PORES):
        spots = np.argwhere(depth[6:-6, 6:-6, 6:-6] > radius + 2) + 6
        if len(spots):
            spot = rng.choice(spots)
            box = tuple(slice(at - 6, at + 7) for at in spot)
            distance = np.linalg.norm(np.indices((13,) * 3) - 6, axis=0)
            pores.append((box, core := distance <= radius / 2, float(volume[box][core].mean())))
            volume[box] *= (distance - radius + 0.5).clip(0, 1)
            depth[*(slice(max(at - 13, 0), at + 14) for at in spot)] = 0
    return pores


def row(path: str, with_pores: bool) -> list[str]:
    volume = truth(path)
    pores = plant_pores(volume) if with_pores else []
    (scan, scale), cells, shown = scanned(volume), [], {}
    for method in METHODS:
        started = time.perf_counter()
        result = ctsdk.reconstruct(scan, method).data / scale
        cells.append(
            f"{-10 * np.log10(np.square(result - volume).mean()):.2f} dB, {time.perf_counter() - started:.0f} s"
        )
        shown[method] = np.array([1 - result[box][core].mean() / value for box, core, value in pores]) > SHOWN
    if pores:
        hidden = np.count_nonzero(shown["tv"] & ~shown["mbir"])
        cells.append(f"{len(pores)}: tv shows {shown['tv'].sum()}, mbir {shown['mbir'].sum()}, and hides {hidden}")
    return [Path(path).name.split(".")[0], *cells]


if __name__ == "__main__":
    paths = [argument for argument in sys.argv[1:] if argument != "--pores"]
    header = ["Volume", *METHODS, *["Pores"] * ("--pores" in sys.argv)]
    print("|", " | ".join(header), "|\n|" + "---|" * len(header))
    for path in paths:
        print("|", " | ".join(row(path, "--pores" in sys.argv)), "|", flush=True)
