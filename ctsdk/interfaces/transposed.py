"""An operator's transpose, and its form for SciPy."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Transposed:
    """`A.T`. Calling it back projects, and its `T` is A."""

    T: Any

    def __call__(self, projections: Any, out: Any = None) -> Any:
        return self.T.adjoint(projections, out)


def linear_operator(operator: Any) -> Any:
    from scipy.sparse.linalg import LinearOperator

    rays, voxels = operator.views.shape, operator.grid.shape
    return LinearOperator(
        (math.prod(rays), math.prod(voxels)),
        matvec=lambda volume: operator.forward(np.asarray(volume).reshape(voxels)).ravel(),
        rmatvec=lambda projections: operator.adjoint(np.asarray(projections).reshape(rays)).ravel(),
        dtype=np.float32,
    )
