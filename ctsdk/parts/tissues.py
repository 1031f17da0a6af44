"""A patient's CT as soft tissue, bone and metal.

Each voxel becomes the mixture of two neighbours in the row air, soft tissue, bone, metal that attenuates as it does:

    Σ fraction x μ(material) = μ(water) x (1 + HU / 1000),    at the CT's energy

So lung and fat are thin soft tissue. Bone or metal that is denser than the tables' has a fraction above 1.
"""

import numpy as np

from ctsdk._base.errors import CtsdkError, warn
from ctsdk.data.part import Part
from ctsdk.geometry.grid import Grid
from ctsdk.physics.materials import Material

ENERGY = 70  # keV: about the effective energy of a CT at 120 kV
METAL = 2500  # HU; bone stays below this
TWELVE_BITS = 4095


def from_hounsfield(data: np.ndarray, grid: Grid, metal: Material | None) -> Part:
    """The part keeps the CT's grid, and its couch. `metal` defaults to titanium."""
    grid.require_memory(28, "The part")
    hu = np.asarray(data, np.float32)
    if not np.isfinite(hu).all() or not (top := float(hu.max())) > -500:
        raise CtsdkError("The CT shows no body: it holds only air, or values that are not finite.")
    materials = Material.parse("soft tissue"), Material.parse("bone"), metal or Material.parse("titanium")
    water = Material.parse("water").attenuation(ENERGY)
    soft, bone, solid = (1000 * float(material.attenuation(ENERGY) / water - 1) for material in materials)
    if solid <= METAL:
        raise CtsdkError(f"`metal` must attenuate more than bone, but {materials[2]} has {solid:.0f} HU.")

    fractions = np.zeros((2 + (top > METAL), *grid.shape), np.float32)
    fractions[0], fractions[1] = _mixture(hu, soft, bone)
    if top > METAL:
        values = hu[inside := hu > METAL]
        if top <= min(TWELVE_BITS, solid) and np.count_nonzero(values == top) > 1:
            warn(f"The CT's scale ends at {top:.0f} HU, so the voxels of that value are taken for solid metal.")
            values[values == top] = solid
        fractions[1, inside], fractions[2, inside] = _mixture(values, bone, solid)
    elif metal:
        warn(f"No voxel is above {METAL} HU, so the CT holds no `metal`.")
    return Part(fractions, grid, materials[: len(fractions)])


def _mixture(hu: np.ndarray, light: float, heavy: float) -> tuple[np.ndarray, np.ndarray]:
    """The fractions of two materials of these HU. Beyond either, it is that one at another density."""
    share = ((hu - light) / (heavy - light)).clip(0)
    first, second = (hu + 1000) / (light + 1000), (hu + 1000) / (heavy + 1000)
    return np.minimum(first, 1 - share).clip(0), np.minimum(second, share).clip(0)
