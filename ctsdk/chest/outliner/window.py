"""What the outliner sees of a picture, in training and in use alike."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

SIDE = 128  # pixels
KINDS = ("pa", "lateral", "other")
MAPS = ("lungs", "depth", "aerated", "heart")
DEEPEST_LUNG_MM = 300  # on a ray, where the map of depth is 1
USUAL_SPAN = 1.4  # of a close look's window, in the longer side of the lungs' box


def standardised(pixels: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Grey values with mean 0 and deviation 1, and 0 where the picture is not `seen`.

    They are halfway to their ranks, so that a tone curve changes little.
    """
    out, values = np.zeros(pixels.shape, np.float32), pixels[seen]
    if len(values):
        _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
        for scale in (values, (counts.cumsum() - counts / 2)[level]):
            out[seen] += (scale - scale.mean()) / (2 * scale.std() + 1e-6)
    return out


@dataclass(frozen=True, eq=False)
class Window:
    """A square of a picture: its top left `corner` and the `step` between its pixels, both in the picture's pixels."""

    corner: np.ndarray
    step: float

    @classmethod
    def around(cls, centre: np.ndarray, length: float) -> "Window":
        return cls(centre - length / 2, length / SIDE)

    def within(self, other: "Window") -> "Window":
        """The same square, in the pixels of another."""
        return Window((self.corner - other.corner) / other.step, self.step / other.step)

    def cut(self, pixels: np.ndarray, beyond: str = "grid-constant") -> np.ndarray:
        """The square's 128² pixels, without aliasing."""
        pixels = ndimage.gaussian_filter(pixels, math.sqrt(max(self.step**2 - 1, 0) / 12))
        offset = self.corner + self.step / 2 - 0.5  # pixel i covers i to i + 1
        return ndimage.affine_transform(pixels, np.eye(2) * self.step, offset, (SIDE, SIDE), order=1, mode=beyond)
