"""The goal "inspect": the views that show a pore best at the place where it shows worst.

A pore's squared score at a point is the sum T of the views' shares s. With d their directions, its depth along the
axis u is told by L = Σ s (1 - (d · u)²). The search maximises, softly,

    min over the points of min(T, min over u of L / SPREAD)
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

import ctsdk

SPREAD = 0.2  # a pore's depth is then known at worst 1 / sqrt(SPREAD) times less well than its place in one view
SHARPNESS = 24  # of the soft minimum
SHORTLIST = 12  # views to take out and to put in, of which all pairs are tried
MOST_CANDIDATES = 2000
DISTANCES = 4  # that are tried within a scanner's range
GREEDY_STEPS = 100


@dataclass(frozen=True, eq=False)
class Offer:
    """Views to choose from. Each is the candidate `owners`, with its source moved to `distances`."""

    sight: ctsdk.Sight
    owners: np.ndarray
    distances: np.ndarray


_offers: WeakKeyDictionary[ctsdk.Task, Offer] = WeakKeyDictionary()  # a report asks for several k


def _offer(task: ctsdk.Task, k: int) -> Offer:
    count, (near, far) = min(len(task.candidates), max(MOST_CANDIDATES, 2 * k)), task.rig.source_distances
    if task not in _offers or len(np.unique(_offers[task].owners)) < count:
        kept = task.candidates.scattered(count) if count < len(task.candidates) else np.arange(count)
        kept = kept if len(kept) == count else np.arange(len(task.candidates))  # listed poses may share a source
        vectors, owners, distances = [task.candidates.vectors[kept]], [kept], [np.full(len(kept), far)]
        for distance in np.geomspace(near, far, DISTANCES)[:-1] if task.movable and near < far else ():
            views, usable = task.facing(task.directions[kept], np.full(len(kept), distance))
            vectors.append(views.vectors[usable])
            owners.append(kept[usable])
            distances.append(np.full(usable.sum(), distance))
        views = ctsdk.Trajectory(np.vstack(vectors), task.candidates.detector_shape)
        _offers[task] = Offer(task.visibility.sight(views), np.concatenate(owners), np.concatenate(distances))
    return _offers[task]


def best_views(task: ctsdk.Task, k: int, size: float, effort: float) -> ctsdk.Selection:
    """`size` is a first guess of the smallest visible pore, for which the shares are worked out."""
    offer = _offer(task, k)
    for last in (False, True):
        search = Search(offer.sight.shares(size, k), offer.sight.directions, offer.owners)
        plan = search.exchanged(search.grown(k), round(last * effort * min(2 * k, GREEDY_STEPS)))
        size = min(offer.sight[plan].smallest(), size)
    scores = np.zeros(len(task.candidates))
    np.maximum.at(scores, offer.owners, search.shares.mean(axis=1))
    moved = np.ptp(offer.distances) > 0
    return ctsdk.Selection(offer.owners[plan], scores, distances=offer.distances[plan] if moved else None)


class Search:
    """Plans are indices into the (view, point) `shares`. They hold no two views of one owner."""

    def __init__(self, shares: np.ndarray, directions: np.ndarray, owners: np.ndarray) -> None:
        self.shares, self._owners = shares, owners
        self._scaled = (shares / max(shares.max(), 1e-30) + 1e-9).astype(np.float32)
        self._axes = (directions[:, :, None] * directions[:, None]).reshape(-1, 9).astype(np.float32)

    def _moments(self, views: np.ndarray | slice) -> np.ndarray:
        """(point, 9): Σ s d dᵀ, whose trace is T."""
        return (self._scaled[views].T @ self._axes[views]).astype(float)

    @staticmethod
    def _worth(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(2, point): T and L / SPREAD, and (point, 9): u uᵀ of the worst axis, by the power method."""
        total = moments[:, ::4].sum(axis=1)
        axis = np.linalg.matrix_power(moments.reshape(-1, 3, 3) / total[:, None, None], 8).reshape(-1, 9)
        axis /= axis[:, ::4].sum(axis=1, keepdims=True)
        return np.array([total, np.maximum(total - (moments * axis).sum(axis=1), 1e-6 * total) / SPREAD]), axis

    def _slopes(self, worth: np.ndarray, axis: np.ndarray) -> np.ndarray:
        """How much each view would raise the soft minimum, to first order."""
        total, depth = (worth.min() / worth) ** (SHARPNESS + 1) / [[1], [SPREAD]]
        matter = np.column_stack([total + depth, depth[:, None] * axis]).astype(np.float32)
        sums = self._scaled @ np.where(np.abs(matter) > 1e-9, matter, 0)  # denormal numbers are slow
        return sums[:, 0] - (sums[:, 1:] * self._axes).sum(axis=1)

    def grown(self, k: int) -> np.ndarray:
        """View by view. Those still to come count as average ones, or the first would each serve one point alone."""
        average, plan = self._moments(slice(None)) / len(self._scaled), np.zeros(0, int)
        for count in np.unique(np.linspace(0, k, GREEDY_STEPS + 1).round().astype(int))[1:]:
            slopes = self._slopes(*self._worth(self._moments(plan) + (k - len(plan)) * average))
            plan = np.append(plan, self._best(slopes, plan, count - len(plan)))
        return plan

    def _best(self, slopes: np.ndarray, plan: np.ndarray, count: int) -> np.ndarray:
        order = np.argsort(-slopes, kind="stable")
        order = order[~np.isin(self._owners[order], self._owners[plan])]
        return order[np.sort(np.unique(self._owners[order], return_index=True)[1])[:count]]

    def exchanged(self, plan: np.ndarray, most: int) -> np.ndarray:
        """After up to `most` exchanges of one view for another, each of which raises the soft minimum."""
        plan = plan.copy()
        for _ in range(most):
            worth, axis = self._worth(self._moments(plan))
            slopes = self._slopes(worth, axis)
            places = np.argsort(slopes[plan])[:SHORTLIST]
            entering = self._best(slopes, np.delete(plan, places), 2 * SHORTLIST)
            added, taken = (self._adds(views, axis) for views in (entering, plan[places]))
            costs = _cost((worth.astype(np.float32) - taken[:, None] + added).clip(1e-12), worth.min())
            clash = np.isin(self._owners[entering], self._owners[plan])
            costs[clash & (self._owners[entering] != self._owners[plan[places], None])] = np.inf
            place, view = np.unravel_index(costs.argmin(), costs.shape)
            tried = plan.copy()
            tried[places[place]] = entering[view]
            if np.isinf(costs.min()) or not (
                _cost(self._worth(self._moments(tried))[0], worth.min()) < (1 - 1e-4) * _cost(worth, worth.min())
            ):
                break
            plan = tried
        return plan

    def _adds(self, views: np.ndarray, axis: np.ndarray) -> np.ndarray:
        """(view, 2, point): to the worth, while the worst axes stay as they are."""
        shares = self._scaled[views]
        return np.stack([shares, shares * (1 - self._axes[views] @ axis.T.astype(np.float32)) / SPREAD], axis=1)


def _cost(worth: np.ndarray, unit: float) -> np.ndarray:
    """It falls as the soft minimum over the last two axes rises."""
    return np.exp(-SHARPNESS * np.log(worth / np.float32(unit)).clip(-3, 3)).sum(axis=(-2, -1))
