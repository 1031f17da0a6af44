"""`auto` against the plain scans, `pulp` and VCLS. About an hour on one core; it resumes from FOLDER.

python benchmarks/planning.py MESHES FOLDER [--mbirjax PYTHON]
"""

import argparse
import json
from pathlib import Path

from selector_cases import CASES
from vcls import CircleVcls, SphereVcls

import ctsdk
from ctsdk.evaluation.selectors import summarize

COUNTS = (25, 50, 100)


def run_case(name: str, meshes: Path, mbirjax: Path | None) -> list[dict]:
    _, make, defect_size, limits = CASES[name]
    rivals = ["pulp", SphereVcls(), *([CircleVcls(mbirjax)] if mbirjax else [])]
    scanner = ctsdk.Scanner(**limits)
    result = ctsdk.evaluate(
        "selector", make(meshes), ["auto", *rivals], k=COUNTS, defect_size=defect_size, scanner=scanner
    )
    return [row | {"name": name} for row in result["rows"]]


def print_tables(rows: list[dict]) -> None:
    halves = {half: [row for row in rows if CASES[row["name"]][0] == half] for half in ("tuning", "held out")}
    means = {title: summarize(group) for title, group in (halves | {"all": rows}).items() if group}
    print("| | " + " | ".join(means) + " | worst case | all, against the part |\n|" + "---|" * (len(means) + 3))
    for lines in zip(*means.values(), strict=True):
        ratios = " | ".join(f"{line['to_plain']:.3f}" for line in lines)
        last = lines[-1]
        print(f"| {last['method']} | {ratios} | {last['worst_to_plain']:.2f} | {1000 * last['rmse_to_part']:.2f} |")
    print("\n| | " + " | ".join(f"k = {k}" for k in COUNTS) + " |\n|" + "---|" * (len(COUNTS) + 1))
    for name in dict.fromkeys(row["name"] for row in rows):
        cells = []
        for k in COUNTS:
            case = summarize([row for row in rows if (row["name"], row["k"]) == (name, k)])
            auto = next(line for line in case if line["method"] == "auto")
            cells.append(f"{1000 * auto['rmse']:.2f} ({auto['to_plain']:.2f})")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mbirjax", type=Path, help="a Python that has mbirjax, whose jax is best kept apart")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for case in CASES:
        if not (path := arguments.folder / f"{case}.json").exists():
            path.write_text(json.dumps(run_case(case, arguments.meshes, arguments.mbirjax)))
    print_tables([row for case in CASES for row in json.loads((arguments.folder / f"{case}.json").read_text())])
