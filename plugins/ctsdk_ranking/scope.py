"""What a model was trained for, and how a task differs from that."""

import hashlib
from typing import TYPE_CHECKING, Any

import numpy as np

import ctsdk

if TYPE_CHECKING:
    from ctsdk_ranking.shadows import Shadows


def part_record(task: ctsdk.Task) -> dict[str, Any]:
    part = task.part
    digest = hashlib.sha256(np.ascontiguousarray(part.fractions).data)
    digest.update(repr(part.grid).encode())
    return {
        "id": digest.hexdigest()[:16],
        "materials": sorted(map(str, part.materials)),
        "volume": round(float(part.volumes.sum()), 1),
        "size": part.grid.extent.round(2).tolist(),
        "regions": [list(ball) for ball in task.regions],
    }


def scanner_record(task: ctsdk.Task) -> dict[str, Any]:
    """From the views themselves, so that listed poses and imported scans are held to it too."""
    views, center = task.candidates, task.enclosure.center
    record = {
        "number of candidates": len(views),
        "source distance": np.median(np.linalg.norm(views.source - center, axis=1)),
        "pixel size at the part": np.median(views.pixel_size_at(center)),
        "number of detector rows": views.detector_shape[0],
        "number of detector columns": views.detector_shape[1],
    }
    if task.scanner:
        record |= {"photons per pixel": task.scanner.photons, "mean energy": task.scanner.beam_spectrum.mean_energy}
    return {key: float(f"{value:.4g}") for key, value in record.items()}


def differences(trained: dict[str, Any], task: ctsdk.Task, k: int) -> list[str]:
    """Each way in which the task lies outside a ResNet's training."""
    found = [] if k == trained["k"] else [f"k is {k}, not {trained['k']}"]
    for key, value in scanner_record(task).items():
        known = [part["scanner"][key] for part in trained["parts"]]
        if not 0.95 * min(known) <= value <= 1.05 * max(known):
            found.append(f"the {key} is {value:g}, not {np.median(known):g}")
    if isinstance(task.subject, ctsdk.Part):
        now = part_record(task)
        alike = [
            part
            for part in trained["parts"]
            if part["materials"] == now["materials"]
            and np.allclose([part["volume"], *part["size"]], [now["volume"], *now["size"]], rtol=0.1)
        ]
    else:
        grid = task.subject.grid
        alike = [part for part in trained["parts"] if grid is None or np.allclose(part["size"], grid.extent, rtol=0.1)]
    if not alike:
        found.append(f"the part is unlike its {len(trained['parts'])} parts in material, size or volume")
    radii = [ball[3] for part in trained["parts"] for ball in part["regions"] or [(0, 0, 0, np.inf)]]
    if any(
        not min(radii) / 1.5 <= radius <= 1.5 * max(radii) for radius in [b.radius for b in task.regions] or [np.inf]
    ):
        found.append("the region's size differs from those it learned")
    return found


def attenuation_range(seen: Shadows) -> list[float]:
    """The least and the most, over the regions, that a region's shadow reaches in the view where it is faintest."""
    faintest = np.quantile(seen.cells, 0.95, axis=2).min(axis=1, where=seen.alive > 0.5, initial=np.inf)
    return [float(f"{value:.3g}") for value in (faintest.min(), faintest.max())]


def rater_differences(trained: dict[str, Any], seen: Shadows) -> list[str]:
    """The same for a rater, which knows nothing of k, shapes or scanners."""
    (least, most), (low, high) = attenuation_range(seen), trained["attenuation"]
    found = []
    if least < low / 1.5:
        found.append(f"a region's line integrals are as low as {least:.2g}, not {low:.2g}, so it may lie in air")
    if most > 1.5 * high:
        found.append(f"a region's line integrals are over {most:.2g} in every view, not {high:.2g}")
    return found
