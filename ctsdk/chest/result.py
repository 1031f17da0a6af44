"""A generated chest with its measurements."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import PathLike, suffix
from ctsdk.chest import uncertainty
from ctsdk.chest.checking import fit, misfits
from ctsdk.chest.constants import HU_RANGE, SIZE, VOXEL_SIZE
from ctsdk.chest.framing import Framed
from ctsdk.chest.measurements import ABSOLUTE, chest_borders, heart_borders, sizes, split_lungs
from ctsdk.chest.widths import conformed, shown_borders
from ctsdk.data.volume import Volume
from ctsdk.geometry.grid import Grid
from ctsdk.interfaces.generator import Generator

# NIfTI's description holds 79 characters.
NOTICE = "Synthetic, not for diagnosis: generated from radiographs."
ASSUMED = " Its size is assumed."
MENDABLE = 0.1  # how far under the least fit a sample may be, and still be stretched
RATIO_DISAGREEMENT = 0.03  # between the cardiothoracic ratios of the volume and of the PA


@dataclass(frozen=True, eq=False)
class GeneratedChest:
    """What `ctsdk.generate` gives.

    Attributes:
        volume: The first sample, in HU.
        spread: Each voxel's expected error in HU, if there were several samples.
        inputs: The radiographs as the generator got them.

    >>> class Water(ctsdk.Generator):
    ...     name = "water"
    ...     def generate(self, pa, lateral, samples=1, seed=0):
    ...         return np.zeros((samples, 128, 128, 128), np.float32)
    >>> chest = ctsdk.generate(ctsdk.chest.example_radiographs()[0], generator=Water())
    >>> chest.summary()["views"], chest.status, chest.measurements["left_lung_share"]
    (['pa'], 'check', None)
    """

    volume: Volume
    spread: Volume | None
    inputs: Framed = field(repr=False)

    @property
    def measurements(self) -> dict[str, float | None]:
        """The lungs of `volume`, and the widths that the PA shows. Those in ml and mm need a known pixel size."""
        return self.volume.metadata["measurements"]

    @property
    def ranges(self) -> dict[str, list[float]]:
        """For each measurement, the interval that holds the truth 9 times in 10."""
        return self.volume.metadata["ranges"]

    @property
    def status(self) -> str:
        """Is "ok" if every given view was used and the result fits them. Otherwise "check": its warnings say why."""
        return self.volume.metadata["status"]

    def summary(self) -> dict[str, Any]:
        """The notice, the measurements and how the volume was made, as JSON."""
        return {"notice": self.volume.notice, **self.volume.metadata}


def spread_path(output: PathLike) -> Path:
    """Where `generate` writes the spread of several samples.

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


def _agreeing(hu: np.ndarray, inputs: Framed) -> np.ndarray:
    """A sample, stretched to the lung volume that films show and to the widths that the PA shows."""
    from ctsdk.chest.inflation import inflated, shown_lung_voxels

    right, left = split_lungs(hu)
    if misfits(fit(hu, right | left, inputs), MENDABLE):
        return hu  # a volume that is not this chest gets no nearer to it by stretching
    if not inputs.ray_sums:
        hu = inflated(hu, right | left, shown_lung_voxels(inputs.views))
        right, left = split_lungs(hu)
    return conformed(hu, right, left, *shown_borders(inputs.views[0]))


def _measured(hu: np.ndarray, inputs: Framed) -> tuple[dict[str, float], dict[str, Any], list[str]]:
    """A volume's measurements, its fit, and how it fails its inputs."""
    (right, left), shown = split_lungs(hu), shown_borders(inputs.views[0])
    fits = fit(hu, right | left, inputs)
    measured, doubts = sizes(right, left, *shown), misfits(fits)
    own = sizes(right, left, heart_borders(right, left), chest_borders(right, left))["cardiothoracic_ratio"]
    if math.isnan(own):
        doubts.append("The result has no two clear lungs, so it cannot confirm the widths that the PA shows.")
    elif abs(own - measured["cardiothoracic_ratio"]) > RATIO_DISAGREEMENT:
        doubts.append(
            f"The result's heart is {'wider' if own > measured['cardiothoracic_ratio'] else 'narrower'} than the PA's."
        )
    return measured, fits, doubts


def _ranges(measured: dict[str, float], others: np.ndarray, inputs: Framed) -> dict[str, tuple[float, float]]:
    """The calibrated ranges, widened to hold the other samples."""
    spans, shown = uncertainty.ranges(measured, inputs), shown_borders(inputs.views[0])
    for hu in others:
        for name, value in sizes(*split_lungs(hu), *shown).items():
            spans[name] = min(spans[name][0], value), max(spans[name][1], value)
    return spans


def generated_chest(
    generator: Generator, inputs: Framed, samples: int, made_by: dict[str, Any], notes: Sequence[str] = ()
) -> GeneratedChest:
    """`notes` are warnings about the generator, which the user has had."""
    volumes = sample(generator, inputs.pa, inputs.lateral, samples, made_by["seed"])
    volumes = np.array([_agreeing(hu, inputs) for hu in volumes])
    measured, fits, doubts = _measured(volumes[0], inputs)
    for doubt in doubts:
        warn(doubt)
    spans = _ranges(measured, volumes[1:], inputs)
    if not inputs.gives_ratio:
        measured["cardiothoracic_ratio"] = math.nan
    values = {name: _rounded(name, v) for name, v in measured.items() if inputs.size_known or name not in ABSOLUTE}
    views = ["ap" if inputs.views[0].chest.source.ap else "pa", "lateral"][: len(fits)]
    metadata = {
        "synthetic": True,
        "status": "check" if inputs.doubts or doubts else "ok",
        "generator": generator.name,
        "views": views,
        "samples": samples,
        "pixel_size": inputs.pixel_size if inputs.size_known else None,
        "assumed_pixel_size": None if inputs.size_known else inputs.pixel_size,
        "changes": inputs.changes,
        "fit": dict(zip(views, fits.values(), strict=True)),
        "warnings": [*inputs.doubts, *doubts, *inputs.notes, *notes],
        "measurements": values,
        "ranges": {name: [_rounded(name, end) for end in spans[name]] for name, v in values.items() if v is not None},
    }
    hashes = [hashlib.sha256(image.tobytes()).hexdigest()[:16] for image in inputs.originals]
    notice = NOTICE if inputs.size_known else NOTICE + ASSUMED
    grid = Grid((SIZE,) * 3, VOXEL_SIZE, inputs.centre)
    volume = Volume(volumes[0].copy(), grid, "HU", True, notice, metadata, {**made_by, "inputs": hashes})
    spread = replace(volume, data=uncertainty.spread(volumes, inputs)) if samples > 1 else None
    return GeneratedChest(volume, spread, inputs)
