import itertools

import nibabel
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import label
from scipy.spatial.transform import Rotation

import ctsdk
from ctsdk.parts.voxels import voxelize


def box(path, low, high):
    trimesh.creation.box(bounds=[low, high]).export(path)
    return path


@pytest.mark.parametrize("name", ["heart-gear", "round-heart-gear", "dent-gear"])
def test_gears_have_the_papers_size_and_six_buried_pores(name):
    parts = [ctsdk.phantom(name, variant, voxel_size=1) for variant in range(6)]
    np.testing.assert_allclose(np.ptp(parts[0].outline, axis=0) + 1, (100, 80, 80), atol=0.01)
    assert label(parts[0].fractions[0] > 0.5)[1] == 1
    assert len({part.defects for part in parts}) == 6
    for part in parts:
        assert np.array_equal(part.fractions, parts[0].fractions)
        wall = ctsdk.Ball(*part.defects[0].center, 3)
        assert part.contents(wall)[0] == pytest.approx(4 / 3 * np.pi * 27, rel=0.02)
        assert (part.fractions - part.flawed()).sum() == pytest.approx(4 / 3 * np.pi, rel=0.02)


@given(st.lists(st.floats(-5, 5), min_size=3, max_size=3), st.lists(st.floats(0.05, 4), min_size=3, max_size=3))
def test_each_voxel_of_a_box_is_exact(low, size):
    mesh, grid = trimesh.creation.box(bounds=[low, np.add(low, size)]), ctsdk.Grid((26, 26, 26), 1)
    x, y, z = (
        (np.minimum(axis + 0.5, b) - np.maximum(axis - 0.5, a)).clip(0)
        for axis, a, b in zip(grid.coordinates(), *mesh.bounds, strict=True)
    )
    np.testing.assert_allclose(voxelize(mesh.vertices, mesh.faces, grid), x * y * z, atol=2e-4)


@given(st.integers(0, 10**6))
def test_a_turned_ring_keeps_its_volume_and_centre(seed):
    random = np.random.default_rng(seed)
    mesh = trimesh.creation.annulus(3, 3 + random.uniform(0.1, 3), random.uniform(0.1, 6))
    vertices = Rotation.random(None, random).apply(mesh.vertices) + (center := random.uniform(-2, 2, 3))
    grid = ctsdk.Grid((40, 30, 36), (0.6, 0.8, 0.7))
    filled = voxelize(vertices, mesh.faces, grid)
    assert filled.sum() * 0.6 * 0.8 * 0.7 == pytest.approx(mesh.volume, rel=1e-3)
    np.testing.assert_allclose([(filled * axis).sum() / filled.sum() for axis in grid.coordinates()], center, atol=0.1)


@pytest.mark.parametrize(
    ("name", "units", "mm"),
    [
        ("gears_ascii.stl", None, 1),
        ("cube_gears.3mf", None, 1),
        ("plate_holes_mm.stl", None, 1),
        ("featuretype_inches.3mf", None, 25.4),
        ("featuretype_inches.stl", "in", 25.4),
        ("fandisk.obj", "cm", 10),
        ("cycloidal_drive.ply", "in", 25.4),
    ],
)
def test_real_meshes_keep_their_volume_and_place(real_data, name, units, mm):
    path = real_data / "meshes" / name
    if units:
        with pytest.raises(ctsdk.CtsdkError, match="`units"):
            ctsdk.import_part(path, "Al")
    part, mesh = ctsdk.import_part(path, "Al", units=units), trimesh.load_scene(path).to_mesh()
    # The drive's bodies overlap, which the mesh's own volume counts twice.
    assert part.volumes.sum() == pytest.approx(mesh.volume * mm**3, rel=0.02 if "drive" in name else 1e-4)
    np.testing.assert_allclose(part.grid.center, mesh.bounds.mean(axis=0) * mm, atol=1e-3)


@pytest.mark.parametrize("extension", ["stl", "STL", "obj", "ply", "3mf"])
def test_each_format_keeps_the_cad_coordinates(tmp_path, extension):
    path = tmp_path / f"pièce 1.{extension}"
    trimesh.creation.box(bounds=[(100, -20, 5), (130, 0, 15)]).export(path, extension.lower())
    part = ctsdk.import_part(path, "al", voxel_size=1)
    assert part.volumes[0] == pytest.approx(6000)
    assert part.outline.min(axis=0).tolist() == [100.5, -19.5, 5.5]


