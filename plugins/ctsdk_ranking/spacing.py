"""The k views with the largest sum of scores that keep their distance.

That is the integer program of the `pulp` label. Simulated annealing solves it about as well, and far sooner.
"""

import numpy as np

import ctsdk

MOVES_A_VIEW, MOST_MOVES = 4000, 8_000_000
HOT, COLD = 1.0, 0.002  # in standard deviations of the scores


def spaced(
    directions: np.ndarray, scores: np.ndarray, k: int, spacing: float | None, seed: int
) -> tuple[np.ndarray, float]:
    """The views, and the degrees that they keep. The default is the label's, or else as much as fits."""
    wanted = float(np.degrees(0.7 * np.sqrt(4 * np.pi / k))) if spacing is None else spacing
    if wanted == 0:
        return np.argsort(-scores, kind="stable")[:k], wanted
    fitting = wanted
    while len(start := _packed(directions, fitting)) < k:
        fitting = max(0.0, float(np.floor(9.7 * fitting)) / 10)
    if fitting < wanted and spacing is not None:
        raise ctsdk.CtsdkError(
            f"{k} of these candidates were not found {spacing:g} degrees apart. "
            f"They fit with `options={{'ranking.spacing': {fitting:g}}}`."
        )
    chosen = start[np.argsort(-scores[start], kind="stable")[:k]]
    values, moves = scores / (scores.std() or 1), min(MOVES_A_VIEW * len(scores), MOST_MOVES)
    axes = np.ascontiguousarray(directions.T)
    return _annealed(axes, values, chosen, _cosine(fitting), moves, np.random.default_rng(seed)), fitting


def _cosine(spacing: float) -> float:
    """Two directions are too close above it. Those exactly `spacing` apart are not."""
    return float(np.cos(np.radians(spacing)) + 1e-12)


def _packed(directions: np.ndarray, spacing: float) -> np.ndarray:
    """As many views as fit when they are taken from one pole down, which packs them tightly."""
    left, kept = np.argsort(-directions[:, 2], kind="stable"), []
    while len(left):
        kept.append(left[0])
        left = left[1:][directions[left[1:]] @ directions[left[0]] <= _cosine(spacing)]
    return np.array(kept)


@ctsdk.jit()
def _annealed(
    axes: np.ndarray, values: np.ndarray, chosen: np.ndarray, cosine: float, moves: int, random: np.random.Generator
) -> np.ndarray:
    """A move offers a random view the place of the one chosen view that is too close to it, or of any if none is."""
    count = len(values)
    # For each view: how many chosen ones are too close, itself included, and the sum of their places in `chosen`.
    close, places = np.zeros(count, np.int64), np.zeros(count, np.int64)

    def mark(place: int, sign: int) -> None:
        own = chosen[place]
        x, y, z = axes[0, own], axes[1, own], axes[2, own]
        for view in range(count):
            near = sign * ((x * axes[0, view] + y * axes[1, view] + z * axes[2, view] > cosine) | (view == own))
            close[view] += near
            places[view] += near * place

    for place in range(len(chosen)):
        mark(place, 1)
    temperature, cooling = HOT, (COLD / HOT) ** (1 / moves)
    for _ in range(moves):
        view, temperature = int(random.random() * count), temperature * cooling
        if close[view] > 1:
            continue
        place = places[view] if close[view] else int(random.random() * len(chosen))
        if view != chosen[place] and values[view] - values[chosen[place]] > temperature * np.log(random.random()):
            mark(place, -1)
            chosen[place] = view
            mark(place, 1)
    return chosen
