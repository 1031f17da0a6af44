"""What a detector makes of photons of each energy: their share of its signal, and of its noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.physics.materials import Material
from ctsdk.physics.spectrum import Beam, Spectrum

Layers = tuple[tuple[str, float], ...]  # material and mm
STEP, STEPS = 1 / 64, 1024  # of the table of line integrals


@dataclass(frozen=True, eq=False)
class Response:
    """A photon of energy E that the scintillator stops adds E to the signal, and E² to its variance.

    `signal` and `variance` hold each energy's share of those in air. The signal's unit is the mean detected photon in
    air. `gain` is variance over signal there, <E²> / <E>². A counter has no `variance` of its own, and the gain 1.
    """

    signal: Spectrum
    variance: Spectrum | None = None
    gain: float = 1.0

    def gains(self, line_integrals: np.ndarray, material: Material) -> np.ndarray:
        """Variance over signal behind `material`. It grows with the depth, where the photons left are the hard ones."""
        steps = np.clip(np.nan_to_num(line_integrals) * np.float32(1 / STEP) + 0.5, 0, STEPS).astype(np.intp)
        if material not in self._tables:
            beam = Beam(self.signal, [material])
            paths = beam.thickness(STEP * np.arange(STEPS + 1))[None]
            ratio = self.noise_beam([material]).transmission(paths) / beam.transmission(paths)
            self._tables[material] = self.gain * ratio
        return self._tables[material][steps]

    def noise_beam(self, materials: Sequence[Material]) -> Beam:
        """Its transmission is the photons' variance over that in air."""
        return Beam(self.variance or self.signal, materials)

    @cached_property
    def _tables(self) -> dict[Material, np.ndarray]:
        return {}


@lru_cache(maxsize=32)
def response(spectrum: Spectrum, absorbers: Layers, scintillator: Layers) -> Response:
    """Of a detector with `scintillator`, or of a photon counter without one, to `spectrum` behind `absorbers`."""
    if not absorbers and not scintillator:
        return Response(spectrum)
    energies = np.array(spectrum.energies)

    def integrals(layers: Layers) -> np.ndarray:
        return np.sum([Material.parse(name).attenuation(energies) * mm for name, mm in layers], axis=0)

    photons = np.array(spectrum.shares) * np.exp(-integrals(absorbers))
    if not photons.sum() > 0:
        raise CtsdkError("The window and the air stop the whole beam. Their thicknesses are in mm.")
    if not scintillator:
        return Response(Spectrum.from_table(np.column_stack([energies, photons])))
    photons *= -np.expm1(-integrals(scintillator))
    photons /= photons.sum()
    signal, variance = (Spectrum.from_table(np.column_stack([energies, photons * energies**n])) for n in (1, 2))
    return Response(signal, variance, float(photons @ energies**2 / (photons @ energies) ** 2))
