"""Radiographs of training patients with their lungs' outlines, against which new radiographs are framed.

`python -m ctsdk.chest.atlas DATASET OUTPUT.npz` builds the file from a dataset's `train` patients.
"""

import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ctsdk.chest.anatomy import lung_levels, lung_mask
from ctsdk.chest.constants import AIR
from ctsdk.chest.projection import View, radiograph, ray_sums

BUNDLED = Path(__file__).with_name("atlas.npz")
VIEWS: tuple[View, View] = ("pa", "lateral")


@dataclass(frozen=True, eq=False)
class Example:
    """A prepared radiograph, and where its lungs are."""

    pixels: np.ndarray
    lungs: np.ndarray

    @property
    def box(self) -> np.ndarray:
        """The lungs' edges in pixels from the image's corner, as ((top, left), (bottom, right))."""
        inside = np.argwhere(self.lungs)
        return np.array([inside.min(axis=0), inside.max(axis=0) + 1], float)


def example(hu: np.ndarray, view: View) -> Example:
    lungs, levels = lung_mask(hu), lung_levels(lung_mask(hu))
    lungs[: levels.start] = lungs[levels.stop :] = False
    return Example(radiograph(hu, view), ray_sums(lungs + AIR, view) > 2)


@cache
def examples(view: View) -> tuple[Example, ...]:
    with np.load(BUNDLED) as file:
        return tuple(map(Example, file[view] / np.float32(255), file[f"{view}_lungs"]))


def build_atlas(dataset: Path, output: Path) -> None:
    from ctsdk.chest.dataset import Dataset

    arrays: dict[str, np.ndarray] = {}
    for view in VIEWS:
        found = [example(case.read(), view) for case in Dataset(dataset).split("train")]
        arrays[view] = np.round([255 * one.pixels for one in found]).astype(np.uint8)
        arrays[f"{view}_lungs"] = np.array([one.lungs for one in found])
    np.savez_compressed(output, allow_pickle=False, **arrays)


if __name__ == "__main__":
    build_atlas(*map(Path, sys.argv[1:]))
