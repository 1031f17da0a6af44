"""X-ray spectra, and how a beam of one passes through materials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.physics.materials import MAX_ENERGY, Material

TABLE_STEPS = 4096
OPAQUE = 70  # the largest line integral
BANDS = 32  # energy bands of a beam; behind a filter, finer ones change line integrals by less than 1%


@dataclass(frozen=True)
class Spectrum:
    """`energies` in keV, and the share of the photons, or of a detector's signal, at each."""

    energies: tuple[float, ...]
    shares: tuple[float, ...]

    @classmethod
    def from_table(cls, table: np.ndarray, filters: Mapping[str, float] | None = None) -> Spectrum:
        """From rows of energy and photon count, behind `filters` given as material and thickness in mm."""
        energies, photons = table[table[:, 1] != 0].T
        if not len(energies) or photons.min() < 0:
            raise CtsdkError("A spectrum's photon counts must be 0 or more, and not all 0.")
        if energies.min() < 0.1 or not 5 <= energies.max() <= MAX_ENERGY:
            raise CtsdkError(
                f"A spectrum's energies must be in keV, and end between 5 and {MAX_ENERGY}; "
                f"these run from {energies.min():g} to {energies.max():g}."
            )
        for material, thickness in (filters or {}).items():
            photons = photons * np.exp(-Material.parse(material).attenuation(energies) * thickness)
        if not photons.sum() > 0:
            raise CtsdkError("The filters stop the whole beam. Their thicknesses are in mm.")
        kept = np.flatnonzero(photons > 1e-12 * photons.max())
        kept = kept[np.argsort(energies[kept], kind="stable")]
        return cls(tuple(energies[kept].tolist()), tuple((photons[kept] / photons[kept].sum()).tolist()))

    @classmethod
    def from_tube(cls, voltage: float, filters: Mapping[str, float] | None = None) -> Spectrum:
        """A tungsten tube at `voltage` kV."""
        return _tube(voltage, tuple((filters or {}).items()))

    @property
    def mean_energy(self) -> float:
        return float(np.dot(self.energies, self.shares))


@lru_cache(maxsize=32)
def _tube(voltage: float, filters: tuple[tuple[str, float], ...]) -> Spectrum:
    # SpekPy takes two seconds to start, so its table for the default scanner is kept.
    table = np.loadtxt(Path(__file__).with_name("tube_225kv.txt")) if voltage == 225 else tube_table(voltage)
    return Spectrum.from_table(table, dict(filters))


def tube_table(voltage: float) -> np.ndarray:
    """Rows of keV and photons, from a tungsten anode at 12 degrees."""
    import spekpy

    return np.column_stack(spekpy.Spek(kvp=voltage, th=12, dk=1 if voltage > 50 else 0.5).get_spectrum())


class Beam:
    """transmission = sum over energies of share x exp(-sum over materials of attenuation x path)."""

    def __init__(self, spectrum: Spectrum, materials: Sequence[Material]) -> None:
        energies, shares = np.array(spectrum.energies), np.array(spectrum.shares)
        self._energies = energies
        self._table = np.array([material.attenuation(energies) for material in materials])
        # A band's error grows with its photons and the square of the spread of attenuation within it.
        logs = np.log(self._table)
        span = np.cumsum(np.cbrt(shares * np.diff(logs, prepend=logs[:, :1]) ** 2 / self._table**0.5).sum(axis=0))
        band = np.unique(np.floor(span / max(span[-1], 1e-9) * (BANDS - 1e-6)), return_inverse=True)[1]
        self.shares = np.bincount(band, shares).astype(np.float32)
        self.attenuation = np.array([np.bincount(band, shares * row) / self.shares for row in self._table], np.float32)

    def transmission(self, paths: np.ndarray) -> np.ndarray:
        """For `paths` in mm, with the materials along the first axis."""
        # Most rays meet the first material alone, and looking them up is many times faster.
        longest, offsets, slopes = self._first_material
        lengths = np.clip(paths[0], 0, longest, dtype=np.float32)
        steps = np.sqrt(lengths * np.float32((TABLE_STEPS - 1) ** 2 / longest)).astype(np.intp)
        total = np.asarray(np.exp(offsets[steps] + slopes[steps] * lengths))
        if (mixed := paths[1:].any(axis=0)).any():
            total[mixed] = self._summed(paths[:, mixed])
        return total

    @cached_property
    def _first_material(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The log of its transmission as straight pieces, which are shortest at first, where the beam hardens most."""
        longest = float(OPAQUE / self.attenuation[0].min())
        lengths = longest * (np.arange(TABLE_STEPS + 1) / (TABLE_STEPS - 1)) ** 2
        logs = np.log(np.exp(-np.minimum(np.outer(lengths, self.attenuation[0]), OPAQUE)) @ self.shares)
        slopes = np.diff(logs) / np.diff(lengths)
        return longest, (logs[:-1] - slopes * lengths[:-1]).astype(np.float32), slopes.astype(np.float32)

    def _summed(self, paths: np.ndarray) -> np.ndarray:
        total = np.zeros(paths.shape[1:], np.float32)
        for share, attenuation in zip(self.shares, self.attenuation.T, strict=True):
            # Clipped, since exp is slow where its result is denormal.
            total += share * np.exp(np.maximum(np.einsum("m,m...->...", -attenuation, paths), -OPAQUE))
        return total

    def thickness(self, line_integrals: np.ndarray) -> np.ndarray:
        """The mm of the first material that give `line_integrals`, from 0 up."""
        attenuation, shares = self.attenuation[0].astype(float), self.shares / self.shares.sum(dtype=float)
        paths = np.zeros(np.shape(line_integrals))
        # The line integral is concave in the path, so Newton's method approaches it from below.
        for _ in range(30):
            left = shares * np.exp(-paths[..., None] * attenuation)
            total = left.sum(axis=-1)
            paths += (line_integrals + np.log(total)) * total / (left @ attenuation)
        return paths

    def contrast(self, paths: np.ndarray, mixture: np.ndarray) -> np.ndarray:
        """The attenuation, in 1/mm, that a `mixture` of the materials has in the beam that `paths` hardened."""
        exponents = np.einsum("me,m...->...e", self.attenuation, paths)
        left = self.shares * np.exp(exponents.min(axis=-1, keepdims=True) - exponents)
        return (left * (mixture @ self.attenuation)).sum(axis=-1) / left.sum(axis=-1)

    def effective_energy(self, paths: np.ndarray, line_integral: float) -> float:
        """The energy, in keV, at which one line would give `line_integral` along `paths`."""
        # Searched from the top, since below a K edge the same value comes again.
        lines = np.maximum.accumulate((paths @ self._table)[::-1])
        return float(np.interp(line_integral, lines, self._energies[::-1]))
