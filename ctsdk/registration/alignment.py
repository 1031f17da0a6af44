"""Gauss-Newton steps that bring the model's projections onto those of one level."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.optimize import lsq_linear

from ctsdk._base.filters import blur
from ctsdk._base.threads import in_threads
from ctsdk.geometry.motion import seen_from, similarity
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.registration.curve import MAIN, Curve
from ctsdk.registration.level import Level, bands
from ctsdk.registration.model import Model, gradient
from ctsdk.registration.placement import Placement, view_axes
from ctsdk.registration.response import Exposure, Response, unbiased

# The unknowns that all views share are a shift, a turn, a scaling and a wall offset, and then the curve's weights
# and the response's values.
SHARED, CORRECTIONS, SHADINGS = 8, 4, 3
WALL = 7
RIG_ERRORS = np.array([1, 1, 0.3, 0.1]) * 0.01  # what to expect of a view's corrections, in radii of the part
LINEAR = 0.3
UNSEEN = 1e-4  # motions that change the images this much less than others do, in power, stay put


@dataclass(frozen=True, eq=False)
class Fit:
    """`shadings` has for each view the weights of `shading_terms`."""

    placement: Placement
    curve: Curve
    response: Response = field(default_factory=Response)
    shadings: np.ndarray | None = None
    wall: float = 0.0  # the last step's, in mm
    moved: float = np.inf  # the same, at most, for any motion

    def afresh(self, **changes: Any) -> Fit:
        """For another level or other views, to which its shadings do not belong."""
        return Fit(replace(self.placement, **changes), self.curve, self.response)

    def exposure(self, level: Level, model: Model, paths: np.ndarray) -> Exposure:
        offsets = 0 if self.shadings is None else self.shadings[:, 0]
        return Exposure(
            level, self.response, unbiased(self.curve(paths), level, model.voxel), self.curve.ceiling, offsets
        )


def paths_of(level: Level, model: Model, views: Trajectory) -> np.ndarray:
    return np.stack([level.project(channel, model.grid, views) for channel in model.channels])


def shading_terms(images: np.ndarray, level: Level, model: Model) -> np.ndarray:
    """A view may differ by an offset, as the tube drifts, and in sharpness, as the model has voxels."""
    width = max(0.7, 0.6 * model.voxel / level.pixel)
    soft = blur(images, width)
    return np.stack([np.ones_like(images), images - soft, soft - blur(images, 2 * width)])


def prediction(level: Level, model: Model, fit: Fit, paths: np.ndarray | None = None) -> np.ndarray:
    paths = paths_of(level, model, fit.placement.views(level.views)) if paths is None else paths
    plain = fit.exposure(level, model, paths).predicted
    if fit.shadings is None:
        return plain
    return plain + np.einsum("vt,tvrc->vrc", fit.shadings.astype(np.float32), shading_terms(plain, level, model))


def steepness(model: Model) -> np.ndarray:
    """What each voxel gains when the surface moves outwards by 1 mm."""
    slopes = gradient(model.solid, model.grid)
    return np.sqrt(sum(slope * slope for slope in slopes))


def _flows(images: np.ndarray, views: Trajectory, placement: Placement) -> list[np.ndarray]:
    """How the images change with each correction. Parallax is left out, which only slows the steps a little."""
    center, axes = placement.center, view_axes(views, placement.center)
    middle = views.project(center)[0][:, 0]
    rays = np.linalg.solve(views.frames, np.concatenate([axes[:, :2], (center - views.source)[:, None]], 1).mT)
    # (view, row or column, axis): pixels per mm.
    steps = ((rays[:, :2, :2] - middle[:, :, None] * rays[:, 2:, :2]) / rays[:, 2:, 2:]).astype(np.float32)
    back = (np.linalg.inv(steps) / placement.radius).astype(np.float32)[..., None, None]
    down, right = (np.gradient(images, axis=a) if images.shape[a] > 1 else 0 * images for a in (1, 2))
    rows = (np.arange(images.shape[1])[:, None] - middle[:, 0, None, None]).astype(np.float32)
    cols = (np.arange(images.shape[2]) - middle[:, 1, None, None]).astype(np.float32)
    dx, dy = (-(down * steps[:, 0, a, None, None] + right * steps[:, 1, a, None, None]) for a in (0, 1))
    x, y = (back[:, a, 0] * rows + back[:, a, 1] * cols for a in (0, 1))
    return [dx, dy, x * dy - y * dx, x * dx + y * dy]


def step(level: Level, model: Model, fit: Fit, free: np.ndarray, per_view: bool, bend: bool = True) -> Fit:
    """One Gauss-Newton step on

        Σ weight (measured - response(curve(paths(placement))) - shadings)²  +  Σ (correction / its usual size)²

    in the level's two bands. `free` is (SHARED, n): the motions of the part that may change. `per_view` frees the
    views' corrections. `bend` frees the curve, and also the response once its variance is not 0, unless holes
    would be taken for scatter.
    """
    placement, count = fit.placement, len(level.views)
    views = placement.views(level.views)
    axes, paths = view_axes(views, placement.center), paths_of(level, model, views)
    exposure = fit.exposure(level, model, paths)
    plain, shadings = exposure.predicted, np.zeros((count, SHADINGS)) if fit.shadings is None else fit.shadings
    shading = shading_terms(plain, level, model)
    predicted = plain + np.einsum("vt,tvrc->vrc", shadings.astype(np.float32), shading)
    difference, lit = (level.images - predicted) * level.alive, plain < fit.curve.ceiling

    # Each term is an image of changes, and `uses` says which unknowns cause it, view by view.
    responds, bends = bend and fit.response.variance != 0 and not level.hollow, len(fit.curve.weights)
    room = np.where(np.arange(bends) < MAIN, fit.curve.weights, np.inf)  # by how much each may fall
    room = np.append(room, (fit.response.values - fit.response.lowest(level))[: None if responds else 0])
    curves, size = len(room), SHARED + len(room) + count * (CORRECTIONS + SHADINGS)
    own = (SHARED + curves + np.arange(count * (CORRECTIONS + SHADINGS))).reshape(count, -1)
    terms = [*_flows(predicted, views, placement), *shading]
    uses = np.zeros((count, len(terms) + 3 + curves, size))
    uses[np.arange(count)[:, None], np.arange(len(terms)), own] = 1
    uses[:, :2, :3], uses[:, 2, 3:6], uses[:, 3, 6] = axes[:, :2], axes[:, 2], 1
    uses[:, 3, :3] = axes[:, 2] * placement.radius / np.linalg.norm(views.source - placement.center, axis=1)[:, None]
    if free.size:
        slope, reach = fit.curve.slope(paths) * lit, np.float32(0.4 * model.voxel)
        for axis in (0, 1):
            tilted = seen_from(views, similarity(placement.center, turn=axes[:, axis] * reach / placement.radius))
            uses[:, len(terms), 3:6] = axes[:, axis]
            moved = level.project(model.channels[0], model.grid, tilted) - paths[0]
            terms.append(exposure.change(moved * slope / reach))
        if free[WALL].any():
            uses[:, len(terms), WALL] = 1
            terms.append(exposure.change(level.project(steepness(model), model.grid, views) * slope))
    if bend:
        uses[:, len(terms) + np.arange(curves), SHARED + np.arange(curves)] = 1
        terms += [
            term * lit for term in (*exposure.change(fit.curve.terms(paths)), *(exposure.terms() if responds else ()))
        ]

    products = _products([*terms, difference], level.weights(difference))
    uses = uses[:, : len(terms)]
    normal = uses.reshape(-1, size).T @ (products[:, :-1, :-1] @ uses).reshape(-1, size)
    pull = np.einsum("vts,vt->s", uses, products[:, :-1, -1])
    stiffness = np.concatenate([1 / (RIG_ERRORS * placement.radius) ** 2, (1e-3, 1, 1)])
    normal[own, own] += stiffness
    pull[own] -= stiffness * np.hstack([placement.corrections, shadings])
    for mean in own.T[-2:] if responds else ():  # the blur that all views share is the response's
        firmness = 10 * normal[mean, mean].mean() / count
        normal[np.ix_(mean, mean)] += firmness
        pull[mean] -= firmness * shadings[:, mean[0] - own[0, CORRECTIONS]].sum()

    power, motions = np.linalg.eigh(free.T @ normal[:SHARED, :SHARED] @ free)
    seen = free @ motions[:, power > UNSEEN * power.max(initial=1e-9)]
    identity = np.eye(size)
    basis = np.hstack([identity[:, :SHARED] @ seen, identity[:, own[:, 0 if per_view else CORRECTIONS :].ravel()]])
    change = _solve(normal, pull, basis, identity[:, SHARED : SHARED + curves * bend], room)
    if responds:  # the logarithm follows added intensity only so far
        amounts = change[SHARED + bends + 1 : SHARED + curves]
        added = sum(amount * term.ravel()[::37] for amount, term in zip(amounts, terms[-len(amounts) :], strict=True))
        change *= min(1, LINEAR / max(np.quantile(np.abs(added), 0.98), 1e-9))

    # The images are linear in a motion only for about a voxel.
    limit = 1.5 * max(model.voxel, level.pixel)
    shared = change[:SHARED] * min(1, limit / max(np.abs(change[:SHARED]).max(), 1e-12))
    corrections = change[own[:, :CORRECTIONS]].clip(-limit, limit)
    return Fit(
        placement.stepped(shared, corrections),
        replace(fit.curve, weights=fit.curve.weights + change[SHARED : SHARED + bends]),
        fit.response.stepped(change[SHARED + bends : SHARED + curves]) if responds else fit.response,
        shadings + change[own[:, CORRECTIONS:]],
        float(shared[WALL]),
        float(max(np.abs(shared).max(), np.abs(corrections).mean())),
    )


def _products(terms: list[np.ndarray], weights: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """(view, term, term): weighted inner products, over both bands."""

    def of_view(view: int) -> np.ndarray:
        both = zip(bands(np.stack([term[view] for term in terms])), weights, strict=True)
        rows = [np.multiply(band, np.sqrt(weight[view]), out=band).reshape(len(terms), -1) for band, weight in both]
        return np.sum([each @ each.T for each in rows], axis=0, dtype=float)

    return np.array(in_threads(of_view, range(len(terms[0]))))


def _solve(normal: np.ndarray, pull: np.ndarray, free: np.ndarray, curve: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The least-squares step along `free` and `curve` by which none of the latter falls by more than its `room`."""
    normal = normal + np.diag(1e-5 * normal.diagonal() + 1e-9)  # the products have single precision
    solved = np.linalg.solve(free.T @ normal @ free, free.T @ np.column_stack([pull, normal @ curve]))
    if not curve.size:
        return free @ solved[:, 0]
    along = curve - free @ solved[:, 1:]  # a change of the curve, with all else following it
    power, axes = np.linalg.eigh(along.T @ normal @ along)
    root = np.sqrt(power.clip(1e-9))
    bent = lsq_linear(root[:, None] * axes.T, axes.T @ along.T @ pull / root, (-room, np.inf), "bvls").x
    return free @ solved[:, 0] + along @ bent


def first_fit(level: Level, model: Model, placement: Placement, ceiling: float) -> Fit:
    paths = paths_of(level, model, placement.views(level.views))
    return Fit(placement, Curve.straight(paths, level.images, ceiling))


def align(level: Level, model: Model, fit: Fit, free: np.ndarray, steps: int) -> Fit:
    """Move the part as a whole until it settles."""
    for _ in range(steps):
        fit = step(level, model, fit, free, per_view=False)
        if fit.moved < 0.02 * model.voxel and not level.hollow:  # whose curve takes long to rise
            break
    return fit
