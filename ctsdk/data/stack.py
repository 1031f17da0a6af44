"""Images that stay in their files until they are indexed, so that scans and volumes can stream."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ctsdk._base.errors import INPUT_WATCHER
from ctsdk._base.memory import require_memory
from ctsdk._base.progress import track

SLAB = 128  # slices; as deep as a stored volume's chunks
THREADS = min(os.process_cpu_count() or 1, 8)


class Stack:
    """Images that are read only when they are indexed. It stands in for the array of a scan or a volume.

    Args:
        shape: (images, rows, columns).
        read: Gives image i. It is called from several threads at once.
        dtype: The type of the values.

    >>> stack = ctsdk.Stack((1000, 2, 2), lambda index: np.full((2, 2), index))
    >>> stack[7:9, 0, 0].tolist()
    [7.0, 8.0]
    """

    def __init__(self, shape: tuple[int, ...], read: Callable[[int], np.ndarray], dtype: Any = np.float32) -> None:
        self.shape, self.read, self.dtype = tuple(shape), read, np.dtype(dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        first, *rest = index if isinstance(index, tuple) else (index,)
        picked = np.arange(len(self))[first]
        if picked.ndim == 0:
            return np.asarray(self.read(int(picked)), self.dtype)[*rest]
        shape = (len(picked), *self.shape[1:])
        size = math.prod(shape) * self.dtype.itemsize
        require_memory(size, f"Reading {' x '.join(map(str, shape))} values", "Give a .zarr output, which streams.")
        out = np.empty(shape, self.dtype)
        with ThreadPoolExecutor(THREADS, initializer=INPUT_WATCHER.set, initargs=(INPUT_WATCHER.get(),)) as pool:
            list(pool.map(lambda place: out.__setitem__(place, self.read(int(picked[place]))), range(len(out))))
        return out[:, *rest]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)


def without_torch(data: Any) -> Any:
    """A tensor's values as a NumPy array, whatever its device and gradient; anything else as it is."""
    torch = sys.modules.get("torch")  # whoever has a tensor has imported it
    if torch is None or not isinstance(data, torch.Tensor):
        return data
    return (data.float() if data.dtype == torch.bfloat16 else data).detach().cpu().numpy()


def slabs(data: Any, description: str = "Writing", depth: int = SLAB) -> Iterator[tuple[int, np.ndarray]]:
    """The first index and the values of each run of slices, of anything that slices like an array."""
    if not isinstance(data, np.ndarray):
        size = 12.0 * min(depth, data.shape[0]) * math.prod(data.shape[1:])
        require_memory(size, f"Copying {' x '.join(map(str, data.shape))} values", "Check the size that it declares.")
    for start in track(range(0, data.shape[0], depth), description):
        yield start, np.asarray(data[start : start + depth])
