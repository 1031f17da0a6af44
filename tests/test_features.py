"""Cracks, clusters, and missing or extra material in `simulate`."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.distance import pdist

import ctsdk
from ctsdk.simulation.features import Features

GRID = ctsdk.Grid((24, 32, 40), (1, 0.75, 0.6))  # a cube of 24 mm
CUBE = ctsdk.Part(np.ones((1, *GRID.shape), "f4"), GRID, (ctsdk.Material("Al", 0.1),))
RIG = ctsdk.Scanner(detector_shape=(110, 110), pixel_size=0.6, spectrum=((90, 1),))
PLAN = ctsdk.Plan(RIG.views(np.array([[1, 0.2, 0.1], [0.3, 1, 0.6]])), np.arange(2), RIG)


def made(part=CUBE, seed=0, **given):
    return Features.parse(*map(given.get, ("crack", "cluster", "missing", "extra")), None, seed).applied(part)


def change(**given):
    return (made(**given).volumes - CUBE.volumes).sum()


def ball(radius):
    return 4 / 3 * np.pi * radius**3


def box(path, size, center):
    trimesh.creation.box(size).apply_translation(center).export(path)
    return path


@pytest.mark.parametrize("normal", [(0, 0, 1), (1, 1, 0), (-2, 3, 5), (0.02, 1, 0)])
@pytest.mark.parametrize(("width", "opening"), [(14, 0.01), (9, 0.4), (12, 3), (1.1, 0.05), (0.3, 0.1), (0.1, 0.1)])
def test_a_crack_has_its_volume(normal, width, opening):
    assert -change(crack=(0.3, -1.1, 2, *normal, width, opening)) == pytest.approx(
        np.pi / 4 * width**2 * opening, rel=0.02
    )


def test_a_crack_lies_across_its_normal():
    lost = 1 - made(crack="2,-3,1,1,2,-2,13,0.2").fractions[0]
    points, weights = GRID.point(np.argwhere(lost)), lost[lost != 0]
    values, vectors = np.linalg.eigh(np.cov(points.T, aweights=weights))
    assert np.average(points, axis=0, weights=weights) == pytest.approx([2, -3, 1], abs=0.03)
    assert abs(vectors[:, 0] @ [1, 2, -2]) == pytest.approx(3, abs=0.01)
    assert 4 * np.sqrt(values[1:]) == pytest.approx(13, rel=0.02)


@pytest.mark.parametrize(("radius", "percent"), [(9, 4), (3, 50), (0.8, 12), (6, 0.03)])
def test_a_cluster_has_its_porosity_in_separate_pores(radius, percent):
    cluster = (1, 0.4, -2, radius, percent)
    assert -change(cluster=cluster) == pytest.approx(ball(radius) * percent / 100, rel=0.015)
    pores = np.array([list(pore) for pore in Features.parse(None, cluster, None, None, None, 0).cluster[0].pores])
    assert (pdist(pores[:, :3]) >= 2 * pores[0, 3] - 1e-9).all()
    assert np.linalg.norm(pores[:, :3] - cluster[:3], axis=1).max() + pores[0, 3] <= radius + 1e-9


def test_the_seed_places_a_clusters_pores():
    first, again, other = (made(cluster="0,0,0,8,5", seed=seed).fractions for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("radius", [0.2, 4])
def test_a_ball_on_a_face_counts_by_half(radius):
    assert change(extra=(12, 1, 2, radius)) == pytest.approx(ball(radius) / 2, rel=0.01)
    assert -change(missing=[ctsdk.Ball(1, 2, -12, radius), "3,12,0,2"]) == pytest.approx(
        (ball(radius) + ball(2)) / 2, rel=0.01
    )


def test_meshes_leave_no_seam(tmp_path):
    slot = box(tmp_path / "slot.stl", (5.3, 24, 3.1), (1.17, 0, 2.2))
    slotted = made(missing=slot)
    assert CUBE.volumes - slotted.volumes == pytest.approx(5.3 * 24 * 3.1, rel=1e-3)
    assert made(slotted, extra=str(slot)).fractions.sum(dtype=float) == pytest.approx(GRID.size, abs=0.1)
    assert change(extra=[box(tmp_path / "fin.stl", (8, 6, 0.1), (15, 0, 0))]) == pytest.approx(7 * 6 * 0.1, rel=0.01)


def test_extra_material_is_that_which_it_touches():
    left = np.broadcast_to(GRID.coordinates()[0] < 6, GRID.shape)
    part = ctsdk.Part(np.array([left, ~left], "f4"), GRID, (*CUBE.materials, ctsdk.Material("Fe", 7.8)))
    assert made(part, extra="12,0,0,3").volumes - part.volumes == pytest.approx([0, ball(3) / 2], abs=0.5)


@pytest.mark.parametrize("flaws", [{}, {"wall": 0.4, "scale": 1.05, "shift": "1,0,0"}])
@pytest.mark.parametrize(
    ("given", "volume"),
    [({"crack": "0,0,0,1,1,1,16,0.1"}, -np.pi * 6.4), ({"cluster": ["1,2,3,6,10"]}, -ball(6) / 10)],
)
def test_the_projections_lose_that_volume(given, volume, flaws):
    sound, flawed = (ctsdk.simulate(CUBE, PLAN, noise=False, **flaws, **each) for each in ({}, given))
    area = PLAN.views.pixel_size_at((0, 0, 0)).prod(axis=1)
    found = (flawed.projections - sound.projections).sum(axis=(1, 2)) * area / CUBE.materials[0].attenuation(90)
    np.testing.assert_allclose(found, volume * flaws.get("scale", 1) ** 3, rtol=0.02)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"crack": "0,0,0,5,0.1"}, "X,Y,Z,NX,NY,NZ,WIDTH,OPENING"),
        ({"crack": "0,0,0,0,0,0,5,0.1"}, "normal"),
        ({"crack": "0,0,0,0,0,1,0.1,5"}, "at most its WIDTH"),
        ({"crack": "0,0,40,0,0,1,5,0.1"}, "`crack` at 0,0,40 lies outside.*spans x"),
        ({"cluster": "0,0,0,5,80"}, "PERCENT"),
        ({"cluster": "0,0,0,0,5"}, "radius"),
        ({"cluster": "90,0,0,3,5"}, "outside"),
        ({"missing": "0,0,0,99"}, "leaves nothing"),
        ({"missing": "boss.txt"}, "a ball X,Y,Z,RADIUS or a mesh file"),
        ({"missing": "absent.stl"}, "absent.stl"),
        ({"missing": 3}, "`missing` takes"),
        ({"extra": "0,0,0,3"}, "adds nothing"),
        ({"extra": "9000,0,0,3"}, "does not touch"),
    ],
)
def test_bad_features_name_the_cause(given, cause):
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        ctsdk.simulate(CUBE, PLAN, **given)


def test_the_command_takes_them_and_records_no_file_name(cli, tmp_path):
    ctsdk.export(CUBE, tmp_path / "cube.zarr")
    ctsdk.export(PLAN, tmp_path / "plan.zarr")
    given = {"crack": "0,0,0,0,0,1,9,0.2", "cluster": "5,5,5,4,8", "missing": "-12,0,0,3"}
    given["extra"] = box(tmp_path / "secret.stl", (6, 4, 4), (14, 0, 0))
    flags = [f"--{name}={value}" for name, value in given.items()]
    cli("simulate", "--object", "cube.zarr", "--plan", "plan.zarr", *flags, "-o", "scan.zarr")
    scan = ctsdk.load(tmp_path / "scan.zarr")
    np.testing.assert_allclose(scan.projections, ctsdk.simulate(CUBE, PLAN, **given).projections, atol=1e-4)
    assert scan.made_by["options"]["cluster"] == [[5, 5, 5, 4, 8]] and "secret" not in str(scan.made_by)
    assert scan.grid.bounds[1, 0] >= 17
