"""The plain scans that a plan is held against."""

from contextlib import suppress

from ctsdk._base.errors import CtsdkError
from ctsdk.interfaces.registry import create_plugin
from ctsdk.planning.selection import Selection
from ctsdk.planning.task import Task

PLAIN = ("uniform", "circle")


def plain_scans(task: Task, k: int) -> dict[str, Selection]:
    """The scans that need no planning: `uniform`, and each circle of which the rig's limits leave enough.

    Args:
        task: The part and the rig.
        k: The number of views.

    Returns:
        By name, such as "circle long". `task.views` gives a selection's views.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),))
    >>> list(ctsdk.plain_scans(ctsdk.make_task(gear, scanner=scanner, defect_size=14, elevation=(0, 0)), 6))
    ['uniform', 'circle rig']
    """
    circle, scans = create_plugin("selector", "circle"), {}
    scans["uniform"] = create_plugin("selector", "uniform").checked(task, k)
    for axis in circle.variants:
        with suppress(CtsdkError):
            scans[f"circle {axis}"] = circle.variant(axis).checked(task, k)
    return scans
