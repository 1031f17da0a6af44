"""Deciding whether an image is a chest radiograph, which way round it is, and where its lungs are."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ctsdk._base.errors import CtsdkError, warn
from ctsdk.chest.atlas import examples
from ctsdk.chest.images import Radiograph
from ctsdk.chest.matching import Match, Templates, resized
from ctsdk.chest.projection import View

WORKING_SIZE = 640  # pixels along the longer side; a few times what the cube resolves
BORDER_RANGE = 0.02  # a line of pixels that varies by less than this is border or air
LONGEST_ASPECT = 3
# Smooth pictures match the atlas fairly well too, but no better upright than on their side. So the evidence
# is the match plus its lead over the turned image. Training patients left out of the atlas reach at least
# 0.80 (PA) and 0.61 (lateral).
LEAST_EVIDENCE = {"pa": 0.68, "lateral": 0.60}
USUAL_EVIDENCE = {"pa": 0.80, "lateral": 0.68}
CLEAR_LEAD = 0.04  # what a match needs to overturn what is expected


@dataclass(frozen=True, eq=False)
class Chest:
    """A radiograph hung the right way, bone bright and without borders. Lengths are in its own pixels."""

    source: Radiograph
    pixels: np.ndarray
    inner: tuple[slice, slice]  # what is not border
    box: np.ndarray  # of the lungs, ((top, left), (bottom, right))
    inverted: bool
    mirrored: bool

    @property
    def reduction(self) -> float:
        """The source's pixels in one of these."""
        return max(self.source.pixels.shape) / max(self.pixels.shape)


@cache
def templates(view: View) -> Templates:
    return Templates(examples(view))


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


def _readings(pixels: np.ndarray, view: View, either_way: bool = False) -> dict[tuple[bool, bool], Match]:
    """The matches by (inverted, mirrored). Only a lateral may face either way without saying so."""
    return {
        (inverted, mirrored): match
        for mirrored in ((False, True) if view == "lateral" or either_way else (False,))
        for inverted, match in zip(
            (False, True), templates(view).match(pixels[:, ::-1] if mirrored else pixels), strict=True
        )
    }


def _check(pixels: np.ndarray, view: View, score: float, name: str) -> None:
    other: View = "lateral" if view == "pa" else "pa"
    rival = max(match.score for match in _readings(pixels, other).values())
    turned = [
        match.score for image in (pixels[::-1], pixels.T, pixels.T[::-1]) for match in templates(view).match(image)
    ]
    evidence = 2 * score - np.mean(turned)
    if rival > max(score + CLEAR_LEAD, max(turned)) and 2 * rival - np.mean(turned) > USUAL_EVIDENCE[other]:
        seen = "a lateral" if other == "lateral" else "a frontal"
        raise CtsdkError(f"{name} looks like {seen} view, but was given as `{view}`. Give it as `{other}`.")
    if evidence < LEAST_EVIDENCE[view] or max(turned) > score + CLEAR_LEAD:
        kind = "frontal" if view == "pa" else "lateral"
        raise CtsdkError(
            f"{name} does not look like a {kind} chest radiograph. Give one that shows the whole chest, head up."
        )
    if evidence < USUAL_EVIDENCE[view]:
        warn(f"{name} is unlike the chests that ctsdk knows. Check the result's reprojection with `report`.")
    if view == "pa" and max(match.score for match in templates(view).match(pixels[:, ::-1])) > score + CLEAR_LEAD:
        warn(f"The heart in {name} seems to lie on the image's left. If the image is flipped, so is the result.")


def recognise(source: Radiograph, view: View, expect_inverted: bool | None = None) -> Chest:
    """Hang a radiograph, or refuse it."""
    shape = np.array(source.pixels.shape)
    pixels = resized(source.pixels, np.ceil(shape * min(1, WORKING_SIZE / shape.max())))
    inner = _inner(pixels)
    sides = pixels[inner].shape
    if min(sides) < 16 or max(sides) > LONGEST_ASPECT * min(sides):
        raise CtsdkError(f"{source.name} does not look like a chest radiograph. Give one that shows the whole chest.")
    # Headers are often wrong about the direction, so the image must agree before a PA is mirrored.
    readings = _readings(pixels[inner], view, source.flipped)

    def merit(reading: tuple[bool, bool]) -> float:
        return readings[reading].score + CLEAR_LEAD * ((reading[0] == expect_inverted) - reading[1] / 2)

    inverted, mirrored = (False, False) if source.linear else max(readings, key=merit)
    match = readings[inverted, mirrored]
    if mirrored:
        pixels, width = pixels[:, ::-1], pixels.shape[1]
        inner = (inner[0], slice(width - inner[1].stop, width - inner[1].start))
    _check(pixels[inner], view, match.score, source.name)
    pixels = 1 - pixels if inverted else pixels
    # A dark border stays as it is, since beside a lateral it is the faint edge of the skin.
    border = pixels > 2 * BORDER_RANGE
    border[inner] = False
    box = match.box + np.array([inner[0].start, inner[1].start])
    return Chest(source, np.where(border, 0, pixels), inner, box, inverted, mirrored)
