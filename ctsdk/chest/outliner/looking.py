"""Running the bundled outliner on a window of a picture."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage, special

from ctsdk.chest.outliner.window import KINDS, MAPS, SIDE, Window, standardised
from ctsdk.training.folder import load_weights

BUNDLED = Path(__file__).with_name("weights")


@dataclass(frozen=True, eq=False)
class Look:
    """`inverted` and `mirrored` are log odds. `maps` are probabilities on the window's pixels."""

    window: Window
    kinds: dict[str, float]
    inverted: float
    mirrored: float
    maps: dict[str, np.ndarray]

    def outline(self, name: str) -> np.ndarray:
        """A map's large regions."""
        labels, _ = ndimage.label(self.maps[name] > min(0.5, self.maps[name].max() / 2))
        sizes = np.bincount(labels.ravel())
        sizes[0] = 0
        return (sizes >= 0.15 * sizes.max())[labels]

    def edges(self, name: str) -> np.ndarray:
        """For each row that an outline reaches, its left and right edge in the picture, to a fraction of a pixel."""
        outline = self.outline(name)
        rows = outline.any(axis=1)
        chances, edges = self.maps[name][rows], []
        for way in (1, -1):
            padded, first = np.pad(chances[:, ::way], ((0, 0), (1, 0))), outline[rows, ::way].argmax(axis=1)
            before, inside = padded[np.arange(len(first)), [first, first + 1]]
            edge = first + 0.5 - ((inside - 0.5) / np.maximum(inside - before, 1e-6)).clip(0, 1)
            edges.append(edge if way == 1 else SIDE - edge)
        return self.window.corner[1] + np.transpose(edges) * self.window.step

    @property
    def box(self) -> np.ndarray:
        """The lungs' edges in the picture, as ((top, left), (bottom, right))."""
        inside = np.argwhere(self.outline("lungs"))
        return self.window.corner + np.array([inside.min(axis=0), inside.max(axis=0) + 1]) * self.window.step

    def on(self, window: Window, name: str) -> np.ndarray:
        """A map on the pixels of another window."""
        return window.within(self.window).cut(self.maps[name])

    def flipped(self, width: int) -> Look:
        """As it would be for the mirror image of a picture that is so wide."""
        corner = np.array([self.window.corner[0], width - self.window.corner[1] - SIDE * self.window.step])
        maps = {name: image[:, ::-1] for name, image in self.maps.items()}
        return Look(Window(corner, self.window.step), self.kinds, self.inverted, -self.mirrored, maps)


@cache
def _network() -> Any:
    from ctsdk.chest.outliner.network import Outliner

    load_weights(BUNDLED, network := Outliner())
    return network.eval()


def look(pixels: np.ndarray, inner: tuple[slice, slice], window: Window, inverted: bool | None = None) -> Look:
    """Read the `inner` part of a picture, in the polarity that is given or else found.

    The network also sees the negative and the mirror image, so that those give the same answer but for its sign.
    """
    import torch

    own = window.within(Window(np.array([inner[0].start, inner[1].start]), 1))
    image = standardised(own.cut(pixels[inner], "nearest"), own.cut(np.ones_like(pixels[inner])) > 0.5)
    images = np.array([[form, form[:, ::-1]] for form in (image, -image)])
    with torch.inference_mode():
        logits = _network()(torch.from_numpy(images).view(4, 1, SIDE, SIDE))
        maps = torch.nn.functional.interpolate(logits.maps, SIDE, mode="bilinear")
    kind, dark, mirrored, maps = (part.unflatten(0, (2, 2)).numpy() for part in (*logits[:3], maps))
    odds = float(dark[0].mean() - dark[1].mean()) / 2
    right = int(odds > 0 if inverted is None else inverted)
    return Look(
        window,
        dict(zip(KINDS, special.softmax(kind[right].mean(axis=0)).tolist(), strict=True)),
        odds,
        float(mirrored[right, 0] - mirrored[right, 1]) / 2,
        dict(zip(MAPS, special.expit((maps[right, 0] + maps[right, 1, :, :, ::-1]) / 2), strict=True)),
    )
