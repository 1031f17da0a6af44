"""The industrial commands at the paper's size, as a user runs them: wall time and peak memory.

python benchmarks/commands.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMANDS = [
    "--help",
    "phantom heart-gear -o gear.zarr",
    "info gear.zarr",
    "select --object gear.zarr -k 100",
    "select --object gear.zarr -k 100 --candidates 10000 -o dense.zarr",
    "select --object gear.zarr -k 100 --selector pulp --no-predict -o label.zarr",
    "simulate --object gear.zarr --plan gear.plan.zarr",
    "reconstruct gear.scan.zarr --shape 256,256,256 --voxel-size 0.4",
    "compare gear.volume.zarr gear.zarr --roi 16,-8,6,5",
    "inspect gear.scan.zarr --object gear.zarr",
    "select --object gear.zarr -k 1000 --selector uniform --no-predict -o all.zarr",
    "simulate --object gear.zarr --plan all.zarr -o all.scan.zarr",
    "import ball.stl --material Al --voxel-size 0.2",
]
# 1.3 million triangles, on 504³ voxels.
MESH = "import trimesh; trimesh.creation.icosphere(8, 50).export('ball.stl')"


def measure(command: str, folder: str) -> tuple[float, float]:
    started = time.perf_counter()
    program = Path(sys.executable).with_name("ctsdk")
    process = subprocess.Popen([program, *command.split()], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"ctsdk {command} failed")
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", MESH], cwd=folder, check=True)
        # An empty cache, so that the first command to project shows what compiling costs.
        os.environ["NUMBA_CACHE_DIR"] = folder
        print(f"First run of demo: {measure('demo', folder)[0]:.0f} s\n", flush=True)
        print("| Command | Seconds | GB |\n|---|---|---|")
        for command in COMMANDS:
            seconds, gigabytes = measure(command, folder)
            print(f"| `{command}` | {seconds:.1f} | {gigabytes:.2f} |", flush=True)
