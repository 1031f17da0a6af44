"""A scanned patient as a source of training examples."""

from dataclasses import dataclass, replace

import numpy as np

from ctsdk.chest.constants import SIZE, VOXEL_SIZE
from ctsdk.chest.histogram import linearised, reconciled
from ctsdk.chest.synthesis import disease, film
from ctsdk.chest.synthesis.cone import Paths, project
from ctsdk.chest.synthesis.labels import LEFT, RIGHT, labelled
from ctsdk.chest.synthesis.warp import Pose, warp

DISEASES = {"mass": 0.55, "effusion": 0.15, "consolidation": 0.2, "missing lung": 0.1}
LEAST_LUNG_MM = 5  # on a ray, for it to lie within the lungs' outline


def lung_box(paths: Paths) -> np.ndarray:
    """The lungs' edges in pixels from the image's corner, as ((top, left), (bottom, right))."""
    inside = np.argwhere(paths.lung >= min(LEAST_LUNG_MM, paths.lung.max()))
    return np.array([inside.min(axis=0), inside.max(axis=0) + 1], float)


@dataclass(frozen=True, eq=False)
class Relative:
    """A chest that `Patient.relative` made up.

    `density` is (z, y, x), 0 for air and 1 for water. `masses` has the box around each mass that was inserted.
    """

    density: np.ndarray
    labels: np.ndarray
    masses: list[disease.Box]

    def films(self, rng: np.random.Generator) -> list[np.ndarray]:
        """A cone-beam PA and lateral with the faults of real ones, prepared as `ctsdk.chest.frame` prepares those."""
        images = []
        for view, paths in project(self.density, self.labels, VOXEL_SIZE, rng).items():
            box = lung_box(paths)
            image = film.exposed(paths, box, view, VOXEL_SIZE, rng)
            image = film.misalign(image, rng) if view == "lateral" else image
            film.mark(image, rng)
            air = float(np.quantile(image, 0.005))
            for turns in range(4):  # the film may not cover the cube
                np.rot90(image, turns)[: rng.integers(1, 14) * (rng.random() < 0.12)] = 0
            image = linearised(image, box + rng.normal(0, 2, (2, 2)), air, view)
            images.append(image / max(image.max(), 1e-6))
        return [image.astype(np.float32) for image in (images[0], reconciled(*images))]


class Patient:
    """Makes up relatives of one scanned patient, so that a model can learn from few.

    Args:
        hu: A chest in its cube with the whole margin, as `Case.read(MARGIN)` gives it.

    >>> hu = np.full((160, 160, 160), -1000.0)
    >>> hu[20:140, 35:125, 20:140] = 40  # a body
    >>> hu[40:120, 50:110, 30:70] = hu[40:120, 50:110, 90:130] = -850  # its lungs
    >>> rng = np.random.default_rng(0)
    >>> relative = ctsdk.chest.Patient(hu).relative(rng, standing=True, diseased=0.5)
    >>> relative.density.shape, [image.shape for image in relative.films(rng)]
    ((128, 128, 128), [(128, 128), (128, 128)])
    """

    def __init__(self, hu: np.ndarray) -> None:
        self._scan = labelled(hu)

    def relative(
        self,
        rng: np.random.Generator,
        *,
        standing: bool = False,
        single: bool = False,
        mirrored: bool = False,
        sharpened: bool = False,
        diseased: float = 0.0,
        size: int = SIZE,
        voxel_size: float = VOXEL_SIZE,
    ) -> Relative:
        """Warp the patient at random, change their tissues, and perhaps give them diseases.

        Args:
            rng: The source of all random draws.
            standing: Pose them as for a film: at full inspiration, off centre, and filling the cube's height.
            single: Change less in depth, since the relative will be shown without a lateral.
            mirrored: Swap left and right.
            sharpened: Undo the blur of the warp's interpolation.
            diseased: The chance of a disease, and after each, of another.
            size: The voxels along the cube's edge, a multiple of 8.
            voxel_size: Their edge in mm.

        Returns:
            The chest, which can give its `films`.
        """
        count = min(rng.geometric(1 - diseased) - 1, 4) if diseased < 1 else 4
        kinds = list(rng.choice(list(DISEASES), count, p=list(DISEASES.values())))
        lost = int(rng.choice([RIGHT, LEFT]))
        pose = Pose(standing, single, mirrored, sharpened, 0.0, size, voxel_size)
        if "missing lung" in kinds:
            pose = replace(pose, pulled=rng.uniform(-2, 12) * (1 if lost == LEFT else -1))
        density, labels = warp(self._scan, rng, pose)
        masses = []
        for kind in kinds:
            sides = labels & int(rng.choice([RIGHT, LEFT, RIGHT | LEFT])) > 0
            if kind == "mass":
                masses.append(disease.add_mass(density, labels, rng, voxel_size))
            elif kind == "effusion":
                disease.add_effusion(density, sides, rng, standing)
            elif kind == "consolidation":
                disease.add_consolidation(density, sides, rng)
            else:
                disease.remove_lung(density, labels & lost > 0, rng)
        return Relative(density, labels, [box for box in masses if box])
