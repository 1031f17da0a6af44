"""Joining what the difference volume and the matched filter show, so that one defect is one finding."""

import math

import numpy as np
from scipy import ndimage
from scipy.special import erfinv

import ctsdk
from ctsdk_inspect.indications import FAINTEST_VOID, Indication, Indications
from ctsdk_inspect.pores import PoreSearch
from ctsdk_inspect.residuals import pyramid
from ctsdk_inspect.sensitivity import smallest_visible
from ctsdk_inspect.volume import MOST_VIEWS, DifferenceVolume, difference_volume

DENSE_FIXTURE = 0.3  # of the part's attenuation; foam is far below it


def findings(examination: ctsdk.Examination) -> ctsdk.Findings:
    pixel = float(examination.pixel[np.array(examination.views.detector_shape) > 3].max())
    coarse = float(np.clip(examination.defect_size / 2, pixel, max(2 * pixel, examination.blur)))
    octaves, whole = pyramid(examination, coarse, MOST_VIEWS)
    volume = difference_volume(examination, whole)
    indications = Indications(examination, volume)
    compact = [
        each
        for each in indications.found
        if each.kind in ("pore", "inclusion", "deviation") and each.shape.is_round(indications.blur)
    ]
    large = [each for each in indications.found if each not in compact]

    covered = np.zeros(volume.grid.shape, np.float32)
    for each in large:
        covered[each.shape.window] += each.shape.near
    # Large defects and fixtures are taken out of the views, in which they would hide pores and feign others.
    beside = ndimage.maximum_filter(volume.values * (volume.fitted < 0.5), 5) > FAINTEST_VOID
    added = (volume.values > 0) & (beside | (volume.fitted < 0.5))
    if (known := volume.values * ((covered > 0) | added)).any():
        for octave in octaves:
            octave.sums[:] -= octave.weights * examination.backend(volume.grid, octave.views).forward(known)
    reach = ctsdk.convolved(covered, [np.ones(3)] * 3)
    search = PoreSearch(examination, octaves, lambda points: _at(reach, volume.grid, points) > 0)
    # The fitted ball is the better measure of a compact thing, where there is one.
    large += [
        each for each in compact if not _among(volume.grid.point(each.shape.center), search.defects, volume.voxel)
    ]

    defects, surface, doubts = [], list(search.marks), []
    # Where a fixture touches, what is left of it in the views can feign a pore. The volume must then show that too.
    contact = ndimage.maximum_filter(volume.values * (volume.nominal < 0.5), 2 * round(2 * indications.blur) + 1)
    for defect in search.defects:
        confirmed = any(_among(volume.grid.point(each.shape.center), [defect], volume.voxel) for each in compact)
        if confirmed or _at(contact, volume.grid, np.array([defect.position]))[0] < DENSE_FIXTURE:
            defects.append(defect)
        else:
            doubts.append(f"A fixture touches the part at {examination.place(defect.position)}, and may hide a defect.")
    for each in large:
        points = volume.grid.point(each.shape.voxels)
        if not examination.region.holds(points).any():
            continue
        if each.kind == "deviation":
            if np.abs(volume.values[each.shape.window][each.shape.mask]).max() > 0.1:  # else the surface's fit has it
                surface.append(_deviation(each, volume, indications.blur))
            continue
        defect = _described(each, examination, volume, indications.blur)
        if defect.score < search.threshold:
            continue
        if each.kind == "unknown":
            doubts.append(
                f"{defect.volume:.3g} mm³ at {examination.place(defect.position)} may be extra material or a fixture. "
                "If it is a fixture, give its shape as the `fixture`."
            )
        else:
            defects.append(defect)
    points = examination.survey[0]
    if (lost := _at(indications.unexplained.astype(np.float32), volume.grid, points) > 0.5).any():
        doubts.append(f"The model does not explain the scan around {examination.place(points[lost][0])}.")
    visible, worst = smallest_visible(search)
    limit = "" if worst is None else _limit(examination, search, volume, worst)
    return ctsdk.Findings(defects, surface, visible, limit, doubts, search.threshold, search.pore_score)


def _among(point: np.ndarray, defects: list[ctsdk.Defect], reach: float) -> bool:
    return any(np.linalg.norm(point - defect.position) < defect.diameter / 2 + reach for defect in defects)


def _at(values: np.ndarray, grid: ctsdk.Grid, points: np.ndarray) -> np.ndarray:
    return ctsdk.sample(values, grid.index(points).clip(0, np.array(grid.shape) - 1))


def _deviation(indication: Indication, volume: DifferenceVolume, blur: float) -> ctsdk.Deviation:
    """A blurred layer's peak tells its thickness, unless that is more than the blur."""
    shape = indication.shape
    height = 2 * math.sqrt(2) * blur * erfinv(shape.peak) if shape.peak < 0.8 else shape.thickness
    x, y, z = volume.grid.point(shape.voxels[shape.amounts[shape.mask].argmax()]).tolist()
    return ctsdk.Deviation((x, y, z), shape.length * volume.voxel, indication.sign * float(height) * volume.voxel)


def _described(
    indication: Indication, examination: ctsdk.Examination, volume: DifferenceVolume, blur: float
) -> ctsdk.Defect:
    shape, grid, sign = indication.shape, volume.grid, indication.sign
    gain, score = volume.refitted(examination.backend, shape, sign)
    mass = shape.mass * gain
    diameter = shape.across(min(mass, shape.mask.sum()) if sign < 0 or shape.peak > 1 else shape.mask.sum())
    points = grid.point(shape.voxels)
    depth = 0.0
    if not indication.is_open:
        nearest = points[np.argsort(ctsdk.sample(volume.fitted, shape.voxels), kind="stable")]
        depth = examination.model.depths(np.vstack([nearest[:100], points[:: 1 + len(points) // 100]])).min()
    picture = ctsdk.Volume(sign * shape.amounts, grid[shape.window], None)
    x, y, z = grid.point(shape.center).tolist()
    return ctsdk.Defect(
        indication.kind, (x, y, z), diameter * volume.voxel, score,
        max(sign * shape.peak, -1.0), picture, max(shape.sharp_length(blur), diameter) * volume.voxel,
        float(depth), None if examination.flat else shape.sphericity(blur), grid.point(shape.rim),
    )  # fmt: skip


def _limit(examination: ctsdk.Examination, search: PoreSearch, volume: DifferenceVolume, point: np.ndarray) -> str:
    """What keeps a smaller pore from showing at `point`."""
    where = f"It is worst at {examination.place(point)}, where"
    if examination.defect_size < 2 * max(examination.blur, float(examination.pixel.min())):
        return f"{where} the pixels or the blur are too coarse for it. Use more magnification."
    if search.clutter_at(point) > 3:
        return f"{where} the views hold more than the model explains, such as a fixture's edges."
    return f"{where} noise hides it. Use more dose, voltage or views."
