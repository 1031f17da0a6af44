"""What a generator makes of real radiographs, whether their file format matters, and how long it takes.

python benchmarks/chest_real.py PA[,LATERAL]... [--generator NAME] [--model DIR] [--reports FOLDER]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import ctsdk
from ctsdk.chest.framing import read_radiograph
from ctsdk.chest.measurements import heart_borders, split_lungs

FORMS = {
    "inverted.png": lambda pixels: np.round(255 * (1 - pixels)).astype(np.uint8),
    "12-bit.tif": lambda pixels: np.round(4095 * pixels).astype(np.uint16),
    "lossy.jpg": lambda pixels: np.round(255 * pixels).astype(np.uint8),
}


def dark_fields(pa: np.ndarray) -> np.ndarray:
    """The input's lungs without any model: the two largest regions among the darkest third of its middle."""
    smooth = ndimage.gaussian_filter(pa, 1)
    dark = ndimage.binary_opening(smooth < np.quantile(smooth[24:-24, 16:-16], 0.35), iterations=3)
    labels, _ = ndimage.label(np.pad(dark[16:-16, 16:-16], 16))
    return np.isin(labels, 1 + np.argsort(np.bincount(labels.ravel())[1:])[-2:])


def check(files: list[str], folder: Path, report: Path | None, **model: str) -> None:
    result = ctsdk.generate(*files, report=report, force=True, **model)
    hu, pa = result.volume.data, result.inputs.originals[0]
    right, left = split_lungs(hu)
    lungs, fields = right | left, dark_fields(pa)
    middle = np.flatnonzero(lungs.any(axis=(0, 1)))[[0, -1]].mean()
    print(Path(files[0]).name, f"({len(files)} views)")
    print(f"  lungs at the assumed size: {lungs.sum() * 2.5**3 / 1e6:.1f} l; {result.measurements}")
    print(f"  heart's centre: {(np.mean(heart_borders(right, left)) - middle) * 2.5:.0f} mm to the patient's left")
    depth = lungs.sum(axis=1)[::-1]
    print(f"  the input's dark lung fields covered by projected lung: {(depth[fields] > 3).mean():.1%}")
    for form, convert in FORMS.items():
        copies = [folder / f"{index}-{form}" for index in range(len(files))]
        for file, copy in zip(files, copies, strict=True):
            Image.fromarray(convert(read_radiograph(file, "pa").pixels)).save(copy)
        again = ctsdk.chest.lung_mask(ctsdk.generate(*copies, **model).volume.data)
        print(f"  lung Dice as {form}: {ctsdk.chest.dice(lungs, again):.3f}")


def time_command(files: list[str], folder: Path, **model: str) -> None:
    flags = [f"--{key}={value}" for key, value in (dict(zip(("pa", "lateral"), files, strict=False)) | model).items()]
    command = [str(Path(sys.executable).with_name("ctsdk")), "generate", *flags, "--report=ct.html"]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"whole command with its report: {time.perf_counter() - start:.1f} s, "
        f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1e6:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=lambda case: [str(Path(f).resolve()) for f in case.split(",")])
    parser.add_argument("--generator")
    parser.add_argument("--model", type=lambda path: Path(path).resolve())
    parser.add_argument("--reports", type=Path)
    arguments = parser.parse_args()
    model = {key: value for key in ("generator", "model") if (value := getattr(arguments, key))}
    warnings.simplefilter("ignore", ctsdk.CtsdkWarning)
    with tempfile.TemporaryDirectory() as folder:
        time_command(arguments.cases[0], Path(folder), **model)
        for index, files in enumerate(arguments.cases):
            check(files, Path(folder), arguments.reports and arguments.reports / f"{index}.html", **model)


if __name__ == "__main__":
    main()