def test_an_assembly_gives_an_overlap_to_the_later_mesh(tmp_path):
    plate = box(tmp_path / "plate.stl", (0, 0, 0), (40, 30, 10))
    bolt = box(tmp_path / "bolt.stl", (10, 10, -5), (15, 15, 15))
    part = ctsdk.import_part([plate, bolt], ["Al", "steel"], voxel_size=0.5)
    np.testing.assert_allclose(part.volumes, (12000 - 250, 500))
    assert ctsdk.import_part([plate, bolt], "Al", voxel_size=0.5).volumes.tolist() == [12250]


def test_cavities_stay_and_damage_is_mended(tmp_path):
    outer, cavity = trimesh.creation.icosphere(3, 20), trimesh.creation.icosphere(2, 5)
    cavity.invert()
    flipped = np.where(np.arange(len(outer.faces))[:, None] % 7 == 3, outer.faces[:, ::-1], outer.faces)
    cases = {
        "hollow": (outer + cavity, outer.volume + cavity.volume),
        "inside out": (trimesh.Trimesh(outer.vertices, outer.faces[:, ::-1]), outer.volume),
        "some flipped": (trimesh.Trimesh(outer.vertices, flipped), outer.volume),
        "some doubled": (trimesh.Trimesh(outer.vertices, np.vstack([outer.faces, outer.faces[:99]])), outer.volume),
    }
    for name, (mesh, volume) in cases.items():
        mesh.export(path := tmp_path / f"{name}.stl")
        assert ctsdk.import_part(path, "Al", voxel_size=1).volumes[0] == pytest.approx(volume, rel=1e-4), name
    trimesh.Trimesh(outer.vertices, outer.faces[3:]).export(path := tmp_path / "holed.stl")
    with pytest.warns(ctsdk.CtsdkWarning, match="were closed"):
        assert ctsdk.import_part(path, "Al", voxel_size=1).volumes[0] == pytest.approx(outer.volume, rel=1e-3)
    trimesh.Trimesh(outer.vertices, outer.faces[outer.triangles_center[:, 2] < 9]).export(path := tmp_path / "bowl.stl")
    with pytest.raises(ctsdk.CtsdkError, match="not watertight"):
        ctsdk.import_part(path, "Al")


def cubes(*sides):
    return [trimesh.creation.box((side,) * 3) for side in sides]


@pytest.mark.parametrize("extension", ["stl", "ply", "obj"])
@pytest.mark.parametrize(("sides", "volume"), [((40, 20), 56000), ((10, 40, 20), 57000)])
@pytest.mark.parametrize("inside_out", [False, True])
def test_a_buried_shell_is_a_cavity_whichever_way_it_faces(tmp_path, extension, sides, volume, inside_out):
    mesh = trimesh.util.concatenate(cubes(*sides))
    trimesh.Trimesh(mesh.vertices, mesh.faces[:, :: -1 if inside_out else 1]).export(
        path := tmp_path / f"a.{extension}"
    )
    with pytest.warns(ctsdk.CtsdkWarning, match="1 closed surface.* read as cavities"):
        assert ctsdk.import_part(path, "Al", voxel_size=1).volumes[0] == pytest.approx(volume)


@pytest.mark.parametrize("extension", ["3mf", "obj"])
def test_a_buried_body_of_its_own_is_solid(tmp_path, extension):
    trimesh.Scene(cubes(40, 20)).export(path := tmp_path / f"a.{extension}")
    assert ctsdk.import_part(path, "Al", voxel_size=1).volumes[0] == pytest.approx(64000)


def test_a_pin_whose_ends_alone_are_buried_is_solid(tmp_path):
    ring, pin = trimesh.creation.annulus(10, 20, 10), trimesh.creation.box((30, 2, 2))
    (ring + pin).export(path := tmp_path / "a.stl")
    assert ctsdk.import_part(path, "Al", voxel_size=0.5).volumes[0] == pytest.approx(ring.volume + 80, abs=3)


