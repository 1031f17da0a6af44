"""The contract of inspectors, on exact projections of a small casting."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

import ctsdk
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.motion import similarity
from ctsdk.testing.contracts import Contract
from ctsdk.testing.shapes import Ellipsoids, free_poses

# In mm: a body, and a cavity without which it would look the same turned over.
CASTING = Ellipsoids(
    1, parts=[(1, (0, 0, 0), (13, 10.5, 9), (0, 0, 0)), (-1, (7.5, 2, 1.5), (2.5, 2, 3), (0.5, -0.3, 0))]
)
PORE = Ball(-1, 0.5, -0.5, 1.25)
SITES = np.array([(0, 0, 0), (-7, 0, 1), (-2, 5.5, -2), (1, -5.5, 2), (3, -1.5, -5)])  # all over 3 mm deep
PIXEL, VOXEL, ENERGY = 0.6, 0.4, 100  # mm at the part, mm, keV
RAYS_ACROSS = 3  # a pixel


@cache
def _part() -> ctsdk.Part:
    grid = ctsdk.Grid((49, 57, 69), VOXEL)
    return ctsdk.Part(CASTING.volume(grid).clip(0, 1)[None], grid, (ctsdk.Material.parse("Al"),))


@cache
def _scan(pores: tuple[Ball, ...], seed: int = 0) -> ctsdk.Scan:
    """With the casting a little misplaced. It is read-only, since all tests share it."""
    views = free_poses(16, 0, 300, PIXEL * 4 / 3, (52, 52))
    real = views.transformed(similarity((0, 0, 0), (0.3, -0.2, 0.1), np.radians([0.5, -0.4, 0.6])))
    voids = Ellipsoids(1, parts=[(-1, pore.center, (pore.radius,) * 3, (0, 0, 0)) for pore in pores])
    paths = sum(shape.projections(real.subdivided(RAYS_ACROSS)) for shape in (CASTING, voids))
    rays = np.exp(-paths * _part().materials[0].attenuation(ENERGY))
    signal = ctsdk.summed(rays, (1, RAYS_ACROSS, RAYS_ACROSS)) / RAYS_ACROSS**2
    scanner = ctsdk.Scanner(detector_shape=views.detector_shape, spectrum=((ENERGY, 1),), photons=10_000)
    projections = scanner.detect(signal, np.random.default_rng(seed))
    projections.flags.writeable = False
    return ctsdk.Scan(projections, views, scanner)


@cache
def _examination(pores: tuple[Ball, ...], seed: int = 0, roi: Ball | None = None) -> ctsdk.Examination:
    return ctsdk.examine(_scan(pores, seed), _part(), roi=roi)


def _at(pore: Ball, defects: Sequence[ctsdk.Defect]) -> list[ctsdk.Defect]:
    return [each for each in defects if np.linalg.norm(each.position - pore.center) < max(pore.radius, 2 * PIXEL)]


class InspectorContract(Contract):
    """No defect in a defect-free part, a pore where there is one, and a true `smallest_visible`.

    >>> class TestDifference(ctsdk.testing.InspectorContract):
    ...     name = "difference"
    """

    kind = "inspector"

    @staticmethod
    def case(pore: bool = False) -> tuple[ctsdk.Scan, ctsdk.Part]:
        """A small scan and its model: 16 noisy views of an aluminium ellipsoid, 26 mm long, about the origin.

        Args:
            pore: Whether the scan shows a pore of 2.5 mm at (-1, 0.5, -0.5). The model never has it.

        Returns:
            The scan and the part. Every call gives the same objects, so do not change them.

        >>> scan, part = ctsdk.testing.InspectorContract.case()
        >>> scan.projections.shape
        (16, 52, 52)
        """
        return _scan((PORE,) if pore else (), 0), _part()

    def test_a_defect_free_part_has_no_defect(self, plugin: Any) -> None:
        assert not plugin.checked(_examination(())).defects

    def test_a_pore_is_found_once_and_located(self, plugin: Any) -> None:
        defects = plugin.checked(_examination((PORE,))).defects
        assert [defect.kind for defect in defects] == ["pore"]
        assert np.linalg.norm(defects[0].position - PORE.center) < PIXEL
        assert PORE.radius < defects[0].diameter < 4 * PORE.radius, "Its diameter is off by more than a factor of 2."

    def test_the_same_scan_gives_the_same_findings(self, plugin: Any) -> None:
        first, _, again = (plugin.checked(_examination(pores)) for pores in ((PORE,), (), (PORE,)))
        assert len(again.defects) == len(first.defects)
        for one, other in zip(first.defects, again.defects, strict=True):
            assert one.kind == other.kind
            np.testing.assert_allclose([*other.position, other.diameter], [*one.position, one.diameter], atol=1e-3)
        np.testing.assert_allclose(again.smallest_visible or 0, first.smallest_visible or 0, atol=1e-3)

    def test_pores_of_the_claimed_size_are_found(self, plugin: Any) -> None:
        if (claim := plugin.checked(_examination(())).smallest_visible) is None or claim > 5:
            return  # it claims nothing about the pores that fit in this part
        pores = tuple(Ball(x, y, z, claim / 2) for x, y, z in SITES.tolist())
        # Large pores would merge, so each then has a scan of its own.
        groups = [pores] * 3 if claim < 2 else [(pore,) for pore in pores] * 3
        hits = 0
        for seed, group in enumerate(groups, 1):
            defects = plugin.checked(_examination(group, seed)).defects
            hits += sum(bool(_at(pore, defects)) for pore in group)
        # A true 9 in 10 falls short of this once in 80 times.
        assert hits >= 11, f"It claims to find pores of {claim:.2g} mm 9 times in 10, and found {hits} of 15."

    def test_it_keeps_to_the_regions(self, plugin: Any) -> None:
        pores = PORE, Ball(-8, 0, 1, PORE.radius)
        defects = plugin.checked(_examination(pores, roi=Ball(0, 0, 0, 3.5))).defects
        assert len(defects) == 1 and _at(PORE, defects), "Only one of the two pores lies in the region."
