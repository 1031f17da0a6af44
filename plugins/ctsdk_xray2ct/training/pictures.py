"""Sample pictures for a model folder."""

import numpy as np
from torch import Tensor

from ctsdk_xray2ct.density import to_radiograph


def planes(volume: Tensor) -> list[np.ndarray]:
    """An axial, two coronal (through the heart and the spine) and a sagittal plane, from -1024 to 500 HU."""
    grey = (volume[0, 0].float() / 1.5).clamp(0, 1).cpu().numpy()
    return [grey[56], grey[::-1, 56], grey[::-1, 84], grey[::-1, :, 64]]


def radiographs(views: list[Tensor]) -> list[np.ndarray]:
    return [to_radiograph(view)[0] for view in views]
