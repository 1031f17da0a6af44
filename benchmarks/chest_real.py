"""How `generate` fares on real radiographs, which have no CT to be scored against, and how long it takes.

python benchmarks/chest_real.py --pairs PA,LATERAL... [--frontals FILE...] [--others FILE...] [--reports FOLDER]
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

import ctsdk

COMPARED = ("cardiothoracic_ratio", "left_lung_share")


def framing(path: Path) -> str:
    try:
        framed = ctsdk.chest.frame(path)
    except ctsdk.CtsdkError:
        return "refused"
    return "inverted" if "the PA was inverted" in framed.changes else "doubted" if framed.doubts else "accepted"


def pair(pa: str, lateral: str, report: Path | None, generator: ctsdk.Generator) -> tuple[bool, float, float]:
    """Whether the status is ok, and how far the lateral moves each of `COMPARED`, as measured on the volume."""
    try:
        one = ctsdk.generate(pa, generator=generator)
        two = ctsdk.generate(pa, lateral, generator=generator, report=report, force=True)
    except ctsdk.CtsdkError as error:
        print(error)
        return False, np.nan, np.nan
    before, after = (ctsdk.chest.measure(result.volume.data) for result in (one, two))
    ratio, share = (abs(after[name] - before[name]) for name in COMPARED)
    print(Path(pa).name, one.status, two.status, f"{ratio:.3f} {share:.3f}", *two.summary()["warnings"], flush=True)
    return two.status == "ok", ratio, share


def time_command(*flags: str) -> None:
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3):
            start = time.perf_counter()
            command = [Path(sys.executable).with_name("ctsdk"), "generate", "-o", "ct.nii.gz", "--force", *flags]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(*(flag.split("=/")[0] for flag in flags), f"{np.median(seconds):.1f} s; the peak so far is {peak:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", nargs="+", type=lambda case: [str(Path(f).resolve()) for f in case.split(",")])
    parser.add_argument("--frontals", nargs="+", type=Path)
    parser.add_argument("--others", nargs="+", type=Path, help="Pictures that are no chest radiographs")
    parser.add_argument("--reports", type=Path)
    parser.add_argument("--time", action="store_true", help="Only time the command, on the first pair")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ctsdk.CtsdkWarning)
    if arguments.time:
        pa, lateral = (f"--{view}={file}" for view, file in zip(("pa", "lateral"), arguments.pairs[0], strict=True))
        for flags in (
            [lateral, "--generator=unet"],
            [],
            [lateral],
            [lateral, "--report=a.html"],
            [lateral, "--samples=8"],
        ):
            time_command(pa, *flags)
        return
    for name, right in (("frontals", "accepted"), ("others", "refused")):
        results = {path.name: framing(path) for path in getattr(arguments, name) or []}
        print(name, {kind: list(results.values()).count(kind) for kind in set(results.values())})
        print({file: kind for file, kind in results.items() if kind != right})
    generator, folder = ctsdk.create_plugin("generator", "gpt"), arguments.reports
    rows = [pair(*files, folder and folder / f"{n}.html", generator) for n, files in enumerate(arguments.pairs or [])]
    if rows:
        ok, ratio, share = np.transpose(rows)
        print(f"{ok.sum():.0f} of {len(ok)} ok; the ratio within 0.03 in {(ratio <= 0.03).sum()}", end="")
        print(
            f" (worst {np.nanmax(ratio):.3f}); the share within 0.1 in {(share <= 0.1).sum()} ({np.nanmax(share):.3f})"
        )


if __name__ == "__main__":
    main()
