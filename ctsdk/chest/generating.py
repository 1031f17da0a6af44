"""From radiographs to a chest CT."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from ctsdk._base.errors import CtsdkError, warn
from ctsdk._base.paths import PathLike
from ctsdk.chest.framing import RadiographLike, frame
from ctsdk.chest.result import GeneratedChest, generated_chest, spread_path
from ctsdk.chest.stated import RadiographSettings
from ctsdk.chest.uncertainty import CALIBRATED
from ctsdk.interfaces.generator import Generator
from ctsdk.interfaces.registry import Settings, check_settings
from ctsdk.io.files import claim_output, extensions, save
from ctsdk.io.guard import check_extension, claim, guarded
from ctsdk.io.outputs import write_together
from ctsdk.io.provenance import provenance
from ctsdk.training.folder import describe, fingerprint, loaded_plugin

DEFAULT_GENERATOR = "gpt"
MOST_SAMPLES = 32


def check_samples(samples: int) -> None:
    if not 1 <= samples <= MOST_SAMPLES:
        raise CtsdkError(f"`samples` must be from 1 to {MOST_SAMPLES}, not {samples}.")


def start_generating(
    name: str | Generator | None, model: PathLike | None, options: Settings, device: str | None, samples: int, seed: int
) -> partial[GeneratedChest]:
    """Load a generator, and return the function from framed radiographs to a result."""
    name = name or (describe(model)["plugin"] if model else DEFAULT_GENERATOR)  # a model says what it is for
    generator = loaded_plugin("generator", name, model, options, device)
    check_settings(options, generator)
    notes = []
    if samples > 1 and not generator.stochastic:
        notes.append(f"The generator {generator.name} gives the same volume every time, so there is no spread.")
        samples = 1
    if model or generator.name not in CALIBRATED:
        notes.append("The ranges were calibrated for the bundled models. This one may err by more.")
    for note in notes:
        warn(note)
    weights = fingerprint(model) if model else None
    settings = generator.options.model_dump()
    made_by = provenance("generate", seed, generator=generator.name, model=weights, samples=samples, options=settings)
    return partial(generated_chest, generator, samples=samples, made_by=made_by, notes=notes)


@guarded()
def generate(
    pa: RadiographLike,
    lateral: RadiographLike | None = None,
    *,
    pixel_size: float | None = None,
    generator: str | Generator | None = None,
    model: PathLike | None = None,
    samples: int = 1,
    output: PathLike | None = None,
    report: PathLike | None = None,
    options: Settings = None,
    seed: int = 0,
    device: str | None = None,
    force: bool = False,
    **settings: Unpack[RadiographSettings],
) -> GeneratedChest:
    """Generate a synthetic chest CT from a PA radiograph and perhaps a lateral. It is not for diagnosis.

    Args:
        pa: The PA radiograph: an image file, a DICOM file or an array.
        lateral: The lateral, in the same forms.
        pixel_size: The PA's, in mm at the patient. If it is unknown, sizes in ml and mm are left out.
        generator: A generator's name, or the object. Default: that of `model`, or else "gpt".
        model: The folder of a trained model. Default: the generator's bundled weights.
        samples: How many volumes to draw, from 1 to 32.
        output: A file for the volume. With several samples, each voxel's expected error goes beside it, as
            ct.spread.zarr is beside ct.zarr.
        report: An HTML file for a report.
        options: Options of the plugins, keyed "PLUGIN.KEY".
        seed: The seed of all random draws.
        device: "cpu", "cuda" or "mps". Default: the fastest that works.
        force: Whether to replace an output that exists.
        **settings: Polarity, direction and scale, as in `ctsdk.chest.RadiographSettings`.

    Returns:
        The volume in HU, with its measurements, their ranges and its status.

    >>> pa, lateral = ctsdk.chest.example_radiographs()
    >>> chest = ctsdk.generate(pa, lateral, generator="unet")
    >>> chest.volume.grid.shape, chest.volume.unit
    ((128, 128, 128), 'HU')
    """
    check_samples(samples)
    spread = spread_path(output) if output and samples > 1 else None
    formats = [end for end in extensions("volume") if end != ".npy"]  # which could not say that it is synthetic
    for path in filter(None, (output, spread)):
        check_extension(path, formats)
        claim_output(path, "volume", force)
    claim(report, force, (".html", ".htm"))
    inputs = frame(pa, lateral, pixel_size, **settings)
    result = start_generating(generator, model, options, device, samples, seed)(inputs)
    writers: dict[PathLike | None, Callable[[Path], Any]] = {output: partial(save, result.volume)}
    if result.spread:
        writers[spread] = partial(save, result.spread)
    if report:
        from ctsdk.chest.report import write_chest_report

        writers[report] = partial(write_chest_report, result)
    write_together(writers, force)
    return result
