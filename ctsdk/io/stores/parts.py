"""Parts in Zarr. The store is also an OME-Zarr image, of the first material's fractions."""

from pathlib import Path

import numpy as np

from ctsdk.data.part import Part
from ctsdk.geometry.ball import balls
from ctsdk.geometry.grid import Grid
from ctsdk.io.stores.store import Store, create_store
from ctsdk.io.stores.volumes import write_image
from ctsdk.physics.materials import Material


def write_part(path: Path, part: Part) -> None:
    group = create_store(
        path,
        "part",
        part.made_by,
        grid=part.grid.describe(),
        materials=[{"formula": material.formula, "density": material.density} for material in part.materials],
        defects=[list(ball) for ball in part.defects],
        regions=[list(ball) for ball in part.regions],
    )
    for index, fraction in enumerate(part.fractions):
        write_image(group.create_group(f"material{index}") if index else group, fraction, part.grid)


def read_part(store: Store) -> Part:
    header = store.header
    grid, materials = Grid(**header["grid"]), tuple(Material(**material) for material in header["materials"])
    grid.require_memory(4 * len(materials) + 4, f"Reading {store.path}")
    fractions = np.empty((len(materials), *grid.shape), np.float32)
    for index in range(len(materials)):
        fractions[index] = store.read(f"material{index}/0" if index else "0")
    defects, regions = balls(header["defects"], "defect"), balls(header["regions"], "region")
    return Part(fractions, grid, materials, defects, regions, header["made_by"])
