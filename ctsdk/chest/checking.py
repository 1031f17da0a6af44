"""Whether a generated chest explains the radiographs that it was made from."""

import numpy as np

from ctsdk.chest.constants import AIR
from ctsdk.chest.framing import Framed
from ctsdk.chest.projection import radiograph, ray_sums
from ctsdk.chest.scores import dice

LEAST_LUNG_VOXELS = 2  # on a ray, for it to lie within the lungs' outline
LEAST_FIT = {"overlap": 0.8, "correlation": 0.5}


def silhouette(lungs: np.ndarray, view: str) -> np.ndarray:
    return ray_sums(lungs + AIR, "pa" if view == "pa" else "lateral") >= LEAST_LUNG_VOXELS


def fit(hu: np.ndarray, lungs: np.ndarray, inputs: Framed) -> dict[str, dict[str, float]]:
    """For each view, two figures that are 1 at best.

    `overlap` is the Dice of the volume's projected lungs and the aerated lungs that the outliner sees in the view.
    `correlation` is that of the volume's projection and the prepared view, within the lungs' box.
    """
    fits = {}
    for placed, prepared in zip(inputs.views, (inputs.pa, inputs.lateral), strict=False):
        covered = np.asarray(prepared) > 0
        outlined = placed.chest.look.on(placed.window, "aerated") > 0.5
        box = tuple(slice(*ends) for ends in placed.box.round().clip(0).astype(int).T)
        given, made = (np.asarray(image)[box][covered[box]] for image in (prepared, radiograph(hu, placed.view)))
        fits[str(placed.view)] = {
            "overlap": round(dice(outlined & covered, silhouette(lungs, placed.view) & covered), 3),
            "correlation": round(float(np.corrcoef(given, made)[0, 1]), 3) if np.ptp(made) else 0.0,
        }
    return fits


def misfits(fits: dict[str, dict[str, float]], slack: float = 0) -> list[str]:
    """A sentence for each view that the result does not explain."""
    return [
        f"The result does not fit the {'PA' if view == 'pa' else view}: {' and '.join(poor)}."
        for view, figures in fits.items()
        if (
            poor := [f"its {name} is {value:.2f}" for name, value in figures.items() if value + slack < LEAST_FIT[name]]
        )
    ]
