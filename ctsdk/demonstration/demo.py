"""Both jobs on bundled inputs: `demo`."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

from ctsdk._base.errors import CtsdkError
from ctsdk._base.paths import PathLike
from ctsdk._base.threads import CORES
from ctsdk.geometry.ball import Ball
from ctsdk.inspection.examining import examine
from ctsdk.inspection.inspecting import inspect
from ctsdk.io.guard import check_replaceable
from ctsdk.io.outputs import staged
from ctsdk.io.page import write_page
from ctsdk.io.slices import three_planes
from ctsdk.parts.making import phantom
from ctsdk.planning.selecting import select
from ctsdk.reconstruction.reconstructing import reconstruct
from ctsdk.simulation.simulating import simulate

VIEWS = 25
MISPLACED: dict[str, Any] = {"shift": "0.6,0.5,-0.6", "turn": "1,-1,1.4", "scale": 1.002, "jitter": 0.1}
FILES = {
    "part": "gear.zarr",
    "plan": "gear.plan.zarr",
    "plan_report": "plan.html",
    "scan": "gear.scan.zarr",
    "volume": "gear.volume.zarr",
    "findings": "findings.html",
    "ct": "chest.nii.gz",
    "ct_report": "chest.html",
    "report": "index.html",
}


class DemoResult(TypedDict):
    """What `demo` found."""

    report: Path
    seconds: float
    true_pore: dict[str, Any]
    """Its `position` and `diameter`, in mm."""
    verdict: str
    defects: list[dict[str, Any]]


def demo(output: PathLike = "ctsdk-demo", *, seed: int = 0, force: bool = False) -> DemoResult:
    """Plan and simulate the scan of a gear, find its pore, and generate a chest CT, all from bundled inputs.

    Args:
        output: The folder for the results and their reports.
        seed: The seed of all random draws.
        force: Whether to replace an output that exists.

    Returns:
        The page to open, the time taken, the true pore, and what the inspection found.

    >>> ctsdk.demo("ctsdk-demo")["report"].name  # doctest: +SKIP
    'index.html'
    """
    started, paths = time.perf_counter(), {key: Path(output) / name for key, name in FILES.items()}
    for path in paths.values():
        check_replaceable(path, force)
    with _generating(paths["ct"], paths["ct_report"], seed, force):
        part = phantom("heart-gear", output=paths["part"], force=force)
        plan = select(part, VIEWS, seed=seed, output=paths["plan"], report=paths["plan_report"], force=force)
        scan = simulate(part, plan, **MISPLACED, seed=seed, output=paths["scan"], force=force)
        fitted: Any = examine(scan, part).registration
        volume = reconstruct(scan, prior=fitted, output=paths["volume"], force=force)
        found = inspect(scan, fitted, part_name=FILES["part"], report=paths["findings"], force=force)

    pore: Ball = part.defects[0]
    truth = part.attenuation(volume.metadata["effective_energy"])
    slices = three_planes({"Part": truth, "Reconstruction": volume}, pore.center, part.regions)
    with staged(paths["report"], force) as draft:
        write_page(
            draft,
            "demonstration/report.html",
            plan=plan,
            pore=pore,
            found=found,
            slices=slices,
            files=FILES,
            flags=MISPLACED,
        )
    return {
        "report": paths["report"],
        "seconds": round(time.perf_counter() - started, 1),
        "true_pore": {"position": pore.center.tolist(), "diameter": 2 * pore.radius},
        "verdict": found.verdict,
        "defects": [defect.summary() for defect in found.defects],
    }


@contextmanager
def _generating(ct: Path, report: Path, seed: int, force: bool) -> Iterator[None]:
    """The chest, in a process of its own, since compiling and much of the gear's work use only one core."""
    call = f"seed={int(seed)}, output={str(ct)!r}, report={str(report)!r}, force={bool(force)}"
    command = [sys.executable, "-Pc", f"import ctsdk; ctsdk.generate(*ctsdk.chest.example_radiographs(), {call})"]
    threads = {"OMP_NUM_THREADS": str(max(CORES // 2, 1))}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | threads) as process:
        try:
            yield
            message = process.communicate()[1].strip().rpartition("\n")[2]
        finally:
            process.kill()
    if process.returncode:
        raise CtsdkError(f"The chest CT could not be generated. {message}")
