"""Training examples that are slow to make, kept in Zarr so that each is made once."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk.io.outputs import staged
from ctsdk.io.provenance import provenance
from ctsdk.io.stores.store import Store, StoredArray, create_store, write_array

CHUNK_BYTES = 2**22


def kept_example(path: Path, make: Callable[[], Mapping[str, np.ndarray]]) -> dict[str, StoredArray]:
    """Cache a training example that is slow to make.

    Args:
        path: Its .zarr store.
        make: Gives its arrays by name. It is called only if the store does not exist.

    Returns:
        The arrays by name. They are read when they are indexed.

    >>> from pathlib import Path
    >>> example = ctsdk.kept_example(Path("example.zarr"), lambda: {"images": np.ones((3, 4, 4))})
    >>> example["images"][0].shape
    (4, 4)
    """
    if not path.exists():
        try:
            _write(path, make())
        except CtsdkError:
            if not path.exists():  # else another process of the training was quicker
                raise
    store = Store(path, "example")
    return {name: store.lazy(name) for name in store.header["arrays"]}


def _write(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with staged(path) as draft:
        group = create_store(draft, "example", provenance("train"), arrays=list(arrays))
        for name, data in arrays.items():
            axes = tuple(f"axis{index}" for index in range(data.ndim))
            write_array(group, name, data, axes, (CHUNK_BYTES // data[0].nbytes, *data.shape[1:]))
