"""The evidence in a volume, with a model or without."""

from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball
from ctsdk.inspection.acceptance import Bodies, Searched
from ctsdk.inspection.conformity import Conformity
from ctsdk.inspection.deviations import patches
from ctsdk.inspection.findings import Findings, SurfaceMap, place
from ctsdk.inspection.region import Mask, volume_within, within
from ctsdk.inspection.verdict import Demands, Evidence
from ctsdk.inspection.voids import buried_defects, smallest_visible
from ctsdk.registration.nominal import Drawing
from ctsdk.surfaces.points import SurfacePoints, moved, wall_thickness
from ctsdk.surfaces.segmentation import OUTSIDE, segment

MOST_POINTS = 100_000  # of the surface map


class VolumeAnalysis:
    """`to_cad` leads from the volume's coordinates to the model's, and without a model changes nothing.

    `held` tells the points of the volume that belong to a fixture.
    """

    def __init__(
        self, volume: Volume, drawing: Drawing | None, demands: Demands, held: Mask, iso_value: float | None
    ) -> None:
        self.volume, self._held, self.to_cad = volume, held, np.eye(4)
        self.segmentation, self._voxel = segment(volume, demands.false_alarm, iso_value), min(volume.grid.voxel_size)
        self.blur = self.segmentation.levels.blur * float(volume.grid.spacing.prod() ** (1 / 3))
        self.conformity: Conformity | None = None
        if drawing is None:
            self._surface = SurfacePoints.of(self.segmentation.field, self.segmentation)
        else:
            nominal = drawing.nominal(self._voxel, self.blur)
            self.conformity = fit = Conformity(self.segmentation, nominal, demands.defect_size, held)
            self.segmentation, self._surface, self.to_cad = fit.segmentation, fit.surface, fit.to_cad

    def mapped(self, points: np.ndarray) -> SurfaceMap:
        """Of (n, 3) points on the surface, in the volume's coordinates. Those on a pore get NaN."""
        field, (deviation, thickness) = self.segmentation.field, np.full((2, len(points)), np.nan)
        outer = self.segmentation.label_at(points + max(field.grid.voxel_size) * field.normals(points)) == OUTSIDE
        thickness[outer] = wall_thickness(self.segmentation, points[outer])
        if self.conformity:
            deviation[outer] = self.conformity.deviations(points[outer])
        return SurfaceMap(moved(points, self.to_cad), deviation, thickness)

    def measurements(self) -> dict[str, Any]:
        """The `measurements` and the `surface_map` of an `Inspection`, and its `registration`."""
        surface, levels = self._surface, self.segmentation.levels
        found = self.mapped(surface.some(MOST_POINTS).points)
        own = surface[~self._held(surface.points)]
        if self.conformity:
            sides = np.ptp(found.points[np.isfinite(found.deviation)], axis=0).tolist()
        else:
            sides = own.sides().tolist() if len(own) > 100 else None
        air, material = (float(np.median(level[levels.inside])) for level in (levels.air, levels.material))
        measured = {
            "sides": sides, "volume": self.segmentation.volume, **found.summary(), "air": air, "material": material,
            "noise": float(levels.noise.min()), "blur": self.blur,
        }  # fmt: skip
        registration = self.conformity.summary() if self.conformity else {}
        return {"measurements": measured, "surface_map": found, "registration": registration}

    def evidence(self, regions: tuple[Ball, ...]) -> Evidence:
        """In the model's coordinates, as the `regions` are."""
        segmentation, fit, to_volume = self.segmentation, self.conformity, np.linalg.inv(self.to_cad)

        def in_part(points: np.ndarray) -> np.ndarray:
            return segmentation.in_part(moved(points, to_volume))

        corners = moved(self.volume.grid.corners, self.to_cad)
        bounds = np.array([corners.min(axis=0), corners.max(axis=0)])
        for ball in regions:
            if not volume_within([ball], in_part, bounds):
                frame = "CAD" if fit else "the volume's"
                raise CtsdkError(f"`roi={ball}` lies outside the part's material. Give it in {frame} coordinates.")
        size = volume_within(regions, in_part, bounds) if regions else segmentation.volume

        defects = buried_defects(segmentation, self._surface)
        held = self._held(np.array([defect.position for defect in defects]).reshape(-1, 3))
        defects = [d for d, is_held in zip(defects, held, strict=True) if not is_held] + (fit.defects if fit else [])
        defects = [defect.moved(self.to_cad) for defect in defects]
        if regions:
            defects = [d for d, reaches in zip(defects, Bodies(defects).reaching(regions), strict=True) if reaches]
        surface, notes, doubt = [], "", None
        if fit:
            surface = patches(self._surface.moved(self.to_cad), fit.deviations(self._surface.points), fit.finest)
            if len(unseen := fit.unseen[within(regions, fit.unseen)] if regions else fit.unseen):
                doubt = f"The part runs out of the volume, as at {place(unseen[0])}. Give what is in it as the `roi`."
        elif self._is_cut():
            notes = " The part runs out of the volume, and only what lies in it was searched."
        scores = [defect.score for defect in defects if defect.kind == "pore"]
        found = Findings(
            defects, surface, smallest_visible(segmentation), "Use smaller voxels, or more dose or views.",
            threshold=segmentation.threshold, pore_score=max(scores, default=None),
        )  # fmt: skip
        return Evidence(
            found, Searched(regions, in_part, bounds, size), lambda: doubt, fit.finest if fit else 0, notes=notes
        )

    def _is_cut(self) -> bool:
        whole = (slice(None),) * 3
        faces = ((*whole[:axis], end, *whole[axis + 1 :]) for axis in range(3) for end in (slice(1), slice(-1, None)))
        return any((self.segmentation.labels.painted(face) != OUTSIDE).any() for face in faces)
