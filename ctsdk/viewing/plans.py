"""A plan in 3D: close to the part, and the whole rig to scale."""

from typing import Any

import numpy as np

from ctsdk.data.part import Part
from ctsdk.data.plan import Plan
from ctsdk.geometry.sphere import unit
from ctsdk.io.slices import ACCENT
from ctsdk.surfaces.points import moved
from ctsdk.viewing.scenes import BLUE, GREY, dots, lines, scenes, solid, solid_mesh, spheres

MOST_DETECTORS = 100


def plan_page(plan: Plan, part: Part | None) -> dict[str, Any]:
    """The values of view.html. All is in the part's coordinates."""
    to_cad = np.linalg.inv(plan.part_pose)
    views = plan.views.transformed(to_cad)
    mesh = solid_mesh(part.fractions.sum(axis=0), part.grid) if part else None
    things = [solid(None, "part", opacity=0.45)] if part else []
    if plan.regions:
        things.append(spheres(plan.regions, "regions", ACCENT, 0.8))
    if plan.fixture:
        points, faces = solid_mesh(plan.fixture.fractions.sum(axis=0), plan.fixture.grid)
        things.append(solid((moved(points, to_cad), faces), "fixture", "#6b7785", 0.6))

    center = part.enclosure.center if part else views.aim
    reach = part.enclosure.radius if part else float(np.linalg.norm(views.source - center, axis=1).min()) / 10
    reach = max([reach, *(float(np.linalg.norm(ball.center - center)) + ball.radius for ball in plan.regions)])
    directions, labels = unit(views.source - center), [f"view {number}" for number in range(len(plan))]
    rays = center + reach * directions[:, None] * np.array([[1.15], [1.5]])
    near = [*things, dots(rays[:, 1], "towards the sources", BLUE, 3, labels), lines(rays, "beams", BLUE)]

    some, (rows, columns) = views[:: 1 + (len(plan) - 1) // MOST_DETECTORS], views.detector_shape
    ring = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) * (columns / 2, rows / 2)
    frames = some.detector[:, None] + ring @ np.stack([some.u, some.v], axis=1)
    rig = [
        *things,
        dots(views.source, "sources", BLUE, 3, labels),
        lines(plan.path.transformed(to_cad).source[None], "path", GREY),
    ]
    rig.append(lines(frames, "detectors", "#5a6675") if plan.scanner else dots(views.detector, "detectors", GREY, 3))
    return {
        "figures": scenes(mesh, [near, rig]),
        "description": f"{len(plan)} views, in the part's coordinates: the beam's directions, and the rig to scale. "
        "Drag to turn, scroll to zoom, and click a name to hide it.",
        "notice": "" if part else "A plan does not hold its part. Give that as the object to see it here.",
    }
