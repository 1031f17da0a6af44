"""What parts and filters are made of."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ctsdk._base.errors import CtsdkError, suggest

MAX_ENERGY = 800  # keV, where xraydb's tables end
# What engineers ask for and xraydb does not name.
ALLOYS = {
    "aluminium": ("Al", 2.7),
    "steel": ("Fe", 7.85),
    "stainless steel": ("Fe0.71Cr0.2Ni0.09", 7.9),
    "brass": ("Cu0.64Zn0.36", 8.45),
    "csi": ("CsI", 4.51),
    "gadox": ("Gd2O2S", 7.32),
    "gos": ("Gd2O2S", 7.32),
}
# The compositions of ICRU Report 44, as moles in 100 g. Bone is cortical, and lung is inflated.
TISSUES = {
    "soft tissue": ("H10.12C1.191N0.243O4.425Na0.009P0.01S0.009Cl0.006K0.008", 1.06),
    "muscle": ("H10.12C1.191N0.243O4.438Na0.004P0.006S0.009Cl0.003K0.01", 1.05),
    "fat": ("H11.31C4.979N0.05O1.738Na0.004S0.003Cl0.003", 0.95),
    "blood": ("H10.12C0.916N0.236O4.657Na0.004P0.003S0.006Cl0.008K0.005Fe0.002", 1.06),
    "brain": ("H10.62C1.207N0.157O4.45Na0.009P0.013S0.006Cl0.008K0.008", 1.04),
    "lung": ("H10.22C0.874N0.221O4.682Na0.009P0.006S0.009Cl0.008K0.005", 0.26),
    "bone": ("H3.373C1.29N0.3O2.719Na0.004Mg0.008P0.333S0.009Ca0.561", 1.92),
}
LIGHT_ELEMENTS = set("HBCNOFPS")


@dataclass(frozen=True)
class Material:
    """What a part, a filter or a scintillator is made of. Wherever one is taken, a text for `parse` does as well.

    Args:
        formula: Its chemical formula, such as "Al2O3".
        density: In g/cm³.

    Examples:
        >>> ctsdk.Material.parse("steel")
        Material(formula='Fe', density=7.85)
    """

    formula: str
    density: float  # g/cm³

    @classmethod
    def parse(cls, text: str | Material) -> Material:
        """The material that a text names.

        Args:
            text: A name ("aluminium", "PEEK", "bone"), or a name or formula with a density in g/cm³ ("Al2O3:3.95"),
                in any letter case.

        Returns:
            The material. One that is given is returned as it is.

        Examples:
            >>> str(ctsdk.Material.parse("al2o3: 3.95"))
            'Al2O3:3.95'
        """
        if isinstance(text, Material):
            return text
        name, colon, density = (part.strip() for part in text.partition(":"))
        known = _known()
        named = known.get(re.sub(r"[\s_]+", " ", name.lower()))
        if not colon:
            if named is None:
                raise CtsdkError(
                    f"The material '{text}' is unknown.{suggest(name, known)} Give a name such as Al, steel or "
                    "PEEK, or a formula with its density in g/cm3, such as Al2O3:3.95."
                )
            return cls(*named)
        if not re.fullmatch(r"\d*[.,]?\d+", density) or not 0 < float(density.replace(",", ".")) < 30:
            raise CtsdkError(f"Material '{text}': the density must be a number of g/cm3, between 0 and 30.")
        return cls(_formula(name, named and named[0]), float(density.replace(",", ".")))

    def __str__(self) -> str:
        tissue = next((name for name, known in TISSUES.items() if known == (self.formula, self.density)), None)
        return tissue or f"{self.formula}:{self.density:g}"

    def attenuation(self, energies: ArrayLike) -> np.ndarray:
        """The linear attenuation coefficient, coherent scattering included, from Elam's tables in xraydb.

            μ(E) = density x Σ over the elements of (share of the mass) x (mass attenuation at E)

        Args:
            energies: In keV, up to 800.

        Returns:
            μ in 1/mm, in the shape of `energies`.

        Examples:
            >>> ctsdk.Material.parse("Al").attenuation([50, 100]).round(3).tolist()
            [0.099, 0.046]
        """
        xraydb = _xraydb()
        # Not `material_mu`, which would look the formula CO up as cobalt.
        masses = {
            symbol: count * xraydb.atomic_mass(symbol) for symbol, count in xraydb.chemparse(self.formula).items()
        }
        in_ev = np.atleast_1d(energies) * 1e3
        per_gram = sum(mass * xraydb.mu_elam(symbol, in_ev) for symbol, mass in masses.items()) / sum(masses.values())
        return np.reshape(per_gram * self.density / 10, np.shape(energies))


@cache
def _xraydb() -> Any:
    with warnings.catch_warnings():  # importing it overrides the program's warning filters
        import xraydb
    return xraydb


def _elements() -> dict[str, int]:
    xraydb = _xraydb()
    return {xraydb.atomic_symbol(number): number for number in range(1, 93)}


def _known() -> dict[str, tuple[str, float]]:
    """Formula and density by lower-case name, symbol, or formula if only one material has it."""
    xraydb = _xraydb()
    named = {name: (material.formula, material.density) for name, material in xraydb.get_materials().items()}
    known = {}
    for symbol in _elements():
        element = named.get(xraydb.atomic_name(symbol), (symbol, xraydb.atomic_density(symbol)))
        known[symbol.lower()] = known[xraydb.atomic_name(symbol)] = (symbol, element[1])
    for material in named.values():
        if all(other == material for other in named.values() if other[0] == material[0]):
            known.setdefault(material[0].lower(), material)
    return known | named | ALLOYS | TISSUES


def _readings(text: str, symbols: dict[str, str]) -> Iterator[str]:
    """Each way to spell lower-case `text` with element symbols."""
    if not text:
        yield ""
    elif not text[0].isalpha():
        yield from (text[0] + rest for rest in _readings(text[1:], symbols))
    else:
        for head in dict.fromkeys((text[:1], text[:2])):
            if head in symbols:
                yield from (symbols[head] + rest for rest in _readings(text[len(head) :], symbols))


def _formula(name: str, known: str | None) -> str:
    """`name` in proper letter case. `known` is the formula of the material that has this name, if any."""
    xraydb = _xraydb()
    if known and known.lower() != name.lower():
        return known
    symbols = {symbol.lower(): symbol for symbol in _elements()}
    readings = list(islice(_readings(name.lower(), symbols), 4096)) if 0 < len(name) <= 60 else []
    readings = [reading for reading in readings if xraydb.validate_formula(reading)]
    if name in readings and name != name.upper():
        return name
    common = {material.formula for material in xraydb.get_materials().values()} | {known}
    likely = [r for r in readings if r in common or set(filter(str.isalpha, r)) <= LIGHT_ELEMENTS] or readings
    if len(likely) > 1:
        raise CtsdkError(
            f"The formula '{name}' can mean {' or '.join(likely[:3])}. Write it in mixed letter case; "
            "a formula of capitals alone needs a count after each element, such as C1O1."
        )
    if not likely:
        raise CtsdkError(f"The material '{name}' is neither a known name nor a chemical formula such as Al2O3.")
    return likely[0]


Materials = str | Material | Sequence[str | Material] | None
