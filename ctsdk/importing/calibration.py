"""Checking a circular scan against its geometry, and putting that right."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctsdk._base.arguments import numbers
from ctsdk._base.errors import CtsdkError, warn
from ctsdk.data.acquisition import Acquisition
from ctsdk.geometry.circle import Orbit, rolled, slid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.importing.axis import Axis, fitted_axis
from ctsdk.importing.correction import Orientation
from ctsdk.importing.sense import Reading, lies_sideways
from ctsdk.importing.survey import Survey

HARMLESS = 0.2  # pixels by which the axis may be off


@dataclass(frozen=True)
class Stated:
    """What the user says about the axis and the detector. It goes before the data."""

    center_of_rotation: float | str | None
    detector_offset: Any
    detector_roll: float | None
    as_given: bool

    @property
    def auto(self) -> bool:
        return str(self.center_of_rotation).lower() == "auto"

    @property
    def has_column(self) -> bool:
        return self.center_of_rotation is not None and not self.auto

    @property
    def places_axis(self) -> bool:
        return self.has_column or self.detector_offset is not None or self.detector_roll is not None

    def applied(self, views: Trajectory) -> tuple[Trajectory, dict[str, Any]]:
        if self.detector_offset is not None:
            views = slid(views, *numbers(self.detector_offset, "U,V", "`detector_offset`"))
        if self.detector_roll is not None:
            views = rolled(views, *numbers([self.detector_roll], "DEGREES", "`detector_roll`"))
        if self.center_of_rotation is None:
            return views, {}
        if (orbit := Orbit.of(views)) is None:
            raise CtsdkError(
                "`center_of_rotation` needs a circular scan whose axis runs down the images. Leave it out."
            )
        if self.auto:
            return views, {}
        try:
            column = float(str(self.center_of_rotation).replace(",", "."))
        except ValueError:
            column = math.nan
        if not 0 <= column <= views.detector_shape[1] - 1:
            raise CtsdkError(
                f"`center_of_rotation` is 'auto' or a column from 0 to {views.detector_shape[1] - 1}, not "
                f"'{self.center_of_rotation}'. The geometry has the axis on {orbit.columns(views).mean():.2f}."
            )
        return orbit.with_axis_at(views, column), {"center_of_rotation": column}


class Sideways(Exception):
    """The axis runs across the images. Turned by `rotate` degrees, they agree with the geometry's sense of rotation."""

    def __init__(self, rotate: int) -> None:
        self.rotate = rotate

    def refusal(self, given: Orientation) -> CtsdkError:
        rotate = ((given.rotate or 0) + (-self.rotate if given.flip else self.rotate)) % 360
        fix = f"Give `rotate={rotate}`" if rotate else "Leave out `rotate`"
        if given == Orientation():
            fix += " if the detector was turned, or `rotate=90` `flip='v'` if rows and columns are swapped"
        return CtsdkError(
            f"The images lie on their side: the axis of rotation runs across them. {fix}. "
            "`as_given=True` takes them as they are."
        )


def calibrated(
    told: Acquisition, read: Callable[[int], np.ndarray], stated: Stated
) -> tuple[Trajectory, dict[str, Any]]:
    """The views that agree with the line integrals `read(view)`, and notes on what was changed or left open."""
    views, notes = stated.applied(told.views)
    orbit = Orbit.of(views)
    # A geometry that follows a wobbling axis was measured better than opposite views can tell.
    if orbit is None or (not stated.auto and (stated.as_given or np.ptp(orbit.columns(views)) > 1)):
        return views, notes
    survey = Survey.of(views, orbit, read)
    axis, undecided = None, ["orientation", "sense of rotation"]
    if survey:
        reading = Reading.of(survey)
        if not stated.as_given:
            sideways, other = lies_sideways(reading)
            if sideways:
                raise Sideways(270 if other.reversed else 90)
            undecided = [
                name for name, found in zip(undecided, (sideways, reading.reversed), strict=True) if found is None
            ]
            if reading.reversed:
                views, survey, notes["step_reversed"] = orbit.reversed(views), survey.reversed(), True
        if start := reading.starts[bool(notes.get("step_reversed"))]:
            axis = fitted_axis(survey, start, slide=not (stated.auto or told.find_axis))
    if axis is None and stated.auto:
        raise CtsdkError(
            "No centre of rotation makes opposite views agree. That takes at least half a turn, the right angles "
            "and a part in the beam. Give the column on which the axis lands: `center_of_rotation` COLUMN."
        )
    if axis is None and told.find_axis and not stated.has_column:
        warn("Neither the scanner's file nor the images tell where the axis is. Give `center_of_rotation` COLUMN.")
    views, changes, unsure = _aligned(views, orbit, axis, stated)
    undecided += unsure
    return views, changes | notes | ({"undecided": undecided} if undecided and not stated.as_given else {})


def _aligned(
    views: Trajectory, orbit: Orbit, axis: Axis | None, stated: Stated
) -> tuple[Trajectory, dict[str, Any], list[str]]:
    """The views with whichever of column and roll is clearly off and not stated, the changes, and what is unsure."""
    column, roll = float(orbit.columns(views).mean()), orbit.roll(views)
    free_roll = stated.detector_roll is None and not stated.as_given and views.detector_shape[0] > 1
    notes: dict[str, Any] = {"center_of_rotation": round(column, 2)}
    if axis is None:
        return views, notes, ["axis"] * (not stated.has_column) + ["roll"] * free_roll
    unsure, lever = [], math.radians(views.detector_shape[0] / 2)  # pixels at the top and the bottom, for a degree
    if free_roll and abs(axis.roll - roll) > max(axis.roll_error, HARMLESS / lever):
        views, notes["roll_corrected"] = rolled(views, axis.roll - roll), round(axis.roll - roll, 3)
    else:
        unsure += ["roll"] * (free_roll and axis.roll_error * lever > 1)
        axis = axis.at_roll(roll) if abs(axis.roll - roll) <= max(axis.roll_error, HARMLESS / lever) else axis
    off = abs(axis.column - column)
    if stated.has_column:
        if off > max(axis.column_error, 1):
            warn(f"`center_of_rotation={column:g}` is used, but opposite views agree best at {axis.column:.2f}.")
    elif stated.auto or off > max(axis.column_error, HARMLESS):
        notes |= {"center_of_rotation": round(axis.column, 2), "axis_corrected": round(axis.column - column, 2)}
        return orbit.with_axis_at(views, axis.column, axis.slide), notes, unsure
    elif axis.column_error > 1:
        unsure.append("axis")
    return orbit.with_axis_at(views, column, slide=True) if "roll_corrected" in notes else views, notes, unsure
