"""How a real scan differs from its plan: the part's mounting, size and walls, and the robots' aim."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from ctsdk._base.arguments import numbers
from ctsdk._base.errors import CtsdkError
from ctsdk._base.filters import sample
from ctsdk.data.part import Part
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.motion import similarity
from ctsdk.geometry.sphere import fibonacci_sphere, unit
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.simulation.features import Features

MOST_WALL = 20  # voxels
WAVES, DIRECTIONS = 6, 60
WAVELENGTH = 0.4  # of the part's longest side
BATCH = 2**16


@dataclass(frozen=True)
class Imperfections:
    """`shift` (mm) and `turn` (a rotation vector in degrees, about the part's centre) are along the CAD axes.

    Every surface moves outwards by `wall` mm, and in or out by up to `waviness` more, smoothly from place to place.
    `jitter` is the standard deviation, in mm along each axis, of every view's source and detector.
    """

    shift: tuple[float, ...] = (0, 0, 0)
    turn: tuple[float, ...] = (0, 0, 0)
    scale: float = 1.0
    wall: float = 0.0
    waviness: float = 0.0
    jitter: float = 0.0

    @classmethod
    def parse(cls, shift: Any, turn: Any, scale: float, wall: float, waviness: float, jitter: float) -> Imperfections:
        if not 0.5 <= scale <= 2:
            raise CtsdkError(f"`scale` is a factor from 0.5 to 2, such as 1.002, not {scale:g}.")
        for flag, value in (("`waviness`", waviness), ("`jitter`", jitter)):
            if not 0 <= value < np.inf:
                raise CtsdkError(f"{flag} must be 0 mm or more, not {value:g}.")
        shift, turn = (
            (0, 0, 0) if value is None else tuple(numbers(value, "X,Y,Z", flag))
            for flag, value in (("`shift`", shift), ("`turn`", turn))
        )
        return cls(shift, turn, scale, wall, waviness, jitter)

    def given(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}

    def mounting(self, part: Part) -> np.ndarray:
        """The 4 x 4 matrix from CAD coordinates to where the part lies, in the frame in which it should."""
        if not any(self.shift + self.turn):
            return np.eye(4)
        return similarity(part.grid.center, self.shift, np.radians(self.turn))

    def jittered(self, views: Trajectory, seed: int) -> Trajectory:
        errors = np.random.default_rng([seed, 0, 1]).normal(0, self.jitter, (len(views), 6))
        return Trajectory(views.vectors + np.pad(errors, ((0, 0), (0, 6))), views.detector_shape)

    def made(self, part: Part, seed: int, features: Features | None = None) -> Part:
        """The part as it was made. Its pores and `features` keep their place in it."""
        center = np.array(part.grid.center)
        if self.wall or self.waviness:
            part = self._with_walls(part, np.random.default_rng([seed, 0, 2]))
        if features is not None:  # after the walls, which would close a crack
            part = features.applied(part)
        if self.scale == 1:
            return part
        pores = (Ball.at(center + (ball.center - center) * self.scale, ball.radius) for ball in part.defects)
        middle = center + (part.grid.center - center) * self.scale
        grid = Grid(part.grid.shape, np.multiply(part.grid.voxel_size, self.scale), middle)
        return replace(part, grid=grid, defects=tuple(pores))

    def _with_walls(self, part: Part, random: np.random.Generator) -> Part:
        """A dilation or an erosion: each voxel takes the fullest, or the emptiest, point of a sphere around it."""
        most, sizes = abs(self.wall) + self.waviness, np.array(part.grid.voxel_size)
        if not most <= MOST_WALL * sizes.min():
            raise CtsdkError(
                f"`wall` and `waviness` may add up to {MOST_WALL} of the part's voxels, {MOST_WALL * sizes.min():g} mm."
            )
        reach = np.ceil(most / sizes).astype(int)
        grid = Grid(part.grid.shape + 2 * (reach + 1), sizes, part.grid.center)
        grid.require_memory(8 * len(part.materials) + 12, "Changing the walls")
        before = np.pad(part.fractions, [(0, 0), *((room + 1, room + 1) for room in reach)])
        after, total = before.copy(), before.sum(axis=0)
        near = np.argwhere(maximum_filter(total > 0, 2 * reach + 1) & ~minimum_filter(total > 0.999, 2 * reach + 1))
        waves = unit(random.normal(size=(WAVES, 3))) * 2 * np.pi / (WAVELENGTH * part.grid.extent.max())
        phases = random.uniform(0, 2 * np.pi, WAVES)
        steps = np.vstack([np.zeros(3), fibonacci_sphere(DIRECTIONS) / sizes]).astype(np.float32)
        for voxels in np.array_split(near, 1 + len(near) // BATCH):
            wave = np.tanh(np.cos(voxels * sizes @ waves.T + phases).sum(axis=1) / 2)
            offsets = (self.wall + self.waviness * wave).astype(np.float32)[:, None]
            places = voxels.astype(np.float32)[:, None] + np.abs(offsets)[:, None] * steps
            chosen = places[np.arange(len(voxels)), (sample(total, places) * np.sign(offsets)).argmax(axis=1)]
            after[:, *voxels.T] = [sample(fraction, chosen) for fraction in before]
        if not after.any():
            raise CtsdkError(f"`wall={self.wall:g}` leaves nothing of the part.")
        return replace(part, fractions=after, grid=grid)
