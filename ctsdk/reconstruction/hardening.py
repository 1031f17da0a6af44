"""Correcting beam hardening in a part of one material."""

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.data.scan import Scan
from ctsdk.physics.materials import Material
from ctsdk.physics.spectrum import Beam
from ctsdk.reconstruction.derived import derived_scan

STEP, STEPS = 1 / 128, 2048  # of the table of line integrals, which goes on straight at both ends


def correct_hardening(scan: Scan, material: Material | str | None = None) -> Scan:
    """The scan that a beam of its effective energy alone would give of a part of `material`.

    Without `material`, a scan that knows its spectrum and a single material is corrected, and any other returned as it
    is. Views are corrected as they are read.
    """
    if material is None and (len(set(scan.materials)) != 1 or scan.scanner is None):
        return scan
    if scan.scanner is None:
        raise CtsdkError("`material` corrects beam hardening, which also needs the spectrum. Give `scanner` FILE.toml.")
    matter = scan.materials[0] if material is None else Material.parse(material)
    beam, integrals = Beam(scan.scanner.beam_spectrum, [matter]), STEP * np.arange(STEPS + 1)
    lengths = beam.thickness(integrals)
    energy = scan.effective_energy
    if energy is None:
        seen = np.array([scan.read(view)[0][::3, ::3] for view in scan.views.scattered(8)], float)
        seen = seen.clip(0, integrals[-1])
        energy = beam.effective_energy(np.interp(seen, integrals, lengths).sum()[None], seen.sum())
    corrected = lengths * matter.attenuation(energy)
    slopes = np.diff(corrected) / STEP
    offsets, slopes = np.array([corrected[:-1] - slopes * integrals[:-1], slopes], np.float32)

    def read(view: int) -> tuple[np.ndarray, np.ndarray]:
        values, weights = scan.read(view)
        index = (values / np.float32(STEP)).clip(0, STEPS - 1).astype(np.intp)
        slope = slopes[index]
        return offsets[index] + slope * values, weights / slope**2

    # Without materials it cannot be corrected twice.
    notes = scan.metadata | {"hardening_corrected_for": str(matter)}
    return derived_scan(scan, read, effective_energy=energy, materials=(), metadata=notes)
