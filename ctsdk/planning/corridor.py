"""The orbits that a rig's limits allow. Angles are in degrees, and those of the source in the rig's frame."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ctsdk._base.errors import CtsdkError, warn
from ctsdk.physics.scanner import Scanner
from ctsdk.planning.reach import azimuth_span, towards

TURN_STEP, TILT_STEP = 3.0, 1.5  # at which the limits are tried
STEEPEST = 60  # unless the limits ask for more. Nearer to the axis, a turn hardly moves the source
ROUNDING = np.hanning(7)[1:-1] / 3  # spreads a change of direction over 18 degrees of turn
SHORTEST = 30


@dataclass(frozen=True, eq=False)
class Corridor:
    """The orbits that a rig can follow: a tilt for each azimuth, within its limits and its `tilt_rate`.

    `Task.corridor` is one. It covers a closed turn, or else the longest arc that the limits leave, and passes each
    obstacle on the side that needs the least tilt. Angles are in degrees, and those of the source in the rig's frame.

    Attributes:
        azimuths: They rise in even steps.
        low: The least tilt at each.
        high: The greatest.
        closed: Whether they make a full turn, whose first azimuth follows the last.
        rate: The most degrees of tilt for each degree of turn.
        rotation: The 3 x 3 matrix from the part's axes to the rig's.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),), elevation=(-20, 20), azimuth=(0, 200))
    >>> corridor = ctsdk.make_task(gear, scanner=scanner, defect_size=14).corridor
    >>> azimuths, tilts = corridor.angles(corridor.kept(90), 3)
    >>> azimuths.tolist(), tilts.round(3).tolist()
    ([0.0, 100.0, 200.0], [20.0, 20.0, 20.0])
    """

    azimuths: np.ndarray
    low: np.ndarray
    high: np.ndarray
    closed: bool
    rate: float
    rotation: np.ndarray

    def apart(self, azimuths: np.ndarray | float) -> np.ndarray:
        """The degrees of turn from each of `azimuths` to each of the corridor's."""
        turns = np.abs(np.subtract.outer(azimuths, self.azimuths))
        return np.minimum(turns, 360 - turns) if self.closed else turns

    def kept(self, wish: np.ndarray | float) -> np.ndarray:
        """Tilts at `azimuths` that keep the limits and the rate, near those of `wish`."""
        wish, slack = np.broadcast_to(wish, self.azimuths.shape), self.rate * self.apart(self.azimuths)
        # Whatever is made of curves that keep the rate, by means, minima and maxima, keeps it too.
        gentle = ((wish + slack).min(axis=1) + (wish - slack).max(axis=1)) / 2
        return gentle.clip((self.low - slack).max(axis=1), (self.high + slack).min(axis=1))

    def angles(self, tilts: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The azimuths and tilts of `k` views along `kept` tilts, with their corners rounded."""
        smooth = ndimage.convolve1d(tilts, ROUNDING, mode="wrap" if self.closed else "nearest")
        first, last = self.azimuths[0], self.azimuths[0] + 360 if self.closed else self.azimuths[-1]
        azimuths = np.linspace(first, last, k, endpoint=not self.closed)
        return azimuths, np.interp(azimuths, self.azimuths, smooth, period=360 if self.closed else None)

    def directions(self, azimuths: np.ndarray, tilts: np.ndarray) -> np.ndarray:
        """Unit vectors to the sources at these angles, in the part's coordinates."""
        return towards(azimuths, tilts) @ self.rotation


def corridor_of(scanner: Scanner, rotation: np.ndarray, usable: Callable[[np.ndarray], np.ndarray]) -> Corridor:
    """`usable` says which directions, in the part's coordinates, a view can be taken from."""
    span, (lowest, highest) = min(azimuth_span(scanner), 360), scanner.elevation
    turns = scanner.azimuth[0] + np.linspace(0, span, steps := math.ceil(span / TURN_STEP), endpoint=False)
    turns = turns if span == 360 else np.append(turns, scanner.azimuth[0] + span)
    ends = np.clip([-STEEPEST, STEEPEST], lowest, highest)
    tilts = np.unique(np.clip(TILT_STEP * np.arange(-90 // TILT_STEP, 90 // TILT_STEP + 1), *ends))
    directions = towards(*np.meshgrid(turns, tilts, indexing="ij")).reshape(-1, 3) @ rotation
    allowed = usable(directions).reshape(-1, len(tilts))
    # Obstacles grow by what rounding can cut off. An azimuth that is shut at every tilt just ends the arc.
    shut, mode = ~allowed.any(axis=1, keepdims=True), "wrap" if span == 360 else "nearest"
    allowed &= ndimage.minimum_filter(allowed | shut, (len(ROUNDING) + 2, 3), mode=(mode, "nearest"))

    laps = 3 if span == 360 else 1  # the middle lap of three is closed
    climb = scanner.tilt_rate * span / max(steps, 1) / TILT_STEP
    first, cells = _longest_way(np.tile(allowed, (laps, 1)), tilts, climb)
    if closed := len(cells) == 3 * len(turns):
        cells = cells[len(turns) : 2 * len(turns)]
    columns = first + np.arange(min(len(cells), len(turns)))
    azimuths = turns[columns % len(turns)] + 360 * (columns // len(turns) - first // len(turns))
    arc = 360 if closed else np.ptp(azimuths) if len(azimuths) else 0
    if arc < SHORTEST:
        raise CtsdkError(
            f"The rig's limits allow no orbit: at a tilt_rate of {scanner.tilt_rate:g}, their longest arc has "
            f"{arc:.0f} degrees. Loosen `azimuth`, `elevation`, `blocked` or `clearance`, or use `path='free'`."
        )
    if arc < 180:
        warn(f"The rig's limits leave an arc of only {arc:.0f} degrees. An image needs over 180.")
    runs = np.where(allowed, np.cumsum(~allowed, axis=1), -1)[columns % len(turns)]
    own = runs == runs[np.arange(len(runs)), cells[: len(runs)], None]
    low, high = np.where(own, tilts, np.inf).min(axis=1), np.where(own, tilts, -np.inf).max(axis=1)
    return Corridor(azimuths, low, high, closed, scanner.tilt_rate, rotation)


def _longest_way(allowed: np.ndarray, tilts: np.ndarray, climb: float) -> tuple[int, np.ndarray]:
    """Through (azimuth, tilt) cells, moving up to `climb` cells a step: its first azimuth, and its cell at each.

    Of the longest ways it is the most level, by dynamic programming.
    """
    gains = np.where(allowed, 1 - (tilts / 91) ** 2 / len(allowed), -np.inf)
    scores, before = np.empty_like(gains), np.empty(allowed.shape, int)
    jumps, previous = np.abs(np.arange(len(tilts))[:, None] - np.arange(len(tilts))), np.full(len(tilts), -np.inf)
    for turn, most in enumerate(np.diff(np.floor(climb * np.arange(len(allowed) + 1) + 1e-9))):
        offers = np.where(jumps <= most, previous, -np.inf)
        before[turn] = np.where(offers.max(axis=1) > 0, offers.argmax(axis=1), -1)
        scores[turn] = previous = gains[turn] + offers.max(axis=1).clip(0)
    turn, cell = map(int, np.unravel_index(scores.argmax(), scores.shape))
    cells = []
    while cell >= 0 and allowed[turn, cell]:
        cells.append(cell)
        turn, cell = turn - 1, before[turn, cell]
    return turn + 1, np.array(cells[::-1], int)
