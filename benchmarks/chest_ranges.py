"""Calibrate the ranges and the spread of `generate`, on a dataset's `validation` patients.

python benchmarks/chest_ranges.py DATASET --model GPT --outliner OUTLINER -o uncertainty.json

Neither model may have been trained on those patients. Each is shown as ray sums and on cone-beam films, as they are and
as relatives that may have a disease, through the whole of `ctsdk.generate`.
"""

import argparse
import json
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage, optimize

import ctsdk
from ctsdk.chest import uncertainty
from ctsdk.chest.cube import crop
from ctsdk.chest.measurements import chest_borders, heart_borders, sizes, split_lungs
from ctsdk.chest.outliner import looking
from ctsdk.chest.projection import VIEWS
from ctsdk.chest.synthesis.cone import project
from ctsdk.chest.synthesis.film import exposed
from ctsdk.chest.synthesis.labels import LEFT, LUNG, RIGHT
from ctsdk.chest.synthesis.patient import Relative, lung_box

RELATIVES, FILMS = 2, 4  # of each patient
DISEASED = 0.3
SIZE_ERROR = 0.015  # of a film's pixel size, as the patient's distance from the detector is a guess


def truth_of(chest: Relative) -> tuple[np.ndarray, dict[str, float]]:
    """The widths are those from before the disease, which hides borders but does not move them."""
    hu = 1024 * (chest.density - 1)
    healthy = [chest.labels & (LUNG | side) == LUNG | side for side in (RIGHT, LEFT)]
    return hu, sizes(*split_lungs(hu), heart_borders(*healthy), chest_borders(*healthy))


def examinations(case: ctsdk.chest.Case, rng: np.random.Generator) -> Iterator[tuple]:
    """Each one's kind, images, stated pixel size, true volume and true measurements."""
    patient = ctsdk.chest.Patient(case.read(ctsdk.chest.MARGIN))
    chests = [truth_of(patient.relative(rng, sharpened=True, diseased=DISEASED)) for _ in range(RELATIVES)]
    for hu, true in [(case.read(), ctsdk.chest.measure(case.read())), *chests]:
        yield "ray sums", [ctsdk.chest.radiograph(hu, view) for view in VIEWS], 2.5, hu, true
    for number in range(FILMS):
        chest = patient.relative(rng, standing=number > 0, sharpened=True, diseased=DISEASED, size=160)
        views = project(chest.density, chest.labels, 2.5, rng)
        pa, lateral = (exposed(paths, lung_box(paths), view, 2.5, rng) for view, paths in views.items())
        # The lateral is taken at another breath, and has a scale of its own.
        lateral = ndimage.zoom(lateral, rng.uniform(0.85, 1.2) * np.exp([rng.normal(0, 0.02), 0]), order=1)
        yield "films", [pa, lateral], 2.5 * math.exp(rng.normal(0, SIZE_ERROR)), *truth_of(chest)


def errors_of(result: ctsdk.chest.GeneratedChest, true: dict[str, float]) -> dict[str, float]:
    measured = {name: value for name, value in result.measurements.items() if value is not None}
    return {name: abs(value - true[name]) / uncertainty.unit_of(name, measured) for name, value in measured.items()}


def voxel_errors(result: ctsdk.chest.GeneratedChest, hu: np.ndarray) -> np.ndarray:
    """For some voxels, the terms of the spread and then the squared error."""
    truth = crop(hu, (len(hu) - 1) / 2 + np.array(result.inputs.centre[::-1]) / 2.5, 128)
    both = [*uncertainty.error_terms(result.volume.data), np.square(result.volume.data - truth)]
    return np.array([part[1::5, 1::5, 1::5].ravel() for part in both])


def calibrated(rows: list[dict[str, float]], voxels: list[np.ndarray]) -> dict:
    """The conformal quantile of each error, and the spread's weights by least squares."""
    level = min(uncertainty.COVERAGE * (1 + 1 / len(rows)), 1)
    errors = {name: np.nanquantile([row.get(name, np.nan) for row in rows], level, method="higher") for name in rows[0]}
    *terms, squares = np.hstack(voxels).astype(float)
    weights = optimize.nnls(np.transpose(terms), squares)[0]
    return {
        "cases": len(rows),
        "errors": {k: round(float(v), 4) for k, v in errors.items()},
        "spread": weights.round(3).tolist(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("dataset", "--model", "--outliner", "-o"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ctsdk.CtsdkWarning)
    looking.BUNDLED = arguments.outliner
    generator = ctsdk.create_plugin("generator", ctsdk.training.describe(arguments.model)["plugin"])
    generator.load(arguments.model)
    rows, voxels = defaultdict(list), defaultdict(list)
    for number, case in enumerate(ctsdk.chest.Dataset(arguments.dataset).split("validation")):
        for kind, images, size, hu, true in examinations(case, np.random.default_rng(number)):
            for key, given in ((f"two {kind}", images), (f"one {kind}", images[:1])):
                try:
                    result = ctsdk.generate(*given, pixel_size=size, generator=generator)
                except ctsdk.CtsdkError as error:
                    print(case.name, key, error)
                    continue
                rows[key].append(errors_of(result, true))
                voxels[key].append(voxel_errors(result, hu))
                print(case.name, key, result.status, result.summary()["fit"], json.dumps(rows[key][-1]), flush=True)
    table = {key: calibrated(rows[key], voxels[key]) for key in rows}
    # With so few patients, chance can make less information look better.
    for wider, narrower in [(f"one {kind}", f"two {kind}") for kind in ("ray sums", "films")] + [
        (f"{count} films", f"{count} ray sums") for count in ("two", "one")
    ]:
        table[wider]["errors"] = {k: max(v, table[narrower]["errors"][k]) for k, v in table[wider]["errors"].items()}
    arguments.o.write_text(json.dumps(table, indent=1) + "\n")


if __name__ == "__main__":
    main()
