"""Which folders ctsdk wrote. Only those may be replaced, and only while they hold nothing else."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

STORE_DESCRIPTION = "zarr.json"
MODEL_DESCRIPTION = "model.json"
CHECKPOINT = "checkpoint.safetensors"
TRAINING_STARTED = "ctsdk-training.json"  # marks a folder as a training's own before it holds anything else

_ARRAY = r"/(zarr\.json|c(/\d+)+)"
_PART = rf"zarr\.json|(material\d+/)?(zarr\.json|0{_ARRAY})"
# The files of each kind of folder, as paths within it.
STORES = {
    "volume": rf"zarr\.json|0{_ARRAY}",
    "part": _PART,
    "plan": rf"zarr\.json|(candidates|indices|scores){_ARRAY}|fixture/({_PART})",
    "scan": rf"zarr\.json|(views|projections|flux|gain){_ARRAY}",
    "dataset": rf"zarr\.json|case-\d+{_ARRAY}",
    "cases": r"zarr\.json|measurements\.csv|row-\d+(\.spread)?\.nii\.gz",
}
MODEL = r"(model|ctsdk-training)\.json|(weights|checkpoint)\.safetensors|history\.csv|(curves|samples)\.png"
SERIES = r"ctsdk-\d+\.dcm"
# What file browsers leave behind, and the drafts of commands that were killed.
LITTER = re.compile(r"(.*/)?(\.DS_Store|Thumbs\.db|desktop\.ini|\._[^/]*)|\.ctsdk-\w+\.(partial|removed)/.*")


def foreign_file(names: Iterable[str], read: Callable[[str], bytes]) -> str | None:
    """One of a folder's files that ctsdk did not write, if there is any. `read` gives a file by its name."""
    names = sorted(name for name in names if not LITTER.fullmatch(name))
    ours = SERIES
    with suppress(ValueError, LookupError, TypeError):  # another program's JSON
        if STORE_DESCRIPTION in names:
            ours = STORES[json.loads(read(STORE_DESCRIPTION))["attributes"]["ctsdk"]["kind"]]
        elif TRAINING_STARTED in names:
            ours = MODEL
        elif MODEL_DESCRIPTION in names:
            ours = MODEL if "ctsdk" in json.loads(read(MODEL_DESCRIPTION))["made_by"]["versions"] else SERIES
    return next((name for name in names if not re.fullmatch(ours, name)), None)
