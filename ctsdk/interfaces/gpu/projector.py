"""Whether a GPU library works here. Such libraries end the process on errors, so all is checked beforehand."""

import ctypes
import sys
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from ctsdk.geometry.grid import Grid
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.interfaces.projector import Projector


def has_driver() -> bool:
    """This takes a millisecond, so a machine without a GPU never waits for torch or a GPU library to load."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


class GpuProjector(Projector):
    """A projector on an NVIDIA GPU. It is available once it has got a small projection right on this machine.

    A subclass writes `missing`, `unsafe` and `operator`, which returns a `GpuOperator`.

    >>> class Mine(ctsdk.GpuProjector):
    ...     name = "mine"
    ...     @classmethod
    ...     def missing(cls):
    ...         return "Its library is not installed."
    >>> Mine.unavailable()
    'Its library is not installed.'
    """

    devices = ("cuda",)
    _proven: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def missing(cls) -> str | None:
        """Why the library is not installed properly, if it is not. Every command may ask, so it must be quick."""

    @classmethod
    @abstractmethod
    def unsafe(cls) -> str | None:
        """Why a call of the library could end the process, if it could. It is asked once torch has found a GPU."""

    @classmethod
    def unavailable(cls) -> str | None:
        reason = None if cls._proven else cls.missing() or _why_no_gpu() or cls.unsafe() or cls._trial()
        cls._proven = reason is None
        return reason

    @classmethod
    def _trial(cls) -> str | None:
        """A library that has no code for this GPU may give zeros without a word."""
        views = Trajectory.from_vectors([100, 0, 0, -100, 0, 0, 0, 2, 0, 0, 0, 2], (16, 16))
        operator = cls().operator(Grid((8, 8, 8)), views, "cuda")
        length = operator.forward(np.ones(operator.grid.shape))[0, 7, 7]
        if not np.allclose([length / 8, operator.spread(np.ones(views.shape))[4, 4, 4]], 1, atol=0.1):
            return "It got a trial projection wrong. Install a build of it for this GPU and driver."
        return None


def _why_no_gpu() -> str | None:
    if not has_driver():
        return "It needs an NVIDIA GPU, and no driver for one is installed."
    from ctsdk._base.devices import why_not

    cause = why_not("cuda")
    return cause and f"It needs an NVIDIA GPU that torch can use ({cause})."
