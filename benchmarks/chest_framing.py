"""How well radiographs are recognised and framed, with each atlas patient in turn left out of the atlas.

python benchmarks/chest_framing.py [FOLDER_OF_REAL_FRONTAL_RADIOGRAPHS]
"""

import sys
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import ndimage

import ctsdk
from ctsdk.chest import framing, recognition
from ctsdk.chest.atlas import VIEWS, examples
from ctsdk.chest.matching import Templates


def like_a_film(pixels: np.ndarray, zoom: float, rng: np.random.Generator) -> np.ndarray:
    """Evened out, sharpened, put through a tone curve and enlarged, as processing for reading does."""
    scanned = pixels.any(axis=1, keepdims=True)
    pixels = (
        2 * pixels - rng.uniform(0.2, 0.6) * ndimage.gaussian_filter(pixels, 20) - ndimage.gaussian_filter(pixels, 2)
    )
    pixels = (pixels.clip(0) / pixels.max()) ** rng.uniform(0.8, 2) * scanned
    return ndimage.zoom(pixels, zoom, order=1, grid_mode=True, mode="nearest")


def left_out(index: int, rng: np.random.Generator) -> tuple[float, float, float, bool]:
    """The errors of the assumed pixel size and of the lateral's scale in %, and of its height in mm."""
    others = {view: Templates(examples(view)[:index] + examples(view)[index + 1 :]) for view in VIEWS}
    pa = like_a_film(examples("pa")[index].pixels, 3, rng)
    lateral = like_a_film(examples("lateral")[index].pixels, 3 * rng.uniform(0.8, 1.25), rng)
    size, level, above = 320 / len(lateral), len(lateral) / 2, int(rng.integers(0, 80))
    inverted, mirrored = rng.random(2) < 0.5
    lateral = np.pad(lateral, ((above, 0), (0, 0)))[:, :: -1 if mirrored else 1]
    pa, lateral = (1 - image if inverted else image for image in (pa, lateral))
    with patch.object(recognition, "templates", others.get):
        front = recognition.recognise(framing.read_radiograph(pa, "pa"), "pa")
        side = recognition.recognise(framing.read_radiograph(lateral, "lateral"), "lateral", front.inverted)
        assumed = ctsdk.chest.frame(pa).pixel_size
    found_size, found_level = framing.align(front, 2.5 / 3, len(pa) / 2, side, 2.5 / 3, known=False)
    hung = (front.inverted, side.inverted, side.mirrored) == (inverted, inverted, mirrored)
    return 100 * (assumed * 3 / 2.5 - 1), 100 * (found_size / size - 1), (found_level - level - above) * size, hung


def accepted(path: Path) -> bool:
    try:
        return not any("inverted" in change for change in ctsdk.chest.frame(path).changes)
    except ctsdk.CtsdkError as error:
        print(error)
        return False


def main() -> None:
    warnings.simplefilter("ignore", ctsdk.CtsdkWarning)
    rng, rows, refused = np.random.default_rng(0), [], 0
    for index in list(range(len(examples("pa")))) * 2:
        try:
            rows.append(left_out(index, rng))
        except ctsdk.CtsdkError as error:
            print(f"patient {index}: {error}")
            refused += 1
    errors = np.abs(rows)
    print(f"{len(rows) + refused} pairs: {refused} refused, {errors[:, 3].sum():.0f} hung the right way")
    for name, values in zip(
        ("assumed pixel size, %", "lateral's scale, %", "lateral's height, mm"), errors.T, strict=False
    ):
        print(f"error of the {name}: median {np.median(values):.1f}, worst {values.max():.1f}")
    for folder in sys.argv[1:]:
        results = [accepted(path) for path in sorted(Path(folder).iterdir())]
        print(f"{sum(results)} of {len(results)} real frontal radiographs accepted with the right polarity")


if __name__ == "__main__":
    main()
