"""What must hold for any pass: live pixels cover the region, and the part is of the model's material."""

import numpy as np

from ctsdk._base.filters import blur, sample
from ctsdk.geometry.sphere import unit
from ctsdk.inspection.examination import Examination
from ctsdk.physics.spectrum import Beam, Spectrum
from ctsdk.registration.registration import Registration

MOST_VIEWS = 64  # that are looked at
FEWEST_VIEWS = 3  # one alone raises no alarm, and two leave no doubt of each other
LEAST_ANGLE = 10  # degrees that they must span to tell a pore from a dent in line with it
SAME = 1.15  # attenuations within this factor may be one material's, through the alloy and an unknown detector
MORE_FILTER = {"Cu": 2.0}  # than was stated, at most
ENERGIES = (15, 400)  # keV: the range of a scanner of which nothing is stated


def uncovered(examination: Examination) -> str | None:
    """Why some of the region is seen by too few live pixels, if it is."""
    registration, (points, _) = examination.registration, examination.survey
    chosen, views = examination.views.scattered(MOST_VIEWS), examination.views
    shown, lit, directions = np.zeros(len(points)), np.zeros(len(points)), np.zeros((len(points), 3, 3))
    for view in chosen:
        image = np.asarray(registration.scan.projections[int(view)], np.float32)
        usable = np.stack([np.isfinite(image), np.isfinite(image) & (image < registration.noise.ceiling)])
        # A pore needs the middle of its shadow, but not each pixel of it.
        usable = np.pad(blur(usable, examination.defect_size / 4 / examination.pixel), ((0, 0), (1, 1), (1, 1)))
        pixels = np.nan_to_num(views[view].project(points)[0][0]) + 1
        live, bright = (sample(each[None], np.pad(pixels, ((0, 0), (1, 0)))) > 0.4 for each in usable)
        ray = unit(points - views.source[view]) * bright[:, None]
        shown, lit, directions = shown + live, lit + bright, directions + ray[:, :, None] * ray[:, None]
    # Directions spread evenly over an angle a have the variance a² / 12.
    spread = lit - np.linalg.eigvalsh(directions)[:, -1] >= lit * np.radians(LEAST_ANGLE) ** 2 / 12
    for missed, cause in (
        (shown < FEWEST_VIEWS, "lies behind dead pixels or off the detector in nearly all views"),
        (lit < FEWEST_VIEWS, "gets almost no photons in nearly all views. Use more voltage or dose"),
        (~spread, f"is seen only from directions within {LEAST_ANGLE} degrees. Add views"),
    ):
        if missed.any():
            where = points[missed][np.square(points[missed] - points[missed].mean(axis=0)).sum(axis=1).argmin()]
            return f"About {max(missed.mean(), 0.01):.0%} of it, as at {examination.place(where)}, {cause}."
    return None


def other_material(registration: Registration) -> str | None:
    """Why the part cannot be of the model's material, if it cannot. A scan's stated filters are not relied on."""
    material, scanner, curve = registration.model.material, registration.scan.scanner, registration.curve
    if material is None:
        return None
    paths = np.linspace(0.01, 0.4, 40, dtype=np.float32) * curve.length
    path = paths[max(np.count_nonzero(curve(paths[None]) < registration.noise.ceiling - 1) - 1, 0)]
    measured = float(curve(np.array([[path]]))[0])

    def through(spectrum: Spectrum) -> float:
        return float(-np.log(Beam(spectrum, [material]).transmission(np.array([[path]])))[0])

    if scanner is None:
        most, least = path * material.attenuation(ENERGIES)
    else:
        most = least = through(stated := scanner.beam_spectrum)
        if measured < least / SAME:
            least = through(Spectrum.from_table(np.column_stack([stated.energies, stated.shares]), MORE_FILTER))
        if measured > most * SAME and scanner.voltage:
            most = max(most, through(Spectrum.from_tube(scanner.voltage, {"Al": 0.5})))
    if least / SAME <= measured <= most * SAME:
        return None
    ratio = measured / (least if measured < least else most)
    return (
        f"The part attenuates {ratio:.2g} times as much as {material} {'could' if scanner is None else 'would'}. "
        "Check its material, and the scanner's voltage."
    )
