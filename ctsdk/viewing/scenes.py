"""Scenes in 3D, as the figures that plotly.js draws. Users' text stays out, as plotly would read it as markup."""

import base64
import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ctsdk.data.volume import Volume
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.grid import Grid
from ctsdk.geometry.sphere import fibonacci_sphere
from ctsdk.io.page import packed
from ctsdk.surfaces.meshing import Mesh, sketch, sketch_factor

Trace = dict[str, Any]

GREY, BLUE, RED = "#aab4c0", "#3b6ea5", "#d62728"
LIGHT = {"lighting": {"ambient": 0.6, "diffuse": 0.6, "specular": 0.05, "vertexnormalsepsilon": 0}, "hoverinfo": "skip"}


@cache
def library() -> str:
    """plotly.js, as its Python package has it."""
    from plotly.offline import get_plotlyjs

    return packed(get_plotlyjs().encode())


def solid_mesh(shares: np.ndarray, grid: Grid) -> Mesh:
    """Of a part's voxels, which are 1 in its material."""
    coarse = Grid.around(grid.bounds, float(grid.spacing.prod() ** (1 / 3)) * sketch_factor(grid))
    return sketch(Volume(shares.clip(0, 1), grid).resampled(coarse).data, coarse)


def _xyz(points: np.ndarray) -> Trace:
    return dict(zip("xyz", np.reshape(points, (-1, 3)).astype("<f4").T, strict=True))


def _shape(mesh: Mesh) -> Trace:
    return {"type": "mesh3d", **_xyz(mesh[0]), **dict(zip("ijk", mesh[1].astype("<i4").T, strict=True))}


def solid(mesh: Mesh | None, name: str, color: str = GREY, opacity: float = 1) -> Trace:
    """Without a `mesh`, it is the part that the scenes share."""
    shape = {"part": True} if mesh is None else _shape(mesh)
    return {**shape, **LIGHT, "name": name, "color": color, "opacity": opacity, "showlegend": True}


def colored(values: np.ndarray, title: str, low: float, high: float) -> Trace:
    """The shared part, with mm at each vertex. A range about 0 goes from blue to red."""
    scale = [[0, "#2166ac"], [0.5, "#e4e7eb"], [1, "#b2182b"]] if low < 0 else "Viridis"
    bar = {"title": {"text": title, "side": "top"}, "orientation": "h", "thickness": 10, "len": 0.8, "ypad": 2}
    return {
        "part": True, **LIGHT, "intensity": values.astype("<f4"), "cmin": low, "cmax": high, "colorscale": scale,
        "colorbar": bar | {"yref": "container", "y": 0.08, "yanchor": "bottom"}, "hoverinfo": "all",
        "hovertemplate": "%{intensity:.3f} mm<extra></extra>",
    }  # fmt: skip


def spheres(balls: Sequence[Ball], name: str, color: str, opacity: float = 1) -> Trace:
    from scipy.spatial import ConvexHull

    corners = fibonacci_sphere(200 if len(balls) < 50 else 30)
    faces = ConvexHull(corners).simplices
    faces = np.where(np.linalg.det(corners[faces])[:, None] > 0, faces, faces[:, ::-1])
    points = np.concatenate([ball.center + ball.radius * corners for ball in balls])
    return solid((points, np.concatenate([faces + i * len(corners) for i in range(len(balls))])), name, color, opacity)


def dots(points: np.ndarray, name: str, color: str, size: float, labels: Sequence[str] = ()) -> Trace:
    hover = {"hovertext": list(labels), "hoverinfo": "text"} if labels else {"hoverinfo": "skip"}
    marker = {"size": size, "color": color}
    return {"type": "scatter3d", "mode": "markers", **_xyz(points), "name": name, "marker": marker, **hover}


def lines(paths: np.ndarray, name: str, color: str) -> Trace:
    """(path, point, 3)."""
    parted = np.pad(paths, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    line = {"color": color, "width": 2}
    return {"type": "scatter3d", "mode": "lines", **_xyz(parted), "name": name, "line": line, "hoverinfo": "skip"}


def scenes(part: Mesh | None, figures: Sequence[Sequence[Trace]]) -> str:
    """For the macro `scenes` of scenes.html. Each figure is one scene, and all of them share the `part`.

    One whose first trace has the key "behind" is seen from the opposite side.
    """

    def typed(values: np.ndarray) -> dict[str, str]:
        return {"dtype": values.dtype.str[1:], "bdata": base64.b64encode(values.tobytes()).decode()}

    return packed(json.dumps({"part": part and _shape(part), "figures": figures}, default=typed).encode())
