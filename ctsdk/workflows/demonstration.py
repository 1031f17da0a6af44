"""Both jobs on bundled inputs: `demo`."""

import time
from pathlib import Path
from typing import Any

from ctsdk.chest import example_radiographs
from ctsdk.geometry.ball import Ball
from ctsdk.reports.page import write_page
from ctsdk.reports.slices import three_planes
from ctsdk.storage.outputs import PathLike, check_output, staged
from ctsdk.workflows.comparison import compare
from ctsdk.workflows.generating import generate
from ctsdk.workflows.parts import phantom
from ctsdk.workflows.planning import select
from ctsdk.workflows.reconstruction import reconstruct
from ctsdk.workflows.simulation import simulate

FILES = {
    "part": "gear.zarr",
    "plan": "gear.plan.zarr",
    "plan_report": "plan.html",
    "scan": "gear.scan.zarr",
    "volume": "gear.volume.zarr",
    "ct": "chest.nii.gz",
    "ct_report": "chest.html",
    "report": "index.html",
}


def demo(output: PathLike = "ctsdk-demo", *, seed: int = 0, force: bool = False) -> dict[str, Any]:
    """Plan, simulate and reconstruct the scan of a gear, and generate a chest CT. `output` is a folder."""
    started, paths = time.perf_counter(), {key: Path(output) / name for key, name in FILES.items()}
    for path in paths.values():
        check_output(path, force)
    part = phantom("heart-gear", output=paths["part"], force=force)
    plan = select(part, 100, seed=seed, output=paths["plan"], report=paths["plan_report"], force=force)
    scan = simulate(part, plan, seed=seed, output=paths["scan"], force=force)
    volume = reconstruct(scan, output=paths["volume"], force=force)
    scores = compare(volume, part, roi=part.regions)
    generate(*example_radiographs(), seed=seed, output=paths["ct"], report=paths["ct_report"], force=force)

    pore: Ball = part.defects[0]
    truth = part.attenuation(volume.metadata["effective_energy"])
    slices = three_planes({"Part": truth, "Reconstruction": volume}, pore.center, part.regions)
    with staged(paths["report"], force) as draft:
        write_page(draft, "demo.html", plan=plan, pore=pore, scores=scores, slices=slices, files=FILES)
    seconds = round(time.perf_counter() - started, 1)
    return {"report": paths["report"], "rmse": scores.rmse, "ssim": scores.ssim, "seconds": seconds}
