"""A generated chest with its measurements."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import PathLike, suffix
from ctsdk.chest.constants import HU_RANGE, SIZE, VOXEL_SIZE
from ctsdk.chest.framing import Framed
from ctsdk.chest.measurements import ABSOLUTE, measure
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.interfaces.generator import Generator

# NIfTI's description holds 79 characters.
NOTICE = "Synthetic, not for diagnosis: generated from radiographs."
ASSUMED = " Its size is assumed."


@dataclass(frozen=True, eq=False)
class GeneratedChest:
    """What `ctsdk.generate` gives.

    Attributes:
        volume: The first sample, in HU.
        spread: Each voxel's standard deviation in HU, if there were several samples.
        inputs: The radiographs as the generator got them.

    >>> class Water(ctsdk.Generator):
    ...     name = "water"
    ...     def generate(self, pa, lateral, samples=1, seed=0):
    ...         return np.zeros((samples, 128, 128, 128), np.float32)
    >>> chest = ctsdk.generate(ctsdk.chest.example_radiographs()[0], generator=Water())
    >>> chest.summary()["views"], chest.spread, chest.measurements["cardiothoracic_ratio"]
    (['pa'], None, None)
    """

    volume: Volume
    spread: Volume | None
    inputs: Framed = field(repr=False)

    @property
    def measurements(self) -> dict[str, float | None]:
        """Of `volume`. Those in ml and mm are left out unless the pixel size is known."""
        return self.volume.metadata["measurements"]

    @property
    def ranges(self) -> dict[str, list[float]]:
        """The lowest and highest of each measurement among the samples; empty for one sample."""
        return self.volume.metadata["ranges"]

    def summary(self) -> dict[str, Any]:
        """The notice, the measurements and how the volume was made, as JSON."""
        return {"notice": self.volume.notice, **self.volume.metadata}


def spread_path(output: PathLike) -> Path:
    """Where `generate` writes the standard deviation of several samples.

    Args:
        output: The file of the volume.

    Returns:
        The file beside it.

    >>> ctsdk.chest.spread_path("ct.nii.gz").name
    'ct.spread.nii.gz'
    """
    name, extension = Path(output).name, suffix(output)
    return Path(output).with_name(f"{name[: len(name) - len(extension)]}.spread{extension}")


def sample(generator: Generator, pa: np.ndarray, lateral: np.ndarray | None, samples: int, seed: int) -> np.ndarray:
    """Run a generator, and hold it to its contract."""
    volumes = np.asarray(generator.generate(pa, lateral, samples, seed), np.float32)
    if volumes.shape != (samples, SIZE, SIZE, SIZE) or not np.isfinite(volumes).all():
        raise CtsdkError(
            f"The generator {generator.name} must return {samples} finite volumes of {SIZE}³ voxels, "
            f"but gave shape {volumes.shape}, or values that are not finite. Use another generator."
        )
    return volumes.clip(*HU_RANGE)


def _rounded(name: str, value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 1 if name in ABSOLUTE else 3)


def generated_chest(generator: Generator, inputs: Framed, samples: int, made_by: dict[str, Any]) -> GeneratedChest:
    volumes = sample(generator, inputs.pa, inputs.lateral, samples, made_by["seed"])
    found = [measure(hu) for hu in volumes]
    names = [name for name in found[0] if inputs.size_known or name not in ABSOLUTE]
    if np.isnan(list(found[0].values())).any():
        warn("The generated chest has no two clear lungs, so some measurements are missing.")
    spans = {name: [one[name] for one in found if not math.isnan(one[name])] for name in names if samples > 1}
    metadata = {
        "synthetic": True,
        "generator": generator.name,
        "views": ["pa"] if inputs.lateral is None else ["pa", "lateral"],
        "samples": samples,
        "pixel_size": inputs.pixel_size if inputs.size_known else None,
        "assumed_pixel_size": None if inputs.size_known else inputs.pixel_size,
        "changes": inputs.changes,
        "measurements": {name: _rounded(name, found[0][name]) for name in names},
        "ranges": {name: [_rounded(name, min(v)), _rounded(name, max(v))] for name, v in spans.items() if v},
    }
    hashes = [hashlib.sha256(image.tobytes()).hexdigest()[:16] for image in inputs.originals]
    notice = NOTICE if inputs.size_known else NOTICE + ASSUMED
    grid = Grid((SIZE,) * 3, VOXEL_SIZE, inputs.centre)
    volume = Volume(volumes[0].copy(), grid, "HU", True, notice, metadata, {**made_by, "inputs": hashes})
    spread = replace(volume, data=volumes.std(axis=0, ddof=1)) if samples > 1 else None
    return GeneratedChest(volume, spread, inputs)
