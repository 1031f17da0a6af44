"""The error of `art` and `tv` from each selector's views, on scans made without ctsdk's simulator.

    python benchmarks/planning_images.py FOLDER [--half tuning|held-out|both] [-k 24] [--seed 0]
                                                [--vcls] [--mbirjax PYTHON]

Errors are RMSE in the regions, against the true part. A part takes about a minute on one core. It resumes from FOLDER.
"""

import argparse
import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from planning_cases import HALVES, Case
from vcls import CircleVcls, SphereVcls

import ctsdk

METHODS = ("art", "tv")


def plans(case, k, rivals):
    task = {"scanner": case.scanner(), "defect_size": case.casting.defect_size, "predict": False}
    yield from case.plain_plans(k)
    for selector in "pulp", *rivals:
        plan = ctsdk.select(case.part, k, selector=selector, **task)
        yield plan.selector, plan
    yield "auto", ctsdk.select(case.part, k, goal="image", **task)


def errors(case, plan, seed):
    """Each is reconstructed at the part's true pose, on voxels twice as large as the model's."""
    part, pose = case.part, case.mounting((case.name, seed))
    scan = replace(case.scan(plan, seed), materials=part.materials, part_pose=pose, grid=part.grid)
    volumes = (ctsdk.reconstruct(scan, method, voxel_size=2 * part.grid.voxel_size[0]) for method in METHODS)
    return [ctsdk.compare(volume, part, roi=part.regions or None).rmse for volume in volumes]


def print_table(results):
    print("| Part |" + "".join(f" `{m}`: best plain, 1/m | `auto` of plain | of `pulp` |" for m in METHODS))
    print("|---" * 7 + "|")
    cells = {}
    for name, rows in results.items():
        plain = np.min([row for key, row in rows.items() if key.startswith(("uniform", "circle"))], axis=0)
        cells[name] = np.array([1000 * plain, rows["auto"] / plain, np.divide(rows["auto"], rows["pulp"])]).T.ravel()
    for name, values in (cells | {"Geometric mean": np.exp(np.log(list(cells.values())).mean(axis=0))}).items():
        print(f"| {name} |" + "".join(f" {value:.2f} |" for value in values))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=HALVES, default="both")
    parser.add_argument("-k", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--vcls", action="store_true", help="also score the view covariance loss, into FOLDER")
    parser.add_argument("--mbirjax", type=Path, help="likewise its authors' code, with a Python that has mbirjax")
    given, results = parser.parse_args(), {}
    given.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", ctsdk.CtsdkWarning)
    rivals = [SphereVcls()] * given.vcls + ([CircleVcls(given.mbirjax)] if given.mbirjax else [])
    for part in HALVES[given.half]:
        if not (path := given.folder / f"{part}-image-{given.k}-{given.seed}.json").exists():
            case = Case(part, given.folder)
            rows = {name: errors(case, plan, given.seed) for name, plan in plans(case, given.k, rivals)}
            path.write_text(json.dumps(rows))
        results[part] = json.loads(path.read_text())
    print_table(results)
