"""The widths of heart and chest that the PA shows, and making a volume agree with them.

Borders are places along x, in voxels of the cube: the patient's right one, then the left.
"""

import numpy as np
from scipy import special

from ctsdk.chest.anatomy import LUNG_THRESHOLD
from ctsdk.chest.constants import SIZE
from ctsdk.chest.measurements import chest_borders, heart_borders, middle_depth
from ctsdk.chest.placement import Placed

# The outliner and the volume each err by about this much, so a volume that is nearer is left alone.
CHEST_SLACK = 0.02  # of the chest's width
RATIO_SLACK = 0.008
FARTHEST_MOVE = 12  # voxels
ROUNDS = 6


def shown_borders(pa: Placed) -> tuple[np.ndarray, np.ndarray]:
    """Those of the heart at its farthest points, and of the chest in its widest row."""
    look, window = pa.chest.look, pa.window
    heart, chest = ((look.edges(name) - window.corner[1]) / window.step - 0.5 for name in ("heart", "lungs"))
    return np.array([heart[:, 0].min(), heart[:, 1].max()]), chest[np.ptp(chest, axis=1).argmax()]


def _neighbours(volume: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The voxels on either side of the x in `sources`, which is (y, x), and the weight of the second."""
    below = np.floor(sources).astype(int).clip(0, SIZE - 2)
    slices, flat = volume.reshape(SIZE, -1), below + SIZE * np.arange(SIZE)[:, None]
    return slices.take(flat, 1), slices.take(flat + 1, 1), (sources - below).clip(0, 1).astype(np.float32)


def _moved(volume: np.ndarray, sources: np.ndarray) -> np.ndarray:
    first, second, weight = _neighbours(volume, sources)
    return first + weight * (second - first)


def _towards(borders: np.ndarray, shown: np.ndarray, excess: float) -> np.ndarray:
    """The moves that take `excess` off the width. The border that is farther from the PA's takes the greater part."""
    blame = ((borders - shown) * (-1, 1) * np.sign(excess)).clip(0) + 0.5
    return excess * blame / blame.sum() * (1, -1)


def _beyond(value: float, slack: float) -> float:
    return value - float(np.clip(value, -slack, slack))


def conformed(hu: np.ndarray, right: np.ndarray, left: np.ndarray, heart: np.ndarray, chest: np.ndarray) -> np.ndarray:
    """Stretch a volume with these lungs along x, until it has the chest's width and the ratio of the borders given.

    The stretch is linear between the four borders. That of the heart fades out behind it, so the spine stays.
    """
    own_chest, own_heart = chest_borders(right, left), np.array(heart_borders(right, left))
    if np.isnan([own_chest, own_heart]).any():
        return hu
    middle, x = middle_depth(right | left), np.arange(SIZE)
    front = special.expit((middle + 6 - x) / 3)[:, None]
    chest_moves = _towards(own_chest, chest, _beyond(np.ptp(own_chest) - np.ptp(chest), CHEST_SLACK * np.ptp(chest)))
    walls = own_chest + chest_moves.clip(-FARTHEST_MOVE, FARTHEST_MOVE)
    behind = x - np.interp(x, walls, walls - own_chest)
    wanted, slack = np.ptp(heart) / np.ptp(chest) * np.ptp(walls), RATIO_SLACK * np.ptp(walls)
    borders = found = np.interp(own_heart, own_chest, walls)
    if not chest_moves.any() and abs(np.ptp(found) - wanted) <= slack:
        return hu
    start, lungs, tried = (
        borders,
        (right + 2 * left).astype(np.uint8),
        [(abs(np.ptp(found) - wanted), behind + 0 * front)],
    )
    for _ in range(ROUNDS):  # the measurement follows the heart's outline, so it does not move quite as its borders do
        moves = borders - start + _towards(found, heart, _beyond(np.ptp(found) - wanted, slack / 2))
        borders = start + moves.clip(-FARTHEST_MOVE, FARTHEST_MOVE)
        places = np.maximum.accumulate([walls[0], *borders.clip(walls[0] + 2, walls[1] - 2), walls[1]])
        ahead = x - np.interp(x, places, places - [own_chest[0], *own_heart, own_chest[1]])
        sources = behind + front * (ahead - behind)
        sides = np.maximum(*_neighbours(lungs, sources)[:2]) * (_moved(hu, sources) < LUNG_THRESHOLD)
        found = np.array(heart_borders(sides == 1, sides == 2))
        tried.append((np.nan_to_num(abs(np.ptp(found) - wanted), nan=SIZE), sources))
        if not slack < tried[-1][0] < SIZE:
            break
    return _moved(hu, min(tried, key=lambda attempt: attempt[0])[1])
