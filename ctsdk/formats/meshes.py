"""CAD files as closed, consistently oriented meshes in mm."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import trimesh
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ctsdk.errors import CtsdkError, reading, warn
from ctsdk.storage.outputs import suffix

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
PLAUSIBLE_MM = (10, 2000)  # for the longest side of a part whose file has no unit
MAX_BYTES = 2 * 2**30
MAX_OPEN_SHARE = 0.02  # of the surface; larger gaps leave it open what is inside


def read_mesh(path: Path, units: str | None = None) -> trimesh.Trimesh:
    if units is not None and units.lower() not in MM_PER_UNIT:
        raise CtsdkError(f"--units must be one of {', '.join(MM_PER_UNIT)}, not '{units}'.")
    if suffix(path) in (".step", ".stp") and not find_spec("cascadio"):
        raise CtsdkError(f"{path}: STEP files need the extra `step`. Run: pip install cascadio")
    with reading(path, "a mesh"):
        if path.stat().st_size > MAX_BYTES:
            raise CtsdkError(f"{path} is larger than {MAX_BYTES >> 30} GiB. Export it with fewer triangles.")
        scene = trimesh.load_scene(path, file_type=suffix(path)[1:], process=False, skip_materials=True)
        bodies = [body for body in scene.dump() if isinstance(body, trimesh.Trimesh) and len(body.faces)]
        if not bodies:
            raise CtsdkError(f"{path} holds no triangles: it is empty, cut short or no mesh. Export it again.")
        vertices, faces = trimesh.util.append_faces([b.vertices for b in bodies], [b.faces for b in bodies])
        if not np.isfinite(vertices).all():
            raise CtsdkError(f"{path} has vertices that are not finite. Export it again.")
        size = np.ptp(vertices[np.unique(faces)], axis=0)
        scale = _scale(path, size, scene.units, units and units.lower())
        mesh = trimesh.Trimesh(vertices * scale, faces, process=False)
        mesh.merge_vertices(digits_vertex=6 - int(np.log10(max(size.max() * scale, 1e-9))))
    return _closed(path, mesh)


def _scale(path: Path, size: np.ndarray, declared: str | None, given: str | None) -> float:
    from_file = declared and trimesh.units.unit_conversion(declared, "mm")
    if given:
        if from_file and not np.isclose(from_file, MM_PER_UNIT[given]):
            warn(f"{path} declares its unit as {declared}, but is read in {given}, as --units says.")
        return MM_PER_UNIT[given]
    if not from_file and size.max() > 0 and not PLAUSIBLE_MM[0] <= size.max() <= PLAUSIBLE_MM[1]:
        raise CtsdkError(
            f"{path} declares no unit and measures {' x '.join(f'{side:.4g}' for side in size)}, "
            "which is implausible in mm. Say which it is with --units mm, cm, m or in."
        )
    return float(from_file or 1)


def _open_edges(mesh: trimesh.Trimesh) -> np.ndarray:
    """The directed edges that no edge in the opposite direction cancels."""
    start, end = mesh.edges.T
    counts = coo_array((np.ones(len(start), np.int32), (start, end)), (len(mesh.vertices),) * 2).tocsr()
    net = (counts - counts.T).tocoo()
    return np.repeat(np.column_stack([net.row, net.col]), net.data.clip(0), axis=0)


def _closed(path: Path, mesh: trimesh.Trimesh) -> trimesh.Trimesh:
    edges = _open_edges(mesh)
    if len(edges):
        # Doubled and flipped triangles leave open edges too, and can be mended exactly.
        mended = mesh.copy()
        mended.update_faces(mended.unique_faces())
        if not mended.is_winding_consistent:
            trimesh.repair.fix_winding(mended)
        if len(fewer := _open_edges(mended)) < len(edges):
            mesh, edges = mended, fewer
    if len(edges):
        # Each gap gets a fan of triangles from its centre.
        links = coo_array((np.ones(len(edges)), edges.T), (len(mesh.vertices),) * 2)
        gap = np.unique(connected_components(links, directed=False)[1][edges[:, 0]], return_inverse=True)[1]
        centers = np.column_stack([np.bincount(gap, axis) for axis in mesh.vertices[edges[:, 0]].T])
        vertices = np.vstack([mesh.vertices, centers / np.bincount(gap)[:, None]])
        caps = np.column_stack([edges[:, ::-1], len(mesh.vertices) + gap])
        # Areas as vectors, so that a seam whose two sides merely have different vertices counts as nothing.
        areas = [np.bincount(gap, axis) / 2 for axis in trimesh.triangles.cross(vertices[caps]).T]
        share = np.linalg.norm(areas, axis=0).sum() / max(mesh.area, 1e-30)
        if share > MAX_OPEN_SHARE:
            raise CtsdkError(
                f"{path} is not watertight: its {len(centers)} gaps make {share:.0%} of its surface, so its inside "
                "is undefined. Export it as a solid, or close the gaps."
            )
        if share > 1e-6:
            warn(f"{path} is not watertight. {len(centers)} gaps, {share:.3%} of its surface, were closed.")
        mesh = trimesh.Trimesh(vertices, np.vstack([mesh.faces, caps]), process=False)
    if np.linalg.matrix_rank(mesh.vertices - mesh.vertices[0]) < 3:
        raise CtsdkError(f"{path} is flat and encloses no volume. Export it as a solid.")
    return mesh
