"""Whether a part attenuates as the model's material can."""

import numpy as np

from ctsdk.physics.materials import Material
from ctsdk.physics.scanner import Scanner
from ctsdk.physics.spectrum import Beam, Spectrum
from ctsdk.registration.curve import Curve

SAME = 1.15  # attenuations within this factor may be one material's, through the alloy and an unknown detector
MORE_FILTER, LEAST_FILTER = {"Cu": 2.0}, {"Al": 0.5}  # than was stated, at most; and in all
ENERGIES = (15, 400)  # keV: the range of a scanner of which nothing is stated


def attenuation_ratio(curve: Curve, material: Material, scanner: Scanner | None) -> float:
    """The fitted line integral over the nearest that `material` could give; 1 if it could give that very one.

    A scanner's voltage is relied on, but not its filters.
    """
    paths = np.linspace(0.01, 0.4, 40, dtype=np.float32) * curve.length
    path = paths[None, [max(int(np.count_nonzero(curve(paths[None]) < curve.ceiling - 1)) - 1, 0)]]
    measured = float(curve(path)[0])

    def through(spectrum: Spectrum) -> float:
        return float(-np.log(Beam(spectrum, [material]).transmission(path))[0])

    if scanner is None:
        most, least = path.item() * material.attenuation(ENERGIES)
    else:
        most = least = through(stated := scanner.beam_spectrum)
        if measured < least / SAME:
            least = through(Spectrum.from_table(np.column_stack([stated.energies, stated.shares]), MORE_FILTER))
        if measured > most * SAME and scanner.voltage:
            most = max(most, through(Spectrum.from_tube(scanner.voltage, LEAST_FILTER)))
    return 1.0 if least / SAME <= measured <= most * SAME else measured / float(np.clip(measured, least, most))
