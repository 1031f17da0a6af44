"""Checking that a selector's views make an orbit. Angles are in degrees, and in the rig's frame."""

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.geometry.sphere import azimuth_elevation
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.planning.moves import Route
from ctsdk.planning.task import Task

SLACK = 1e-3


def orbit_route(task: Task, views: Trajectory, selector: str) -> Route:
    """The views as they come, if they turn in even steps and keep the `tilt_rate`."""
    azimuths, tilts = azimuth_elevation(views.transformed(task.part_pose).directions(task.rig.isocenter or (0, 0, 0)))
    steps = np.diff(azimuths) % 360
    uneven = len(steps) and (np.ptp(steps) > SLACK or steps.sum() > 360 + SLACK)
    if uneven or (np.abs(np.diff(tilts)) > task.rig.tilt_rate * steps + SLACK).any():
        raise CtsdkError(
            f"The views of the selector '{selector}' make no orbit within the rig's limits. For `path='orbit'` use "
            "auto; if that was it, loosen a limit or raise the scanner's tilt_rate."
        )
    angles = task.corridor.azimuths[0] + (azimuths[0] - task.corridor.azimuths[0] + SLACK) % 360 - SLACK
    return Route(np.arange(len(views)), angles + np.append(0, steps.cumsum()) if task.turntable else None)
