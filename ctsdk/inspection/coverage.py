"""What must hold for any pass: live pixels cover the region."""

import numpy as np

from ctsdk._base.filters import blur, sample
from ctsdk.geometry.sphere import unit
from ctsdk.inspection.examination import Examination

MOST_VIEWS = 64  # that are looked at
FEWEST_VIEWS = 3  # one alone raises no alarm, and two leave no doubt of each other
LEAST_ANGLE = 10  # degrees that they must span to tell a pore from a dent in line with it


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
