"""How well `inspect` finds small pores in gears, against the paper's pipeline, and how long it takes.

    python benchmarks/inspection.py FOLDER [roc] [speed]

FOLDER keeps the plans and each finished group of scans, so a run can be continued.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage, signal, stats

import ctsdk
from ctsdk.geometry.sphere import unit
from ctsdk.physics.spectrum import Beam
from ctsdk.simulation.imperfections import Imperfections

SITES = {"heart-gear": 3, "round-heart-gear": 0, "dent-gear": 3}  # each gear's variant, which sets its region
FINE = 0.25  # mm, the voxels that are scanned; the models have 0.4
# The scans claim 225 kV behind 0.5 mm. A part with thick walls may just leave the detector.
REAL_TUBE = ctsdk.Scanner(voltage=200, filters={"Cu": 1.0}, allow_overflow=True).tabulated()
SMALL_RADIUS = 0.26  # mm; chosen, on other scans, for the paper's pipeline to score 0.88 there
MOUNTINGS, SCANS = 3, 12  # per gear, and per mounting


@cache
def gear(name, voxel_size=0.4):
    return ctsdk.phantom(name, SITES[name], voxel_size=voxel_size).sound()


def planned(folder, name, selector, views, size=2.0):
    path = folder / f"{name}.{selector}{views}-{size:g}.zarr"
    if path.exists():
        return ctsdk.load(path)
    return ctsdk.select(
        gear(name), views, selector=selector, goal="image", defect_size=size, predict=False, output=path
    )


def kept(path, compute, *arguments):
    if not path.exists():
        path.write_text(json.dumps(compute(*arguments)))
    return json.loads(path.read_text())


def misplacement(random):
    """The whole 1 mm, 2 degrees and 0.2%, in random directions."""
    shift, axis = unit(random.normal(size=(2, 3)))
    return {"shift": tuple(shift), "turn": tuple(2 * axis), "scale": 1 + 0.002 * random.choice([-1, 1])}


def searched(part):
    """The voxel centres of the region that lie at least 1.6 mm deep: where pores are put."""
    region = part.regions[0]
    window = part.grid.window(ctsdk.Ball(*region.center, region.radius + 3).bounds)
    deep = ndimage.distance_transform_edt(part.fractions[0][window] > 0.5, part.grid.voxel_size) >= 1.8
    return part.grid[window].point(np.argwhere(deep & (region.distances(part.grid[window]) < 0)))


class Mounted:
    """The noise-free scan of a sound part in one mounting. Each exposure adds its own pore and its own noise."""

    def __init__(self, part, plan, **flaws):
        self.clean = ctsdk.simulate(part, plan, scanner=REAL_TUBE, noise=False, **flaws)
        self.plan, self.beam, real = plan, Beam(REAL_TUBE.beam_spectrum, part.materials), Imperfections(**flaws)
        center = np.array(part.grid.center)
        self.placed = lambda points: (
            (center + (points - center) * real.scale) @ real.mounting(part)[:3, :3].T + real.mounting(part)[:3, 3]
        )
        self.views = plan.views.subdivided(4)

    def exposed(self, random, pore=None, radius=0.0):
        """The pore's chords are exact, along 16 rays a pixel, so they owe nothing to a projector or its voxels."""
        values = self.clean.projections.copy()
        if pore is not None:
            center = self.placed(pore)
            corners = (self.views.project(center)[0][:, 0] // 4).astype(int) - 7
            for image, corner, frame, source in zip(values, corners, self.views.frames, self.views.source, strict=True):
                rays = unit(
                    np.stack([*np.indices((60, 60)) + 4 * corner[:, None, None], np.ones((60, 60))], -1) @ frame.T
                )
                chords = 2 * np.sqrt((radius**2 - (np.cross(center - source, rays) ** 2).sum(axis=-1)).clip(0))
                patch = image[corner[0] : corner[0] + 15, corner[1] : corner[1] + 15]
                paths = np.kron(self.beam.thickness(patch), np.ones((4, 4))) - chords
                patch[:] = -np.log(self.beam.transmission(paths[None]).reshape(15, 4, 15, 4).mean(axis=(1, 3)))
        measured = self.plan.scanner.detect(np.exp(-values), random)
        return replace(self.clean, projections=measured, scanner=self.plan.scanner, effective_energy=None, made_by={})


def paper_scores(scan, part, points, radius):
    """The highest response of a matched filter in 3 iterations of `art`, among `points`, in four variants.

    It is told where the region really lay, and the pore's size. Its surround is 1 or 3 mm wide, and the response is
    taken as it is or over its scatter in the region.
    """
    volume = ctsdk.reconstruct(scan, "art", iterations=3, voxel_size=0.4, shape=part.grid.shape)
    window = volume.grid.window([points.min(axis=0) - 6, points.max(axis=0) + 6])
    data, grid = volume.data[window], volume.grid[window]
    template = ctsdk.Ball(0, 0, 0, radius).coverage(ctsdk.Grid((9, 9, 9), 0.4))[1]
    matched = signal.fftconvolve(data, template / template.sum(), "same")
    inside = np.zeros(data.shape)
    inside[*np.round(grid.index(points)).astype(int).T] = 1
    inside, scores = ndimage.binary_closing(inside), []
    for surround in (1, 3):
        # The surround leaves out the air.
        weights = ndimage.gaussian_filter(1.0 * inside, surround / 0.4) + 1e-12
        response = (ndimage.gaussian_filter(data * inside, surround / 0.4) / weights - matched)[inside]
        scores += [response.max(), response.max() / stats.median_abs_deviation(response)]
    return [float(score) for score in scores]


def roc_group(folder, name, seed, selector, views):
    """Every second scan has a pore. Both pipelines get the same mountings and pores."""
    random, part, rows = np.random.default_rng(seed), gear(name), []
    flaws, points = misplacement(random), searched(part)
    mounted = Mounted(gear(name, FINE), planned(folder, name, selector, views, 2 * SMALL_RADIUS), **flaws)
    for index in range(SCANS):
        pore = random.choice(points) + random.uniform(-0.2, 0.2, 3) if index % 2 else None
        scan = mounted.exposed(np.random.default_rng([*seed, views, index]), pore, SMALL_RADIUS)
        if selector == "pulp":
            rows.append(paper_scores(scan, part, mounted.placed(points), SMALL_RADIUS))
        else:
            found = ctsdk.inspect(scan, part)
            listed = max((defect.score for defect in found.defects), default=0)
            rows.append([found.pore_score, listed, found.smallest_visible])
    return rows


def roc_scores(folder, selector, views):
    groups = [(name, [1, index, mounting]) for mounting in range(MOUNTINGS) for index, name in enumerate(SITES)]
    paths = [folder / f"roc-{selector}-{name}-{seed[-1]}.json" for name, seed in groups]
    pairs = zip(paths, groups, strict=True)
    return np.concatenate([kept(path, roc_group, folder, *group, selector, views) for path, group in pairs])


def auc(scores, pores):
    return stats.mannwhitneyu(scores[pores], scores[~pores]).statistic / (pores.sum() * (~pores).sum())


def roc(folder):
    paper, (peak, listed, visible) = roc_scores(folder, "pulp", 100), roc_scores(folder, "auto", 25).T
    gears, pores = np.tile(np.repeat(list(SITES), SCANS), MOUNTINGS), np.arange(len(paper)) % 2 == 1
    best = max(paper.T, key=lambda scores: auc(scores, pores))
    print(f"{len(paper)} scans, half with a pore of {2 * SMALL_RADIUS:g} mm. Areas under the ROC curve:")
    for label, scores in (("paper, best filter", best), ("inspect, pore score", peak), ("inspect, findings", listed)):
        each = ", ".join(f"{name} {auc(scores[gears == name], pores[gears == name]):.3f}" for name in SITES)
        print(f"  {label}: {auc(scores, pores):.3f} ({each})")
    draws = np.random.default_rng(0).integers(len(paper), size=(1000, len(paper)))
    gains = [auc(peak[draw], pores[draw]) - auc(best[draw], pores[draw]) for draw in draws]
    print("  paper, all filters:", [round(float(auc(scores, pores)), 3) for scores in paper.T])
    print("  gain of the pore score, 95% interval:", np.quantile(gains, [0.025, 0.975]).round(3))
    print(f"  findings in {np.sum(listed[pores] > 0)} with a pore and {np.sum(listed[~pores] > 0)} without")
    for name in SITES:
        found, sizes = listed[pores & (gears == name)] > 0, visible[~pores & (gears == name)]
        print(f"  {name}: found {found.mean():.0%}; smallest visible pore {np.median(sizes):.2f} mm")


def speed(_):
    """The command's wall time at the paper's size, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        part = ctsdk.phantom("heart-gear", output=Path(folder, "gear.zarr"))
        for views in (30, 100):
            plan = ctsdk.select(part, views, selector="uniform", scanner="paper", predict=False)
            flaws = misplacement(np.random.default_rng(4))
            ctsdk.simulate(part, plan, **flaws, jitter=0.2, output=Path(folder, "scan.zarr"), force=True)
            for flags in ([], ["--whole"]):
                command = [Path(sys.executable).with_name("ctsdk"), "inspect", "scan.zarr", "--object", "gear.zarr"]
                started = time.perf_counter()
                subprocess.run([*command, *flags], cwd=folder, check=True, capture_output=True)
                print(f"{views} views, {'whole part' if flags else 'region'}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ctsdk.CtsdkWarning)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for section in sys.argv[2:] or ("roc", "speed"):
        {"roc": roc, "speed": speed}[section](Path(sys.argv[1]))
