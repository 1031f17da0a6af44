"""Correcting beam hardening in a part of one material."""

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.data.scan import Scan
from ctsdk.physics.materials import Material
from ctsdk.physics.scanner import Scanner
from ctsdk.physics.spectrum import Beam
from ctsdk.reconstruction.derived import derived_scan

STEP, STEPS = 1 / 128, 2048  # of the table of line integrals, which goes on straight at both ends


def correct_hardening(scan: Scan, material: Material | str | None = None) -> Scan:
    """The scan that a beam of its effective energy alone would give of a part of `material`.

    A line integral p = -ln Σ share x exp(-μ(E) L) is solved for the length L, and replaced by μ(effective energy) L.
    The shares are those of the detector's signal. If the scanner states scatter or a tail of the detector's blur,
    they are taken away first, as they also make thick material look thinner.

    Args:
        scan: It needs its scanner.
        material: What the part is made of. Without it, a scan that knows its scanner and a single material is
            corrected, and any other returned as it is.

    Returns:
        A scan whose views are corrected as they are read, with their weights.

    Examples:
        >>> rig = ctsdk.Scanner(detector_shape=(1, 3), pixel_size=1, spectrum=[(40, 1), (100, 1)])
        >>> mu = ctsdk.Material.parse("Al").attenuation([40, 100])
        >>> measured = -np.log(np.exp(-np.outer([0, 10, 30], mu)).mean(axis=1))  # through 0, 10 and 30 mm
        >>> scan = ctsdk.Scan(measured.reshape(1, 1, 3), rig.views(np.eye(3)[:1]), rig, effective_energy=100)
        >>> (ctsdk.correct_hardening(scan, "Al").projections[0, 0, 1:] / mu[1]).round(1).tolist()
        [10.0, 30.0]
    """
    if material is None and (len(set(scan.materials)) != 1 or scan.scanner is None):
        return scan
    if scan.scanner is None:
        raise CtsdkError("`material` corrects beam hardening, which also needs the spectrum. Give `scanner` FILE.toml.")
    matter = scan.materials[0] if material is None else Material.parse(material)
    beam, integrals = Beam(scan.scanner.beam_spectrum, [matter]), STEP * np.arange(STEPS + 1)
    scan = _without_haze(scan, scan.scanner)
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


def _without_haze(scan: Scan, scanner: Scanner) -> Scan:
    """Without the scanner's scatter and tail, in the views and in the scanner, so that neither goes twice."""
    if not scanner.scatter and not scanner.detector_tail:
        return scan
    spread = scanner.spread(scan.views, scan.views.source[0])  # the point matters only to the focal spot

    def read(view: int) -> tuple[np.ndarray, np.ndarray]:
        values, weights = scan.read(view)
        measured = np.exp(-values.clip(-60, 60))
        # Noise can leave less than the haze. As in a measurement, a starved pixel keeps half a photon.
        primary = np.maximum(spread[view].primary(measured, weights > 0), np.minimum(measured, 0.5 / scanner.photons))
        return -np.log(primary), weights * np.minimum(primary / measured, 1) ** 2

    return derived_scan(scan, read, scanner=scanner.model_copy(update={"scatter": 0.0, "detector_tail": 0.0}))
