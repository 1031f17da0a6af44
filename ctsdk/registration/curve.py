"""From the model's path lengths to line integrals, for a spectrum that is not known."""

from dataclasses import dataclass

import numpy as np

BENDS = (0.7, 0.18, 0.04)  # of the longest path: the lengths over which the beam may harden
MAIN = 1 + len(BENDS)
PER_MATERIAL = 3


@dataclass(frozen=True, eq=False)
class Curve:
    """A sum of terms. The first MAIN, which may not be negative, make any rising and flattening curve.

    The others correct it for each further material. `paths` always has the model's channels first.
    """

    length: float
    ceiling: float
    weights: np.ndarray

    @classmethod
    def straight(cls, paths: np.ndarray, images: np.ndarray, ceiling: float) -> Curve:
        weights = np.zeros(MAIN + PER_MATERIAL * (len(paths) - 1))
        length = max(float(paths[0].max()), 1e-6)
        weights[0] = length * max(np.vdot(paths[0], images), 0) / max(np.vdot(paths[0], paths[0]), 1e-12)
        return cls(length, ceiling, weights)

    def terms(self, paths: np.ndarray) -> np.ndarray:
        total, *others = paths / np.float32(self.length)
        left = [np.exp(total.clip(0) * np.float32(-1 / bend)) for bend in BENDS]
        terms = [total, *(np.float32(bend) * (1 - rest) for bend, rest in zip(BENDS, left, strict=True))]
        for other in others:
            terms += [other, other * left[0], other * left[1]]
        return np.stack(terms)

    def __call__(self, paths: np.ndarray) -> np.ndarray:
        return np.minimum(np.tensordot(self.weights.astype(np.float32), self.terms(paths), 1), self.ceiling)

    def slope(self, paths: np.ndarray) -> np.ndarray:
        """The attenuation, in 1/mm, of the main material in the beam that `paths` hardened."""
        first, *rest = (self.weights[:MAIN] / self.length).astype(np.float32)
        total = paths[0].clip(0, self.length) / np.float32(self.length)
        return first + sum(w * np.exp(total * np.float32(-1 / bend)) for w, bend in zip(rest, BENDS, strict=True))
