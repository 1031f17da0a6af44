"""Every command, and the functions of `calls.py`, on a small, a usual and a ten times larger input. About 20 minutes.

    python benchmarks/commands.py DATA [--without WORD ...]

DATA is the folder of real files that the tests use. A command holds no logic, so its time less that of its imports is
also the time of the Python function of its name.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCALES = (0.1, 1, 10)
CIRCLE = "--geometry circle --source-to-isocenter 400 --source-to-detector 1000 --pixel-size 0.2"
PLAN = "select --object gear.zarr --scanner rig.toml"
COARSE = "reconstruct scan.zarr --voxel-size 0.8"

# By row: what grows, with its usual size, and the command. Later ones use what earlier ones wrote.
SCALED = {
    "phantom": ("11 million voxels", "phantom dent-gear --variant 5 --voxel-size {voxel} -o dent.zarr"),
    "import, mesh": ("100,000 triangles, 238³", "import ball.stl --material Al --voxel-size {mesh_voxel}"),
    "import, images": ("100 of 700 x 900", f"import images {CIRCLE} --angle-step {{step}} --flat flat.tif -o i.zarr"),
    "export": ("11 million voxels", "export dent.zarr -o dent.nii.gz"),
    "compare": ("11 million voxels", "compare dent.zarr dent.zarr"),
    "select": ("1,000 candidates", f"{PLAN} -k {{k}} --candidates {{thousand}} -o auto.zarr"),
    "select, pulp": ("1,000 candidates", f"{PLAN} -k {{k}} --candidates {{thousand}} --selector pulp --no-predict"),
    "simulate": ("100 views", "simulate --object gear.zarr --plan circle.zarr -o scan.zarr"),
    "select, ranking": ("100 views", "select --object scan.zarr -k 5 --selector ranking -o ranked.zarr"),
    "info": ("100 views", "info scan.zarr"),
    "reconstruct": ("100 views", COARSE),
    "reconstruct, fdk": ("100 views", f"{COARSE} --method fdk"),
    **{
        f"reconstruct, 3 passes of {method}": ("100 views", f"{COARSE} --method {method} --iterations 3")
        for method in ("sirt", "cgls", "tv")
    },
    "reconstruct, mbir": ("100 views", f"{COARSE} --method mbir"),
    "reconstruct --prior": ("100 views", f"{COARSE} --prior gear.zarr"),
    "inspect --report": ("100 views", "inspect scan.zarr --object gear.zarr --report findings.html"),
    "view": ("100 views", "view scan.zarr -o scan.html"),
    "drr": ("100 DICOM slices", "drr series --pa drr.png"),
    "prepare": ("1 patient", "prepare patients -o chests.zarr"),
    "generate --report": ("1024² pixels", "generate --pa pa.png -o ct.nii.gz --report ct.html"),
    "generate --cases": ("1 case", "generate --cases cases.csv -o cases-out.csv"),
    "train generator": (
        "10 steps",
        "train generator chests.zarr --plugin unet --preset tiny --set unet.steps={ten} --set unet.holdout=0 -o unet",
    ),
}
# These have no input that grows, or only repeat a row above.
USUAL = {
    "--help": "--help",
    "a mistyped flag": "select --objcet gear.zarr",
    "plugins": "plugins",
    "new-plugin": "new-plugin selector mine",
    "select, default scanner": "select --object gear.zarr -k 100 -o default.zarr",
    "select --report": "select --object gear.zarr -k 100 -o report.zarr --report plan.html",
    "select --goal image": "select --object gear.zarr -k 100 --goal image -o image.zarr",
    "select -k auto": "select --object gear.zarr -k auto --defect-size 0.8 -o fewest.zarr",
    "evaluate selector, 25 views": "evaluate selector gear.zarr --plugin pulp -k 25 --candidates 200 --seeds 1",
    "import, a CT in HU": "import series -o patient.zarr",
    "drr --pixel-size": "drr series --pa fine.png --pixel-size 0.5",
    "reconstruct --hu": f"{COARSE} --hu -o hu.zarr",
    "evaluate reconstructor, 25 views": "evaluate reconstructor gear.zarr --voxel-size 0.8 -o reconstructors.csv",
    "evaluate tokenizer": "evaluate tokenizer chests.zarr",
    "evaluate generator": "evaluate generator chests.zarr --split all -o generators.csv",
}


def measure(command: str, folder: Path) -> tuple[float, float, float]:
    """Seconds in all, seconds of those spent importing, and GB at the peak."""
    program, started = Path(sys.executable).with_name("ctsdk"), time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        arguments = [sys.executable, "-X", "importtime", program, *command.split()]
        process = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        log.seek(0)
        printed = log.read()
    if status and "objcet" not in command:
        print(f"ctsdk {command} failed:", re.sub("import time:.*\n", "", printed), file=sys.stderr)
        return (float("nan"),) * 3
    imports = sum(map(int, re.findall(r"import time: +(\d+)", printed))) / 1e6
    return seconds, imports, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def filled(command: str, scale: float) -> str:
    counts = {name: round(size * scale) for name, size in (("ten", 10), ("thousand", 1000))}
    sizes = {"voxel": 0.4 / scale ** (1 / 3), "mesh_voxel": 0.1985 * (10 / scale) ** (1 / 3), "step": 3.6 / scale}
    forced = "" if command.split()[0] in ("info", "compare") else " --force"
    return command.format(**counts, **sizes, k=min(round(100 * scale), 100)) + forced


def script(name: str, *arguments: object, folder: Path) -> str:
    """In a process of its own, since a child's peak memory starts at its parent's."""
    command = [sys.executable, Path(__file__).resolve().with_name(name), *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main(data: Path, root: Path, without: list[str]) -> None:
    def wanted(name: str) -> bool:
        return not any(word in name for word in without)

    folders = {scale: root / str(scale) for scale in SCALES}
    for scale, folder in folders.items():
        folder.mkdir()
        script("timing_inputs.py", data.resolve(), folder, scale, folder=folder)
    row("Command", "Usual input", "Small, s", "Usual, s", "10x, s", "Imports, s", "Usual, GB", "10x, GB")
    row(*["---"] * 8)
    if wanted("demo"):
        os.environ["NUMBA_CACHE_DIR"] = str(root)  # empty, as after installation
        seconds, imports, peak = measure("demo", root)
        row("`demo`, first run", "", "", f"{seconds:.1f}", "", f"{imports:.1f}", f"{peak:.2f}", "")
    for name in filter(wanted, SCALED):
        runs = [measure(filled(SCALED[name][1], scale), folder) for scale, folder in folders.items()]
        times, peaks = (f"{run[0]:.1f}" for run in runs), (f"{run[2]:.2f}" for run in runs[1:])
        row(f"`{name}`", SCALED[name][0], *times, f"{runs[1][1]:.1f}", *peaks)
    for name in filter(wanted, USUAL):
        seconds, imports, peak = measure(USUAL[name] + " --force" * ("--report" in name), folders[1])
        row(f"`{name}`", "", "", f"{seconds:.2f}", "", f"{imports:.1f}", f"{peak:.2f}", "")
    if wanted("calls"):
        calls = [json.loads(script("calls.py", scale, folder=folder)) for scale, folder in folders.items()]
        print()
        row("Function", "Small, ms", "Usual, ms", "10x, ms", "Usual, MB", "10x, MB")
        row(*["---"] * 6)
        for name in calls[0]:
            times = (f"{1e3 * each[name][0]:.1f}" for each in calls)
            row(f"`{name}`", *times, *(f"{1e3 * each[name][1]:.0f}" for each in calls[1:]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--without", nargs="*", default=[], help="leave out the rows that have these words")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        main(arguments.data, Path(name), arguments.without)
