"""The whole of `generate` on a dataset's `test` patients: from ray sums, from films, and with an inserted mass.

python benchmarks/chest_films.py DATASET

The films come from tests/chest/films.py, which shares no code with the training's.
"""

import sys
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import ndimage

import ctsdk

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from chest.films import film

MASS_RADIUS, CORE_RADIUS = 8, 6  # voxels
# Each style of display, with its lateral's pixel pitch and height, of which ctsdk is not told.
STYLES = {"plain": (2.1, 0), "sigmoid": (2.3, 15), "equalised": (1.95, -10)}


def from_ray_sums(hu: np.ndarray, views: int = 2, **keywords) -> ctsdk.chest.GeneratedChest:
    return ctsdk.generate(*[ctsdk.chest.radiograph(hu, view) for view in ("pa", "lateral")][:views], **keywords)


def judged(result: ctsdk.chest.GeneratedChest, true: dict[str, float]) -> dict[str, float]:
    (low, high), volume = result.ranges["lung_volume_ml"], result.measurements["lung_volume_ml"]
    held = [low <= true[name] <= high for name, (low, high) in result.ranges.items()]
    return {
        "ok": result.status == "ok",
        "lung volume error, %": 100 * abs(volume / true["lung_volume_ml"] - 1),
        "its range, %": 100 * (high - low) / volume,
        "heart width error, %": 100 * abs(result.measurements["heart_width_mm"] / true["heart_width_mm"] - 1),
        "ratio error": abs(result.measurements["cardiothoracic_ratio"] - true["cardiothoracic_ratio"]),
        "truths held": np.mean(held),
    }


def main(dataset: str) -> None:
    warnings.simplefilter("ignore", ctsdk.CtsdkWarning)
    generator, rows = ctsdk.create_plugin("generator", "gpt"), defaultdict(list)
    for number, case in enumerate(ctsdk.chest.Dataset(dataset).split("test")):
        hu, wide, rng = case.read(), case.read(ctsdk.chest.MARGIN), np.random.default_rng(number)
        true, room = (
            ctsdk.chest.measure(hu),
            ndimage.distance_transform_edt(ndimage.binary_closing(ctsdk.chest.lung_mask(hu))),
        )
        for views in (1, 2):
            healthy = from_ray_sums(hu, views, pixel_size=2.5, generator=generator, samples=2)
            spread = np.sqrt(np.mean(healthy.spread.data**2) / np.mean((healthy.volume.data - hu) ** 2))
            more = {"psnr": ctsdk.chest.psnr(healthy.volume.data, hu), "spread over error": spread}
            rows[f"{views} ray sums"].append(judged(healthy, true) | more)
        for style, (pitch, height) in STYLES.items():
            (pa, size), (lateral, _) = film(wide, "pa", style), film(wide, "lateral", style, pitch=pitch, height=height)
            rows[f"2 films, {style}"].append(
                judged(ctsdk.generate(pa, lateral, pixel_size=size, generator=generator), true)
            )
            if style == "sigmoid":
                rows["1 film, sigmoid"].append(judged(ctsdk.generate(pa, pixel_size=size, generator=generator), true))
        for _ in range(2):
            centre = rng.choice(np.argwhere(room >= min(MASS_RADIUS - 2, room.max())))
            distance = np.linalg.norm(np.moveaxis(np.indices(hu.shape), 0, -1) - centre, axis=-1)
            sick = from_ray_sums(np.where(distance < MASS_RADIUS, np.maximum(hu, 40), hu), generator=generator)
            values = {"inserted": sick, "left out": healthy}
            rows["mass, HU"].append({k: v.volume.data[distance < CORE_RADIUS].mean() for k, v in values.items()})
        # Tissue that is 15 mm thick, deep inside what is truly lung.
        invented = ndimage.binary_erosion((healthy.volume.data > -200) & (room > 2), iterations=3).any()
        rows["masses invented"].append({"patients": invented})
    for name, group in rows.items():
        print(name)
        for key in group[0]:
            values = np.array([row[key] for row in group], float)
            print(f"  {key}: {values.mean():.3f}", values.round(2).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
