"""The smallest pore that `inspect` finds from each selector's views, on scans made without ctsdk's simulator.

    python benchmarks/planning_pores.py FOLDER [--half tuning|held-out|both] [-k 16] [--dose 1] [--seed 0]

About a minute for each part, on one core. It resumes from FOLDER.
"""

import argparse
import json
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from planning_cases import HALVES, Case, generator

import ctsdk

SPACINGS = (12, 24)  # degrees, for `pulp`
PLANTED = 1.3  # times the promised size


def plans(case, k):
    task = {"scanner": case.scanner(), "defect_size": case.casting.defect_size}
    yield from case.plain_plans(k)
    for spacing in SPACINGS:
        yield f"pulp {spacing}", ctsdk.select(case.part, k, selector="pulp", options={"pulp.spacing": spacing}, **task)
    yield "auto", ctsdk.select(case.part, k, **task)
    yield "ranged", ctsdk.select(case.part, k, **task | {"scanner": case.scanner(ranged=True)})


def depth_errors(case, plan, seed):
    """In pixels, along the axis that the views tell worst, of pores in the regions. One that is missed has None."""
    size, pores = PLANTED * plan.smallest_visible, []
    pixel = float(np.median(plan.views.pixel_size_at(plan.views.aim)))
    task = ctsdk.make_task(case.part, scanner=plan.scanner, defect_size=plan.defect_size)
    sites = generator("pores", case.name).permutation(task.visibility.points)
    for site in sites[case.casting.depth(sites) > size / 2 + 2 * case.casting.pixel]:
        if len(pores) < 6 and all(np.linalg.norm(site - pore.center) > size + 10 * pixel for pore in pores):
            pores.append(ctsdk.Ball.at(site, size / 2))
    found = ctsdk.inspect(case.scan(plan, seed + 1, pores), case.part, defect_size=plan.defect_size).defects
    for pore in pores:
        axis = np.linalg.svd(plan.views.directions(pore.center))[2][0]
        near = [miss for each in found if np.linalg.norm(miss := each.position - pore.center) < size + 3 * pixel]
        yield min((abs(float(miss @ axis)) / pixel for miss in near), default=None)


def measured(case, plan, name, seed):
    found = ctsdk.inspect(case.scan(plan, seed), case.part, defect_size=plan.defect_size)
    row = {"promised": plan.smallest_visible, "size": found.smallest_visible or np.inf, "verdict": found.verdict}
    return row | ({"depths": list(depth_errors(case, plan, seed))} if name in ("auto", "ranged") else {})


def print_table(results):
    print(
        "| Part | Best plain, mm | Best `pulp`, mm | `auto`, mm | of plain | of `pulp` | Promise | 2 to 1 | Promise |"
    )
    print("|---" * 9 + "|")
    ratios = []
    for name, rows in results.items():
        plain, pulp = (
            min(row["size"] for key, row in rows.items() if key.startswith(kinds))
            for kinds in (("uniform", "circle"), "pulp")
        )
        (auto, promise), (near, ranged) = ((rows[key]["size"], rows[key]["promised"]) for key in ("auto", "ranged"))
        ratios.append([auto / plain, auto / pulp, promise / auto, near / plain, ranged / near])
        print(f"| {name} | " + " | ".join(f"{value:.2f}" for value in (plain, pulp, auto, *ratios[-1])) + " |")
    print("| Geometric mean | | | | " + " | ".join(f"{value:.2f}" for value in np.exp(np.log(ratios).mean(0))) + " |")
    for key in ("auto", "ranged"):
        depths = [depth for rows in results.values() for depth in rows[key]["depths"]]
        found = np.array([depth for depth in depths if depth is not None])
        print(
            f"{key}: {len(found)} of {len(depths)} pores found, {np.sum(found <= 1)} within a pixel in depth (median "
            f"{np.median(found):.2f}, worst {found.max():.2f})"
        )
    print("Sound scans:", dict(Counter(row["verdict"] for rows in results.values() for row in rows.values())))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=HALVES, default="both")
    parser.add_argument("-k", type=int, default=16)
    parser.add_argument("--dose", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    given, results = parser.parse_args(), {}
    given.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", ctsdk.CtsdkWarning)
    for part in HALVES[given.half]:
        case, path = Case(part, given.folder, given.dose), given.folder / f"{part}-{given.k}-{given.dose}-{given.seed}"
        if not (path := path.with_name(f"{path.name}.json")).exists():
            path.write_text(json.dumps({n: measured(case, plan, n, given.seed) for n, plan in plans(case, given.k)}))
        results[part] = json.loads(path.read_text())
    print_table(results)
