"""How much each ray of a circular scan counts, so that every line through the part counts once.

The ray at the fan angle g from the source at b is measured again at -g from b + pi - 2g, if the scan goes that far and
the detector is that wide. The two share the line smoothly, as with Parker's weights for a short scan and Wang's for
a shifted detector.
"""

import math

import numpy as np

import ctsdk
from ctsdk_recon.circle import Circle, refuse

TURN = 2 * np.pi
FEATHER = np.radians(30)  # over which the views at the end of an arc fade out
SMALLEST_HOLE, LARGEST_STEP = np.radians([10, 50])


def _fade(position: np.ndarray) -> np.ndarray:
    return np.sin(np.pi / 2 * position.clip(0, 1)) ** 2


def _gaps(ordered: np.ndarray, period: float) -> np.ndarray:
    return np.diff(ordered, append=ordered[0] + period)


class Redundancy:
    """`order` lists the views by angle. `holes` are the starts and widths of the arcs without views."""

    def __init__(self, circle: Circle, views: ctsdk.Trajectory) -> None:
        self._angles, self.order = circle.angles, np.argsort(circle.angles, kind="stable")
        gaps = _gaps(self._angles[self.order], TURN)
        others = np.sort(gaps)[:-1]
        step = (others**2).sum() / max(others.sum(), 1e-9)  # weighted by length, so that repeated views do not count
        widest = np.clip(3 * step, SMALLEST_HOLE, LARGEST_STEP)
        if (unseen := _gaps(np.sort(self._angles % np.pi), np.pi).max()) > widest + 1e-6:
            refuse(f"{math.degrees(unseen):.0f} of the 180 degrees have no view")

        # Each view stands for the arc that reaches halfway to its neighbours, or half a step into a hole.
        reach = np.where(gaps > widest, np.minimum(step, gaps), gaps) / 2
        self._arcs = np.empty((len(gaps), 2))
        self._arcs[self.order] = self._angles[self.order, None] + np.column_stack([-np.roll(reach, 1), reach])
        ends = np.flatnonzero(gaps - 2 * reach > 1e-6)
        self.holes = np.column_stack([self._arcs[self.order[ends], 1], (gaps - 2 * reach)[ends]])
        self._beside_holes = self.order[np.column_stack([ends, (ends + 1) % len(gaps)])]

        edges = circle.edge_angles(views)
        self.low, self.high = edges[:, 0].max(), edges[:, 1].min()
        if not self.low < 0 < self.high:
            refuse("the axis of rotation lies outside some views")
        pixel = np.median(views.pixel_size_at(circle.center)) / np.linalg.norm(views.source[0] - circle.center)
        self.shifted = abs(self.low + self.high) > 2 * pixel

    def missing(self, fan_angle: float) -> float:
        """The radians by which the scan is too short for rays up to `fan_angle`."""
        return max(self.holes[:, 1].max(initial=0) - np.pi + 2 * fan_angle, 0)

    def weights(self, view: int, fan_angles: np.ndarray) -> np.ndarray:
        """In radians of the source's path."""
        first, last = self._arcs[view]
        count = min(math.ceil(math.degrees(last - first) * 4) + 1, 32) if len(self.holes) else 1
        angles = first + (last - first) * (np.arange(count)[:, None] + 0.5) / count
        own = self._on_arc(angles) * self._on_detector(fan_angles) + 1e-12
        twin = self._on_arc(angles + np.pi - 2 * fan_angles) * self._on_detector(-fan_angles)
        weights = (last - first) * (own / (own + twin)).mean(axis=0)
        # The views at the ends of an arc stand in for the lines that no view has.
        for hole, end in np.argwhere(self._beside_holes == view):
            weights += (self.holes[hole, 1] - np.pi + (2, -2)[end] * fan_angles).clip(0) / 2
        return weights

    def _on_arc(self, angles: np.ndarray) -> np.ndarray:
        share = np.ones(angles.shape)
        for start, width in self.holes:
            past = (angles - start) % TURN
            share *= _fade(np.minimum(past - width, TURN - past) / FEATHER)
        return share

    def _on_detector(self, fan_angles: np.ndarray) -> np.ndarray | float:
        if not self.shifted:
            return 1.0
        # Only the narrow side fades, and the rays that both sides have share their line evenly for as long as they can.
        narrow, inside = min(-self.low, self.high), np.where(-self.low < self.high, 1, -1) * fan_angles
        return _fade((narrow + inside) / min(2 * narrow, (self.high - self.low) / 4))
