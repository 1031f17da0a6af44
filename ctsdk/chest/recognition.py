"""Deciding whether an image is a chest radiograph, which way round it is, and where its lungs and heart are."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from ctsdk._base.errors import CtsdkError
from ctsdk.chest.images import Radiograph
from ctsdk.chest.outliner.looking import Look, look
from ctsdk.chest.outliner.window import USUAL_SPAN, Window
from ctsdk.chest.projection import View

WORKING_SIZE = 640  # pixels along the longer side; a few times what the cube resolves
BORDER_RANGE = 0.02  # a line of pixels that varies by less than this is border or air
LONGEST_ASPECT = 3
CLOSE_LOOKS = 2
LIKELY = 0.5  # the outliner's probability under which a view is refused
CLEAR_ODDS = 2.0  # the log odds that the outliner needs to overturn what is expected


@dataclass(frozen=True, eq=False)
class Chest:
    """A radiograph hung the right way, bone bright and without borders. Lengths are in its own pixels."""

    source: Radiograph
    pixels: np.ndarray
    inner: tuple[slice, slice]  # what is not border
    look: Look
    inverted: bool
    mirrored: bool

    @property
    def box(self) -> np.ndarray:
        """Of the lungs, ((top, left), (bottom, right))."""
        return self.look.box

    @property
    def reduction(self) -> float:
        """The source's pixels in one of these."""
        return max(self.source.pixels.shape) / max(self.pixels.shape)


def reduced(pixels: np.ndarray) -> np.ndarray:
    """At most `WORKING_SIZE` pixels a side."""
    rows, columns = np.ceil(np.array(pixels.shape) * min(1, WORKING_SIZE / max(pixels.shape))).astype(int)
    image = Image.fromarray(np.ascontiguousarray(pixels, np.float32))
    return np.array(image.resize((columns, rows), Image.Resampling.BILINEAR))


def _inner(pixels: np.ndarray) -> tuple[slice, slice]:
    """Inside frames, letterboxes and collimator shadows, which may be nested."""
    limit = BORDER_RANGE * np.ptp(pixels)
    top, left, (bottom, right) = 0, 0, pixels.shape
    for _ in range(3):
        window = pixels[top:bottom, left:right]
        rows, columns = (np.flatnonzero(np.ptp(window, axis=axis) > limit) for axis in (1, 0))
        if not (len(rows) and len(columns)):
            return slice(0, 0), slice(0, 0)
        top, bottom, left, right = (top + rows[0], top + rows[-1] + 1, left + columns[0], left + columns[-1] + 1)
    return slice(top, bottom), slice(left, right)


def _close_look(pixels: np.ndarray, inner: tuple[slice, slice], inverted: bool | None) -> Look:
    """Look at the whole picture, and then again at the lungs that were found."""
    ends = np.array([(span.start, span.stop) for span in inner])
    seen = look(pixels, inner, Window.around(ends.mean(axis=1), 1.1 * np.ptp(ends, axis=1).max()), inverted)
    for _ in range(CLOSE_LOOKS):
        if seen.kinds["other"] > 0.95:  # there are no outlines to follow
            break
        box = seen.box
        seen = look(pixels, inner, Window.around(box.mean(axis=0), USUAL_SPAN * np.ptp(box, axis=0).max()), inverted)
    return seen


def _check(seen: Look, view: View, name: str) -> None:
    other: View = "lateral" if view == "pa" else "pa"
    words = {"pa": "frontal", "lateral": "lateral"}
    if seen.kinds[other] > LIKELY:
        raise CtsdkError(f"{name} looks like a {words[other]} view, but was given as `{view}`. Give it as `{other}`.")
    if seen.kinds["other"] > LIKELY:
        raise CtsdkError(
            f"{name} does not look like a {words[view]} chest radiograph. Give one that shows the whole chest, head up."
        )


def recognise(source: Radiograph, view: View, inverted: bool | None = None, mirrored: bool | None = None) -> Chest:
    """Hang a radiograph, or refuse it. What the user has not stated is found."""
    pixels = reduced(source.pixels)
    inner = _inner(pixels)
    sides = pixels[inner].shape
    if min(sides) < 16 or max(sides) > LONGEST_ASPECT * min(sides):
        raise CtsdkError(f"{source.name} does not look like a chest radiograph. Give one that shows the whole chest.")
    inverted = False if source.linear else inverted
    seen = _close_look(pixels, inner, inverted)
    _check(seen, view, source.name)
    inverted = seen.inverted > 0 if inverted is None else inverted
    if mirrored is None:
        # A heart may truly lie on the right, and headers are often wrong. So a PA is mirrored only if both agree.
        mirrored = seen.mirrored > 0 and not source.linear and (view == "lateral" or source.flipped)
    if mirrored:
        pixels, width = pixels[:, ::-1], pixels.shape[1]
        inner, seen = (inner[0], slice(width - inner[1].stop, width - inner[1].start)), seen.flipped(width)
    pixels = 1 - pixels if inverted else pixels
    # A dark border stays as it is, since beside a lateral it is the faint edge of the skin.
    border = pixels > 2 * BORDER_RANGE
    border[inner] = False
    return Chest(source, np.where(border, 0, pixels), inner, seen, inverted, mirrored)
