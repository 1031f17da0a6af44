"""Whether `inspect` fails defective parts and passes sound ones, on scans made without ctsdk's simulator.

    python benchmarks/verdicts.py FOLDER [--half tuning|held-out|both] [--kinds ...] [--parts ...] [--seeds N]
                                         [--claims] [--make-only]

FOLDER keeps the scans and models, so empty it after changing tests/castings.py or tests/solids.py. Each result is
appended to its verdicts.jsonl or claims.jsonl. Both halves have 132 defective and 120 sound cases. Tune nothing on
the held-out half.
"""

import argparse
import json
import os
import sys
import time
import warnings
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

import ctsdk

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import castings
from castings import DEFECTIVE, HELD_OUT, PARTS, SOUND, TUNING

HALVES = {"tuning": TUNING, "held-out": HELD_OUT, "both": TUNING + HELD_OUT}
GROUPS = {"defective": list(DEFECTIVE), "sound": list(SOUND)}
VERDICTS = ("pass", "fail", "inconclusive")
BLURS = ((0.5, 1), (1, 1.5), (1.5, 2))
PORES = 10  # in each scan that tests a claim


def kept(path, make):
    """The arrays in `path`, which are made if it is not there."""
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}.npz")  # several runs may share the folder
        np.savez(partial, *make())
        partial.replace(path)
    with np.load(path) as arrays:
        return list(arrays.values())


@cache
def model(folder, part):
    return castings.as_model(part, *kept(folder / f"{part}.npz", lambda: PARTS[part].voxels))


def raw(folder, make, *arguments):
    def arrays():
        readings, views, *notes = make(*arguments)
        return readings, views, json.dumps(notes)

    readings, views, notes = kept(folder / f"{'-'.join(map(str, arguments))}.npz", arrays)
    return castings.Raw(readings, views, *json.loads(str(notes)))


def described(defect):
    sizes = {key: getattr(defect, key, None) for key in ("diameter", "score", "length", "volume", "depth")}
    sizes = {key: None if value is None else float(value) for key, value in sizes.items()}
    return {"kind": defect.kind, "position": [float(mm) for mm in defect.position], **sizes}


def inspected(folder, part, kind, seed, scan):
    """The row of one scan."""
    row = {"part": part, "kind": kind, "seed": seed, "half": "tuning" if part in TUNING else "held-out"}
    cad, start = model(folder, part), time.perf_counter()
    try:
        case = castings.imported(part, scan, cad)
        start = time.perf_counter()
        found = ctsdk.inspect(case.scan, case.model, **case.options)
        row |= {"verdict": found.verdict, "reason": found.reason, "smallest_visible": found.smallest_visible}
        row["findings"] = [described(defect) for defect in found.defects]
    except ctsdk.CtsdkError as error:
        row |= {"verdict": "inconclusive", "reason": f"Refused: {error}", "smallest_visible": None, "findings": []}
    return row | {"seconds": time.perf_counter() - start, "truth": scan.truth, "conditions": scan.conditions}


def distance(finding, truth):
    return float(np.linalg.norm(np.subtract(finding["position"], truth["position"])))


def matches(row, truth):
    """The findings at a defect, the largest first."""
    reach = truth["length"] / 2 + 2 * PARTS[row["part"]].pixel
    return sorted((f for f in row["findings"] if distance(f, truth) <= reach), key=lambda f: -f["diameter"])


def found_count(row):
    return sum(bool(matches(row, truth)) for truth in row["truth"])


def number(value):
    return "-" if value is None else f"{value:.2f}"


def brief(defect):
    place = ",".join(f"{mm:.1f}" for mm in defect["position"])
    return f"{defect['kind']} d {defect['diameter']:.2f} l {number(defect['length'])} at {place}"


def report(path, row):
    with path.open("a") as file:
        print(json.dumps(row, default=float), file=file)
    drawn, findings = row["conditions"], row["findings"]
    wrong = row["verdict"] != ("fail" if row["truth"] else "pass")
    if len(row["truth"]) > 1:
        seen = f"{found_count(row)} of {len(row['truth'])} pores of {row['truth'][0]['diameter']:.2f}"
        seen += f" in {len(findings)} findings"
    else:
        seen = "; ".join(f"{brief(f)} score {f['score']:.0f}" for f in findings[:3])
        seen = f"{len(findings)} found [{seen}] for [{''.join(map(brief, row['truth']))}]"
    print(
        f"{'!' if wrong else ' '} {row['part']:8} {row['kind']:9} {row['seed']} {row['verdict']:12} {seen}"
        f" | visible {number(row['smallest_visible'])} blur {drawn['blur']:.1f} scatter {drawn['scatter']:.0%}"
        f" {drawn['views']} {drawn['path']} {row['seconds']:.1f} s | {row['reason']}",
        flush=True,
    )
    return row


