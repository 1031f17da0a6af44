"""CAD files as closed, consistently oriented meshes in mm, and surfaces as STL and PLY files."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import trimesh
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ctsdk._base.errors import CtsdkError, reading, warn
from ctsdk._base.paths import suffix

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
PLAUSIBLE_MM = (10, 2000)  # for the longest side of a part whose file has no unit
MAX_BYTES = 2 * 2**30
MAX_OPEN_SHARE = 0.02  # of the surface; larger gaps leave it open what is inside
STEP = (".step", ".stp")
SOLIDS = (*STEP, ".3mf")  # formats that define which side of a face is material
SAMPLES = 512  # points of a shell that must all lie in material for it to be a cavity


def read_mesh(path: Path, units: str | None = None) -> trimesh.Trimesh:
    if units is not None and units.lower() not in MM_PER_UNIT:
        raise CtsdkError(f"`units` must be one of {', '.join(MM_PER_UNIT)}, not '{units}'.")
    if suffix(path) in STEP and not find_spec("cascadio"):
        raise CtsdkError(f"{path}: STEP files need the extra `step`. Run: pip install cascadio")
    with reading(path, "a mesh"):
        if path.stat().st_size > MAX_BYTES:
            raise CtsdkError(f"{path} is larger than {MAX_BYTES >> 30} GiB. Export it with fewer triangles.")
        scene = trimesh.load_scene(
            path, file_type=suffix(path)[1:], process=False, skip_materials=True, split_objects=True
        )
        bodies = [body for body in scene.dump() if isinstance(body, trimesh.Trimesh) and len(body.faces)]
        if not bodies:
            raise CtsdkError(f"{path} holds no triangles: it is empty, cut short or no mesh. Export it again.")
        vertices, faces = trimesh.util.append_faces([b.vertices for b in bodies], [b.faces for b in bodies])
        if not np.isfinite(vertices).all():
            raise CtsdkError(f"{path} has vertices that are not finite. Export it again.")
        size = np.ptp(vertices[np.unique(faces)], axis=0)
        scale = _scale(path, size, scene.units, units and units.lower())
        mesh = trimesh.Trimesh(vertices * scale, faces, process=False)
        mesh.vertex_attributes["body"] = np.repeat(range(len(bodies)), [len(body.vertices) for body in bodies])
        mesh.merge_vertices(digits_vertex=6 - int(np.log10(max(size.max() * scale, 1e-9))))
    closed = _closed(path, mesh)
    return closed if suffix(path) in SOLIDS else _hollowed(path, closed, np.asarray(mesh.vertex_attributes["body"]))


def write_mesh(path: Path, points: np.ndarray, faces: np.ndarray, notice: str = "", **values: np.ndarray) -> None:
    """Binary, in mm. A PLY file also keeps `values` for each point."""
    pieces = np.array_split(faces, len(faces) // 2**18 + 1)
    with path.open("wb") as file:
        if suffix(path) == ".stl":
            file.write(f"ctsdk, mm. {notice}".encode()[:80].ljust(80) + len(faces).to_bytes(4, "little"))
            for piece in pieces:
                rows, corners = np.zeros(len(piece), "3<f4, (3,3)<f4, <u2"), points[piece]
                rows["f0"], rows["f1"] = trimesh.unitize(trimesh.triangles.cross(corners)), corners
                file.write(rows.data)
            return
        header = [
            "ply", "format binary_little_endian 1.0", f"comment {' '.join(['ctsdk, mm.', *notice.split()])}",
            f"element vertex {len(points)}", *(f"property float {name}" for name in (*"xyz", *values)),
            f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n",
        ]  # fmt: skip
        file.write("\n".join(header).encode() + np.column_stack([points, *values.values()]).astype("<f4").tobytes())
        for piece in pieces:
            rows = np.full(len(piece), 3, "u1, 3<i4")
            rows["f1"] = piece
            file.write(rows.data)


def _scale(path: Path, size: np.ndarray, declared: str | None, given: str | None) -> float:
    from_file = declared and trimesh.units.unit_conversion(declared, "mm")
    if given and suffix(path) in STEP:  # its converter has applied the file's unit, and gives metres
        warn(f"{path} is read in the unit that it declares, as every STEP file is. `units` does not apply to it.")
    elif given:
        if from_file and not np.isclose(from_file, MM_PER_UNIT[given]):
            warn(f"{path} declares its unit as {declared}, but is read in {given}, as `units` says.")
        return MM_PER_UNIT[given]
    if not from_file and size.max() > 0 and not PLAUSIBLE_MM[0] <= size.max() <= PLAUSIBLE_MM[1]:
        raise CtsdkError(
            f"{path} declares no unit and measures {' x '.join(f'{side:.4g}' for side in size)}, "
            "which is implausible in mm. Say which it is with `units` mm, cm, m or in."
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


def _hollowed(path: Path, mesh: trimesh.Trimesh, body_of_vertex: np.ndarray) -> trimesh.Trimesh:
    """A shell that is buried in the material of its own body is a cavity, whichever way it faces.

    Repair tools turn every shell outwards, and the cavity would then count as a second, overlapping solid.
    """
    links = coo_array((np.ones(len(mesh.edges), bool), mesh.edges.T), (len(mesh.vertices),) * 2)
    labels = connected_components(links, directed=False)[1]
    _, shell = np.unique(labels[mesh.faces[:, 0]], return_inverse=True)
    if not shell.any():
        return mesh
    faces, triangles = np.array(mesh.faces), mesh.triangles - mesh.bounds.mean(axis=0)
    low, high = triangles.min(axis=1), triangles.max(axis=1)
    members = np.split(np.argsort(shell, kind="stable"), np.cumsum(np.bincount(shell))[:-1])
    lows, highs = np.array([(low[own].min(axis=0), high[own].max(axis=0)) for own in members]).swapaxes(0, 1)
    bodies = body_of_vertex[[faces[own].min() for own in members]]
    volumes = np.bincount(shell, np.linalg.det(triangles)) / 6
    signs, turned = np.sign(volumes), 0
    for i in np.argsort(-np.abs(volumes)):  # outer shells first, so that an island in a cavity stays solid
        around = (bodies == bodies[i]) & (lows < lows[i]).all(axis=1) & (highs > highs[i]).all(axis=1)
        if not signs[i] or signs[i] not in signs[around]:
            continue
        near = (shell != i) & (bodies == bodies[i])[shell] & (low <= highs[i])[:, :2].all(axis=1)
        near &= (high >= lows[i]).all(axis=1)
        if (_winding(_beside(triangles[own := members[i]]), triangles[near]) == signs[i]).all():
            faces[own], triangles[own], signs[i], turned = faces[own, ::-1], triangles[own, ::-1], -signs[i], turned + 1
    if not turned:
        return mesh
    warn(
        f"{path} has {turned} closed surface(s) buried in the part that face the same way as its outside. "
        "They are read as cavities. If they are solid inserts, give each as a file of its own."
    )
    return trimesh.Trimesh(mesh.vertices, faces, process=False)


def _beside(triangles: np.ndarray) -> np.ndarray:
    """Points just off a surface on both sides, so that one which touches another surface is told from a buried one."""
    random, normals = np.random.default_rng(0), trimesh.triangles.cross(triangles)
    areas = np.linalg.norm(normals, axis=1)
    picked = random.choice(len(triangles), SAMPLES, p=areas / areas.sum())
    points = np.einsum("nc,ncx->nx", random.dirichlet(np.ones(3), SAMPLES), triangles[picked])
    offsets = 1e-4 * np.sqrt(areas.sum()) * normals[picked] / areas[picked, None]
    return np.vstack([points + offsets, points - offsets])


def _winding(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """How often the surface wraps each point: the triangles above it that face up, less those that face down."""
    total = np.zeros(len(points))
    for chunk in np.array_split(triangles, len(triangles) // 4096 + 1):
        low, high = chunk.min(axis=1), chunk.max(axis=1)
        x, y = points[:, :1], points[:, 1:2]
        point, triangle = np.nonzero((low[:, 0] <= x) & (x <= high[:, 0]) & (low[:, 1] <= y) & (y <= high[:, 1]))
        corners = chunk[triangle] - points[point, None]
        # Seen along z, the areas between the point and each edge have one sign if the point is within the triangle.
        areas = np.cross(corners, np.roll(corners, -1, axis=1))[..., 2]
        facing = (areas > 0).all(axis=1).astype(int) - (areas < 0).all(axis=1)
        total += np.bincount(point, facing * (facing * np.linalg.det(corners) > 0), len(points))
    return total
