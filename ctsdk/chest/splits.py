"""Which patients are for training, validation and testing."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import suffix
from ctsdk._base.tables import read_table
from ctsdk.chest.dataset import SPLITS
from ctsdk.chest.sources import Source

TABLE = "patients.csv"
SPELLINGS = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}


def random_split(patients: Sequence[int], seed: int) -> dict[int, str]:
    """70, 20 and 10% of the patients, as in Khader et al.; from three patients on, no part is empty."""
    order = np.random.default_rng(seed).permutation(sorted(set(patients))).tolist()
    test = max(round(0.1 * len(order)), len(order) >= 2)
    validation = max(round(0.2 * len(order)), len(order) >= 3)
    names = ["test"] * test + ["validation"] * validation + ["train"] * len(order)
    return dict(zip(order, names, strict=False))


def _names(source: Source, folder: Path) -> list[str]:
    """What a table may call a scan, the most specific first."""
    path = source.path.relative_to(folder)
    bare = path.as_posix()[: -len(suffix(path))] if source.path.is_file() else path.as_posix()
    names = [path.as_posix(), bare, source.path.as_posix(), source.path.resolve().as_posix()]
    names += [parent.as_posix() for parent in path.parents] + [path.name, Path(bare).name, source.patient]
    return [name.casefold() for name in names]


def listed_split(folder: Path, sources: list[Source]) -> tuple[list[Source], dict[str, str] | None]:
    """Apply the folder's patients.csv: the sources with their listed patients, and the split by patient.

    A row names a scan in `file` (a file, or a folder above it) or in `patient` (a DICOM patient ID).
    """
    path = next((file for file in folder.iterdir() if file.name.lower() == TABLE), None)
    if path is None:
        return sources, None
    table = read_table(path, ("file", "patient", "split"))
    if not {"file", "patient"} & set(table.header):
        raise CtsdkError(f"{path} has no column file or patient. Add one beside split, or rename the table.")
    if "split" not in table.header:
        warn(f"{path} has no column split, so the patients are split at random.")
    rows: dict[str, tuple[str, str]] = {}
    columns = (table.column(name) for name in ("file", "patient", "split"))
    for (line, _), file, patient, cell in zip(table.rows, *columns, strict=True):
        split = SPELLINGS.get(cell.lower(), cell.lower())
        if "split" in table.header and split not in SPLITS:
            raise CtsdkError(f"{path}, line {line}: the split '{cell}' must be train, validation or test.")
        name = Path((file or patient).replace("\\", "/")).as_posix().casefold() if file or patient else ""
        if rows.setdefault(name, (patient, split)) != (patient, split):
            raise CtsdkError(f"{path}, line {line}, contradicts an earlier row for the same scan. Remove one.")
    listed, splits, used = [], dict[str, str](), set()
    for source in sources:
        if found := next((name for name in _names(source, folder) if name in rows), None):
            patient, split = rows[found]
            source = replace(source, patient=patient.casefold() or source.patient)
            used.add(found)
            if splits.setdefault(source.patient, split) != split:
                raise CtsdkError(f"{path} puts the patient of {source.path} in two splits. Choose one.")
        listed.append(source)
    if unused := sorted(rows.keys() - used):
        warn(f"{len(unused)} rows of {path} match no scan, such as '{unused[0]}'.")
    return listed, splits if "split" in table.header else None