@pytest.mark.parametrize(("extension", "keep"), list(itertools.product(["stl", "ply", "obj", "3mf"], [0, 0.1, 0.6])))
def test_empty_and_cut_files_are_refused(tmp_path, extension, keep):
    trimesh.creation.icosphere(2, 20).export(path := tmp_path / f"ball.{extension}")
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(ctsdk.CtsdkError, match=path.name):
        ctsdk.import_part(path, "Al")


def test_a_volume_stands_in_for_the_model(tmp_path, gear):
    noise = np.random.default_rng(0).normal(0, 0.002, gear.grid.shape).astype("f4")
    ctsdk.save(ctsdk.Volume(gear.sound().attenuation().data + noise, gear.grid), tmp_path / "good.nii.gz")
    part = ctsdk.import_part(tmp_path / "good.nii.gz", "Al")
    assert part.volumes[0] == pytest.approx(gear.volumes[0], rel=0.01)
    np.testing.assert_allclose(part.grid.center, gear.grid.center, atol=1)
    nibabel.Nifti1Image(np.zeros((4, 4, 4), "f4"), np.eye(4)).to_filename(tmp_path / "air.nii")
    with pytest.raises(ctsdk.CtsdkError, match="no part"):
        ctsdk.import_part(tmp_path / "air.nii", "Al")


def test_a_step_file_in_its_declared_unit(tmp_path):
    """A tetrahedron with three edges of 3 cm, as a faceted solid."""
    corners, lines = np.array([(0, 0, 0), (3, 0, 0), (0, 3, 0), (0, 0, 3)], float), []

    def add(entity):
        lines.append(f"#{len(lines) + 1}={entity};")
        return f"#{len(lines)}"

    points, faces = [add(f"CARTESIAN_POINT('',{tuple(corner.tolist())})") for corner in corners], []
    for a, b, c in (0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3):
        along = corners[b] - corners[a]
        axes = [add(f"DIRECTION('',{tuple(v.tolist())})") for v in (np.cross(along, corners[c] - corners[a]), along)]
        place = add(f"AXIS2_PLACEMENT_3D('',{points[a]},{axes[0]},{axes[1]})")
        loop = add(f"POLY_LOOP('',({points[a]},{points[b]},{points[c]}))")
        bound, plane = add(f"FACE_OUTER_BOUND('',{loop},.T.)"), add(f"PLANE('',{place})")
        faces.append(add(f"FACE_SURFACE('',({bound}),{plane},.T.)"))
    shell = add(f"CLOSED_SHELL('',({','.join(faces)}))")
    solid, unit = add(f"FACETED_BREP('',{shell})"), add("(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.CENTI.,.METRE.))")
    space = add(
        f"(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT(({unit}))REPRESENTATION_CONTEXT('',''))"
    )
    shape, use = add(f"FACETED_BREP_SHAPE_REPRESENTATION('',({solid}),{space})"), add("APPLICATION_CONTEXT('')")
    kind, stage = add(f"PRODUCT_CONTEXT('',{use},'')"), add(f"PRODUCT_DEFINITION_CONTEXT('',{use},'design')")
    product = add(f"PRODUCT('a','a','',({kind}))")
    formation = add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
    definition = add(f"PRODUCT_DEFINITION('','',{formation},{stage})")
    defined = add(f"PRODUCT_DEFINITION_SHAPE('','',{definition})")
    add(f"SHAPE_DEFINITION_REPRESENTATION({defined},{shape})")
    header = "FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
    text = "\n".join(["ISO-10303-21;", "HEADER;", header, "ENDSEC;", "DATA;", *lines, "ENDSEC;", "END-ISO-10303-21;"])
    (tmp_path / "corner.step").write_text(text)
    assert ctsdk.import_part(tmp_path / "corner.step", "Al", voxel_size=1).volumes[0] == pytest.approx(4500, rel=1e-4)
    for units in "mm", "in":
        with pytest.warns(ctsdk.CtsdkWarning, match="`units` does not apply"):
            part = ctsdk.import_part(tmp_path / "corner.step", "Al", units=units, voxel_size=1)
        assert part.volumes[0] == pytest.approx(4500, rel=1e-4)