def spread(errors, form):
    return f"{np.median(errors):{form}} / {max(errors, key=abs):{form}}" if errors else "-"


def summarize(rows):
    halves = list(dict.fromkeys(row["half"] for row in rows))
    print(f"\n{'pass / fail / inconclusive':28}" + "".join(f"{half:>18}" for half in halves))
    for name, kinds in ({kind: [kind] for kind in DEFECTIVE | SOUND} | GROUPS).items():
        if counts := Counter((row["half"], row["verdict"]) for row in rows if row["kind"] in kinds):
            cells = (" / ".join(f"{counts[half, verdict]:3}" for verdict in VERDICTS) for half in halves)
            print(f"{name.upper() if name in GROUPS else name:28}" + "".join(f"{cell:>18}" for cell in cells))

    print("\nErrors are the median / the worst, of the largest finding at each defect.")
    line = "{:10}{:>6}{:>6}{:>12}{:>16}{:>16}{:>16}{:>12}".format
    print(line("", "cases", "found", "one, right", "position, mm", "diameter", "length", "within 30%"))
    for kind in DEFECTIVE:
        if not (cases := [row for row in rows if row["kind"] == kind]):
            continue
        pairs = [(near[0], row["truth"][0]) for row in cases if (near := matches(row, row["truth"][0]))]
        right = sum(found_count(r) and [f["kind"] for f in r["findings"]] == [r["truth"][0]["kind"]] for r in cases)
        diameters, lengths = (
            [finding[key] / truth[key] - 1 for finding, truth in pairs if finding[key] is not None]
            for key in ("diameter", "length")
        )
        errors = spread([distance(*pair) for pair in pairs], ".2f"), spread(diameters, "+.0%"), spread(lengths, "+.0%")
        print(line(kind, len(cases), len(pairs), right, *errors, sum(abs(error) <= 0.3 for error in lengths)))
    print(f"\nSeconds for a case, the median / the most: {spread([row['seconds'] for row in rows], '.1f')}")


def claims(folder, parts, seeds):
    """Whether pores of the size that a sound scan says would have shown do show, and smaller ones less often."""
    rows, path = [], folder / "claims.jsonl"
    for seed in range(seeds):
        for part in parts:
            scan = raw(folder, castings.raw_case, part, "plain", seed)
            rows.append(report(path, inspected(folder, part, "plain", seed, scan)))
            if claimed := rows[-1]["smallest_visible"]:
                for kind, share in (("claimed", 1), ("smaller", 2 / 3)):
                    scan = raw(folder, castings.raw_pores, part, seed, round(float(share * claimed), 3), PORES)
                    rows.append(report(path, inspected(folder, part, kind, seed, scan)))

    line = "{:14}{:>8}{:>10}{:>24}{:>24}".format
    print("\n" + line("Blur, pixels", "scans", "no claim", "found at the claim", "at 2/3 of it"))
    for low, high in (*BLURS, (BLURS[0][0], BLURS[-1][1])):
        band = [row for row in rows if low <= row["conditions"]["blur"] < high]
        claimed, shares = [row["smallest_visible"] for row in band if row["kind"] == "plain"], []
        for kind in ("claimed", "smaller"):
            found = sum(found_count(row) for row in band if row["kind"] == kind)
            total = sum(len(row["truth"]) for row in band if row["kind"] == kind)
            shares.append(f"{found} of {total}, {found / total:.0%}" if total else "-")
        print(line(f"{low} to {high}", len(claimed), claimed.count(None), *shares))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=HALVES, default="both")
    parser.add_argument("--kinds", nargs="+", choices=[*GROUPS, *DEFECTIVE, *SOUND], default=list(GROUPS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, help="for each part and kind; by default 2 if defective, else 4")
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--claims", action="store_true", help="test `smallest_visible` with pores of that size")
    task.add_argument("--make-only", action="store_true", help="fill the folder, and inspect nothing")
    given = parser.parse_args()
    folder, parts = given.folder, [part for part in given.parts if part in HALVES[given.half]]
    if not parts:
        parser.error(f"the {given.half} half has only {', '.join(HALVES[given.half])}")
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", ctsdk.CtsdkWarning)
    if given.claims:
        claims(folder, parts, given.seeds or 4)
        return

    rows = []
    for kind in dict.fromkeys(kind for name in given.kinds for kind in GROUPS.get(name, [name])):
        for part in parts:
            model(folder, part)
            for seed in range(given.seeds or (4 if kind in SOUND else 2)):
                scan = raw(folder, castings.raw_case, part, kind, seed)
                if not given.make_only:
                    rows.append(report(folder / "verdicts.jsonl", inspected(folder, part, kind, seed, scan)))
    if rows:
        summarize(rows)


if __name__ == "__main__":
    main()
