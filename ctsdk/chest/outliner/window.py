"""What the outliner sees of a picture, in training and in use alike."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ctsdk.chest.anatomy import spanned

SIDE = 128  # pixels
KINDS = ("pa", "lateral", "other")
# Three outlines, then the length of each ray within the lungs, and within what is aerated of them.
MAPS = ("lungs", "aerated", "heart", "depth", "air")
DEEPEST = 1.3  # the length at which those two are 1, in the lungs' `breadth` in the other view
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


def breadth(outline: np.ndarray, depth: np.ndarray) -> float:
    """The lungs' span along a row in pixels, as a mean over their volume."""
    return float(np.average(spanned(outline).sum(axis=1), weights=(depth * outline).sum(axis=1) + 1e-9))


@dataclass(frozen=True, eq=False)
class Window:
    """A square of a picture: its top left `corner` and the `step` between its pixels, both in the picture's pixels."""

    corner: np.ndarray
    step: float

    @classmethod
    def around(cls, centre: np.ndarray, length: float) -> Window:
        return cls(centre - length / 2, length / SIDE)

    def within(self, other: Window) -> Window:
        """The same square, in the pixels of another."""
        return Window((self.corner - other.corner) / other.step, self.step / other.step)

    def cut(self, pixels: np.ndarray, beyond: str = "grid-constant") -> np.ndarray:
        """The square's 128² pixels, without aliasing."""
        pixels = ndimage.gaussian_filter(pixels, math.sqrt(max(self.step**2 - 1, 0) / 12))
        offset = self.corner + self.step / 2 - 0.5  # pixel i covers i to i + 1
        return ndimage.affine_transform(pixels, np.eye(2) * self.step, offset, (SIDE, SIDE), order=1, mode=beyond)
