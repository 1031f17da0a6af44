"""A prepared dataset: one cube per scan, read on demand."""

from dataclasses import dataclass, field

import numpy as np

from ctsdk._base.paths import PathLike
from ctsdk.chest.constants import MARGIN, SIZE
from ctsdk.io.stores.store import Store

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Case:
    """One scan of a `Dataset`.

    Attributes:
        name: A short name for tables, such as "case-0001".
        id: A hash of the anatomy. A model records those that it was trained on.
        patient: A number that is the same for all scans of a patient, within one dataset.
        split: "train", "validation" or "test".

    >>> case = ctsdk.chest.Dataset("chests.zarr").cases[0]  # doctest: +SKIP
    >>> case.read(margin=4).shape  # doctest: +SKIP
    (136, 136, 136)
    """

    name: str  # short, for tables
    id: str  # a hash of the anatomy; a model records those it was trained on
    patient: int  # the same for all scans of a patient, within one dataset
    split: str
    store: Store = field(repr=False, compare=False)

    def read(self, margin: int = 0) -> np.ndarray:
        """The cube in HU as float32, with up to `MARGIN` more voxels on every side."""
        if not 0 <= margin <= MARGIN:
            raise ValueError(f"margin must be from 0 to {MARGIN}, not {margin}")
        window = slice(MARGIN - margin, MARGIN + SIZE + margin)
        return self.store.lazy(self.name)[window, window, window].astype(np.float32)


class Dataset:
    """The chests that `ctsdk.prepare` wrote. Each is read on demand.

    Args:
        path: The dataset's .zarr store.

    Attributes:
        cases (list[Case]): All of its scans.

    >>> dataset = ctsdk.chest.Dataset("chests.zarr")  # doctest: +SKIP
    >>> cubes = [case.read() for case in dataset.split("test")]  # doctest: +SKIP
    """

    def __init__(self, path: PathLike) -> None:
        store = Store(path, "dataset")
        self.cases = [Case(**case, store=store) for case in store.header["cases"]]

    def split(self, name: str) -> list[Case]:
        """The cases of `train`, `validation` or `test`."""
        return [case for case in self.cases if case.split == name]
